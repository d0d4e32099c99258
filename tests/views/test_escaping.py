"""R8: members' text stays text."""

import html
import re

import mistune
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from council.views.escaping import escape_inline, format_blockquote, format_code

to_html = mistune.create_markdown(escape=False, plugins=["table", "strikethrough", "url"])
_FRAGMENTS = [
    *"`*_[]()<>!#|\\~&;:-+=.@$ \n\r\ta1",
    "www.a.b",
    "http://a.b",
    "&amp;",
    "<b>",
    "```",
    "1. ",
]
markup = st.lists(st.sampled_from(_FRAGMENTS), max_size=14).map("".join)


def list_tags(markdown):
    return set(re.findall(r"<(\w+)", to_html(markdown))) - {"code"}


def strip_spacing(text):
    return re.sub(r"[\s`]", "", text)


@settings(max_examples=400, deadline=None)
@given(markup)
def test_any_markup_is_shown_as_it_was_typed(text):
    assert list_tags(escape_inline(text)) <= {"p"}
    assert list_tags(format_blockquote(text)) <= {"blockquote", "p", "br"}
    assert (
        to_html(f"| a |\n|---|\n| x {escape_inline(text)} {format_code(text)} |").count("<td>") == 1
    )
    shown = html.unescape(re.sub(r"<[^>]*>", "", to_html(escape_inline(text))))
    assert strip_spacing(shown) == strip_spacing(text)


@pytest.mark.parametrize("word", ["@owner", "a@b.example", "https://a.example/x", "www.a.b", "#12"])
def test_what_a_forge_would_link_becomes_code(word):
    assert escape_inline(f"See {word}.") == f"See `{word}`."


@pytest.mark.parametrize(
    "text",
    ["It's 50% (or so) of audit_log: R&D said no.", "Run `make test` first.", "备份在哪里？"],
)
def test_ordinary_prose_is_left_alone(text):
    assert escape_inline(text) == text


def test_a_quotation_keeps_its_lines_whatever_ends_them():
    assert format_blockquote("a\r\nb\u2028c\n\n\n  d") == "> a\\\n> b\\\n> c\n>\n> &nbsp;&nbsp;d"


def test_controls_and_direction_overrides_are_replaced():
    assert escape_inline("a\x1b\u202eb\0") == "a\ufffd\ufffdb\ufffd"
    assert format_code("a\nb") == "`a\ufffdb`"


def test_a_clip_is_stated():
    assert escape_inline("a" * 5000).endswith("a… *(clipped: 1,000 more characters)*")
    assert format_blockquote("abcdef", 2) == "> ab… *(clipped: 4 more characters)*"
