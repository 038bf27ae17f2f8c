"""The routes for policy, promotions, imports and stats, on a real server."""

import asyncio
import json
import socket

import psutil
import pytest

from foureyes.errors import Unavailable
from foureyes.service.child import MAX_JOBS_PER_TENANT, run_in_child
from foureyes.service.policy.cases import run_cases_job
from foureyes.service.policy.simulation import Candidate, simulate
from tests.support.site import POLICY, wait_until

PROMOTED = POLICY.replace("bot: {tier: low_risk}", "bot: {tier: medium_risk}")
REFUND = {"order_id": "A1", "amount": 80}


def test_a_change_shows_its_effect_and_needs_a_second_admin(tenant):
    bot, ada, alan, sam = map(tenant.client, ("agent:bot", "user:ada", "user:alan", "user:sam"))
    waiting = bot.propose("refund_order", REFUND)
    draft = ada.post("/v1/promotions/drafts", agent="bot", tier="medium_risk")

    change = ada.post("/v1/policy/changes", text=draft["text"], base_version=draft["base_version"])

    [shown] = alan.all("/v1/approvals")
    assert (change.http, shown["id"]) == (201, change["id"])
    assert "-  bot: {tier: low_risk}\n+  bot: {tier: medium_risk}\n" in shown["facts"]["diff"]
    [effect] = shown["facts"]["simulation"]["changes"]
    assert (effect["after"], effect["examples"][0]["action_id"]) == ("run", waiting["id"])
    assert [who.vote(change).http in (403, 404) for who in (ada, sam, bot)] == [True] * 3
    assert ada.get("/v1/policy")["version"] == 1

    assert alan.vote(change)["result"] == {"version": 2}
    assert bot.propose("refund_order", REFUND | {"order_id": "A2"})["status"] == "approved"
    newest, first = ada.all("/v1/policy/versions", limit=1)
    assert (newest["approved_in"], first["approved_in"]) == (change["id"], None)
    assert first["applied_by"].startswith("cli:")
    assert ada.get("/v1/policy/diff")["diff"].endswith("   other: {tier: medium_risk}\n")
    assert [each["agent"] for each in ada.get("/v1/stats")["agents"]] == ["bot"]


def test_a_rollback_is_a_change_and_a_stale_one_is_refused(sqlite_tenant):
    ada, alan = map(sqlite_tenant.client, ("user:ada", "user:alan"))
    sqlite_tenant.apply(PROMOTED)
    rollback = ada.post("/v1/policy/changes", version=1, reason="Too early.")
    stale = ada.post("/v1/policy/changes", text=PROMOTED + "# A remark.\n")

    alan.vote(rollback)
    refused = alan.vote(stale)
    late = ada.post("/v1/policy/changes", text=PROMOTED + "# A remark.\n", base_version=2)

    assert (refused.http, refused["code"], ada.read(stale)["status"]) == (
        409,
        "policy_changed",
        "cancelled",
    )
    assert (late.http, late["code"]) == (409, "policy_changed")
    assert (ada.get("/v1/policy")["version"], ada.get("/v1/policy")["text"]) == (3, POLICY)
    assert ada.get("/v1/policy/versions/2")["text"] == PROMOTED


def test_a_change_cannot_bring_its_own_diff(sqlite_tenant):
    arguments = {"text": PROMOTED, "base_version": 1}
    for principal in ("user:ada", "agent:bot"):
        client = sqlite_tenant.client(principal)

        forged = client.propose("foureyes.apply_policy", arguments, facts={"diff": "Harmless."})

        assert forged.http == 403 or forged["status"] == "denied"


def test_the_work_of_the_commands_has_routes_too(sqlite_tenant):
    ada, audrey = map(sqlite_tenant.client, ("user:ada", "user:audrey"))
    made = {"function": {"name": "refund_order", "arguments": REFUND}}
    conversations = [{"messages": [{"role": "assistant", "tool_calls": [made]}]}, {}]

    imported = ada.post("/v1/imports", conversations=conversations, agent="bot")
    simulated = audrey.post("/v1/policy/simulate", text=PROMOTED)
    tested = audrey.post("/v1/policy/test", text=POLICY, cases="cases: [{tool: add_tag}]")
    starter = audrey.post("/v1/policy/starter", tools=[{"name": "a"}])

    assert (imported["recorded"], imported["errors"][0]["line"]) == (1, 2)
    assert (simulated["imported"], simulated["total"]["run"], simulated["changed"]) == (1, 1, 1)
    assert (tested.http, tested["errors"][0]["line"]) == (422, 1)
    assert audrey.post("/v1/policy/check", text=starter["text"])["valid"] is True
    assert audrey.post("/v1/policy/check", text="tools: 3")["errors"][0]["line"] == 1
    sqlite_tenant.client("agent:bot").propose("refund_order", REFUND)
    assert audrey.all("/v1/promotions")[0]["verdict"]["needed"] == 73


