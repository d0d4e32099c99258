"""Harnesses that run a program.

Each preset runs a script that prints that program's output format. tests/agent_programs runs the
real programs.
"""

import json
import sys
import threading
from pathlib import Path

import psutil
import pytest

from council.llm.cli_harnesses import PRESETS
from council.llm.harness import CancelledError, HarnessError, Usage
from council.llm.program_harness import ProgramHarness, read_user_settings
from council.llm.structured_output import request_answer
from council.review.prompts import BallotAnswer
from tests.support.polling import wait_until

BALLOT = {"vote": "reject", "reason": "Too risky."}


def create_shell_harness(script, harness_type=ProgramHarness, **options) -> ProgramHarness:
    return harness_type(name="test", command=("sh", "-c", script, "sh"), **options)


def capture_error(harness: ProgramHarness):
    with pytest.raises(HarnessError) as raised:
        harness.request_reply("Hello")
    return raised.value


def wait_for_exit(pids):
    """Return True once every process in `pids` has exited. Fail after 5 seconds."""

    def is_running(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return wait_until(lambda: not any(map(is_running, pids)), timeout=5)


def test_the_prompt_goes_to_stdin():
    assert (
        create_shell_harness("tr a-z A-Z").request_reply("hello " * 50_000).text
        == "HELLO " * 50_000
    )


def test_a_program_need_not_read_the_prompt():
    assert create_shell_harness("echo done").request_reply("hello " * 500_000).text == "done\n"


def test_it_runs_in_a_temporary_directory_without_credentials_to_sign_or_push(monkeypatch):
    excluded = ("COUNCIL_KEY", "COUNCIL_HOME", "GIT_DIR", "GITHUB_TOKEN", "SSH_AUTH_SOCK")
    for name in (*excluded, "PROVIDER_SETTING"):
        monkeypatch.setenv(name, "x")
    directory, *lines = create_shell_harness("pwd; ls -A; env").request_reply("").text.splitlines()
    assert not Path(directory).exists()
    assert "PROVIDER_SETTING=x" in lines
    assert not [line for line in lines if line.startswith(excluded)]


def test_a_hung_program_is_killed_with_its_children_in_any_process_group(tmp_path):
    pids = tmp_path / "pids"
    detached_command = f"{sys.executable} -c 'import os, time; os.setsid(); time.sleep(60)'"
    children = "".join(f"{child} & echo $! >> {pids}; " for child in ("sleep 60", detached_command))
    harness = create_shell_harness(f"trap '' TERM; {children} wait", timeout=1)
    assert capture_error(harness).cause == "timed-out"
    started = [int(pid) for pid in pids.read_text().split()]
    assert len(started) == 2
    assert wait_for_exit(started)


def test_a_child_that_inherits_stdout_is_killed_without_delaying_the_answer():
    assert wait_for_exit(
        [int(create_shell_harness("sleep 60 & echo $!", timeout=20).request_reply("").text)]
    )


def test_cancelling_kills_the_program():
    cancel = threading.Event()
    threading.Timer(0.1, cancel.set).start()
    with pytest.raises(CancelledError):
        create_shell_harness("sleep 60").request_reply("", cancel=cancel)


def test_unbounded_stdout_is_an_unreadable_answer():
    assert capture_error(create_shell_harness("yes")).cause == "unreadable-answer"


def test_unbounded_stderr_does_not_prevent_the_timeout():
    assert capture_error(create_shell_harness("yes >&2", timeout=0.2)).cause == "timed-out"


def test_r11_a_crash_voids_its_answer_and_its_stderr_stays_out_of_the_message(monkeypatch):
    monkeypatch.setenv("PROVIDER_API_KEY", "key-0123456789")
    failure = capture_error(
        create_shell_harness("echo approve; echo bad key $PROVIDER_API_KEY >&2; exit 7")
    )
    assert (failure.cause, failure.message) == (
        "harness-failed",
        "The program exited with status 7.",
    )
    assert failure.diagnostic == "bad key [redacted]"


def test_a_missing_program_is_a_failure(tmp_path):
    failure = capture_error(ProgramHarness(name="test", command=(str(tmp_path / "absent"),)))
    assert "could not be started" in failure.message
    assert str(tmp_path) not in str(failure)
    assert "full path in settings.yaml" in failure.next


CLAUDE = {
    "type": "result",
    "result": "",
    "structured_output": BALLOT,
    "modelUsage": {
        "small": {"inputTokens": 1, "outputTokens": 1},
        "large": {"inputTokens": 4, "cacheReadInputTokens": 6, "outputTokens": 6},
    },
}
CODEX = [
    {"type": "item.completed", "item": {"type": "reasoning", "text": "Approve?"}},
    {"type": "item.completed", "item": {"type": "agent_message", "text": json.dumps(BALLOT)}},
    {"type": "turn.completed", "usage": {"input_tokens": 11, "output_tokens": 7}},
]
GEMINI = {
    "response": json.dumps(BALLOT),
    "stats": {
        "models": {
            "router": {"tokens": {"prompt": 1, "candidates": 4}, "roles": {"utility_router": {}}},
            "large": {"tokens": {"prompt": 10, "candidates": 3}, "roles": {"main": {}}},
        }
    },
}


STDERR = {
    "llm": "Token usage: 1,100 input, 7 output, {}",
    "ollama": "prompt eval count:    11 token(s)\neval count:           7 token(s)\n",
}


@pytest.fixture(autouse=True)
def isolate_program_settings(private_home, monkeypatch):
    for name in ("HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.setenv(name, str(private_home))


def create_preset_harness(name, documents, directory, status=0):
    (directory / "out").write_text("\n".join(map(json.dumps, documents)))
    (directory / "err").write_text(STDERR.get(name, "A warning."))
    script = f"""
        [ "$1" = debug ] && exec echo '{{"models": []}}'
        cd {directory}; printf '%s|' "$@" > argv; cat out; cat err >&2; exit {status}
    """
    return create_shell_harness(script, PRESETS[name], model="asked")


@pytest.mark.parametrize(
    ("name", "output", "flags", "model", "usage"),
    [
        ("claude", [CLAUDE], "--tools||--strict-mcp-config|", "large", Usage(11, 7)),
        ("codex", CODEX, "features.shell_tool=false|", "", Usage(11, 7)),
        ("gemini", [GEMINI], "--allowed-mcp-server-names|none|", "large", Usage(11, 7)),
        ("llm", [BALLOT], "--usage|", "", Usage(1100, 7)),
        ("ollama", [BALLOT], "--verbose|", "", Usage(11, 7)),
    ],
)
def test_each_preset_passes_its_flags_and_reads_its_format(
    tmp_path, name, output, flags, model, usage
):
    answer = request_answer(create_preset_harness(name, output, tmp_path), "Vote.", BallotAnswer)
    assert (answer.value.vote, answer.model, answer.usage) == ("reject", model, usage)
    assert flags in (tmp_path / "argv").read_text()


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("claude", [CLAUDE | {"is_error": True}]),
        ("claude", ["Please sign in"]),
        ("codex", [*CODEX[:2], {"type": "turn.failed"}]),
        ("gemini", [GEMINI | {"error": {"message": "Quota"}}]),
    ],
)
def test_an_error_that_a_preset_reports_voids_its_answer(tmp_path, name, output):
    assert capture_error(create_preset_harness(name, output, tmp_path)).cause == "harness-failed"


@pytest.mark.parametrize(
    ("name", "event"),
    [
        ("claude", CLAUDE | {"is_error": True, "result": "No credit."}),
        ("codex", {"type": "turn.failed", "error": {"message": "No credit."}}),
    ],
)
def test_the_diagnostic_of_a_failed_run_is_the_reported_error(tmp_path, name, event):
    failure = capture_error(create_preset_harness(name, [event], tmp_path, status=1))
    assert (failure.message, failure.diagnostic) == (
        "The program exited with status 1.",
        "No credit.",
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_settings_file_of_the_program_is_decoded_like_other_files(tmp_path, encoding):
    path = tmp_path / "settings.json"
    path.write_text('{\r\n"model": "é"\r\n}', encoding)
    assert read_user_settings(path) == {"model": "é"}


@pytest.mark.parametrize("content", [b"{", b"[]", b"\xff"])
def test_an_invalid_settings_file_of_the_program_is_a_failure(tmp_path, private_home, content):
    (private_home / "settings.json").write_bytes(content)
    failure = capture_error(create_preset_harness("claude", [CLAUDE], tmp_path))
    assert failure.next == "Correct the program's settings.json."
