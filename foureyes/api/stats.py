"""Routes for stats, and for the evidence that an agent has earned more autonomy."""

from typing import Annotated

from fastapi import Query

from foureyes.api.routing import Json, TheCaller, TheService, v1_router
from foureyes.service.audit.stats import Stats, StatsFilter, Window, stats
from foureyes.service.paging import page_of
from foureyes.service.rollout.promotion import (
    Draft,
    Evidence,
    Promotion,
    draft_promotion,
    promotion_evidence,
)
from foureyes.service.terms import Paging
from foureyes.service.views import Page

router = v1_router("rollout")


class EvidenceFilter(Window, Paging):
    pass


@router.get("/stats", response_model=Stats)
async def get_stats(
    service: TheService, caller: TheCaller, wanted: Annotated[StatsFilter, Query()]
) -> Json:
    """Rates, timings and token use, in total and by agent, tool and period."""
    return await service.query(caller, lambda reader: Json(stats(reader, wanted)))


@router.get("/promotions", response_model=Page[Evidence])
async def list_promotion_evidence(
    service: TheService, caller: TheCaller, wanted: Annotated[EvidenceFilter, Query()]
) -> Json:
    """For each agent and tool: how far people agreed, how often it failed, and a verdict."""
    found = await service.query(caller, lambda reader: promotion_evidence(reader, wanted))
    return Json(page_of(found, wanted))


@router.post("/promotions/drafts", response_model=Draft)
async def draft(service: TheService, caller: TheCaller, body: Promotion) -> Json:
    """The policy in force with one rollout entry changed. Nothing is applied."""
    return await service.query(caller, lambda reader: Json(draft_promotion(reader, body)))