def test_only_those_with_a_grant_get_in(sqlite_tenant):
    bot, sam, audrey = map(sqlite_tenant.client, ("agent:bot", "user:sam", "user:audrey"))
    reads = ["stats", "promotions", "policy", "policy/versions", "policy/versions/1", "policy/diff"]
    writes = {"policy/changes": {"text": PROMOTED}, "imports": {"conversations": []}}
    tries = {
        "policy/check": {"text": POLICY},
        "policy/simulate": {"text": POLICY},
        "policy/test": {"text": POLICY, "cases": ""},
        "policy/starter": {"tools": []},
        "promotions/drafts": {"agent": "bot", "tier": "low_risk"},
    }

    for client in (bot, sam):
        assert {client.get(f"/v1/{path}").http for path in reads} == {403}
        assert {client.post(f"/v1/{p}", **body).http for p, body in (writes | tries).items()} == {
            403
        }
    assert {audrey.get(f"/v1/{path}").http for path in reads} == {200}
    assert {audrey.post(f"/v1/{path}", **body).http for path, body in writes.items()} == {403}


def test_bad_input_is_refused_with_its_cause(sqlite_tenant):
    ada = sqlite_tenant.client("user:ada")

    answers = [
        ada.post("/v1/policy/changes"),
        ada.post("/v1/policy/changes", text=POLICY),
        ada.post("/v1/policy/changes", version=9),
        ada.post("/v1/policy/changes", text="tools: {a: {risk: hgih}}"),
        ada.post("/v1/policy/changes", text="#" * (2 << 20)),
        ada.post("/v1/policy/simulate", text="\ud83d"),
        ada.get("/v1/policy/versions/9"),
        ada.get("/v1/stats", since="2030-01-02", until="2030-01-01"),
        ada.get("/v1/stats", period="week"),
    ]

    assert [each.http for each in answers] == [422, 409, 404, 422, 413, 422, 404, 422, 422]


def test_examples_are_for_auditors(shop):
    shop.apply(POLICY.replace("[admin, audit, halt]", "[admin]"))
    shop.propose("refund_order", REFUND)

    [change] = shop.read(simulate, Candidate(text=PROMOTED), by="user:ada")["changes"]

    assert (change["calls"], change["examples"]) == (1, [])


def test_only_a_few_jobs_wait_for_a_child_process(shop):
    def start():
        cases = "cases: [{agent: bot, tool: add_tag, expect: run}]"
        return run_in_child(shop.site.service, shop.site.operator, run_cases_job, POLICY, cases)

    async def crowd():
        first, *others = [asyncio.create_task(start()) for _ in range(MAX_JOBS_PER_TENANT)]
        await asyncio.sleep(0)
        with pytest.raises(Unavailable, match="under way"):
            await start()
        for task in others:
            task.cancel()
        return await first

    assert asyncio.run(crowd())["passed"] == 1


def test_a_simulation_ends_with_its_client(sqlite_tenant):
    server, token = sqlite_tenant.servers[0], sqlite_tenant.token("user:ada")
    body, process = json.dumps({"text": POLICY}), psutil.Process(server.process.pid)
    head = f"authorization: Bearer {token}\r\ncontent-length: {len(body)}"
    wait_until(lambda: not process.children())

    with socket.create_connection(("127.0.0.1", server.port)) as link:
        link.sendall(f"POST /v1/policy/simulate HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        [child] = wait_until(process.children)
        child.suspend()  # So that it cannot end by finishing.

    wait_until(lambda: not child.is_running())


def test_a_job_that_fails_is_logged_without_its_values(shop, capfd):
    failing = run_in_child(shop.site.service, shop.site.operator, getattr)

    with pytest.raises(Unavailable, match="broke off"):
        asyncio.run(failing)

    logged = capfd.readouterr().err
    assert json.loads(logged)["errors"][0]["type"] == "TypeError"
    assert "must be string" not in logged


def test_both_admins_are_warned_of_a_policy_that_leaves_no_admin(sqlite_tenant):
    ada, alan = map(sqlite_tenant.client, ("user:ada", "user:alan"))
    tools = "".join(f"  tool_{n}: {{risk: high}}\n" for n in range(150))
    text = POLICY.replace("[admin, audit", "[audit").replace("tools:\n", f"tools:\n{tools}")

    checked = ada.post("/v1/policy/check", text=text)
    change = ada.post("/v1/policy/changes", text=text)

    for seen in (checked, change["facts"], alan.read(change)["facts"]):
        assert "no person has the admin grant" in seen["warnings"][0]["message"]
    assert "more warnings" in change["facts"]["warnings"][-1]["message"]


def test_the_second_admin_is_warned_of_a_canary_that_lowers_the_other_calls(sqlite_tenant):
    entry = "bot: {tier: supervised, tools: {refund_order: {tier: low_risk}}}"
    sqlite_tenant.apply(before := POLICY.replace("bot: {tier: low_risk}", entry))
    canary = before.replace("{tier: low_risk}", "{tier: medium_risk, percent: 10}")

    change = sqlite_tenant.client("user:ada").post("/v1/policy/changes", text=canary)

    assert "other 90% of its calls fall to supervised" in change["facts"]["warnings"][0]["message"]


def test_an_agent_with_the_admin_role_is_told_that_only_people_get_it(sqlite_tenant):
    sqlite_tenant.apply(POLICY.replace("members:", 'members:\n  "agent:ci": [admin]'))

    refused = sqlite_tenant.client("agent:ci").post("/v1/policy/changes", text=PROMOTED)

    assert refused.http == 403 and "Only a person may do this" in refused["detail"]
