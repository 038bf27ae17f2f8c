"""Metrics and logs."""

import json
import logging
import subprocess
import sys

from foureyes.logs import JsonFormatter
from tests.support.kafka import Kafka
from tests.support.probes import METRICS_TOKEN, get, log_lines, metric
from tests.support.site import wait_until

SECRET = "sk-4242-secret"


def test_metrics_count_decisions_commits_and_the_queue(new_tenant):
    tenant = new_tenant()
    server, other = tenant.servers
    bot = tenant.client("agent:bot", server)

    def counts():
        decisions = ("approved", "pending", "denied")
        found = [metric(server, "decisions_total", decision=each) for each in decisions]
        return [*found, metric(server, "events_total", type="action.claimed") or 0]

    before, commits = counts(), metric(server, "commit_seconds_count")
    for _ in range(2):
        bot.propose("add_tag", {}, request_id="r", idempotency_key="k", claim=True)
    for number in range(3):
        bot.propose("unlock_account", {"n": number})
    bot.propose("invented", {})

    assert [now - then for now, then in zip(counts(), before, strict=True)] == [1, 3, 1, 1]
    assert metric(server, "commit_seconds_count") >= commits + 6
    assert metric(server, "batch_size_sum") >= metric(server, "batch_size_count") >= 6
    ours = {"tenant": tenant.tenant}
    assert metric(other, "queue_depth", status="pending", **ours) == 3
    assert metric(other, "queue_depth", status="unknown", **ours) == 0
    assert 0 < metric(other, "queue_age_seconds", status="pending", **ours) < 240
    assert metric(other, "ledger_events", **ours) == tenant.service.tenants()[tenant.tenant]


def test_strangers_and_tenants_get_no_metrics(new_tenant, sqlite_tenant):
    tenant = new_tenant()
    for token in (None, "wrong", tenant.token("user:ada")):
        answer = get(tenant.servers[0], "/metrics", token)
        assert answer.status_code == 401 and tenant.tenant not in answer.text
    assert get(sqlite_tenant.servers[0], "/metrics", METRICS_TOKEN).status_code == 401


def test_a_followers_lag_rises_while_its_broker_is_down(sqlite_site):
    kafka = Kafka(real="")
    sqlite_site.apply()
    settings = kafka.environment(kafka.create_topic())
    server = sqlite_site.serve(FOUREYES_METRICS_TOKEN=METRICS_TOKEN, **settings)
    bot = sqlite_site.client("agent:bot")
    wait_until(lambda: metric(server, "follower_lag_events", follower="kafka") == 0, 60)

    kafka.down()
    bot.propose("invented", {})

    assert metric(server, "follower_lag_events", follower="kafka") == 1
    kafka.close()


def test_a_refusal_is_logged_with_its_ids_and_a_success_is_not(new_tenant):
    tenant = new_tenant()
    bot, server = tenant.client("agent:bot"), tenant.servers[0]
    call = {"request_id": "run-7", "idempotency_key": "k"}
    bot.propose("add_tag", {}, **call)

    refused = bot.propose("add_tag", {"other": 1}, **call)

    [line] = wait_until(lambda: [x for x in log_lines(server) if x.get("tenant") == tenant.tenant])
    assert line["http_request_id"] == refused.headers["x-request-id"]
    assert (line["request_id"], line["principal"]) == ("run-7", "agent:bot")
    assert (line["route"], line["status"], line["code"]) == ("/v1/actions", 422, refused["code"])
    assert metric(server, "http_problems_total", code="idempotency_key_reused") >= 1


def test_even_the_fullest_log_holds_no_payload_or_token(sqlite_site):
    sqlite_site.apply()
    server = sqlite_site.serve(FOUREYES_LOG_LEVEL="DEBUG")
    bot = sqlite_site.client("agent:bot")
    action = bot.propose("add_tag", {"key": SECRET}, claim=True, reason=SECRET)
    bot.report(action, result=SECRET)
    bot.propose("add_tag", SECRET, **{SECRET: SECRET})
    bot.claim(action, arguments={"other": SECRET})
    bot.get("/v1/actions", **{SECRET: SECRET})
    bot.get(f"/{SECRET}")
    get(server, "/v1/actions", token=SECRET)
    last = bot.http.get("/healthz", headers={"x-request-id": "edge-1"})

    wait_until(lambda: log_lines(server)[-1].get("http_request_id") == "edge-1")
    assert last.headers["x-request-id"] == "edge-1"
    statuses = [line["status"] for line in log_lines(server) if line.get("route") != "/readyz"]
    assert statuses == [201, 200, 422, 409, 422, 404, 401, 200]
    assert SECRET not in server.log.read_text() and bot.token not in server.log.read_text()


def test_an_exception_is_logged_by_type_and_place_only():
    try:
        {}[SECRET]
    except KeyError:
        record = logging.makeLogRecord({"msg": "it failed", "exc_info": sys.exc_info()})

    line = JsonFormatter().format(record)

    [error] = json.loads(line)["errors"]
    assert error["type"] == "KeyError" and __file__ in error["stack"][0]
    assert SECRET not in line


def test_a_log_that_nobody_reads_blocks_nothing():
    flood = """
import logging
from foureyes import logs
logs.FLUSH_SECONDS = 0
logs.configure("debug")
for _ in range(2000):
    logging.getLogger("foureyes").debug("x" * 1000)
"""
    with subprocess.Popen([sys.executable, "-c", flood], stderr=subprocess.PIPE) as process:
        assert process.wait(60) == 0
