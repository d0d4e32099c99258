"""Section G: what would land, and what is owned or ungoverned."""

import pytest

from council import Refused, Unfinished
from council.git import diff
from council.protocol.kinds.proposals import ProposalEntry
from council.protocol.model import Change
from tests.support.scenario import get_reason_codes, run_git

LINES = [f"line {number}\n" for number in range(20)]


def build_text(*uppercase_indexes):
    """Return `LINES` as text, with the lines at `uppercase_indexes` in upper case."""
    return "".join(
        line.upper() if index in uppercase_indexes else line for index, line in enumerate(LINES)
    )


def land_proposal(team, slug, files=None, **options):
    team.propose(slug, files)
    team.owner.ratify(slug)
    return team.builder.merge(slug, **options)


def list_head_blockers(team, head):
    """Return the gate's reason codes for landing `head` on the default branch."""
    return get_reason_codes(team.builder.gate(head=head))


def commit_tree_entry(team, branch, path, tree_entry):
    """Commit `tree_entry`, a `MODE:OBJECT` with any mode, at `path` on `branch`."""
    repo, parent = team.builder.repo, team.commit_files(branch, {})
    tree = team.builder.record.trees.update_tree(repo.get_tree_id(parent), {path: tree_entry})
    team.set_branch(branch, run_git(team.path, "commit-tree", tree, "-p", parent, "-m", "Odd"))


@pytest.fixture
def ratified(create_council):
    team = create_council(files={"code.txt": build_text()})
    team.propose("top", {"code.txt": build_text(0)})
    team.owner.ratify("top")
    return team


def test_g1_the_gate_fetches_first_and_reports_when_it_could_not(create_council):
    team = create_council(remote=True)
    team.propose("cache")
    team.owner.ratify("cache")
    assert team.list_reason_codes("cache") == []
    team.object("cache")
    assert "not fetched" in team.open_council("builder", sync=False).gate("cache").warnings[0]
    assert team.list_reason_codes("cache") == ["objection"]
    run_git(team.get_clone_path("builder"), "remote", "set-url", "origin", team.root / "gone")
    with pytest.raises(Unfinished):
        team.open_council("builder").gate("cache")


def test_g1_a_breach_blocks_until_it_is_repaired(ratified):
    team = ratified
    team.tamper_with_record({"note.md": b"From the web editor."})
    assert team.list_reason_codes("top") == ["breach"]
    team.owner.repair(reason="A slip.")
    assert team.list_reason_codes("top") == []


def test_g1_a_truncated_record_blocks(ratified):
    team = ratified
    old_head = team.builder.status().head
    team.owner.observe("Later.")
    assert team.list_reason_codes("top") == []
    team.set_branch("council", old_head)
    assert team.list_reason_codes("top") == ["rewritten"]


def test_g1_nothing_lands_before_the_first_commit_does(create_council):
    team = create_council()
    run_git(team.root, "init", "--quiet", "--bare", "empty.git")
    run_git(team.path, "remote", "add", "origin", team.root / "empty.git")
    run_git(team.path, "push", "--quiet", "origin", "main~:refs/heads/main")
    with pytest.raises(Refused, match="git push origin council main"):
        team.propose("cache")
    assert list_head_blockers(team, "main") == []
    assert "not-founded" in list_head_blockers(team, "cache")


@pytest.mark.parametrize("extra", ["byte", "path", "mode"])
def test_g2_a_commit_added_after_ratification_does_not_land(ratified, extra):
    team = ratified
    if extra == "mode":
        commit_tree_entry(
            team, "top", "code.txt", f"100755:{run_git(team.path, 'rev-parse', 'top:code.txt')}"
        )
    else:
        team.commit_files(
            "top", {"code.txt": build_text(0) + "x"} if extra == "byte" else {"x": ""}
        )
    assert team.list_reason_codes("top") == list_head_blockers(team, "top") == ["changed"]
    with pytest.raises(Refused, match="council revise top"):
        team.builder.merge("top")


