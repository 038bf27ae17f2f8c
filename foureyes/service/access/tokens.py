"""Issuing, listing and revoking tokens. The ledger keeps their ids, never the tokens."""

import secrets
from collections.abc import Iterator
from datetime import datetime, timedelta

from typing_extensions import TypedDict

from authz.terms import bare_name
from authz.tokens import Caller, TokenKind, check_principal, sign_token
from foureyes.engine.reader import Reader
from foureyes.engine.transaction import Transaction
from foureyes.errors import NotFound
from projections.control import TOKENS, Token
from projections.events import TokenIssued, TokenRevoked

DEFAULT_LIFETIME = timedelta(days=90)


class TokenView(TypedDict):
    id: str
    principal: str
    kind: TokenKind
    account: str | None
    status: str
    issued_at: datetime | None
    expires_at: datetime | None


def issue_token(
    transaction: Transaction,
    secret: bytes,
    principal: str,
    lifetime: timedelta = DEFAULT_LIFETIME,
    kind: TokenKind = "api",
    groups: tuple[str, ...] = (),
) -> str:
    """Issue a token. No API route does, or one admin could pose as the second too."""
    token_id, expires_at = f"tok_{secrets.token_hex(10)}", transaction.now + lifetime
    transaction.record(TokenIssued(token_id, check_principal(principal), kind, expires_at, groups))
    holder = Caller(transaction.tenant, principal, groups, token_id, expires_at)
    return sign_token(holder, kind, secret)


def revoke_token(transaction: Transaction, token_id: str) -> None:
    if token_id != transaction.caller.token_id:
        transaction.scope.require("admin")
    token = transaction.workspace.get(TOKENS, token_id)
    if not token.principal:
        raise NotFound("not_found", "There is no such token. See `foureyes token list`.")
    if token.revoked_at is None:
        transaction.record(TokenRevoked(token_id))


def list_tokens(reader: Reader) -> list[TokenView]:
    reader.scope.require("admin", "audit")
    return [
        {
            "id": key[0],
            "principal": token.principal,
            "kind": token.kind,
            "account": token.account,
            "status": _status(token, reader.now),
            "issued_at": token.issued_at,
            "expires_at": token.expires_at,
        }
        for key, token in sorted(_all(reader), key=lambda pair: pair[1].issued_at or reader.now)
    ]


def agents_with_tokens(reader: Reader) -> set[str]:
    """The bare name of each agent that has one, or ever had."""
    principals = (token.principal for _, token in _all(reader))
    return {bare_name(each) for each in principals if each.startswith("agent:")}


def _all(reader: Reader) -> Iterator[tuple[list[str], Token]]:
    return reader.workspace.scan(TOKENS, "", "~")


def _status(token: Token, now: datetime) -> str:
    if token.revoked_at:
        return "revoked"
    return "active" if token.expires_at and now < token.expires_at else "expired"
