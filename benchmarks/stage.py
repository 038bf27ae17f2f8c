"""Setting up what is measured: a PostgreSQL, a server on it, and processes that make load."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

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
def foureyes(database_url: str | None, policy: str = workload.policy()) -> Iterator[Site]:
    """A server as shipped, on SQLite if there is no URL."""
    with tempfile.TemporaryDirectory() as home, closing(Site(Path(home), database_url)) as site:
        site.apply(policy)
        site.serve()
        yield site


def load(site: Site, work: str, clients: int, seconds: float) -> Figures:
    tokens = {"BENCH_AGENT": site.token("agent:bot"), "BENCH_REVIEWER": site.token("user:mei")}
    command = [sys.executable, "-m", "benchmarks.foureyes_load", work, site.servers[0].url]
    return measure(command, clients, seconds, site.environment(**tokens))


def measure(
    command: list[str], clients: int, seconds: float, environment: dict[str, str] | None = None
) -> Figures:
    command = [*command, "--clients", str(clients), "--seconds", str(seconds)]
    output = subprocess.check_output(command, env=environment, timeout=seconds + 120)
    figures: Figures = json.loads(output.splitlines()[-1])
    return figures
