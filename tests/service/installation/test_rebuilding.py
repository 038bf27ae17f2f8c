"""A replay of many pages, whose cache is emptied on the way."""

import random

import pytest

from foureyes.service.actions.notes import RecordNotes
from foureyes.service.audit.verification import verify_database
from foureyes.service.inputs import Note
from foureyes.service.installation.rebuild import rebuild
from ledger import bulk, log
from projections import comparison, replay
from tests.support.desk import derived_tables
from tests.support.site import POLICY

LIMIT = "limits: [{name: cap, tools: [%s], per: user, window: 1h, max: 9, then: review}]"


@pytest.fixture
def busy(desk, monkeypatch):
    """Actions that stay open across pages, and meters that start among them."""
    monkeypatch.setattr(log, "PAGE_EVENTS", 7)
    monkeypatch.setattr(comparison, "PAGE_EVENTS", 5)
    monkeypatch.setattr(replay, "MAX_CACHED", 12)
    chance, actions = random.Random(1), []
    for number in range(60):
        tool = chance.choice(["add_tag", "refund_order", "close_account"])
        if number % 12 == 11:
            desk.site.apply(f"{POLICY}{LIMIT % tool}\n# {number}")
        about = {"request_id": f"r{number % 3}", "on_behalf_of": chance.choice(["raj", "Raj"])}
        arguments = {"order_id": f"A{number}", "amount": chance.choice([5, 900])}
        actions.append(desk.propose(tool, arguments, **about))
        note = Note(id=f"n{number}", type=chance.choice(["intent", "step"]), **about)
        desk.run("agent:bot", RecordNotes("agent:bot", [note]))
        earlier = chance.choice(actions)
        for voter in chance.sample(["user:mei", "user:omar"], chance.randint(0, 2)):
            desk.vote(earlier, voter)
        if (claimed := desk.claim(earlier)).get("execute"):
            desk.report(claimed, chance.choice(["succeeded", "succeeded", "failed"]))
    return desk.site


def test_it_equals_the_live_tables(busy):
    live = derived_tables(busy)
    assert live["spends"]
    assert {kind for _, kind, _, _ in live["links"]} == {"id", "approver", "rule"}

    assert verify_database(busy.service, busy.operator)["ok"]
    assert rebuild(busy.service, busy.tenant) > 200
    assert derived_tables(busy) == live


def test_an_interrupt_or_a_failed_write_changes_nothing(busy, monkeypatch):
    live, write = derived_tables(busy), bulk.write

    def interrupt(done, _total):
        if done > 100:
            raise KeyboardInterrupt

    def fail_from_now_on(done, total):
        if done > total // 2:
            monkeypatch.setattr(bulk, "write", lambda *_: 1 / 0)

    with pytest.raises(KeyboardInterrupt):
        rebuild(busy.service, busy.tenant, interrupt)
    with pytest.raises(ZeroDivisionError):
        rebuild(busy.service, busy.tenant, fail_from_now_on)
    monkeypatch.setattr(bulk, "write", write)

    assert derived_tables(busy) == live
