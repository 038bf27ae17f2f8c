"""Setting one value in a YAML text, with every comment and every other line left as it is."""

import json
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

import yaml

from authz.yaml_document import BadDocument, Document
from foureyes.errors import Conflict

_BOM = "\ufeff"
_PLAIN = re.compile(r"(?!(true|false|null|yes|no|on|off)\Z)[a-z_][\w.-]*", re.I | re.A)
# What YAML would refuse, or fold as a line break, even between quotes.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


def flow(value: Any) -> str:
    """A JSON value as YAML on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    if isinstance(value, Decimal) or (isinstance(value, str) and _PLAIN.fullmatch(value)):
        return str(value)
    quoted = json.dumps(value, ensure_ascii=False)
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted)


def set_value(text: str, path: tuple[str, ...], value: Any) -> str:
    """The text with `value` at `path`. Mappings on the way that are missing are added."""
    body = text.removeprefix(_BOM)
    edited = text[: len(text) - len(body)] + _edit(body, path, value)
    # Through an alias, one edit would change several entries.
    with suppress(BadDocument):
        if Document(edited).data == _with(Document(text).data, path, value):
            return edited
    raise Conflict(
        "not_draftable",
        f"{'.'.join(path)} cannot be changed alone, because of an anchor, an alias or a merge "
        "in that part of the policy. Edit it by hand.",
    )


def _with(data: Any, path: tuple[str, ...], value: Any) -> Any:
    if not path:
        return value
    mapping = data or {}
    return mapping | {path[0]: _with(mapping.get(path[0]), path[1:], value)}


def _edit(text: str, path: tuple[str, ...], value: Any) -> str:
    node: Any = next(each for each in yaml.compose_all(text, yaml.CSafeLoader) if each.value)
    while path and isinstance(node, yaml.MappingNode):
        child = next((item for key, item in node.value if key.value == path[0]), None)
        if child is None:
            return _add_entry(text, node, path[0], _with(None, path[1:], value))
        node, path = child, path[1:]
    start, end = node.start_mark.index, node.end_mark.index
    space = " " if text[start - 1] == ":" else ""
    return text[:start] + space + flow(_with(None, path, value)) + text[end:]


def _add_entry(text: str, mapping: Any, key: str, value: Any) -> str:
    entry = f"{flow(key)}: {flow(value)}"
    if not mapping.value:
        at = mapping.end_mark.index - 1
    elif mapping.flow_style:
        at, entry = _end_of(mapping.value[-1][1]), f", {entry}"
    else:
        newline = "\r\n" if "\r\n" in text else "\n"
        found = text.find(newline, _end_of(mapping) - len(newline))
        at = len(text) if found < 0 else found
        entry = newline + " " * mapping.value[0][0].start_mark.column + entry
    return text[:at] + entry + text[at:]


def _end_of(node: Any) -> int:
    """Where a node's own text ends. A block's end mark lies past the comments that follow it."""
    if isinstance(node, yaml.ScalarNode) or node.flow_style:
        return int(node.end_mark.index)
    last = node.value[-1]
    return max(map(_end_of, last)) if isinstance(node, yaml.MappingNode) else _end_of(last)
