"""Rebuilding the derived tables."""

import msgspec

from foureyes.engine.committer import damaged
from foureyes.service.delivery.following import connected
from foureyes.service.service import Service
from ledger.appender import lock_head, outdate_caches
from ledger.log import DamagedLog, Log
from projections.replay import Progress, Replay, quietly


def rebuild(service: Service, tenant: str, progress: Progress = quietly) -> int:
    """One transaction under the head lock: writes wait, and reads see the old tables until it ends.

    Gives the number of events replayed.
    """
    try:
        with connected(service, atomic=True) as connection:
            head, log = lock_head(connection, tenant), Log(connection, tenant)
            replay = Replay(log, connection)
            for envelopes in log.pages(0, head.size):
                replay.add(envelopes)
                progress(replay.size, head.size)
            if replay.size != head.size:
                raise DamagedLog(f"event {replay.size} is missing")
            outdate_caches(connection, head)
    except (DamagedLog, msgspec.DecodeError) as error:
        raise damaged(error) from None
    return head.size
