"""Audit queries: each filter's meaning, stable cursors, and no scan for a rare value."""

import itertools
import random
from functools import partial

import pytest

from foureyes.service.actions import queries
from foureyes.service.actions.lifecycle import Propose
from foureyes.service.inputs import Proposal
from projections import planning, search
from projections.filters import ActionFilter, EventFilter
from projections.requests import REQUESTS
from projections.workspace import Workspace
from tests.support.site import POLICY
from tests.support.story import Story

COMMON_ACTIONS = 2000


@pytest.fixture(scope="module")
def varied(quiet_site, dialect):
    story, chance = Story(quiet_site(dialect).for_tenant("varied")), random.Random(5)
    story.site.apply()
    waiting = []
    for number in range(60):
        if number == 30:
            story.site.apply(POLICY + "# again")
        action = story.propose(
            chance.choice(["get_order", "refund_order", "refund_order", "unlock_account"]),
            {"order_id": f"o{number % 9}", "amount": chance.choice([1, 600]) + number},
            f"r{number % 11}",
            chance.choice(["agent:bot", "agent:other"]),
            on_behalf_of=chance.choice(["ann", "bob", None]),
        )
        waiting += [action] * (action["status"] == "pending")
        if waiting and chance.random() < 0.5:
            voter, verdict = chance.choice(["mei", "omar"]), chance.choice(["approve", "reject"])
            story.vote(f"user:{voter}", waiting.pop(chance.randrange(len(waiting))), verdict)
    return story


def listed(story, ask, kind, caller=None, limit=1000, **filters):
    found, cursor = [], None
    with story.service.read(caller or story.operator) as reader:
        while True:
            page = ask(reader, kind(**filters, limit=limit, cursor=cursor))
            found += page["items"]
            if (cursor := page["next_cursor"]) is None:
                return found


def of_action(action):
    names = ("request_id", "business_id", "agent", "on_behalf_of", "tool", "risk", "status")
    return {
        **{name: [action[name]] for name in (*names, "policy_version")},
        "action_id": [action["id"]],
        "actor": [action["proposed_by"]],
        "approver": [vote["voter"] for vote in action["votes"]],
        "rule": [reason["name"] or reason["code"] for reason in action["reasons"]],
    }


def matches(facets, time, filters):
    bounds = {"since": lambda at: time >= at, "until": lambda at: time < at}
    return all(
        bounds[name](value) if name in bounds else value in facets.get(name, ())
        for name, value in filters.items()
    )


@pytest.mark.parametrize("few", [3, planning.FEW])
def test_filters_alone_and_in_pairs_give_exactly_what_matches(varied, monkeypatch, few):
    monkeypatch.setattr(planning, "FEW", few)
    monkeypatch.setattr(search, "FEW", few)
    actions, events = listed(varied, queries.list_actions, ActionFilter), varied.events()
    facets = {action["id"]: of_action(action) for action in actions}
    singles = [
        *({"request_id": "r3"}, {"business_id": "o4"}, {"agent": "bot"}, {"on_behalf_of": "ann"}),
        *({"tool": "refund_order"}, {"risk": "high"}, {"status": "rejected"}, {"rule": "large"}),
        *({"policy_version": 1}, {"approver": "user:mei"}, {"actor": "agent:other"}),
        *({"since": events[40]["time"]}, {"until": events[70]["time"]}),
        {"action_id": next(each["id"] for each in actions if each["votes"])},
    ]
    pairs = [one | other for one, other in itertools.combinations(singles, 2)]

    for number, filters in enumerate(singles + pairs[few % 2 :: 2]):
        right_actions = [a for a in actions if matches(facets[a["id"]], a["created_at"], filters)]
        right_events = [
            each
            for each in events
            if matches(
                facets.get(each["action_id"], {}) | {"actor": [each["actor"]]},
                each["time"],
                filters,
            )
        ]
        assert right_actions or filters not in singles
        step, paging = (-1, {"order": "desc", "limit": 9}) if number % 2 else (1, {"limit": 9})
        for ask, kind, right in (
            (queries.list_actions, ActionFilter, right_actions),
            (queries.list_events, EventFilter, right_events),
        ):
            assert listed(varied, ask, kind, **paging, **filters) == right[::step], filters


def test_a_filter_shows_an_agent_only_its_own(varied):
    bot = varied.caller("agent:bot")

    for ask, kind in ((queries.list_actions, ActionFilter), (queries.list_events, EventFilter)):
        own = listed(varied, ask, kind, agent="bot", approver="mei")
        assert listed(varied, ask, kind, bot, approver="mei") == own != []
        assert listed(varied, ask, kind, bot, agent="other") == []


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_new_actions_shift_no_cursor(story, order):
    before = [each["id"] for each in listed(story, queries.list_actions, ActionFilter, order=order)]
    first = story.ask(queries.list_actions, ActionFilter(limit=2, order=order))

    new = story.run("add_tag", {})
    rest = story.ask(queries.list_actions, ActionFilter(cursor=first["next_cursor"], order=order))

    seen = [each["id"] for each in first["items"] + rest["items"]]
    assert seen == before + [new["id"]] * (order == "asc")


