"""Secrets, kept as files that only their owner can read, and never in the database."""

import os
import secrets
import tempfile
from collections.abc import Callable
from pathlib import Path

from authz.errors import Invalid

MIN_SECRET_BYTES = 32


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


def token_secret(home: Path) -> bytes:
    path = home / "keys" / "token.secret"
    secret = read_or_create(path, lambda: secrets.token_urlsafe(48).encode()).strip()
    if len(secret) < MIN_SECRET_BYTES:
        raise Invalid("bad_key", f"{path} is too short to be a key. Restore it from your backup.")
    return secret
