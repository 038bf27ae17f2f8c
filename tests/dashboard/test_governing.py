"""Admins and auditors at work, in a real browser."""

import csv
import re

from playwright.sync_api import expect

from tests.dashboard.people import press, refund
from tests.support.shop import Shop
from tests.support.site import POLICY


def test_the_kill_switch_stops_agents_and_shows_on_every_page(people, desk, bot):
    ada, sam = people.sign_in(desk, "ada", "/rollout"), people.sign_in(desk, "sam", "/trace")

    ada.get_by_label("Reason").fill("Refunds look wrong.")
    press(ada, "Place the hold")

    expect(sam.locator(".hold-banner")).to_contain_text("All agents: Stopped · Refunds look wrong.")
    assert bot.propose("add_tag", {})["status"] == "denied"
    for path in ("/", "/trace", "/overview", "/policy", "/policy/edit", "/audit", "/rollout"):
        ada.goto(path)
        expect(ada.locator(".hold-banner")).to_be_visible()
    ada.get_by_text("Lift…").click()
    press(ada, "Lift this hold")
    expect(sam.get_by_text("No holds")).to_be_visible()
    assert bot.propose("add_tag", {})["status"] == "approved"


def test_a_promotion_is_drafted_and_needs_a_second_admin(people, desk, bot, request):
    desk.apply(POLICY.replace("bot: {tier: low_risk}", "bot: {tier: read_only}"))
    careful = Shop(desk)
    careful.seconds_to_read = 5
    request.addfinalizer(lambda: desk.clock.skip(seconds=-50))
    for number in range(10):
        careful.vote(bot.propose("add_tag", {"tag": number}), by="user:sam")
    ada = people.sign_in(desk, "ada", "/rollout")

    row = ada.locator("tr", has_text="10 of 10 reviews agreed")
    expect(row).to_contain_text("Ready for “Supervised”")
    row.get_by_role("link", name="Promote…").click()
    expect(ada.locator(".diff .added")).to_contain_text("add_tag: {tier: supervised}")
    press(ada, "Propose the change")
    expect(ada.get_by_text("someone else must decide")).to_be_visible()
    assert bot.propose("add_tag", {"tag": "before"})["status"] == "suggested"

    alan = people.sign_in(desk, "alan")
    alan.get_by_role("link", name="Policy change").click()
    expect(alan.locator(".diff .added")).to_contain_text("supervised")
    expect(alan.locator(".simulation")).to_contain_text("10 decisions would change.")
    press(alan, "Approve")
    expect(alan.locator("h1")).to_contain_text("Succeeded")
    assert bot.propose("add_tag", {"tag": "after"})["status"] == "pending"
    alan.goto("/policy")
    expect(alan.get_by_text("Changes from version 2 to version 3")).to_be_visible()
    expect(alan.get_by_role("link", name="Approved by two admins")).to_be_visible()


def test_the_editor_names_a_mistakes_line_keeps_the_draft_and_simulates(people, desk, bot):
    bot.propose("add_tag", {})
    page = people.sign_in(desk, "ada", "/policy/edit")
    editor, typo = page.get_by_role("textbox", name="Policy"), POLICY.replace("low}", "lwo}")

    editor.fill(typo)
    press(page, "Check")
    page.get_by_role("alert").get_by_role("link", name="Line 4").click()
    expect(editor).to_have_value(typo)
    selected = editor.evaluate("box => box.value.slice(box.selectionStart, box.selectionEnd)")
    assert selected == "  add_tag: {risk: lwo}"
    editor.fill(POLICY.replace("low}", "high}"))
    press(page, "Simulate")

    expect(page.locator(".simulation li")).to_contain_text(re.compile(r"Runs\s*→\s*Needs a person"))


def test_an_auditor_finds_high_risk_actions_and_exports_them(people, desk, bot):
    comment = '=1+1, "quoted"\nand a second line'
    desk.client("user:mei").vote(bot.propose("unlock_account", {"id": 7}), comment=comment)
    refund(bot)
    page = people.sign_in(desk, "audrey", "/audit/actions")

    page.get_by_label("Risk").select_option("high")
    with page.expect_download() as download:  # Before any search: what is typed counts.
        press(page, "CSV of actions")
    press(page, "Search")
    expect(page.locator("tbody tr")).to_have_text([re.compile("unlock_account.*mei", re.S)])
    assert "csrf" not in page.url

    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        [row] = csv.DictReader(file)
    [cell] = [cell for cell in row.values() if comment in cell]
    assert not cell.startswith("=")
    page.goto("/audit?type=log.exported")
    expect(page.locator(".ledger > li")).to_contain_text("user:audrey")


