"""The routes and commands with which webhooks and followers are managed."""

import json

import pytest
from standardwebhooks import Webhook

from tests.support.receiver import Receiver
from tests.support.site import POLICY, wait_until


@pytest.fixture(scope="module")
def server(new_site, dialect):
    site, receiver = new_site(dialect), Receiver()
    listed = f"{receiver.url}/listed/"
    site.serve(FOUREYES_WEBHOOK_PREFIXES=listed, FOUREYES_CALLBACK_PREFIXES=listed)
    yield site, receiver
    site.close()
    receiver.down()


@pytest.fixture
def listed(server, request):
    """A new tenant, and a receiver whose /listed/ the operator has allowed."""
    site, receiver = server
    receiver.attempts, receiver.answer = [], lambda _post: 200
    tenant = site.for_tenant(request.node.originalname[-60:].lstrip("_"))
    tenant.apply(
        POLICY.replace("roles:\n", "roles:\n  blind: {grants: [admin]}\n").replace(
            "members:\n", 'members:\n  "user:bea": [blind]\n'
        )
    )
    return tenant, receiver


def test_an_admin_subscribes_sees_failures_retries_replays_and_deletes(listed):
    tenant, receiver = listed
    ada, bot = tenant.client("user:ada"), tenant.client("agent:bot")
    receiver.answer = lambda _post: 400
    hook = ada.post("/v1/webhooks", url=f"{receiver.url}/listed/a")
    follower = f"/v1/followers/{hook['id']}"
    actions = [bot.propose("add_tag", {"tag": tag})["id"] for tag in "abc"]

    wait_until(lambda: len(ada.all(f"{follower}/failures")) == 3)
    failed = ada.all(f"{follower}/failures", limit=2)
    assert [(e["action_id"], e["error"]) for e in failed] == [
        (each, "The receiver answered 400.") for each in actions
    ]
    assert ada.all("/v1/webhooks") == [{k: v for k, v in hook.items() if k != "secret"}]

    rotated = ada.post(f"/v1/webhooks/{hook['id']}/rotate")
    assert ada.post(f"{follower}/retry") == {"deliveries": 3}
    receiver.answer = lambda _post: 200
    wait_until(lambda: ada.all(f"{follower}/failures") == [])
    assert ada.post(f"{follower}/replay", from_seq=10**30)["code"] == "bad_seq"
    assert ada.post(f"{follower}/replay", from_seq=failed[-1]["seq"]).http == 200
    last = wait_until(lambda: receiver.accepted[3:])[0]
    assert (
        Webhook(rotated["secret"]).verify(last.body, last.headers)["data"]["action_id"]
        == actions[-1]
    )

    assert ada.delete(f"/v1/webhooks/{hook['id']}").http == 204
    assert (ada.all("/v1/webhooks"), ada.get(f"{follower}/failures").http) == ([], 404)
    recorded = [e["type"] for e in ada.all("/v1/events", actor="user:ada")]
    assert sorted(recorded) == ["webhook.created", "webhook.deleted", "webhook.rotated"]


def test_only_an_admin_who_may_see_everything_manages_them(listed):
    tenant, receiver = listed
    url = f"{receiver.url}/listed/b"
    hook = tenant.client("user:ada").post("/v1/webhooks", url=url)["id"]
    stranger = tenant.for_tenant("elsewhere")
    stranger.apply()

    def answers(client):
        return [
            client.get("/v1/webhooks").http,
            client.get("/v1/followers").http,
            client.get(f"/v1/followers/{hook}/failures").http,
            client.post(f"/v1/followers/{hook}/retry").http,
            client.post(f"/v1/followers/{hook}/replay", from_seq=0).http,
            client.post(f"/v1/webhooks/{hook}/rotate").http,
            client.delete(f"/v1/followers/{hook}").http,
            client.delete(f"/v1/webhooks/{hook}").http,
        ]

    for name in ("agent:bot", "user:sam", "user:audrey", "user:bea"):
        assert tenant.client(name).post("/v1/webhooks", url=url).http == 403
    assert answers(tenant.client("agent:bot")) == answers(tenant.client("user:sam")) == [403] * 8
    assert answers(tenant.client("user:audrey")) == [200] * 3 + [403] * 5
    assert answers(stranger.client("user:ada")) == [200] * 2 + [404] * 6


def test_urls_and_types_are_checked(listed):
    tenant, receiver = listed
    ada, bot, good = (
        tenant.client("user:ada"),
        tenant.client("agent:bot"),
        f"{receiver.url}/listed/",
    )

    for url in (f"{receiver.url}/other", f"{good}../other", "", "not a url"):
        assert ada.post("/v1/webhooks", url=url)["code"] == "webhook_not_allowed"
        refused = bot.propose("unlock_account", {}, callback_url=url)
        assert (refused.http, refused["code"]) == (422, "callback_not_allowed")
    assert ada.post("/v1/webhooks", url=good, types=["action.aproved"])["code"] == "unknown_type"
    assert ada.post("/v1/webhooks", url=good, types=[]).http == 422
    made = [ada.post("/v1/webhooks", url=good, types=["step"]).http for _ in range(21)]
    assert made == [201] * 20 + [409]


def test_by_default_no_url_is_allowed_over_http(sqlite_tenant, receiver):
    hook = sqlite_tenant.client("user:ada").post("/v1/webhooks", url=receiver.url)
    action = sqlite_tenant.client("agent:bot").propose("add_tag", {}, callback_url=receiver.url)

    assert (hook.http, "FOUREYES_WEBHOOK_PREFIXES" in hook["detail"]) == (422, True)
    assert (action.http, "FOUREYES_CALLBACK_PREFIXES" in action["detail"]) == (422, True)


def test_the_commands_work_beside_a_running_server(sqlite_tenant, receiver):
    cli, receiver.answer = sqlite_tenant.cli, lambda _post: 404
    hook = json.loads(cli("webhook", "create", receiver.url, "--json").stdout)
    action = sqlite_tenant.client("agent:bot").propose("add_tag", {})
    ada = sqlite_tenant.client("user:ada")
    wait_until(lambda: ada.all(f"/v1/followers/{hook['id']}/failures"))

    assert cli("relay", "status").stdout.endswith("has failed deliveries\n")
    assert action["id"] in cli("relay", "failures", hook["id"]).stdout
    receiver.answer = lambda _post: 200
    [post] = wait_until(lambda: receiver.accepted, 60)
    Webhook(hook["secret"]).verify(post.body, post.headers)
    cli("webhook", "delete", hook["id"])
    assert "no such follower" in cli("relay", "retry", hook["id"], check=False).stderr
