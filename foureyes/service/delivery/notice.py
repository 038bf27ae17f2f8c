"""What other systems are told of an event: its ids and status, and nothing of its payload."""

from typing import NamedTuple

from ledger import codec
from ledger.envelope import Envelope, decode_envelope
from ledger.merkle import leaf_hash


class Notice(NamedTuple):
    id: str
    """The same on every attempt. It is not the seq, which a restored database gives out again."""
    envelope: Envelope

    @classmethod
    def of(cls, leaf: bytes) -> "Notice":
        return cls(f"evt_{leaf_hash(leaf).hex()[:32]}", decode_envelope(leaf))

    def body(self) -> bytes:
        envelope = self.envelope
        data = {
            "tenant": envelope.tenant,
            "seq": envelope.seq,
            "action_id": envelope.action_id,
            "request_id": envelope.request_id,
            "business_id": envelope.business_id,
            "tool": envelope.tool,
            "actor": envelope.actor,
            "status": envelope.data.get("status"),
        }
        if envelope.type.startswith("finding."):
            data |= {"finding_id": envelope.data["id"], "kind": envelope.data.get("kind")}
        return codec.dumps({"type": envelope.type, "timestamp": envelope.time, "data": data})