def test_an_auditor_verifies_against_a_kept_checkpoint_here_and_offline(
    people, desk, bot, tmp_path
):
    page = people.sign_in(desk, "audrey", "/audit/integrity")
    press(page, "Sign one now")
    kept = page.locator(".checkpoints pre").first.text_content()
    key = page.locator("h3:text('Current key') + pre").text_content()
    refund(bot)

    page.get_by_label("A checkpoint that you kept").fill(kept)
    press(page, "Verify now")
    expect(page.locator(".report")).to_contain_text("The ledger verifies.")
    origin, size, rest = kept.split("\n", 2)
    page.get_by_label("A checkpoint that you kept").fill(f"{origin}\n{int(size) + 1}\n{rest}")
    press(page, "Verify now")
    expect(page.locator(".report")).to_contain_text("The ledger does not verify.")

    page.goto("/audit")
    with page.expect_download() as download:
        press(page, "Bundle with proofs")
    (checkpoint := tmp_path / "kept").write_text(kept, encoding="utf-8")
    desk.cli("verify", download.value.path(), "--key", key, "--checkpoint", checkpoint)


def test_an_erasure_has_a_dry_run_a_legal_hold_and_a_second_person(people, desk, bot):
    action = refund(bot, on_behalf_of="noor", facts={"email": "noor@example.com"})
    ada = people.sign_in(desk, "ada", "/audit/privacy")
    ada.get_by_label("Id to hold").fill("A1")
    ada.get_by_label("Why it is held").fill("A dispute.")
    press(ada, "Place a legal hold")

    def dry_run():
        ada.get_by_label("Id", exact=True).fill("noor")
        press(ada, "Dry run")

    expect(ada.get_by_text("A dispute.")).to_be_visible()
    dry_run()
    expect(ada.get_by_text("Blocked:")).to_be_visible()
    ada.get_by_text("Lift…").click()
    press(ada, "Lift this hold")
    expect(ada.get_by_text("Blocked:")).to_be_hidden()
    dry_run()
    ada.get_by_label("Reason. It is kept").fill("Ticket 88")
    press(ada, "Ask a second admin to erase")
    expect(ada.get_by_text("someone else must decide")).to_be_visible()
    assert bot.read(action)["erased"] is False

    alan = people.sign_in(desk, "alan", ada.url)
    expect(alan.get_by_text("1 action that has not run yet will be cancelled.")).to_be_visible()
    press(alan, "Approve")
    expect(alan.locator("h1")).to_contain_text("Succeeded")
    for path in ("/trace?id=A1", f"/actions/{action['id']}"):
        alan.goto(path)
        expect(alan.locator("main")).to_contain_text(
            re.compile(r"Erased\s*by ada · approved by alan.*Ticket 88")
        )
        assert "noor@example.com" not in alan.content()


def test_a_draft_is_shown_again_with_a_colleagues_change_and_both_admins_are_warned(people, desk):
    ada = people.sign_in(desk, "ada", "/policy/edit")
    editor = ada.get_by_role("textbox", name="Policy")
    editor.fill(POLICY.replace("[admin, audit", "[audit"))
    desk.apply(newer := POLICY.replace("{risk: low}", "{risk: high}"))

    press(ada, "Propose the change")

    expect(ada.get_by_role("alert")).to_contain_text("nothing was proposed")
    expect(editor).to_have_value(newer.replace("[admin, audit", "[audit"))
    expect(ada.get_by_text("no person has the admin grant")).to_be_visible()
    press(ada, "Propose the change")
    alan = people.sign_in(desk, "alan")
    alan.get_by_role("link", name="Policy change").click()
    expect(alan.get_by_text("no person has the admin grant")).to_be_visible()
    desk.apply(POLICY)
    alan.reload()
    expect(alan.get_by_text("The policy has changed since this was written")).to_be_visible()


def test_the_pages_name_rules_that_were_not_evaluated_or_not_checked(people, desk, bot):
    rule = "{name: many, when: 'size(args.x.map(i, i)) > 5', then: deny}"
    ruled = POLICY.replace("{risk: low}", f"{{risk: low, rules: [{rule}]}}")
    bot.propose("add_tag", {})
    ada = people.sign_in(desk, "ada", "/policy/edit")

    ada.get_by_role("textbox", name="Policy").fill(ruled)
    press(ada, "Simulate")
    expect(ada.locator(".simulation")).to_contain_text(re.compile(r"not be evaluated:\s+many"))
    desk.apply(ruled)
    ada.goto(f"/actions/{bot.propose('add_tag', {'x': [0] * 2000})['id']}")
    expect(ada.locator(".reasons")).to_contain_text("might have stopped it: many")
