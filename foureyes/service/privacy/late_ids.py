"""Business ids that a call's payload holds and its envelope lacks.

An envelope can never gain ids, so erasures and legal holds read them from the payload. That is so
for a call that was imported before the policy took ids from it, for one with more ids than
0.1.0 kept, and for ids past the cap on a result's or past the budget.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

from sqlalchemy import select

from approvals.action import Action
from approvals.commands import call_of
from approvals.events import Edited, FactsChanged, Proposed, Reported
from approvals.recall import as_decided
from authz.assess import every_id
from authz.policy import Policy
from authz.policy_reader import stored_policy
from foureyes.engine.history import past_of
from foureyes.engine.reader import Reader
from foureyes.service.audit.imports.conversations import ids_of_call
from ledger import codec
from ledger.envelope import Envelope, decode_envelope
from ledger.schema import events
from projections.control import POLICY_VERSIONS
from projections.entries import Entries
from projections.linking import CUT_IDS
from projections.planning import Search
from projections.schema import links
from projections.threads import IMPORTED_PREFIX

_WITH_IDS = {kind.TYPE for kind in (Proposed, Edited, FactsChanged, Reported)}


def entries_of(reader: Reader) -> Entries:
    """The tenant's actions, notes and reasons, which their late ids find too."""
    return Entries(reader.workspace, dict(chain(_of_cut_calls(reader), _of_imports(reader))))


def _of_cut_calls(reader: Reader) -> Iterator[tuple[int, Sequence[str]]]:
    cut = select(links.c.seq).where(links.c.tenant == reader.tenant, links.c.kind == CUT_IDS)
    for seq in reader.connection.scalars(cut).all():
        envelope, policy = reader.log.envelopes([seq])[seq], reader.policy_before(seq)
        if envelope.action_id is None:
            for _, payload in reader.log.payloads([seq]):
                yield seq, _ids_of_import(policy, envelope, payload)
        elif action := reader.workspace.action(envelope.action_id):
            yield seq, list(dict.fromkeys(_ids_of_action(reader, action)))


def _ids_of_action(reader: Reader, action: Action) -> Iterator[str]:
    """From each payload, by the policy that was in force when it was recorded."""
    call, decided_seq = call_of(action, {}, {}), action.seq
    for seq, envelope in sorted(reader.log.envelopes(action.seqs).items()):
        if envelope.type in _WITH_IDS and (payload := reader.payload(seq)):
            call.arguments = payload.get("arguments", call.arguments)
            call.facts = payload.get("facts", call.facts)
            decided_seq = seq if "arguments" in payload else decided_seq
            policy, as_judged = reader.policy_before(seq), call
            if policy.history_plan(call.tool):
                as_judged = as_decided(policy, call, action, past_of(reader, call, decided_seq))
            yield from every_id(policy, as_judged, payload.get("result"), envelope.time)


def _of_imports(reader: Reader) -> Iterator[tuple[int, Sequence[str]]]:
    policy = reader.policy
    if not _imports(reader, reader.in_force.policy_seq).page(1):
        return
    for tool, end in _identified_since(reader).items():
        for rows in _imports(reader, end, tool).pages():
            envelopes = dict(rows)
            for seq, payload in reader.log.payloads(envelopes):
                yield seq, _ids_of_import(policy, decode_envelope(envelopes[seq]), payload)


def _ids_of_import(policy: Policy, note: Envelope, payload: str) -> list[str]:
    body = codec.loads(payload).get("body")
    first, rest = ids_of_call(policy, note.owner or "", note.tool or "", note, body, note.time)
    return [*filter(None, [first]), *rest]


def _imports(reader: Reader, end: int, tool: str | None = None) -> Search:
    search = Search(reader.workspace, events)
    search.equal(type="tool_call", tool=tool)
    search.checks.append(events.c.envelope.contains(f'"id":"{IMPORTED_PREFIX}', autoescape=True))
    search.within(0, end)
    return search


def _identified_since(reader: Reader) -> dict[str, int]:
    """For each tool that has ids, the seq since which every policy took the same ones."""
    since: dict[str, int] = {}
    same = _id_sources(reader.policy)
    for version in range(reader.in_force.policy_version, 0, -1):
        seq = reader.workspace.get(POLICY_VERSIONS, str(version)).seq
        if seq is None or not same:
            break
        then = _id_sources(stored_policy(reader.log.envelopes([seq])[seq].data["text"]))
        same = {tool: sources for tool, sources in same.items() if then.get(tool) == sources}
        since.update(dict.fromkeys(same, seq))
    return since


def _id_sources(policy: Policy) -> dict[str, set[str]]:
    return {
        name: sources
        for name, tool in policy.file.tools.items()
        if (sources := set(filter(None, [tool.business_id, *tool.related_ids])))
    }
