"""`init`: genesis, and the council's first commit on the project's own branch (M2, G3)."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec import Struct

from council.crypto import public_keys
from council.errors import BadInput, CouncilError, Refused
from council.git import incomplete_clones, worktree
from council.git.repository import check_branch_encoding
from council.protocol.charter import list_unknown_keys, read_charter
from council.protocol.charter_input import check_charter, normalize_charter
from council.protocol.entry_codec import compute_digest
from council.protocol.kinds.genesis import Founder, GenesisEntry
from council.protocol.kinds.members import InitialRole, list_terminal_keys
from council.protocol.model import Succession
from council.protocol.record_paths import (
    CHARTER_PATH,
    FORMAT_VERSION,
    RECORD_BRANCH,
    WORKFLOWS_DIRECTORY,
    shorten_id,
)
from council.protocol.state import State
from council.record import commit_writer
from council.record.store import VERIFIED_REF, read_published_anchor
from council.record.verification import ProgressCallback, ReplayedBranch
from council.services import scaffold
from council.services.baselines import build_baseline
from council.services.class_history import ClassHistory, match_history, resolve_history_count
from council.services.identity import check_name, create_member_key, list_key_files, parse_model
from council.services.inputs import File, Strings, read_file, to_list
from council.services.session import Session
from council.services.transaction import build_pending_entry
from council.signing.signers import Signer, load_signer, read_public_key

type NamedValues = Strings | Mapping[str, File | None]
"""`NAME` or `NAME=VALUE` strings, or a mapping."""
PENDING_INIT_REF = "refs/council/pending-init"


class InitResult(Struct):
    """`keys` maps members to generated private keys. `next` lists the commands to run, in order.

    A dry run has a `history`, and an empty `id` and `commit`.
    """

    id: str
    kind: str
    commit: str
    synced: bool
    branch: str
    keys: dict[str, str]
    moved: dict[str, str]
    notes: list[str]
    next: list[str]
    history: ClassHistory | None = None


def init_council(
    path: File = ".",
    *,
    overseer: NamedValues = (),
    seat: NamedValues = (),
    observer: NamedValues = (),
    chair: str | None = None,
    model: NamedValues = (),
    handle: NamedValues = (),
    charter: File | None = None,
    window: str | None = None,
    hold: str | None = None,
    govern: Strings = (),
    install_from: str | None = None,
    succeeds: str | None = None,
    redo: bool = False,
    dry_run: bool = False,
    history: int | None = None,
    yes: bool = True,
    sync: bool = True,
    progress: ProgressCallback | None = None,
) -> InitResult:
    """Found a council in the repository at `path`. The first overseer signs. Nothing is pushed.

    `handle` gives members' logins on the forge. `govern` names branches besides the default. This
    never prompts, regardless of `yes`. `dry_run` writes nothing and needs no member: it validates
    the charter, and matches the last `history` commits (default 500) against its classes.

    Return an `InitResult`. Raise `BadInput` if a member, key or setting is invalid or uncommitted
    files would be replaced, or `Refused` if a council exists and neither `redo` nor `succeeds`
    applies.
    """
    history_count = resolve_history_count(history, dry_run)
    settings = {"window": window, "hold": hold, "governed": to_list(govern)}
    roles: dict[InitialRole, NamedValues] = {
        "overseer": overseer,
        "seat": seat,
        "observer": observer,
    }
    with Session.open(path, sync=sync, progress=progress) as session:
        if dry_run:
            if overseer:
                _FoundingMembers(
                    roles,
                    chair,
                    _parse_pairs(model),
                    _parse_pairs(handle),
                    None,
                    session.repo.get_config("gpg.ssh.program"),
                )
            text = _load_charter(session, charter, settings)[0]
            return _preview_council(session, text, history_count)
        if session.repo.git.is_bare or session.repo.current_branch in ("", RECORD_BRANCH):
            message = "`init` commits on the current branch, and there is none to commit on."
            raise BadInput("no-branch", message, "Switch to the project's default branch.")
        check_branch_encoding(session.repo.current_branch)
        _fetch_history(session, 0)
        was_interrupted = _resume_install(session)
        predecessor = _find_predecessor(session, succeeds, redo or was_interrupted)
        _check_branch_name_is_free(session)
        members = _FoundingMembers(
            roles,
            chair,
            _parse_pairs(model),
            _parse_pairs(handle),
            predecessor if succeeds else None,
            session.repo.get_config("gpg.ssh.program"),
        )
        text, source = _load_charter(session, charter, settings)
        return _create_council(
            session, members, text, source, install_from, predecessor, bool(succeeds)
        )


def _load_charter(
    session: Session, file: File | None, settings: Mapping[str, object]
) -> tuple[str, Path | None]:
    """Return the validated charter with `settings` applied, and its path unless it is built in."""
    source = Path(file) if file else _find_project_charter(session)
    text = normalize_charter(read_file(source or scaffold.get_template_path(CHARTER_PATH)))
    check_charter(text := scaffold.apply_charter_settings(text, settings))
    return text, source


def _preview_council(session: Session, charter: str, history_count: int) -> InitResult:
    branch, tip = _find_default_branch(session), _fetch_history(session, history_count)
    history = match_history(
        session.record.trees, State(), read_charter(charter), branch, tip, history_count
    )
    notes = _list_metadata_notes(charter)
    return InitResult("", "genesis", "", False, branch, {}, {}, notes, [], history)


def _fetch_history(session: Session, commit_count: int) -> str | None:
    """Return the default branch's tip, after fetching what an incomplete clone lacks.

    That is every commit, and the objects of the tips and of the last `commit_count` commits.
    """
    repo, branch = session.repo, _find_default_branch(session)
    head = repo.resolve_commit("HEAD")
    tip = repo.get_local_tip(branch) or repo.get_tracking_tip(branch) or head
    if session.sync_enabled:
        session.record.fetch_full_history()
        incomplete_clones.backfill_trees(repo, {*filter(None, (head, tip, repo.get_tip(branch)))})
        incomplete_clones.backfill_recent_history(repo, tip, commit_count)
    repo.require_full_history()
    return tip


def _list_metadata_notes(charter: str) -> list[str]:
    names = ", ".join(f"`{key}`" for key in list_unknown_keys(charter))
    return [f"The charter keeps {names} as metadata, which no rule reads."] if names else []


class _FoundingMembers:
    """The founding members, validated before any key is generated."""

    def __init__(
        self,
        roles: Mapping[InitialRole, NamedValues],
        chair: str | None,
        models: list[tuple[str, str]],
        handles: list[tuple[str, str]],
        predecessor: State | None,
        ssh_program: str,
    ) -> None:
        self.chair, self.models, self.handles = chair, dict(models), dict(handles)
        self.key_paths: dict[str, str] = {}
        self._predecessor_keys = set(predecessor.roster.keys) if predecessor else set()
        self.members: dict[str, tuple[InitialRole, list[str]]] = {}
        overseers = _parse_pairs(roles["overseer"])
        if not overseers or not all(key for _, key in overseers):
            raise BadInput(
                "no-overseer",
                "A council needs an overseer with a key of their own, which Council never makes.",
                "Pass --overseer NAME=KEY. To make a key, run `ssh-keygen -t ed25519`.",
            )
        self.founder = overseers[0][0]
        self.signer: Signer = load_signer(overseers[0][1], ssh_program)
        for role, arguments in roles.items():
            for name, key in _parse_pairs(arguments):
                self._add_member(check_name(name), role, key, predecessor)
        fingerprints = [
            public_keys.compute_fingerprint(key)
            for _, keys in self.members.values()
            for key in keys
        ]
        if len(set(fingerprints)) < len(fingerprints):
            raise BadInput("key-taken", "One key is given twice.", "Give each member its own.")
        for name in filter(None, [chair, *self.models, *self.handles]):
            if name not in self.members:
                message = f"`{name}` is not one of the members."
                raise BadInput(
                    "no-such-member", message, f"Add --seat {name}, or correct the name."
                )

    def _add_member(
        self, name: str, role: InitialRole, key: str, predecessor: State | None
    ) -> None:
        existing = next((known for known in self.members if known.lower() == name.lower()), None)
        if existing and not (existing == name and key and self.members[name][0] == role):
            raise BadInput("name-taken", f"`{name}` is named twice.", "Give each member one role.")
        keys = self.members.setdefault(name, (role, []))[1]
        if key:
            keys.append(read_public_key(key))
        elif predecessor and (live := list_terminal_keys(predecessor, name)):
            keys += [predecessor.roster.keys[fingerprint].public for fingerprint in live]

    def get_or_create_key(self, name: str) -> str:
        """Return a public key for `name`, reusing a local key unless the predecessor listed it."""
        path = next(iter(list_key_files(name)), None)
        public = read_public_key(str(path)) if path else ""
        if not public or public_keys.compute_fingerprint(public) in self._predecessor_keys:
            path, public = create_member_key(name)
        self.key_paths[name] = str(path)
        return public

    def list_founders(self, get_key: Callable[[str], str]) -> list[Founder]:
        return [
            Founder(
                name,
                role,
                keys or [get_key(name)],
                name == self.chair,
                *parse_model(self.models.get(name, "")),
                handle=self.handles.get(name, "").lstrip("@"),
            )
            for name, (role, keys) in self.members.items()
        ]


def _parse_pairs(arguments: NamedValues) -> list[tuple[str, str]]:
    if isinstance(arguments, Mapping):
        return [(name, os.fspath(value or "")) for name, value in arguments.items()]
    parts = (argument.partition("=") for argument in to_list(arguments))
    return [(name.strip(), value) for name, _, value in parts]


def _resume_install(session: Session) -> bool:
    """Finish an interrupted `init`, so that it can be replaced. Return True if it did."""
    repo, trees = session.repo, session.record.trees
    if not (commit := repo.get_ref(PENDING_INIT_REF)):
        return False
    head, anchor = repo.get_local_tip(repo.current_branch), read_published_anchor(trees, commit)
    parent = next(iter(repo.get_parents(commit)), None)
    if head == parent:
        worktree.resume_check_out(trees, parent, commit)
    is_adopted = anchor and repo.is_descendant(repo.get_ref(VERIFIED_REF) or commit, anchor[1])
    if head in (parent, commit) and anchor and repo.has_object(anchor[1]) and not is_adopted:
        if not repo.is_descendant(repo.get_local_tip(RECORD_BRANCH) or commit, anchor[1]):
            repo.set_ref(f"refs/heads/{RECORD_BRANCH}", anchor[1])
        session.record.adopt_head(repo.get_local_tip(RECORD_BRANCH))
    repo.set_ref(PENDING_INIT_REF, None)
    return True


def _find_predecessor(session: Session, succeeds: str | None, redo: bool) -> State | None:
    """Return the state of the council that this one replaces, or None if there is none (M2).

    Raise `Refused` if one exists and neither `succeeds` nor `redo` allows replacing it.
    """
    repo = session.repo
    if repo.remote_url and session.sync_enabled:
        repo.fetch_refs([RECORD_BRANCH, _find_default_branch(session)])
        _fetch_history(session, 0)
    anchor = read_published_anchor(
        session.record.trees, repo.get_tip(_find_default_branch(session))
    )
    if not (session.record.offered_head or succeeds or anchor):
        return None
    if session.record.offered_head or session.repo.get_ref(VERIFIED_REF) or not anchor:
        state = session.get_state()
    else:  # Only its published mirror remains.
        state = State()
        state.genesis.id = anchor[0]
    if not session.record.offered_head and not succeeds:
        raise Refused(
            "council-exists",
            "This repository has published a council, but its `council` branch is gone.",
            "Run `council repair` in a clone that has it. If none has, or this is a copy of "
            f"another project, add --succeeds {shorten_id(state.id)}.",
        )
    if succeeds and len(succeeds) >= 4 and state.id.startswith(succeeds.lower()):
        return state
    if (
        succeeds
        and (succession := state.genesis.succeeds)
        and succession.council.startswith(succeeds)
    ):
        message = f"The successor of `{succeeds}`, {shorten_id(state.id)}, is founded here already."
        pushes = f"git push --force {repo.remote_name} {RECORD_BRANCH}\ngit push {repo.remote_name}"
        raise Refused("council-exists", message, f"{pushes} {repo.current_branch}")
    if succeeds:
        message = f"The council here is {shorten_id(state.id)}, not `{succeeds}`."
        raise BadInput("wrong-council", message, "See `council status`.")
    is_unused = (
        session.record.is_local
        and state.get_series_length("log") == 1
        and not (anchor and repo.remote_url)
    )
    if redo and is_unused:
        return state
    advice = "Add --redo to replace it." if is_unused else "See `council status`."
    detail = "" if is_unused else ", and it has been pushed or written to"
    raise Refused("council-exists", f"There is a council here already{detail}.", advice)


def _check_branch_name_is_free(session: Session) -> None:
    for name in session.repo.git.branches:
        if name.removeprefix(f"{session.repo.remote_name}/").startswith(f"{RECORD_BRANCH}/"):
            message = f"The record's branch `{RECORD_BRANCH}` conflicts with the branch `{name}`."
            raise BadInput("name-taken", message, "Rename that branch, and try again.")


def _find_default_branch(session: Session) -> str:
    repo = session.repo
    remote_head = repo.git.references.get(repo.get_tracking_ref("HEAD"))
    if remote_head and isinstance(remote_head.target, str):
        return remote_head.target.removeprefix(repo.get_tracking_ref(""))
    conventional = [
        name
        for name in ("main", "master")
        if repo.get_local_tip(name) or repo.get_tracking_tip(name)
    ]
    return (
        repo.current_branch
        if repo.current_branch in conventional or not conventional
        else conventional[0]
    )


def _find_project_charter(session: Session) -> Path | None:
    candidates = [path for path in session.repo.root.iterdir() if path.name.lower() == CHARTER_PATH]
    return max(candidates, default=None)


def _create_council(
    session: Session,
    members: _FoundingMembers,
    charter: str,
    charter_path: Path | None,
    install_from: str | None,
    predecessor: State | None,
    succeeds: bool,
) -> InitResult:
    """Commit the genesis entry and the first commit on the current branch."""
    repo, trees, branch = session.repo, session.record.trees, _find_default_branch(session)
    head, notes = repo.get_local_tip(repo.current_branch), _list_metadata_notes(charter)
    governed = [branch, *read_charter(charter).governed]
    inherited_source = (
        scaffold.read_install_source(trees, head) if predecessor and not install_from else ""
    )
    install_source = inherited_source or scaffold.resolve_install_source(install_from)
    workflows = scaffold.render_workflows(install_source, governed)
    adopted_charter = (
        charter_path and charter_path.resolve().parent == repo.root.resolve() and charter_path.name
    )
    files, moved = scaffold.build_initial_files(
        trees, head, workflows, adopted_charter or "", predecessor
    )
    signal = workflows[scaffold.SIGNAL_WORKFLOW]
    succession = None
    if predecessor and succeeds:
        open_objections = sorted(predecessor.get_index("open-objections"))
        final_head = (
            session.record.replayed.head
            or (read_published_anchor(trees, repo.get_tip(branch)) or ("", ""))[1]
        )
        succession = Succession(predecessor.id, final_head, open_objections)

    entry = GenesisEntry(
        text=charter,
        format=FORMAT_VERSION,
        branch=branch,
        members=members.list_founders(lambda _: ""),
        base=repo.get_local_tip(branch) or repo.get_tracking_tip(branch),
        files=files,
        workflows={scaffold.SIGNAL_WORKFLOW: compute_digest(signal)},
        succeeds=succession,
    )
    if entry.format >= 2:
        entry.baseline = build_baseline(session, governed, read_charter(charter), [branch]) or None
    build_pending_entry(
        entry, "", members.founder, session.now()
    )  # Validate before generating keys.
    entry.members = members.list_founders(members.get_or_create_key)
    replayed = ReplayedBranch()
    commit_writer.append_entry(
        trees,
        replayed,
        build_pending_entry(entry, "", members.founder, session.now(), [signal]),
        members.signer,
        {},
    )
    changes = files | scaffold.build_initial_mirror(trees, replayed, head)
    assert replayed.head
    message = f"Found the council {shorten_id(replayed.state.id)}"
    tree = worktree.build_tree_with_files(trees, head, changes)
    first_commit = worktree.write_project_commit(
        repo, tree, [head] if head else [], message, members.founder, session.now()
    )
    _install_genesis(
        session,
        replayed.head,
        first_commit,
        lambda: worktree.check_out(repo, head, first_commit, changes),
    )
    notes += [
        f"`{path}` belongs to the record, so your file is now `{destination}`."
        for path, destination in moved.items()
    ]
    if not install_source and succeeds:
        notes.append(scaffold.SET_SOURCE_ADVICE)
    elif not install_source:
        notes.append(
            "On GitHub, the gate needs COUNCIL_SOURCE in "
            f"{WORKFLOWS_DIRECTORY}{scaffold.GATE_WORKFLOW}: "
            "a pinned source of Council for pip. Run `init --redo --install-from SPEC` before you "
            "push."
        )
    if repo.current_branch != branch:
        notes.append(f"Merge `{repo.current_branch}` into `{branch}` before anything is proposed.")
    if not repo.remote_url:
        notes.append("There is no remote. Run the pushes after you add `origin`.")
    force_option = "--force " if succeeds else ""
    pushes = [
        f"git push {force_option}{repo.remote_name} {RECORD_BRANCH}",
        f"git push {repo.remote_name} {repo.current_branch}",
    ]
    return InitResult(
        replayed.state.id,
        "genesis",
        replayed.head,
        False,
        branch,
        members.key_paths,
        moved,
        notes,
        pushes,
    )


def _install_genesis(
    session: Session, genesis: str, commit: str, check_out: Callable[[], None]
) -> None:
    """Make `genesis` the record, and check out `commit`. `_resume_install` can finish this."""
    previous_head = session.repo.get_local_tip(RECORD_BRANCH)
    session.repo.set_ref(PENDING_INIT_REF, commit)
    session.repo.set_ref(f"refs/heads/{RECORD_BRANCH}", genesis)
    try:
        check_out()
    except CouncilError:
        session.repo.set_ref(f"refs/heads/{RECORD_BRANCH}", previous_head)
        raise
    session.record.adopt_head(genesis)
    session.repo.set_ref(PENDING_INIT_REF, None)
