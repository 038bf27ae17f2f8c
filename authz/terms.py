"""The words that policies, decisions and events share."""

import re
from typing import Literal, get_args

Risk = Literal["read", "low", "medium", "high"]
Tier = Literal["read_only", "supervised", "low_risk", "medium_risk"]
Cap = Literal["stopped", "read_only", "supervised", "low_risk", "medium_risk"]
Effect = Literal["deny", "suggest", "review"]
Grant = Literal["admin", "audit", "halt", "reveal"]
Per = Literal["user", "agent", "request", "business_id", "tenant"]

RISKS: tuple[Risk, ...] = get_args(Risk)
TIERS: tuple[Tier, ...] = get_args(Tier)
CAPS: tuple[Cap, ...] = get_args(Cap)

MAX_ID_CHARACTERS = 256
MAX_RELATED_IDS = 32
"""That a caller may send beside a call or a note."""
MAX_IDS_IN_CALL = 1000
"""That a call may have, with those that the policy takes from it."""
ID_PATTERN = r"^[^\x00-\x1f\x7f]+$"
_ID = re.compile(rf"[^\x00-\x1f\x7f\ud800-\udfff]{{1,{MAX_ID_CHARACTERS}}}")
NAME_RULE = "1 to 256 characters, with no `*`, control character or outer space"

# Changes to foureyes itself are actions too: an admin proposes one, and another approves it.
BUILT_IN_PREFIX = "foureyes."
APPLY_POLICY = "foureyes.apply_policy"
ERASE = "foureyes.erase"
BUILT_IN_TOOLS = (APPLY_POLICY, ERASE)


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def is_name(text: str) -> bool:
    """Whether a tool, role, agent or person can be called so. See `NAME_RULE`."""
    return is_id(text) and "*" not in text and text == text.strip()


def bare_name(principal: str) -> str:
    return principal.partition(":")[2]
