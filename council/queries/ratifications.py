"""What an overseer's ratification would override and leave, so that none is signed blind (H4)."""

from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from council.protocol import classes
from council.protocol.charter import DEFAULT_CLASS
from council.protocol.model import Proposal, Stance
from council.protocol.state import State
from council.protocol.verdict import Reason
from council.queries.inbox_items import InboxItemView, QuotationView, compute_item_id
from council.queries.proposals import list_record_reasons
from council.queries.stances import is_uncited_objection

# Ending these is the purpose of any ratification, and their messages change with every response.
_ROUTINE_CODES = ("window", "hold", "ratifications")
_QUOTED_CODES = ("guard", "unreviewed", "contested")


def explain_ratification(
    state: State, item: InboxItemView, reasons: list[Reason], overseer: str, now: datetime
) -> None:
    """Add to `item` each of `reasons` that its ratifying choice would clear, and the outcome.

    A reason that the item's id does not cover yet gives it a new id, so that an older card is void.
    """
    choice = next((c for c in item.choices if c.name in ("ratify", "proceed-ratify")), None)
    if not choice or (proposal := state.proposals[item.slug]).subject not in ("change", "question"):
        return
    remaining = [
        reason
        for reason in _list_reasons_after_ratification(state, proposal, overseer, now)
        if (reason.code, reason.entry) != ("objection", choice.arguments.get("subject"))
    ]
    outcome = "It may merge at once." if proposal.subject == "change" else "It stands."
    outcome = f"It still waits: {remaining[0].message}" if remaining else outcome
    choice.consequence += f" {outcome}"
    ignored = {(reason.code, reason.entry) for reason in remaining} | {("objection", item.subject)}
    for reason in reasons:
        if reason.code not in _ROUTINE_CODES and (reason.code, reason.entry) not in ignored:
            _add_cleared_reason(state, proposal, item, reason)


def _list_reasons_after_ratification(
    state: State, proposal: Proposal, overseer: str, now: datetime
) -> list[Reason]:
    """Return the gate's reasons on a fork of `state` in which `overseer` has ratified."""
    fingerprint = next(
        fingerprint
        for fingerprint, key in state.roster.keys.items()
        if key.member == overseer and key.disowned_after is None
    )
    header = replace(
        proposal.latest_revision.header,
        position=state.get_series_length("log"),
        kind="ratification",
        author=overseer,
        fingerprint=fingerprint,
    )
    fork = state.create_fork()
    ratified = fork.proposals.edit_row(proposal.slug)
    ratified.latest_revision.stances.append(Stance(header, "ratify"))
    return list_record_reasons(fork, ratified, now)


def _add_cleared_reason(
    state: State, proposal: Proposal, item: InboxItemView, reason: Reason
) -> None:
    is_uncited = reason.code == "unreviewed" and is_uncited_objection(state, reason.entry)
    is_stated = reason.message in item.summary
    if is_uncited or not is_stated:
        item.id = compute_item_id(item.id, reason.code, reason.entry)
    if not is_stated:
        item.summary += f" Ratifying also overrides this: {reason.message}"
    if is_uncited and item.code == "unreviewed":
        item.event, item.entry = "uncited-objection", reason.entry
    if reason.code == "overseer":
        item.summary = " ".join([item.summary, *_iter_class_evidence(state, proposal)])
        item.views += (
            QuotationView(row.header.author, f"class {row.name}: {row.header.text}")
            for row in classes.list_active_declarations(state, proposal)
            if row.header.kind == "classification" and row.header.text
        )
    elif reason.code in _QUOTED_CODES:
        header = state.log[reason.entry].header
        if header.text and all(view.text != header.text for view in item.views):
            item.views.insert(0, QuotationView(header.author, f"{header.kind}: {header.text}"))


def _iter_class_evidence(state: State, proposal: Proposal) -> Iterator[str]:
    """Yield why `proposal` is in each of its own classes that needs an overseer (P4, P5)."""
    revision, version = proposal.latest_revision, state.genesis.format
    paths = [change.path for change in revision.changes]
    declarers = {
        row.name: row.header.author for row in classes.list_active_declarations(state, proposal)
    }
    for name in classes.get_requirements(state, proposal).overseer_classes:
        proposal_class = state.charter.classes[name]
        if path := classes.find_matching_path(proposal_class, paths, version):
            yield f"The path `{path[:200]}` is in `{name}`."
        elif name in revision.content_classes:
            yield f"Its changed lines are in `{name}`."
        elif name in declarers:
            yield f"{declarers[name]} declared `{name}`."
        elif revision.target in proposal_class.targets:
            yield f"Its target is in `{name}`."
        elif name != DEFAULT_CLASS:
            yield f"Its title or text is in `{name}`."
