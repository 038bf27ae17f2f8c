"""Prometheus metrics. With several workers, any of them answers for all."""

import asyncio
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead
from prometheus_client.registry import Collector

from foureyes.engine.committer import Committed
from foureyes.errors import Unavailable
from foureyes.service.installation.vitals import read_vitals
from foureyes.service.service import Service

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
SAMPLE_SECONDS = 0.5

_OWN = CollectorRegistry()

DECISIONS = Counter(
    "foureyes_decisions", "Proposals, by the policy's decision.", ["decision"], registry=_OWN
)
EVENTS = Counter("foureyes_events", "Events that this server appended.", ["type"], registry=_OWN)
PROBLEMS = Counter(
    "foureyes_http_problems", "Calls that were refused.", ["status", "code"], registry=_OWN
)
COMMIT_SECONDS = Histogram(
    "foureyes_commit_seconds",
    "From asking for the tenant's lock to a durable commit.",
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
    registry=_OWN,
)
BATCH_SIZE = Histogram(
    "foureyes_batch_size",
    "Commands in one commit.",
    buckets=[2**power for power in range(9)],
    registry=_OWN,
)
WAITING_WRITES = Gauge(
    "foureyes_waiting_writes",
    "Commands that are accepted and not yet committed.",
    multiprocess_mode="livesum",
    registry=_OWN,
)
WAITING_REQUESTS = Gauge(
    "foureyes_waiting_requests",
    "Requests that are waiting for a decision.",
    multiprocess_mode="livesum",
    registry=_OWN,
)


def observe(batch: Committed) -> None:
    COMMIT_SECONDS.observe(batch.seconds)
    BATCH_SIZE.observe(batch.commands)
    done = batch.transaction
    for counter, labels in ((EVENTS, done.event_types), (DECISIONS, done.decisions)):
        for label in set(labels):
            _labelled(counter, label).inc(labels.count(label))


@cache
def _labelled(counter: Counter, label: str) -> Counter:
    return counter.labels(label)


async def sample_forever(service: Service) -> None:
    for decision in ("approved", "pending", "suggested", "denied"):
        DECISIONS.labels(decision)
    while True:
        WAITING_WRITES.set(service.waiting_writes)
        WAITING_REQUESTS.set(service.feed.waiting)
        await asyncio.sleep(SAMPLE_SECONDS)


def exposition(service: Service) -> bytes:
    """Blocks on the database."""
    registry = CollectorRegistry()
    if folder := os.environ.get(FOLDER_VARIABLE):
        _forget_dead_workers(Path(folder))
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(_OWN)
    registry.register(_FromTheDatabase(service))
    return generate_latest(registry)


class _FromTheDatabase(Collector):
    """The metrics that are read from the database, and so are the same on every server."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        try:
            vitals = read_vitals(self._service)
        except Unavailable:
            vitals = None
        yield GaugeMetricFamily("foureyes_database_up", "Whether it answers.", int(bool(vitals)))
        if vitals is None:
            return
        tenant, queue, follower = ["tenant"], ["tenant", "status"], ["tenant", "follower"]
        for name, meaning, labels, samples in (
            ("ledger_events", "Events in the log.", tenant, vitals.sizes),
            ("queue_depth", "Actions that wait for a person.", queue, vitals.queue_depths),
            ("queue_age_seconds", "Since the oldest was proposed.", queue, vitals.queue_ages),
            ("follower_lag_events", "Events not yet passed on.", follower, vitals.follower_lags),
        ):
            family = GaugeMetricFamily(f"foureyes_{name}", meaning, labels=labels)
            for values, number in samples.items():
                family.add_metric(values, number)
            yield family


def _forget_dead_workers(folder: Path) -> None:
    for file in folder.glob("gauge_livesum_*.db") if os.name == "posix" else ():
        pid = int(file.stem.rpartition("_")[2])
        try:
            os.kill(pid, 0)
        except OSError:
            mark_process_dead(pid)  # type: ignore[no-untyped-call]
