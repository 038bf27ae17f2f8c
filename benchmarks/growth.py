"""How requests and commands slow as the ledger grows: `python -m benchmarks.growth`.

Two installations run side by side, one with ten times the other's events, and are asked in turn.
In each, one business id has 10,000 actions, and one limit covers every action. Every action has a
region, and one person's role reaches the 1% that are in the East.
"""

import argparse
import os
import statistics
import subprocess
import sys
import threading
import time
import timeit
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from functools import partial

import httpx2

from approvals import commands
from authz.assess import Call, assess
from authz.policy_reader import read_policy
from benchmarks import stage, workload
from benchmarks.driving import expect, fresh_id, values
from benchmarks.surfaces import Work, surfaces
from foureyes.service.actions.lifecycle import Act
from tests.support.desk import Desk
from tests.support.site import Client, Site

BUSY_ID, BUSY_ACTIONS = "busy-order", 10_000
BATCH, SAMPLES, BESIDE_SECONDS, BESIDE_ROUNDS = 250, 60, 3, 3
EAST = '{approve: ["*"], grants: [audit], where: {region: [east]}}'
POLICY = (
    workload.policy(per="tenant")
    .replace("    risk: medium\n", "    risk: medium\n    duplicates: arguments\n")
    .replace("    rules:\n", "    labels: {region: facts.region}\n    rules:\n")
    .replace("members:\n", f'  east: {EAST}\nmembers:\n  "user:eve": [east]\n')
)


def fields(number: int) -> dict[str, object]:
    """One in 101, so that the East has its share of any step that the busy id is spread by."""
    region = "east" if number % 101 == 0 else "north"
    return {"on_behalf_of": "raj", "facts": {"owner": "raj", "region": region}}


