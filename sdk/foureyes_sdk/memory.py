"""Values kept for a later step that may never come."""

import os
from collections import OrderedDict
from typing import Any

MAX_REMEMBERED = 10_000


class Memory:
    """Gives each value out once. When it is full, the oldest makes room."""

    def __init__(self) -> None:
        self._values: OrderedDict[tuple[int, object], Any] = OrderedDict()

    def put(self, key: object, value: Any) -> None:
        # Keyed by process, or a forked child would be given the parent's values a second time.
        self._values[os.getpid(), key] = value
        if len(self._values) > MAX_REMEMBERED:
            self._values.popitem(last=False)

    def take(self, key: object) -> Any:
        return self._values.pop((os.getpid(), key), None) if self._values else None
