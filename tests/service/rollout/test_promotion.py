"""Evidence for a promotion, and drafts of one."""

import pytest

from authz.yaml_document import Document
from foureyes.errors import Conflict, NotFound
from foureyes.service.audit.stats import Window
from foureyes.service.inputs import HoldInput
from foureyes.service.policy.yaml_edit import flow, set_value
from foureyes.service.rollout.holds import place_hold
from foureyes.service.rollout.promotion import (
    AGREEMENT_BARS,
    Promotion,
    draft_promotion,
    lower_bound,
    promotion_evidence,
    reviews_needed,
)
from tests.support.site import POLICY


@pytest.fixture
def shop(shop):
    shop.seconds_to_read = 5
    return shop


def at(tier):
    return POLICY.replace("bot: {tier: low_risk}", f"bot: {{tier: {tier}}}  # since March")


def evidence(shop, tool):
    [found] = shop.read(promotion_evidence, Window(tool=tool))
    return found


def verdict(shop, tool):
    return evidence(shop, tool)["verdict"]["message"]


def draft(shop, **wanted):
    return shop.read(draft_promotion, Promotion(**{"agent": "bot"} | wanted))


def refund(shop, order, amount=80):
    return shop.propose("refund_order", {"order_id": f"A{order}", "amount": amount})


def test_the_bound_is_wilsons():
    # The bound is the rate from which the observed one lies 1.96 standard errors away.
    for agreed, reviews in ((81, 263), (1, 29), (29, 29)):
        rate = lower_bound(agreed, reviews)
        assert agreed / reviews - rate == pytest.approx(1.96 * (rate * (1 - rate) / reviews) ** 0.5)
    assert [reviews_needed(0, 0, bar) for bar in AGREEMENT_BARS.values()] == [9, 35, 73]


def test_rated_suggestions_earn_a_tier_that_only_a_person_can_give(shop):
    version = shop.apply(at("read_only"))
    suggestions = [shop.propose("add_tag", {"n": number}) for number in range(35)]
    assert verdict(shop, "add_tag") == "needs 9 more reviews for supervised"

    for suggestion in suggestions[:9]:
        shop.vote(suggestion)
        shop.vote(suggestion, by="user:omar")
    assert verdict(shop, "add_tag") == "ready for supervised"
    assert evidence(shop, "add_tag")["suggestions_rated"] == 9
    for suggestion in suggestions[9:]:
        shop.vote(suggestion)

    assert verdict(shop, "add_tag") == "ready for low_risk"
    assert shop.propose("add_tag", {})["status"] == "suggested"
    assert shop.read(lambda reader: reader.in_force.policy_version) == version


def test_a_medium_risk_tool_goes_through_a_canary(shop):
    for order in range(61):
        shop.vote(refund(shop, order))
    assert verdict(shop, "refund_order") == "needs 12 more reviews for medium_risk"
    for order in range(61, 73):
        shop.vote(refund(shop, order))
    step = evidence(shop, "refund_order")["verdict"]
    assert (step["code"], step["tier"], step["percent"]) == ("ready", "medium_risk", 10)

    shop.apply(draft(shop, tool="refund_order", tier="medium_risk", percent=10)["text"])
    assert verdict(shop, "refund_order") == "needs 20 more runs in the canary"
    for order in range(100, 380):
        if (action := refund(shop, order))["status"] == "approved":
            shop.run(action)

    assert verdict(shop, "refund_order") == "ready to widen the canary to 25%"


def test_edits_rejections_failures_and_holds_stand_in_the_way(shop):
    shop.vote(refund(shop, 1), arguments={"order_id": "A1", "amount": 8})
    shop.vote(refund(shop, 2), "reject")
    approved = [shop.vote(refund(shop, order)) for order in (3, 4)]
    found = evidence(shop, "refund_order")
    assert [found[name] for name in ("reviews", "agreed", "edited", "rejected")] == [4, 2, 1, 1]
    assert found["verdict"]["message"] == "people agreed with 50.0%, and medium_risk needs 95%"

    shop.run(approved[0], "unknown")
    assert evidence(shop, "refund_order")["verdict"]["code"] == "too_many_failures"
    shop.write(lambda t: place_hold(t, HoldInput(cap="supervised", reason="test", agent="bot")))
    assert evidence(shop, "refund_order")["verdict"]["code"] == "held"


def test_no_evidence_promotes_a_high_risk_tool(shop):
    for number in range(80):
        shop.vote(shop.propose("unlock_account", {"n": number}))
    shop.propose("get_order", {})

    assert evidence(shop, "unlock_account")["verdict"]["code"] == "always_reviewed"
    assert evidence(shop, "get_order")["verdict"]["code"] == "automatic"


def test_a_draft_changes_one_line_and_keeps_its_comment(shop):
    shop.apply(at("supervised"))

    assert draft(shop, tier="low_risk")["text"] == at("low_risk")
    canary = draft(shop, tool="refund_order", tier="medium_risk", percent=10)
    assert canary["text"] == at(
        "supervised, tools: {refund_order: {tier: medium_risk, percent: 10}}"
    )
    assert (canary["base_version"], canary["others_fall_to"]) == (2, None)
    with pytest.raises(NotFound, match="Did you mean 'refund_order'"):
        draft(shop, tool="refund", tier="low_risk")
    with pytest.raises(NotFound, match="no role"):
        draft(shop, agent="stranger", tier="low_risk")


def test_a_draft_says_when_a_canary_lowers_the_other_calls(shop):
    shop.apply(at("read_only, tools: {refund_order: {tier: supervised}}"))

    drafted = draft(shop, tool="refund_order", tier="medium_risk", percent=10)

    assert drafted["others_fall_to"] == "read_only"


@pytest.mark.parametrize(
    "dress", [str, lambda text: "\ufeff# 退款 🙂\r\n" + text.replace("\n", "\r\n")]
)
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x: [1]  # c", "x: [1]  # c\na: {b: new}"),
        ("x:\n  - 1\n\n# end\n", "x:\n  - 1\na: {b: new}\n\n# end\n"),
        ("x: |\n  text\n", "x: |\n  text\na: {b: new}\n"),
        ("a:\nx: 1\n", "a: {b: new}\nx: 1\n"),
        ("a:  # none yet\n", "a: {b: new}  # none yet\n"),
        ("a: {}\n", "a: {b: new}\n"),
        ("a: {c: 1,}\n", "a: {c: 1, b: new,}\n"),
        ("a:\n    c:\n# next\nx: 1\n", "a:\n    c:\n    b: new\n# next\nx: 1\n"),
        ("a:\n  b: 'old'  # why\n", "a:\n  b: new  # why\n"),
        ("x: &x {b: old}\na:\n  <<: *x\n", "x: &x {b: old}\na:\n  <<: *x\n  b: new\n"),
    ],
)
def test_a_value_is_set_in_every_style_of_yaml(before, after, dress):
    assert set_value(dress(before), ("a", "b"), "new") == dress(after)


def test_an_edit_that_would_reach_another_entry_is_refused():
    with pytest.raises(Conflict, match="by hand"):
        set_value("x: &x {b: old}\na: *x\n", ("a", "b"), "new")


def test_any_text_is_written_as_itself():
    texts = ["", "null", "No", "1e3", "007", "a: b", "#x", "*", "\n\x00\x85\u2028", "退款🙂", "a,b"]

    assert Document(flow({text: text for text in texts})).data == {text: text for text in texts}
