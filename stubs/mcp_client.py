"""A synchronous wrapper of the MCP SDK's client, for an in-process or stdio server."""

import json
from contextlib import contextmanager
from functools import partial

from anyio.from_thread import start_blocking_portal
from mcp import Client


class McpClient:
    """`agent.gate(slug="x")` calls the tool of that name, and returns its result."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def send_request(self, method, *arguments, **options):
        return self.portal.call(partial(getattr(self.client, method), *arguments, **options))

    def call_tool(self, tool, /, **arguments):
        result = self.send_request("call_tool", tool, arguments)
        assert not result.is_error, result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def get_tool_error(self, tool, /, **arguments):
        """Assert that the call fails, and return its `code`, `message` and `next`."""
        result = self.send_request("call_tool", tool, arguments)
        assert result.is_error
        return json.loads(result.content[0].text)["error"]

    def __getattr__(self, tool):
        return partial(self.call_tool, tool)


@contextmanager
def connect_to_server(server, **options):
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server, **options)) as client,
    ):
        yield McpClient(portal, client)
