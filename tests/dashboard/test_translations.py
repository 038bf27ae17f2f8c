"""The Chinese catalog matches the pages, and the messages to reviewers."""

from string import Formatter

import pytest
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po

from foureyes.dashboard.pages.audit import EVENT_TYPES
from foureyes.dashboard.rendering import environment
from foureyes.words.language import LOCALES, negotiate
from projections.filters import audit_filters

SOURCES = [
    ("dashboard/**.py", "python"),
    ("relay/**.py", "python"),
    ("**.html", "jinja2.ext:babel_extract"),
]


def placeholders(text):
    return {name for _, name, _, _ in Formatter().parse(text) if name}


def last(forms):
    return forms if isinstance(forms, str) else forms[-1]


def test_every_message_is_translated_and_none_is_left_over():
    strict = {"**.html": {"silent": "false"}}
    used = {message for _, _, message, *_ in extract_from_dir(LOCALES.parents[1], SOURCES, strict)}
    used = used - {None} | {each.title for each in audit_filters().values()}
    with (LOCALES / "zh_Hans.po").open("rb") as file:
        catalog = [message for message in read_po(file, abort_invalid=True) if message.id]

    assert {message.id for message in catalog} == used
    for message in catalog:
        assert last(message.string) and not message.fuzzy, message.id
        assert placeholders(last(message.string)) == placeholders(last(message.id)), message.id


def test_every_type_of_event_has_words():
    assert environment("en").get_template("words.html").module.events.keys() == set(EVENT_TYPES)


@pytest.mark.parametrize(
    ("chosen", "accepted", "expected"),
    [
        (None, "zh-CN,zh;q=0.9,en;q=0.8", "zh-Hans"),
        (None, "de, en-GB;q=0.8, zh;q=0.5", "en"),
        (None, "", "en"),
        ("en", "zh-CN", "en"),
        ("../xx", "zh-TW", "zh-Hans"),
    ],
)
def test_a_choice_wins_over_the_browsers_languages(chosen, accepted, expected):
    assert negotiate(chosen, accepted) == expected
