"""Each part of a commit, its tree, its entry, its signature and its views, changed in turn."""

import re

import pytest
from pygit2.enums import ObjectType

from council import Council
from council.git import commits
from council.protocol.entry_codec import compute_digest
from council.protocol.record_paths import get_entry_path
from council.record import verification
from council.views import pages
from tests.support.record import list_findings, write_dangling_commit

COMMIT_EDITS = {
    "author": (rb"author builder", b"author skeptic"),
    "committer": (rb"committer builder", b"committer skeptic"),
    "date": (rb"> \d", b"> 0"),
    "zone": (rb"\+0000", b"+0100"),
    "message": (rb"Observation", b"Withdrawal"),
    "trailer": (rb"\Z", b"More.\n"),
    "header": (rb"gpgsig ", b"extra yes\ngpgsig "),
    "header after the signature": (rb"-----\n\nObs", b"-----\nextra yes\n\nObs"),
    "no signature": (rb"(?s)gpgsig .*-----\n", b""),
    "two signatures": (rb"(?s)gpgsig .*-----\n", rb"\g<0>\g<0>"),
    "short signature": (rb"\n [\w+/]{60,}\n", b"\n"),
    "signature's bytes": (rb"(?s)(.*\n [\w+/]{40})[\w+/]{8}", rb"\1AAAAAAAA"),
    "parent in capitals": (rb"(?<=parent )\w+", lambda match: match[0].upper()),
    "second parent": (rb"parent .*\n", rb"\g<0>\g<0>"),
}


def get_only_breach(team, commit):
    """Return the code and the signer of the only breach that a full replay finds."""
    state = verification.replay_all(team.owner.record.trees, commit).state
    assert list(state.breaches) == [commit]
    assert state.get_series_length("log") == 2
    assert state.log[team.earlier.id].commit == team.earlier.commit
    return state.breaches[commit].code, state.breaches[commit].signer


def write_observations(team):
    """Write two observations, and return the log entry of the last, which has a transcript."""
    team.earlier = team.skeptic.observe("Earlier.")
    (team.root / "talk.md").write_text("We spoke.\n")
    entry_id = team.builder.observe("The last.", conversation=team.root / "talk.md").id
    return team.builder.get_state().log[entry_id]


@pytest.mark.parametrize("openpgp", [False, True])
def test_a_change_to_any_part_of_a_commit_invalidates_its_signature(create_council, openpgp):
    Council.key_new("builder", openpgp=openpgp)
    team = create_council()
    repo, raw = team.owner.repo, team.owner.repo.read_object(write_observations(team).commit)
    assert (b"BEGIN PGP" in raw) == openpgp
    tree = (rb"tree \w+", b"tree " + repo.get_tree_id(team.earlier.commit).encode())
    for part, change in (COMMIT_EDITS | {"tree": tree}).items():
        changed = re.sub(*change, raw, count=1)
        assert changed != raw, part
        assert get_only_breach(team, repo.write_object(ObjectType.COMMIT, changed)) == (
            "unsigned",
            "",
        ), part


