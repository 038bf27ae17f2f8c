"""The queue, and going through it one action after another."""

from starlette.responses import Response

from foureyes.dashboard.pages.action import QUEUE_FILTERS, checked_id, queue_of
from foureyes.dashboard.pages.several import MAX_AT_ONCE
from foureyes.dashboard.routing import Pages
from foureyes.dashboard.visit import Visit, redirect
from foureyes.service.actions.approvers import list_stranded
from foureyes.service.actions.judged import judged_for_row
from foureyes.service.actions.queries import label_choices, list_queue
from foureyes.service.inputs import validate
from foureyes.service.oversight.review import still_waiting
from foureyes.service.oversight.taking import next_free, take_next
from foureyes.service.terms import Paging, QueueFilter

PAGE_ROWS = 50
STRANDED_ROWS = 5
MAX_OPEN_ROWS = MAX_AT_ONCE
"""How many rows a page that is left open may grow to. All of them can be decided at once."""

pages = Pages()


@pages.get("/")
def queue(visit: Visit) -> Response:
    """An open page names its rows in `row`, to hear of those that newer ones have pushed off."""
    wanted = _wanted(visit)
    tab = wanted.status or "pending"
    on_screen = {checked_id(each) for each in visit.query.getlist("row")[:MAX_OPEN_ROWS]}
    with visit.read() as reader:
        found, policy, now = list_queue(reader, wanted), reader.policy, reader.now
        pushed_off = still_waiting(reader, on_screen - {each["id"] for each in found["items"]}, tab)
        judged = {
            each["id"]: judged_for_row(reader, each) for each in (*found["items"], *pushed_off)
        }
        is_admin = "admin" in reader.scope.grants
        stranded = list_stranded(reader, Paging(limit=STRANDED_ROWS)) if is_admin else None
        choices = label_choices(reader, tab)
    return visit.page(
        "queue",
        stranded=stranded,
        label_choices=choices,
        tab=tab,
        filters=visit.given(*QUEUE_FILTERS),
        queue=queue_of(visit),
        found=found,
        pushed_off=pushed_off,
        most_rows=MAX_OPEN_ROWS,
        judged=judged,
        policy=policy.file,
        now=now,
    )


@pages.get("/next")
def next_in_queue(visit: Visit) -> Response:
    """The one after an action that was skipped, else the most urgent. Not a colleague's."""
    with visit.read() as reader:
        return _open(visit, next_free(reader, _wanted(visit), visit.query.get("after")))


@pages.post("/next")
def take_next_in_queue(visit: Visit) -> Response:
    wanted, after = _wanted(visit), visit.query.get("after")
    return _open(visit, visit.write(lambda transaction: take_next(transaction, wanted, after)))


def _open(visit: Visit, action_id: str | None) -> Response:
    return redirect(f"/actions/{action_id}" if action_id else "/", **queue_of(visit))


def _wanted(visit: Visit) -> QueueFilter:
    page = {"status": visit.query.get("tab", "pending"), "limit": PAGE_ROWS}
    return validate(QueueFilter, page | visit.given("cursor", *QUEUE_FILTERS))
