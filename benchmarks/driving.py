"""Closed-loop load, the same for us and for every peer. Standard library only."""

import argparse
import asyncio
import json
import os
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

WARM_UP_SECONDS = 1.0
SETTLE_SECONDS = 0.05
"""How long a call waits for its vote, when the time from the vote is what is measured."""
BATCH = 100

Values = dict[str, object]


def fresh_id() -> str:
    return os.urandom(12).hex()


def values() -> Values:
    """About 500 bytes of JSON, never the same twice."""
    noise = os.urandom(180).hex()
    fields: Values = {f"field_{n}": noise[n * 60 : n * 60 + 60] for n in range(6)}
    return {"order_id": fresh_id(), "amount": 1 + int(noise[:2], 16), **fields}


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("work")
    parser.add_argument("target", help="A database's URL or file, or a server's URL.")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=3)
    return parser.parse_args()


class Run:
    """A step that returns a number gives its own latency, in seconds."""

    def __init__(self, given: argparse.Namespace, units_per_step: int = 1) -> None:
        self._clients, self._seconds, self._units = given.clients, given.seconds, units_per_step
        self._start = time.monotonic() + WARM_UP_SECONDS
        self._end = self._start + given.seconds
        self._latencies: list[float] = []
        self._finished: list[None] = []

    async def tasks(self, step: Callable[[int], Awaitable[float | None]]) -> None:
        async def client(number: int) -> None:
            while (began := time.monotonic()) < self._end:
                self._count(began, await step(number))

        await asyncio.gather(*map(client, range(self._clients)))
        self._print()

    def threads(self, step: Callable[[], float | None]) -> None:
        def client(_number: int) -> None:
            while (began := time.monotonic()) < self._end:
                self._count(began, step())

        with ThreadPoolExecutor(self._clients) as pool:
            list(pool.map(client, range(self._clients)))
        self._print()

    def _count(self, began: float, latency: float | None) -> None:
        self._finished.append(None)
        if self._start <= (now := time.monotonic()) < self._end:
            self._latencies.append(now - began if latency is None else latency)

    def _print(self) -> None:
        ordered = sorted(self._latencies)
        figures = {
            "rate": len(ordered) * self._units / self._seconds,
            "steps": len(self._finished),
            "median_ms": ordered[len(ordered) // 2] * 1000,
            "p99_ms": ordered[len(ordered) * 99 // 100] * 1000,
        }
        print(json.dumps(figures), flush=True)


def expect(condition: object, what: object) -> None:
    if not condition:
        raise SystemExit(f"the benchmark did not do its work: {what}")
