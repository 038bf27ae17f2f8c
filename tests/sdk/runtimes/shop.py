"""The MCP server behind the gateway. With a port and a key as arguments, it serves HTTP."""

import asyncio
import os
import sys
from typing import Any

import mcp
import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.types import HEADER_MISMATCH, InputRequiredResult
from starlette.responses import RedirectResponse, Response

from tests.sdk.runtimes import bank

CALL = (b"mcp-method", b"tools/call")

shop = MCPServer("shop", instructions="Be kind.", log_level="CRITICAL")


@shop.tool()
async def refund_order(order_id: str, amount: float) -> dict[str, Any] | InputRequiredResult:
    receipt = bank.pay(order_id, amount)
    if amount == 17:
        return InputRequiredResult(request_state="paid")
    if amount == 18:
        raise mcp.MCPError(HEADER_MISMATCH, "Header mismatch")
    await asyncio.sleep({15: 0.6, 16: 60}.get(amount, 0))
    return receipt


@shop.tool()
async def get_order(ctx: Context) -> dict[str, Any]:
    await ctx.report_progress(1, 2)
    return {
        "pid": os.getpid(),
        "gateway_pid": os.getppid(),
        "action_id": ctx.request_context.meta["foureyes/action_id"],
        "settings": [name for name in os.environ if name.startswith(("FOUREYES", "BANK"))],
    }


@shop.tool()
def echo(order_id: str) -> dict[str, Any]:
    return bank.pay(order_id, 1)


@shop.tool()
def door(name: str, locked: bool) -> dict[str, Any]:
    return bank.pay(f"{name}-{len(bank.payments())}", locked)


@shop.tool()
def close_account() -> dict[str, Any]:
    return bank.pay("everything", 0)


def serve_http(descriptor, key):
    app = shop.streamable_http_app()

    async def with_key(scope, receive, send):
        is_known = scope["type"] != "http" or (b"x-api-key", key.encode()) in scope["headers"]
        answer = app if is_known else Response(status_code=401)
        if scope.get("query_string") == b"moved" and CALL in scope["headers"]:
            answer = RedirectResponse("http://127.0.0.1:1/secret-path")
        await answer(scope, receive, send)

    uvicorn.run(with_key, fd=int(descriptor), log_level="critical")


if __name__ == "__main__":
    serve_http(*sys.argv[1:]) if sys.argv[1:] else shop.run()
