"""The names that holds and webhooks take, and the pages of the admins' lists."""

from importlib import import_module

import pytest

from approvals.events import Event
from foureyes.errors import Invalid
from foureyes.service.actions.demotion import DEMOTION
from foureyes.service.delivery.webhooks import EVENT_TYPES, WebhookInput, create_webhook
from foureyes.service.inputs import HoldInput
from foureyes.service.rollout.holds import MAX_HOLDS, record_hold
from tests.support.site import POLICY


@pytest.mark.parametrize(
    "names", [{"agent": "agent:"}, {"agent": "*"}, {"tool": "add_tag "}, {"tool": "foureyes.erase"}]
)
def test_a_hold_that_could_never_stop_anything_is_refused(sqlite_tenant, names):
    sam = sqlite_tenant.client("user:sam")

    refused = sam.post("/v1/holds", cap="stopped", reason="drill", **names)

    assert (refused.http, refused["code"]) == (422, "nothing_to_hold")
    assert "leave it out to hold every" in refused["detail"]
    assert sam.all("/v1/holds") == []


@pytest.mark.parametrize(
    ("fields", "hint"),
    [
        ({"agent": "bott"}, "Did you mean 'bot'?"),
        ({"agent": "BOT"}, "Did you mean 'bot'?"),
        ({"agent": "bot", "tool": "add_tags"}, "Did you mean 'add_tag'?"),
    ],
)
def test_a_hold_on_an_unknown_name_is_placed_only_if_it_is_meant(sqlite_tenant, fields, hint):
    sam = sqlite_tenant.client("user:sam")

    refused = sam.post("/v1/holds", cap="stopped", reason="drill", **fields)
    placed = sam.post("/v1/holds", cap="stopped", reason="drill", ahead=True, **fields)

    assert (refused.http, refused["code"]) == (422, "nothing_to_hold") and hint in refused["detail"]
    assert placed.http == 201 and hint in placed["warning"]
    assert [each["warning"] for each in sam.all("/v1/holds")] == [placed["warning"]]


def test_a_cap_that_lowers_nothing_says_so(sqlite_tenant):
    placed = sqlite_tenant.client("user:sam").post("/v1/holds", cap="medium_risk", reason="drill")

    assert placed.http == 201 and "the highest tier" in placed["warning"]


def test_a_tool_is_stopped_before_the_policy_that_adds_it(tenant):
    sam, bot = tenant.client("user:sam"), tenant.client("agent:bot")
    placed = sam.post("/v1/holds", cap="stopped", reason="not yet", tool="get_orders", ahead=True)
    assert placed.http == 201

    tenant.apply(POLICY.replace("tools:\n", "tools:\n  get_orders: {risk: read}\n", 1))

    assert [each["code"] for each in bot.propose("get_orders", {})["reasons"]] == ["hold"]
    assert sam.all("/v1/holds")[0]["warning"] is None


def test_no_number_of_holds_keeps_a_stop_out(sqlite_tenant):
    sam, cap = sqlite_tenant.client("user:sam"), HoldInput(cap="supervised", reason="failing")
    sqlite_tenant.write(lambda t: [record_hold(t, cap, DEMOTION) for _ in range(MAX_HOLDS + 1)])

    answers = [
        sam.post("/v1/holds", cap="stopped", reason="drill", **names).http
        for names in ({"agent": "bot"}, {}, {}, {"agent": "nobody", "ahead": True})
    ]

    assert answers == [201, 201, 409, 409]


def test_an_agent_that_only_its_token_names_can_be_stopped(tenant):
    tenant.apply(POLICY.replace('"agent:other"', '"agent:*"'))
    sam, night = tenant.client("user:sam"), tenant.client("agent:night-shift")
    assert night.propose("get_order", {})["status"] == "approved"

    misspelt = sam.post("/v1/holds", cap="stopped", reason="drill", agent="nightshift")
    placed = sam.post("/v1/holds", cap="stopped", reason="drill", agent="agent:night-shift")

    assert "Did you mean 'night-shift'?" in misspelt["detail"]
    assert (placed.http, night.propose("get_order", {})["status"]) == (201, "denied")


def test_an_agent_can_be_held_after_its_token_is_revoked(sqlite_tenant):
    ada = sqlite_tenant.client("user:ada")
    sqlite_tenant.token("agent:gone")
    assert ada.delete(f"/v1/tokens/{ada.all('/v1/tokens')[-1]['id']}").http == 204

    assert ada.post("/v1/holds", cap="stopped", reason="drill", agent="gone")["warning"] is None


def test_every_list_route_takes_a_limit_and_a_cursor(sqlite_tenant):
    paths = sqlite_tenant.client("user:ada").get("/openapi.json")["paths"]
    lists = {
        path: {each["name"] for each in route.get("parameters", ())}
        for path, methods in paths.items()
        if (route := methods.get("get")) and "Page'" in str(route["responses"]["200"])
    }

    assert len(lists) > 12
    assert [path for path, names in lists.items() if not names >= {"limit", "cursor"}] == []


def test_small_pages_add_up_to_the_whole_list(sqlite_tenant):
    ada, secret = sqlite_tenant.client("user:ada"), sqlite_tenant.service.token_secret
    hook = WebhookInput(url=sqlite_tenant.servers[0].url, types=["action.lost"])
    for number in range(3):
        sqlite_tenant.token("user:sam")
        sqlite_tenant.write(lambda transaction: create_webhook(transaction, secret, hook, []))
        ada.post("/v1/holds", cap="supervised", reason="drill")
        ada.post("/v1/legal-holds", id=f"order-{9 - number}", reason="Case 4")
        ada.post("/v1/keys/rotate")

    for name in ("holds", "tokens", "legal-holds", "keys", "webhooks", "followers", "tools"):
        whole, paged = (
            [each.get("id") or each.get("name") or each["key"] for each in items]
            for items in (ada.get(f"/v1/{name}")["items"], ada.all(f"/v1/{name}", limit=2))
        )
        assert len(ada.get(f"/v1/{name}", limit=2)["items"]) == 2, name
        assert paged == whole and len(whole) > 2, name


def test_lifting_holds_while_paging_passes_over_none(sqlite_tenant):
    sam = sqlite_tenant.client("user:sam")
    placed = [sam.post("/v1/holds", cap="supervised", reason="drill")["id"] for _ in range(3)]

    first = sam.get("/v1/holds", limit=1)
    sam.delete(f"/v1/holds/{placed[0]}")

    assert [each["id"] for each in sam.all("/v1/holds", cursor=first["next_cursor"])] == placed[1:]


def test_a_webhook_on_a_misspelt_type_is_refused(sqlite_tenant):
    hook = WebhookInput(url=sqlite_tenant.servers[0].url, types=["hold.plaecd"])

    with pytest.raises(Invalid, match=r"Did you mean 'hold\.placed'"):
        sqlite_tenant.write(lambda transaction: create_webhook(transaction, b"", hook, []))


def test_a_webhook_may_name_every_type_of_event():
    import_module("foureyes.server")
    kinds = [Event]
    for kind in kinds:
        kinds += kind.__subclasses__()

    assert {getattr(kind, "TYPE", "") for kind in kinds} - {""} <= set(EVENT_TYPES)
