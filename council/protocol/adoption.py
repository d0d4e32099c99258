"""Adopted pull requests, whose authors have no key (P7)."""

from collections.abc import Iterator

from council.protocol import status
from council.protocol.model import Proposal
from council.protocol.state import State
from council.protocol.verdict import Reason


def get_index_name(number: int) -> str:
    """Return the name of the index of the proposals that adopted pull request `number`."""
    return f"adoption/{number}"


def find_adoption(state: State, number: int) -> Proposal | None:
    """Return the proposal that last adopted pull request `number`, open or not, or None."""
    slugs = state.list_index_keys(get_index_name(number), 1)
    return state.proposals[slugs[0]] if slugs else None


def find_active_adoption(state: State, number: int) -> Proposal | None:
    """Return the proposal that a push to pull request `number` would revise, or None."""
    proposal = find_adoption(state, number)
    is_active = proposal and status.get_proposal_status(state, proposal) in ("open", "rejected")
    return proposal if is_active else None


def check_ratification(
    state: State, proposal: Proposal, required_count: int, ratify_command: str
) -> Iterator[Reason]:
    """Block an adopted pull request until a seat or an overseer has ratified its latest revision.

    The adopter's ratification counts. A class with a `required_count` asks for at least as much.
    """
    revision = proposal.latest_revision
    if not proposal.adoption or required_count or status.find_decree(state, revision):
        return
    roles = map(state.roster.get_role, status.get_ratifications(state, revision))
    if any(role in ("seat", "overseer") for role in roles):
        return
    message = "An adopted pull request never passes on silence. It needs one ratification."
    yield Reason("ratifications", message, ratify_command, _list_ratifiers(state, proposal))


def _list_ratifiers(state: State, proposal: Proposal) -> tuple[str, ...]:
    """Return the seats that have yet to respond or, if all have, the overseers."""
    objections = status.list_open_objections(state, proposal)
    disagreements = (state.disagreements[entry_id].header for entry_id in proposal.disagreements)
    dissenters = {objection.header.author for objection in objections} | {
        header.author
        for header in disagreements
        if header.position > proposal.latest_revision.header.position
    }
    seats = [seat for seat in status.list_silent_seats(state, proposal) if seat not in dissenters]
    # An open objection has its own way to the overseers.
    return tuple(seats if seats or objections else state.roster.list_names("overseer"))
