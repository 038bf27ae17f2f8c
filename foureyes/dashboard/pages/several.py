"""Deciding several actions at once, after a page that shows each in full."""

from typing import NamedTuple

from starlette.datastructures import QueryParams
from starlette.responses import Response

from foureyes.dashboard import editing
from foureyes.dashboard.pages.action import checked_id, read_vote
from foureyes.dashboard.routing import Pages, status_of
from foureyes.dashboard.visit import Visit, local_path, redirect, whole_number
from foureyes.errors import Conflict, Invalid, Refusal
from foureyes.service.oversight.review import Review, review
from foureyes.service.oversight.shown import needs_its_own_look, vote_on_several

MAX_AT_ONCE = 100

pages = Pages()


class Chosen(NamedTuple):
    review: Review
    obstacle: str | None
    """The code of the reason why it is left out."""
    changed: list[str]
    """What has changed since this page last showed it."""


@pages.get("/several")
def confirm(visit: Visit, refusal: Refusal | None = None) -> Response:
    sent = visit.form or visit.query
    decision = "approve" if sent.get("decision") == "approve" else "reject"
    chosen = []
    with visit.read() as reader:
        for action in reader.visible_actions(_ids(sent)):
            seen = review(reader, action.id)
            obstacle = None if seen.may_turn and decision == "reject" else seen.objection
            if seen.action["status"] != "pending" and not action.takes_ratings:
                obstacle = "not_pending"
            elif decision == "approve" and needs_its_own_look(reader, action):
                obstacle = "high_risk_in_bulk"
            changed = seen.shown.changes_since(visit.text(f"shown.{action.id}")) if refusal else []
            chosen.append(Chosen(seen, obstacle, changed))
    return visit.page(
        "several",
        status_of(refusal) if refusal else 200,
        decision=decision,
        chosen=sorted(chosen, key=lambda each: not each.changed),
        differences=editing.changes,
        back=local_path(sent.get("back")),
        refusal=refusal,
    )


@pages.post("/several/votes")
def vote(visit: Visit) -> Response:
    try:
        votes = {
            action_id: (
                read_vote(visit, whole_number(visit.text(f"revision.{action_id}"), "revision")),
                visit.text(f"shown.{action_id}"),
            )
            for action_id in _ids(visit.form)
        }
        cast = visit.decide(votes, lambda transaction: vote_on_several(transaction, votes))
    except (Conflict, Invalid) as refusal:
        return confirm(visit, refusal)
    back = local_path(visit.text("back"))
    refused = [each for each in cast if each.refusal]
    recorded = [each.action for each in cast if not each.refusal]
    waiting = [action for action in recorded if action["status"] == "pending"]
    if not refused and not waiting:
        return redirect(f"{back}#recorded")
    return visit.page(
        "several_outcome",
        409 if refused else 200,
        refused=refused,
        waiting=waiting,
        recorded=len(recorded),
        back=back,
    )


def _ids(sent: QueryParams) -> list[str]:
    ids = list(dict.fromkeys(sent.getlist("action")))
    if not 0 < len(ids) <= MAX_AT_ONCE:
        raise Invalid("none_chosen", f"Choose from 1 to {MAX_AT_ONCE} actions.")
    return [checked_id(each) for each in ids]
