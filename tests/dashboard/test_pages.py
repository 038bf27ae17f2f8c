"""What the pages say, read over plain HTTP."""

import html
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import httpx2
import pytest

from foureyes.dashboard import charts
from foureyes.dashboard.pages.overview import period_edges
from foureyes.dashboard.pages.queue import PAGE_ROWS
from tests.dashboard.people import refund, words
from tests.support.site import POLICY


def rows(answer):
    return re.findall(r'data-row="(\w+)"', answer.text)


def link(answer, label):
    return html.unescape(re.search(rf'href="([^"]*)">{label}<', answer.text)[1])


def several(bot, calls):
    batch = [{"path": "/v1/actions", "body": call} for call in calls]
    return [each["body"] for each in bot.post("/v1/batch", calls=batch)["answers"]]


def test_a_new_install_says_what_to_do_and_its_steps_work(new_site, session, tmp_path, monkeypatch):
    site = new_site("sqlite")
    try:
        first = httpx2.get(site.serve().url, follow_redirects=True, verify=False)
        assert "foureyes policy apply policy.yaml" in words(first)
        assert "There is no policy yet" in words(session(site, "mei").get("/"))

        monkeypatch.chdir(tmp_path)
        (tmp_path / "tools.json").write_text('[{"name": "refund", "parameters": {}}]')
        for command in re.findall(r"<pre>foureyes (.*?)</pre>", first.text):
            site.cli(*command.split())

        later = httpx2.get(site.servers[0].url, follow_redirects=True, verify=False)
        assert "policy apply" not in words(later) and "foureyes login user:NAME" in words(later)
    finally:
        site.close()


def test_the_queue_is_filtered_and_paged(tenant, session):
    bot, sam = tenant.client("agent:bot"), session(tenant, "sam")
    calls = [
        {
            "tool": "unlock_account",
            "arguments": {"n": n},
            "request_id": f"r{n}",
            "idempotency_key": f"k{n}",
        }
        for n in range(PAGE_ROWS + 2)
    ]
    high, medium = several(bot, calls), refund(bot, on_behalf_of="noor")

    first = sam.get("/", risk="high")
    assert rows(first) + rows(sam.get(link(first, "Next page"))) == [each["id"] for each in high]
    for filters in ({"tool": "refund_order"}, {"on_behalf_of": "noor"}, {"business_id": "A1"}):
        assert rows(sam.get("/", **filters)) == [medium["id"]]
    assert "Nothing matches" in words(sam.get("/", agent="other"))


def test_a_second_refund_shows_the_first_even_where_no_guard_names_it(sqlite_tenant, session):
    site = sqlite_tenant
    site.apply(POLICY.replace("    editable:", "    duplicates: none\n    editable:"))
    bot, sam = site.client("agent:bot"), session(site, "sam")
    first = refund(bot, amount=80)
    assert "Possible duplicate" not in words(sam.get(f"/actions/{first['id']}"))
    sam.vote(first)
    bot.report(bot.claim(first))

    page = words(sam.get(f"/actions/{refund(bot, amount=79)['id']}"))

    assert "Possible duplicate refund_order amount 80 Succeeded" in page


def test_text_cannot_pass_for_another_type(sqlite_tenant, session):
    arguments = {"a": "50", "b": 50, "c": "true", "d": "", "e": "x ", "f": None, "g": [{}]}
    action = sqlite_tenant.client("agent:bot").propose("unlock_account", arguments)

    page = words(session(sqlite_tenant, "sam").get(f"/actions/{action['id']}"))

    assert 'a "50" b 50 c "true" d "" e "x " f null g {}' in page.replace(" From nowhere", "")


@pytest.mark.parametrize(
    ("typed", "status", "said"),
    [
        ("12,50", 422, "A field is not valid"),
        ("NaN", 422, "A field is not valid"),
        ("80.0", 422, "You changed nothing"),
    ],
)
def test_a_bad_edit_is_explained_and_what_was_typed_stays(
    sqlite_tenant, session, typed, status, said
):
    action, sam = refund(sqlite_tenant.client("agent:bot")), session(sqlite_tenant, "sam")

    answer = sam.send(action, "edit", **{"field.amount": typed})

    assert answer.status_code == status
    assert said in words(answer) and f"amount {typed} Comment on the edit" in words(answer)


