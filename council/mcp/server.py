"""The MCP request handlers, for tools and resources."""

import json
import logging
from functools import partial
from importlib.metadata import version
from typing import Any

import anyio
import msgspec
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from council.agent_config.install import read_instructions
from council.errors import CouncilError, Unfinished, Unsynced
from council.mcp.jobs import Job, JobManager
from council.mcp.reading import RESOURCES
from council.mcp.schemas import ToolCall, describe_tool, parse_tool_call
from council.mcp.session_factory import SessionFactory
from council.mcp.tools import TOOLS, WaitTool

type RequestContext = ServerRequestContext[Any]

_JSON_MIME_TYPE = "application/json"
_logger = logging.getLogger("council.mcp")


def serve_stdio(session_factory: SessionFactory, timeout: float) -> None:
    """Serve over standard input and output until the client disconnects.

    A call that runs longer than `timeout` seconds answers `pending`.
    """
    jobs = JobManager(timeout)
    server = create_server(session_factory, jobs)

    async def run_server() -> None:
        async with stdio_server() as (read_stream, write_stream):
            await server.run(read_stream, write_stream, server.create_initialization_options())

    try:
        anyio.run(run_server)
    finally:
        jobs.cancel_all()


def create_server(session_factory: SessionFactory, jobs: JobManager) -> Server[Any]:
    """Return a server that runs each tool call in `jobs`, with a session of its own."""
    return Server(
        "council",
        version=version("git-council"),
        instructions=read_instructions(),
        on_list_tools=_list_tools,
        on_call_tool=partial(_call_tool, session_factory, jobs),
        on_list_resources=_list_resources,
        on_read_resource=partial(_read_resource, session_factory),
    )


async def _list_tools(_: RequestContext, __: object) -> types.ListToolsResult:
    return types.ListToolsResult(tools=[describe_tool(tool) for tool in TOOLS.values()])


async def _call_tool(
    session_factory: SessionFactory,
    jobs: JobManager,
    context: RequestContext,
    parameters: types.CallToolRequestParams,
) -> types.CallToolResult:
    async def send_progress(step_number: int, step: str) -> None:
        await context.session.report_progress(step_number, None, step)

    try:
        request = parse_tool_call(parameters.name, parameters.arguments)
        if isinstance(request.tool, WaitTool):
            job = jobs.get_job(request.arguments["job"])
        else:
            job = jobs.start_job(request, partial(_run_tool, session_factory, request))
        return _create_tool_result(await jobs.wait_for_result(job, send_progress))
    except CouncilError as error:
        return _create_error_result(error)
    except Exception as error:
        _logger.exception("The tool %r failed.", parameters.name)
        message = f"Council failed unexpectedly ({type(error).__name__})."
        advice = "Check with `search` whether it was recorded. The server's log has the details."
        return _create_error_result(Unfinished("bug", message, advice))


def _run_tool(session_factory: SessionFactory, request: ToolCall, job: Job) -> object:
    with session_factory.open_council(
        request.tool.needs_member, lambda label, *_: job.report_progress(label)
    ) as council:
        return request.tool.run_service(council, request.arguments, job)


def _create_tool_result(result: object, is_error: bool = False) -> types.CallToolResult:
    text = _encode_json(result)
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=text)],
        # Some clients check even an error's structured content against the tool's schema.
        structured_content=None if is_error else json.loads(text),
        is_error=is_error,
    )


def _create_error_result(error: CouncilError) -> types.CallToolResult:
    unsynced_fields = {"ids": error.ids, "synced": False} if isinstance(error, Unsynced) else {}
    failure = {"code": error.code, "message": error.message, "next": error.next}
    return _create_tool_result({"error": failure, **unsynced_fields}, is_error=True)


def _encode_json(result: object) -> str:
    text = json.dumps(msgspec.to_builtins(result), ensure_ascii=False)
    return text.encode(errors="replace").decode()  # A path need not be valid Unicode.


async def _list_resources(_: RequestContext, __: object) -> types.ListResourcesResult:
    resources = [
        types.Resource(
            uri=uri,
            name=uri.partition("//")[2],
            description=resource.description,
            mime_type=_JSON_MIME_TYPE,
        )
        for uri, resource in RESOURCES.items()
    ]
    return types.ListResourcesResult(resources=resources)


async def _read_resource(
    session_factory: SessionFactory, _: RequestContext, parameters: types.ReadResourceRequestParams
) -> types.ReadResourceResult:
    if parameters.uri not in RESOURCES:
        raise MCPError(types.INVALID_PARAMS, f"The resources are: {', '.join(RESOURCES)}.")
    request = parse_tool_call("read", {"subject": parameters.uri})
    try:
        result = await anyio.to_thread.run_sync(_run_tool, session_factory, request, Job(request))
    except CouncilError as error:
        raise MCPError(types.INTERNAL_ERROR, str(error)) from None
    content = types.TextResourceContents(
        uri=parameters.uri, mime_type=_JSON_MIME_TYPE, text=_encode_json(result)
    )
    return types.ReadResourceResult(contents=[content])