def test_a_signed_change_to_any_part_of_a_tree_or_entry_is_a_breach(team):
    last = write_observations(team)
    repo, trees, file = team.owner.repo, team.owner.record.trees, last.content.encode()
    tree, other_version = repo.get_tree_id(last.commit), trees.write_blob(b"Other.\n")
    own_path = get_entry_path(2, last.header.id, "observation")
    earlier_path = get_entry_path(1, team.earlier.id, "observation")
    blob = trees.get_version(tree, own_path)[7:]

    def edit_entry(old, new):
        assert old in file
        changed = file.replace(old, new, 1)
        return {
            own_path: "",
            get_entry_path(2, compute_digest(changed), "observation"): trees.write_blob(changed),
        }

    for part, (code, changes) in {
        "charter edited": ("stray-change", {"charter.md": other_version}),
        "charter removed": ("stray-change", {"charter.md": ""}),
        "workflow edited": (
            "stray-change",
            {".github/workflows/council-signal.yml": other_version},
        ),
        "file added": ("stray-change", {"new.txt": other_version}),
        "submodule added": ("stray-change", {"sub": f"160000:{last.commit}"}),
        "transcript edited": ("stray-change", {last.transcript_path: other_version}),
        "transcript dropped": ("missing-file", {last.transcript_path: ""}),
        "earlier entry edited": ("stray-change", {earlier_path: other_version}),
        "earlier entry dropped": ("stray-change", {earlier_path: ""}),
        "earlier entry's mode": (
            "stray-change",
            {earlier_path: f"100755:{trees.get_version(tree, earlier_path)[7:]}"},
        ),
        "entry dropped": ("no-entry", {own_path: ""}),
        "entry doubled": ("no-entry", {own_path + ".md": f"100644:{blob}"}),
        "entry executable": ("no-entry", {own_path: f"100755:{blob}"}),
        "entry a link": ("no-entry", {own_path: f"120000:{blob}"}),
        "entry elsewhere": (
            "stray-change",
            {own_path: "", own_path.replace("/00/", "/01/"): f"100644:{blob}"},
        ),
        "body under the old id": (
            "stray-change",
            {own_path: trees.write_blob(file.replace(b"last", b"end"))},
        ),
        "empty directory": ("bad-tree", {"empty": f"40000:{trees.update_tree(None, {})}"}),
        "git's own directory": ("bad-tree", {".GIT/config": other_version}),
        "author": ("wrong-key", edit_entry(b'"builder"', b'"skeptic"')),
        "council": ("other-council", edit_entry(team.init_result.id.encode(), b"0" * 64)),
        "kind": ("malformed", edit_entry(b'"observation"', b'"decree"')),
        "unknown kind": ("malformed", edit_entry(b'"observation"', b'"wish"')),
        "date": ("malformed", edit_entry(b'Z"', b'+01:00"')),
        "nonce": ("malformed", edit_entry(b'nonce: "', b'nonce: "z')),
        "unknown field": ("malformed", edit_entry(b"nonce:", b"extra: 1\nnonce:")),
        "line ends": ("malformed", edit_entry(b"\n", b"\r\n")),
        "no body": ("empty", edit_entry(b"\nThe last.\n", b"")),
    }.items():
        commit = write_dangling_commit(
            team, [team.earlier.commit], trees.update_tree(tree, changes), signed=True
        )
        assert get_only_breach(team, commit) == (code, "builder"), part


def test_a_signed_merge_commit_is_a_breach(team):
    tree = team.owner.repo.get_tree_id(write_observations(team).commit)
    merge = write_dangling_commit(
        team, [team.earlier.commit, team.init_result.commit], tree, signed=True
    )
    assert get_only_breach(team, merge) == ("merge-commit", "builder")


def test_a_commit_signed_by_an_unrecorded_key_is_a_breach(team):
    repo = team.owner.repo
    tree = repo.get_tree_id(write_observations(team).commit)
    stranger = team.owner.key_new("stranger")
    assert stranger.fingerprint not in team.owner.get_state().roster.keys
    timestamp, author = team.get_current_time(), commits.format_identity("builder")
    commit = commits.write_commit(
        repo,
        tree,
        [team.earlier.commit],
        author,
        timestamp,
        "",
        team.load_member_signer("stranger"),
    )
    assert get_only_breach(team, commit) == ("wrong-key", "")


def test_each_view_however_it_is_changed_is_named_and_restored(team):
    team.propose("one")
    team.object("one")
    team.builder.convene("one", wait=False)
    trees = team.builder.record.trees
    other_version, empty = trees.write_blob(b"Other.\n"), f"40000:{trees.update_tree(None, {})}"
    changes = [{path: other_version} for path in pages.iter_view_paths(team.owner.get_state())]
    changes += [
        {"state/roster.md": ""},
        {"state/roster.md": f"120000:{other_version[7:]}"},
        {"state/roster.md/inner": other_version},
        {"README.md/inner": other_version},
        {"state/proposals": other_version},
        {"state/proposals/two.md": other_version},
        {"conversations/convenes/two.md": other_version},
        {"state/empty": empty, "state/\\xff": other_version},
    ]
    for change in changes:
        valid_commit = team.builder.observe("Tidy.").commit
        tree = trees.update_tree(trees.repo.get_tree_id(valid_commit), change)
        team.set_branch(
            "council",
            write_dangling_commit(team, trees.repo.get_parents(valid_commit), tree, signed=True),
        )
        team.builder.record.adopt_head(None)
        assert set(list_findings(team.owner)) == {("altered-view", "builder")}, change
        team.reviewer.observe("Anything.")
        assert list_findings(team.owner, full=True) == [], change