def test_an_approval_can_be_withdrawn_until_it_is_claimed(sqlite_tenant, session):
    bot, sam = sqlite_tenant.client("agent:bot"), session(sqlite_tenant, "sam")
    action = refund(bot)
    sam.vote(action)

    sam.send(action, "cancel", comment="The wrong row.")

    assert bot.claim(action)["action"]["status"] == "cancelled"


def test_a_trace_is_found_by_any_id_and_runs_from_intent_to_compensation(tenant, session):
    bot, order = tenant.client("agent:bot"), "#W 1/订单"
    about = {"request_id": "r1", "business_id": order}
    notes = [
        {"id": "1", "type": "intent", "body": "Money back, please."},
        {"id": "2", "type": "model_call", "duration_ms": 1200, "usage": {"total_tokens": 1500}},
    ]
    bot.post("/v1/events", events=[about | note for note in notes])
    action = refund(bot, order, request_id="r1")
    tenant.client("user:sam").vote(action, comment="Looks right.")
    bot.report(bot.claim(action), result={"refund_id": "RF-9"}, duration_ms=340)
    bot.propose("add_tag", {}, compensates=action["id"])
    audrey = session(tenant, "audrey")

    assert re.search(
        r"Money back.*1\.2 sec 1,500 tokens.*Undone by.*Policy version 1.*Voted to approve sam"
        r".*Looks right.*340 ms.*RF-9.*Undoes an earlier",
        words(audrey.get("/trace", id=f" {order}\t")),
    )
    for any_id in ("r1", action["id"], "RF-9"):
        assert "Looks right." in words(audrey.get("/trace", id=any_id))
    assert "Nothing that you may see" in words(audrey.get("/trace", id="r2"))


def test_a_long_trace_is_paged_with_nothing_lost(sqlite_tenant, session):
    notes = [
        {"id": f"{n}", "type": "step", "request_id": "r", "body": f"s{n}."} for n in range(450)
    ]
    sqlite_tenant.client("agent:bot").post("/v1/events", events=notes)
    audrey = session(sqlite_tenant, "audrey")

    first = audrey.get("/trace", id="r")
    text = words(first) + words(audrey.get(link(first, "Later events")))

    assert re.findall(r"s\d+\.", text) == [note["body"] for note in notes]


def test_the_overview_counts_what_happened(tenant, session):
    bot, ada = tenant.client("agent:bot"), session(tenant, "ada")
    assert "Nothing in this period" in words(ada.get("/overview"))
    for outcome in ("succeeded", "succeeded", "failed"):
        bot.report(bot.propose("get_order", {}, claim=True), outcome)
    refund(bot)

    for days in (1, 7, 30):
        page = words(ada.get("/overview", days=days))
        assert "Actions 4 Runs that succeeded 66.7% Failed or unknown 1 Needed a person 25%" in page


def test_days_and_filters_are_in_the_viewers_zone(sqlite_tenant, session):
    edges = period_edges(datetime(2027, 3, 29, 5, tzinfo=UTC), 7, ZoneInfo("Europe/Berlin"))
    hours = [edge.astimezone(UTC).hour for edge in edges]
    assert hours == [23] * 6 + [22] * 2

    refund(sqlite_tenant.client("agent:bot"))
    audrey, soon = session(sqlite_tenant, "audrey"), datetime.now(UTC) + timedelta(hours=2)
    assert "refund_order" not in words(audrey.get("/audit/actions", since=f"{soon:%FT%H:%M}"))
    audrey.http.cookies["foureyes_zone"] = "Asia%2FShanghai"
    assert "refund_order" in words(audrey.get("/audit/actions", since=f"{soon:%FT%H:%M}"))


def test_bars_stack_under_a_round_top():
    chart = charts.bars([30, 0], [15, 6])

    assert chart.top == 60
    assert [(mark.x, mark.y, mark.height) for mark in chart.marks] == [
        (25, 50, 50),
        (25, 25, 25),
        (75, 90, 10),
    ]


def test_the_permission_matrix_includes_what_a_role_inherits(sqlite_tenant, session):
    page = words(session(sqlite_tenant, "ada").get("/rollout"))

    assert "support supervisor finance auditor admin get_order Call Approve Approve – –" in page


