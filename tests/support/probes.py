"""Looking at a running server from outside, as its operator would."""

import json
import re
import socket
from pathlib import Path

import httpx2
from prometheus_client.parser import text_string_to_metric_families

METRICS_TOKEN = "a-token-for-prometheus"


def get(server, path, token=None):
    headers = {"authorization": f"Bearer {token}"} if token else {}
    return httpx2.get(server.url + path, headers=headers, verify=False, timeout=30)


def metric(server, name, **labels):
    """The sum of the samples that have these labels, or None if there is none."""
    families = text_string_to_metric_families(get(server, "/metrics", METRICS_TOKEN).text)
    values = [
        sample.value
        for family in families
        for sample in family.samples
        if sample.name == f"foureyes_{name}" and labels.items() <= sample.labels.items()
    ]
    return sum(values) if values else None


def log_lines(server):
    """Every whole line but the banner, which goes to standard output."""
    lines = server.log.read_text().split("\n")[:-1]
    return [json.loads(line) for line in lines if not line.startswith("foureyes is at")]


def peak_megabytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 / 1e6


def start_request(server, method, path, token, *headers):
    """A socket on which a request's head has been sent."""
    lines = [f"{method} {path} HTTP/1.1", "host: test", f"authorization: Bearer {token}", *headers]
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    connection.sendall("\r\n".join([*lines, "", ""]).encode())
    return connection


def answer_on(connection):
    """The status and JSON body of the next response."""
    with connection.makefile("rb") as stream:
        status, length = int(stream.readline().split()[1]), 0
        while line := stream.readline().strip():
            if line.startswith(b"content-length:"):
                length = int(line.split()[1])
        return status, json.loads(stream.read(length))


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
