"""Parsing of a member's `settings.yaml`."""

import pytest

from council.errors import BadInput
from council.llm.cli_harnesses import ClaudeHarness, CodexHarness
from council.llm.settings import load_settings
from tests.support.record import expect_error

SETTINGS = """\
harnesses:
  local:
    url: http://127.0.0.1:8080/v1/
    model: small
    timeout: 2m
    max-tokens: 400
  deep: {preset: claude, model: opus}
seats:
  builder: deep
  Reviewer: codex
  skeptic:
    command: ./answer.sh --as 'the skeptic'
default: local
notify: [mail, owner]
"""


@pytest.fixture
def load_yaml(tmp_path, monkeypatch):
    for name in ("COUNCIL_MODEL", "OPENAI_BASE_URL", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("COUNCIL_HOME", str(tmp_path))

    def write_and_load(text=None):
        if text is not None:
            (tmp_path / "settings.yaml").write_bytes(text.encode())
        return load_settings()

    return write_and_load


def test_seats_name_a_harness_a_preset_or_their_own(load_yaml, tmp_path):
    settings = load_yaml(SETTINGS)
    assert settings.get_seat_harness("builder") == ClaudeHarness(name="deep", model="opus")
    assert settings.get_seat_harness("reviewer") == CodexHarness(name="Reviewer")
    assert settings.get_seat_harness("skeptic").command == (
        f"{tmp_path}/answer.sh",
        "--as",
        "the skeptic",
    )


def test_an_unlisted_seat_gets_the_default_harness(load_yaml):
    local = load_yaml(SETTINGS).get_seat_harness("other")
    assert (local.url, local.timeout, local.max_tokens) == ("http://127.0.0.1:8080/v1", 120, 400)


def test_notify_is_parsed_as_a_command(load_yaml):
    assert load_yaml(SETTINGS).notify == ("mail", "owner")


def test_a_file_saved_on_windows_reads_the_same(load_yaml):
    assert load_yaml("\ufeff\r\n" + SETTINGS.replace("\n", "\r\n")) == load_yaml(SETTINGS)


def test_the_environment_alone_gives_a_default_and_no_seats(load_yaml, monkeypatch):
    monkeypatch.setenv("COUNCIL_MODEL", "small")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:8080/v1")
    assert (
        load_yaml().get_harness().model,
        load_yaml().get_harness().key_env,
        load_yaml().seats,
    ) == ("small", "", {})
    monkeypatch.setenv("OPENAI_API_KEY", "key-0123456789")
    assert load_yaml().get_harness().key_env == "OPENAI_API_KEY"


def test_a_missing_default_harness_advises_setting_a_model(load_yaml):
    with expect_error("no-model", advice="COUNCIL_MODEL"):
        load_yaml().get_harness()


def test_a_missing_seat_harness_advises_configuring_the_seat(load_yaml):
    with expect_error("no-harness", advice="builder: claude"):
        load_yaml().get_seat_harness("builder")


def test_a_name_from_a_repository_reaches_only_what_the_member_configured(load_yaml):
    with pytest.raises(BadInput, match="No harness is named `gemini`"):
        load_yaml(SETTINGS).get_harness("gemini")


def test_a_model_name_cannot_be_a_command_line_option(load_yaml):
    with pytest.raises(BadInput, match="not a model's name"):
        load_yaml(SETTINGS).get_harness("deep", model="--tools=default")


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("seat: {}", "Did you mean `seats`"),
        ("seats: [builder]", "not a mapping"),
        ("seats: {builder: cloude}", "no known harness"),
        ("seats: {builder: }", "needs a single value"),
        ("seats: {builder: claude, Builder: codex}", "twice"),
        ("default: ollama", "names no model"),
        ("default: {model: small}", "needs either"),
        ("default: {url: 'localhost:80', model: m}", "not an HTTP URL"),
        ("default: {command: a, timeout: 30}", "length of time"),
        ("default: {command: a, context: 4k}", "whole number"),
        ("default: {command: a | b}", "needs a shell"),
        ('default: {command: "a \'b"}', "not a command"),
        (
            "default: {url: 'http://127.0.0.1', model: m, key_env: sk-secret}",
            "environment variable",
        ),
    ],
)
def test_an_invalid_setting_is_rejected_with_its_cause(load_yaml, text, expected_message):
    with pytest.raises(BadInput, match=expected_message) as raised:
        load_yaml(text)
    assert "sk-secret" not in str(raised.value)
