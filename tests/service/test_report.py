"""A period's report, and the bundle that proves it complete."""

import csv
import html
import io
import json
import re
import subprocess
import sys
from collections import Counter
from datetime import datetime, timedelta
from hashlib import sha256

import pytest

from authz.terms import APPLY_POLICY
from foureyes.errors import Invalid
from foureyes.service.actions.reveal import reveal
from foureyes.service.findings.findings import Closing, FindingFilter, close_finding, list_findings
from foureyes.service.findings.scan import catch_up
from foureyes.service.inputs import HoldInput, validate
from foureyes.service.oversight.changes import propose_change
from foureyes.service.report import ReportRequest, record_report
from foureyes.service.rollout.holds import lift_hold, place_hold
from foureyes.words.report import report_chunks
from projections.events import Reconciled
from tests.support import regions
from tests.support.pages import ROOT, shell, snippets
from tests.support.site import POLICY
from tests.support.story import parsed, problem

PROBES = 12


def report(story, caller=None, **fields):
    caller, wanted, files = caller or story.operator, ReportRequest(**fields), {}
    seq = record_report(story.service, caller, wanted)
    for name, chunk in report_chunks(story.service, caller, wanted, seq):
        files[name] = files.get(name, b"") + chunk
    return files


def figures(files):
    found = re.findall(r'data-figure="([^"]*)">([\d,]+)<', files["report.html"].decode())
    return {html.unescape(name): int(n.replace(",", "")) for name, n in found if n != "0"}


def recomputed(bundle):
    """As docs/report.md defines the figures, with nothing of foureyes."""
    header, *lines = parsed(bundle)
    since, until = (datetime.fromisoformat(header["selection"][n]) for n in ("since", "until"))
    events = [json.loads(line["envelope"]) for line in lines if "envelope" in line]
    status = {
        e["action_id"]: e["data"]["status"]
        for e in events
        if e["type"].startswith("action.") and "status" in e["data"]
    }
    last = max((e["seq"] for e in events if datetime.fromisoformat(e["time"]) < until), default=-1)
    raised = (e["data"] for e in events if e["type"] == "finding.raised")
    listed = {data["id"] for data in raised if data["through"] <= last}
    counts, erasures = Counter(), set()
    for event in events:
        kind, data, time = event["type"], event["data"], datetime.fromisoformat(event["time"])
        counts["holds"] += kind == "hold.placed" and time < until
        counts["holds"] -= kind == "hold.lifted" and time < since
        counts["findings"] += kind == "finding.raised" and data["through"] <= last
        counts["findings"] -= kind == "finding.closed" and time < since
        if kind in ("finding.raised", "finding.extended") and data["id"] in listed:
            counts[data["id"]] += len(data["actions"])
        if not since <= time < until:
            continue
        counts["events"] += 1
        counts["policies"] += kind == "policy.applied"
        counts["reveals"] += kind == "action.revealed"
        counts["legal_holds"] += kind.startswith("legal_hold.")
        if kind == "statement.reconciled":
            counts["reconciliations"] += 1
            for name in ("matched", "unapproved", "missing", "doubled", "differs"):
                counts[f"{event['seq']} {name}"] = data[name]
        if kind == "payload.erased":
            erasures.add(data["id"])
            counts[data["id"]] += len(data["seqs"])
        if kind == "action.proposed":
            risk, first = data["decision"]["risk"], data["status"]
            first = {"approved": "automatic", "pending": "reviewed"}.get(first, first)
            row = f"{event['owner'].removeprefix('agent:')} {event['tool'] if risk else ''}"
            counts.update(["actions", first, f"{row} actions", f"{row} {first}"])
            counts[f"now {status[event['action_id']]}"] += 1
            counts["high_risk"] += risk == "high" and not event["tool"].startswith("foureyes.")
    return dict(+(counts + Counter(erasures=len(erasures))))


def hold(story, reason):
    wanted = HoldInput(cap="stopped", agent="other", reason=reason)
    return story.site.write(lambda t: place_hold(t, wanted))["id"]


