"""The permanent part of an event, and its commitment to the erasable part."""

from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any

import msgspec

FORMAT_VERSION = 1
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Envelope(msgspec.Struct, omit_defaults=True, gc=False):
    """One event without its payload. Its stored bytes are a leaf of the Merkle tree."""

    v: int
    tenant: str
    seq: int
    time: datetime
    type: str
    actor: str
    data: Any
    owner: str | None = None
    on_behalf_of: str | None = None
    request_id: str | None = None
    action_id: str | None = None
    tool: str | None = None
    business_id: str | None = None
    related_ids: tuple[str, ...] = ()
    payload_hash: str | None = None


encode_envelope = msgspec.json.Encoder().encode
decode_envelope = msgspec.json.Decoder(Envelope).decode


def payload_hash(salt: bytes, payload: bytes) -> str:
    return sha256(salt + payload).hexdigest()


def to_micros(time: datetime) -> int:
    """Columns hold times as integers, which no session's time zone can change."""
    return (time - EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return EPOCH + timedelta(microseconds=micros)
