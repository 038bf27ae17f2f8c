"""The reviewer sees where each argument and fact came from."""

import re

import pytest

from foureyes.service.privacy.erasure import ErasureInput, erase_now
from tests.dashboard.people import hidden_fields, path, words

POLICY = """
tools:
  get_order:
    risk: read
    mask: [result.phone]
    labels: &labels {shop: args.shop}
  note_order: {risk: high, editable: [memo], labels: *labels}
  refund_order:
    risk: high
    labels: *labels
    facts: {order: {from: get_order, where: result.order_id == args.order_id}}
roles:
  bot: {call: ["*"]}
  refunds: {approve: [refund_order, note_order]}
  east: {approve: ["*"], where: {shop: east}}
members: {"agent:*": [bot], "user:*": [bot], "user:mei": [refunds], "user:omar": [east]}
rollout: {bot: {tier: medium_risk}, other: {tier: medium_risk}}
"""
CHAT = {"conversation_id": "chat", "on_behalf_of": "raj"}
ORDER = {"order_id": "A1", "items": ["I7"], "total": 89.9, "phone": "13812345678"}


def say(bot, text, request_id):
    note = {"id": text, "type": "intent", "request_id": request_id, "body": {"text": text}}
    bot.post("/v1/events", events=[note | CHAT])


def look_up(bot, shop="east", **about):
    asked = {"order_id": "A1", "shop": shop}
    return bot.report(bot.propose("get_order", asked, claim=True, **CHAT | about), result=ORDER)


def links(page):
    return re.findall(r'class="badge origin read" href="([^"]*)"', page.text)


@pytest.fixture
def agent(tenant):
    tenant.apply(POLICY)
    bot = tenant.client("agent:bot")
    say(bot, "订单A1坏了", "turn-1")
    return bot


def test_each_value_says_where_it_came_from_with_no_configuration(tenant, agent, session):
    read, mei = look_up(agent), session(tenant, "mei")
    strangers = look_up(agent, on_behalf_of="kim", conversation_id="another")
    arguments = {"order_id": "A1", "lines": [{"item": "I7", "amount": 98.9}], "memo": "x"}
    action = agent.propose("note_order", arguments | {"shop": "east"}, **CHAT)
    say(agent, "Wait, 98.9 is wrong", "turn-3")
    tenant.client("user:mei").vote(action, arguments=action["arguments"] | {"memo": "Checked"})

    page = mei.get(path(action))

    shown = words(page)
    assert "order_id A1 Said by the user" in shown and "订单A1坏了" in shown
    assert "item I7 Read from get_order amount 98.9 From nowhere" in shown
    assert "memo Checked Entered by a reviewer" in shown
    assert "Written after this call was proposed Wait, 98.9 is wrong" in shown
    assert links(page) == [path(read)]
    assert [mei.get(path(each)).status_code for each in (read, strangers)] == [200, 404]


def test_a_fact_is_shown_masked_with_a_link_until_its_source_is_erased(tenant, agent, session):
    read, mei = look_up(agent, request_id="turn-2"), session(tenant, "mei")
    action = agent.propose("refund_order", {"order_id": "A1", "shop": "east"}, **CHAT)

    before = mei.get(path(action))
    erase_now(tenant.service, tenant.operator, ErasureInput(request_id="turn-2", reason="Asked"))
    after = words(mei.get(path(action)))

    assert links(before) == [path(read)] and "total 89.9" in words(before)
    assert "13812345678" not in before.text
    assert "Its result was erased" in after and "89.9" not in after
    assert "shop east Source not known" in after


def test_a_source_beyond_a_reviewers_reach_is_neither_named_nor_shown(tenant, agent, session):
    read, omar = look_up(agent, shop="west"), session(tenant, "omar")
    arguments = {"order_id": "A1", "item": "I7", "shop": "east"}

    page = omar.get(path(agent.propose("refund_order", arguments, **CHAT)))

    assert "item I7 Read from an earlier call" in words(page)
    assert read["id"] not in page.text and "89.9" not in page.text
    assert omar.get(path(read)).status_code == 404


def test_a_vote_is_refused_if_the_user_has_since_written_in_a_later_turn(tenant, agent, session):
    action, mei = agent.propose("note_order", {"shop": "east"}, **CHAT), session(tenant, "mei")
    form = hidden_fields(mei.get(path(action)))

    say(agent, "Stop", "turn-3")

    answer = mei.post(f"{path(action)}/votes", decision="approve", **form)
    assert "The user has written again" in words(answer)
    assert agent.read(action)["status"] == "pending"


def test_a_row_shows_what_a_rule_read_of_a_fact_masked_and_within_reach(tenant, agent, session):
    rule = (
        """    rules: [{name: large, when: 'order.total > 5 && order.phone != ""', then: review}]"""
    )
    tenant.apply(POLICY.replace("roles:", rule + "\nexpressions: {order: facts.order}\nroles:"))
    look_up(agent, shop="west", request_id="turn-2")
    agent.propose("refund_order", {"order_id": "A1", "shop": "east"}, **CHAT)

    everywhere, east = (words(session(tenant, name).get("/")) for name in ("mei", "omar"))

    assert "facts.order.total 89.9 facts.order.phone 138****5678" in everywhere
    assert "refund_order" in east and "89.9" not in east