def fill(site: Site, events: int) -> None:
    """Automatic calls, with the busy id's spread among them, and 200 pending actions."""
    desk, calls = Desk(site), events // 3
    for first in range(0, calls, BATCH):
        proposals = []
        for number in range(first, first + BATCH):
            busy = {"order_id": BUSY_ID} if number % (calls // BUSY_ACTIONS or 1) == 0 else {}
            tool = workload.AUTOMATIC_TOOL
            proposals.append(desk.proposal(tool, values() | busy, claim=True, **fields(number)))
        desk.in_one_batch(
            *(
                Act(action["id"], commands.Report(action["claim_id"], "succeeded", values()))
                for action, _ in desk.in_one_batch(*proposals)
            )
        )
        if first % (4 * BATCH) == 0:
            desk.vote(desk.propose(workload.APPROVED_TOOL, values(), **fields(first)), "user:mei")
    desk.in_one_batch(
        *(desk.proposal(workload.APPROVED_TOOL, values(), **fields(n)) for n in range(200))
    )


def requests(site: Site) -> dict[str, Work]:
    bot, mei, eve = map(site.client, ("agent:bot", "user:mei", "user:eve"))
    middle = str(site.service.tenants()[site.tenant] // 2)

    def get(path: str, by: Client = mei, **query: object) -> Work:
        return lambda: expect(by.http.get(path, params=query).status_code == 200, path)

    return {
        "propose": partial(propose, bot),
        "the queue": get("/v1/approvals"),
        "a trace page": get("/v1/traces", business_id=BUSY_ID, cursor=middle),
        "an audit page of actions": get("/v1/actions", risk="high", status="pending"),
        "an audit page of events": get("/v1/events", tool="tool_0", cursor=middle),
        "events by approver": get("/v1/events", approver="mei", order="desc"),
        "stats": get("/v1/stats"),
        "the queue, seeing 1%": get("/v1/approvals", eve),
        "a trace page, seeing 1%": get(
            "/v1/traces", eve, business_id=BUSY_ID, cursor=middle, limit=20
        ),
        "an audit page, seeing 1%": get("/v1/events", eve, order="desc"),
        "stats, seeing 1%": get("/v1/stats", eve),
    }


def propose(bot: Client) -> None:
    arguments = values() | {"order_id": BUSY_ID}
    expect(
        bot.propose(workload.AUTOMATIC_TOOL, arguments, claim=True, **fields(1))["execute"],
        "a call",
    )


def command(site: Site, *arguments: str) -> tuple[float, float]:
    """Its seconds, and its peak memory in MB."""
    began, line = time.monotonic(), [sys.executable, "-m", "foureyes", *arguments]
    quiet = subprocess.DEVNULL
    child = subprocess.Popen(line, env=site.environment(), stdout=quiet, stderr=quiet)
    peak = 0
    while child.poll() is None:
        with open(f"/proc/{child.pid}/status") as status:
            peak = next((int(row.split()[1]) for row in status if row.startswith("VmHWM")), peak)
        time.sleep(0.05)
    expect(child.returncode == 0, arguments)
    return time.monotonic() - began, peak / 1000


def in_turn(small: dict[str, Work], large: dict[str, Work], samples: int) -> None:
    for name, first in small.items():
        both, count = (first, large[name]), 1 if name.startswith("foureyes") else samples
        pairs = [[timeit.timeit(ask, number=1) for ask in both] for _ in range(count)]
        few, many = (statistics.median(each) * 1000 for each in zip(*pairs, strict=True))
        print(f"| {name} | {few:.1f} ms | {many:.1f} ms | {many / few:.2f} |", flush=True)


def writes_beside(site: Site) -> None:
    """One client's p99, with the server otherwise idle and while it does heavy work."""
    mei = site.client("user:mei")

    def keep_asking(path: str, body: object, done: threading.Event) -> None:
        # The work is abandoned with its connection once the writes are timed.
        with suppress(httpx2.TimeoutException):
            while not done.is_set():
                with mei.http.stream("POST", path, json=body, timeout=BESIDE_SECONDS + 3) as answer:
                    expect(answer.is_success, path)
                    next((1 for _ in answer.iter_raw() if done.is_set()), None)

    def p99_beside(path: str, body: object) -> float:
        heavy = threading.Thread(target=keep_asking, args=(path, body, done := threading.Event()))
        heavy.start()
        busy = stage.load(site, "automatic", 1, BESIDE_SECONDS)["p99_ms"]
        done.set()
        heavy.join()
        return busy

    work = {"/v1/exports": {}, "/v1/policy/simulate": {"text": POLICY}}
    rounds = [
        [
            stage.load(site, "automatic", 1, BESIDE_SECONDS)["p99_ms"],
            *map(p99_beside, work, work.values()),
        ]
        for _ in range(BESIDE_ROUNDS)
    ]
    quiet, *others = map(statistics.median, zip(*rounds, strict=True))
    for path, busy in zip(work, others, strict=True):
        print(f"| p99 beside {path} | {quiet:.1f} ms alone | {busy:.1f} ms | {busy / quiet:.2f} |")


def compare(small: Site, large: Site) -> None:
    in_turn(requests(small), requests(large), SAMPLES)
    in_turn(surfaces(small, BUSY_ID), surfaces(large, BUSY_ID), 5)
    writes_beside(large)
    written = 3 * stage.load(large, "automatic", 32, BESIDE_SECONDS)["rate"]
    sizes = [site.service.tenants()[site.tenant] for site in (small, large)]
    print(f"The API writes {written:,.0f} events a second. The logs now have {sizes} events.")
    for site in (small, large):
        site.servers[0].kill()
        (site.home / "policy.yaml").write_text(POLICY)
        (site.home / "log.key").write_text(site.cli("key").stdout)
    for name, arguments in {
        "export": "export --out {home}/log.bundle",
        "export as CSV": "export --out {home}/log.csv --format csv",
        "verify a bundle": "verify {home}/log.bundle --key {home}/log.key",
        "verify the database": "verify",
        "rebuild": "rebuild",
        "simulate": "policy simulate {home}/policy.yaml",
    }.items():
        few, many = (command(s, *arguments.format(home=s.home).split()) for s in (small, large))
        cells = (f"{seconds:.1f} s, {peak:.0f} MB" for seconds, peak in (few, many))
        pace = f"{sizes[1] / many[0] / written:.1f} times the API's pace"
        print(f"| {name} | {' | '.join(cells)} | {many[0] / few[0]:.1f} | {pace} |", flush=True)


def policy_sizes() -> None:
    """Calls are spread over every tool and member, and the second pass is timed."""
    now, costs = datetime.now(UTC), []
    for tools, members in ((30, 10), (1000, 10_000)):
        policy = read_policy(workload.policy(tools, members))
        users = [f"u{number % members}" for number in range(10_000)]
        calls = [
            Call("agent:bot", f"tool_{n % tools}", values(), fresh_id(), {"owner": user}, user)
            for n, user in enumerate(users)
        ]

        def decide_all(policy=policy, calls=calls) -> None:
            for call in calls:
                assess(policy, call, (), now)

        costs.append(min(timeit.repeat(decide_all, number=1, repeat=4)) * 100)
    small, large = costs
    print(f"30 tools: {small:.0f} µs a decision. 1,000 tools and 10,000 members: {large:.0f} µs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--postgresql", action="store_true")
    given = parser.parse_args()
    policy_sizes()
    with ExitStack() as stack:
        postgres = stack.enter_context(stage.postgresql()) if given.postgresql else None
        sites = []
        for events in (given.events // 10, given.events):
            url = postgres and postgres.create_database()
            sites.append(stack.enter_context(stage.foureyes(url, POLICY)))
            fill(sites[-1], events)
        os.sync()
        print(f"| | {given.events // 10:,} events | {given.events:,} events | ratio |")
        compare(*sites)


if __name__ == "__main__":
    main()
