"""Kafka out: each envelope and checkpoint as a CloudEvent, in binary mode.

A record's value is the envelope's stored bytes, so a consumer can rebuild the Merkle tree.
"""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from hashlib import sha256

from cloudevents.core.bindings.kafka import to_binary
from cloudevents.core.formats.json import JSONFormat
from cloudevents.core.v1.event import CloudEvent

from foureyes.relay.follower import Follower, Store
from foureyes.relay.kafka_producer import Producer, Record
from foureyes.relay.kafka_settings import KafkaSettings
from foureyes.service.delivery import following
from foureyes.service.delivery.cursors import Cursor, Standing
from foureyes.service.delivery.followers import KAFKA
from foureyes.service.delivery.following import Progress, SignedNote
from foureyes.service.delivery.notice import Notice
from foureyes.service.service import Reader
from foureyes.service.terms import from_micros

EVENTS_A_TURN = 1000
_FORMAT = JSONFormat()


class Outlet:
    """The Kafka producer that all tenants of a process share, on a thread of its own."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.topic = settings.topic
        self._stopping = threading.Event()
        self._producer = Producer(settings, self._stopping)
        self._thread = ThreadPoolExecutor(1, "kafka-out")

    async def publish(self, records: list[Record]) -> None:
        await asyncio.wrap_future(self._thread.submit(self._producer.publish, records))

    def close(self) -> None:
        self._stopping.set()
        self._thread.submit(self._producer.close)
        self._thread.shutdown(wait=False)


class KafkaOut(Follower):
    def __init__(self, store: Store, tenant: str, outlet: Outlet) -> None:
        super().__init__(store, tenant, KAFKA)
        self._outlet = outlet
        self._topic = outlet.topic.replace("{tenant}", tenant)

    def has_work(self, standing: Standing, now: int) -> bool:
        unsent = standing.cursor.checkpoint < standing.newest_checkpoint <= standing.size
        return unsent or super().has_work(standing, now)

    async def turn(self, cursor: Cursor) -> Progress:
        records, progress = await self.store.read(self.tenant, lambda r: self._read(r, cursor))
        await self._outlet.publish(records)
        return progress

    def _read(self, reader: Reader, cursor: Cursor) -> tuple[list[Record], Progress]:
        leaves, end, more = following.read_on(reader, cursor.position, EVENTS_A_TURN)
        notes = following.checkpoints_between(reader, cursor.checkpoint, end)
        records = [*map(self._event, leaves), *map(self._checkpoint, notes)]
        return records, Progress(end, checkpoint=notes[-1].size if notes else None, more=more)

    def _event(self, leaf: bytes) -> Record:
        event_id, envelope = Notice.of(leaf)
        seq = str(envelope.seq)
        attributes = {"id": event_id, "seq": seq, "datacontenttype": "application/json"}
        return self._record(envelope.type, envelope.time, envelope.request_id, leaf, attributes)

    def _checkpoint(self, signed: SignedNote) -> Record:
        size, time = str(signed.size), from_micros(signed.time)
        note = signed.note.encode()
        note_id = f"checkpoint_{sha256(note).hexdigest()[:32]}"
        attributes = {"id": note_id, "size": size, "datacontenttype": "text/plain"}
        return self._record("checkpoint", time, None, note, attributes)

    def _record(
        self, kind: str, time: datetime, request_id: str | None, data: bytes, own: dict[str, str]
    ) -> Record:
        common = {"source": f"/foureyes/{self.tenant}", "tenant": self.tenant, "time": time}
        event = CloudEvent({**common, **own, "type": f"foureyes.{kind}"}, data)
        message = to_binary(event, _FORMAT)
        key = f"{self.tenant}/{request_id or ''}".encode()
        return Record(self._topic, key, message.value, list(message.headers.items()))
