"""G8, with git alone. The forge's own times are tested with the forge."""

from datetime import timedelta

import pytest

from council.enforcement.audit import Auditor, Witness
from council.enforcement.evaluator import Evaluator
from council.protocol.kinds.proposals import LandedEntry
from council.protocol.verdict import get_signed_date
from tests.support.scenario import run_git


class FixedTimeWitness(Witness):
    """Trusts the signed dates, and reports that every commit landed at `landing_time`."""

    def __init__(self, landing_time):
        self.landing_time = landing_time

    def get_entry_time(self, header):
        return get_signed_date(header)

    def get_landing_time(self, target, commit):
        return self.landing_time

    def explain_finding(self, target, commit, finding, was_allowed):
        return finding


def list_finding_codes(team):
    return [finding.code for finding in team.open_council(None).audit().findings]


def create_ratified_proposal(team, slug):
    """Propose and ratify `slug`, with two commits that change the same file."""
    team.commit_files(slug, {f"{slug}.txt": "One.\n", f"{slug}-too.txt": "Too.\n"})
    team.propose(slug, {f"{slug}.txt": "One.\nTwo.\n"})
    team.owner.ratify(slug)


def merge_with_git(team, slug, method="merge", clone=None):
    clone = clone or team.path
    if method in ("rebase", "update"):
        run_git(clone, "switch", "--quiet", slug)
        run_git(clone, "rebase" if method == "rebase" else "merge", "main")
        run_git(clone, "switch", "--quiet", "main")
    option = {"merge": "--no-ff", "squash": "--squash"}.get(method, "--ff-only")
    run_git(clone, "merge", option, slug)
    if method == "squash":
        run_git(clone, "commit", "--message=Squashed")


@pytest.mark.parametrize("method", ["merge", "squash", "rebase", "update"])
def test_g8_each_merge_method_is_cleared_and_noted(team, method):
    slugs = ["first", "second", "third"]
    for slug in slugs:
        create_ratified_proposal(team, slug)
    for slug in slugs:
        merge_with_git(team, slug, method)
    assert list_finding_codes(team) == []
    team.reviewer.sync()
    assert {team.builder.show(slug).proposal.status for slug in slugs} == {"landed"}
    assert list_finding_codes(team) == []


def test_g8_publishes_and_ungoverned_changes_are_cleared(create_council):
    team = create_council(settings="ungoverned: [docs/]")
    for number in range(2):
        team.builder.observe("Something.")
        team.builder.publish()
        team.set_branch("main", team.commit_files(f"docs-{number}", {"docs/a.md": f"{number}\n"}))
    team.builder.observe("Later.")
    audit = team.builder.audit()
    assert (audit.clean, audit.landings) == (True, 4)


def test_g8_a_manual_edit_of_an_owned_path_is_a_finding(create_council):
    team = create_council(settings="ungoverned: [docs/]")
    team.builder.observe("Something.")
    team.builder.publish()
    team.set_branch("main", team.commit_files("tampered", {"state/roster.md": "Nobody.\n"}))
    assert list_finding_codes(team) == ["no-proposal"]


def test_g8_a_bypass_is_named_recorded_shown_and_acknowledged(create_council):
    team = create_council(remote=True)
    bypass = team.commit_files("hotfix", {"fix.py": "x = 1\n"})
    team.set_branch("main", bypass)
    create_ratified_proposal(team, "after")
    team.builder.merge("after")
    (finding,) = team.skeptic.audit().findings
    assert (finding.code, finding.commit) == ("no-proposal", bypass)
    team.reviewer.sync()
    assert len(team.reviewer.log(kind="finding").entries) == 1
    assert [item.code for item in team.owner.inbox().items] == ["finding"]
    assert bypass[:10] in run_git(team.remote, "show", "council:README.md")
    team.owner.acknowledge(bypass, reason="It was me, in an outage.")
    assert team.skeptic.audit().clean
    assert team.owner.inbox().items == []


def test_g8_a_landing_inside_the_window_stays_a_finding_once_any_member_has_synced(team):
    team.propose("early")
    merge_with_git(team, "early")
    assert list_finding_codes(team) == ["not-allowed"]
    team.reviewer.sync()
    team.advance_clock("25h")
    team.set_branch("main", team.commit_files("empty", {}))
    assert list_finding_codes(team) == ["not-allowed"]


