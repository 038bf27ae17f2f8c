"""Delivering to one webhook subscription, signed as Standard Webhooks."""

from collections.abc import Sequence
from datetime import datetime

from standardwebhooks import Webhook

from foureyes.relay.courier import Courier, Letter, Setback
from foureyes.relay.follower import Store
from foureyes.relay.posting import Failure, Poster
from foureyes.service.delivery.following import backoff_micros
from foureyes.service.delivery.notice import Notice
from foureyes.service.delivery.sealing import unseal
from foureyes.service.delivery.webhooks import (
    Subscription,
    check_listed,
    current_subscription,
    signing_secrets,
)
from foureyes.service.service import Reader

MAX_DELAY_SECONDS = 3600
REFUSALS_BEFORE_GIVING_UP = 84
"""About three days."""
ATTEMPTS_BEFORE_PASSING_ON = 120
"""About an hour. It may be this one notice that brings the receiver down."""


def signed_headers(
    secrets: Sequence[str], notice_id: str, now: datetime, body: bytes
) -> dict[str, str]:
    return {
        "webhook-id": notice_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(Webhook(each).sign(notice_id, now, body) for each in secrets),
    }


class WebhookCourier(Courier):
    def __init__(
        self, store: Store, poster: Poster, subscription: Subscription, prefixes: list[str]
    ) -> None:
        super().__init__(store, subscription.tenant, subscription.id)
        self.types = subscription.types
        self._poster, self._subscription, self._prefixes = poster, subscription, prefixes

    def first_position(self, reader: Reader) -> int:
        return self._subscription.first_seq

    def addresses(self, reader: Reader, notices: Sequence[Notice]) -> dict[int, str]:
        self._subscription = current_subscription(reader, self.name)
        url = unseal(self.store.service.token_secret, self.tenant, self._subscription.sealed_url)
        if self._subscription.needs_prefix:
            check_listed(url, self._prefixes)
        return {each.envelope.seq: url for each in notices}

    async def send(self, letter: Letter) -> Failure | None:
        service, body = self.store.service, letter.notice.body()
        now = service.clock()
        secrets = signing_secrets(service.token_secret, self._subscription, now)
        headers = signed_headers(secrets, letter.notice.id, now, body)
        return await self._poster.post(letter.url, body, headers)

    def setback(self, failure: Failure, attempts: int) -> Setback:
        delay = backoff_micros(attempts, MAX_DELAY_SECONDS)
        if failure.is_away:
            return Setback(delay, pauses_all=attempts < ATTEMPTS_BEFORE_PASSING_ON)
        return Setback(delay if attempts < REFUSALS_BEFORE_GIVING_UP else None)
