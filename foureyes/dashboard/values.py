"""Users' JSON values as readable HTML: every digit kept, nothing hidden, and each fold marked."""

import re
from collections.abc import Callable
from typing import Any

from markupsafe import Markup, escape

from foureyes.service.terms import codec
from foureyes.visible_text import is_hidden, visible
from foureyes.words.language import Language

FOLD_CHARACTERS = 1500
HEAD_CHARACTERS, TAIL_CHARACTERS = 700, 400
MAX_NESTED_BYTES = 20_000
MAX_FIELDS = 500
MAX_DEPTH = 4
BRIEF_CHARACTERS = 48

# Text that could be taken for another type, or whose ends could not be seen, is shown in quotes.
_AMBIGUOUS = re.compile(r'|true|false|null|\[\]|\{\}|[-+]?[0-9][0-9.eE+-]*|[\s"].*|.*\s', re.DOTALL)
_BOX = Markup('<div class="value %s">%s</div>')
_REMARKED = Markup('<div class="remarked">%s %s</div>')
_ITEMS, _ITEM = Markup('<ol class="items">%s</ol>'), Markup("<li>%s</li>")
_FIELDS, _FIELD = Markup('<dl class="fields">%s</dl>'), Markup("<div><dt>%s</dt><dd>%s</dd></div>")

Path = tuple[str | int, ...]
Beside = Callable[[Path], Markup]


def as_json(value: Any) -> str:
    return codec.dumps(value).decode()


def marked(text: str) -> Markup:
    """A hidden character is spelled out and highlighted, so that no text can pose as one."""
    if text.isascii() and text.isprintable():
        return escape(text)
    hidden = "".join(filter(is_hidden, set(text) - {"\n", "\t"}))
    if not hidden:
        return escape(text)
    runs = re.compile(f"[{re.escape(hidden)}]+")
    return Markup(runs.sub(_spelled, str(escape(text))))


def _spelled(run: re.Match[str]) -> str:
    return f'<mark class="spelled">{escape(visible(run[0]))}</mark>'


def brief(value: Any, most: int = BRIEF_CHARACTERS) -> str:
    text = value if isinstance(value, str) and not _AMBIGUOUS.fullmatch(value) else as_json(value)
    return visible(text[:most]) + "…" * (len(text) > most)


class Values:
    def __init__(self, language: Language) -> None:
        self._language = language

    def fields(
        self, value: Any, depth: int = 0, beside: Beside | None = None, path: Path = ()
    ) -> Markup:
        """`beside` gives what to show next to the text or the number at a path, if anything."""
        shown = self._fields(value, depth, beside, path)
        remark = beside and not isinstance(value, dict | list) and beside(path)
        return _REMARKED % (shown, remark) if remark else shown

    def _fields(self, value: Any, depth: int, beside: Beside | None, path: Path) -> Markup:
        if isinstance(value, str):
            return self.text(f'"{value}"' if _AMBIGUOUS.fullmatch(value) else value)
        if not value or not isinstance(value, dict | list):
            return self.text(as_json(value), "literal")
        if len(value) > MAX_FIELDS or depth >= MAX_DEPTH:
            return self.text(as_json(value), "json")
        if depth and len(text := as_json(value)) > MAX_NESTED_BYTES:
            return self.text(text, "json")
        if isinstance(value, list):
            items = (
                _ITEM % self.fields(each, depth + 1, beside, (*path, n))
                for n, each in enumerate(value)
            )
            return _ITEMS % Markup().join(items)
        rows = (
            _FIELD % (marked(name or '""'), self.fields(each, depth + 1, beside, (*path, name)))
            for name, each in value.items()
        )
        return _FIELDS % Markup().join(rows)

    def text(self, text: str, kind: str = "text") -> Markup:
        """A long text keeps its start and its end in view. The middle opens in place."""
        if len(text) <= FOLD_CHARACTERS:
            return _BOX % (kind, marked(text))
        middle = text[HEAD_CHARACTERS:-TAIL_CHARACTERS]
        label = self._language.ngettext(
            "{count} more character is folded here",
            "{count} more characters are folded here",
            len(middle),
        )
        fold = Markup('{}<details class="fold"><summary>{}</summary>{}</details>{}').format(
            marked(text[:HEAD_CHARACTERS]), label, marked(middle), marked(text[-TAIL_CHARACTERS:])
        )
        return _BOX % (kind, fold)
