"""What a role with a `where` is shown, and that showing it costs no more as others' work grows."""

import csv
import io
import itertools
import random
from functools import partial

import pytest

from foureyes.errors import Forbidden, Invalid, NotFound
from foureyes.service.actions import queries
from foureyes.service.actions.approvers import list_stranded
from foureyes.service.actions.notes import RecordNotes
from foureyes.service.audit import traces
from foureyes.service.audit.exports import ExportRequest, export_chunks, record_export
from foureyes.service.audit.proofs import inclusion_proof
from foureyes.service.audit.stats import StatsFilter, stats
from foureyes.service.inputs import Note, validate
from foureyes.service.oversight.review import count_queues
from projections import planning, queue
from projections.filters import ActionFilter, EventFilter, Paging, QueueFilter
from projections.label_links import MAX_KEPT_UNLABELLED
from tests.projections.test_search import work_done
from tests.support.regions import POLICY, WITH_HEAD_OFFICE, refund
from tests.support.story import Story, parsed


@pytest.fixture(autouse=True)
def regions(desk):
    desk.site.apply(WITH_HEAD_OFFICE)


def ask(desk, name, query, *arguments):
    with desk.service.read(desk.caller(f"user:{name}")) as reader:
        return query(reader, *arguments)


def every(desk, name, query, kind, limit=12, **filters):
    found, cursor = [], None
    while True:
        page = ask(desk, name, query, validate(kind, {"limit": limit, "cursor": cursor, **filters}))
        found += page["items"]
        if (cursor := page["next_cursor"]) is None:
            return found


def told(desk, name, **filters):
    """The notes' bodies, and the orders of the proposals."""
    payloads = (
        e["payload"] or {} for e in every(desk, name, queries.list_events, EventFilter, **filters)
    )
    said = (each.get("body") or each.get("arguments", {}).get("order_id") for each in payloads)
    return list(filter(None, said))


def export(desk, name, **fields):
    caller, wanted = desk.caller(f"user:{name}"), ExportRequest(**fields)
    seq = record_export(desk.service, caller, wanted)
    return b"".join(export_chunks(desk.service, caller, wanted, seq))


@pytest.mark.parametrize("steps", [0, MAX_KEPT_UNLABELLED])
def test_a_request_is_seen_with_its_action_in_reach(desk, steps):
    for region, user in (("east", "ann"), ("north", "bob")):
        notes = [Note(id=f"{region}{n}", type="step", request_id=region) for n in range(steps)]
        desk.run("agent:bot", RecordNotes("agent:bot", notes))
        desk.note("intent", f"{region} asks", request_id=region)
        desk.call("get_order", {"order_id": f"{region} read"}, request_id=region, on_behalf_of=user)
        desk.call("add_tag", {"order_id": f"{region} tag"}, request_id=region, on_behalf_of=user)
        refund(desk, region, f"{region} refund", request_id=region, on_behalf_of=user)
        desk.note("message", f"{region} answer", request_id=region)

    for name in ("eve", "edith"):
        assert len(every(desk, name, queries.list_events, EventFilter, 99, type="step")) == steps
        assert told(desk, name) == ["east asks", "east read", "east refund", "east answer"]
        assert told(desk, name, request_id="east") == told(desk, name)


def test_of_a_request_that_crosses_regions_only_the_users_words_are_shared(desk):
    ids = {"request_id": "r", "on_behalf_of": "ann"}
    desk.note("intent", "refund both", **ids)
    desk.call("get_order", {"order_id": "N1"}, **ids)
    desk.call("get_invoice", {"order_id": "E1 invoice", "region": "east"}, **ids)
    desk.note("model_call", "N1 is 900", **ids)
    refund(desk, "east", "E1", **ids)
    refund(desk, "north", "N1", **ids)

    assert told(desk, "eve") == ["refund both", "E1 invoice", "E1"]
    assert len(told(desk, "nils")) == len(told(desk, "hugo")) == 6


def test_a_request_id_that_customers_share_leads_to_no_other_region(desk):
    for region, user in (("north", "bob"), ("east", "ann")):
        desk.note("intent", f"unnamed in {region}", request_id="r")
        desk.note("intent", user, request_id="r", on_behalf_of=user)
        refund(desk, region, region, request_id="r", on_behalf_of=user)

    assert told(desk, "eve") == told(desk, "eve", request_id="r") == ["ann", "east"]


@pytest.mark.parametrize("merged", [0, queue.MAX_MERGED])
def test_lists_and_stats_hold_exactly_what_the_policy_reaches(desk, monkeypatch, merged):
    monkeypatch.setattr(queue, "MAX_MERGED", merged)
    chance, made = random.Random(7), []
    for number in range(30):
        region, brand = (
            chance.choice(["east", "north", "e%", None]),
            chance.choice(["acme", "outlet"]),
        )
        action = refund(desk, region, f"A{number}", number, {"brand": brand})
        made.append(desk.vote(action, "user:hugo", "reject") if number % 3 == 0 else action)
    reaches = {
        "eve": lambda labels: labels["region"] == "east",
        "edith": lambda labels: labels["region"] == "east",
        "nils": lambda labels: labels["region"] in ("east", "north"),
        "otto": lambda labels: (
            labels["region"] in ("east", "north") and labels["brand"] == "outlet"
        ),
        "hugo": lambda labels: True,
    }

    for (name, reach), brand in itertools.product(reaches.items(), [None, "outlet"]):
        right = [a for a in made if reach(a["labels"]) and brand in (None, a["labels"]["brand"])]
        label = {"label": brand and f"brand:{brand}"}
        listed = partial(every, desk, name, **label)
        assert listed(queries.list_actions, ActionFilter) == right != []
        ids = {event["action_id"] for event in listed(queries.list_events, EventFilter)}
        assert ids == {each["id"] for each in right}
        pending = [each for each in right if each["status"] == "pending"]
        if name in ("edith", "otto"):
            total = ask(desk, name, stats, StatsFilter(**label))["total"]
            counts = total["proposed"], total["requests"], total["rejected"]
            assert counts == (len(right), len(right), len(right) - len(pending))
        else:
            assert listed(queries.list_queue, QueueFilter) == pending
            assert brand or ask(desk, name, count_queues)["pending"] == len(pending)


