"""Lending one's right to approve to a stand-in, listing what is lent, and ending it early."""

import secrets
from datetime import datetime, timedelta

from pydantic import Field
from typing_extensions import TypedDict

from authz.delegation import Delegation
from authz.ids import person
from authz.scope import scope
from authz.tokens import check_principal
from foureyes.engine.reader import Reader
from foureyes.engine.transaction import Transaction
from foureyes.errors import Conflict, Forbidden, Invalid, NotFound
from foureyes.service.inputs import Input
from projections.delegations import all_delegations
from projections.events import DelegationEnded, DelegationStarted
from projections.filters import Id, Time

MAX_DAYS = 90
MAX_DELEGATIONS = 20
"""That one person has lent, and that one has been lent."""


class DelegationInput(Input):
    to: Id = Field(description="The stand-in: `user:NAME`, or the bare name.")
    until: Time = Field(description=f"Within {MAX_DAYS} days. UTC if it has no offset.")
    since: Time | None = Field(None, description="Now, if absent.")


class DelegationView(TypedDict):
    id: str
    lender: str
    to: str
    since: datetime
    until: datetime
    active: bool


def lend(transaction: Transaction, wanted: DelegationInput) -> DelegationView:
    """The same again gives the delegation that is there, so that a retry is harmless."""
    lender, now = transaction.caller, transaction.now
    if not lender.is_person:
        raise Forbidden("not_a_person", "Only a person may name a stand-in. Use a user's token.")
    if not may_lend(transaction):
        raise Forbidden(
            "nothing_to_lend",
            "No role of your own may approve a tool. What was lent to you cannot be passed on.",
        )
    to, since = _stand_in(wanted.to, lender.principal), max(wanted.since or now, now)
    if not since < wanted.until <= now + timedelta(days=MAX_DAYS):
        raise Invalid(
            "invalid_input",
            f"until: give a time that is after the start, and within {MAX_DAYS} days from now.",
        )
    others = _not_over(transaction)
    for each in others:
        same = (each.lender, each.to, each.until, each.groups, max(each.since, now))
        if same == (lender.principal, to, wanted.until, lender.groups, since):
            return _view(each, now)
    lent = sum(each.lender == lender.principal for each in others)
    if max(lent, sum(each.to == to for each in others)) >= MAX_DELEGATIONS:
        raise Conflict(
            "too_many_delegations",
            f"One person may lend, or be lent, {MAX_DELEGATIONS} at a time. End one first.",
        )
    new = Delegation(f"dlg_{secrets.token_hex(10)}", lender.principal, to, since, wanted.until)
    later = since if since > now else None
    transaction.record(DelegationStarted(new.id, to, new.until, later, lender.groups))
    return _view(new, now)


def may_lend(reader: Reader) -> bool:
    return scope(reader.policy, reader.caller._replace(delegations=())).approves_somewhere


def end_delegation(transaction: Transaction, delegation_id: str) -> DelegationView:
    """For its lender, its stand-in or an admin. Votes that were cast under it stand."""
    for each in _seen(transaction):
        if each.id == delegation_id:
            if transaction.caller.principal not in (each.lender, each.to):
                transaction.scope.require("admin")
            transaction.record(DelegationEnded(each.id, each.lender, each.to))
            return {**_view(each, transaction.now), "until": transaction.now, "active": False}
    raise NotFound("not_found", "There is no such delegation, or it has ended. See the list.")


def list_delegations(reader: Reader) -> list[DelegationView]:
    """Those that hold or are to come, by their start. Admins and auditors see everyone's."""
    return [_view(each, reader.now) for each in sorted(_seen(reader), key=lambda e: e.since)]


def _stand_in(name: str, lender: str) -> str:
    if name.startswith(("agent:", "group:", "cli:", "system:")):
        raise Invalid("not_a_person", "to: a stand-in is one person. Name them as user:NAME.")
    if person(name) == person(lender):
        raise Invalid("invalid_input", "to: that is you. Name someone else.")
    return check_principal(f"user:{name.removeprefix('user:')}")


def _not_over(reader: Reader) -> list[Delegation]:
    return [each for each in all_delegations(reader.workspace) if each.until > reader.now]


def _seen(reader: Reader) -> list[Delegation]:
    sees_all, me = not reader.scope.grants.isdisjoint({"admin", "audit"}), reader.caller.principal
    return [each for each in _not_over(reader) if sees_all or me in (each.lender, each.to)]


def _view(delegation: Delegation, now: datetime) -> DelegationView:
    return {
        "id": delegation.id,
        "lender": delegation.lender,
        "to": delegation.to,
        "since": delegation.since,
        "until": delegation.until,
        "active": delegation.holds_at(now),
    }
