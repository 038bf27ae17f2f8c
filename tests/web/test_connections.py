"""Requests get the same answers however they are cut up, and in order however they are piled up."""

import http.client
import json
import socket
import sys
import time
from contextlib import suppress

import pytest

from foureyes import server
from foureyes.web.connection import MAX_PIPELINED, PIECE_BYTES


@pytest.fixture
def talk(sqlite_tenant):
    """Sends the pieces on one connection, then reads that many responses."""
    address = ("127.0.0.1", sqlite_tenant.servers[0].port)
    with socket.create_connection(address, 60) as connection, connection.makefile("rb") as stream:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        def talk(pieces, responses=1):
            for piece in pieces:
                connection.sendall(piece)
                time.sleep(0.005)
            return [_response(stream) for _ in range(responses)]

        def until_closed():
            answers = []
            with suppress(ConnectionResetError):
                while stream.peek(1):
                    answers.append(_response(stream))
            return answers

        talk.until_closed = until_closed
        talk.is_closed = lambda: stream.read(1) == b""
        yield talk


@pytest.fixture
def proposal(sqlite_tenant):
    token = sqlite_tenant.token("agent:bot")

    def build(key, *headers, chunked=False, **fields):
        call = {"tool": "get_order", "arguments": {}, "request_id": key, "idempotency_key": key}
        body = json.dumps(call | fields)
        size = "transfer-encoding: chunked" if chunked else f"content-length: {len(body)}"
        body = f"{len(body):x}\r\n{body}\r\n0\r\n\r\n" if chunked else body
        head = ["POST /v1/actions HTTP/1.1", f"authorization: Bearer {token}", size, *headers]
        return "\r\n".join([*head, "", body]).encode()

    return build


def _response(stream):
    status, headers = int(stream.readline().split()[1]), http.client.parse_headers(stream)
    return status, headers, json.loads(stream.read(int(headers["content-length"])))


@pytest.mark.parametrize("chunked", [False, True])
def test_a_request_may_be_cut_anywhere(talk, proposal, chunked):
    [(_, whole_headers, _)] = talk([proposal("whole", chunked=chunked)])

    for cut in [*range(1, 30, 7), *range(-130, 0, 3)]:
        text = proposal(f"k{cut}", chunked=chunked)
        [(status, headers, action)] = talk([text[:cut], text[cut:]])

        assert (status, action["request_id"]) == (201, f"k{cut}")
        assert headers.keys() == whole_headers.keys()


def test_pipelined_requests_are_answered_in_order(talk, proposal):
    health, bad = b"GET /healthz HTTP/1.1\r\n\r\n", proposal("bad", tool=7)
    pile = b"".join([bad, proposal("a"), health, bad, proposal("b"), proposal("c")])

    answers = talk([pile[:-20], pile[-20:]], 6) + talk([proposal("a")])

    assert [status for status, _, _ in answers] == [422, 201, 200, 422, 201, 201, 200]
    assert "".join(body.get("request_id", "") for _, _, body in answers) == "abca"


@pytest.mark.parametrize("headers", [(), ("connection: close",)])
def test_a_trailer_is_not_taken_for_a_header(talk, proposal, sqlite_tenant, headers):
    trailer = f"authorization: Bearer {sqlite_tenant.token('agent:other')}\r\n\r\n"

    [(_, _, action)] = talk([proposal("k", *headers, chunked=True)[:-2] + trailer.encode()])

    assert action["proposed_by"] == "agent:bot"


def test_a_pile_of_requests_is_cut_short(talk):
    """Each answer lets more be read, so without a bound they would fill the server's memory."""
    request = b"GET /healthz HTTP/1.1\r\n\r\n"
    most = MAX_PIPELINED + PIECE_BYTES // len(request)

    talk([request * 2 * most], 0)

    *answered, refused = [status for status, _, _ in talk.until_closed()]
    assert (set(answered), refused) == ({200}, 429)
    assert MAX_PIPELINED <= len(answered) <= most


@pytest.mark.parametrize("chunked", [False, True])
def test_a_request_is_answered_before_the_fault_of_the_one_behind_it(
    talk, proposal, sqlite_tenant, chunked
):
    bot = sqlite_tenant.client("agent:bot")
    path = f"/v1/actions/{bot.propose('unlock_account', {})['id']}?wait=0.3"
    wait = f"GET {path} HTTP/1.1\r\nauthorization: Bearer {bot.token}\r\n\r\n".encode()
    bad = proposal("bad", chunked=True)[:-5] + b"zz\r\n" if chunked else b"nonsense\r\n\r\n"

    talk([b"GET /healthz HTTP/1.1\r\n\r\n" + wait])
    talk([bad], 0)

    assert [status for status, _, _ in talk.until_closed()] == [200, 400]


def test_a_request_sent_with_nonsense_is_neither_run_nor_blamed(talk, proposal, sqlite_tenant):
    talk([proposal("good", claim=True) + b"nonsense\r\n\r\n"], 0)

    assert talk.until_closed() == []
    assert sqlite_tenant.client("agent:bot").all("/v1/actions") == []


def test_a_head_past_its_limit_is_refused_even_if_it_arrives_whole(talk, proposal):
    [(status, _, problem)] = talk([proposal("k", "x-padding: " + "x" * 80_000)])

    assert (status, problem["code"]) == (431, "headers_too_large")


def test_another_method_on_a_runtimes_route_is_405(sqlite_tenant):
    answer = sqlite_tenant.client("agent:bot").http.get("/v1/batch")

    assert (answer.status_code, answer.headers["allow"]) == (405, "POST")


def test_a_connection_is_closed_after_the_request_that_asks_for_it(talk, proposal):
    talk([proposal("first")])

    [(status, headers, _)] = talk([proposal("last", "connection: close")])

    assert (status, headers["connection"], talk.is_closed()) == (201, "close", True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has TCP_USER_TIMEOUT")
def test_a_client_that_never_reads_loses_its_connection(monkeypatch):
    monkeypatch.setattr(server, "STALL_SECONDS", 1)
    with (
        server._bind("127.0.0.1", 0) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as accepted,
    ):
        accepted.settimeout(30)

        with pytest.raises(TimeoutError, match="Connection timed out"):
            accepted.sendall(bytes(64 << 20))
