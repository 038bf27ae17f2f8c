"""A small request for many large payloads takes a bounded amount of the server's memory."""

import socket
import uuid
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.dashboard.people import Session
from tests.support.probes import answer_on, peak_megabytes, start_request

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
    for action in [bot.post("/v1/actions", **call, claim=True) for call in CALLS]:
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
    assert growth_megabytes() < 140


@pytest.mark.parametrize("calls", [CALLS, CALLS[:1] * 30], ids=["different", "the same"])
def test_a_batch_of_repeats_is_answered_whole_and_in_order(filled, growth_megabytes, calls):
    fresh = CALLS[0] | {"idempotency_key": uuid.uuid4().hex}
    sent = [{"path": "/v1/actions", "body": body} for body in [*calls, {}, fresh, fresh]]

    answers = filled.client("agent:bot").post("/v1/batch", calls=sent)["answers"]

    assert [each["status"] for each in answers] == [200] * 30 + [422, 201, 200]
    repeats = [(each["body"]["arguments"], each["body"]["result"]) for each in answers[:30]]
    assert repeats == [(call["arguments"], LARGE) for call in calls]
    assert growth_megabytes() < 100


def test_answers_that_nobody_reads_cannot_fill_the_memory(filled, growth_megabytes):
    [server], bot = filled.servers, filled.client("agent:bot")
    path = "/v1/actions/" + bot.post("/v1/actions", **CALLS[0])["id"]

    with ExitStack() as stack:
        for _ in range(150):
            link = stack.enter_context(start_request(server, "GET", path, bot.token))
            link.recv(1, socket.MSG_PEEK)

        assert answer_on(link)[1]["result"] == LARGE
        assert growth_megabytes() < 400


def test_a_trace_does_not_hold_the_results_that_lie_past_its_page(filled, growth_megabytes):
    with closing((audrey := Session(filled, "audrey")).http):
        assert audrey.get("/trace", id="r").status_code == 200

    assert growth_megabytes() < 220  # Rendering the page itself, of 20 MB, takes 170.
