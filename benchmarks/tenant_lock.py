"""What one tenant's head lock allows: `python -m benchmarks.tenant_lock`.

Processes propose and claim through the service, with no HTTP, on one tenant or on one each.
"""

import argparse
import asyncio
import multiprocessing
import os
import statistics
import tempfile
import time
import uuid
from contextlib import closing
from pathlib import Path

from benchmarks import stage, workload
from foureyes.engine.committer import Committed
from foureyes.service.actions.lifecycle import Propose
from foureyes.service.inputs import Proposal
from foureyes.service.service import Service
from foureyes.settings import Settings
from tests.support.site import Site

WARM_UP_SECONDS = 0.5


def drive(settings: Settings, token: str, callers: int, seconds: float) -> tuple[float, int]:
    """One process's commands a second, and its median batch."""
    service, batches = Service(settings), list[Committed]()
    service.observers.append(batches.append)
    caller = service.authenticate(token)

    async def call_until(end: float) -> None:
        while time.monotonic() < end:
            key = uuid.uuid4().hex
            proposal = Proposal(
                tool=workload.AUTOMATIC_TOOL,
                arguments={"order_id": key, "amount": 80, "note": "x" * 450},
                facts={"owner": key[:3]},
                on_behalf_of=key[:3],
                request_id=key,
                idempotency_key=key,
                claim=True,
            )
            action, _ = await service.submit(caller, Propose(caller, proposal))
            if not action["execute"]:
                raise RuntimeError(action["message"])

    async def measure() -> float:
        for duration in (WARM_UP_SECONDS, seconds):
            batches.clear()
            started = time.monotonic()
            await asyncio.gather(*(call_until(started + duration) for _ in range(callers)))
        return sum(each.commands for each in batches) / (time.monotonic() - started)

    with closing(service):
        return asyncio.run(measure()), statistics.median_low(each.commands for each in batches)


def one_row(site: Site, processes: int, tenants: int, callers: int, seconds: float) -> str:
    own = [site.for_tenant(f"t{uuid.uuid4().hex[:8]}") for _ in range(tenants)]
    for each in own:
        each.apply(workload.policy())
    tokens = [own[number % tenants].token("agent:bot") for number in range(processes)]
    with multiprocessing.get_context("spawn").Pool(processes) as pool:
        work = [(site.service.settings, token, callers, seconds) for token in tokens]
        rates, batches = zip(*pool.starmap(drive, work, chunksize=1), strict=True)
    return f"| {processes} | {tenants} | {callers} | {max(batches)} | {sum(rates):,.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--processes", type=int, default=min(os.cpu_count() or 2, 4))
    options = parser.parse_args()
    many = options.processes
    rows = [(1, 1, 1), (1, 1, 32), (1, 1, 256), (many, 1, 32), (many, 1, 256), (many, many, 256)]
    print("| processes | tenants | callers a process | batch | commands a second |")
    print("|---|---|---|---|---|")
    with (
        stage.postgresql() as postgres,
        tempfile.TemporaryDirectory() as home,
        closing(Site(Path(home), postgres.create_database())) as site,
    ):
        for row in rows:
            print(one_row(site, *row, options.seconds), flush=True)


if __name__ == "__main__":
    main()
