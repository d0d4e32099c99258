"""The views of a state: their paths, their content, and which of them an entry changes (R8)."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from council.protocol.entry import COUNCIL_THREAD
from council.protocol.kinds.members import KeyEntry
from council.protocol.model import Convene, LogEntry, Proposal
from council.protocol.record_paths import LOG_DIRECTORY
from council.protocol.replay import decode_log_entry
from council.protocol.state import State
from council.queries import proposals
from council.queries.votes import list_convenes
from council.views import list_pages, paths, readme, roster
from council.views.markdown_builder import MarkdownBuilder, render_markdown
from council.views.proposal import render_convene, render_proposal

LAYOUT = 2
"""Increment this with any change to the content of a view: `verify` compares them byte for byte."""

type Renderer = Callable[[MarkdownBuilder], None]

_MARKER = re.compile(rb"<!-- council layout (\d{1,9}) -->")
_FIXED_PAGES: dict[str, Renderer] = {
    paths.README: readme.render_readme,
    paths.REGISTER: list_pages.render_register,
    paths.PROPOSALS: list_pages.render_proposal_list,
    paths.ROSTER: roster.render_roster,
}
_OLDER_PAGES = {
    "disputes": list_pages.render_older_disputes,
    "proposals": list_pages.render_older_proposals,
}
_ROSTER_PATHS = (paths.ROSTER, paths.SIGNERS, paths.CERTIFICATES)
# The most common kinds. They change no dispute or guard, and close no proposal except a motion.
_LOCAL_KINDS = {
    "ratification",
    "observation",
    "convene",
    "seal",
    "acceptance",
}
# These change a dispute, but not whether it blocks anything.
_COMMENT_KINDS = {"engagement", "concurrence"}


def render_view(state: State, path: str, record_prefix: str = "") -> bytes | None:
    """Return the view at `path`, or None if none belongs there. `record_prefix` is the mirror's."""
    if not state.id:
        return None
    if path == paths.SIGNERS:
        return roster.render_allowed_signers(state)
    if path == paths.CERTIFICATES:
        return roster.render_certificates(state)
    if not (renderer := _FIXED_PAGES.get(path) or _find_renderer(state, path)):
        return None
    marker = b"<!-- council layout %d -->\n" % LAYOUT if path == paths.README else b""
    return marker + render_markdown(state, path, renderer, record_prefix)


def iter_view_paths(state: State) -> Iterator[str]:
    """Yield the path of every view of `state`."""
    if not state.id:
        return
    yield from (*_FIXED_PAGES, paths.SIGNERS)
    if roster.render_certificates(state):
        yield paths.CERTIFICATES
    for series in _OLDER_PAGES:
        pages = range(paths.count_older_pages(state.get_series_length(series)))
        yield from (paths.get_older_path(series, page) for page in pages)
    yield from (
        paths.get_proposal_path(state.proposals[slug]) for slug in state.iter_newest("proposals")
    )
    yield from (
        paths.get_convene_path(state.convenes[convene_id])
        for convene_id in state.iter_newest("convenes")
    )


def list_affected_paths(state: State, log_entry: LogEntry) -> Iterable[str] | None:
    """Return the views, besides the README, that an entry may have changed. None means all.

    `state` may be a later one. If a proposal has closed since, the closing entry covers its page.
    """
    header = log_entry.header
    if header.kind in ("genesis", "format") or _is_disowning(log_entry):
        return None
    proposal = state.proposals.get(log_entry.thread)
    is_enactment = bool(proposal and proposal.enacted and proposal.enacted.id == header.id)
    view_paths = list_proposal_paths(state, proposal) if proposal else []
    if log_entry.void_reason or (header.kind in _LOCAL_KINDS and not is_enactment):
        # A ratification can lift a guard, which changes the proposal's status in the lists.
        is_ratification = header.kind == "ratification"
        if proposal and is_ratification and proposals.has_conditional_block(state, proposal):
            view_paths += _list_status_paths(proposal)
        return view_paths
    if proposal:
        view_paths += _list_status_paths(proposal)
    for entry_id in state.get_index(f"thread/{log_entry.thread}"):
        if dispute := state.objections.get(entry_id) or state.disagreements.get(entry_id):
            view_paths += [paths.REGISTER, *_list_older_paths("disputes", dispute.number)]
    if is_enactment or log_entry.thread == COUNCIL_THREAD:
        view_paths += _ROSTER_PATHS
        for convene_id in state.get_index("open-convenes"):  # A seat's departure ends a phase.
            slug = state.convenes[convene_id].proposal
            view_paths += list_proposal_paths(state, state.proposals[slug])
    for dependent in _iter_dependent_proposals(state, log_entry, is_enactment):
        view_paths += _list_status_paths(dependent)
    return list(dict.fromkeys(view_paths))


