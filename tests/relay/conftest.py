import asyncio
import threading
import uuid
from contextlib import suppress

import pytest

from approvals import commands
from authz.tokens import Caller
from foureyes.relay import runner
from foureyes.service.actions.lifecycle import Act, Propose
from foureyes.service.actions.notes import RecordNotes
from foureyes.service.delivery import followers
from foureyes.service.delivery.webhooks import WebhookInput, create_webhook
from foureyes.service.inputs import Note, Proposal
from tests.support.kafka import Kafka
from tests.support.receiver import Receiver
from tests.support.site import wait_until


@pytest.fixture
def new_receiver():
    made = []
    yield lambda: made.append(Receiver()) or made[-1]
    for each in made:
        each.down()


@pytest.fixture
def receiver(new_receiver):
    return new_receiver()


@pytest.fixture
def kafka(not_quick):
    broker = Kafka()
    yield broker
    broker.close()


@pytest.fixture
def mock_kafka(not_quick):
    """For tests that take the broker down, which they cannot do to someone's real one."""
    broker = Kafka(real="")
    yield broker
    broker.close()


class Desk:
    """An installation whose relay runs in this process, on the clock that a test can move."""

    def __init__(self, site, monkeypatch):
        self.site, self.service, self.clock = site, site.service, site.clock
        self._monkeypatch, self._stops = monkeypatch, []
        monkeypatch.setattr(runner, "TICK_SECONDS", 0.02)
        monkeypatch.setattr(runner, "QUIET_SECONDS", 0.05)
        site.apply()

    def start(self, **environment):
        for name, value in environment.items():
            self._monkeypatch.setenv(name, value)
        loop = asyncio.new_event_loop()
        task = loop.create_task(self._run())
        thread = threading.Thread(target=loop.run_until_complete, args=(task,))
        thread.start()
        self._stops.append((loop, task, thread))

    async def _run(self):
        with suppress(asyncio.CancelledError):
            async with asyncio.TaskGroup() as group:
                group.create_task(self.service.feed.run())
                group.create_task(runner.relay_forever(self.service))

    def stop(self):
        while self._stops:
            loop, task, thread = self._stops.pop()
            loop.call_soon_threadsafe(task.cancel)
            thread.join()
            loop.close()
            task.result()

    def run(self, principal, command, tenant=None):
        caller = Caller(tenant or self.site.tenant, principal)
        site = self.site.for_tenant(caller.tenant)
        return self.service.write(self.service.authenticate(site.token(principal)), command(caller))

    def propose(self, tool="unlock_account", arguments=None, tenant=None, **fields):
        fresh = {"request_id": uuid.uuid4().hex, "idempotency_key": uuid.uuid4().hex}
        arguments = arguments or {"account": uuid.uuid4().hex}
        proposal = Proposal(tool=tool, arguments=arguments, **fresh | fields)
        return self.run("agent:bot", lambda bot: Propose(bot, proposal), tenant)[0]

    def vote(self, action, decision="approve", voter="user:sam"):
        return self.run(voter, lambda who: Act(action["id"], commands.Vote(who, decision, 1)))

    def cancel(self, action):
        return self.run("agent:bot", lambda bot: Act(action["id"], commands.Cancel(bot, None)))

    def note(self, count=1, requests=1):
        """Records `count` steps, and gives their seqs."""
        notes = [
            Note(id=uuid.uuid4().hex, type="step", request_id=f"r{number % requests}")
            for number in range(count)
        ]
        self.site.write(RecordNotes("agent:bot", notes))
        return list(range(self.size - count, self.size))

    def subscribe(self, url, *types):
        wanted, secret = WebhookInput(url=url, types=[*types]), self.service.token_secret
        return self.site.write(lambda t: create_webhook(t, secret, wanted, []))

    @property
    def size(self):
        return self.service.tenants()[self.site.tenant]

    def ask(self, query, *arguments):
        with self.service.read(self.site.operator) as reader:
            return query(reader, *arguments)

    def followers(self):
        return self.ask(followers.list_followers)

    def caught_up(self, count=1):
        """Wait until `count` followers have read the whole log."""
        wait_until(lambda: [each["lag"] for each in self.followers()].count(0) >= count, 60)

    def soon(self, condition, seconds=20):
        """Wait for `condition`, with the clock moving `seconds` at a time past pauses."""

        def check():
            if (value := condition()) or any(
                e.cursor.holder for e in followers.survey(self.service)
            ):
                return value
            return self.clock.skip(seconds=seconds)

        return wait_until(check, 60)


@pytest.fixture
def desk(site, monkeypatch):
    desk = Desk(site, monkeypatch)
    yield desk
    desk.stop()


@pytest.fixture
def sqlite_desk(new_site, monkeypatch):
    desk = Desk(new_site("sqlite"), monkeypatch)
    yield desk
    desk.stop()
    desk.site.close()
