"""Telling a search that found nothing from one with a misspelt name in it."""

from foureyes.engine.reader import Reader
from projections import search
from projections.filters import ActionFilter, EventFilter

_FREE_TEXT = (
    *("business_id", "request_id", "action_id", "agent", "actor", "approver", "on_behalf_of"),
    *("conversation_id", "tool", "rule", "type"),
)


def unmatched_filters(reader: Reader, wanted: ActionFilter) -> dict[str, str]:
    """The ids and names asked for that, even alone, match no event that the caller may see."""
    given = {name: value for name in _FREE_TEXT if (value := getattr(wanted, name, None))}
    return {
        name: value
        for name, value in given.items()
        if not search.find_events(
            reader.workspace, reader.scope, EventFilter.model_validate({name: value, "limit": 1})
        )
    }
