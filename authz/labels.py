"""Labels say whose an action is, and a role's `where` says which labels the role reaches.

Values are compared exactly. Folding them would widen a role's reach, which adds no safety.
"""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from authz.terms import is_id

MAX_LABELS = 6
MAX_NAME_CHARACTERS = 32
MAX_VALUE_CHARACTERS = 64
"""With the two limits above, this lets all of an action's labels fit in an index entry."""

Labels = dict[str, str | None]
"""By name. None stands for a label that could not be evaluated."""
Where = tuple[tuple[str, frozenset[str]], ...]
"""Labels, by name, each with the values that it may have. All of them must fit."""
EVERYWHERE: Where = ()

_NAME = re.compile(rf"[\w-]{{1,{MAX_NAME_CHARACTERS}}}")


def is_label_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def is_label_value(text: str) -> bool:
    return len(text) <= MAX_VALUE_CHARACTERS and is_id(text)


def where_of(values: Mapping[str, Iterable[str]]) -> Where:
    return tuple((name, frozenset(values[name])) for name in sorted(values))


def both(one: Where, other: Where) -> Where:
    """What is within the two."""
    values = dict(one)
    for name, allowed in other:
        values[name] = values.get(name, allowed) & allowed
    return where_of(values)


def is_within(labels: Labels, where: Where) -> bool:
    """A label that is missing, or could not be evaluated, is within no `where` that names it."""
    return all(labels.get(name) in values for name, values in where)


def pair(name: str, value: str | None) -> str:
    return f"{name}={value or ''}"


def labels_text(labels: Mapping[str, str | None]) -> str:
    """All the labels as one text, for keys and columns. Each `pair` is between line feeds."""
    if not labels:
        return ""
    return "".join(f"\n{pair(name, labels[name])}" for name in sorted(labels)) + "\n"


@lru_cache(maxsize=4096)
def labels_in(text: str) -> Labels:
    """The way back from `labels_text`. The result must not be changed."""
    pairs = (line.partition("=") for line in text.split("\n") if line)
    return {name: value or None for name, _, value in pairs}


def describe(where: Where) -> str:
    """Such as `brand: acme; region: east, south`."""
    return "; ".join(f"{name}: {', '.join(sorted(values))}" for name, values in where)