@pytest.mark.parametrize("method", ["stay", "merge", "rebase"])
def test_g2_a_rebase_or_an_update_keeps_ratifications(ratified, method):
    team = ratified
    land_proposal(team, "bottom", {"code.txt": build_text(19)})
    if method != "stay":
        run_git(team.path, "switch", "--quiet", "top")
        run_git(team.path, method, "main")
        run_git(team.path, "switch", "--quiet", "main")
    assert team.list_reason_codes("top") == list_head_blockers(team, "top") == []
    team.builder.merge("top")
    assert (team.path / "code.txt").read_text() == build_text(0, 19)
    assert team.builder.audit().clean


def test_g2_an_update_that_adds_a_line_or_undoes_the_target_is_not_the_revision(ratified):
    team = ratified
    tip = land_proposal(team, "bottom", {"code.txt": build_text(19)}).commit
    for content in (build_text(0, 10, 19), build_text(0)):
        assert list_head_blockers(
            team, team.commit_files("tampered", {"code.txt": content}, start_point=tip)
        ) == ["no-proposal"]


def test_g2_a_conflict_blocks(ratified):
    land_proposal(ratified, "rival", {"code.txt": "Other.\n" + build_text()[7:]})
    assert ratified.list_reason_codes("top") == ["conflict"]


def test_g2_classes_and_guards_see_every_arriving_commit(ratified):
    team = ratified
    team.propose("stopped", {"bad.txt": "Bad.\n"})
    team.object("stopped")
    for slug, path, expected in (("a", ".github/x.yml", "overseer"), ("b", "bad.txt", "guard")):
        team.commit_files(slug, {path: "There and gone.\n"})
        team.propose(slug, {path: None, slug: slug})
        team.advance_clock("25h")
        assert team.list_reason_codes(slug) == [expected]


def test_g2_the_gate_recomputes_the_paths(team):
    head = team.commit_files(
        "tampered", {"shown.txt": "Shown.\n", ".github/hidden.yml": "Hidden.\n"}
    )
    blob, base = run_git(team.path, "rev-parse", "tampered:shown.txt", "main").split()
    changes = [Change("shown.txt", "", f"100644:{blob}")]
    git_fields = {"target": "main", "branch": "tampered", "base": base, "head": head}
    forged_entry = ProposalEntry(
        proposal="tampered", subject="change", title="Shown", changes=changes, **git_fields
    )
    team.forge_entry(forged_entry, by="builder")
    team.owner.ratify("tampered")
    assert team.list_reason_codes("tampered") == list_head_blockers(team, head) == ["changed"]


@pytest.mark.parametrize("squash", [False, True])
def test_g2_a_revision_clears_one_landing_even_with_no_note(ratified, squash):
    team = ratified
    team.propose("far", {"code.txt": build_text(19)})
    team.owner.ratify("far")
    for slug in ("far", "top"):
        team.open_council(None).merge(slug, squash=squash)
    revert = team.commit_files("undo", {"code.txt": build_text(19)})
    team.set_branch("main", revert)
    reapplied = team.commit_files("again", {"code.txt": build_text(0, 19)}, start_point=revert)
    assert team.builder.show("top").proposal.status == "open"
    assert list_head_blockers(team, reapplied) == ["landed"]


def test_g2_a_revision_cannot_name_a_base_that_hides_its_landing(team):
    head = team.commit_files("tampered", {"a.txt": "A.\n"})
    repo, trees = team.builder.repo, team.builder.record.trees
    changes = diff.list_changes(
        trees, repo.get_tree_id(repo.get_tip("main")), repo.get_tree_id(head)
    )
    git_fields = {"target": "main", "base": team.commit_files("side", {"b": "B"}), "head": head}
    forged_entry = ProposalEntry(
        proposal="tampered", subject="change", title="A", changes=changes, **git_fields
    )
    team.forge_entry(forged_entry, by="builder")
    team.owner.ratify("tampered")
    assert team.list_reason_codes("tampered") == ["changed"]


def test_g2_a_revision_is_for_one_target(create_council):
    team = create_council(settings="governed: [dev]")
    run_git(team.path, "branch", "dev")
    team.propose("cache", target="dev")
    team.owner.ratify("cache")
    assert team.builder.gate(head="cache", target="dev").clear
    assert list_head_blockers(team, "cache") == ["no-proposal"]


