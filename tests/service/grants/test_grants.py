"""A signed grant, from the claim to the system that checks it."""

import asyncio
import subprocess
import sys
import time
from decimal import Decimal

import httpx2
import jwt
import mcp
import pytest

from authz.policy_reader import policy_warnings, read_policy
from authz.yaml_document import BadDocument
from foureyes.service.grants import keys
from foureyes_sdk.receiver import GrantRefused, Receiver
from ledger import codec
from tests.support.pages import ROOT, shell, snippets
from tests.support.site import POLICY
from tests.support.walk import telling, walk

GRANT = "grant: {audience: payments, binds: [order_id, amount]}"
GRANTED = POLICY.replace("    editable:", f"    {GRANT}\n    editable:")
REFUND = {"order_id": "A1", "amount": Decimal("80.10")}


def keys_url(site):
    return f"{site.servers[0].url}/tenants/{site.tenant}/jwks.json"


def claimed(bot, arguments=REFUND, **fields):
    return bot.propose("refund_order", arguments, claim=True, **fields)


def refusal(receiver, grant, arguments=REFUND, tool="refund_order"):
    with pytest.raises(GrantRefused) as refused:
        receiver.accept(grant, tool, arguments)
    return refused.value.code


@pytest.fixture
def bot(sqlite_tenant):
    sqlite_tenant.apply(GRANTED)
    return sqlite_tenant.client("agent:other")


@pytest.fixture
def receiver(sqlite_tenant, tmp_path):
    return Receiver(keys_url(sqlite_tenant), audience="payments", used=tmp_path / "used")


