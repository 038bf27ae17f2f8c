"""Calling back the `callback_url`s of one host. Each has a follower, so none delays another."""

from collections.abc import Sequence
from datetime import timedelta

from foureyes.relay.courier import Courier, Letter, Setback
from foureyes.relay.follower import Store
from foureyes.relay.posting import Failure, Poster
from foureyes.service.delivery import following
from foureyes.service.delivery.callbacks import ENDS_OF_A_WAIT, callback_urls
from foureyes.service.delivery.following import backoff_micros
from foureyes.service.delivery.notice import Notice
from foureyes.service.delivery.urls import is_listed
from foureyes.service.service import Reader

MAX_DELAY_SECONDS = 60
REFUSALS_BEFORE_GIVING_UP = 20
"""About 15 minutes. n8n answers 409 until its Wait node is waiting, and again once it is over."""
ATTEMPTS_BEFORE_GIVING_UP = 1440
"""About a day."""
LOOK_BACK = timedelta(days=1)


class CallbackCourier(Courier):
    types = ENDS_OF_A_WAIT

    def __init__(self, store: Store, poster: Poster, tenant: str, origin: str) -> None:
        super().__init__(store, tenant, "callback:" + origin.replace("://", ":"))
        self._poster, self._origin = poster, origin

    def first_position(self, reader: Reader) -> int:
        return following.position_at(reader, reader.now - LOOK_BACK)

    def addresses(self, reader: Reader, notices: Sequence[Notice]) -> dict[int, str]:
        service = self.store.service
        urls = callback_urls(reader, service.token_secret, [each.envelope for each in notices])
        return {
            seq: url
            for seq, url in urls.items()
            if is_listed(url, [self._origin]) and is_listed(url, service.settings.callback_prefixes)
        }

    async def send(self, letter: Letter) -> Failure | None:
        headers = {"webhook-id": letter.notice.id}
        return await self._poster.post(letter.url, letter.notice.body(), headers)

    def setback(self, failure: Failure, attempts: int) -> Setback:
        refused = not failure.is_away and (failure.status or 0) < 500
        limit = REFUSALS_BEFORE_GIVING_UP if refused else ATTEMPTS_BEFORE_GIVING_UP
        return Setback(backoff_micros(attempts, MAX_DELAY_SECONDS) if attempts < limit else None)
