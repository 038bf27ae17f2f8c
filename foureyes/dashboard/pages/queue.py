"""The queue, and deciding several of its actions at once."""

from typing import NamedTuple

from starlette.responses import Response

from approvals.commands import Vote
from authz.errors import Invalid, Refusal, Unauthenticated
from foureyes.dashboard.pages.action import checked_id, read_vote
from foureyes.dashboard.routing import Pages
from foureyes.dashboard.visit import Visit, local_path, redirect, whole_number
from foureyes.service import review
from foureyes.service.inputs import validate
from foureyes.service.queries import list_queue
from foureyes.service.views import ActionView, action_view
from projections.filters import QueueFilter

PAGE_ROWS = 50
MAX_AT_ONCE = 100
FILTERS = ("tool", "risk", "agent", "on_behalf_of", "business_id")

pages = Pages()


class Choice(NamedTuple):
    action: ActionView
    obstacle: str | None
    """The code of the reason why it is left out."""
    duplicates: list[ActionView]


@pages.get("/")
def queue(visit: Visit) -> Response:
    tab, filters = visit.query.get("tab", "pending"), visit.given(*FILTERS)
    paging = {"status": tab, "limit": PAGE_ROWS, **visit.given("cursor")}
    wanted = validate(QueueFilter, filters | paging)
    with visit.read() as reader:
        found, policy, now = list_queue(reader, wanted), reader.policy.file, reader.now
    return visit.page("queue", tab=tab, filters=filters, found=found, policy=policy, now=now)


@pages.get("/next")
def next_in_queue(visit: Visit) -> Response:
    """The one after an action that was skipped, else the most urgent."""
    wanted = validate(
        QueueFilter, {"status": visit.query.get("tab", "pending"), "limit": PAGE_ROWS}
    )
    with visit.read() as reader:
        ids = [action["id"] for action in list_queue(reader, wanted)["items"]]
    if (skipped := visit.query.get("after", "")) in ids:
        ids = ids[ids.index(skipped) + 1 :]
    return redirect(f"/actions/{ids[0]}") if ids else redirect("/", tab=wanted.status)


@pages.post("/several")
def confirm_several(visit: Visit) -> Response:
    """Shows each chosen action in full, as it is now. The votes name the revisions shown here."""
    decision = "approve" if visit.text("decision") == "approve" else "reject"
    choices = []
    with visit.read() as reader:
        for action_id in _chosen(visit):
            action = reader.visible_action(action_id)
            view, obstacle = action_view(reader, action), review.objection(reader, action)
            if view["status"] not in ("pending", "suggested"):
                obstacle = "not_pending"
            elif decision == "approve" and review.needs_its_own_look(reader, action):
                obstacle = "high_risk_in_bulk"
            copies = [] if obstacle else review.duplicates(reader, action)
            choices.append(Choice(view, obstacle, copies))
    back = local_path(visit.text("back"))
    return visit.page("several", decision=decision, choices=choices, back=back)


@pages.post("/several/votes")
def vote_on_several(visit: Visit) -> Response:
    votes = {
        action_id: read_vote(visit, whole_number(visit.text(f"revision.{action_id}"), "revision"))
        for action_id in _chosen(visit)
    }
    refused = {
        action_id: refusal
        for action_id, vote in votes.items()
        if (refusal := _cast(visit, action_id, vote))
    }
    back, recorded = local_path(visit.text("back")), len(votes) - len(refused)
    if refused:
        return visit.page("several_refused", 409, refused=refused, recorded=recorded, back=back)
    return redirect(f"{back}#recorded")


def _chosen(visit: Visit) -> list[str]:
    ids = list(dict.fromkeys(visit.form.getlist("action")))
    if not 0 < len(ids) <= MAX_AT_ONCE:
        raise Invalid("none_chosen", f"Choose from 1 to {MAX_AT_ONCE} actions.")
    return [checked_id(each) for each in ids]


def _cast(visit: Visit, action_id: str, vote: Vote) -> Refusal | None:
    try:
        visit.write(lambda transaction: review.vote_among_several(transaction, action_id, vote))
    except Unauthenticated:
        raise
    except Refusal as refusal:
        return refusal
    return None