def work_done(story, ask, wanted):
    """Steps of SQLite's machine in tens, or rows and index entries that PostgreSQL read."""
    with story.service.read(story.operator, snapshot=True) as reader:
        connection, steps = reader.connection, itertools.count()
        if story.service.database.is_sqlite:
            sqlite = connection.connection.driver_connection
            sqlite.set_progress_handler(lambda: next(steps) < 0, 10)
            ask(reader, wanted)
            sqlite.set_progress_handler(None, 0)
            return next(steps)
        read = "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE oid > 16383"
        connection.exec_driver_sql("SET LOCAL plan_cache_mode = force_generic_plan")
        for _ in range(7):  # By then each statement is prepared.
            before = connection.exec_driver_sql(read).scalar()
            ask(reader, wanted)
        return connection.exec_driver_sql(read).scalar() - before


def test_a_rare_value_is_found_without_reading_the_log(story, monkeypatch):
    monkeypatch.setattr(planning, "FEW", 20)
    bot = story.caller("agent:bot")
    common = {"tool": "add_tag", "on_behalf_of": "all", "business_id": "B", "request_id": "big"}

    def fill(transaction):
        for number in range(COMMON_ACTIONS):
            proposal = Proposal(arguments={"n": number}, idempotency_key=str(number), **common)
            Propose(bot, proposal)(transaction)

    story.service.write(bot, fill)
    story.site.apply(POLICY + "# again")
    last = story.propose("unlock_account", {}, agent="agent:other", on_behalf_of="one")
    story.vote("user:sam", last, "reject")
    if not story.service.database.is_sqlite:
        with story.service.database.connect() as connection:
            connection.exec_driver_sql("ANALYZE")
    rare = [
        *({"risk": "high"}, {"status": "rejected"}, {"policy_version": 2}, {"approver": "sam"}),
        *({"agent": "other"}, {"on_behalf_of": "one"}, {"tool": "unlock_account"}),
        *({"rule": "large"}, {"business_id": "A1"}, {"request_id": "r2"}, {"actor": "user:sam"}),
        *({"action_id": last["id"]}, {"since": last["created_at"]}),
    ]
    everything = work_done(story, queries.list_events, EventFilter(limit=1000))

    for filters, beside in itertools.product(rare, [{}, {"agent": "bot", "business_id": "B"}]):
        for ask, kind in ((queries.list_actions, ActionFilter), (queries.list_events, EventFilter)):
            assert work_done(story, ask, kind(**beside | filters)) < everything / 4, (filters, kind)


def test_the_events_of_an_approver_are_found_without_reading_those_between(story, monkeypatch):
    monkeypatch.setattr(search, "FEW", 2)
    bot = story.caller("agent:bot")

    def fill(transaction, batch):
        for key in (f"{batch}.{number}" for number in range(500)):
            call = Proposal(tool="get_order", arguments={}, request_id=key, idempotency_key=key)
            Propose(bot, call)(transaction)

    for batch in range(4):
        story.vote("user:sam", story.propose("unlock_account", {"n": batch}, f"u{batch}"))
        story.service.write(bot, partial(fill, batch=batch))

    everything = work_done(story, queries.list_events, EventFilter(limit=1000))
    assert work_done(story, queries.list_events, EventFilter(approver="sam")) < everything / 4


def test_a_vote_or_rule_that_an_edit_dropped_still_finds_every_event(story):
    action = story.propose("refund_order", {"order_id": "E1", "amount": 900}, "edited")
    story.vote("user:mei", action)
    story.vote("user:omar", action, arguments={"order_id": "E1", "amount": 5})

    def found(**filters):
        return listed(story, queries.list_events, EventFilter, request_id="edited", **filters)

    assert found()[-1]["type"] != "action.proposed"
    assert found(approver="mei") == found(approver="omar") == found(rule="large") == found()


@pytest.mark.parametrize("name", ["Zoë", "\ufdfa" * 256])
def test_an_end_user_is_found_in_any_spelling(story, name):
    spellings = [name, name.upper()]
    for number, spelling in enumerate(spellings):
        story.propose("get_order", {}, f"s{number}", on_behalf_of=spelling)

    for ask, kind in ((queries.list_actions, ActionFilter), (queries.list_events, EventFilter)):
        found = listed(story, ask, kind, on_behalf_of=name.lower())
        assert [each["on_behalf_of"] for each in found] == spellings


@pytest.mark.parametrize("analysed", [False, True])
def test_what_a_write_loads_costs_the_same_however_long_the_log(site, analysed):
    """PostgreSQL keeps the plans that it made while the tables were small."""
    story = Story(site).tell()
    bot = story.caller("agent:bot")

    def load(reader, _):
        workspace = Workspace(reader.connection, reader.log)
        workspace.want_action(story.refund["id"])
        workspace.want(REQUESTS, "r1")
        workspace.want_calls(workspace.fingerprints([seq])[seq][:16] for seq in [6])
        workspace.want_spent("key", 1)
        workspace.load()

    def fill(transaction):
        for number in range(COMMON_ACTIONS):
            ids = dict.fromkeys(["idempotency_key", "request_id"], str(number))
            Propose(bot, Proposal(tool="add_tag", arguments={"n": number}, **ids))(transaction)

    if analysed and not story.service.database.is_sqlite:
        with story.service.database.connect() as connection:
            connection.exec_driver_sql("ANALYZE")
    before = work_done(story, load, None)
    story.service.write(bot, fill)

    assert work_done(story, load, None) <= before + 10
