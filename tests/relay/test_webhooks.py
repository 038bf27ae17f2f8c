"""Webhooks, to receivers on loopback, checked with the Standard Webhooks library."""

import json
from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from foureyes.relay import posting, runner, webhooks
from foureyes.service.delivery import followers
from foureyes.service.delivery.webhooks import (
    WebhookInput,
    all_subscriptions,
    create_webhook,
    delete_webhook,
    rotate_webhook,
)
from projections.filters import Paging
from tests.support.site import wait_until


def seqs(posts):
    return [each.data["seq"] for each in posts]


def failures(desk, hook):
    return desk.ask(followers.failed_deliveries, hook["id"], Paging())["items"]


def test_the_standard_s_vector_passes(shared):
    vector = json.loads((shared / "vectors/standard-webhooks/sign.json").read_text())
    sent_at = datetime.fromtimestamp(vector["timestamp"], UTC)

    signed = webhooks.signed_headers(
        [vector["secret"]], vector["id"], sent_at, vector["payload"].encode()
    )

    assert signed == {
        "webhook-id": vector["id"],
        "webhook-timestamp": str(vector["timestamp"]),
        "webhook-signature": vector["signature"],
    }


def test_a_delivery_is_signed_and_carries_ids_and_status(desk, receiver):
    desk.propose()
    hook = desk.subscribe(f"{receiver.url}/in?team=a", "action.proposed", "action.approved")
    desk.start()

    action = desk.propose("refund_order", {"order_id": "订单/1", "amount": 80}, request_id="r")
    desk.vote(action)
    desk.caught_up()

    proposed, approved = (
        Webhook(hook["secret"]).verify(e.body, e.headers) for e in receiver.attempts
    )
    assert (proposed["type"], proposed["data"]["status"]) == ("action.proposed", "pending")
    assert approved["data"] == {
        "tenant": "default",
        "seq": desk.size - 1,
        "action_id": action["id"],
        "request_id": "r",
        "business_id": "订单/1",
        "tool": "refund_order",
        "actor": "user:sam",
        "status": "approved",
    }
    assert {each.path for each in receiver.attempts} == {"/in?team=a"}


def test_a_receiver_that_was_down_gets_everything_and_holds_up_no_other(desk, new_receiver):
    down, hung, healthy = new_receiver(), new_receiver(), new_receiver()
    hook, _, _ = (desk.subscribe(each.url, "step") for each in (down, hung, healthy))
    down.down()
    hung.open.clear()
    desk.start()

    written = desk.note(60, requests=3)
    wait_until(lambda: len(healthy.accepted) == 60 and failures(desk, hook))
    assert (hung.attempts, failures(desk, hook)[0]["status"]) == ([], "retrying")
    hung.open.set()
    desk.caught_up(2)
    desk.stop()
    desk.start()
    down.up()
    desk.soon(lambda: len(down.accepted) >= 60)

    for each in (down, healthy):
        assert sorted(seqs(each.accepted)) == written
        for request in ("r0", "r1", "r2"):
            of_request = seqs(p for p in each.accepted if p.data["request_id"] == request)
            assert of_request == sorted(of_request)
    wait_until(lambda: failures(desk, hook) == [])


def test_a_receiver_that_is_away_for_days_loses_nothing(sqlite_desk, receiver, monkeypatch):
    monkeypatch.setattr(webhooks, "ATTEMPTS_BEFORE_PASSING_ON", 2)
    monkeypatch.setattr(webhooks, "REFUSALS_BEFORE_GIVING_UP", 2)
    desk, receiver.answer = sqlite_desk, lambda _post: 503
    desk.subscribe(receiver.url, "step")
    written = desk.note(3)
    desk.start()

    desk.soon(lambda: len(receiver.attempts) > 15, seconds=86400)
    receiver.answer = lambda _post: 200

    desk.soon(lambda: sorted(seqs(receiver.accepted)) == written, seconds=3600)
    assert len({each.headers["webhook-id"] for each in receiver.attempts}) == 3


