"""Kafka in: the records of a topic become one agent's notes.

The consumer group shares the partitions among servers, and moves them when one stops answering.
"""

import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from typing import Any

from kafka import KafkaConsumer
from kafka.errors import KafkaError

from foureyes.errors import Invalid, NotFound, Refusal, Unavailable
from foureyes.relay.kafka_client import open_client
from foureyes.relay.kafka_producer import Producer, Record
from foureyes.relay.kafka_settings import Binding, KafkaSettings
from foureyes.service.actions.notes import RecordNotes
from foureyes.service.inputs import MAX_NOTES, Note, Notes, validate
from foureyes.service.service import Service, system
from foureyes.service.terms import codec

MAX_RECORD_BYTES = 8 << 20
RECORDS_A_POLL = 500
RETRY_SECONDS = 1
_TOO_LARGE = ("MessageSizeTooLargeError", "RecordListTooLargeError")

logger = logging.getLogger("foureyes")


class KafkaIn(threading.Thread):
    def __init__(self, service: Service, settings: KafkaSettings, binding: Binding) -> None:
        super().__init__(name="kafka-in", daemon=True)
        self._service, self._settings, self._binding = service, settings, binding
        self._stopping = threading.Event()
        self._dead_letters = Producer(settings, self._stopping)
        self._last_failure: str | None = None

    def close(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        with closing(self._dead_letters):
            while not self._stopping.is_set():
                try:
                    self._consume()
                except Exception as error:
                    self._report(error)
                    self._stopping.wait(RETRY_SECONDS)

    def _consume(self) -> None:
        """After any failure a new consumer begins again, at the last committed offsets."""
        if self._binding.tenant not in self._service.tenants():
            raise NotFound("not_found", "Its tenant does not exist. Apply a policy to it.")
        session_ms = self._settings.session_seconds * 1000
        consumer = open_client(
            KafkaConsumer,
            self._settings,
            group_id=f"{self._settings.group}.{self._binding.topic}",
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(session_ms // 4, 3000),
            fetch_max_bytes=MAX_RECORD_BYTES,
        )
        try:
            consumer.subscribe([self._binding.topic])
            while not self._stopping.is_set():
                if polled := consumer.poll(timeout_ms=500, max_records=RECORDS_A_POLL):
                    self._take(record for records in polled.values() for record in records)
                    consumer.commit(timeout_ms=10_000)
                    self._last_failure = None
        finally:
            with suppress(KafkaError):
                consumer.close(autocommit=False, timeout_ms=1000)

    def _take(self, records: Iterable[Any]) -> None:
        caller, bad = system(self._binding.tenant, "kafka"), list[Record]()
        for notes in self._batches(records, bad):
            self._service.write(caller, RecordNotes(self._binding.agent, notes))
        self._bury(bad)

    def _bury(self, bad: list[Record]) -> None:
        """Copy bad records to the dead-letter topic, in halves if they are too large together."""
        try:
            self._dead_letters.publish(bad)
        except Unavailable as refusal:
            if refusal.extra["cause"] not in _TOO_LARGE:
                raise
            if half := len(bad) // 2:
                self._bury(bad[:half])
                self._bury(bad[half:])
            else:
                # The headers still say where the original is.
                self._dead_letters.publish([bad[0]._replace(key=None, value=b"")])

    def _batches(self, records: Iterable[Any], bad: list[Record]) -> Iterator[list[Note]]:
        """Notes in batches the size of an HTTP request, so that other writes wait no longer."""
        notes, size_bytes = list[Note](), 0
        for record in records:
            try:
                notes += _parse(record.value)
                size_bytes += len(record.value)
            except Invalid as refusal:
                bad.append(self._dead_letter(record, refusal))
            if len(notes) >= MAX_NOTES or size_bytes >= MAX_RECORD_BYTES:
                yield notes
                notes, size_bytes = [], 0
        if notes:
            yield notes

    def _dead_letter(self, record: Any, refusal: Refusal) -> Record:
        about = {
            "code": refusal.code,
            "reason": refusal.detail,
            "topic": record.topic,
            "partition": record.partition,
            "offset": record.offset,
        }
        headers = [
            (f"foureyes_{name}", str(value).encode(errors="backslashreplace"))
            for name, value in about.items()
        ]
        return Record(self._binding.dead_letter_topic, record.key, record.value or b"", headers)

    def _report(self, error: Exception) -> None:
        cause = error.detail if isinstance(error, Refusal) else type(error).__name__
        if cause != self._last_failure and not self._stopping.is_set():
            about = {"topic": self._binding.topic, "cause": cause}
            logger.warning("notes cannot be read from Kafka", extra=about)
        self._last_failure = cause


def _parse(value: bytes | None) -> list[Note]:
    """One note, or the body of `POST /v1/events`."""
    if not value:
        raise Invalid("bad_json", "The record has no value. Send a note as JSON.")
    if len(value) > MAX_RECORD_BYTES:
        raise Invalid("too_large", "The record is over 8 MiB. Send a reference to the large part.")
    try:
        data = codec.loads_untrusted(value)
    except codec.BadJSON as error:
        raise Invalid("bad_json", str(error)) from None
    is_batch = isinstance(data, dict) and "events" in data
    return validate(Notes, data).events if is_batch else [validate(Note, data)]
