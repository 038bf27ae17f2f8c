"""Counters by hour and by day, from which stats and promotion evidence are read."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from itertools import accumulate
from typing import Literal

import msgspec

from approvals import events
from approvals.action import Action
from authz.ids import person
from authz.labels import Where, is_within, labels_in, labels_text, pair
from authz.terms import BUILT_IN_TOOLS, bare_name
from ledger.envelope import Envelope
from projections.events import Noted
from projections.requests import Request
from projections.summaries import COUNTERS, GRAIN_HOURS, SEPARATOR, counter_key
from projections.workspace import Workspace

UNLISTED_TOOL = "(not in the policy)"
"""All invented tools share one label, so that a model cannot multiply the rows."""
BUCKETS_PER_DOUBLING = 8
MAX_LABEL_BYTES = 400
"""Three labels and an agent's name must fit in the 2,704 bytes of a PostgreSQL index entry."""

Grain = Literal["hour", "day"]
Split = Literal["calls", "versions", "reviewers"]
"""The last two have a row for each model and prompt version, or reviewer. See `take_names`."""
SEQS = "seqs"
"""In a version's row, the sum of its proposals' seqs. Their mean tells which version is newer."""
_NAMES = "="

_FIRST_STATUS = {"approved": "automatic", "pending": "reviewed"}


class _Rows(msgspec.Struct, gc=False):
    """The counters of one agent and tool in one series."""

    workspace: Workspace
    series: str
    labels: tuple[str, ...]

    def at(self, hour: int) -> dict[str, int]:
        return self.workspace.counts.setdefault((self.series, hour, *self.labels), {})


def hour_of(time: datetime) -> int:
    return int(time.timestamp()) // 3600


def start_of(hour: int) -> datetime:
    return datetime.fromtimestamp(hour * 3600, UTC)


def read(
    workspace: Workspace, series: str, hours: range, grain: Grain
) -> Iterator[tuple[int, list[str], dict[str, int]]]:
    """Each stored row's period, labels and counters. Part of a day is read by the hour."""
    step = GRAIN_HOURS[grain]
    first = min(hours.start + -hours.start % step, hours.stop)
    end = max(hours.stop - hours.stop % step, first)
    for stored, low, high in (
        ("hour", hours.start, first),
        (grain, first, end),
        ("hour", end, hours.stop),
    ):
        if low < high:
            bounds = counter_key(series, stored, low), counter_key(series, stored, high)
            for (_, _, hour, *labels), counts in workspace.scan(COUNTERS, *bounds):
                yield int(hour) // step * step, labels, counts


def read_calls(
    workspace: Workspace,
    wheres: Sequence[Where],
    hours: range,
    grain: Grain,
    split: Split = "calls",
) -> Iterator[tuple[int, list[str], dict[str, int]]]:
    """As `read`, by agent and tool, for the calls that are within any of `wheres`."""
    if not all(wheres):
        for start, (agent, tool, *_), counts in read(workspace, split, hours, grain):
            yield start, [agent, tool], counts
        return
    for place, where in enumerate(wheres):
        name, values = where[0]
        for value in sorted(values):
            series = _series_of(pair(name, value), split)
            for start, (agent, tool, text, *_), counts in read(workspace, series, hours, grain):
                fits = [is_within(labels_in(text), each) for each in wheres[: place + 1]]
                if fits[-1] and not any(fits[:-1]):
                    yield start, [agent, tool], counts


def percentiles(
    counts: Mapping[str, int], name: str, percents: Sequence[int]
) -> tuple[int, Sequence[float | None]]:
    """How many times were counted under `name`, and those percentiles of them in milliseconds."""
    prefix = f"{name}:"
    buckets = sorted(int(key.removeprefix(prefix)) for key in counts if key.startswith(prefix))
    if not buckets:
        return 0, [None] * len(percents)
    ranks = list(accumulate(counts[f"{prefix}{bucket}"] for bucket in buckets))
    found = (buckets[bisect_left(ranks, ranks[-1] * percent / 100)] for percent in percents)
    return ranks[-1], [round(2 ** (bucket / BUCKETS_PER_DOUBLING) - 1, 1) for bucket in found]


