"""The route that reconciles a statement."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import Query, Request
from fastapi.responses import StreamingResponse

from foureyes.api.routing import TheCaller, TheService, UploadRoute, v1_router
from foureyes.errors import Invalid
from foureyes.service.reconciliation import runs
from foureyes.service.reconciliation.request import Reconciliation
from foureyes.web.upload import save_upload

router = v1_router("evidence", UploadRoute)

_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


@router.post(
    "/reconciliations",
    response_model=runs.ReconciliationView,
    openapi_extra={"requestBody": {"required": True, "content": _FILE}},
)
async def reconcile(
    service: TheService,
    caller: TheCaller,
    wanted: Annotated[Reconciliation, Query()],
    request: Request,
) -> StreamingResponse:
    """Compare a statement, CSV or xlsx, with a tool's actions. This is itself an event."""
    await service.query(caller, lambda reader: runs.check(reader, wanted))
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise Invalid("invalid_input", "Send the file as the body, as `curl --data-binary` does.")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="foureyes-statement-")))
        await save_upload(request, statement := folder / "statement")
        run = await runs.reconcile_in_child(service, caller, wanted, statement, folder)
        cleanup = stack.pop_all()

    def chunks() -> Iterator[bytes]:
        with cleanup:
            yield from run.chunks()

    headers = {"cache-control": "no-store"}
    return StreamingResponse(chunks(), media_type="application/json", headers=headers)
