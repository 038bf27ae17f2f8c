"""Proposing an action, and everything that is asked of it afterwards."""

import secrets
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any

from msgspec.structs import replace

from approvals import commands, events, messages
from approvals.action import Action
from approvals.decide import decide, propose
from approvals.recall import as_decided, with_history
from approvals.rights import reaches, rights_of
from approvals.same_call import differences, has_fingerprint, sent_ids
from authz.assess import Call, identify
from authz.ids import person
from authz.policy import Policy
from authz.tokens import Caller
from foureyes.engine.batch import Command
from foureyes.engine.history import load_history, past_of
from foureyes.engine.reader import Reader
from foureyes.engine.transaction import Transaction
from foureyes.errors import Conflict, Forbidden, Invalid, NotFound, TooLarge
from foureyes.service.actions.demotion import demote_if_failing, demote_if_rejected
from foureyes.service.grants.signing import sign_grant, without_grants
from foureyes.service.inputs import Proposal
from foureyes.service.masks.edits import with_real_values
from foureyes.service.masks.lookup import load_masks, mask_for, want_masks
from foureyes.service.views import ActionView, action_view, payload_seqs
from ledger import codec
from projections.control import OUTCOMES, outcomes_keys, ratings_keys
from projections.history import want_history
from projections.pace import PACES, hasty_ms
from projections.requests import want_request

MAX_ARGUMENT_BYTES = 1 << 20
CLOCK = "system:clock"


def action_id_for(caller: Caller, idempotency_key: str) -> str:
    """The id follows from the key, so it is the same even after a database is restored."""
    name = f"{caller.tenant}\n{caller.principal}\n{idempotency_key}"
    return "act_" + sha256(name.encode()).hexdigest()[:32]


def new_claim_id() -> str:
    return secrets.token_hex(16)


def check_size(name: str, value: object) -> None:
    if value and len(codec.dumps(value)) > MAX_ARGUMENT_BYTES:
        raise TooLarge("too_large", f"`{name}` is over 1 MiB. Send a reference to the large part.")


class Propose(Command[tuple[ActionView, bool]]):
    """Gives the action, and whether it is new. The `secret` signs a winning claim's grant."""

    def __init__(self, caller: Caller, proposal: Proposal, secret: bytes | None = None) -> None:
        self._secret = secret
        if proposal.idempotency_key is None:
            raise Invalid(
                "invalid_input",
                "idempotency_key: missing. Add it, or the Idempotency-Key header, so that a retry "
                "cannot run twice.",
            )
        check_size("arguments", proposal.arguments)
        check_size("facts", proposal.facts)
        self._proposal, self._key = proposal, proposal.idempotency_key
        self._id = action_id_for(caller, self._key)
        self._claim_id = (proposal.claim_id or new_claim_id()) if proposal.claim else None
        self._sent = self._call = Call(
            caller.principal,
            proposal.tool,
            proposal.arguments,
            proposal.request_id,
            proposal.facts or {},
            proposal.on_behalf_of,
            proposal.business_id,
            tuple(dict.fromkeys(proposal.related_ids or ())),
            caller.groups,
            conversation_id=proposal.conversation_id,
            model=proposal.model,
            prompt_version=proposal.prompt_version,
        )
        self._identified_under: Policy | None = None

    def needs(self, transaction: Transaction) -> Iterator[None]:
        workspace, policy = transaction.workspace, transaction.policy
        workspace.want_action(self._id)
        if plan := policy.history_plan(self._sent.tool):
            recalled = yield from load_history(transaction, plan, self._sent)
            call = identify(policy, replace(self._sent, recalled=recalled), transaction.now)
        else:
            call = self._identified(transaction)
        if self._proposal.compensates:
            workspace.want_action(self._proposal.compensates)
        transaction.history.want_to_judge(call, transaction.policy)
        yield
        if repeated := workspace.action(self._id):
            yield from _needs_of_action(transaction, repeated, to_judge=True)
            return
        wants_more = transaction.history.want_calls_of_others(call, transaction.policy)
        if not want_request(workspace, call) or wants_more:
            yield
        transaction.history.load_rejections(call)

    def __call__(self, transaction: Transaction) -> tuple[ActionView, bool]:
        if existing := transaction.workspace.action(self._id):
            return self._repeat(transaction, existing), False
        proposal, call = self._proposal, self._identified(transaction)
        if proposal.compensates:
            call = _with_original(transaction, call, proposal.compensates)
        command = commands.Propose(
            call,
            self._key,
            proposal.reason,
            proposal.compensates,
            proposal.callback_url,
            self._claim_id,
            sent_ids(self._sent, call.business_id) if call.related_ids else (),
        )
        record_steps(transaction, self._id, call, propose(command, transaction.context()))
        action = transaction.visible_action(self._id)
        granted = self._claim_id if action.status == "running" else None
        return _answer(transaction, action, granted, self._secret), True

    def _identified(self, transaction: Transaction) -> Call:
        policy = transaction.policy
        if policy.history_plan(self._sent.tool):
            call = with_history(self._sent, transaction.context())
            return identify(policy, call, transaction.now)
        if policy is not self._identified_under:
            self._call, self._identified_under = (
                identify(policy, self._sent, transaction.now),
                policy,
            )
        return self._call

    def _repeat(self, transaction: Transaction, action: Action) -> ActionView:
        call = self._sent
        if differing := _differences(transaction, call, action):
            raise Invalid(
                "idempotency_key_reused",
                f"This key was used for a call that differs in {', '.join(differing)}. "
                "Give each call a key of its own.",
                differing=differing,
            )
        # After an edit the caller is about to run arguments that nobody approved.
        claim_id = None if action.edited else self._claim_id
        try:
            if claim_id:
                act(transaction, action, commands.Claim(call.arguments, claim_id, call.facts))
            elif call.facts:
                act(transaction, action, commands.Restate(call.facts))
        except Conflict as conflict:
            return _view_after(conflict, transaction, action)
        return _answer(transaction, latest(transaction, action), claim_id, self._secret)


