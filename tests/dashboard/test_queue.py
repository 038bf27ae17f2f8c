"""Working through the queue, in a real browser."""

from playwright.sync_api import expect

from foureyes.dashboard.pages.queue import PAGE_ROWS
from tests.dashboard.people import link_for, path, press, refund
from tests.support.site import POLICY


def test_an_urgent_arrival_strikes_out_no_row_that_still_waits(people, desk, bot):
    desk.apply(POLICY.replace("tools:\n", "tools:\n  hurry: {risk: high, expires_after: 9m}\n", 1))
    actions = [refund(bot, f"A{number}") for number in range(PAGE_ROWS + 1)]
    page = people.sign_in(desk, "sam")

    bot.propose("hurry", {})

    expect(page.locator(".row", has_text="hurry")).to_be_visible()
    assert page.locator(".row.gone").count() == 0
    desk.client("user:mei").vote(actions[PAGE_ROWS - 1])
    expect(page.locator(".row.gone")).to_contain_text([f"A{PAGE_ROWS - 1}"])


def test_next_keeps_to_the_filter(people, desk, bot):
    refund(bot, "A1"), bot.propose("unlock_account", {}), refund(bot, "A2")
    page = people.sign_in(desk, "sam", "/?tool=refund_order")
    page.get_by_role("link", name="refund_order A1").click()
    press(page, "Approve")
    expect(page.locator("h1")).to_contain_text("Approved")

    page.get_by_role("link", name="Next in the queue").click()

    expect(page.locator("h1")).to_contain_text("A2")


def test_next_keeps_to_the_tab(people, desk, bot):
    for tag in ("first", "second"):
        bot.report(bot.propose("add_tag", {"tag": tag}, claim=True), "unknown")
    refund(bot)
    page = people.sign_in(desk, "sam", "/?tab=unknown")
    page.get_by_role("link", name="first").click()
    page.get_by_label("It took effect").check()
    page.get_by_label("How you found out").fill("It is there.")
    press(page, "Resolve")
    expect(page.locator("h1")).to_contain_text("Succeeded")

    page.get_by_role("link", name="Next in the queue").click()

    expect(page.locator(".arguments")).to_contain_text("second")


def test_tidying_keeps_the_focus_on_its_row(people, desk, bot):
    first, *_ = (refund(bot, f"A{number}") for number in (1, 2, 3))
    page = people.sign_in(desk, "sam")
    page.keyboard.type("jjj")
    desk.client("user:mei").vote(first)
    expect(page.locator(".row.gone")).to_have_count(1)

    page.keyboard.press(".")

    expect(page.locator(".row")).to_have_count(2)
    expect(page.get_by_role("link", name="refund_order A3")).to_be_focused()


def test_signing_in_by_link_leads_to_the_page_that_was_asked_for(people, desk, bot):
    action, page = refund(bot), people.stranger(desk.servers[0].url)
    page.goto(path(action))

    page.goto(link_for(desk, "sam"))

    expect(page.locator("h1")).to_contain_text("refund_order A1")
