"""A policy's constants, named expressions and time zone, written out in the expressions using them.

So whatever reads an expression, be it the budget or `policy check`, sees all that it does.
"""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from authz.cel_runtime import TIME_IN_ZONE, VARIABLE_NAMES, zone_named

MAX_EXPRESSION_CHARACTERS = 50_000
MAX_ADDED_CHARACTERS = 2 << 20
MAX_DEPTH = 16

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_RESERVED = frozenset(
    {*VARIABLE_NAMES, "true", "false", "null", "in", "as", "break", "const", "continue", "else"}
    | {"for", "function", "if", "import", "let", "loop", "package", "namespace", "return", "var"}
    | {"void", "while", "int", "uint", "double", "bool", "string", "bytes", "list", "map", "type"}
)
_TOKEN = re.compile(
    r"""
      //[^\n]*
    | [bB]?[rR](?:'''.*?''' | \"\"\".*?\"\"\" | '[^'\n]*' | "[^"\n]*")
    | [bB]?(?:'''(?:\\.|[^\\])*?''' | \"\"\"(?:\\.|[^\\])*?\"\"\")
    | [bB]?(?:'(?:\\.|[^'\\\n])*' | "(?:\\.|[^"\\\n])*")
    | \.\s*(?:all|exists|exists_one|map|filter)\s*\(\s*(?P<item>[A-Za-z_]\w*)
    | \.\s*\w+ | [0-9]\w*
    | (?P<name>[A-Za-z_]\w*)(?P<call>\s*\()?
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)


def check_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError("expressions use this name, so write only letters, digits and `_`.")
    return name


def check_unreserved(name: str) -> str:
    if name in _RESERVED:
        raise ValueError(f"{name!r} already means something in an expression. Rename it.")
    return check_name(name)


def literal(value: Any) -> str:
    """A constant, as CEL."""
    if isinstance(value, dict):
        pairs = (f"{literal(key)}: {literal(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)


class Definitions:
    """Takes the sections as the file has them. Whatever is malformed there is reported there."""

    def __init__(self, constants: dict[str, Any], named: dict[str, Any], zone: Any) -> None:
        sources = {name: literal(value) for name, value in constants.items()}
        sources |= {k: v if isinstance(v, str) else literal(v) for k, v in named.items()}
        self._sources = {name: text for name, text in sources.items() if name not in _RESERVED}
        self._zone = zone if isinstance(zone, str) and zone_named(zone) else None
        self._written: dict[str, str] = {}
        self._added = 0

    @property
    def names(self) -> list[str]:
        return list(self._sources)

    def written_out(self, source: str) -> str:
        """Raises `ValueError` for names that lead in a circle, or to too long a text."""
        if not (self._sources or self._zone):
            return source
        text = self._write_out(source, ())
        self._added += len(text) - len(source)
        if self._added > MAX_ADDED_CHARACTERS:
            raise ValueError("written out, the named expressions are over 2 MiB. Use fewer.")
        return text

    def _write_out(self, source: str, within: tuple[str, ...]) -> str:
        # Without brackets, a name for a plain field is still summed exactly.
        if source.strip() in self._sources:
            return self._named(source.strip(), within)
        pieces, length = [], 0
        for piece in self._pieces(source, within):
            pieces.append(piece)
            if (length := length + len(piece)) > len(source) + MAX_EXPRESSION_CHARACTERS:
                raise ValueError("with its names written out, this is too long. Split it.")
        return "".join(pieces)

    def _pieces(self, source: str, within: tuple[str, ...]) -> Iterator[str]:
        done = 0
        for token in _TOKEN.finditer(source):
            name = token["name"]
            if token["item"] in self._sources:
                raise ValueError(f"{token['item']!r} is defined above. Call the item another name.")
            if token["call"] and name == "timestamp" and self._zone:
                written = f"{TIME_IN_ZONE}({literal(self._zone)}, "
            elif not token["call"] and name in self._sources:
                written = f"({self._named(name, within)}\n)"
            else:
                continue
            yield source[done : token.start()] + written
            done = token.end()
        yield source[done:]

    def _named(self, name: str, within: tuple[str, ...]) -> str:
        if name in within:
            circle = " -> ".join((*within[within.index(name) :], name))
            raise ValueError(f"a circle: {circle}. Break it.")
        if len(within) > MAX_DEPTH:
            raise ValueError(f"names lead more than {MAX_DEPTH} deep. Flatten them.")
        if name not in self._written:
            self._written[name] = self._write_out(self._sources[name], (*within, name))
        return self._written[name]
