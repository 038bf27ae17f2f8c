"""What the pages that decide show, and the refusal once that has changed. Over plain HTTP."""

from time import sleep

import pytest

from foureyes.service.oversight.neighbours import MAX_NEIGHBOURS
from tests.dashboard.people import hidden_fields, path, refund, words
from tests.support.site import POLICY

CHANGES = {
    "The user has written again": lambda site, action: site.client("agent:bot").post(
        "/v1/events",
        events=[{"id": "n", "type": "intent", "request_id": action["request_id"], "body": "STOP"}],
    ),
    "A possible duplicate has": lambda site, _: refund(site.client("agent:bot"), "a1"),
    "Its arguments have changed": lambda site, action: site.client("user:mei").vote(
        action, arguments={"order_id": "A1", "amount": 9000}
    ),
    "Its facts have changed": lambda site, action: site.client("agent:bot").claim(
        action, facts={"frozen": True}
    ),
    "A hold now keeps it from running": lambda site, _: site.client("user:sam").post(
        "/v1/holds", cap="stopped", reason="An incident."
    ),
}


@pytest.mark.parametrize("news", CHANGES)
def test_a_vote_an_edit_and_a_bulk_decision_are_refused_after_a_change(tenant, session, news):
    bot, omar = tenant.client("agent:bot"), session(tenant, "omar")
    action, beside = refund(bot, amount=800), refund(bot, "A2")
    edit = {"field.amount": "700"}
    forms = [
        (f"{path(action)}/votes", omar.get(path(action)), {"decision": "approve"}),
        (f"{path(action)}/edit", omar.get(path(action)), edit),
        (f"{path(action)}/votes", omar.send(action, "edit", **edit), {}),
        ("/several/votes", omar.choose("approve", beside, action), {}),
    ]

    CHANGES[news](tenant, action)

    for address, page, typed in forms:
        answer = omar.post(address, **hidden_fields(page) | typed)
        assert answer.status_code == 409 and news in words(answer)
    assert tenant.client("user:audrey").all("/v1/events", approver="omar") == []


def test_one_actions_stamp_decides_no_other(desk, bot, session):
    sam = session(desk, "sam")
    first, twin = (bot.propose("unlock_account", {}, on_behalf_of=each) for each in "ab")
    form = hidden_fields(sam.get(path(first))) | {"decision": "approve"}

    assert sam.post(f"{path(twin)}/votes", **form).status_code == 409
    assert sam.post(f"{path(first)}/votes", **form | {"shown": ""}).status_code == 409
    assert sam.post(f"{path(first)}/votes", **form).status_code == 303


def test_the_bulk_confirmation_shows_the_request_the_reason_the_facts_and_the_votes(
    desk, bot, session
):
    intent = {"id": "n", "type": "intent", "request_id": "r", "body": "My kettle is cracked."}
    bot.post("/v1/events", events=[intent])
    action = refund(bot, amount=800, request_id="r", facts={"paid": 812}, reason="It broke.")
    desk.client("user:mei").vote(action, comment="Seen the photo.")

    page = words(session(desk, "omar").choose("approve", action))

    for said in ("My kettle is cracked.", "It broke.", "paid 812", "large", "Seen the photo."):
        assert said in page


def test_another_agents_intent_is_her_request_only_if_it_names_her(desk, bot, session):
    intent = {"type": "intent", "request_id": "r"}
    guest = intent | {"id": "a", "body": "A guest's secret."}
    hers = intent | {"id": "b", "body": "Ann's kettle.", "on_behalf_of": "ann"}
    desk.client("agent:other").post("/v1/events", events=[guest, hers])

    page = words(session(desk, "sam").get(path(refund(bot, request_id="r", on_behalf_of="ann"))))

    assert "kettle" in page and "secret" not in page


def test_what_she_says_later_in_the_conversation_is_shown_before_a_vote(desk, bot, session):
    chat = {"conversation_id": "chat", "on_behalf_of": "ann"}
    sam, action = session(desk, "sam"), refund(bot, **chat)
    form = hidden_fields(sam.choose("approve", action))
    stop = {"id": "n", "type": "intent", "request_id": "next turn", "body": "STOP", **chat}
    bot.post("/v1/events", events=[stop])

    page = words(sam.post("/several/votes", **form))

    assert "STOP" in page and bot.read(action)["status"] == "pending"


def test_the_outcome_of_several_names_what_still_waits_and_what_was_refused(desk, bot, session):
    omar = session(desk, "omar")
    large, taken = refund(bot, "A1", 800), refund(bot, "A2", 80)
    form = hidden_fields(omar.choose("approve", large, taken))
    desk.client("user:mei").vote(taken, "reject", comment="No.")

    page = words(omar.post("/several/votes", **form))

    assert "refund_order A2 amount 80 Rejected Not recorded." in page
    assert "refund_order A1 amount 800 Pending It still waits for other votes. 1 of 2" in page


