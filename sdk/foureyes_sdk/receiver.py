"""For the system that does the work: checks that a call comes with a grant for exactly that call.

Install `foureyes-sdk[receiver]`. It needs no foureyes token.
"""

import json
import os
import sqlite3
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from decimal import Decimal
from typing import Any, NamedTuple

import jwt

from foureyes_sdk import wire
from foureyes_sdk.errors import FourEyesError

__all__ = ["CheckedGrant", "GrantRefused", "Receiver"]

KEYS_SECONDS = 60
"""How long the keys are kept, and so how long one that was withdrawn is still trusted."""
REMEMBERED_SECONDS = 24 * 3600
"""How long a used grant is remembered after it expires, in case the clock is set back."""

FirstUse = Callable[[str, int], bool]
"""Stores an action's id until a Unix time, atomically. False if it was there already."""


class GrantRefused(FourEyesError):
    """Do not do the work. `code` says why."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self) -> str:
        return self.message


class CheckedGrant(NamedTuple):
    action_id: str
    agent: str
    tool: str
    arguments: dict[str, Any]


class Receiver:
    """`keys` is the address of the tenant's jwks.json, or its parsed content.

    `used` remembers the grants that were spent: an SQLite file, which the processes of one machine
    may share, or a function of your own for several machines.
    """

    def __init__(
        self, keys: str | dict[str, Any], *, audience: str, used: str | os.PathLike[str] | FirstUse
    ) -> None:
        self._keys = (
            # With no pause between fetches, a new key's first grant is not refused.
            jwt.PyJWKClient(keys, lifespan=KEYS_SECONDS, timeout=5, cooldown_duration=0)
            if isinstance(keys, str)
            else jwt.PyJWKSet.from_dict(keys)
        )
        self._audience = audience
        self._is_first_use = used if callable(used) else _UsedGrants(used)

    def accept(self, grant: str | None, tool: str, arguments: Mapping[str, Any]) -> CheckedGrant:
        """Spend the grant, or raise `GrantRefused`. `arguments` are the values you will act on.

        They must be exactly those that the policy binds. It may block, to fetch the keys.
        """
        claims = self._claims(grant)
        if claims["tool"] != tool:
            raise GrantRefused("wrong_tool", f"The grant is not for {tool}.")
        bound = claims["arguments"]
        for name in (*bound, *arguments):
            if name not in bound:
                raise GrantRefused(
                    "not_bound", f"The grant says nothing of {name}. Add it to `binds`."
                )
            if not _same(bound[name], arguments.get(name)):
                raise GrantRefused("arguments_differ", f"{name} is not what was approved.")
        if not self._is_first_use(claims["jti"], claims["exp"] + REMEMBERED_SECONDS):
            raise GrantRefused("replayed", "The grant was used before.")
        return CheckedGrant(claims["jti"], claims["sub"], tool, bound)

    def _claims(self, grant: str | None) -> dict[str, Any]:
        if not grant:
            raise GrantRefused("no_grant", "The call has no grant. Send the one from its claim.")
        try:
            name = jwt.get_unverified_header(grant)["kid"]
            keys = self._keys
            key = keys[name] if isinstance(keys, jwt.PyJWKSet) else keys.get_signing_key(name)
            required = ["exp", "jti", "sub", "tool", "arguments"]
            checks: Any = {"require": required, "verify_iat": False}
            jwt.decode(grant, key, ["ES256"], checks, audience=self._audience)
        except jwt.PyJWKClientConnectionError:
            raise GrantRefused(
                "no_keys", "The keys could not be fetched. Check their address, and try again."
            ) from None
        except jwt.ExpiredSignatureError:
            raise GrantRefused("expired", "The grant has expired.") from None
        except jwt.InvalidAudienceError:
            raise GrantRefused("wrong_audience", "The grant is for another system.") from None
        except (jwt.PyJWTError, KeyError, ValueError):
            raise GrantRefused("bad_grant", "No key of this tenant's signed the grant.") from None
        # Read again, because the library reads 0.10 as a float.
        signed = jwt.PyJWS().decode(grant, options={"verify_signature": False})
        claims: dict[str, Any] = json.loads(signed, parse_float=Decimal)
        return claims


def _same(approved: Any, given: Any) -> bool:
    """As JSON values: 50 is 50.0, and neither "50" nor true."""
    try:
        return wire.canonical(approved) == wire.canonical(given)
    except (FourEyesError, TypeError, ValueError):
        return False


class _UsedGrants:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.path.abspath(path)
        with closing(sqlite3.connect(self._path, timeout=10)) as database:
            database.executescript(
                "CREATE TABLE IF NOT EXISTS used_grants (id TEXT PRIMARY KEY, keep_until INTEGER);"
                "CREATE INDEX IF NOT EXISTS used_grants_by_age ON used_grants (keep_until);"
            )

    def __call__(self, action_id: str, keep_until: int) -> bool:
        with closing(sqlite3.connect(self._path, timeout=10)) as database, database:
            database.execute("DELETE FROM used_grants WHERE keep_until < ?", (time.time(),))
            insert = "INSERT OR IGNORE INTO used_grants VALUES (?, ?)"
            return database.execute(insert, (action_id, keep_until)).rowcount == 1
