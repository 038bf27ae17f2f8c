"""The settings of the relay itself, and of messages to reviewers."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field
from pydantic_settings import NoDecode

from foureyes.relay.destinations import Destination, read_destinations
from foureyes.service.delivery.webhooks import WebhookSettings
from foureyes.service.terms import parse_duration

_FOR_TENANT = re.compile(r"(\*|[a-z0-9][a-z0-9_-]*)=(.+)")


def _duration(value: object) -> object:
    return parse_duration(value) if isinstance(value, str) else value


def _duration_or_off(value: object) -> object:
    return None if value == "off" else _duration(value)


def _split(value: object) -> object:
    # Not at commas, which a list of email addresses has.
    return value.split() if isinstance(value, str) else value


Duration = Annotated[timedelta, BeforeValidator(_duration)]
Urls = Annotated[list[str], NoDecode, BeforeValidator(_split)]


class RelaySettings(WebhookSettings):
    relay_in_server: bool = True
    relay_lease: Annotated[Duration, Field(ge=timedelta(seconds=1))] = timedelta(seconds=15)
    channels: Path | None = None
    notify_urls: Urls = Field([], repr=False)
    notify_digest: Duration = timedelta(seconds=10)
    notify_remind_before: Annotated[timedelta | None, BeforeValidator(_duration_or_off)] = (
        timedelta(hours=1)
    )
    escalate_urls: Urls = Field([], repr=False)
    escalate_after: Duration = timedelta(hours=4)

    @property
    def destinations(self) -> list[Destination]:
        found = read_destinations(self.channels.expanduser()) if self.channels else []
        for is_escalation, entries in ((False, self.notify_urls), (True, self.escalate_urls)):
            for entry in entries:
                match = _FOR_TENANT.fullmatch(entry)
                tenant, url = match.groups() if match else ("default", entry)
                found.append(Destination(url=url, tenant=tenant, escalation=is_escalation))
        return found
