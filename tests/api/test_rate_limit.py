"""The rate limit of each principal."""

import pytest

from authz.tokens import Caller
from foureyes.api import rate_limit
from foureyes.api.settings import ServerSettings
from foureyes.web.problems import RateLimited
from tests.support.site import wait_until

BOT = Caller("shop", "agent:bot", token_id="first")


@pytest.fixture
def clock(monkeypatch):
    seconds = [100.0]
    monkeypatch.setattr(rate_limit, "monotonic", lambda: seconds[0])
    return seconds


def test_a_principal_has_one_share_for_all_its_tokens_and_a_new_one_each_second(clock):
    limit = rate_limit.RateLimit(1)
    for caller in (BOT, BOT._replace(tenant="bank"), BOT._replace(principal="agent:other")):
        limit.count(caller)

    with pytest.raises(RateLimited):
        limit.count(BOT._replace(token_id="second"))
    clock[0] += 1
    limit.count(BOT)


def test_a_revoked_token_takes_nothing_from_its_replacement(clock):
    limit = rate_limit.RateLimit(1)
    limit.disown(BOT)
    limit.count(BOT)

    limit.count(BOT._replace(token_id="second"))
    with pytest.raises(RateLimited):
        limit.count(BOT)


def test_the_default_is_above_what_one_process_can_serve():
    assert ServerSettings().rate_limit > 20_000


def test_past_the_limit_only_results_and_heartbeats_get_through(sqlite_site):
    sqlite_site.apply()
    sqlite_site.serve(FOUREYES_RATE_LIMIT="2")
    bot, other = sqlite_site.client("agent:bot"), sqlite_site.client("agent:other")
    running = bot.propose("add_tag", {}, claim=True)
    path, claim = f"/v1/actions/{running['id']}", {"claim_id": running["claim_id"]}
    read = {"tool": "get_order", "arguments": {}, "request_id": "r"}
    calls = [{"path": "/v1/actions", "body": read | {"idempotency_key": key}} for key in "abcdef"]
    calls.append({"path": f"{path}/heartbeat", "body": claim})
    calls.append({"path": f"{path}/result", "body": claim | {"outcome": "succeeded"}})

    statuses = [each["status"] for each in bot.post("/v1/batch", calls=calls)["answers"]]

    assert statuses.count(429) >= 2 and statuses[-2:] == [200, 200]
    assert {bot.report(running).http for _ in range(20)} == {200}
    for send in (lambda: bot.read(running), lambda: bot.propose("invented", {})):
        refused = wait_until(lambda send=send: (answer := send()).http == 429 and answer)
        assert (refused["code"], refused.headers["retry-after"]) == ("rate_limited", "1")
    assert other.propose("add_tag", {"a": 1}).http == 201
    auditor = sqlite_site.client("user:audrey")
    assert len(auditor.all("/v1/actions", tool="get_order")) == statuses.count(201)
