"""One member's validly signed entry must never block the other members (R5)."""

import pytest

from council import BadInput
from council.protocol.kinds.objections import ObjectionEntry
from council.protocol.kinds.proposals import MAX_PATHS, LandedEntry, ProposalEntry
from council.protocol.model import Change
from tests.support.scenario import CHARTER_LINE, run_git


@pytest.mark.parametrize(
    "yaml_text",
    [
        'title: "\\UFFFFFFFF"',
        'title: "\\U00110000"',
        '"\\ud800": x',
        "? [[a]]\n: b",
        "%YAML 1.3\n--- a",
    ],
)
def test_an_amendment_with_unreadable_front_matter_is_void(team, yaml_text):
    text, amends = f"---\n{yaml_text}\n---\n# Charter", team.init_result.id
    entry = ProposalEntry(proposal="amend", subject="charter", title="A", amends=amends, text=text)
    entry_id = team.forge_entry(entry, "builder", update_views=False)
    team.owner.observe("Still working.")
    assert "line" in team.owner.show(entry_id).entry.void


def test_an_amendment_of_nothing_but_spaces_is_read(team):
    text, amends = "---\n" + " " * 900_000 + "! Charter", team.init_result.id
    entry = ProposalEntry(proposal="amend", subject="charter", title="A", amends=amends, text=text)
    assert team.owner.show(team.forge_entry(entry, "builder")).proposal.status == "open"


def test_a_blob_id_in_a_commit_field_blocks_only_its_own_proposal(create_council):
    team = create_council(remote=True)
    team.propose("cache")
    team.owner.ratify("cache")
    revision = team.builder.get_state().proposals["cache"].latest_revision
    blob = run_git(team.remote, "rev-parse", "main:README.md")
    git_fields = {"target": "main", "base": blob, "head": blob, "changes": revision.changes}
    duplicate_id = team.forge_entry(
        ProposalEntry(proposal="twin", subject="change", title="A", **git_fields), "skeptic"
    )
    team.forge_entry(LandedEntry(proposal="twin", revision=duplicate_id, commit=blob), "skeptic")
    assert not team.builder.gate("twin").clear
    team.builder.merge("cache")
    team.owner.observe("Still working.")
    assert team.owner.audit().clean


def test_an_invalid_branch_name_does_not_break_the_gate(create_council):
    team = create_council(remote=True)
    team.propose("cache")
    revision = team.builder.get_state().proposals["cache"].latest_revision
    git_fields = {
        "target": "main",
        "base": revision.base,
        "head": revision.head,
        "changes": revision.changes,
    }
    entry = ProposalEntry(
        proposal="odd", subject="change", title="A", branch="*:refs/heads/*", **git_fields
    )
    team.forge_entry(entry, "skeptic")
    assert team.list_reason_codes("odd", by="reviewer") == ["window"]


def test_the_largest_proposal_can_be_narrowed_to_the_maximum_directory_count(team):
    tip, tree_entry = run_git(team.path, "rev-parse", "main"), "100644:" + "1" * 40
    changes = [Change(f"d{number:05}/f", "", tree_entry) for number in range(MAX_PATHS)]
    git_fields = {"target": "main", "base": tip, "head": tip, "changes": changes}
    team.forge_entry(
        ProposalEntry(proposal="big", subject="change", title="A", **git_fields), "builder"
    )
    paths = [change.path[:-2] for change in changes[-1000:]]
    entry = ObjectionEntry(
        proposal="big", charter=team.init_result.id, line=CHARTER_LINE, paths=paths, text="No."
    )
    assert team.owner.show(team.forge_entry(entry, "skeptic")).dispute.standing == "raised"


def test_an_amendment_must_leave_something_to_cite(team, tmp_path):
    (tmp_path / "charter.md").write_text("---\nwindow: 1h\n---\n")
    with pytest.raises(BadInput, match="no prose"):
        team.builder.amend(tmp_path / "charter.md")
