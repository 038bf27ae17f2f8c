"""An action's editable arguments as form fields, and back again without changing a digit."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from authz.errors import Invalid
from authz.values import same
from foureyes.dashboard.values import as_json
from foureyes.service.review import Review
from foureyes.visible_text import is_hidden, visible
from ledger import codec

ABSENT: Any = object()


class Field(NamedTuple):
    name: str
    key: str
    """Its name in the form."""
    text: str
    is_json: bool


class Change(NamedTuple):
    name: str
    before: list[Any]
    after: list[Any]
    """Each holds the value, or nothing where the field is absent."""


def edit_fields(review: Review) -> list[Field]:
    """Plain text is edited as it is. What a form would mangle, and all else, is edited as JSON."""
    arguments, fields = review.action["arguments"] or {}, []
    for index, (name, schema) in enumerate(review.editable.items()):
        value, key = arguments.get(name, ABSENT), f"field.{index}"
        if value is ABSENT:
            is_text = isinstance(schema, dict) and schema.get("type") == "string"
            fields.append(Field(name, key, "", not is_text))
        elif isinstance(value, str) and visible(value, keep="\n\t") == value:
            fields.append(Field(name, key, value, False))
        else:
            fields.append(Field(name, key, re.sub(r"[^ -~]", _escaped, as_json(value)), True))
    return fields


def edited_arguments(review: Review, typed: Callable[[str], str]) -> dict[str, Any]:
    arguments = dict(review.action["arguments"] or {})
    for field in edit_fields(review):
        text = typed(field.key)
        if text == field.text:
            continue
        if not field.is_json:
            arguments[field.name] = text
        elif text.strip():
            arguments[field.name] = parse(text, field.name)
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


def _escaped(match: re.Match[str]) -> str:
    return json.dumps(match[0])[1:-1] if is_hidden(match[0]) else match[0]
