"""The parts of a JSON Schema that check nothing. The standard has validators skip them silently."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import jsonschema_rs

from authz.errors import suggestion
from authz.review.remarks import LIKELY_TYPO, Remark, mistake
from authz.yaml_document import Path

_KEYWORDS_BY_TYPE = {
    "number": "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
    "string": "minLength maxLength pattern format",
    "array": "items prefixItems additionalItems unevaluatedItems minItems maxItems uniqueItems "
    "contains minContains maxContains",
    "object": "properties patternProperties additionalProperties unevaluatedProperties required "
    "propertyNames minProperties maxProperties dependencies dependentRequired dependentSchemas",
    "": "type enum const allOf anyOf oneOf not if then else $ref $dynamicRef $recursiveRef",
}
_CHECKS = {word: kind for kind, words in _KEYWORDS_BY_TYPE.items() for word in words.split()}
_DESCRIPTIONS = {
    *("$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary"),
    *("$defs", "definitions", "$comment", "title", "description", "default", "examples"),
    *("deprecated", "readOnly", "writeOnly", "contentEncoding", "contentMediaType"),
    *("contentSchema", "example", "nullable", "discriminator", "enumNames", "propertyOrdering"),
    "components",
}
_OPENAPI_FORMATS = ("int32", "int64", "float", "double", "byte", "binary", "password")
_FORMATS = ("date", "date-time", "time", "duration", "email", "hostname", "ipv4", "uri", "uuid")

# The drafts, by a word in their `$schema`, each with the keywords that came after it.
_NEXT_KEYWORDS = {
    "draft-04": "const contains propertyNames",
    "draft-06": "if then else",
    "draft-07": "dependentRequired dependentSchemas unevaluatedItems unevaluatedProperties "
    "minContains maxContains",
    "2019-09": "prefixItems $dynamicRef",
}
_NEEDS_ONE_OF = {
    "if": ("then", "else"),
    "then": ("if",),
    "else": ("if",),
    "minContains": ("contains",),
    "maxContains": ("contains",),
}
_HOLDS_SCHEMAS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "contains"),
    *("additionalItems", "unevaluatedItems", "additionalProperties", "unevaluatedProperties"),
    "propertyNames",
}
_HOLDS_NAMED_SCHEMAS = {
    *("properties", "patternProperties", "dependencies", "dependentSchemas"),
    *("$defs", "definitions"),
}


def schema_mistakes(schema: dict[str, Any], path: Path = ()) -> Iterator[Remark]:
    """Each one's path names the key or item to remove."""
    return _mistakes(schema, path, str(schema.get("$schema", "")))


def _mistakes(schema: Any, path: Path, draft: str) -> Iterator[Remark]:
    if isinstance(schema, list):
        for index, each in enumerate(schema):
            yield from _mistakes(each, (*path, index), draft)
    if not isinstance(schema, dict):
        return
    for key, value in schema.items():
        if cause := _why_ignored(key, schema, draft):
            yield mistake((*path, key), f"this checks nothing: {cause}")
        elif key in _HOLDS_SCHEMAS:
            yield from _mistakes(value, (*path, key), draft)
        elif key in _HOLDS_NAMED_SCHEMAS and isinstance(value, dict):
            for name, each in value.items():
                yield from _mistakes(each, (*path, key, name), draft)
    properties, required = schema.get("properties"), schema.get("required")
    if not isinstance(properties, dict):
        return
    if properties.get("additionalProperties") is False:
        message = "this checks nothing here. Indent it as far as `properties`."
        yield mistake((*path, "properties", "additionalProperties"), message)
    if isinstance(required, list):
        optional = [name for name in properties if name not in required]
        for index, name in enumerate(required):
            if str(name) not in properties and (hint := suggestion(name, optional, LIKELY_TYPO)):
                message = f"{name!r} is not under `properties`.{hint} Spell the two alike."
                yield mistake((*path, "required", index), message)


def _why_ignored(key: str, schema: dict[str, Any], draft: str) -> str | None:
    if key in _DESCRIPTIONS or key.startswith("x-"):
        return None
    if key not in _CHECKS:
        hint = suggestion(key, _CHECKS)
        if not hint and isinstance(schema[key], dict):
            hint = " An argument belongs under `properties`."
        return f"JSON Schema has no such keyword.{hint} Correct it, or start it with `x-`."
    if key == "format" and schema[key] in _OPENAPI_FORMATS:
        return None
    declared = schema.get("type")
    types = [declared] if isinstance(declared, str) else declared
    kind = _CHECKS[key]
    if (
        kind
        and isinstance(types, list)
        and not (kind in types or (kind == "number" and "integer" in types))
    ):
        return (
            f"it is for the type {kind}, and this is {' or '.join(map(str, types))}. Correct one."
        )
    if key in _NEEDS_ONE_OF and schema.keys().isdisjoint(_NEEDS_ONE_OF[key]):
        return f"it needs `{_NEEDS_ONE_OF[key][0]}` beside it. Add that."
    if key == "additionalItems" and not isinstance(schema.get("items"), list):
        return "it needs a list as `items`. After `prefixItems`, write `items`."
    if key in _later_keywords(draft):
        return "it is newer than the draft in `$schema`. Remove `$schema`."
    if key != "$ref" and "$ref" in schema and "draft-0" in draft:
        return "the draft in `$schema` ignores what stands beside `$ref`. Remove `$schema`."
    if key == "format" and isinstance(name := schema[key], str) and not _is_checked(name, draft):
        if _is_checked(name, ""):
            return "the format is newer than the draft in `$schema`. Remove `$schema`."
        return f"there is no such format.{suggestion(name, _FORMATS)} Correct it, or use `pattern`."
    return None


def _later_keywords(draft: str) -> list[str]:
    later: list[str] = []
    for name, keywords in _NEXT_KEYWORDS.items():
        if later or name in draft:
            later += keywords.split()
    return later


@lru_cache(maxsize=256)
def _is_checked(format_name: str, draft: str) -> bool:
    schema = {"format": format_name} | ({"$schema": draft} if draft else {})
    try:
        jsonschema_rs.validator_for(
            schema, offline=True, validate_formats=True, ignore_unknown_formats=False
        )
    except (ValueError, jsonschema_rs.ReferencingError):
        return False
    return True
