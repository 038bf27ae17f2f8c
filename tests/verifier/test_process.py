"""Logs that are rightly hashed and signed, and in which the process was broken."""

from datetime import timedelta

import msgspec
import pytest

from approvals import commands, events
from foureyes.errors import Conflict
from foureyes.service.actions.lifecycle import Act
from projections.event_keys import search_keys
from projections.events import DelegationStarted, PayloadsErased, PolicyApplied
from tests.support.site import POLICY
from tests.support.story import problem

CLAIM = events.Claimed("running", 1, "hash", 1000)
LARGE = {"order_id": "Z", "amount": 900}


@pytest.fixture
def story(sqlite_story):
    return sqlite_story


def slip_in(story, view, event, actor="agent:bot"):
    """Record an event as a faulty state machine would."""

    def record(transaction):
        action = transaction.workspace.action(view["id"])
        return transaction.record(event, about=action, action_id=action.id, actor=actor).seq

    return story.site.write(record)


def approve(story, view, voter, revision=1):
    return slip_in(story, view, events.Voted("approve", revision, ()), voter)


def approved(story, view, revision=1):
    event = events.Approved("approved", revision, ("user:mei", "user:omar"), view["expires_at"])
    return slip_in(story, view, event)


def breach(story):
    """What both a bundle and the database are failed for."""
    found = problem(story.verify_bundle(story.export()))
    assert problem(story.verify()) == found
    return found


def test_an_action_that_ran_without_its_votes_fails(story):
    seq = slip_in(story, story.waiting, CLAIM)

    assert breach(story) == (seq, f"Action {story.waiting['id']} was claimed while it was pending.")


@pytest.mark.parametrize(
    ("voters", "words"),
    [
        ([], "0 votes of the 1 needed"),
        (["user:mei"], "1 vote of the 2 needed from finance"),
        (["user:mei", "user:mei"], "1 vote of the 2 needed from finance"),
        (["user:mei", "user:sam"], "1 vote of the 2 needed from finance"),
    ],
)
def test_an_approval_needs_enough_distinct_votes_in_the_right_roles(story, voters, words):
    action = story.propose("refund_order", LARGE)
    for voter in voters:
        approve(story, action, voter)

    seq = approved(story, action)

    assert breach(story)[0] == seq and words in breach(story)[1]


def test_votes_on_an_earlier_revision_do_not_count(story):
    action = story.propose("refund_order", LARGE)
    story.vote("user:mei", action)
    story.vote("user:omar", action, arguments=LARGE | {"amount": 50_000})

    approved(story, action, revision=2)

    assert "1 vote of the 2 needed from finance on revision 2" in breach(story)[1]


@pytest.mark.parametrize(
    ("voter", "words"),
    [
        ("user:mei", "whose own request it was"),
        ("agent:other", "not a person"),
        ("user:audrey", "does not let approve"),
    ],
)
def test_a_vote_by_the_wrong_voter_fails(story, voter, words):
    action = story.propose("unlock_account", {}, on_behalf_of="MEI")

    seq = approve(story, action, voter)

    assert breach(story)[0] == seq and words in breach(story)[1]


@pytest.mark.parametrize(
    ("risk", "words"), [("high", "(high risk) went on with 0 votes"), ("low", "rates it high")]
)
def test_high_risk_needs_a_person_whatever_the_decision_says(story, risk, words):
    def record(transaction):
        like = transaction.workspace.action(story.waiting["id"])
        decision = msgspec.structs.replace(like.decision, risk=risk, reasons=(), requirements=())
        for event in (events.Proposed("approved", "key", decision), CLAIM):
            transaction.record(event, about=like, action_id=f"act_{story.site.tenant}")

    story.site.write(record)

    assert words in breach(story)[1]


def test_nothing_is_claimed_twice(story):
    running = story.propose("add_tag", {}, claim=True)

    slip_in(story, running, CLAIM)

    assert "claimed twice" in breach(story)[1]


@pytest.mark.parametrize("kind", ["succeeded", "denied", "rejected"])
def test_nothing_is_claimed_after_it_has_ended(story, kind):
    action = {
        "succeeded": lambda: story.refund,
        "denied": lambda: story.propose("invented", {}),
        "rejected": lambda: story.vote("user:sam", story.waiting, "reject"),
    }[kind]()

    seq = slip_in(story, action, CLAIM)

    assert breach(story)[0] == seq


