"""An ordinary MCP server, which knows nothing of foureyes."""

from mcp.server import MCPServer

shop = MCPServer("shop", log_level="WARNING")


@shop.tool()
def get_order(order_id: str) -> dict:
    """Look up an order."""
    return {"order_id": order_id, "total": 800}


@shop.tool()
def refund_order(order_id: str, amount: float) -> str:
    """Pay an amount back to the customer."""
    return f"paid {amount:g} for {order_id}"


@shop.tool()
def delete_all_orders() -> str:
    """The policy does not list this one, so the agent never sees it."""
    return "deleted"


shop.run()
