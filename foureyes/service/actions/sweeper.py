"""Recording passed deadlines. They hold without it; it frees what waits on them."""

import asyncio
import logging
from contextlib import suppress

from sqlalchemy import bindparam, exists, select

from approvals.commands import Lapse
from foureyes.errors import Unavailable
from foureyes.service.actions.lifecycle import Act
from foureyes.service.service import Service, system
from ledger.database import DatabaseUnavailable
from ledger.envelope import to_micros
from ledger.schema import heads
from projections.schema import actions
from projections.search import overdue

INTERVAL_SECONDS = 0.5
MAX_AT_ONCE = 200

logger = logging.getLogger("foureyes")

_OVERDUE = exists().where(
    actions.c.tenant == heads.c.tenant,
    actions.c.status.in_(["pending", "approved", "running"]),
    actions.c.due <= bindparam("now"),
)
# As a column, it is one index probe a tenant. As a filter, PostgreSQL may scan the whole index.
_TENANTS = select(heads.c.tenant, _OVERDUE)


async def sweep_forever(service: Service) -> None:
    """Safe on many servers at once: a deadline that is recorded already gives no event."""
    sweeps: dict[str, asyncio.Task[None]] = {}
    # A task for each tenant, so that one whose head is locked delays no other.
    async with asyncio.TaskGroup() as group:
        while True:
            await asyncio.sleep(INTERVAL_SECONDS)
            for tenant in await asyncio.to_thread(_tenants_behind, service):
                if tenant not in sweeps or sweeps[tenant].done():
                    sweeps[tenant] = group.create_task(sweep(service, tenant))


async def sweep(service: Service, tenant: str) -> None:
    caller = system(tenant, "clock")
    try:
        while ids := await service.query(
            caller, lambda r: overdue(r.workspace, r.now, MAX_AT_ONCE)
        ):
            await asyncio.gather(*(service.submit(caller, Act(each, Lapse())) for each in ids))
            if len(ids) < MAX_AT_ONCE:
                return
    except Unavailable:
        return
    except Exception:
        logger.exception("a sweep failed", extra={"tenant": tenant})


def _tenants_behind(service: Service) -> list[str]:
    with suppress(DatabaseUnavailable), service.database.connect() as connection:
        rows = connection.execute(_TENANTS, {"now": to_micros(service.clock())})
        return [tenant for tenant, behind in rows if behind]
    return []
