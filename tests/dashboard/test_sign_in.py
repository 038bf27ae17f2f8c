"""Signing in with a link and with an identity provider, in a real browser."""

import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.dashboard.people import link_for, refund
from tests.support.postgres import free_port
from tests.support.site import POLICY


@pytest.fixture(scope="module")
def company(new_site, node_modules):
    site, port = new_site("sqlite"), free_port()
    site.apply(POLICY.replace("members:\n", 'members:\n  "group:reviewers": [supervisor]\n'))
    server = site.serve(
        FOUREYES_OIDC_ISSUER=f"http://localhost:{port}",
        FOUREYES_OIDC_CLIENT_ID="foureyes",
        FOUREYES_OIDC_CLIENT_SECRET="test-secret",
    )
    script = Path(__file__).with_name("provider.mjs")
    command = ["node", script, str(port), f"{server.url}/login/callback"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as provider:
        try:
            assert "listening\n" in provider.stdout
            yield site
        finally:
            provider.kill()
            site.close()


def through_provider(people, company, account, path="/"):
    page = people.stranger(company.servers[0].url)
    page.goto(path)
    page.get_by_role("link", name="Sign in with your company account").click()
    page.get_by_role("link", name=account).click()
    return page


def test_the_printed_link_signs_a_person_in_once(people, sqlite_tenant):
    server = sqlite_tenant.servers[0]
    link = sqlite_tenant.cli("login", "user:sam", "--port", server.port).stdout.strip()
    first, second = people.stranger(server.url), people.stranger(server.url)

    first.goto(link)
    expect(first.get_by_role("heading", name="Queue")).to_be_visible()
    second.goto(link)

    expect(first.locator(".who")).to_contain_text("sam")
    assert "session" not in first.evaluate("document.cookie")
    expect(second.get_by_role("alert")).to_contain_text("used already")
    people.saw_status(403)


def test_a_link_asks_before_it_replaces_a_session(people, sqlite_tenant):
    page = people.sign_in(sqlite_tenant, "sam")

    page.goto(link_for(sqlite_tenant, "mei"))
    expect(page.get_by_text("You are signed in as sam")).to_be_visible()
    page.get_by_role("button", name="Continue as mei").click()

    expect(page.locator(".who")).to_contain_text("mei")


def test_signing_out_revokes_the_session_in_every_window(people, sqlite_tenant):
    page = people.sign_in(sqlite_tenant, "sam")
    copy = people.stranger(sqlite_tenant.servers[0].url, storage_state=page.context.storage_state())
    copy.goto("/")
    expect(copy.get_by_role("heading", name="Queue")).to_be_visible()

    page.locator(".account summary").click()
    page.get_by_role("button", name="Sign out").click()

    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    expect(copy.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_group_from_the_provider_gives_a_role_whose_vote_counts(people, company):
    bot = company.client("agent:bot")
    action = refund(bot)

    page = through_provider(people, company, "carol", f"/actions/{action['id']}")
    page.get_by_role("button", name="Approve", exact=True).click()

    expect(page.locator("h1")).to_contain_text("Approved")
    claimed = bot.claim(action)
    assert (claimed["execute"], claimed["votes"][0]["voter"]) == (True, "user:carol@example.com")


def test_after_a_sign_out_the_next_person_at_the_desk_is_asked_who_they_are(people, company):
    page = through_provider(people, company, "carol")
    page.locator(".account summary").click()
    page.get_by_role("button", name="Sign out").click()

    page.get_by_role("link", name="Sign in with your company account").click()
    page.get_by_role("link", name="dave").click()

    expect(page.locator(".who")).to_contain_text("dave@example.com")


def test_someone_in_no_listed_group_decides_nothing(people, company):
    refund(company.client("agent:bot"), "A2")

    page = through_provider(people, company, "dave")

    expect(page.get_by_text("You have no role that approves")).to_be_visible()


@pytest.mark.parametrize(
    ("account", "words"),
    [("eve", "Verify your email"), ("frank", "email_verified"), ("nobody", "did not sign you in")],
)
def test_no_session_unless_the_provider_vouches(people, company, account, words):
    page = through_provider(people, company, account)

    expect(page.get_by_role("alert")).to_contain_text(words)
    people.saw_status(403)
    page.goto("/")
    expect(page).to_have_url("/login")


def test_an_answer_to_a_sign_in_that_was_not_started_here_is_refused(people, company):
    page = people.stranger(company.servers[0].url)
    page.goto("/login/oidc")

    page.goto("/login/callback?code=abc&state=another")

    expect(page.get_by_role("alert")).to_contain_text("not started here")
    people.saw_status(403)
