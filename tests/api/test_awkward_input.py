from decimal import Decimal

import pytest

from tests.support.site import Answer

AWKWARD = {
    "nul": "a\x00b",
    "half an emoji \ud83d": "\ud83d",
    "退款": "订单 \u202e <script>",
    "numbers": [1847203958172634113, Decimal("1.123456789012345678"), 10**30],
}


def nested(depth):
    return {"a": nested(depth - 1)} if depth > 1 else {}


@pytest.mark.parametrize("result", [AWKWARD, "", "plain text", None, False])
def test_values_are_kept_exactly(tenant, result):
    bot = tenant.client("agent:bot")
    action = bot.propose("add_tag", AWKWARD, facts=AWKWARD, claim=True)

    bot.report(action, result=result)

    stored = bot.read(action)
    assert (stored["arguments"], stored["facts"], stored["result"]) == (AWKWARD, AWKWARD, result)
    assert bot.all("/v1/traces", action_id=action["id"])[-1]["payload"] == {"result": result}


def test_a_comment_may_hold_anything(tenant):
    bot, sam, comment = tenant.client("agent:bot"), tenant.client("user:sam"), "no\x00 \ud83d 不行"

    answer = sam.vote(bot.propose("unlock_account", {}, reason=comment), "reject", comment=comment)

    assert (answer["votes"][0]["comment"], answer["reason"]) == (comment, comment)


@pytest.mark.parametrize("order_id", ["#W1/2 订单?%&", 1847203958172634113, "😀" * 256])
def test_any_id_can_be_traced(tenant, order_id):
    bot, name = tenant.client("agent:bot"), str(order_id)

    action = bot.propose("get_order", {"order_id": order_id}, request_id=name, idempotency_key=name)

    for key in ("business_id", "request_id"):
        assert [e["action_id"] for e in bot.all("/v1/traces", **{key: name})] == [action["id"]]


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"arguments": {"text": "x" * (1 << 20)}}, 413, "1 MiB"),
        ({"arguments": nested(65)}, 422, "nested"),
        ({"arguments": []}, 422, "arguments: should be a JSON object"),
        ({"request_id": "x" * 257}, 422, "request_id"),
        ({"request_id": "a\x00"}, 422, "control character"),
        ({"request_id": "a\n"}, 422, "control character"),
        ({"tool": "\ud83d"}, 422, "tool"),
        ({"\ud83d": 1}, 422, ""),
        ({"idempotency_key": None}, 422, "Idempotency-Key"),
        ({"claim": "yes"}, 422, "claim"),
        ({"agent": "someone"}, 422, "agent: unknown field"),
        ({"callback_url": "http://127.0.0.1/"}, 422, "FOUREYES_CALLBACK_PREFIXES"),
    ],
)
def test_bad_input_is_refused_with_its_cause(sqlite_tenant, fields, status, cause):
    bot = sqlite_tenant.client("agent:bot")
    good = {"tool": "add_tag", "arguments": {}, "request_id": "r", "idempotency_key": "k"}

    answer = bot.post("/v1/actions", **good | fields)

    assert (answer.http, answer.headers["content-type"]) == (status, "application/problem+json")
    assert cause in answer["detail"]
    assert bot.all("/v1/actions") == []
    assert bot.post("/v1/actions", **good | {"arguments": nested(64)}).http == 201


@pytest.mark.parametrize("path", ["/v1/actions", "/v1/holds"])
@pytest.mark.parametrize("body", [b'{"amount": NaN}', b"{", b"[]", b"null", b"\xff"])
def test_a_body_that_is_no_json_object_is_refused(sqlite_tenant, path, body):
    assert sqlite_tenant.client("agent:bot").http.post(path, content=body).status_code == 422


def test_the_key_may_come_as_a_header(sqlite_tenant):
    bot = sqlite_tenant.client("agent:bot")
    call = {"tool": "add_tag", "arguments": {}, "request_id": "r"}

    first = Answer(bot.http.post("/v1/actions", json=call, headers={"Idempotency-Key": '"k"'}))

    assert bot.post("/v1/actions", **call, idempotency_key="k")["id"] == first["id"]


def test_notes_are_recorded_all_or_nothing(sqlite_tenant):
    bot, good = sqlite_tenant.client("agent:bot"), {"id": "a", "type": "step", "request_id": "r"}

    answer = bot.post("/v1/events", events=[good, good | {"id": "b", "type": "action.approved"}])

    assert (answer.http, answer["errors"][0]["field"]) == (422, "events.1.type")
    assert bot.all("/v1/events") == []


def test_a_filter_given_twice_is_refused_rather_than_half_obeyed(sqlite_tenant):
    answer = sqlite_tenant.client("user:audrey").get("/v1/actions", tool=["add_tag", "get_order"])

    assert answer.http == 422 and answer["detail"].startswith("tool: given 2 times")
