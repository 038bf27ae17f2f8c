"""Checking arguments against a tool's JSON Schema, in time that is in proportion to their size."""

from itertools import islice
from typing import Any

import jsonschema_rs

from authz.values import all_differ, count_values

MAX_ERRORS = 5
MAX_DETAIL_CHARACTERS = 300
MAX_EXPLAINED_VALUES = 2000
FREE_BRANCHES = 8
BRANCHES_PER_STEP = 4

_CHOICES = ("allOf", "anyOf", "oneOf", "patternProperties")


class _UniqueItems:
    """Replaces the library's `uniqueItems`, whose time is quadratic for very close numbers."""

    def __init__(self, _schema: dict[str, Any], wanted: Any, _path: list[str | int]) -> None:
        self._wanted = wanted

    def validate(self, instance: Any) -> None:
        if self._wanted and isinstance(instance, list) and not all_differ(instance):
            raise ValueError("an item is there twice")


def compile_schema(schema: dict[str, Any]) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(
            schema,
            offline=True,
            validate_formats=True,
            pattern_options=jsonschema_rs.RegexOptions(),
            keywords={"uniqueItems": _UniqueItems},
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(f"not a valid JSON Schema: {str(error).splitlines()[0]}") from None


class Schema:
    def __init__(self, schema: dict[str, Any]) -> None:
        self._validator = compile_schema(schema)
        self._widest_choice = _widest_choice(schema)

    def steps(self, arguments: dict[str, Any]) -> int:
        """What `errors` counts for in a decision's budget. Only a long list of branches is slow."""
        if self._widest_choice <= FREE_BRANCHES:
            return 0
        return self._widest_choice * count_values(arguments, 1 << 20) // BRANCHES_PER_STEP

    def errors(self, arguments: dict[str, Any]) -> list[str]:
        """What to correct. Empty only if the arguments fit."""
        try:
            if self._validator.is_valid(arguments):
                return []
            # The library builds every error before it gives the first, and one can take 30 µs.
            if count_values(arguments, MAX_EXPLAINED_VALUES) > MAX_EXPLAINED_VALUES:
                return [
                    f"arguments: over {MAX_EXPLAINED_VALUES:,} values are too many to say which "
                    "is wrong. Compare them with the schema, or send fewer"
                ]
            return [
                f"{_clip('.'.join(map(str, error.instance_path))) or 'arguments'}: "
                f"{_clip(error.message)}"
                for error in islice(self._validator.iter_errors(arguments), MAX_ERRORS)
            ]
        except ValueError:
            return ["arguments: a name or a text holds half of a Unicode character"]


def _widest_choice(schema: Any) -> int:
    """The most branches that one keyword tries on a value."""
    if isinstance(schema, list):
        return max(map(_widest_choice, schema), default=0)
    if not isinstance(schema, dict):
        return 0
    own = [len(each) for key in _CHOICES if isinstance(each := schema.get(key), list | dict)]
    return max([*own, _widest_choice(list(schema.values()))])


def _clip(text: str) -> str:
    half = MAX_DETAIL_CHARACTERS // 2
    return text if len(text) <= MAX_DETAIL_CHARACTERS else f"{text[:half]} ... {text[-half:]}"
