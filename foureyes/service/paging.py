"""Pages of the lists that are short enough to read whole."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime

from foureyes.service.views import Page, View
from ledger.envelope import to_micros
from projections.filters import Paging


def page_of(
    items: Sequence[View], paging: Paging, made_at: Callable[[View], datetime] | None = None
) -> Page[View]:
    """Give `made_at` if items may be removed, oldest first: a removal then shifts no later page."""
    after = tuple(map(int, paging.cursor.split("."))) if paging.cursor else ()
    ties: Counter[int] = Counter()
    rest = []
    for item in items:
        micros = to_micros(made_at(item)) if made_at else 0
        ties[micros] += 1
        if (place := (micros, ties[micros])) > after:
            rest.append((place, item))
    more = len(rest) > paging.limit
    return {
        "items": [item for _, item in rest[: paging.limit]],
        "next_cursor": "{}.{}".format(*rest[paging.limit - 1][0]) if more else None,
    }
