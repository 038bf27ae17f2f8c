"""One reconciliation, from the file to its result and its event."""

import asyncio
import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, get_args

from typing_extensions import TypedDict

from authz.tokens import Caller
from foureyes.engine.reader import Reader
from foureyes.errors import Invalid, TooLarge, Unavailable, suggestion
from foureyes.service.access.tenants import require_events
from foureyes.service.child import run_in_child
from foureyes.service.reconciliation.claimed import claimed_actions
from foureyes.service.reconciliation.matching import Discrepancy, Kind, Matching
from foureyes.service.reconciliation.request import Reconciliation
from foureyes.service.reconciliation.statement import read_statement
from foureyes.service.service import Service
from ledger import codec
from projections.events import Reconciled
from projections.filters import Criteria
from projections.search import action_search

MAX_FILE_BYTES = 1 << 30
FIRST_ITEMS = 100
PROBLEMS: tuple[Kind, ...] = ("unapproved", "missing", "doubled", "differs")


class ReconciliationView(TypedDict):
    """`where` is the reach of an auditor who sees only a part of the tenant."""

    tool: str
    sha256: str
    rows: int
    matched: int
    negated: list[str]
    where: list[dict[str, list[str]]]
    unapproved: list[Discrepancy]
    missing: list[Discrepancy]
    doubled: list[Discrepancy]
    differs: list[Discrepancy]
    unknown: list[Discrepancy]
    skipped: list[Discrepancy]


class Run(NamedTuple):
    event: Reconciled
    negated: list[str]
    """The columns whose negative amounts were compared as positive."""
    first: dict[Kind, list[Discrepancy]]
    """The start of each list."""
    file: Path
    """The whole result, as the JSON of a `ReconciliationView`."""

    @property
    def is_clean(self) -> bool:
        return not any(getattr(self.event, kind) for kind in PROBLEMS)

    def chunks(self) -> Iterator[bytes]:
        with self.file.open("rb") as file:
            yield from iter(lambda: file.read(256 << 10), b"")


def check(reader: Reader, wanted: Reconciliation) -> None:
    """What can be refused before the file has arrived."""
    reader.scope.require_somewhere("audit")
    require_events(reader)
    tool, scope = wanted.tool, reader.scope.as_auditor
    if tool in reader.policy.file.tools:
        return
    if not action_search(reader.workspace, scope, Criteria(tool=tool)).page(1):
        hint = suggestion(tool, reader.policy.file.tools) if scope.sees_everything else ""
        raise Invalid("invalid_input", f"There is no tool {tool!r}.{hint} Check its name.")


def reconcile(
    service: Service, caller: Caller, wanted: Reconciliation, statement: Path, folder: Path
) -> Run:
    """Blocks. `folder` is for the result and the work, and the caller removes it."""
    return _recorded(service, caller, _compare(service, caller, wanted, statement, folder))


async def reconcile_in_child(
    service: Service, caller: Caller, wanted: Reconciliation, statement: Path, folder: Path
) -> Run:
    """As `reconcile`, for a server."""
    run = await run_in_child(service, caller, _compare, wanted, statement, folder)
    return await asyncio.to_thread(_recorded, service, caller, run)


def _recorded(service: Service, caller: Caller, run: Run) -> Run:
    service.write(caller, lambda transaction: transaction.record(run.event))
    return run


def _compare(
    service: Service, caller: Caller, wanted: Reconciliation, statement: Path, folder: Path
) -> Run:
    if statement.stat().st_size > MAX_FILE_BYTES:
        raise TooLarge("too_large", "The file is over 1 GiB. Reconcile a shorter period.")
    with statement.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    try:
        with closing(sqlite3.connect(folder / "scratch")) as scratch:
            scratch.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            matching = Matching(wanted, scratch)
            # Before the ledger is read, so that a wrong column or encoding is told at once.
            entries = read_statement(statement, wanted, scratch)
            first = list(islice(entries, 1))
            with service.read(caller, snapshot=True) as reader:
                check(reader, wanted)
                wheres = [] if reader.scope.sees_everything else reader.scope.wheres("audit")
                matching.add_actions(claimed_actions(reader, wanted))
            matching.add_rows(chain(first, entries))
            matching.finish()
            # Whether another region has the row's action is not theirs to learn.
            if wheres and (line := matching.unexplained_line):
                raise Invalid(
                    "invalid_input",
                    f"Line {line} has no action within your reach, so it is unapproved or "
                    "outside your reach. Keep only your own rows with --only, or ask an auditor "
                    "of the whole tenant.",
                )
            counts = {name: matching.counts[name] for name in ("rows", "matched", *get_args(Kind))}
            event = Reconciled(
                tool=wanted.tool,
                sha256=digest,
                match=tuple(wanted.match),
                compare=tuple(wanted.compare),
                since=wanted.since,
                until=wanted.until,
                where=tuple({name: sorted(values) for name, values in each} for each in wheres),
                **counts,
            )
            return _result(event, matching, folder / "result.json")
    except sqlite3.OperationalError as error:
        raise Unavailable(
            "broke_off", f"The work broke off: {error}. Free some space in the temporary folder."
        ) from None


def _result(event: Reconciled, matching: Matching, path: Path) -> Run:
    negated = [column.name for column in matching.columns if column.is_negated]
    head = {name: getattr(event, name) for name in ("tool", "sha256", "rows", "matched", "where")}
    first: dict[Kind, Any] = {}
    with path.open("wb") as file:
        file.write(codec.dumps(head | {"negated": negated})[:-1])
        for kind in get_args(Kind):
            first[kind] = list(map(codec.loads, islice(matching.items(kind), FIRST_ITEMS)))
            file.write(b',"%b":[' % kind.encode())
            # An item a line, so that a terminal's filter can take it in pieces.
            for place, item in enumerate(matching.items(kind)):
                file.write((b",\n" if place else b"\n") + item)
            file.write(b"]")
        file.write(b"}\n")
    return Run(event, negated, first, path)