def _differences(reader: Reader, sent: Call, action: Action) -> list[str]:
    """A repeat gets its business id as the action got its own, whatever the policy says now."""
    first = reader.payload(action.seq)
    facts = (first or {}).get("facts", {}) | sent.facts
    policy, call = reader.policy_before(action.seq), replace(sent, facts=facts)
    if reads_history := bool(policy.history_plan(call.tool)):
        call = as_decided(policy, call, action, past_of(reader, call, action.seq))
    found = identify(policy, call, action.created_at)
    # Facts that were erased can no longer give the id that they gave.
    may_be_erased = first is None or (
        reads_history and bool(call.recalled and call.recalled.lacking)
    )
    business_id = found.business_id or (action.business_id if may_be_erased else None)
    repeat = replace(sent, business_id=business_id, related_ids=sent_ids(sent, business_id))
    return differences(repeat, action, first and first["arguments"])


class Act(Command[ActionView]):
    """One command on one action. A `Conflict` carries the action as it stands."""

    def __init__(
        self, action_id: str, command: commands.Command, secret: bytes | None = None
    ) -> None:
        """With the `secret`, a winning claim gets its grant."""
        self._secret = secret
        for name in ("arguments", "facts"):
            check_size(name, getattr(command, name, None))
        self._id, self._command = action_id, command

    def needs(self, transaction: Transaction) -> Iterator[None]:
        if transaction.workspace.want_action(self._id) is None:
            yield
        if action := transaction.workspace.action(self._id):
            is_claim = isinstance(self._command, commands.Claim)
            yield from _needs_of_action(transaction, action, to_judge=is_claim)
            if by := getattr(self._command, "by", None):
                want_masks(transaction, [action], by)
                transaction.workspace.want(PACES, person(by.principal))
                yield
                load_masks(transaction)
            if self._reads_history(transaction.policy, action):
                yield from _needs_of_history(transaction, action)

    def _reads_history(self, policy: Policy, action: Action) -> bool:
        match self._command:
            case commands.Report():
                return policy.result_ids_read_history(action.tool)
            case commands.Vote(arguments=edited):
                return edited is not None
        return isinstance(self._command, commands.Claim)

    def __call__(self, transaction: Transaction) -> ActionView:
        command = self._command
        action = self._authorised(transaction)
        command = _unmasked(transaction, action, command)
        if isinstance(command, commands.Report):
            command = replace(command, result=without_grants(transaction, command.result))
        try:
            self.perform(transaction, action, command)
        except Conflict as conflict:
            if details := conflict.extra.pop("details", None):
                # They quote the edited arguments, with the real values back in them.
                mask = mask_for(transaction, action)
                shown = mask.details(details) if mask else details
                conflict.detail = " ".join([conflict.detail, *shown])
                conflict.args = (conflict.detail,)
            conflict.extra["action"] = _view_after(conflict, transaction, action)
            raise
        granted = command.claim_id if isinstance(command, commands.Claim) else None
        return _answer(transaction, latest(transaction, action), granted, self._secret)

    def perform(self, transaction: Transaction, action: Action, command: commands.Command) -> None:
        act(transaction, action, command)

    def _authorised(self, transaction: Transaction) -> Action:
        caller, command = transaction.caller, self._command
        if isinstance(command, commands.Vote | commands.Resolve | commands.Take):
            # Said before the action is looked up, so that it tells a stranger nothing.
            if not transaction.scope.may_vote:
                code = "not_an_approver" if caller.is_person else "not_a_person"
                raise Forbidden(code, "Only a person with `approve` in the policy may decide.")
            action = transaction.workspace.action(self._id)
            policy = transaction.policy
            if action and any(reaches(each, action, policy) for each in rights_of(caller)):
                return action
        action = transaction.visible_action(self._id)
        by_runtime = isinstance(command, commands.Claim | commands.Report | commands.Heartbeat)
        if by_runtime and not (caller.is_agent and caller.principal == action.owner):
            raise Forbidden("not_the_owner", "Only the agent that proposed an action runs it.")
        return action


