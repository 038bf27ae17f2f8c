"""Facts that change between the proposal and the claim."""

import pytest

from tests.support.desk import codes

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
def desk(desk):
    desk.site.apply(POLICY)
    return desk


def send(desk, claim=False, **facts):
    call = {"request_id": "r", "idempotency_key": "k", "claim": claim}
    return desk.propose("refund", {"amount": 800}, facts=FACTS | facts, **call)


@pytest.mark.parametrize("changed", [{"frozen": True}, {"fee": 101}])
def test_a_rerun_is_judged_on_its_new_facts(desk, changed):
    desk.vote(send(desk))

    again = send(desk, claim=True, **changed)

    assert (again["status"], again["execute"], again["facts"]) == ("denied", False, FACTS | changed)


def test_facts_that_a_rerun_stated_bind_a_claim_that_states_none(desk):
    action = send(desk)
    send(desk, frozen=True)
    desk.vote(desk.read(action))

    assert desk.claim(action)["action"]["status"] == "denied"


def test_new_facts_loosen_nothing(desk):
    call = {"request_id": "r", "idempotency_key": "k", "claim": True}
    desk.propose("refund", {"amount": 5}, facts=FACTS | {"disputed": True}, **call)

    assert codes(desk.propose("refund", {"amount": 5}, facts=FACTS, **call)) == ["pending", "rule"]


def test_facts_that_name_another_order_claim_nothing(desk):
    action = desk.vote(send(desk))

    assert desk.claim(action, facts={"order": "B"})["refused"] == "facts_differ"
    assert send(desk, claim=True, order="B")["differing"] == ["business_id"]
    assert desk.read(action)["status"] == "approved"
