"""What we rely on in kafka-python, some of it private, when the broker is down or refuses."""

import os
import threading

import psutil
import pytest
from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError, KafkaTimeoutError

from foureyes.errors import Unavailable
from foureyes.relay import kafka_client, kafka_producer
from foureyes.relay.kafka_producer import Producer, Record
from foureyes.relay.kafka_settings import KafkaSettings
from tests.support.site import wait_until

OUT_OF_ORDER_SEQUENCE = 45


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


@pytest.fixture
def connected(mock_kafka):
    """A producer that has published once, its client, and its topic."""
    topic = mock_kafka.create_topic(partitions=1)
    settings = KafkaSettings(brokers=[mock_kafka.brokers], api_version="2.3")
    producer = Producer(settings, threading.Event())
    producer.publish([Record(topic, None, b"first", [])])
    yield producer, producer._client, topic
    producer.close()


def test_a_client_that_was_given_up_sends_and_flushes_no_more(connected, mock_kafka, monkeypatch):
    producer, client, topic = connected
    monkeypatch.setattr(kafka_producer, "ACKNOWLEDGE_SECONDS", 0.1)
    flushes = []

    def never_in_time(timeout):
        flushes.append(timeout)
        raise KafkaTimeoutError

    monkeypatch.setattr(client, "flush", never_in_time)
    mock_kafka.down()
    with pytest.raises(Unavailable):
        producer.publish([Record(topic, None, b"given up", [])])
    wait_until(lambda: not client._sender.is_alive())
    mock_kafka.up()
    client.__del__()

    assert flushes == [0]
    assert [each.value() for each in mock_kafka.read(topic)] == [b"first"]


def test_no_record_overtakes_one_that_was_refused(connected, mock_kafka, monkeypatch):
    producer, client, topic = connected
    await_answers = producer._await

    def once_the_client_has_had_its_way(sent):
        wait_until(lambda: all(each.is_done for each in sent) or not client._sender.is_alive())
        await_answers(sent)

    monkeypatch.setattr(producer, "_await", once_the_client_has_had_its_way)
    mock_kafka.refuse(OUT_OF_ORDER_SEQUENCE)
    with pytest.raises(Unavailable):
        producer.publish([Record(topic, None, os.urandom(200_000), []) for _ in range(3)])

    assert [each.value() for each in mock_kafka.read(topic)] == [b"first"]
