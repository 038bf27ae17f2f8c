"""The languages that people read. Catalogs are compiled when first used, so none can be stale."""

import gettext
from functools import cache
from io import BytesIO
from pathlib import Path

from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po
from markupsafe import Markup, escape

from foureyes.visible_text import visible
from foureyes.words.sentences import Sentences, split

LANGUAGES = {"en": "English", "zh-Hans": "简体中文"}
LOCALES = Path(__file__).parents[1] / "dashboard" / "locales"


def negotiate(chosen: str | None, accept_language: str) -> str:
    """Browsers list their languages best first."""
    if chosen in LANGUAGES:
        return str(chosen)
    by_language = {tag.partition("-")[0]: tag for tag in LANGUAGES}
    for entry in accept_language.lower().split(","):
        if tag := by_language.get(entry.partition(";")[0].strip().partition("-")[0]):
            return tag
    return "en"


def shown(value: object) -> object:
    """Every value that reaches a page passes through here, so no character can hide in one."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return visible(value.replace("\r\n", "\n"), keep="\n\t")
    return "" if value is None else value


class Language:
    def __init__(self, tag: str) -> None:
        self.tag, self.locale = tag, tag.replace("-", "_")
        self._catalog, self.sentences = gettext.NullTranslations(), Sentences(())
        if tag != "en":
            with (LOCALES / f"{self.locale}.po").open("rb") as source:
                write_mo(compiled := BytesIO(), read_po(source))
            self._catalog = gettext.GNUTranslations(BytesIO(compiled.getvalue()))
            with (LOCALES / f"{self.locale}.service.po").open("rb") as source:
                patterns = [(str(each.id), str(each.string)) for each in read_po(source) if each.id]
            self.sentences = Sentences(patterns)

    def translated(self, text: str) -> Markup:
        """A message of the service. A sentence that the catalog lacks stays in English."""
        if self.tag == "en":
            return escape(shown(text))
        return Markup().join(
            escape(shown(known))
            if (known := self.sentences.translate(each))
            else Markup('<span lang="en">%s</span> ') % shown(each)
            for each in split(text)
        )

    def gettext(self, message: str, **values: object) -> Markup:
        return _fill(self._catalog.gettext(message), values)

    def ngettext(self, one: str, many: str, count: int, **values: object) -> Markup:
        return _fill(self._catalog.ngettext(one, many, count), {"count": f"{count:,}", **values})


@cache
def language(tag: str) -> Language:
    return Language(tag)


def _fill(message: str, values: dict[str, object]) -> Markup:
    if not values:
        return escape(message)
    return escape(message).format(**{name: shown(value) for name, value in values.items()})
