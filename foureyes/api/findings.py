"""Routes for findings."""

import asyncio
from typing import Annotated

from fastapi import Query

from foureyes.api.routing import Json, PathId, TheCaller, TheService, v1_router
from foureyes.service.findings import findings
from foureyes.service.findings.findings import Closing, FindingFilter, FindingView
from foureyes.service.findings.scan import catch_up
from foureyes.service.views import Page

router = v1_router("findings")


@router.get("/findings", response_model=Page[FindingView])
async def list_findings(
    service: TheService, caller: TheCaller, wanted: Annotated[FindingFilter, Query()]
) -> Json:
    """Unexpected results, splitting, probing and rubber stamps, newest first."""
    await service.query(caller, findings.require_overseer)
    await asyncio.to_thread(catch_up, service, caller.tenant)
    return await service.query(caller, lambda reader: Json(findings.list_findings(reader, wanted)))


@router.get("/findings/{id}", response_model=FindingView)
async def get_finding(service: TheService, caller: TheCaller, id: PathId) -> Json:
    """One finding, with its evidence."""
    return await service.query(caller, lambda reader: Json(findings.get_finding(reader, id)))


@router.post("/findings/{id}/close", response_model=FindingView)
async def close_finding(service: TheService, caller: TheCaller, id: PathId, body: Closing) -> Json:
    """Close it, as a person, and say what you found."""
    return Json(await service.submit(caller, lambda t: findings.close_finding(t, id, body)))
