"""Every route, page, export and stream, asked by someone whose roles do not reach an action."""

import pytest

from tests.support.desk import Desk
from tests.support.messages import messages_to
from tests.support.regions import WITH_HEAD_OFFICE, refund
from tests.support.walk import telling, walk

# Eve has all that a role can be given, for the East alone.
POLICY = WITH_HEAD_OFFICE.replace(
    "east: {approve: [refund_order],",
    "east: {call: ['*'], approve: ['*'], grants: [admin, audit, halt, reveal],",
)


def serve_a_customer(desk, region, user, order):
    """Each thing that is said or sent holds the region's mark."""
    mark = f"{region}-mark"
    ids = {"request_id": f"{mark}-request", "conversation_id": f"{mark}-chat", "on_behalf_of": user}
    desk.note("intent", f"{mark} asks", **ids)
    desk.note("model_call", mark, model=mark, usage={"total_tokens": 9}, **ids)
    desk.call("get_order", {"order_id": order, "note": mark}, **ids)
    fields = {"arguments": {"note": mark}, "reason": mark, **ids}
    done = desk.claim(desk.vote(refund(desk, region, f"{order}-1", **fields), "user:hugo"))
    unknown = desk.report(done, "unknown")
    waiting = refund(desk, region, order, **fields)
    return ids | {"business_id": order, "action_id": waiting["id"]}, unknown["id"]


@pytest.fixture
def company(sqlite_tenant):
    sqlite_tenant.apply(POLICY)
    desk = Desk(sqlite_tenant)
    north = serve_a_customer(desk, "north", "bob", "order-of-north")
    east = serve_a_customer(desk, "east", "ann", "order-of-east")
    # The same order in both regions, which a guard and the list of neighbours would tell of.
    refund(desk, "north", "order-of-east", 5, {"note": "north-mark"})
    refund(desk, "east", "order-of-east", 6)
    refund(desk, None, "order-of-east", 7, {"note": "north-mark"})
    return desk, north, east


def hidden_ids(desk):
    mine = {event["action_id"] for event in desk.events(label="region:east")}
    return {event["action_id"] for event in desk.events(tool="refund_order")} - mine


def test_nothing_tells_of_an_action_out_of_reach_or_changes_it(company):
    desk, (north, _), _ = company
    before = desk.events(request_id=north["request_id"])

    # Exports are slow and take no id, so the next test's are the same.
    answers = walk(desk.site, "eve", north, skip=("POST /v1/exports", "POST /audit/export"))

    assert telling(answers, "north-mark", "order-of-north", *hidden_ids(desk)) == []
    assert [told.url for told in answers if told.status >= 500] == []
    of_the_action = {told.route: told.status for told in answers if "/actions/{id}" in told.route}
    assert {route: status for route, status in of_the_action.items() if status != 404} == {}
    assert desk.events(request_id=north["request_id"]) == before


def test_the_same_walk_shows_her_own_region_and_still_nothing_of_the_other(company):
    desk, _, (east, _) = company

    answers = walk(desk.site, "eve", east)

    assert telling(answers, "north-mark", "order-of-north", *hidden_ids(desk)) == []
    assert set(telling(answers, "east-mark")) >= {
        *("GET /", "GET /actions/{id}", "GET /trace", "GET /audit", "POST /audit/export"),
        *("GET /v1/actions/{id}", "GET /v1/approvals", "GET /v1/events", "GET /v1/traces"),
        *("GET /v1/stream", "POST /v1/exports", "POST /v1/actions/{id}/reveal"),
    }


def test_no_card_or_digest_tells_of_an_action_out_of_reach(company):
    desk, _, (east, east_unknown) = company

    sent = "".join(messages_to(desk.site, "eve"))

    assert all(each in sent for each in ("east-mark", east["action_id"], east_unknown))
    hidden = "north-mark", "order-of-north", *filter(None, hidden_ids(desk))
    assert [each for each in hidden if each in sent] == []
