"""What the record holds against a change that is already on its target (G8)."""

from datetime import datetime

from council.protocol import status
from council.protocol.model import Proposal
from council.protocol.state import State
from council.protocol.verdict import Reason
from council.queries.proposals import list_record_reasons


def list_landing_reasons(
    state: State, proposal: Proposal, now: datetime, is_unnoted: bool
) -> list[Reason]:
    """Return the audit's findings on the landings of `proposal`, and what still stands against it.

    `is_unnoted` means that git shows the landing and no entry does, so that no audit has recorded
    its result. The gate's present reasons then substitute for it.
    """
    reasons = []
    for revision in proposal.revisions:
        for finding_id in state.get_index(f"finding/{revision.target}/{revision.commit}"):
            finding = state.findings[finding_id]
            message = "An audit could not clear this landing."
            if finding.acknowledged and state.is_effective(finding.acknowledged):
                message += f" {finding.acknowledged.author} has acknowledged that."
            reasons.append(Reason("finding", message, entry=finding_id))
    if is_unnoted:
        # A breach is not about this change, and a dependency may be unnoted too.
        gate_reasons = list_record_reasons(state, proposal, now)
        reasons += [reason for reason in gate_reasons if reason.code not in ("breach", "after")]
    elif proposal.latest_revision.landed and status.list_open_objections(state, proposal):
        gate_reasons = list_record_reasons(state, proposal, now)
        reasons += [reason for reason in gate_reasons if reason.code == "objection"]
    return reasons
