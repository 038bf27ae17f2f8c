"""Kafka in: notes that a runtime publishes with another client."""

import json

import pytest

from foureyes.errors import Unavailable
from foureyes.service.actions.queries import list_events
from projections.filters import EventFilter
from tests.support.kafka import headers
from tests.support.site import wait_until

MESSAGE_TOO_LARGE, TOPIC_AUTHORIZATION_FAILED = 10, 29


def note(name, /, **fields):
    return {"id": name, "type": "step", "request_id": "r", "name": name} | fields


def as_json(*values):
    return [json.dumps(each).encode() for each in values]


def bind(desk, kafka, binding="agent:bot"):
    topic = kafka.create_topic(partitions=1)
    kafka.create_topic(f"{topic}.dead", partitions=1)
    desk.start(**kafka.environment(NOTES=f"{topic}={binding}"))
    return topic


def wait_for_offset(kafka, topic, offset):
    wait_until(lambda: kafka.committed(f"foureyes.{topic}", topic) == offset, 90)


def recorded(desk):
    return desk.ask(list_events, EventFilter(request_id="r"))["items"]


def names(desk):
    return [each["data"]["name"] for each in recorded(desk)]


def test_notes_are_recorded_for_the_topic_s_agent_and_repeats_dropped(desk, kafka):
    topic = bind(desk, kafka)
    exact = b'{"id":"c","name":"c","type":"step","request_id":"r","body":1847203958172634113}'
    batch = {"events": [note("a"), note("b")]}

    kafka.publish(topic, [*as_json(note("a"), batch, note("b", name="changed")), exact])
    wait_for_offset(kafka, topic, 4)

    assert names(desk) == ["a", "b", "c"]
    assert recorded(desk)[-1]["payload"] == {"body": 1847203958172634113}
    envelopes = desk.ask(lambda reader: reader.log.envelopes(e["seq"] for e in recorded(desk)))
    assert {(e.owner, e.actor) for e in envelopes.values()} == {("agent:bot", "system:kafka")}


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_every_compression_is_read(sqlite_desk, kafka, codec):
    topic = bind(sqlite_desk, kafka)

    kafka.publish(topic, as_json(note("a", body="x" * 5000)), **{"compression.type": codec})

    assert wait_until(lambda: names(sqlite_desk), 60) == ["a"]


def test_a_bad_record_goes_to_the_dead_letter_topic_with_the_reason(sqlite_desk, kafka):
    topic = bind(sqlite_desk, kafka)
    bad = {
        b"{not json": "Not valid JSON",
        b"\xff\xfe\xfd": "JSON",
        None: "has no value",
        b"[" * 100_000: "nested more than 64",
        b"[]": "should be a JSON object",
        as_json(note("x", tenant="acme"))[0]: "tenant: unknown field",
        as_json(note("x", type="action.approved"))[0]: "type: Input should be",
        as_json(note("x", request_id="\0"))[0]: "request_id: may not",
        as_json(note("x", name="\ud83d"))[0]: "name: ",
        as_json({"events": [note("x"), {"id": "y"}]})[0]: "events.1.type: missing",
    }

    kafka.publish(topic, [*as_json(note("before")), *bad, *as_json(note("after"))], key=None)
    wait_for_offset(kafka, topic, len(bad) + 2)

    dead = sorted(kafka.read(f"{topic}.dead"), key=lambda e: int(headers(e)["foureyes_offset"]))
    assert names(sqlite_desk) == ["before", "after"]
    assert [each.value() or None for each in dead] == list(bad)
    for offset, record in enumerate(dead, 1):
        assert bad[record.value() or None] in headers(record)["foureyes_reason"]
        assert headers(record)["foureyes_offset"] == str(offset)


def test_no_offset_is_committed_before_the_ledger_has_the_note(sqlite_desk, kafka, monkeypatch):
    desk, offsets_at_write = sqlite_desk, []
    topic, write = bind(desk, kafka), desk.service.write

    def away_once(caller, command):
        offsets_at_write.append(kafka.committed(f"foureyes.{topic}", topic))
        if len(offsets_at_write) == 1:
            raise Unavailable("database_unavailable", "The database is away.")
        return write(caller, command)

    monkeypatch.setattr(desk.service, "write", away_once)
    kafka.publish(topic, as_json(note("a")))
    wait_for_offset(kafka, topic, 1)

    assert (offsets_at_write, names(desk)) == ([0, 0], ["a"])
    assert kafka.read(f"{topic}.dead") == []


@pytest.mark.parametrize(
    ("refusal", "kept"), [(TOPIC_AUTHORIZATION_FAILED, b"bad"), (MESSAGE_TOO_LARGE, b"")]
)
def test_a_dead_letter_that_is_refused_is_not_lost(sqlite_desk, mock_kafka, refusal, kept):
    topic = mock_kafka.create_topic(partitions=1)
    mock_kafka.create_topic(f"{topic}.dead", partitions=1)
    mock_kafka.publish(topic, [b"bad", *as_json(note("a"))])
    mock_kafka.refuse(refusal)

    sqlite_desk.start(**mock_kafka.environment(NOTES=f"{topic}=default/agent:bot"))
    wait_for_offset(mock_kafka, topic, 2)

    [dead] = mock_kafka.read(f"{topic}.dead")
    assert (dead.value(), headers(dead)["foureyes_offset"]) == (kept, "0")
    assert names(sqlite_desk) == ["a"]


def test_reading_goes_on_after_an_outage(sqlite_desk, mock_kafka):
    topic = bind(sqlite_desk, mock_kafka)
    mock_kafka.publish(topic, as_json(note("a")))
    wait_for_offset(mock_kafka, topic, 1)

    mock_kafka.down()
    mock_kafka.up()
    mock_kafka.publish(topic, as_json(note("b")))
    wait_for_offset(mock_kafka, topic, 2)

    assert names(sqlite_desk) == ["a", "b"]
