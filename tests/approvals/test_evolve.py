"""What each event changes in an action, and that it changes nothing else."""

from datetime import timedelta

import pytest
from msgspec.structs import asdict, replace

from approvals import events
from approvals.action import Ballot, Decision, Taking
from approvals.evolve import Unrecorded, begin, evolve
from authz.assess import Call
from authz.reasons import Reason
from tests.support.given import START

NOW, LATER = START + timedelta(minutes=1), START + timedelta(minutes=2)
FIRST = Decision(1, "low_risk", "high", (Reason("tier", "review", ""),))
SECOND = Decision(2, "low_risk", "high", (Reason("rule", "review", "", "large"),))
PROPOSED = events.Proposed("pending", "key", FIRST, START + timedelta(days=1))
CALL = Call("agent:bot", "refund", {}, "r", business_id="A1")
MEIS_VOTE = Ballot("user:mei", "approve", 1, START)
DECIDED_AGAIN = {"decision": SECOND, "decision_seq": 2, "rules": ("large",), "votes": ()}
CHANGES = [
    (
        events.Voted("reject", 1, ()),
        {
            "votes": (MEIS_VOTE, Ballot("user:sam", "reject", 2, NOW)),
            "voters": ("user:mei", "user:sam"),
        },
    ),
    (
        events.Edited(2, SECOND, ("B2",)),
        DECIDED_AGAIN | {"revision": 2, "arguments_seq": 2, "related_ids": ("B2",)},
    ),
    (events.FactsChanged(), {"facts_seq": 2}),
    (events.FactsChanged(2), {"facts_seq": 2, "revision": 2, "votes": ()}),
    (events.Approved("approved", 1, (), LATER), {"status": "approved", "expires_at": LATER}),
    (events.Rejected("rejected"), {"status": "rejected", "expires_at": None, "comment_seq": 1}),
    (events.Reassessed("denied", SECOND), DECIDED_AGAIN | {"status": "denied", "expires_at": None}),
    (
        events.Reassessed("pending", FIRST, ("user:mei",), LATER),
        {"decision_seq": 2, "expires_at": LATER},
    ),
    (events.Taken(LATER), {"taken": Taking("user:sam", LATER), "updated_at": START}),
    (events.Released(), {"updated_at": START}),
    (events.Revealed(), {"updated_at": START}),
    (events.Held(), {"expires_at": None}),
    (
        events.Claimed("running", 1, "hash", 60_000),
        {"status": "running", "expires_at": LATER, "claimed_at": NOW, "claim_seq": 2}
        | {"claim_hash": "hash", "lease_ms": 60_000},
    ),
    (events.ClaimRefused("arguments_differ"), {"refused_claims": 1}),
    (
        events.Reported("succeeded", "failed", 7.0, ("R9",), flagged=True),
        {"status": "succeeded", "expires_at": None, "succeeded_at": NOW, "result_seq": 2}
        | {"reported": "failed", "duration_ms": 7.0, "related_ids": ("R9",), "flagged": True},
    ),
    (events.Lost("unknown"), {"status": "unknown", "expires_at": None}),
    (events.Resolved("failed"), {"status": "failed", "resolved_by": "user:sam", "comment_seq": 2}),
    (events.Expired("expired"), {"status": "expired", "expires_at": None}),
    (events.Cancelled("cancelled"), {"status": "cancelled", "expires_at": None, "comment_seq": 2}),
]


def voted_on():
    action = begin("act_1", CALL, PROPOSED, Unrecorded(START, "agent:bot", 0))
    return evolve(action, events.Voted("approve", 1, ()), Unrecorded(START, "user:mei", 1))


def test_a_proposal_begins_an_action():
    action = begin("act_1", CALL, PROPOSED, Unrecorded(START, "agent:bot", 5))

    assert (action.owner, action.tool, action.business_id) == ("agent:bot", "refund", "A1")
    assert (action.status, action.expires_at) == ("pending", PROPOSED.expires_at)
    assert (action.seqs, action.revision, action.reviewed) == ((5,), 1, True)


@pytest.mark.parametrize(("event", "changes"), CHANGES, ids=[event.TYPE for event, _ in CHANGES])
def test_an_event_changes_these_fields_of_a_copy(event, changes):
    before = voted_on()

    after = evolve(before, event, Unrecorded(NOW, "user:sam", 2))

    assert asdict(after) == asdict(before) | {"updated_at": NOW, "seqs": (0, 1, 2)} | changes
    assert before == voted_on()


def test_a_heartbeat_moves_only_the_deadline():
    after = evolve(voted_on(), events.LeaseRenewed(LATER), Unrecorded(NOW, "agent:bot", 2))

    assert after == replace(voted_on(), expires_at=LATER)


def test_a_withdrawal_drops_only_its_actors_vote():
    mei, sam = (
        evolve(voted_on(), events.VoteWithdrawn(1), Unrecorded(NOW, actor, 2))
        for actor in ("user:mei", "user:sam")
    )

    assert sam == replace(voted_on(), updated_at=NOW, seqs=(0, 1, 2))
    assert mei == replace(sam, votes=())


def test_every_event_of_an_action_has_a_case_here():
    cases = {events.Proposed, events.LeaseRenewed, events.VoteWithdrawn}
    cases.update(type(event) for event, _ in CHANGES)

    assert cases == set(events.ACTION_EVENTS.values())
