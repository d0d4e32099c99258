"""What the overseers should know beyond their inbox: outcomes, and the daily digest (H1)."""

from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

from msgspec import Struct

from council.protocol import status
from council.protocol.model import LogEntry, Objection, Proposal
from council.protocol.state import State
from council.queries import choices, overseer_inbox
from council.queries.inbox_items import (
    InboxItemView,
    add_objection,
    add_signed_facts,
    build_proposal_item,
    describe_objection,
)
from council.queries.landings import list_landing_reasons
from council.queries.proposals import iter_open_proposals, list_record_reasons
from council.queries.reviews import list_seat_activity

OUTCOME_LIFETIME = timedelta(days=2)
_MAX_SCANNED = 200


class ChangeView(Struct):
    """`due` is the end of the review window, while that is open.

    `is_contested` marks a landing that the gate did not clear, or that has an open objection.
    """

    slug: str
    title: str
    is_read: bool
    due: datetime | None = None
    is_contested: bool = False


class DigestView(Struct):
    """`quiet_seats` maps a seat to its overdue reviews, and `failing_seats` to its failures."""

    landed: list[ChangeView]
    waiting: list[InboxItemView]
    unread: list[ChangeView]
    quiet_seats: dict[str, int]
    failing_seats: dict[str, dict[str, int]]


def build_digest(
    state: State,
    entries: list[LogEntry],
    waiting: list[InboxItemView],
    landed: Collection[str],
    now: datetime,
) -> DigestView:
    """Return the digest of the period that `entries` cover. `landed` has unnoted landings."""
    noted = (e.thread for e in entries if e.header.kind == "landed" and not e.void_reason)
    landings = [
        ChangeView(
            proposal.slug,
            proposal.title,
            overseer_inbox.is_read_by_a_seat(state, proposal),
            is_contested=bool(list_landing_reasons(state, proposal, now, proposal.slug in landed)),
        )
        for proposal in map(state.proposals.__getitem__, dict.fromkeys([*sorted(landed), *noted]))
    ]
    changes = [
        proposal
        for proposal in iter_open_proposals(state)
        if proposal.subject == "change" and proposal.slug not in landed
    ]
    unread = []
    for proposal in changes:
        reasons = list_record_reasons(state, proposal, now)
        if overseer_inbox.will_land_unread(state, proposal, reasons):
            due = max((reason.until for reason in reasons if reason.until), default=None)
            unread.append(ChangeView(proposal.slug, proposal.title, False, due))
    return DigestView(
        sorted(landings, key=lambda change: not change.is_contested),
        [item for item in waiting if item.code != "unread"],
        sorted(unread, key=lambda change: change.due or now),
        count_overdue_reviews(state, changes, entries, now),
        count_seat_failures(state, entries),
    )


def count_overdue_reviews(
    state: State, changes: list[Proposal], entries: list[LogEntry], now: datetime
) -> dict[str, int]:
    """Count, for each seat with none of `entries`, its silent `changes` past half their window."""
    authors = {log_entry.header.author for log_entry in entries}
    return dict(
        Counter(
            seat
            for proposal in changes
            for seat in status.list_silent_seats(state, proposal)
            if seat not in authors
            and now - proposal.latest_revision.header.at
            >= overseer_inbox.get_window(state, proposal) / 2
        )
    )


def count_seat_failures(state: State, entries: list[LogEntry]) -> dict[str, dict[str, int]]:
    """Count the failures among `entries`, by seat and then by cause."""
    entry_ids = {log_entry.header.id for log_entry in entries}
    failures: dict[str, Counter[str]] = {}
    for slug in {e.thread for e in entries if e.header.kind == "absence" and not e.void_reason}:
        convene_ids = (key for r in state.proposals[slug].revisions for key in r.convenes)
        for absence in (a for key in convene_ids for a in state.convenes[key].absences):
            if absence.header.id in entry_ids:
                failures.setdefault(absence.header.author, Counter())[absence.cause] += 1
    for activity in list_seat_activity(state):
        for review in activity.recent_failures:
            if review.id in entry_ids:
                failures.setdefault(activity.seat, Counter())[review.failure] += 1
    return {seat: dict(causes) for seat, causes in sorted(failures.items())}


def iter_outcome_items(state: State, now: datetime) -> Iterator[InboxItemView]:
    """Yield the recent outcomes that need no answer, but that an overseer may still stop.

    A hold can end between two runs of `notify`, so a pass is listed here with the id of its hold.
    """
    convenes = map(state.convenes.__getitem__, state.iter_newest("convenes", _MAX_SCANNED))
    for slug in dict.fromkeys(convene.proposal for convene in convenes):
        if item := _find_pass_item(state, state.proposals[slug], now):
            yield add_signed_facts(state, item)
    for entry_id in state.iter_newest("disputes", _MAX_SCANNED):
        objection = state.objections.get(entry_id)
        if objection and objection.proposal and (item := _find_dissent_item(state, objection, now)):
            yield add_signed_facts(state, item)


def _can_veto(state: State, proposal: Proposal, now: datetime) -> bool:
    is_live = status.get_proposal_status(state, proposal) in ("open", "passed", "landed")
    return is_live and choices.can_veto_landing(state, proposal, now)


def _find_pass_item(state: State, proposal: Proposal, now: datetime) -> InboxItemView | None:
    revision = proposal.latest_revision
    vote = status.find_binding_vote(state, revision)
    if not (vote and vote[0].receipt and vote[1].outcome == "passed"):
        return None
    # Whoever closes a vote dates the receipt, and must not be able to expire the notice (G6).
    ended = max([vote[0].receipt.at, *(ballot.header.at for ballot in vote[1].ballots.values())])
    if (
        now >= ended + timedelta(seconds=state.charter.hold) + OUTCOME_LIFETIME
        or not _can_veto(state, proposal, now)
        or status.find_decree(state, revision)
        or any(map(state.is_overseer, status.get_ratifications(state, revision)))
    ):
        return None
    item = overseer_inbox.build_hold_item(proposal, "It passed its vote.")
    item.choices = [choices.build_veto_choice(proposal)]
    overseer_inbox.add_statements(state, proposal, item)
    return item


def _find_dissent_item(state: State, objection: Objection, now: datetime) -> InboxItemView | None:
    """Return an item if the charter lets a proposal go on over this confirmed objection (O4)."""
    steps = [step for step in objection.steps if step.action != "engage"]
    proposal = state.proposals[objection.proposal]
    if not (
        steps
        and steps[-1].action == "confirm"
        and status.get_objection_status(state, objection) == "proceed"
        and now < steps[-1].header.at + OUTCOME_LIFETIME
        and _can_veto(state, proposal, now)
    ):
        return None
    options = choices.list_ruling_choices(state, objection, bool(proposal.closed_by))
    item = build_proposal_item(
        proposal,
        "dissent",
        f"{describe_objection(objection)}, and stands by it.",
        "The charter lets it go on.",
        [choice for choice in options if choice.name == "uphold"],
        [objection.header.id],
    )
    add_objection(state, item, objection)
    item.event, item.entry = "confirmed-objection", steps[-1].header.id
    return item
