"""The page for erasures and legal holds, and an erasure's own page."""

import html
import re

import pytest

from tests.dashboard.people import refund, words
from tests.dashboard.test_pages import link


def submit(person, page, path, **typed):
    """Send the page's first form for that path, with its hidden fields."""
    form = re.search(rf'<form method="post" action="{path}".*?</form>', page.text, re.DOTALL)[0]
    hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form)
    return person.post(path, **{name: html.unescape(value) for name, value in hidden} | typed)


def test_a_dry_run_links_to_what_it_leaves_and_offers_it(tenant, session):
    bot, ada = tenant.client("agent:bot"), session(tenant, "ada")
    refund(bot, request_id="chat", on_behalf_of="kim")
    by_staff = refund(bot, amount=5, request_id="desk", on_behalf_of="sam", related_ids=["kim"])

    page = ada.get("/audit/privacy", kind="user", id="kim")

    goes, _, stays = page.text.partition("What stays")
    assert "/trace?id=chat" in goes and "/trace?id=desk" not in goes
    assert "/trace?id=desk" in stays and f"/actions/{by_staff['id']}" in stays
    assert ("VACUUM FULL" in words(page)) != tenant.service.database.is_sqlite
    assert "is an end user too" in words(ada.get("/audit/privacy", kind="business_id", id="kim"))

    wider = ada.get(link(page, "Include these in the dry run"))
    assert "What stays" not in wider.text
    change = submit(ada, wider, "/audit/privacy", reason="Ticket 12").headers["location"]
    assert "Also included What others did" in words(ada.get(change))


def test_each_admin_is_shown_the_new_dry_run_if_more_would_go(tenant, session):
    bot, ada, alan = tenant.client("agent:bot"), session(tenant, "ada"), session(tenant, "alan")
    first = refund(bot, on_behalf_of="kim")
    page = ada.get("/audit/privacy", kind="user", id="kim")
    refund(bot, "B2", on_behalf_of="kim")

    page = submit(ada, page, "/audit/privacy", reason="Ticket 12")
    assert page.status_code == 409 and "2 actions that have not run" in words(page)
    assert 'value="Ticket 12"' in page.text
    path = submit(ada, page, "/audit/privacy", reason="Ticket 12").headers["location"].split("#")[0]
    page = alan.get(path)
    refund(bot, "C3", on_behalf_of="kim")

    page = submit(alan, page, f"{path}/votes", decision="approve")
    assert "has changed since the dry run" in words(page) and "3 actions that have" in words(page)
    assert bot.read(first)["status"] == "pending"

    submit(alan, page, f"{path}/votes", decision="approve")
    done = words(alan.get(path))
    assert "3 actions that had not run were cancelled" in done and "to_cancel" not in done
    assert bot.read(first)["erased"]


def test_a_legal_hold_on_an_unknown_id_warns_until_it_protects_something(sqlite_tenant, session):
    bot, ada = sqlite_tenant.client("agent:bot"), session(sqlite_tenant, "ada")

    ada.post("/audit/legal-holds", id="a1", reason="Case 4")

    assert "Nothing has the id a1 yet" in words(ada.get("/audit/privacy"))
    refund(bot, "A1")
    assert "Nothing has the id" not in words(ada.get("/audit/privacy"))


@pytest.mark.parametrize(
    ("path", "form", "message"),
    [
        ("/audit/privacy", {"kind": "user", "id": "kmi", "reason": "x"}, "No action or note has"),
        ("/audit/legal-holds", {"id": "A1", "reason": "Case 5"}, "under a legal hold already"),
        ("/audit/legal-holds", {"id": "B2", "reason": " "}, "is not valid"),
    ],
)
def test_a_mistake_stays_on_the_form(sqlite_tenant, session, path, form, message):
    ada = session(sqlite_tenant, "ada")
    ada.post("/audit/legal-holds", id="A1", reason="Case 4")

    page = ada.post(path, **form)

    assert message in words(page) and f'name="id" value="{form["id"]}" required' in page.text
