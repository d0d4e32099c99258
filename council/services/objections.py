"""`object`, `engage`, `reconsider`, `decide`, `release` and `veto` (O1 to O5, I3, V6)."""

from datetime import timedelta
from functools import partial

from msgspec.structs import replace

from council.errors import BadInput, CouncilError, Refused
from council.protocol import citations, guards, status
from council.protocol.kinds.distillations import DecisionEntry
from council.protocol.kinds.maintenance import AcknowledgementEntry
from council.protocol.kinds.objections import (
    EngagementEntry,
    ObjectionEntry,
    ReconsiderationEntry,
    ReleaseEntry,
    RulingAction,
    RulingEntry,
    VetoEntry,
)
from council.protocol.kinds.votes import DecreeEntry, awaits_decree
from council.protocol.model import Objection, Proposal
from council.protocol.record_paths import shorten_id
from council.protocol.state import State
from council.services.forge_access import connect_forge, report_waiting
from council.services.gate import check_proposal
from council.services.inputs import Strings, require_one_option, to_list
from council.services.lookup import resolve_entry_id, resolve_proposal, resolve_reference
from council.services.session import Session
from council.services.transaction import Transaction, WriteResult, choose_revision
from council.services.write import add_gate_notes, run_transaction, write_entry
lazy from council.forge import pull_requests
lazy from council.forge.client import ForgeClient


def create_objection(
    session: Session,
    subject: str,
    *,
    line: str = "",
    reason: str,
    path: Strings = (),
    wait: bool = False,
) -> WriteResult:
    """Block the proposal `subject`, or reopen a decision, citing `line` of the charter.

    With `wait`, block until the pull request's status fails. Return a `WriteResult`. Raise
    `BadInput` if `line` is empty or not in the charter. Raise `Refused` if `subject` cannot be
    objected to, or if `wait` fails (`not-red`), in which case the objection is recorded.
    """
    if wait:
        session.require_network("object --wait")
    if not (line or "").strip():
        advice = "Pick one from `council charter --lines`, or use `council disagree` instead."
        raise BadInput("no-line", "An objection cites the charter line that is broken.", advice)

    def add_entries(transaction: Transaction) -> None:
        state, resolved = transaction.state, resolve_reference(transaction.state, subject)
        entry = ObjectionEntry(
            charter=state.genesis.charter,
            line=citations.find_cited_line(state.charter.text, line).text[:10_000],
            paths=[pattern.removeprefix("./").strip("/") for pattern in to_list(path)],
            text=reason,
        )
        if resolved in state.decisions:
            entry.decision = resolved
        elif resolved in state.proposals or state.log[resolved].thread in state.proposals:
            entry.proposal = resolve_proposal(state, resolved).slug
        else:
            message = f"Expected a proposal or a decision, but `{subject}` is neither."
            raise Refused(
                "wrong-kind", message, f"Use `council disagree --on {shorten_id(resolved)}`."
            )
        transaction.add_entry(entry)

    transaction = run_transaction(session, add_entries)
    if session.repo.remote_url and not transaction.synced:
        transaction.notes.append(
            f"It blocks nothing until you run `council sync --as {transaction.member}`."
        )
    result = transaction.get_result()
    if wait and (forge := connect_forge(session)):
        try:
            fault = _wait_for_red_status(session, forge, result)
        except CouncilError as error:
            fault = error.message
        if fault:
            message = f"The objection {shorten_id(result.id)} is on the record, but: {fault}"
            raise Refused("not-red", message, "Do not write it again. Run `council doctor`.")
    return result


def engage_objection(session: Session, id: str, *, response: str) -> WriteResult:  # noqa: A002
    """Respond to an objection. `id` is its id, or the slug of a proposal with one open objection.

    Return a `WriteResult`. Raise `BadInput` if `id` is unknown or ambiguous, or `Refused` if the
    acting member may not engage it now.
    """
    return write_entry(
        session,
        lambda state: EngagementEntry(on=_resolve_objection(state, id).header.id, text=response),
    )


