"""What the MCP gateway adds to a tool call over stdio: `python -m benchmarks.gateway`."""

import asyncio
import statistics
import sys
import time
from contextlib import AsyncExitStack
from pathlib import Path

import mcp

from benchmarks import stage
from benchmarks.driving import expect, fresh_id

CALLS = 300
SHOP = [sys.executable, "examples/mcp_shop.py"]
GATEWAY = str(Path(sys.executable).with_name("foureyes-mcp"))
POLICY = """
tools: {get_order: {risk: read}, refund_order: {risk: medium, business_id: args.order_id}}
roles: {support: {call: ["*"]}}
members: {"agent:bot": [support]}
rollout: {bot: {tier: medium_risk}}
"""


async def timed(client: mcp.Client, tool: str, **arguments: object) -> float:
    began = time.perf_counter()
    result = await client.call_tool(tool, {"order_id": fresh_id(), **arguments})
    expect(not result.is_error, result)
    return (time.perf_counter() - began) * 1000


async def compare(environment: dict[str, str]) -> None:
    async with AsyncExitStack() as stack:
        clients = []
        for command, *arguments in (SHOP, [GATEWAY, "--", *SHOP]):
            server = mcp.StdioServerParameters(command=command, args=arguments, env=environment)
            clients.append(await stack.enter_async_context(mcp.Client(server)))
        print("| median | direct | through the gateway |\n|---|---|---|")
        for tool, fields in (("get_order", {}), ("refund_order", {"amount": 80})):
            pairs = [[await timed(each, tool, **fields) for each in clients] for _ in range(CALLS)]
            direct, governed = map(statistics.median, zip(*pairs, strict=True))
            print(f"| {tool} | {direct:.1f} ms | {governed:.1f} ms |")


def main() -> None:
    with stage.postgresql() as postgres, stage.foureyes(postgres.create_database(), POLICY) as site:
        agent = {"FOUREYES_URL": site.servers[0].url, "FOUREYES_TOKEN": site.token("agent:bot")}
        asyncio.run(compare(site.environment(XDG_STATE_HOME=str(site.home), **agent)))


if __name__ == "__main__":
    main()
