"""Opening a client of kafka-python in a way that can be repeated through a long outage."""

import logging
import time
from typing import Any

from foureyes.relay.kafka_settings import KafkaSettings

CONNECT_SECONDS = 5
COMPLAINT_SECONDS = 30


class _Complaints(logging.Handler):
    """The client logs each failed connection, many times a second. Only it knows the cause."""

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
