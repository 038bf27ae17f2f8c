"""Showing findings with their evidence, and closing one."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import Field, WithJsonSchema
from typing_extensions import TypedDict

from approvals.action import Action
from authz.cel_syntax import paths_read
from authz.expressions import expression
from authz.ids import person
from authz.labels import Where, is_within
from foureyes.engine.reader import Reader
from foureyes.engine.transaction import Transaction
from foureyes.errors import Conflict, Forbidden, NotFound
from foureyes.service.actions.judged import as_number
from foureyes.service.findings.splitting import value_at
from foureyes.service.inputs import Input, KeptReason
from foureyes.service.masks.lookup import want_masks
from foureyes.service.views import Page, action_view, payload_seqs
from ledger import codec
from projections import visibility
from projections.events import FindingClosed, FindingKind, FindingRaised
from projections.filters import Paging
from projections.findings import FINDINGS, Finding, FindingStatus, key_of, newest_first
from projections.results import as_data

MAX_EXAMPLES = 10
MAX_VALUE_BYTES = 1000

Exact = Annotated[Decimal, WithJsonSchema({"type": "number"})]


class FindingFilter(Paging):
    status: Literal["open", "closed", "all"] = "open"
    kind: FindingKind | None = None


class Closing(Input):
    comment: KeptReason
    count: int | None = Field(None, description="The `count` that you saw. If it grew, 409.")


class Example(TypedDict):
    """One of a finding's actions, as it stands and as the caller may see it."""

    id: str
    tool: str
    status: str
    created_at: datetime
    business_id: str | None
    on_behalf_of: str | None
    erased: bool
    values: dict[str, Any]
    """By path, what the expectation or the rule reads."""
    denied_for: list[str]
    hasty_ms: int | None


class FindingEvidence(TypedDict):
    """`total` is given if every amount is among the examples, and none is masked or erased."""

    count: int
    rule: str | None
    path: str | None
    threshold: Exact | None
    total: Exact | None
    examples: list[Example]


class FindingView(TypedDict):
    """`actions` has the ids of the first 100."""

    id: str
    kind: FindingKind
    status: FindingStatus
    message: str
    agent: str | None
    tool: str | None
    reviewer: str | None
    labels: dict[str, str | None]
    actions: Sequence[str]
    evidence: FindingEvidence
    raised_at: datetime | None
    updated_at: datetime | None
    closed_by: str | None
    comment: str | None


def require_overseer(reader: Reader) -> None:
    reader.scope.require_somewhere("audit", "admin")


def list_findings(reader: Reader, wanted: FindingFilter) -> Page[FindingView]:
    """Newest first. Within a `where`, only those whose actions are all within it."""
    require_overseer(reader)
    before = int(wanted.cursor.partition(".")[0]) if wanted.cursor else None
    fitting = (
        (each, each.raised)
        for each in newest_first(reader.workspace, before)
        if each.raised
        and wanted.status in ("all", each.status)
        and wanted.kind in (None, each.raised.kind)
        and _sees(reader, each)
    )
    found = list(islice(fitting, wanted.limit + 1))
    page = found[: wanted.limit]
    return {
        "items": [_view(reader, *each) for each in page],
        "next_cursor": str(page[-1][0].seq) if len(found) > len(page) else None,
    }


def get_finding(reader: Reader, finding_id: str) -> FindingView:
    return _view(reader, *_find(reader, finding_id))


def first_open_seq(reader: Reader) -> int:
    """No finding that is open was raised before this seq."""
    seqs = (each.seq for each in newest_first(reader.workspace, None) if each.status == "open")
    return min(seqs, default=reader.log.head().size)


def still_open(reader: Reader, ids: Sequence[str], where: Where) -> dict[str, str]:
    """By id, the kind of each of these findings that is open and within `where`."""
    found = (reader.workspace.get(FINDINGS, key_of(each)) for each in ids)
    return {
        each.raised.id: each.raised.kind
        for each in found
        if each.raised and each.status == "open" and is_within(each.labels, where)
    }


def close_finding(transaction: Transaction, finding_id: str, closing: Closing) -> FindingView:
    caller = transaction.caller
    if not (caller.is_person or caller.holds_keys):
        raise Forbidden("not_a_person", "Only a person may close a finding. Use a person's token.")
    finding, raised = _find(transaction, finding_id)
    if caller.is_person and raised.reviewer and person(raised.reviewer) == person(caller.principal):
        raise Forbidden("own_finding", "This finding is about you. Someone else must close it.")
    if finding.status == "closed":
        raise Conflict("already_closed", "This finding is closed already.")
    if closing.count not in (None, finding.count):
        raise Conflict("changed_since_shown", "The finding has grown. Read it again.")
    transaction.record(FindingClosed(finding_id), {"comment": closing.comment})
    return get_finding(transaction, finding_id)


