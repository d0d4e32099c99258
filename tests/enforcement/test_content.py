"""Classes that match added lines, at the gate and on the record (P4, P5, G7)."""

import pytest

from council.enforcement import content
from council.errors import Unfinished
from council.git.repository import Repo
from council.git.trees import Trees
from council.protocol.charter import read_charter
from council.protocol.model import Change
from tests.support.scenario import get_reason_codes, run_git

DROP = "DROP TABLE customers;\n"
PRIVATE_KEY = "-----BEGIN OPENSSH " + "PRIVATE KEY-----\n"
CHARGE = "stripe.Charge.create(\n    amount={},\n)\n"
FILLER = "".join(f"step_{number}()\n" for number in range(250))
POST = "We will keep your files for 30 days. See [the guide](https://example.com/v1).\n"
DRAFT = f"---\ndraft: true\n---\n{POST}"
BUCKET = 'resource "aws_s3_bucket" "uploads" {}\n'
PASSWORD = "password: " + "k7Qz9xW2pL4m\n"
OWN_CLASS = "own: {content: [eval(, grant * to  public], except: [vendor/]}"


@pytest.fixture
def trees(tmp_path):
    run_git(tmp_path, "init", "--quiet")
    return Trees(Repo(tmp_path))


def match_file(trees, path, new, old=None, settings=OWN_CLASS):
    old, new = (text.encode() if isinstance(text, str) else text for text in (old, new))
    change = Change(path, trees.write_blob(old), trees.write_blob(new))
    charter = read_charter(f"---\nclasses: {{{settings}}}\n---\nProse.")
    return list(content.ContentMatcher(trees, [change], None).match_classes(charter))


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("a.sql", DROP, ["destructive"]),
        ("a.sql", "drop\r\n  table a;", ["destructive"]),
        ("a.sql", DROP.encode("utf-16"), ["destructive"]),
        ("a.sql", b"\0\xff\n" + DROP.encode(), ["destructive"]),
        ("a.sql", "ALTER TABLE a DROP b;", ["destructive"]),
        ("a.sql", "ALTER TABLE a DROP CONSTRAINT b;", []),
        ("a.down.sql", DROP, []),
        ("a.sql", f"-- +goose Up\nSELECT 1;\n-- +goose Down\n{DROP}", []),
        ("a.sql", f"-- +goose Down\n-- +goose Up\n{DROP}", ["destructive"]),
        ("alembic/a.py", "def upgrade():\n    op.drop_table('a')\n", ["destructive"]),
        ("alembic/a.py", "def downgrade():\n\n    op.drop_table('a')\n", []),
        ("migrate/a.rb", "  dir.down do\n    a\n  end\n  remove_column :a, :b\n", ["destructive"]),
        ("scripts/reset.py", "User.objects.all().delete()\n", ["destructive"]),
        ("app/views.py", "session.delete()\n", []),
        ("README.md", DROP, []),
        ("tests/test_db.py", DROP, []),
        ("README.md", PRIVATE_KEY, ["secrets"]),
        ("a.py", CHARGE.format(1), ["money"]),
        ("a.py", "x = EVAL(y)", ["own"]),
        ("a.txt", "GRANT ALL\tTO   PUBLIC", ["own"]),
        ("a.txt", "grant all\n to public", []),
        ("a.txt", "x to public grant x", []),
        ("vendor/a.py", "eval(y)", []),
    ],
)
def test_p4_added_lines(trees, path, text, expected):
    assert match_file(trees, path, text) == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [(DROP, DROP + "SELECT 1;\n", []), (DROP, None, []), (DROP, DROP * 2, ["destructive"])],
)
def test_p4_only_new_occurrences_of_a_line_count(trees, old, new, expected):
    assert match_file(trees, "a.sql", new, old) == expected


def test_p5_line_moved_out_of_a_rollback_counts(trees):
    up, down, drop = "def upgrade():\n", "def downgrade():\n", "    op.drop_table('a')\n"
    assert match_file(trees, "alembic/a.py", up + drop + down, up + down + drop) == ["destructive"]


