"""`disagree`, `position` and `settle` (D1 to D3)."""

from council.protocol import status
from council.protocol.kinds.disagreements import DisagreementEntry, PositionEntry, SettlementEntry
from council.protocol.model import DisagreementType
from council.protocol.replay import decode_log_entry
from council.protocol.state import State
from council.services.identity import resolve_member_name
from council.services.inputs import Strings, require_one_option, to_list
from council.services.lookup import resolve_entry_id, resolve_reference
from council.services.session import Session
from council.services.transaction import Transaction, WriteResult
from council.services.write import run_transaction, write_entry


def create_disagreement(
    session: Session,
    title: str,
    *,
    type: DisagreementType,  # noqa: A002
    position: str,
    concern: str,
    on: str | None = None,
    would_update: str | None = None,
    estimate: float | None = None,
) -> WriteResult:
    """Record a disagreement. It blocks only the proposals of a distillation (I2).

    `on` is the slug or entry id that it concerns. Return a `WriteResult`. Raise `BadInput` if `on`
    matches nothing or a field is invalid.
    """
    return write_entry(
        session,
        lambda state: DisagreementEntry(
            title=title.strip(),
            on=resolve_reference(state, on) if on else None,
            type=type,
            text=position,
            concern=concern,
            would_update=would_update or "",
            estimate=None if estimate is None else float(estimate),
        ),
    )


def take_position(
    session: Session,
    id: str,  # noqa: A002
    *,
    position: str,
    concern: str,
    type: DisagreementType | None = None,  # noqa: A002
    would_update: str | None = None,
    estimate: float | None = None,
) -> WriteResult:
    """State the acting member's position in the disagreement `id`.

    `type` defaults to the disagreement's current type. Return a `WriteResult`. Raise `BadInput` if
    `id` matches nothing, or `Refused` if it is not a disagreement that accepts positions.
    """

    def build_entry(state: State) -> PositionEntry:
        on = _resolve_disagreement_id(state, id)
        disagreement = state.disagreements.get(on)
        return PositionEntry(
            on=on,
            type=type or (status.get_disagreement_type(disagreement) if disagreement else "value"),
            text=position,
            concern=concern,
            would_update=would_update or "",
            estimate=None if estimate is None else float(estimate),
        )

    return write_entry(session, build_entry)


def settle_disagreement(
    session: Session,
    id: str,  # noqa: A002
    *,
    evidence: str | None = None,
    superseded_by: str | None = None,
    stale: bool = False,
    wrong: Strings = (),
    happened: bool | None = None,
) -> WriteResult:
    """Concede or retire the acting member's position or, as an overseer, settle it for all.

    `wrong` lists the members whom an overseer finds wrong. `happened` says whether the estimated
    event occurred. Return a `WriteResult`. Raise `BadInput` unless exactly one of `evidence`,
    `superseded_by` and `stale` is set, or `Refused` if the acting member may not settle it.
    """
    require_one_option(evidence=evidence, superseded_by=superseded_by, stale=stale)

    def add_entries(transaction: Transaction) -> None:
        state, on = transaction.state, _resolve_disagreement_id(transaction.state, id)
        transaction.add_entry(
            SettlementEntry(
                on=on,
                how="evidence" if evidence else "stale" if stale else "superseded",
                text=evidence or "",
                by=resolve_reference(state, superseded_by) if superseded_by else None,
                wrong=[resolve_member_name(state, name) for name in to_list(wrong)],
                happened=happened,
            )
        )
        if not stale and status.is_unsettled(state, state.disagreements[on]):
            remaining = ", ".join(sorted(status.get_parties(state, state.disagreements[on])))
            transaction.notes.append(f"Your position is retired. Those of {remaining} still stand.")

    return run_transaction(session, add_entries).get_result()


def _resolve_disagreement_id(state: State, reference: str) -> str:
    """Return the id that `reference` names. A position resolves to its disagreement."""
    full_id = resolve_entry_id(state, reference)
    entry = decode_log_entry(state.log[full_id])
    return entry.on if isinstance(entry, PositionEntry) else full_id
