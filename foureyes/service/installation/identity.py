"""Telling whether an address is that of the server of a SQLite database.

A server leaves a random id beside the file, and gives it to anyone who asks for `/healthz`.
"""

import secrets
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

from foureyes.service.keys import read_or_create
from foureyes.service.storage import sqlite_file
from foureyes.settings import Settings

HEADER = "foureyes-database"
ANSWER_SECONDS = 3


def mark_as_served(settings: Settings) -> dict[str, str]:
    """Gives the headers that name the database."""
    if (file := sqlite_file(settings)) is None:
        return {}
    return {HEADER: read_or_create(_mark(file), lambda: secrets.token_hex(16).encode()).hex()}


def is_served_at(url: str, file: Path, public_url: str | None) -> bool:
    """A server that does not answer is taken at its address: this machine, or the public one."""
    if not _mark(file).exists() or not url.startswith(("http://", "https://")):
        return False
    url, opener = url.rstrip("/"), build_opener(ProxyHandler({}))
    try:
        is_local = urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
    except ValueError:
        return False
    try:
        with opener.open(f"{url}/healthz", timeout=ANSWER_SECONDS) as answer:
            return bool(answer.headers[HEADER] == _mark(file).read_bytes().hex())
    except (OSError, ValueError, HTTPException):
        return is_local or url == (public_url or "").rstrip("/")


def _mark(file: Path) -> Path:
    return file.with_suffix(".served")