def _iter_dependent_proposals(
    state: State, log_entry: LogEntry, is_enactment: bool
) -> Iterable[Proposal]:
    """Return the open proposals whose pages depend on an entry in another thread."""
    kind, open_proposals = log_entry.header.kind, proposals.iter_open_proposals(state)
    if is_enactment or kind in ("description", "format"):
        return open_proposals
    if (
        log_entry.thread == COUNCIL_THREAD
    ):  # The set of overseers decides whose ratification lifts a guard.
        return (
            proposal
            for proposal in open_proposals
            if proposals.has_conditional_block(state, proposal)
        )
    if kind in _COMMENT_KINDS:
        return ()
    if source := state.proposals.get(log_entry.thread):
        return proposals.iter_overlapping_proposals(state, source)
    if (distillation := state.distillations.get(log_entry.thread)) and distillation.disagreements:
        return (proposal for proposal in open_proposals if log_entry.thread in proposal.implements)
    return ()


def _list_status_paths(proposal: Proposal) -> list[str]:
    """Return the views that show the status of `proposal`, besides the README."""
    return [
        paths.get_proposal_path(proposal),
        paths.PROPOSALS,
        *_list_older_paths("proposals", proposal.number),
    ]


def is_view(path: str) -> bool:
    """Return whether a view of this layout or a later one could be at `path`."""
    if path.startswith("state/"):
        return not f"{path}/".startswith(LOG_DIRECTORY)
    return path == paths.README or path.startswith(f"{paths.CONVENE_PAGES}/")


def read_layout(readme: bytes) -> int | None:
    """Return the layout number at the start of `readme`, or None if it has none."""
    match = _MARKER.match(readme)
    return int(match[1]) if match else None


def find_page_subject(state: State, path: str) -> Proposal | Convene | None:
    """Return the proposal or vote whose page is at `path`, or None."""
    name = path.rpartition("/")[2].removesuffix(".md")
    if path.startswith(f"{paths.PROPOSAL_PAGES}/"):
        proposal = state.proposals.get(name)
        return proposal if proposal and paths.get_proposal_path(proposal) == path else None
    proposal = state.proposals.get(name.rpartition("-")[0])
    convenes = list_convenes(state, proposal) if proposal else ()
    return next((convene for convene in convenes if paths.get_convene_path(convene) == path), None)


def _find_renderer(state: State, path: str) -> Renderer | None:
    if match := re.fullmatch(rf"{paths.OLDER_PAGES}/(\w+)/(?:\d+/)?([0-9]{{4,9}})\.md", path):
        series, page = match[1], int(match[2])
        exists = series in _OLDER_PAGES and page < paths.count_older_pages(
            state.get_series_length(series)
        )
        if exists and paths.get_older_path(series, page) == path:
            return partial(_OLDER_PAGES[series], page=page)
        return None
    subject = find_page_subject(state, path)
    if isinstance(subject, Proposal):
        return partial(render_proposal, proposal=subject)
    return partial(render_convene, convene=subject) if subject else None


def list_proposal_paths(state: State, proposal: Proposal) -> list[str]:
    """Return the page of `proposal`, and those of its votes."""
    return [
        paths.get_proposal_path(proposal),
        *map(paths.get_convene_path, list_convenes(state, proposal)),
    ]


def _list_older_paths(series: str, number: int) -> list[str]:
    """Return the page that holds item `number`, and the page that its addition created."""
    pages = {number // paths.PAGE_SIZE, max(number - 1, 0) // paths.PAGE_SIZE}
    return [paths.get_older_path(series, page) for page in sorted(pages)]


def _is_disowning(log_entry: LogEntry) -> bool:
    entry = (
        decode_log_entry(log_entry)
        if log_entry.header.kind == "key" and not log_entry.void_reason
        else None
    )
    return isinstance(entry, KeyEntry) and bool(entry.since)
