"""Showing a stranger's text to a person, with nothing in it hidden or able to act."""

import re
import unicodedata

# Letters and marks that draw nothing, though Unicode does not class them as controls.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\uffa0\ufe00-\ufe0d]")
_VARIATION_SUPPLEMENT = range(0xE0100, 0xE01F0)


def is_hidden(character: str) -> bool:
    category = unicodedata.category(character)
    return (
        category in ("Cc", "Cf", "Cs", "Co", "Cn", "Zl", "Zp")
        or _BLANK.match(character) is not None
        or ord(character) in _VARIATION_SUPPLEMENT
    )


def visible(text: str, keep: str = "") -> str:
    """Spell out each hidden character, as `<U+202E>`, but for those in `keep`."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(
        f"<U+{ord(each):04X}>" if each not in keep and is_hidden(each) else each for each in text
    )
