"""What holds for every command: help, completion, errors, and escaping."""

import json
import os
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from council.cli import main
from council.cli.output import print_json, print_line, print_quote, style_text
from council.cli.registry import COMMANDS
from council.cli.text_input import MAX_BYTES, text_option

PRINT_MODULES_SCRIPT = """
import sys
from council.cli import main
try:
    main()
finally:
    print(*sys.modules, file=sys.stderr)
"""


def run_and_list_modules(*args, **env):
    process = subprocess.run(
        [sys.executable, "-c", PRINT_MODULES_SCRIPT, *args],
        env=os.environ | env,
        capture_output=True,
        text=True,
        check=True,
    )
    return process.stdout, set(process.stderr.split())


def get_third_party_packages(modules):
    names = {name.partition(".")[0] for name in modules} - set(sys.stdlib_module_names)
    return {name for name in names if not name.startswith("_")} - {"sitecustomize"}


def test_help_lists_every_command_and_loads_only_click():
    text, modules = run_and_list_modules("--help")
    assert all(f"\n  {name} " in text for name in COMMANDS)
    assert max(map(len, text.splitlines())) <= 80
    assert get_third_party_packages(modules) == {"click", "council"}


@pytest.mark.parametrize(
    ("command_line", "expected_completion"),
    [("council rat", "ratify"), ("council object x --li", "--line"), ("council key ro", "rotate")],
)
def test_completion_loads_only_click(command_line, expected_completion):
    text, modules = run_and_list_modules(
        _COUNCIL_COMPLETE="bash_complete",
        COMP_WORDS=command_line,
        COMP_CWORD=str(command_line.count(" ")),
    )
    assert text.split() == [f"plain,{expected_completion}"]
    assert get_third_party_packages(modules) == {"click", "council"}


def test_the_completion_script_is_valid_bash():
    script = CliRunner().invoke(main, ["completion", "bash"]).stdout
    process = subprocess.run(
        ["bash", "-c", f"{script}\ncomplete -p council"], capture_output=True, text=True
    )
    assert "_council_completion council" in process.stdout


@pytest.mark.parametrize(
    ("args", "expected_text"),
    [
        (["ratfy"], "Did you mean `ratify`?"),
        (["gate", "--hed", "x"], "--head"),
        (["accept"], "Missing argument"),
        (["escalate", "abc"], "Missing --reason"),
        (["log", "--limit", "many"], "--limit"),
        (["-C", "/no/such/directory", "status"], "does not exist"),
    ],
)
def test_a_usage_error_is_bad_input_in_either_form(args, expected_text):
    text_result = CliRunner().invoke(main, args)
    assert (text_result.exit_code, text_result.stdout) == (2, "")
    assert expected_text in text_result.stderr
    assert "Next: council" in text_result.stderr

    json_result = CliRunner().invoke(main, [*args, "--json"])
    error = json.loads(json_result.stdout)["error"]
    assert (json_result.exit_code, error["code"]) == (2, "usage")
    assert expected_text in error["message"]


@pytest.mark.parametrize(
    ("exception", "status", "code"),
    [
        (KeyError("x"), 3, "bug"),
        (OSError(28, "No space"), 3, "system"),
        (BrokenPipeError(32, "Broken pipe"), 3, "system"),
        (EOFError(), 3, "bug"),
        (KeyboardInterrupt(), 130, "interrupted"),
    ],
)
def test_an_unexpected_exception_never_exits_with_status_1(monkeypatch, exception, status, code):
    def raise_exception(*arguments, **options):
        raise exception

    monkeypatch.setattr("council.api.Council.open", raise_exception)
    result = CliRunner().invoke(main, ["gate", "anything", "--json"])
    assert (result.exit_code, json.loads(result.stdout)["error"]["code"]) == (status, code)


UNSAFE_TEXT = "ok\x1b[2J\x9b1m\r\u202eevil\n::error::forged\n  ::stop-commands::x ##[error]y\ud800"


@pytest.mark.parametrize(
    "print_text", [print_line, print_quote, lambda text: print_line(style_text(text, "bold"))]
)
def test_text_cannot_drive_a_terminal_or_an_actions_runner(capsys, print_text):
    print_text(UNSAFE_TEXT)
    print_text("::add-mask::blocked")
    output = capsys.readouterr().out
    assert "forged" in output
    assert output.replace("\n", "").isprintable()
    assert "##[" not in output
    assert not any(line.lstrip().startswith("::") for line in output.splitlines())


def test_json_keeps_the_value_and_is_inert(capsys):
    text = UNSAFE_TEXT.removesuffix("\ud800")
    print_json({"text": text})
    output = capsys.readouterr().out
    assert json.loads(output) == {"text": text}
    assert output.isascii()
    assert "##[" not in output


@click.command()
@text_option("--reason", "")
@text_option("--other", "", required=False)
def echo_reason(reason, other):
    click.echo(json.dumps(reason))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_long_text_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    content = "Zwei Sätze.\n\nUnd noch einer.\n".replace("\n", newline).encode(encoding)
    (tmp_path / "why").write_bytes(content)
    for args in (["--reason-file", str(tmp_path / "why")], ["--reason", "-"]):
        result = CliRunner().invoke(echo_reason, args, input=content)
        assert json.loads(result.stdout) == "Zwei Sätze.\n\nUnd noch einer."


@pytest.mark.parametrize(
    ("args", "content", "expected_text"),
    [
        (["--reason", "-"], b"\xff\x00\xfe", "not UTF-8"),
        (["--reason", "-"], b"x" * (MAX_BYTES + 1), "over 4,194,304 bytes"),
        (["--reason", "-", "--other", "-"], b"x", "only one value"),
        (["--reason", "x", "--reason-file", "-"], b"x", "not both"),
        (["--reason-file", "/no/such/file"], b"", "cannot read"),
    ],
    ids=["binary", "huge", "twice", "both", "missing"],
)
def test_long_text_that_cannot_be_read_is_named(args, content, expected_text):
    result = CliRunner().invoke(echo_reason, args, input=content)
    assert result.exit_code == 2
    assert expected_text in result.stderr
