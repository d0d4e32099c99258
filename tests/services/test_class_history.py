"""`init --dry-run` and `amend --dry-run`."""

import json
import subprocess
import sys

import pytest

from council import Council
from council.errors import BadInput
from tests.support.scenario import run_git

COMMITS = [
    ("Start", "README.md", "A project.\n"),
    ("Add a table", "db/migrations/1.sql", "CREATE TABLE a (b text);\n"),
    ("Tidy up", "db/migrations/2.sql", "DROP TABLE a;\n"),
    ("Take cards", "app/shop.py", "stripe.Charge.create()\n"),
    ("Guide the agents", "AGENTS.md", "Be brief.\n"),
]


@pytest.fixture
def project(tmp_path):
    run_git(tmp_path, "init", "--quiet", "--initial-branch=main")
    for message, path, text in COMMITS:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
        run_git(tmp_path, "add", "--all")
        run_git(tmp_path, "commit", "--quiet", "--message", message)
    return tmp_path


def run_council(directory, *arguments):
    command = [sys.executable, "-m", "council", *arguments]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True).stdout


def read_all_files(*directories):
    paths = (path for directory in directories for path in directory.rglob("*"))
    return {path: path.is_file() and path.read_bytes() for path in paths}


def test_init_dry_run_lists_the_matching_commits(project):
    history = Council.init(project, dry_run=True).history
    assert (history.commit_count, history.overseer_count) == (5, 2)
    assert [(match.subject, match.classes) for match in history.commits] == [
        ("Guide the agents", ["instructions"]),
        ("Take cards", ["money"]),
        ("Tidy up", ["destructive"]),
    ]


def test_init_dry_run_suggests_paths(project):
    suggestions = Council.init(project, dry_run=True).history.suggestions
    assert [(item.class_name, item.path, item.commit_count) for item in suggestions] == [
        ("schema", "/db/migrations/", 2),
        ("money", "/app/shop.py", 1),
    ]


def test_init_dry_run_writes_nothing(project, private_home):
    before = read_all_files(project, private_home)
    output = run_council(project, "init", "--dry-run", "--seat", "builder")
    assert "2 of the last 5 commits would have needed an overseer." in output
    assert read_all_files(project, private_home) == before


def test_history_option_limits_the_commits(project):
    history = json.loads(run_council(project, "init", "--dry-run", "--history", "1", "--json"))[
        "history"
    ]
    assert (history["commit_count"], history["overseer_count"]) == (1, 0)
    assert history["commits"][0]["commit"] == run_git(project, "rev-parse", "HEAD")


def test_init_dry_run_accepts_an_empty_repository(tmp_path):
    run_git(tmp_path, "init", "--quiet")
    assert Council.init(tmp_path, dry_run=True).history.commit_count == 0


@pytest.mark.parametrize(("history", "dry_run"), [(5, False), (-1, True), (10_001, True)])
def test_invalid_history_is_refused(project, history, dry_run):
    with pytest.raises(BadInput) as error:
        Council.init(project, dry_run=dry_run, history=history)
    assert error.value.code == "bad-history"


def test_amend_dry_run_matches_the_new_charter(team, tmp_path):
    file = tmp_path / "new.md"
    file.write_text("---\nclasses: {own: {content: [a project], overseer: true}}\n---\nProse.\n")
    result = team.builder.amend(file, dry_run=True, history=10)
    assert "class own, content: none -> a project" in result.changes
    assert (result.history.commits[-1].subject, result.history.class_counts["own"]) == ("Start", 1)
    output = run_council(team.path, "amend", "--file", file, "--dry-run", "--as", "builder")
    assert "Start  (lines of README.md)" in output
