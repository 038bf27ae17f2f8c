import pytest
from sqlalchemy import delete, exc, text, update

from foureyes.service.installation.rebuild import rebuild
from ledger.schema import events
from projections.control import IN_FORCE
from projections.events import HoldLifted
from projections.schema import summaries
from tests.support.desk import codes


def size(desk):
    return desk.service.tenants()[desk.site.tenant]


def test_a_command_that_crashes_fails_alone_and_leaves_nothing(desk):
    def crash(transaction):
        transaction.record(HoldLifted("half done"))
        raise ZeroDivisionError

    good = [desk.proposal("add_tag", {"n": n}) for n in range(4)]
    before = size(desk)

    outcomes = desk.in_one_batch(*good[:3], crash, good[3])

    assert isinstance(outcomes.pop(3), ZeroDivisionError)
    assert [(codes(action), created) for action, created in outcomes] == [(["approved"], True)] * 4
    assert size(desk) == before + 4


def test_a_repeat_within_one_batch_is_one_action(desk):
    call = {"request_id": "r", "idempotency_key": "k", "claim": True}

    first, second = desk.in_one_batch(*(desk.proposal("add_tag", {}, **call) for _ in range(2)))

    assert [(action["execute"], new) for action, new in (first, second)] == [
        (True, True),
        (False, False),
    ]


def test_the_database_refuses_to_change_events(desk):
    changes = [update(events).values(actor="user:mallory"), delete(events)]
    if not desk.service.database.is_sqlite:
        changes.append(text("TRUNCATE events"))

    for change in changes:
        refused = pytest.raises(exc.DBAPIError, match="append-only")
        with desk.service.database.engine.connect() as connection, refused:
            connection.execute(change)


def test_a_rebuild_mends_the_tables_and_what_a_writer_had_cached(desk):
    hold = desk.hold()
    with desk.service.database.connect() as connection:
        mine = (summaries.c.tenant == desk.site.tenant) & (summaries.c.key == IN_FORCE.prefix)
        connection.execute(delete(summaries).where(mine))
    desk.service._writer(desk.site.tenant).committer._kept = None
    assert codes(desk.propose("add_tag", {})) == ["denied", "unknown_tool"]

    rebuild(desk.service, desk.site.tenant)

    assert codes(desk.propose("add_tag", {})) == ["denied", "hold"]
    assert desk.holds() == [hold]
