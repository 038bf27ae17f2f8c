"""Which URLs an agent may ask to be called back on, and which events call for it."""

import logging
from collections.abc import Sequence

from approvals import events
from foureyes.engine.reader import Reader
from foureyes.errors import Invalid, Unavailable
from foureyes.service.delivery.sealing import seal, unseal
from foureyes.service.delivery.urls import FORM, is_listed, parse_url
from foureyes.service.service import Service
from ledger.envelope import Envelope

ENDS_OF_A_WAIT = [
    kind.TYPE for kind in (events.Approved, events.Rejected, events.Cancelled, events.Expired)
]

logger = logging.getLogger("foureyes")


def check_callback(url: str, prefixes: Sequence[str]) -> None:
    if parse_url(url) is None:
        raise Invalid("callback_not_allowed", f"Write `callback_url` as {FORM}.")
    if not is_listed(url, prefixes):
        raise Invalid(
            "callback_not_allowed",
            "`callback_url` is under no allowed prefix. An operator can add one to "
            "FOUREYES_CALLBACK_PREFIXES.",
        )


def seal_callback(service: Service, tenant: str, url: str) -> str:
    """Check a URL, and give the form to record: whoever can read a resume URL can use it."""
    check_callback(url, service.settings.callback_prefixes)
    return seal(service.token_secret, tenant, url)


def callback_urls(reader: Reader, secret: bytes, ends: Sequence[Envelope]) -> dict[int, str]:
    """By seq, for the events that took an action out of pending. An erased URL is not called."""
    for envelope in ends:
        reader.workspace.want_action(envelope.action_id or "")
    actions = [(each.seq, reader.workspace.action(each.action_id or "")) for each in ends]
    reader.want_payloads(action.seq for _, action in actions if action)
    urls = {}
    for seq, action in actions:
        url = action and (reader.payload(action.seq) or {}).get("callback_url")
        if action:
            reader.cache.payloads.pop(action.seq)  # Many large ones would fill the memory.
        if action and url and _status_before(reader, action.seqs, seq) == "pending":
            try:
                urls[seq] = unseal(secret, reader.tenant, url)
            except Unavailable:
                logger.warning("a callback is lost with its key", extra={"action_id": action.id})
    return urls


def _status_before(reader: Reader, seqs: Sequence[int], seq: int) -> str | None:
    earlier = reader.log.envelopes(each for each in seqs if each < seq)
    statuses = (earlier[each].data.get("status") for each in sorted(earlier, reverse=True))
    return next(filter(None, statuses), None)
