"""Record what a branch or a tag held when it became governed (G8, G9)."""

from council.git.repository import REMOTE_TAG_PREFIX, TAG_PREFIX
from council.protocol.baselines import Baseline, compute_tag_digest, matches_governed_tags
from council.protocol.charter import Charter
from council.protocol.kinds.genesis import BaselineEntry
from council.services.session import Session
from council.services.transaction import Transaction
lazy from council.enforcement.tags import select_unreachable


def list_shared_tags(session: Session) -> dict[str, str]:
    """Return the remote's tags, or the clone's if it has no remote, as {name: object id}."""
    repo = session.repo
    if repo.remote_url and session.sync_enabled:
        repo.fetch_tags()
    return repo.list_tags(REMOTE_TAG_PREFIX if repo.remote_url else TAG_PREFIX)


def build_baseline(
    session: Session,
    branches: list[str],
    charter: Charter,
    previous_branches: list[str],
    previous_charter: Charter | None = None,
) -> Baseline:
    """Return the baseline of the `branches` and tags that `charter` newly governs.

    `previous_charter` is None if no tag was governed before.
    """
    repo, new_branches = session.repo, [name for name in branches if name not in previous_branches]
    if new_branches and repo.remote_url and session.sync_enabled:
        repo.fetch_refs(new_branches)
    tips = {name: repo.get_tip(name) or repo.get_local_tip(name) for name in branches}
    has_new_tags = not previous_charter or previous_charter.governed_tags != charter.governed_tags
    tags = (
        [*repo.list_tags(TAG_PREFIX).items(), *list_shared_tags(session).items()]
        if has_new_tags
        else []
    )
    new_tags = [
        (name, target)
        for name, target in tags
        if matches_governed_tags(charter, name)
        and not (previous_charter and matches_governed_tags(previous_charter, name))
    ]
    unreachable = select_unreachable(repo, (target for _, target in new_tags), tips.values())
    return Baseline(
        {name: tip for name, tip in tips.items() if tip and name in new_branches},
        sorted({compute_tag_digest(*tag) for tag in new_tags if tag[1] in unreachable}),
    )


def add_baseline(session: Session, transaction: Transaction, previous_charter: Charter) -> None:
    """Add a baseline if `transaction` has enacted a charter that governs more than the last one."""
    state = transaction.state
    if state.has_format(2) and state.charter != previous_charter:
        previous_branches = [state.genesis.branch, *previous_charter.governed]
        baseline = build_baseline(
            session, state.governed_branches, state.charter, previous_branches, previous_charter
        )
        if baseline:
            transaction.add_entry(BaselineEntry(baseline=baseline))
