"""One action: all that a person needs to decide it, and the forms that do."""

from collections.abc import Callable
from typing import Any

from starlette.responses import Response

from foureyes.dashboard import editing
from foureyes.dashboard.rendering import url
from foureyes.dashboard.routing import Pages, status_of
from foureyes.dashboard.visit import Visit, redirect, whole_number
from foureyes.errors import Conflict, Forbidden, Invalid, NotFound, Refusal, TooLarge
from foureyes.service.actions.queries import list_events
from foureyes.service.actions.reveal import reveal
from foureyes.service.inputs import (
    CancelInput,
    ResolveInput,
    RevealInput,
    VoteInput,
    WithdrawInput,
    validate,
)
from foureyes.service.oversight.changes import Decide
from foureyes.service.oversight.review import review
from foureyes.service.oversight.shown import Choice, decide_as_shown, require_unchanged
from foureyes.service.terms import EventFilter, commands, is_id

MAX_EVENTS = 60
QUEUE_FILTERS = (
    "tool",
    "risk",
    "agent",
    "on_behalf_of",
    "business_id",
    "label",
    "min_amount",
    "max_amount",
)

pages = Pages()


@pages.get("/actions/{id}")
def action_page(visit: Visit, refusal: Refusal | None = None) -> Response:
    """`shown`, in the form or the address, is an earlier stamp. What changed since is named."""
    with visit.read() as reader:
        seen = review(reader, _id(visit))
        history = list_events(reader, EventFilter(action_id=_id(visit), limit=MAX_EVENTS))
    stamp = visit.text("shown") if refusal else visit.query.get("shown")
    return visit.page(
        "action",
        status_of(refusal) if refusal else 200,
        review=seen,
        action=seen.action,
        history=history,
        changed=[] if stamp is None else seen.shown.changes_since(stamp),
        edit_fields=editing.edit_fields(seen),
        retyped=editing.retyped(seen, visit),
        differences=editing.changes,
        queue=queue_of(visit),
        refusal=refusal,
    )


def _or_back(view: Callable[[Visit], Response]) -> Callable[[Visit], Response]:
    """A refusal is shown on the action as it now stands, with what was typed still there."""

    def attempt(visit: Visit) -> Response:
        try:
            return view(visit)
        except (Conflict, Forbidden, Invalid, TooLarge) as refusal:
            return action_page(visit, refusal)

    return attempt


@pages.post("/actions/{id}/edit")
@_or_back
def confirm_edit(visit: Visit) -> Response:
    """Shows the difference. Its button sends the whole new arguments, as they are shown."""
    with visit.read() as reader:
        seen = review(reader, _id(visit))
    require_unchanged(seen.shown, visit.text("shown"))
    retyped = editing.retyped(seen, visit)
    arguments = editing.edited_arguments(seen, retyped)
    changes = editing.changes(seen.action["arguments"] or {}, arguments)
    if not changes:
        raise Invalid("nothing_edited", "Nothing was changed. Approve it as it is.")
    return visit.page(
        "edit",
        review=seen,
        action=seen.action,
        arguments=arguments,
        changes=changes,
        retyped=retyped,
        queue=queue_of(visit),
    )


@pages.post("/actions/{id}/votes")
@_or_back
def vote(visit: Visit) -> Response:
    edited = visit.text("arguments")
    arguments = editing.parse(edited, "arguments") if edited else None
    revision = whole_number(visit.text("revision"), "revision")
    return _decide(visit, read_vote(visit, revision, arguments))


@pages.post("/actions/{id}/withdraw")
@_or_back
def withdraw(visit: Visit) -> Response:
    """It names no stamp: whatever has changed, one vote fewer lets nothing run."""
    given = validate(WithdrawInput, {"comment": visit.text("comment").strip() or None})
    visit.write(Decide(_id(visit), commands.Withdraw(visit.caller, given.comment)))
    return _back(visit, "#recorded")


@pages.post("/actions/{id}/take")
@_or_back
def take(visit: Visit) -> Response:
    visit.write(Decide(_id(visit), commands.Take(visit.caller, bool(visit.text("over")))))
    return _back(visit)


@pages.post("/actions/{id}/release")
def release(visit: Visit) -> Response:
    visit.write(Decide(_id(visit), commands.Release(visit.caller)))
    return _back(visit)


@pages.post("/actions/{id}/resolve")
@_or_back
def resolve(visit: Visit) -> Response:
    given = validate(ResolveInput, {"outcome": visit.text("outcome"), "comment": _reason(visit)})
    return _decide(visit, commands.Resolve(visit.caller, given.outcome, given.comment))


@pages.post("/actions/{id}/cancel")
@_or_back
def cancel(visit: Visit) -> Response:
    given = validate(CancelInput, {"comment": _reason(visit)})
    return _decide(visit, commands.Cancel(visit.caller, given.comment))


@pages.post("/actions/{id}/reveal")
@_or_back
def reveal_action(visit: Visit) -> Response:
    given = validate(RevealInput, {"reason": visit.text("reason").strip()})
    action = visit.write(lambda transaction: reveal(transaction, _id(visit), given.reason))
    return visit.page("revealed", action=action, queue=queue_of(visit))


def queue_of(visit: Visit) -> dict[str, str]:
    """The tab and filters of the queue that the person is working through."""
    return visit.given("tab", *QUEUE_FILTERS)


def read_vote(visit: Visit, revision: int, arguments: Any = None) -> commands.Vote:
    decision = visit.text("decision")
    comment = _reason(visit) if decision == "reject" else visit.text("comment").strip() or None
    fields = {"decision": decision, "revision": revision, "comment": comment}
    given = validate(VoteInput, fields | {"arguments": arguments})
    return commands.Vote(
        visit.caller, given.decision, given.revision, given.comment, given.arguments
    )


def checked_id(action_id: str) -> str:
    if not is_id(action_id):
        raise NotFound("not_found", "There is no such action that you may see. Check the id.")
    return action_id


def _decide(visit: Visit, choice: Choice) -> Response:
    visit.decide([_id(visit)], decide_as_shown(_id(visit), choice, visit.text("shown")))
    return _back(visit, "#recorded")


def _back(visit: Visit, fragment: str = "") -> Response:
    return redirect(url(f"/actions/{_id(visit)}", **queue_of(visit)) + fragment)


def _id(visit: Visit) -> str:
    return checked_id(visit.request.path_params["id"])


def _reason(visit: Visit) -> str:
    if not (reason := visit.text("comment").strip()):
        raise Invalid("reason_needed", "Give a reason.")
    return reason
