"""Two servers, their database and their broker, and the faults that can befall them."""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.kafka import Kafka, headers
from tests.support.postgres import Postgres
from tests.support.site import Server, Site
from tests.support.wire import Wire

PAST_THE_IDLE_TIMEOUT_SECONDS = 9
PAST_THE_WATCH_SECONDS = 4


class Cluster:
    """`broken` names guards to take out of the servers. On SQLite there is no Kafka."""

    def __init__(self, stack, home, dialect, broken=()):
        self.kafka, url, environment = None, None, {}
        self._published = set()
        self.alone = None
        """The server that the clients are using, while they use only one."""
        if dialect == "postgresql":
            self.postgres = Postgres()
            stack.callback(self.postgres.close)
            url = self.postgres.create_database()
            self.wire = Wire(url)
            stack.callback(self.wire.close)
            self.kafka = Kafka()
            stack.callback(self.kafka.close)
            self._topic = self.kafka.create_topic(partitions=8)
            environment = self.kafka.environment(self._topic) | {
                "FOUREYES_DATABASE_URL": self.wire.url,
                "FOUREYES_RELAY_LEASE": "2s",
            }
        self.site = Site(home, url)
        stack.callback(self.site.close)
        self.servers = self.site.servers = [Server(self.site, (), environment) for _ in range(2)]
        if broken:
            for server in self.servers:
                launcher = ["-m", "tests.system.chaos.sabotage", ",".join(broken)]
                server._command[:3] = [sys.executable, *launcher]

    def start_servers(self):
        with ThreadPoolExecutor() as threads:
            list(threads.map(_supervise, self.servers))

    def published(self):
        """The seq and type of each event seen on Kafka. The mock forgets, so call this often."""
        for record in self.kafka.read(self._topic):
            if "ce_seq" in (found := headers(record)):
                kind = found["ce_type"].removeprefix("foureyes.")
                self._published.add((int(found["ce_seq"]), kind))
        return self._published

    def kill_server(self, random):
        server = self.alone or random.choice(self.servers)
        server.kill()
        _supervise(server)

    def kill_both_servers(self, _random):
        for server in self.servers:
            server.kill()
        self.start_servers()

    def freeze_server(self, random):
        group = (self.alone or random.choice(self.servers)).process.pid
        seconds = PAST_THE_IDLE_TIMEOUT_SECONDS if random.random() < 0.1 else random.uniform(0.2, 2)
        os.killpg(group, signal.SIGSTOP)
        time.sleep(seconds)
        os.killpg(group, signal.SIGCONT)

    def crash_postgresql(self, random):
        self.postgres.stop("immediate")
        time.sleep(random.uniform(0, 0.5))
        self.postgres.start()

    def hang_postgresql(self, random):
        self.wire.flowing.clear()
        time.sleep(random.uniform(1, PAST_THE_WATCH_SECONDS))
        self.wire.flowing.set()

    def cut_before_commit(self, _random):
        self._cut(delivered=False)

    def cut_after_commit(self, _random):
        self._cut(delivered=True)

    def _cut(self, *, delivered):
        assert self.wire.cut_next_commit(delivered=delivered).wait(60), "no commit"

    def stop_broker(self, random):
        self.kafka.down()
        if random.random() < 0.3:
            self.kill_server(random)
        else:
            time.sleep(random.uniform(0.3, 1.5))
        self.kafka.up()

    def faults(self):
        """Those that this database and broker allow, each as often as it should come up."""
        kills = ["kill_server", "kill_server", "kill_both_servers"]
        if self.kafka is None:
            return kills
        cuts = ["cut_before_commit", "cut_after_commit"] * 2
        others = ["freeze_server", "crash_postgresql"] * 2 + ["hang_postgresql"]
        return kills + cuts + others + ["stop_broker"] * 2 * self.kafka.is_mock


def _supervise(server):
    """Start it, and again if a busy machine made its first connection time out."""
    try:
        server.start()
    except AssertionError:
        if "connection timeout expired" not in server.log.read_text().splitlines()[-1]:
            raise
        server.start()