@pytest.mark.parametrize("method", ["merge", "squash", "rebase", "update"])
def test_g8_a_commit_made_inside_the_window_may_be_pushed_after_it(create_council, method):
    team = create_council(remote=True)
    team.propose("cache")
    team.builder.publish()
    clone = team.get_clone_path("builder")
    run_git(clone, "pull", "--ff-only")
    merge_with_git(team, "cache", method, clone)
    team.advance_clock("25h")
    assert team.list_reason_codes("cache") == []
    run_git(clone, "push", "origin", "main")
    assert list_finding_codes(team) == []
    team.reviewer.sync()
    assert list_finding_codes(team) == []


@pytest.mark.parametrize("path", ["hotfix.txt", "cache.txt"])
@pytest.mark.parametrize("method", ["merge", "squash", "rebase"])
def test_g8_a_later_landing_does_not_hide_a_push_and_its_revert(team, method, path):
    create_ratified_proposal(team, "cache")
    bypass = team.commit_files("hotfix", {path: "Unreviewed.\n"})
    revert = team.commit_files("hotfix", {path: None})
    team.set_branch("main", revert)
    merge_with_git(team, "cache", method)
    findings = team.open_council(None).audit().findings
    assert [(finding.code, finding.commit) for finding in findings] == [
        ("no-proposal", bypass),
        ("no-proposal", revert),
    ]


def test_g8_a_run_rebased_onto_a_change_to_the_same_file_is_cleared(create_council):
    def format_file(first, last):
        return {"app.txt": "\n".join([first, *"abcdefgh", last, ""])}

    team = create_council(files=format_file("old", "old"))
    team.commit_files("footer", format_file("old", "draft") | {"scratch.txt": "Notes.\n"})
    team.propose("footer", format_file("old", "new") | {"scratch.txt": None})
    team.propose("header", format_file("new", "old"))
    for slug in ("header", "footer"):
        team.owner.ratify(slug)
        merge_with_git(team, slug, "rebase")
    assert list_finding_codes(team) == []


def test_g8_with_no_trusted_time_an_objection_makes_the_order_unknown(team):
    create_ratified_proposal(team, "raced")
    objection = team.object("raced")
    merge_with_git(team, "raced")
    assert list_finding_codes(team) == ["unknown-order"]
    team.skeptic.reconsider(objection.id, withdraw=True, reason="Too late now.")
    assert list_finding_codes(team) == ["unknown-order"]


def test_g8_an_objection_after_the_landed_note_is_no_finding(team):
    create_ratified_proposal(team, "done")
    team.builder.merge("done")
    team.object("done")
    assert list_finding_codes(team) == []


def test_g8_a_second_landing_is_a_finding(team):
    create_ratified_proposal(team, "twice")
    start = run_git(team.path, "rev-parse", "main")
    first_landing = team.builder.merge("twice").commit
    for tree in (start, first_landing):
        commit = run_git(team.path, "commit-tree", f"{tree}^{{tree}}", "-p", "main", "-m", "Again")
        team.set_branch("main", commit)
    assert list_finding_codes(team) == ["no-proposal", "not-allowed"]


@pytest.mark.parametrize(("hours", "expected"), [(1, []), (3, ["not-allowed"]), (5, [])])
def test_g8_a_trusted_time_decides_the_order(team, hours, expected):
    create_ratified_proposal(team, "raced")
    landing_time = team.get_current_time() + timedelta(hours=hours)
    team.advance_clock("2h")
    objection = team.object("raced")
    team.advance_clock("2h")
    team.skeptic.reconsider(objection.id, withdraw=True, reason="Met.")
    merge_with_git(team, "raced")

    record = team.skeptic.record
    evaluator = Evaluator(
        record.trees, record.refresh_branch(), get_signed_date, team.get_current_time()
    )
    landings = Auditor(evaluator, "main", FixedTimeWitness(landing_time)).iter_landings()
    assert [landing.finding.code for landing in landings if landing.finding] == expected