@pytest.fixture
def period(story):
    """A stretch of the log with actions that cross both of its ends."""
    site = story.site
    over, on = hold(story, "Long over"), hold(story, "From before")
    site.write(lambda t: lift_hold(t, over))
    for number in range(5):
        story.run("get_order", {"order_id": f"EARLY{number}"}, f"early{number}")
    since = site.clock()
    story.vote("user:mei", story.waiting)
    story.unlock = story.propose("unlock_account", {"id": "<b>张伟</b>"}, "r4")
    story.vote("user:sam", story.unlock)
    story.report(story.claim(story.unlock))
    site.write(lambda t: lift_hold(t, on))
    change = {"text": POLICY + "# changed\n", "base_version": 1}
    asked = story.do("user:ada", lambda t: propose_change(t, APPLY_POLICY, change, "Tidying"))
    story.vote("user:alan", asked)
    site.write(lambda t: reveal(t, story.unlock["id"], "A complaint"))
    for number in range(PROBES):
        story.propose("invented", {"try": number}, "r5")
    story.erase(business_id="B2")
    run = Reconciled("refund_order", "ab" * 32, 10, 4, 3, 2, 1, 5, 0, 0, ("id",), since=since)
    site.write(lambda t: t.record(run))
    late = story.propose("unlock_account", {"id": 8}, "r6")
    until = site.clock()
    catch_up(story.service, site.tenant)
    [found] = story.ask(list_findings, FindingFilter(kind="probing"))["items"]
    site.write(lambda t: close_finding(t, found["id"], Closing(comment="A test run")))
    story.vote("user:omar", late, "reject", comment="No")
    for number in range(5):
        story.run("get_order", {"order_id": f"LATE{number}"}, f"late{number}")
    return {"since": since, "until": until}


