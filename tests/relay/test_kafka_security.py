"""TLS and SASL. The mock has neither, so a front on loopback adds them."""

import hashlib
import hmac
import re
import select
import socket
import socketserver
import ssl
import struct
import threading
from base64 import b64decode, b64encode
from contextlib import suppress

import pytest

from foureyes.relay import kafka_client
from tests.support.site import wait_until

API_VERSIONS, SASL_HANDSHAKE, SASL_AUTHENTICATE, AUTHENTICATION_FAILED = 18, 17, 36, 58
USER, PASSWORD = "cn=relay,o=shop", "hunter2"


def frame(connection):
    data = b""
    while len(data) < (wanted := 4 + int.from_bytes(data[:4]) * (len(data) >= 4)):
        if not (part := connection.recv(wanted - len(data))):
            raise ConnectionError
        data += part
    return data[4:]


def reply(connection, body):
    connection.sendall(len(body).to_bytes(4) + body)


def plain():
    """Like `scram`, it is sent the client's messages, and yields its answer or None to refuse."""
    message = yield
    yield b"" if message.endswith(f"\0{USER}\0{PASSWORD}".encode()) else None


def scram(mechanism):
    """The server's side of RFC 5802."""
    digest = mechanism.removeprefix("SCRAM-").replace("-", "").lower()
    first = re.fullmatch(rb"n,,(n=cn=3Drelay=2Co=3Dshop,r=([^,]+))", (yield))
    challenge = first and b"r=%bmore,s=%b,i=4096" % (first[2], b64encode(b"salt"))
    final, _, proof = (yield challenge).rpartition(b",p=")
    said = b",".join([first[1], challenge, final])
    salted = hashlib.pbkdf2_hmac(digest, PASSWORD.encode(), b"salt", 4096)
    key = hmac.digest(salted, b"Client Key", digest)
    signature = hmac.digest(hashlib.new(digest, key).digest(), said, digest)
    is_proved = int.from_bytes(b64decode(proof)) == int.from_bytes(key) ^ int.from_bytes(signature)
    ours = hmac.digest(hmac.digest(salted, b"Server Key", digest), said, digest)
    yield b"v=" + b64encode(ours) if is_proved else None


class Front(socketserver.BaseRequestHandler):
    def handle(self):
        with (
            suppress(OSError),
            self.server.tls.wrap_socket(self.request, server_side=True) as client,
            socket.create_connection(self.server.broker) as broker,
        ):
            if self.signs_in(client, broker):
                while ready := select.select([client, broker], [], [])[0]:
                    reply(broker if ready[0] is client else client, frame(ready[0]))

    def signs_in(self, client, broker):
        while True:
            request = frame(client)
            (kind, version), correlation = struct.unpack(">hh", request[:4]), request[4:8]
            body = request[10 + int.from_bytes(request[8:10]) :]
            if kind == API_VERSIONS:
                reply(broker, request)
                reply(client, with_sasl(frame(broker), version))
            elif kind == SASL_HANDSHAKE:
                mechanism = body[2:].decode()
                exchange = plain() if mechanism == "PLAIN" else scram(mechanism)
                next(exchange)
                reply(client, correlation + struct.pack(">hi", 0, 1) + body)
            else:
                answer = exchange.send(body[4:]) if kind == SASL_AUTHENTICATE else None
                code, data = (AUTHENTICATION_FAILED, b"") if answer is None else (0, answer)
                head = struct.pack(">hhi", code, -1, len(data))
                reply(client, correlation + head + data + bytes(8 * version))
                if not data.startswith(b"r="):
                    return answer is not None


def with_sasl(answer, version):
    assert version < 3
    count = int.from_bytes(answer[6:10]) + 2
    added = struct.pack(">6h", SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 1)
    return answer[:6] + count.to_bytes(4) + added + answer[10:]


@pytest.fixture
def secured(mock_kafka, certificate):
    """The settings that get through the front."""
    front = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Front)
    front.daemon_threads = True
    front.broker = ("127.0.0.1", int(mock_kafka.brokers.rpartition(":")[2]))
    front.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    front.tls.load_cert_chain(certificate)
    front.tls.verify_mode = ssl.CERT_REQUIRED
    threading.Thread(target=front.serve_forever, args=(0.02,), daemon=True).start()
    mock_kafka.advertise(front.server_address[1])
    yield mock_kafka.environment(
        mock_kafka.create_topic(),
        BROKERS=f"127.0.0.1:{front.server_address[1]}",
        SECURITY_PROTOCOL="SASL_SSL",
        SASL_USERNAME=USER,
        SASL_PASSWORD=PASSWORD,
        SSL_CAFILE=certificate,
        SSL_CERTFILE=certificate,
    )
    front.shutdown()
    front.server_close()


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_events_go_out_over_tls_with_a_password(sqlite_desk, mock_kafka, secured, mechanism):
    sqlite_desk.start(**secured, FOUREYES_KAFKA_SASL_MECHANISM=mechanism)
    sqlite_desk.caught_up()

    mock_kafka.advertise(int(mock_kafka.brokers.rpartition(":")[2]))
    assert len(mock_kafka.read(secured["FOUREYES_KAFKA_TOPIC"])) == sqlite_desk.size


@pytest.mark.parametrize("wrong", [{"SASL_PASSWORD": "other"}, {"SSL_CAFILE": ""}], ids=str)
def test_a_wrong_password_or_an_unknown_broker_is_an_error(
    sqlite_desk, secured, wrong, monkeypatch
):
    monkeypatch.setattr(kafka_client, "CONNECT_SECONDS", 1)

    sqlite_desk.start(**secured | {f"FOUREYES_KAFKA_{k}": v for k, v in wrong.items()})

    [failing] = wait_until(lambda: [each for each in sqlite_desk.followers() if each["error"]])
    assert (failing["position"], "FOUREYES_KAFKA_* settings" in failing["error"]) == (0, True)
