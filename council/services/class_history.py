"""What a charter's classes would have matched in a branch's history, for a dry run (P4, P5)."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct
from pygit2.enums import SortMode

from council.enforcement import publish
from council.enforcement.content import ContentMatcher
from council.errors import BadInput
from council.git import diff as git
from council.git.trees import Trees
from council.protocol import classes
from council.protocol.builtin_classes import is_inert_path
from council.protocol.charter import DEFAULT_CLASS, Charter
from council.protocol.state import State

DEFAULT_HISTORY_COUNT = 500
MAX_HISTORY_COUNT = 10_000
MAX_SUGGESTIONS = 20
MAX_SUBJECT_LENGTH = 200

# Directories that a team often reviews more strictly, with a name for their class.
_CLASSES_BY_DIRECTORY = {
    **dict.fromkeys(("migrations", "migrate", "alembic"), "schema"),
    **dict.fromkeys(("terraform", "infra", "deploy", "helm", "k8s", "ansible"), "infrastructure"),
    **dict.fromkeys(("auth", "authentication", "permissions"), "security"),
    **dict.fromkeys(("plans", "wallet", "ledger", "orders"), "money"),
    **dict.fromkeys(("legal", "marketing", "news"), "public"),
}


class CommitMatch(Struct):
    """`evidence` maps each of `classes` to the path, the added lines or the message that match."""

    commit: str
    classes: list[str]
    subject: str
    evidence: dict[str, str]


class PathSuggestion(Struct):
    """A pattern for the `paths` of the class `class_name`, and how many commits changed it."""

    class_name: str
    path: str
    commit_count: int
    reason: str


class ClassHistory(Struct):
    """`commits` are those that match a class besides the default, newest first.

    `overseer_count` of the `commit_count` commits would have needed an overseer.
    """

    commit_count: int
    overseer_count: int
    commits: list[CommitMatch]
    class_counts: dict[str, int]
    suggestions: list[PathSuggestion]


def resolve_history_count(history: int | None, dry_run: bool) -> int:
    """Return how many commits to match. Raise `BadInput` if `history` is invalid."""
    if history is None:
        return DEFAULT_HISTORY_COUNT
    if not dry_run:
        raise BadInput("bad-history", "Only a dry run reads the history.", "Add --dry-run.")
    if type(history) is not int or not 0 <= history <= MAX_HISTORY_COUNT:
        message = f"Expected `history` to be from 0 to {MAX_HISTORY_COUNT:,}, got {history!r}."
        raise BadInput("bad-history", message, "Give a number of commits, such as --history 500.")
    return history


def match_history(
    trees: Trees, state: State, charter: Charter, branch: str, tip: str | None, max_count: int
) -> ClassHistory:
    """Match the last `max_count` commits up to `tip`, each as a proposal for `branch`.

    Merge commits are skipped. `state` is empty if there is no council yet.
    """
    repo, format_version = trees.repo, state.genesis.format if state.id else 2
    history, advisor = ClassHistory(0, 0, [], {}, []), _PathAdvisor(charter, format_version)
    walker = repo.git.walk(tip, SortMode.TOPOLOGICAL | SortMode.TIME) if tip else ()
    for commit in islice((commit for commit in walker if len(commit.parent_ids) < 2), max_count):
        history.commit_count += 1
        parent_tree = repo.get_tree_id(next(map(str, commit.parent_ids), None))
        changes = [
            change
            for change in git.list_changes(trees, parent_tree, str(commit.tree_id))
            if not (state.id and publish.is_owned_path(state, change.path))
        ]
        paths = [change.path for change in changes]
        message = commit.raw_message.decode(errors="replace").strip()
        subject, _, body = message.partition("\n")
        content_matches = (
            ContentMatcher(trees, changes, parent_tree).match_classes(charter)
            if format_version >= 2
            else {}
        )
        if not content_matches and all(
            classes.is_ungoverned(charter, path, format_version) for path in paths
        ):
            continue
        texts = [subject, body] if format_version >= 2 else [subject]
        evidence = {}
        for name, candidate in charter.classes.items():
            if name == DEFAULT_CLASS:
                continue
            if path := classes.find_matching_path(candidate, paths, format_version):
                evidence[name] = f"changes {path}"
            elif name in content_matches:
                match = content_matches[name]
                evidence[name] = f"{'unread file' if match.is_unread else 'lines of'} {match.path}"
            elif classes.matches_text(candidate, texts, format_version, has_diff=True):
                evidence[name] = "has its words in the message"
            elif branch in candidate.targets:
                evidence[name] = f"targets {branch}"
        advisor.add_commit(paths, content_matches)
        history.overseer_count += any(
            charter.classes[name].overseer for name in (DEFAULT_CLASS, *evidence)
        )
        if evidence:
            history.commits.append(
                CommitMatch(str(commit.id), list(evidence), subject[:MAX_SUBJECT_LENGTH], evidence)
            )
    counts = Counter(name for match in history.commits for name in match.classes)
    history.class_counts = {name: counts[name] for name in charter.classes if name != DEFAULT_CLASS}
    history.suggestions = advisor.list_suggestions(trees, repo.get_tree_id(tip))
    return history


class _PathAdvisor:
    """Collects the paths that look sensitive and that the charter does not name."""

    def __init__(self, charter: Charter, format_version: int) -> None:
        self._charter, self._format_version = charter, format_version
        self._commit_counts = Counter[str]()
        self._candidates: dict[tuple[str, str], str] = {}

    def add_commit(
        self, paths: list[str], content_matches: dict[str, classes.ContentMatch]
    ) -> None:
        directories = set()
        for path in paths:
            for class_name, directory in _iter_sensitive_directories(path):
                directories.add(directory)
                if not classes.match_classes(
                    self._charter, "", [path], "", (), self._format_version
                )[1:]:
                    self._candidates[class_name, directory] = "no class covers this directory"
        self._commit_counts.update({*paths, *directories})
        for name, match in content_matches.items():
            path = match.path
            # A migration does not change again, so naming its file would match nothing more.
            if name == "destructive" or is_inert_path(path):
                continue
            if not classes.find_matching_path(
                self._charter.classes[name], [path], self._format_version
            ):
                self._candidates[name, path] = "only some of its lines match"

    def list_suggestions(self, trees: Trees, tree: str | None) -> list[PathSuggestion]:
        """Return the suggestions for paths that exist in `tree`, the most often changed first."""
        suggestions = [
            PathSuggestion(name, f"/{path}", self._commit_counts[path], reason)
            for (name, path), reason in self._candidates.items()
            if trees.get_version(tree, path.removesuffix("/"))
        ]
        suggestions.sort(key=lambda suggestion: (-suggestion.commit_count, suggestion.path))
        return suggestions[:MAX_SUGGESTIONS]


def _iter_sensitive_directories(path: str) -> Iterator[tuple[str, str]]:
    """Yield a class name and the outermost directory of `path` that suggests it, if any."""
    directories = path.split("/")[:-1]
    for index, directory in enumerate(directories):
        if (class_name := _CLASSES_BY_DIRECTORY.get(directory.lower())) and not is_inert_path(path):
            yield class_name, "/".join(directories[: index + 1]) + "/"
            return
