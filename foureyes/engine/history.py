"""A call's history, read through the cache, and loading it ahead of a decision."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from approvals.action import Action
from approvals.history.past import Content, Past, TooLong
from approvals.recall import recall_facts
from authz.assess import Call
from authz.history_plan import HistoryPlan, Recalled
from foureyes.engine.reader import Reader
from ledger import codec
from projections.history import SUBJECTS, subject_key
from projections.results import as_data, words_in


def past_of(reader: Reader, call: Call, before: int | None = None) -> Past:
    """What came before the call, or before the event `before`. Who may see it is not checked."""
    return _past(reader, call, before, _Records(reader))


def load_history(
    reader: Reader, plan: HistoryPlan, call: Call, itself: Action | None = None
) -> Generator[None, None, Recalled]:
    """The part of `Command.needs` that wants what judging the call reads of history.

    Returns the facts as they seem to be, from which the call's ids can be foreseen.
    """
    workspace = reader.workspace
    thread = reader.cache.threads.of(workspace, call)
    cached = [*map(workspace.want_action, thread.action_ids)]
    if not all(cached):
        yield
    records = _Records(reader, only_wants=True)
    past = _past(reader, call, None, records)
    if _want_contents(reader, plan, past):
        yield
    # Which writes could outdate a fact follows from its source, and then from their summaries.
    facts = Recalled()
    with suppress(TooLong):
        facts, _ = recall_facts(plan, call, past, reader.now, itself)
    if records.asked:
        yield
        for business_id, since in records.asked:
            for action_id in records.write_ids(business_id, since):
                workspace.want_action(action_id)
    return facts


def _past(reader: Reader, call: Call, before: int | None, records: "_Records") -> Past:
    workspace = reader.workspace
    thread = reader.cache.threads.of(workspace, call, before)
    if thread.end is not None:
        return Past((), (), records, before, is_too_long=True)
    calls = [*map(workspace.want_action, thread.action_ids)]
    if not all(calls):
        calls = [*map(workspace.action, thread.action_ids)]
    return Past([*filter(None, calls)], [*thread.messages], records, before)


def _want_contents(reader: Reader, plan: HistoryPlan, past: Past) -> bool:
    """Returns whether any is not loaded yet."""
    seqs: list[int | None] = [*past.messages] if plan.reads_messages else []
    tools, loaded = plan.source_tools, reader.cache.payloads
    sources = [each for each in past.succeeded if tools is None or each.tool in tools]
    seqs += [each.result_seq for each in sources]
    seqs += [each.arguments_seq for each in sources]
    if plan.facts and not all(each.business_id for each in sources):
        seqs += [each.arguments_seq for each in past.writes]
    unloaded = [seq for seq in seqs if seq not in loaded]
    reader.want_payloads(unloaded)
    return bool(unloaded)


def _data_in(payload: dict[str, Any]) -> Any:
    if "result" in payload:
        return as_data(payload["result"])
    return words_in(payload["body"]) if "body" in payload else payload.get("arguments")


class _Records:
    """`approvals.history.past.Records`. With `only_wants`, writes are asked for and not given."""

    def __init__(self, reader: Reader, *, only_wants: bool = False) -> None:
        self._reader, self._only_wants = reader, only_wants
        self._contents = reader.cache.threads.contents
        self.asked: list[tuple[str, datetime]] = []

    def content(self, seq: int) -> Content | None:
        if seq not in self._contents:
            content = None
            if (payload := self._reader.payload(seq)) is not None:
                cache = self._reader.cache
                content = Content(_data_in(payload), cache.payload_sizes[seq], codec.dumps)
                cache.payload_bytes += content.size_bytes
            self._contents[seq] = content
        return self._contents[seq]

    def writes(self, business_id: str, since: datetime) -> list[Action]:
        workspace = self._reader.workspace
        for tool in self._reader.policy.write_tools:
            workspace.want(SUBJECTS, subject_key(tool, business_id))
        if self._only_wants:
            self.asked.append((business_id, since))
            return []
        return [*filter(None, map(workspace.action, self.write_ids(business_id, since)))]

    def write_ids(self, business_id: str, since: datetime) -> Iterator[str]:
        for tool in self._reader.policy.write_tools:
            tally = self._reader.workspace.get(SUBJECTS, subject_key(tool, business_id))
            yield from tally.newest_open
            if tally.succeeded and tally.succeeded.time >= since:
                yield tally.succeeded.action_id
