"""Every tenant's queue and followers at a glance, for the operator's metrics."""

from typing import NamedTuple

from sqlalchemy import and_, func, select

from foureyes.service.delivery.followers import follower_lags
from foureyes.service.service import Service, system
from ledger import log
from ledger.envelope import from_micros
from ledger.schema import events
from projections.schema import actions

QUEUED = ("pending", "unknown")

Samples = dict[tuple[str, ...], float]

_queues = (
    select(actions.c.tenant, actions.c.status, func.count().label("depth"))
    .add_columns(func.min(actions.c.seq).label("oldest"))
    # Only actions that wait have a `due`, so this reads a small partial index and not the history.
    .where(actions.c.status.in_(QUEUED), actions.c.due.is_not(None))
    .group_by(actions.c.tenant, actions.c.status)
    .subquery()
)
_QUEUES = select(_queues.c.tenant, _queues.c.status, _queues.c.depth, events.c.time).join_from(
    _queues, events, and_(events.c.tenant == _queues.c.tenant, events.c.seq == _queues.c.oldest)
)


class Vitals(NamedTuple):
    sizes: Samples
    queue_depths: Samples
    queue_ages: Samples
    follower_lags: Samples


def read_vitals(service: Service) -> Vitals:
    with service.read(system("default", "metrics"), snapshot=True) as reader:
        sizes = log.sizes(reader.connection)
        depths: Samples = {(tenant, status): 0 for tenant in sizes for status in QUEUED}
        ages = dict(depths)
        for tenant, status, depth, micros in reader.connection.execute(_QUEUES):
            depths[tenant, status] = depth
            ages[tenant, status] = max((reader.now - from_micros(micros)).total_seconds(), 0)
    lags: Samples = dict(follower_lags(service).items())
    return Vitals({(tenant,): size for tenant, size in sizes.items()}, depths, ages, lags)
