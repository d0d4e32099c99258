"""A council with real git and real keys, so that a test reads like the rule that it cites."""

import os
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

from council import Council
from council.git import commits
from council.protocol import entry_codec, replay
from council.protocol.front_matter import read_duration
from council.protocol.record_paths import get_entry_path
from council.record import commit_writer
from council.services.identity import list_key_files
from council.services.transaction import build_pending_entry
from council.signing.signers import create_key, load_signer

SEATS = ("builder", "reviewer", "skeptic")
CHARTER_PROSE = """
# Charter

## Safety

- Do not destroy data without a tested way back.
- Prefer a change that can be undone.

## Honesty

- Report only what you saw and measured.
"""
CHARTER_LINE = "Prefer a change that can be undone."


def run_git(path, *arguments, check=True, stdin=None, env=None):
    """Run git in `path`. Return its stdout or, with `check=False`, the `CompletedProcess`."""
    identity_options = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    process = subprocess.run(
        ["git", *identity_options, *map(str, arguments)],
        cwd=path,
        capture_output=True,
        text=True,
        input=stdin,
        env=env and os.environ | env,
    )
    if not check:
        return process
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


def get_reason_codes(verdict):
    """Return the code of each reason in `verdict`."""
    return [reason.code for reason in verdict.reasons]


