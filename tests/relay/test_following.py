"""What all followers share: turns, fencing, and taking over from a server that is gone."""

import os
import signal
import subprocess
import sys
import time
from datetime import timedelta

import pytest
from sqlalchemy import event

from foureyes.service.actions.notes import RecordNotes
from foureyes.service.delivery import followers, following
from foureyes.service.delivery.deliveries import Delivery
from foureyes.service.delivery.following import Progress
from foureyes.service.inputs import Note
from tests.support.site import wait_until

LEASE = timedelta(minutes=1)


def seqs(receiver):
    return sorted(each.data["seq"] for each in receiver.accepted)


def test_one_process_has_the_turn_and_a_late_one_saves_nothing(desk):
    service = desk.service
    desk.ask(following.begin, "f", 0)
    first = following.take(service, "default", "f", LEASE)
    desk.clock.skip(seconds=40)
    assert following.renew(service, first, LEASE)
    desk.clock.skip(seconds=40)
    assert following.take(service, "default", "f", LEASE) is None

    desk.clock.skip(seconds=40)
    second = following.take(service, "default", "f", LEASE)

    assert not following.renew(service, first, LEASE)
    assert not following.save(service, first, Progress(9, owed=[Delivery("default", "f", 0)]))
    assert following.save(service, second, Progress(1))
    [standing] = following.survey(service)
    assert (standing.cursor.position, standing.next_due) == (1, None)


def test_a_turn_under_way_does_not_undo_a_replay(desk):
    desk.note(5)
    desk.ask(following.begin, "kafka", 4)
    taken = following.take(desk.service, "default", "kafka", LEASE)

    desk.ask(followers.replay, "kafka", 1)

    assert not following.save(desk.service, taken, Progress(6))
    assert followers.follower_lags(desk.service) == {("default", "kafka"): 5}


def test_a_transaction_that_idles_and_rolls_back_is_no_gap_and_no_stall(desk, receiver):
    desk.subscribe(receiver.url, "step")
    before = desk.note(3)

    def doomed(transaction):
        RecordNotes("agent:bot", [Note(id="x", type="step", request_id="undone")])(transaction)
        stretch = desk.ask(following.read_on, before[0], 100)
        assert (len(stretch.leaves), stretch.end) == (3, before[-1] + 1)
        desk.start()
        # SQLite has one write lock, so there a cursor can be read but not moved meanwhile.
        if desk.site.database_url:
            desk.caught_up()
        raise InterruptedError

    with pytest.raises(InterruptedError):
        desk.site.write(doomed)
    after = desk.note(3)
    desk.caught_up()

    assert seqs(receiver) == before + after
    assert {each.data["request_id"] for each in receiver.accepted} == {"r0"}


def test_a_slow_turn_keeps_its_lease(sqlite_desk, receiver):
    desk = sqlite_desk
    desk.subscribe(receiver.url, "step")
    receiver.open.clear()
    written = desk.note()
    desk.start(FOUREYES_RELAY_LEASE="3s")
    assert receiver.arrived.wait(30)
    [taken] = following.survey(desk.service)

    wait_until(
        lambda: following.survey(desk.service)[0].cursor.held_until > taken.cursor.held_until
    )
    receiver.open.set()
    desk.caught_up()

    assert seqs(receiver) == written


def test_workers_that_run_together_send_each_event_once(desk, receiver, kafka):
    topic = kafka.create_topic()
    desk.subscribe(receiver.url, "step")
    desk.site.serve("--workers", "2", **kafka.environment(topic))
    desk.start(**kafka.environment(topic))

    written = []
    for _ in range(8):
        written += desk.note(10, requests=4)
        desk.caught_up(2)

    assert seqs(receiver) == written
    assert len([each for each in kafka.read(topic) if b'"seq"' in each.value()]) == desk.size


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "freezes"])
def test_another_takes_over_from_a_relay_that(desk, receiver, fate):
    desk.subscribe(receiver.url, "step")
    receiver.open.clear()
    written = desk.note(5)
    command = [sys.executable, "-m", "foureyes", "relay", "run"]
    with subprocess.Popen(command, env=desk.site.environment(FOUREYES_RELAY_LEASE="5m")) as first:
        try:
            assert receiver.arrived.wait(60)
            os.kill(first.pid, fate)
            receiver.open.set()
            written += desk.note(5)

            desk.clock.skip(minutes=6)
            desk.start()
            desk.caught_up()
            assert sorted(set(seqs(receiver))) == written

            first.send_signal(signal.SIGCONT)
            first.terminate()
            assert first.wait(30) == (0 if fate == signal.SIGSTOP else -signal.SIGKILL)
            assert desk.followers()[0]["lag"] == 0
        finally:
            first.kill()


def test_with_nothing_configured_nothing_is_read_or_written(sqlite_desk):
    desk, statements = sqlite_desk, []
    event.listen(
        desk.service.database.engine, "before_cursor_execute", lambda *a: statements.append(a[2])
    )
    desk.start()
    wait_until(lambda: any("webhooks" in each for each in statements))
    statements.clear()

    time.sleep(0.3)

    assert [each for each in statements if "FROM heads" not in each] == []


def test_with_nothing_configured_no_client_library_is_imported(sqlite_desk):
    program = """if True:
        import sys
        from foureyes.relay.plan import Plan
        from foureyes.service.service import Service, Settings
        plan = Plan(Service(Settings.load()))
        plan.start_consumers()
        print(list(plan.followers(["t"], [])), {"kafka", "apprise", "httpx2"} & {*sys.modules})
    """
    environment = sqlite_desk.site.environment()

    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)

    assert printed == "[] set()\n"
