"""A set of seqs that takes about a bit for each, so that millions fit in little memory."""

from collections.abc import Iterable, Iterator

_BLOCK = 1024


class SeqSet:
    def __init__(self) -> None:
        self._blocks: dict[int, int] = {}

    def add(self, seq: int) -> None:
        block, bit = divmod(seq, _BLOCK)
        self._blocks[block] = self._blocks.get(block, 0) | 1 << bit

    def update(self, seqs: Iterable[int]) -> None:
        for seq in seqs:
            self.add(seq)

    def take(self, seq: int) -> bool:
        """Remove a seq. Returns whether it was there."""
        if found := seq in self:
            self._blocks[seq // _BLOCK] ^= 1 << seq % _BLOCK
        return found

    def __contains__(self, seq: int) -> bool:
        return bool(self._blocks.get(seq // _BLOCK, 0) >> seq % _BLOCK & 1)

    def __iter__(self) -> Iterator[int]:
        """In ascending order."""
        for block, bits in sorted(self._blocks.items()):
            while bits:
                lowest = bits & -bits
                yield block * _BLOCK + lowest.bit_length() - 1
                bits ^= lowest
