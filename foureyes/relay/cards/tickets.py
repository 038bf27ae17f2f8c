"""What a card's buttons carry. It is signed, as a chat client can send back any value."""

import hmac
from typing import NamedTuple

from foureyes.service.delivery.sealing import derive


class Ticket(NamedTuple):
    tenant: str
    channel: str
    action_id: str
    revision: str
    stamp: str
    """Of what the card shows."""

    def signed(self, secret: bytes) -> str:
        text = " ".join(self)
        return f"{text} {_signature(secret, text)}"

    @classmethod
    def read(cls, secret: bytes, signed: str) -> "Ticket | None":
        text, _, signature = signed.rpartition(" ")
        is_ours = signed.isascii() and hmac.compare_digest(signature, _signature(secret, text))
        return cls(*text.split(" ")) if is_ours else None


def _signature(secret: bytes, text: str) -> str:
    return hmac.new(derive(secret, "ticket"), text.encode(), "sha256").hexdigest()[:32]
