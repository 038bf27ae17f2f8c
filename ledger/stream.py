"""Reading any number of events with their payloads, in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from sqlalchemy import Select, bindparam, case, func, select

from ledger.bulk import among, json_list
from ledger.log import Log
from ledger.schema import IS_KEPT, events, payloads

PAGE_EVENTS = 250
"""Kept small, because a write may have to wait while PostgreSQL reads a page."""
MAX_PAGED_PAYLOAD_CHARACTERS = 8192
"""A longer payload is fetched alone, when its turn comes."""


def _with_payloads(*columns: Any) -> Select[*tuple[Any, ...]]:
    short = case((func.length(payloads.c.body) <= MAX_PAGED_PAYLOAD_CHARACTERS, payloads.c.body))
    own = (payloads.c.tenant == events.c.tenant) & (payloads.c.seq == events.c.seq) & IS_KEPT
    # The bounds are repeated, or a merge join would read the payloads from their start.
    own &= payloads.c.seq.between(bindparam("first"), bindparam("last"))
    return (
        select(events.c.seq, payloads.c.salt, short, *columns)
        .select_from(events.outerjoin(payloads, own))
        .where(events.c.tenant == bindparam("tenant"))
        .order_by(events.c.seq)
    )


_ENVELOPES = _with_payloads(events.c.envelope)
_ROWS = _with_payloads(*events.c, payloads.c.fingerprint)


def entries(log: Log, seqs: Iterable[int], *, whole_rows: bool = False) -> Iterator[Sequence[Any]]:
    """For each of the ascending `seqs`, a row of its seq, salt, payload and envelope.

    With `whole_rows`, every column of `events` and then the fingerprint replace the envelope.
    """
    query, remaining = _ROWS if whole_rows else _ENVELOPES, iter(seqs)
    in_range = query.where(events.c.seq.between(bindparam("first"), bindparam("last")))
    listed = query.where(among(events.c.seq, "seqs"))
    while page := list(islice(remaining, PAGE_EVENTS)):
        bounds = {"tenant": log.tenant, "first": page[0], "last": page[-1]}
        if page[-1] - page[0] < len(page):
            rows = log.connection.execute(in_range, bounds)
        else:
            rows = log.connection.execute(listed, bounds | {"seqs": json_list(page)})
        for row in rows.all():
            if row[2] is None and row[1] is not None:
                yield row[0], row[1], log.payloads([row[0]])[0][1], *row[3:]
            else:
                yield row
