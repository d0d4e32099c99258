"""`upgrade` (R12)."""

from council.errors import BadInput, Refused, Unsynced
from council.protocol import status
from council.protocol.kinds.genesis import BaselineEntry, FormatEntry
from council.protocol.record_paths import FORMAT_VERSION, WORKFLOWS_DIRECTORY
from council.protocol.state import State
from council.services import scaffold
from council.services.baselines import build_baseline
from council.services.forge_access import find_forge_config
from council.services.lookup import make_unique_slug
from council.services.maintenance import sync_record
from council.services.proposals import propose_files
from council.services.session import Session
from council.services.transaction import Transaction, WriteResult
from council.services.write import run_transaction

WORKFLOWS_SLUG = f"workflows-format-{FORMAT_VERSION}"
_OUTDATED_HOOK_TEXT = f"council: council is refused: The record is in format {FORMAT_VERSION},"


def upgrade_record(session: Session, *, install_from: str | None = None) -> WriteResult:
    """As an overseer, raise the record to this release's format, and propose new workflows.

    `install_from` is the pip source that the workflows install. A forge's gate cannot read a newer
    format, so there the workflows must land first: this then only proposes them, and is run again.
    Return the `WriteResult` of the last entry. Raise `Refused` if the record is up to date or the
    acting member is not an overseer, or `BadInput` if a forge needs `install_from`.
    """
    session.require_network("upgrade")
    sync_record(session)  # Note earlier landings first, so that the audit keeps their old rules.
    state = session.get_state()
    if not state.is_overseer(session.member):
        message = f"Only an overseer may `upgrade`, and {session.member} is not one."
        raise Refused("overseers-only", message, "Ask an overseer.")
    source = scaffold.resolve_install_source(install_from)
    files = _render_outdated_workflows(session, state, source)
    if state.has_format(FORMAT_VERSION):
        if files and state.genesis.format_position and WORKFLOWS_SLUG not in state.proposals:
            return _propose_workflows(session, state, files)  # An earlier run was interrupted.
        message = f"The record is in format {FORMAT_VERSION} already."
        raise Refused("unchanged", message, "See `council doctor` for anything else to renew.")
    if files and find_forge_config(session):
        return _renew_forge_workflows(session, state, source, files)
    branches = state.governed_branches
    baseline = build_baseline(session, branches, state.charter, branches)

    def add_entries(transaction: Transaction) -> None:
        transaction.add_entry(FormatEntry(format=FORMAT_VERSION))
        if baseline:
            transaction.add_entry(BaselineEntry(baseline=baseline))

    try:
        result = run_transaction(session, add_entries).get_result()
    except Unsynced as error:
        if _OUTDATED_HOOK_TEXT in error.message:
            error.next = (
                "The remote's hook runs an older Council. On that server, run `council hook "
                "install BARE_REPO` with this release, then run `council upgrade` here again."
            )
        raise
    if files:
        result = _propose_workflows(session, state, files)
    result.notes.insert(0, f"The record is now in format {FORMAT_VERSION}.")
    return result


def _render_outdated_workflows(session: Session, state: State, source: str) -> dict[str, str]:
    """Return the new version, by path, of each workflow that installs an older Council."""
    trees, tip = session.record.trees, session.repo.get_tip(state.genesis.branch)
    current_source = scaffold.read_install_source(trees, tip)
    if source and source == current_source:
        return {}
    # The install steps belong to a release, so an unchanged workflow is this release's.
    rendered = scaffold.render_workflows(
        source or current_source, state.governed_branches, seats=True
    )
    tree, outdated_names = session.repo.get_tree_id(tip), []
    for name, content in rendered.items():
        if trees.read_file(tree, WORKFLOWS_DIRECTORY + name) not in (None, content):
            outdated_names.append(name)
    rendered = scaffold.render_workflows(source, state.governed_branches, seats=True)
    return {WORKFLOWS_DIRECTORY + name: trees.write_blob(rendered[name]) for name in outdated_names}


def _renew_forge_workflows(
    session: Session, state: State, source: str, files: dict[str, str]
) -> WriteResult:
    if not source:
        message = "The workflows must install this release, and its source is unknown."
        advice = "Add --install-from git+https://HOST/OWNER/REPO@COMMIT."
        raise BadInput("bad-source", message, advice)
    pending = state.proposals.get(WORKFLOWS_SLUG)
    if pending and status.get_proposal_status(state, pending) == "open":
        message = f"The forge's gate cannot read the new format until `{WORKFLOWS_SLUG}` lands."
        advice = f"Ratify and merge it, then upgrade again. See `council gate {WORKFLOWS_SLUG}`."
        raise Refused("after", message, advice)
    result = _propose_workflows(session, state, files)
    note = "The format is not raised yet. Once this has landed, run the same command again."
    result.notes.insert(0, note)
    return result


def _propose_workflows(session: Session, state: State, files: dict[str, str]) -> WriteResult:
    title = f"Renew the workflows for format {FORMAT_VERSION}"
    return propose_files(session, make_unique_slug(state, WORKFLOWS_SLUG, ""), title, files)
