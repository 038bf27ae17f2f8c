"""Findings, closing one, and how each reviewer votes."""

from starlette.responses import Response

from foureyes.dashboard.routing import Pages, status_of
from foureyes.dashboard.visit import Visit, redirect, whole_number
from foureyes.errors import Conflict, Forbidden, Invalid, Refusal
from foureyes.service.audit.stats import StatsFilter, stats
from foureyes.service.findings import findings
from foureyes.service.findings.findings import Closing, FindingFilter
from foureyes.service.findings.scan import catch_up
from foureyes.service.inputs import validate

PAGE_FINDINGS = 20

pages = Pages()


@pages.get("/findings")
def list_findings(visit: Visit, refusal: Refusal | None = None) -> Response:
    wanted = validate(
        FindingFilter, {"limit": PAGE_FINDINGS, **visit.given("status", "kind", "cursor")}
    )
    only = visit.text("id") if refusal else visit.query.get("id")
    with visit.read() as reader:
        findings.require_overseer(reader)
        tenant = reader.tenant
    catch_up(visit.service, tenant)
    with visit.read() as reader:
        if only:
            items, cursor = [findings.get_finding(reader, only)], None
        else:
            page = findings.list_findings(reader, wanted)
            items, cursor = page["items"], page["next_cursor"]
    return visit.page(
        "findings",
        status_of(refusal) if refusal else 200,
        tab=items[0]["status"] if only else wanted.status,
        kind=wanted.kind,
        findings=items,
        cursor=cursor,
        refusal=refusal,
    )


@pages.post("/findings/close")
def close(visit: Visit) -> Response:
    try:
        count = whole_number(visit.text("count"), "count")
        closing = validate(Closing, {"comment": visit.text("comment"), "count": count})
        visit.write(lambda t: findings.close_finding(t, visit.text("id"), closing))
    except (Conflict, Forbidden, Invalid) as refusal:
        return list_findings(visit, refusal)
    return redirect("/findings#recorded")


@pages.get("/findings/reviewers")
def reviewers(visit: Visit) -> Response:
    with visit.read() as reader:
        found = stats(reader, validate(StatsFilter, {}))["reviewers"]
    return visit.page("reviewers", reviewers=found)
