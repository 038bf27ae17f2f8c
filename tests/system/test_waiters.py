"""Thousands of waiting requests on one server."""

import resource
import selectors
from contextlib import ExitStack

import pytest

from tests.support.probes import (
    METRICS_TOKEN,
    answer_on,
    metric,
    peak_megabytes,
    start_request,
)
from tests.support.site import wait_until

WAITERS = 5000


def test_5000_waiters_fit_in_300_mb_and_a_vote_elsewhere_wakes_the_right_one(new_tenant, request):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < hard < 2 * WAITERS:
        pytest.skip(f"this needs `ulimit -Hn {2 * WAITERS}`")
    tenant = new_tenant()
    # The server starts with the usual limit, and must raise it itself.
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
    server = tenant.serve(FOUREYES_METRICS_TOKEN=METRICS_TOKEN)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * WAITERS), hard))
    request.addfinalizer(lambda: tenant.servers.pop().kill())
    bot, sam = tenant.client("agent:bot", server), tenant.client("user:sam", tenant.servers[0])
    actions = []
    for first in range(0, WAITERS, 100):
        calls = [_proposal(number) for number in range(first, first + 100)]
        actions += [each["body"] for each in bot.post("/v1/batch", calls=calls)["answers"]]

    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        for action in actions:
            waiter = start_request(server, "GET", f"/v1/actions/{action['id']}?wait=60", bot.token)
            selector.register(stack.enter_context(waiter), selectors.EVENT_READ, action["id"])
        wait_until(lambda: metric(server, "waiting_requests") == WAITERS, 50)
        chosen = actions[-1]

        assert sam.vote(chosen)["status"] == "approved"

        [(woken, _)] = selector.select(50)
        status, action = answer_on(woken.fileobj)
        assert (woken.data, status, action["status"]) == (chosen["id"], 200, "approved")
        assert selector.select(0.2) == []
        print(f"peak: {peak_megabytes(server):.0f} MB")
        assert peak_megabytes(server) < 300


def _proposal(number):
    key = f"k{number}"
    call = {"tool": "unlock_account", "arguments": {"account": number, "why": "x" * 500}}
    return {"path": "/v1/actions", "body": call | {"request_id": key, "idempotency_key": key}}
