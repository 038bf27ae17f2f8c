"""Asking for a period's report."""

import asyncio
from datetime import date, datetime, timedelta

from starlette.responses import Response

from foureyes.dashboard.routing import Pages, status_of
from foureyes.dashboard.visit import Visit, day_in
from foureyes.errors import Invalid, Refusal, Unavailable
from foureyes.service.inputs import validate
from foureyes.service.report import ReportRequest, download_report
from foureyes.words.report import report_archive

pages = Pages()


@pages.get("/audit/report")
def report_form(visit: Visit, refusal: Refusal | None = None) -> Response:
    with visit.read() as reader:
        reader.scope.require_somewhere("audit")
    first, last = last_quarter(datetime.now(visit.zone).date())
    form = {"first": str(first), "last": str(last), "language": visit.language, **visit.form}
    return visit.page("report", status_of(refusal) if refusal else 200, form=form, refusal=refusal)


@pages.post("/audit/report")
async def make_report(visit: Visit) -> Response:
    try:
        first, last = (day_in(visit.text(name), visit.zone) for name in ("first", "last"))
        if not (first and last):
            raise Invalid("invalid_input", "Write a date as 2030-01-31.")
        if last < first:
            raise Invalid("invalid_input", "The last day is before the first. Change one of them.")
        fields = {
            "since": first,
            "until": last + timedelta(days=1),
            "zone": str(visit.zone),
            "language": visit.text("language") or visit.language,
        }
        wanted = validate(ReportRequest, fields)
        return visit.download(
            await download_report(visit.service, visit.caller, wanted, report_archive)
        )
    except (Invalid, Unavailable) as refusal:
        return await asyncio.to_thread(report_form, visit, refusal)


def last_quarter(today: date) -> tuple[date, date]:
    """The first and the last day of the newest quarter that is over."""
    last = today.replace(month=(today.month - 1) // 3 * 3 + 1, day=1) - timedelta(days=1)
    return last.replace(month=last.month - 2, day=1), last
