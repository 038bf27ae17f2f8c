"""Which URLs the server may be aimed at. No message here repeats a URL: it may be a secret."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

from foureyes.errors import Invalid

MAX_URL_CHARACTERS = 2000
FORM = "http(s)://HOST[:PORT]/PATH in ASCII, with no user name, fragment, space or `..`"

# Far narrower than the standard, so that no two parsers can read one URL in two ways.
_URL = re.compile(
    r"(?P<scheme>https?)://(?P<host>[a-z0-9_.-]{1,200}|\[[0-9a-f:.]{2,45}\])(?::(?P<port>\d{1,5}))?"
    r"(?P<path>/[\w.~!$&'()*+,;=:@%/-]*)?(?P<query>\?[\w.~!$&'()*+,;=:@%/?\[\]-]*)?",
    re.ASCII | re.IGNORECASE,
)
# Anything that a server or a proxy might read as `..`, even if it is encoded twice.
_ESCAPE = re.compile(r"/\.\.?[ ]*(?:[/;]|$)|[\\\x00-\x1f]|%(?:25|2e|2f|5c)", re.IGNORECASE)


class Address(NamedTuple):
    origin: str
    path: str
    has_query: bool


def parse_url(url: str) -> Address | None:
    match = _URL.fullmatch(url) if len(url) <= MAX_URL_CHARACTERS else None
    if match is None or _ESCAPE.search(unquote(match["path"] or "", errors="replace")):
        return None
    scheme = match["scheme"].lower()
    usual_port = 443 if scheme == "https" else 80
    if not 0 < (port := int(match["port"] or usual_port)) < 65536:
        return None
    origin = f"{scheme}://{match['host'].lower()}" + ("" if port == usual_port else f":{port}")
    return Address(origin, match["path"] or "/", bool(match["query"]))


def parse_prefixes(prefixes: Sequence[str], setting: str) -> list[Address]:
    parsed = [each for each in map(parse_url, prefixes) if each and not each.has_query]
    if len(parsed) < len(prefixes):
        raise Invalid("bad_setting", f"{setting}: write each as {FORM}, and no query.")
    return parsed


def is_listed(url: str, prefixes: Sequence[str]) -> bool:
    """A prefix ends at a slash, so `/hooks` admits `/hooks/1` and not `/hooks-admin`."""
    address = parse_url(url)
    return address is not None and any(
        prefix is not None
        and address.origin == prefix.origin
        and f"{address.path}/".startswith(prefix.path.rstrip("/") + "/")
        for prefix in map(parse_url, prefixes)
    )
