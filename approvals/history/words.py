"""Whether a value occurs whole in a text: `W12` is not in `W123`, nor `100` in `1,100.50`."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from approvals.history.numerals import UNIT, chinese_numbers

# Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean put no space between a word and the next.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003ffff"
)
_LETTER = rf"[^\W_{_UNSPACED}]"
_JOINER = "[-_.@+]"
_INSIDE_A_WORD = re.compile(
    rf"(?<={_LETTER}){_JOINER}?{_LETTER}|(?<={_LETTER}{_JOINER}){_LETTER}|(?<={_LETTER})_+{_LETTER}"
)
_NUMBER = re.compile(
    rf"(?<!{_LETTER})(?<!{_LETTER}{_JOINER})(?<![十百千万亿萬億零负負])"
    r"-?(?:[1-9][0-9]{0,2}(?:,[0-9]{3}){1,9}(?![0-9])|[1-9][0-9]{0,99}+|0)(?:\.[0-9]{1,99})?+"
    rf"(?!{_JOINER}?{_LETTER}|(?:,[0-9]{{3}}){{0,9}}{UNIT})"
)
_GROUPED = re.compile(r"(?<![0-9])[1-9][0-9]{0,2}(?:,[0-9]{3}){1,9}(?![0-9])")
# Folding would make plain ones of these, which then seem to join two numbers or two words.
_PAUSES = str.maketrans({"，": ", ", "…": " "})
_TIME_AFTER_A_DATE = re.compile(r"(?<=[0-9]{4}-[0-9]{2}-[0-9]{2})t[0-9]{2}:")

Scalar = str | int | Decimal


def scalars(value: Any, *, with_keys: bool = False) -> Iterator[Scalar]:
    """The texts and numbers in a JSON value, in order."""
    waiting = [value]
    while waiting:
        kind = type(each := waiting.pop())
        if kind is dict:
            waiting += reversed([*each, *each.values()] if with_keys else each.values())
        elif kind is list:
            waiting += reversed(each)
        elif kind is float:
            yield Decimal(repr(each))
        elif kind is str or kind is int or kind is Decimal:
            yield each


def searchable(value: Scalar) -> str:
    """Without regard to letter case, width or spacing, and on one line."""
    text = str(value)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_PAUSES))
        text = text.replace("\u2019", "'")  # The apostrophe that phones type.
    return " ".join(text.casefold().split())


def searchable_lines(value: Any) -> str:
    """A line for each text, key and number in a JSON value, so that no match spans two."""
    return "\n".join(map(searchable, scalars(value, with_keys=True)))


def occurrences(part: str, text: str) -> Iterator[bool]:
    """For each place where `part` occurs, whether it stands whole there. Both are `searchable`."""
    start = text.find(part)
    while start >= 0:
        yield not (_splits_a_word(text, start) or _splits_a_word(text, start + len(part)))
        start = text.find(part, start + 1)


def numbers(text: str) -> frozenset[Decimal]:
    """The numbers that stand whole in a `searchable` text, however they are written."""
    found = frozenset(Decimal(each.replace(",", "")) for each in set(_NUMBER.findall(text)))
    return found if text.isascii() else found.union(chinese_numbers(text))


def _splits_a_word(text: str, place: int) -> bool:
    if _INSIDE_A_WORD.match(text, place):
        return not _TIME_AFTER_A_DATE.match(text, place)
    if "," not in text[max(place - 1, 0) : place + 1]:
        return False
    nearby = _GROUPED.finditer(text, max(place - 40, 0), place + 40)
    return any(number.start() < place < number.end() for number in nearby)
