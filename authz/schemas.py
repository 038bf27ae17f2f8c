"""Checking arguments against a tool's JSON Schema, in time that is in proportion to their size."""

from itertools import islice
from typing import Any

import jsonschema_rs

from authz.values import all_differ, count_values

MAX_ERRORS = 5
MAX_DETAIL_CHARACTERS = 300
MAX_EXPLAINED_VALUES = 2000


class _UniqueItems:
    """The library's own compares every pair of numbers that round to the same double."""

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


def schema_errors(validator: jsonschema_rs.Validator, arguments: dict[str, Any]) -> list[str]:
    """What to correct. Empty only if the arguments fit."""
    try:
        if validator.is_valid(arguments):
            return []
        # The library builds every error before it gives the first, and one can take 30 µs.
        if count_values(arguments, MAX_EXPLAINED_VALUES) > MAX_EXPLAINED_VALUES:
            return [
                f"arguments: over {MAX_EXPLAINED_VALUES:,} values are too many to say which is "
                "wrong. Compare them with the schema, or send fewer"
            ]
        return [
            f"{_clip('.'.join(map(str, error.instance_path))) or 'arguments'}: "
            f"{_clip(error.message)}"
            for error in islice(validator.iter_errors(arguments), MAX_ERRORS)
        ]
    except ValueError:
        return ["arguments: a name or a text holds half of a Unicode character"]


def _clip(text: str) -> str:
    half = MAX_DETAIL_CHARACTERS // 2
    return text if len(text) <= MAX_DETAIL_CHARACTERS else f"{text[:half]} ... {text[-half:]}"