def reconsider_objection(
    session: Session,
    id: str,  # noqa: A002
    *,
    withdraw: bool = False,
    downgrade: bool = False,
    confirm: bool = False,
    reason: str,
    revision: str | None = None,
) -> WriteResult:
    """As the objector, withdraw an objection, downgrade it to a disagreement, or confirm it.

    Return a `WriteResult`. Raise `BadInput` unless exactly one action is set, or if `revision` is
    needed and missing (P3). Raise `Refused` if the acting member may not take that action now.
    """
    require_one_option(withdraw=withdraw, downgrade=downgrade, confirm=confirm)

    def add_entries(transaction: Transaction) -> None:
        state = transaction.state
        objection = _resolve_objection(state, id, session.identity.get_member_name(state))
        entry = ReconsiderationEntry(on=objection.header.id, action="confirm", text=reason)
        if not confirm:
            entry.action = "withdraw" if withdraw else "downgrade"
        elif objection.proposal and state.charter.confirmed_proceeds:
            proposal = state.proposals[objection.proposal]
            entry.revision = choose_revision(transaction, proposal, revision)
        transaction.add_entry(entry)

    return add_gate_notes(session, run_transaction(session, add_entries).get_result())


def record_decision(
    session: Session,
    subject: str,
    *,
    reason: str,
    proceed: bool = False,
    uphold: bool = False,
    dismiss: bool = False,
    ratify: bool = False,
    revision: str | None = None,
) -> WriteResult:
    """As an overseer, decide a disagreement, an escalation or an objection.

    On a slug, decide every open objection or, if there is none, replace its vote by decree. The id
    of a revision or a vote asks for a decree alone, so it never rules on a later objection.
    `dismiss` ends objections for every revision, and `ratify` also ratifies the latest one (H2).
    Return a `WriteResult`. Raise `BadInput` if an objection or a proposal is not given exactly one
    of `proceed`, `uphold` and `dismiss`, or `Refused` if the acting member is not an overseer.
    """

    def add_ruling(transaction: Transaction, objections: list[Objection]) -> None:
        require_one_option(proceed=proceed, uphold=uphold, dismiss=dismiss)
        first, *others = (objection.header.id for objection in objections)
        action: RulingAction = "proceed" if proceed else "uphold" if uphold else "dismiss"
        entry = RulingEntry(on=first, action=action, ratify=ratify, text=reason)
        if uphold and objections[0].decision in transaction.state.charters:
            transaction.notes.append(
                "The decreed charter stands until `council amend` replaces it."
            )
        if (proceed or ratify) and (slug := objections[0].proposal):
            entry.revision = choose_revision(
                transaction, transaction.state.proposals[slug], revision
            )
        if transaction.state.has_format(2):
            transaction.add_entry(replace(entry, also=others))
        else:
            for objection_id in (first, *others):
                transaction.add_entry(replace(entry, on=objection_id))

    def add_entries(transaction: Transaction) -> None:
        state, resolved = transaction.state, resolve_reference(transaction.state, subject)
        kind = "proposal" if resolved in state.proposals else state.log[resolved].header.kind
        is_proposal = kind in ("proposal", "revision", "convene", "receipt")
        if (
            kind == "objection"
            and status.get_objection_status(state, state.objections[resolved]) != "downgraded"
        ):
            add_ruling(transaction, [state.objections[resolved]])
        elif (
            is_proposal
            and (resolved in state.proposals or (kind != "convene" and (dismiss or ratify)))
            and (
                objections := _list_decidable_objections(
                    state, resolve_proposal(state, resolved), dismiss
                )
            )
        ):
            add_ruling(transaction, objections)
        elif dismiss or ratify:
            message = f"`{subject}` has no open objection, which --dismiss and --ratify need."
            advice = "Leave that option out. To ratify alone, use `council ratify`."
            raise Refused("nothing-to-decide", message, advice)
        elif kind == "finding":
            transaction.add_entry(AcknowledgementEntry(on=resolved, text=reason))
        elif is_proposal:
            require_one_option(proceed=proceed, uphold=uphold)
            _add_decree(transaction, resolved, proceed, reason, revision)
        else:
            transaction.add_entry(DecisionEntry(on=resolved, text=reason))

    transaction = run_transaction(session, add_entries)
    return add_gate_notes(session, transaction.get_result())


def release_guards(session: Session, subject: str, *, reason: str) -> WriteResult:
    """Release the guard of an objection, veto or rejection, or every guard of a proposal (O5).

    Return a `WriteResult`. Raise `Refused` if there is no guard, or the acting member may not
    release it.
    """

    def add_entries(transaction: Transaction) -> None:
        resolved, proposal = (
            resolve_reference(transaction.state, subject),
            resolve_proposal(transaction.state, subject),
        )
        guard_ids = [guard.blocker.id for guard in guards.list_guards(transaction.state, proposal)]
        if not guard_ids:
            raise Refused("no-guard", f"`{proposal.slug}` has no active guard.")
        for guard_id in guard_ids if resolved == proposal.slug else [resolved]:
            transaction.add_entry(ReleaseEntry(proposal=proposal.slug, guard=guard_id, text=reason))

    return run_transaction(session, add_entries).get_result()


