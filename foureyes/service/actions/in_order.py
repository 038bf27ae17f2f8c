"""Running the many commands of one request in order, without holding all their answers at once."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Iterator, Sequence
from typing import Any

from authz.tokens import Caller
from foureyes.engine.batch import Command
from foureyes.engine.transaction import Transaction
from foureyes.errors import Refusal
from foureyes.service.service import Service

MAX_ROUND_PAYLOAD_BYTES = 8 << 20

_PUT_OFF = object()


async def outcomes_in_order(
    service: Service, caller: Caller, commands: Sequence[Command[Any]], each_bytes: int
) -> AsyncIterator[Any]:
    """Gives each command's result or exception.

    They are submitted together, and so normally share a commit. Once they have read many bytes of
    payloads, the rest are put off until the caller has taken the outcomes so far.
    """
    done = 0
    while done < len(commands):
        read_bytes = [0]
        turns: deque[Awaitable[Any]] = deque()
        for place, command in enumerate(commands[done:]):
            try:
                turns.append(service.submit(caller, _Turn(command, read_bytes, place), each_bytes))
            except Refusal as refusal:
                turns.append(refused := asyncio.get_running_loop().create_future())
                refused.set_exception(refusal)
        put_off = False
        while turns:
            try:
                outcome = await turns.popleft()
            except Exception as error:
                outcome = error
            if not (put_off := put_off or outcome is _PUT_OFF):
                done += 1
                yield outcome


class _Turn(Command[Any]):
    def __init__(self, command: Command[Any], read_bytes: list[int], place: int) -> None:
        self._command, self._read_bytes, self._place = command, read_bytes, place

    def needs(self, transaction: Transaction) -> Iterator[None]:
        return self._command.needs(transaction)

    def __call__(self, transaction: Transaction) -> Any:
        # The count never falls, so no command runs after one that was put off.
        if self._place and self._read_bytes[0] > MAX_ROUND_PAYLOAD_BYTES:
            return _PUT_OFF
        before = transaction.cache.payload_bytes
        try:
            return self._command(transaction)
        finally:
            self._read_bytes[0] += max(transaction.cache.payload_bytes - before, 0)
