"""A bug in Council is never reported as a fault of the input, of git or of the disk."""

import io
import json
import sys

import pygit2
import pytest

from council import jsonc
from council.agent_config.install import install_agent_config
from council.enforcement.evaluator import Evaluator
from council.errors import BadInput
from council.forge import hook
from council.llm import cli_harnesses
from council.protocol import entry_codec
from council.web.site import SiteRenderer
from tests.web.test_server import create_client


def build_failing_function(error):
    def raise_error(*arguments, **keywords):
        raise error

    return raise_error


@pytest.fixture
def entry_file(team):
    entry_id = team.builder.observe("A sound entry.").id
    return team.builder.get_state().log[entry_id].content.encode()


@pytest.mark.parametrize("error_type", [KeyError, ValueError, RecursionError])
def test_a_bug_does_not_make_a_sound_entry_malformed(entry_file, monkeypatch, error_type):
    monkeypatch.setattr(entry_codec, "_get_decoder", build_failing_function(error_type("bug")))
    with pytest.raises(error_type, match="bug"):
        entry_codec.decode_entry(entry_file)


def test_stack_exhaustion_is_the_entrys_fault_only_if_it_is_deeply_nested(entry_file, monkeypatch):
    class ExhaustedDecoder:
        decode = build_failing_function(RecursionError())

    monkeypatch.setattr(entry_codec, "_get_decoder", lambda kind: ExhaustedDecoder())
    with pytest.raises(RecursionError):
        entry_codec.decode_entry(entry_file.replace(b"builder", b"[" * 100))
    with pytest.raises(BadInput, match="malformed"):
        entry_codec.decode_entry(entry_file.replace(b'"builder"', b"[" * 100))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'kind: "', b'kind: "\xff'),
        (b'kind: "', b'kind: "x'),
        (b"sound", b"\xff"),
        (b"bui", b"\xff"),
    ],
)
def test_invalid_bytes_are_still_malformed(entry_file, old, new):
    with pytest.raises(BadInput) as raised:
        entry_codec.decode_entry(entry_file.replace(old, new))
    assert raised.value.code == "malformed"


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (KeyError("private"), "Council itself failed (KeyError at council.enforcement.evaluator:"),
        (ValueError("private"), "Council itself failed (ValueError"),
        (TypeError("private"), "Council itself failed (TypeError"),
        (pygit2.GitError("corrupt pack"), "Git could not compute what would land: corrupt pack"),
    ],
)
def test_g7_the_gate_blocks_and_names_what_failed(team, monkeypatch, error, expected):
    team.propose("add-cache")
    monkeypatch.setattr(Evaluator, "_build_candidate", build_failing_function(error))
    verdict = team.builder.gate("add-cache")
    [message] = [reason.message for reason in verdict.reasons if reason.code == "undetermined"]
    assert message.startswith(expected) and "private" not in message


def test_g7_the_hook_refuses_and_says_that_council_failed(create_council, monkeypatch, capsys):
    monkeypatch.setenv("GIT_DIR", str(create_council(hook=True).remote))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO()))
    monkeypatch.setattr(hook, "_iter_ref_rejections", build_failing_function(KeyError("bug")))
    assert hook.main() == 1
    assert "The push is refused: Council itself failed (KeyError" in capsys.readouterr().err


def test_a_bug_is_not_an_unreadable_settings_file(tmp_path, monkeypatch):
    monkeypatch.setattr(jsonc, "_blank_comments", build_failing_function(ValueError("bug")))
    with pytest.raises(ValueError, match="bug"):
        install_agent_config(tmp_path)


def test_a_bug_is_not_a_harness_failure(monkeypatch):
    monkeypatch.setattr(
        cli_harnesses.ProgramHarness, "parse_output", build_failing_function(RecursionError("bug"))
    )
    with pytest.raises(RecursionError, match="bug"):
        cli_harnesses.ProgramHarness(name="cat", command=("cat",)).request_reply("Hello")


def test_a_missing_template_is_not_a_disk_error(team, tmp_path, monkeypatch):
    monkeypatch.setattr(
        SiteRenderer, "render_page", build_failing_function(FileNotFoundError("template"))
    )
    with pytest.raises(FileNotFoundError, match="template"):
        team.builder.site(tmp_path / "site")


def test_a_bug_in_a_web_consult_ends_the_stream_with_an_error(team, monkeypatch):
    monkeypatch.setattr(SiteRenderer, "render_fragment", build_failing_function(KeyError("bug")))
    with team.builder.serve(port=0, consult=True) as server, create_client(server) as http:
        response = http.post("/api/consult?html", json={"replay": "example"})
    assert json.loads(response.text)["error"]["code"] == "bug"
