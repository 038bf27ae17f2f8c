"""Checkpoints, as C2SP's tlog-checkpoint specifies them: a log's name, size and root."""

import re
from base64 import b64encode
from collections.abc import Iterable
from typing import NamedTuple, Self

from ledger import signed_note
from ledger.merkle import HASH_BYTES
from ledger.signed_note import BadNote, VerifierKey

_TEXT = re.compile(r"(.+)\n(0|[1-9][0-9]{0,17})\n(.+)\n(?:.+\n)*")
_ORIGIN = re.compile(r"(.+?)(?:/restore\.([1-9][0-9]{0,8}))?")


class Checkpoint(NamedTuple):
    name: str
    size: int
    root: bytes
    restores: int = 0
    """A restored log gets a new origin, so that no origin is ever signed with two histories."""

    @classmethod
    def parse(cls, note: str) -> Self:
        """What a note says, whoever signed it."""
        text = _TEXT.fullmatch(signed_note.split(note)[0])
        origin = text and _ORIGIN.fullmatch(text[1])
        if not text or not origin or len(root := signed_note.from_base64(text[3])) != HASH_BYTES:
            raise BadNote("its text is not an origin, a size and a root hash")
        return cls(origin[1], int(text[2]), root, int(origin[2] or 0))

    @classmethod
    def open(cls, note: str, keys: Iterable[VerifierKey]) -> Self:
        """What a note says, if one of `keys` signed it for its own log."""
        checkpoint, key = cls.parse(note), signed_note.signer_of(note, keys)
        if checkpoint.name != key.name:
            raise BadNote(f"it is of the log {checkpoint.name}, and the key is of {key.name}")
        return checkpoint

    @property
    def origin(self) -> str:
        return f"{self.name}/restore.{self.restores}" if self.restores else self.name

    def text(self) -> str:
        return f"{self.origin}\n{self.size}\n{b64encode(self.root).decode()}\n"
