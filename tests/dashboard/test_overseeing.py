"""What once went wrong for admins and auditors, in a real browser."""

import csv
import re
from datetime import UTC, date, datetime, timedelta
from zipfile import ZipFile

from playwright.sync_api import expect

from foureyes.dashboard.pages.report import last_quarter
from tests.dashboard.people import link_for, path, press, refund, words
from tests.support.site import POLICY
from tests.support.story import Story

HIGHER = POLICY.replace("{risk: low}", "{risk: high}")


def downloaded(page, name, role="button"):
    with page.expect_download() as download:
        page.get_by_role(role, name=name, exact=True).click()
    return download.value.path()


def test_a_draft_outlasts_a_check_a_new_sign_in_and_a_colleagues_change(people, desk):
    page, draft = people.sign_in(desk, "ada", "/policy/edit"), POLICY + "# mine\n" * 80
    page.on("dialog", lambda dialog: dialog.accept())
    editor = page.get_by_role("textbox", name="Policy")
    editor.fill(draft)
    editor.evaluate("box => box.scrollTop = 600")

    press(page, "Check")
    expect(page.locator(".diff")).to_contain_text("# mine")
    page.wait_for_load_state()
    assert editor.evaluate("box => box.scrollTop") == 600

    page.context.clear_cookies()
    page.goto(link_for(desk, "ada"))
    page.wait_for_url("/")
    page.goto("/policy/edit")
    expect(editor).to_have_value(draft)
    desk.apply(HIGHER)
    expect(page.get_by_text("Someone has just changed the policy")).to_be_visible()
    press(page, "Discard the draft")
    expect(editor).to_have_value(HIGHER)


def test_an_outdated_proposal_is_carried_over_and_a_rollback_is_named(people, desk):
    ada, alan = desk.client("user:ada"), desk.client("user:alan")
    proposal = ada.post("/v1/policy/changes", text=POLICY + "# mine\n")
    desk.apply(HIGHER)
    page = people.sign_in(desk, "ada", path(proposal))

    page.get_by_role("link", name="Carry this edit over").click()
    expect(page.get_by_role("textbox", name="Policy")).to_have_value(HIGHER + "# mine\n")

    page.goto("/policy/edit?version=1")
    expect(page.get_by_text("This rolls the policy back to version 1.")).to_be_visible()
    alan.vote(ada.post("/v1/policy/changes", version=1, reason="Too strict"))
    page.goto("/policy")
    expect(page.locator(".list > li").first).to_contain_text(
        re.compile(r"ada, alan\s+Rollback to version 1\s*Too strict")
    )


def test_rollout_shows_both_sides_of_a_canary_and_a_colleagues_hold(people, desk):
    canary = "bot: {tier: low_risk, tools: {refund_order: {tier: medium_risk, percent: 10}}}"
    desk.apply(POLICY.replace("bot: {tier: low_risk}", canary))
    page, sam = people.sign_in(desk, "ada", "/rollout"), desk.client("user:sam")
    expect(page.locator("tr", has_text="Canary")).to_contain_text("10% Runs90% Needs a person")

    sam.post("/v1/holds", agent="bot", tool="add_tag", cap="low_risk", reason="Idle")
    expect(page.locator(".switch")).to_contain_text("No effect: add_tag by bot")
    expect(page.locator(".hold-banner")).to_be_hidden()
    sam.post("/v1/holds", agent="bot", tool="refund_order", cap="low_risk", reason="Binds")
    expect(page.locator(".hold-banner")).to_contain_text("Binds")
    expect(page.locator("tr", has_text="Canary")).not_to_contain_text("Runs")

    page.get_by_label("Agent").select_option("other")
    page.get_by_label("Reason").fill(" ")
    press(page, "Place the hold")
    expect(page.get_by_role("alert")).to_contain_text("reason")
    expect(page.get_by_label("Agent")).to_have_value("other")
    people.saw_status(422)


def test_the_overview_takes_dates_and_says_what_is_rough_or_left_out(people, desk, bot):
    bot.report(bot.propose("add_tag", {}, claim=True), "failed", duration_ms=120)
    page = people.sign_in(desk, "ada", "/overview?tool=add_tag", timezone_id="Asia/Kolkata")
    failures = page.locator(".tiles .card", has_text="Failed or unknown").locator("dd")

    expect(failures).to_have_text("1")
    for said in ("≈ 120 ms", "Tokens are not shown", "starts at 23:30"):
        expect(page.locator("main")).to_contain_text(said)
    page.get_by_label("First day").fill("2020-01-01")
    page.get_by_label("Last day").fill("2020-03-31")
    press(page, "Show these days")
    expect(failures).to_have_text("0")
    assert "tool=add_tag" in page.url


