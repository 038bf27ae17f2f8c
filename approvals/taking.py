"""Taking an action, so that colleagues know to leave it. It is a sign, and keeps nobody out."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from approvals import events
from approvals.action import Action
from approvals.commands import Release, Take
from approvals.context import Context
from approvals.errors import Conflict
from approvals.events import Step
from approvals.votes import already_voted, require_room, require_voter, right_to_vote
from authz.ids import person
from authz.terms import bare_name

TAKEN_FOR = timedelta(minutes=10)


def taken_by(action: Action, now: datetime) -> str | None:
    """Who has the action, unless their time has run out or it waits no longer."""
    taken = action.taken
    return taken.by if taken and now < taken.until and _waits(action) else None


def take(action: Action, command: Take, context: Context) -> Iterator[Step]:
    """Taking it again keeps it longer."""
    taker, now = command.by.principal, context.now
    require_voter(action, command.by, context.policy)
    if not _waits(action):
        raise Conflict("not_pending", f"The action is {action.status}, and waits for nobody.")
    if action.status == "pending" and not right_to_vote(action, command.by, context.policy):
        raise already_voted(action, command.by)
    holder = taken_by(action, now)
    if holder and person(holder) == person(taker):
        if action.taken and action.taken.until - now > TAKEN_FOR / 2:
            return
    elif holder and not command.over:
        raise Conflict(
            "taken", f"{bare_name(holder)} has this action. Choose another, or take it over."
        )
    require_room(action)
    yield Step(events.Taken(now + TAKEN_FOR))


def release(action: Action, command: Release, context: Context) -> Iterator[Step]:
    """Giving back what one does not have is harmless."""
    holder = taken_by(action, context.now)
    if holder and command.by.is_person and person(holder) == person(command.by.principal):
        yield Step(events.Released())


def _waits(action: Action) -> bool:
    unrated = action.takes_ratings and not action.votes
    return unrated or action.status in ("pending", "unknown")
