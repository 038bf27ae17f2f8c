"""What a card says. Whatever an agent or its user wrote is quoted, one value to a line."""

from collections.abc import Iterator
from typing import Any

from foureyes.relay.message import MAX_CHARACTERS, Buttons, Line, Message, Tone
from foureyes.relay.wording import Wording
from foureyes.service.oversight.shown import Shown
from foureyes.service.terms import Action, bare_name, codec
from foureyes.visible_text import visible

WENT_AHEAD = ("approved", "running", "succeeded", "failed", "unknown")


def full_card(
    wording: Wording, action: Action, shown: Shown, facts: dict[str, Any], ticket: str
) -> Message | None:
    """None unless all that the stamp covers fits on it whole."""
    _, view = wording.gettext, shown.action
    if shown.intents or view["erased"]:
        return None
    if len(codec.dumps([view["arguments"], facts])) > 4 * MAX_CHARACTERS:
        return None
    warnings = list(_warnings(wording, shown))
    lines = [*warnings, Line(wording.about(action))]
    for label, value in (
        (_("Business id"), view["business_id"]),
        (_("End user"), view["on_behalf_of"]),
    ):
        if value:
            lines.append(Line(f"{label}: {_quoted(value)}"))
    if view["revision"] > 1:
        lines.append(Line(_("Revision {number}", number=view["revision"]), is_heading=True))
    reasons = [Line(f"· {wording.phrase('reason', each)}") for each in view["reasons"]]
    stated = [Line(f"· {_quoted(view['reason'])}")] if view["reason"] else []
    for heading, part in (
        (_("Arguments"), list(_fields(view["arguments"] or {}))),
        (_("Facts"), list(_fields(facts))),
        (_("The agent's reason"), stated),
        (_("Why it needs a person"), [*reasons, *_votes(wording, shown)]),
    ):
        lines += [Line(heading, is_heading=True), *part] if part else []
    lines.append(Line(wording.deadline(action), url=wording.url(action)))
    subject = f"{visible(action.tool)} {_quoted(view['business_id'] or action.id)}"[:200]
    buttons = Buttons(ticket, _("Approve"), _("Reject"), _("Comment"), _("Go back"), subject)
    tone: Tone = "warning" if warnings else "waiting"
    card = Message(_title(wording, action), lines, wording.link_text, tone, buttons)
    return card if card.fits else None


def link_card(wording: Wording, action: Action, why: str = "") -> Message:
    """It holds nothing that an agent or its user wrote."""
    lines = [wording.about(action), *filter(None, [why])]
    last = Line(wording.deadline(action), url=wording.url(action))
    return Message(_title(wording, action), [*map(Line, lines), last], wording.link_text)


def closed_card(wording: Wording, action: Action, *, with_names: bool) -> Message:
    """The details go, as no later erasure could reach them in the chat."""
    _, went_ahead = wording.gettext, action.status in WENT_AHEAD
    deciders = action.votes if went_ahead else action.votes[-1:] * (action.status == "rejected")
    names = ", ".join(_voter(wording, each.voter, each.lender) for each in deciders)
    decided = _("Decided by {names}.", names=names) if names and with_names else ""
    status = wording.phrase("status", "approved" if went_ahead else action.status)
    lines = [Line(wording.about(action)), Line(decided, url=wording.url(action))]
    title = wording.title(f"{wording.phrase('tool', action.tool)} · {status}")
    return Message(title, lines, wording.link_text, "good" if went_ahead else "over")


def withdrawn_card(wording: Wording) -> Message:
    _ = wording.gettext
    return Message(wording.title(_("This action is no longer for this channel.")), [], tone="over")


def _title(wording: Wording, action: Action) -> str:
    tool, status = wording.phrase("tool", action.tool), wording.phrase("status", "pending")
    return wording.title(f"{tool} · {status}")


def _warnings(wording: Wording, shown: Shown) -> Iterator[Line]:
    _ = wording.gettext
    if shown.duplicates or any(each["code"] == "duplicate" for each in shown.action["reasons"]):
        yield Line(_("Possible duplicate"), is_heading=True)
    for other in sorted(shown.duplicates, key=lambda each: each["id"]):
        status = "approved" if other["status"] in ("running", "succeeded") else other["status"]
        about = f"{wording.phrase('status', status)}, {wording.time(other['created_at'])}"
        yield Line(f"· {about}", url=wording.page(f"/actions/{other['id']}"))
    if shown.held:
        warning = _("A hold is on. Even if approved, this cannot run until the hold is lifted.")
        yield Line(warning, is_heading=True)


def _votes(wording: Wording, shown: Shown) -> Iterator[Line]:
    _, view = wording.gettext, shown.action
    for need in view["requirements"]:
        if need["role"] or need["quorum"] > 1:
            who = visible(need["role"] or _("Any approver"))
            yield Line(f"· {who}: {wording.phrase('votes', need)}")
    for vote in view["votes"]:
        yield Line(f"· {_voter(wording, vote['voter'], vote['lender'])}: {_('Voted to approve')}")


def _voter(wording: Wording, voter: str, lender: str | None) -> str:
    _, name = wording.gettext, visible(bare_name(voter))
    if lender is None:
        return name
    return _("{name}, standing in for {lender}", name=name, lender=visible(bare_name(lender)))


def _fields(values: dict[str, Any], within: str = "") -> Iterator[Line]:
    for key, value in values.items():
        name = within + (visible(key) if key.isidentifier() else _quoted(key))
        if isinstance(value, dict) and value:
            yield from _fields(value, f"{name}.")
        else:
            yield Line(f"· {name}: {_quoted(value)}")


def _quoted(value: Any) -> str:
    return visible(codec.dumps(value).decode())
