import pytest

from tests.support.desk import codes

REFUND = {"order_id": "A1", "amount": 80}


def test_a_retry_under_a_new_key_goes_to_a_person(desk):
    first = desk.call("add_tag", {"tag": "vip", "count": 1})

    retry = desk.call("add_tag", {"count": 1.0, "tag": "vip"})

    assert codes(retry) == ["pending", "duplicate"]
    assert retry["reasons"][0]["action_id"] == first["id"]


def test_copies_in_one_batch_see_each_other(desk):
    batch = [desk.proposal("add_tag", {"tag": "vip"}) for _ in range(3)]

    first, second, third = (action for action, _ in desk.in_one_batch(*batch))

    assert [codes(first), codes(second)] == [["approved"], ["pending", "duplicate"]]
    assert codes(third) == ["denied", "pending_copy"]
    assert third["reasons"][0]["action_id"] == second["id"]
    assert desk.claim(first)["execute"]


def test_reads_failures_and_old_calls_are_no_duplicates(desk):
    reads = [desk.call("get_order", {"order_id": "A1"})["status"] for _ in range(2)]
    desk.call("add_tag", {}, "failed")
    after_failure = desk.call("add_tag", {})["status"]
    desk.clock.skip(hours=25)

    assert [*reads, after_failure, desk.call("add_tag", {})["status"]] == ["succeeded"] * 4


def test_a_failure_that_turns_out_to_have_succeeded_is_a_duplicate_again(desk):
    lost = desk.propose("add_tag", {}, claim=True)
    desk.clock.skip(hours=1)
    desk.resolve(lost, "failed")
    retries = [desk.call("add_tag", {}, "failed")["status"] for _ in range(2)]

    desk.report(lost, "succeeded")
    again = desk.call("add_tag", {})

    assert (retries, codes(again)) == (["failed"] * 2, ["pending", "duplicate"])
    assert again["reasons"][0]["action_id"] == lost["id"]


def test_a_success_among_failures_stays_a_duplicate(desk):
    desk.call("add_tag", {}, "failed")
    success = desk.call("add_tag", {})

    later = [desk.cancel(desk.call("add_tag", {})) for _ in range(3)]

    assert [action["reasons"][0]["action_id"] for action in later] == [success["id"]] * 3


def test_an_unknown_outcome_is_a_duplicate_however_old(desk):
    desk.call("add_tag", {}, "unknown")
    desk.clock.skip(days=3)

    assert codes(desk.call("add_tag", {})) == ["pending", "duplicate"]


def test_an_early_action_is_remembered_after_many_later_ones_are_cancelled(desk):
    desk.propose("refund_order", REFUND, by="agent:other", claim=True)
    later = [desk.propose("refund_order", REFUND | {"amount": n + 1}) for n in range(12)]
    for action in later:
        desk.cancel(action)

    again = desk.call("refund_order", REFUND | {"amount": 99}, by="agent:other")

    assert codes(again) == ["pending", "duplicate"]


def test_a_rejected_call_is_denied_for_the_rest_of_the_request(desk):
    desk.vote(desk.propose("refund_order", REFUND, request_id="r"), decision="reject")

    again = [desk.propose("refund_order", REFUND, request_id="r") for _ in range(20)]

    assert {action["status"] for action in again} == {"denied"}
    assert "Stop proposing it" in again[-1]["message"]


def test_after_a_rejection_the_tool_needs_review_on_that_order_for_a_day(desk):
    desk.vote(desk.propose("refund_order", REFUND), decision="reject")

    smaller = desk.call("refund_order", REFUND | {"amount": 5}, by="agent:other")
    elsewhere = desk.call("refund_order", REFUND | {"order_id": "B2"}, by="agent:other")
    desk.cancel(smaller)
    desk.clock.skip(hours=25)

    assert (codes(smaller), elsewhere["status"]) == (["pending", "recently_rejected"], "succeeded")
    assert desk.call("refund_order", REFUND, by="agent:other")["status"] == "succeeded"


@pytest.mark.parametrize(("tool", "tripped"), [("add_tag", "pending"), ("get_order", "denied")])
def test_the_breaker_trips_after_three_failures_in_a_row(desk, tool, tripped):
    outcomes = ["failed", "failed", "succeeded", "failed", "failed", "failed"]
    seen = [desk.call(tool, {"n": n}, each, request_id="r") for n, each in enumerate(outcomes)]

    assert [action["status"] for action in seen] == outcomes
    assert codes(desk.call(tool, {}, request_id="r")) == [tripped, "breaker"]
    assert desk.call(tool, {"n": "new"}, request_id="another")["status"] == "succeeded"


def test_a_request_may_have_twenty_pending_and_still_read(desk):
    actions = [desk.propose("unlock_account", {"n": n}, request_id="r") for n in range(21)]

    assert [action["status"] for action in actions] == ["pending"] * 20 + ["denied"]
    assert desk.call("get_order", {}, request_id="r")["status"] == "succeeded"
    desk.vote(actions[0])
    assert desk.propose("unlock_account", {}, request_id="r")["status"] == "pending"


def test_a_call_that_was_edited_and_then_rejected_is_denied_in_both_forms(desk):
    first, edited = ({"order_id": "A1", "amount": amount} for amount in (800, 700))
    action = desk.vote(desk.propose("refund_order", first, request_id="r"), arguments=edited)
    desk.vote(action, "user:mei", "reject")

    def reasons(arguments, request_id):
        return codes(desk.propose("refund_order", arguments, request_id=request_id))

    assert "rejected_before" in reasons(first, "r")
    assert "rejected_before" in reasons(edited, "r")
    assert "rejected_before" not in reasons(REFUND, "r")
    assert "rejected_before" not in reasons(first, "another")
