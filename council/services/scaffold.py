"""The files that `init` creates, rendered from templates for one repository."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
lazy from importlib import metadata

lazy from ruamel.yaml import YAML
lazy from ruamel.yaml.error import YAMLError

from council.errors import BadInput
from council.git import worktree
from council.git.trees import Trees
from council.protocol.charter import CHARTER_DISPLAY_NAME
from council.protocol.front_matter import read_document, split_front_matter
from council.protocol.record_paths import ANCHOR_PATH, CHARTER_PATH, WORKFLOWS_DIRECTORY
from council.protocol.state import State
from council.record.verification import ReplayedBranch
from council.views.mirror import RENAMED_SUFFIX
lazy from council.enforcement import publish

GATE_WORKFLOW, SIGNAL_WORKFLOW, PAGES_WORKFLOW = (
    "council-gate.yml",
    "council-signal.yml",
    "council-pages.yml",
)
SEATS_WORKFLOW = "council-seats.yml"
GUIDES = ("state/README.md", "conversations/README.md", "proposals/README.md")
# The two forms of COUNCIL_SOURCE that the workflows' "Install Council" step accepts.
SOURCE_PATTERN = re.compile(r"git\+[a-z]+://[^/]*/[^@#]+(@[^#]+)?|[^#]*/[^#]*\.whl(#.*)?")
SET_SOURCE_ADVICE = (
    f"In {WORKFLOWS_DIRECTORY}{GATE_WORKFLOW}, set COUNCIL_SOURCE to "
    "git+https://HOST/OWNER/REPO@COMMIT. "
    "Propose that change, and have an overseer ratify it."
)


def get_template_path(name: str) -> Path:
    """Return the path of a template: under `template/` in a wheel, or at the root of a checkout."""
    package = Path(__file__).parent.parent
    return (package / "template" if (package / "template").is_dir() else package.parent) / name


def apply_charter_settings(charter: str, settings: Mapping[str, object]) -> str:
    """Return `charter` with the non-empty `settings` in its front matter, preserving the rest."""
    overrides = {name: value for name, value in settings.items() if value}
    if not overrides:
        return charter
    read_document(charter, CHARTER_DISPLAY_NAME)
    source, body = split_front_matter(charter, CHARTER_DISPLAY_NAME)
    yaml, stream = YAML(), io.StringIO()
    fields = yaml.load(source) or {}
    for name, value in overrides.items():
        fields[next((key for key in fields if str(key).lower() == name), name)] = value
    yaml.dump(fields, stream)
    return f"---\n{stream.getvalue()}---\n{body}"


def resolve_install_source(source: str | None) -> str:
    """Return the pip source for the workflows: `source`, or else the commit of this installation.

    Return "" if neither is known. Raise `BadInput` if `source` contains credentials, or is not a
    git or wheel URL.
    """
    if source:
        if re.search(r"https?://[^/]*@", source, re.I):
            message = "The source contains a login or a token, and the workflow would publish it."
            advice = "Give an address that needs none, such as a public fork's."
            raise BadInput("bad-source", message, advice)
        if not SOURCE_PATTERN.fullmatch(source) or "${{" in source or not source.isprintable():
            raise BadInput(
                "bad-source",
                f"Expected a git URL or a wheel URL, got `{source}`. Council is not on PyPI.",
                "Give git+https://HOST/OWNER/REPO@COMMIT or https://HOST/NAME.whl#sha256=HASH.",
            )
        return source
    try:
        origin = json.loads(
            metadata.distribution("git-council").read_text("direct_url.json") or "{}"
        )
    except metadata.PackageNotFoundError:
        return ""
    commit = origin.get("vcs_info", {}).get("commit_id")
    return f"git+{origin['url']}@{commit}" if commit else ""


def is_pinned(source: str) -> bool:
    """Return whether `source` names a commit or a SHA-256 hash."""
    return bool(re.search(r"@[0-9a-f]{40}\b|sha256=[0-9a-f]{64}", source))


def render_workflows(source: str, governed: Sequence[str], seats: bool = False) -> dict[str, bytes]:
    """Return the content of each workflow by file name, for `source` and the governed branches.

    The seats' workflow is included only with `seats`.
    """
    branches = list(dict.fromkeys(["council", *governed]))
    rendered = {}
    for name, key, value in (
        (GATE_WORKFLOW, "COUNCIL_SOURCE", source),
        (SIGNAL_WORKFLOW, "branches", branches),
        (PAGES_WORKFLOW, "COUNCIL_SOURCE", source),
        *([(SEATS_WORKFLOW, "COUNCIL_SOURCE", source)] if seats else []),
    ):
        prefix, _, rest = (
            get_template_path(WORKFLOWS_DIRECTORY + name).read_text("utf-8").partition(f"  {key}: ")
        )
        suffix = rest[rest.index("\n") :]
        rendered[name] = f"{prefix}  {key}: {json.dumps(value)}{suffix}".encode()
    return rendered


def read_install_source(trees: Trees, commit: str | None) -> str:
    """Return the COUNCIL_SOURCE of the gate workflow at `commit`, or "" if it has none."""
    gate = trees.read_file(trees.repo.get_tree_id(commit), WORKFLOWS_DIRECTORY + GATE_WORKFLOW)
    return str(_read_workflow_setting(gate, "env", "COUNCIL_SOURCE") or "")


def read_trigger_branches(signal: bytes) -> set[str]:
    """Return the branches whose pushes trigger the workflow `signal`."""
    branches = _read_workflow_setting(signal, "on", "push", "branches")
    return set(map(str, branches)) if isinstance(branches, list) else set()


def build_initial_files(
    trees: Trees,
    head: str | None,
    workflows: Mapping[str, bytes],
    adopted: str,
    predecessor: State | None,
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the first commit's files, except the mirror, and the renames as {old: new}.

    `adopted` is the file name of the project's own charter, if genesis uses it. Raise `BadInput` if
    an uncommitted change would be overwritten.
    """
    repo, tree = trees.repo, trees.repo.get_tree_id(head)
    files = {
        WORKFLOWS_DIRECTORY + name: trees.write_blob(content) for name, content in workflows.items()
    }
    for guide in GUIDES:
        if not (trees.get_version(tree, guide) or (repo.root / guide).parent.exists()):
            files[guide] = trees.write_blob(get_template_path(guide).read_text("utf-8").encode())
    conflicting = [
        *publish.iter_owned_paths(trees, State(), tree),
        *(path for path in files if trees.get_version(tree, path)),
    ]
    moved = (
        {}
        if predecessor
        else {
            path: _get_backup_path(path)
            for path in conflicting
            if not path == adopted == CHARTER_PATH
        }
    )
    files |= {new_path: trees.get_version(tree, old_path) for old_path, new_path in moved.items()}
    if predecessor:
        files = {
            path: blob
            for path, blob in predecessor.genesis.files.items()
            if trees.get_version(tree, path)
        } | files
    worktree.build_tree_with_files(trees, head, files | {ANCHOR_PATH: ""})
    state_files = (repo.root / "state").rglob("*")
    present = [
        CHARTER_PATH,
        ANCHOR_PATH,
        *(file.relative_to(repo.root).as_posix() for file in state_files),
    ]
    at_risk = {
        *files,
        *conflicting,
        *(path for path in present if publish.is_owned_path(State(), path)),
    }
    if dirty := worktree.list_uncommitted_paths(
        repo, sorted(at_risk - ({adopted} & {CHARTER_PATH}))
    ):
        message = f"`{dirty[0]}` has changes that are not committed, and `init` would replace it."
        raise BadInput("uncommitted", message, "Commit it, or move it away. Then try again.")
    return files, moved


def build_initial_mirror(
    trees: Trees, replayed: ReplayedBranch, head: str | None
) -> dict[str, str]:
    """Return the record's mirror and the charter for the first commit, as {path: blob}."""
    charter = {CHARTER_PATH: trees.write_blob(replayed.state.charter.text.encode())}
    return (
        publish.compute_pending_changes(
            trees, replayed, trees.repo.get_tree_id(head), write_blobs=True
        )
        | charter
    )


def _read_workflow_setting(workflow: bytes | None, *names: str) -> object:
    try:
        node = YAML(typ="safe").load(workflow or b"")
    except YAMLError, RecursionError:
        return None
    for name in names:
        node = node.get(name) if isinstance(node, dict) else None
    return node


def _get_backup_path(path: str) -> str:
    """Return the backup name for `path`. A workflow loses its extension, to disable it."""
    return re.sub(r"(\.md)?$", rf"{RENAMED_SUFFIX}\1", path, count=1)