@pytest.mark.parametrize(
    "path", ["with space", "файл/文件", "new\nline", "back\\slash", "\\xff", "-n", "README.MD"]
)
def test_g2_unusual_paths_land_and_verify(team, path):
    land_proposal(team, "odd", {path: "Odd.\n"})
    assert team.builder.audit().clean
    assert team.builder.verify(full=True).sound


@pytest.mark.parametrize("mode", ["120000", "160000"])
def test_p5_a_link_or_a_submodule_does_not_bypass_a_class(team, mode):
    commit_tree_entry(
        team,
        "odd",
        ".github/actions",
        f"{mode}:{run_git(team.path, 'rev-parse', 'main:README.md')}",
    )
    team.builder.propose("odd", title="A change", branch="odd")
    team.advance_clock("25h")
    assert team.list_reason_codes("odd") == ["overseer"]


@pytest.mark.parametrize(
    "path", ["charter.md", "Charter.md", "state/disagreements.md", "state/proposals/never-made.md"]
)
def test_g3_no_proposal_changes_an_owned_path(create_council, path):
    team = create_council(settings='ungoverned: ["*.md"]')
    with pytest.raises(Refused, match="belongs to the record"):
        team.propose("tampered", {path: "All agree.\n"})
    assert list_head_blockers(team, "tampered") == ["owned-path"]


def test_g3_a_publish_preserves_unowned_files_in_its_directories(team):
    land_proposal(team, "own", {"state/machine.py": "x = 1\n", "conversations/call.md": "Hello.\n"})
    team.builder.publish()
    assert (team.path / "state/machine.py").exists()
    assert (team.path / "conversations/call.md").exists()


@pytest.fixture
def first_publish(team):
    """The commit that published a record with one disagreement."""
    team.skeptic.disagree("The cache", type="value", position="No.", concern="Cost.")
    return team.builder.publish().commit


@pytest.mark.usefixtures("first_publish")
def test_g3_a_publish_writes_a_dated_copy_once(team):
    page = (team.path / "state/disagreements.md").read_text()
    assert page.startswith("> This is a dated copy")
    assert "skeptic: No." in page
    assert team.builder.publish().notes == ["It is up to date already."]


def test_g3_a_publish_must_be_exactly_the_rendering_of_its_head(team, first_publish):
    team.builder.observe("Later.")
    team.set_branch("main", run_git(team.path, "rev-parse", f"{first_publish}~"))
    assert list_head_blockers(team, first_publish) == []
    for files in ({"state/disagreements.md": "All agree.\n"}, {"extra.py": "x = 1\n"}):
        assert list_head_blockers(
            team, team.commit_files("tampered", files, start_point=first_publish)
        ) == ["owned-path"]
    team.commit_files("tampered", {"extra.py": None})
    assert list_head_blockers(team, "tampered") == ["owned-path"]


def test_g3_a_publish_older_than_the_last_is_blocked(team, first_publish):
    team.builder.observe("Later.")
    second_publish = team.builder.publish().commit
    rollback = run_git(
        team.path, "commit-tree", f"{first_publish}^{{tree}}", "-p", second_publish, "-m", "Back"
    )
    assert "older than the last" in team.builder.gate(head=rollback).reasons[0].message


def test_g3_after_drift_only_the_publish_that_restores_the_charter_passes(ratified):
    team = ratified
    team.set_branch("main", team.commit_files("edit", {"charter.md": "# Anything goes\n"}))
    assert [finding.code for finding in team.owner.verify().findings] == ["drift"]
    assert team.list_reason_codes("top") == ["drift"]
    team.builder.publish()
    assert team.owner.verify().sound
    assert team.list_reason_codes("top") == []


def test_g5_only_ungoverned_paths_land_with_no_proposal(create_council):
    team = create_council(settings='ungoverned: [docs/, "*.yml"]')
    team.propose("stopped", {"docs/stopped.md": "No.\n"})
    team.object("stopped")
    for files, is_clear in [
        ({"docs/a.md": "A.\n"}, True),
        ({"docs/a.md": "A.\n", "code.py": "x = 1\n"}, False),
        ({"Docs/a.md": "A.\n"}, False),
        ({"a.yml\n": "A.\n"}, False),
        ({".github/a.yml": "A.\n"}, False),
        ({"docs/stopped.md": "Other.\n"}, False),
        ({}, False),
    ]:
        head = team.commit_files("loose", files, start_point=team.builder.repo.get_tip("main"))
        assert list_head_blockers(team, head) == ([] if is_clear else ["no-proposal"]), files