def test_a_refused_delivery_blocks_no_other_and_can_be_retried(desk, receiver, monkeypatch):
    monkeypatch.setattr(webhooks, "REFUSALS_BEFORE_GIVING_UP", 3)
    hook = desk.subscribe(receiver.url, "step")
    poison, *others = desk.note(4)
    receiver.answer = lambda post: 500 if post.data["seq"] == poison else 204
    desk.start()

    [failed] = desk.soon(lambda: [e for e in failures(desk, hook) if e["status"] == "given_up"])
    assert (failed["seq"], failed["attempts"], failed["next_attempt_at"]) == (poison, 3, None)
    assert failed["error"] == "The receiver answered 500."
    assert seqs(receiver.accepted) == others

    receiver.answer = lambda _post: 200
    assert desk.ask(followers.retry, hook["id"]) == 1
    wait_until(lambda: failures(desk, hook) == [])
    assert seqs(receiver.accepted) == [*others, poison]


def test_a_receiver_that_never_answers_is_a_failure(sqlite_desk, receiver, monkeypatch):
    monkeypatch.setattr(posting, "ANSWER_SECONDS", 0.2)
    hook = sqlite_desk.subscribe(receiver.url, "step")
    receiver.open.clear()
    sqlite_desk.note()
    sqlite_desk.start()

    assert "gave no answer" in wait_until(lambda: failures(sqlite_desk, hook))[0]["error"]


def test_no_redirect_is_followed_and_no_cookie_kept(sqlite_desk, new_receiver):
    desk, first, second = sqlite_desk, new_receiver(), new_receiver()
    first.answer, first.headers = lambda _post: 307, {"location": second.url, "set-cookie": "a=b"}
    hook = desk.subscribe(first.url, "step")
    desk.note(2)
    desk.start()
    desk.caught_up()

    assert "Redirects are not followed" in failures(desk, hook)[0]["error"]
    assert second.attempts == []
    assert len(first.attempts) >= 2
    assert not any("cookie" in each.headers for each in first.attempts)


def test_after_a_rotation_both_secrets_work_for_a_day(sqlite_desk, receiver):
    desk = sqlite_desk
    old = desk.subscribe(receiver.url, "step")
    new = desk.site.write(lambda t: rotate_webhook(t, desk.service.token_secret, old["id"]))
    desk.start()
    desk.note()
    desk.caught_up()
    desk.clock.skip(hours=25)
    desk.note()
    desk.caught_up()

    during, after = receiver.accepted
    for hook in (old, new):
        Webhook(hook["secret"]).verify(during.body, during.headers)
    sent_at = datetime.fromtimestamp(int(after.headers["webhook-timestamp"]), UTC)
    only = Webhook(new["secret"]).sign(after.headers["webhook-id"], sent_at, after.body)
    assert after.headers["webhook-signature"] == only
    with pytest.raises(WebhookVerificationError):
        Webhook(desk.subscribe(receiver.url, "step")["secret"]).verify(during.body, during.headers)


def test_a_webhook_hears_only_its_own_tenant(sqlite_desk, receiver):
    desk = sqlite_desk
    desk.site.for_tenant("acme").apply()
    desk.subscribe(receiver.url, "*")
    desk.start()

    desk.propose(tenant="acme")
    desk.note()
    desk.caught_up()

    assert [(e.data["tenant"], e.json["type"]) for e in receiver.attempts] == [("default", "step")]


def test_a_server_that_missed_a_deletion_sends_nothing(sqlite_desk, receiver, monkeypatch):
    desk = sqlite_desk
    hook = desk.subscribe(receiver.url, "step")
    outdated = [all_subscriptions(desk.service)]
    desk.note()
    desk.site.write(lambda t: delete_webhook(t, hook["id"]))
    monkeypatch.setattr(runner, "all_subscriptions", lambda _: outdated.pop() if outdated else [])

    desk.start()

    wait_until(lambda: desk.followers() == [])
    assert receiver.attempts == []


def test_an_admin_s_webhook_stops_when_its_prefix_is_withdrawn(sqlite_desk, receiver):
    desk, wanted = sqlite_desk, WebhookInput(url=receiver.url, types=["step"])
    secret = desk.service.token_secret
    desk.run("user:ada", lambda _: lambda t: create_webhook(t, secret, wanted, [receiver.url]))
    desk.note()

    desk.start()

    assert "FOUREYES_WEBHOOK_PREFIXES" in wait_until(lambda: desk.followers()[0]["error"])
    assert receiver.attempts == []
