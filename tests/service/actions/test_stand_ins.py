"""Lending the right to approve: what a stand-in gets, and what they never do."""

from datetime import timedelta

import pytest

from foureyes.service.access import delegations
from foureyes.service.access.delegations import DelegationInput
from foureyes.service.actions import queries
from foureyes.service.actions.approvers import who_may_approve
from foureyes.service.actions.audience import Audience
from foureyes.service.audit.verification import verify_database
from foureyes.service.oversight.changes import propose_change
from projections.filters import QueueFilter
from tests.support.site import POLICY

REGIONS = (
    POLICY.replace("unlock_account: {", "unlock_account: {labels: {region: args.region}, ")
    .replace(
        "members:",
        "  east: {approve: [unlock_account], grants: [audit], where: {region: [east]}}\nmembers:",
    )
    .replace("rollout:", '  "user:erin": [east]\n  "group:leads": [finance]\nrollout:')
)


@pytest.fixture(autouse=True)
def verified(desk):
    desk.site.apply(REGIONS)
    yield
    assert verify_database(desk.service, desk.site.operator)["problems"] == []


def lend(desk, lender, to, days=7, **more):
    wanted = DelegationInput(to=to, until=desk.clock() + timedelta(days=days), **more)
    return desk.run(f"user:{lender}", lambda t: delegations.lend(t, wanted))


def end(desk, name, lent):
    return desk.run(f"user:{name}", lambda t: delegations.end_delegation(t, lent["id"]))


def queue(desk, name):
    page = desk.run(f"user:{name}", lambda t: queries.list_queue(t, QueueFilter()))
    return [each["id"] for each in page["items"]]


def large_refund(desk, order="A1", **fields):
    return desk.propose("refund_order", {"order_id": order, "amount": 900}, **fields)


def names(action):
    return [(vote["voter"], vote["lender"]) for vote in action["votes"]]


def test_a_stand_in_votes_with_the_lenders_roles_and_the_vote_outlasts_the_loan(desk):
    action, lent = large_refund(desk), lend(desk, "mei", "lin")
    assert queue(desk, "lin") == [action["id"]]

    desk.vote(action, "user:lin")
    end(desk, "mei", lent)
    approved = desk.vote(action, "user:omar")

    assert names(approved) == [("user:lin", "user:mei"), ("user:omar", None)]
    assert desk.claim(action)["execute"]
    proved = verify_database(desk.service, desk.site.operator)["proved"]
    assert any("user:lin stood in for user:mei in 1 decision" in each for each in proved)


def test_it_holds_only_from_its_start_to_its_end(desk):
    def may_vote():
        return "refused" not in desk.vote(
            desk.propose("close_account", {"at": str(desk.clock())}), "user:lin"
        )

    lend(desk, "mei", "lin", since=desk.clock() + timedelta(days=1))
    before = may_vote()
    desk.clock.skip(days=2)
    during = may_vote()
    desk.clock.skip(days=6)
    after = may_vote()
    end(desk, "lin", lend(desk, "mei", "lin"))

    assert (before, during, after, may_vote()) == (False, True, False, False)


def test_a_stand_in_has_the_lenders_reach_and_none_of_their_grants(desk):
    east, north = (desk.propose("unlock_account", {"region": r}) for r in ("east", "north"))
    lend(desk, "erin", "lin")

    assert queue(desk, "lin") == [east["id"]]
    assert desk.vote(north, "user:lin") == {"refused": "not_found"}
    assert not desk.run("user:lin", lambda t: t.scope).audits
    told = desk.run(
        "user:ada",
        lambda t: [who_may_approve(t, t.workspace.action(a["id"])) for a in (east, north)],
    )
    assert ["user:lin" in {each.member for each in people} for people in told] == [True, False]
    with desk.service.read(desk.site.operator) as reader:
        actions = [reader.workspace.action(each["id"]) for each in (east, north)]
        assert [Audience(person="user:lin").hears_of(reader, e) for e in actions] == [True, False]
    assert desk.vote(east, "user:lin")["status"] == "approved"


def test_it_cannot_be_passed_on(desk):
    action = large_refund(desk)
    lend(desk, "mei", "lin")
    lend(desk, "mei", "erin")
    lend(desk, "erin", "tom")

    assert lend(desk, "lin", "tom") == {"refused": "nothing_to_lend"}
    assert desk.vote(action, "user:tom") == {"refused": "not_found"}


