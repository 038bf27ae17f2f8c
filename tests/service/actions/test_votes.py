import pytest

from tests.support.site import POLICY

LARGE = {"order_id": "A1", "amount": 800}


def test_every_requirement_must_be_met_and_a_vote_counts_for_each(desk):
    action = desk.propose("refund_order", LARGE)

    statuses = [desk.vote(action, by)["status"] for by in ("user:sam", "user:mei", "user:omar")]

    assert statuses == ["pending", "pending", "approved"]


def test_one_rejection_rejects(desk):
    action = desk.propose("close_account", {})
    desk.vote(action, "user:mei")

    assert desk.vote(action, "user:sam", "reject")["status"] == "rejected"


@pytest.mark.parametrize("name", ["mei", "MEI", "ｍｅｉ", " Mei ", "user:mei"])
def test_nobody_approves_their_own_request_in_any_spelling(desk, name):
    action = desk.propose("unlock_account", {}, on_behalf_of=name)

    assert desk.vote(action, "user:mei")["refused"] == "own_request"


def test_a_tool_may_allow_self_approval(desk):
    desk.site.apply(POLICY.replace("{risk: high}", "{risk: high, self_approval: true}"))
    action = desk.propose("unlock_account", {}, on_behalf_of="mei")

    assert desk.claim(desk.vote(action, "user:mei"))["execute"]


def test_an_agent_never_votes_whatever_its_roles(desk):
    desk.site.apply(POLICY.replace('"agent:other": [support]', '"agent:other": [finance, admin]'))

    assert desk.vote(desk.propose("unlock_account", {}), "agent:other")["refused"] == "not_a_person"


def test_an_edit_keeps_only_the_editors_vote_and_lowers_no_requirement(desk):
    action = desk.propose("refund_order", LARGE)
    desk.vote(action, "user:mei")

    edited = desk.vote(action, "user:omar", arguments=LARGE | {"amount": 5})

    assert (edited["status"], edited["revision"]) == ("pending", 2)
    assert [vote["voter"] for vote in edited["votes"]] == ["user:omar"]
    assert desk.vote(edited, "user:mei")["status"] == "approved"


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (LARGE | {"order_id": "B2"}, "not_editable"),
        (LARGE | {"extra": None}, "not_editable"),
        ({"amount": 5}, "not_editable"),
        (LARGE | {"amount": -5}, "edit_denied"),
    ],
)
def test_a_refused_edit_changes_nothing(desk, arguments, code):
    action = desk.propose("refund_order", LARGE)

    assert desk.vote(action, arguments=arguments)["refused"] == code
    assert desk.read(action) == action


def test_the_business_id_is_not_editable_even_if_listed(desk):
    desk.site.apply(POLICY.replace("editable: [amount]", "editable: [order_id]"))
    action = desk.propose("refund_order", LARGE)

    assert desk.vote(action, arguments=LARGE | {"order_id": "B2"})["refused"] == "not_editable"


def test_a_suggestion_takes_votes_and_never_runs(desk):
    desk.site.apply(POLICY.replace("bot: {tier: low_risk}", ""))
    action = desk.propose("add_tag", {}, claim=True)

    rated = desk.vote(action)

    assert (rated["status"], len(rated["votes"]), action["execute"]) == ("suggested", 1, False)
    assert desk.claim(action)["refused"] == "not_approved"


def test_a_claim_under_a_policy_that_dropped_the_tool_is_denied(desk):
    action = desk.propose("add_tag", {})
    desk.site.apply(POLICY.replace("  add_tag: {risk: low}\n", ""))

    assert desk.claim(action)["action"]["status"] == "denied"


def test_a_risk_raised_since_the_decision_needs_a_person(desk):
    action = desk.propose("add_tag", {})
    desk.site.apply(POLICY.replace("add_tag: {risk: low}", "add_tag: {risk: high}"))

    assert desk.claim(action)["action"]["status"] == "pending"
