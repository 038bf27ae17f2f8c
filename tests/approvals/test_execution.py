"""Claims, reports, resolutions and cancellations."""

import pytest

from approvals.commands import Claim, Heartbeat, Report
from approvals.execution import MAX_RECORDED_REFUSALS
from tests.support.given import CLAIM_ID, approve, cancel, report, resolve
from tests.support.site import POLICY


@pytest.mark.parametrize(
    ("tool", "status", "types"),
    [
        ("add_tag", "running", ["proposed", "claimed"]),
        ("unlock_account", "pending", ["proposed"]),
        ("invented", "denied", ["proposed"]),
    ],
)
def test_a_proposal_claims_only_what_may_run(given, tool, status, types):
    assert (given.proposed(tool, {}, claim=True).status, given.types) == (status, types)


def test_one_claim_wins_and_may_be_sent_again(given):
    action = given.proposed("add_tag", {})
    given.when(action, given.claim(action))

    assert (given.when(action, given.claim(action)).status, given.types) == ("running", [])
    assert given.refusal(action, given.claim(action, claim_id="another")) == "already_claimed"


def test_claims_with_other_arguments_are_refused_and_recorded_up_to_a_bound(given):
    action = given.proposed("add_tag", {"tag": "vip"})

    refusals = {given.refusal(action, Claim({}, "c")) for _ in range(MAX_RECORDED_REFUSALS + 1)}

    assert refusals == {"arguments_differ"}
    assert given.current(action).refused_claims == MAX_RECORDED_REFUSALS
    assert given.when(action, given.claim(action)).status == "running"


@pytest.mark.parametrize(
    ("now_listed", "status"), [("", "denied"), ("add_tag: {risk: high}", "pending")]
)
def test_a_claim_is_judged_by_the_policy_now_in_force(given, now_listed, status):
    action = given.proposed("add_tag", {})
    given.apply(POLICY.replace("add_tag: {risk: low}", now_listed))

    assert given.refusal(action, given.claim(action)) == "not_approved"
    assert (given.current(action).status, given.types) == (status, ["reassessed"])


def test_the_vote_of_someone_who_has_lost_their_role_no_longer_counts(given):
    action = given.when(given.proposed("unlock_account", {}), approve("user:sam"))
    given.apply(POLICY.replace('"user:sam": [supervisor]', ""))

    given.refusal(action, given.claim(action))

    assert (given.current(action).status, given.current(action).votes) == ("pending", ())


@pytest.mark.parametrize("command", [Heartbeat("another"), Report("another", "succeeded")])
def test_only_the_winner_renews_or_reports(given, command):
    assert given.refusal(given.proposed("add_tag", {}, claim=True), command) == "wrong_claim"


def test_a_report_may_be_repeated_and_not_changed(given):
    action = given.ran("add_tag", {}, "failed")

    assert (given.when(action, report("failed")).status, given.types) == ("failed", [])
    assert given.refusal(action, report("succeeded")) == "already_reported"
    assert given.refusal(action, Heartbeat(CLAIM_ID)) == "not_running"


def test_a_result_adds_the_ids_that_it_names(given):
    refund = {"order_id": "A1", "amount": 5}
    action = given.proposed("refund_order", refund, by="agent:other", claim=True)

    assert given.when(action, report(result={"refund_id": "R9"})).related_ids == ("R9",)


def test_a_read_whose_outcome_is_unknown_is_failed(given):
    assert given.ran("get_order", {}, "unknown").status == "failed"


def test_an_approver_resolves_an_unknown_outcome_once(given):
    action = given.ran("add_tag", {}, "unknown")

    assert given.refusal(action, resolve("failed", by="user:audrey")) == "not_an_approver"
    assert given.when(action, resolve("failed")).status == "failed"
    assert given.refusal(action, resolve("succeeded")) == "not_unknown"


@pytest.mark.parametrize(("resolved", "late"), [("succeeded", "failed"), ("failed", "succeeded")])
def test_a_success_stands_when_a_late_report_contradicts_a_person(given, resolved, late):
    action = given.proposed("add_tag", {}, claim=True)
    given.skip(minutes=5)

    action = given.when(action, resolve(resolved), report(late))

    assert (action.status, action.flagged) == ("succeeded", True)


@pytest.mark.parametrize("by", ["agent:bot", "user:sam"])
def test_its_agent_or_an_approver_cancels_what_has_not_started(given, by):
    waiting, running = (given.proposed(t, {}, claim=True) for t in ("unlock_account", "add_tag"))

    assert given.refusal(waiting, cancel("agent:other")) == "not_a_person"
    assert given.when(waiting, cancel(by)).status == "cancelled"
    assert given.refusal(running, cancel(by)) == "not_cancellable"
