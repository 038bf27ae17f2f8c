"""What a tool's schema says of one value: its types, its choices, its fields and its items."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

_MAX_PARTS = 200
_TYPES = {bool: "boolean", str: "string", list: "array", dict: "object", type(None): "null"}


def type_name(value: Any) -> str:
    return "number" if type(value) in (int, float, Decimal) else _TYPES.get(type(value), "bytes")


class Described:
    """A value that fits `schema`. What the schema does not settle is None."""

    def __init__(self, schema: Any = None, root: Any = None) -> None:
        self._schema = schema if isinstance(schema, dict) else {}
        self._root = self._schema if root is None else root

    @property
    def types(self) -> set[str] | None:
        """JSON Schema's names, but that an integer is a `number`."""

        def own(schema: dict[str, Any]) -> list[Any] | None:
            if declared := schema.get("type"):
                return [declared] if isinstance(declared, str) else list(declared)
            choices = _own_choices(schema)
            return choices and [type_name(each) for each in choices]

        found = self._settled(own, self._schema, [])
        return None if found is None else {each.replace("integer", "number") for each in found}

    @property
    def choices(self) -> list[Any] | None:
        return self._settled(_own_choices, self._schema, [])

    @property
    def field_names(self) -> list[str]:
        keys = ("properties", "required")
        return [name for part in self._parts() for key in keys for name in part.get(key, ())]

    @property
    def has_no_other_fields(self) -> bool:
        def own(schema: dict[str, Any]) -> list[Any] | None:
            closed = schema.get("additionalProperties") is False or schema.get("type") == "null"
            return [] if closed and "patternProperties" not in schema else None

        return self._settled(own, self._schema, []) is not None

    def field(self, name: str) -> "Described":
        found = [
            each[name] for part in self._parts() if name in (each := part.get("properties", ()))
        ]
        return Described({"anyOf": found}, self._root)

    def item(self) -> "Described":
        parts = list(self._parts())
        if any("prefixItems" in part for part in parts):
            return Described()
        return Described(
            {"anyOf": [part["items"] for part in parts if "items" in part]}, self._root
        )

    def _settled(
        self, own: Callable[[dict[str, Any]], list[Any] | None], schema: Any, seen: list[Any]
    ) -> list[Any] | None:
        """What `own` finds in the schema, in one that it must also fit, or in all its branches."""
        seen.append(schema)
        if not isinstance(schema, dict) or len(seen) > _MAX_PARTS:
            return None
        if (found := own(schema)) is not None:
            return found
        for each in self._also_fits(schema):
            if (found := self._settled(own, each, seen)) is not None:
                return found
        branches = [self._settled(own, each, seen) for each in _branches(schema)]
        if not branches or None in branches:
            return None
        return [each for branch in branches for each in branch or ()]

    def _parts(self) -> Iterator[dict[str, Any]]:
        parts: list[Any] = [self._schema]
        for part in parts:
            if isinstance(part, dict):
                yield part
                if len(parts) < _MAX_PARTS:
                    parts += [*self._also_fits(part), *_branches(part)]
                    parts += [part.get("then"), part.get("else")]

    def _also_fits(self, schema: dict[str, Any]) -> list[Any]:
        target = None
        if (reference := schema.get("$ref", "")).startswith("#/"):
            target = self._root
            for key in reference.split("/")[1:]:
                target = target.get(key) if isinstance(target, dict) else None
        return [*schema.get("allOf", ()), *filter(None, [target])]


def _branches(schema: dict[str, Any]) -> list[Any]:
    return list(schema.get("anyOf") or schema.get("oneOf") or ())


def _own_choices(schema: dict[str, Any]) -> list[Any] | None:
    if schema.get("type") == "null":
        return [None]
    return [schema["const"]] if "const" in schema else schema.get("enum")