def test_an_action_cannot_be_proposed_again_to_run_again(story):
    def record(transaction):
        action = transaction.workspace.action(story.read["id"])
        again = transaction.log.envelopes([action.seq])[action.seq]
        again.seq, again.time, again.payload_hash = (
            transaction.head.tree.size,
            transaction.now,
            None,
        )
        transaction.head.append(again, None, search_keys(again))
        return again.seq

    seq = story.site.write(record)

    assert breach(story) == (seq, f"Action {story.read['id']} was proposed twice.")


@pytest.mark.parametrize("event", [PolicyApplied(2, POLICY), PayloadsErased("e", (), "act_none")])
def test_one_admin_alone_changes_no_policy_and_erases_nothing(story, event):
    story.site.write(lambda transaction: transaction.record(event, actor="user:ada"))

    assert "no second admin's approval" in breach(story)[1]


def test_every_honest_turn_of_an_action_passes(story):
    story.site.apply(POLICY.replace("{risk: high}", "{risk: high, self_approval: true}"))
    own = story.vote("user:mei", story.propose("unlock_account", {}, on_behalf_of="mei"))
    lost = story.claim(own)
    edited = story.propose("refund_order", {"order_id": "E", "amount": 9})
    edited = story.vote("user:mei", edited, arguments={"order_id": "E", "amount": 8})
    story.site.apply(POLICY.replace("    editable:", "    quorum: 2\n    editable:"))
    with pytest.raises(Conflict, match="is pending"):
        story.claim(edited)
    story.report(story.claim(story.vote("user:omar", story.now(edited))), outcome="unknown")
    story.site.clock.skip(days=2)
    story.do("user:sam", Act(lost["id"], commands.Resolve(story.caller("user:sam"), "failed", "?")))
    story.report(lost)
    story.do("agent:bot", Act(story.waiting["id"], commands.Lapse()))

    report = story.verify()

    assert report["ok"], report["problems"]
    assert report["proved"][-1].startswith("5 executions")


def test_a_withdrawn_vote_does_not_count(story):
    action = story.propose("refund_order", LARGE)
    approve(story, action, "user:mei")
    slip_in(story, action, events.VoteWithdrawn(1), "user:mei")
    approve(story, action, "user:omar")

    seq = approved(story, action)

    assert breach(story)[0] == seq and "1 vote of the 2 needed" in breach(story)[1]


def lend(story, lender, to, days=1):
    def record(transaction):
        until = transaction.now + timedelta(days=days)
        transaction.record(
            DelegationStarted(f"{lender}-{to}", f"user:{to}", until), actor=f"user:{lender}"
        )

    story.site.write(record)


def approve_for(story, view, voter, lender):
    return slip_in(
        story, view, events.Voted("approve", 1, (), lender=f"user:{lender}"), f"user:{voter}"
    )


@pytest.mark.parametrize(
    ("loans", "user", "words"),
    [
        ([], None, "who had not lent them that right"),
        ([("mei", "lin", -1)], None, "who had not lent them that right"),
        ([("mei", "tom"), ("tom", "lin")], None, "who had not lent them that right"),
        ([("mei", "lin")], "mei", "user:lin for user:mei, whose own request it was"),
        ([("mei", "lin")], "lin", "user:lin for user:mei, whose own request it was"),
    ],
)
def test_a_stand_ins_vote_needs_a_loan_that_allows_it(story, loans, user, words):
    action = story.propose("refund_order", LARGE, on_behalf_of=user)
    for loan in loans:
        lend(story, *loan)

    seq = approve_for(story, action, "lin", "mei")

    assert breach(story)[0] == seq and words in breach(story)[1]


@pytest.mark.parametrize("second", [("tom", "mei"), ("lin", "omar")])
def test_stand_ins_make_no_more_votes_than_there_are_people_or_rights(story, second):
    action = story.propose("refund_order", LARGE)
    for voter, lender in (("lin", "mei"), second):
        lend(story, lender, voter)
        approve_for(story, action, voter, lender)

    seq = approved(story, action)

    assert breach(story)[0] == seq and "1 vote of the 2 needed" in breach(story)[1]
