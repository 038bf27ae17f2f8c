"""Time and memory of export and verify, and the time of audit queries, on a large log.

    python benchmarks/evidence.py --events 1000000 --home /tmp/large

The home is filled up to `--events` and kept. FOUREYES_DATABASE_URL puts the log in PostgreSQL.
"""

import argparse
import os
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import quantiles

import httpx2

from approvals import commands
from authz.tokens import Caller
from foureyes.service import queries
from foureyes.service.actions import Act, Propose
from foureyes.service.inputs import Proposal
from foureyes.service.policies import apply_policy
from foureyes.service.service import Service, operator
from foureyes.service.tokens import issue_token
from foureyes.settings import Settings
from projections.filters import ActionFilter, EventFilter

POLICY = """
tools:
  refund: {risk: medium, business_id: args.order}
  close: {risk: high, business_id: args.order}
roles: {support: {call: ["*"]}, lead: {approve: ["*"], grants: [audit]}}
members: {"agent:*": [support], "user:*": [support, lead]}
rollout: {bot: {tier: medium_risk}}
"""
BOT, OPERATOR = Caller("default", "agent:bot"), operator("default")
CALLS_AT_ONCE = 250
QUERIES = [
    {},
    {"tool": "refund"},
    {"risk": "high"},
    {"risk": "low"},
    {"status": "rejected"},
    {"policy_version": 2},
    {"approver": "lead7"},
    {"agent": "nobody"},
    {"tool": "refund", "on_behalf_of": "customer7"},
    {"status": "succeeded", "business_id": "order7"},
    {"agent": "bot", "risk": "high", "order": "desc"},
    {"rule": "duplicate", "since": "2020-01-01"},
]


def write_calls(transaction, first):
    """One call in a hundred needs a vote. Arguments and results are about 500 bytes each."""
    proposals = [
        Proposal(
            tool="refund" if number % 100 else "close",
            arguments={"order": f"order{number}", "text": os.urandom(230).hex()},
            request_id=f"request{number // 3}",
            idempotency_key=f"key{number}",
            on_behalf_of=f"customer{number // 30}",
        )
        for number in range(first, first + CALLS_AT_ONCE)
    ]
    calls = [Propose(BOT, proposal) for proposal in proposals]
    for call in calls:
        call.want(transaction)
    for number, call in enumerate(calls, first):
        transaction.caller = BOT
        action, _ = call(transaction)
        if action["status"] == "pending":
            transaction.caller = lead = Caller("default", f"user:lead{number // 100 % 50}")
            Act(action["id"], commands.Vote(lead, "approve", 1))(transaction)
            transaction.caller = BOT
        Act(action["id"], commands.Claim(action["arguments"], "claim"))(transaction)
        Act(action["id"], commands.Report("claim", "succeeded", os.urandom(240).hex()))(transaction)


def fill(service, events):
    service.write(OPERATOR, lambda transaction: apply_policy(transaction, POLICY))
    while (size := service.tenants()["default"]) < events:
        service.write(OPERATOR, partial(write_calls, first=size // 3))
    return size


def time_queries(service):
    for filters in QUERIES:
        took = []
        for ask, kind in ((queries.list_actions, ActionFilter), (queries.list_events, EventFilter)):
            rounds = []
            for _ in range(7):
                with service.read(OPERATOR) as reader:
                    started = time.perf_counter()
                    ask(reader, kind(**filters))
                    rounds.append(time.perf_counter() - started)
            took.append(min(rounds) * 1000)
        print(f"{took[0]:7.1f} ms actions {took[1]:7.1f} ms events  {filters}", flush=True)


def time_command(home, size, label, *arguments):
    started = time.monotonic()
    command = [sys.executable, "-m", "foureyes", *map(str, arguments)]
    environment = os.environ | {"FOUREYES_HOME": str(home)}
    child = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{label} failed")
    cpu = used.ru_utime + used.ru_stime
    print(
        f"{label:18}{time.monotonic() - started:7.1f} s, {cpu:6.1f} s of CPU, "
        f"{size / cpu:8,.0f} events a CPU second, {used.ru_maxrss / 1024:4.0f} MB",
        flush=True,
    )


def time_writes_beside_exports(service, home):
    """One client's p99 with the server otherwise idle, exporting and verifying, in turns."""
    secret = service.token_secret
    bot, auditor = (
        {"authorization": f"Bearer {service.write(OPERATOR, partial(issue_token, **named))}"}
        for named in ({"secret": secret, "principal": each} for each in ("agent:bot", "user:aud"))
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, environment = f"http://127.0.0.1:{port}", os.environ | {"FOUREYES_HOME": str(home)}
    command = [sys.executable, "-m", "foureyes", "serve", "--port", str(port)]
    server = subprocess.Popen(command, env=environment)
    curl = ["curl", "-sSf", "-o", os.devnull, "-H", f"authorization: {auditor['authorization']}"]
    latencies = {"idle": [], "exports": [], "verifications": []}
    try:
        wait = ["--retry", "60", "--retry-delay", "1", "--retry-connrefused", f"{url}/readyz"]
        subprocess.run([*curl, *wait], check=True, stderr=subprocess.DEVNULL)
        with httpx2.Client(headers=bot, timeout=30) as client:
            for route in [*latencies] * 3:
                heavy = [*curl, "-XPOST", f"{url}/v1/{route}"]
                beside = subprocess.Popen(["sleep", "4"] if route == "idle" else heavy)
                while beside.poll() is None:
                    key, started = os.urandom(8).hex(), time.perf_counter()
                    call = {"tool": "refund", "arguments": {"order": key}, "request_id": key}
                    answer = client.post(f"{url}/v1/actions", json=call | {"idempotency_key": key})
                    answer.raise_for_status()
                    latencies[route].append((time.perf_counter() - started) * 1000)
                if beside.returncode:
                    sys.exit(f"/v1/{route} failed")
    finally:
        server.terminate()
        server.wait()
    for route, found in latencies.items():
        print(f"p99 of {len(found):,} writes, {route}: {quantiles(found, n=100)[98]:.1f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--home", type=Path, required=True)
    parser.add_argument("--only", choices=["fill", "queries", "commands", "server"])
    options = parser.parse_args()
    service = Service(Settings(home=options.home))
    size = fill(service, options.events)
    print(f"{size:,} events", flush=True)
    if options.only in (None, "queries"):
        time_queries(service)
    if options.only in (None, "commands"):
        out = options.home / "export"
        run = partial(time_command, options.home, size)
        run("export", "export", "--out", out)
        run("verify a bundle", "verify", out)
        run("export as CSV", "export", "--out", out, "--format", "csv")
        run("verify a database", "verify")
        out.unlink()
    if options.only == "server":
        time_writes_beside_exports(service, options.home)


if __name__ == "__main__":
    main()
