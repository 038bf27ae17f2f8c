"""Running a claimed action, and what is reported of it.

`succeeded` is for work that has finished. `failed` is for a read, a tool that never started, or one
that itself says that it had no effect. Everything else is `unknown`.
"""

import asyncio
import concurrent.futures
import inspect
import io
import logging
import multiprocessing.pool
import multiprocessing.process
import subprocess
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncContextDecorator, ContextDecorator, suppress
from typing import Any, NamedTuple

from foureyes_sdk import values
from foureyes_sdk.action import Action
from foureyes_sdk.call import Call
from foureyes_sdk.channel import Channel
from foureyes_sdk.errors import NoEffect, ResultLost, UsageError
from foureyes_sdk.link import Link
from foureyes_sdk.reports import Report
from foureyes_sdk.request import RunningTool, Scope, running_tools

log = logging.getLogger("foureyes_sdk")

FINISH_FIRST = "Return a list instead of yielding, and make a tool that awaits `async def`."
_PASSED_AT = "_foureyes_passed_at"


class Ran(NamedTuple):
    """What a tool gave: the caller's value, what to record, and an error that it stands for."""

    value: Any
    record: Any
    error: BaseException | None = None


Runner = Callable[[Action], Awaitable[Ran]]


class NeverStarted(UsageError, NoEffect):
    """The tool is a generator or coroutine function behind a decorator that hides it."""


async def perform(
    link: Link, channel: Channel, call: Call, action: Action, run: Runner
) -> tuple[Ran, Action]:
    """Run a claimed action and report it. No trouble with the report ever reaches the caller."""
    callers = Scope.callers()
    tool = RunningTool(action, call.details.get("idempotency_key", call.key), call.request.id)
    scope, started = Scope(call.request, tool), time.monotonic()

    def report(record: Any, error: BaseException | None, finished: bool = True) -> Report:
        if error is None:
            outcome = "succeeded" if finished else "unknown"
        else:
            # An error that has come out of a governed call inside this one speaks of that call.
            is_own = vars(error).get(_PASSED_AT, -1) < started and not tool.writes
            harmless = is_own and isinstance(error, (NoEffect, *call.no_effect))
            outcome = "failed" if harmless or action.risk == "read" else "unknown"
            vars(error)[_PASSED_AT] = time.monotonic()
        for caller in callers:
            if outcome == "failed":
                caller.writes.discard(action.id)
            caller.writes |= tool.writes
        duration_ms = round((time.monotonic() - started) * 1000)
        return Report(action.id, action.claim_id, outcome, record, duration_ms)

    if action.risk != "read":
        for caller in callers:
            caller.writes.add(action.id)
    link.heartbeats.start(action)
    running_tools.add(tool)
    try:
        try:
            with scope:
                ran = await run(action)
        finally:
            running_tools.discard(tool)
            if not scope.was_forked:
                link.heartbeats.stop(action)
        if scope.was_forked:  # The action is the parent's to report, and so are the connections.
            return ran, action
        objects: list[Any] = []
        record = values.recorded(ran.record, objects)
        finished = not objects or _has_finished(action, objects)
    except BaseException as error:
        if not scope.was_forked:
            failure = report(described(error), error)
            if isinstance(error, Exception):
                await _deliver(link, channel, call, failure)
            else:
                # A cancelled or interrupted caller is not kept waiting.
                link.outbox.put_report(failure, call.request)
        raise
    return ran, await _deliver(link, channel, call, report(record, ran.error, finished)) or action


def stored_result(action: Action) -> Any:
    """The result of an action that succeeded earlier. Raises ResultLost unless it is whole."""
    if action.erased:
        raise result_lost(action, "was erased")
    if action.resolved_by is not None:
        raise result_lost(action, "is not known: a person found that it took effect")
    try:
        return values.restored(action.result)
    except ValueError:
        raise result_lost(action) from None


def result_lost(action: Action, why: str = "could not be stored whole") -> ResultLost:
    return ResultLost(action, f"This call already succeeded; do not repeat it. Its result {why}.")


def described(error: BaseException) -> dict[str, str]:
    try:
        message = str(error)
    except Exception:
        message = ""
    return {"error": type(error).__name__, "message": message}


def refuse_unstarted(function: Callable[..., Any], value: Any) -> None:
    """Raise NeverStarted if the value is the tool's own body, of which not a line has run."""
    frame = _frame(value)
    code = frame and getattr(inspect.unwrap(function), "__code__", None)
    if frame and frame.f_code is code and frame.f_lineno == code.co_firstlineno:
        _close(value)
        raise NeverStarted(f"The tool did not run, and returned {value!r}. {FINISH_FIRST}")


def _has_finished(action: Action, objects: list[Any]) -> bool:
    """Whether a result that holds these objects is finished work. Raises for a generator."""
    if suspended := [each for each in objects if _frame(each)]:
        for each in suspended:
            _close(each)
        raise UsageError(f"The tool returned {suspended[0]!r} unfinished. {FINISH_FIRST}")
    if action.risk == "read" or not any(map(_is_lazy, objects)):
        return True
    log.warning("%s returned before its work was done, so its outcome is unknown.", action.tool)
    return False


def _frame(value: Any) -> Any:
    """Where an unfinished generator or coroutine stands. None for anything else."""
    if inspect.isgenerator(value):
        return value.gi_frame
    if inspect.iscoroutine(value):
        return value.cr_frame
    return value.ag_frame if inspect.isasyncgen(value) else None


def _close(value: Any) -> None:
    if not inspect.isasyncgen(value):  # Its event loop closes it.
        value.close()


def _is_lazy(value: Any) -> bool:
    if isinstance(value, asyncio.Future | concurrent.futures.Future):
        return not value.done() or value.cancelled() or value.exception() is not None
    if isinstance(value, threading.Thread):
        return value.is_alive()
    if isinstance(value, subprocess.Popen):
        return value.poll() != 0
    if isinstance(value, asyncio.subprocess.Process):
        return value.returncode != 0
    if isinstance(value, multiprocessing.process.BaseProcess):
        with suppress(ValueError):  # It was closed, and no longer says how it ended.
            return value.exitcode != 0
        return True
    if isinstance(value, multiprocessing.pool.AsyncResult):
        return not (value.ready() and value.successful())
    if isinstance(value, io.IOBase) or any(
        hasattr(value, name) for name in ("rowcount", "__length_hint__")
    ):
        return False  # A file, a database cursor or the iterator of a list only reads.
    lazy = (Iterator, AsyncIterator, Awaitable, ContextDecorator, AsyncContextDecorator)
    return isinstance(value, lazy)


async def _deliver(link: Link, channel: Channel, call: Call, report: Report) -> Action | None:
    try:
        return await report.send(channel)
    except BaseException as error:
        link.outbox.put_report(report, call.request)
        if not isinstance(error, Exception):
            raise
        return None
