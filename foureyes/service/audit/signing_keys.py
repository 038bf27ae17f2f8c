"""The keys that sign checkpoints. After a rotation the old ones sign too, until retired."""

import hmac
import secrets
from itertools import count, takewhile
from pathlib import Path
from typing import Literal, NamedTuple

from typing_extensions import TypedDict

from authz.tokens import Caller
from foureyes.errors import Conflict, Invalid
from foureyes.service.access.tenants import require_events
from foureyes.service.keys import read_or_create
from foureyes.service.service import Service
from ledger.signed_note import BadNote, SignerKey, VerifierKey
from projections.events import KeyRetired, KeyRotated

MAX_SIGNING_KEYS = 8


class KeyView(TypedDict):
    key: str
    status: Literal["current", "cosigning", "retired"]


class Key(NamedTuple):
    verifier: VerifierKey
    signer: SignerKey | None
    path: Path


def keyring(service: Service, tenant: str) -> list[Key]:
    """Every key that the tenant has had, newest first."""
    read_or_create(_path(service, tenant, 1), lambda: _first_key(service.token_secret, tenant))
    paths = takewhile(Path.exists, (_path(service, tenant, number) for number in count(1)))
    return [_read(path) for path in paths][::-1]


def list_keys(service: Service, caller: Caller) -> list[KeyView]:
    with service.read(caller) as reader:
        reader.scope.require_somewhere("audit", "admin")
    return [
        {
            "key": str(key.verifier),
            "status": "retired" if key.signer is None else "cosigning" if place else "current",
        }
        for place, key in enumerate(keyring(service, caller.tenant))
    ]


def rotate_key(service: Service, caller: Caller) -> list[KeyView]:
    keys = _keys_for_admin(service, caller)
    if sum(key.signer is not None for key in keys) >= MAX_SIGNING_KEYS:
        raise Conflict("too_many_keys", f"{MAX_SIGNING_KEYS} keys sign. Retire the old ones first.")
    path = _path(service, caller.tenant, len(keys) + 1)
    read_or_create(path, lambda: _file(SignerKey(keys[0].verifier.name, secrets.token_bytes(32))))
    rotated = KeyRotated(str(_read(path).verifier))
    service.write(caller, lambda transaction: transaction.record(rotated))
    return list_keys(service, caller)


def retire_keys(service: Service, caller: Caller) -> list[KeyView]:
    """Keep only the public half of every key but the newest."""
    for key in _keys_for_admin(service, caller)[1:]:
        if key.signer is not None:
            retired = KeyRetired(str(key.verifier))
            service.write(caller, lambda t, event=retired: t.record(event))  # type: ignore[misc]
            public_half = key.path.with_suffix(".retiring")
            read_or_create(public_half, f"{key.verifier}\n".encode)
            public_half.replace(key.path)
    return list_keys(service, caller)


def _keys_for_admin(service: Service, caller: Caller) -> list[Key]:
    with service.read(caller) as reader:
        reader.scope.require("admin")
        require_events(reader)
    return keyring(service, caller.tenant)


def _path(service: Service, tenant: str, number: int) -> Path:
    return service.settings.home / "keys" / f"checkpoint.{tenant}.{number}.key"


def _first_key(secret: bytes, tenant: str) -> bytes:
    # Derived, so that servers which were given one secret agree on a tenant that is made later.
    installation = hmac.digest(secret, b"foureyes installation", "sha256").hex()[:12]
    seed = hmac.digest(secret, f"foureyes checkpoint key\n{tenant}".encode(), "sha256")
    return _file(SignerKey(f"foureyes/{installation}/{tenant}", seed))


def _file(key: SignerKey) -> bytes:
    return f"{key.secret_text()}\n".encode()


def _read(path: Path) -> Key:
    text = path.read_text("utf-8-sig", "replace").strip()
    try:
        if text.startswith("PRIVATE+"):
            signer = SignerKey.parse(text)
            return Key(signer.verifier, signer, path)
        return Key(VerifierKey.parse(text), None, path)
    except BadNote as error:
        raise Invalid("bad_key", f"{path} is no key: {error}. Restore it from a backup.") from None
