"""Where a call's arguments and facts came from, and what its user said, for a person to see."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, Literal, NamedTuple

from approvals import commands
from approvals.action import Action
from approvals.history.grounding import Places
from approvals.history.past import Past, TooLong
from approvals.history.words import Scalar, scalars
from authz.terms import BUILT_IN_TOOLS
from foureyes.engine.history import past_of
from foureyes.engine.reader import Reader
from foureyes.service.oversight.neighbours import users_words
from foureyes.service.views import ActionView, EventView, action_view
from projections.results import as_data
from projections.visibility import is_bounded, sees

MAX_VALUES = 300
MAX_QUOTED_TURNS = 10
MAX_SOURCES_OF_FACT = 20

Path = tuple[str | int, ...]


class Link(NamedTuple):
    id: str
    tool: str


class Origin(NamedTuple):
    """Of one value. It is `unknown` if some of the history is erased, or is too long to search."""

    kind: Literal["said", "read", "edited", "nowhere", "unknown"]
    seq: int | None = None
    """The message in which it was said."""
    call: Link | None = None
    """The call that gave it, if the caller may see that call."""


class Source(NamedTuple):
    """One result that a fact was taken from. `view` is None if it is out of the caller's reach."""

    call: Link | None
    view: ActionView | None

    @property
    def value(self) -> Any:
        return self.view and as_data(self.view["result"])


class Fact(NamedTuple):
    name: str
    sources: list[Source]
    """The newest, oldest first."""
    more: int


class Turn(NamedTuple):
    event: EventView
    is_later: bool
    """The user wrote it after the call was proposed."""


class Origins(NamedTuple):
    arguments: dict[Path, Origin]
    facts: list[Fact]
    turns: list[Turn]


def origins(reader: Reader, action: Action, intents: list[EventView]) -> Origins:
    """The caller must be known to see the action. Older messages that it quotes join `intents`."""
    arguments = (reader.payload(action.arguments_seq) or {}).get("arguments")
    if arguments is None or action.tool in BUILT_IN_TOOLS:
        return Origins({}, [], [Turn(each, is_later=False) for each in intents])
    call = commands.call_of(action, arguments, {})
    found = _of_arguments(reader, action, arguments, past_of(reader, call, action.arguments_seq))
    facts = [
        _fact(reader, key.removeprefix("facts."), seqs)
        for key, seqs in action.decision.read.items()
        if key.startswith("facts.")
    ]
    events = {each["seq"]: each for each in intents}
    quoted = {each.seq for each in found.values() if each.seq is not None} - events.keys()
    events |= users_words(reader, sorted(quoted)[-MAX_QUOTED_TURNS:])
    return Origins(found, facts, [Turn(events[seq], seq > action.seq) for seq in sorted(events)])


def _of_arguments(
    reader: Reader, action: Action, arguments: dict[str, Any], past: Past
) -> dict[Path, Origin]:
    values = dict(islice(_values(arguments), MAX_VALUES))
    proposed = dict(_values((reader.payload(action.seq) or {}).get("arguments")))
    # Where a value occurs in several results, the one that the policy relied on is named.
    relied_on = {seq for seqs in action.decision.read.values() for seq in seqs}
    sources = [each for each in past.succeeded if each.result_seq in relied_on]
    messages = [seq for seq in past.messages if seq < action.seq]
    places, found = Places(past, messages, None, sources), dict.fromkeys(values, Origin("unknown"))
    if past.is_too_long:
        return found
    seqs = [*messages, *(each.result_seq for each in past.succeeded)]
    reader.want_payloads(seqs)
    links: dict[str, Link | None] = {}
    with suppress(TooLong):
        for path, value in values.items():
            if (origin := places.origin(value)) is None:
                if proposed.get(path) != value:
                    found[path] = Origin("edited")
                elif None not in map(past.content, filter(None, seqs)):
                    found[path] = Origin("nowhere")
            elif (source := origin.action) is None:
                found[path] = Origin("said", seq=origin.seq)
            else:
                if source.id not in links:
                    links[source.id] = _link(reader, source)
                found[path] = Origin("read", call=links[source.id])
    return found


def _values(value: Any, path: Path = ()) -> Iterator[tuple[Path, Scalar]]:
    """Each text and number. A blank, a truth value and a null come from nowhere in particular."""
    if isinstance(value, dict | list):
        for step, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _values(each, (*path, step))
    else:
        yield from ((path, each) for each in scalars(value) if str(each).strip())


def _link(reader: Reader, source: Action) -> Link | None:
    return Link(source.id, source.tool) if sees(reader.workspace, reader.scope, [source]) else None


def _fact(reader: Reader, name: str, seqs: tuple[int, ...]) -> Fact:
    """Whoever sees a call sees the facts that it was judged on, but none from beyond a `where`."""
    newest = seqs[-MAX_SOURCES_OF_FACT:]
    envelopes, sources = reader.log.envelopes(newest), []
    for source in filter(
        None, (reader.workspace.action(envelopes[s].action_id or "") for s in newest)
    ):
        link = _link(reader, source)
        is_shown = link is not None or not is_bounded(reader.scope)
        sources.append(Source(link, action_view(reader, source) if is_shown else None))
    return Fact(name, sources, len(seqs) - len(newest))
