import pytest

from tests.support.given import approve, reject
from tests.support.site import POLICY

LARGE = {"order_id": "A1", "amount": 800}


def test_every_requirement_must_be_met_and_a_vote_counts_for_each(given):
    action = given.proposed("refund_order", LARGE)

    statuses = [given.when(action, approve(f"user:{by}")).status for by in ("sam", "mei", "omar")]

    assert statuses == ["pending", "pending", "approved"]
    assert given.types == ["voted", "approved"]


def test_one_rejection_rejects_even_from_someone_who_approved(given):
    action = given.when(given.proposed("close_account", {}), approve("user:mei"))

    action = given.when(action, reject("user:mei"))

    assert (action.status, given.types) == ("rejected", ["voted", "rejected"])
    assert given.refusal(action, approve()) == "not_pending"


@pytest.mark.parametrize(
    ("vote", "code"),
    [
        (approve("user:mei"), "already_voted"),
        (approve("user:audrey"), "not_an_approver"),
        (approve(revision=2), "stale_revision"),
        (reject(arguments=LARGE), "edit_with_rejection"),
        (approve(arguments=LARGE | {"order_id": "B2"}), "not_editable"),
        (approve(arguments=LARGE | {"extra": None}), "not_editable"),
        (approve(arguments={"amount": 5}), "not_editable"),
        (approve(arguments=LARGE | {"amount": -5}), "edit_denied"),
    ],
)
def test_a_refused_vote_records_nothing(given, vote, code):
    action = given.when(given.proposed("refund_order", LARGE), approve("user:mei"))

    assert (given.refusal(action, vote), given.types) == (code, [])


@pytest.mark.parametrize("name", ["mei", "MEI", "ｍｅｉ", " Mei ", "user:mei"])
def test_nobody_approves_their_own_request_in_any_spelling(given, name):
    action = given.proposed("unlock_account", {}, on_behalf_of=name)

    assert given.refusal(action, approve("user:mei")) == "own_request"


def test_a_tool_may_allow_self_approval(given):
    given.apply(POLICY.replace("{risk: high}", "{risk: high, self_approval: true}"))
    action = given.proposed("unlock_account", {}, on_behalf_of="mei")

    assert given.when(action, approve("user:mei"), given.claim(action)).status == "running"


def test_an_agent_never_votes_whatever_its_roles(given):
    given.apply(POLICY.replace('"agent:other": [support]', '"agent:other": [finance, admin]'))
    action = given.proposed("unlock_account", {})

    assert given.refusal(action, approve("agent:other")) == "not_a_person"


def test_an_edit_keeps_only_the_editors_vote_and_lowers_no_requirement(given):
    action = given.when(given.proposed("refund_order", LARGE), approve("user:mei"))

    action = given.when(action, approve("user:omar", arguments=LARGE | {"amount": 5}))

    assert (action.status, action.revision, given.types) == ("pending", 2, ["edited", "voted"])
    assert [vote.voter for vote in action.votes] == ["user:omar"]
    assert given.when(action, approve("user:mei", revision=2)).status == "approved"


def test_the_business_id_is_not_editable_even_if_listed(given):
    given.apply(POLICY.replace("editable: [amount]", "editable: [order_id]"))
    action = given.proposed("refund_order", LARGE)

    assert given.refusal(action, approve(arguments=LARGE | {"order_id": "B2"})) == "not_editable"


def test_a_suggestion_takes_votes_and_never_runs(given):
    given.apply(POLICY.replace("bot: {tier: low_risk}", ""))
    action = given.proposed("add_tag", {}, claim=True)

    action = given.when(action, approve())

    assert (action.status, action.voters) == ("suggested", ("user:sam",))
    assert given.refusal(action, given.claim(action)) == "not_approved"