def count_action(
    workspace: Workspace,
    request: Request,
    event: events.Event,
    before: Action | None,
    after: Action,
) -> bool:
    """Returns whether `request` changed."""
    agent = bare_name(after.owner)
    tool = after.tool if after.decision.risk else UNLISTED_TOOL
    if tool in BUILT_IN_TOOLS:
        return False
    rows = _Rows(workspace, "calls", (agent, tool))
    changed = _count(rows, request, request.needed_person, event, before, after)
    if after.labels:
        # Each label has a series of its own, so that a region's stats read no other's rows.
        text = labels_text(after.labels)
        seen = earlier = request.by_labels.get(text, {})
        for name, value in after.labels.items():
            if value is not None:
                rows = _Rows(workspace, _series_of(pair(name, value)), (agent, tool, text))
                changed |= _count(rows, request, seen := dict(earlier), event, before, after)
        if seen != earlier:
            request.by_labels[text] = seen
    if after.model or after.prompt_version:
        names = (after.model or "", after.prompt_version or "")
        for rows in _split_rows(workspace, "versions", (agent, tool), names, after):
            _count_event(rows, event, before, after)
            if before is None:
                _add(rows.at(hour_of(after.updated_at)), SEQS, after.seq)
    if isinstance(event, events.Voted):
        voter = (person(after.votes[-1].voter),)
        for rows in _split_rows(workspace, "reviewers", (agent, tool), voter, after):
            _count_vote(rows.at(hour_of(after.updated_at)), event, after)
    return changed


def take_names(counts: dict[str, int]) -> list[str]:
    """Whom a split's row is about. Names can be too long for a key, so the row holds them."""
    field = next(name for name in counts if name.startswith(_NAMES))
    del counts[field]
    return field.removeprefix(_NAMES).split(SEPARATOR)


def _split_rows(
    workspace: Workspace, split: Split, about: tuple[str, str], names: Sequence[str], action: Action
) -> Iterator[_Rows]:
    joined = SEPARATOR.join(names)
    digest = sha256(joined.encode()).hexdigest()[:16]
    places: list[tuple[str, tuple[str, ...]]] = [(split, about)]
    for name, value in action.labels.items():
        if value is not None:
            series = _series_of(pair(name, value), split)
            places.append((series, (*about, labels_text(action.labels))))
    for series, labels in places:
        rows = _Rows(workspace, series, (*labels, digest))
        rows.at(hour_of(action.updated_at))[_NAMES + joined] = 0
        yield rows


def _count_vote(counts: dict[str, int], vote: events.Voted, action: Action) -> None:
    _add(counts, vote.decision)
    if vote.hasty_ms is not None:
        _add(counts, "hasty")
    _time(counts, "vote", (action.updated_at - action.created_at).total_seconds() * 1000)


def _series_of(label: str, split: Split = "calls") -> str:
    return f"{split} {label}"


def _count(
    rows: _Rows,
    request: Request,
    seen: dict[str, bool],
    event: events.Event,
    before: Action | None,
    after: Action,
) -> bool:
    _count_event(rows, event, before, after)
    needs_person = after.status in ("pending", "suggested", "unknown")
    if before is not None and not needs_person:
        return False
    request.first_hour = request.first_hour or hour_of(after.updated_at)
    return _count_request(rows, request.first_hour, seen, needs_person)


