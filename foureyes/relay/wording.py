"""The words of messages to reviewers, in a channel's language and zone.

A digest holds nothing that an agent or its user chose, not even an id, so it can carry no secret,
link or mention of theirs into a chat room. The rest is behind the link, and a sign-in.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from foureyes.relay.message import Line, Message
from foureyes.service.terms import Action, bare_name
from foureyes.words.language import language
from foureyes.words.phrases import phrase

MAX_LISTED = 8


class Item(NamedTuple):
    kind: str
    action: Action


class Wording:
    """Everything that it gives is plain text, on one line."""

    def __init__(self, tenant: str, public_url: str, tag: str, zone: str) -> None:
        self._tenant, self._site = tenant, public_url.rstrip("/")
        self._language, self._zone = language(tag), ZoneInfo(zone)

    def gettext(self, message: str, **values: object) -> str:
        return self._language.gettext(message, **values).striptags()

    def ngettext(self, one: str, many: str, count: int) -> str:
        return self._language.ngettext(one, many, count).striptags()

    def phrase(self, name: str, *arguments: Any) -> str:
        """What the pages say for a status, a reason or a refusal."""
        return phrase(self._language.tag, name, *arguments)

    @property
    def link_text(self) -> str:
        return self.gettext("Open in foureyes")

    def title(self, text: str) -> str:
        sender = "foureyes" if self._tenant == "default" else f"foureyes ({self._tenant})"
        return f"{sender}: {text}"

    def page(self, path: str) -> str:
        return self._site + path

    def url(self, action: Action) -> str:
        return self.page(f"/actions/{action.id}")

    def time(self, time: datetime) -> str:
        return f"{time.astimezone(self._zone):%Y-%m-%d %H:%M} {self._zone.key}"

    def about(self, action: Action) -> str:
        risk, agent = self.phrase("risk", action.decision.risk).lower(), bare_name(action.owner)
        return self.gettext("{tool} by {agent} ({risk})", tool=action.tool, agent=agent, risk=risk)

    def deadline(self, action: Action) -> str:
        deadline = action.expires_at
        return self.gettext("Expires {time}.", time=self.time(deadline)) if deadline else ""

    def digest(self, items: Sequence[Item]) -> Message:
        counts = Counter(item.kind for item in items)
        summary = "; ".join(self._headline(kind, count) for kind, count in counts.items())
        lines = [
            Line(self._describe(each), url=self.url(each.action)) for each in items[:MAX_LISTED]
        ]
        if len(items) > MAX_LISTED:
            more = self.gettext("And {count} more.", count=len(items) - MAX_LISTED)
            lines.append(Line(more, url=self.page("/")))
        return Message(self.title(summary), lines, self.link_text)

    def findings(self, kinds: Mapping[str, str]) -> Message:
        """`kinds` is by the finding's id."""
        lines = [
            Line(self.phrase("finding", kind), url=self.page(f"/findings?id={finding_id}"))
            for finding_id, kind in list(kinds.items())[:MAX_LISTED]
        ]
        if len(kinds) > MAX_LISTED:
            more = self.gettext("And {count} more.", count=len(kinds) - MAX_LISTED)
            lines.append(Line(more, url=self.page("/findings")))
        title = self.ngettext("{count} new finding", "{count} new findings", len(kinds))
        return Message(self.title(title), lines, self.link_text)

    def test_message(self) -> Message:
        line = Line(self.gettext("Messages to reviewers will arrive here."))
        return Message(self.title(self.gettext("a test")), [line])

    def _headline(self, kind: str, count: int) -> str:
        return self.gettext(
            "{actions} {state}",
            actions=self.ngettext("{count} action", "{count} actions", count),
            state=self._state(kind),
        )

    def _state(self, kind: str) -> str:
        return {
            "pending": self.gettext("waiting for approval"),
            "unknown": self.gettext("with an unknown outcome"),
            "stranded": self.gettext("waiting, but nobody can approve"),
            "reminder": self.gettext("about to expire"),
            "escalation": self.gettext("escalated, with no decision yet"),
        }[kind]

    def _describe(self, item: Item) -> str:
        what = self.gettext(
            "{what}: {state}.", what=self.about(item.action), state=self._state(item.kind)
        )
        return f"{what} {self.deadline(item.action)}".rstrip()