def test_the_rarer_turns_of_an_action_are_told_in_both_languages(sqlite_tenant, session):
    site = sqlite_tenant
    brief = "tools:\n  brief: {risk: high, expires_after: 1ms}\n"
    limit = "limits: [{name: few, tools: [unlock_account], per: tenant, max: 0, then: review}]\n"
    site.apply(POLICY.replace("tools:\n", brief, 1) + limit)
    bot, sam = site.client("agent:bot"), site.client("user:sam")
    disputed = bot.propose("add_tag", {}, claim=True)
    bot.act(disputed, "heartbeat", claim_id=disputed["claim_id"])
    bot.report(disputed, "unknown")
    sam.act(disputed, "resolve", outcome="failed", comment="Not there.")
    bot.report(disputed)
    tightened = refund(bot)
    sam.vote(tightened)
    bot.claim(tightened, arguments={})
    stories = {
        "policy does not list this tool": bot.propose("invented", {}),
        "do not fit the tool's schema. arguments": bot.propose("refund_order", {}),
        "would pass the limit few of 0.": bot.propose("unlock_account", {}),
        "brief Expired": bot.propose("brief", {}),
        "late report contradicts": disputed,
        "Tried to run other arguments": tightened,
        "Decided again": tightened,
    }
    site.apply(POLICY.replace("> 500", "> 5"))
    bot.claim(tightened)
    audrey = session(site, "audrey")

    for said, action in stories.items():
        assert said in words(audrey.get(f"/actions/{action['id']}"))
    audrey.post("/preferences", language="zh-Hans")
    for action in stories.values():
        assert "策略版本 2" in words(audrey.get("/trace", id=action["id"]))
    assert "与人工结论不符" in words(audrey.get("/audit"))


def test_an_intent_from_the_sdk_reads_as_a_sentence(sqlite_tenant, session):
    bot = sqlite_tenant.client("agent:bot")
    bodies = [{"text": "Money back."}, {"text": "Now.", "channel": "mail"}]
    notes = [{"id": b["text"], "type": "intent", "request_id": "r", "body": b} for b in bodies]
    bot.post("/v1/events", events=notes)
    action, sam = refund(bot, request_id="r"), session(sqlite_tenant, "sam")

    for answer in (sam.get(f"/actions/{action['id']}"), sam.get("/trace", id="r")):
        assert "Money back." in words(answer)
        assert "text Money back." not in words(answer)
        assert "text Now. channel mail" in words(answer)


def test_an_export_does_not_pass_over_the_filter_on_events(sqlite_tenant, session):
    refused = session(sqlite_tenant, "audrey").post("/audit/export?format=csv", type="step")

    assert (refused.status_code, "Set Event to Any" in words(refused)) == (422, True)


def test_an_agent_that_only_a_wildcard_admits_can_be_held(sqlite_tenant, session):
    sqlite_tenant.apply(POLICY.replace("members:\n", 'members:\n  "agent:*": [support]\n'))
    sqlite_tenant.token("agent:temp")
    sam = session(sqlite_tenant, "sam")

    assert '<option value="temp">' in sam.get("/rollout").text
    assert sam.post("/holds", agent="temp", cap="stopped", reason="x").status_code == 303
    assert "Hold in force" in sam.get("/rollout").text
    assert "No hold was placed" in words(sam.post("/holds", agent="*", cap="stopped", reason="x"))


def test_the_banner_calls_nothing_stopped_that_still_runs(sqlite_tenant, session):
    sam = session(sqlite_tenant, "sam")
    sam.post("/holds", tool="add_tag", cap="stopped", reason="Bad tags.")

    sqlite_tenant.apply(POLICY.replace("add_tag", "add_tags"))

    queue, rollout = sam.get("/").text, words(sam.get("/rollout"))
    assert "Nothing is held: 1 hold has no effect" in queue and "Stopped" not in queue
    assert "No effect: add_tag: Stopped" in rollout and "Did you mean 'add_tags'?" in rollout
    sam.post("/holds", tool="add_tags", cap="supervised", reason="Bad tags.")
    queue = sam.get("/").text
    assert "add_tags: Supervised" in queue and "Stopped" not in queue


def test_an_empty_search_points_at_what_may_be_misspelt(sqlite_tenant, session):
    sqlite_tenant.client("agent:bot").propose("add_tag", {})

    page = words(
        session(sqlite_tenant, "audrey").get("/audit/actions", tool="add_tag", agent="bto")
    )

    assert "“bto” matches nothing" in page and "“add_tag”" not in page
