"""Opening and dropping kafka-python's clients, so that it can be repeated through a long outage.

The library has no public way to drop a producer without sending what it still holds. This module
alone uses its private names, which is why its version has an upper bound.
"""

import logging
import time
from contextlib import suppress
from typing import Any

from kafka.errors import KafkaError

from foureyes.relay.kafka_settings import KafkaSettings

CONNECT_SECONDS = 5
COMPLAINT_SECONDS = 30


class _Complaints(logging.Handler):
    """Passes on a few of the library's errors: they alone say why a connection failed."""

    quiet_until = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        if time.monotonic() >= self.quiet_until:
            self.quiet_until = time.monotonic() + COMPLAINT_SECONDS
            extra = {"cause": record.getMessage()[:300]}
            logging.getLogger("foureyes").warning("the Kafka client has trouble", extra=extra)


logging.getLogger("kafka").addHandler(_Complaints(logging.ERROR))
logging.getLogger("kafka").propagate = False


def open_client(kind: Any, settings: KafkaSettings, **options: Any) -> Any:
    """A producer or consumer. One that fails to connect leaves no socket or thread behind."""
    networks = []

    def network(**config: Any) -> Any:
        networks.append(kind.DEFAULT_CONFIG["kafka_client"](**config))
        return networks[-1]

    options |= settings.client_options() | {"bootstrap_timeout_ms": CONNECT_SECONDS * 1000}
    try:
        return kind(kafka_client=network, **options)
    except Exception:
        for each in networks:
            each.close()
        raise


def stop_sending(producer: Any, _error: object = None) -> None:
    """At once, from any thread. `close` would first send what is left, and raise if it cannot."""
    producer._sender.force_close()


def drop_producer(producer: Any) -> None:
    stop_sending(producer)
    with suppress(KafkaError):
        producer.close(timeout=0)
    # Or its finaliser would try to send again, on whichever thread collects it.
    producer._closed = True
