"""What a period's report says. It is counted from the very events that its bundle holds."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import Field, field_validator, model_validator

from authz.terms import BUILT_IN_TOOLS
from authz.tokens import Caller
from foureyes.engine.reader import Cache, Reader
from foureyes.service.audit.exports import Export, ExportRequest, paged, record_export
from foureyes.service.audit.jobs import Download
from foureyes.service.child import children, stream_from_child
from foureyes.service.findings.scan import catch_up
from foureyes.service.inputs import Input, validate
from foureyes.service.service import Service
from foureyes.service.views import action_view, event_view
from ledger.envelope import Envelope

MAX_ROWS = 2000
"""Of each list on the page. The counts, the CSV and the bundle are always whole."""

_FIRST_DECISIONS = {"approved": "automatic", "pending": "reviewed"}


class ReportRequest(Input):
    since: datetime | None = Field(
        None, strict=False, description="The period's start. The log's if absent."
    )
    until: datetime | None = Field(
        None, strict=False, description="Up to, and not including, this. Now if absent."
    )
    zone: str = Field("UTC", description="For times with no offset, and those on the page.")
    language: Literal["en", "zh-Hans"] = "en"
    checkpoint_size: int | None = Field(
        None, ge=1, le=2**62, description="Lets the bundle be checked against an old checkpoint."
    )

    @field_validator("zone")
    @classmethod
    def _known(cls, zone: str) -> str:
        if zone != "UTC" and zone not in available_timezones():
            raise ValueError("name a time zone, such as Asia/Shanghai")
        return zone

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        since, until = self.period().values()
        if since and until and until <= since:
            raise ValueError("the period is empty: `until` is not included, so give a later one")
        return self

    def period(self) -> dict[str, datetime | None]:
        def zoned(time: datetime | None) -> datetime | None:
            return time.replace(tzinfo=ZoneInfo(self.zone)) if time and not time.tzinfo else time

        return {"since": zoned(self.since), "until": zoned(self.until)}

    def as_export(self) -> ExportRequest:
        fields = {"reveal": False, "checkpoint_size": self.checkpoint_size}
        return validate(ExportRequest, self.period() | fields)


@dataclass
class Listing:
    count: int = 0
    rows: list[dict[str, Any]] = field(default_factory=list)

    def add(self, row: Callable[[], dict[str, Any]]) -> None:
        self.count += 1
        if len(self.rows) < MAX_ROWS:
            self.rows.append(row())


def record_report(service: Service, caller: Caller, wanted: ReportRequest) -> int:
    catch_up(service, caller.tenant, to_the_end=True)
    return record_export(service, caller, wanted.as_export(), "report")


async def download_report(
    service: Service, caller: Caller, wanted: ReportRequest, job: Callable[..., Iterator[bytes]]
) -> Download:
    """`job` makes the archive, from the request and the seq of its record."""
    await service.query(caller, lambda reader: reader.scope.require_somewhere("audit"))
    children(service).downloads.require_room(caller.tenant)
    seq = await asyncio.to_thread(record_report, service, caller, wanted)
    chunks = await stream_from_child(service, caller, job, wanted, seq)
    return Download(f"foureyes-{caller.tenant}-report-{seq}.zip", "application/zip", chunks)


class Contents:
    """The figures and lists of the page."""

    def __init__(self, export: Export) -> None:
        self.bounded = not export.scope.sees_everything
        self.events = 0
        self.volumes: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        """By agent and tool, which is empty if the policy lacks it: actions, by first decision."""
        self.statuses: Counter[str] = Counter()
        self.lists: dict[str, Listing] = defaultdict(Listing)
        self._since = export.wanted.since or datetime.min.replace(tzinfo=UTC)
        self._until = export.wanted.until or datetime.max.replace(tzinfo=UTC)
        self._holds: dict[str, dict[str, Any]] = {}
        self._findings: dict[str, dict[str, Any]] = {}
        self._last_seq = -1
        """Of the last event before the period's end."""
        self._erasures: dict[str, dict[str, Any]] = {}
        for reader, envelope in self._read(export):
            self._follow(reader, envelope)
            if self._is_within(envelope):
                self.events += 1
                self._event(reader, envelope)
        gathered = {"holds": self._holds, "findings": self._findings, "erasures": self._erasures}
        for name, rows in gathered.items():
            self.lists[name] = Listing(len(rows), list(rows.values())[:MAX_ROWS])
        self.total = sum(self.volumes.values(), Counter[str]())

    def _is_within(self, envelope: Envelope) -> bool:
        return self._since <= envelope.time < self._until

    def _read(self, export: Export) -> Iterator[tuple[Reader, Envelope]]:
        whole = export.reader
        for page in paged(export.seqs):
            # A new cache for each page keeps memory flat.
            reader = Reader(whole.caller, whole.now, Cache(whole.connection, whole.tenant))
            envelopes = reader.log.envelopes(page)
            for each in envelopes.values():
                if each.type == "action.proposed" and self._is_within(each):
                    reader.workspace.want_action(each.action_id or "")
            yield from ((reader, envelopes[seq]) for seq in page)

    def _event(self, reader: Reader, envelope: Envelope) -> None:
        def row() -> dict[str, Any]:
            return _row(reader, envelope)

        match envelope.type:
            case "action.proposed":
                self._action(reader, envelope)
            case "policy.applied":
                self.lists["policies"].add(lambda: _policy_change(reader, envelope, self.bounded))
            case "legal_hold.placed" | "legal_hold.lifted":
                self.lists["legal_holds"].add(row)
            case "action.revealed":
                self.lists["reveals"].add(row)
            case "payload.erased":
                if (name := envelope.data["id"]) not in self._erasures:
                    self._erasures[name] = row() | {"payloads": 0}
                self._erasures[name]["payloads"] += len(envelope.data["seqs"])
            case "statement.reconciled":
                self.lists["reconciliations"].add(row)
            case "restore.detected" | "restore.accepted":
                self.lists["restores"].add(row)

    def _action(self, reader: Reader, envelope: Envelope) -> None:
        action = reader.visible_action(envelope.action_id or "")
        first, risk = envelope.data["status"], envelope.data["decision"]["risk"]
        counts = self.volumes[action.owner.removeprefix("agent:"), action.tool if risk else ""]
        counts.update(("actions", _FIRST_DECISIONS.get(first, first)))
        self.statuses[action.status] += 1
        if "high" in (risk, action.decision.risk) and action.tool not in BUILT_IN_TOOLS:
            self.lists["high_risk"].add(
                lambda: {
                    **action_view(reader, action),
                    "status": action.status,
                    "votes": _votes(reader, action.id),
                }
            )

    def _follow(self, reader: Reader, envelope: Envelope) -> None:
        """Keeps the holds and the findings that were open at any time in the period."""
        kept = self._holds if envelope.type.startswith("hold.") else self._findings
        if envelope.time < self._until:
            self._last_seq = envelope.seq
        # Findings are raised behind the writes, so one about the period may come after it.
        began = envelope.data["through"] if envelope.type == "finding.raised" else envelope.seq
        match envelope.type:
            case "hold.placed" | "finding.raised" if began <= self._last_seq:
                actions = dict.fromkeys(envelope.data.get("actions", ()))
                row = _row(reader, envelope) | {"end": None, "actions": actions}
                kept[envelope.data["id"]] = row
            case "finding.extended" if envelope.data["id"] in kept:
                kept[envelope.data["id"]]["actions"] |= dict.fromkeys(envelope.data["actions"])
            case "hold.lifted" | "finding.closed" if envelope.data["id"] in kept:
                if envelope.time < self._since:
                    del kept[envelope.data["id"]]
                else:
                    kept[envelope.data["id"]]["end"] = _row(reader, envelope)


def _row(reader: Reader, envelope: Envelope) -> dict[str, Any]:
    view = event_view(reader, envelope)
    payload = view["payload"] or {}
    return {**view, "reason": payload.get("reason") or payload.get("comment")}


def _votes(reader: Reader, action_id: str) -> list[Envelope]:
    """On every revision, with those that were withdrawn."""
    events = reader.log.envelopes(reader.visible_action(action_id).seqs)
    kinds = ("action.voted", "action.vote_withdrawn")
    return [each for _, each in sorted(events.items()) if each.type in kinds]


def _policy_change(reader: Reader, envelope: Envelope, bounded: bool) -> dict[str, Any]:
    """Who asked for it and why is in an action, which no `where` reaches."""
    row = _row(reader, envelope) | {"proposed_by": envelope.actor, "votes": []}
    if action_id := envelope.data.get("approved_in"):
        if bounded:
            return row | {"proposed_by": None}
        view = action_view(reader, reader.visible_action(action_id))
        row.update(proposed_by=view["proposed_by"], reason=view["reason"])
        row["votes"] = _votes(reader, action_id)
    return row
