"""What a process does with its threads when a tenant is slow or locked."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from foureyes.engine import writer
from foureyes.errors import Unavailable
from foureyes.service.service import MAX_READS, operator
from ledger.database import Locked


def test_one_tenants_slow_reads_leave_room_for_another(sqlite_site):
    service, done = sqlite_site.service, threading.Event()

    async def scenario():
        slow = [service.query(operator("busy"), lambda _: done.wait(60)) for _ in range(MAX_READS)]
        stuck = asyncio.gather(*slow)
        await asyncio.sleep(0)
        await service.query(operator("quiet"), lambda _: done.set())
        return await stuck

    assert all(asyncio.run(scenario()))


def test_one_tenants_waiters_leave_room_for_another(sqlite_site, monkeypatch):
    monkeypatch.setattr("foureyes.service.feed.MAX_WAITERS_PER_TENANT", 1)
    feed, busy = sqlite_site.service.feed, operator("busy")

    async def scenario():
        with feed.watching(busy, "a"), feed.watching(operator("quiet"), "b"):
            with pytest.raises(Unavailable), feed.watching(busy, "c"):
                pass
            assert feed.waiting == 2
        with feed.watching(busy, "c"):
            assert feed.waiting == 1

    asyncio.run(scenario())


@pytest.fixture
def impatient(monkeypatch):
    for name in ("LOCK_WAIT_SECONDS", "MAX_COMMIT_SECONDS", "WATCH_SECONDS"):
        monkeypatch.setattr(writer, name, 0.02)


def test_a_write_that_never_gets_the_lock_is_given_up(impatient):
    def commit(_jobs, _latecomers):
        raise Locked

    with ThreadPoolExecutor() as threads, pytest.raises(Unavailable):
        writer.Writer(SimpleNamespace(commit=commit), threads).write("job")


def test_while_a_commit_hangs_all_are_answered_and_those_behind_it_never_run(impatient):
    began, disk, committed = threading.Event(), threading.Event(), []

    def commit(jobs, _latecomers):
        began.set()
        disk.wait(60)
        committed.extend(jobs)
        return jobs

    async def scenario(queue):
        first = queue.submit("first", 0)
        await asyncio.to_thread(began.wait, 60)
        answers = await asyncio.gather(first, queue.submit("second", 0), return_exceptions=True)
        disk.set()
        return answers

    with ThreadPoolExecutor() as threads:
        answers = asyncio.run(scenario(writer.Writer(SimpleNamespace(commit=commit), threads)))

    assert [type(each) for each in answers] == [Unavailable, Unavailable]
    assert committed == ["first"]
