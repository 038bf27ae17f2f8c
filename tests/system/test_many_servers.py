"""Several servers and workers on one PostgreSQL."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import psycopg

from foureyes.service.service import MAX_COMMITTING_TENANTS
from tests.support.probes import METRICS_TOKEN, is_listening, log_lines, metric
from tests.support.site import POLICY, Client, wait_until

LOCK_HEAD = "SELECT FROM heads WHERE tenant = %s FOR UPDATE"


def head_is_locked(site):
    with psycopg.connect(site.database_url) as connection:
        return not connection.execute(f"{LOCK_HEAD} SKIP LOCKED", [site.tenant]).rowcount


def freeze_holding_the_head(tenant, server, threads):
    bot, frozen = tenant.client("agent:bot", server), threading.Event()

    def write():
        while not frozen.is_set():
            # A duplicate is always decided under the lock.
            bot.propose("add_tag", {"tag": "again"})

    def caught():
        server.process.send_signal(signal.SIGSTOP)
        # A commit that was already sent lets go of the lock in a moment.
        if all(head_is_locked(tenant) for _ in range(20)):
            return True
        server.process.send_signal(signal.SIGCONT)
        return False

    threads.submit(write)
    try:
        wait_until(caught, 60)
    finally:
        frozen.set()


def test_a_frozen_server_loses_the_head_lock(new_tenant):
    between, within, bystander = new_tenant(), new_tenant(), new_tenant()
    first, second = between.servers
    bots = [each.client("agent:bot", second) for each in (between, within, bystander)]
    thawed = between.client("agent:bot", first)
    half_sent = psycopg.connect(within.database_url, application_name="foureyes")
    with ThreadPoolExecutor() as threads, ExitStack() as stack:
        stack.callback(half_sent.close)
        stack.callback(first.process.send_signal, signal.SIGCONT)
        freeze_holding_the_head(between, first, threads)
        # What PostgreSQL sees of a server that froze with half a statement sent.
        half_sent.pgconn.enter_pipeline_mode()
        half_sent.pgconn.send_query_params(
            LOCK_HEAD.replace("%s", "$1").encode(), [within.tenant.encode()]
        )
        half_sent.pgconn.send_flush_request()
        half_sent.pgconn.flush()
        wait_until(lambda: head_is_locked(within))

        assert bots[2].propose("add_tag", {}).http == 201
        assert head_is_locked(between) and head_is_locked(within)
        for bot in bots[:2]:
            wait_until(lambda bot=bot: bot.propose("get_order", {}).http == 201, 40)

    wait_until(lambda: thawed.propose("get_order", {}).http == 201)


def test_locked_tenants_do_not_stall_another(new_tenant):
    locked = [new_tenant() for _ in range(MAX_COMMITTING_TENANTS + 2)]
    bots = [each.client("agent:bot") for each in locked]
    free = new_tenant().client("agent:bot")
    with ThreadPoolExecutor(len(bots)) as threads:
        with psycopg.connect(locked[0].database_url) as holder:
            for each in locked:
                holder.execute(LOCK_HEAD, [each.tenant])
            stuck = [threads.submit(bot.propose, "add_tag", {}) for bot in bots]
            wait_until(lambda: metric(locked[0].servers[0], "waiting_writes") == len(bots))

            assert free.propose("add_tag", {}).http == 201
            assert bots[0].get("/v1/actions").http == 200
            assert not any(each.done() for each in stuck)

        assert {each.result().http for each in stuck} == {201}


def test_two_sweepers_record_a_deadline_once(new_tenant):
    tenant = new_tenant()
    tenant.apply(POLICY.replace("{risk: high}", "{risk: high, expires_after: 1s}"))
    bot = tenant.client("agent:bot")
    ids = sorted(bot.propose("unlock_account", {"n": n})["id"] for n in range(10))

    def expired():
        return sorted(each["action_id"] for each in bot.all("/v1/events", type="action.expired"))

    wait_until(lambda: len(expired()) >= len(ids))
    assert expired() == ids


def test_processes_that_start_together_migrate_once(postgres, tmp_path):
    environment = {
        "FOUREYES_HOME": str(tmp_path),
        "FOUREYES_DATABASE_URL": postgres.create_database(),
    }
    command = [sys.executable, "-m", "foureyes", "migrate"]

    started = [subprocess.Popen(command, env=os.environ | environment) for _ in range(3)]

    assert [each.wait() for each in started] == [0, 0, 0]


def test_workers_share_their_metrics_are_replaced_and_end_with_their_parent(postgresql_site):
    site = postgresql_site
    site.apply()
    server = site.serve("--workers", "2", FOUREYES_METRICS_TOKEN=METRICS_TOKEN)
    token, proposed, workers, killed = site.token("agent:bot"), 0, set(), set()

    def each_has_worked(count):
        """Proposes on a new connection. A refusal on it shows, in the log, whose it is."""
        nonlocal proposed
        bot = Client(server.url, token)
        with bot.http:
            proposed += bot.propose("get_order", {}).http == 201
            bot.get("/v1/actions/none")
        workers.update(line["pid"] for line in log_lines(server) if line.get("status") == 404)
        return len(workers) >= count

    def work_until_there_are(count):
        # The kernel may hand every connection to one worker, unless that one is paused.
        if not each_has_worked(count):
            paused = [psutil.Process(pid) for pid in workers - killed]
            for process in paused:
                process.suspend()
            bot = Client(server.url, token)
            with bot.http:
                bot.get("/v1/actions/none")
                for process in paused:
                    process.resume()
                nonlocal proposed
                proposed += bot.propose("get_order", {}).http == 201
            wait_until(lambda: each_has_worked(count))

    wait_until(lambda: each_has_worked(1))
    work_until_there_are(2)
    assert metric(server, "decisions_total", decision="approved") == proposed

    killed.add(victim := min(workers))
    psutil.Process(victim).kill()
    # If it dies during a health check, its parent waits out that check's 30 seconds.
    wait_until(lambda: not psutil.pid_exists(victim), seconds=60)
    work_until_there_are(3)
    assert metric(server, "decisions_total", decision="approved") == proposed

    server.process.kill()
    wait_until(lambda: not is_listening(server.port))
