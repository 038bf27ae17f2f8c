import pytest

from foureyes.service.rollout.policy_changes import carry_over


@pytest.mark.parametrize(
    ("draft", "newer", "expected", "whole"),
    [
        ("Abcd", "abcD", "AbcD", True),
        ("Abcd", "aBcd", "ABcd", True),
        ("xabcd", "abd", "xabd", True),
        ("aBcd", "aBcde", "aBcde", True),
        ("aBcd", "aXcde", "aBcde", False),
        ("abcdx", "abcdy", "abcdx", False),
        ("ad", "abxcd", "ad", False),
    ],
)
def test_a_draft_takes_the_changes_that_do_not_touch_its_own(draft, newer, expected, whole):
    def lines(letters):
        return "".join(f"{letter}\n" for letter in letters)

    assert carry_over(lines("abcd"), lines(draft), lines(newer)) == (lines(expected), whole)
