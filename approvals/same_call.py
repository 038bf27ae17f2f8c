"""When two calls are the same, and when they are near enough to be a duplicate.

The same call has the same tool, arguments, end user and ids. Only such a call may take another's
key, or be denied as its copy. The duplicate guard merely asks for a review, so near enough will do
for it: another user or agent, another spelling, a list in another order, `"100"` for `100`, or
`null` for an absent argument. Only calls for different end users on different business ids are
never duplicates of each other.
"""

import re
from collections.abc import Sequence
from decimal import Decimal
from hashlib import sha256
from typing import Any

from approvals.action import Action, Decision
from approvals.evolve import Subject
from authz.assess import Call
from authz.ids import folded, folded_text, person
from authz.values import canonical, same

MAX_NAMED_USERS = 8
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]{1,99})?")
_NEAR_DIGITS, _USER_DIGITS, _SAME_DIGITS = 16, 8, 16
_ANYONE = "0" * _USER_DIGITS


def business_ids(call: Call | Action) -> list[str]:
    """The folded ids of all that the call acts on."""
    if call.business_id is None:
        return []
    if not call.more_business_ids:
        return [folded(call.business_id)]
    named = (call.business_id, *call.related_ids[: call.more_business_ids])
    return list(dict.fromkeys(map(folded, named)))


def differences(repeat: Call, action: Action, arguments: dict[str, Any] | None) -> list[str]:
    """The fields in which the repeat of a key is not the action's call.

    `repeat` is identified as the action was, and its related ids are its `sent_ids`. `arguments`
    are the action's first, None if erased.
    """
    found = [
        name
        for name in ("tool", "request_id", "on_behalf_of", "business_id")
        if getattr(repeat, name) != getattr(action, name)
    ]
    if arguments is not None and not same(arguments, repeat.arguments):
        found.append("arguments")
    if action.sent_ids is None:
        same_ids = set(repeat.related_ids).issubset(action.related_ids)
    else:
        same_ids = digest_of_ids(repeat.related_ids) == action.sent_ids
    if not same_ids:
        found.append("related_ids")
    return found


def sent_ids(sent: Call, business_id: str | None) -> tuple[str, ...]:
    """The related ids that the caller named. Those that the policy takes from facts may change."""
    named = (sent.business_id, *sent.related_ids)
    return tuple([each for each in named if each and each != business_id])


def digest_of_ids(ids: Sequence[str]) -> str:
    return _digest(canonical(sorted(set(ids))), _SAME_DIGITS) if ids else ""


def has_fingerprint(decision: Decision) -> bool:
    """Whether a guard may look for the call later. None looks for a denial or an automatic read."""
    status = decision.status
    return status == "pending" or (status == "approved" and decision.risk != "read")


def fingerprint(tenant: str, call: Subject, arguments: dict[str, Any]) -> str:
    """A text by which guards find earlier calls that are the same as this one, or near it.

    It is three hashes in a row: of the arguments with spelling and order evened out, of the
    end user, and of the exact call. So the same calls have equal fingerprints, and near ones
    begin alike. The end user counts only beside a business id that the arguments do not name, as
    in `Order("A").refund(800)`: then another user's equal arguments may be about another order.
    """
    values: set[str] = set()
    near = _digest(canonical([tenant, call.tool]) + _near(arguments, values), _NEAR_DIGITS)
    whose = _ANYONE
    if call.on_behalf_of and call.business_id and _near(call.business_id, set()) not in values:
        whose = user_digest(call.on_behalf_of)
    exact = [arguments, call.on_behalf_of, call.business_id, sorted(set(call.related_ids))]
    return near + whose + _digest(canonical(exact), _SAME_DIGITS)


def user_digest(user: str) -> str:
    return _digest(person(user), _USER_DIGITS)


def near_beginnings(of_call: str) -> tuple[str, ...]:
    """How the fingerprints of near calls begin that are duplicates whatever their business ids."""
    near, with_user = beginnings(of_call)
    return (near,) if with_user.endswith(_ANYONE) else (with_user, near + _ANYONE)


def beginnings_of_others(of_call: str, users: Sequence[str]) -> list[str]:
    """Where else to look for near calls on a business id, given its `SubjectTally.users`."""
    near, with_user = beginnings(of_call)
    if with_user.endswith(_ANYONE):
        return []
    if len(users) > MAX_NAMED_USERS:
        return [near]
    return [near + user for user in users if near + user != with_user]


def beginnings(of_call: str) -> tuple[str, str]:
    """The beginnings under which a fingerprint is looked for."""
    return of_call[:_NEAR_DIGITS], of_call[: _NEAR_DIGITS + _USER_DIGITS]


def _near(value: Any, values: set[str]) -> str:
    """A text that near values share. Each string and number within is added to `values`."""
    kind = type(value)
    if kind is dict:
        given = [key for key in sorted(value) if value[key] is not None]
        return (
            "{" + "".join([f'{len(key)}"{key}{_near(value[key], values)}' for key in given]) + "}"
        )
    if kind is list:
        return "[" + "".join(sorted([_near(item, values) for item in value])) + "]"
    if kind is str:
        value = folded_text(value)
        if _NUMBER.fullmatch(value):
            value = Decimal(value)
    elif kind is bool:
        value = str(value).lower()
    values.add(text := canonical(value))
    return text


def _digest(text: str, digits: int) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:digits]
