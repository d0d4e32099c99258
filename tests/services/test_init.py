"""`init` on empty and existing repositories (M2, G3)."""

import itertools
from contextlib import ExitStack

import pytest

from council import Council
from council.signing.signers import create_key
from tests.support.record import (
    KILLED,
    expect_error,
    kill_at,
    list_findings,
    run_in_child,
    snapshot_clone,
)
from tests.support.scenario import run_git

CHARTER = "# Our rules\n\n- Keep the logs.\n"
EXISTING_FILES = {
    "README.md": "A project.\n",
    "app.py": "one\n",
    "charter.md": CHARTER,
    "state/machine.py": "ours\n",
    "state/disagreements.md": "Our old list.\n",
    "state/proposals/old.md": "An old page.\n",
    "conversations/2020-kickoff.md": "We met.\n",
    "proposals/README.md": "Our guide.\n",
    ".github/workflows/ci.yml": "on: push\n",
}


class Project:
    def __init__(self, root, exit_stack):
        self.exit_stack = exit_stack
        self.root, self.path, self.key = root, root / "project", root / "owner-key"
        create_key(self.key, "owner")
        run_git(root, "init", "--quiet", "--initial-branch=main", self.path)

    def run_git(self, *arguments):
        return run_git(self.path, *arguments)

    def write_files(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(text.encode())

    def commit_files(self, files):
        self.write_files(files)
        self.run_git("add", "--all")
        self.run_git("commit", "--quiet", "--message=Work")
        return self.run_git("rev-parse", "HEAD")

    def init(self, **options):
        options.setdefault("seat", "builder")
        return Council.init(self.path, overseer={"owner": self.key}, **options)

    def push_and_clone(self):
        """Push to a new remote that has the hook, and return `builder` in a fresh clone of it."""
        run_git(self.root, "init", "--quiet", "--bare", "--initial-branch=main", "remote.git")
        Council.hook_install(self.root / "remote.git")
        self.run_git("push", "--quiet", "--no-verify", self.root / "remote.git", "council", "main")
        run_git(self.root, "clone", "--quiet", "remote.git", "clone")
        return self.open(self.root / "clone", "builder")

    def open(self, path=None, member=None):
        return self.exit_stack.enter_context(Council.open(path or self.path, member))


@pytest.fixture
def project(tmp_path):
    with ExitStack() as exit_stack:
        yield Project(tmp_path, exit_stack)


def test_an_existing_repository_keeps_its_files_hooks_staged_work_and_history(project):
    start = project.commit_files(EXISTING_FILES)
    project.write_files({"app.py": "staged\n", "new.py": "staged\n"})
    project.run_git("add", "--all")
    project.write_files({"app.py": "unstaged\n", "state/notes.txt": "untracked\n"})
    hook = project.path / ".git" / "hooks" / "pre-commit"
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    status = project.run_git("status", "--porcelain")

    result = project.init()
    assert project.run_git("status", "--porcelain") == status
    assert (project.run_git("show", ":app.py"), project.run_git("rev-parse", "HEAD^")) == (
        "staged",
        start,
    )
    assert hook.read_text() == "#!/bin/sh\nexit 1\n"
    assert set(result.moved) == {"state/disagreements.md", "state/proposals/old.md"}
    for name, text in (EXISTING_FILES | {"app.py": "unstaged\n"}).items():
        assert (project.path / result.moved.get(name, name)).read_text() == text
    assert "disagreements.before-council.md" in (project.path / "state/record.md").read_text()

    builder = project.push_and_clone()
    assert builder.charter().text == CHARTER
    builder.observe("Adopted.")
    builder.publish()
    for name in ("state/machine.py", "conversations/2020-kickoff.md", *result.moved.values()):
        assert run_git(builder.repo.root, "show", f"origin/main:{name}")
    assert (list_findings(builder), builder.audit().clean) == ([], True)


def test_an_empty_repository_gets_its_first_commit(project):
    project.write_files({"draft.py": "staged\n"})
    project.run_git("add", "--all")
    project.init()
    assert project.run_git("status", "--porcelain") == "A  draft.py"
    builder = project.push_and_clone()
    assert builder.observe("Begun.").synced
    assert (list_findings(builder), builder.audit().clean) == ([], True)


@pytest.mark.parametrize("name", ["charter.md", "CHARTER.md"])
@pytest.mark.parametrize("committed", [True, False])
def test_the_projects_own_charter_is_sealed_with_its_prose_unchanged(project, name, committed):
    project.commit_files({"app.py": "one\n"})
    (project.commit_files if committed else project.write_files)({name: CHARTER})
    project.init(window="1h")
    council = project.open()
    assert council.charter().text == f"---\nwindow: 1h\n---\n{CHARTER}"
    assert list_findings(council) == []


@pytest.mark.parametrize(
    ("code", "files", "options"),
    [
        ("unknown-setting", {"charter.md": "---\nwindwo: 1h\n---\n# Rules\n"}, {}),
        ("empty", {"charter.md": ""}, {"window": "1h"}),
        ("bad-duration", {}, {"window": "soon"}),
        ("bad-name", {}, {"seat": ["builder", "two words"]}),
        ("name-taken", {}, {"seat": ["builder", "Builder"]}),
        ("no-key", {}, {"seat": ["builder", "reviewer=missing.pub"]}),
        ("no-such-member", {}, {"chair": "nobody"}),
        ("bad-model", {}, {"model": "builder=large"}),
        ("bad-source", {}, {"install_from": "git-council"}),
        ("uncommitted", {"state/roster.md": "Ours.\n"}, {}),
        ("uncommitted", {"state": "A file.\n"}, {}),
        ("uncommitted", {"state/roster.md/inner": "A directory.\n"}, {}),
        ("uncommitted", {".github/workflows/council-gate.yml": "Ours.\n"}, {}),
        ("uncommitted", {".gitignore": "state/\n", "state/record.md": "Ignored.\n"}, {}),
    ],
)
def test_a_refused_init_writes_nothing(project, code, files, options):
    project.commit_files({"app.py": "one\n"})
    project.write_files(files)
    before = snapshot_clone(project.path)
    with expect_error(code):
        project.init(**options)
    assert snapshot_clone(project.path) == before
    assert {name: (project.path / name).read_text() for name in files} == files


@pytest.mark.parametrize(
    ("branch", "code"), [("council", "no-genesis"), ("council/x", "name-taken")]
)
def test_a_branch_that_conflicts_with_the_record_is_left_unchanged(project, branch, code):
    project.commit_files({"app.py": "one\n"})
    project.run_git("branch", branch)
    before = snapshot_clone(project.path)
    with expect_error(code):
        project.init()
    assert snapshot_clone(project.path) == before


def test_an_init_that_git_cannot_finish_can_be_run_again(project):
    project.commit_files({"app.py": "one\n"})
    (lock := project.path / ".git" / "index.lock").touch()
    with expect_error("git-update-index"):
        project.init()
    lock.unlink()
    project.init()
    assert list_findings(project.open()) == []


def test_a_copy_of_a_project_without_its_record_can_found_a_successor(project):
    source = "git+https://example.invalid/council@" + "0" * 40
    first = project.init(install_from=source)
    run_git(project.root, "clone", "--quiet", "--single-branch", "project", "copy")
    project.path = project.root / "copy"
    project.run_git("remote", "remove", "origin")
    with expect_error("council-exists", advice=f"--succeeds {first.id[:10]}"):
        project.init()
    project.init(succeeds=first.id[:10])
    council = project.open()
    assert council.get_state().genesis.succeeds.head == first.commit
    assert source in (project.path / ".github/workflows/council-gate.yml").read_text()
    assert list_findings(council) == []


def test_a_change_goes_through_dev_to_main(create_council):
    settings = "window: 0\nclasses:\n  release:\n    targets: [main]\n    overseer: true"
    team = create_council(hook=True, settings=settings, govern="dev")
    run_git(team.path, "push", "--quiet", "origin", "main:dev")
    unproposed = team.commit_files("unproposed", {"unproposed.txt": "No.\n"})
    assert run_git(
        team.get_clone_path("builder"), "push", "origin", f"{unproposed}:dev", check=False
    ).returncode

    team.propose("one", target="dev")
    team.builder.merge("one")
    team.reviewer.publish()
    team.builder.propose("release", title="Release one", branch="dev")
    assert team.list_reason_codes("release") == ["overseer"]
    team.owner.ratify("release")
    team.builder.merge("release")
    assert run_git(team.remote, "show", "main:one.txt") == "one"
    assert team.skeptic.audit().findings == []


@pytest.mark.parametrize("redo", [False, True])
def test_init_can_be_run_again_after_a_kill_at_any_step(tmp_path, monkeypatch, redo):
    for step in itertools.count():
        monkeypatch.setenv("COUNCIL_HOME", str(tmp_path / f"home-{step}"))
        with ExitStack() as exit_stack:
            project = Project(tmp_path / str(step), exit_stack)
            project.commit_files({"state/disagreements.md": "Our old list.\n"})
            project.write_files({"charter.md": "# Ours\n\nDo no harm.\n"})

            def init_until_killed(project=project, step=step):
                kill_at(step)
                project.init()

            if run_in_child(init_until_killed) != KILLED:
                break
            is_finished = project.run_git("rev-list", "--count", "HEAD") == "2"
            project.init(redo=redo or is_finished)
            assert project.run_git("status", "--porcelain") == ""
            assert "Our old list." in project.run_git("grep", "old list", "HEAD")
            council = project.open(member="builder")
            assert "Do no harm." in council.charter().text
            assert council.observe("It works.").commit
            assert list_findings(council) == []
    assert step > 10