def test_one_person_has_one_vote_and_so_has_one_right(desk):
    action = large_refund(desk)
    for lender, to in (("mei", "lin"), ("omar", "lin"), ("mei", "tom")):
        lend(desk, lender, to)

    assert names(desk.vote(action, "user:lin")) == [("user:lin", "user:mei")]

    for name, code in (("lin", "already_voted"), ("mei", "vote_shared"), ("tom", "vote_shared")):
        assert desk.vote(action, f"user:{name}")["refused"] == code
        assert queue(desk, name) == []
    assert desk.vote(action, "user:mei", "reject")["status"] == "rejected"


def test_ones_own_right_is_used_unless_the_lenders_role_is_needed(desk):
    lend(desk, "mei", "sam")

    assert names(desk.vote(desk.propose("close_account", {}), "user:sam")) == [("user:sam", None)]
    assert names(desk.vote(large_refund(desk), "user:sam")) == [("user:sam", "user:mei")]


@pytest.mark.parametrize(("user", "code"), [("Lin", "own_request"), ("MEI", "lenders_request")])
def test_nobody_approves_their_own_request_through_it(desk, user, code):
    desk.site.apply(REGIONS.replace("close_account: {", "close_account: {self_approval: true, "))
    lend(desk, "mei", "lin")

    for action in (
        large_refund(desk, on_behalf_of=user),
        desk.propose("close_account", {}, on_behalf_of=user),
    ):
        assert desk.vote(action, "user:lin") == {"refused": code}
    assert queue(desk, "lin") == []


def test_a_vote_stops_counting_when_the_lender_loses_the_role(desk):
    action = large_refund(desk)
    lend(desk, "mei", "lin")
    desk.vote(action, "user:lin")
    desk.vote(action, "user:omar")

    desk.site.apply(REGIONS.replace('"user:mei": [finance]', '"user:mei": []'))

    assert desk.claim(action)["action"]["status"] == "pending"
    assert desk.vote(action, "user:lin") == {"refused": "not_an_approver"}


def test_the_roles_of_a_group_are_lent_too(desk):
    token = desk.site.token("user:gil", groups=("leads",))
    desk._callers["user:gil"] = desk.service.authenticate(token)
    action = large_refund(desk)
    lend(desk, "gil", "lin")

    desk.vote(action, "user:lin")
    desk.vote(action, "user:omar")

    assert desk.claim(action)["execute"]


def test_being_the_second_admin_is_not_lent(desk):
    policy = REGIONS.replace('"user:alan": [admin]', '"user:alan": [admin, supervisor]')
    version = desk.site.apply(policy)
    arguments = {"text": policy + "\n# changed", "base_version": version}
    change = desk.run(
        "user:ada", lambda t: propose_change(t, "foureyes.apply_policy", arguments, "x")
    )
    lend(desk, "alan", "lin")

    assert desk.vote(change, "user:lin") == {"refused": "not_found"}


def test_an_outcome_that_a_stand_in_settles_names_the_lender(desk):
    lend(desk, "sam", "lin")

    desk.resolve(desk.call("add_tag", {}, "unknown"), "failed", "user:lin")

    assert desk.events(type="action.resolved")[0]["data"]["lender"] == "user:sam"


@pytest.mark.parametrize(
    ("to", "days"),
    [("Mei", 1), ("agent:bot", 1), ("group:leads", 1), ("*", 1), ("lin", -1), ("lin", 91)],
)
def test_it_is_lent_to_one_other_person_for_a_bounded_time(desk, to, days):
    assert "refused" in lend(desk, "mei", to, days)
    assert desk.events(type="delegation.started") == []


def test_only_those_concerned_see_or_end_it(desk):
    lent = lend(desk, "mei", "lin")
    seen = {
        name: desk.run(f"user:{name}", delegations.list_delegations)
        for name in ("mei", "lin", "audrey", "omar")
    }

    assert seen == {"mei": [lent], "lin": [lent], "audrey": [lent], "omar": []}
    assert end(desk, "omar", lent) == {"refused": "not_found"}
    assert end(desk, "audrey", lent) == {"refused": "forbidden"}
    assert end(desk, "ada", lent)["active"] is False
