"""Running heavy work in a child process, where it takes no time from the server's interpreter."""

import asyncio
from typing import Any, Literal
from weakref import WeakKeyDictionary

import msgspec

from authz import errors
from authz.tokens import Caller
from foureyes.service.child import running_child
from foureyes.service.service import Service

MAX_WAITING_PER_TENANT = 4
MAX_RUNNING = 2

Kind = Literal["simulate", "import", "test"]


class _Turns:
    """One job of a tenant at a time, so that a long one leaves room for other tenants."""

    def __init__(self) -> None:
        self.running = asyncio.Semaphore(MAX_RUNNING)
        self.locks: dict[str, asyncio.Lock] = {}
        self.waiting: dict[str, int] = {}


_turns: WeakKeyDictionary[Service, _Turns] = WeakKeyDictionary()


async def run_apart(service: Service, caller: Caller, kind: Kind, job: dict[str, Any]) -> Any:
    """Gives what `foureyes.worker` makes of the job, or raises its `Refusal`."""
    turns, tenant = _turns.setdefault(service, _Turns()), caller.tenant
    if turns.waiting.setdefault(tenant, 0) >= MAX_WAITING_PER_TENANT:
        raise errors.Unavailable(
            "overloaded", "Too many simulations, imports and tests are waiting. Try again soon."
        )
    settings = {"home": str(service.settings.home), "database_url": service.settings.database_url}
    turns.waiting[tenant] += 1
    try:
        async with turns.locks.setdefault(tenant, asyncio.Lock()), turns.running:
            output = await _child(kind, {"settings": settings, "caller": list(caller), "job": job})
    finally:
        turns.waiting[tenant] -= 1
    answer = msgspec.json.decode(output)
    if refusal := answer.get("refusal"):
        raise getattr(errors, refusal["kind"])(
            refusal["code"], refusal["detail"], **refusal["extra"]
        )
    return answer["result"]


async def _child(kind: Kind, message: dict[str, Any]) -> bytes:
    async with running_child(message, "foureyes.worker", kind) as child:
        output = await child.output.read()
        failed = await child.exit_code()
    if failed:
        raise errors.Unavailable(
            "worker_failed", "The work stopped early. The server's log says why. Try again."
        )
    return output