def _answer(
    reader: Reader, action: Action, claim_id: str | None, secret: bytes | None
) -> ActionView:
    """`claim_id` is given only for the winning claim, whose answer alone has the signed grant."""
    view = action_view(reader, action, claim_id)
    may_have_grant = claim_id and reader.policy.signs_grants
    if may_have_grant and secret and (grant := sign_grant(reader, secret, action)):
        view["grant"] = grant
    return view


def _unmasked(reader: Reader, action: Action, command: commands.Command) -> commands.Command:
    """An edit was made to masked arguments. What it left as it was gets its real value back."""
    if not isinstance(command, commands.Vote) or command.arguments is None:
        return command
    mask, current = mask_for(reader, action), reader.payload(action.arguments_seq)
    if mask is None or current is None or command.revision != action.revision:
        return command
    return replace(
        command, arguments=with_real_values(command.arguments, current["arguments"], mask)
    )


def _needs_of_action(transaction: Transaction, action: Action, *, to_judge: bool) -> Iterator[None]:
    """Its payloads, and the summaries that its next event may change."""
    workspace = transaction.workspace
    transaction.want_payloads(payload_seqs(action))
    if action.status == "running":
        for key in outcomes_keys(action):
            workspace.want(OUTCOMES, key)
    elif action.spot_check:
        for key in ratings_keys(action):
            workspace.want(OUTCOMES, key)
    if not want_history(workspace, action, to_judge=to_judge):
        yield
        want_request(workspace, action)


def _needs_of_history(transaction: Transaction, action: Action) -> Iterator[None]:
    if plan := transaction.policy.history_plan(action.tool):
        yield
        if call := current_call(transaction, action):
            yield from load_history(transaction, plan, call, action)


def act(transaction: Transaction, action: Action, command: commands.Command) -> None:
    """Decide and record a command whose caller is known to be allowed to send it."""
    call = current_call(transaction, action)
    stated = getattr(command, "facts", None)
    if call and stated and action.status in ("pending", "approved"):
        known = call.newer_facts or call.facts
        if known.keys() - stated.keys():  # Those stand, and are stored with the stated ones.
            check_size("facts", known | stated)
    if by := getattr(command, "by", None):
        command = replace(command, by=transaction.with_delegations(by))
    record_steps(
        transaction, action.id, action, decide(action, call, command, transaction.context())
    )


def latest(reader: Reader, action: Action) -> Action:
    return reader.workspace.action(action.id) or action


def _view_after(conflict: Conflict, reader: Reader, action: Action) -> ActionView:
    view = action_view(reader, latest(reader, action))
    if conflict.code == "held":
        view["message"] = messages.HELD
    return view


def current_call(reader: Reader, action: Action) -> Call | None:
    proposal, current = reader.payload(action.seq), reader.payload(action.arguments_seq)
    if proposal is None or current is None:
        return None
    newer_facts = (reader.payload(action.facts_seq) or {}).get("facts")
    return commands.call_of(action, current["arguments"], proposal.get("facts", {}), newer_facts)


def record_steps(
    transaction: Transaction, action_id: str, about: Call | Action, steps: Iterable[events.Step]
) -> None:
    for event, payload in steps:
        before = transaction.workspace.action(action_id)
        if payload and before is not None and transaction.payload(before.seq) is None:
            payload = None  # Nothing new may be kept about an action that was erased.
        if before is not None and type(event) is events.Voted and event.decision == "approve":
            voter, now = transaction.caller.principal, transaction.now
            hasty = hasty_ms(transaction.workspace, voter, before.created_at, now)
            event = replace(event, hasty_ms=hasty)
        transaction.record(
            event,
            payload,
            about=before or about,
            action_id=action_id,
            actor=CLOCK if isinstance(event, events.Expired | events.Lost | events.Held) else None,
            fingerprint=_fingerprint(transaction, about, event, payload),
        )
        status = getattr(event, "status", None)
        if before is not None and status is not None:
            if before.status == "pending":
                transaction.left_pending.append(action_id)
            elif before.status == "running" and status != "succeeded":
                demote_if_failing(transaction, before)
        elif before is not None and before.spot_check and type(event) is events.Voted:
            demote_if_rejected(transaction, before)


def _fingerprint(
    transaction: Transaction, about: Call | Action, event: events.Event, payload: Any
) -> str | None:
    if not isinstance(event, events.Proposed | events.Edited):
        return None
    if payload is None or not has_fingerprint(event.decision):
        return None
    if isinstance(about, Action):
        related_ids = (*about.related_ids, *getattr(event, "related_ids", ()))
        about = replace(commands.call_of(about, payload["arguments"], {}), related_ids=related_ids)
    return transaction.history.fingerprint(about)


def _with_original(transaction: Transaction, call: Call, original_id: str) -> Call:
    try:
        original = transaction.visible_action(original_id)
    except NotFound:
        original = None
    # The call would mark another region's action as undone, and show its ids to this region.
    if original is None or any(
        value not in (None, original.labels.get(name, value)) for name, value in call.labels.items()
    ):
        raise Invalid(
            "unknown_compensated",
            "`compensates` names no action of yours with this call's labels. Check the id.",
        )
    ids = dict.fromkeys([*call.related_ids, original.id, original.business_id or original.id])
    return replace(call, related_ids=tuple(each for each in ids if each != call.business_id))
