"""All that the relay would send to one person: cards with details, and digests of links."""

import asyncio
import json
from contextlib import closing
from datetime import timedelta
from unittest import mock

from foureyes.relay.follower import follow
from foureyes.relay.plan import Plan
from foureyes.service.delivery import followers, following
from tests.support.chat import Slack
from tests.support.receiver import Receiver


def messages_to(site, name):
    """The body of each request to a service, about the actions that wait now."""
    receiver, file = Receiver(), site.home / f"channels-{site.tenant}.yaml"
    whose = {"tenant": site.tenant, "person": f"user:{name}"}
    places = {"slack": "U0ANY", "details": True}, {"url": receiver.url.replace("http", "json")}
    file.write_text(json.dumps({"channels": [whose | each for each in places]}))
    settings = {"FOUREYES_CHANNELS": str(file), "FOUREYES_NOTIFY_DIGEST": "1s"}
    with (
        closing(Slack()) as slack,
        mock.patch.dict("os.environ", settings | slack.environment),
        mock.patch.object(site.service.settings, "public_url", "https://foureyes.example"),
        mock.patch.object(site.clock, "offset", site.clock.offset),
    ):
        asyncio.run(_deliver(site))
    receiver.down()
    return [*slack.received, *(each.body.decode() for each in receiver.attempts)]


async def _deliver(site):
    plan = Plan(site.service)
    for follower in list(plan.followers([site.tenant], [])):
        with site.service.read(site.operator) as reader:
            following.begin(reader, follower.name, follower.first_position(reader))
        while _has_work(site, follower):
            await follow(follower, timedelta(minutes=1))
            site.clock.skip(seconds=2)
    await plan.close()


def _has_work(site, follower):
    key = follower.tenant, follower.name
    [standing] = [each for each in followers.survey(site.service) if each.cursor[:2] == key]
    assert standing.cursor.error is None
    return follower.has_work(standing, follower.store.now())
