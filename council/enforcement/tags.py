"""Tags start releases, so a governed tag may point only into a governed branch (G9)."""

from collections.abc import Iterable, Iterator, Mapping

from council.enforcement.audit import AuditFinding
from council.git.repository import TAG_PREFIX, Repo
from council.protocol.baselines import is_governed_tag
from council.protocol.record_paths import shorten_id
from council.protocol.state import State

MAX_TARGET_LENGTH = 300


def select_unreachable(
    repo: Repo, object_ids: Iterable[str], tips: Iterable[str | None]
) -> set[str]:
    """Return the `object_ids` that are not a commit in the history of any of `tips`."""
    unreachable, commits = set[str](), set[str]()
    for object_id in object_ids:
        (commits if repo.is_commit(object_id) else unreachable).add(object_id)
    walker = repo.git.walk(None)
    for commit in commits:
        walker.push(commit)
    for tip in filter(None, tips):
        walker.hide(tip)
    return unreachable | commits.intersection(str(commit.id) for commit in walker)


def iter_tag_findings(
    repo: Repo, state: State, tags: Mapping[str, str], tips: Iterable[str | None]
) -> Iterator[AuditFinding]:
    """Yield a finding for each governed tag that is outside the history of the governed `tips`."""
    governed = {
        name: target for name, target in tags.items() if is_governed_tag(state, name, target)
    }
    unreachable = select_unreachable(repo, governed.values(), tips)
    for name, target in governed.items():
        if target in unreachable:
            # A ref's name is any bytes, and a finding is stored as text.
            ref = (TAG_PREFIX + name).encode(errors="replace").decode()[:MAX_TARGET_LENGTH]
            message = (
                f"The tag `{ref.removeprefix(TAG_PREFIX)}` points at {shorten_id(target)}, "
                "which is on no governed branch."
            )
            yield AuditFinding("ungoverned-tag", ref, target, message)
