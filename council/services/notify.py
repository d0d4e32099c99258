"""`notify`: send the overseers each new item of their inbox, and the digest (H1)."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta

from msgspec import Struct

from council.config_paths import get_council_home
from council.errors import BadInput, CouncilError
from council.protocol.state import State
from council.services.forge_access import connect_forge
from council.services.session import Session
lazy from council.forge.pull_requests import find_proposal_pull_request
lazy from council.notifications import ledger
lazy from council.notifications.dispatch import Dispatcher
lazy from council.notifications.notices import NoticeFormatter
lazy from council.notifications.settings import load_notice_settings
lazy from council.queries.digest import DigestView, build_digest, iter_outcome_items
lazy from council.queries.inbox_items import InboxItemView, add_commands
lazy from council.services.inbox import list_member_items
lazy from council.services.live_status import StatusResolver
lazy from council.services.unproposed import list_adoption_items, list_unproposed_pull_requests

ATTEND_COOLDOWN = timedelta(minutes=1)
"""The least time between a runner's rounds of notices, so that a burst is grouped."""
FIRST_DIGEST_PERIOD = timedelta(days=1)


class NotifyResult(Struct):
    """`sent` has the subject of each notice that was sent. `digest` is the digest's text."""

    sent: list[str]
    digest: str | None = None


def notify_overseers(
    session: Session, *, digest: bool = False, shared: bool = False
) -> NotifyResult:
    """Send each notice that this COUNCIL_HOME has not sent yet. No acting member is needed.

    `digest` also sends a summary of the time since the last one, or only returns it if there is no
    channel. `shared` keeps the list of sent notices on the remote, for a runner that has no disk.
    Return a `NotifyResult`. Raise `BadInput` if no channel is set, or `Unfinished` if one fails.
    """
    settings = load_notice_settings()
    if not (settings.channels or digest):
        advice = (
            f"Write `notify_urls: [URL]` or `notify: COMMAND` in "
            f"{get_council_home() / 'settings.yaml'}, or set COUNCIL_NOTIFY_URLS."
        )
        raise BadInput("no-notify", "No channel is set for telling the overseers.", advice)
    if shared and not (session.has_remote and session.sync_enabled):
        raise BadInput("offline", "--shared needs a remote.", "Omit --shared or --offline.")
    state, now = session.get_state(fetch=True), session.now()
    with (
        ledger.open_shared_ledger(session.record, now)
        if shared
        else ledger.open_home_ledger(session.record)
    ) as open_ledger:
        dispatcher = Dispatcher(state.id, settings.channels, open_ledger, now)
        waiting = _list_waiting_items(session, state)
        formatter = _create_formatter(session, state, settings.public_url, waiting)
        dispatcher.send_items(_add_outcomes(session, state, waiting), formatter)
        digest_text = None
        if digest:
            view = _build_digest(session, state, waiting, open_ledger[0].digest_entry)
            notice = formatter.format_digest(view)
            dispatcher.send_digest(notice, next(state.iter_newest("log")))
            digest_text = notice.text
    dispatcher.raise_errors()
    return NotifyResult(dispatcher.sent_subjects, digest_text)


def send_due_notices(session: Session, cooldown: timedelta | None = None) -> list[str]:
    """Send the unsent notices, if a channel is set, and return their subjects.

    Send nothing within `cooldown` of this COUNCIL_HOME's last attempt.
    """
    if not (settings := load_notice_settings()).channels:
        return []
    state = session.get_state()
    with ledger.open_home_ledger(session.record) as open_ledger:
        dispatcher = Dispatcher(state.id, settings.channels, open_ledger, session.now())
        if not dispatcher.is_cooling_down(cooldown):
            waiting = _list_waiting_items(session, state)
            formatter = _create_formatter(session, state, settings.public_url, waiting)
            dispatcher.send_items(_add_outcomes(session, state, waiting), formatter)
    dispatcher.raise_errors()
    return dispatcher.sent_subjects


def _list_waiting_items(session: Session, state: State) -> list[InboxItemView]:
    """Return the union of the overseers' inboxes."""
    items: dict[str, InboxItemView] = {}
    for overseer in state.roster.list_names("overseer"):
        for item in list_member_items(session.record, state, overseer, session.now()):
            items.setdefault(item.id, item)
    overseer = state.roster.list_names("overseer")[0]
    return [
        *items.values(),
        *(add_commands(i, overseer) for i in list_adoption_items(session, state)),
    ]


def _add_outcomes(
    session: Session, state: State, waiting: list[InboxItemView]
) -> list[InboxItemView]:
    """Return `waiting`, and each recent outcome that none of its items reports."""
    reported = {(item.event, item.entry) for item in waiting}
    return waiting + [
        add_commands(item, state.roster.list_names("overseer")[0])
        for item in iter_outcome_items(state, session.now())
        if (item.event, item.entry) not in reported
    ]


def _create_formatter(
    session: Session, state: State, public_url: str, waiting: Iterable[InboxItemView]
) -> NoticeFormatter:
    """Return a formatter that links to an item's card, or else to its pull request."""
    card_ids = {item.id for item in waiting} if public_url else set()
    pull_request_urls: dict[str, str] = {}
    is_forge_reachable = True

    def find_link(item: InboxItemView) -> str:
        nonlocal is_forge_reachable
        if item.code == "adopt":  # It has no card.
            views = list_unproposed_pull_requests(session, state)
            return next((view.url for view in views if item.subject == f"#{view.number}"), "")
        if item.id in card_ids:
            return f"{public_url}/decide/{item.id}"
        proposal = state.proposals[item.slug] if item.slug else None
        if (
            is_forge_reachable
            and proposal
            and proposal.subject == "change"
            and item.slug not in pull_request_urls
        ):
            is_forge_reachable = False  # A notice must not wait for a second failure.
            with suppress(CouncilError):
                forge, heads = connect_forge(session), [proposal.latest_revision.head]
                pull = find_proposal_pull_request(forge, proposal, heads) if forge else None
                pull_request_urls[item.slug], is_forge_reachable = pull.url if pull else "", True
        return pull_request_urls.get(item.slug, "")

    return NoticeFormatter(state, session.now(), state.roster.list_names("overseer")[0], find_link)


def _build_digest(
    session: Session, state: State, waiting: list[InboxItemView], last_entry: str
) -> DigestView:
    """Return the digest of the entries after `last_entry`, or else of the last day."""
    previous, now = state.log.get(last_entry), session.now()
    after, start = (previous.header.position, None) if previous else (-1, now - FIRST_DIGEST_PERIOD)
    entry_ids = session.record.get_query_cache().find_entry_ids([], "", after, start, -1)
    resolver = StatusResolver(session.record, state, session.now)
    landed = resolver.find_landed(state.get_index("open-proposals"))
    return build_digest(state, [state.log[key] for key in entry_ids], waiting, landed, now)
