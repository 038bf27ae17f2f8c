"""The words that the pages have for the service's codes, as plain text."""

from functools import cache
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from foureyes.service.terms import policy_terms
from foureyes.words.language import LOCALES, language, shown


def phrase(tag: str, name: str, *arguments: Any) -> str:
    """`name` is that of a macro in `words.html`, such as `status` or `reason`."""
    return Markup(getattr(_macros(tag), name)(*arguments)).striptags()


@cache
def _macros(tag: str) -> Any:
    return plain_templates(tag).get_template("words.html").module


@cache
def plain_templates(tag: str) -> Environment:
    """For the templates that need no request and no script."""
    words, loader = language(tag), FileSystemLoader(LOCALES.with_name("templates"))
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, finalize=shown
    )
    templates.globals.update(_=words.gettext, ngettext=words.ngettext, terms=policy_terms)
    templates.filters.update(translated=words.translated, percent="{:.1%}".format)
    return templates
