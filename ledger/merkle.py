"""The Merkle tree of RFC 6962: growing it, and making and checking proofs, with no storage."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256

HASH_BYTES = 32
EMPTY_ROOT = sha256(b"").digest()

Span = tuple[int, int]
"""The leaves from the first index up to, but not including, the second."""
NodeReader = Callable[[int, int], bytes]
"""Gives the hash of the perfect subtree of 2**level leaves, from (last leaf, level)."""


class BadProof(Exception):
    """A proof does not lead to the root that it should."""


def leaf_hash(leaf: bytes) -> bytes:
    return sha256(b"\x00" + leaf).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Frontier:
    """The right edge of a tree: all that is needed to extend it and to know its root."""

    def __init__(self, size: int = 0, peaks: Iterable[bytes] = ()) -> None:
        self.size = size
        self.peaks = list(peaks)

    def append(self, leaf: bytes) -> bytes:
        """Add a leaf. Returns the hashes of the subtrees it completes, smallest first, joined."""
        node, completed, carry = leaf_hash(leaf), b"", self.size
        while carry & 1:
            node = node_hash(self.peaks.pop(), node)
            completed += node
            carry >>= 1
        self.peaks.append(node)
        self.size += 1
        return completed

    def root(self) -> bytes:
        return _join_peaks(self.peaks)


def split_hashes(joined: bytes) -> list[bytes]:
    return [joined[start : start + HASH_BYTES] for start in range(0, len(joined), HASH_BYTES)]


def span_nodes(span: Span) -> list[tuple[int, int]]:
    """The perfect subtrees that make up a span, left to right, as (last leaf, level)."""
    start, end = span
    nodes = []
    while start < end:
        level = (end - start).bit_length() - 1
        start += 1 << level
        nodes.append((start - 1, level))
    return nodes


def span_hash(span: Span, read: NodeReader) -> bytes:
    return _join_peaks([read(*node) for node in span_nodes(span)])


def inclusion_spans(index: int, size: int) -> list[Span]:
    """The spans whose hashes prove that a leaf is in the tree, from the leaf upward."""
    spans, start, end = [], 0, size
    while end - start > 1:
        middle = _split(start, end)
        if index < middle:
            spans.append((middle, end))
            end = middle
        else:
            spans.append((start, middle))
            start = middle
    return spans[::-1]


def consistency_spans(old_size: int, size: int) -> list[Span]:
    """The spans whose hashes prove that a tree extends an older one, from the bottom upward."""
    if old_size == 0:
        return []
    # The path from the old tree's last leaf, starting at the largest subtree that ends with it.
    spans, start = inclusion_spans(old_size - 1, size), old_size - 1
    while spans and spans[0][1] == start:
        start = spans.pop(0)[0]
    return [(start, old_size), *spans] if start else spans


def check_inclusion(
    leaf_digest: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes
) -> None:
    if not 0 <= index < size or len(leaf_digest) != HASH_BYTES:
        raise BadProof(f"leaf {index} cannot be in a tree of {size}")
    node = leaf_digest
    for (start, _), sibling in _pair(inclusion_spans(index, size), proof):
        node = node_hash(node, sibling) if start > index else node_hash(sibling, node)
    if node != root:
        raise BadProof(f"the proof of leaf {index} leads to another root")


def check_consistency(
    old_size: int, size: int, proof: Sequence[bytes], old_root: bytes, root: bytes
) -> None:
    if not 0 < old_size <= size:
        raise BadProof(f"no proof can show that a tree of {size} extends one of {old_size}")
    old = new = old_root
    for (start, end), node in _pair(consistency_spans(old_size, size), proof):
        if end == old_size:
            old = new = node
        elif start >= old_size:
            new = node_hash(new, node)
        else:
            old, new = node_hash(node, old), node_hash(node, new)
    if (old, new) != (old_root, root):
        raise BadProof(f"the tree of {size} does not extend the tree of {old_size}")


def _pair(spans: list[Span], proof: Sequence[bytes]) -> Iterable[tuple[Span, bytes]]:
    if len(proof) != len(spans):
        raise BadProof(f"the proof has {len(proof)} hashes, and should have {len(spans)}")
    return zip(spans, proof, strict=True)


def _split(start: int, end: int) -> int:
    return start + (1 << (end - start - 1).bit_length() - 1)


def _join_peaks(peaks: list[bytes]) -> bytes:
    if not peaks:
        return EMPTY_ROOT
    root = peaks[-1]
    for peak in reversed(peaks[:-1]):
        root = node_hash(peak, root)
    return root
