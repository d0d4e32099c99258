"""A publish renders only what is new, and is judged as if every page had been rendered (G3)."""

import pytest
from msgspec.structs import replace

from council.enforcement import publish
from council.protocol.entry_codec import compute_digest
from council.protocol.kinds.distillations import ConsultationEntry
from council.record import commit_parser, mirror_checkpoint, verification
from council.services.send import send_entries
from council.services.transaction import Transaction
from council.views import mirror, pages, paths
from tests.support.call_counter import record_calls
from tests.support.every_kind import create_every_kind_scenario
from tests.support.record_builder import RecordBuilder
from tests.support.scenario import get_reason_codes, run_git

CLOSED_PAGE = "state/proposals/closed.md"


@pytest.fixture
def published(team):
    """A council that has published the page of one closed proposal."""
    team.propose("closed")
    team.builder.withdraw("closed")
    team.builder.publish()
    return team


def list_rendered_paths(monkeypatch, operation):
    calls = record_calls(monkeypatch, pages, "render_view")
    operation()
    return [path for _, path, *record_prefix in calls if record_prefix]


def assert_mirror_is_exact(team):
    record = team.builder.record
    tree = record.repo.get_tree_id(record.repo.get_tip("main"))
    assert publish.compute_pending_changes(record.trees, record.refresh_branch(), tree) == {}


def test_g3_a_publish_does_not_render_an_unchanged_page(published, monkeypatch):
    published.propose("new")
    rendered_paths = list_rendered_paths(monkeypatch, published.open_council("builder").publish)
    assert "state/proposals/new.md" in rendered_paths
    assert CLOSED_PAGE not in rendered_paths
    assert_mirror_is_exact(published)


def test_g3_the_checkpointed_mirror_equals_a_full_one_after_each_kind_of_entry(tmp_path):
    team = create_every_kind_scenario(tmp_path)
    record = team.builder.record
    trees, replayed, tree = record.trees, record.refresh_branch(), None
    validator = publish.PublishValidator(trees, replayed, use_cache=True)
    past = verification.ReplayedBranch()
    for log_entry in replayed.state.iter_log_entries(0):
        verification.extend_branch(trees, past, [log_entry.commit])
        changes = publish.compute_pending_changes(trees, past, tree, True, use_cache=True)
        assert changes == publish.compute_pending_changes(trees, past, tree), log_entry.header.kind
        tree = trees.update_tree(tree, changes)
        assert validator.find_violation(None, tree, []) == ""
        assert mirror_checkpoint.load_checkpoint(record.repo).head == log_entry.commit
    team.close_councils()


@pytest.mark.parametrize(
    "files",
    [
        {CLOSED_PAGE: "Forged.\n"},
        {CLOSED_PAGE: None},
        {"state/proposals/absent.md": "Forged.\n"},
        {"State/Proposals/closed.md": "Forged.\n"},
    ],
    ids=["edited", "deleted", "added", "other case"],
)
def test_g3_a_publish_must_repair_a_page_that_bypassed_the_gate(published, files):
    team = published
    team.builder.observe("Later.")
    record = team.builder.record
    tree = record.repo.get_tree_id(record.repo.get_tip("main"))
    changes = publish.compute_pending_changes(record.trees, record.refresh_branch(), tree, True)
    team.set_branch("main", team.commit_files("bypass", files))
    contents = {path: record.repo.read_object(version[-40:]) for path, version in changes.items()}
    verdict = team.builder.gate(head=team.commit_files("partial", contents))
    assert get_reason_codes(verdict) == ["owned-path"]
    assert next(iter(files)) in verdict.reasons[0].message
    team.builder.publish()
    assert_mirror_is_exact(team)


def test_g3_a_publish_removes_an_unchanged_file_that_a_later_entry_made_owned(team):
    transcript = b"# Advice\n"
    entry = ConsultationEntry(
        text="Keep it?", panel="default", transcript="index", digest=compute_digest(transcript)
    )
    builder = team.builder
    signer = team.load_member_signer("builder")
    transaction = Transaction(
        builder.get_state().create_fork(), "builder", signer, builder.now(), None, None
    )
    transaction.add_entry(entry, transcript)
    path = transaction.log_entries[0].transcript_path.capitalize()
    team.set_branch("main", team.commit_files("bypass", {path: "Forged.\n"}))
    team.builder.publish()
    assert path in run_git(team.path, "ls-tree", "-r", "--name-only", "main")
    send_entries(team.builder, transaction.pending_entries)
    team.builder.publish()
    assert path not in run_git(team.path, "ls-tree", "-r", "--name-only", "main")


@pytest.mark.parametrize("fault", ["damaged", "other release", "missing tree", "other head"])
def test_g3_an_unusable_checkpoint_causes_a_full_rendering(published, monkeypatch, fault):
    repo = published.builder.repo
    checkpoint = mirror_checkpoint.load_checkpoint(repo)
    if fault == "damaged":
        path = repo.private_directory / "mirror-checkpoint"
        path.write_bytes(path.read_bytes().replace(b"roster", b"rooter"))
    elif fault == "other release":
        monkeypatch.setattr(mirror_checkpoint, "compute_code_checksum", lambda: 1)
    else:
        fields = {"tree": "a" * 40} if fault == "missing tree" else {"head": repo.get_tip("main")}
        mirror_checkpoint.save_checkpoint(repo, replace(checkpoint, **fields))
    assert CLOSED_PAGE in list_rendered_paths(monkeypatch, published.builder.publish)


def test_g3_a_later_publish_leaves_an_older_list_page_alone():
    builder, path = RecordBuilder(), paths.get_older_path("disputes", 0)
    for _ in range(paths.PAGE_SIZE + 1):
        builder.add_disagreement()
    before = mirror.render_mirror(builder.state, "e" * 40)[path]
    builder.write_entry("builder", "observation", "Later.")
    assert mirror.render_mirror(builder.state, "f" * 40)[path] == before
    assert b"as of [the last publish](../../../state/record.md)" in before


def test_g8_the_audit_of_publishes_repeats_no_rendering_or_signature_check(published, monkeypatch):
    for text in ("One.", "Two."):
        published.builder.observe(text)
        published.builder.publish()
    published.builder.observe("Three.")
    parse_calls = record_calls(monkeypatch, commit_parser, "parse_commit")
    assert list_rendered_paths(monkeypatch, published.builder.audit).count(CLOSED_PAGE) == 1
    assert len(parse_calls) == 0
    assert published.builder.audit().clean
