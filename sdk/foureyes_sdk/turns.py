"""Which of an end user's messages have yet to be recorded, and under which ids.

A framework shows the whole conversation at each step, to whichever process serves that step. The
server drops a note whose id it knows, so each message gets ids that any process can work out:

- by its text, and how often that was said before. An earlier message is sent under this id.
- by its request too. A new message is sent under this id, with the other as its alias, so that a
  "no" is recorded even if the framework has forgotten an earlier "no".
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from foureyes_sdk.request import Request


class Turn(NamedTuple):
    id: str
    text: str
    is_intent: bool
    alias: str | None = None


class Turns:
    """What this process has recorded of one end user's side of one conversation."""

    def __init__(self, key: Callable[..., str]) -> None:
        self.lock = threading.Lock()
        """Held until the turns are queued, so that no call in another thread overtakes them."""
        self._key = key
        self._sent: set[str] = set()
        self._ids: dict[tuple[str, int], str] = {}
        self._newest: tuple[str, Turn] | None = None

    def unrecorded(self, request: Request, texts: Sequence[str], *, ends_new: bool) -> list[Turn]:
        """`texts` are oldest first. `ends_new` says that the model has yet to answer the last."""
        turns = list(self._by_text(request, texts))
        if not turns:
            return []
        last = turns.pop()._replace(is_intent=True)
        found = [turn for turn in turns if turn.id not in self._sent]
        is_stated = request.intent == last.text
        if is_stated and not found and self._newest and self._newest[1].text == last.text:
            self._sent.add(last.id)  # `gate.request` has just recorded it.
        elif ends_new:
            found += self._new(request, texts, last._replace(is_intent=not is_stated))
        elif last.id not in self._sent:
            found.append(last._replace(is_intent=not is_stated))
        self._sent.update(each for turn in found for each in (turn.id, turn.alias) if each)
        return found

    def _by_text(self, request: Request, texts: Sequence[str]) -> Iterator[Turn]:
        counts = Counter[str]()
        for text in texts:
            if (said := (text, counts[text])) not in self._ids:
                self._ids[said] = self._key("said", *request.history, *said)
            counts[text] += 1
            yield Turn(self._ids[said], text, is_intent=False)

    def _new(self, request: Request, texts: Sequence[str], last: Turn) -> Iterator[Turn]:
        chat = [] if request.conversation_id in (None, request.id) else [request.conversation_id]
        usual = turn_id = self._key("intent", request.id, request.on_behalf_of, *texts, *chat)
        if self._newest and self._newest[0] == usual:
            return
        if self._newest and usual in self._sent:  # Said again, after something else.
            turn_id = self._key(usual, self._newest[1].id)
        self._newest = usual, Turn(turn_id, last.text, last.is_intent, last.id)
        yield self._newest[1]
