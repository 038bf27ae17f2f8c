"""What is remembered of a card that was posted. It is kept in the card's delivery."""

from typing import NamedTuple

from foureyes.service.delivery.deliveries import Delivery
from foureyes.service.terms import codec


class Receipt(NamedTuple):
    posted: str = ""
    digest: str = ""
    """Of the message as it stands in the chat."""
    is_closed: bool = False
    link_only: bool = False
    """The service has refused the card's details."""
    ticket: str = ""
    changed_at: int = 0
    """When a press last came to mean something else, in microseconds."""

    @classmethod
    def of(cls, delivery: Delivery) -> "Receipt":
        return cls(*codec.loads(delivery.receipt or "[]"))

    def on(self, delivery: Delivery) -> Delivery:
        return delivery._replace(receipt=codec.dumps(list(self)).decode())
