"""The totals behind limits, kept so that reading one costs a lookup, however long the history."""

from datetime import datetime, timedelta
from decimal import Decimal

import msgspec
from sqlalchemy import bindparam, select

from approvals.action import OPEN, Action
from approvals.tallies import EXACT, ZERO, amount, meter_scopes, open_amount
from authz.assess import Call
from authz.policy import Meter
from ledger.bulk import among, json_list
from ledger.drafts import fetch
from ledger.envelope import Envelope, to_micros
from projections.schema import actions, spends
from projections.workspace import SEPARATOR, Workspace, decode_action

BACKFILL_PAGE = 1000

_SPENT_BY = (
    select(spends.c.total)
    .where(spends.c.tenant == bindparam("tenant"), spends.c.key == bindparam("key"))
    .where(spends.c.time <= bindparam("time"))
    .order_by(spends.c.time.desc())
    .limit(1)
)


class Running(msgspec.Struct, frozen=True):
    """A meter, and the event that started it. One that is stopped and restarted counts afresh."""

    meter: Meter
    since_seq: int

    def key(self, scope: str) -> str:
        return f"meter{SEPARATOR}{self.meter.id}.{self.since_seq}{SEPARATOR}{scope}"

    def keys(self, call: Call | Action) -> list[str]:
        return [self.key(scope) for scope in meter_scopes(self.meter, call)]


class Total(msgspec.Struct, omit_defaults=True, gc=False):
    open: Decimal = ZERO
    spent: Decimal = ZERO
    first_spend: int = 0
    last_spend: int = 0


def count(workspace: Workspace, running: Running, before: Action | None, after: Action) -> None:
    meter = running.meter
    was_open, is_open = open_amount(before, meter), open_amount(after, meter)
    succeeded_at = None if before and before.succeeded_at else after.succeeded_at
    if was_open == is_open and succeeded_at is None:
        return
    for key in running.keys(after):
        total = workspace.tally(key, Total)
        total.open = EXACT.add(EXACT.subtract(total.open, was_open), is_open)
        if succeeded_at is not None:
            total.spent = EXACT.add(total.spent, amount(after, meter))
            total.last_spend = to_micros(succeeded_at)
            total.first_spend = total.first_spend or total.last_spend
            if meter.window_ms:
                workspace.spends[key, total.last_spend] = str(total.spent)
        workspace.put_tally(key, total)


def spent_by(workspace: Workspace, key: str, total: Total, micros: int) -> Decimal:
    """How much of a total had been spent at a moment."""
    if micros < total.first_spend:
        return ZERO
    if micros >= total.last_spend:
        return total.spent
    if workspace.spends and next(iter(workspace.spends))[1] <= micros:
        workspace.flush()
    parameters = {"tenant": workspace.tenant, "key": key, "time": micros}
    return Decimal(fetch(workspace.connection, _SPENT_BY, parameters)[0][0])


def window_start(meter: Meter, now: datetime) -> int:
    return to_micros(now - timedelta(milliseconds=meter.window_ms)) if meter.window_ms else 0


def start_meter(workspace: Workspace, meter: Meter, envelope: Envelope) -> Running:
    """Start a meter, counting the actions that are live already."""
    running, connection = Running(meter, envelope.seq), workspace.connection
    workspace.flush()
    live = actions.c.status.in_(sorted(OPEN)) | (
        actions.c.succeeded_at > window_start(meter, envelope.time)
    )
    found = connection.execute(
        select(actions.c.succeeded_at, actions.c.seq, actions.c.id).where(
            actions.c.tenant == workspace.tenant, actions.c.tool.in_(meter.tools), live
        )
    )
    ids = [row.id for row in sorted(found, key=lambda row: (row.succeeded_at or 0, row.seq))]
    records = select(actions.c.id, actions.c.record).where(among(actions.c.id, "ids"))
    for first in range(0, len(ids), BACKFILL_PAGE):
        page = ids[first : first + BACKFILL_PAGE]
        rows = connection.execute(records, {"ids": json_list(page)})
        by_id = {action_id: decode_action(record) for action_id, record in rows}
        workspace.want_tallies(key for each in by_id.values() for key in running.keys(each))
        for action_id in page:
            count(workspace, running, None, by_id[action_id])
        workspace.flush()
    return running
