"""Recording passed deadlines. They hold without it; it frees what waits on them."""

import asyncio
from contextlib import suppress

from approvals.commands import Lapse
from authz.errors import Unavailable
from foureyes.service.actions import Act
from foureyes.service.service import Service, system
from projections.search import overdue

INTERVAL_SECONDS = 0.5
MAX_AT_ONCE = 200


async def sweep_forever(service: Service) -> None:
    """Safe on many servers at once: a deadline that is recorded already gives no event."""
    sweeps: dict[str, asyncio.Task[None]] = {}
    # A task for each tenant, so that one whose head is locked delays no other.
    async with asyncio.TaskGroup() as group:
        while True:
            await asyncio.sleep(INTERVAL_SECONDS)
            for tenant in service.feed.sizes:
                if tenant not in sweeps or sweeps[tenant].done():
                    sweeps[tenant] = group.create_task(sweep(service, tenant))


async def sweep(service: Service, tenant: str) -> None:
    caller = system(tenant, "clock")
    with suppress(Unavailable):
        while ids := await service.query(
            caller, lambda r: overdue(r.workspace, r.now, MAX_AT_ONCE)
        ):
            await asyncio.gather(*(service.submit(caller, Act(each, Lapse())) for each in ids))
            if len(ids) < MAX_AT_ONCE:
                return
