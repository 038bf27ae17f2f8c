"""Writing records to Kafka, and knowing that they are there."""

import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from kafka import KafkaProducer
from kafka.errors import KafkaError

from foureyes.errors import Unavailable
from foureyes.relay.kafka_client import CONNECT_SECONDS, drop_producer, open_client, stop_sending
from foureyes.relay.kafka_settings import KafkaSettings

ACKNOWLEDGE_SECONDS = 10
MAX_RECORD_BYTES = 32 << 20


class Record(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes
    headers: list[tuple[str, bytes]]


class Producer:
    """For one thread at a time. It connects when it is first used, and anew after a failure."""

    def __init__(self, settings: KafkaSettings, stopping: threading.Event) -> None:
        self._settings, self._stopping = settings, stopping
        self._client: Any = None

    def publish(self, records: Sequence[Record]) -> None:
        """Blocks until every in-sync replica has every record, or raises `Unavailable`."""
        if not records:
            return
        try:
            client = self._client = self._client or self._connect()
            self._await(self._send(client, records))
        except (KafkaError, OSError) as error:
            # What is still buffered must not overtake the records that will be sent again.
            self.close()
            raise Unavailable(
                "kafka_unavailable",
                f"Kafka did not take the records ({type(error).__name__}). Check the brokers, "
                f"the FOUREYES_KAFKA_* settings and the topic {records[0].topic}.",
                cause=type(error).__name__,
            ) from None

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            drop_producer(client)

    def _connect(self) -> Any:
        return open_client(
            KafkaProducer,
            self._settings,
            acks="all",
            # One request at a time, retried until we give up, keeps each partition in order.
            max_in_flight_requests_per_connection=1,
            compression_type="gzip",
            batch_size=256 << 10,
            linger_ms=10,
            max_request_size=MAX_RECORD_BYTES,
            max_block_ms=CONNECT_SECONDS * 1000,
        )

    def _send(self, client: Any, records: Sequence[Record]) -> list[Any]:
        sent = []
        try:
            for topic, key, value, headers in records:
                # Left alone, the client would go on to the records behind one that was refused.
                sending = client.send(topic, value, key, headers)
                sent.append(sending.add_errback(stop_sending, client))
        except KafkaError as error:
            raise next((each.exception for each in sent if each.failed()), error) from None
        return sent

    def _await(self, sent: list[Any]) -> None:
        give_up = time.monotonic() + ACKNOWLEDGE_SECONDS
        for future in sent:
            while not future.is_done:
                if self._stopping.wait(0.005) or time.monotonic() > give_up:
                    raise TimeoutError
            if future.failed():
                raise future.exception
