"""No route lets one tenant, or one agent, read or change another's data."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import jwt
import pytest

from tests.support.site import POLICY, Client

BODIES = {
    "votes": {"decision": "approve", "revision": 1},
    "claim": {"arguments": {}},
    "result": {"claim_id": "x", "outcome": "failed"},
    "heartbeat": {"claim_id": "x"},
    "cancel": {},
    "resolve": {"outcome": "failed", "comment": "x"},
}
LISTS = ["/v1/actions", "/v1/approvals", "/v1/events"]


def note(name, request_id, **fields):
    return {"id": name, "type": "intent", "request_id": request_id, **fields}


def assert_cannot_reach(stranger, action):
    assert stranger.read(action).http == 404
    for verb, body in BODIES.items():
        answer = stranger.act(action, verb, **body)
        assert answer.http in (403, 404) and "action" not in answer, verb
    for path in [*LISTS, "/v1/traces"]:
        for key in ("request_id", "business_id"):
            assert stranger.all(path, **{key: action[key]}) == []
    assert not [item for path in LISTS for item in stranger.all(path) if action["id"] in str(item)]


def test_strangers_reach_nothing(tenant):
    bot, elsewhere = tenant.client("agent:bot"), tenant.for_tenant(f"{tenant.tenant}-2")
    elsewhere.apply()
    bot.post("/v1/events", events=[note("n", "r", business_id="C1")])
    action = bot.propose("unlock_account", {}, request_id="r", business_id="C1")

    for principal in ("agent:other", "user:raj"):
        assert_cannot_reach(tenant.client(principal), action)
    for principal in ("agent:bot", "user:sam", "user:ada"):
        assert_cannot_reach(elsewhere.client(principal), action)

    assert bot.read(action) == action


def test_keys_and_note_ids_belong_to_one_agent(tenant):
    bot, other = tenant.client("agent:bot"), tenant.client("agent:other")
    call = {"request_id": "r", "idempotency_key": "k"}

    first, second = (client.propose("get_order", {}, **call) for client in (bot, other))
    recorded = [client.post("/v1/events", events=[note("n", "r")]) for client in (bot, other, bot)]

    assert first["id"] != second["id"]
    assert [(each["recorded"], each["duplicates"]) for each in recorded] == [(1, 0), (1, 0), (0, 1)]


def test_an_approver_sees_what_they_may_approve_with_its_reads_and_notes(tenant):
    tenant.apply(POLICY.replace('approve: ["*"]', "approve: [unlock_*]"))
    bot, sam = tenant.client("agent:bot"), tenant.client("user:sam")
    for request_id, tools in [("r", ["unlock_account"]), ("s", ["unlockXaccount", "UNLOCK_x"])]:
        bot.post("/v1/events", events=[note(request_id, request_id)])
        for tool in ["get_order", "add_tag", *tools]:
            bot.propose(tool, {"about": request_id}, request_id=request_id)

    seen = [(event["request_id"], event["tool"]) for event in sam.all("/v1/events", limit=2)]

    assert seen == [("r", None), ("r", "get_order"), ("r", "unlock_account")]
    assert [each["tool"] for each in sam.all("/v1/actions")] == ["get_order", "unlock_account"]
    readable = [each["tool"] for each in bot.all("/v1/actions") if sam.read(each).http == 200]
    assert readable == ["get_order", "unlock_account"]


def test_an_auditor_sees_everything_and_changes_nothing(tenant):
    audrey, action = tenant.client("user:audrey"), tenant.client("agent:bot").propose("add_tag", {})

    assert audrey.read(action).http == 200
    assert {audrey.act(action, verb, **body).http for verb, body in BODIES.items()} == {403}
    assert audrey.post("/v1/holds", cap="stopped", reason="x").http == 403
    assert audrey.propose("add_tag", {}).http == 403


def test_one_person_with_two_tokens_has_one_vote(tenant):
    bot, first, second = map(tenant.client, ["agent:bot", "user:mei", "user:mei"])
    action = bot.propose("close_account", {}, on_behalf_of="raj")

    assert [bot.vote(action).http, tenant.client("user:raj").vote(action).http] == [403, 403]
    assert [first.vote(action).http, second.vote(action).http] == [200, 409]
    assert (bot.read(action)["status"], second.all("/v1/approvals")) == ("pending", [])


@pytest.mark.parametrize("flaw", ["none", "forged", "unsigned", "expired", "session"])
def test_only_a_live_api_token_is_admitted(sqlite_tenant, flaw):
    claims = jwt.decode(sqlite_tenant.token("agent:bot"), options={"verify_signature": False})
    token = {
        "none": "-",
        "forged": jwt.encode(claims, "k" * 32),
        "unsigned": jwt.encode(claims, None, "none"),
        "expired": sqlite_tenant.token("agent:bot", lifetime=timedelta(microseconds=1)),
        "session": sqlite_tenant.token("user:ada", kind="session"),
    }[flaw]
    client = Client(sqlite_tenant.servers[0].url, token)

    answers = [client.get("/v1/actions"), client.act({"id": "x"}, "cancel")]

    assert [(each.http, each.headers["www-authenticate"]) for each in answers] == [
        (401, "Bearer")
    ] * 2


def test_revoking_a_token_ends_its_wait(tenant):
    bot, ada = tenant.client("agent:bot"), tenant.client("user:ada")
    action = bot.propose("unlock_account", {})
    [token] = [each for each in ada.all("/v1/tokens") if each["principal"] == "agent:bot"]

    with ThreadPoolExecutor() as threads:
        wait = threads.submit(bot.read, action, wait=60)
        assert bot.read(action, wait=0.2).http == 200
        assert ada.delete(f"/v1/tokens/{token['id']}").http == 204

        assert wait.result(timeout=20)["code"] == "token_revoked"
    assert bot.propose("get_order", {})["code"] == "token_revoked"


def test_a_shared_request_id_shows_a_reviewer_no_other_customer(tenant):
    tenant.apply(POLICY.replace('approve: ["*"]', "approve: [unlock_account]"))
    bot = tenant.client("agent:bot")
    for user in ("ann", "bob"):
        bot.post("/v1/events", events=[note(user, "nightly", on_behalf_of=user)])
        bot.propose("get_order", {"order_id": user}, request_id="nightly", on_behalf_of=user)
    bot.propose("unlock_account", {}, request_id="nightly", on_behalf_of="ann")

    seen = tenant.client("user:sam").all("/v1/traces", request_id="nightly")

    assert [each["on_behalf_of"] for each in seen] == ["ann"] * 3
