"""The totals behind limits, kept so that reading one costs a lookup, however long the history."""

from datetime import datetime, timedelta
from decimal import Decimal

import msgspec
from sqlalchemy import func, select

from approvals.action import OPEN, Action
from approvals.tallies import EXACT, ZERO, amount, meter_scopes, open_amount
from authz.assess import Call
from authz.policy import Meter
from ledger.envelope import Envelope, to_micros
from projections.action_rows import read_actions
from projections.schema import actions
from projections.summaries import SEPARATOR, Kind
from projections.workspace import Workspace

BACKFILL_PAGE = 1000


class Running(msgspec.Struct, frozen=True):
    """A meter, and the event that started it. One that is stopped and restarted counts afresh."""

    meter: Meter
    since_seq: int

    def key(self, scope: str) -> str:
        return f"{self.meter.id}.{self.since_seq}{SEPARATOR}{scope}"

    def keys(self, call: Call | Action) -> list[str]:
        return [self.key(scope) for scope in meter_scopes(self.meter, call)]


class Total(msgspec.Struct, array_like=True, gc=False):
    open: Decimal = ZERO
    spent: Decimal = ZERO
    first_spend: int = 0
    last_spend: int = 0


TOTALS = Kind("total", Total)
"""By `Running.key`."""


def count(workspace: Workspace, running: Running, before: Action | None, after: Action) -> None:
    meter = running.meter
    was_open, is_open = open_amount(before, meter), open_amount(after, meter)
    succeeded_at = None if before and before.succeeded_at else after.succeeded_at
    if was_open == is_open and succeeded_at is None:
        return
    for key in running.keys(after):
        total = workspace.get(TOTALS, key)
        total.open = EXACT.add(EXACT.subtract(total.open, was_open), is_open)
        if succeeded_at is not None:
            total.spent = EXACT.add(total.spent, amount(after, meter))
            total.last_spend = to_micros(succeeded_at)
            total.first_spend = total.first_spend or total.last_spend
            if meter.window_ms:
                workspace.spends[key, total.last_spend] = str(total.spent)
        workspace.put(TOTALS, key, total)


def want_total(workspace: Workspace, meter: Meter, key: str) -> None:
    """Ask for what `live_total` reads."""
    total = workspace.want(TOTALS, key)
    if meter.window_ms:
        start = window_start(meter, workspace.now)
        if total is None or total.first_spend <= start < total.last_spend:
            workspace.want_spent(key, start)


def live_total(workspace: Workspace, meter: Meter, key: str, now: datetime) -> Decimal:
    """The open actions, and the successes within the meter's window."""
    total, start = workspace.get(TOTALS, key), window_start(meter, now)
    if start >= total.last_spend:
        return total.open
    aged = ZERO if start < total.first_spend else workspace.spent(key, start)
    return EXACT.add(total.open, EXACT.subtract(total.spent, aged))


def window_start(meter: Meter, now: datetime) -> int:
    return to_micros(now - timedelta(milliseconds=meter.window_ms)) if meter.window_ms else 0


def start_meter(workspace: Workspace, meter: Meter, envelope: Envelope) -> Running:
    """Start a meter, counting the actions that are live already."""
    running = Running(meter, envelope.seq)
    live = actions.c.status.in_(sorted(OPEN)) | (
        actions.c.succeeded_at > window_start(meter, envelope.time)
    )
    query = select(actions.c.outline).where(
        actions.c.tenant == workspace.tenant, actions.c.tool.in_(meter.tools), live
    )
    in_order = query.order_by(func.coalesce(actions.c.succeeded_at, 0), actions.c.seq)
    outlines = workspace.connection.scalars(in_order).all()
    for first in range(0, len(outlines), BACKFILL_PAGE):
        page = read_actions(workspace.log, outlines[first : first + BACKFILL_PAGE])
        for key in {key for action in page for key in running.keys(action)}:
            workspace.want(TOTALS, key)
        for action in page:
            count(workspace, running, None, action)
    return running
