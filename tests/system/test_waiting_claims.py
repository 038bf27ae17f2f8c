"""A claim that waits for the vote."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.dashboard.people import Session, hidden_fields
from tests.support.probes import answer_on, metric, start_request
from tests.support.site import wait_until


@pytest.fixture
def shop(new_tenant):
    tenant = new_tenant()
    tenant.bot = tenant.client("agent:bot", tenant.servers[0])
    return tenant


def waiting(shop, count):
    wait_until(lambda: metric(shop.servers[0], "waiting_requests") == count)


def waiting_claim(shop, action, **fields):
    body = json.dumps({"arguments": action["arguments"], "wait": 60} | fields).encode()
    path = f"/v1/actions/{action['id']}/claim"
    connection = start_request(
        shop.servers[0], "POST", path, shop.bot.token, f"content-length: {len(body)}"
    )
    connection.sendall(body)
    wait_until(lambda: metric(shop.servers[0], "waiting_requests"))
    return connection


def types(shop, action):
    return [each["type"] for each in shop.bot.all("/v1/traces", action_id=action["id"])]


@pytest.mark.parametrize("voted_on", [0, 1])
def test_it_wins_when_the_last_vote_comes_on_any_server(shop, voted_on):
    mei, omar = (shop.client(f"user:{name}", shop.servers[voted_on]) for name in ("mei", "omar"))
    action = shop.bot.propose("close_account", {"account": 1})

    with waiting_claim(shop, action) as claim:
        assert mei.vote(action)["status"] == "pending"
        omar.vote(action)
        status, won = answer_on(claim)

    assert (status, won["execute"], len(won["votes"])) == (200, True, 2)
    assert shop.bot.report(won)["status"] == "succeeded"


@pytest.mark.parametrize("way", ["API", "batch", "page", "page of several"])
def test_it_shares_the_commit_of_a_vote_however_that_is_cast(shop, way):
    action = shop.bot.propose("refund_order", {"order_id": "A", "amount": 5})
    sam, pages = shop.client("user:sam", shop.servers[0]), Session(shop, "sam")
    vote = {
        "path": f"/v1/actions/{action['id']}/votes",
        "body": {"decision": "approve", "revision": 1},
    }
    cast = {
        "API": lambda: sam.vote(action),
        "batch": lambda: sam.post("/v1/batch", calls=[vote]),
        "page": lambda: pages.vote(action),
        "page of several": lambda: pages.post(
            "/several/votes", **hidden_fields(pages.choose("approve", action))
        ),
    }

    with closing(pages.http), waiting_claim(shop, action) as claim:
        wait_until(lambda: metric(shop.servers[0], "waiting_writes") == 0)
        cast[way]()
        assert answer_on(claim)[1]["execute"]

    # The events of one commit have one time.
    times = {each["type"]: each["time"] for each in sam.all("/v1/traces", action_id=action["id"])}
    assert times["action.voted"] == times["action.claimed"] != times["action.proposed"]


def test_one_of_several_wins(shop):
    action, sam = shop.bot.propose("unlock_account", {}), shop.client("user:sam", shop.servers[0])

    with ThreadPoolExecutor(4) as pool:
        claims = [pool.submit(shop.bot.claim, action, wait=60) for _ in range(4)]
        waiting(shop, 4)
        sam.vote(action)

    answers = sorted((each.result().http, each.result().get("code", "")) for each in claims)
    assert answers == [(200, "")] + [(409, "already_claimed")] * 3


def test_it_loses_when_the_time_is_up_or_a_person_rejects(shop):
    action = shop.bot.propose("unlock_account", {})
    timed_out = shop.bot.claim(action, wait=0.05)
    with waiting_claim(shop, action) as claim:
        shop.client("user:sam").vote(action, "reject")
        status, rejected = answer_on(claim)

    assert (timed_out["code"], timed_out["action"]["status"]) == ("not_approved", "pending")
    assert (status, rejected["action"]["status"]) == (409, "rejected")


@pytest.mark.parametrize(("amount", "is_recorded"), [(800, False), (900, True)])
def test_an_edit_is_not_held_against_it_but_other_arguments_are(shop, amount, is_recorded):
    action = shop.bot.propose("refund_order", {"order_id": "A1", "amount": 800})
    mei, omar = shop.client("user:mei"), shop.client("user:omar")

    with waiting_claim(shop, action, arguments={"order_id": "A1", "amount": amount}) as claim:
        omar.vote(mei.vote(action, arguments={"order_id": "A1", "amount": 600}))
        status, lost = answer_on(claim)

    assert (status, lost["code"]) == (409, "arguments_differ")
    assert ("action.claim_refused" in types(shop, action)) == is_recorded
    assert shop.bot.claim(lost["action"])["execute"]


def test_a_hold_placed_during_the_wait_binds_it(shop):
    action, sam = shop.bot.propose("unlock_account", {}), shop.client("user:sam")

    with waiting_claim(shop, action) as claim:
        sam.post("/v1/holds", cap="stopped", reason="drill")
        sam.vote(action)
        status, lost = answer_on(claim)

    assert (status, lost["code"], lost["action"]["status"]) == (409, "held", "approved")


@pytest.mark.parametrize("size", [10, 500_000])
def test_nothing_is_claimed_for_a_caller_who_hung_up(shop, size):
    action = shop.bot.propose("unlock_account", {"why": "x" * size})

    waiting_claim(shop, action).close()
    shop.client("user:sam").vote(action)
    waiting(shop, 0)

    assert shop.bot.read(action)["status"] == "approved"


def test_only_its_owner_may_wait_and_not_in_a_batch(shop):
    action = shop.bot.propose("unlock_account", {})
    call = {"path": f"/v1/actions/{action['id']}/claim", "body": {"arguments": {}, "wait": 60}}

    [batched] = shop.bot.post("/v1/batch", calls=[call])["answers"]

    assert (batched["status"], "Send it alone" in batched["body"]["detail"]) == (422, True)
    assert shop.client("agent:other").claim(action, wait=60).http == 404
    assert shop.bot.claim(action, wait=61).http == 422
