"""The pages of a record's site, and the content at each path."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cached_property
from math import ceil

from markupsafe import Markup
from msgspec import Struct

from council.advisors.events import ConsultEvent
from council.queries import statistics
from council.text import render_to_fit
from council.web import assets, charter_context, indexes, page_context, proposal_context
from council.web.page import MAX_PAGE_BYTES, PAGE_LIMITS, PageHelper, get_page_path
from council.web.snapshot import Snapshot
from council.web.templating import get_template

PAGE_SIZES = {"disagreements": 40, "proposals": 100, "conversations": 100, "log": 100}
"""The number of items on each page of the paginated lists."""

_SERIES = {
    "disagreements": ["disputes"],
    "proposals": ["proposals"],
    "conversations": ["transcripts", "convenes"],
    "log": ["log"],
}
_OPEN_INDEXES = {"disagreements": "open-objections", "proposals": "open-proposals"}
_SECTIONS = {"entries": "log", "votes": "conversations", "revisions": "proposals"}
_SINGLE_PAGES = ("index", "charter", "roster", "insights", "search")
_NUMBER = r"([1-9][0-9]{0,8})"
_NAMED_PATH = re.compile(rf"([a-z]+)(?:-{_NUMBER})?\.html")
_ENTRY_PATH = re.compile(rf"(entries|disagreements|votes|conversations|revisions)/{_NUMBER}\.html")
_INDEX_PATH = re.compile(rf"(data/search|data/register)-{_NUMBER}-{_NUMBER}\.js")
_INDEXES = {
    "data/search": ("log", indexes.render_search_shard),
    "data/register": ("disputes", indexes.render_register_shard),
}
_CONTEXT_BUILDERS = {
    "index": page_context.build_index_context,
    "charter": charter_context.build_charter_context,
    "roster": page_context.build_roster_context,
}
_ENTRY_PAGES = {
    "entries": ("entry.html", page_context.build_entry_context),
    "conversations": ("conversation.html", page_context.build_conversation_context),
    "votes": ("vote.html", page_context.build_vote_context),
    "disagreements": ("disagreement.html", page_context.build_dispute_context),
    "revisions": ("revision.html", proposal_context.build_revision_context),
}

type Renderer = Callable[[PageHelper], str]


class Lag(Struct, frozen=True):
    """Why the pages may be behind the remote. `since` is the last successful fetch, if any."""

    since: datetime | None
    reason: str


class LiveStatus(Struct, frozen=True):
    """The server behind the pages. An open page updates itself when `version` changes."""

    version: str
    lag: Lag | None
    accepts_consults: bool


class SiteRenderer:
    """Renders the pages of `snapshot`. `live` is None for a static site."""

    def __init__(self, snapshot: Snapshot, live: LiveStatus | None = None) -> None:
        self.snapshot, self._state, self.live = snapshot, snapshot.state, live
        self.accepts_consults = bool(live and live.accepts_consults)
        self._shards: dict[tuple[str, int], list[str]] = {}
        self._summary = page_context.build_record_summary(snapshot.state)
        self._frames: dict[tuple[str, str, str], Markup] = {}
        self._lists: dict[str, list[str]] = {}

    def iter_paths(self) -> Iterator[str]:
        yield from (f"{name}.html" for name in _SINGLE_PAGES)
        yield "feed.xml"
        yield from assets.list_asset_paths()
        root_page = PageHelper(self._state, "")
        for name in PAGE_SIZES:
            yield from (root_page.get_list_url(name, n + 1) for n in range(self.count_pages(name)))
        for name, (series, _) in _INDEXES.items():
            for number in range(1, self.count_shards(series) + 1):
                part_count = len(self._get_shard(name, number))
                yield from (f"{name}-{number}-{n + 1}.js" for n in range(part_count))
        yield from (
            get_page_path(self._state, slug) for slug in self._state.iter_newest("proposals")
        )
        for entry_id in self._state.iter_newest("log"):
            yield from dict.fromkeys(
                [
                    root_page.get_entry_url(self._state.log[entry_id].header),
                    get_page_path(self._state, entry_id),
                ]
            )

    def render_page(self, path: str) -> bytes | None:
        """Return the content at `path`, truncated to fit, or None if there is no such page."""
        if path.startswith("static/"):
            return assets.read_asset(path)
        if match := _INDEX_PATH.fullmatch(path):
            parts, part_number = self._get_shard(match[1], int(match[2])), int(match[3])
            return parts[part_number - 1].encode() if part_number <= len(parts) else None
        if not (renderer := self._find_renderer(path)):
            return None
        return render_to_fit(
            lambda limits: renderer(PageHelper(self._state, path, limits)),
            PAGE_LIMITS,
            MAX_PAGE_BYTES,
        )

    def render_not_found(self) -> bytes:
        """Return the server's page for an unknown path, of any depth."""
        page = PageHelper(self._state, "not_found.html", root="/")
        return self._bind_template(page.path, {})(page).encode()

    def render_template(self, name: str, variables: page_context.Variables) -> bytes:
        """Return a page under the server's `/decide`, truncated to fit."""
        renderer = self._bind_template(name, variables)
        return render_to_fit(
            lambda limits: renderer(PageHelper(self._state, "decide", limits, root="/")),
            PAGE_LIMITS,
            MAX_PAGE_BYTES,
        )

    def render_fragment(self, event: ConsultEvent) -> str:
        """Return the HTML of one event of a consult."""
        return self._bind_template("event.html", {"event": event})(
            PageHelper(self._state, "consult.html")
        )

    def render_frame(self, name: str, page: PageHelper) -> Markup:
        """Return a page's header or footer, cached by section because it is most of the work."""
        directory = re.split(r"[/.-]", page.path)[0]
        if (key := (name, page.root, directory)) not in self._frames:
            renderer = self._bind_template(name, {"section": _SECTIONS.get(directory, directory)})
            self._frames[key] = Markup(renderer(page))
        return self._frames[key]

    def count_pages(self, name: str) -> int:
        return max(
            ceil(sum(map(self._state.get_series_length, _SERIES[name])) / PAGE_SIZES[name]), 1
        )

    def count_shards(self, series: str) -> int:
        return ceil(self._state.get_series_length(series) / indexes.SHARD_SIZE)

    @cached_property
    def insights(self) -> statistics.InsightsResult:
        return statistics.compute_insights(self._state, self.snapshot.now())

    def _get_shard(self, name: str, number: int) -> list[str]:
        """Return the parts of shard `number` of the index `name`, or [] if it does not exist."""
        series, render_shard = _INDEXES[name]
        if number <= self.count_shards(series) and (name, number) not in self._shards:
            self._shards[name, number] = render_shard(self.snapshot, number)
        return self._shards.get((name, number), [])

    def _list_page_keys(self, name: str, number: int) -> list[str]:
        start, end = (number - 1) * PAGE_SIZES[name], number * PAGE_SIZES[name]
        if name == "log":
            numbers = range(self._state.get_series_length("log"))[::-1][start:end]
            return [self._state.get_series_key("log", index) for index in numbers]
        if name not in self._lists:
            self._lists[name] = _list_keys(self.snapshot, name)
        return self._lists[name][start:end]

    def _find_renderer(self, path: str) -> Renderer | None:
        if path == "feed.xml":
            latest = page_context.list_events(self._state, self._state.iter_newest("log", 50))
            return self._bind_template(path, {"latest": latest})
        if match := re.fullmatch(r"proposals/(.+)\.html", path):
            if not (proposal := self._state.proposals.get(match[1])):
                return None
            variables = proposal_context.build_proposal_context(self.snapshot, proposal)
            return self._bind_template("proposal.html", variables)
        if match := _ENTRY_PATH.fullmatch(path):
            return self._find_entry_renderer(match[1], int(match[2]))
        match = _NAMED_PATH.fullmatch(path)
        return self._find_named_renderer(match[1], int(match[2] or 1)) if match else None

    def _find_named_renderer(self, name: str, number: int) -> Renderer | None:
        if name in PAGE_SIZES and number <= self.count_pages(name):
            items = page_context.list_rows(self.snapshot, name, self._list_page_keys(name, number))
            return self._bind_template(
                f"{name}.html", {"items": items, "name": name, "number": number}
            )
        if number == 1 and (name in _SINGLE_PAGES or (name == "consult" and self.accepts_consults)):
            build_context = _CONTEXT_BUILDERS.get(name)
            return self._bind_template(
                f"{name}.html", build_context(self.snapshot) if build_context else {}
            )
        return None

    def _find_entry_renderer(self, directory: str, number: int) -> Renderer | None:
        if number > self._state.get_series_length("log"):
            return None
        entry_id, path = self._state.get_series_key("log", number - 1), f"{directory}/{number}.html"
        if directory != "entries" and path != get_page_path(self._state, entry_id):
            return None
        name, build_context = _ENTRY_PAGES[directory]
        return self._bind_template(name, build_context(self.snapshot, entry_id))

    def _bind_template(self, name: str, variables: page_context.Variables) -> Renderer:
        template = get_template(name)
        return lambda page: template.render(
            variables, page=page, site=self, record=self._summary, snapshot=self.snapshot
        )


def _list_keys(snapshot: Snapshot, name: str) -> list[str]:
    """Return the keys of the list `name`: open items first, then the newest."""
    state = snapshot.state
    keys = [key for series in _SERIES[name] for key in state.iter_newest(series)]
    if name in _OPEN_INDEXES:
        return list(dict.fromkeys([*snapshot.list_open(_OPEN_INDEXES[name]), *keys]))
    return sorted(keys, key=lambda entry_id: -state.log[entry_id].header.position)
