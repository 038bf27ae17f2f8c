"""One fault run. The seed fixes the faults and each client's choices, but not their timing."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from random import Random
from typing import NamedTuple

from tests.support.site import Client, wait_until
from tests.system.chaos.checker import violations
from tests.system.chaos.clients import AGENTS, AUDITOR, POLICY, REVIEWERS, Clients, History
from tests.system.chaos.cluster import Cluster

FAULTS_BETWEEN_KAFKA_READS = 20
RECOVERY_SECONDS = 60
LEAST_PAYMENTS = 100
FAULTS_A_STRETCH = 5
ALONE = ", one server alone"


class Report(NamedTuple):
    faults: Counter
    history: History
    events: int
    violations: dict


def run(home, *, seed, faults, dialect="postgresql", broken=(), progress=lambda done, fault: None):
    """`faults` is how many to draw, or a list of their names.

    A name that ends in `ALONE` befalls a server that has been getting all the requests.
    """
    random = Random(seed)
    with ExitStack() as stack:
        cluster = Cluster(stack, home, dialect, broken)
        cluster.site.apply(POLICY)
        tokens = {each: cluster.site.token(each) for each in (*AGENTS, *REVIEWERS, AUDITOR)}
        threads = stack.enter_context(ThreadPoolExecutor(1))
        cluster.start_servers()
        if isinstance(faults, int):
            faults = random.choices(cluster.faults(), k=faults)
            faults = [name + ALONE * (n // FAULTS_A_STRETCH % 2) for n, name in enumerate(faults)]

        clients = Clients([server.url for server in cluster.servers], tokens, seed)
        history, load = clients.history, threads.submit(asyncio.run, clients.run())
        try:
            for done, fault in enumerate(faults, 1):
                _route(cluster, clients, random, alone=fault.endswith(ALONE))
                # Each fault must find payments flowing again, with no help from anyone.
                _await_payments(load, history, len(history.payments) + 5)
                getattr(cluster, fault.removesuffix(ALONE))(random)
                progress(done, fault)
                if cluster.kafka and done % FAULTS_BETWEEN_KAFKA_READS == 0:
                    cluster.published()
            least = LEAST_PAYMENTS * (2 if broken else 1)
            _await_payments(load, history, max(len(history.payments) + 5, least))
        finally:
            clients.stopping = True
        load.result()

        auditor = Client(cluster.servers[0].url, tokens[AUDITOR])
        stack.callback(auditor.http.close)
        events, published = _settled(cluster, auditor)
        verified = cluster.site.cli("verify", check=False)
        found = violations(history, events, published, verified)
        return Report(Counter(faults), history, len(events), found)


def _route(cluster, clients, random, *, alone):
    cluster.alone = (cluster.alone or random.choice(cluster.servers)) if alone else None
    clients.only = cluster.alone and cluster.alone.url


def _await_payments(load, history, count):
    wait_until(lambda: len(history.payments) >= count or load.done(), RECOVERY_SECONDS)
    if load.done():
        load.result()


def _settled(cluster, auditor):
    """The ledger and the topic, once no lease is left to lapse and the relay has caught up."""

    def read(path, **query):
        return wait_until(lambda: (page := auditor.get(path, **query)).http == 200 and page)

    def size():
        return cluster.site.service.tenants()[cluster.site.tenant]

    def caught_up():
        return [each["lag"] for each in read("/v1/followers")["items"]] == [0]

    wait_until(lambda: not read("/v1/actions", status="running")["items"], RECOVERY_SECONDS)
    if cluster.kafka is None:
        return auditor.all("/v1/events", limit=1000), None
    cluster.site.service.database.close()  # Its connections may be from before a crash.
    for _ in range(10):
        before = size()
        with suppress(AssertionError):  # If it never does, the checker says what is missing.
            wait_until(caught_up, RECOVERY_SECONDS)
        settled = auditor.all("/v1/events", limit=1000), cluster.published()
        if size() == before:
            return settled
    raise AssertionError("the ledger goes on growing with no client at work")
