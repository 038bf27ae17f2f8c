"""The presses that have been answered, so that one sent again does nothing on any server."""

import secrets
from datetime import timedelta

from sqlalchemy import delete, select

from foureyes.service.delivery.following import connected
from foureyes.service.delivery.schema import presses
from foureyes.service.service import Service, wall_clock
from ledger import bulk
from ledger.envelope import to_micros

FRESH_FOR = timedelta(minutes=5)
"""An older press is refused for its age."""
KEPT_FOR = timedelta(hours=1)
"""Well past `FRESH_FOR`, as the servers' clocks may differ."""


def is_first_time(service: Service, tenant: str, press_id: str) -> bool:
    now, mark = wall_clock(), secrets.token_hex(8)
    ours = presses.c.tenant == tenant
    with connected(service, atomic=True) as connection:
        connection.execute(delete(presses).where(ours, presses.c.time < to_micros(now - KEPT_FOR)))
        bulk.write(connection, [(presses, "ignore", [(tenant, press_id, to_micros(now), mark)])])
        first = connection.scalar(select(presses.c.mark).where(ours, presses.c.id == press_id))
    return bool(first == mark)
