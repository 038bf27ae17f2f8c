"""`foureyes reconcile`."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foureyes.cli.terminal import AsJson, Tenant, connected, say, say_json_text, table, tell
from foureyes.errors import Invalid, Refusal

if TYPE_CHECKING:
    from foureyes.service.reconciliation.matching import Discrepancy
    from foureyes.service.reconciliation.runs import Run
    from foureyes.service.service import Service
    from foureyes.service.terms import Caller

app = typer.Typer()

_WHY = {
    "no_action": "no action ran with this id",
    "no_id": "the row has no id",
    "outside_period": "its action ran outside the period",
    "not_in_statement": "not in the statement",
    "no_value": "the action has no value to match on",
    "erased": "the action was erased",
    "more_rows": "more rows than actions",
    "values": "the values differ",
    "failed": "the ledger says that it failed",
    "same_id": "the row has its id",
    "named": "the row names it",
    "same_values": "only the values fit an unknown outcome",
    "undecided": "the statement does not settle it",
    "total": "a total",
    "remark": "a remark",
    "header": "the header again",
}


def _option(metavar: str, words: str) -> Any:
    return typer.Option(metavar=metavar, help=words)


@app.command()
def reconcile(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="The other system's statement: CSV or xlsx.")],
    tool: Annotated[str, typer.Option(help="The tool whose work it lists.")],
    match: Annotated[list[str], _option("COLUMN=FIELD", "The id, as in id=result.refund_id.")],
    compare: Annotated[
        list[str] | None, _option("COLUMN=FIELD", "What must agree, as in amount=args.amount.")
    ] = None,
    since: Annotated[
        str | None, _option("TIME", "Actions that ran from then. UTC by default.")
    ] = None,
    until: Annotated[str | None, _option("TIME", "Actions that ran before then.")] = None,
    only: Annotated[list[str] | None, _option("COLUMN=VALUE", "Leave out other rows.")] = None,
    encoding: Annotated[str, typer.Option(help="Of a CSV file, such as gbk.")] = "utf-8",
    sheet: Annotated[str | None, _option("NAME", "If several sheets have the columns.")] = None,
    decimal: Annotated[str | None, _option("point|comma", "The decimal mark.")] = None,
    sign: Annotated[
        str | None, _option("positive|negative", "How a file with both writes the tool's amounts.")
    ] = None,
    settle: Annotated[
        bool, typer.Option("--settle", help="Ask about each unknown outcome, as FOUREYES_TOKEN.")
    ] = False,
    tenant: Tenant = "default",
    as_json: AsJson = False,
) -> None:
    """Compare a statement with what a tool did. Exits 1 if they disagree."""
    from foureyes.service.inputs import validate
    from foureyes.service.reconciliation import runs
    from foureyes.service.reconciliation.request import Reconciliation

    given = {name: context.params[name] for name in Reconciliation.model_fields}
    wanted = validate(Reconciliation, {name: value for name, value in given.items() if value})
    with TemporaryDirectory(prefix="foureyes-statement-") as folder:
        # A copy is what gets hashed and read, so a pipe will do, and the two cannot differ.
        with file.open("rb") as source, (copy := Path(folder, "statement")).open("wb") as target:
            shutil.copyfileobj(source, target)
        with connected(tenant) as (service, caller):
            person = _person(service, tenant) if settle else None
            run = runs.reconcile(service, caller, wanted, copy, Path(folder))
            if as_json:
                with run.file.open(encoding="utf-8", newline="\n") as lines:
                    for line in lines:
                        say_json_text(line.removesuffix("\n"))
            else:
                _print(run)
            offers = [item for item in run.first["unknown"] if item["offer"]]
            if person:
                _settle(service, person, run, offers)
            elif offers:
                tell("To settle the unknown outcomes as shown, add --settle.")
    raise typer.Exit(0 if run.is_clean else 1)


def _print(run: "Run") -> None:
    event = run.event
    for kind, items in run.first.items():
        if count := getattr(event, kind):
            say(f"{kind}: {count:,}")
            for line in table(map(_row, items)):
                say(f"  {line}")
            if count > len(items):
                rest = "left out by --only" if kind == "skipped" else "which --json lists"
                say(f"  and {count - len(items):,} more, {rest}")
    for column in run.negated:
        say(f"The negative amounts in {column} were compared as positive.")
    say(
        f"{event.matched:,} of {event.rows:,} rows matched. {event.unapproved:,} unapproved, "
        f"{event.missing:,} missing, {event.doubled:,} doubled, {event.differs:,} differ."
    )


def _row(item: "Discrepancy") -> list[str]:
    def values(side: str, by_column: dict[str, Any]) -> str:
        pairs = ", ".join(f"{name} {value}" for name, value in by_column.items())
        return pairs and f"{side}: {pairs}"

    return [
        item["key"] or "-",
        f"line {', '.join(map(str, item['lines']))}" if item["lines"] else "",
        " ".join(item["action_ids"]),
        values("statement", item["statement"]),
        values("ledger", item["ledger"]),
        _WHY[item["why"]] + (f": {item['offer']}?" if item["offer"] else ""),
    ]


def _person(service: "Service", tenant: str) -> "Caller":
    token = os.environ.get("FOUREYES_TOKEN")
    person = service.authenticate(token) if token else None
    if person is None or not person.is_person or person.tenant != tenant:
        raise Invalid(
            "not_a_person",
            "Only a person who may approve the tool settles an outcome. Set FOUREYES_TOKEN to "
            "that user's token for this tenant, or use the dashboard.",
        )
    return person


def _settle(service: "Service", person: "Caller", run: "Run", offers: list["Discrepancy"]) -> None:
    from foureyes.service.reconciliation.settling import Settlement, settle

    for item in offers:
        [action_id], outcome = item["action_ids"], item["offer"]
        assert outcome is not None
        tell("  ".join(filter(None, _row(item))))
        if typer.confirm(f"Record that it {outcome}?", err=True):
            line = item["lines"][0] if item["lines"] else None
            wanted = Settlement(
                action_id=action_id, outcome=outcome, sha256=run.event.sha256, line=line
            )
            try:
                service.write(person, settle(person, wanted))
                tell("Recorded.")
            except Refusal as refusal:
                tell(f"error: {refusal.detail}")
