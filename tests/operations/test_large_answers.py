"""A small request for many large payloads takes a bounded amount of the server's memory."""

from pathlib import Path

import pytest

from tests.operations.probes import peak_megabytes

LARGE = "x" * 5_000_000
CALLS = [
    {"tool": "get_order", "arguments": {"n": n}, "request_id": "r", "idempotency_key": f"k{n}"}
    for n in range(30)
]


@pytest.fixture(scope="module")
def filled(new_site):
    """Actions with 150 MB of results between them."""
    site = new_site("sqlite")
    site.apply()
    bot = site.client("agent:bot")
    for call in CALLS:
        action = bot.post("/v1/actions", **call, claim=True)
        bot.act(action, "result", claim_id=action["claim_id"], outcome="succeeded", result=LARGE)
    yield site
    site.close()


@pytest.fixture
def growth_megabytes(filled):
    [server] = filled.servers
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
    before = peak_megabytes(server)
    return lambda: peak_megabytes(server) - before


@pytest.mark.parametrize("path", ["/v1/actions", "/v1/events", "/v1/traces?request_id=r"])
def test_a_page_ends_at_the_payload_that_fills_it(filled, growth_megabytes, path):
    page = filled.client("user:audrey").http.get(path)

    assert page.json()["next_cursor"] and len(page.content) < 25_000_000
    assert growth_megabytes() < 100
