"""Register Council's MCP server and instructions with agent programs."""
