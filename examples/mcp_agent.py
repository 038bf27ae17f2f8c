"""An MCP client that reaches mcp_shop.py through the gateway, and repeats a pending call."""

import asyncio
import os
import sys
import uuid
from pathlib import Path

from mcp import Client, StdioServerParameters

shop = [sys.executable, str(Path(__file__).with_name("mcp_shop.py"))]
gateway = StdioServerParameters(
    command="foureyes-mcp", args=["--on-behalf-of", "raj", "--", *shop], env=dict(os.environ)
)
refund = {"order_id": f"order-{uuid.uuid4().hex[:8]}", "amount": 800}


async def main() -> None:
    async with Client(gateway) as client:
        print("tools:", [tool.name for tool in (await client.list_tools()).tools], flush=True)
        result = await client.call_tool("refund_order", refund)
        while (about := result.meta or {}).get("foureyes/status") == "pending":
            print(f"waiting for a reviewer: {about['foureyes/action_id']}", flush=True)
            result = await client.call_tool("refund_order", refund)
        print(*(block.text for block in result.content), sep="\n")


asyncio.run(main())
