"""Reading one tenant's log."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import Connection, bindparam, case, func, literal_column, select

from ledger import merkle
from ledger.bulk import json_list, lookup
from ledger.envelope import Envelope, decode_envelope, to_micros
from ledger.schema import IS_KEPT, events, heads, payloads
from ledger.statements import fetch

PAGE_EVENTS = 1000
SHORT_PAYLOAD_CHARACTERS = 32 << 10

_in_tenant = events.c.tenant == bindparam("tenant")
_SIZES = select(heads.c.tenant, heads.c.size)
_HEAD = select(heads.c.size, heads.c.peaks).where(heads.c.tenant == bindparam("tenant"))
_PAGE = (
    select(events.c.envelope)
    .where(_in_tenant, events.c.seq >= bindparam("start"), events.c.seq < bindparam("end"))
    .order_by(events.c.seq)
)
_TIME = select(events.c.time).where(_in_tenant, events.c.seq == bindparam("seq"))
_ENVELOPES = select(events.c.seq, events.c.envelope).where(_in_tenant)
_NODES = _ENVELOPES.add_columns(events.c.nodes)
_PAYLOADS = select(payloads.c.seq, payloads.c.body).where(
    payloads.c.tenant == bindparam("tenant"), IS_KEPT
)
_is_short = func.length(payloads.c.body) <= literal_column(str(SHORT_PAYLOAD_CHARACTERS))
_SHORT_PAYLOADS = _PAYLOADS.with_only_columns(
    payloads.c.seq, case((_is_short, payloads.c.body)).label("body")
)
_FINGERPRINTS = select(payloads.c.seq, payloads.c.fingerprint).where(
    payloads.c.tenant == bindparam("tenant")
)


@cache
def _by_seq(dialect: str, query: Any) -> Any:
    return lookup(dialect, query, query.selected_columns.seq, "seqs")


class DamagedLog(Exception):
    """An event is missing, or cannot follow those before it."""


def sizes(connection: Connection) -> dict[str, int]:
    """How many events each tenant has."""
    return {row.tenant: row.size for row in connection.execute(_SIZES)}


class Log:
    def __init__(self, connection: Connection, tenant: str) -> None:
        self.connection = connection
        self.tenant = tenant

    def head(self) -> merkle.Frontier:
        size, peaks = self.connection.execute(_HEAD, {"tenant": self.tenant}).first() or (0, "")
        return merkle.Frontier(size, merkle.split_hashes(bytes.fromhex(peaks)))

    def pages(self, start: int, end: int) -> Iterator[list[Envelope]]:
        """The events with `start <= seq < end`, in order, a bounded page at a time."""
        for first in range(start, end, PAGE_EVENTS):
            yield list(map(decode_envelope, self.leaves(first, min(first + PAGE_EVENTS, end))))

    def leaves(self, start: int, end: int) -> list[str]:
        """The envelopes with `start <= seq < end`, in order, as they are stored and hashed."""
        rows = fetch(self.connection, _PAGE, tenant=self.tenant, start=start, end=end)
        return [leaf for (leaf,) in rows]

    def envelopes(self, seqs: Iterable[int]) -> dict[int, Envelope]:
        return {seq: decode_envelope(envelope) for seq, envelope in self._fetch(_ENVELOPES, seqs)}

    def payloads(self, seqs: Iterable[int]) -> Sequence[Any]:
        """The seq and JSON text of each payload that exists and is not erased."""
        return self._fetch(_PAYLOADS, seqs)

    def short_payloads(self, seqs: Iterable[int]) -> Sequence[Any]:
        """As `payloads`, with None in place of a long text, so that many fit in memory."""
        return self._fetch(_SHORT_PAYLOADS, seqs)

    def fingerprints(self, seqs: Iterable[int]) -> Sequence[Any]:
        """The seq and fingerprint, or None, of each payload that exists."""
        return self._fetch(_FINGERPRINTS, seqs)

    def first_seq_at(self, time: datetime) -> int:
        """The first event at or after `time`. Times never go back, so they need no index."""
        low, high, micros = 0, self.head().size, to_micros(time)
        while low < high:
            middle = (low + high) // 2
            found = self.connection.scalar(_TIME, {"tenant": self.tenant, "seq": middle})
            low, high = (middle + 1, high) if found is None or found < micros else (low, middle)
        return low

    def span_hashes(self, spans: Sequence[merkle.Span]) -> list[bytes]:
        """The hashes of a proof's spans. `[(0, size)]` gives the root at an earlier size."""
        seqs = {last for span in spans for last, _ in merkle.span_nodes(span)}
        levels = {
            seq: [merkle.leaf_hash(envelope.encode()), *merkle.split_hashes(bytes.fromhex(nodes))]
            for seq, envelope, nodes in self._fetch(_NODES, seqs)
        }
        return [merkle.span_hash(span, lambda last, level: levels[last][level]) for span in spans]

    def _fetch(self, statement: Any, seqs: Iterable[int]) -> Sequence[Any]:
        if not (wanted := list(seqs)):
            return []
        query = _by_seq(self.connection.dialect.name, statement)
        return fetch(self.connection, query, tenant=self.tenant, seqs=json_list(wanted))
