"""A person decides only what they were shown and chose, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.people import path, press, refund, without_live_updates
from tests.support.site import POLICY


def approve_button(page):
    return page.get_by_role("button", name="Approve", exact=True)


def begin_edit(page, amount):
    page.get_by_label("Comment (optional)").fill("Only half is owed.")
    page.get_by_text("Edit and approve…").click()
    page.get_by_label("amount").fill(amount)


def expect_open_edit(page, amount):
    expect(page.get_by_label("amount")).to_be_visible()
    expect(page.get_by_label("amount")).to_have_value(amount)
    expect(approve_button(page)).to_be_hidden()


@pytest.mark.parametrize("news", ["Rejected", "Expired"])
def test_her_comment_and_focus_outlast_the_action(people, desk, bot, news):
    page, other = people.sign_in(desk, "sam"), refund(bot, "A2")
    if news == "Expired":
        desk.apply(POLICY.replace("    editable:", "    expires_after: 4s\n    editable:"))
    action = refund(bot, "A1")
    page.goto(path(action))
    comment = page.get_by_label("Comment (optional)")
    comment.press_sequentially("This is ")

    if news == "Rejected":
        desk.client("user:mei").vote(action, "reject", comment="No.")
    expect(page.locator("h1")).to_contain_text(news)
    page.keyboard.type("not a valid claim", delay=30)

    expect(comment).to_have_value("This is not a valid claim")
    expect(comment).to_be_focused()
    expect(page.get_by_role("alert")).to_contain_text(f"Its status is now: {news}")
    expect(approve_button(page)).to_be_disabled()
    assert bot.read(other)["status"] == "pending"


def test_going_back_ticks_no_other_rows(people, desk, bot):
    actions = [refund(bot, f"A{number}") for number in range(1, 6)]
    page = people.sign_in(desk, "sam")
    for order in ("A3", "A4"):
        page.get_by_label(f"Select refund_order {order}").check()
    page.get_by_role("link", name="Trace").click()
    page.wait_for_url("/trace")

    desk.client("user:mei").vote(actions[0])
    page.go_back()

    expect(page.locator(".row:not(.gone)")).to_have_count(4)
    page.wait_for_timeout(200)  # A browser restores a form just after the page has loaded.
    ticked = {box.get_attribute("value") for box in page.locator(".row :checked").all()}
    assert ticked in (set(), {actions[2]["id"], actions[3]["id"]})


@pytest.mark.parametrize("then", ["Back", "the link back", "Escape", "reload", "a refusal"])
def test_an_edit_stays_open_until_it_is_sent_or_discarded(people, desk, bot, then):
    action = refund(bot, amount=900)
    page = people.sign_in(desk, "mei", path(action))
    amount = "-400" if then == "a refusal" else "400"
    begin_edit(page, amount)

    if then == "Escape":
        page.keyboard.press("Escape")
    elif then == "reload":
        page.reload()
    else:
        press(page, "Show the changes")
        expect(page.get_by_role("heading", name="Check your edit")).to_be_visible()
    if then == "Back":
        page.go_back()
    elif then == "the link back":
        page.get_by_role("link", name="Back to the action").click()
    elif then == "a refusal":
        press(page, "Approve with these changes")
        expect(page.get_by_role("alert")).to_contain_text("The edit was refused")
        people.saw_status(409)

    expect_open_edit(page, amount)
    press(page, "Discard the edit")
    expect(approve_button(page)).to_be_visible()
    assert bot.read(action)["votes"] == []


def test_an_action_with_an_unsent_edit_cannot_be_approved_among_several(people, desk, bot):
    page = people.sign_in(desk, "mei", path(refund(bot, amount=900)))
    begin_edit(page, "400")
    page.goto("/")
    page.get_by_label("Select all").check()
    press(page, "Approve…")

    expect(page.get_by_text("an edit of this action that you have not sent")).to_be_visible()
    expect(page.get_by_role("button", name="Approve 1 action")).to_be_disabled()


def test_an_amount_that_rose_is_pointed_out_to_the_editor_and_the_next_voter(people, desk, bot):
    action = refund(bot, amount=900)
    mei = people.sign_in(desk, "mei", path(action))
    begin_edit(mei, "4000")
    press(mei, "Show the changes")
    expect(mei.locator(".changes")).to_contain_text("Higher than before")
    press(mei, "Approve with these changes")
    expect(mei.get_by_text("You have voted")).to_be_visible()

    omar = people.sign_in(desk, "omar", path(action))

    expect(omar.locator(".changes")).to_contain_text("Higher than before")


def test_a_duplicate_that_arrives_during_a_bulk_confirmation_is_shown_first(people, desk, bot):
    actions = [refund(bot, "A1"), refund(bot, "A2")]
    page = people.sign_in(desk, "sam")
    page.get_by_label("Select all").check()
    press(page, "Approve…")
    page.get_by_label("Comment (optional)").fill("Both are fine.")

    desk.client("user:mei").vote(refund(bot, "A2", 79))
    press(page, "Approve 2 actions")

    expect(page.get_by_text("Possible duplicate", exact=True)).to_be_visible()
    people.saw_status(409)
    assert [bot.read(each)["status"] for each in actions] == ["pending", "pending"]
    press(page, "Approve 2 actions")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert [bot.read(each)["votes"][0]["comment"] for each in actions] == ["Both are fine."] * 2


def test_a_colleagues_edit_is_shown_at_once_and_locks_her_buttons(people, desk, bot):
    action = refund(bot, amount=80)
    page = people.sign_in(desk, "sam", path(action))

    desk.client("user:mei").vote(action, arguments={"order_id": "A1", "amount": 40})

    expect(page.locator("h1")).to_contain_text("Approved")
    expect(page.locator(".changes .added")).to_have_text("40")
    expect(approve_button(page)).to_have_count(0)


def test_back_and_reload_after_a_form_send_nothing_again(people, desk, bot):
    action = refund(bot, amount=80)
    page = people.sign_in(desk, "sam", path(action))
    without_live_updates(page)
    begin_edit(page, "４０")
    press(page, "Show the changes")
    press(page, "Approve with these changes")
    expect(page.locator("h1")).to_contain_text("Approved")

    for step in (page.go_back, page.reload, page.go_back):
        step()
        expect(page.locator("h1")).to_contain_text("Approved")
    assert bot.read(action)["arguments"]["amount"] == 40


def test_back_after_checking_a_policy_returns_to_the_draft(people, desk):
    page = people.sign_in(desk, "ada", "/policy/edit")
    draft = POLICY + "# A draft.\n"
    page.get_by_label("Policy", exact=True).fill(draft)
    with page.expect_navigation():
        press(page, "Check")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("link", name="Trace").click()
    page.wait_for_url("/trace")

    page.go_back()

    expect(page.get_by_label("Policy", exact=True)).to_have_value(draft)