def test_p5_amount_beside_a_payment_call_counts(trees):
    assert match_file(trees, "a.py", CHARGE.format(900), CHARGE.format(9)) == ["money"]


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("api/createCheckoutSession.js", None, "submit(amount)"),
        ("Billing/a.rb", "a - b", "b - a"),
        ("billing.rb", "a", None),
        ("billing.rb", 'a = "9,99"', 'a = "999"'),
        ("billing.py", "if a:\n    b()\nc()", "if a:\n    b()\n    c()"),
        ("billing.py", "a = (b\n    * low\n)", "a = (b\n    * high\n)"),
        ("billing.py", "a = (b\n    // 10\n)", "a = (b\n    // 100\n)"),
        ("billing.js", "a()", "console.log(1); a(2)"),
        ("team.ts", "a()", 'if (team.plan === "free") deny()'),
        ("team.ts", 'a()\nteam.plan = "free"', 'a()\n// team.plan = "free"'),
        ("team.py", "if user.is_premium:\n    a()", "a()"),
        ("settings.py", "TRIAL_DAYS = 14", "TRIAL_DAYS = 30"),
        ("cart.go", "a()", "total += price * count"),
        ("home.html", "<b>$9/month</b>", "<b>$19/month</b>"),
        ("user.py", FILLER + CHARGE.format(9), FILLER + CHARGE.format(900)),
    ],
    ids=lambda value: str(value)[:30],
)
def test_p5_change_to_a_price_plan_or_payment_is_money(trees, path, old, new):
    assert match_file(trees, path, new, old) == ["money"]


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("billing.js", "pay('a', b);", 'pay(\n  "a",\n  b,\n)'),
        ("billing.js", "pay()", "/**\n * Pay.\n */\n// Once.\npay()"),
        ("billing.py", "pay()", "import logging\nlogger.info('a')\npay()"),
        ("git/checkout.go", "a()", "b()"),
        ("events/subscription.rs", "a(payload)", "b(payload)"),
        ("query.py", "a()", "plan = build_plan(query)"),
        ("user.py", "a()\n" + FILLER + CHARGE.format(9), "b()\n" + FILLER + CHARGE.format(9)),
    ],
    ids=lambda value: str(value)[:30],
)
def test_p5_cosmetic_or_unrelated_change_is_not_money(trees, path, old, new):
    assert match_file(trees, path, new, old) == []