def veto_proposal(session: Session, slug: str, *, reason: str) -> WriteResult:
    """As an overseer, block a proposal permanently or, if it has just landed, request a revert.

    Return a `WriteResult`. Raise `Refused` if the acting member is not an overseer, or the
    charter's `veto_window` has passed.
    """

    def add_entries(transaction: Transaction) -> None:
        proposal = resolve_proposal(transaction.state, slug)
        landed, window = proposal.latest_revision.landed, transaction.state.charter.veto_window
        transaction.add_entry(VetoEntry(proposal=proposal.slug, text=reason))
        if landed and transaction.now > landed.at + timedelta(seconds=window):
            message = f"`{proposal.slug}` landed on {landed.at:%Y-%m-%d}, too long ago to veto."
            raise Refused("too-late", message, "Propose a revert, and ratify it.")
        if landed:
            transaction.notes.append(
                f"It has landed, so {proposal.proposer} is asked to unwind it."
            )

    return run_transaction(session, add_entries).get_result()


def _wait_for_red_status(session: Session, forge: ForgeClient, result: WriteResult) -> str:
    """Wait until the pull request's gate status fails. Return an error message, or "" if none."""
    state = session.get_state()
    proposal = state.proposals.get(state.objections[result.id].proposal)
    if not (proposal and proposal.subject == "change"):
        return ""
    pull_request = pull_requests.find_proposal_pull_request(
        forge, proposal, [revision.head for revision in proposal.revisions]
    )
    if pull_request and pull_requests.wait_for_failure_status(
        forge, pull_request, partial(report_waiting, session)
    ):
        result.url = pull_request.url
        result.notes.append(f"The gate is red on {pull_request.url}")
    elif any(reason.code == "landed" for reason in check_proposal(session, proposal.slug).reasons):
        return f"`{proposal.slug}` was merged first. See `council audit`."
    else:
        result.notes.append("It has no open pull request, so there is no status to wait for.")
    return ""


def _list_decidable_objections(state: State, proposal: Proposal, dismiss: bool) -> list[Objection]:
    """Return the open objections and, for a dismissal, those that a revision would reopen."""
    statuses = (*status.OPEN_OBJECTION_STATUSES, *(["proceed"] if dismiss else []))
    objections = (state.objections[objection_id] for objection_id in proposal.objections)
    return [
        objection
        for objection in objections
        if status.get_objection_status(state, objection) in statuses
    ]


def _add_decree(
    transaction: Transaction, subject: str, proceed: bool, reason: str, revision: str | None
) -> None:
    state = transaction.state
    proposal = resolve_proposal(state, subject)
    if status.list_open_objections(state, proposal) and not awaits_decree(state, proposal):
        message = f"`{proposal.slug}` waits for no decree, and has an open objection."
        advice = f"Read it with `council show {proposal.slug}`. To decide it, give its id."
        raise Refused("nothing-to-decide", message, advice)
    if not revision and any(row.header.id == subject for row in proposal.revisions):
        revision = subject
    revision_id = (
        choose_revision(transaction, proposal, revision)
        if proceed or revision
        else proposal.latest_revision.header.id
    )
    transaction.add_entry(
        DecreeEntry(proposal=proposal.slug, revision=revision_id, proceed=proceed, text=reason)
    )


def _resolve_objection(state: State, reference: str, author: str = "") -> Objection:
    """Return the objection with this id, or a proposal's only open one (by `author`, if given)."""
    resolved = resolve_reference(state, reference)
    if resolved not in state.proposals:
        return state.objections[resolve_entry_id(state, resolved)]
    open_objections = status.list_open_objections(state, state.proposals[resolved])
    candidates = [
        objection for objection in open_objections if author in ("", objection.header.author)
    ]
    if len(candidates) != 1:
        suffix = f" by {author}" if author else ""
        message = f"`{resolved}` has {len(candidates)} open objections{suffix}."
        advice = "Give an id from" if candidates else "See its objections with"
        raise BadInput("which-objection", message, f"{advice} `council show {resolved}`.")
    return candidates[0]
