"""One real server for the whole suite. Tests keep apart by using `rid` in their ids."""

import os
import uuid
from pathlib import Path

import pytest

from foureyes_sdk import Client
from tests.sdk.desk import Desk
from tests.sdk.network import Network


@pytest.fixture(scope="session")
def shop(new_site):
    site = new_site("sqlite")
    site.apply(Path(__file__).with_name("policy.yaml").read_text())
    site.serve()
    yield site
    site.close()


@pytest.fixture(scope="session")
def server(shop):
    return shop.servers[0]


@pytest.fixture(scope="session")
def token(shop):
    return shop.token("agent:support-bot")


@pytest.fixture(scope="session")
def desk(shop, server):
    desk = Desk(server.url, shop.token("user:mei"))
    yield desk
    desk.http.close()


@pytest.fixture
def rid():
    return f"r{uuid.uuid4().hex[:12]}"


@pytest.fixture
def gate(server, token):
    with Client(server.url, token, wait=0) as gate:
        yield gate


@pytest.fixture
def network(server):
    network = Network(server.url)
    yield network
    network.stop()


@pytest.fixture
def far_gate(network, token):
    """A client on the far side of `network`."""
    with Client(network.url, token, wait=0, retry_for=0.3) as gate:
        yield gate


@pytest.fixture(autouse=True)
def _private_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("BANK_FILE", str(tmp_path / "bank"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LANGCHAIN_TRACING_V2", "false")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")


@pytest.fixture
def agent_env(server, token):
    """The environment of an agent's process."""
    return {**os.environ, "FOUREYES_URL": server.url, "FOUREYES_TOKEN": token}
