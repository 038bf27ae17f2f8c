"""Connecting again and again while the broker is down."""

import psutil
import pytest
from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError

from foureyes.relay import kafka_client
from foureyes.relay.kafka_settings import KafkaSettings


@pytest.mark.parametrize("kind", [KafkaProducer, KafkaConsumer])
def test_failed_attempts_leave_nothing_open(mock_kafka, monkeypatch, kind):
    monkeypatch.setattr(kafka_client, "CONNECT_SECONDS", 0.02)
    settings, failures = KafkaSettings(brokers=[mock_kafka.brokers]), []
    mock_kafka.down()
    before = psutil.Process().num_fds()

    for _ in range(10):
        with pytest.raises(KafkaError) as failure:
            kafka_client.open_client(kind, settings)
        # Kept, so that the garbage collector cannot be what closes them.
        failures.append(failure)

    # A client has three. A traceback may hold on to one socket that was still connecting.
    assert psutil.Process().num_fds() - before < 2 * len(failures)
