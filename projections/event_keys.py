"""What is derived from an event and stored beside it: its search keys and its fingerprint."""

import msgspec

from approvals.action import Decision
from approvals.events import Edited, Proposed
from approvals.same_call import fingerprint, has_fingerprint
from authz.ids import person
from ledger import codec
from ledger.appender import SearchKeys
from ledger.envelope import Envelope
from projections.action_rows import request_columns


def search_keys(envelope: Envelope) -> SearchKeys:
    user = envelope.on_behalf_of and person(envelope.on_behalf_of)
    return SearchKeys(user, *request_columns(envelope.request_id))


def stored_fingerprint(envelope: Envelope, payload: str) -> str | None:
    """The fingerprint that a stored payload should have. Raises `ValueError` if it is no call."""
    if envelope.type not in (Proposed.TYPE, Edited.TYPE):
        return None
    try:
        if has_fingerprint(msgspec.convert(envelope.data["decision"], Decision)):
            return fingerprint(envelope.tenant, envelope, codec.loads(payload)["arguments"])
    except (KeyError, TypeError) as error:
        raise ValueError(f"event {envelope.seq} holds no call") from error
    return None
