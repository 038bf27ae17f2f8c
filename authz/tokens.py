"""Callers, and the signed tokens that name them."""

import hmac
import re
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from authz.delegation import Delegation
from authz.errors import Invalid, Unauthenticated
from authz.terms import NAME_RULE, bare_name, is_name

TokenKind = Literal["api", "login", "session", "chat"]
"""What a token opens: the HTTP API, one sign-in, the dashboard, or the buttons in a chat."""

_TENANT = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")


class Caller(NamedTuple):
    """Who is asking. One without a token is a process that holds the keys, such as the CLI."""

    tenant: str
    principal: str
    groups: tuple[str, ...] = ()
    token_id: str | None = None
    expires_at: datetime | None = None
    delegations: tuple[Delegation, ...] = ()
    """What is lent to them now. The ledger says so when it admits them, and no token does."""

    @property
    def is_agent(self) -> bool:
        return self.principal.startswith("agent:")

    @property
    def is_person(self) -> bool:
        return self.principal.startswith("user:")

    @property
    def holds_keys(self) -> bool:
        return self.principal.startswith(("cli:", "system:"))


def check_principal(principal: str) -> str:
    name = bare_name(principal)
    if not principal.startswith(("agent:", "user:")) or not name:
        raise Invalid(
            "bad_principal", f"{principal!r} is no principal. Use agent:NAME or user:NAME."
        )
    if not is_name(name):
        raise Invalid("bad_principal", f"A name has {NAME_RULE}. Choose another.")
    return principal


def check_tenant(tenant: str) -> str:
    if not _TENANT.fullmatch(tenant):
        raise Invalid(
            "bad_tenant",
            f"{tenant!r} is no tenant name. Use up to 63 lower-case letters, digits, - and _.",
        )
    return tenant


def sign_token(caller: Caller, kind: TokenKind, secret: bytes) -> str:
    import jwt  # Slow to import, and most commands handle no token.

    claims: dict[str, object] = {
        "aud": f"foureyes:{kind}",
        "sub": caller.principal,
        "tenant": caller.tenant,
        "jti": caller.token_id,
        "exp": caller.expires_at,
    }
    if caller.groups:
        claims["groups"] = caller.groups
    if caller.is_agent:
        # The same in all of an agent's tokens, and not in the ledger. The SDK hashes it into
        # idempotency keys, which are permanent, so that they confirm no guess about erased data.
        name = f"key salt {caller.tenant} {caller.principal}".encode()
        claims["key_salt"] = hmac.new(secret, name, "sha256").hexdigest()[:32]
    return jwt.encode(claims, secret)


def read_token(token: str, kind: TokenKind, secret: bytes) -> Caller:
    """The caller that a token names, if we signed it. The ledger says if it is still valid."""
    import jwt

    try:
        claims = jwt.decode(
            token,
            secret,
            algorithms=["HS256"],
            audience=f"foureyes:{kind}",
            options={"require": ["exp", "sub", "jti", "tenant"], "verify_exp": False},
        )
    except (jwt.InvalidTokenError, UnicodeError):
        raise Unauthenticated(
            "bad_token",
            "This server did not issue that token for this use. "
            "Make one with `foureyes token create`.",
        ) from None
    expires_at = datetime.fromtimestamp(claims["exp"], UTC)
    groups = tuple(claims.get("groups", ()))
    return Caller(claims["tenant"], claims["sub"], groups, claims["jti"], expires_at)
