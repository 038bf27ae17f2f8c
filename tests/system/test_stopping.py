"""A graceful shutdown."""

import signal
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.support.probes import METRICS_TOKEN, answer_on, log_lines, metric, start_request
from tests.support.site import wait_until


@pytest.mark.parametrize(("workers", "stop"), [("1", signal.SIGTERM), ("2", signal.SIGINT)])
def test_waits_end_at_once_and_accepted_commands_finish(postgresql_site, workers, stop):
    site = postgresql_site
    site.apply()
    server = site.serve("--workers", workers, FOUREYES_METRICS_TOKEN=METRICS_TOKEN)
    bot, sam = site.client("agent:bot"), site.client("user:sam")
    path = f"/v1/actions/{bot.propose('unlock_account', {})['id']}?wait=60"
    with (
        start_request(server, "GET", path, bot.token) as waiter,
        sam.http.stream("GET", "/v1/stream") as stream,
        ThreadPoolExecutor() as threads,
    ):
        with psycopg.connect(site.database_url) as holder:
            holder.execute("SELECT FROM heads FOR UPDATE")
            accepted = threads.submit(bot.propose, "add_tag", {}, claim=True)
            wait_until(lambda: metric(server, "waiting_writes") == 1)
            wait_until(lambda: metric(server, "waiting_requests") == 1)

            server.process.send_signal(stop)

            status, action = answer_on(waiter)
            assert (status, action["status"], stream.status_code) == (200, "pending", 200)
            stream.read()
            assert not accepted.done()
        assert accepted.result()["execute"]

    assert server.process.wait(30) == 0
    assert [line for line in log_lines(server) if line["level"] == "error"] == []
