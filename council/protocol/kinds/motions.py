"""Seat motions and amendments: their preconditions and their enactment (V7)."""

import re

from council.errors import BadInput, Refused
from council.protocol import classes, status, vote_phases
from council.protocol.charter import check_format_1_keys, read_charter
from council.protocol.entry import NAME_PATTERN, get_current_member
from council.protocol.kinds.genesis import (
    build_older_format_error,
    get_charter_digests,
    seal_charter,
)
from council.protocol.kinds.members import add_member, check_new_member, remove_member
from council.protocol.model import EntryHeader, Member, Motion, Proposal
from council.protocol.record_paths import shorten_id
from council.protocol.state import State
from council.protocol.tally import meets_threshold


def check_motion(state: State, motion: Motion) -> None:
    """Raise `BadInput` if `motion` is malformed, or `Refused` if the roster rules it out."""
    name = motion.member
    if not re.fullmatch(NAME_PATTERN, name) or len(name) > 40:
        raise BadInput(
            "bad-name", "A member's name must be at most 40 letters, digits, dots and dashes."
        )
    if not all(text.isprintable() and len(text) <= 300 for text in (motion.family, motion.model)):
        raise BadInput("bad-model", "A model's name must be one line of at most 300 characters.")
    if motion.action == "promote" and motion.key:
        return check_new_member(state, name, [motion.key])
    role = get_current_member(state, name).role
    allowed_roles = {"promote": ["observer"], "demote": ["seat"], "expel": ["seat", "observer"]}
    if role not in allowed_roles[motion.action]:
        message = f"The council cannot {motion.action} {name}, whose role is {role}."
        raise Refused("wrong-role", message, "See `council roster`.")
    return None


def check_amendment(state: State, amends: str, text: str) -> None:
    """Raise `Refused` unless `amends` is the current charter and `text` changes it.

    Raise `BadInput` if `text` is not a valid charter.
    """
    if amends != state.genesis.charter:
        message = "The charter that this amendment replaces is no longer current."
        raise Refused("stale-amendment", message, "Write it again from `council charter`.")
    if not text.strip() or text == state.charter.text:
        raise Refused("unchanged", "That would not change the charter.", "Edit the file first.")
    if not state.has_format(2):
        check_format_1_keys(text)
    if not state.has_format(required_format := read_charter(text).required_format):
        raise build_older_format_error("A setting of the charter", required_format)


def check_enactment(state: State, proposal: Proposal) -> None:
    """Raise `Refused` unless `proposal` has passed, has no open objection and still applies."""
    slug = proposal.slug
    if objections := status.list_open_objections(state, proposal):
        raise Refused(
            "open-objection",
            f"`{slug}` has an open objection, so it cannot be enacted yet.",
            f"Decide {shorten_id(objections[0].header.id)} first: see `council inbox`.",
        )
    if not _meets_current_threshold(state, proposal):
        message = f"`{slug}` has not passed its vote, so an overseer cannot ratify it yet."
        raise Refused("not-passed", message, f"Run `council convene {slug}`.")
    if proposal.motion:
        check_motion(state, proposal.motion)
    else:
        check_amendment(
            state, proposal.latest_revision.amends, proposal.latest_revision.header.text
        )


def _meets_current_threshold(state: State, proposal: Proposal) -> bool:
    """Recheck the vote, since an amendment or a class may have raised the threshold."""
    vote, threshold = (
        status.find_binding_vote(state, proposal.latest_revision),
        classes.get_requirements(state, proposal).vote,
    )
    is_sufficient = status.find_decree(state, proposal.latest_revision, replaces_vote=True) or (
        vote and threshold and meets_threshold(*vote, threshold)
    )
    return bool(is_sufficient) and status.has_passed(state, proposal.latest_revision)


def get_sealed_digests(proposal: Proposal) -> dict[str, str]:
    """Return the SHA-256, by path, of each file that enacting `proposal` changes."""
    return {} if proposal.motion else get_charter_digests(proposal.latest_revision.header.text)


def enact_proposal(state: State, proposal: Proposal, header: EntryHeader) -> None:
    """Apply the amendment or seat motion `proposal`, as of the ratification `header`."""
    motion = proposal.motion
    if not motion:
        seal_charter(state, proposal.latest_revision.header)
    elif motion.action == "expel":
        remove_member(state, motion.member, header)
    elif motion.action == "promote" and motion.key:
        member = Member(motion.member, "seat", family=motion.family, model=motion.model)
        add_member(state, member, [motion.key], header)
    else:
        member = state.edit_roster().members[motion.member]
        member.role = "seat" if motion.action == "promote" else "observer"
        member.chair = False
        if motion.action == "demote":
            vote_phases.stop_awaiting_seat(state, motion.member, header)
