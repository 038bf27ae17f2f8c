"""What holds between processes that share only the database."""

import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.site import POLICY, Site

LIMIT = "limits: [{name: cap, tools: [refund_order], sum: args.amount, per: tenant, max: 1000, then: review}]"  # noqa: E501


@pytest.fixture(scope="module")
def second_server(running_site, dialect):
    site = running_site(dialect)
    server = site.serve()
    yield server
    server.kill()


def twenty_at_once(tenant, second_server, principal, work):
    clients = [tenant.client(principal), tenant.client(principal, second_server)]
    with ThreadPoolExecutor(20) as threads:
        return list(threads.map(lambda number: work(clients[number % 2], number), range(20)))


def test_of_twenty_claims_one_wins(tenant, second_server):
    action = tenant.client("agent:bot").propose("add_tag", {})

    answers = twenty_at_once(tenant, second_server, "agent:bot", lambda bot, _: bot.claim(action))

    assert Counter(each.get("execute", each.http) for each in answers) == {True: 1, 409: 19}


def test_of_twenty_refunds_exactly_ten_fit_under_the_limit(tenant, second_server):
    tenant.apply(POLICY + LIMIT)

    def refund(agent, number):
        return agent.propose("refund_order", {"order_id": f"A{number}", "amount": 100}, claim=True)

    answers = twenty_at_once(tenant, second_server, "agent:other", refund)

    assert Counter(each["status"] for each in answers) == {"running": 10, "pending": 10}


def test_a_revoked_role_binds_the_next_write_on_every_server(tenant, second_server):
    bot, sam = tenant.client("agent:bot"), tenant.client("user:sam", second_server)
    first, second = (bot.propose("unlock_account", {"n": n}) for n in range(2))
    assert sam.vote(first).http == 200

    tenant.apply(POLICY.replace('"user:sam": [supervisor]', ""))

    assert (sam.vote(second).http, sam.read(second).http) == (403, 404)


def test_a_vote_on_one_server_wakes_a_wait_on_the_other(tenant, second_server):
    bot, sam = tenant.client("agent:bot"), tenant.client("user:sam", second_server)
    actions = [bot.propose("unlock_account", {"n": n}, request_id="r") for n in range(3)]

    with ThreadPoolExecutor() as threads:
        waits = [threads.submit(bot.read, action, wait=60) for action in actions]
        bot.read(actions[0], wait=0.2)
        sam.vote(actions[2], "reject"), bot.act(actions[0], "cancel"), sam.vote(actions[1])

        statuses = [wait.result(timeout=20)["status"] for wait in waits]
    assert statuses == ["cancelled", "approved", "rejected"]


def test_a_pending_action_survives_a_killed_server(tenant, second_server):
    bot = tenant.client("agent:bot", second_server)
    action = bot.propose("unlock_account", {})

    second_server.kill()
    second_server.start()

    assert bot.read(action) == action


def test_four_processes_start_one_gapless_log(dialect, request, tmp_path):
    url = request.getfixturevalue("postgres").create_database() if dialect != "sqlite" else None
    environment = {"FOUREYES_HOME": str(tmp_path), "FOUREYES_DATABASE_URL": url or ""}
    command = [sys.executable, "-m", "foureyes", "token", "create", "agent:bot"]

    def create(_):
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    with ThreadPoolExecutor(4) as threads:
        runs = list(threads.map(create, range(4)))

    assert [run.stderr for run in runs if run.returncode] == []
    site = Site(tmp_path, url)
    assert len({site.service.authenticate(run.stdout.strip()) for run in runs}) == 4
    assert site.service.tenants() == {"default": 4}
    site.cli("verify")
    site.close()
