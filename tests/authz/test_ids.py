"""Folding gives Unicode's result, and never has Python order a long run of marks."""

import random
import sys
import unicodedata
from itertools import pairwise

import pytest

from authz.ids import folded_text

normalize = unicodedata.normalize


def test_long_runs_of_marks_fold_as_unicode_says():
    chance = random.Random(1)
    for _ in range(200):
        marks = chance.choices("\u0301\u0316\u0323\u0344\u0345\u0f73\uff9e\u2460\u3002", k=80)
        text = chance.choice("aE\u1e69\uff76") + "".join(marks)

        assert folded_text(text) == normalize("NFKC", normalize("NFKC", text).casefold())


def test_no_mark_reaches_python_in_a_long_run_that_is_out_of_order(monkeypatch):
    def in_order_only(form, text):
        classes = [unicodedata.combining(c) for each in text for c in normalize("NFKD", each)]
        # The letter before a run may bring a mark of its own.
        if sum(first > second > 0 for first, second in pairwise(classes)) > 1:
            pytest.fail(f"{text[:2]!a} is out of order")
        return normalize(form, text)

    everything = map(chr, range(sys.maxunicode + 1))
    marks = [each for each in everything if unicodedata.combining(normalize("NFKD", each)[0])]
    monkeypatch.setattr(unicodedata, "normalize", in_order_only)

    for mark in marks:
        folded_text(f"a{mark}" + f"\u0301{mark}\u0334" * 11)
