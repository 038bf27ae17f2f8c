"""When two calls are the same, and when they are near enough to be a duplicate.

The same call has the same tool, arguments, end user and ids. Only such a call may take another's
key, or be denied as its copy. The duplicate guard merely asks for a review, so near enough will do
for it: another user or agent, another spelling, a list in another order, `"100"` for `100`, or
`null` for an absent argument.
"""

import re
from collections.abc import Sequence
from decimal import Decimal
from hashlib import sha256
from typing import Any

from approvals.action import Action, Decision
from approvals.evolve import Subject
from authz.assess import Call
from authz.ids import folded, folded_text
from authz.values import canonical, same

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]{1,99})?")
_NEAR_DIGITS, _ID_DIGITS, _SAME_DIGITS = 16, 8, 16
_ANY_ID = "0" * _ID_DIGITS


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
    business id, and of the exact call. So the same calls have equal fingerprints, and near ones
    begin alike. The business id counts only if the arguments do not name it, as in
    `Order("A").refund(800)`.
    """
    values: set[str] = set()
    near = _digest(canonical([tenant, call.tool]) + _near(arguments, values), _NEAR_DIGITS)
    about = _ANY_ID
    if call.business_id is not None and (name := _near(call.business_id, set())) not in values:
        about = _digest(name, _ID_DIGITS)
    exact = [arguments, call.on_behalf_of, call.business_id, sorted(set(call.related_ids))]
    return near + about + _digest(canonical(exact), _SAME_DIGITS)


def near_beginnings(of_call: str) -> tuple[str, ...]:
    """How the fingerprints of the calls that are near this fingerprint's begin."""
    near, with_id = beginnings(of_call)
    return (near,) if with_id.endswith(_ANY_ID) else (with_id, near + _ANY_ID)


def beginnings(of_call: str) -> tuple[str, str]:
    """The beginnings under which a fingerprint is looked for."""
    return of_call[:_NEAR_DIGITS], of_call[: _NEAR_DIGITS + _ID_DIGITS]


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
