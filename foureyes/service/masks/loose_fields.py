"""Finding fields in text that is nearly JSON: cut short, a line a record, or a Python `repr`."""

import re
from collections.abc import Callable, Iterator

_STRUCTURED = re.compile(r'\s*"?(?:[{\[]|[\w.]*\()')
_NAME = re.compile(r"""(?<![\w-])([\w-]++)(?:\\*+["']\s*+:\s*+|=)""")
_VALUE = re.compile(
    r"""(?P<quote>\\*+["'])(?P<text>.*?)(?:(?<!\\)(?P=quote)|\Z)"""
    r"|(?:null|true|false|None|True|False)\b"
    # Where an object or a list ends is not certain, so it is taken to run to the end.
    r"|(?P<rest>[\w.]*+[{\[(].*)"
    r"|(?P<word>[^\s,})\]]*)",
    re.DOTALL,
)


def loose_fields(text: str, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, int, int]]:
    """In order, each wanted name, with the start and the end of its value."""
    if not _STRUCTURED.match(text, 0, 200):
        return
    done = 0
    while name := _NAME.search(text, done):
        done = name.end()
        if is_wanted(name[1]) and (value := _VALUE.match(text, done)):
            done = value.end()
            if value.lastgroup and value[value.lastgroup]:
                yield name[1], *value.span(value.lastgroup)
