"""The items that only an overseer can answer (H1)."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from council.errors import CouncilError
from council.protocol import classes, status, tally
from council.protocol.charter import read_charter
from council.protocol.kinds import motions
from council.protocol.model import Convene, EntryHeader, Objection, Proposal
from council.protocol.record_paths import shorten_id
from council.protocol.state import State
from council.protocol.verdict import Reason
from council.queries import choices
from council.queries.choices import ChoiceView
from council.queries.inbox_items import (
    STAYS_BLOCKED,
    InboxItemView,
    QuotationView,
    add_objection,
    build_entry_item,
    build_proposal_item,
    compute_item_id,
    describe_objection,
    quote_entry,
)
from council.queries.reviews import is_read_by_seat
from council.queries.stances import list_stances

FALLBACK_WINDOW = timedelta(days=1)
"""How long an objector may stay silent on a proposal that has no review window."""
_RATIFICATION_CODES = ("overseer", "guard", "ratifications", "unreviewed")
_CODES_WITH_OWN_ITEM = ("breach", "objection", "contested", "unanswered")
_CODES_THAT_NEED_NO_READER = ("window", "after", "breach")


def get_window(state: State, proposal: Proposal) -> timedelta:
    return timedelta(seconds=classes.get_requirements(state, proposal).window)


def is_read_by_a_seat(state: State, proposal: Proposal) -> bool:
    """Return whether a seat other than the proposer has read or answered the latest revision."""
    position = proposal.latest_revision.header.position
    return is_read_by_seat(state, proposal) or any(
        row.header
        and row.header.position > position
        and row.stance != "disowned"
        and row.member != proposal.excluded_reviewer
        and state.roster.get_role(row.member) == "seat"
        for row in list_stances(state, proposal)
    )


def will_land_unread(state: State, proposal: Proposal, reasons: list[Reason]) -> bool:
    """Return whether time alone clears `reasons`, for a change that no seat or overseer read."""
    revision = proposal.latest_revision
    return (
        proposal.subject == "change"
        and all(reason.code in _CODES_THAT_NEED_NO_READER for reason in reasons)
        and not any(
            map(state.is_overseer, [proposal.proposer, *status.get_stances(state, revision)])
        )
        and not is_read_by_a_seat(state, proposal)
    )


def find_ruling_item(
    state: State, objection: Objection, is_landed: bool, now: datetime
) -> InboxItemView | None:
    """Return the item for an open objection, or None while it is for the seats to settle.

    `is_landed` is whether its proposal has taken effect.
    """
    description, proposal = describe_objection(objection), state.proposals.get(objection.proposal)
    options = choices.list_ruling_choices(state, objection, is_landed)
    if not proposal:
        default = "The objection stays open."
        summary = f"{description}, to a decision."
        item = build_entry_item("decide", objection.header.id, summary, default, options)
        item.title, item.event = state.decisions[objection.decision].header.text, "appeal"
    elif cause := _find_ruling_cause(state, proposal, objection, is_landed, now):
        event, explanation = cause
        default = "It stays in effect, and the objection open." if is_landed else STAYS_BLOCKED
        if is_landed and choices.can_veto_landing(state, proposal, now):
            consequence = f"{proposal.proposer} is asked to unwind it."
            options.append(choices.build_veto_choice(proposal, consequence))
        causes = (objection.header.id, event, str(is_landed))
        summary = f"{description}, {explanation}."
        item = build_proposal_item(proposal, "decide", summary, default, options, causes)
        item.event = event
        if not is_landed:  # Once the window ends, this decision may be all that it waits for.
            item.due = proposal.latest_revision.header.sent_at + get_window(state, proposal)
    else:
        return None
    add_objection(state, item, objection)
    if confirmation := _find_step(state, objection, "confirm"):
        item.event, item.entry = "confirmed-objection", confirmation.id
    return item


def _find_step(state: State, objection: Objection, action: str) -> EntryHeader | None:
    headers = (step.header for step in objection.steps if step.action == action)
    return next(filter(state.is_effective, headers), None)


def _find_ruling_cause(
    state: State, proposal: Proposal, objection: Objection, is_landed: bool, now: datetime
) -> tuple[str, str] | None:
    """Return (event, explanation) if `objection` waits for an overseer, or else None."""
    if is_landed:
        return "overtaken-objection", "and it has taken effect all the same"
    if status.get_objection_status(state, objection) == "confirmed":
        return "confirmed-objection", "and stands by it"
    if state.roster.get_role(objection.header.author) == "former":
        return "stalled-objection", "and is no longer a member"
    answer = _find_step(state, objection, "engage")
    is_active = status.get_proposal_status(state, proposal) in ("open", "passed")
    is_adopters = proposal.adoption and objection.header.author == proposal.proposer
    if is_adopters and is_active and not answer:
        return "stalled-objection", "and adopted it, so no member is asked to answer"
    if answer and is_active and now >= answer.at + (get_window(state, proposal) or FALLBACK_WINDOW):
        return "stalled-objection", "and has been silent since the objection was answered"
    return None


def iter_proposal_items(
    state: State,
    proposal: Proposal,
    reasons: list[Reason],
    overseer: str,
    rulings: list[InboxItemView],
    now: datetime,
) -> Iterator[InboxItemView]:
    """Yield an item for each decision that `reasons` ask of `overseer`.

    `rulings` are the items of the proposal's objections. One that can also ratify takes the place
    of the ratification's item, so that the decision costs one signature (H2).
    """
    pending = [
        reason
        for reason in reasons
        if (overseer in reason.who or reason.code == "hold")
        and reason.code not in _CODES_WITH_OWN_ITEM
    ]
    hold = next((reason for reason in pending if reason.code == "hold"), None)
    decrees = [reason for reason in pending if reason.next.startswith("council decide ")]
    ratifications = [r for r in pending if r.code in _RATIFICATION_CODES and r not in decrees]
    others = [r for r in pending if r not in (hold, *decrees, *ratifications)]
    items = []
    if ratifications:
        item = _build_ratification_item(proposal, ratifications)
        if rulings and rulings[0].choices[0].name == "proceed-ratify":
            for ruling in rulings:
                ruling.id = compute_item_id(ruling.id, item.id)
                ruling.summary += f" {item.summary}"
        else:
            items.append(item)
    for reason in (*decrees[:1], *others):
        if reason.code != "enactment" and reason not in decrees:
            items.append(_build_other_item(proposal, reason))
        elif not rulings:
            items.append(_build_verdict_item(state, proposal, reason))
    is_hold_covered = ratifications or any(reason.code == "enactment" for reason in others)
    if hold and not is_hold_covered:
        items.append(build_hold_item(proposal, hold.message))
    if will_land_unread(state, proposal, reasons) and _is_unread_item_due(state, proposal, now):
        summary = "No seat has read this change, and it needs no approval."
        default = "It lands unread, once its review window has ended."
        options = choices.list_ratification_choices(proposal)
        items.append(build_proposal_item(proposal, "unread", summary, default, options))
    items_by_id: dict[str, InboxItemView] = {}
    for item in items:
        if (first := items_by_id.setdefault(item.id, item)) is not item:
            first.summary += f" {item.summary}"
    for item in items_by_id.values():
        item.due = max((reason.until for reason in reasons if reason.until), default=None)
        add_statements(state, proposal, item)
        yield item


def _is_unread_item_due(state: State, proposal: Proposal, now: datetime) -> bool:
    """Leave the first half of the window to the seats, unless the revision is postdated (G6)."""
    age = now - proposal.latest_revision.header.at
    return age < -timedelta(minutes=5) or age >= get_window(state, proposal) / 2


def _build_ratification_item(proposal: Proposal, causes: list[Reason]) -> InboxItemView:
    is_unreviewed = any(reason.code == "unreviewed" for reason in causes)
    return build_proposal_item(
        proposal,
        "unreviewed" if is_unreviewed else "ratify",
        " ".join(reason.message for reason in causes),
        STAYS_BLOCKED,
        choices.list_ratification_choices(proposal),
        # The message of `overseer` starts with the classes. The rest of any message may vary.
        sorted(
            reason.message.partition(" needs ")[0]
            if reason.code == "overseer"
            else reason.code + reason.entry
            for reason in causes
            if reason.code != "unreviewed"
        ),
    )


def build_hold_item(proposal: Proposal, summary: str) -> InboxItemView:
    default = "It goes ahead once nothing else holds it back."
    options = choices.list_ratification_choices(proposal)
    return build_proposal_item(proposal, "hold", summary, default, options)


def _build_verdict_item(state: State, proposal: Proposal, reason: Reason) -> InboxItemView:
    """Return the item for a decree or an enactment. Open objections must be decided first."""
    code = "enact" if reason.code == "enactment" else "decree"
    summary, causes = reason.message, [reason.entry]
    if objections := status.list_open_objections(state, proposal):
        summary += f" First, {describe_objection(objections[0])}."
        options = choices.list_ruling_choices(state, objections[0])
        causes.append(objections[0].header.id)
    elif code == "decree":
        options = choices.list_decree_choices(proposal, reason.entry)
        if reason.entry:
            options.append(choices.build_convene_choice(proposal, no_wait=True))
    else:
        try:
            motions.check_enactment(state, proposal)
            consequence = "It takes effect now, and only a new motion undoes that."
            if _governs_more(state, proposal):
                consequence += " The audit accepts what newly governed branches and tags hold now."
            options = [choices.build_ratify_choice(proposal, consequence, "Enact")]
        except CouncilError as refusal:
            summary = f"It has passed, but cannot be enacted. {refusal.message}"
            options = [_build_withdraw_choice(proposal)]
            causes.append(refusal.code)
    options.append(choices.build_veto_choice(proposal))
    return build_proposal_item(proposal, code, summary, STAYS_BLOCKED, options, causes)


def _governs_more(state: State, proposal: Proposal) -> bool:
    """Return whether enacting `proposal` may also record a baseline (G8, G9)."""
    if proposal.subject != "charter" or not state.has_format(2):
        return False
    amended = read_charter(proposal.latest_revision.header.text)
    has_new_branch = not {*amended.governed} <= {*state.governed_branches}
    return has_new_branch or amended.governed_tags != state.charter.governed_tags


def _build_other_item(proposal: Proposal, reason: Reason) -> InboxItemView:
    """Return the item for any other reason that names an overseer, so that none is dropped."""
    code, advice = reason.code, ""
    options = choices.list_ratification_choices(proposal)
    if reason.next.startswith("council convene "):
        code = "convene"
        can_ratify = reason.code == "short-vote" and proposal.subject in ("change", "question")
        options = options if can_ratify else options[1:]
        options.insert(0, choices.build_convene_choice(proposal, no_wait=True))
    elif not reason.next.startswith("council ratify "):
        options, advice = options[1:], reason.next
    causes = (reason.code, reason.entry)
    item = build_proposal_item(proposal, code, reason.message, STAYS_BLOCKED, options, causes)
    item.next = advice
    return item


def _build_withdraw_choice(proposal: Proposal) -> ChoiceView:
    consequence = "The proposal is withdrawn, and nothing changes."
    return ChoiceView("withdraw", "w", "Withdraw", consequence, "withdraw", {"slug": proposal.slug})


def add_statements(state: State, proposal: Proposal, item: InboxItemView) -> None:
    """Add the binding vote, the dissent and the seats' reasons to `item`."""
    revision = proposal.latest_revision
    if vote := status.find_binding_vote(state, revision):
        _add_vote(item, *vote)
    for objection in (state.objections[objection_id] for objection_id in proposal.objections):
        if status.get_objection_status(state, objection) in (
            *status.OPEN_OBJECTION_STATUSES,
            "proceed",
            "dismissed",
        ):
            item.line = item.line or objection.line
            headers = [objection.header, *(step.header for step in objection.steps[-1:])]
            item.views += map(quote_entry, headers)
            item.omitted_view_count += len(objection.steps[:-1])
    item.views += (
        quote_entry(state.disagreements[entry_id].header) for entry_id in proposal.disagreements
    )
    item.views += (
        QuotationView(name, f"{stance.stance}: {stance.header.text}")
        for name, stance in status.get_stances(state, revision).items()
        if stance.header.text
    )


