"""The mask through which a caller sees an action or an event."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from approvals.action import Action
from authz.masks import mask_path
from authz.terms import BUILT_IN_TOOLS
from authz.tokens import Caller
from foureyes.engine.reader import Reader
from foureyes.service.masks.mask import Mask, Place, secrets_in_call
from foureyes.service.masks.recurrence import Secret, Secrets
from ledger import codec
from ledger.envelope import Envelope
from projections.secret_sources import Turn, find_sources, turn_of

MAX_KEPT_TURNS = 5000
PAYLOADS_AT_ONCE = 25

Subject = Action | Envelope

_turns: WeakKeyDictionary[Reader, dict[Turn, Secrets | None]] = WeakKeyDictionary()
"""What each reader has found out, with None for what it wants and has not loaded yet."""


def mask_for(reader: Reader, subject: Subject) -> Mask | None:
    """None if the caller sees it as it is."""
    if not is_masked_for(reader.caller, subject):
        return None
    turn = turn_of(subject.request_id or "", subject.on_behalf_of)
    if turn[0] in reader.cache.plain_requests:
        return Mask(_top(reader, subject), Secrets(()))
    while (secrets := _turns.setdefault(reader, {}).setdefault(turn, None)) is None:
        load_masks(reader)
    return Mask(_top(reader, subject), secrets)


def is_masked_for(caller: Caller, subject: Subject) -> bool:
    """An agent sees its own calls and notes whole. A change to foureyes holds nobody's data."""
    if caller.is_agent and caller.principal == subject.owner:
        return False
    is_change = subject.tool in BUILT_IN_TOOLS and (subject.owner or "").startswith("user:")
    return subject.request_id is not None and not is_change


def want_masks(reader: Reader, subjects: Iterable[Subject], caller: Caller | None = None) -> None:
    """Have these loaded together, by `load_masks` or when the first of them is asked for."""
    known = _turns.setdefault(reader, {})
    if len(known) > MAX_KEPT_TURNS:
        known.clear()
    for subject in subjects:
        if is_masked_for(caller or reader.caller, subject):
            turn = turn_of(subject.request_id or "", subject.on_behalf_of)
            if turn[0] not in reader.cache.plain_requests:
                known.setdefault(turn, None)


def load_masks(reader: Reader) -> None:
    known = _turns.setdefault(reader, {})
    if not (wanted := [turn for turn, secrets in known.items() if secrets is None]):
        return
    sources = find_sources(reader.log, wanted, reader.in_force.masks)
    envelopes = {envelope.seq: envelope for each in sources.values() for envelope in each}
    seqs, found = sorted(envelopes), dict[int, list[Secret]]()
    for first in range(0, len(seqs), PAYLOADS_AT_ONCE):
        for seq, text in reader.log.payloads(seqs[first : first + PAYLOADS_AT_ONCE]):
            payload, envelope = codec.loads(text), envelopes[seq]
            call = payload if envelope.action_id else payload.get("body")
            found[seq] = list(secrets_in_call(call, _top(reader, envelope)))
    # The turns of one conversation have the same sources, and share one search.
    shared: dict[frozenset[int], Secrets] = {}
    for turn, of_turn in sources.items():
        if (key := frozenset(each.seq for each in of_turn)) not in shared:
            shared[key] = Secrets(secret for seq in key for secret in found.get(seq, ()))
        known[turn] = shared[key]


def _top(reader: Reader, subject: Subject) -> Place:
    """A mask covers all that was recorded before it left the policy, if it ever has."""
    masks = reader.in_force.masks.get(subject.tool or "", {})
    masked = [mask_path(path) for path, end in masks.items() if end is None or subject.seq < end]
    tool = reader.policy.tools.get(subject.tool or "")
    return Place(masked, [mask_path(path) for path in tool.unmasked] if tool else ())
