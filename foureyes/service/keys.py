"""Secrets, kept as files that only their owner can read, and never in the database."""

import os
import secrets
import tempfile
from codecs import BOM_UTF8
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path

from sqlalchemy import select

from foureyes.errors import Invalid
from ledger import bulk
from ledger.database import Database
from ledger.schema import key_fingerprints

MIN_SECRET_BYTES = 32
TOKEN_SECRET = "token.secret"


def read_or_create(path: Path, make: Callable[[], bytes]) -> bytes:
    """Processes that start together all end up with the first one's file."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
            draft.write(make())
            draft.flush()
            os.fsync(draft.fileno())
            try:
                os.link(draft.name, path)
            except FileExistsError:
                return path.read_bytes()
    return path.read_bytes()


def token_secret(home: Path, database: Database) -> bytes:
    """The secret in `home`, if it is the one that the database was first used with."""
    path, expected = home / "keys" / TOKEN_SECRET, _expected(database)
    if expected and not path.exists():
        raise _wrong(f"{path} is missing, and this database was set up with one")
    secret = _read_secret(path)
    if expected is None:
        _expect(database, secret, "ignore")
        expected = _expected(database)
    if expected != _fingerprint(secret):
        raise _wrong(f"{path} is not the key that this database was set up with")
    return secret


def accept_keys(home: Path, database: Database) -> None:
    """From now on the database expects the secret in `home`, which is made if it is missing."""
    _expect(database, _read_secret(home / "keys" / TOKEN_SECRET), "upsert")


def _read_secret(path: Path) -> bytes:
    saved = read_or_create(path, lambda: secrets.token_urlsafe(48).encode())
    secret = saved.removeprefix(BOM_UTF8).strip()
    if len(secret) < MIN_SECRET_BYTES:
        raise Invalid("bad_key", f"{path} is too short to be a key. Restore it from your backup.")
    return secret


def _expect(database: Database, secret: bytes, mode: bulk.Mode) -> None:
    with database.transaction() as connection:
        bulk.write(connection, [(key_fingerprints, mode, [(TOKEN_SECRET, _fingerprint(secret))])])


def _expected(database: Database) -> str | None:
    query = select(key_fingerprints.c.fingerprint).where(key_fingerprints.c.name == TOKEN_SECRET)
    with database.connect() as connection:
        return connection.execute(query).scalar()


def _fingerprint(secret: bytes) -> str:
    return sha256(b"foureyes key\n" + secret).hexdigest()


def _wrong(cause: str) -> Invalid:
    return Invalid(
        "wrong_keys",
        f"{cause}. Copy the keys folder from another server or your backup, or correct "
        "FOUREYES_HOME. If the keys are lost, or you mean to replace them, run "
        "`foureyes migrate --accept-keys`: what the old ones signed then stops working.",
    )
