"""Kafka out, read back with another client than the one that wrote."""

import json
from hashlib import sha256

from cloudevents.core.bindings.kafka import KafkaMessage, from_binary
from cloudevents.core.formats.json import JSONFormat

from foureyes.relay import kafka_producer
from foureyes.service.audit.checkpoints import make_checkpoint
from foureyes.service.delivery import followers
from tests.support.kafka import headers
from tests.support.pages import python_of
from tests.support.site import POLICY, wait_until

TOPIC_AUTHORIZATION_FAILED, NOT_ENOUGH_REPLICAS = 29, 19


def seqs(records):
    return [int(headers(each)["ce_seq"]) for each in records if "ce_seq" in headers(each)]


def in_order_per_request(records):
    """After dropping repeats, as a consumer does."""
    first_seen = {}
    for record in records:
        first_seen.setdefault(record.key(), {}).update(dict.fromkeys(seqs([record])))
    return all(list(each) == sorted(each) for each in first_seen.values())


def test_every_event_is_a_cloud_event_in_order_per_request(desk, kafka):
    topic = kafka.create_topic()
    action = desk.propose(request_id="请求/1")
    desk.note(1200, requests=7)
    desk.start(**kafka.environment(topic))
    desk.vote(action)
    desk.caught_up()

    records = kafka.read(topic)

    assert sorted(seqs(records)) == list(range(desk.size))
    assert in_order_per_request(records)
    assert len({(each.key(), each.partition()) for each in records}) == 9
    assert len({each.partition() for each in records}) > 1
    events = [
        from_binary(KafkaMessage(dict(each.headers()), each.key(), each.value()), JSONFormat())
        for each in records
        if each.key() == "default/请求/1".encode()
    ]
    types = [each.get_type().removeprefix("foureyes.action.") for each in events]
    assert types == ["proposed", "voted", "approved"]
    assert {each.get_data()["action_id"] for each in events} == {action["id"]}
    assert {each.get_extension("tenant") for each in events} == {"default"}


def test_the_topic_is_enough_to_check_a_checkpoint(desk, kafka):
    topic = kafka.create_topic()
    desk.vote(desk.propose())
    desk.start(**kafka.environment(topic))
    desk.caught_up()

    made = make_checkpoint(desk.service, desk.site.operator)

    def checkpoints():
        return [e for e in kafka.read(topic) if headers(e)["ce_type"] == "foureyes.checkpoint"]

    [checkpoint] = wait_until(checkpoints)
    by_seq = {seqs([each])[0]: each.value() for each in kafka.read(topic) if seqs([each])}
    matches, signed = python_of("docs/kafka.md")["matches"], checkpoint.value().decode()
    assert signed == made["note"]
    assert matches(signed, by_seq)
    assert not matches(signed, by_seq | {1: by_seq[1] + b" "})


def test_an_outage_holds_the_cursor_and_no_write(desk, mock_kafka, monkeypatch):
    topic = mock_kafka.create_topic()
    desk.start(**mock_kafka.environment(topic))
    desk.caught_up()
    before = desk.size

    monkeypatch.setattr(kafka_producer, "ACKNOWLEDGE_SECONDS", 0.3)
    mock_kafka.down()
    desk.note(50, requests=5)
    wait_until(lambda: desk.followers()[0]["error"])
    desk.note(50, requests=5)
    lags = followers.follower_lags(desk.service)
    assert (lags, desk.size) == ({(desk.site.tenant, "kafka"): 100}, before + 100)
    monkeypatch.setattr(kafka_producer, "ACKNOWLEDGE_SECONDS", 10)
    mock_kafka.up()
    desk.caught_up()

    records = mock_kafka.read(topic)
    assert set(seqs(records)) == set(range(desk.size))
    assert in_order_per_request(records)


def test_the_cursor_waits_for_the_acknowledgement(sqlite_desk, mock_kafka):
    desk, topic = sqlite_desk, mock_kafka.create_topic(partitions=1)
    desk.note(3000)
    mock_kafka.refuse(NOT_ENOUGH_REPLICAS, times=2)
    mock_kafka.refuse(TOPIC_AUTHORIZATION_FAILED)
    desk.start(**mock_kafka.environment(topic))

    [failing] = wait_until(lambda: [each for each in desk.followers() if each["error"]])
    desk.caught_up()

    assert (failing["position"], "TopicAuthorizationFailed" in failing["error"]) == (0, True)
    assert seqs(mock_kafka.read(topic)) == list(range(desk.size))
    assert desk.followers()[0]["error"] is None


def test_it_replays_from_any_seq(sqlite_desk, kafka):
    desk, topic = sqlite_desk, kafka.create_topic(partitions=1)
    desk.note(9)
    desk.start(**kafka.environment(topic))
    desk.caught_up()

    desk.site.cli("relay", "replay", "kafka", "--from-seq", 4)
    desk.caught_up()

    by_request = sorted(kafka.read(topic), key=lambda record: record.key())
    assert seqs(by_request) == [*range(10), *range(4, 10)]
    # An id follows the value, so a seq that a restored database gives out again has a new one.
    assert [headers(each)["ce_id"] for each in by_request] == [
        "evt_" + sha256(b"\0" + each.value()).hexdigest()[:32] for each in by_request
    ]


def test_each_tenant_can_have_a_topic(sqlite_desk, kafka):
    desk, stem = sqlite_desk, kafka.create_topic()
    topics = {name: kafka.create_topic(f"{stem}.{name}") for name in ("default", "acme")}
    desk.site.for_tenant("acme").apply()
    desk.start(**kafka.environment(stem + ".{tenant}"))

    for name, topic in topics.items():
        [record] = wait_until(lambda topic=topic: kafka.read(topic))
        assert json.loads(record.value())["tenant"] == name


def test_a_large_policy_does_not_block_the_stream(sqlite_desk, kafka):
    desk, topic = sqlite_desk, kafka.create_topic()
    desk.site.apply(POLICY + '# """"""""""""""""""""""""""""""""""""""""\n' * 14_000)
    desk.start(**kafka.environment(topic))
    desk.caught_up()

    assert max(len(each.value()) for each in kafka.read(topic)) > 1 << 20
