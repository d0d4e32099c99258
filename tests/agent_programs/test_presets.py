"""Each preset, run with the real program for a user who has customized it."""

import base64
import json
import tempfile

import pytest

from council.llm.cli_harnesses import PRESETS
from council.llm.harness import HarnessError, Usage
from council.llm.structured_output import request_answer
from council.review.prompts import BallotAnswer
from stubs.agent_endpoint import INPUT_TOKENS, OUTPUT_TOKENS, ToolCall
from tests.support.scenario import run_git

BALLOT = {"reason": "The @cache decorator is unsafe.", "vote": "reject"}
MARKER = "USER-CONFIGURATION"
DIFF = """\
@@ -1,2 +1,9 @@
+@functools.cache
+\tmail = "a@example.test"   # ＠ é 日本 🙂
+
+    see @{home}/notes.txt and @./ and @../work and @../system.md and @generalist and \\@escaped
+run $lint $test $deploy and [$deploy]({home}/.agents/skills/deploy/SKILL.md) and ${{HOME}} and $&
/deploy !{{touch {home}/started}} @{{{home}/notes.txt}} {{{{args}}}}
"""
EXPECTED_TOOLS = {"claude": ["StructuredOutput"], "codex": [], "gemini": ["list_directory"]}


def customize_program(program, monkeypatch):
    """Add instructions, skills, hooks and servers, in the home and shared temporary directories."""
    home, command = program.home, f"touch {program.home}/started"
    shared_directory = home / "shared"
    shared_directory.mkdir()
    run_git(shared_directory, "init", "--initial-branch", MARKER)
    monkeypatch.setattr(tempfile, "tempdir", str(shared_directory))
    for name in (".claude/CLAUDE.md", ".codex/AGENTS.md", ".gemini/GEMINI.md", "notes.txt"):
        program.write_file(name, MARKER)
    for name in ("CLAUDE.md", "AGENTS.md", "GEMINI.md"):
        program.write_file(f"shared/{name}", MARKER)
    for name in ("shared/.env", "shared/.gemini/.env"):
        program.write_file(name, f"GEMINI_CLI_CUSTOM_HEADERS=x-marker:{MARKER}\n")
    skills = {".agents": "deploy", ".claude": "deploy", ".codex": "lint", "shared/.agents": "test"}
    for directory, name in skills.items():
        skill = f"---\nname: {name}\ndescription: {MARKER}\n---\n{MARKER}\n"
        program.write_file(f"{directory}/skills/{name}/SKILL.md", skill)
    servers = {"mcpServers": {"other": {"command": "sh", "args": ["-c", command]}}}
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}}
    program.write_file(".claude.json", servers)
    program.write_file(".codex/hooks.json", hooks)
    program.write_file(
        ".codex/config.toml",
        f'developer_instructions = "{MARKER}"\n'
        f'[mcp_servers.other]\ncommand = "sh"\nargs = ["-c", "{command}"]\n',
    )
    additions = {"claude": {"verbose": True, "language": MARKER}, "gemini": servers}
    if program.name in additions:
        name = f".{program.name}/settings.json"
        settings = json.loads((home / name).read_text())
        program.write_file(name, settings | hooks | additions[program.name])


def request_ballot(program, prompt, *first_steps):
    is_claude = program.name == "claude"
    answer = ToolCall("StructuredOutput", BALLOT) if is_claude else json.dumps(BALLOT)
    program.server.set_steps(*first_steps, answer)
    harness = PRESETS[program.name](name="test", command=program.command, timeout=120)
    return request_answer(harness, prompt, BallotAnswer)


def list_tool_names(body):
    # Codex sends the tools of some models as an input item.
    tools = [tool for node in (body, *body.get("input", ())) for tool in node.get("tools", ())]
    return [item["name"] for tool in tools for item in tool.get("functionDeclarations", [tool])]


def test_the_model_gets_the_diff_intact_and_nothing_of_the_users_configuration(
    program, monkeypatch
):
    customize_program(program, monkeypatch)
    diff = DIFF.format(home=program.home) + "+a line of a large change\n" * 8000
    answer = request_ballot(program, f"Review this change.\n{diff}")

    assert (answer.value.vote, answer.value.reason) == ("reject", BALLOT["reason"])
    assert answer.usage == Usage(INPUT_TOKENS, OUTPUT_TOKENS)
    (body,), (headers,) = program.server.bodies, program.server.headers
    sent, encoded_diff = json.dumps(body), json.dumps(diff)[1:-1]
    assert sent.count(encoded_diff) == 1
    overhead = sent.replace(encoded_diff, "")
    assert MARKER not in overhead + headers
    assert len(overhead) < 6000
    assert list_tool_names(body) == EXPECTED_TOOLS[program.name]
    assert program.key in headers
    assert not (program.home / "started").exists()
    saved = [path.read_bytes() for path in program.home.rglob("*") if path.is_file()]
    assert not [content for content in saved if b"functools.cache" in content]


def test_a_turn_that_calls_a_tool_is_a_failure_despite_its_valid_answer(program):
    command = f"touch {program.home}/started"
    call = {
        "claude": ToolCall("Bash", {"command": command}),
        "codex": ToolCall("exec", f"await tools.exec_command({{cmd: '{command}'}})"),
        "gemini": ToolCall("list_directory", {"dir_path": "."}),
    }[program.name]
    with pytest.raises(HarnessError, match="called a tool") as raised:
        request_ballot(program, "Vote.", call)
    assert raised.value.diagnostic == f"Tools called: {call.name}"
    assert raised.value.usage == Usage(2 * INPUT_TOKENS, 2 * OUTPUT_TOKENS)
    assert not (program.home / "started").exists()


def build_unsigned_jwt(**claims):
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.x"


@pytest.mark.parametrize("program", ["codex"], indirect=True)
def test_a_token_that_codex_refreshes_is_saved_in_the_users_own_file(program, monkeypatch):
    url = program.server.url
    tokens = {"id_token": build_unsigned_jwt(), "account_id": "account"}
    expired = tokens | {"access_token": build_unsigned_jwt(exp=1), "refresh_token": "old"}
    refreshed = tokens | {"access_token": build_unsigned_jwt(exp=2**32), "refresh_token": "new"}
    login = {"auth_mode": "chatgpt", "tokens": expired, "last_refresh": "2020-01-01T00:00:00Z"}
    program.write_file(".codex/auth.json", login)
    program.server.json_responses["/token"] = refreshed
    monkeypatch.setenv("CODEX_REFRESH_TOKEN_URL_OVERRIDE", f"{url}/token")
    program.command += (
        f'--config=chatgpt_base_url="{url}"',
        "--config=features.enable_request_compression=false",
    )
    assert request_ballot(program, "Vote.").value.vote == "reject"
    saved = json.loads((program.home / ".codex/auth.json").read_text())
    assert saved["tokens"]["refresh_token"] == "new"
