"""`policy check`, `policy test`, simulation and the verifier, on labels and `where`."""

import pytest

from approvals import events
from authz.policy_reader import policy_warnings, read_policy
from authz.yaml_document import BadDocument
from foureyes.cli.policy_reports import simulation_lines
from foureyes.service.policy.cases import run_cases
from foureyes.service.policy.simulation import Candidate, simulate
from tests.support import regions
from tests.support.pages import snippets
from tests.support.regions import refund
from tests.support.story import problem
from tests.verifier.test_process import slip_in

POLICY, CASES = snippets("docs/regions.md", "yaml")


def edited(old, new, text=POLICY):
    assert old in text
    return text.replace(old, new, 1)


def test_the_documented_policy_is_sound_and_passes_its_cases():
    results = run_cases(POLICY, CASES)

    assert policy_warnings(read_policy(POLICY)) == []
    assert (results["passed"], results["failed"]) == (2, 0)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("{region: [north]}", "{regoin: [north]}", "Did you mean 'region'?"),
        ("{region: [north]}", "{region: []}", "reaches nothing"),
        ("{region: [north]}", "{region: ['*']}", "no wildcard"),
        ("{region: [north]}", "{region: [[north]]}", "list the values"),
        ("{region: [north]}", "", "bounds nothing"),
        ("north: {approve:", "north: {deny:", "binds everywhere"),
        ("facts.order.region", "fact.order.region", "fact"),
        ("labels: {region:", "labels: {'the region':", "a label's name"),
    ],
)
def test_a_where_that_cannot_work_is_refused(old, new, words):
    with pytest.raises(BadDocument) as refusal:
        read_policy(edited(old, new))

    assert words in " ".join(each.message for each in refusal.value.findings)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("east: {approve: [refund_order]", "east: {approve: ['*']", "does not reach get_order"),
        ("grants: [audit]", "grants: [audit, halt]", "halt grant concerns the whole tenant"),
        ("[lookup, east-staff]", "[refunds, east-staff]", "through a role with no `where`"),
        ("north: {", "north: {inherits: [east], ", "no value is also in"),
        ("lookup: {", "lookup: {inherits: [east-auditor], ", "holds everywhere"),
        ('approve: ["*"], ', "", "nobody can approve a call whose label has another value"),
        ("risk: medium", "risk: medium\n    quorum: 4", "for east, north, too few members"),
    ],
)
def test_a_where_that_may_not_be_meant_is_warned_of(old, new, words):
    warnings = policy_warnings(read_policy(edited(old, new)))

    assert [each.message for each in warnings if words in each.message] != []


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("[eve, ada, alan]", "[ada, alan]", "user:eve may approve it too"),
        ("[eve, ada, alan]", "[eve, ada, alan, nora]", "user:nora may not approve it"),
        ("labels: {region: east}", "labels: {region: north}", "the label region is east"),
        ("{order: {region: north}}", "{}", "the label region could not be evaluated"),
    ],
)
def test_a_case_fails_on_other_labels_or_approvers(old, new, words):
    [failed] = (c for c in run_cases(POLICY, edited(old, new, CASES))["cases"] if not c["passed"])

    assert words in failed["mismatches"][0]


def test_a_simulation_shows_what_regions_would_do_to_history(sqlite_story):
    story = sqlite_story
    for number, (region, user) in enumerate(
        [("east", "eli"), ("north", "eli"), ("west", "ann"), ("west", "ann")]
    ):
        refund(story, region, f"S{number}", request_id=f"s{number}", on_behalf_of=user)
    story.propose("refund_order", {"order_id": "S9", "amount": 1}, "s9", on_behalf_of="eli")

    found = story.ask(simulate, Candidate(text=regions.POLICY))

    by_region = {
        each["value"]: (each["calls"], each["reviews"], each["nobody_can_approve"])
        for each in found["labels"]
        if each["name"] == "region"
    }
    assert by_region == {"east": (1, 1, 0), "north": (1, 0, 0), "west": (2, 2, 2), None: (1, 1, 1)}
    assert (found["total"]["lack_facts"], found["missing_facts"]) == (1, ["facts.order"])
    assert "Reviews that nobody could approve: 3." in simulation_lines(found)


@pytest.mark.parametrize(("decision", "verb"), [("approve", "approved"), ("reject", "rejected")])
def test_the_verifier_fails_a_vote_from_out_of_reach(sqlite_story, decision, verb):
    story = sqlite_story
    story.site.apply(regions.POLICY)
    story.claim(story.vote("user:eve", refund(story, "east", "E1")))
    north = refund(story, "north", "N1")
    assert story.verify()["ok"]

    seq = slip_in(story, north, events.Voted(decision, 1, ("north",)), "user:eve")

    words = f"Action {north['id']} was {verb} by user:eve, whose roles do not reach it."
    assert problem(story.verify_bundle(story.export())) == (seq, words)
