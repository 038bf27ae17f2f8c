"""Routes for checkpoints, keys, proofs, exports, verification, erasure and legal holds."""

from asyncio import to_thread
from typing import Annotated

from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from foureyes.api.routing import (
    Json,
    Paged,
    PathId,
    TheCaller,
    TheService,
    unless_abandoned,
    v1_router,
)
from foureyes.service.audit import checkpoints, jobs, proofs, signing_keys
from foureyes.service.audit.checkpoints import Acceptance, CheckpointView
from foureyes.service.audit.exports import ExportRequest
from foureyes.service.audit.signing_keys import KeyView
from foureyes.service.inputs import Input
from foureyes.service.oversight.changes import propose_erasure
from foureyes.service.paging import page_of
from foureyes.service.privacy import erasure, legal_holds
from foureyes.service.privacy.dry_run import Plan, Target, dry_run
from foureyes.service.privacy.legal_holds import LegalHoldInput, LegalHoldView
from foureyes.service.report import ReportRequest, download_report
from foureyes.service.terms import Paging
from foureyes.service.views import ActionView, Page
from foureyes.verifier.report import Report
from foureyes.words.report import report_archive

router = v1_router("evidence")


class Sized(BaseModel):
    model_config = ConfigDict(extra="forbid")

    size: int | None = Field(None, ge=1, description="A checkpoint's size. The log's if absent.")


class Inclusion(Sized):
    seq: int = Field(ge=0)


class Consistency(Sized):
    old_size: int = Field(ge=1)


class Verification(Input):
    checkpoint: str | None = Field(None, max_length=65_536, description="A note that you kept.")


@router.post("/checkpoints", status_code=201, response_model=CheckpointView)
async def make_checkpoint(service: TheService, caller: TheCaller) -> Json:
    """Sign the log as it stands. Keep the `note` where this server cannot reach it."""
    return Json(await to_thread(checkpoints.make_checkpoint, service, caller), 201)


@router.get("/checkpoints", response_model=Page[CheckpointView])
async def list_checkpoints(service: TheService, caller: TheCaller, wanted: Paged) -> Json:
    """Newest first."""
    return Json(await service.query(caller, lambda r: checkpoints.list_checkpoints(r, wanted)))


@router.post("/checkpoints/accept-restore", response_model=CheckpointView)
async def accept_restore(service: TheService, caller: TheCaller, body: Acceptance) -> Json:
    """Record that a restore lost events, and sign again under a new origin."""
    return Json(await to_thread(checkpoints.accept_restore, service, caller, body))


@router.get("/keys", response_model=Page[KeyView])
async def list_keys(service: TheService, caller: TheCaller, paging: Paged) -> Json:
    """The verifier keys, newest first."""
    return Json(page_of(await to_thread(signing_keys.list_keys, service, caller), paging))


@router.post("/keys/rotate", response_model=Page[KeyView])
async def rotate_key(service: TheService, caller: TheCaller) -> Json:
    """Add a key. The older ones sign too, until they are retired."""
    return Json(page_of(await to_thread(signing_keys.rotate_key, service, caller), Paging()))


@router.post("/keys/retire", response_model=Page[KeyView])
async def retire_keys(service: TheService, caller: TheCaller) -> Json:
    """Stop signing with every key but the newest."""
    return Json(page_of(await to_thread(signing_keys.retire_keys, service, caller), Paging()))


@router.get("/proofs/inclusion", response_model=proofs.InclusionProof)
async def prove_inclusion(
    service: TheService, caller: TheCaller, of: Annotated[Inclusion, Query()]
) -> Json:
    return Json(await service.query(caller, lambda r: proofs.inclusion_proof(r, of.seq, of.size)))


@router.get("/proofs/consistency", response_model=proofs.ConsistencyProof)
async def prove_consistency(
    service: TheService, caller: TheCaller, of: Annotated[Consistency, Query()]
) -> Json:
    proof = await service.query(caller, lambda r: proofs.consistency_proof(r, of.old_size, of.size))
    return Json(proof)


@router.post(
    "/exports",
    response_class=StreamingResponse,
    responses={200: {"content": {"application/x-ndjson": {}, "text/csv": {}}}},
)
async def export(service: TheService, caller: TheCaller, body: ExportRequest) -> StreamingResponse:
    """Stream a bundle or a CSV file, of the whole log or a selection. This is itself an event."""
    return _streamed(await jobs.export(service, caller, body))


@router.post(
    "/reports",
    response_class=StreamingResponse,
    responses={200: {"content": {"application/zip": {}}}},
)
async def make_report(
    service: TheService, caller: TheCaller, body: ReportRequest
) -> StreamingResponse:
    """Stream a period's report as a ZIP file: a page, a CSV file and a bundle. It is an event."""
    return _streamed(await download_report(service, caller, body, report_archive))


def _streamed(download: jobs.Download) -> StreamingResponse:
    filename, media_type, chunks = download
    headers = {
        "content-disposition": f'attachment; filename="{filename}"',
        "cache-control": "no-store",
    }
    return StreamingResponse(chunks, media_type=media_type, headers=headers)


@router.post("/verifications", response_model=Report)
async def verify(
    service: TheService, caller: TheCaller, body: Verification, request: Request
) -> Response:
    """Verify the database. This trusts the server: to do without that, verify a bundle."""
    return await unless_abandoned(request, jobs.verify(service, caller, body.checkpoint))


@router.post("/erasures/dry-run", response_model=Plan)
async def plan_erasure(service: TheService, caller: TheCaller, body: Target) -> Json:
    return Json(await service.query(caller, lambda reader: dry_run(reader, body)))


@router.post("/erasures", status_code=201, response_model=ActionView)
async def erase(service: TheService, caller: TheCaller, body: erasure.ErasureInput) -> Json:
    """Propose an erasure. It happens when a second admin approves the action."""
    return Json(await service.submit(caller, lambda t: propose_erasure(t, body)), 201)


@router.post("/legal-holds", status_code=201, response_model=legal_holds.PlacedLegalHold)
async def place_legal_hold(service: TheService, caller: TheCaller, body: LegalHoldInput) -> Json:
    return Json(await service.submit(caller, lambda t: legal_holds.place_legal_hold(t, body)), 201)


@router.get("/legal-holds", response_model=Page[LegalHoldView])
async def list_legal_holds(service: TheService, caller: TheCaller, paging: Paged) -> Json:
    """Those that are on, oldest first."""
    on = await service.query(caller, legal_holds.list_legal_holds)
    return Json(page_of(on, paging, lambda hold: hold["placed_at"]))


@router.delete("/legal-holds/{id:path}", response_model=LegalHoldView)
async def lift_legal_hold(service: TheService, caller: TheCaller, id: PathId) -> Json:
    return Json(await service.submit(caller, lambda t: legal_holds.lift_legal_hold(t, id)))
