"""What following the log costs: python -m benchmarks.relay [EVENTS]

Each destination drains the same backlog from SQLite, in a relay process of its own. Its CPU time,
less that of starting, is compared with the CPU time of recording those events.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from foureyes.service.actions.notes import RecordNotes
from foureyes.service.delivery.followers import follower_lags
from foureyes.service.delivery.webhooks import WebhookInput, create_webhook
from foureyes.service.inputs import Note
from tests.support.kafka import Kafka
from tests.support.receiver import Receiver
from tests.support.site import Site, wait_until


def record(site, count, label):
    for first in range(0, count, 100):
        numbers = range(first, min(first + 100, count))
        notes = [Note(id=f"{label}{n}", type="step", request_id=f"r{n // 5}") for n in numbers]
        site.write(RecordNotes("agent:bot", notes))


def caught_up(site):
    lags = follower_lags(site.service)
    return lags and not any(lags.values())


def measure(name, count, environment, webhook_url=None):
    with tempfile.TemporaryDirectory() as home:
        site = Site(Path(home))
        site.apply()
        if webhook_url:
            wanted = WebhookInput(url=webhook_url, types=["step"])
            site.write(lambda t: create_webhook(t, site.service.token_secret, wanted, []))
        command = [sys.executable, "-m", "foureyes", "relay", "run"]
        with subprocess.Popen(command, env=site.environment(**environment)) as process:
            relay = psutil.Process(process.pid)
            record(site, 1, "warm")
            wait_until(lambda: caught_up(site), 60)
            time.sleep(1)
            relay.suspend()
            began = time.thread_time()
            record(site, count, "n")
            writing = time.thread_time() - began
            cpu, began = sum(relay.cpu_times()[:2]), time.monotonic()
            relay.resume()
            wait_until(lambda: caught_up(site), 600)
            cpu, seconds = sum(relay.cpu_times()[:2]) - cpu, time.monotonic() - began
            relay.terminate()
        site.close()
    print(
        f"{name:10} {count / seconds:8.0f} events/s {cpu / count * 1e6:6.0f} µs of CPU an event, "
        f"{cpu / writing:5.2f} times that of recording it"
    )


def main(count):
    kafka, receiver = Kafka(), Receiver()
    measure("kafka", count, kafka.environment(kafka.create_topic()))
    measure("webhook", count // 10, {}, receiver.url)
    measure("passed by", count, {"FOUREYES_CALLBACK_PREFIXES": receiver.url})
    receiver.down()
    kafka.close()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20_000)