def _add_vote(item: InboxItemView, convene: Convene, count: tally.VoteCount) -> None:
    """Add the tally, the ballots with dissent first, and each missing seat's cause (V5)."""
    item.summary += f" Tally: {count.tally}."
    ballots = sorted(count.ballots.items(), key=lambda pair: pair[1].choice == "approve")
    item.views += (
        QuotationView(seat, f"{ballot.choice}: {ballot.header.text}") for seat, ballot in ballots
    )
    item.views += (
        QuotationView(seat, f"missing: {cause}") for seat, cause in count.missing.items()
    )
    outcome_codes = ("hold", "enact", "ratify") if count.outcome == "passed" else ("decree",)
    if convene.receipt and item.code in outcome_codes:
        item.event, item.entry = count.outcome, convene.receipt.id


def build_fault_item(code: str, message: str, commit: str, cause: str = "") -> InboxItemView:
    """Return the item for a breach, or for a record that was rewritten (R6, R7)."""
    consequence = "The record is restored, no history is lost, and the gate opens."
    choice = ChoiceView("repair", "r", "Repair", consequence, "repair", {}, ["reason"])
    item = build_entry_item(code, commit, message, "Nothing can land.", [choice], cause)
    item.weight = 100
    return item


def iter_record_items(state: State) -> Iterator[InboxItemView]:
    """Yield the overseers' items that no open proposal's gate gives."""
    for breach in state.breaches.values():
        message = f"The gate is closed by a breach: {breach.message}"
        yield build_fault_item("breach", message, breach.commit)
    for entry_id in state.list_index_keys("open-findings"):
        yield _build_finding_item(state, entry_id)
    for entry_id in state.list_index_keys("escalations"):
        yield _build_escalation_item(state, entry_id)
    for entry_id in state.list_index_keys("contested"):
        yield _build_contested_item(state, entry_id)
    for proposal in (state.proposals[slug] for slug in state.list_index_keys("motions")):
        revision = proposal.latest_revision
        if (
            revision.amends == state.genesis.charter
            and status.get_proposal_status(state, proposal) == "rejected"
            and not status.find_decree(state, revision)
        ):
            yield _build_rejected_amendment_item(state, proposal)


