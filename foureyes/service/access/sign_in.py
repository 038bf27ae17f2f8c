"""Dashboard sessions, and the one-time links that start them. Only people get either."""

from collections.abc import Iterable
from datetime import timedelta
from urllib.parse import urlencode

from authz.tokens import check_principal
from foureyes.engine.transaction import Transaction
from foureyes.errors import Invalid
from foureyes.service.access.tokens import issue_token, revoke_token
from foureyes.service.service import Service, system

LINK_LIFETIME = timedelta(minutes=15)


def issue_link(
    transaction: Transaction,
    secret: bytes,
    principal: str,
    base_url: str,
    lifetime: timedelta = LINK_LIFETIME,
) -> str:
    if not check_principal(principal).startswith("user:"):
        raise Invalid("not_a_person", "Only people sign in. Name one as user:NAME.")
    token = issue_token(transaction, secret, principal, lifetime, "login")
    return f"{base_url.rstrip('/')}/login/link?{urlencode({'token': token})}"


def redeem_link(transaction: Transaction, secret: bytes, lifetime: timedelta) -> str:
    """The caller holds the link's token, which is spent in the commit that starts the session."""
    sign_out(transaction)
    return issue_token(transaction, secret, transaction.caller.principal, lifetime, "session")


def start_session(
    transaction: Transaction, secret: bytes, name: str, groups: Iterable[str], lifetime: timedelta
) -> str:
    """For someone whom the identity provider vouches for."""
    # A directory may list hundreds of groups, which fit in no cookie and concern no auditor.
    members = transaction.policy.file.members
    known = tuple(sorted({group for group in groups if f"group:{group}" in members}))
    return issue_token(transaction, secret, f"user:{name}", lifetime, "session", known)


def sign_out(transaction: Transaction) -> None:
    revoke_token(transaction, transaction.caller.token_id or "")


def is_new_install(service: Service) -> bool:
    """Whether no tenant has a policy yet."""
    for tenant in service.tenants():
        with service.read(system(tenant, "sign-in")) as reader:
            if reader.in_force.policy_version:
                return False
    return True
