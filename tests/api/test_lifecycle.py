"""The life of an action, through a real server on each database."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.site import POLICY, wait_until

REFUND = {"order_id": "A1", "amount": 80}


def with_tool(definition):
    return POLICY.replace("tools:\n", f"tools:\n  {definition}\n", 1)


def types(client, action):
    events = client.all("/v1/traces", request_id=action["request_id"])
    return [event["type"].removeprefix("action.") for event in events]


def test_an_automatic_call_costs_two_requests(tenant):
    bot = tenant.client("agent:bot")

    action = bot.propose("add_tag", {"tag": "vip"}, claim=True)
    done = bot.report(action, result={"ok": True})

    assert (action.http, action["status"], action["execute"]) == (201, "running", True)
    assert (done["status"], done["result"], done["execute"]) == ("succeeded", {"ok": True}, False)
    assert types(bot, action) == ["proposed", "claimed", "reported"]


def test_a_refund_waits_for_a_person_and_runs_once(tenant):
    bot, sam = tenant.client("agent:bot"), tenant.client("user:sam")
    action = bot.propose("refund_order", REFUND, claim=True)
    assert (action["status"], action["execute"]) == ("pending", False)
    assert bot.claim(action)["code"] == "not_approved"
    assert [each["id"] for each in sam.all("/v1/approvals")] == [action["id"]]

    assert sam.vote(action)["status"] == "approved"
    won, lost = bot.claim(action), bot.claim(action)

    assert (won["execute"], bot.read(action)["execute"]) == (True, False)
    assert (lost.http, lost["code"], lost["action"]["claim_id"]) == (409, "already_claimed", None)
    assert sam.all("/v1/approvals") == []


def test_a_repeat_returns_the_stored_result(tenant):
    bot = tenant.client("agent:bot")
    call = {"request_id": "r", "idempotency_key": "k", "claim": True}
    first = bot.propose("add_tag", {"a": 1, "b": 50}, **call)
    bot.report(first, result="done")

    again = bot.propose("add_tag", {"b": 50.0, "a": 1}, **call)

    assert (again.http, again["id"], again["execute"]) == (200, first["id"], False)
    assert again["result"] == "done"
    assert bot.report(first, result="other")["result"] == "done"
    assert bot.report(first, "failed")["code"] == "already_reported"


@pytest.mark.parametrize(
    "change",
    [{"arguments": {"a": True}}, {"tool": "get_order"}, {"request_id": "s"}, {"on_behalf_of": "x"}],
)
def test_a_key_serves_one_call(sqlite_tenant, change):
    bot = sqlite_tenant.client("agent:bot")
    call = {"tool": "add_tag", "arguments": {"a": 1}, "request_id": "r", "idempotency_key": "k"}
    bot.post("/v1/actions", **call)

    answer = bot.post("/v1/actions", **call | change)

    assert (answer.http, answer["code"]) == (422, "idempotency_key_reused")


def test_a_claim_with_other_arguments_is_refused_and_traced(tenant):
    bot = tenant.client("agent:bot")
    action = bot.propose("add_tag", {})

    answer = bot.claim(action, arguments={"all": True})

    assert (answer.http, answer["code"]) == (409, "arguments_differ")
    assert bot.all("/v1/events", type="action.claim_refused")[0]["payload"] == {
        "arguments": {"all": True}
    }
    assert bot.claim(action)["execute"]


def test_a_resent_claim_wins_only_while_running_and_not_held(tenant):
    bot, sam = tenant.client("agent:bot"), tenant.client("user:sam")
    call = {"request_id": "r", "idempotency_key": "k", "claim": True, "claim_id": "attempt-1"}
    action = bot.propose("add_tag", {}, **call)

    assert bot.propose("add_tag", {}, **call)["execute"]
    assert not bot.propose("add_tag", {}, **call | {"claim_id": "attempt-2"})["execute"]
    hold = sam.post("/v1/holds", cap="stopped", reason="drill")
    assert bot.claim(action, claim_id="attempt-1")["code"] == "held"
    sam.delete(f"/v1/holds/{hold['id']}")
    assert bot.claim(action, claim_id="attempt-1")["execute"]
    bot.report(action)
    assert bot.claim(action, claim_id="attempt-1")["code"] == "already_claimed"


def test_an_edit_is_decided_again_and_both_revisions_are_kept(tenant):
    bot, sam, mei, omar = map(tenant.client, ["agent:bot", "user:sam", "user:mei", "user:omar"])
    call = {"request_id": "r", "idempotency_key": "k", "claim": True}
    action = bot.propose("refund_order", REFUND, **call)

    edited = sam.vote(action, arguments=REFUND | {"amount": 50_000})

    assert (edited["status"], edited["revision"]) == ("pending", 2)
    assert mei.vote(action)["code"] == "stale_revision"
    assert mei.vote(edited)["status"] == "pending"
    assert omar.vote(edited)["status"] == "approved"
    assert not bot.propose("refund_order", REFUND, **call)["execute"]
    assert bot.claim(action)["code"] == "arguments_differ"
    assert bot.claim(edited)["execute"]
    payloads = [event["payload"] for event in bot.all("/v1/traces", request_id="r")]
    assert [each["arguments"]["amount"] for each in payloads[:2]] == [80, 50_000]


@pytest.mark.parametrize(
    ("old", "new"),
    [("risk: medium", "risk: medium\n    quorum: 2"), ('"user:sam": [supervisor]', "")],
    ids=["quorum raised", "voter's role dropped"],
)
def test_a_tightened_policy_sends_an_approved_action_back(tenant, old, new):
    bot, sam, mei = map(tenant.client, ["agent:bot", "user:sam", "user:mei"])
    action = bot.propose("refund_order", REFUND)
    sam.vote(action)

    tenant.apply(POLICY.replace(old, new))
    answer = bot.claim(action)

    assert (answer["code"], answer["action"]["status"]) == ("not_approved", "pending")
    assert mei.vote(action)["status"] == "approved"
    assert bot.claim(action)["execute"]


def test_a_lost_outcome_is_unknown_until_a_late_report(tenant):
    tenant.apply(with_tool("pay: {risk: low, lease: 200ms}"))
    bot, sam = tenant.client("agent:bot"), tenant.client("user:sam")
    action = bot.propose("pay", {}, claim=True)

    [queued] = wait_until(lambda: sam.all("/v1/approvals"))

    assert queued["status"] == "unknown"
    assert bot.claim(action, claim_id=action["claim_id"])["code"] == "already_claimed"
    assert bot.act(action, "resolve", outcome="failed", comment="mine").http == 403
    assert sam.act(action, "resolve", outcome="failed", comment="not paid")["status"] == "failed"
    late = bot.report(action, result="paid")
    assert (late["status"], late["flagged"], late["result"]) == ("succeeded", True, "paid")


def test_a_wait_runs_out_and_a_later_vote_wakes_the_next(tenant):
    bot, sam = tenant.client("agent:bot"), tenant.client("user:sam")
    action = bot.propose("refund_order", REFUND)
    assert bot.read(action, wait=0.2)["status"] == "pending"

    with ThreadPoolExecutor() as threads:
        waits = [threads.submit(client.read, action, wait=60) for client in (bot, sam)]
        time.sleep(0.2)
        sam.vote(action)

        assert [wait.result(timeout=20)["status"] for wait in waits] == ["approved"] * 2


def test_a_wait_ends_at_the_deadline(tenant):
    tenant.apply(with_tool("wire: {risk: high, expires_after: 300ms}"))
    bot = tenant.client("agent:bot")

    assert bot.read(bot.propose("wire", {}), wait=60)["status"] == "expired"


def test_of_racing_decisions_one_wins(tenant):
    bot, sam, mei = map(tenant.client, ["agent:bot", "user:sam", "user:mei"])
    for number in range(10):
        action = bot.propose("refund_order", REFUND | {"order_id": f"A{number}"})

        with ThreadPoolExecutor() as threads:
            racers = [threads.submit(sam.vote, action), threads.submit(mei.vote, action, "reject")]
            cancel = threads.submit(bot.act, action, "cancel")
        approval, rejection, cancelled = (each.result().http for each in (*racers, cancel))

        # An approved action may still be cancelled.
        assert (approval, rejection, cancelled) in [
            (200, 409, 200),
            (409, 200, 409),
            (409, 409, 200),
        ]


def test_a_denial_tells_the_model_what_to_correct(sqlite_tenant):
    bot = sqlite_tenant.client("agent:bot")

    invented = bot.propose("refund_everything", {})
    malformed = bot.propose("refund_order", {"order_id": "A1", "amount": "80"})

    assert (invented.http, invented["status"]) == (201, "denied")
    assert "no such tool" in invented["message"]
    assert 'amount: "80" is not of type "number"' in malformed["message"]
    assert "80" not in str(bot.all("/v1/events")[1]["data"]["decision"])


def test_a_compensation_is_linked_to_what_it_undoes(tenant):
    bot, other = tenant.client("agent:bot"), tenant.client("agent:other")
    tagged = bot.propose("add_tag", {"tag": "vip"}, business_id="C7")

    undo = bot.propose("add_tag", {"tag": "-vip"}, compensates=tagged["id"])

    assert bot.read(tagged)["compensated_by"] == [undo["id"]]
    assert {e["action_id"] for e in bot.all("/v1/traces", business_id="C7")} == {
        tagged["id"],
        undo["id"],
    }
    assert other.propose("add_tag", {}, compensates=tagged["id"]).http == 422


def test_calls_in_a_batch_stand_or_fall_alone(tenant):
    bot = tenant.client("agent:bot")
    call = {"tool": "add_tag", "arguments": {}, "request_id": "r", "idempotency_key": "k"}

    answers = bot.post(
        "/v1/batch",
        calls=[
            {"path": "/v1/actions", "body": call},
            {"path": "/v1/actions", "body": call | {"surprise": 1}},
            {"path": "/v1/actions/act_none/cancel", "body": {}},
            {"path": "/v1/batch", "body": {}},
            {"path": "/v1/actions", "body": call},
        ],
    )["answers"]

    assert [answer["status"] for answer in answers] == [201, 422, 404, 404, 200]