def test_the_queue_is_filtered_by_amount(desk, monkeypatch):
    monkeypatch.setattr(queries, "WEIGHED_AT_ONCE", 2)
    monkeypatch.setattr(queries, "MAX_WEIGHED", 4)
    for number, amount in enumerate([5, 100, "250.50", None, 1, 2, 3, 4, 7, 100.5, 400]):
        refund(desk, "east", f"A{number}", amount)

    def amounts(**bounds):
        found = every(desk, "eve", queries.list_queue, QueueFilter, limit=2, **bounds)
        return [str(each["arguments"]["amount"]) for each in found]

    assert amounts(min_amount="100") == ["100", "250.50", "100.5", "400"]
    assert amounts(min_amount="4", max_amount="100") == ["5", "100", "4", "7"]
    for bad in ({"min_amount": "nan"}, {"min_amount": "2", "max_amount": "1"}, {"label": "east"}):
        with pytest.raises(Invalid):
            amounts(**bad)


def test_an_export_holds_what_its_auditor_reaches_and_verifies(desk):
    east, north = (desk.vote(refund(desk, r, r), "user:hugo") for r in ("east", "north"))
    story = Story(desk.site)

    bundle = export(desk, "edith")
    rows = csv.DictReader(io.StringIO(export(desk, "edith", format="csv").decode("utf-8-sig")))

    assert story.verify_bundle(bundle)["ok"]
    assert parsed(bundle)[0]["selection"] == {"where": [{"region": ["east"]}]}
    assert east["id"].encode() in bundle and north["id"].encode() not in bundle
    assert [row["action_id"] for row in rows] == [east["id"]]
    assert ask(desk, "edith", inclusion_proof, story.seq(east, "voted"), None)["proof"]
    for refused in (
        partial(export, desk, "edith", action_id=north["id"]),
        partial(ask, desk, "edith", inclusion_proof, story.seq(north, "voted"), None),
    ):
        with pytest.raises(NotFound):
            refused()


def test_admins_are_told_what_nobody_can_approve(desk):
    desk.site.apply(POLICY.replace("north-finance, east]", "north-finance, support]"))
    refund(desk, "east", "E1")
    stranded = [
        refund(desk, "west", "W1"),
        refund(desk, "east", "E2", 900),
        refund(desk, "north", "N1", 900, on_behalf_of="nils"),
    ]

    found = every(desk, "ada", list_stranded, Paging, limit=2)

    assert [each["id"] for each in found] == [each["id"] for each in stranded]
    assert found[1]["needs"] == [{"role": "finance", "quorum": 1}]
    with pytest.raises(Forbidden):
        every(desk, "edith", list_stranded, Paging)


def test_reads_cost_the_same_however_much_other_regions_do(desk, monkeypatch):
    monkeypatch.setattr(planning, "FEW", 20)
    story = Story(desk.site)

    def fill(region, first, count):
        ids = {"on_behalf_of": "ann", "related_ids": ["shared"]}
        facts = {"order": {"region": region}}
        orders = ({"order_id": f"{region}{n}", "amount": 1} for n in range(first, first + count))
        desk.in_one_batch(*(desk.proposal("refund_order", o, facts=facts, **ids) for o in orders))
        if not desk.service.database.is_sqlite:
            with desk.service.database.connect() as connection:
                connection.exec_driver_sql("ANALYZE")

    def costs():
        found = {}
        for number, (name, query, wanted) in enumerate(reads):
            story.operator = desk.caller(f"user:{name}")
            found[number, query.__name__] = int(work_done(story, query, wanted))
        return found

    reads = [
        ("eve", queries.list_queue, QueueFilter()),
        ("eve", lambda reader, _: count_queues(reader), None),
        ("hugo", queries.list_queue, QueueFilter(label="region:east")),
        ("eve", traces.trace, EventFilter(business_id="shared")),
        ("edith", traces.trace, EventFilter(on_behalf_of="ann")),
        ("edith", traces.trace, EventFilter(business_id="east1")),
        ("edith", queries.list_events, EventFilter()),
        ("eve", queries.list_actions, ActionFilter(order="desc")),
        ("edith", stats, StatsFilter()),
    ]
    fill("east", 0, 10)
    fill("north", 0, 500)
    before = costs()
    fill("north", 500, 1000)

    grown = {
        read: (before[read], cost)
        for read, cost in costs().items()
        if cost > before[read] * 1.2 + 20
    }
    assert grown == {}
