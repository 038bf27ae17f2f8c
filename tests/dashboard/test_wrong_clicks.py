"""A click or a key that would pay before its owner has seen what changed."""

from playwright.sync_api import expect

from tests.dashboard.people import path, refund


def click_where_it_is(page, button):
    """As a finger does, without waiting for the button to take clicks."""
    button.scroll_into_view_if_needed()
    box = button.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def approve_button(page):
    """The button, on a page that counts votes in place of sending them."""
    page.evaluate(
        "() => { window.sent = 0;"
        " addEventListener('submit', (event) => {"
        " sent += !event.defaultPrevented; event.preventDefault(); }); }"
    )
    return page.get_by_role("button", name="Approve", exact=True)


def test_approve_takes_no_click_just_after_the_page_loads(people, desk, bot):
    page = people.sign_in(desk, "sam")
    animations = page.context.new_cdp_session(page)
    animations.send("Animation.setPlaybackRate", {"playbackRate": 0})
    page.goto(f"/actions/{refund(bot)['id']}")
    approve = approve_button(page)

    click_where_it_is(page, approve)
    assert page.evaluate("sent") == 0

    animations.send("Animation.setPlaybackRate", {"playbackRate": 1})
    approve.click()
    assert page.evaluate("sent") == 1


def test_approve_takes_no_click_and_no_key_just_after_news_has_moved_it(people, desk, bot):
    action, page = refund(bot, amount=800), people.sign_in(desk, "omar")
    page.clock.install(time=0)
    page.goto(path(action))
    approve = approve_button(page)
    approve.click(trial=True)
    page.keyboard.press("a")
    page.clock.pause_at(3600)

    desk.client("user:mei").vote(action)
    expect(page.get_by_text("1 of 2 votes")).to_be_visible()
    page.keyboard.press("Control+Enter")
    click_where_it_is(page, approve)
    assert page.evaluate("sent") == 0

    page.clock.resume()
    approve.click()
    assert page.evaluate("sent") == 1


def test_a_warning_that_arrives_is_brought_into_view_on_a_phone(people, desk, bot):
    action = refund(bot, facts={f"fact {number}": number for number in range(20)})
    page = people.sign_in(
        desk, "sam", f"/actions/{action['id']}", viewport={"width": 375, "height": 667}
    )
    approve_button(page).scroll_into_view_if_needed()

    refund(bot, amount=79)

    expect(page.get_by_text("Possible duplicate", exact=True)).to_be_in_viewport()


def test_every_page_that_approves_warns_of_a_second_refund_of_another_amount(desk, bot, session):
    sam = session(desk, "sam")
    first, second, unrelated = refund(bot, "A1", 80), refund(bot, "A1", 79), refund(bot, "A2")

    def warnings(page):
        assert page.status_code == 200
        return page.text.count("Possible duplicate")

    assert warnings(sam.get(f"/actions/{second['id']}")) == 1
    assert warnings(sam.send(second, "edit", **{"field.amount": 5})) == 1
    assert warnings(sam.choose("approve", first, second)) == 2
    assert warnings(sam.choose("approve", unrelated)) == 0
