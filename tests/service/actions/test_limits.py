from decimal import Decimal

import pytest

from tests.support.site import POLICY


def limited(then="deny", **changes):
    fields = {"name": "cap", "sum": "args.amount", "per": "tenant", "window": "24h", "max": 1000}
    fields = ", ".join(f"{key}: {value}" for key, value in (fields | changes).items() if value)
    return f"{POLICY}\nlimits: [{{tools: [add_tag], then: {then}, {fields}}}]"


def spend(desk, amount, **fields):
    desk.serial = getattr(desk, "serial", 0) + 1
    return desk.call("add_tag", {"amount": amount, "serial": desk.serial}, **fields)["status"]


def test_commands_of_one_batch_count_against_each_other(desk):
    desk.site.apply(limited())
    batch = [desk.proposal("add_tag", {"amount": 100, "order": n}) for n in range(20)]

    statuses = [action["status"] for action, _ in desk.in_one_batch(*batch)]

    assert statuses == ["approved"] * 10 + ["denied"] * 10


def test_totals_are_exact_decimals(desk):
    desk.site.apply(limited(max="0.3"))

    amounts = ["0.1", "0.2", "0.0000000000000000000000000000001"]

    assert [spend(desk, Decimal(each)) for each in amounts] == ["succeeded", "succeeded", "denied"]


def test_only_successes_age_out_of_the_window(desk):
    desk.site.apply(limited())
    assert spend(desk, 300, outcome="unknown") == "unknown"
    assert spend(desk, 300) == "succeeded"
    desk.clock.skip(hours=12)
    assert spend(desk, 300) == "succeeded"
    assert spend(desk, 101) == "denied"

    desk.clock.skip(hours=13)

    assert (spend(desk, 401), spend(desk, 400)) == ("denied", "succeeded")


def test_what_had_no_effect_frees_its_share(desk):
    desk.site.apply(limited())
    desk.cancel(desk.propose("add_tag", {"amount": 1000}))

    assert [spend(desk, 1000, outcome="failed"), spend(desk, 1000)] == ["failed", "succeeded"]


def test_a_late_success_counts_again(desk):
    desk.site.apply(limited())
    action = desk.propose("add_tag", {"amount": 1000}, claim=True)
    desk.clock.skip(minutes=6)
    desk.resolve(action, "failed")

    desk.report(action)

    assert spend(desk, 1) == "denied"


@pytest.mark.parametrize(
    ("per", "first", "same", "other"),
    [
        ("user", {"on_behalf_of": "raj"}, {"on_behalf_of": "RAJ"}, {"on_behalf_of": "li"}),
        ("user", {}, {}, {"on_behalf_of": "li"}),
        ("agent", {}, {}, {"by": "agent:other"}),
        ("request", {"request_id": "a"}, {"request_id": "a"}, {"request_id": "b"}),
        ("business_id", {"business_id": "a"}, {"business_id": "a"}, {"business_id": "b"}),
    ],
)
def test_each_scope_has_its_own_total(desk, per, first, same, other):
    desk.site.apply(limited(per=per, sum=None, max=1))

    statuses = [spend(desk, 0, **fields) for fields in (first, same, other)]

    assert statuses == ["succeeded", "denied", "succeeded"]


def test_a_new_count_includes_history_and_a_new_sum_does_not(desk):
    spend(desk, 900)
    desk.site.apply(limited(sum=None, max=1))
    assert spend(desk, 1) == "denied"

    desk.site.apply(limited())

    assert spend(desk, 900) == "succeeded"


def test_a_total_survives_a_change_to_its_limit(desk):
    desk.site.apply(limited())
    spend(desk, 900, on_behalf_of="raj")

    desk.site.apply(limited(name="renamed", per="user", window="48h"))

    assert spend(desk, 101, on_behalf_of="raj") == "denied"


def test_an_edit_counts_in_place_of_the_original(desk):
    desk.site.apply(limited(max=100).replace("tools: [add_tag]", "tools: [refund_order]"))
    action = desk.propose("refund_order", {"order_id": "A1", "amount": 90})

    refused = desk.vote(action, arguments={"order_id": "A1", "amount": 101})
    edited = desk.vote(action, arguments={"order_id": "A1", "amount": 100})

    assert (refused["refused"], refused["action"]["revision"]) == ("edit_denied", 1)
    assert (edited["status"], edited["revision"]) == ("approved", 2)


def test_a_call_that_ran_with_an_unknown_amount_fills_the_limit_for_its_window(desk):
    desk.site.apply(limited("review"))
    desk.report(desk.claim(desk.vote(desk.propose("add_tag", {"amount": "a lot"}))))

    assert spend(desk, 1) == "pending"
    desk.clock.skip(hours=25)
    assert spend(desk, 1) == "succeeded"
