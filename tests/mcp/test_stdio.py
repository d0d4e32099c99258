"""The installed server as a subprocess, driven by third-party clients."""

import json
import os
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from council.mcp.tools import TOOLS
from stubs.advisor_answers import QUESTION
from stubs.model_endpoint import Stall
from tests.support.mcp_client import COUNCIL_EXECUTABLE, connect_to_installed_server

INSPECTOR = Path(__file__).parents[1] / "node_modules" / ".bin" / "mcp-inspector"


def get_reason_codes(verdict):
    return [reason["code"] for reason in verdict["reasons"]]


def test_a_proposal_is_blocked_by_an_objection_and_clear_once_it_is_withdrawn(create_council):
    team = create_council(remote=True, seats=("builder", "skeptic"))
    team.commit_files("faster", {"export.py": "batch = 1000\n"})
    for member in (team.builder, team.skeptic):
        member.agents_install("claude", bind=True)
    with (
        connect_to_installed_server(team.get_clone_path("builder")) as builder,
        connect_to_installed_server(team.get_clone_path("skeptic"), mode="legacy") as skeptic,
    ):
        assert builder.propose(slug="faster", title="Export in batches", branch="faster")["synced"]
        assert "+batch = 1000" in skeptic.read(subject="faster")["diff"]
        charter = json.loads(
            skeptic.send_request("read_resource", "council://charter").contents[0].text
        )
        line_id = next(
            charter_line["id"]
            for charter_line in charter["lines"]
            if "undone" in charter_line["text"]
        )
        objection = skeptic.object(subject="faster", line=line_id, reason="There is no way back.")
        blocked = builder.gate(slug="faster")
        assert not blocked["clear"] and "objection" in get_reason_codes(blocked)

        (inbox_item,) = builder.inbox()["items"]
        assert (inbox_item["code"], inbox_item["subject"]) == ("engage", objection["id"])
        builder.engage(id=inbox_item["subject"], response="One setting turns it off.")
        error = builder.get_tool_error(
            "reconsider", id=objection["id"], withdraw=True, reason="Done."
        )
        assert "skeptic" in error["message"]
        assert "council engage" in error["next"]

        skeptic.reconsider(id=objection["id"], withdraw=True, reason="That will do.")
        assert get_reason_codes(builder.gate(slug="faster")) == ["window"]
        skeptic.ratify(slug="faster")
        assert builder.gate(slug="faster")["clear"]
    assert team.owner.verify(full=True).sound


def test_the_inspector_lists_the_tools_and_calls_them(team, private_home):
    if not (INSPECTOR.exists() and shutil.which("node")):
        assert not os.environ.get("CI"), "the inspector is not installed"
        pytest.skip("needs node, and `npm install --prefix tests`")
    team.builder.agents_install("claude", bind=True)

    def run_inspector(*arguments):
        server = ["--config", ".mcp.json", "--server", "council"]
        process = subprocess.run(
            [INSPECTOR, "--cli", *server, "--method", *arguments],
            cwd=team.path,
            env=os.environ | {"HOME": str(private_home), "MCP_INSPECTOR_SECRET_STORE": "memory"},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert process.returncode == 0, process.stderr
        return json.loads(process.stdout), process.stderr

    listing, stderr = run_inspector("tools/list", "--strict")
    assert [tool["name"] for tool in listing["tools"]] == list(TOOLS) and "schema" not in stderr
    result, _ = run_inspector(
        "tools/call", "--tool-name", "observe", "--tool-arg", "text=It ran twice."
    )
    entry = team.reviewer.show(result["structuredContent"]["id"]).entry
    assert (entry.author, entry.text) == ("builder", "It ran twice.")


def test_a_client_that_disconnects_stops_the_models_and_the_server(team, models):
    model_called = threading.Event()
    endpoint = models(lambda call: model_called.set() or Stall())
    client = {"name": "test", "version": "1"}
    initialize_parameters = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": client,
    }
    consult = {"name": "consult", "arguments": {"question": QUESTION}}
    with subprocess.Popen(
        [COUNCIL_EXECUTABLE, "mcp", "--as", "builder", "--patience", "0"],
        cwd=team.path,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as server:

        def send_message(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            return "id" in message and json.loads(server.stdout.readline())["result"]

        send_message(id=1, method="initialize", params=initialize_parameters)
        send_message(method="notifications/initialized")
        assert (
            "pending"
            in send_message(id=2, method="tools/call", params=consult)["structuredContent"]
        )
        assert model_called.wait(60)
        server.stdin.close()
        assert server.wait(60) == 0 and endpoint.disconnected.wait(10)
    assert team.builder.log(kind="consult").entries == []
