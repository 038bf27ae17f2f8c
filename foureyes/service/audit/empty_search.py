"""Telling a search that found nothing from one with a misspelt name in it."""

from foureyes.engine.reader import Reader
from projections import search
from projections.filters import ActionFilter, EventFilter, filters_of_kind


def unmatched_filters(reader: Reader, wanted: ActionFilter) -> dict[str, str]:
    """The ids and names asked for that, even alone, match no event that the caller may see."""
    texts = [*filters_of_kind("text"), "type"]
    given = {name: value for name in texts if (value := getattr(wanted, name, None))}
    return {
        name: value
        for name, value in given.items()
        if not search.find_events(
            reader.workspace, reader.scope, EventFilter.model_validate({name: value, "limit": 1})
        )
    }
