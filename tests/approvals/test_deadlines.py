"""Deadlines, and holds."""

import pytest

from approvals.commands import Heartbeat, Lapse
from tests.support.given import CLAIM_ID, approve, codes, report


def test_a_vote_after_the_deadline_records_the_expiry(given):
    action = given.proposed("unlock_account", {})
    given.skip(hours=24)

    assert (given.refusal(action, approve()), given.types) == ("not_pending", ["expired"])


def test_an_approval_has_a_deadline_of_its_own(given):
    kept, late = (given.proposed("unlock_account", {"n": n}) for n in range(2))
    given.skip(hours=23)
    given.when(kept, approve()), given.when(late, approve())

    given.skip(hours=23)
    assert given.when(kept, given.claim(kept)).status == "running"
    given.skip(hours=1)
    assert (given.refusal(late, given.claim(late)), given.types) == ("not_approved", ["expired"])


@pytest.mark.parametrize(("tool", "status"), [("add_tag", "unknown"), ("get_order", "failed")])
def test_a_call_is_lost_a_lease_after_its_last_heartbeat(given, tool, status):
    action = given.proposed(tool, {}, claim=True)
    given.skip(minutes=4)
    given.when(action, Heartbeat(CLAIM_ID))

    given.skip(minutes=4)
    assert (given.when(action, Lapse()).status, given.types) == ("running", [])
    given.skip(minutes=1)
    assert (given.when(action, Lapse()).status, given.types) == (status, ["lost"])
    assert (given.when(action, report()).status, given.recorded[0].late) == ("succeeded", True)


@pytest.mark.parametrize(
    ("cap", "target", "expected"),
    [
        ("stopped", {}, ["denied", "hold"]),
        ("read_only", {"agent": "bot"}, ["suggested", "hold"]),
        ("supervised", {"tool": "add_tag"}, ["pending", "hold"]),
        ("low_risk", {}, ["approved"]),
        ("stopped", {"agent": "other"}, ["approved"]),
        ("stopped", {"tool": "get_order"}, ["approved"]),
    ],
)
def test_a_hold_caps_the_tier_of_what_it_names(given, cap, target, expected):
    given.hold(cap, **target)

    assert codes(given.proposed("add_tag", {})) == expected


def test_a_hold_delays_a_claim_and_costs_no_approval(given):
    action = given.when(given.proposed("unlock_account", {}), approve())
    given.hold()

    assert (given.refusal(action, given.claim(action)), given.types) == ("held", [])
    given.holds.clear()
    assert given.when(action, given.claim(action)).status == "running"


def test_a_hold_that_asks_for_review_stops_only_what_nobody_approved(given):
    automatic = given.proposed("add_tag", {})
    approved = given.when(given.proposed("unlock_account", {}), approve())
    given.hold("supervised")

    assert given.refusal(automatic, given.claim(automatic)) == "held"
    assert given.when(approved, given.claim(approved)).status == "running"


def test_an_approval_that_a_hold_outlasts_returns_to_the_queue(given):
    action = given.when(given.proposed("unlock_account", {}), approve())
    given.hold()
    given.skip(days=2)
    assert (given.refusal(action, given.claim(action)), given.types) == ("held", ["held"])

    given.holds.clear()
    action = given.when(action, Lapse())

    assert (codes(action), action.votes) == (["pending", "tier", "outlasted_by_hold"], ())


def test_a_hold_placed_after_the_deadline_saves_nothing(given):
    action = given.proposed("add_tag", {})
    given.skip(days=2)
    given.hold()

    assert given.when(action, Lapse()).status == "expired"