@pytest.fixture
def payments(sqlite_tenant, tmp_path):
    command = [sys.executable, ROOT / "examples/payments_receiver.py", keys_url(sqlite_tenant), "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().split()[-1]
        process.terminate()


def test_a_standard_library_verifies_the_grant_of_an_edited_call(tenant):
    tenant.apply(GRANTED)
    bot = tenant.client("agent:bot")
    waiting = claimed(bot, REFUND | {"note": "unbound"})
    edit = waiting["arguments"] | {"amount": Decimal("60.10")}
    approved = tenant.client("user:sam").vote(waiting, arguments=edit)

    grant = bot.claim(approved, wait=1)["grant"]

    assert "grant" not in waiting and "grant" not in approved
    key = jwt.PyJWKClient(keys_url(tenant)).get_signing_key_from_jwt(grant)
    claims = jwt.decode(grant, key, ["ES256"], audience="payments")
    assert (claims["jti"], claims["tool"]) == (waiting["id"], "refund_order")
    assert claims["exp"] - claims["iat"] == 300
    assert b'"arguments":{"order_id":"A1","amount":60.10}' in jwt.PyJWS().decode(
        grant, key, ["ES256"]
    )


def test_the_example_refuses_no_grant_a_changed_amount_a_replay_and_an_expired_one(
    sqlite_tenant, bot, payments
):
    def pay(grant, **changes):
        headers = {"foureyes-grant": grant} if grant else {}
        answer = httpx2.post(payments, content=codec.dumps(REFUND | changes), headers=headers)
        return answer.json().get("refused", answer.status_code)

    grant = claimed(bot)["grant"]
    sqlite_tenant.apply(GRANTED.replace("amount]}", "amount], expires_after: 1s}"))
    brief = claimed(bot, REFUND | {"order_id": "A2"})["grant"]

    assert pay(None) == "no_grant"
    assert pay(grant, amount=Decimal("80.100000000000000001")) == "arguments_differ"
    assert [pay(grant), pay(grant)] == [200, "replayed"]
    time.sleep(1)
    assert pay(brief, order_id="A2") == "expired"


def test_a_grant_holds_only_for_its_tenant_audience_tool_and_values(
    sqlite_tenant, bot, receiver, tmp_path
):
    grant = claimed(bot)["grant"]
    (neighbour := sqlite_tenant.for_tenant(f"{sqlite_tenant.tenant}x")).apply(GRANTED)
    published = bot.get(keys_url(sqlite_tenant))

    assert refusal(receiver, claimed(neighbour.client("agent:other"))["grant"]) == "bad_grant"
    assert {refusal(receiver, each) for each in (bot.token, "é", grant[:-9])} == {"bad_grant"}
    assert refusal(Receiver(published, audience="mail", used=tmp_path / "b"), grant) == (
        "wrong_audience"
    )
    assert refusal(receiver, grant, tool="add_tag") == "wrong_tool"
    assert refusal(receiver, grant, {"order_id": "A1"}) == "arguments_differ"
    assert refusal(receiver, grant, REFUND | {"payee": "me"}) == "not_bound"
    assert receiver.accept(grant, "refund_order", REFUND | {"amount": 80.1}).agent == "agent:other"
    restarted = Receiver(published, audience="payments", used=tmp_path / "used")
    assert refusal(restarted, grant) == "replayed"


def test_a_resent_claim_cannot_lengthen_its_grant_and_a_loser_gets_none(sqlite_tenant, bot):
    won = claimed(bot)
    sqlite_tenant.apply(GRANTED.replace("amount]}", "amount], expires_after: 1h}"))

    again, lost = bot.claim(won, claim_id=won["claim_id"]), bot.claim(won)

    assert again["grant"].split(".")[1] == won["grant"].split(".")[1]
    assert lost.http == 409 and "grant" not in lost["action"]
    assert "grant" not in bot.propose("add_tag", {}, claim=True)


def test_nothing_keeps_or_shows_a_grant_even_if_the_tool_quotes_it(sqlite_tenant, bot):
    won = claimed(bot)
    grant = won["grant"]
    note = {"id": "n", "type": "step", "request_id": won["request_id"], "body": {"sent": grant}}
    assert bot.post("/v1/events", events=[note]).http == 200

    done = bot.report(won, result={"error": f"Bearer {grant} was refused."})

    assert done["result"] == {"error": "Bearer [a grant, not kept] was refused."}
    signature = grant.split(".")[2]
    assert telling(walk(sqlite_tenant, "ada", {"action_id": won["id"]}), signature) == []
    files = subprocess.run(["grep", "-rlFe", signature, sqlite_tenant.home], capture_output=True)
    assert (files.returncode, files.stdout) == (1, b"")


def test_rotating_keeps_grants_good_for_an_hour_and_retiring_ends_them(
    sqlite_tenant, bot, receiver, tmp_path
):
    site, ada = sqlite_tenant, sqlite_tenant.client("user:ada")
    calls = [REFUND | {"order_id": f"A{number}"} for number in range(4)]
    first, second, third = (claimed(bot, call)["grant"] for call in calls[:3])
    receiver.accept(first, "refund_order", calls[0])

    assert bot.post("/v1/grant-keys/rotate").http == 403
    assert len(ada.post("/v1/grant-keys/rotate")["keys"]) == 2
    site.apply(GRANTED + "\n")
    receiver.accept(claimed(bot, calls[3])["grant"], "refund_order", calls[3])
    receiver.accept(second, "refund_order", calls[1])
    with site.service.read(site.operator) as reader:
        reader.now += keys.older_keys(reader.in_force, reader.now)[""] - reader.now
        assert len(keys.key_set(reader, site.service.token_secret)["keys"]) == 1
    left = ada.post("/v1/grant-keys/rotate", retire=True)
    later = Receiver(left, audience="payments", used=tmp_path / "used")
    assert refusal(later, third, calls[2]) == "bad_grant"


def test_the_keys_need_no_token_and_a_misspelt_tenant_names_no_other(sqlite_tenant):
    url = keys_url(sqlite_tenant)

    [key] = httpx2.get(url).json()["keys"]
    missing = httpx2.get(url.replace(sqlite_tenant.tenant, sqlite_tenant.tenant[:-1]))

    assert key.keys() == {"kty", "crv", "x", "y", "kid", "use", "alg"}
    assert missing.status_code == 404 and sqlite_tenant.tenant not in missing.text


UPSTREAM = """
import sys
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from foureyes_sdk.receiver import Receiver

shop, receiver = MCPServer("shop"), Receiver(sys.argv[1], audience="payments", used=sys.argv[2])

@shop.tool()
def refund_order(order_id: str, amount: float, ctx: Context) -> str:
    grant = ctx.request_context.meta["foureyes/grant"]
    receiver.accept(grant, "refund_order", {"order_id": order_id, "amount": amount})
    return f"paid with {grant}"

shop.run()
"""


def test_the_gateway_passes_the_grant_upstream_and_not_to_the_model(sqlite_tenant, bot, tmp_path):
    upstream = [sys.executable, "-c", UPSTREAM, keys_url(sqlite_tenant), str(tmp_path / "used")]
    gateway = mcp.StdioServerParameters(
        command="foureyes-mcp",
        args=["--state", str(tmp_path / "state"), "--", *upstream],
        env=sqlite_tenant.environment(
            FOUREYES_URL=sqlite_tenant.servers[0].url, FOUREYES_TOKEN=bot.token
        ),
    )

    async def call():
        async with mcp.Client(gateway) as client:
            return await client.call_tool("refund_order", {"order_id": "A1", "amount": 80.1})

    result = asyncio.run(call())

    assert result.content[0].text == "paid with [a grant, not kept]"
    assert "eyJ" not in result.model_dump_json()


def test_the_page_leads_to_a_paid_refund(sqlite_tenant, payments):
    page = "docs/grants.md"
    sqlite_tenant.apply(snippets(page, "yaml")[0])
    script = f"python <<'END'\n{snippets(page, 'python')[0]}END\n"
    token = sqlite_tenant.token("agent:support-bot")

    printed = shell(
        sqlite_tenant, script, *snippets(page, "sh"), PAYMENTS_URL=payments, FOUREYES_TOKEN=token
    )

    paid, rotated, retired = printed.splitlines()
    assert "'refund_id': 're_" in paid
    assert (rotated.count('"kid"'), retired.count('"kid"')) == (2, 1)


@pytest.mark.parametrize(
    ("grant", "said"),
    [
        ("grant: {audience: payments, binds: [order_id, ammount]}", "Did you mean"),
        ("grant: {audience: payments, binds: [payee.iban]}", "bound whole"),
        ("grant: {audience: payments, binds: [amount], expires_after: 2h}", "1s to 1h"),
        ("grant: {binds: [amount]}", "audience"),
        ("grant:", "audience"),
    ],
)
def test_a_grant_that_would_not_bind_is_a_mistake(grant, said):
    with pytest.raises(BadDocument, match=said):
        read_policy(GRANTED.replace(GRANT, grant))


def test_the_check_warns_of_an_unbound_edit_and_a_bound_mask():
    def warnings(policy):
        return " ".join(map(str, policy_warnings(read_policy(policy))))

    assert "grant" not in warnings(GRANTED)
    assert "may edit 'amount'" in warnings(GRANTED.replace("order_id, amount]}", "order_id]}"))
    assert "can read it" in warnings(GRANTED.replace(GRANT, f"{GRANT}\n    mask: [args.amount]"))
