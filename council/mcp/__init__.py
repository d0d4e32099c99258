"""The MCP server: an adapter over the Python API for one member, with no rule of its own."""
