"""Signed notes, as C2SP's signed-note specifies them, with Ed25519 keys."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

MAX_SIGNATURES = 100

_ED25519 = b"\x01"
_PRIVATE = "PRIVATE+KEY+"
_KEY = re.compile(r"([^\s+]+)\+([0-9a-f]{8})\+([A-Za-z0-9+/]{44})")
_SIGNATURE = re.compile(r"— ([^\s+]+) (\S{8,})")
_NOT_TEXT = re.compile("[\x00-\x09\x0b-\x1f\ud800-\udfff]")


class BadNote(ValueError):
    """A key or a note is malformed, or a signature does not hold."""


class VerifierKey(NamedTuple):
    name: str
    public: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        name, key_id, public = _key_parts(text)
        key = cls(name, public)
        if key.id != key_id:
            raise BadNote("its id does not fit its name and bytes")
        return key

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + _ED25519 + self.public).digest()[:4]

    def __str__(self) -> str:
        return _key_text(self, self.public)


class SignerKey:
    def __init__(self, name: str, seed: bytes) -> None:
        self._private = Ed25519PrivateKey.from_private_bytes(seed)
        self.verifier = VerifierKey(name, self._private.public_key().public_bytes_raw())

    @classmethod
    def parse(cls, text: str) -> Self:
        name, key_id, seed = _key_parts(text.removeprefix(_PRIVATE))
        key = cls(name, seed)
        if key.verifier.id != key_id:
            raise BadNote("its id does not fit its name and bytes")
        return key

    def secret_text(self) -> str:
        return _PRIVATE + _key_text(self.verifier, self._private.private_bytes_raw())

    def signature_line(self, text: str) -> str:
        signature = self.verifier.id + self._private.sign(text.encode())
        return f"— {self.verifier.name} {b64encode(signature).decode()}\n"


class Signature(NamedTuple):
    name: str
    key_id: bytes
    value: bytes


def sign(text: str, keys: Iterable[SignerKey]) -> str:
    """`text` ends in a line feed."""
    return text + "\n" + "".join(key.signature_line(text) for key in keys)


def split(note: str) -> tuple[str, list[Signature]]:
    """A note's text and signatures, none of them checked."""
    text, blank, block = note.rpartition("\n\n")
    if not blank or not block.endswith("\n") or _NOT_TEXT.search(note):
        raise BadNote("it is not lines of text, an empty line, and signatures")
    signatures: list[Signature] = []
    for line in block[:-1].split("\n"):
        if not (match := _SIGNATURE.fullmatch(line)) or len(signatures) == MAX_SIGNATURES:
            raise BadNote("a signature line is malformed")
        value = from_base64(match[2])
        signatures.append(Signature(match[1], value[:4], value[4:]))
    return text + "\n", signatures


def signer_of(note: str, keys: Iterable[VerifierKey]) -> VerifierKey:
    """One of `keys` that signed the note. Signatures by other keys are passed over."""
    text, signatures = split(note)
    known = {(key.name, key.id): key for key in keys}
    signers = []
    for name, key_id, value in signatures:
        if key := known.get((name, key_id)):
            try:
                Ed25519PublicKey.from_public_bytes(key.public).verify(value, text.encode())
            except InvalidSignature:
                raise BadNote("its signature does not fit its text") from None
            signers.append(key)
    if not signers:
        name, key_id, _ = signatures[0]
        raise BadNote(f"it is signed by {name}+{key_id.hex()}, which is not among the keys given")
    return signers[0]


def from_base64(text: str) -> bytes:
    """Decode canonical base64 only, so that no change to a note's text goes unseen."""
    try:
        value = b64decode(text, validate=True)
    except ValueError:
        value = b""
    if b64encode(value).decode() != text:
        raise BadNote("it holds malformed base64")
    return value


def _key_parts(text: str) -> tuple[str, bytes, bytes]:
    match = _KEY.fullmatch(text)
    if not match or _NOT_TEXT.search(text) or not b64decode(match[3]).startswith(_ED25519):
        raise BadNote("it is not an Ed25519 key of the form NAME+ID+BASE64")
    return match[1], bytes.fromhex(match[2]), b64decode(match[3])[1:]


def _key_text(key: VerifierKey, material: bytes) -> str:
    return f"{key.name}+{key.id.hex()}+{b64encode(_ED25519 + material).decode()}"