class Scenario:
    """`team.owner`, `team.builder` and so on are each a `Council` acting as that member.

    With a remote, each member has a clone of its own. `remote` may also be a remote's URL.
    """

    def __init__(
        self,
        root,
        seats=SEATS,
        observers=(),
        settings="",
        remote=False,
        hook=False,
        files=None,
        **init_options,
    ):
        self.root, self.path = Path(root), Path(root) / "project"
        self.remote = remote if isinstance(remote, str) else None
        self.clock_offset = timedelta()
        self._councils_by_member, self._member_names = {}, ("owner", *seats, *observers)
        self._councils = []
        self.path.mkdir(parents=True)
        self.owner_key = self.root / "owner-key"
        create_key(self.owner_key, "owner", init_options.pop("openpgp", False))
        run_git(self.path, "init", "--quiet", "--initial-branch=main")
        for name, text in (files or {"README.md": "A project.\n"}).items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)
        run_git(self.path, "add", "--all")
        run_git(self.path, "commit", "--quiet", "--message=Start")
        charter = self.root / "charter.md"
        charter.write_text(f"---\n{settings}\n---\n{CHARTER_PROSE}")
        init_options.setdefault("charter", charter)
        self.init_result = Council.init(
            self.path,
            overseer={"owner": self.owner_key},
            seat=seats,
            observer=observers,
            **init_options,
        )
        if (remote or hook) and not self.remote:
            self.remote = str(self.root / "remote.git")
            run_git(self.root, "init", "--quiet", "--bare", "--initial-branch=main", self.remote)
        if hook:
            Council.hook_install(self.remote)
        if self.remote:
            run_git(self.path, "remote", "add", "origin", self.remote)
            run_git(self.path, "push", "--quiet", "origin", "council", "main")

    def __getattr__(self, name):
        if name.startswith("_") or name not in self._member_names:
            raise AttributeError(name)
        return self.get_member(name)

    def get_member(self, name):
        """Return the cached `Council` that acts as the member `name`."""
        if name not in self._councils_by_member:
            self._councils_by_member[name] = self.open_council(name)
        return self._councils_by_member[name]

    def open_council(self, name, path=None, **options):
        """Return a new `Council` for the member `name`, or for a reader if `name` is None."""
        key = options.pop("key", self.owner_key if name == "owner" else None)
        council = Council.open(
            path or self.get_clone_path(name), name, key=key, clock=self.get_current_time, **options
        )
        self._councils.append(council)
        return council

    def get_clone_path(self, name):
        """Return the path of the member's clone, created on first use, or `path` if no remote."""
        path = self.root / f"clone-{name}" if self.remote else self.path
        if not path.exists():
            run_git(self.root, "clone", "--quiet", self.remote, path)
        return path

    def close_councils(self):
        for council in self._councils:
            council.__exit__()

    def get_current_time(self):
        return datetime.now(UTC) + self.clock_offset

    def advance_clock(self, duration):
        """Advance the members' clock by `duration`, such as "1h". A hook or forge is unaffected."""
        self.clock_offset += read_duration(duration, "duration")

    def commit_files(self, branch, files, by="builder", start_point=None):
        """Commit `files` on `branch`, from main if new, and return the id. None deletes a file."""
        council = self.get_member(by)
        council.get_state(fetch=True)
        repo, trees = council.repo, council.record.trees
        parent = (
            start_point
            or repo.get_local_tip(branch)
            or repo.get_tip(branch)
            or repo.get_tip("main")
        )
        contents = {
            path: content.encode() if isinstance(content, str) else content
            for path, content in files.items()
        }
        tree = trees.update_tree(
            repo.get_tree_id(parent),
            {path: trees.write_blob(content) for path, content in contents.items()},
        )
        message = f"Work {os.urandom(4).hex()}"
        commit_id = commits.write_commit(
            repo,
            tree,
            [parent],
            commits.format_identity(by),
            self.get_current_time(),
            message,
            None,
        )
        repo.set_ref(f"refs/heads/{branch}", commit_id)
        return commit_id

    def propose(self, slug, files=None, by="builder", title=None, **options):
        """Commit `files` on the branch `slug`, propose it, and return the write's result."""
        self.commit_files(slug, files or {f"{slug}.txt": f"{slug}\n"}, by)
        return self.get_member(by).propose(slug, title=title or "A change", branch=slug, **options)

    def object(self, slug, by="skeptic", **options):
        """Object to `slug`, citing a fixed charter line, and return the write's result."""
        return self.get_member(by).object(
            slug, line=CHARTER_LINE, reason="It cannot be undone.", **options
        )

    def install_pre_push_hook(self, member, script):
        hook = self.get_clone_path(member) / ".git" / "hooks" / "pre-push"
        hook.write_text(f"#!/bin/sh\n{script}\n")
        hook.chmod(0o755)
        return hook

    def list_reason_codes(self, slug, by="builder"):
        """Return the codes of the gate's reasons for `slug`."""
        return get_reason_codes(self.get_member(by).gate(slug))

    def load_member_signer(self, name):
        return load_signer(str(self.owner_key if name == "owner" else list_key_files(name)[0]))

    def forge_entry(self, entry, by, signed_by="", timestamp=None, files=None, update_views=True):
        """Append `entry` as a dishonest member would, bypassing validation, and return its id.

        `signed_by` names another member's key, or is None for no signature. `files` are changed
        as well. With a remote, this pushes.
        """
        council = self.get_member(by)
        council.get_state(fetch=True)
        replayed, trees = council.record.replayed.fork_branch(), council.record.trees
        entry_file = build_pending_entry(
            entry, replayed.state.id, by, timestamp or self.get_current_time()
        ).file
        entry_id = entry_codec.compute_digest(entry_file)
        added_files = {
            get_entry_path(
                replayed.state.get_series_length("log"), entry_id, entry.kind
            ): entry_file
        }
        if update_views and signed_by == "":
            replay.append_entry(
                replayed.state,
                replay.evaluate_entry(
                    replayed.state, entry, entry_file, self.load_member_signer(by).fingerprint
                ),
            )
            added_files |= commit_writer.compute_view_fixes(trees, replayed)
        self.tamper_with_record(
            added_files | (files or {}), by, by if signed_by == "" else signed_by
        )
        return entry_id

    def tamper_with_record(self, files, by="builder", signed_by=None):
        """Commit `files` on top of the record without validation, and return the commit id."""
        council = self.get_member(by)
        council.get_state(fetch=True)
        repo, trees, replayed = council.repo, council.record.trees, council.record.replayed
        tree = trees.update_tree(
            replayed.tree, {path: trees.write_blob(content) for path, content in files.items()}
        )
        signer = self.load_member_signer(signed_by) if signed_by else None
        commit_id = commits.write_commit(
            repo,
            tree,
            [replayed.head],
            commits.format_identity(by),
            self.get_current_time(),
            "By hand",
            signer,
        )
        self.set_branch("council", commit_id, by)
        return commit_id

    def set_branch(self, branch, commit, by="builder"):
        """Force a branch to a commit, on the remote if there is one."""
        path = self.get_clone_path(by)
        if self.remote:
            run_git(path, "push", "--quiet", "--force", "origin", f"{commit}:refs/heads/{branch}")
        elif branch == run_git(path, "branch", "--show-current"):
            run_git(path, "reset", "--quiet", "--hard", commit)
        else:
            run_git(path, "update-ref", f"refs/heads/{branch}", commit)
