"""Input that is too large, too deep or never ends, sent to a server under a memory cap."""

import json
import resource
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.probes import answer_on, get, peak_megabytes, start_request

MEMORY_CAP_BYTES = 768 << 20
MIB = 1 << 20
CHUNKED = "transfer-encoding: chunked"
ROUTES = ["/v1/actions", "/v1/holds"]
"""One of the runtimes' routes, and one that FastAPI serves."""

ALIASES = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 9)}]\n" for level in range(1, 30)
)


@pytest.fixture(scope="module")
def capped(new_site):
    site = new_site("sqlite")
    site.apply()
    server = site.serve()
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (MEMORY_CAP_BYTES,) * 2)
    server.bot, server.ada = site.client("agent:bot"), site.client("user:ada")
    yield server
    site.close()


@pytest.fixture(autouse=True)
def _it_stays_well(capped):
    # Each test's own peak: whether malloc has returned what an earlier one freed is chance.
    Path(f"/proc/{capped.process.pid}/clear_refs").write_text("5")
    before = peak_megabytes(capped)
    yield
    assert capped.bot.propose("get_order", {}).http == 201
    assert peak_megabytes(capped) - before < 350


def pour(connection, piece, most_bytes=2 * MEMORY_CAP_BYTES):
    """Sends until the server hangs up. Gives how many bytes that took."""
    sent = 0
    with suppress(ConnectionError):
        while sent < most_bytes:
            connection.sendall(piece)
            sent += len(piece)
    return sent


def code_on(connection):
    status, problem = answer_on(connection)
    return status, problem["code"]


@pytest.mark.parametrize("path", ROUTES)
def test_a_huge_body_is_refused_before_it_is_sent(capped, path):
    with start_request(capped, "POST", path, capped.bot.token, f"content-length: {10**15}") as link:
        assert code_on(link) == (413, "too_large")


def test_a_client_that_sends_all_before_it_reads_still_hears_why(capped):
    length = f"content-length: {40 * MIB}"
    with start_request(capped, "POST", ROUTES[0], capped.bot.token, length) as link:
        link.sendall(bytes(40 * MIB))
        assert code_on(link) == (413, "too_large")


@pytest.mark.parametrize(
    ("path", "has_token", "status"),
    [(ROUTES[0], True, 413), (ROUTES[1], True, 413), (ROUTES[0], False, 401)],
)
def test_a_body_that_never_ends_is_answered_and_then_cut_off(capped, path, has_token, status):
    chunk = b"%x\r\n%s\r\n" % (MIB, b" " * MIB)
    with start_request(capped, "POST", path, capped.bot.token * has_token, CHUNKED) as link:
        link.sendall(chunk * 9)
        assert code_on(link)[0] == status
        assert pour(link, chunk) < 200 * MIB


def test_a_body_that_stops_or_trickles_times_out(capped):
    def trickle(piece):
        with start_request(capped, "POST", ROUTES[0], capped.bot.token, CHUNKED) as link:
            link.settimeout(0.2)
            for _ in range(150):
                with suppress(TimeoutError):
                    link.recv(1, socket.MSG_PEEK)
                    break
                link.sendall(piece)
            return code_on(link)

    with ThreadPoolExecutor() as threads:
        assert list(threads.map(trickle, [b"", b"1\r\n \r\n"])) == [(408, "body_timeout")] * 2


def test_many_unfinished_bodies_cannot_fill_the_memory(capped):
    length = f"content-length: {8 * MIB}"
    links = [start_request(capped, "POST", ROUTES[0], capped.bot.token, length) for _ in range(100)]
    for link in links:
        link.sendall(bytes(8 * MIB - 1))

    assert code_on(links[-1]) == (503, "overloaded")
    for link in links:
        link.close()


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        (b"GET /", b"a"),
        (b"GET / HTTP/1.1\r\nx: ", b"a"),
        (b"GET / HTTP/1.1\r\n", b"x: y\r\n"),
        (b"POST /v1/actions HTTP/1.1\r\n" + CHUNKED.encode() + b"\r\n\r\n0\r\n", b"x: y\r\n"),
    ],
    ids=["url", "header", "headers", "trailers"],
)
def test_a_head_that_never_ends_is_cut_off(capped, start, piece):
    with socket.create_connection(("127.0.0.1", capped.port), timeout=60) as link:
        link.sendall(start)
        assert pour(link, piece * 10_000) < 50 * MIB


@pytest.mark.parametrize("path", ROUTES)
@pytest.mark.parametrize(
    "body",
    [
        b"[" * (8 * MIB),
        b'{"a":' * MIB + b"1" + b"}" * MIB,
        b"[" + b"[]," * (8 * MIB // 3 - 2) + b"[]]",
        b"[" + b"1.0," * (2 * MIB - 2) + b"1]",
        b"9" * (8 * MIB),
    ],
    ids=["deep arrays", "deep objects", "many arrays", "many fractions", "long number"],
)
def test_json_that_is_costly_to_parse_is_refused(capped, path, body):
    assert capped.bot.http.post(path, content=body).status_code in (413, 422)


@pytest.mark.parametrize("together", [True, False])
def test_an_offer_of_http2_is_ignored_and_the_body_is_read(capped, together):
    call = {"tool": "get_order", "arguments": {}, "request_id": "r"}
    body = json.dumps(call | {"idempotency_key": str(together)}).encode()
    head = (
        f"POST /v1/actions HTTP/1.1\r\nauthorization: Bearer {capped.bot.token}\r\n"
        f"connection: Upgrade\r\nupgrade: h2c\r\ncontent-length: {len(body)}\r\n\r\n"
    ).encode()
    with socket.create_connection(("127.0.0.1", capped.port), timeout=60) as link:
        for status in (201, 200):
            for piece in [head + body] if together else [head, body]:
                link.sendall(piece)
                get(capped, "/healthz")  # By its answer, the server has read the piece.
            assert answer_on(link)[0] == status


def test_what_is_not_http_gets_a_problem(capped):
    with socket.create_connection(("127.0.0.1", capped.port), timeout=60) as link:
        link.sendall(b"hello\r\n\r\n")
        assert code_on(link) == (400, "bad_request")
    assert get(capped, "/healthz").status_code == 200


def test_yaml_of_nested_aliases_is_refused_over_http(capped):
    answer = capped.ada.http.post("/v1/policy/changes", content=json.dumps({"text": ALIASES}))

    assert answer.status_code == 422 and "alias" in answer.text


def test_yaml_of_nested_aliases_is_refused_at_the_command_line(tmp_path):
    (file := tmp_path / "policy.yaml").write_text(ALIASES)
    limits = f'ulimit -d {MEMORY_CAP_BYTES >> 10} && ulimit -t 20 && exec "$@"'
    command = ["sh", "-c", limits, "sh", sys.executable, "-m", "foureyes", "policy", "check", file]

    done = subprocess.run(command, capture_output=True, text=True)

    assert done.returncode == 1 and "alias" in done.stdout + done.stderr
