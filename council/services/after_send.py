"""The steps that follow a send: update pull requests, trigger the gate and send notices."""

from council.errors import CouncilError
from council.forge.remote_config import ForgeConfig
from council.protocol import replay, status
from council.protocol.entry_codec import KINDS
from council.protocol.kinds.proposals import BaseRevisionEntry
from council.protocol.kinds.reviews import ReviewEntry
from council.protocol.model import LogEntry
from council.record.sync import PushResult
from council.services.forge_access import connect_forge, find_forge_config
from council.services.notify import send_due_notices
from council.services.session import Session
lazy from council.forge import pull_requests
lazy from council.queries.proposals import list_record_reasons
lazy from council.services.advisory import detect_advisory, refresh_advisory
lazy from council.services.gate_triggers import request_check_after_push


def run_after_send(session: Session, push_result: PushResult, is_pushed: bool) -> None:
    """Open pull requests, trigger the gate and notify the overseers. Failures become notes."""
    log = session.get_state().log
    recorded = [log[entry_id] for entry_id in push_result.ids if entry_id in log]
    kinds = [KINDS[log_entry.header.kind] for log_entry in recorded]
    revised_slugs = [
        log_entry.thread
        for log_entry, kind in zip(recorded, kinds, strict=True)
        if issubclass(kind, BaseRevisionEntry)
    ]
    blocked_slugs = {
        log_entry.thread
        for log_entry, kind in zip(recorded, kinds, strict=True)
        if kind.is_blocking or (kind is ReviewEntry and _is_uncited_objection(log_entry))
    }
    for slug in sorted(blocked_slugs) if is_pushed else ():
        _convert_to_draft(session, slug, push_result)
    try:
        if is_pushed and recorded and (config := find_forge_config(session)):
            _open_pull_requests(session, config, list(dict.fromkeys(revised_slugs)), push_result)
            if forge := connect_forge(session, needs_token=True):
                request_check_after_push(session, forge, recorded[-1].commit)
    except CouncilError as error:
        if revised_slugs:
            push_result.notes.append(f"Open its pull request yourself. {error.message}")
    try:
        if any(kind.notifies_overseers for kind in kinds):
            send_due_notices(session)
    except CouncilError as error:
        push_result.notes.append(f"The overseers were not notified. {error.message} {error.next}")


def _is_uncited_objection(log_entry: LogEntry) -> bool:
    entry = replay.decode_log_entry(log_entry)
    return isinstance(entry, ReviewEntry) and entry.verdict == "uncited"


def _convert_to_draft(session: Session, slug: str, push_result: PushResult) -> None:
    """Make the pull request of `slug` a draft, if an objection or a veto stands against it (G7)."""
    state = session.get_state()
    proposal = state.proposals.get(slug)  # An objection to a decision has no proposal.
    if not (proposal and proposal.subject == "change") or not (
        state.is_effective(proposal.veto)
        or status.list_open_objections(state, proposal)
        or any(
            reason.code == "unreviewed"
            for reason in list_record_reasons(state, proposal, session.now())
        )
    ):
        return
    try:
        forge = connect_forge(session, needs_token=True)
        if not forge or detect_advisory(session):
            return
        if pull := pull_requests.convert_to_draft(forge, proposal):
            push_result.notes.append(f"{pull.url} is a draft while this blocks it.")
    except CouncilError as error:
        push_result.notes.append(
            f"The pull request of `{slug}` was not made a draft, so it can be merged until the "
            f"gate workflow runs. {error.message}"
        )


def _open_pull_requests(
    session: Session, config: ForgeConfig, slugs: list[str], push_result: PushResult
) -> None:
    state = session.get_state()
    proposals = [state.proposals[slug] for slug in slugs]
    proposals = [
        proposal
        for proposal in proposals
        if not proposal.adoption and session.repo.get_tracking_tip(proposal.latest_revision.branch)
    ]
    if not (forge := connect_forge(session, needs_token=True)):
        for revision in (
            proposal.latest_revision for proposal in proposals if len(proposal.revisions) == 1
        ):
            url = config.get_compare_url(revision.target, revision.branch)
            push_result.notes.append(f"Open its pull request: {url}")
        return
    for proposal in proposals:
        push_result.url = pull_requests.open_proposal_pull_request(forge, proposal).url
        push_result.notes.append(f"Its pull request is {push_result.url}")
    if proposals:
        refresh_advisory(session)
