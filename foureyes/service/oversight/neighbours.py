"""What surrounds an action: what its user asked for, and other actions on its business ids."""

from collections.abc import Iterator
from contextlib import suppress

from approvals.action import Action
from approvals.commands import call_of
from approvals.same_call import business_ids
from authz.terms import BUILT_IN_TOOLS
from foureyes.engine.history import past_of
from foureyes.engine.reader import Reader
from foureyes.errors import NotFound
from foureyes.service.actions.queries import list_actions
from foureyes.service.views import ActionView, EventView, action_view, event_page, event_view
from projections.filters import ActionFilter
from projections.search import find_uses, ids_used_by_others
from projections.traces import find_intents
from projections.visibility import is_bounded, sees_event

MAX_NEIGHBOURS = 20
MAX_INTENTS = 5


def intents(reader: Reader, action: Action) -> list[EventView]:
    """The request's newest intents and the user's last messages in its conversation, in order."""
    found = find_intents(reader.workspace, reader.scope, action, MAX_INTENTS)
    events = {each["seq"]: each for each in event_page(reader, found, MAX_INTENTS)["items"]}
    messages = past_of(reader, call_of(action, {}, {})).messages
    wanted = [seq for seq in messages if seq < action.seq][-MAX_INTENTS:]
    if action.status in ("pending", "approved"):  # Later words bear only on what is still open.
        wanted += [seq for seq in messages if seq > action.seq][-MAX_INTENTS:]
    events |= users_words(reader, [seq for seq in wanted if seq not in events])
    return [events[seq] for seq in sorted(events)]


def users_words(reader: Reader, seqs: list[int]) -> dict[int, EventView]:
    """Messages from the history of an action that the caller sees, but none beyond a `where`."""
    if is_bounded(reader.scope):
        seqs = [seq for seq in seqs if sees_event(reader.workspace, reader.scope, seq)]
    if not seqs:
        return {}
    reader.want_payloads(seqs)
    return {seq: event_view(reader, each) for seq, each in reader.log.envelopes(seqs).items()}


def neighbours(reader: Reader, action: Action) -> tuple[list[ActionView], bool]:
    """Newest first, and whether there are more."""
    if not action.business_id:
        return [], False
    wanted = ActionFilter(business_id=action.business_id, order="desc", limit=MAX_NEIGHBOURS)
    page = list_actions(reader, wanted)
    others = [each for each in page["items"] if each["id"] != action.id]
    return others, page["next_cursor"] is not None


def duplicates(reader: Reader, action: Action) -> list[ActionView]:
    """Those that a guard named, and other uses of the tool on its business ids that are not off."""
    found = {each.id: each for each in _on_the_same_ids(reader, action) if each.id != action.id}
    for reason in action.decision.reasons:
        if reason.code in ("duplicate", "pending_copy") and reason.action_id:
            with suppress(NotFound):
                found[reason.action_id] = reader.visible_action(reason.action_id)
    return [action_view(reader, each) for each in found.values()]


def _on_the_same_ids(reader: Reader, action: Action) -> Iterator[Action]:
    if action.decision.risk == "read" or action.tool in BUILT_IN_TOOLS:
        return
    for any_id in ids_used_by_others(reader.workspace, action, business_ids(action)):
        for other in find_uses(reader.workspace, reader.scope, action.tool, any_id, MAX_NEIGHBOURS):
            if reader.current(other).status != "expired" and any_id in business_ids(other):
                yield other