def _find(reader: Reader, finding_id: str) -> tuple[Finding, FindingRaised]:
    require_overseer(reader)
    if re.fullmatch("finding_[0-9]{1,18}", finding_id):
        finding = reader.workspace.get(FINDINGS, key_of(finding_id))
        if finding.raised and finding.raised.id == finding_id and _sees(reader, finding):
            return finding, finding.raised
    raise NotFound("not_found", "There is no such finding that you may see. Check the id.")


def _sees(reader: Reader, finding: Finding) -> bool:
    return "admin" in reader.scope.grants or reader.scope.has("audit", finding.labels)


def _view(reader: Reader, finding: Finding, raised: FindingRaised) -> FindingView:
    examples = _examples(reader, finding, raised)
    amounts = [as_number(each["values"].get(raised.path or "")) for each in examples]
    known = [amount for amount in amounts if amount is not None]
    return {
        "id": raised.id,
        "kind": raised.kind,
        "status": finding.status,
        "message": _message(raised, finding.count),
        "agent": raised.agent,
        "tool": raised.tool,
        "reviewer": raised.reviewer,
        "labels": finding.labels,
        "actions": finding.actions,
        "evidence": {
            "count": finding.count,
            "rule": raised.rule,
            "path": raised.path,
            "threshold": as_number(raised.threshold),
            "total": sum(known, Decimal(0)) if len(known) == finding.count else None,
            "examples": examples,
        },
        "raised_at": finding.raised_at,
        "updated_at": finding.updated_at,
        "closed_by": finding.closed_by,
        "comment": (reader.payload(finding.closed_seq) or {}).get("comment"),
    }


def _message(raised: FindingRaised, count: int) -> str:
    match raised.kind:
        case "unexpected_result":
            return f"A result of {raised.tool} breaks {raised.rule}."
        case "splitting":
            return (
                f"{count} calls of {raised.tool} for one customer each stay just under the "
                f"{raised.threshold} of the rule {raised.rule}, and together pass it."
            )
        case "probing":
            return f"{raised.agent} kept trying what it is denied: {count} times."
        case "rubber_stamp":
            return f"{raised.reviewer} approved {count} actions faster than anyone can read."


def _examples(reader: Reader, finding: Finding, raised: FindingRaised) -> list[Example]:
    """Read now, and never stored, so that masks and erasures hold."""
    workspace, ids = reader.workspace, finding.actions[:MAX_EXAMPLES]
    for action_id in ids:
        workspace.want_action(action_id)
    actions = list(filter(None, map(workspace.action, ids)))
    if not visibility.sees(workspace, reader.scope, actions):
        return []
    want_masks(reader, actions)
    seqs = [seq for action in actions for seq in payload_seqs(action) if seq is not None]
    reader.want_payloads(seqs)
    examples = [_example(reader, action, raised) for action in actions]
    for seq in seqs:
        reader.cache.payloads.pop(seq, None)
    return examples


def _example(reader: Reader, action: Action, raised: FindingRaised) -> Example:
    view = action_view(reader, action)
    call = {"args": view["arguments"], "facts": view["facts"], "result": as_data(view["result"])}
    paths = [tuple(raised.path.split("."))] if raised.path else []
    if raised.kind == "unexpected_result":
        # Several expectations, joined, can be longer than one expression may be.
        with suppress(ValueError):
            paths += paths_read(expression(raised.rule or "", True).program.tree)
    reviewer = person(raised.reviewer or "")
    return {
        "id": action.id,
        "tool": action.tool,
        "status": view["status"],
        "created_at": action.created_at,
        "business_id": view["business_id"],
        "on_behalf_of": view["on_behalf_of"],
        "erased": view["erased"],
        "values": {
            ".".join(path): _brief(value_at(call, path))
            for path in paths
            if path[0] in call and not view["erased"]
        },
        "denied_for": [each.label for each in action.decision.reasons if each.effect == "deny"],
        "hasty_ms": next((v.hasty_ms for v in action.votes if person(v.voter) == reviewer), None),
    }


def _brief(value: Any) -> Any:
    return value if len(codec.dumps(value)) <= MAX_VALUE_BYTES else "…"
