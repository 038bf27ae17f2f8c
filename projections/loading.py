"""The one statement that loads whatever a batch of commands wants of the derived tables."""

from enum import IntEnum
from functools import cache
from typing import Any

from sqlalchemy import (
    BigInteger,
    ClauseElement,
    Select,
    bindparam,
    cast,
    func,
    literal_column,
    select,
    union_all,
)

from approvals.action import OPEN
from ledger import bulk
from ledger.schema import events, payloads
from projections.schema import actions, spends, summaries

MOMENT_DIGITS = 20


class Found(IntEnum):
    """The first column of a row, which says what its key and value are."""

    SUMMARY = 0
    """A full key, and its JSON."""
    ACTION = 1
    """An id, and its outline."""
    CALL = 2
    """A fingerprint, and the outline of its action if that may be live."""
    SPENT = 3
    """A `moment`, and the total that had been spent by then."""


def moment(key: str, micros: int) -> str:
    """The key under which to ask how much of a total had been spent by a time."""
    return f"{micros:0{MOMENT_DIGITS}}{key}"


@cache
def load_statement(dialect: str) -> ClauseElement:
    """Takes `tenant`, `since`, and the JSON lists `keys`, `ids`, `beginnings` and `moments`."""
    by_key = _rows(Found.SUMMARY, summaries.c.key, summaries.c.value).where(_mine(summaries))
    by_id = _rows(Found.ACTION, actions.c.id, actions.c.outline).where(_mine(actions))
    return union_all(
        bulk.lookup(dialect, by_key, summaries.c.key, "keys"),
        bulk.lookup(dialect, by_id, actions.c.id, "ids"),
        bulk.lookup_beginnings(dialect, _calls(), payloads.c.fingerprint, "beginnings"),
        _spent(dialect),
    )


def _calls() -> Select[Any, Any, Any]:
    event = bulk.one(select(events.c.action_id).where(_mine(events)), events.c.seq, payloads.c.seq)
    # Scalar subqueries, not joins, so that no planner can start anywhere but at the fingerprint.
    live = select(actions.c.outline).where(
        _mine(actions),
        actions.c.status.in_([literal_column(f"'{each}'") for each in sorted(OPEN)])
        | (actions.c.succeeded_at > bindparam("since"))
        | actions.c.failed_by.is_not(None),
    )
    action_id = event.correlate(payloads).scalar_subquery()
    outline = bulk.one(live, actions.c.id, action_id).correlate(payloads).scalar_subquery()
    return _rows(Found.CALL, payloads.c.fingerprint, outline).where(_mine(payloads))


def _spent(dialect: str) -> Select[Any, Any, Any]:
    wanted = bulk.listed(dialect, "moments")
    one, digits = literal_column("1", BigInteger), literal_column(str(MOMENT_DIGITS), BigInteger)
    total = select(spends.c.total).where(
        _mine(spends),
        spends.c.key == func.substr(wanted.c.value, digits + one),
        spends.c.time <= cast(func.substr(wanted.c.value, one, digits), BigInteger),
    )
    last = total.order_by(spends.c.time.desc()).limit(one).correlate(wanted).scalar_subquery()
    return _rows(Found.SPENT, wanted.c.value, last)


def _rows(found: Found, key: Any, value: Any) -> Select[Any, Any, Any]:
    return select(literal_column(str(found.value)).label("kind"), key.label("k"), value.label("v"))


def _mine(table: Any) -> Any:
    return table.c.tenant == bindparam("tenant")
