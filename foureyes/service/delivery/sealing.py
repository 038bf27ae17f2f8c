"""The relay's secrets are derived from a key in FOUREYES_HOME, or stored encrypted with it."""

import base64
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from foureyes.errors import Unavailable

SEALED = "sealed:"
_NONCE_BYTES = 12


def derive(secret: bytes, *purpose: str) -> bytes:
    return HKDF(SHA256(), 32, b"foureyes relay", "\n".join(purpose).encode()).derive(secret)


def seal(secret: bytes, tenant: str, url: str) -> str:
    nonce = os.urandom(_NONCE_BYTES)
    box = AESGCM(derive(secret, "url", tenant)).encrypt(nonce, url.encode(), None)
    return SEALED + base64.b64encode(nonce + box).decode()


def unseal(secret: bytes, tenant: str, sealed: str) -> str:
    cipher = AESGCM(derive(secret, "url", tenant))
    try:
        box = base64.b64decode(sealed.removeprefix(SEALED))
        return cipher.decrypt(box[:_NONCE_BYTES], box[_NONCE_BYTES:], None).decode()
    except (InvalidTag, ValueError):
        raise Unavailable(
            "wrong_key", "The URL was sealed with another key. Restore FOUREYES_HOME/keys."
        ) from None
