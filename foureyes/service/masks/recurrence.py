"""Finding masked values in text, however they are spelled there, and what stands in their place."""

import json
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate, islice
from typing import NamedTuple
from urllib.parse import quote

from ahocorasick_rs import AhoCorasick, Implementation, MatchKind

from authz.ids import draws_nothing

STARS = "****"
DISTINCT_CHARACTERS = 8
"""A value this long is masked within other words too. A shorter one only where it stands alone."""
MAX_FOLDED_CHARACTERS = 65536
SEARCHED_AT_ONCE = 4096

_SEPARATORS = "-\u2010\u2011\u2012\u2013\u2014\u2212.,/_()\u00b7\u3002"
# Digits in one run, and digits in groups. A field may list several numbers.
_PHONE_NUMBERS = (
    re.compile(r"(?<!\d)\d{9,17}(?!\d)"),
    re.compile(r"(?<!\d)\d(?:[\s().\u2010-\u2014-]{0,2}\d){8,16}(?!\d)"),
)
_MAX_PHONE_FIELD_CHARACTERS = 64


class Secret(NamedTuple):
    text: str
    is_credential: bool
    """No part of a credential is shown."""

    @property
    def masked(self) -> str:
        """`138****5678`. The shorter the value, the less of it is shown."""
        length = 0 if self.is_credential else len(_fold(self.text))
        if length >= 11:
            return self.text[:3] + STARS + self.text[-4:]
        return STARS + (self.text[-2:] if length >= DISTINCT_CHARACTERS else "")

    @property
    def is_findable(self) -> bool:
        """One or two letters occur everywhere by chance. Two Chinese characters are a name."""
        folded = _fold(self.text)
        return len(folded) >= (3 if folded.isascii() else 2)


class _Folding(dict[int, str]):
    """For `str.translate`: drops case, width, spaces, hidden characters and separators."""

    def __missing__(self, code: int) -> str:
        if len(self) > MAX_FOLDED_CHARACTERS:
            self.clear()
        plain = unicodedata.normalize("NFKD", chr(code)).casefold()
        kept = (c for c in plain if not (c.isspace() or c in _SEPARATORS or draws_nothing(c)))
        self[code] = folded = "".join(kept).encode(errors="replace").decode()
        return folded


_FOLDING = _Folding()


def _fold(text: str) -> str:
    return text.translate(_FOLDING)


def replaced(text: str, found: Iterable[tuple[int, int, Secret]]) -> str:
    """With each of these parts masked. The same object, if there is none."""
    pieces, done = list[str](), 0
    for start, end, secret in found:
        pieces += (text[done:start], secret.masked)
        done = end
    return "".join([*pieces, text[done:]]) if pieces else text


class Secrets:
    """The masked values of one conversation. A search takes time in proportion to the text."""

    def __init__(self, secrets: Iterable[Secret]) -> None:
        self._by_form: dict[str, Secret] = {}
        self.has_unfindable = False
        # Credentials last, so that a value that is both shows nothing.
        for secret in sorted(set(secrets), key=lambda each: (each.is_credential, len(each.text))):
            if secret.is_findable:
                for text in (*_shorter_numbers(secret), *_spellings(secret.text)):
                    self._by_form[_fold(text)] = Secret(text, secret.is_credential)
            else:
                self.has_unfindable = True

    def __bool__(self) -> bool:
        return bool(self._by_form)

    def masked(self, text: str) -> str:
        """The same object, if no masked value occurs in it."""
        return replaced(text, self.find(text)) if self._by_form else text

    def find(self, text: str) -> Iterator[tuple[int, int, Secret]]:
        """In order, the start and end of each masked value, and the value as it is spelled here."""
        folded = _fold(text) if self else ""
        # Text that is little but masked values is masked whole, which bounds the work.
        most = 8 + len(text) // DISTINCT_CHARACTERS
        matches = sorted(islice(self._matches(folded), most + 1))
        if len(matches) > most:
            yield 0, len(text), Secret(text, True)
            return
        ends = list(accumulate(len(_FOLDING[ord(each)]) for each in text)) if matches else []
        done = 0
        for first, minus_last in matches:
            start, end = bisect_right(ends, first), bisect_left(ends, -minus_last) + 1
            secret = self._by_form[form := folded[first:-minus_last]]
            is_distinct = len(form) >= DISTINCT_CHARACTERS
            if end > done and (is_distinct or _stands_alone(text, start, end, secret)):
                # Of a value that overlaps the one before it, or may the next, nothing is shown.
                overlaps = start < done or text[end : end + 1].isdigit()
                shown = Secret(text[start:end], secret.is_credential or overlaps)
                yield max(start, done), end, shown
                done = end

    def _matches(self, folded: str) -> Iterator[tuple[int, int]]:
        """The start of each, and minus its end. Those of short values are found a few at a time."""
        for search, is_short in self._searches:
            step = SEARCHED_AT_ONCE if is_short else len(folded) + 1
            for first in range(0, len(folded), step):
                part = folded[first : first + step + DISTINCT_CHARACTERS]
                for _, start, end in search.find_matches_as_indexes(part, overlapping=is_short):
                    if start < step:
                        yield first + start, -first - end

    @cached_property
    def _searches(self) -> list[tuple[AhoCorasick, bool]]:
        """Every match of a short value is wanted, since most are parts of other words."""
        long = [form for form in self._by_form if len(form) >= DISTINCT_CHARACTERS]
        short = [form for form in self._by_form if len(form) < DISTINCT_CHARACTERS]
        kinds = ((long, MatchKind.LeftmostLongest, False), (short, MatchKind.Standard, True))
        return [
            (AhoCorasick(forms, kind, False, Implementation.NoncontiguousNFA), overlapping)
            for forms, kind, overlapping in kinds
            if forms
        ]


def _spellings(text: str) -> set[str]:
    """As it is, and as JSON and URLs escape it."""
    if text.isascii() and text.isalnum():
        return {text}
    found = {text, quote(text, safe="", errors="replace")}
    found |= {json.dumps(text, ensure_ascii=only)[1:-1] for only in (True, False)}
    return found


def _shorter_numbers(secret: Secret) -> set[str]:
    """Each phone number in the value, without as much of its start as someone may leave out.

    The codes of a country, a trunk and an area differ too much to be told apart, so every
    ending that is long enough to be distinct counts.
    """
    if secret.is_credential or len(secret.text) > _MAX_PHONE_FIELD_CHARACTERS:
        return set()
    text = unicodedata.normalize("NFKC", secret.text)
    numbers = {_fold(each) for pattern in _PHONE_NUMBERS for each in pattern.findall(text)}
    return {each[n:] for each in numbers for n in range(len(each) - DISTINCT_CHARACTERS + 1)}


def _stands_alone(text: str, start: int, end: int, secret: Secret) -> bool:
    """`123` is not in `51234` or `12.3`. Chinese has no spaces, so `张三` always counts."""
    edges = (text[start - 1 : start + 1] if start else "", text[end - 1 : end + 1])
    joined = any(
        len(pair) == 2 and (form := _fold(pair)).isascii() and form[1:] and form.isalnum()
        for pair in edges
    )
    return not joined and (end - start <= len(secret.text) or not secret.text.isascii())
