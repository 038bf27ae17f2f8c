"""Erasing the payloads about one business id, request, conversation or end user."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple, TypeVar

from pydantic import Field

from approvals import commands
from approvals.action import Action
from authz.tokens import Caller
from foureyes.engine.restores import require_accepted
from foureyes.engine.transaction import Transaction
from foureyes.errors import Conflict, Unavailable
from foureyes.service.actions.lifecycle import act
from foureyes.service.addresses import without_addresses
from foureyes.service.inputs import KeptReason, validate
from foureyes.service.privacy.dry_run import Plan, Survey, Target, survey
from foureyes.service.service import Service
from ledger.erasure import blank_payloads, scrub
from projections.entries import Entry
from projections.events import PayloadsErased
from projections.filters import Id

MAX_SEQS_IN_EVENT = 1000
MAX_IDS_IN_EVENT = 250
SCRUB_SECONDS = 20

# What an erasure leaves is not among these, or a busy neighbour could keep it waiting for ever.
_WHAT_GOES = ("digest", "requests", "actions", "notes", "payloads", "to_cancel", "takes")

Item = TypeVar("Item")


class ErasureInput(Target):
    reason: KeptReason
    digest: Id | None = Field(
        None, description="A dry run's. The erasure is refused if it would no longer do just that."
    )


class _About(NamedTuple):
    """The ids in the envelope of a `payload.erased` event."""

    request_id: str | None
    on_behalf_of: str | None
    related_ids: Sequence[str]
    owner: None = None
    tool: None = None
    business_id: None = None


def erase_now(service: Service, caller: Caller, wanted: ErasureInput) -> Plan:
    """Erase with no second admin, as the command line may.

    Returns once SQLite's files no longer hold the bytes.
    """
    plan = service.write(caller, lambda t: _erase(t, as_shown(t, wanted), wanted, wanted.reason))
    give_up = time.monotonic() + SCRUB_SECONDS
    while not scrub(service.database):
        if time.monotonic() > give_up:
            raise Unavailable(
                "not_scrubbed",
                "The payloads are erased, but long work, such as an export, keeps their bytes "
                "in SQLite's files. Run this again, with no digest, once it has ended.",
            )
        time.sleep(0.2)
    return plan


def as_shown(transaction: Transaction, wanted: ErasureInput) -> Survey:
    """Raises `Conflict` if the erasure is blocked, or is no longer that of the caller's dry run."""
    require_accepted(transaction.log)
    found = survey(transaction, wanted)
    found.require_unblocked()
    if wanted.digest not in (None, found.plan["digest"]):
        raise Conflict(
            "dry_run_changed",
            "Nothing was erased or proposed: what would go has changed since that dry run. "
            "Read the new one first.",
            dry_run=found.plan,
        )
    return found


def check_change(transaction: Transaction, arguments: dict[str, Any]) -> None:
    survey(transaction, validate(Target, arguments)).require_unblocked()


def newer_dry_run(
    transaction: Transaction, arguments: dict[str, Any], shown: dict[str, Any]
) -> dict[str, Any] | None:
    """The dry run as it is now, or None if the erasure would still do just what was shown."""
    plan = survey(transaction, validate(Target, arguments)).plan
    now = dict(plan)
    return None if all(now[name] == shown.get(name) for name in _WHAT_GOES) else now


def apply_change(transaction: Transaction, arguments: dict[str, Any], action_id: str) -> Plan:
    change, target = transaction.visible_action(action_id), validate(Target, arguments)
    reason = without_addresses(transaction.payload(change.seq).get("reason", ""))
    return _erase(transaction, survey(transaction, target), target, reason, change)


def remove(transaction: Transaction, seqs: Sequence[int]) -> None:
    """Erase payloads. The caller records a `PayloadsErased` for them."""
    blank_payloads(transaction.log, seqs)
    transaction.cache.payloads.update(dict.fromkeys(seqs))
    transaction.cache.threads.contents.clear()


def _erase(
    transaction: Transaction,
    found: Survey,
    target: Target,
    reason: str,
    change: Action | None = None,
) -> Plan:
    require_accepted(transaction.log)
    found.require_unblocked()
    for action in found.to_cancel:
        act(transaction, action, commands.Cancel(transaction.caller))
    erasure_id = f"erasure_{transaction.head.tree.size}"
    named = [erasure_id, *filter(None, [target.business_id])]
    approval = (change.id, change.votes[-1].voter) if change else ()
    for seqs, about in _records(found.to_erase, named):
        transaction.record(
            PayloadsErased(erasure_id, seqs, *approval),
            {"reason": reason},
            about=about,
            actor=change.owner if change else None,
        )
    remove(transaction, [seq for seqs in found.to_erase.values() for seq in seqs])
    return {**found.plan, "id": erasure_id} if found.to_erase else found.plan


def _records(
    erased: dict[Entry, list[int]], named: list[str]
) -> Iterator[tuple[tuple[int, ...], _About]]:
    """The events that put an erasure in each trace that lost something, and in no other."""
    groups: dict[tuple[str | None, str | None], list[Entry]] = defaultdict(list)
    for entry in erased:
        groups[entry.request_id, entry.user].append(entry)
    for (request_id, user), entries in groups.items():
        seqs = sorted(seq for entry in entries for seq in erased[entry])
        traced = (each for entry in entries for each in (*entry.ids, entry.conversation_id))
        ids = dict.fromkeys(each for each in traced if each and each not in named)
        pieces = (_pieces(seqs, MAX_SEQS_IN_EVENT), _pieces(list(ids), MAX_IDS_IN_EVENT))
        for some_seqs, some_ids in zip_longest(*pieces, fillvalue=()):
            yield some_seqs, _About(request_id, user, [*named, *some_ids])


def _pieces(items: list[Item], size: int) -> list[tuple[Item, ...]]:
    return [tuple(items[first : first + size]) for first in range(0, len(items), size)]
