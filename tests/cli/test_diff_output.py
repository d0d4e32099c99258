"""A diff is printed in few writes, and escaped as any other line is."""

import click
import pytest

from council.cli import output, render
from tests.support.call_counter import record_calls


def test_a_long_diff_is_printed_in_few_writes(monkeypatch, capsys):
    calls = record_calls(monkeypatch, click, "echo")
    render.print_diff("+line\n" * 10_000)
    assert capsys.readouterr().out == "  +line\n" * 10_000
    assert len(calls) <= 10


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_diff_is_escaped_and_coloured_as_single_lines_are(monkeypatch, is_terminal):
    monkeypatch.setattr(output, "is_terminal", lambda err=False: is_terminal)
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    calls = record_calls(monkeypatch, click, "echo")
    render.print_diff("+\x1b[2J\u202e\r\n ::error::x\n-##[group]\n::stop\n")
    output.print_line("  ", output.style_text("+\x1b[2J\u202e\r", "added"))
    output.print_line("   ::error::x")
    output.print_line("  ", output.style_text("-##[group]", "removed"))
    output.print_line("  ", output.style_text("::stop", "bold"))
    assert calls[0][0].split("\n") == [line for (line,) in calls[1:]]
