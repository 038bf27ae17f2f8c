"""Rebuilding the derived tables."""

import msgspec

from authz.errors import Conflict
from foureyes.service.committer import unavailable
from foureyes.service.service import Service
from ledger.appender import lock_head, outdate_caches
from ledger.database import DatabaseUnavailable
from ledger.log import Log
from projections.projector import DamagedLog
from projections.replay import Progress, replay


def rebuild(service: Service, tenant: str, progress: Progress = lambda done, total: None) -> int:
    """One transaction under the head lock: writes wait, and reads see the old tables until it ends.

    Gives the number of events replayed.
    """
    try:
        with service.database.transaction() as connection:
            head = lock_head(connection, tenant)
            replay(Log(connection, tenant), head.size, connection, progress)
            outdate_caches(connection, head)
    except DatabaseUnavailable as error:
        raise unavailable(error) from None
    except (DamagedLog, msgspec.DecodeError) as error:
        raise Conflict(
            "damaged_log",
            f"The log is damaged, and nothing changed: {error}. Run `foureyes verify`.",
        ) from None
    return head.size
