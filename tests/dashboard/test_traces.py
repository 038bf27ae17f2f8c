"""The trace of a customer, and customers who share a request id: page, API and command line."""

import pytest

from tests.dashboard.people import path, refund, words


def said(bot, request_id, body, **about):
    note = {"id": body, "type": "intent", "request_id": request_id, "body": body}
    assert bot.post("/v1/events", events=[note | about]).http < 300


@pytest.fixture
def refunds(tenant):
    """Noor has a chat of her own, and shares a nightly request with Li."""
    bot = tenant.client("agent:bot")
    said(bot, "chat", "My kettle is cracked.")
    refund(bot, "N1", request_id="chat", on_behalf_of="noor", facts={"paid": 812})
    said(bot, "nightly", "Refund my lamp.", on_behalf_of="noor")
    for number in range(6):
        said(bot, "nightly", f"Refund my boots, {number}.", on_behalf_of="li")
    return {
        user: refund(bot, order, request_id="nightly", on_behalf_of=user)
        for user, order in (("noor", "N2"), ("li", "L1"), (None, "X1"))
    }


def test_a_customers_id_gives_their_requests_and_nobody_elses(tenant, session, refunds):
    page = words(session(tenant, "audrey").get("/trace", id=" Noor"))
    printed = tenant.cli("trace", "noor").stdout
    events = tenant.client("user:audrey").all("/v1/traces", on_behalf_of="noor", limit=2)

    for text in (page, printed, str(events)):
        for hers in ("kettle", "N1", "812", "lamp", "N2"):
            assert hers in text
        assert "boots" not in text and "L1" not in text
    assert "Request chat Asked by noor bot" in page and "Facts paid 812" in page
    assert "request chat for noor" in printed
    assert [event["seq"] for event in events] == sorted({event["seq"] for event in events})
    assert tenant.client("agent:other").all("/v1/traces", on_behalf_of="noor") == []


def test_a_shared_request_id_puts_no_intent_before_anothers_action(tenant, session, refunds):
    sam = session(tenant, "sam")

    pages = {user: words(sam.get(path(action))) for user, action in refunds.items()}
    _, noors, lis, nobodys = words(sam.get("/trace", id="nightly")).split("Request nightly")

    for text in (pages["noor"], words(sam.get("/trace", id="N2")), noors):
        assert "lamp" in text and "N2" in text and "boots" not in text
    for text in (pages["li"], lis):
        assert "boots" in text and "L1" in text and "lamp" not in text
    for text in (pages[None], nobodys):
        assert "X1" in text and "boots" not in text and "lamp" not in text
