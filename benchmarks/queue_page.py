"""How the queue page's time grows with the queue: `python -m benchmarks.queue_page`.

Two tenants of one server hold 100 and 10,000 pending actions. Their pages are loaded in turn.
"""

import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from tests.dashboard.people import Session
from tests.support.postgres import Postgres, binaries
from tests.support.site import Site

SIZES = (100, 10_000)
LOADS = 40
BATCH = 100


def fill(tenant: Site, size: int) -> None:
    tenant.apply()
    bot = tenant.client("agent:bot")
    for start in range(0, size, BATCH):
        calls = [{"path": "/v1/actions", "body": _refund(n)} for n in range(start, start + BATCH)]
        answers = bot.post("/v1/batch", calls=calls)["answers"]
        if {each["body"].get("status") for each in answers} != {"pending"}:
            raise SystemExit(f"The queue could not be filled: {answers[0]}")


def _refund(number: int) -> dict[str, object]:
    return {
        "tool": "refund_order",
        "arguments": {"order_id": f"A{number}", "amount": 80},
        "request_id": f"r{number}",
        "idempotency_key": f"k{number}",
    }


def median_ms(database_url: str | None) -> list[float]:
    with tempfile.TemporaryDirectory() as home, closing(Site(Path(home), database_url)) as site:
        site.serve()
        sessions = []
        for size in SIZES:
            fill(tenant := site.for_tenant(f"queue-{size}"), size)
            sessions.append(Session(tenant, "sam"))
        times: list[list[float]] = [[] for _ in SIZES]
        for _ in range(LOADS):
            for session, taken in zip(sessions, times, strict=True):
                started = time.perf_counter()
                page = session.get("/")
                taken.append((time.perf_counter() - started) * 1000)
                if "data-row" not in page.text:
                    raise SystemExit(f"The page shows no queue (status {page.status_code}).")
        return [statistics.median(taken) for taken in times]


def main() -> None:
    with ExitStack() as stack:
        databases: dict[str, str | None] = {"SQLite": None}
        if binaries():
            databases["PostgreSQL"] = stack.enter_context(closing(Postgres())).create_database()
        for name, url in databases.items():
            short, long = median_ms(url)
            print(
                f"{name}: {short:.1f} ms with {SIZES[0]:,} pending, {long:.1f} ms with "
                f"{SIZES[1]:,}: {long / short:.2f} times"
            )


if __name__ == "__main__":
    main()
