"""The browser's search and filter data. Each file is a script, since `file:` cannot be fetched.

An index has one shard for each `SHARD_SIZE` items of a series. A shard that exceeds the size limit
continues in further parts, so that no row is shortened to make room for another.
"""

import json
from collections.abc import Iterable
from functools import partial

from council.protocol.state import State
from council.queries.disagreements import DisputeDetailView, get_dispute
from council.queries.entries import describe_action
from council.queries.search import get_search_text
from council.text import render_to_fit
from council.views import labels
from council.web.page import MAX_PAGE_BYTES, PAGE_LIMITS, PageHelper, get_page_path
from council.web.snapshot import Snapshot
from council.web.templating import get_template

SHARD_SIZE = 400
MAX_PHRASE_CHARACTERS = 20_000
"""The prefix of an entry's text that is kept in order. Of the rest, each word is kept once."""
_MAX_PART_BYTES = MAX_PAGE_BYTES - 100
_MAX_CARD_BYTES = 60_000


def render_search_shard(snapshot: Snapshot, number: int) -> list[str]:
    """Return the parts of shard `number` of the log, newest first.

    A row has a URL, a heading, a byline, the text, and keywords that are searched but not shown.
    """
    state, page, rows = snapshot.state, PageHelper(snapshot.state, ""), []
    for entry_id in _list_shard_keys(state, "log", number):
        log_entry = state.log[entry_id]
        header, proposal = log_entry.header, state.proposals.get(log_entry.thread)
        is_proposal = proposal and header.kind == "proposal" and not log_entry.void_reason
        text, identifiers = get_search_text(log_entry, snapshot.read_transcript(log_entry))
        other_words = dict.fromkeys(
            text[MAX_PHRASE_CHARACTERS - 200 :].split() if len(text) > MAX_PHRASE_CHARACTERS else ()
        )
        byline = [labels.format_date(header.at), proposal.slug if proposal else "", entry_id[:10]]
        columns = [
            get_page_path(state, log_entry.thread if is_proposal else entry_id),
            page.format_text(f"{header.author} {describe_action(log_entry)}"),
            " · ".join(filter(None, byline)),
            page.format_text(text, MAX_PHRASE_CHARACTERS),
        ]
        keywords = page.format_text(" ".join([identifiers, *other_words]))
        encode_row = partial(_encode_search_row, columns, keywords)
        rows.append(render_to_fit(encode_row, (len(keywords), 80_000, 15_000), _MAX_PART_BYTES))
    return _split_parts(rows)


def render_register_shard(snapshot: Snapshot, number: int) -> list[str]:
    """Return the parts of shard `number` of the disputes: type, disposition, members and HTML."""
    state = snapshot.state
    disputes = (get_dispute(state, key) for key in _list_shard_keys(state, "disputes", number))
    return _split_parts(
        render_to_fit(partial(_encode_register_row, state, dispute), PAGE_LIMITS, _MAX_CARD_BYTES)
        for dispute in disputes
    )


def _encode_search_row(columns: list[str], keywords: str, limit: int) -> str:
    return json.dumps([*columns, keywords[:limit]], separators=(",", ":"))


def _encode_register_row(state: State, dispute: DisputeDetailView, limits: tuple[int, int]) -> str:
    html = get_template("match.html").render(dispute=dispute, page=PageHelper(state, "", limits))
    return json.dumps([dispute.type, dispute.disposition, dispute.members, html])


def _list_shard_keys(state: State, series: str, number: int) -> list[str]:
    numbers = range(
        (number - 1) * SHARD_SIZE, min(number * SHARD_SIZE, state.get_series_length(series))
    )
    return [state.get_series_key(series, index) for index in reversed(numbers)]


def _split_parts(rows: Iterable[bytes]) -> list[str]:
    """Return scripts that hold the JSON `rows` in order, each with the number of parts."""
    parts: list[list[bytes]] = [[]]
    size = 0
    for row in rows:
        if parts[-1] and size + len(row) > _MAX_PART_BYTES:
            parts.append([])
            size = 0
        parts[-1].append(row)
        size += len(row) + 1
    return [
        f"document.currentScript.data = [{len(parts)},[{b','.join(part).decode()}]];\n"
        for part in parts
    ]
