"""When two JSON values are the same: key order is ignored and 50 equals 50.0, but 1 is not true."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any


def same(left: Any, right: Any) -> bool:
    # Nearly always they are spelled alike too, and that is far quicker to see.
    return repr(left) == repr(right) or canonical(left) == canonical(right)


def all_differ(values: list[Any]) -> bool:
    return len(set(map(canonical, values))) == len(values)


def count_values(value: Any, most: int) -> int:
    """How many values it holds, at any depth. Counting stops soon after `most`."""
    found = [value]
    for each in found:
        if len(found) > most:
            break
        if isinstance(each, dict | list):
            found += each.values() if isinstance(each, dict) else each
    return len(found)


def in_pieces(value: Any, most_items: int = 500) -> Iterator[Any]:
    """Copies of the value that between them hold every item of its long lists."""
    start, longest = 0, 1

    def piece(part: Any) -> Any:
        nonlocal longest
        if isinstance(part, dict):
            return {key: piece(each) for key, each in part.items()}
        if not isinstance(part, list):
            return part
        if len(part) <= most_items:
            return list(map(piece, part))
        longest = max(longest, len(part))
        return part[start : start + most_items]

    while start < longest:
        yield piece(value)
        start += most_items


def canonical(value: Any) -> str:
    """A text that two values share exactly when they are the same."""
    kind = type(value)
    if kind is str:
        return f'{len(value)}"{value}'
    if kind is dict:
        members = [f'{len(key)}"{key}{canonical(value[key])}' for key in sorted(value)]
        return "{" + "".join(members) + "}"
    if kind is list:
        return "[" + "".join([canonical(item) for item in value]) + "]"
    if value is None or kind is bool:
        return f"<{value}>"
    if kind is int and value > 0:
        digits = str(value)
        return f"({digits.rstrip('0')}e+{len(digits) - 1})"
    # By digits and exponent: `normalize` would round, and writing 1e999999 out would not end.
    mantissa, _, exponent = f"{value if kind is Decimal else Decimal(str(value)):e}".partition("e")
    digits = mantissa.replace(".", "").rstrip("0")
    return f"({digits}e{exponent})" if digits.strip("-") else "(0)"