@pytest.mark.parametrize("method", ["fast-forward", "rebase"])
def test_g8_the_audit_clears_a_revised_proposal_that_lands_commit_by_commit(team, method):
    team.propose("cache", {"cache.py": "one\n"})
    team.commit_files("cache", {"cache.py": "one\ntwo\n"})
    team.owner.ratify("cache", revision=team.builder.revise("cache").id)
    if method == "rebase":
        team.builder.publish()
        run_git(team.path, "rebase", "main", "cache")
        run_git(team.path, "switch", "main")
    assert team.list_reason_codes("cache") == []
    run_git(team.path, "merge", "--ff-only", "cache")
    assert list_finding_codes(team) == []


def test_g8_the_audit_clears_a_run_that_starts_with_an_ungoverned_commit(create_council):
    team = create_council(settings="ungoverned: [docs/]")
    team.commit_files("cache", {"docs/cache.md": "Plan.\n"})
    team.propose("cache", {"docs/cache.md": "Done.\n", "cache.py": "x = 1\n"})
    team.owner.ratify("cache")
    assert team.list_reason_codes("cache") == []
    run_git(team.path, "merge", "--ff-only", "cache")
    assert list_finding_codes(team) == []


def test_g8_the_audit_clears_a_file_proposal_fast_forwarded_after_its_window(team):
    frozen = team.get_current_time()
    team.get_current_time = lambda: frozen + team.clock_offset
    (team.root / "plan.md").write_text("# A plan\n")
    team.builder.propose(team.root / "plan.md")
    team.advance_clock("25h")
    assert team.list_reason_codes("plan") == []
    run_git(team.path, "merge", "--ff-only", "proposal/plan")
    assert list_finding_codes(team) == []


def test_g8_the_audit_clears_git_pull_then_push_of_ungoverned_work(create_council):
    team = create_council(hook=True, settings="ungoverned: [docs/]")
    clone = team.get_clone_path("reviewer")
    (clone / "docs").mkdir()
    (clone / "docs/a.md").write_text("A.\n")
    run_git(clone, "add", "docs")
    run_git(clone, "commit", "-m", "Docs")
    team.propose("cache")
    team.owner.ratify("cache")
    team.builder.merge("cache")
    team.builder.publish()
    run_git(clone, "pull", "--no-rebase", "--no-edit")
    run_git(clone, "push", "origin", "main")  # The hook clears it.
    assert list_finding_codes(team) == []


def test_g8_the_audit_of_another_branch_stays_clean_after_the_next_publish(create_council):
    team = create_council(settings="governed: [dev]")
    run_git(team.path, "branch", "dev", "main")
    team.builder.observe("One.")
    team.builder.publish()
    run_git(team.path, "branch", "catch-up", "main")
    team.builder.propose("catch-up", title="Catch up", branch="catch-up", target="dev")
    team.owner.ratify("catch-up")
    team.builder.merge("catch-up")
    assert list_finding_codes(team) == []
    team.builder.publish()
    assert list_finding_codes(team) == []


def test_g8_a_landed_note_for_another_commit_does_not_hide_a_finding(team):
    proposal = team.propose("cache")
    team.owner.ratify("cache")
    team.forge_entry(
        LandedEntry(proposal="cache", revision=proposal.id, commit="1" * 40), "builder"
    )
    team.object("cache")
    run_git(team.path, "merge", "--no-ff", "cache")
    assert list_finding_codes(team) == ["unknown-order"]


@pytest.mark.parametrize("window", ["0", "24h"])
def test_g8_a_run_is_not_cut_short_at_an_earlier_revision(create_council, window):
    team = create_council(settings=f"window: {window}")
    team.propose("cache", {"cache.py": "one\n"})
    team.commit_files("cache", {"cache.py": "one\ntwo\n"})
    team.owner.ratify("cache", revision=team.builder.revise("cache").id)
    run_git(team.path, "merge", "--ff-only", "cache")
    team.advance_clock("25h")
    assert list_finding_codes(team) == []


def test_g8_a_revision_cannot_have_landed_after_it_was_replaced(team):
    team.propose("cache", {"cache.py": "one\n"})
    first_head = run_git(team.path, "rev-parse", "cache")
    team.commit_files("cache", {"cache.py": "two\n"})
    team.builder.revise("cache")
    team.set_branch("main", first_head)
    team.advance_clock("25h")
    assert list_finding_codes(team) == ["not-allowed"]
