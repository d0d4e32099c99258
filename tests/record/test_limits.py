"""Ten times each stated limit, under a cap on memory and processor time."""

import resource
import sys

import pytest
from pygit2.enums import ObjectType

from council import BadInput
from council.crypto import public_keys, signatures
from council.git import commits, trees
from council.protocol import entry_codec, front_matter
from council.protocol.charter import read_charter
from council.protocol.entry import MAX_TEXT_LENGTH
from council.protocol.kinds.genesis import MAX_MEMBERS, Founder, GenesisEntry
from council.protocol.kinds.proposals import MAX_PATHS, ProposalEntry
from council.protocol.model import Change
from council.protocol.record_paths import get_entry_path
from council.services.write import write_entry
from tests.support.record import list_findings, run_in_child, write_dangling_commit
from tests.support.scenario import get_reason_codes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")


def run_with_limits(team, function):
    """Assert that `function` passes within 30 CPU seconds and 600 MB of additional memory."""

    def run_limited():
        with open("/proc/self/statm") as status:  # noqa: PTH123
            size = int(status.read().split()[0]) * resource.getpagesize() + 600 * 2**20
        resource.setrlimit(resource.RLIMIT_AS, (size, size))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
        function()

    team.close_councils()
    assert run_in_child(run_limited) == 0


def test_input_that_is_too_large_is_refused(team):
    large_file, key = team.root / "big.md", team.root / "big.pub"
    large_file.write_bytes(b"word " * 2 * front_matter.MAX_FILE_BYTES)
    key.write_bytes(b"ssh-ed25519 " + b"A" * 10 * public_keys.MAX_KEY_LENGTH)

    def build_proposal(_):
        new = "100644:" + "1" * 40
        changes = [Change(f"{number:07}", "", new) for number in range(10 * MAX_PATHS)]
        return ProposalEntry(proposal="big", subject="change", title="Big", changes=changes)

    def build_genesis(_):
        members = [Founder(f"m{number}", "seat", ["k"]) for number in range(10 * MAX_MEMBERS)]
        return GenesisEntry(text="# Rules", format=1, branch="main", members=members)

    def check_behaviour():
        builder = team.builder
        for operation in (
            lambda: builder.observe("word " * 2 * MAX_TEXT_LENGTH),
            lambda: builder.observe("A talk.", conversation=large_file),
            lambda: builder.propose(large_file),
            lambda: builder.distill(to="builder", file=large_file),
            lambda: builder.key_add(key),
            lambda: builder.disagree("t" * 3000, type="value", position="P", concern="C"),
            lambda: builder.disagree("T", type="value", position="P", concern="c" * 100_000),
            lambda: write_entry(builder, build_proposal),
            lambda: write_entry(builder, build_genesis),
            lambda: read_charter(f"---\ntags: {'[' * 10 * front_matter.MAX_NESTING}\n---\n"),
            lambda: read_charter(
                f"---\ntitle: {'x' * 10 * front_matter.MAX_FRONT_MATTER_LENGTH}\n---\n"
            ),
            lambda: read_charter("---\ntags: &a [*a, *a]\n---\n"),
        ):
            with pytest.raises(BadInput) as raised:
                operation()
            assert len(str(raised.value)) < 500
        assert builder.verify().entries == 1

    run_with_limits(team, check_behaviour)


def build_nested_tree(tree_store, depth, width):
    """Return a small tree that expands to `width ** depth` files."""
    version = tree_store.write_blob(b".")
    for _ in range(depth):
        version = "40000:" + tree_store.update_tree(
            None, {f"d{number}": version for number in range(width)}
        )
    return version


def test_a_commit_that_is_too_large_is_a_breach_and_can_be_repaired(team):
    repo, tree_store, tip = team.builder.repo, team.builder.record.trees, team.init_result.commit
    valid_id = repo.get_tree_id(tip)
    huge = tree_store.write_blob(b"---\n" + b"a: 1\n" * 2 * entry_codec.MAX_ENTRY_BYTES)
    for change in (
        {get_entry_path(1, "0" * 64, "observation"): huge},
        {"deep": build_nested_tree(tree_store, 10 * trees.MAX_DEPTH, 1)},
        {"wide": build_nested_tree(tree_store, 30, 10)},
    ):
        tip = write_dangling_commit(
            team, [tip], tree_store.update_tree(valid_id, change), signed=True
        )
    for padding in (
        b"\n A" * 4 * signatures.MAX_SIGNATURE_BYTES,
        b"\n " * 5 * commits.MAX_COMMIT_BYTES,
    ):
        raw = repo.read_object(write_dangling_commit(team, [tip], valid_id, signed=True))
        tip = repo.write_object(
            ObjectType.COMMIT, raw.replace(b"SIGNATURE-----", b"SIGNATURE-----" + padding, 1)
        )
    team.set_branch("council", tip)

    def check_behaviour():
        finding_codes = [code for code, _ in list_findings(team.owner)]
        assert finding_codes == ["too-large", "bad-tree", "no-entry", "unsigned", "unsigned"]
        team.owner.repair(reason="Too large.")
        assert list_findings(team.owner, full=True) == []

    run_with_limits(team, check_behaviour)


def test_an_exponentially_large_tree_stops_neither_the_views_nor_the_gate(team):
    repo, tree_store = team.builder.repo, team.builder.record.trees
    bomb, valid_id = build_nested_tree(tree_store, 30, 10), team.builder.observe("Tidy.").commit
    tree = tree_store.update_tree(repo.get_tree_id(valid_id), {"state/bomb": bomb})
    team.set_branch(
        "council", write_dangling_commit(team, [team.init_result.commit], tree, signed=True)
    )
    team.builder.record.adopt_head(None)
    main = repo.get_tip("main")
    head = write_dangling_commit(
        team, [main], tree_store.update_tree(repo.get_tree_id(main), {"bomb": bomb})
    )

    def check_behaviour():
        team.reviewer.observe("Anything.")
        assert list_findings(team.owner) == []
        assert get_reason_codes(team.owner.gate(head=head)) == ["bad-tree"]

    run_with_limits(team, check_behaviour)


def test_repairs_that_abandon_one_another_do_not_multiply_the_work(team):
    def check_behaviour():
        for number in range(12):
            tip = team.owner.observe(f"Round {number}.").commit
            team.set_branch(
                "council", write_dangling_commit(team, team.owner.repo.get_parents(tip))
            )
            team.owner.repair(reason="Rewritten.")
            team.set_branch(
                "council",
                write_dangling_commit(
                    team, [team.init_result.commit, team.owner.record.replayed.head]
                ),
            )
            team.owner.repair(reason="Merged.")
        assert list_findings(team.owner, full=True) == []

    run_with_limits(team, check_behaviour)
