"""`foureyes audit` and `foureyes export`, which take the same filters."""

import os
import re
import sys
import tempfile
from collections.abc import Iterable
from functools import cached_property
from inspect import Parameter, Signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foureyes.cli.single_options import Command
from foureyes.cli.terminal import AsJson, Tenant, connected, progress, say_list, tell
from foureyes.cli.verify import read_checkpoint
from foureyes.errors import Conflict, Invalid

if TYPE_CHECKING:
    from foureyes.service.views import ActionView, EventView

app = typer.Typer()

_EXPORT = re.compile(rb'(\xef\xbb\xbf)?(action_id,created_at,|\{"format": ?"foureyes-bundle")')

_OPTION_NAMES = {"on_behalf_of": "--user"}


class _WithFilters(Command):
    """A command with an option for each audit filter. Their values arrive in `context.obj`."""

    @cached_property
    def _filters(self) -> list[Any]:
        # Made on first use, so that other commands start without importing the model.
        from foureyes.service.terms import audit_filters

        parameters = []
        for name, each in audit_filters().items():
            words = f"{each.description.replace('`', '')} {', '.join(each.choices)}".strip()
            option = typer.Option(None, _option(name), metavar=f"<{each.kind}>", help=words)
            parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=option))

        # Typer makes options only from a function's signature.
        def declared() -> None: ...

        vars(declared)["__signature__"] = Signature(parameters)
        holder = typer.Typer(add_completion=False)
        holder.command()(declared)
        return typer.main.get_command(holder).params

    def get_params(self, ctx: Any) -> list[Any]:
        return [*self._filters, *super().get_params(ctx)]

    def invoke(self, ctx: Any) -> Any:
        ctx.obj = {each.name: ctx.params.pop(each.name) for each in self._filters}
        return super().invoke(ctx)


@app.command(cls=_WithFilters)
def audit(
    context: typer.Context,
    events: Annotated[bool, typer.Option("--events", help="List events, not actions.")] = False,
    type: Annotated[str | None, typer.Option(help="Only events of this type.")] = None,
    order: Annotated[str, typer.Option(help="asc for oldest first, or desc.")] = "asc",
    limit: Annotated[int, typer.Option(help="Up to 1,000. For more, use `export`.")] = 100,
    cursor: Annotated[str | None, typer.Option(help="Where the last page ended.")] = None,
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """Search actions, with who approved them, or events."""
    from foureyes.service.access.tenants import require_events
    from foureyes.service.actions import queries
    from foureyes.service.audit.empty_search import unmatched_filters
    from foureyes.service.inputs import validate
    from foureyes.service.terms import ActionFilter, EventFilter

    given = _given(context, EventFilter.model_fields)
    wanted = validate(EventFilter if events or type else ActionFilter, given)
    page: Any
    with connected(tenant) as (service, caller), service.read(caller) as reader:
        require_events(reader)
        if isinstance(wanted, EventFilter):
            page = queries.list_events(reader, wanted)
            rows = list(map(_event_row, page["items"]))
        else:
            page = queries.list_actions(reader, wanted)
            rows = list(map(_action_row, page["items"]))
        unmatched = {} if rows else unmatched_filters(reader, wanted)
    say_list(page, rows, as_json, "Nothing matches.")
    for name, value in unmatched.items():
        tell(f"warning: no event at all has {_option(name)} {value!r}. Check its spelling.")
    if wanted.since and wanted.until and wanted.until <= wanted.since:
        tell("warning: that period is empty. --until is not included, so give a later one.")
    if page["next_cursor"] and not as_json:
        tell(f"There are more. Add --cursor {page['next_cursor']}")


@app.command(cls=_WithFilters)
def export(
    context: typer.Context,
    out: Annotated[
        Path, typer.Option(help="A new file or an earlier export, or - for standard output.")
    ],
    format: Annotated[
        str | None,
        typer.Option(help="bundle, or csv for one row an action.  [default: csv for a .csv file]"),
    ] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(help="An old checkpoint that a selection must be proved against.")
    ] = None,
    reveal: Annotated[
        bool, typer.Option("--reveal", help="Keep the payloads with masked values in a bundle.")
    ] = False,
    tenant: Tenant = "default",
) -> None:
    """Write the log, or a selection, as a bundle or as CSV. `foureyes verify` checks a bundle."""
    from foureyes.service.audit.exports import ExportRequest, export_chunks, record_export
    from foureyes.service.inputs import validate
    from foureyes.verifier.kept import Checkpoint

    kept_size = Checkpoint.parse(read_checkpoint(checkpoint)).size if checkpoint else None
    given = _given(context, ExportRequest.model_fields) | {"checkpoint_size": kept_size}
    if format is None and out.suffix.lower() in (".xlsx", ".xls", ".ods", ".tsv"):
        raise Invalid("bad_file", f"--out: no export is a {out.suffix} file. Name a .csv file.")
    given.setdefault("format", "csv" if out.suffix.lower() == ".csv" else "bundle")
    wanted = validate(ExportRequest, given)
    if str(out) != "-":
        # Before connecting: closing a file drops this process's locks on it, SQLite's included.
        _require_replaceable(out)
    with connected(tenant) as (service, caller), progress("Exporting") as advance:

        def chunks() -> Iterable[bytes]:
            seq = record_export(service, caller, wanted)
            yield from export_chunks(service, caller, wanted, seq, advance)

        if str(out) == "-":
            sys.stdout.buffer.writelines(chunks())
        else:
            _write(out, chunks())
            tell(f"Wrote {out}.")


def _given(context: typer.Context, fields: Iterable[str]) -> dict[str, Any]:
    given = context.params | context.obj
    return {name: value for name in fields if (value := given.get(name)) is not None}


def _option(name: str) -> str:
    return _OPTION_NAMES.get(name, "--" + name.replace("_", "-"))


def _require_replaceable(out: Path) -> None:
    if not out.parent.is_dir() or (out.exists() and not out.is_file()):
        raise Invalid("bad_file", f"--out: {out} is no file in an existing folder. Name one, or -.")
    if out.exists():
        with out.open("rb") as file:
            start = file.read(64)
        # An empty file may come from mktemp. A database's journal can be empty too, and in use.
        if not _EXPORT.match(start) and (start or out.name.endswith(("-wal", "-journal"))):
            raise Conflict("file_exists", f"--out: {out} is no earlier export. Name another file.")


def _write(out: Path, chunks: Iterable[bytes]) -> None:
    """Writes an export that appears whole or not at all, and that only its owner can read."""
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".foureyes-") as folder:
        partial = Path(folder, "export")
        partial.touch(mode=0o600)
        with partial.open("wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(out)


def _action_row(action: "ActionView") -> list[str]:
    votes = (
        f"{vote['decision']}: {vote['voter']}"
        + (f" for {vote['lender']}" if vote["lender"] else "")
        for vote in action["votes"]
    )
    return [
        f"{action['created_at']:%Y-%m-%d %H:%M:%S}Z",
        *(action["id"], action["tool"], action["risk"] or "-", action["status"]),
        *(action["business_id"] or "-", action["proposed_by"], ", ".join(votes)),
    ]


def _event_row(event: "EventView") -> list[str]:
    return [
        *(str(event["seq"]), f"{event['time']:%Y-%m-%d %H:%M:%S}Z", event["type"], event["actor"]),
        *(event["tool"] or "-", event["action_id"] or event["request_id"] or "-"),
        "erased" if event["erased"] else "",
    ]
