"""The text of a message to reviewers.

It holds nothing that an agent or its user chose, not even an id, so it can carry no secret, link
or mention of theirs into a chat room. The rest is behind the link, and a sign-in.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from foureyes.service.terms import Action, bare_name
from foureyes.visible_text import visible

MAX_LISTED = 8

_HEADLINES = {
    "pending": "waiting for approval",
    "unknown": "with an unknown outcome",
    "reminder": "about to expire",
    "escalation": "escalated, with no decision yet",
}


class Item(NamedTuple):
    kind: str
    action: Action


class Message(NamedTuple):
    title: str
    body: str


def compose(tenant: str, public_url: str, items: Sequence[Item]) -> Message:
    site = public_url.rstrip("/")
    counts = Counter(item.kind for item in items)
    summary = "; ".join(
        f"{count} action{'s' * (count > 1)} {_HEADLINES[kind]}" for kind, count in counts.items()
    )
    parts = [f"{_describe(each)}\n{site}/actions/{each.action.id}" for each in items[:MAX_LISTED]]
    if len(items) > MAX_LISTED:
        parts.append(f"And {len(items) - MAX_LISTED} more.\n{site}/")
    sender = "foureyes" if tenant == "default" else f"foureyes ({tenant})"
    return Message(f"{sender}: {summary}", "\n\n".join(parts))


def _describe(item: Item) -> str:
    action = item.action
    what = f"{action.tool} by {bare_name(action.owner)} ({action.decision.risk} risk)"
    deadline = f" Expires {action.expires_at:%Y-%m-%d %H:%M} UTC." if action.expires_at else ""
    return visible(f"{what}: {_HEADLINES[item.kind]}.{deadline}")
