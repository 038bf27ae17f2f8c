"""foureyes-mcp as a process, between the official client and a real MCP server."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client
from mcp.types.version import LATEST_HANDSHAKE_VERSION, LATEST_MODERN_VERSION

from tests.sdk.desk import eventually
from tests.sdk.runtimes import bank

ROOT = Path(__file__).parents[2]
SHOP = [sys.executable, "-m", "tests.sdk.runtimes.shop"]
GATEWAY = str(Path(sys.executable).with_name("foureyes-mcp"))
SECRET = "a-secret-for-this-test"


class Gateway:
    def __init__(self, environment, state):
        self.environment = environment | {"FOUREYES_MCP_TOKEN": SECRET, "SHOP_KEY": "shop-key"}
        self.options = ["--state", str(state), "--hold", "0.1"]

    def over_stdio(self, *options, mode="auto"):
        arguments = [*self.options, *options, "--", *SHOP]
        server = mcp.StdioServerParameters(
            command=GATEWAY, args=arguments, env=self.environment, cwd=ROOT
        )
        return mcp.Client(server, mode=mode)

    @contextmanager
    def listening(self, *options):
        command = [GATEWAY, *self.options, "--port", "0", *options]
        with subprocess.Popen(
            command, env=self.environment, cwd=ROOT, stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                yield process.stderr.readline().split()[-1]
            finally:
                process.terminate()
            self.log = process.stderr.read()
        assert process.returncode == 0


@asynccontextmanager
async def over_http(url, mode):
    headers = {"authorization": f"Bearer {SECRET}"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False) as http,
        mcp.Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client


@pytest.fixture
def gateway(agent_env, tmp_path):
    return Gateway(agent_env, tmp_path / "state.sqlite")


@pytest.fixture
def shop_url(agent_env):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [*SHOP, str(listener.fileno()), "shop-key"]
        with subprocess.Popen(
            command, env=agent_env, cwd=ROOT, pass_fds=[listener.fileno()]
        ) as shop:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            shop.kill()


def refund(client, order_id, amount, **options):
    return client.call_tool("refund_order", {"order_id": order_id, "amount": amount}, **options)


async def about(client):
    return (await client.call_tool("get_order")).structured_content


def status(result):
    return result.meta["foureyes/status"]


def action_id(result):
    return result.meta["foureyes/action_id"]


def text(result):
    return "\n".join(block.text for block in result.content)


async def check_the_basics(client, version, desk, order_id):
    assert (client.protocol_version, client.instructions) == (version, "Be kind.")
    listed = {tool.name for tool in (await client.list_tools()).tools}
    assert listed == {"refund_order", "get_order", "echo", "door"}
    for name in ("close_account", "invented"):
        refused = await client.call_tool(name)
        assert (refused.is_error, status(refused)) == (True, "denied")

    waiting = await refund(client, order_id, 800)
    assert (waiting.is_error, status(waiting)) == (True, "pending")
    assert "exactly the same arguments" in text(waiting)
    desk.approve(action_id(waiting))
    paid = await refund(client, order_id, 800)

    assert (paid.is_error, action_id(paid)) == (False, action_id(waiting))
    assert paid.structured_content == {"refund_id": f"refund-{order_id}", "paid": 800}


PROTOCOLS = {"auto": LATEST_MODERN_VERSION, "legacy": LATEST_HANDSHAKE_VERSION}


@pytest.mark.parametrize("mode", PROTOCOLS)
def test_stdio_in_both_protocols(gateway, desk, rid, mode):
    async def run():
        async with gateway.over_stdio(mode=mode) as client:
            await check_the_basics(client, PROTOCOLS[mode], desk, rid)
            progress = []

            async def note(done, total, message):
                progress.append((done, total))

            result = await client.call_tool("get_order", progress_callback=note)
            assert result.structured_content["action_id"] == action_id(result)
            assert result.structured_content["settings"] == ["BANK_FILE"]
            assert progress == [(1, 2)]

    asyncio.run(run())
    assert bank.payments() == [(rid, 800)]


def test_http_on_both_sides_in_both_protocols(gateway, shop_url, desk, rid):
    async def run(url, mode):
        async with over_http(url, mode) as client:
            await check_the_basics(client, PROTOCOLS[mode], desk, rid + mode)

    with gateway.listening("--url", shop_url, "--header", "X-Api-Key: $SHOP_KEY") as url:
        assert url.startswith("http://127.0.0.1:")
        for token in ("", " wrong", f" {gateway.environment['FOUREYES_TOKEN']}"):
            headers = {"authorization": f"Bearer{token}"}
            assert httpx2.post(url, json={}, headers=headers, trust_env=False).status_code == 401
        for mode in PROTOCOLS:
            asyncio.run(run(url, mode))

    assert bank.payments() == [(rid + mode, 800) for mode in PROTOCOLS]


def test_three_refunds_through_two_kills_and_two_repeats(gateway, desk, rid):
    async def three(client):
        return await asyncio.gather(*(refund(client, rid + order, 800) for order in "abc"))

    async def run():
        async with gateway.over_stdio() as client:
            a, b, c = map(action_id, await three(client))
            os.kill((await about(client))["gateway_pid"], signal.SIGKILL)
        desk.approve(c, amount=300)
        desk.reject(b)
        desk.approve(a)

        async with gateway.over_stdio() as client:
            for _ in range(2):
                results = await three(client)
                assert list(map(action_id, results)) == [a, b, c]
                assert list(map(status, results)) == ["succeeded", "rejected", "succeeded"]
                assert '"amount":300' in text(results[2])
                assert bank.payments() == [(rid + "a", 800), (rid + "c", 300)]
            assert "did not run again" in text(results[0])

            pids = await about(client)
            paying = asyncio.create_task(refund(client, rid + "d", 16))
            await asyncio.to_thread(eventually, lambda: len(bank.payments()) == 3)
            os.kill(pids["gateway_pid"], signal.SIGKILL)
            os.kill(pids["pid"], signal.SIGKILL)
            with pytest.raises(mcp.MCPError):
                await paying

        async with gateway.over_stdio("--hold", "10") as client:
            assert status(await refund(client, rid + "d", 16)) == "unknown"

    asyncio.run(run())
    assert len(bank.payments()) == 3


def test_repeats_timeouts_errors_and_a_crashed_upstream(gateway, desk, rid):
    async def identical_calls_that_were_answered_are_new_actions(client):
        for name, arguments in [("get_order", {}), ("echo", {"order_id": rid})]:
            first, second = [await client.call_tool(name, arguments) for _ in range(2)]
            assert action_id(first) != action_id(second)
        assert status(await refund(client, rid + "a", 80)) == "succeeded"
        assert status(await refund(client, rid + "a", 80)) == "pending"

    async def a_host_that_gives_up_collects_the_result_later(client):
        with pytest.raises(mcp.RequestTimeoutError):
            await refund(client, rid + "b", 15, read_timeout_seconds=0.3)
        await asyncio.sleep(0.6)
        assert (await refund(client, rid + "b", 15)).structured_content["paid"] == 15

    async def an_error_result_is_not_tried_again(client):
        first, second = [await refund(client, rid + "c", 13) for _ in range(2)]
        assert (first.is_error, status(first)) == (True, "unknown")
        assert action_id(second) == action_id(first)

    async def an_approval_outlives_the_upstream(client):
        desk.approve(action_id(await refund(client, rid + "d", 800)))
        os.kill((await about(client))["pid"], signal.SIGKILL)
        await asyncio.sleep(1)
        assert status(await refund(client, rid + "d", 800)) == "succeeded"

    async def the_host_may_name_the_request(client):
        meta = {"foureyes/request_id": rid, "foureyes/intent": "Hi", "foureyes/on_behalf_of": "x"}
        await client.call_tool("get_order", meta=meta)
        assert [action["on_behalf_of"] for action in desk.actions(rid)] == ["raj"]
        assert len(desk.notes(rid, "intent")) == 1

    async def a_sitting_is_one_conversation_unless_the_host_says_otherwise(client):
        async def conversation(**named):
            meta = {f"foureyes/{name}": value for name, value in named.items()}
            result = await client.call_tool("get_order", meta=meta)
            return desk.action(action_id(result))["conversation_id"]

        assert await conversation() == await conversation() is not None
        assert await conversation(request_id=f"{rid}-2") is None
        for text in ("yes", "yes", "no", "yes"):
            assert await conversation(conversation_id=rid, intent=text) == rid
        said = desk.send("GET", "/events", conversation_id=rid, type="intent")["items"]
        assert [each["payload"]["body"]["text"] for each in said] == ["yes", "no", "yes"]

    async def run():
        async with gateway.over_stdio("--on-behalf-of", "raj") as client:
            await identical_calls_that_were_answered_are_new_actions(client)
            await a_host_that_gives_up_collects_the_result_later(client)
            await an_error_result_is_not_tried_again(client)
            await an_approval_outlives_the_upstream(client)
            await the_host_may_name_the_request(client)
            await a_sitting_is_one_conversation_unless_the_host_says_otherwise(client)

    asyncio.run(run())
    assert [amount for _, amount in bank.payments()] == [1, 1, 80, 15, 13, 800]


def test_a_stored_answer_does_not_outlast_another_write_and_users_are_apart(gateway, desk, rid):
    async def reviewed(client, locked, user):
        call = ("door", {"name": rid, "locked": locked})
        meta = {"foureyes/on_behalf_of": user}
        waiting = await client.call_tool(*call, meta=meta)
        assert status(waiting) == "pending"
        desk.approve(action_id(waiting))
        await client.call_tool(*call, meta=meta)
        await client.call_tool("get_order")
        assert "did not run again" in text(await client.call_tool(*call, meta=meta))
        return desk.action(action_id(waiting))["request_id"]

    async def run():
        steps = [(True, "raj"), (False, "raj"), (True, "raj"), (False, "ana"), (True, "raj")]
        async with gateway.over_stdio() as client:
            return [await reviewed(client, *step) for step in steps]

    requests = asyncio.run(run())

    assert [locked for _, locked in bank.payments()] == [True, False, True, False, True]
    assert [requests.count(each) for each in requests] == [4, 4, 4, 1, 4]


def test_a_stored_answer_does_not_outlast_a_write_past_the_gateway(gateway, gate, desk, rid):
    async def run():
        lock = ("door", {"name": rid, "locked": True})
        async with gateway.over_stdio() as client:
            desk.approve(action_id(await client.call_tool(*lock)))
            await client.call_tool(*lock)
            gate.tool(lambda: None, name="get_order")()
            assert "did not run again" in text(await client.call_tool(*lock))
            gate.tool(lambda: "unlocked", name="echo")()
            assert status(await client.call_tool(*lock)) == "pending"

    asyncio.run(run())


def test_another_users_write_does_not_cost_a_host_the_result_it_gave_up_on(gateway, rid):
    async def run():
        async with gateway.over_stdio("--hold", "10") as client:
            with pytest.raises(mcp.RequestTimeoutError):
                await refund(client, rid, 15, read_timeout_seconds=0.4)
            await asyncio.to_thread(eventually, bank.payments)
            await refund(client, rid + "a", 80, meta={"foureyes/on_behalf_of": "ana"})
            return await refund(client, rid, 15)

    assert status(asyncio.run(run())) == "succeeded"


def test_an_upstream_that_asks_for_the_call_again_gets_it_once(gateway, desk, rid):
    async def run():
        async with gateway.over_stdio() as client:
            return [await refund(client, f"{rid}{amount}", amount) for amount in (17, 18, 17, 18)]

    results = asyncio.run(run())

    assert bank.payments() == [(f"{rid}17", 17), (f"{rid}18", 18)]
    assert {status(result) for result in results} == {"unknown"}
    assert "more input" in text(results[0])


def test_pending_comes_before_an_impatient_host_gives_up(gateway, network, desk, rid):
    gateway.options = [*gateway.options[:2], "--no-effect", "refund_*"]
    gateway.environment["FOUREYES_URL"] = network.url

    async def run():
        async with gateway.over_stdio() as client:
            assert status(await refund(client, rid, 800, read_timeout_seconds=3)) == "pending"
            assert status(await refund(client, rid + "a", 14)) == "failed"
            network.down = True
            assert "Nothing ran" in text(
                await refund(client, rid + "b", 80, read_timeout_seconds=3)
            )

    asyncio.run(run())
    assert bank.payments() == [(rid + "a", 14)]


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ([], "either --url URL or -- COMMAND"),
        (["--port", "0", "--", *SHOP], "Set FOUREYES_MCP_TOKEN"),
        (["--url", "http://127.0.0.1:1", "--header", "Key: “k”"], "only printable ASCII"),
        (["--", "no-such-program"], "Check the upstream's command"),
    ],
)
def test_a_bad_start_names_its_remedy(gateway, agent_env, arguments, remedy):
    command = [GATEWAY, *gateway.options, *arguments]
    ended = subprocess.run(command, env=agent_env, input="", capture_output=True, text=True)

    assert ended.returncode != 0
    assert remedy in ended.stderr
    assert "Traceback" not in ended.stderr


def test_the_upstream_s_address_reaches_neither_model_nor_ledger(gateway, shop_url, desk, rid):
    async def run(url):
        async with over_http(url, "auto") as client:
            return await refund(client, rid, 80)

    gateway.environment["SHOP_KEY"] += "\r\n"  # As read from a file that was saved on Windows.
    with gateway.listening("--url", f"{shop_url}?moved", "--header", "X-Api-Key: $SHOP_KEY") as url:
        result = asyncio.run(run(url))

    assert (status(result), "Redirect" in text(result)) == ("unknown", True)
    recorded = desk.http.get(f"/actions/{action_id(result)}").text
    assert "Redirect" in recorded
    assert "secret-path" not in text(result) + recorded + gateway.log


READS_HISTORY = """
tools:
  echo: {risk: read}
  refund_order:
    risk: low
    facts: {receipt: {from: echo, where: arguments.order_id == args.order_id}}
    rules: [{name: too-much, when: args.amount > facts.receipt.paid, then: deny}]
roles: {bot: {call: ["*"]}}
members: {"agent:bot": [bot], "user:*": [bot]}
rollout: {bot: {tier: low_risk}}
"""


def test_the_policy_takes_facts_from_the_same_users_earlier_calls(sqlite_tenant, tmp_path):
    sqlite_tenant.apply(READS_HISTORY)
    sqlite_tenant.client("agent:bot")
    url, token = sqlite_tenant.servers[0].url, sqlite_tenant.token("agent:bot")
    environment = {**os.environ, "FOUREYES_URL": url, "FOUREYES_TOKEN": token}
    raj, kim = ({"foureyes/on_behalf_of": name} for name in ("raj", "kim"))

    async def run():
        async with Gateway(environment, tmp_path / "state").over_stdio() as client:
            await client.call_tool("echo", {"order_id": "A1"}, meta=raj)
            tries = ((1, kim), (2, raj), (1, raj))
            return [await refund(client, "A1", amount, meta=user) for amount, user in tries]

    answers = asyncio.run(run())

    assert list(map(status, answers)) == ["denied", "denied", "succeeded"]
    assert "Call echo first" in answers[0].content[0].text
