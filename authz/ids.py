"""When two ids are the same, and whose events a shared request id joins.

An id is stored as it was sent. Guards, limits, legal holds, search and traces compare its folded
form, because there a match can only add safety.
"""

import re
import unicodedata
from functools import lru_cache
from hashlib import sha256
from itertools import groupby

from authz.terms import MAX_ID_CHARACTERS, is_id

# Letters and marks that draw nothing, though Unicode does not class them as controls.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\uffa0\ufe00-\ufe0f"
    "\U000e0100-\U000e01ef]"
)
# No combining mark is ASCII or a letter, but two half-width letters unfold into marks.
_MAY_BE_MANY_MARKS = re.compile(r"[^\w\x00-\x7f]{32,}")
_HALF_WIDTH_MARKS = (("\uff9e", "\u3099"), ("\uff9f", "\u309a"))


def draws_nothing(character: str) -> bool:
    return unicodedata.category(character) in ("Cc", "Cf") or _BLANK.match(character) is not None


def nfkc(text: str) -> str:
    """Unicode's NFKC. Python orders a run of marks in quadratic time, so we order long ones."""
    for letter, mark in _HALF_WIDTH_MARKS:
        text = text.replace(letter, mark)
    return unicodedata.normalize("NFKC", _MAY_BE_MANY_MARKS.sub(_in_order, text))


def _in_order(run: re.Match[str]) -> str:
    apart = "".join([unicodedata.normalize("NFKD", each) for each in run[0]])
    groups = groupby(apart, lambda each: unicodedata.combining(each) > 0)
    return "".join(["".join(sorted(group, key=unicodedata.combining)) for _, group in groups])


def folded_text(text: str) -> str:
    """NFKC and case folded, without outer spaces or hidden characters."""
    if text.isascii() and text.isprintable():
        return text.lower().strip()
    hidden = dict.fromkeys(map(ord, filter(draws_nothing, set(text))))
    return nfkc(nfkc(text.translate(hidden)).casefold()).strip()


@lru_cache(maxsize=4096)
def folded(any_id: str) -> str:
    """The one form of all the spellings of an id: `W123` and `w123 ` both give `w123`."""
    text = folded_text(any_id)
    # One character may unfold into eighteen, or into none, and this goes into indexes.
    if 0 < len(text) <= MAX_ID_CHARACTERS:
        return text
    return sha256(text.encode(errors="surrogatepass")).hexdigest()


def storable(text: str) -> str:
    """An id for text that is too long to be one, or holds a control character. It folds alike."""
    plain = "".join(each for each in text if is_id(each))
    return plain if is_id(plain) else folded(plain)


@lru_cache(maxsize=4096)
def person(name: str) -> str:
    """A person's folded name, so that `user:Raj` cannot approve what was asked for `raj`."""
    return folded(folded_text(name).removeprefix("user:"))


def request_joins(user: str | None, other: str | None, *, several_users: bool) -> bool:
    """Whether a request id leads from an event for `user` to one for `other`.

    Runtimes reuse request ids across customers, so it never leads to another end user. From an
    event that names nobody, it leads to a named one only if the request has no second end user.
    """
    if other is None:
        return True
    return not several_users if user is None else person(user) == person(other)
