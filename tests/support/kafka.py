"""A Kafka broker for tests: librdkafka's mock cluster, or the one FOUREYES_TEST_KAFKA names."""

import ctypes
import os
import time
import uuid
from pathlib import Path

import confluent_kafka
from confluent_kafka.admin import AdminClient, NewTopic

PARTITIONS = 4
_QUIET = {"log_level": 0, "error_cb": lambda _error: None}
_PRODUCE, _POINTER = 0, ctypes.c_void_p


def _librdkafka():
    package = Path(confluent_kafka.__file__).parent
    bundled = [*package.parent.glob("confluent_kafka.libs/librdkafka*"), *package.glob(".dylibs/*")]
    library = ctypes.CDLL(str(next(each for each in bundled if "librdkafka" in each.name)))
    for name in ("conf_new", "new", "mock_cluster_new"):
        getattr(library, f"rd_kafka_{name}").restype = _POINTER
    library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    return library


def _has_controller(admin):
    cluster = admin.list_topics(timeout=30)
    return cluster.controller_id in cluster.brokers


class Kafka:
    """`down`, `up` and `refuse` need the mock. It keeps about 5 MB a partition."""

    def __init__(self, real=None):
        self.brokers = os.environ.get("FOUREYES_TEST_KAFKA") if real is None else real
        self.is_mock = not self.brokers
        if self.is_mock:
            self._start_mock()
        self._client = {"bootstrap.servers": self.brokers, **_QUIET}
        self._admin = None if self.is_mock else AdminClient(self._client)
        # A mock in another process has no controller, so it never answers CreateTopics.
        self._is_real = not self.is_mock and _has_controller(self._admin)

    def _start_mock(self):
        library = self._library = _librdkafka()
        config, error = _POINTER(library.rd_kafka_conf_new()), ctypes.create_string_buffer(512)
        library.rd_kafka_conf_set(config, b"log_level", b"0", error, ctypes.c_size_t(512))
        self._handle = _POINTER(library.rd_kafka_new(0, config, error, ctypes.c_size_t(512)))
        self._cluster = _POINTER(library.rd_kafka_mock_cluster_new(self._handle, 1))
        self._mock("group_initial_rebalance_delay_ms", 0)
        self.brokers = self._mock("cluster_bootstraps").decode()

    def _mock(self, function, *arguments):
        return getattr(self._library, f"rd_kafka_mock_{function}")(self._cluster, *arguments)

    def environment(self, topic=None, **extra):
        """The settings for a server that publishes to `topic`, or else does not publish."""
        settings = {"BROKERS": self.brokers, "TOPIC": topic or "", "OUT": str(bool(topic))}
        if not self._is_real:
            settings |= {"API_VERSION": "2.3", "SESSION_SECONDS": "3"}
        return {f"FOUREYES_KAFKA_{name}": value for name, value in (settings | extra).items()}

    def create_topic(self, name=None, partitions=PARTITIONS):
        name = name or f"test-{uuid.uuid4().hex[:12]}"
        if self.is_mock:
            assert self._mock("topic_create", name.encode(), partitions, 1) == 0
        elif self._is_real:
            self._admin.create_topics([NewTopic(name, partitions)])[name].result(30)
        else:  # Asking makes it, with as many partitions as that mock likes.
            assert self._partitions(self._admin, name)
        return name

    def down(self):
        assert self._mock("broker_set_down", 1) == 0

    def up(self):
        assert self._mock("broker_set_up", 1) == 0

    def advertise(self, port):
        """Send clients to another port on loopback, where the test has put a front of its own."""
        self._mock("broker_set_host_port", 1, b"127.0.0.1", port)

    def refuse(self, error_code, times=1):
        """Answer the next produce requests with one of Kafka's error codes."""
        codes = (ctypes.c_int * times)(*[error_code] * times)
        self._mock("push_request_errors_array", _PRODUCE, ctypes.c_size_t(times), codes)

    def publish(self, topic, values, key=b"key", **options):
        producer = confluent_kafka.Producer(self._client | options)
        for value in values:
            producer.produce(topic, value, key, partition=0)
        assert producer.flush(30) == 0

    def read(self, topic, seconds=30):
        """Every record that the topic holds now, those of each partition in order."""
        options = {"group.id": "reader", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        consumer = confluent_kafka.Consumer(self._client | options | {"enable.auto.commit": False})
        try:
            unread = set(self._partitions(consumer, topic))
            start = confluent_kafka.OFFSET_BEGINNING
            consumer.assign([confluent_kafka.TopicPartition(topic, each, start) for each in unread])
            records, give_up = [], time.monotonic() + seconds
            while unread:
                assert time.monotonic() < give_up, "the topic could not be read in time"
                if (record := consumer.poll(0.1)) is None:
                    continue
                if record.error() is None:
                    records.append(record)
                elif record.error().code() == confluent_kafka.KafkaError._PARTITION_EOF:
                    unread.discard(record.partition())
            return records
        finally:
            consumer.close()

    def committed(self, group, topic):
        """How many of the topic's records the group has committed."""
        consumer = confluent_kafka.Consumer(self._client | {"group.id": group})
        try:
            partitions = self._partitions(consumer, topic)
            asked = [confluent_kafka.TopicPartition(topic, each) for each in partitions]
            return sum(max(each.offset, 0) for each in consumer.committed(asked, 30))
        finally:
            consumer.close()

    def close(self):
        if self.is_mock:
            self._mock("cluster_destroy")
            self._library.rd_kafka_destroy(self._handle)

    @staticmethod
    def _partitions(consumer, topic):
        return consumer.list_topics(topic, 30).topics[topic].partitions


def headers(record):
    return {name: value.decode() for name, value in record.headers() or ()}
