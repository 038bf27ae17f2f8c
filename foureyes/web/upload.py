"""Receiving a file that is too large for memory."""

from collections.abc import AsyncGenerator
from pathlib import Path

from starlette.requests import ClientDisconnect, Request

from foureyes.errors import Invalid, TooLarge

MAX_UPLOAD_BYTES = 120 << 20
"""Below the size at which `Connection` hangs up, so that the refusal is heard."""


async def upload_chunks(request: Request) -> AsyncGenerator[bytes, None]:
    too_large = TooLarge("too_large", "The file is over 120 MiB. Use `foureyes reconcile`.")
    if int(request.headers.get("content-length", 0)) > MAX_UPLOAD_BYTES:
        raise too_large
    size_bytes = 0
    try:
        async for chunk in request.stream():
            if (size_bytes := size_bytes + len(chunk)) > MAX_UPLOAD_BYTES:
                raise too_large
            yield chunk
    except ClientDisconnect:
        raise Invalid(
            "body_cut_short", "The connection closed before the body had arrived."
        ) from None


async def save_upload(request: Request, path: Path) -> None:
    with path.open("wb") as file:
        async for chunk in upload_chunks(request):
            file.write(chunk)
