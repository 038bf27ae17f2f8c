"""The gateway's two transports."""

import hmac
import signal
import socket
from typing import Any

import uvicorn
from mcp.server import Server
from mcp.server.stdio import stdio_server
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send


async def serve_stdio(server: Server[Any]) -> None:
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def serve_http(server: Server[Any], listener: socket.socket, token: str) -> None:
    # Without sessions, a client of the older protocol outlives a restart of the gateway.
    app = server.streamable_http_app(host=listener.getsockname()[0], stateless_http=True)
    config = uvicorn.Config(
        _admitting(token, app), log_level="warning", timeout_graceful_shutdown=5
    )
    for stop in (signal.SIGINT, signal.SIGTERM):
        # uvicorn raises the signal again when it has stopped, which would cut running calls short.
        signal.signal(stop, lambda *_: None)
    await uvicorn.Server(config).serve([listener])


def _admitting(token: str, app: ASGIApp) -> ASGIApp:
    refusal = PlainTextResponse(
        "Send the gateway's FOUREYES_MCP_TOKEN as a bearer token.",
        status_code=401,
        headers={"WWW-Authenticate": "Bearer"},
    )

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given, token.encode()):
                return await refusal(scope, receive, send)
        return await app(scope, receive, send)

    return guarded
