"""No bytes that a member can sign or push may crash a reader, since they stay on the record."""

import json
import os
import random
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import msgpack
from pygit2.enums import ObjectType

from council import CouncilError
from council.git import commits
from council.git.trees import BadTreeError, Trees
from council.protocol import citations, entry_codec, replay
from council.protocol.charter import CLASS_SETTINGS, SETTINGS, read_charter
from council.protocol.state import State
from council.queries import inbox
from council.record import commit_writer, verification
from council.services import scaffold
from council.views import mirror, pages
from tests.support import every_kind
from tests.support.record import fetch_head
from tests.support.scenario import run_git

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1"))
SPLICES = [b"\n", b"\0", b"\xff", b'"', b"---\n", b": ", b"[" * 2000, b"9" * 30, b"\\ud800", b" "]
EDGE_VALUES = [
    None,
    True,
    -1,
    0,
    7,
    2**31,
    10**30,
    0.5,
    1e308,
    "",
    " ",
    "x",
    "#council",
    "../x",
    "\0",
]
EDGE_VALUES += [
    "0" * 40,
    "f" * 64,
    "0001-01-01T00:00:00+23:00",
    "8999-12-31T23:59:59Z",
    [],
    [""],
    {},
]


def iter_mutations(data, count):
    rng = random.Random(len(data))
    for _ in range(count * ROUNDS):
        start = rng.randrange(len(data))
        stop, other = start + rng.choice([0, 1, 1, 8, 60]), rng.randrange(len(data))
        splice = rng.choice([*SPLICES, b"", rng.randbytes(1), data[other : other + 40]])
        if (mutated := data[:start] + splice + data[stop:]) != data:
            yield mutated


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    root = tmp_path_factory.mktemp("every-kind")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COUNCIL_HOME", str(root / "home"))
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        team = every_kind.create_every_kind_scenario(root)
    state = verification.replay_all(team.owner.record.trees, fetch_head(team.owner)).state
    team.close_councils()
    return [state.log[entry_id] for entry_id in state.iter_newest("log")][::-1]


def test_a_changed_entry_is_refused_or_round_trips(history):
    assert {log_entry.header.kind for log_entry in history} == set(entry_codec.KINDS)
    for log_entry in history:
        for file in iter_mutations(log_entry.content.encode(), 100):
            with suppress(CouncilError):
                assert entry_codec.encode_entry(entry_codec.decode_entry(file)) == file


def iter_variations(value, known_values, rng):
    """Yield copies of `value` with one part, at any depth, replaced."""
    yield from [*EDGE_VALUES, *rng.sample(known_values, min(len(known_values), 12 * ROUNDS))]
    if isinstance(value, dict):
        for key, child in value.items():
            yield from (value | {key: item} for item in iter_variations(child, known_values, rng))
    elif isinstance(value, list) and value:
        yield value + value
        yield from ([item, *value[1:]] for item in iter_variations(value[0], known_values, rng))


def test_any_value_in_any_field_can_be_replayed_cached_and_rendered(history):
    state, rng, admitted_count = State(), random.Random(1), 0
    known_values = [
        item for log_entry in history for item in (log_entry.header.id, log_entry.thread)
    ]
    known_values += ["owner", "builder", "auditor"]
    for log_entry in history:
        entry, key = replay.decode_log_entry(log_entry), log_entry.header.fingerprint
        field_lines, _, body = log_entry.content[4:].partition("\n---\n")
        fields = {
            name: json.loads(text)
            for name, _, text in (row.partition(": ") for row in field_lines.split("\n"))
        }
        for field in set(entry.__struct_fields__) - {"text", "council", "nonce"}:
            for value in iter_variations(fields.get(field), known_values, rng):
                changed = fields | {field: value}
                order = (name for name in ("kind", *entry.__struct_fields__) if name in changed)
                lines = (
                    f"{name}: {json.dumps(changed[name], separators=(',', ':'))}\n"
                    for name in order
                )
                admitted_count += try_replay(
                    state.create_fork(), f"---\n{''.join(lines)}---\n{body}".encode(), key
                )
        replay.append_entry(
            state, replay.evaluate_entry(state, entry, log_entry.content.encode(), key)
        )
    assert admitted_count > 500


