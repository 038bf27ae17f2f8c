"""Which followers the settings and subscriptions call for.

The libraries behind them are slow to import, so each is imported only if it is used.
"""

import asyncio
from collections.abc import Iterable, Iterator
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from foureyes.relay.cards.dealer import Dealer
from foureyes.relay.channels import ChatChannel, open_channels
from foureyes.relay.findings import FindingsMessenger
from foureyes.relay.follower import Follower, Store
from foureyes.relay.kafka_settings import KafkaSettings
from foureyes.relay.messages import Messenger
from foureyes.relay.settings import RelaySettings
from foureyes.service.delivery.urls import parse_prefixes
from foureyes.service.delivery.webhooks import Subscription
from foureyes.service.service import Service

if TYPE_CHECKING:
    from foureyes.relay.kafka_in import KafkaIn
    from foureyes.relay.kafka_out import Outlet
    from foureyes.relay.posting import Poster


class Plan:
    """The followers and their shared clients. Making one only checks the settings."""

    def __init__(self, service: Service) -> None:
        self.store = Store(service)
        self.settings, self._kafka = RelaySettings.load(), KafkaSettings.load()
        parse_prefixes(self.settings.webhook_prefixes, "FOUREYES_WEBHOOK_PREFIXES")
        prefixes = parse_prefixes(service.settings.callback_prefixes, "FOUREYES_CALLBACK_PREFIXES")
        self._callback_origins = {each.origin for each in prefixes}
        self.channels = open_channels(service, self.settings)
        self._consumers: list[KafkaIn] = []

    def start_consumers(self) -> None:
        for binding in self._kafka.bindings:
            from foureyes.relay.kafka_in import KafkaIn

            self._consumers.append(KafkaIn(self.store.service, self._kafka, binding))
            self._consumers[-1].start()

    def followers(
        self, tenants: Iterable[str], subscriptions: Iterable[Subscription]
    ) -> Iterator[Follower]:
        for subscription in subscriptions:
            from foureyes.relay.webhooks import WebhookCourier

            prefixes = self.settings.webhook_prefixes
            yield WebhookCourier(self.store, self._poster, subscription, prefixes)
        for tenant in tenants:
            yield from self._of_tenant(tenant)

    async def close(self) -> None:
        for consumer in self._consumers:
            consumer.close()
        for channel in self.channels:
            channel.close()
        if "_outlet" in vars(self):
            self._outlet.close()
        if "_poster" in vars(self):
            await self._poster.close()
        self.store.close()
        for consumer in self._consumers:
            # Long enough to leave the group, so that another server takes over at once.
            await asyncio.to_thread(consumer.join, 2)

    def _of_tenant(self, tenant: str) -> Iterator[Follower]:
        if self._kafka.brokers and self._kafka.out:
            from foureyes.relay.kafka_out import KafkaOut

            yield KafkaOut(self.store, tenant, self._outlet)
        for origin in self._callback_origins:
            from foureyes.relay.callbacks import CallbackCourier

            yield CallbackCourier(self.store, self._poster, tenant, origin)
        for channel in filter(lambda each: each.serves(tenant), self.channels):
            if channel.destination.findings:
                yield FindingsMessenger(self.store, tenant, channel, self.settings)
                continue
            yield Messenger(self.store, tenant, channel, self.settings)
            if isinstance(channel, ChatChannel):
                delay = (
                    self.settings.escalate_after if channel.destination.escalation else timedelta()
                )
                yield Dealer(self.store, tenant, channel, delay)

    @cached_property
    def _poster(self) -> "Poster":
        from foureyes.relay.posting import Poster

        return Poster()

    @cached_property
    def _outlet(self) -> "Outlet":
        from foureyes.relay.kafka_out import Outlet

        return Outlet(self._kafka)
