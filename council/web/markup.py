"""Render members' markdown as HTML without their scripts, raw tags, images or styles."""

import re
from functools import cache
from typing import Any

import mistune
from markupsafe import Markup, escape

from council.errors import BadInput
from council.protocol.front_matter import split_front_matter
from council.text import replace_control_characters

MAX_MARKUP_CHARACTERS = 3_000
"""A text with more markup characters than this is shown verbatim."""

_MARKUP_CHARACTER = re.compile(r"[*_`\[\]<>~]")
_PLAIN = re.compile(r"[A-Za-z][^*_`\[\]<>~|\\&\n\r]*")


class _SafeRenderer(mistune.HTMLRenderer):
    def heading(self, text: str, level: int, **attrs: Any) -> str:
        # Not a heading element, so that it cannot imitate a section of the page.
        return f'<p class="heading level-{min(level, 3)}">{text}</p>\n'

    def link(self, text: str, url: str, title: str | None = None) -> str:
        if not re.match(r"https?://", url, re.I):
            return text
        return f'<a href="{escape(url)}" rel="nofollow noreferrer ugc">{text}</a>'

    def image(self, text: str, url: str, title: str | None = None) -> str:
        return f"[image: {text}]"

    def block_code(self, code: str, info: str | None = None) -> str:
        return f"<pre><code>{escape(code)}</code></pre>\n"


def _render_cell(renderer: object, text: str, align: str | None = None, head: bool = False) -> str:
    """Return a cell without the plugin's `style` attribute, which the content policy blocks."""
    return f"<th>{text}</th>" if head and text else f"<td>{text}</td>"


@cache
def _create_parser() -> mistune.Markdown:
    renderer = _SafeRenderer(escape=True)
    markdown = mistune.create_markdown(renderer=renderer, plugins=["table", "strikethrough"])
    renderer.register("table_cell", _render_cell)
    return markdown


def render_prose(text: str) -> Markup:
    text = replace_control_characters(text)
    if _PLAIN.fullmatch(text):
        return Markup("<p>%s</p>") % text
    # As markdown, a leading `---` block would become a rule and a heading.
    front_matter, body = split_document(text)
    if front_matter:
        return Markup("<pre><code>%s</code></pre>") % front_matter + _render_markdown(body)
    return _render_markdown(text)


def _render_markdown(text: str) -> Markup:
    try:
        if len(_MARKUP_CHARACTER.findall(text)) <= MAX_MARKUP_CHARACTERS:
            return Markup(_create_parser()(text))
    except RecursionError:
        pass
    return Markup('<p class="words">%s</p>') % text


def split_document(document: str) -> tuple[str, str]:
    """Return the front matter and the body of `document`."""
    try:
        return split_front_matter(document, "")
    except BadInput:
        return "", document


def format_message(message: str) -> Markup:
    """Return one of Council's own messages as HTML, with backticked spans as code."""
    return Markup(
        re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(replace_control_characters(message))))
    )
