"""Signing a grant for the winning claim, and keeping it out of the ledger afterwards."""

import math
import re
from base64 import urlsafe_b64encode
from typing import Any

from approvals.action import Action
from foureyes.engine.reader import Reader
from foureyes.service.grants.keys import ALGORITHM, KEY_NAME_PREFIX, signing_key
from ledger import codec

REMOVED = b"[a grant, not kept]"

# Every grant starts with these 30 bytes, which fill whole groups of base64.
_START = urlsafe_b64encode(f'{{"alg":"{ALGORITHM}","kid":"{KEY_NAME_PREFIX}'.encode())
_GRANT = re.compile(re.escape(_START) + rb"[\w-]*(\.[\w-]+){0,2}")


def sign_grant(reader: Reader, secret: bytes, action: Action) -> str | None:
    """For a claimed action. None if its tool has no `grant`.

    A claim that is sent again gets the same expiry. With a later one, the grant could outlive the
    receiver's memory of its first use.
    """
    assert action.claim_seq is not None and action.claimed_at is not None
    tool = reader.policy_before(action.claim_seq).tools.get(action.tool)
    if tool is None or tool.grant is None:
        return None
    arguments = reader.payload(action.arguments_seq)["arguments"]
    claims = {
        "iss": f"foureyes/{reader.tenant}",
        "sub": action.owner,
        "aud": tool.grant.audience,
        "jti": action.id,
        "iat": int(action.claimed_at.timestamp()),
        "exp": math.floor((action.claimed_at + tool.grant.expires_after).timestamp()),
        "tool": action.tool,
        "arguments": {name: arguments.get(name) for name in tool.grant.binds},
    }
    key = signing_key(secret, reader.tenant, reader.in_force.grant_key)
    import jwt  # Slow to import, and most commands sign no grant.

    # Not `jwt.encode`, whose JSON has no exact decimals.
    return jwt.PyJWS().encode(codec.dumps(claims), key.private, ALGORITHM, {"kid": key.name})


def without_grants(reader: Reader, value: Any) -> Any:
    """A result or a note, less any grant that it quotes, as an error about a request may."""
    if not reader.policy.signs_grants or _START not in (text := codec.dumps(value)):
        return value
    return codec.loads(_GRANT.sub(REMOVED, text))
