"""`MergeFilter` never rules out a change whose merge gives the candidate (G2)."""

import random

import pygit2

from council.enforcement.merge_filter import MergeFilter
from council.git import diff
from council.git.repository import Repo
from council.git.trees import Trees
from council.protocol.model import Change


def test_g2_no_clean_merge_is_ruled_out(tmp_path):
    pygit2.init_repository(tmp_path)
    trees, generator, merge_count = Trees(Repo(tmp_path)), random.Random(1), 0
    choices = [b"%d%s" % (n, end) for n in range(12) for end in (b"\n", b"\n", b"\r\n", b"\r", b"")]

    def write_edited(lines):
        start = generator.randrange(len(lines) + 1)
        added = generator.choices(choices, k=generator.randrange(3))
        return trees.write_blob(
            b"".join(lines[:start] + added + lines[start + generator.randrange(3) :])
        )

    for _ in range(200):
        lines = generator.choices(choices, k=16)
        changes = [Change("file", trees.write_blob(b"".join(lines)), write_edited(lines))]
        tree = trees.update_tree(None, {"file": write_edited(lines)})
        if net_changes := diff.apply_changes(trees, changes, tree):
            merge_count += 1
            assert not MergeFilter(trees.repo).is_ruled_out(changes, net_changes)
    assert merge_count > 50
