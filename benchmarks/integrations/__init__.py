"""The frameworks' adapters, the MCP server and the hooks."""
