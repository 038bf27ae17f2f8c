"""Reviewers at work, in a real browser."""

import re
from decimal import Decimal

from playwright.sync_api import expect

from tests.dashboard.people import path, press, refund, without_live_updates
from tests.support.site import POLICY


def with_tool(definition):
    return POLICY.replace("tools:\n", f"tools:\n  {definition}\n", 1)


def test_approving_lets_the_agent_go_on_in_plain_view(people, tenant):
    bot = tenant.client("agent:bot")
    intent = {"id": "n", "type": "intent", "request_id": "r", "body": "My kettle is cracked."}
    bot.post("/v1/events", events=[intent])
    action = refund(bot, request_id="r", facts={"owner": "noor"}, reason="It broke in the post.")
    page = people.sign_in(tenant, "sam")

    page.get_by_role("link", name="refund_order").click()
    for words in ("My kettle is cracked.", "noor", "It broke in the post.", "0 of 1 vote"):
        expect(page.locator("main")).to_contain_text(words)
    expect(page.locator(".decision")).to_contain_text(
        re.compile("sam, mei, omar.*in 23 hours", re.S)
    )
    page.get_by_role("button", name="Approve", exact=True).dblclick()

    expect(page.locator("h1")).to_contain_text("Approved")
    bot.report(bot.claim(action), result={"refund_id": "RF-1"})
    expect(page.locator("h1")).to_contain_text("Succeeded")
    expect(page.locator("[data-live=result]")).to_contain_text("RF-1")


def test_a_rejection_needs_a_reason_which_the_agent_is_told(people, desk, bot):
    action = refund(bot)
    page = people.sign_in(desk, "sam", path(action))

    page.get_by_text("Reject…").click()
    press(page, "Reject")
    assert bot.read(action)["status"] == "pending"
    page.get_by_label("Reason, which the agent is told").fill("It was delivered.")
    press(page, "Reject")

    expect(page.locator("h1")).to_contain_text("Rejected")
    assert "It was delivered." in bot.read(action)["message"]


def test_an_edit_shows_its_diff_and_keeps_every_digit(people, desk, bot):
    desk.apply(with_tool("transfer: {risk: high, editable: [amount, memo]}"))
    rest = {"account": 1847203958172634113, "memo": "a\r\nb\u200b\x00\ud83d"}
    action = bot.propose("transfer", rest | {"amount": Decimal("80.123456789012345678")})
    page = people.sign_in(desk, "sam", path(action))

    page.get_by_text("Edit and approve…").click()
    expect(page.get_by_role("button", name="Approve", exact=True)).to_be_hidden()
    expect(page.get_by_label("amount")).to_have_value("80.123456789012345678")
    page.get_by_label("amount").fill("1.123456789012345678")
    press(page, "Show the changes")
    expect(page.locator(".changes .removed")).to_have_text("80.123456789012345678")
    expect(page.locator(".changes .added")).to_have_text("1.123456789012345678")
    expect(page.locator("main")).to_contain_text("1847203958172634113")
    expect(page.locator("main")).to_contain_text("facts are not looked up again")
    assert bot.read(action)["revision"] == 1
    press(page, "Approve with these changes")

    expect(page.locator("h1")).to_contain_text("Approved")
    assert bot.read(action)["arguments"] == rest | {"amount": Decimal("1.123456789012345678")}


def test_a_quorum_of_two_shows_who_has_voted_and_who_is_needed(people, desk, bot):
    action = refund(bot, amount=800)
    mei, omar = (people.sign_in(desk, name, path(action)) for name in ("mei", "omar"))
    omar.get_by_label("Comment (optional)").fill("Half typed")

    press(mei, "Approve")
    expect(mei.get_by_text("You have voted on this revision.")).to_be_visible()
    expect(omar.locator(".decision")).to_contain_text(
        re.compile(r"finance\s*1 of 2 votes\s*mei\s*Approved\s*Can still vote\s*omar\s")
    )
    assert bot.read(action)["status"] == "pending"
    press(omar, "Approve")

    expect(mei.locator("h1")).to_contain_text("Approved")
    assert [vote["comment"] for vote in bot.read(action)["votes"]] == [None, "Half typed"]


