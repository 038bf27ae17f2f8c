"""Requests that wait for a person's decision. They hold no database connection meanwhile."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

from msgspec.structs import replace

from approvals import commands
from approvals.action import Action
from authz.tokens import Caller
from authz.values import same
from foureyes.engine.transaction import Transaction
from foureyes.errors import Conflict
from foureyes.service.actions.lifecycle import Act
from foureyes.service.actions.queries import get_action
from foureyes.service.feed import Wake
from foureyes.service.service import Service
from foureyes.service.views import ActionView


async def wait_for_action(
    service: Service, caller: Caller, action_id: str, seconds: float
) -> ActionView:
    """The action, as soon as it is not pending or the time is up."""
    patience = _Patience(service, caller, seconds)
    while True:
        with service.feed.watching(caller, action_id) as wake:
            action = await service.query(caller, lambda reader: get_action(reader, action_id))
            if patience.is_over(action):
                return action
            expires_at = action["expires_at"]
            del action  # Its arguments may be large, and the wait long.
            if delivered := await patience.sleep(wake, expires_at):
                return delivered


async def claim_when_decided(
    service: Service,
    caller: Caller,
    action_id: str,
    claim: commands.Claim,
    seconds: float,
    size_bytes: int,
    caller_is_gone: Callable[[], bool],
) -> ActionView:
    """Claim, and go on trying for as long as the action is pending and there is time.

    A vote wakes the claim as it joins the queue, so that the two share one commit.
    """
    patience = _Patience(service, caller, seconds)
    while not caller_is_gone():
        with service.feed.watching(caller, action_id, claim_bytes=size_bytes) as wake:
            try:
                attempt = _WaitingClaim(action_id, claim, service.token_secret)
                return await service.submit(caller, attempt, size_bytes)
            except Conflict as conflict:
                if patience.is_over(conflict.extra["action"]):
                    raise
                expires_at = conflict.extra["action"]["expires_at"]
            await patience.sleep(wake, expires_at)
    raise Conflict("not_approved", "The caller hung up, so nothing was claimed.")


class _Patience:
    def __init__(self, service: Service, caller: Caller, seconds: float) -> None:
        self._service, self._caller = service, caller
        self._loop = asyncio.get_running_loop()
        self._ends = self._loop.time() + seconds

    def is_over(self, action: ActionView) -> bool:
        ended = self._loop.time() >= self._ends or self._service.feed.closing
        return ended or action["status"] != "pending"

    async def sleep(self, wake: Wake, expires_at: datetime | None) -> ActionView | None:
        """Until woken, or until the wait, the action or the caller's token runs out."""
        now, deadlines = self._service.clock(), (expires_at, self._caller.expires_at)
        left = [(at - now).total_seconds() for at in deadlines if at]
        with suppress(TimeoutError):
            async with asyncio.timeout(
                max(min([self._ends - self._loop.time(), *left]), 0) + 0.002
            ):
                return await wake
        return None


class _WaitingClaim(Act):
    def perform(self, transaction: Transaction, action: Action, command: commands.Command) -> None:
        first = transaction.payload(action.seq) if action.edited else None
        if first and isinstance(command, commands.Claim):
            command = replace(command, predates_edit=same(first["arguments"], command.arguments))
        super().perform(transaction, action, command)
