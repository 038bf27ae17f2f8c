"""What an id covers, with the calls that were imported before the policy took ids from them.

Their envelopes can never gain those ids, so the policy in force reads them from the payloads.
"""

from collections.abc import Collection, Iterator

from authz.policy import Policy
from authz.policy_reader import stored_policy
from foureyes.service.rollout.conversations import ID_PREFIX, ids_of_call
from foureyes.service.session import Reader
from ledger import codec
from ledger.envelope import decode_envelope
from ledger.schema import events
from projections.control import PolicyVersion, policy_key
from projections.coverage import Coverage, Ids, coverage
from projections.planning import Search


def coverage_with_imports(reader: Reader, ids: Ids) -> Coverage:
    covered = coverage(reader.workspace, ids)
    late = set(_requests_about(reader, ids.business_ids)) - set(covered.requests.values())
    if not late:
        return covered
    more = coverage(reader.workspace, Ids(request_ids=late))
    # Live actions that share a conversation's id have their own business ids.
    live = {seq for action in more.actions for seq in action.seqs}
    notes = {seq: request for seq, request in more.requests.items() if seq not in live}
    return covered._replace(
        requests=covered.requests | notes,
        notes=covered.notes + more.notes,
        other_actions=covered.other_actions + len(more.actions),
    )


def _requests_about(reader: Reader, business_ids: Collection[str]) -> Iterator[str]:
    policy, wanted = reader.policy, set(business_ids)
    if not wanted or not _imports(reader, reader.control.policy_seq).page(1):
        return
    for tool, end in _identified_since(reader).items():
        for rows in _imports(reader, end, tool).pages():
            envelopes = dict(rows)
            for seq, payload in reader.log.payloads(envelopes):
                note, body = decode_envelope(envelopes[seq]), codec.loads(payload)["body"]
                first, rest = ids_of_call(policy, note.owner or "", tool, note, body, note.time)
                if note.request_id and not wanted.isdisjoint([first, *rest]):
                    yield note.request_id


def _imports(reader: Reader, end: int, tool: str | None = None) -> Search:
    search = Search(reader.workspace, events)
    search.equal(type="tool_call", tool=tool)
    search.checks.append(events.c.envelope.contains(f'"id":"{ID_PREFIX}', autoescape=True))
    search.within(0, end)
    return search


def _identified_since(reader: Reader) -> dict[str, int]:
    """For each tool that has ids, the seq since which every policy took the same ones."""
    since: dict[str, int] = {}
    same = _id_sources(reader.policy)
    for version in range(reader.control.policy_version, 0, -1):
        seq = reader.workspace.tally(policy_key(version), PolicyVersion).seq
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
