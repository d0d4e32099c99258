"""The copy of the record that `publish` puts on the default branch, and the paths it owns (G3)."""

import re
from collections.abc import Iterable
from urllib.parse import quote

from council.protocol.entry import SLUG_PATTERN
from council.protocol.model import Convene, EntryHeader
from council.protocol.record_paths import ANCHOR_PATH, CHARTER_PATH, RECORD_BRANCH
from council.protocol.state import State
from council.queries.proposals import iter_open_proposals
from council.views import labels, pages, paths
from council.views.escaping import format_code
from council.views.markdown_builder import format_bullets

RENAMED_SUFFIX = ".before-council"
"""The suffix that `init` adds to the name of an existing file at an owned path."""

_FIXED_PATHS = {
    CHARTER_PATH,
    ANCHOR_PATH,
    paths.REGISTER,
    paths.PROPOSALS,
    paths.ROSTER,
    paths.SIGNERS,
    paths.CERTIFICATES,
}
# Matched by pattern, so that nobody can land the page of a proposal that does not exist.
_PAGE_PATH = re.compile(
    rf"(?:{paths.PROPOSAL_PAGES}|{paths.CONVENE_PAGES}|{paths.OLDER_PAGES}/(?:disputes|proposals))"
    rf"/(?:[0-9]{{3,}}/)?{SLUG_PATTERN}\.md"
)
_TRANSCRIPT_PATH = re.compile(r"conversations/.*-([0-9a-f]{10})\.md")
_LAYOUT_FIELD = re.compile(rb"^- \*\*Layout:\*\* ([0-9]{1,9})\r?$", re.M)
_ANCHOR_FIELD = re.compile(rb"^- \*\*(Council|Head):\*\* `([0-9a-f]+)`\r?$", re.M)


def is_owned(state: State, path: str) -> bool:
    """Return whether only a publish may change `path`."""
    if path in _FIXED_PATHS:
        return True
    if _PAGE_PATH.fullmatch(path):
        return RENAMED_SUFFIX not in path or pages.find_page_subject(state, path) is not None
    return _is_transcript(state, path)


def is_ownable(path: str) -> bool:
    """Return whether some entry could make `path` an owned one."""
    return bool(_PAGE_PATH.fullmatch(path) or _TRANSCRIPT_PATH.fullmatch(path))


def list_volatile_paths(state: State) -> list[str]:
    """Return the paths that each publish renders: the fixed ones, and those of open proposals."""
    proposal_paths = (
        path
        for proposal in iter_open_proposals(state)
        for path in pages.list_proposal_paths(state, proposal)
    )
    return [*_FIXED_PATHS, *proposal_paths]


def _is_transcript(state: State, path: str) -> bool:
    matched = _TRANSCRIPT_PATH.fullmatch(path)
    ids = list(state.log.iter_keys(matched[1])) if matched else []
    return any(state.log[entry_id].transcript_path == path for entry_id in ids)


def render_mirror(
    state: State, head: str, selected_paths: Iterable[str] | None = None
) -> dict[str, bytes | None]:
    """Return the mirror of the record at `head`, by path. None means the record's own blob.

    With `selected_paths`, omit every other view and transcript.
    """
    # A forge serves a file at BRANCH/PATH, so a relative link can reach another branch.
    record_prefix = "../" * (1 + state.genesis.branch.count("/")) + f"{RECORD_BRANCH}/"
    last_header = state.log[next(state.iter_newest("log"))].header
    mirror: dict[str, bytes | None] = {
        CHARTER_PATH: state.charter.text.encode(),
        ANCHOR_PATH: _render_anchor(state, head, last_header, record_prefix),
    }
    if selected_paths is None:
        transcripts = (state.log[entry_id] for entry_id in state.iter_newest("transcripts"))
        mirror |= {log_entry.transcript_path: None for log_entry in transcripts}
    for path in pages.iter_view_paths(state) if selected_paths is None else selected_paths:
        if path != paths.README and (view := pages.render_view(state, path, record_prefix)):
            header = _find_last_change(state, path) or last_header
            mirror[path] = _render_notice(path, header, record_prefix) + view
        elif _is_transcript(state, path):
            mirror[path] = None
    return mirror


def read_anchor(content: bytes) -> tuple[str, str] | None:
    """Return the council id and published head in `state/record.md`, or None if it is malformed."""
    matched = _ANCHOR_FIELD.findall(content)
    if [(name, len(value)) for name, value in matched] != [(b"Council", 64), (b"Head", 40)]:
        return None
    return matched[0][1].decode(), matched[1][1].decode()


def is_earlier_layout(anchor: bytes, readme: bytes) -> bool:
    """Return whether an earlier release published a mirror, so that its pages cannot be compared.

    `anchor` is the mirror's `state/record.md`, which anyone could write. So the record's signed
    `readme`, at the head that `anchor` names, must have the same layout number.
    """
    match, layout = _LAYOUT_FIELD.search(anchor), pages.read_layout(readme)
    return match is not None and int(match[1]) == layout and int(match[1]) < pages.LAYOUT


def is_rendered(path: str) -> bool:
    """Return whether the layout determines the content of the owned `path`."""
    return path.endswith(".md") and pages.is_view(path)


def _find_last_change(state: State, path: str) -> EntryHeader | None:
    """Return the last entry on a closed proposal, so that later publishes keep its page."""
    subject = pages.find_page_subject(state, path)
    if isinstance(subject, Convene):
        subject = state.proposals[subject.proposal]
    if not (subject and subject.closed_by):
        return None
    last_header = state.log[next(reversed(state.get_index(f"thread/{subject.slug}")))].header
    return last_header if last_header.position > subject.closed_by.position else subject.closed_by


def _render_notice(path: str, last_header: EntryHeader, record_prefix: str) -> bytes:
    root_prefix, date = "../" * path.count("/"), labels.format_time(last_header.at)
    if path.startswith(f"{paths.OLDER_PAGES}/"):  # With a date, each publish would rewrite all.
        date = f"[the last publish]({root_prefix}{ANCHOR_PATH})"
    dated, live_path = f"This is a dated copy, as of {date}.", root_prefix + record_prefix + path
    show_command = f"git fetch origin {RECORD_BRANCH} && git show FETCH_HEAD:{path}"
    if path.endswith(".md"):
        return f"> {dated} Read [the live page]({live_path}), or run `{show_command}`.\n\n".encode()
    return f"# {dated} The live file is {live_path}\n# To see it: {show_command}\n".encode()


def _render_anchor(state: State, head: str, last_header: EntryHeader, record_prefix: str) -> bytes:
    fields = [
        f"**Council:** `{state.id}`",
        f"**Head:** `{head}`",
        f"**Entries:** {state.get_series_length('log'):,}, the last dated "
        f"{labels.format_time(last_header.at)}",
        f"**Layout:** {pages.LAYOUT}",
    ]
    blocks = [
        "# The published record",
        f"This is a dated copy. [The live record](../{record_prefix}README.md) "
        f"is the branch `{RECORD_BRANCH}`: "
        "`council status` shows it, and `council publish` brings this copy up to date.",
        format_bullets(fields),
        "[Charter](../charter.md) · [Disagreements](disagreements.md) · "
        "[Proposals](proposals.md) · [Roster](roster.md)",
    ]
    if renamed_paths := sorted(path for path in state.genesis.files if RENAMED_SUFFIX in path):
        links = (f"[{format_code(path)}](../{quote(path)})" for path in renamed_paths)
        blocks += ["## Files from before the council", format_bullets(links)]
    return ("\n\n".join(blocks) + "\n").encode()
