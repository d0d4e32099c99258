"""Dispatch the gate workflow only where no event starts it, since each run is billed."""

import os
from datetime import timedelta

from council.files import replace_file
from council.protocol.model import Proposal
from council.protocol.record_paths import WORKFLOWS_DIRECTORY
from council.record.verdict_trailer import NO_VERDICT_TRAILER
from council.services.session import Session
lazy from council.forge import pull_requests
lazy from council.forge.client import ForgeClient
lazy from council.services import scaffold

MAX_REMEMBERED_REQUESTS = 200


def request_check_after_push(session: Session, forge: ForgeClient, head: str) -> None:
    """Dispatch the workflow if the push of the record commit `head` needs a run and starts none."""
    if NO_VERDICT_TRAILER in session.repo.get_commit(head).message:
        return
    signal_path = WORKFLOWS_DIRECTORY + scaffold.SIGNAL_WORKFLOW
    has_signal = session.record.trees.get_version(session.repo.get_tree_id(head), signal_path)
    # A push with a workflow's own token starts no workflow. Older Giteas lack `workflow_run`.
    if not has_signal or os.environ.get("GITHUB_ACTIONS") == "true" or forge.config.is_gitea:
        pull_requests.trigger_gate_workflow(forge, session.get_state().genesis.branch)


def request_overdue_check(session: Session, forge: ForgeClient, proposal: Proposal) -> None:
    """Dispatch the workflow, once, for a clear `proposal` whose status is not a success.

    A window or a hold ends with no event. After a recent entry, its run is still expected.
    """
    state = session.get_state()
    last_header = state.get_thread(proposal.slug)[-1].header
    expected_duration = timedelta(seconds=pull_requests.STATUS_TIMEOUT_SECONDS)
    if session.now() - last_header.sent_at < expected_duration:
        return
    path = session.repo.private_directory / "requested-checks"
    entry_ids = path.read_text().split() if path.exists() else []
    if last_header.id not in entry_ids:
        forge.dispatch_workflow(state.genesis.branch)
        entry_ids = [*entry_ids, last_header.id][-MAX_REMEMBERED_REQUESTS:]
        replace_file(path, "\n".join(entry_ids).encode())
