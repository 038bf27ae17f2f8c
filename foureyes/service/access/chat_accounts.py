"""Which member a chat account is. Only someone with the keys can say, so nobody can forge it.

The tie is a token of the kind `chat`, which is listed, revoked and expires like any other. No
string goes with it: the chat service's signature on a press stands in for one.
"""

import re
from datetime import timedelta
from hashlib import sha256

from authz.tokens import Caller, check_principal
from foureyes.engine.reader import Reader
from foureyes.engine.transaction import Transaction
from foureyes.errors import Conflict, Forbidden, Invalid, Unauthenticated
from projections.control import TOKENS
from projections.events import TokenIssued

ACCOUNT = re.compile(r"slack:[UW][A-Z0-9]{2,30}|feishu:ou_\w{2,64}", re.ASCII)


def tie_account(
    transaction: Transaction,
    account: str,
    principal: str,
    lifetime: timedelta,
    groups: tuple[str, ...] = (),
) -> str:
    """Gives the token's id. Tying the account to the same person again renews it."""
    if not transaction.caller.holds_keys:
        raise Forbidden("forbidden", "Only someone with the server's keys may tie an account.")
    if not check_principal(principal).startswith("user:"):
        raise Invalid("not_a_person", "Only people decide in chat. Name one as user:NAME.")
    if not ACCOUNT.fullmatch(account):
        raise Invalid(
            "bad_account",
            f"{account!r} is no chat account. Write slack: and a member ID, as slack:U012AB3CD, "
            "or feishu: and an open ID, as feishu:ou_7d8a6e.",
        )
    if unknown := [
        each for each in groups if f"group:{each}" not in transaction.policy.file.members
    ]:
        raise Invalid("bad_group", f"The policy's `members` has no group:{unknown[0]}. Check it.")
    token_id, holder = _token_id(account), member_behind(transaction, account)
    if holder and holder.principal != principal:
        raise Conflict(
            "already_tied",
            f"{account} is tied to {holder.principal}. "
            f"First run `foureyes token revoke {account}`.",
        )
    until = transaction.now + lifetime
    transaction.record(TokenIssued(token_id, principal, "chat", until, groups, account))
    return token_id


def member_behind(reader: Reader, account: str) -> Caller | None:
    """None for a stranger, and once the tie has expired or is revoked."""
    token_id, asker = _token_id(account), reader.caller
    token = reader.workspace.get(TOKENS, token_id)
    member = Caller(reader.tenant, token.principal, token.groups, token_id, token.expires_at)
    try:
        reader.admit(member)
    except Unauthenticated:
        return None
    reader.caller = asker
    return member


def _token_id(account: str) -> str:
    return f"chat_{sha256(account.encode()).hexdigest()[:32]}"
