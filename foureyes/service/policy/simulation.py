"""Trying a policy on all recorded actions and imported calls. The real database is only read."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime
from typing import Any

from pydantic import Field
from sqlalchemy import Connection

from approvals import events
from authz.tokens import Caller
from foureyes.engine.reader import Reader
from foureyes.service.actions.demotion import DEMOTION
from foureyes.service.audit.imports.revisions import first_id
from foureyes.service.child import run_in_child
from foureyes.service.inputs import Input
from foureyes.service.policy import reenactment
from foureyes.service.policy.reenactment import Recorded
from foureyes.service.policy.sandbox import Sandbox, sandbox, scratch_database
from foureyes.service.policy.simulation_report import Findings, Simulation, Trial
from foureyes.service.policy.versions import candidate_policy
from foureyes.service.service import Service
from ledger import codec
from ledger.envelope import Envelope, from_micros, to_micros
from ledger.log import PAGE_EVENTS, Log
from projections.filters import Id
from projections.replay import Progress, quietly
from projections.threads import is_from_user, is_imported

MAX_PAGE_BYTES = 4 << 20
PAYLOADS_AT_ONCE = 50

_HOLDERS_OF_ARGUMENTS = (events.Proposed.TYPE, events.Edited.TYPE, "tool_call")
_HOLDERS_OF_HISTORY = (*_HOLDERS_OF_ARGUMENTS, events.Reported.TYPE, "intent", "message")


class Candidate(Input):
    text: str = Field(description="The policy to try.")
    agent: Id | None = Field(None, description="Try the imported calls as this agent's.")
    examples: int = Field(3, ge=0, le=1000, description="How many for each kind of change.")


def simulate(reader: Reader, candidate: Candidate, progress: Progress = quietly) -> Simulation:
    """Tries a policy on all history. It keeps a core busy, so a server uses `simulate_apart`."""
    reader.scope.require("admin", "audit")
    # Examples name actions, which only an auditor may see.
    examples = candidate.examples if reader.scope.sees_everything else 0
    policy = candidate_policy(reader, candidate.text)
    findings = Findings(policy, reader.in_force.policy_version, examples)
    # The candidate, then the policy in force. Earlier versions made the recorded decisions, so
    # those cannot say what this change would change.
    texts = dict.fromkeys(filter(None, [candidate.text, reader.policy.text]))
    reads_history = policy.reads_history or reader.policy.reads_history
    holders = _HOLDERS_OF_HISTORY if reads_history else _HOLDERS_OF_ARGUMENTS
    log = reader.log
    size, done = log.head().size, 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        progress(done, size)

    def payload_of(seq: int) -> Any:
        return _payloads(log, [seq])[0].get(seq)

    with scratch_database() as calls:
        calls.exec_driver_sql("CREATE TABLE calls (note PRIMARY KEY, time, first_seq, seq)")
        with ExitStack() as stack:
            sandboxes = [stack.enter_context(sandbox(text)) for text in texts]
            players = [reenactment.Actions(each, payload_of) for each in sandboxes]
            for envelopes in log.pages(0, size):
                heard = {each.seq for each in envelopes if reads_history and is_from_user(each)}
                wanted = [
                    each
                    for each in envelopes
                    if each.type in reenactment.Actions.TYPES
                    or (each.seq in heard and not is_imported(each))
                ]
                for page in _with_payloads(log, wanted, holders):
                    _compare(findings, sandboxes, [player.play(page) for player in players])
                advance(len(envelopes) - _keep_calls(calls, envelopes, heard))
            findings.totals.update(players[0].totals)
            _add_totals(findings, sandboxes[0])

        # In sandboxes of their own: real decisions never counted them, so neither may these.
        with ExitStack() as stack:
            sandboxes = [stack.enter_context(sandbox(text)) for text in texts]
            for envelopes in _calls_by_time(log, calls, candidate.agent):
                for page in _with_payloads(log, envelopes, holders):
                    trials = [reenactment.play_imported(each, page) for each in sandboxes]
                    _compare(findings, sandboxes, trials)
                advance(len(envelopes))
            _add_totals(findings, sandboxes[0])
    return findings.report()


async def simulate_apart(service: Service, caller: Caller, candidate: Candidate) -> Simulation:
    """`simulate` in a child process of low priority."""

    def admit(reader: Reader) -> None:
        reader.scope.require("admin", "audit")
        candidate_policy(reader, candidate.text)

    await service.query(caller, admit)
    return await run_in_child(service, caller, _simulate_job, candidate)


def _simulate_job(service: Service, caller: Caller, candidate: Candidate) -> Simulation:
    with service.read(caller) as reader:
        return simulate(reader, candidate)


def _compare(findings: Findings, sandboxes: list[Sandbox], trials: list[list[Trial]]) -> None:
    for after, before in zip(trials[0], trials[-1], strict=True):
        findings.add(before, after)
    for each in sandboxes:
        each.settle()


def _keep_calls(calls: Connection, envelopes: list[Envelope], messages: set[int]) -> int:
    """Sets the imported calls and these messages aside, and counts them.

    One that was imported again is replaced.
    """
    rows = [
        {
            "note": f"{each.owner}\n{first_id(each.data['id'])}",
            "time": to_micros(datetime.fromisoformat(dated) if dated else each.time),
            "is_dated": bool(dated),
            "seq": each.seq,
        }
        for each in envelopes
        if each.type == "tool_call" or each.seq in messages
        for dated in [each.data.get("occurred_at")]
    ]
    if rows:
        calls.exec_driver_sql(
            "INSERT INTO calls VALUES (:note, :time, :seq, :seq) ON CONFLICT (note) "
            "DO UPDATE SET seq = :seq, time = CASE WHEN :is_dated THEN :time ELSE time END",
            rows,
        )
    return len(rows)


def _calls_by_time(log: Log, calls: Connection, agent: str | None) -> Iterator[list[Envelope]]:
    """Pages of the imported calls, in the order of their times, as limits and guards need."""
    ordered = calls.exec_driver_sql("SELECT time, seq FROM calls ORDER BY time, first_seq")
    for rows in ordered.partitions(PAGE_EVENTS):
        envelopes = log.envelopes(seq for _, seq in rows)
        for time, seq in rows:
            envelopes[seq].time = from_micros(time)
            if agent:
                envelopes[seq].owner = f"agent:{agent.removeprefix('agent:')}"
        yield [envelopes[seq] for _, seq in rows]


def _with_payloads(
    log: Log, envelopes: Sequence[Envelope], holders: Sequence[str]
) -> Iterator[list[Recorded]]:
    """The events, with the payloads of those of these types, in pages of a bounded size."""
    page: list[Recorded] = []
    page_bytes = 0
    for start in range(0, len(envelopes), PAYLOADS_AT_ONCE):
        chunk = envelopes[start : start + PAYLOADS_AT_ONCE]
        payloads, size_bytes = _payloads(log, [each.seq for each in chunk if each.type in holders])
        page += [Recorded(each, payloads.get(each.seq)) for each in chunk]
        page_bytes += size_bytes
        if page_bytes > MAX_PAGE_BYTES:
            yield page
            page, page_bytes = [], 0
    if page:
        yield page


def _payloads(log: Log, seqs: list[int]) -> tuple[dict[int, Any], int]:
    rows = log.payloads(seqs)
    return {seq: codec.loads(body) for seq, body in rows}, sum(len(body) for _, body in rows)


def _add_totals(findings: Findings, played: Sandbox) -> None:
    counts = played.counts()
    findings.totals.update(
        requests=counts["requests"],
        requests_with_person=counts["requests_with_person"],
        demotions=sum(hold.placed_by == DEMOTION for hold in played.transaction.in_force.holds),
    )
