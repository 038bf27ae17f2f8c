"""The places where reviewers are told: an Apprise URL, or a room in Slack or Feishu.

The libraries behind them are slow to import, so each is imported only when it is used.
"""

import asyncio
import logging
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, TypeVar

from foureyes.errors import Invalid
from foureyes.relay.chat.app import ChatApp
from foureyes.relay.chat.settings import ChatService, ChatSettings
from foureyes.relay.destinations import Destination
from foureyes.relay.message import Message, NotSent
from foureyes.relay.settings import RelaySettings
from foureyes.relay.wording import Wording
from foureyes.service.delivery.sealing import derive
from foureyes.service.service import Reader, Service
from foureyes.service.terms import Action

SEND_SECONDS = 30

Result = TypeVar("Result")

# Its messages quote URLs and answers, which hold the services' tokens.
logging.getLogger("apprise").setLevel(logging.CRITICAL)


class Channel(ABC):
    """It has a thread of its own, so that a slow service delays no other."""

    def __init__(self, destination: Destination, service: Service, scheme: str) -> None:
        self.destination, self.audience = destination, destination.audience
        self._site = service.settings.public_url or ""
        purpose = "escalation" if destination.escalation else "review"
        purpose = "findings" if destination.findings else purpose
        digest = derive(service.token_secret, "name", *destination.identity).hex()[:8]
        self.name = f"messages:{purpose}:{scheme}:{digest}"
        self._thread = ThreadPoolExecutor(1, "messages")

    def serves(self, tenant: str) -> bool:
        return self.destination.tenant in ("*", tenant)

    def hears_of(self, reader: Reader, action: Action) -> bool:
        return self.audience.hears_of(reader, action)

    def check(self, reader: Reader) -> None:
        """A channel for every tenant may name a role that only some of them have."""
        if self.destination.tenant != "*":
            self.audience.check(reader)

    def wording(self, tenant: str) -> Wording:
        return Wording(tenant, self._site, self.destination.language, self.destination.zone)

    @abstractmethod
    def send_now(self, message: Message) -> None:
        """Blocks, and raises `NotSent`."""

    async def send(self, message: Message) -> None:
        await self._on_its_thread(self.send_now, message)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _on_its_thread(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.wrap_future(self._thread.submit(function, *arguments))


class AppriseChannel(Channel):
    def __init__(self, destination: Destination, service: Service, url: str) -> None:
        import apprise

        super().__init__(destination, service, url.partition(":")[0])
        asset = apprise.AppriseAsset(
            app_id="foureyes", app_desc="foureyes", image_url_mask="", image_url_logo=""
        )
        self._apprise, self._text = apprise.Apprise(asset=asset), apprise.NotifyFormat.TEXT
        if not self._apprise.add([url]):
            setting = "ESCALATE" if destination.escalation else "NOTIFY"
            raise Invalid(
                "bad_setting",
                f"FOUREYES_{setting}_URLS or FOUREYES_CHANNELS holds a URL that Apprise cannot "
                "use. In the first, write each as URL or TENANT=URL, with spaces between them.",
            )

    def send_now(self, message: Message) -> None:
        body, title = message.body, message.title
        if not self._apprise.notify(body, title, body_format=self._text, timeout=SEND_SECONDS):
            raise NotSent("The service did not take the message. Check its URL and token.")


class ChatChannel(Channel):
    """Besides messages, it has cards, which are a second follower's work."""

    def __init__(self, destination: Destination, service: Service) -> None:
        self.chat_service: ChatService = "slack" if destination.slack else "feishu"
        super().__init__(destination, service, self.chat_service)
        self.cards_name = self.name.replace("messages", "cards", 1)
        self._room, self._settings = (
            destination.slack or destination.feishu or "",
            ChatSettings.load(),
        )
        self._settings.require(self.chat_service)

    @cached_property
    def app(self) -> ChatApp:
        """The first use blocks, for as long as the SDK takes to import."""
        if self.chat_service == "slack":
            from foureyes.relay.chat.slack import Slack

            return Slack(self._settings)
        from foureyes.relay.chat.feishu import Feishu

        return Feishu(self._settings)

    @property
    def pace_seconds(self) -> float:
        return self.app.pace_seconds

    def send_now(self, message: Message) -> None:
        self.app.post(self._room, message, secrets.token_hex(16))

    async def post(self, message: Message, key: str) -> str:
        return await self._on_its_thread(lambda: self.app.post(self._room, message, key))

    async def update(self, posted: str, message: Message) -> None:
        await self._on_its_thread(lambda: self.app.update(posted, message))


def open_channels(service: Service, settings: RelaySettings) -> list[Channel]:
    """Raises `Invalid` for a wrong setting. Nothing is sent."""
    if (destinations := settings.destinations) and not service.settings.public_url:
        raise Invalid(
            "bad_setting",
            "Messages to reviewers hold a link. Set FOUREYES_PUBLIC_URL to the address at "
            "which people reach the dashboard.",
        )
    return [
        AppriseChannel(each, service, each.url) if each.url else ChatChannel(each, service)
        for each in destinations
    ]
