"""Exports and verifications for a server, in child processes that take no time from its writes."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any, NamedTuple

from authz.errors import Conflict, Unavailable
from authz.tokens import Caller
from foureyes.service.child import READ_BYTES, running_child
from foureyes.service.evidence.exports import ExportRequest, record_export
from foureyes.service.service import Service
from foureyes.verifier.kept import kept_checkpoint
from foureyes.verifier.report import Report
from ledger import codec

PAUSE_SECONDS = 0.02
MAX_CHILDREN = 4
_FILES = {"bundle": ("jsonl", "application/x-ndjson"), "csv": ("csv", "text/csv; charset=utf-8")}

_children: set[object] = set()


class Download(NamedTuple):
    filename: str
    media_type: str
    chunks: AsyncIterator[bytes]
    """Raises if the export breaks off, so that no client takes a part for the whole."""


async def export(service: Service, caller: Caller, wanted: ExportRequest) -> Download:
    """A refusal is raised here, before the first chunk."""
    await _admit(service, caller)
    seq = await asyncio.to_thread(record_export, service, caller, wanted)
    chunks = _child_output(service, caller, export=wanted.model_dump(mode="json"), recorded_at=seq)
    await anext(chunks)
    suffix, media_type = _FILES[wanted.format]
    return Download(f"foureyes-{caller.tenant}-{seq}.{suffix}", media_type, chunks)


async def verify(service: Service, caller: Caller, checkpoint: str | None = None) -> Report:
    await _admit(service, caller)
    output = _child_output(service, caller, kept=checkpoint and kept_checkpoint(checkpoint))
    report: Report = codec.loads(b"".join([chunk async for chunk in output]))
    return report


async def _admit(service: Service, caller: Caller) -> None:
    await service.query(caller, lambda reader: reader.scope.require("audit"))
    _require_room()


def _require_room() -> None:
    if len(_children) >= MAX_CHILDREN:
        raise Unavailable(
            "overloaded", f"{MAX_CHILDREN} exports or verifications are running. Try again soon."
        )


async def _child_output(service: Service, caller: Caller, **job: Any) -> AsyncGenerator[bytes]:
    """Yields nothing but an empty chunk until the child has said that it will go ahead."""
    home, url = str(service.settings.home), service.settings.database_url
    job |= {"home": home, "database_url": url, "tenant": caller.tenant}
    _require_room()
    _children.add(place := object())
    try:
        async with running_child(job, "foureyes.auditor") as child:
            if line := await child.output.readline():
                if refusal := codec.loads(line):
                    kind = Unavailable if refusal["passing"] else Conflict
                    raise kind(refusal["code"], refusal["detail"])
                yield b""
                while chunk := await child.output.read(READ_BYTES):
                    if service.feed.closing:
                        raise Unavailable("stopping", "The server is stopping. Try again soon.")
                    yield chunk
                    if service.waiting_writes:
                        await asyncio.sleep(PAUSE_SECONDS)  # Which slows its reads of the log too.
            if await child.exit_code():
                raise Unavailable("broke_off", "The work broke off. The server's log says why.")
    finally:
        _children.discard(place)
