"""The audit of a landing does not repeat work for the history before it (G8)."""

from msgspec import msgpack

from council.enforcement.evaluator import Evaluator
from council.git import diff
from council.protocol import replay
from council.protocol.entry import COUNCIL_THREAD
from council.protocol.state import State
from tests.support.call_counter import record_calls
from tests.support.every_kind import create_every_kind_scenario

LINES = [f"Line {number}.\n" for number in range(30)]


def land_proposal(team, slug, files=None):
    team.propose(slug, files)
    team.owner.ratify(slug)
    team.builder.merge(slug)


def edit_line(index, text, lines=LINES):
    return [*lines[:index], f"{text}\n", *lines[index + 1 :]]


def encode_rows(state):
    """Return every row but those of the series, since a past state does not number its log."""
    return {
        (name, key): msgpack.encode(table[key], order="deterministic")
        for name, table in state.tables.items()
        if name not in ("count", "series")
        for key in list(table.iter_keys(""))
    }


def test_g8_the_audit_replays_the_councils_own_entries_once_for_all_landings(team, monkeypatch):
    rotation_id = team.reviewer.key_rotate().id
    for slug in ("first", "second", "third"):
        land_proposal(team, slug)
    calls = record_calls(monkeypatch, replay, "decode_log_entry")
    assert team.builder.audit().landings == 3
    assert [log_entry.header.id for (log_entry,) in calls].count(rotation_id) == 1


def test_g8_a_past_state_that_shares_a_prefix_equals_one_replayed_from_genesis(tmp_path):
    team = create_every_kind_scenario(tmp_path)
    state = team.builder.get_state()
    replayer, shared_threads = (
        replay.PrefixReplayer(state),
        {COUNCIL_THREAD, *state.get_index("motions")},
    )
    for proposal in state.proposals.values():
        threads = {proposal.slug, *proposal.after, *state.distillations.iter_keys("")}
        for entry_count in (
            state.get_series_length("log"),
            proposal.latest_revision.header.position,
        ):
            expected = State()
            for log_entry in state.iter_log_entries(0, entry_count):
                if log_entry.thread in threads | shared_threads:
                    replay.copy_log_entry(expected, log_entry)
            assert encode_rows(replayer.replay_prefix(entry_count, threads)) == encode_rows(
                expected
            )
    team.close_councils()


def test_g8_the_audit_skips_a_proposal_that_lacks_one_of_the_landed_paths(team, monkeypatch):
    team.propose("partial", {"a.txt": "Other.\n"})
    land_proposal(team, "both", {"a.txt": "A.\n", "b.txt": "B.\n"})
    calls = record_calls(monkeypatch, Evaluator, "matches_revision")
    assert team.builder.audit().clean
    assert {revision.branch for _, revision, *_ in calls} == {"both"}


def test_g8_the_audit_merges_only_a_revision_whose_lines_landed(create_council, monkeypatch):
    team = create_council(files={"file.txt": "".join(LINES)})
    team.propose("abandoned", {"file.txt": "".join(edit_line(15, "Abandoned."))})
    team.propose("rebased", {"file.txt": "".join(edit_line(29, "Last."))})
    land_proposal(team, "first", {"file.txt": "".join(edit_line(0, "First."))})
    team.owner.ratify("rebased")
    team.builder.merge("rebased", squash=True)
    abandoned = team.builder.get_state().proposals["abandoned"].latest_revision
    calls = record_calls(monkeypatch, diff, "apply_changes")
    result = team.builder.audit()
    assert (result.clean, result.landings) == (True, 2)
    merged_versions = {
        change.new
        for trees, changes, tree in calls
        for change in changes
        if trees.get_version(tree, change.path) != change.old
    }
    assert merged_versions
    assert abandoned.changes[0].new not in merged_versions
