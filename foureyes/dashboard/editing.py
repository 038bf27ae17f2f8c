"""An action's editable arguments as form fields, and back again without changing a digit."""

import json
import re
from decimal import Decimal
from hashlib import sha256
from itertools import chain, repeat
from typing import Any, NamedTuple

from foureyes.dashboard.values import as_json
from foureyes.dashboard.visit import Visit
from foureyes.errors import Invalid
from foureyes.service.oversight.review import Review
from foureyes.service.terms import codec, nfkc, same
from foureyes.visible_text import is_hidden, visible

ABSENT: Any = object()
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


class Field(NamedTuple):
    name: str
    text: str
    is_json: bool

    @property
    def key(self) -> str:
        """Its name in the form."""
        return f"field.{self.name}"

    @property
    def digest(self) -> str:
        """Sent beside the field, to tell what was typed from what was merely left as it was."""
        return _digest(self.text)


class Change(NamedTuple):
    name: str
    before: list[Any]
    after: list[Any]
    """Each holds the value, or nothing where the field is absent."""

    @property
    def rose(self) -> bool:
        return _rose(self.before, self.after)


def edit_fields(review: Review) -> list[Field]:
    """Plain text is edited as it is. What a form would mangle, and all else, is edited as JSON."""
    arguments, fields = review.action["arguments"] or {}, []
    for name, schema in review.editable.items():
        value = arguments.get(name, ABSENT)
        if value is ABSENT:
            is_text = isinstance(schema, dict) and schema.get("type") == "string"
            fields.append(Field(name, "", not is_text))
        elif isinstance(value, str) and visible(value, keep="\n\t") == value:
            fields.append(Field(name, value, False))
        else:
            fields.append(Field(name, re.sub(r"[^ -~]", _escaped, as_json(value)), True))
    return fields


def retyped(review: Review, visit: Visit) -> dict[Field, str]:
    """Only the fields that the person changed, so that their edit undoes no colleague's."""
    sent = {each: visit.text(each.key) for each in edit_fields(review) if each.key in visit.form}
    return {
        field: text
        for field, text in sent.items()
        if text != field.text and _digest(text) != visit.text(f"was.{field.name}")
    }


def edited_arguments(review: Review, typed: dict[Field, str]) -> dict[str, Any]:
    arguments = dict(review.action["arguments"] or {})
    for field, text in typed.items():
        if not field.is_json:
            arguments[field.name] = text
        elif text.strip():
            arguments[field.name] = parse(_with_plain_digits(text), field.name)
        else:
            arguments.pop(field.name, None)
    return arguments


def parse(text: str, name: str) -> Any:
    try:
        return codec.loads_untrusted(text.encode(), codec.MAX_DEPTH - 1)
    except codec.BadJSON as error:
        raise Invalid("bad_field", f"{name}: {error}", field=name) from None


def changes(before: dict[str, Any], after: dict[str, Any]) -> list[Change]:
    pairs = (
        Change(name, *([side[name]] if name in side else [] for side in (before, after)))
        for name in before | after
    )
    return [change for change in pairs if not same(change.before, change.after)]


def _rose(before: Any, after: Any) -> bool:
    """Whether any number in it grew, in value or in size. A number that is new grew from zero."""
    if isinstance(after, dict):
        old = before if isinstance(before, dict) else {}
        return any(_rose(old.get(name), value) for name, value in after.items())
    if isinstance(after, list):
        earlier = chain(before if isinstance(before, list) else (), repeat(None))
        return any(map(_rose, earlier, after))
    was, now = _number(before), _number(after)
    return now > was or now.copy_abs() > was.copy_abs() if now else False


def _number(value: Any) -> Decimal:
    """Zero for what is no number. Some tools take an amount as text."""
    is_number = type(value) in (int, Decimal) or (type(value) is str and _NUMBER.fullmatch(value))
    return Decimal(value if is_number else 0)


def _with_plain_digits(text: str) -> str:
    """A Chinese keyboard types full-width digits, and its own full stop for the decimal point."""
    plain = nfkc(text).replace("。", ".").strip()
    return plain if _NUMBER.fullmatch(plain) else text


def _digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def _escaped(match: re.Match[str]) -> str:
    return json.dumps(match[0])[1:-1] if is_hidden(match[0]) else match[0]