def _build_finding_item(state: State, entry_id: str) -> InboxItemView:
    finding = state.findings[entry_id]
    consequence = "The finding is closed. The commit stays on its branch."
    choice = ChoiceView(
        "acknowledge", "a", "Acknowledge", consequence, "acknowledge", {"id": entry_id}, ["reason"]
    )
    summary = (
        f"{finding.header.author}'s audit found a landing that the gate did not clear, "
        f"at {shorten_id(finding.commit)}."
    )
    item = build_entry_item("finding", entry_id, summary, "The audit keeps failing.", [choice])
    item.views, item.weight = [quote_entry(finding.header)], 50
    return item


def _build_escalation_item(state: State, entry_id: str) -> InboxItemView:
    log_entry = state.log[entry_id]
    choice = choices.build_decision_choice(entry_id, "Your reason is recorded as the answer.")
    summary = f"{log_entry.header.author} escalates on a listed condition."
    item = build_entry_item("escalation", entry_id, summary, "It stays unanswered.", [choice])
    item.title = state.distillations[log_entry.thread].header.text
    item.views, item.weight = [quote_entry(log_entry.header)], 2
    return item


def _build_contested_item(state: State, entry_id: str) -> InboxItemView:
    disagreement = state.disagreements[entry_id]
    item = build_entry_item(
        "decide",
        entry_id,
        f"{disagreement.header.author} disagrees with a distillation.",
        "Each proposal that implements it stays blocked.",
        [choices.build_decision_choice(entry_id, "Your reason is recorded as the decision.")],
        cause=" ".join(disagreement.decisions),
    )
    positions = status.get_latest_positions(disagreement).values()
    headers = [disagreement.disputed_entry, *(position.header for position in positions)]
    item.title, item.event = disagreement.title, "contested"
    item.views = [quote_entry(header) for header in headers if header]
    item.weight = status.compute_weight(state, disagreement.header)
    return item


def _build_rejected_amendment_item(state: State, proposal: Proposal) -> InboxItemView:
    options = [_build_withdraw_choice(proposal)]
    if state.has_format(2):
        consequence = "The charter in your file takes effect now, with no vote."
        inputs = ["file", "reason"]
        options.append(
            ChoiceView("decree", "d", "Decree", consequence, "amend", {"decree": True}, inputs)
        )
    summary, default = "The seats rejected this amendment.", "The charter stays as it is."
    item = build_proposal_item(proposal, "rejected-amendment", summary, default, options)
    add_statements(state, proposal, item)
    return item
