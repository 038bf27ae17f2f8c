"""Erasing the payloads about one business id, request or end user."""

import re
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, NotRequired, Self

from pydantic import Field, model_validator
from typing_extensions import TypedDict

from approvals import commands
from approvals.action import Action
from authz.errors import Conflict, NotFound, Unavailable
from authz.tokens import Caller
from foureyes.service.actions import act
from foureyes.service.inputs import BusinessId, Explanation, Input, validate
from foureyes.service.privacy.imported import coverage_with_imports
from foureyes.service.privacy.legal_holds import protected
from foureyes.service.service import Service
from foureyes.service.session import Reader, Transaction
from ledger.erasure import blank_payloads, scrub, with_payloads
from projections.coverage import Coverage, Ids, is_end_user
from projections.erasures import PayloadsErased, legal_holds
from projections.filters import Id
from projections.linking import ids_of

MAX_SEQS_IN_EVENT = 1000
MAX_IDS_IN_EVENT = 64
MAX_NAMED_BLOCKERS = 10
SCRUB_SECONDS = 20

_EMAIL = re.compile(r"[\w.+%'-]{1,64}@[\w-]{1,63}(\.[\w-]{1,63})+")


class Target(Input):
    business_id: BusinessId | None = Field(None, description="A business id or a related id.")
    request_id: Id | None = None
    user: Id | None = Field(None, description="The bare name in `on_behalf_of`.")

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if len(self.arguments()) != 1:
            raise ValueError("name one of a business id, a request id and a user")
        return self

    def arguments(self) -> dict[str, Any]:
        return self.model_dump(include=set(Target.model_fields), exclude_none=True)


class ErasureInput(Target):
    reason: Explanation = Field(description="It stays, so email addresses in it are masked.")

    @property
    def kept_reason(self) -> str:
        return _EMAIL.sub("[address]", self.reason)


class Plan(TypedDict):
    """What an erasure covers. It holds counts and ids, and quotes no payload."""

    id: NotRequired[str]
    requests: int
    actions: int
    notes: int
    payloads: int
    to_cancel: int
    other_actions: int
    also_a_user: bool
    """The business id names an end user too, whose other requests this does not cover."""
    blockers: list[str]


class _Survey(NamedTuple):
    plan: Plan
    covered: Coverage
    seqs: list[int]
    refusal: str


class _About(NamedTuple):
    request_id: str
    related_ids: Sequence[str]
    owner: None = None
    tool: None = None
    business_id: None = None
    on_behalf_of: None = None


def dry_run(reader: Reader, target: Target) -> Plan:
    reader.scope.require("admin", "audit")
    return _survey(reader, target).plan


def erase_now(service: Service, caller: Caller, wanted: ErasureInput) -> Plan:
    """For callers that hold the keys. Returns once SQLite's files no longer hold the bytes."""
    plan = service.write(caller, lambda t: _erase(t, wanted, wanted.kept_reason))
    give_up = time.monotonic() + SCRUB_SECONDS
    while not scrub(service.database):
        if time.monotonic() > give_up:
            raise Unavailable(
                "not_scrubbed",
                "The payloads are erased, but long work, such as an export, keeps their bytes "
                "in SQLite's files. Run this again once it has ended.",
            )
        time.sleep(0.2)
    return plan


def check_change(transaction: Transaction, arguments: dict[str, Any]) -> None:
    _require_unblocked(_survey(transaction, validate(Target, arguments)))


def apply_change(transaction: Transaction, arguments: dict[str, Any], action_id: str) -> Plan:
    change = transaction.visible_action(action_id)
    reason = transaction.payload(change.seq).get("reason")
    return _erase(transaction, validate(Target, arguments), reason, change)


def remove(transaction: Transaction, seqs: Sequence[int]) -> None:
    """Erase payloads. The caller records a `PayloadsErased` for them."""
    blank_payloads(transaction.log, seqs)
    transaction.cache.payloads.update(dict.fromkeys(seqs))


def _erase(
    transaction: Transaction, target: Target, reason: str, change: Action | None = None
) -> Plan:
    survey = _survey(transaction, target)
    _require_unblocked(survey)
    ids: dict[str, list[str]] = {}
    for action in survey.covered.actions:
        ids.setdefault(action.request_id, []).extend(ids_of(action))
        if _is_unclaimed(action, transaction):
            act(transaction, action, commands.Cancel(transaction.caller))
    by_request: dict[str, list[int]] = {}
    for seq in survey.seqs:
        by_request.setdefault(survey.covered.requests[seq], []).append(seq)

    erasure_id = f"erasure_{transaction.head.tree.size}"
    named = [erasure_id, *filter(None, [target.business_id])]
    approval = (change.id, change.votes[-1].voter) if change else ()
    for request_id, seqs in by_request.items():
        related = list(dict.fromkeys([*named, *ids.get(request_id, ())]))[:MAX_IDS_IN_EVENT]
        for first in range(0, len(seqs), MAX_SEQS_IN_EVENT):
            transaction.record(
                PayloadsErased(
                    erasure_id, tuple(seqs[first : first + MAX_SEQS_IN_EVENT]), *approval
                ),
                {"reason": reason},
                about=_About(request_id, related),
                actor=change.owner if change else None,
            )
    remove(transaction, survey.seqs)
    return {**survey.plan, "id": erasure_id} if survey.seqs else survey.plan


def _survey(reader: Reader, target: Target) -> _Survey:
    named = (target.business_id, target.request_id, target.user)
    covered = coverage_with_imports(reader, Ids(*([each] if each else [] for each in named)))
    if not covered.requests:
        raise NotFound("not_found", "No action or note has that id. Check it, and the tenant.")
    seqs = with_payloads(reader.log, list(covered.requests))
    held = _held_ids(reader, list(legal_holds(reader.workspace)), set(seqs))
    blockers = [f"{each} is under a legal hold, which must be lifted first." for each in held]
    for action in covered.actions:
        if (status := reader.current(action).status) in ("running", "unknown"):
            blockers.append(f"{action.id} is {status}, and must be reported or resolved first.")
    plan: Plan = {
        "requests": len(set(covered.requests.values())),
        "actions": len(covered.actions),
        "notes": covered.notes,
        "payloads": len(seqs),
        "to_cancel": sum(_is_unclaimed(action, reader) for action in covered.actions),
        "other_actions": covered.other_actions,
        "also_a_user": is_end_user(reader.workspace, target.business_id or ""),
        "blockers": blockers[:MAX_NAMED_BLOCKERS],
    }
    return _Survey(plan, covered, seqs, "legal_hold" if held else "action_open")


def _held_ids(reader: Reader, ids: list[str], seqs: set[int]) -> list[str]:
    """Those of the held ids that protect any of the events, found by halving."""
    if seqs.isdisjoint(protected(reader, ids)):
        return []
    if len(ids) == 1:
        return ids
    half = len(ids) // 2
    return _held_ids(reader, ids[:half], seqs) + _held_ids(reader, ids[half:], seqs)


def _is_unclaimed(action: Action, reader: Reader) -> bool:
    return reader.current(action).status in ("pending", "approved")


def _require_unblocked(survey: _Survey) -> None:
    if blockers := survey.plan["blockers"]:
        raise Conflict(survey.refusal, " ".join(["Nothing was erased.", *blockers]))