@pytest.mark.parametrize(
    ("path", "old", "new", "is_match"),
    [
        ("_posts/2026-01-01-v2.md", None, POST, True),
        ("content/blog/v2/index.mdx", POST, None, True),
        ("blog/2026/01/02/a.md", POST, POST + "We are closing the hosted service.", True),
        ("blog/a.md", POST, POST.replace("30", "60"), True),
        ("blog/a.md", POST, POST.replace("will", "will not"), True),
        ("blog/a.md", POST, POST.replace("keep", "retain"), False),
        ("blog/a.md", POST, POST.replace("/v1", "/v2") + '<img src="a" width="90">', False),
        ("blog/a.md", None, DRAFT, False),
        ("blog/a.md", DRAFT, DRAFT.replace("true", "false"), True),
        ("site/a.md", None, f"---\ndate: 2026-01-01\nauthor: team\n---\n{POST}", True),
        ("docs/a.md", None, POST, False),
        ("web/terms.html", POST, POST.replace("keep", "sell"), True),
        ("app/privacy/page.tsx", f"<p>{POST}</p>", f'<p class="a">{POST}</p>', False),
        ("LICENSE", "Apache License", "Business Source License", True),
        ("LICENSE", "Apache License, 2025", "Apache License, 2026", False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_p5_public_needs_a_change_of_substance(trees, path, old, new, is_match):
    assert match_file(trees, path, new, old) == ["public"] * is_match


@pytest.mark.parametrize(
    ("path", "old", "new", "is_match"),
    [
        ("main.tf", BUCKET, None, True),
        ("main.tf", BUCKET, BUCKET.replace("{}", "{\n}"), False),
        ("main.tf", "deletion_protection = true", "deletion_protection = false", True),
        ("volume.yaml", "kind: PersistentVolumeClaim\n", None, True),
        ("schema.prisma", "  name String\n", "", True),
        ("schema.prisma", "  name String\n", "  name   String?\n", False),
        ("migrations/a.exs", None, "def change do\n  remove :name\nend", True),
        ("migrations/a.exs", None, "def down do\n  drop table(:a)\nend", False),
        ("migrations/a.py", None, "def backwards(self):\n    db.delete_table('a')", False),
        ("queries/user.sql", None, "DELETE FROM users WHERE id = ?;", False),
        ("jobs/purge.rb", "days = 90\nold.delete_all", "days = 9\nold.delete_all", True),
    ],
)
def test_p5_removal_of_stored_data_is_destructive(trees, path, old, new, is_match):
    assert match_file(trees, path, new, old) == ["destructive"] * is_match


@pytest.mark.parametrize(
    ("old", "new", "is_match"),
    [
        (PASSWORD, None, True),
        (PASSWORD, PASSWORD.replace("7", "8"), True),
        (PASSWORD, "  " + PASSWORD, False),
        ("$ANSIBLE_VAULT;1.1;AES256\n01", "$ANSIBLE_VAULT;1.1;AES256\n02", True),
        (None, "a: ENC[AES256_GCM,data:AA==]", True),
    ],
)
def test_p5_replaced_removed_or_encrypted_secret_counts(trees, old, new, is_match):
    assert match_file(trees, "config.yml", new, old) == ["secrets"] * is_match


@pytest.mark.parametrize(
    ("old_path", "new_path", "text", "expected"),
    [
        ("a.py", "b.py", CHARGE, []),
        ("tests/a.py", "a.py", CHARGE, ["money"]),
        ("blog/a.md", "news/a.md", POST, []),
        ("_drafts/a.md", "_posts/a.md", POST, ["public"]),
        ("a.sql", "b.sql", DROP, ["destructive"]),
    ],
)
def test_p5_moved_file_counts_only_if_the_move_has_an_effect(
    create_council, old_path, new_path, text, expected
):
    team = create_council(files={old_path: text})
    team.propose("move", {old_path: None, new_path: text})
    assert team.builder.gate("move").classes == ["default", *expected]


def test_p4_file_moved_out_of_an_excepted_path_counts(create_council):
    team = create_council(
        files={"mock/a.py": CHARGE}, settings="classes: {money: {except: [mock/]}}"
    )
    team.propose("move", {"mock/a.py": None, "a.py": CHARGE})
    assert team.builder.gate("move").classes == ["default", "money"]


def test_p5_new_file_counts_although_a_later_commit_moves_it(team):
    team.commit_files("move", {"a.py": CHARGE})
    team.propose("move", {"a.py": None, "b.py": CHARGE})
    assert team.builder.gate("move").classes == ["default", "money"]


def test_g7_deleting_a_file_past_a_limit_matches_no_class(trees, monkeypatch):
    monkeypatch.setattr(content, "MAX_SCANNED_LENGTH", 10)
    assert match_file(trees, "a.bin", None, "a" * 11) == []


def test_p4_content_pattern_with_many_wildcards_terminates(trees):
    settings = f"own: {{content: ['{'a*' * 90}b']}}"
    assert match_file(trees, "a.md", "b" + "a" * 200_000, settings=settings) == []


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_READ_BYTES", "MAX_SCANNED_LENGTH"])
def test_g7_file_past_a_limit_matches_each_class_that_reads_it(trees, monkeypatch, limit):
    monkeypatch.setattr(content, limit, 10)
    assert match_file(trees, "a.bin", "a" * 10) == []
    assert match_file(trees, "a.bin", "a" * 11) == ["money", "secrets", "destructive", "own"]


@pytest.mark.parametrize(("path", "is_match"), [("a.sql", True), ("a.png", False)])
def test_g7_lfs_file_is_unread_unless_it_is_media(trees, path, is_match):
    pointer = "version https://git-lfs.github.com/spec/v1\n"
    assert ("destructive" in match_file(trees, path, pointer)) == is_match


def test_g7_missing_blob_is_an_error(trees):
    matcher = content.ContentMatcher(trees, [Change("a.sql", "", "100644:" + "1" * 40)], None)
    with pytest.raises(Unfinished, match="missing"):
        matcher.match_classes(read_charter("Prose."))


def test_p5_overseer_is_told_of_a_content_match_and_clears_it(team):
    result = team.propose("tidy", {"a.sql": DROP}, title="Tidy up")
    assert "The lines of `a.sql` are in the class `destructive`." in result.notes
    assert team.list_reason_codes("tidy") == ["overseer", "window"]
    (item,) = team.owner.inbox().items
    assert item.next == f"council ratify tidy --revision {result.id[:10]} --as owner"
    assert team.builder.show("tidy").proposal.classes == ["default", "destructive"]
    team.owner.ratify("tidy")
    assert team.builder.gate("tidy").clear


def test_p5_description_keeps_its_class_after_a_revision(team):
    team.propose("tidy", title="Tidy up", description="Deleting all customer data.")
    team.commit_files("tidy", {"b.txt": "b\n"})
    team.builder.revise("tidy", description="Nothing much.")
    assert team.builder.gate("tidy").classes == ["default", "destructive"]


def test_p4_line_of_an_earlier_commit_counts(team):
    team.commit_files("tidy", {"a.txt": PRIVATE_KEY})
    team.propose("tidy", {"a.txt": "Nothing.\n"})
    assert team.builder.gate("tidy").classes == ["default", "secrets"]


def test_p4_content_match_makes_a_vote_binding(create_council):
    team = create_council(settings="classes: {own: {content: [eval(], vote: 2/3}}")
    team.propose("run", {"a.py": "eval(x)\n"})
    team.builder.convene("run", wait=False)
    assert [convene.binding for convene in team.builder.get_state().convenes.values()] == [True]


def propose_without_stating_classes(team, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(content.ContentMatcher, "match_classes", lambda *_: {})
        team.propose("tidy", {"a.sql": DROP})


def test_p4_unstated_class_is_enforced_and_can_be_recorded(team, monkeypatch):
    propose_without_stating_classes(team, monkeypatch)
    verdict = team.builder.gate("tidy")
    assert get_reason_codes(verdict) == ["overseer", "window", "unclassified"]
    assert verdict.reasons[-1].next.startswith("council classify tidy --class destructive")
    team.builder.revise("tidy")
    assert team.list_reason_codes("tidy") == ["overseer", "window"]


def test_g8_audit_finds_a_landing_with_an_unstated_class(create_council, monkeypatch):
    team = create_council(settings="window: 0s", remote=True)
    propose_without_stating_classes(team, monkeypatch)
    run_git(team.get_clone_path("builder"), "push", "origin", "tidy:main")
    assert [finding.code for finding in team.owner.audit().findings] == ["not-allowed"]


def test_g5_hook_refuses_matching_lines_in_an_ungoverned_path(create_council):
    team = create_council(settings="ungoverned: [notes/]", hook=True)
    statuses = []
    for branch, text in (("drop", DROP), ("select", "SELECT 1;\n")):
        team.commit_files(branch, {"notes/a.sql": text})
        push = run_git(
            team.get_clone_path("builder"), "push", "origin", f"{branch}:main", check=False
        )
        statuses.append((push.returncode, "no proposal" in push.stderr))
    assert statuses == [(1, True), (0, False)]


def test_p4_lines_merged_in_from_the_target_do_not_count(create_council):
    text = "".join(f"SELECT {number};\n" for number in range(20))
    team = create_council(files={"a.sql": text})
    team.propose("edit", {"a.sql": text + "SELECT 99;\n"})
    team.propose("drop", {"a.sql": DROP + text})
    team.owner.ratify("drop")
    team.builder.merge("drop")
    run_git(team.path, "switch", "edit")
    run_git(team.path, "merge", "main", "--no-edit")
    assert team.builder.gate("edit").classes == ["default"]


def test_r12_upgrade_applies_the_new_rules_only_to_open_proposals(create_council, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("council.services.init.FORMAT_VERSION", 1)
        team = create_council(settings="window: 0s")
    team.propose("landed", {"a.sql": DROP}, title="Dropped the users table")
    team.builder.merge("landed")
    team.propose("open", {"lib/payments/a.py": "a\n"})
    assert team.builder.gate("open").clear
    team.owner.upgrade()
    assert team.list_reason_codes("open") == ["overseer"]
    assert team.builder.show("landed").proposal.classes == ["default"]
    assert team.owner.audit().findings == []
    assert team.owner.verify(full=True).findings == []
