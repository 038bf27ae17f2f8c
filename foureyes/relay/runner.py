"""Running the followers. Every server may: whichever sees work first takes the turn."""

import asyncio
import signal
import time
from contextlib import suppress
from functools import partial

from foureyes.errors import Unavailable
from foureyes.relay.follower import Follower, follow
from foureyes.relay.plan import Plan
from foureyes.relay.settings import RelaySettings
from foureyes.service.delivery import following
from foureyes.service.delivery.cursors import Standing
from foureyes.service.delivery.webhooks import all_subscriptions
from foureyes.service.service import Reader, Service

TICK_SECONDS = 0.2
QUIET_SECONDS = 1


def check_relay_settings(service: Service) -> None:
    """Raises `Invalid`, so that a server with a wrong setting can refuse to start."""
    Plan(service)


async def relay_forever(service: Service) -> None:
    """A server's share of the relay. Runs until cancelled, beside `service.feed.run`."""
    if RelaySettings.load().relay_in_server:
        await run_relay(service)


async def relay_alone(service: Service) -> None:
    """The relay as a process of its own. Runs until SIGTERM or SIGINT."""
    check_relay_settings(service)
    async with asyncio.TaskGroup() as group:
        feed, relay = group.create_task(service.feed.run()), group.create_task(run_relay(service))
        relay.add_done_callback(lambda _: feed.cancel())
        for each in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(each, relay.cancel)


async def run_relay(service: Service) -> None:
    plan = await asyncio.to_thread(Plan, service)
    try:
        plan.start_consumers()
        async with asyncio.TaskGroup() as group:
            await _Scheduler(plan, group).run()
    finally:
        await plan.close()


class _Scheduler:
    def __init__(self, plan: Plan, group: asyncio.TaskGroup) -> None:
        self._plan, self._group = plan, group
        self._running: set[tuple[str, str]] = set()
        self._followers = 0
        self._look_soon = False

    async def run(self) -> None:
        """With no followers, it looks only when a log grows, as when a webhook is created."""
        seen: dict[str, int] = {}
        feed, looked_at = self._plan.store.service.feed, 0.0
        while True:
            # A look costs more with every follower, so with thousands it is taken less often.
            await asyncio.sleep(TICK_SECONDS * min(1 + self._followers // 250, 10))
            if not feed.connected:
                continue
            sizes = dict(feed.sizes)
            news = sizes != seen or self._look_soon
            is_time = time.monotonic() - looked_at >= QUIET_SECONDS
            if (news or is_time) if self._followers else (news and is_time):
                self._look_soon, looked_at = False, time.monotonic()
                with suppress(Unavailable):
                    await self._look(list(sizes))
                    seen = sizes

    async def _look(self, tenants: list[str]) -> None:
        store = self._plan.store
        found = await store.call(self._survey, tenants)
        self._followers, now = len(found), store.now()
        for follower, standing in found:
            key = (follower.tenant, follower.name)
            if standing and 0 < standing.cursor.held_until - now < QUIET_SECONDS * following.SECOND:
                self._look_soon = True  # Its pause ends before the next look would come.
            is_ready = standing is None or (
                standing.cursor.held_until <= now and follower.has_work(standing, now)
            )
            if is_ready and key not in self._running:
                self._running.add(key)
                self._group.create_task(self._follow(follower, is_new=standing is None))

    def _survey(
        self, service: Service, tenants: list[str]
    ) -> list[tuple[Follower, Standing | None]]:
        followers = list(self._plan.followers(tenants, all_subscriptions(service)))
        standings = following.survey(service) if followers else []
        by_name = {(each.cursor.tenant, each.cursor.name): each for each in standings}
        return [(each, by_name.get((each.tenant, each.name))) for each in followers]

    async def _follow(self, follower: Follower, is_new: bool) -> None:
        try:
            with suppress(Unavailable):
                if is_new:
                    await follower.store.read(follower.tenant, partial(_begin, follower))
                await follow(follower, self._plan.settings.relay_lease)
        finally:
            self._running.discard((follower.tenant, follower.name))
            self._look_soon = True


def _begin(follower: Follower, reader: Reader) -> None:
    following.begin(reader, follower.name, follower.first_position(reader))
