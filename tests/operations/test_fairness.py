"""What a process does with its threads when a tenant is slow or locked."""

import asyncio
import threading
from types import SimpleNamespace

import pytest

from authz.errors import Unavailable
from foureyes.service.service import MAX_READS, operator
from ledger import writer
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


def stages(commit):
    async def prepare(jobs, _size_bytes):
        return lambda: asyncio.to_thread(commit, jobs)

    return SimpleNamespace(overlaps=False, prepare=prepare)


@pytest.fixture
def impatient(monkeypatch):
    for name in ("LOCK_WAIT_SECONDS", "MAX_COMMIT_SECONDS", "WATCH_SECONDS"):
        monkeypatch.setattr(writer, name, 0.02)


def test_a_write_that_never_gets_the_lock_is_given_up(impatient):
    def commit(_jobs):
        raise Locked

    async def scenario():
        queue = writer.Writer(stages(commit), TimeoutError)
        with pytest.raises(TimeoutError):
            await queue.submit("job")
        await queue.finish()

    asyncio.run(scenario())


def test_while_a_commit_hangs_all_are_answered_and_those_behind_it_never_run(impatient):
    disk, committed = threading.Event(), []

    def commit(jobs):
        disk.wait(60)
        committed.extend(jobs)
        return jobs

    async def scenario():
        queue = writer.Writer(stages(commit), TimeoutError)
        first = queue.submit("first")
        await asyncio.sleep(0)
        answers = await asyncio.gather(first, queue.submit("second"), return_exceptions=True)
        disk.set()
        await queue.finish()
        return answers

    answers = asyncio.run(scenario())

    assert [type(each) for each in answers] == [TimeoutError, TimeoutError]
    assert committed == ["first"]