def by_the_example(story, lines, tmp_path):
    (file := tmp_path / "b.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    command = [sys.executable, ROOT / "examples/verify_bundle.py", file, str(story.key.verifier)]
    return subprocess.run(command, capture_output=True, text=True)


def test_every_figure_is_recomputed_from_the_bundle(story, period):
    files = report(story, **period)

    assert figures(files) == recomputed(files["bundle.jsonl"])
    assert figures(files).items() >= {"actions": 3 + PROBES, "high_risk": 2, "holds": 1}.items()
    for name in ("policies", "reveals", "erasures", "reconciliations"):
        assert figures(files)[name] == 1
    assert b"Probing" in files["report.html"]
    page = files["report.html"].decode()
    assert "user:sam" in page and "user:omar" in page and "&lt;b&gt;张伟" in page
    assert "From before" in page and "Long over" not in page and "Ticket 12" in page
    assert all(each in page for each in ("user:alan", "Tidying", "A complaint", "A test run"))
    assert not re.search(r"<script|<link|src=|href=|url\(", page)
    assert all(sha256(files[name]).hexdigest() in page for name in ("bundle.jsonl", "actions.csv"))
    rows = list(csv.DictReader(io.StringIO(files["actions.csv"].decode("utf-8-sig"))))
    [vote] = story.now(story.unlock)["votes"]
    assert (
        len(rows) == 3 + PROBES and rows[0]["approved_at"] == f"{vote['time']:%Y-%m-%dT%H:%M:%S}Z"
    )
    assert rows[-1]["rejected_at"] and not rows[-1]["approved_at"]


def test_the_bundle_is_complete_for_the_period_without_the_rest(story, period, tmp_path):
    files = report(story, **period)
    bundle = files["bundle.jsonl"]

    found = story.verify_bundle(bundle)

    assert found["ok"] and found["complete"] and "Completeness" not in str(found)
    assert found["period"] == period | {"events": figures(files)["events"]}
    assert b"EARLY1" not in bundle and b"LATE" not in bundle
    assert "Complete from" in by_the_example(story, parsed(bundle), tmp_path).stdout
    assert story.verify_bundle(story.export(**period))["complete"]
    assert not story.verify_bundle(story.export(**period, risk="high"))["complete"]


def test_no_event_of_the_period_or_its_edges_can_be_left_out(story, period, tmp_path):
    lines = parsed(report(story, **period)["bundle.jsonl"])
    within = [
        place
        for place, line in enumerate(lines)
        if "envelope" in line
        and period["since"]
        <= datetime.fromisoformat(json.loads(line["envelope"])["time"])
        < period["until"]
    ]

    def without(place):
        return [*lines[:place], {"hash": lines[place]["hash"], "level": 0}, *lines[place + 1 :]]

    for place in range(within[0] - 1, within[-1] + 2):
        found = story.verify_bundle(without(place))
        assert not found["ok"] and not found["complete"]
    assert "nothing shows that it is outside" in problem(story.verify_bundle(without(within[0])))[1]
    assert "left out" in by_the_example(story, without(within[0]), tmp_path).stderr
    lines[0]["selection"]["until"] = lines[0]["selection"]["since"]
    assert "no record" in problem(story.verify_bundle(lines))[1]


@pytest.mark.parametrize(("start", "end"), [(-9, -8), (-9, 9), (8, 9)])
def test_a_period_may_lie_before_or_beyond_the_log(sqlite_story, start, end):
    now = sqlite_story.site.clock()
    files = report(sqlite_story, since=now + timedelta(start), until=now + timedelta(end))

    found = sqlite_story.verify_bundle(files["bundle.jsonl"])

    assert found["ok"] and found["complete"]
    assert figures(files) == recomputed(files["bundle.jsonl"])
    assert (b"had not ended" in files["report.html"]) == (end > 0)
    assert ("had not ended" in str(found["not_proved"])) == (end > 0)


def test_a_report_is_checked_against_the_one_before(sqlite_story):
    story, until = sqlite_story, sqlite_story.site.clock() - timedelta(1)
    kept = parsed(report(story, until=until)["bundle.jsonl"])[0]["checkpoint"]
    for number in range(9):
        story.run("get_order", {"order_id": str(number)}, str(number))

    files = report(story, until=until, checkpoint_size=int(kept.split("\n")[1]))

    assert "extends the checkpoint" in str(story.verify_bundle(files["bundle.jsonl"], kept))


def test_masks_apply_even_for_someone_who_may_reveal(sqlite_story):
    story = sqlite_story
    story.propose("unlock_account", {"password": "hunter2-hunter2"})

    files = report(story, since=story.site.clock() - timedelta(1))

    assert b"****" in files["report.html"] and b"hunter2-hunter2" not in b"".join(files.values())
    found = story.verify_bundle(files["bundle.jsonl"])
    assert found["ok"] and found["complete"] and found["withheld"] == 1


def test_a_report_has_the_findings_in_reach_that_nobody_had_looked_for(sqlite_story):
    story, now = sqlite_story, sqlite_story.site.clock()
    story.site.apply(regions.POLICY.replace("then: review, approvers: finance", "then: deny"))
    for agent, region in (("agent:east-bot", "east"), ("agent:bot", "north")):
        for number in range(PROBES):
            regions.refund(story, region, amount=600 + number, agent=agent, request_id=region)
    period = {"since": now, "until": story.site.clock()}

    of_east, whole = report(story, story.caller("user:edith"), **period), report(story, **period)

    assert figures(of_east)["findings"] == 1 < figures(whole)["findings"]
    assert b"north" not in of_east["report.html"]
    assert story.verify_bundle(of_east["bundle.jsonl"])["ok"]


def test_a_report_that_reach_has_cut_says_that_it_is_not_complete(sqlite_story):
    story, now = sqlite_story, sqlite_story.site.clock()
    story.site.apply(regions.POLICY)
    for region in ("east", "north"):
        regions.refund(story, region, f"ORDER-{region}", request_id=region)

    files = report(story, story.caller("user:edith"), since=now, until=now + timedelta(1))

    assert b"This report is not complete" in files["report.html"]
    assert b"ORDER-east" in files["actions.csv"] and b"ORDER-north" not in b"".join(files.values())
    counted = recomputed(files["bundle.jsonl"])
    assert figures(files) | {"events": counted["events"]} == counted and counted["actions"] == 1
    found = story.verify_bundle(files["bundle.jsonl"])
    assert found["ok"] and not found["complete"] and found["period"] is None


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"since": "2030-02-01", "until": "2030-02-01"}, "the period is empty"),
        ({"zone": "Beijing"}, "such as Asia/Shanghai"),
        ({"since": "0001-01-01"}, "a year from 1971"),
    ],
)
def test_a_mistake_is_named(fields, said):
    with pytest.raises(Invalid, match=said):
        validate(ReportRequest, fields).as_export()


def test_the_docs_commands_work_and_no_report_is_overwritten(sqlite_story, tmp_path):
    site = sqlite_story.site

    printed = shell(site, *snippets("docs/report.md", "sh"), folder=tmp_path)

    assert "from 2025-12-31T16:00:00+00:00 up to 2026-03-31T16:00:00+00:00" in printed
    page = tmp_path / "2026-q1/report.html"
    assert "审计报告" in page.read_text() and page.stat().st_mode & 0o777 == 0o600
    assert "Name another folder" in site.cli("report", "--out", page.parent, check=False).stderr