def test_g6_a_local_verdict_says_that_it_is_advisory(ratified):
    assert ratified.builder.gate("top").advisory


def test_g7_an_unrelated_history_blocks(team):
    orphan = run_git(team.path, "commit-tree", "main^{tree}", "-m", "Unrelated")
    assert list_head_blockers(team, orphan) == ["conflict"]


def test_g7_a_tree_with_a_duplicate_entry_blocks(team):
    blob = bytes.fromhex(run_git(team.path, "rev-parse", "main:README.md"))
    tree = team.builder.repo.write_object(2, (b"100644 a\0" + blob) * 2)
    head = run_git(team.path, "commit-tree", tree, "-p", "main", "-m", "Two")
    assert list_head_blockers(team, head) == ["bad-tree"]


def test_g2_a_stacked_proposal_keeps_its_ratifications_when_its_parent_lands(team):
    team.propose("first", {"cache.py": "one\n"})
    team.commit_files(
        "second", {"cache.py": "one\ntwo\n"}, start_point=run_git(team.path, "rev-parse", "first")
    )
    team.builder.propose("second", title="More", branch="second", after="first")
    for slug in ("first", "second"):
        team.owner.ratify(slug)
    team.builder.merge("first")
    assert team.list_reason_codes("second") == []


def test_g2_commits_that_would_undo_the_target_in_a_rebase_do_not_land(create_council):
    team = create_council(files={"auth.py": "check = False\n"})
    team.commit_files("feature", {"auth.py": "check = True\n"})
    team.commit_files("feature", {"auth.py": "check = False\n"})
    team.propose("feature")
    team.owner.ratify("feature")
    assert team.list_reason_codes("feature") == []
    land_proposal(team, "fix", {"auth.py": "check = True\n"})
    assert team.list_reason_codes("feature") == ["rebase"]
    team.commit_files(
        "feature", {"feature.txt": "feature\n"}, start_point=team.builder.repo.get_tip("main")
    )
    assert team.list_reason_codes("feature") == []


def test_g2_a_merge_commit_cannot_hide_a_file_that_a_rebase_would_land(team):
    team.commit_files("feature", {"hidden.py": "x = 1\n"})
    clean = team.commit_files("clean", {"feature.txt": "feature\n"})
    merge = run_git(
        team.path, "commit-tree", f"{clean}^{{tree}}", "-pfeature", "-pclean", "-mUpdate"
    )
    team.set_branch("feature", merge)
    team.builder.propose("feature", title="A change", branch="feature")
    team.owner.ratify("feature")
    assert team.list_reason_codes("feature") == ["rebase"]


def test_g2_what_would_land_is_stock_gits_merge_where_libgit2_differs(create_council):
    def build_files(lines):
        return {"f": lines.replace(",", "\n") + "\n"}

    team = create_council(files=build_files("d(),,b(),,},,d(),d(),a()"))
    team.propose("theirs", build_files("d(),a(),,b(),,b(),,},},,d(),d(),a()"))
    team.owner.ratify("theirs")
    land_proposal(team, "ours", build_files("d(),,a(),b(),,b(),,},,d(),a()"))
    assert team.list_reason_codes("theirs") == ["changed"]
    team.owner.ratify("theirs", revision=team.builder.revise("theirs").id)
    assert team.list_reason_codes("theirs") == []
    run_git(team.path, "merge", "--no-edit", "theirs")
    assert team.builder.audit().clean


def test_g2_depending_on_a_proposal_does_not_permit_reverting_it(ratified):
    team = ratified
    team.propose("bottom", {"code.txt": build_text(19)}, after="top")
    team.owner.ratify("bottom")
    tip = team.builder.merge("top").commit
    assert list_head_blockers(
        team, team.commit_files("tampered", {"code.txt": build_text(19)}, start_point=tip)
    ) == ["no-proposal"]