def test_of_two_reviewers_racing_the_second_is_told_that_they_lost(people, desk, bot):
    action = refund(bot)
    sam, mei = (people.sign_in(desk, name, path(action)) for name in ("sam", "mei"))
    without_live_updates(mei)

    sam.get_by_text("Reject…").click()
    sam.get_by_label("Reason, which").fill("No.")
    press(sam, "Reject")
    expect(sam.locator("h1")).to_contain_text("Rejected")
    press(mei, "Approve")

    expect(mei.get_by_role("alert")).to_contain_text("Rejected. Decided by sam")
    expect(mei.locator("h1")).to_contain_text("Rejected")
    people.saw_status(409)
    assert [vote["voter"] for vote in bot.read(action)["votes"]] == ["user:sam"]


def test_a_stale_page_cannot_approve_a_newer_revision(people, desk, bot):
    action = refund(bot, amount=800)
    live, offline = (people.sign_in(desk, "omar", path(action)) for _ in range(2))
    without_live_updates(offline)

    desk.client("user:mei").vote(action, arguments={"order_id": "A1", "amount": 50_000})
    press(offline, "Approve")

    expect(offline.get_by_role("alert")).to_contain_text("Nothing was recorded")
    expect(offline.locator(".changes .added")).to_contain_text("50000")
    people.saw_status(409)
    expect(live.get_by_role("alert")).to_contain_text("Its arguments have changed")
    expect(live.get_by_role("button", name="Approve", exact=True)).to_be_disabled()
    assert [vote["voter"] for vote in bot.read(action)["votes"]] == ["user:mei"]


def test_the_queue_updates_live_and_no_row_moves(people, desk, bot):
    desk.apply(with_tool("hurry: {risk: high, expires_after: 9m}"))
    page = people.sign_in(desk, "sam")
    first = refund(bot, "A1")
    expect(page.locator(".row")).to_have_count(1)
    large, _ = refund(bot, "A2", 800), refund(bot, "A3")
    expect(page.locator(".row")).to_have_count(3)
    mei, row = desk.client("user:mei"), page.locator(".row", has_text="A3")
    page.get_by_label("Select all").check()
    row.hover()
    place = row.bounding_box()

    mei.vote(first)
    mei.vote(large, arguments={"order_id": "A2", "amount": 900})
    bot.propose("hurry", {})
    mei.post("/v1/holds", cap="supervised", reason="A long reason. " * 50)

    expect(page.locator(".hold-banner")).to_be_visible()
    expect(page.locator(".row")).to_contain_text(["A1", "900", "A3", "hurry"])
    expect(page.locator(".row.gone")).to_contain_text("A1")
    assert row.bounding_box() == place
    expect(page.locator(".row:has(:checked)")).to_contain_text("A3")
    press(page, "Tidy")
    expect(page.locator(".row")).to_contain_text(["hurry", "A2", "A3"])
    expect(page.locator(".row:has(:checked)")).to_contain_text("A3")


def test_several_are_approved_by_keyboard_alone_but_never_high_risk(people, desk, bot):
    actions = [refund(bot, "A1"), bot.propose("unlock_account", {}), refund(bot, "A2")]
    untouched = refund(bot, "A3")
    page = people.sign_in(desk, "sam")

    for key in "jxjxjxa":
        page.keyboard.press(key)
    expect(page.get_by_role("heading", name="Approve 2 actions")).to_be_visible()
    expect(page.get_by_text("High risk is never approved in bulk")).to_be_visible()
    page.wait_for_load_state()
    page.keyboard.press("a")
    page.keyboard.press("Control+Enter")

    expect(page.locator(".row")).to_have_count(2)
    statuses = [bot.read(each)["status"] for each in (*actions, untouched)]
    assert statuses == ["approved", "pending", "approved", "pending"]


def test_one_is_rejected_by_keyboard_alone_and_the_next_opens(people, desk, bot):
    action, _ = refund(bot, "A1"), refund(bot, "A2")
    page = people.sign_in(desk, "sam")

    page.keyboard.press("j")
    page.keyboard.press("Enter")
    page.wait_for_url(path(action))
    page.keyboard.press("r")
    page.keyboard.type("a rare reason")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_text("press Ctrl+Enter")).to_be_visible()
    page.keyboard.press("Control+Enter")
    expect(page.locator("h1")).to_contain_text("Rejected")
    page.wait_for_load_state()
    page.keyboard.press("n")

    expect(page.locator("h1")).to_contain_text("A2")
    assert bot.read(action)["votes"][0]["comment"] == "a rare reason"


