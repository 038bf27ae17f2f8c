"""Facts that change between the proposal and the claim."""

import pytest

from approvals.commands import Restate
from tests.support.given import Given, approve, codes

POLICY = """
tools:
  refund:
    risk: medium
    business_id: facts.order
    rules:
      - {name: frozen, when: facts.frozen, then: deny}
      - {name: disputed, when: has(facts.disputed), then: review}
      - {name: large, when: args.amount > 500, then: review}
limits: [{name: fees, tools: [refund], sum: facts.fee, per: tenant, max: 100, then: deny}]
roles: {caller: {call: ["*"]}, approver: {approve: ["*"]}}
members: {"agent:*": [caller], "user:sam": [approver]}
rollout: {bot: {tier: medium_risk}}
"""
FACTS = {"order": "A", "frozen": False, "fee": 1}


@pytest.fixture
def given():
    return Given(POLICY)


@pytest.fixture
def approved(given):
    return given.when(given.proposed("refund", {"amount": 800}, facts=FACTS), approve())


@pytest.mark.parametrize(("newer", "code"), [({"frozen": True}, "rule"), ({"fee": 101}, "limit")])
def test_a_claim_is_judged_on_its_newer_facts(given, approved, newer, code):
    assert given.refusal(approved, given.claim(approved, newer)) == "not_approved"

    assert given.types == ["facts_changed", "reassessed"]
    assert codes(given.current(approved)) == ["denied", "rule", code]


def test_restated_facts_bind_a_claim_that_states_none(given, approved):
    given.when(approved, Restate({"frozen": True}))

    given.refusal(approved, given.claim(approved))

    assert given.current(approved).status == "denied"


def test_a_reason_that_no_voter_saw_needs_new_votes(given, approved):
    claim = given.claim(approved, {"disputed": True})

    given.refusal(approved, claim)

    back = given.current(approved)
    assert (codes(back), back.votes) == (["pending", "rule", "rule"], ())
    assert given.when(back, approve(revision=2), claim).status == "running"


def test_newer_facts_loosen_nothing(given):
    action = given.proposed("refund", {"amount": 5}, facts=FACTS | {"fee": 60})

    given.when(action, given.claim(action, {"fee": 1}))

    other = given.proposed("refund", {"amount": 6}, facts=FACTS | {"order": "B", "fee": 41})
    assert codes(other) == ["denied", "limit"]


@pytest.mark.parametrize(
    ("newer", "types"), [(FACTS, ["claimed"]), ({"seen": "later"}, ["facts_changed", "claimed"])]
)
def test_facts_that_change_no_reason_cost_no_approval(given, approved, newer, types):
    given.when(approved, given.claim(approved, newer))

    assert given.types == types


def test_facts_that_name_another_order_claim_nothing(given, approved):
    claim = given.claim(approved, {"order": "B"})

    assert (given.refusal(approved, claim), given.types) == ("facts_differ", [])
