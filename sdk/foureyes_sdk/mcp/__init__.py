"""The MCP gateway, `foureyes-mcp`, which puts any MCP server behind foureyes."""
