"""The keys that sign grants: making them, publishing them and replacing them.

A key follows from the installation's secret, the tenant and an id in the log. So every server signs
with a new key from the moment that it is recorded, and there is no file to copy.
"""

import hmac
import secrets
from functools import lru_cache
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import Field
from typing_extensions import TypedDict

from foureyes.engine.reader import Reader
from foureyes.engine.transaction import Transaction
from foureyes.errors import Conflict
from foureyes.service.access.tenants import require_events
from foureyes.service.inputs import Input
from projections.events import GrantKeyRotated
from projections.grant_keys import older_keys

ALGORITHM = "ES256"
KEY_NAME_PREFIX = "foureyes"
MAX_OLDER_KEYS = 8


class Rotation(Input):
    retire: bool = Field(False, description="Withdraw the older keys now, and so their grants.")


class PublicKey(TypedDict):
    kty: str
    crv: str
    x: str
    y: str
    kid: str
    use: str
    alg: str


class KeySet(TypedDict):
    """A JSON Web Key Set. The first key is the one that signs."""

    keys: list[PublicKey]


class SigningKey(NamedTuple):
    name: str
    private: ec.EllipticCurvePrivateKey


@lru_cache(maxsize=4096)
def signing_key(secret: bytes, tenant: str, key_id: str) -> SigningKey:
    seed = hmac.digest(secret, f"foureyes grant key\n{tenant}\n{key_id}".encode(), "sha512")
    curve = ec.SECP256R1()
    private = ec.derive_private_key(int.from_bytes(seed) % (curve.group_order - 1) + 1, curve)
    name = hmac.digest(seed, b"name", "sha256").hex()[:16]
    return SigningKey(f"{KEY_NAME_PREFIX}-{name}", private)


def key_set(reader: Reader, secret: bytes) -> KeySet:
    """Anyone may have it."""
    require_events(reader)
    ids = [reader.in_force.grant_key, *older_keys(reader.in_force, reader.now)]
    return {"keys": [_public(signing_key(secret, reader.tenant, each)) for each in ids]}


def rotate(transaction: Transaction, secret: bytes, wanted: Rotation) -> KeySet:
    transaction.scope.require("admin")
    require_events(transaction)
    older = older_keys(transaction.in_force, transaction.now)
    if len(older) >= MAX_OLDER_KEYS and not wanted.retire:
        raise Conflict(
            "too_many_keys", f"{MAX_OLDER_KEYS} older keys still hold. Wait, or retire them."
        )
    transaction.record(GrantKeyRotated(secrets.token_hex(16), wanted.retire))
    return key_set(transaction, secret)


def _public(key: SigningKey) -> PublicKey:
    from jwt.algorithms import ECAlgorithm  # Slow to import, and most commands sign no grant.

    point = ECAlgorithm.to_jwk(key.private.public_key(), as_dict=True)
    return {
        "kty": point["kty"],
        "crv": point["crv"],
        "x": point["x"],
        "y": point["y"],
        "kid": key.name,
        "use": "sig",
        "alg": ALGORITHM,
    }
