"""Setting up what is measured: a PostgreSQL, a server on it, and processes that make load."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg

from benchmarks import workload
from tests.support.postgres import Postgres
from tests.support.site import Site

Figures = dict[str, float]


@contextmanager
def postgresql() -> Iterator[Postgres]:
    """With its default settings, which sync every commit, and room for the peers' pools."""
    with closing(Postgres("max_connections=200")) as server:
        yield server


@contextmanager
def foureyes(
    database_url: str | None, policy: str = workload.policy(), servers: int = 1
) -> Iterator[Site]:
    """Servers as shipped, on SQLite if there is no URL."""
    with tempfile.TemporaryDirectory() as home, closing(Site(Path(home), database_url)) as site:
        site.apply(policy)
        for _ in range(servers):
            site.serve()
        yield site


def load(site: Site, work: str, clients: int, seconds: float) -> Figures:
    tokens = {"BENCH_AGENT": site.token("agent:bot"), "BENCH_REVIEWER": site.token("user:mei")}
    if work == "page-wake":
        tokens["BENCH_SESSION"] = site.token("user:mei", kind="session")
    urls = ",".join(server.url for server in site.servers)
    command = [sys.executable, "-m", "benchmarks.foureyes_load", work, urls]
    return measure(command, clients, seconds, site.environment(**tokens))


def stored_bytes(database_url: str) -> int:
    """The size of every table and index."""
    with psycopg.connect(database_url) as connection:
        sizes = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
        return int(connection.execute(sizes).fetchall()[0][0] or 0)


def measure(
    command: list[str], clients: int, seconds: float, environment: dict[str, str] | None = None
) -> Figures:
    command = [*command, "--clients", str(clients), "--seconds", str(seconds)]
    output = subprocess.check_output(command, env=environment, timeout=seconds + 120)
    figures: Figures = json.loads(output.splitlines()[-1])
    return figures
