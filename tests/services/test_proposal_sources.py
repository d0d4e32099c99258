"""What a proposal is made from: a markdown file, or a branch under any of its names (P1, R11)."""

import pytest

from council.services.proposal_files import ProposalFile
from tests.support.record import expect_error
from tests.support.scenario import run_git

LINES = "".join(f"Line {number}\n" for number in range(20))


@pytest.fixture
def team(create_council):
    files = {"docs/old.md": f"# Old\n{LINES}", ".gitignore": "docs/drafts/\n"}
    return create_council(settings="window: 0", files=files)


def write_file(team, name, text="# A decision\n"):
    (path := team.path / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def list_paths(team, slug):
    return [change.path for change in team.builder.show(slug).proposal.changes]


@pytest.mark.parametrize(
    ("name", "destination"),
    [
        ("docs/decisions/0007 Cache.md", "docs/decisions/0007 Cache.md"),
        ("docs/drafts/plan.md", "proposals/plan.md"),
        ("scratch/plan.md", "proposals/plan.md"),
        ("plan.md", "proposals/plan.md"),
    ],
)
def test_p1_only_a_file_in_a_tracked_directory_keeps_its_path(team, name, destination):
    result = team.builder.propose(path := write_file(team, name))
    assert list_paths(team, result.slug) == [destination]
    assert not path.exists()
    assert f"`{destination}` on `{result.branch}`, and was removed" in result.notes[-1]


def test_p1_a_file_outside_the_clone_is_copied(team):
    result = team.builder.propose(path := write_file(team, "../plan.md"))
    assert path.exists()
    assert result.notes[-1].endswith(
        "`proposals/plan.md` on `proposal/plan`. Your copy is unchanged."
    )


@pytest.mark.parametrize(("first", "second"), [("docs/x.md", "../x.md"), ("x.md", "docs/x.md")])
def test_p1_a_revision_replaces_the_file_where_it_is(team, first, second):
    team.builder.propose(write_file(team, first))
    paths = list_paths(team, "x")
    team.builder.revise(write_file(team, second, "# Revised\n"))
    assert list_paths(team, "x") == paths
    assert run_git(team.path, "show", f"proposal/x:{paths[0]}") == "# Revised"


def test_p1_an_edit_of_a_stale_tracked_file_reverts_nothing(create_council):
    team = create_council(remote=True, settings="window: 0", files={"docs/old.md": LINES})
    path = team.get_clone_path("builder") / "docs/old.md"
    team.propose("append", {"docs/old.md": f"{LINES}Last\n"}, by="reviewer")
    team.reviewer.merge("append")
    path.write_text(f"First\n{LINES}")
    team.builder.merge(team.builder.propose(path).slug)
    assert run_git(team.remote, "show", "main:docs/old.md") == f"First\n{LINES}Last"
    assert path.exists()


@pytest.mark.parametrize(
    "text",
    [
        "# Use C#\n",
        "#\u00a0Use C# ##\n",
        "Use C#\n======\n\n## Context\n",
        "<!--\n# Template\n-->\n# Use C#\n",
        "<!-- A licence -->\nUse C#\n",
        "```sh\n# A comment\n```\n## Use C#\n",
        "---\nparent: Decisions\nTitle: Use C#\n---\n# Other\n",
    ],
)
def test_p1_the_title_is_the_one_that_a_reader_sees(tmp_path, text):
    (tmp_path / "plan.md").write_text(text)
    assert ProposalFile(tmp_path / "plan.md").title == "Use C#"


@pytest.mark.parametrize("prefix", ["origin/", "remotes/origin/", "refs/remotes/origin/"])
def test_r11_a_remote_branch_name_publishes_no_local_commit(create_council, prefix):
    team = create_council(remote=True)
    team.set_branch("cache", team.commit_files("cache", {"pushed.txt": "Pushed.\n"}))
    team.commit_files("cache", {"private.txt": "Private.\n"})
    result = team.builder.propose(
        "x", title="A change", branch=f"{prefix}cache", target=f"{prefix}main"
    )
    assert (result.branch, list_paths(team, "x")) == ("cache", ["pushed.txt"])
    assert "private.txt" not in run_git(team.remote, "ls-tree", "cache")


def test_revise_takes_the_remotes_branch_when_it_is_named(create_council):
    team = create_council(remote=True)
    team.propose("cache")
    team.reviewer.show("cache")
    run_git(team.get_clone_path("reviewer"), "fetch", "--quiet")
    team.set_branch("cache", team.commit_files("cache", {"b.txt": "B\n"}, "reviewer"), "reviewer")
    with expect_error("unseen-commits"):
        team.builder.revise("cache")
    team.builder.revise("cache", branch="origin/cache")
    assert list_paths(team, "cache") == ["b.txt", "cache.txt"]
