"""Facts that change between the proposal and the claim."""

import pytest

from tests.support.desk import codes

POLICY = """
tools:
  refund:
    risk: medium
    business_id: facts.order
    related_ids: [facts.owner]
    editable: [amount]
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


@pytest.mark.parametrize("cause", ["facts", "hold"])
def test_a_vote_from_before_the_return_to_review_is_stale(desk, cause):
    seen = send(desk)
    desk.vote(seen)
    if cause == "facts":
        desk.claim(seen, facts={"disputed": True})
    else:
        hold = desk.hold()
        desk.clock.skip(hours=25)
        desk.lift(hold)

    assert desk.vote(seen).get("refused") == "stale_revision"
    again = desk.read(seen)
    assert (again["status"], again["revision"], again["edited"]) == ("pending", 2, False)
    assert desk.claim(desk.vote(again))["execute"]


def test_an_edit_is_judged_on_the_newer_facts_too(desk):
    action = send(desk)
    send(desk, frozen=True)

    assert desk.vote(action, arguments={"amount": 600}).get("refused") == "edit_denied"


def test_an_editor_is_shown_a_reason_that_newer_facts_give_before_her_vote_counts(desk):
    action = send(desk)
    send(desk, disputed=True)

    assert desk.vote(action, arguments={"amount": 600}).get("refused") == "stale_revision"
    edited = desk.read(action)
    assert "disputed" in [reason["name"] for reason in edited["reasons"]]
    assert desk.claim(desk.vote(edited))["arguments"] == {"amount": 600}


def test_merged_facts_stay_within_the_limit(desk):
    send(desk, first="x" * 600_000)

    assert send(desk, second="x" * 600_000).get("refused") == "too_large"
    assert send(desk, first="y" * 600_000)["status"] == "pending"


def test_an_id_that_comes_with_newer_facts_finds_the_whole_action(desk):
    action = desk.vote(send(desk))

    assert desk.claim(action, facts={"owner": "bob"})["related_ids"] == ("bob",)
    assert desk.events(business_id="bob") == desk.events(action_id=action["id"])
