"""The dry run of an erasure: what it would take, cancel and leave, and what blocks it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from hashlib import sha256
from itertools import islice
from typing import Any, Literal, NamedTuple, NotRequired, Self

from pydantic import Field, model_validator
from typing_extensions import TypedDict

from approvals.action import Action
from authz.ids import person
from foureyes.engine.reader import Reader
from foureyes.errors import Conflict, NotFound
from foureyes.service.inputs import BusinessId, Input
from foureyes.service.privacy.late_ids import entries_of
from ledger import codec
from ledger.erasure import with_payloads
from projections.coverage import REST, Coverage, Ids, Rest, coverage, held
from projections.entries import Entries, Entry
from projections.erasures import legal_holds
from projections.filters import Id

MAX_NAMED_BLOCKERS = 10
MAX_NAMED_SPELLINGS = 20
MAX_LISTED_REQUESTS = 50
MAX_LISTED_IDS = 5

BlockerCode = Literal["legal_hold", "action_open", "several_users", "other_spelling", "not_a_user"]


class Target(Input):
    business_id: BusinessId | None = Field(None, description="A business id or a related id.")
    request_id: Id | None = None
    conversation_id: BusinessId | None = None
    user: Id | None = Field(None, description="The bare name in `on_behalf_of`.")
    include: list[Rest] = Field(
        [], max_length=len(REST), description="Kinds from a dry run's `leaves` to erase as well."
    )

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if sum(map(len, self.ids)) != 1:
            raise ValueError(
                "name one of a business id, a request id, a conversation id and a user"
            )
        if "other_users" in self.include and not self.may_include_other_users:
            raise ValueError(
                "only a request or conversation id can include other_users. Erase each user by name"
            )
        return self

    @property
    def id(self) -> str:
        return self.business_id or self.request_id or self.user or self.conversation_id or ""

    @property
    def ids(self) -> Ids:
        named = (self.business_id, self.request_id, self.user, self.conversation_id)
        return Ids(*([each] if each else [] for each in named))

    @property
    def may_include_other_users(self) -> bool:
        return bool(self.request_id or self.conversation_id)

    def arguments(self) -> dict[str, Any]:
        return self.model_dump(include=set(Target.model_fields), exclude_defaults=True)


class RequestPart(TypedDict):
    """Some actions and notes of one request, with the first few of their ids."""

    request_id: str | None
    actions: int
    notes: int
    action_ids: list[str]
    business_ids: list[str]


class Left(TypedDict):
    """What stays for one cause. If it is `offered`, its `kind` in `include` erases it too."""

    kind: Rest
    offered: bool
    requests: int
    actions: int
    notes: int
    parts: list[RequestPart]


class Blocker(TypedDict):
    """`ids` are the held id, the open action, or the spellings that were found."""

    code: BlockerCode
    ids: list[str]


class Plan(TypedDict):
    """What an erasure does. It holds counts and ids, and quotes no payload.

    `digest` names exactly which payloads go and which actions are cancelled. `spellings` are the
    other spellings that were found and are left. `other_actions` counts the actions that stay in
    the same requests. `also_a_user` says that the business id names an end user too. `blockers`
    says in sentences what `blocked_by` says in codes.
    """

    id: NotRequired[str]
    digest: str
    requests: int
    actions: int
    notes: int
    payloads: int
    to_cancel: int
    other_actions: int
    takes: list[RequestPart]
    leaves: list[Left]
    spellings: list[str]
    also_a_user: bool
    needs_vacuum: bool
    blockers: list[str]
    blocked_by: list[Blocker]


class Survey(NamedTuple):
    """A dry run, with what is needed to carry it out."""

    plan: Plan
    to_erase: dict[Entry, list[int]]
    """In the order of the log, each with those of its events that still have a payload."""
    to_cancel: list[Action]

    def require_unblocked(self) -> None:
        if blocked_by := self.plan["blocked_by"]:
            message = " ".join(["Nothing was erased.", *self.plan["blockers"]])
            raise Conflict(blocked_by[0]["code"], message)


def dry_run(reader: Reader, target: Target) -> Plan:
    reader.scope.require("admin", "audit")
    return survey(reader, target).plan


def survey(reader: Reader, target: Target) -> Survey:
    entries = entries_of(reader)
    covered = coverage(entries, target.ids, target.include)
    also_a_user = bool(target.business_id and entries.of_users([target.business_id]))
    if not (covered.taken or any(covered.left.values())):
        remedy = "Erase it as an end user." if also_a_user else "Check it, and the tenant."
        raise NotFound("not_found", f"No action or note has that id. {remedy}")

    to_erase = _with_payloads(reader, covered.taken)
    seqs = sorted(seq for each in to_erase.values() for seq in each)
    actions = [reader.current(each.action) for each in _in_order(covered.taken) if each.action]
    to_cancel = [each for each in actions if each.status in ("pending", "approved")]
    left = {kind: list(_with_payloads(reader, found)) for kind, found in covered.left.items()}
    spellings = _spellings(target, covered.taken, left["spellings"] or covered.left["spellings"])
    held_ids = _held_ids(entries, list(legal_holds(reader.workspace)), set(seqs))
    blockers = list(
        islice(_blockers(target, covered, spellings, held_ids, actions), MAX_NAMED_BLOCKERS)
    )
    requests = {entry.request_id for entry in covered.taken} - {None}
    plan: Plan = {
        "digest": sha256(codec.dumps([seqs, [each.id for each in to_cancel]])).hexdigest()[:24],
        "requests": len(requests),
        "actions": len(actions),
        "notes": len(covered.taken) - len(actions),
        "payloads": len(seqs),
        "to_cancel": len(to_cancel),
        "other_actions": sum(
            bool(entry.action) and entry.request_id in requests
            for found in left.values()
            for entry in found
        ),
        "takes": _parts(to_erase),
        "leaves": [_left(target, kind, found) for kind, found in left.items() if found],
        "spellings": spellings if left["spellings"] else [],
        "also_a_user": also_a_user,
        "needs_vacuum": reader.connection.dialect.name == "postgresql",
        "blockers": [message for _, _, message in blockers],
        "blocked_by": [{"code": code, "ids": ids} for code, ids, _ in blockers],
    }
    return Survey(plan, to_erase, to_cancel)


def _blockers(
    target: Target,
    covered: Coverage,
    spellings: list[str],
    held_ids: list[str],
    actions: list[Action],
) -> Iterator[tuple[BlockerCode, list[str], str]]:
    """Each reason why the erasure cannot go ahead: its code, its ids and a sentence."""
    for each in held_ids:
        yield "legal_hold", [each], f"{each} is under a legal hold, which must be lifted first."
    for action in actions:
        if action.status in ("running", "unknown"):
            message = f"{action.id} is {action.status}, and must be reported or resolved first."
            yield "action_open", [action.id], message
    if covered.taken:
        return
    if covered.left["other_users"]:
        remedy = "Erase one by user or by business id, or include other_users to erase them all."
        yield "several_users", [], f"That id serves several end users. {remedy}"
    elif spellings:
        remedy = f"Give {' or '.join(map(repr, spellings))}, or include spellings."
        yield "other_spelling", spellings, f"Nothing is spelt {target.id!r}. {remedy}"
    else:
        remedy = "Some have it as a business id: erase it as one, or include related."
        yield "not_a_user", [], f"No call was made for the end user {target.id!r}. {remedy}"


def _held_ids(entries: Entries, ids: list[str], seqs: set[int]) -> list[str]:
    """Those of the held ids that protect any of the events, found by halving."""
    if not seqs or seqs.isdisjoint(held(entries, ids)):
        return []
    if len(ids) == 1:
        return ids
    half = len(ids) // 2
    return _held_ids(entries, ids[:half], seqs) + _held_ids(entries, ids[half:], seqs)


def _spellings(target: Target, taken: Collection[Entry], left: Iterable[Entry]) -> list[str]:
    """How what is left spells the id, or the end users, requests and chats of what is taken."""
    given = {target.id, *(name for each in taken for name in each.names)}
    forms = set(map(person, given))
    found = {name for each in left for name in (*each.names, *each.all_ids)}
    return sorted(each for each in found - given if person(each) in forms)[:MAX_NAMED_SPELLINGS]


def _with_payloads(reader: Reader, entries: Collection[Entry]) -> dict[Entry, list[int]]:
    if not entries:
        return {}
    kept = set(with_payloads(reader.log, [seq for entry in entries for seq in entry.seqs]))
    return {
        entry: seqs
        for entry in _in_order(entries)
        if (seqs := [seq for seq in entry.seqs if seq in kept])
    }


def _in_order(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: entry.seqs[0])


def _left(target: Target, kind: Rest, entries: list[Entry]) -> Left:
    actions = sum(entry.action is not None for entry in entries)
    return {
        "kind": kind,
        "offered": kind != "other_users" or target.may_include_other_users,
        "requests": len({entry.request_id for entry in entries}),
        "actions": actions,
        "notes": len(entries) - actions,
        "parts": _parts(entries),
    }


def _parts(entries: Iterable[Entry]) -> list[RequestPart]:
    requests: dict[str | None, list[Entry]] = defaultdict(list)
    for entry in entries:
        requests[entry.request_id].append(entry)
    return [_part(*each) for each in list(requests.items())[:MAX_LISTED_REQUESTS]]


def _part(request_id: str | None, entries: list[Entry]) -> RequestPart:
    action_ids = [entry.action.id for entry in entries if entry.action]
    business_ids = dict.fromkeys(each for entry in entries for each in entry.ids[:MAX_LISTED_IDS])
    return {
        "request_id": request_id,
        "actions": len(action_ids),
        "notes": len(entries) - len(action_ids),
        "action_ids": action_ids[:MAX_LISTED_IDS],
        "business_ids": list(business_ids)[:MAX_LISTED_IDS],
    }
