"""foureyes beside its peers, interleaved on one PostgreSQL. Run it with `make bench`."""

import argparse
import statistics
import sys
import tempfile
from collections import defaultdict
from itertools import product
from typing import NamedTuple

from benchmarks import stage
from tests.support.postgres import Postgres

PEERS_PYTHON = ".venv/peers/bin/python"


class Contest(NamedTuple):
    title: str
    figure: str
    clients: int
    ours: list[str]
    peers: list[tuple[str, str]]
    on_sqlite: bool = False
    servers: tuple[int, ...] = (1,)


AUTOMATIC = [(peer, "automatic") for peer in ("dbos", "langgraph", "ctrlrun")]
AUTOMATIC.append(("dbos", "automatic-threads"))
APPROVED = [(peer, "approved") for peer in ("dbos", "langgraph", "ctrlrun")]
NOTES = [("eventsourcing", "notes"), ("eventsourcing", "notes-functions")]
WAKE = [("dbos", "wake"), ("langgraph", "wake")]

CONTESTS = {
    "automatic": Contest(
        "automatic calls a second", "rate", 32, ["automatic", "sdk-automatic"], AUTOMATIC
    ),
    "approved": Contest(
        "approved calls a second", "rate", 32, ["approved", "sdk-approved"], APPROVED
    ),
    "latency": Contest(
        "an automatic call, ms", "median_ms", 1, ["automatic", "sdk-automatic"], AUTOMATIC
    ),
    "wake": Contest(
        "from a vote to the tool starting, ms",
        "median_ms",
        1,
        ["wake", "sdk-wake", "page-wake"],
        WAKE,
    ),
    "bytes": Contest("bytes stored a call", "bytes", 32, ["automatic"], AUTOMATIC[-1:]),
    "servers": Contest(
        "automatic calls a second on one tenant", "rate", 32, ["automatic"], [], servers=(1, 2)
    ),
    "notes": Contest("notes a second, in batches of 100", "rate", 4, ["notes"], NOTES),
    "sqlite": Contest(
        "automatic calls a second on SQLite",
        "rate",
        32,
        ["automatic"],
        [("ctrlrun", "automatic")],
        True,
    ),
}


def one_round(contest: Contest, postgres: Postgres, seconds: float) -> dict[str, float]:
    """Each entrant starts on an empty database."""
    found = {}
    for work, servers in product(contest.ours, contest.servers):
        url = None if contest.on_sqlite else postgres.create_database()
        with stage.foureyes(url, servers=servers) as site:
            figures = stage.load(site, work, contest.clients, seconds)
        name = f"foureyes {work}" + (f", {servers} servers" if servers > 1 else "")
        found[name] = with_bytes(figures, url)
        postgres.drop_databases()
    for peer, work in contest.peers:
        url = None if contest.on_sqlite else postgres.create_database()
        with tempfile.TemporaryDirectory() as folder:
            module, target = f"benchmarks.peers.{peer}_load", url or f"{folder}/peer.db"
            figures = stage.measure(
                [PEERS_PYTHON, "-m", module, work, target], contest.clients, seconds
            )
        found[f"{peer} {work}"] = with_bytes(figures, url)
        postgres.drop_databases()
    return {name: figures[contest.figure] for name, figures in found.items()}


def with_bytes(figures: stage.Figures, url: str | None) -> stage.Figures:
    return figures | {"bytes": stage.stored_bytes(url) / figures["steps"]} if url else figures


def report(contest: Contest, samples: dict[str, list[float]]) -> None:
    medians = {name: statistics.median(each) for name, each in samples.items()}
    peers = [median for name, median in medians.items() if not name.startswith("foureyes")]
    peers = peers or list(medians.values())[:1]
    best = max(peers) if contest.figure == "rate" else min(peers)
    digits = 2 if contest.figure == "median_ms" else 0
    print(f"\n{contest.title}, {contest.clients} client(s): median (lowest to highest), ratio")
    for name, each in samples.items():
        spread = f"({min(each):,.{digits}f} to {max(each):,.{digits}f})"
        print(f"  {name:32}{medians[name]:>9,.{digits}f}  {spread:22}{medians[name] / best:6.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=list(CONTESTS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=3)
    given = parser.parse_args()
    samples: dict[str, dict[str, list[float]]] = {
        name: defaultdict(list) for name in given.only or CONTESTS
    }
    with stage.postgresql() as postgres:
        for number in range(given.rounds):
            print(f"round {number + 1} of {given.rounds}", file=sys.stderr)
            for name, entrants in samples.items():
                for entrant, figure in one_round(CONTESTS[name], postgres, given.seconds).items():
                    entrants[entrant].append(figure)
    for name, entrants in samples.items():
        report(CONTESTS[name], entrants)


if __name__ == "__main__":
    main()