def try_replay(state, file, key):
    try:
        judgement = replay.evaluate_entry(state, entry_codec.decode_entry(file), file, key)
    except CouncilError:
        return False
    log_entry = replay.append_entry(state, judgement)
    for table in state.tables.values():
        for name in table.changed_keys:
            assert state.create_fork().tables[table.name].get(name) is not None
    for path in commit_writer.list_affected_views(state, [log_entry]):
        pages.render_view(state, path)
    inbox.list_items(state, state.roster.list_names("seat")[0], log_entry.header.at)
    return True


@pytest.mark.parametrize("openpgp", [False, True])
def test_a_changed_commit_has_no_signer_unless_only_its_armour_changed(create_council, openpgp):
    team = create_council(openpgp=openpgp)
    commit = team.owner.observe("Signed.").commit
    raw, certificates = (
        team.owner.repo.read_object(commit),
        verification.get_certificates(team.owner.get_state()),
    )
    assert (
        commits.verify_signature(raw, certificates) == team.load_member_signer("owner").fingerprint
    )
    headers, message = raw[: raw.index(b"gpgsig ")], raw[raw.rindex(b"-----\n") + 6 :]
    for mutated in iter_mutations(raw, 1500):
        with suppress(UnicodeError):  # Git refuses to store a commit whose parent is no id.
            commits.parse_parents(mutated)
        if commits.verify_signature(mutated, certificates):
            assert mutated.startswith(headers + b"gpgsig ")
            assert mutated.endswith(b"\n" + message)


def test_a_changed_tree_is_refused_or_read_as_git_reads_it(team):
    repo, parsed_count = team.owner.repo, 0
    files = dict.fromkeys([f"file-{number}" for number in range(15)], Trees(repo).write_blob(b"."))
    tree = Trees(repo).update_tree(None, files | {"folder/inner": files["file-0"]})
    data = repo.read_object(tree)
    modes = [data.replace(b"40000 ", mode) for mode in (b"40755 ", b"040001 ", b"140000 ")]
    for mutated in [*modes, *iter_mutations(data, 300)]:
        other = repo.write_object(ObjectType.TREE, mutated)
        try:
            rows = Trees(repo).get_rows(other)
        except BadTreeError:
            continue
        parsed_count += 1
        parsed_rows = [(row[1], row[2].hex(), row[0].endswith(b"40000 ")) for row in rows.values()]
        assert parsed_rows == [
            (row.raw_name, str(row.id), row.type_str == "tree") for row in repo.git[other]
        ]
    assert parsed_count > 20


def test_a_changed_anchor_is_refused_or_returns_ids_that_it_contains(team):
    anchor = (team.path / "state" / "record.md").read_bytes()
    assert mirror.read_anchor(anchor) == (team.init_result.id, team.init_result.commit)
    for mutated in iter_mutations(anchor, 2000):
        anchor_ids = mirror.read_anchor(mutated)
        assert not anchor_ids or all(f"`{item}`".encode() in mutated for item in anchor_ids)


def test_an_anchor_that_names_an_object_outside_the_record_is_not_accepted(team):
    replayed, trees = team.owner.record.refresh_branch(), team.owner.record.trees
    for name in ("main", "main^{tree}", "main:charter.md"):
        assert (
            verification.get_entry_count_at(trees, replayed, run_git(team.path, "rev-parse", name))
            is None
        )


def check_charter(charter):
    try:
        parsed = read_charter(charter)
    except CouncilError as error:
        assert error.message
        assert error.next != error.default_next
    else:
        assert msgpack.decode(msgpack.encode(parsed), type=type(parsed)) == parsed
        citations.list_charter_lines(charter)
        scaffold.apply_charter_settings(charter, {"window": "1h"})


def test_a_changed_charter_is_read_or_refused_with_advice():
    charter = f"---\n{every_kind.SETTINGS}\nungoverned: [docs/, '*.txt']\n---\n# Rules\n".encode()
    for mutated in iter_mutations(charter, 400):
        check_charter(mutated.decode(errors="replace"))


WORDS = st.sampled_from([*SETTINGS, *CLASS_SETTINGS, "default", "2/3", "1h", "yes", "[", "**", "!"])
VALUES = st.recursive(
    WORDS | st.text(max_size=8),
    lambda child: st.lists(child, max_size=3) | st.dictionaries(WORDS, child, max_size=3),
)


@settings(max_examples=150 * ROUNDS, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(SETTINGS), VALUES)
def test_any_value_of_a_setting_is_read_or_refused_with_advice(name, value):
    check_charter(f"---\n{name}: {json.dumps(value)}\n---\n# Rules\n")
