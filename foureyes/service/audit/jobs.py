"""Exports and verifications for a server, which runs each in a child process."""

import asyncio
from collections.abc import AsyncIterator
from typing import NamedTuple

from authz.tokens import Caller
from foureyes.service.audit.exports import ExportRequest, export_chunks, record_export
from foureyes.service.audit.verification import verify_database
from foureyes.service.child import children, run_in_child, stream_from_child
from foureyes.service.service import Service
from foureyes.verifier.kept import kept_checkpoint
from foureyes.verifier.report import Report

_FILES = {"bundle": ("jsonl", "application/x-ndjson"), "csv": ("csv", "text/csv; charset=utf-8")}


class Download(NamedTuple):
    filename: str
    media_type: str
    chunks: AsyncIterator[bytes]
    """Raises if the export breaks off, so that no client takes a part for the whole."""


async def export(service: Service, caller: Caller, wanted: ExportRequest) -> Download:
    """A refusal is raised here, before the first chunk."""
    await service.query(caller, lambda reader: reader.scope.require_somewhere("audit"))
    children(service).downloads.require_room(caller.tenant)
    seq = await asyncio.to_thread(record_export, service, caller, wanted)
    chunks = await stream_from_child(service, caller, export_chunks, wanted, seq)
    suffix, media_type = _FILES[wanted.format]
    return Download(f"foureyes-{caller.tenant}-{seq}.{suffix}", media_type, chunks)


async def verify(service: Service, caller: Caller, checkpoint: str | None = None) -> Report:
    await service.query(caller, lambda reader: reader.scope.require("audit"))
    kept = kept_checkpoint(checkpoint) if checkpoint else None
    return await run_in_child(service, caller, verify_database, (), kept)