def _count_event(rows: _Rows, event: events.Event, before: Action | None, after: Action) -> None:
    counts = rows.at(hour_of(after.updated_at))
    if before is None:
        _add(counts, "proposed")
        _add(counts, _FIRST_STATUS.get(after.status, after.status))
    elif before.status in ("unknown", "failed"):
        # An outcome that is settled later is still one outcome, in the hour of its last event.
        _add(rows.at(hour_of(before.updated_at)), before.status, -1)
        _add(counts, after.status)
    elif before.status != after.status and after.status not in ("running", "pending"):
        _add(counts, after.status)

    if isinstance(event, events.Reported) and before and after.claimed_at and not before.reported:
        elapsed_ms = (after.updated_at - after.claimed_at).total_seconds() * 1000
        _time(counts, "latency", elapsed_ms if event.duration_ms is None else event.duration_ms)
    elif isinstance(event, events.Approved | events.Rejected):
        _time(counts, "decision", (after.updated_at - after.created_at).total_seconds() * 1000)
        _add(counts, _approval(after) if after.status == "approved" else "verdict_rejected")
    elif isinstance(event, events.Reassessed) and before and before.reviewed:
        if after.status == "pending":
            # Its approval no longer stands. The next verdict takes its place, so it counts once.
            approved_at = before.votes[-1].time if before.votes else before.updated_at
            _add(rows.at(hour_of(approved_at)), _approval(before), -1)
    elif isinstance(event, events.Voted) and after.takes_ratings and len(after.votes) == 1:
        _add(counts, "spot_checks_rated" if after.spot_check else "suggestions_rated")
        _add(counts, _agreement(after) if event.decision == "approve" else "verdict_rejected")


def _agreement(action: Action) -> str:
    """Approvals that nobody had the time to read are no evidence."""
    is_hasty = all(vote.hasty_ms is not None for vote in action.votes)
    return "hasty" if is_hasty else "verdict_agreed"


def _approval(action: Action) -> str:
    """The counter that an approval is added to, and taken from again if it no longer stands."""
    return "verdict_edited" if action.edited else _agreement(action)


def count_note(workspace: Workspace, request: Request, envelope: Envelope, note: Noted) -> None:
    if note.usage is None and envelope.type != "model_call":
        return
    hour = hour_of(note.occurred_at or envelope.time)
    labels = (bare_name(envelope.owner or ""), _label(note.model), _label(note.prompt_version))
    name = envelope.on_behalf_of or request.only_user
    user = _label(name and person(name))
    # Users are many, so they get rows of their own, which only a query by user reads.
    for key in (("tokens", hour, *labels), ("user_tokens", hour, *labels, user)):
        counts = workspace.counts.setdefault(key, {})
        _add(counts, "calls")
        for name, tokens in (note.usage or {}).items():
            _add(counts, name, tokens)


def _label(name: str | None) -> str:
    """The name or, if it is too long for a key, its beginning and a hash of the whole."""
    encoded = (name or "").encode()
    if len(encoded) <= MAX_LABEL_BYTES:
        return name or ""
    end = f"…{sha256(encoded).hexdigest()[:16]}"
    return encoded[: MAX_LABEL_BYTES - len(end.encode())].decode(errors="ignore") + end


def _count_request(rows: _Rows, hour: int, seen: dict[str, bool], needs_person: bool) -> bool:
    """Count a request once for the tenant, once for each agent, and once for each of its tools."""
    agent, tool = rows.labels[:2]
    mine = f"{agent}{SEPARATOR}{tool}"
    if mine in seen and seen[mine] >= needs_person:
        return False
    counts = rows.at(hour)
    of_agent = [needed for key, needed in seen.items() if key.startswith(agent + SEPARATOR)]
    of_tool = [seen[mine]] if mine in seen else []
    for name, earlier in (
        ("requests", list(seen.values())),
        ("agent_requests", of_agent),
        ("tool_requests", of_tool),
    ):
        if not earlier:
            _add(counts, name)
        if needs_person and not any(earlier):
            _add(counts, f"{name}_with_person")
    seen[mine] = needs_person
    return True


def _add(counts: dict[str, int], name: str, amount: int = 1) -> None:
    counts[name] = counts.get(name, 0) + amount


def _time(counts: dict[str, int], name: str, milliseconds: float) -> None:
    _add(counts, f"{name}:{round(BUCKETS_PER_DOUBLING * math.log2(milliseconds + 1))}")