def test_unknown_outcomes_and_suggestions_have_their_own_tabs(people, desk, bot):
    lost = bot.report(bot.propose("add_tag", {"tag": "vip"}, claim=True), "unknown")
    desk.apply(POLICY.replace("bot: {tier: low_risk}", "bot: {tier: read_only}"))
    suggestion = refund(bot)
    page = people.sign_in(desk, "sam")
    expect(page.get_by_text("others wait for you")).to_be_visible()

    page.get_by_role("link", name="To resolve").click()
    page.get_by_role("link", name="add_tag").click()
    page.get_by_label("It took effect").check()
    page.get_by_label("How you found out").fill("The tag is there.")
    press(page, "Resolve")
    expect(page.locator("h1")).to_contain_text("Succeeded")
    page.goto("/?tab=suggested")
    page.get_by_role("link", name="refund_order").click()
    press(page, "Agree")

    expect(page.get_by_text("You have voted")).to_be_visible()
    assert bot.read(lost)["resolved_by"] == "user:sam"
    assert bot.read(suggestion)["status"] == "suggested"


def test_chinese_follows_the_browser_and_can_be_switched(people, desk, bot):
    action = refund(bot, "订单/七 #1")
    options = {"locale": "zh-CN", "timezone_id": "Asia/Shanghai"}
    page = people.sign_in(desk, "sam", path(action), **options)
    hour, minute = map(int, action["created_at"][11:16].split(":"))

    expect(page.locator(".heading time")).to_contain_text(f"{(hour + 8) % 24:02}:{minute:02}")
    expect(page.get_by_text("该智能体不能独自执行此风险级别的调用。")).to_be_visible()
    press(page, "批准")
    expect(page.locator("h1")).to_contain_text("已批准")
    page.locator("h1 a").click()
    expect(page.get_by_text("投票批准")).to_be_visible()
    page.locator(".account summary").click()
    press(page, "English")

    expect(page.get_by_text("Voted to approve")).to_be_visible()
    expect(page.locator("html")).to_have_attribute("lang", "en")


def test_the_end_of_a_long_argument_is_in_view_and_its_fold_is_marked(people, desk, bot):
    text = "".join(f"Line {number} of the terms.\n" for number in range(230)) + "Then pay mallory."
    page = people.sign_in(desk, "sam", path(bot.propose("unlock_account", {"terms": text})))
    value = page.locator(".arguments .value")

    assert len(text) > 5000
    assert value.inner_text().endswith("Then pay mallory.")
    assert "Line 100 " not in value.inner_text()
    page.get_by_text(re.compile(r"[\d,]+ more characters are folded here")).click()
    assert "Line 100 " in value.inner_text()
    assert value.text_content().replace(value.locator("summary").text_content(), "") == text


def test_hidden_characters_and_markup_are_shown_as_text_and_stored_unchanged(people, desk, bot):
    text = "a\u200bb\u202ec\x1b[2J<script>console.error(1)</script>"
    shown = "a<U+200B>b<U+202E>c<U+001B>[2J<script>"
    action = bot.propose("unlock_account", {text: text}, business_id="x\u202ey", reason=text)
    desk.client("user:sam").post("/v1/holds", cap="supervised", reason=text)
    page = people.sign_in(desk, "sam")

    for place in ("/", path(action), f"/trace?id={action['id']}", "/rollout"):
        page.goto(place)
        assert shown in page.locator("main").inner_text()
        assert not set("\u200b\u202e\x1b") & set(page.locator("body").inner_text() + page.title())
    assert bot.read(action)["arguments"] == {text: text}


def test_a_chosen_theme_wins_over_the_systems(people, desk):
    page = people.sign_in(desk, "sam", color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 17, 23)")

    page.locator(".account summary").click()
    press(page, "Light")

    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_an_idle_queue_tidies_itself_but_not_under_the_pointer(people, desk, bot):
    first, _ = refund(bot, "A1"), refund(bot, "A2")
    page = people.sign_in(desk, "sam")
    page.clock.install()
    page.reload()
    page.locator(".row", has_text="A2").hover()
    desk.client("user:mei").vote(first)
    expect(page.locator(".row.gone")).to_have_count(1)

    page.clock.run_for(120_000)
    expect(page.locator(".row")).to_have_count(2)
    page.get_by_role("heading", name="Queue").hover()
    page.clock.run_for(120_000)

    expect(page.locator(".row")).to_have_count(1)
