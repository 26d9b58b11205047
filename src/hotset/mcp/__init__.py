"""The MCP server: a workspace and long-term memory as tools."""
