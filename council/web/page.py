"""The helpers that templates call: URLs relative to the page, and texts truncated to fit."""

from collections.abc import Iterable
from itertools import islice

from markupsafe import Markup

from council.protocol.model import EntryHeader
from council.protocol.state import State
from council.queries.entries import find_revision_number, get_subject_title
from council.text import replace_control_characters, truncate_text
from council.web import markup

MAX_PAGE_BYTES = 500_000
PAGE_LIMITS = ((200_000, 500), (60_000, 200), (4_000, 100), (600, 30), (120, 8), (40, 2))
"""Pairs of `text_limit` and `row_limit`, tried in order until a page fits."""

_INVALID_IN_XML = {0xFFFE: "\ufffd", 0xFFFF: "\ufffd"}
_DIRECTORIES = {"objection": "disagreements", "disagreement": "disagreements", "convene": "votes"}


def get_page_path(state: State, subject: str) -> str:
    """Return the path of the most specific page for the slug or entry id `subject`."""
    if subject in state.proposals:
        return f"proposals/{subject}.html"
    log_entry, directory = state.log[subject], "entries"
    if log_entry.transcript_path:
        directory = "conversations"
    elif not log_entry.void_reason:
        is_revision = log_entry.header.kind in ("proposal", "revision")
        if is_revision and find_revision_number(state, log_entry.header):
            directory = "revisions"
        directory = _DIRECTORIES.get(log_entry.header.kind, directory)
    return f"{directory}/{log_entry.header.position + 1}.html"


class PageHelper:
    """`text_limit` is the maximum length of each text, and `row_limit` of each inner list."""

    def __init__(
        self, state: State, path: str, limits: tuple[int, int] = PAGE_LIMITS[0], root: str = ""
    ) -> None:
        self._state, self.path = state, path
        self.text_limit, self.row_limit = limits
        self.root = root or "../" * path.count("/")

    def get_url(self, subject: str) -> str:
        return self.root + get_page_path(self._state, subject)

    def get_entry_url(self, header: EntryHeader) -> str:
        return f"{self.root}entries/{header.position + 1}.html"

    def get_list_url(self, name: str, number: int) -> str:
        return f"{self.root}{name}-{number}.html" if number > 1 else f"{self.root}{name}.html"

    def format_title(self, subject: str) -> str:
        return self.format_text(get_subject_title(self._state, subject))

    def find_header(self, entry_id: str) -> EntryHeader | None:
        log_entry = self._state.log.get(entry_id) if entry_id else None
        return log_entry.header if log_entry else None

    def get_revision_number(self, revision_id: str) -> int:
        return find_revision_number(self._state, self._state.log[revision_id].header)

    def is_disowned(self, header: EntryHeader) -> bool:
        return not self._state.is_effective(header)

    def format_text(self, text: str, limit: int | None = None) -> str:
        """Return `text` truncated, without characters that HTML or XML cannot safely contain."""
        limit = min(limit or self.text_limit, self.text_limit)
        text = replace_control_characters(truncate_text(text, limit))
        return text if text.isascii() else text.translate(_INVALID_IN_XML)

    def format_prose(self, text: str) -> Markup:
        """Return the markdown `text` as HTML, with a notice if it was truncated."""
        html = markup.render_prose(text[: self.text_limit])
        if (omitted_count := len(text) - self.text_limit) > 0:
            html += Markup(f'<p class="quiet">Clipped: {omitted_count:,} more characters.</p>')
        return html

    def limit_rows[T](self, items: Iterable[T], limit_factor: int = 1) -> list[T]:
        return list(islice(items, self.row_limit * limit_factor))