@pytest.mark.parametrize(
    ("reader", "shown"),
    [
        ("rules: [{name: big, when: 'args.amount > 1', then: review}]", "amount 900"),
        ("""rules: [{name: big, when: 'args["amount"] > 1', then: review}]""", "amount 900"),
        ("rules: [{name: big, when: 'args.to.fee > 1', then: review}]", "to.fee 35"),
        ("rules: [{name: new, when: 'facts.age < 9', then: review}]", "facts.age 3"),
        ("", "amount 900"),
    ],
)
def test_a_row_shows_what_rules_and_limits_read(desk, bot, session, reader, shown):
    limit = "limits: [{name: n, tools: [pay], per: tenant, sum: args.amount, max: 9, then: review}]"
    tool = f"tools:\n  pay:\n    risk: high\n    {reader}\n"
    desk.apply(POLICY.replace("tools:\n", tool, 1) + ("" if reader else limit))
    arguments = dict.fromkeys("abcde", "x") | {"amount": 900, "to": {"memo": "m" * 99, "fee": 35}}
    bot.propose("pay", arguments, facts={"age": 3})

    assert shown in words(session(desk, "sam").get("/"))


def test_whoever_has_approved_may_still_reject_what_waits(desk, bot, session):
    action, mei = refund(bot, amount=800), session(desk, "mei")
    mei.vote(action)
    assert "Reject…" in words(mei.get(path(action)))
    assert mei.vote(action).status_code == 409

    mei.vote(action, "reject", comment="The wrong order.")

    assert bot.read(action)["status"] == "rejected"
    assert "The wrong order." in bot.read(action)["message"]
    desk.cli("verify")


def test_only_those_whose_vote_would_count_can_still_vote(desk, bot, session):
    page = words(session(desk, "sam").get(path(refund(bot, amount=800))))

    assert "Can still vote mei, omar Your approval would not count" in page


def test_a_lowered_amount_says_why_it_still_needs_two_votes(desk, bot, session):
    action = refund(bot, amount=800)
    desk.client("user:mei").vote(action, arguments={"order_id": "A1", "amount": 400})

    page = words(session(desk, "omar").get(path(action)))

    assert "large applied earlier, and its votes are still needed" in page


def test_an_empty_list_does_not_say_that_nothing_waits_while_an_outcome_does(desk, bot, session):
    bot.report(bot.propose("add_tag", {}, claim=True), "unknown")

    page = words(session(desk, "sam").get("/"))

    assert "Nothing is waiting" not in page and "Resolve the unknown outcomes 1" in page


def test_a_duplicate_on_any_of_a_list_of_orders_is_shown_behind_many_retries(desk, bot, session):
    tool = "tools:\n  ship: {risk: high, business_id: args.orders}\n"
    desk.apply(POLICY.replace("tools:\n", tool, 1))
    first = bot.propose("ship", {"orders": [*(f"A{n}" for n in range(30)), "B"]})
    bot.propose("ship", {"orders": ["C", "b"]})
    retries = [bot.propose("ship", {"orders": ["C", "b"]}) for _ in range(MAX_NEIGHBOURS + 1)]
    assert {each["status"] for each in retries} == {"denied"}

    assert "Possible duplicate" in words(session(desk, "sam").get(path(first)))


def test_an_approval_under_a_hold_is_followed_back_to_the_queue(desk, bot, session):
    sam, lead = session(desk, "sam"), desk.client("user:sam")
    action = refund(bot, facts={"paid": 80})
    bot.claim(action, facts={"paid": 75})
    hold = lead.post("/v1/holds", cap="stopped", reason="An incident.")
    desk.apply(POLICY.replace("    editable:", "    expires_after: 1s\n    editable:"))
    sam.vote(action)
    page = words(sam.get(path(action)))
    assert "Approved On hold" in page and "Waiting for the agent" not in page
    assert "returns to the queue when the hold is lifted" in page

    sleep(1)
    assert "Its deadline has passed, so it returns" in words(sam.get(path(action)))
    desk.apply()
    lead.delete(f"/v1/holds/{hold['id']}")

    assert "Ran out under a hold" in words(sam.get("/"))
    page = words(sam.get(path(action)))
    assert "Deadline passed under a hold" in page and "Before After paid 80 75" in page
    sam.post("/preferences", language="zh-Hans")
    for said in ("管控期间超过截止时间", "事实已变更", "批准在管控期间到期"):
        assert said in words(sam.get(path(action)))
