"""All of a member's pending work, each item with the choices that complete it (H1)."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from datetime import datetime, timedelta
from functools import cache

from council.protocol import status, tally
from council.protocol.model import Objection, Proposal
from council.protocol.record_paths import shorten_id
from council.protocol.state import State
from council.protocol.verdict import Reason
from council.queries import choices, overseer_inbox
from council.queries.choices import ChoiceView
from council.queries.inbox_items import (
    STAYS_BLOCKED,
    add_commands,
    add_objection,
    add_signed_facts,
    build_entry_item,
    build_proposal_item,
    describe_objection,
    quote_entry,
)
from council.queries.inbox_items import InboxItemView as InboxItemView
from council.queries.proposals import list_record_reasons
from council.queries.ratifications import explain_ratification

MAX_OPEN_ITEMS = 200
"""The number of open items of each kind that a summary reads. The inbox itself has no limit."""
DECREE_NOTICE_PERIOD = timedelta(days=7)

type ConflictLookup = Callable[[Proposal], Reason | None]
"""Returns why git cannot merge a change as it was proposed, or None if it can."""


def list_items(
    state: State,
    member: str,
    now: datetime,
    landed: Collection[str] = (),
    find_conflict: ConflictLookup = lambda _: None,
) -> list[InboxItemView]:
    """Return every item of `member` by descending weight (D5), then by due date.

    `landed` has the slugs that git shows on their target, whether or not an entry notes it.
    """
    overseer = member if state.is_overseer(member) else ""
    builder = _InboxBuilder(state, member, now, landed, find_conflict)
    items = list(builder.iter_items())
    for item in items if overseer else ():
        explain_ratification(state, item, builder.list_reasons(item.slug), overseer, now)
    far_future = now + timedelta(days=36500)
    return sorted(
        (add_commands(add_signed_facts(state, item), overseer) for item in items),
        key=lambda item: (-item.weight, item.due or far_future),
    )


class _InboxBuilder:
    """Builds one member's items. Each proposal's gate is evaluated at most once."""

    def __init__(
        self,
        state: State,
        member: str,
        now: datetime,
        landed: Collection[str],
        find_conflict: ConflictLookup,
    ) -> None:
        self.state, self.member, self.now = state, member, now
        self.landed, self.find_conflict = landed, find_conflict
        self.is_overseer = state.is_overseer(member)
        self.list_reasons = cache(
            lambda slug: list_record_reasons(state, state.proposals[slug], now) if slug else []
        )

    def iter_items(self) -> Iterator[InboxItemView]:
        state = self.state
        yield from self._iter_distillation_items()
        rulings = defaultdict[str, list[InboxItemView]](list)
        for objection in map(
            state.objections.__getitem__, state.list_index_keys("open-objections")
        ):
            if item := self._find_ruling_item(objection):
                rulings[objection.proposal].append(item)
                yield item
            elif item := self._find_objection_item(objection):
                yield add_objection(state, item, objection)
        yield from self._iter_vote_items()
        for slug in (*state.list_index_keys("open-proposals"), *state.list_index_keys("passed")):
            if slug in self.landed:
                continue
            proposal, reasons = state.proposals[slug], self.list_reasons(slug)
            if self.is_overseer:
                yield from overseer_inbox.iter_proposal_items(
                    state, proposal, reasons, self.member, rulings[slug], self.now
                )
            else:
                yield from self._iter_seat_items(proposal, reasons)
            if item := self._find_proposer_item(proposal, reasons):
                yield item
        yield from self._iter_unwind_items()
        yield from (
            overseer_inbox.iter_record_items(state)
            if self.is_overseer
            else self._iter_decree_items()
        )

    def _iter_distillation_items(self) -> Iterator[InboxItemView]:
        for entry_id in self.state.list_index_keys("unanswered"):
            distillation = self.state.distillations[entry_id]
            if self.member in status.list_pending_addressees(self.state, distillation):
                consequence = "You will act on it as written."
                item = build_entry_item(
                    "answer",
                    entry_id,
                    f"Accept what {distillation.header.author} distilled, or disagree with it.",
                    "Each proposal that implements it waits.",
                    [ChoiceView("accept", "a", "Accept", consequence, "accept", {"id": entry_id})],
                )
                item.title = distillation.header.text
                yield item

    def _has_taken_effect(self, proposal: Proposal) -> bool:
        is_landed = proposal.latest_revision.landed or proposal.slug in self.landed
        return bool(is_landed or proposal.enacted)

    def _find_ruling_item(self, objection: Objection) -> InboxItemView | None:
        if not self.is_overseer:
            return None
        proposal = self.state.proposals.get(objection.proposal)
        is_landed = bool(proposal and self._has_taken_effect(proposal))
        return overseer_inbox.find_ruling_item(self.state, objection, is_landed, self.now)

    def _find_objection_item(self, objection: Objection) -> InboxItemView | None:
        """Return the objector's or the proposer's item, if the gate waits for this member."""
        objection_id = objection.header.id
        if not any(
            reason.entry == objection_id
            and reason.code == "objection"
            and self.member in reason.who
            for reason in self.list_reasons(objection.proposal)
        ):
            return None
        proposal = self.state.proposals[objection.proposal]
        is_answered = status.get_objection_status(self.state, objection) == "engaged"
        if proposal.closed_by and not is_answered:
            return None
        if self.member == objection.header.author:
            code = "reconsider"
            options = choices.list_reconsideration_choices(self.state, objection, is_answered)
            summary = (
                "Your objection has been answered."
                if is_answered
                else "You object to your own proposal."
            )
        else:
            code, summary = "engage", f"{describe_objection(objection)}."
            consequence = f"{objection.header.author} is asked to reconsider."
            arguments: dict[str, str | bool] = {"id": objection_id}
            options = [ChoiceView(code, "e", "Answer", consequence, code, arguments, ["response"])]
        return build_proposal_item(proposal, code, summary, STAYS_BLOCKED, options, [objection_id])

    def _iter_seat_items(
        self, proposal: Proposal, reasons: list[Reason]
    ) -> Iterator[InboxItemView]:
        items: dict[str, InboxItemView] = {}
        if proposal.subject == "change" and self._needs_review(proposal):
            summary = f"Review what {proposal.proposer} proposes: ratify, stand aside or object."
            options = choices.list_review_choices(proposal)
            default = "Your silence does not hold it back."
            items["review"] = build_proposal_item(proposal, "review", summary, default, options)
        for reason in (reason for reason in reasons if self.member in reason.who):
            if reason.code in ("guard", "ratifications") and "review" not in items:
                code = "ratify"
                options = [choices.build_ratify_choice(proposal, "You back this revision.")]
            elif reason.code == "short-vote" or (reason.code == "vote" and not reason.entry):
                code, options = "convene", []  # A vote that is open has an item of its own.
                if reason.next.startswith("council convene "):
                    options.append(choices.build_convene_choice(proposal, no_wait=False))
            else:
                continue
            item = build_proposal_item(proposal, code, reason.message, STAYS_BLOCKED, options)
            item.next = "" if options else reason.next
            items.setdefault(code, item)
        for item in items.values():
            item.due = max((reason.until for reason in reasons if reason.until), default=None)
            yield item

    def _needs_review(self, proposal: Proposal) -> bool:
        state, position = self.state, proposal.latest_revision.header.position
        dissent = [objection.header for objection in status.list_open_objections(state, proposal)]
        headers = (state.disagreements[entry_id].header for entry_id in proposal.disagreements)
        dissent += (header for header in headers if header.position > position)
        return self.member in status.list_silent_seats(state, proposal) and all(
            header.author != self.member for header in dissent
        )

    def _find_proposer_item(
        self, proposal: Proposal, reasons: list[Reason]
    ) -> InboxItemView | None:
        """Return the item for the member's own change, if it is conflicted or clear (P8)."""
        if proposal.subject != "change" or proposal.proposer != self.member:
            return None
        if conflict := self.find_conflict(proposal):
            item = build_proposal_item(proposal, "conflict", conflict.message, STAYS_BLOCKED, [])
            item.next = conflict.next
            return item
        if reasons or proposal.latest_revision.auto_merge:
            return None
        consequence = "It lands on its target."
        choice = ChoiceView("merge", "m", "Merge", consequence, "merge", {"slug": proposal.slug})
        summary = "Nothing on the record holds your change back."
        return build_proposal_item(proposal, "merge", summary, "It stays open.", [choice])

    def _iter_vote_items(self) -> Iterator[InboxItemView]:
        state = self.state
        for entry_id in state.list_index_keys("open-convenes"):
            convene = state.convenes[entry_id]
            proposal = state.proposals[convene.proposal]
            if proposal.closed_by and status.get_proposal_status(state, proposal) != "passed":
                continue
            arguments: dict[str, str | bool] = {"id": entry_id}
            is_awaited = self.member in tally.list_awaited_seats(convene)
            is_participant = self.member in (convene.header.author, *convene.electorate)
            default = "Your ballot counts as missing."
            if is_awaited and convene.phase == "revealing":
                code, summary = "reveal", "Reveal your ballot."
                options = [ChoiceView(code, "r", "Reveal", "It is counted.", code, arguments)]
            elif is_awaited:
                code, summary = "vote", "Cast your sealed ballot."
                if convene.phase == "rebuttal":
                    code, summary = "rebut", "Read the first round, and vote again."
                    default = "Your first ballot counts."
                options = choices.list_ballot_choices(entry_id)
            elif (is_participant or self.is_overseer) and (
                convene.phase == "tallying" or self.now >= convene.deadline
            ):
                code, summary, default = "close", "This vote can move on.", "The vote stays open."
                options = [ChoiceView(code, "c", "Close", "Its phase ends.", code, arguments)]
            else:
                continue
            causes = (entry_id, convene.phase)
            item = build_proposal_item(proposal, code, summary, default, options, causes)
            item.subject, item.entry = entry_id, entry_id
            item.due, item.weight = convene.deadline, 2
            yield item

    def _iter_unwind_items(self) -> Iterator[InboxItemView]:
        for slug in self.state.list_index_keys("unwind"):
            proposal = self.state.proposals[slug]
            if not (proposal.veto and (self.member == proposal.proposer or self.is_overseer)):
                continue
            revert = f"git revert -m 1 {shorten_id(proposal.latest_revision.commit)}"
            summary = (
                f"It was vetoed after landing. Propose `{revert}`; then an overseer releases it."
            )
            item = build_proposal_item(proposal, "unwind", summary, "It stays on its target.", [])
            if self.is_overseer:
                consequence = "Its paths are no longer guarded, and nobody is asked to unwind it."
                arguments: dict[str, str | bool] = {"subject": proposal.veto.id}
                item.choices = [
                    ChoiceView(
                        "release", "l", "Release", consequence, "release", arguments, ["reason"]
                    )
                ]
            else:
                item.next = revert
            item.entry, item.views, item.weight = proposal.veto.id, [quote_entry(proposal.veto)], 3
            yield item

    def _iter_decree_items(self) -> Iterator[InboxItemView]:
        """Yield each recent amendment by decree on which this seat has written nothing (H5)."""
        state = self.state
        if state.roster.get_role(self.member) != "seat":
            return
        for charter_id in state.iter_newest("charters"):
            header = state.log[charter_id].header
            if not (decree := state.decisions.get(charter_id)):
                continue
            if self.now >= header.at + DECREE_NOTICE_PERIOD:
                return
            thread_id = state.log[charter_id].thread
            if any(reply.header.author == self.member for reply in state.get_thread(thread_id)):
                continue
            consequence = "Your comment is recorded, and blocks nothing."
            options = [
                ChoiceView(
                    "observe", "c", "Comment", consequence, "observe", {"on": charter_id}, ["text"]
                ),
                choices.build_object_choice(charter_id, "It goes back to the overseers."),
            ]
            summary = f"{header.author} amended the charter by decree. You may object to that."
            default = "The new charter stays in force."
            item = build_proposal_item(
                state.proposals[thread_id], "decreed", summary, default, options
            )
            item.views, item.due = [quote_entry(decree.header)], header.at + DECREE_NOTICE_PERIOD
            yield item
