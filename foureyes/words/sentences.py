"""Translating what the service says in English: refusals, a policy's mistakes, and findings.

Some of these are stored in the ledger, so they are recognised when a page shows them. The catalog
has a pattern for each sentence, such as `the schema has no {name}`. What stands in a placeholder
is kept as it is, unless its name starts with `why`: that part must be in the catalog too.
"""

import re
from collections.abc import Iterable
from string import Formatter
from typing import NamedTuple

MAX_SENTENCE_CHARACTERS = 1000
MAX_NESTING = 4

_GAP = re.compile(r"(?<=[.?]) +")
_FIELD_FIRST = re.compile(r"(\S+): (.+)")


class _Pattern(NamedTuple):
    english: re.Pattern[str]
    translation: str


def split(text: str) -> list[str]:
    return _GAP.split(text.strip())


class Sentences:
    def __init__(self, catalog: Iterable[tuple[str, str]]) -> None:
        most_exact_first = sorted(catalog, key=lambda each: -len(re.sub(r"{\w+}", "", each[0])))
        self._patterns = [_Pattern(_regex(english), other) for english, other in most_exact_first]

    def translate(self, sentence: str) -> str | None:
        """None if the catalog lacks it."""
        if len(sentence) > MAX_SENTENCE_CHARACTERS:
            return None
        translated = self._part(sentence.removesuffix("."), MAX_NESTING)
        return translated and translated + "。" * sentence.endswith(".")

    def _part(self, text: str, nesting: int) -> str | None:
        if not nesting:
            return None
        if (field := _FIELD_FIRST.fullmatch(text)) and (rest := self._part(field[2], nesting - 1)):
            return f"{field[1]}：{rest}"
        for english, translation in self._patterns:
            if match := english.fullmatch(text):
                values = {
                    name: self._part(value, nesting - 1) if name.startswith("why") else value
                    for name, value in match.groupdict().items()
                }
                if None not in values.values():
                    return translation.format(**values)
        return None


def _regex(pattern: str) -> re.Pattern[str]:
    """A placeholder ends at the first of the words that follow it, so nothing is tried twice."""
    pieces, name = [], None
    for words, next_name, _, _ in Formatter().parse(pattern):
        literal = re.escape(words) + ("" if next_name else r"\Z")
        pieces.append(f"(?>(?P<{name}>.+?){literal})" if name else literal)
        name = next_name
    return re.compile("".join(pieces) + (f"(?P<{name}>.+)" if name else ""))
