"""Telling a channel of new findings."""

from foureyes.relay.channels import Channel
from foureyes.relay.follower import Follower, Store
from foureyes.relay.message import NotSent, SlowDown
from foureyes.relay.messages import EVENTS_A_TURN
from foureyes.relay.settings import RelaySettings
from foureyes.service.delivery import following
from foureyes.service.delivery.cursors import Cursor
from foureyes.service.delivery.following import Progress
from foureyes.service.findings.findings import first_open_seq, still_open
from foureyes.service.service import Reader
from foureyes.service.terms import decode_envelope


class FindingsMessenger(Follower):
    """Sends at most one message a digest period, of all that was raised meanwhile."""

    def __init__(self, store: Store, tenant: str, channel: Channel, times: RelaySettings) -> None:
        super().__init__(store, tenant, channel.name)
        self._channel, self._digest_seconds = channel, times.notify_digest.total_seconds()

    def first_position(self, reader: Reader) -> int:
        return first_open_seq(reader)

    async def turn(self, cursor: Cursor) -> Progress:
        progress, kinds = await self.store.read(self.tenant, lambda r: self._read(r, cursor))
        if not kinds:
            return progress
        try:
            await self._channel.send(self._channel.wording(self.tenant).findings(kinds))
        except SlowDown as refusal:
            return Progress(cursor.position, pause_seconds=max(refusal.seconds, 1))
        except NotSent as failure:
            return Progress(cursor.position, error=failure.detail)
        return progress._replace(pause_seconds=self._digest_seconds)

    def _read(self, reader: Reader, cursor: Cursor) -> tuple[Progress, dict[str, str]]:
        self._channel.check(reader)
        leaves, end, more = following.read_on(
            reader, cursor.position, EVENTS_A_TURN, ["finding.raised"]
        )
        ids = [decode_envelope(leaf).data["id"] for leaf in leaves]
        return Progress(end, more=more), still_open(reader, ids, self._channel.audience.where)
