"""Trying a policy on all recorded actions and imported calls. The real database is only read."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime
from typing import Any

from pydantic import Field
from sqlalchemy import Connection

from approvals import events
from authz.policy_reader import read_policy
from authz.tokens import Caller
from foureyes.service.child import run_in_child
from foureyes.service.demotion import DEMOTION
from foureyes.service.inputs import Input
from foureyes.service.rollout import reenactment
from foureyes.service.rollout.reenactment import Recorded
from foureyes.service.rollout.sandbox import Sandbox, sandbox, scratch_database
from foureyes.service.rollout.simulation_report import Findings, Simulation
from foureyes.service.service import Service
from foureyes.service.session import Reader
from ledger import codec
from ledger.envelope import Envelope, from_micros, to_micros
from ledger.log import PAGE_EVENTS, Log
from projections.filters import Id
from projections.replay import Progress, quietly

MAX_PAGE_BYTES = 4 << 20
PAYLOADS_AT_ONCE = 50


class Candidate(Input):
    text: str = Field(description="The policy to try.")
    agent: Id | None = Field(None, description="Try the imported calls as this agent's.")
    examples: int = Field(3, ge=0, le=1000, description="How many for each kind of change.")


def simulate(reader: Reader, candidate: Candidate, progress: Progress = quietly) -> Simulation:
    """Blocks, and keeps a core busy: a server calls `simulate_apart`."""
    reader.scope.require("admin", "audit")
    # Examples name actions, which only an auditor may see.
    examples = candidate.examples if reader.scope.sees_everything else 0
    findings = Findings(read_policy(candidate.text), reader.control.policy_version, examples)
    log, in_force = reader.log, reader.policy.text
    size, done = log.head().size, 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        progress(done, size)

    with scratch_database() as calls:
        # Recordings come in any order, and limits and guards need them in order of time.
        calls.exec_driver_sql(
            "CREATE TABLE calls (time, seq, PRIMARY KEY (time, seq)) WITHOUT ROWID"
        )
        with sandbox(candidate.text) as live:
            actions = reenactment.Actions(
                live, findings, lambda seq: _payloads(log, [seq])[0].get(seq)
            )
            for envelopes in log.pages(0, size):
                wanted = [each for each in envelopes if each.type in actions.TYPES]
                for page in _with_payloads(log, wanted):
                    actions.play(page)
                    live.settle()
                noted = [(_time_of(e), e.seq) for e in envelopes if e.type == "tool_call"]
                if noted:
                    calls.exec_driver_sql("INSERT INTO calls VALUES (?, ?)", noted)
                advance(len(envelopes) - len(noted))
            _add_totals(findings, live)

        # In a sandbox of their own: real decisions never counted them, so neither may these.
        with ExitStack() as stack:
            tried = stack.enter_context(sandbox(candidate.text))
            differs = in_force not in ("", candidate.text)
            baseline = stack.enter_context(sandbox(in_force)) if differs else None
            imported = reenactment.ImportedCalls(tried, baseline, findings)
            for envelopes in _calls_by_time(log, calls, candidate.agent):
                for page in _with_payloads(log, envelopes):
                    imported.play(page)
                    for each in filter(None, (tried, baseline)):
                        each.settle()
                advance(len(envelopes))
            _add_totals(findings, tried)
    return findings.report()


async def simulate_apart(service: Service, caller: Caller, candidate: Candidate) -> Simulation:
    """`simulate` in a child process of low priority."""

    def admit(reader: Reader) -> None:
        reader.scope.require("admin", "audit")
        read_policy(candidate.text)

    await service.query(caller, admit)
    return await run_in_child(service, caller, _simulate_job, candidate)


def _simulate_job(service: Service, caller: Caller, candidate: Candidate) -> Simulation:
    with service.read(caller) as reader:
        return simulate(reader, candidate)


def _time_of(note: Envelope) -> int:
    occurred_at = note.data.get("occurred_at")
    return to_micros(datetime.fromisoformat(occurred_at) if occurred_at else note.time)


def _calls_by_time(log: Log, calls: Connection, agent: str | None) -> Iterator[list[Envelope]]:
    ordered = calls.exec_driver_sql("SELECT time, seq FROM calls ORDER BY time, seq")
    for rows in ordered.partitions(PAGE_EVENTS):
        envelopes = log.envelopes(seq for _, seq in rows)
        for time, seq in rows:
            envelopes[seq].time = from_micros(time)
            if agent:
                envelopes[seq].owner = f"agent:{agent.removeprefix('agent:')}"
        yield [envelopes[seq] for _, seq in rows]


def _with_payloads(log: Log, envelopes: Sequence[Envelope]) -> Iterator[list[Recorded]]:
    """The events with the arguments that they hold, in pages of a bounded size."""
    holders = (events.Proposed.TYPE, events.Edited.TYPE, "tool_call")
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
        demotions=sum(hold.placed_by == DEMOTION for hold in played.transaction.control.holds),
    )
