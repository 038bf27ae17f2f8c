"""A person's right to approve, lent to a stand-in for a time."""

from datetime import datetime

import msgspec


class Delegation(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """It gives what the lender may approve at each moment, and nothing that was lent to them."""

    id: str
    lender: str
    to: str
    since: datetime
    until: datetime
    groups: tuple[str, ...] = ()
    """The lender's, when they lent it."""

    def holds_at(self, time: datetime) -> bool:
        return self.since <= time < self.until
