"""A role's `where` bounds who may call and decide, by the labels that the policy gives a call."""

import pytest

from approvals import commands
from foureyes.service.actions.approvers import who_may_approve
from foureyes.service.actions.lifecycle import Act
from foureyes.service.policy.versions import callable_tools
from tests.support.desk import codes
from tests.support.regions import POLICY, WITH_HEAD_OFFICE, refund

NOT_FOUND = {"refused": "not_found"}


@pytest.fixture(autouse=True)
def regions(desk):
    desk.site.apply(WITH_HEAD_OFFICE)


def approvers(desk, action):
    with desk.service.read(desk.site.operator) as reader:
        found = who_may_approve(reader, reader.visible_action(action["id"]))
        return {each.member.removeprefix("user:") for each in found}


def test_only_those_in_reach_decide(desk):
    action = refund(desk, "east")
    nora = desk.caller("user:nora")

    assert action["labels"] == {"region": "east", "brand": "acme"}
    assert approvers(desk, action) == {"eve", "nils", "hugo"}
    for command in (
        commands.Vote(nora, "approve", 1),
        commands.Vote(nora, "reject", 1),
        commands.Vote(nora, "approve", 1, arguments={"order_id": "A1", "amount": 1}),
        commands.Cancel(nora),
        commands.Resolve(nora, "failed", "checked"),
    ):
        assert desk.run("user:nora", Act(action["id"], command)) == NOT_FOUND
    assert desk.claim(desk.vote(action, "user:eve"))["execute"]


def test_a_required_role_counts_only_where_it_reaches(desk):
    east, north = refund(desk, "east", "E1", 900), refund(desk, "north", "N1", 900)

    assert desk.vote(north, "user:nils")["status"] == "approved"
    assert desk.vote(east, "user:nils")["status"] == "pending"
    assert desk.events(action_id=east["id"], type="action.voted")[0]["data"]["roles"] == ["east"]


@pytest.mark.parametrize("caller", [{"on_behalf_of": "eli"}, {"by": "agent:east-bot"}])
def test_a_call_out_of_reach_is_denied_and_learns_nothing_of_other_calls(desk, caller):
    refund(desk, "north", "N1")

    assert codes(refund(desk, "north", "N1", **caller)) == ["denied", "not_permitted"]
    assert codes(refund(desk, "east", "E1", **caller)) == ["pending", "tier"]
    assert "label region cannot be evaluated" in refund(desk, None, "E2", **caller)["message"]
    assert codes(desk.propose("add_tag", {}, **caller)) == ["denied", "not_permitted"]


@pytest.mark.parametrize("region", ["north", None])
def test_a_call_cannot_undo_an_action_of_another_region(desk, region):
    theirs, ours = refund(desk, region, "N1"), refund(desk, "east", "E1")

    across = refund(desk, "east", "E2", on_behalf_of="eli", compensates=theirs["id"])
    undo = refund(desk, "east", "E3", on_behalf_of="eli", compensates=ours["id"])

    assert across == {"refused": "unknown_compensated"}
    assert "E1" in undo["related_ids"]


def test_a_tool_that_may_be_called_somewhere_is_offered(desk):
    with desk.service.read(desk.caller("agent:bot")) as reader:
        offered = [tool["name"] for tool in callable_tools(reader, "eli")]

    assert offered == ["get_invoice", "refund_order"]


def test_a_label_that_cannot_be_evaluated_is_reached_only_with_no_where(desk):
    for number, region in enumerate([None, "", {}, ["east", "north"], [], "east\n", "e" * 65]):
        action = refund(desk, region, f"A{number}")

        assert action["labels"]["region"] is None
        assert approvers(desk, action) == {"hugo"}
        assert desk.vote(action, "user:eve") == NOT_FOUND
    assert refund(desk, ["east", "east"], "B1")["labels"]["region"] == "east"
    assert approvers(desk, refund(desk, "East", "B2")) == {"hugo"}


def test_neither_an_edit_nor_newer_facts_change_a_label(desk):
    action = refund(desk, "east")
    moved = action["arguments"] | {"brand": "outlet"}

    assert desk.vote(action, "user:eve", arguments=moved) == {"refused": "not_editable"}
    approved = desk.vote(action, "user:eve")
    assert desk.claim(approved, facts={"order": {"region": "north"}})["refused"] == "facts_differ"
    assert desk.claim(approved, facts={"order": {"region": "east", "paid": True}})["execute"]


def test_a_vote_stops_counting_when_its_voter_is_moved_out_of_reach(desk):
    approved = desk.vote(refund(desk, "east"), "user:eve")

    desk.site.apply(WITH_HEAD_OFFICE.replace('"user:eve": [east]', '"user:eve": [north]'))

    assert desk.claim(approved)["action"]["status"] == "pending"


@pytest.mark.parametrize("region", ["east", "north"])
def test_a_guard_binds_across_regions_and_names_no_action_of_another(desk, region):
    first = refund(desk, region, request_id="r")
    copy, other_amount = refund(desk, "east", request_id="r"), refund(desk, "east", amount=5)
    desk.vote(first, "user:hugo", "reject")
    again = refund(desk, "east", request_id="r")

    assert "pending_copy" in codes(copy) and "duplicate" in codes(other_amount)
    assert "rejected_before" in codes(again)
    for action in (copy, other_amount, again):
        assert (first["id"] in repr(action)) == (region == "east")


def test_an_action_that_nobody_can_approve_says_so_until_somebody_can(desk):
    desk.site.apply(POLICY)
    waiting = [refund(desk, "west", "W1"), refund(desk, "east", "E1", 900)]

    for action in waiting:
        assert action["nobody_can_approve"] and "Nobody can approve it" in action["message"]
    assert not refund(desk, "north", "N1", 900)["nobody_can_approve"]
    desk.site.apply(POLICY.replace("members:\n", 'members:\n  "group:hq": [finance]\n'))
    assert not any(desk.read(action)["nobody_can_approve"] for action in waiting)


def test_a_label_may_come_from_what_the_agent_looked_up(desk):
    looked_up = "    facts: {order: {from: get_order, where: result.id == args.order_id}}\n"
    desk.site.apply(POLICY.replace("    editable:", f"{looked_up}    editable:"))
    chat = {"request_id": "r", "on_behalf_of": "eli"}

    def look_up(region):
        read = desk.propose("get_order", {"order_id": "A1"}, claim=True, request_id="r")
        report = commands.Report(read["claim_id"], "succeeded", {"id": "A1", "region": region})
        desk.run("agent:bot", Act(read["id"], report))

    look_up("north")
    assert codes(refund(desk, "east", **chat)) == ["denied", "not_permitted"]
    look_up("east")
    approved = desk.vote(refund(desk, "north", **chat), "user:eve")
    assert (approved["status"], approved["labels"]["region"]) == ("approved", "east")
    look_up("north")
    assert codes(desk.claim(approved)["action"])[::2] == ["denied", "labels_changed"]
