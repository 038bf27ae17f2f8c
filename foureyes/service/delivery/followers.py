"""What admins see of the followers, and do to them. None of it takes the head lock."""

from datetime import datetime
from typing import Literal

from typing_extensions import TypedDict

from foureyes.engine.reader import Reader
from foureyes.errors import Invalid, NotFound
from foureyes.service.delivery import cursors, deliveries
from foureyes.service.delivery.cursors import Standing
from foureyes.service.delivery.following import survey
from foureyes.service.service import Service
from foureyes.service.views import Page
from ledger.envelope import from_micros
from projections.filters import Paging, place_of

KAFKA = "kafka"
WEBHOOK_PREFIX = "wh_"


class FollowerView(TypedDict):
    name: str
    kind: str
    position: int
    lag: int
    error: str | None
    has_failed_deliveries: bool


class DeliveryView(TypedDict):
    seq: int
    type: str
    action_id: str | None
    status: Literal["retrying", "given_up"]
    attempts: int
    error: str | None
    tried_at: datetime
    next_attempt_at: datetime | None


def follower_lags(service: Service) -> dict[tuple[str, str], int]:
    """By tenant and kind, the most events that a follower has yet to read. Names may hold hosts."""
    lags = sorted((size - each.position, each) for each, size, *_ in survey(service))
    return {(each.tenant, _kind(each.name)): lag for lag, each in lags}


def list_followers(reader: Reader) -> list[FollowerView]:
    reader.scope.require("admin", "audit")
    found = cursors.standings(reader.connection, reader.tenant)
    return [_view(reader, each) for each in sorted(found, key=lambda each: each.cursor.name)]


def failed_deliveries(reader: Reader, name: str, paging: Paging) -> Page[DeliveryView]:
    reader.scope.require("admin", "audit")
    _find(reader, name)
    first_seq = place_of(paging.cursor or "0")
    # An event has at most two deliveries, a message and its reminder, and is listed once.
    rows = deliveries.failed(
        reader.connection, reader.tenant, name, first_seq, paging.limit * 2 + 1
    )
    found = list({each.seq: each for each in rows}.values())[: paging.limit + 1]
    envelopes = reader.log.envelopes(each.seq for each in found)
    items: list[DeliveryView] = [
        {
            "seq": each.seq,
            "type": envelopes[each.seq].type,
            "action_id": envelopes[each.seq].action_id,
            "status": "given_up" if each.due is None else "retrying",
            "attempts": each.attempts,
            "error": each.error,
            "tried_at": from_micros(each.tried_at or 0),
            "next_attempt_at": None if each.due is None else max(from_micros(each.due), reader.now),
        }
        for each in found[: paging.limit]
    ]
    return {"items": items, "next_cursor": str(found[-1].seq) if found[paging.limit :] else None}


def retry(reader: Reader, name: str) -> int:
    """Retry every failed delivery now, even those that were given up. Gives their number."""
    reader.scope.require("admin")
    _find(reader, name)
    count = deliveries.retry(reader.connection, reader.tenant, name)
    cursors.end_pause(reader.connection, reader.tenant, name)
    return count


def replay(reader: Reader, name: str, from_seq: int) -> FollowerView:
    reader.scope.require("admin")
    reader.scope.require("audit")
    standing = _find(reader, name)
    if _kind(name) not in (KAFKA, "webhook"):
        raise Invalid("not_replayable", "Only Kafka and webhooks replay. Use `retry` for others.")
    # Going forward would hide events from those who watch the log from outside.
    limit = standing.size if reader.caller.holds_keys else standing.cursor.position
    if not 0 <= from_seq <= limit:
        raise Invalid("bad_seq", f"A replay starts at a seq from 0 to {limit}. Choose one of them.")
    cursors.move(reader.connection, reader.tenant, name, from_seq)
    return _view(reader, _find(reader, name))


def forget(reader: Reader, name: str) -> None:
    """Drop a follower's state. One that is still configured starts afresh."""
    reader.scope.require("admin")
    _find(reader, name)
    cursors.remove(reader.connection, reader.tenant, name)


def _find(reader: Reader, name: str) -> Standing:
    for each in cursors.standings(reader.connection, reader.tenant):
        if each.cursor.name == name:
            return each
    raise NotFound("not_found", "There is no such follower. See `foureyes relay status`.")


def _kind(name: str) -> str:
    return "webhook" if name.startswith(WEBHOOK_PREFIX) else name.partition(":")[0]


def _view(reader: Reader, standing: Standing) -> FollowerView:
    cursor = standing.cursor
    failed = deliveries.failed(reader.connection, reader.tenant, cursor.name, 0, 1)
    return {
        "name": cursor.name,
        "kind": _kind(cursor.name),
        "position": cursor.position,
        "lag": standing.size - cursor.position,
        "error": cursor.error,
        "has_failed_deliveries": bool(failed),
    }
