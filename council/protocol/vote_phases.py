"""Move a convene through its phases (V2)."""

from council.protocol import tally
from council.protocol.model import Convene, EntryHeader, Phase
from council.protocol.state import State


def start_next_phase(convene: Convene, header: EntryHeader) -> None:
    """Start the next phase of `convene` at the entry `header`."""
    phases: list[Phase] = ["sealing", "revealing", "rebuttal", "tallying"]
    if convene.mode == "blind":
        phases.remove("rebuttal")
    convene.phase, convene.phase_start = phases[phases.index(convene.phase) + 1], header


def advance_completed_phases(convene: Convene, header: EntryHeader) -> None:
    """End each phase of `convene` that awaits no seat."""
    while convene.phase != "tallying" and not tally.list_awaited_seats(convene):
        start_next_phase(convene, header)


def stop_awaiting_seat(state: State, seat: str, header: EntryHeader) -> None:
    """Stop each open vote from waiting for `seat`, which lost its seat at the entry `header`."""
    for convene_id in state.get_index("open-convenes") if state.has_format(2) else ():
        convene = state.convenes.edit_row(convene_id)
        convene.departed_seats.append(seat)
        advance_completed_phases(convene, header)
