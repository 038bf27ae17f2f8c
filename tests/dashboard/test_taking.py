"""Two reviewers at one queue."""

from playwright.sync_api import expect

from tests.dashboard.people import path, press, refund, words
from tests.support.site import wait_until


def test_a_colleague_sees_who_has_it_until_she_leaves(people, desk, bot):
    first, second = refund(bot, "A1"), refund(bot, "A2")
    mei, omar = people.sign_in(desk, "mei"), people.sign_in(desk, "omar")

    press(mei, "Take the next")
    mei.wait_for_url(path(first))
    expect(omar.locator(".row").first).to_contain_text("mei has it")
    with mei.expect_response("**/take"):
        mei.reload()
    omar.goto("/next")
    omar.wait_for_url(path(second))

    mei.goto("/")
    wait_until(lambda: bot.read(first)["taken_by"] is None)


def test_a_vote_is_withdrawn_on_the_page_and_the_log_verifies(desk, bot, session):
    action, mei, omar = refund(bot, amount=800), session(desk, "mei"), desk.client("user:omar")
    assert omar.act(action, "take")["taken_by"] == "user:omar"
    assert "omar has it Take it over" in words(mei.get(path(action)))
    mei.vote(action)

    mei.send(action, "withdraw", comment="I must ask the warehouse.")

    assert "Vote withdrawn mei" in words(mei.get(path(action)))
    assert omar.vote(action)["status"] == "pending"
    assert omar.act(action, "withdraw")["votes"] == []
    desk.cli("verify")
