"""Showing a stranger's text to a person, with nothing in it hidden or able to act."""

import unicodedata

from authz.ids import draws_nothing

_EMOJI_STYLES = "\ufe0e\ufe0f"


def is_hidden(character: str) -> bool:
    if draws_nothing(character):
        return character not in _EMOJI_STYLES
    return unicodedata.category(character) in ("Cs", "Co", "Cn", "Zl", "Zp")


def visible(text: str, keep: str = "") -> str:
    """Spell out each hidden character, as `<U+202E>`, but for those in `keep`."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(
        f"<U+{ord(each):04X}>" if each not in keep and is_hidden(each) else each for each in text
    )
