"""RFC 6962 proofs, to be checked against a signed checkpoint of the same size."""

from base64 import b64encode

from typing_extensions import TypedDict

from foureyes.engine.reader import Reader
from foureyes.errors import Conflict, Invalid, NotFound
from ledger import merkle
from ledger.stream import entries
from projections.visibility import sees_event


class InclusionProof(TypedDict):
    """`envelope` is the leaf, exactly. Hashes are base64, from the leaf upward."""

    seq: int
    size: int
    envelope: str
    root: str
    proof: list[str]


class ConsistencyProof(TypedDict):
    old_size: int
    size: int
    old_root: str
    root: str
    proof: list[str]


def inclusion_proof(reader: Reader, seq: int, size: int | None) -> InclusionProof:
    size = _size(reader, size)
    if seq >= size:
        raise Invalid("invalid_input", f"seq: a log of {size} events ends at {size - 1}. Lower it.")
    if not sees_event(reader.workspace, reader.scope.as_auditor, seq):
        raise NotFound("not_found", "There is no such event that you may see. Check the seq.")
    root, _, *proof = _hashes(reader, (0, size), (seq, seq + 1), *merkle.inclusion_spans(seq, size))
    [(_, _, _, envelope)] = entries(reader.log, [seq])
    return {"seq": seq, "size": size, "envelope": envelope, "root": root, "proof": proof}


def consistency_proof(reader: Reader, old_size: int, size: int | None) -> ConsistencyProof:
    size = _size(reader, size)
    if old_size > size:
        raise Invalid("invalid_input", f"old_size: it is more than the size, {size}. Lower it.")
    spans = merkle.consistency_spans(old_size, size)
    old_root, root, *proof = _hashes(reader, (0, old_size), (0, size), *spans)
    return {"old_size": old_size, "size": size, "old_root": old_root, "root": root, "proof": proof}


def span_hashes(reader: Reader, spans: list[merkle.Span]) -> list[bytes]:
    try:
        return reader.log.span_hashes(spans)
    except (LookupError, ValueError):
        raise Conflict("damaged_log", "The log is damaged. Run `foureyes verify`.") from None


def _size(reader: Reader, asked: int | None) -> int:
    reader.scope.require_somewhere("audit")
    size = reader.log.head().size
    if asked is not None and asked > size:
        raise Invalid("invalid_input", f"size: the log has only {size} events. Check the tenant.")
    return asked or size


def _hashes(reader: Reader, *spans: merkle.Span) -> list[str]:
    return [b64encode(digest).decode() for digest in span_hashes(reader, list(spans))]
