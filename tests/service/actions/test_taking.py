"""Taking an action, and withdrawing a vote."""

from approvals import commands, votes
from foureyes.service.oversight.changes import Decide
from foureyes.service.oversight.taking import take_next
from projections.filters import QueueFilter


def send(desk, kind, action, by, *more):
    return desk.run(by, Decide(action["id"], kind(desk.caller(by), *more)))


def large_refund(desk):
    return desk.propose("refund_order", {"order_id": "A1", "amount": 900})


def test_a_withdrawn_vote_no_longer_counts_and_can_be_cast_again(desk):
    action = desk.vote(large_refund(desk), "user:mei")

    assert send(desk, commands.Withdraw, action, "user:omar")["refused"] == "no_vote"
    assert send(desk, commands.Withdraw, action, "agent:bot")["refused"] == "no_vote"
    assert send(desk, commands.Withdraw, action, "user:mei")["votes"] == []

    assert desk.vote(action, "user:omar")["status"] == "pending"
    assert desk.vote(action, "user:mei")["status"] == "approved"
    assert send(desk, commands.Withdraw, action, "user:mei")["refused"] == "not_pending"


def test_an_action_is_had_by_one_reviewer_until_they_give_it_back_or_vote(desk):
    action = large_refund(desk)

    assert send(desk, commands.Take, action, "user:mei")["taken_by"] == "user:mei"
    assert send(desk, commands.Take, action, "user:omar")["refused"] == "taken"
    assert send(desk, commands.Take, action, "user:audrey")["refused"] == "not_an_approver"
    assert send(desk, commands.Release, action, "user:omar")["taken_by"] == "user:mei"
    assert send(desk, commands.Release, action, "user:mei")["taken_by"] is None
    send(desk, commands.Take, action, "user:mei")
    assert send(desk, commands.Take, action, "user:omar", True)["taken_by"] == "user:omar"
    assert desk.vote(action, "user:sam")["taken_by"] == "user:omar"
    assert desk.vote(action, "user:omar")["taken_by"] is None


def test_it_goes_back_by_itself_unless_it_is_taken_again(desk):
    action = large_refund(desk)
    for _ in range(4):
        desk.clock.skip(minutes=3)
        send(desk, commands.Take, action, "user:mei")
    assert len(desk.events(type="action.taken")) == 2

    desk.clock.skip(minutes=6)
    assert desk.read(action)["taken_by"] == "user:mei"
    desk.clock.skip(minutes=2)
    assert desk.read(action)["taken_by"] is None


def test_reviewers_who_take_the_next_get_one_each_and_the_order_stays(desk):
    lost = [desk.call("add_tag", {"tag": tag}, "unknown")["id"] for tag in "ab"]

    def next_for(name):
        return desk.run(name, lambda t: take_next(t, QueueFilter(status="unknown")))

    assert [*map(next_for, ("user:mei", "user:omar", "user:sam"))] == [*lost, None]
    desk.clock.skip(hours=1)
    assert next_for("user:sam") == lost[0]


def test_going_back_and_forth_has_an_end_and_the_action_can_still_be_decided(desk, monkeypatch):
    monkeypatch.setattr(votes, "MAX_EVENTS", 3)
    action = large_refund(desk)
    send(desk, commands.Withdraw, desk.vote(action, "user:mei"), "user:mei")

    assert send(desk, commands.Take, action, "user:mei")["refused"] == "too_many_events"
    assert desk.vote(action, "user:mei", "reject")["status"] == "rejected"
