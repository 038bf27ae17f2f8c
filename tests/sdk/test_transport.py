"""The synchronous and the asynchronous client reach the server by the same rules."""

import asyncio
import gc
import ssl
import subprocess
import sys

import pytest

import foureyes_sdk as sdk
from tests.sdk.network import Network

# Loopback too, but not one of the names for which the client ignores the environment.
ELSEWHERE = "127.0.0.2"


@pytest.fixture(params=["sync", "async"])
def tools_at(request, token):
    def ask(url, **options):
        with sdk.Client(url, token, retry_for=0, **options) as gate:
            if request.param == "sync":
                return gate.allowed_tools()
            return asyncio.run(gate.aallowed_tools())

    return ask


@pytest.fixture
def far(server, monkeypatch):
    """A way to the server for which the client heeds proxy settings. None is set yet."""
    if sys.platform != "linux":
        pytest.skip("needs a second loopback address")
    for name in ("all_proxy", "no_proxy", "http_proxy", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    far = Network(server.url, host=ELSEWHERE)
    yield far
    far.stop()


def test_a_certificate_must_come_from_a_trusted_authority(tools_at, server, certificate, request):
    serving, trusting = (
        ssl.SSLContext(p) for p in (ssl.PROTOCOL_TLS_SERVER, ssl.PROTOCOL_TLS_CLIENT)
    )
    serving.load_cert_chain(certificate)
    trusting.load_verify_locations(certificate)
    network = Network(server.url, tls=serving)
    request.addfinalizer(network.stop)

    with pytest.raises(sdk.Unavailable, match=r"(?i)certificate"):
        tools_at(network.url)
    assert network.paths == []
    assert tools_at(network.url, verify=trusting)


def test_a_proxy_is_used_but_not_for_loopback_or_no_proxy(
    tools_at, server, network, far, monkeypatch
):
    monkeypatch.setenv("http_proxy", network.url)

    assert tools_at(far.url) == tools_at(server.url)
    monkeypatch.setenv("no_proxy", ELSEWHERE)
    assert tools_at(far.url)

    assert (network.paths, far.paths) == ([f"{far.url}/v1/tools"], ["/v1/tools"])


@pytest.mark.parametrize("login", ["", "me:hunter2@"])
def test_a_proxy_that_tunnels_tls_is_not_shown_the_token(
    tools_at, network, far, token, monkeypatch, login
):
    monkeypatch.setenv("https_proxy", network.url.replace("//", f"//{login}"))

    with pytest.raises(sdk.Unavailable) as caught:
        tools_at(far.url.replace("http", "https"))

    [headers] = network.tunnels
    assert token not in str(headers)
    assert headers["proxy-authorization"] == ("Basic bWU6aHVudGVyMg==" if login else None)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("proxy", ["http://me:hunter2@{}x", "http://me:hunter2/@{}"])
def test_a_malformed_proxy_is_named_without_its_password(
    tools_at, network, far, monkeypatch, proxy
):
    monkeypatch.setenv("http_proxy", proxy.format(network.url.removeprefix("http://")))

    with pytest.raises(sdk.UsageError, match="HTTP_PROXY") as caught:
        tools_at(far.url)

    assert "hunter2" not in str(caught.value)


def test_a_server_that_does_not_answer_times_out(tools_at, network):
    network.answers_flow.clear()

    with pytest.raises(sdk.Unavailable, match=r"(?i)time"):
        tools_at(network.url, timeout=0.2)

    network.answers_flow.set()


FORKING = """
import asyncio, gc, os, sys
import foureyes_sdk as sdk

async def main():
    with sdk.Client(*sys.argv[1:], retry_for=0) as gate:
        await gate.aallowed_tools()
        if not (child := os.fork()):
            gate.allowed_tools()
            gc.collect()
            os._exit(0)
        os.waitpid(child, 0)
        await gate.aallowed_tools()
    gc.collect()

asyncio.run(main())
"""


BY_HAND = """
import asyncio, gc, sys
import foureyes_sdk as sdk

kept = sdk.Client(*sys.argv[1:])
for gate in (kept, sdk.Client(*sys.argv[1:])):
    for closes in (True, False):
        loop = asyncio.new_event_loop()
        loop.run_until_complete(gate.aallowed_tools())
        if closes:
            loop.close()
del gate, loop
gc.collect()
"""


def test_a_loop_that_is_never_shut_down_ends_without_a_warning(server, token):
    command = [sys.executable, "-c", BY_HAND, server.url, token]

    done = subprocess.run(command, capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (0, "")


def test_clients_that_are_dropped_leave_no_socket_on_an_idle_loop(server, token):
    with asyncio.Runner() as runner:
        for _ in range(5):
            runner.run(sdk.Client(server.url, token).aallowed_tools())
        gc.collect()
        runner.run(asyncio.sleep(0))

        transports = runner.get_loop()._transports.values()
        assert [each for each in transports if not each.is_closing()] == []


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_loop_s_connections_outlast_a_fork_and_end_without_a_warning(server, token):
    command = [sys.executable, "-c", FORKING, server.url, token]

    done = subprocess.run(command, capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (0, "")