def test_an_action_counts_once_in_the_evidence_and_in_the_volume(desk, bot, session, monkeypatch):
    def read_and_approve(name):
        monkeypatch.setattr(desk.clock, "offset", desk.clock.offset + timedelta(seconds=5))
        Story(desk).vote(f"user:{name}", bot.read(twice))

    twice, denied = refund(bot), bot.propose("add_tag", {})
    read_and_approve("sam")
    desk.apply(
        POLICY.replace("> 500", "> 50").replace("  add_tag: {risk: low}", "  other: {risk: low}")
    )
    assert bot.claim(denied).http == 409 and bot.read(denied)["status"] == "denied"
    bot.claim(twice)
    for name in ("mei", "omar"):
        read_and_approve(name)
    ada = session(desk, "ada")

    assert bot.read(twice)["status"] == "approved"
    assert "1 of 1 review agreed" in words(ada.get("/rollout"))
    assert re.search(r" 1 1 0 0 Outcomes", words(ada.get("/overview")))


def test_a_simulation_explains_its_share_and_has_examples_with_no_change(desk, bot, session):
    desk.apply(text := POLICY.replace("bot: {tier: low_risk}", "bot: {tier: read_only}"))
    refund(bot, "A77")

    page = session(desk, "ada").post("/policy/edit", text=text, base_version=2, step="simulate")

    assert "That counts suggestions" in words(page) and "Only suggests A77" in words(page)


def test_a_search_and_its_export_take_a_bare_date_and_a_bare_name(people, desk, bot):
    desk.client("user:sam").vote(action := refund(bot))
    refund(bot, "A2")
    page = people.sign_in(desk, "audrey", "/audit")

    page.get_by_label("From").fill("2020-01-01")
    page.get_by_text("More filters").click()
    page.get_by_label("Actor").fill("sam")
    press(page, "Search")
    expect(page.locator(".ledger > li").first).to_contain_text("user:sam")
    with downloaded(page, "CSV of actions").open(encoding="utf-8-sig", newline="") as file:
        assert [row["action_id"] for row in csv.DictReader(file)] == [action["id"]]
    for said in ("The download has begun", "are in UTC"):
        expect(page.get_by_role("search")).to_contain_text(said)

    page.get_by_label("Actor").fill("smm")
    press(page, "Bundle with proofs")
    expect(page.get_by_role("alert")).to_contain_text("no file was made")
    expect(page.get_by_label("Actor")).to_have_value("smm")
    people.saw_status(404)


def test_integrity_gives_all_that_verify_needs_and_knows_a_short_checkpoint(people, desk):
    page = people.sign_in(desk, "audrey", "/audit/integrity")

    key, kept = downloaded(page, "Key", "link"), downloaded(page, "New checkpoint")
    desk.cli("verify", downloaded(page, "Bundle with proofs"), "--key", key, "--checkpoint", kept)

    page.get_by_label("A checkpoint that you kept").fill(kept.read_text().strip()[:-8])
    press(page, "Verify now")
    expect(page.get_by_role("alert")).to_contain_text("cut short")
    people.saw_status(422)


def test_a_finished_erasure_is_in_words_and_its_reason_is_not_for_reviewers(people, desk, bot):
    action = refund(bot)
    asked = desk.client("user:ada").post("/v1/erasures", business_id="A1", reason="Ticket 88")
    desk.client("user:alan").vote(asked)
    ada, sam = people.sign_in(desk, "ada"), people.sign_in(desk, "sam")

    for address in (path(asked), f"/trace?id={asked['id']}"):
        ada.goto(address)
        expect(ada.locator("main")).to_contain_text("Payloads erased")
        expect(ada.locator("dt", has_text=re.compile("^payloads$"))).to_have_count(0)
    for address in (path(action), "/trace?id=A1", "/audit"):
        sam.goto(address)
        expect(sam.locator("main")).to_contain_text("Erased")
        assert "Ticket 88" not in sam.content()


def test_a_payload_that_is_not_json_is_called_damage(desk, bot, session):
    action = refund(bot)
    Story(desk).sql("UPDATE payloads SET body = '{' WHERE MINE")

    page = session(desk, "audrey").get("/trace", id=action["id"])

    assert page.status_code == 409 and "is not JSON" in words(page)


def test_the_button_gives_a_report_of_the_viewers_days(people, desk, bot, tmp_path):
    desk.client("user:sam").vote(bot.propose("unlock_account", {"id": 7}))
    page = people.sign_in(desk, "audrey", "/audit/report", timezone_id="Asia/Shanghai")
    today = (datetime.now(UTC) + timedelta(hours=8)).date()

    page.get_by_label("Last day").fill(str(today))
    page.locator("main").get_by_label("Language").select_option("zh-Hans")
    with ZipFile(downloaded(page, "Make the report")) as files:
        files.extractall(tmp_path)

    found = desk.cli("verify", tmp_path / "bundle.jsonl", "--key", desk.cli("key").stdout).stdout
    assert "T16:00:00+00:00 up to the log's end" in found and "It is complete" in found
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#high_risk")).to_contain_text(re.compile("高风险操作.*user:sam", re.S))
    assert last_quarter(date(2027, 2, 9)) == (date(2026, 10, 1), date(2026, 12, 31))
