"""Masking one call or note: the values at masked paths, and those values wherever they recur."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from authz.masks import ANY_FIELD, CREDENTIAL_HINTS, PARTS, MaskPath, is_credential
from foureyes.service.masks.loose_fields import loose_fields
from foureyes.service.masks.recurrence import STARS, Secret, Secrets, replaced
from ledger import codec

MAX_JSON_IN_JSON = 3
MAX_AMOUNT_CHARACTERS = 5

# MCP, the frameworks and our SDK wrap a result in these. A path may name them or pass over them.
WRAPPERS = ("content", "structuredContent", "text", "result", "artifact", "start", "repr")
_DATA_AS_NAME = re.compile(r"\d{6}|@")
_CLIPPED = re.compile(r" \.\.\. |…")
_ROOTS = {field: root for root, field in PARTS.items()}


class Place(NamedTuple):
    """Where a walk through a value has got to, as far as masks are concerned."""

    masked: Sequence[MaskPath] = ()
    """What is left of each masked path that leads here."""
    unmasked: Sequence[MaskPath] = ()
    """Likewise, for the paths that are no credentials, whatever their names."""
    in_credential: bool = False
    json_depth: int = 0

    @property
    def is_masked(self) -> bool:
        return self.in_credential or () in self.masked

    def field(self, name: str) -> "Place":
        unmasked = _below(self.unmasked, name)
        in_credential = self.in_credential or (is_credential(name) and () not in unmasked)
        return Place(_below(self.masked, name), unmasked, in_credential, self.json_depth)

    def read(self, text: str) -> tuple[Any, "Place"]:
        """The object or list that the text is the JSON of, or None."""
        if self.json_depth < MAX_JSON_IN_JSON and text[:200].lstrip().startswith(("{", "[")):
            with suppress(codec.BadJSON):
                data = codec.loads_untrusted(text.encode(errors="surrogatepass"))
                return data, self._replace(json_depth=self.json_depth + 1)
        return None, self

    def loose_secrets(self, text: str) -> Iterator[tuple[int, int, Secret]]:
        """In text that `read` cannot read, the fields that are named like a masked one."""

        def is_wanted(name: str) -> bool:
            ends = (path[-1] for path in self.masked)
            return any(end in (name, ANY_FIELD) for end in ends) or self.field(name).in_credential

        for name, start, end in loose_fields(text, is_wanted):
            shows_nothing = is_credential(name) or end == len(text)
            yield start, end, Secret(text[start:end], shows_nothing)


def _below(paths: Sequence[MaskPath], name: str) -> Sequence[MaskPath]:
    if not paths:
        return paths
    rest = {path[1:] for path in paths if not path or path[0] in (name, ANY_FIELD)}
    return tuple(rest.union(paths) if name in WRAPPERS else rest)


def secrets_in_call(call: Any, top: Place) -> Iterator[Secret]:
    """`call` is an action's payload, or the body of a `tool_call` note."""
    for root, field in PARTS.items() if isinstance(call, dict) else ():
        yield from _secrets(call.get(field), top.field(root))


def _secrets(value: Any, place: Place) -> Iterator[Secret]:
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _secrets(each, place.field(name))
            if place.is_masked and _DATA_AS_NAME.search(name):
                yield Secret(name, place.in_credential)
    elif isinstance(value, list):
        for each in value:
            yield from _secrets(each, place)
    elif isinstance(value, str) and (inner := place.read(value))[0] is not None:
        yield from _secrets(*inner)
    elif place.is_masked and (text := _text_of(value)):
        yield Secret(text, place.in_credential)
        if place.in_credential and text.lower().startswith(("bearer ", "basic ")):
            yield Secret(text.partition(" ")[2], True)
    elif isinstance(value, str) and not place.is_masked:
        yield from (secret for _, _, secret in place.loose_secrets(value))


def _text_of(value: Any) -> str:
    """Empty for null, true and false, which are never masked."""
    return str(value) if type(value) in (str, int, float, Decimal) else ""


class Mask(NamedTuple):
    """Each method gives back the very object that it was given if nothing in it is masked."""

    top: Place
    secrets: Secrets

    def may_change(self, payload_text: str) -> bool:
        """A quick look at a stored payload, which spares an export the parsing of most."""
        if self.top.masked or self.secrets or self.secrets.has_unfindable:
            return True
        lower = payload_text.lower()
        return any(hint in lower for hint in CREDENTIAL_HINTS)

    def payload(self, payload: dict[str, Any], *, of_tool_call: bool = False) -> dict[str, Any]:
        """An event's payload. A `tool_call` note has in its body what an action has at the top."""
        masked: dict[str, Any] = {}
        for name, value in payload.items():
            if name == "body" and of_tool_call and isinstance(value, dict):
                fields = {self.secrets.masked(key): self.field(key, value[key]) for key in value}
                masked[name] = _unless_unchanged(value, fields)
            else:
                masked[name] = self.details(value) if name == "details" else self.field(name, value)
        return _unless_unchanged(payload, masked)  # type: ignore[no-any-return]

    def field(self, name: str, value: Any) -> Any:
        """One field of a payload, such as `arguments` or `comment`."""
        place = self.top.field(_ROOTS[name]) if name in _ROOTS else Place().field(name)
        return self._value(value, place, name == "arguments")

    def details(self, details: list[str]) -> list[str]:
        """Why a call was refused, each `FIELD: WHY`. They quote arguments, and clip long ones."""

        def masked(detail: str) -> str:
            if self.secrets.has_unfindable or (self.secrets and _CLIPPED.search(detail)):
                detail = f"{detail.partition(': ')[0]}: {STARS}"
            return self.secrets.masked(detail)

        return _unless_unchanged(details, list(map(masked, details)))  # type: ignore[no-any-return]

    def _value(self, value: Any, place: Place, in_arguments: bool) -> Any:
        if isinstance(value, dict):
            masked: Any = {}
            for name, each in value.items():
                shown_name = self.secrets.masked(name)
                if shown_name in masked or (shown_name is not name and shown_name in value):
                    shown_name = f"{shown_name} ({len(masked) + 1})"
                masked[shown_name] = self._value(each, place.field(name), in_arguments)
            return _unless_unchanged(value, masked)
        if isinstance(value, list):
            return _unless_unchanged(value, [self._value(e, place, in_arguments) for e in value])
        if not (text := _text_of(value)):
            return value
        data, inner = place.read(text)
        if data is not None:
            masked = self._value(data, inner, in_arguments)
            return value if masked is data else codec.dumps(masked).decode()
        if place.is_masked:
            return Secret(text, place.in_credential).masked
        # Or an agent could hide an amount from its reviewer by also sending it as a password.
        if in_arguments and _is_short_number(text):
            return value
        shown = self.secrets.masked(replaced(text, place.loose_secrets(text)))
        return value if shown is text else shown


def _is_short_number(text: str) -> bool:
    whole, _, fraction = text.removeprefix("-").partition(".")
    return (
        len(whole) <= MAX_AMOUNT_CHARACTERS and len(fraction) <= 2 and (whole + fraction).isdigit()
    )


def _unless_unchanged(before: Any, after: Any) -> Any:
    if len(before) != len(after):
        return after
    pairs = zip(before, after, strict=True)
    if isinstance(before, dict):
        same = all(old is new and before[old] is after[new] for old, new in pairs)
    else:
        same = all(old is new for old, new in pairs)
    return before if same else after
