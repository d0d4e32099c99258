"""A damaged git object, or an answer that the record refuses, is never silence (S2, S3)."""

import pytest

from council.git.trees import hash_blob
from council.review import dissent
from tests.support.reviews import OBJECT, RATIFY, list_entries, run_seat

TOKEN = "ghp_" + "a1" * 18
CONTENT = "size = 10\n"


@pytest.fixture
def team(create_council):
    team = create_council(settings="window: 0s", files={"old.py": "print(size)\n"})
    team.propose("cache", {"size.py": CONTENT})
    return team


def damage_blob(team, content, kept_length=-6):
    """Cut the loose object for `content` to `kept_length` bytes, and return a function to undo."""
    blob_id = hash_blob(content.encode())[-40:]
    path = team.path / ".git/objects" / blob_id[:2] / blob_id[2:]
    original = path.read_bytes()
    path.chmod(0o644)
    path.write_bytes(original[:kept_length])
    return lambda: path.write_bytes(original)


@pytest.mark.parametrize("kept_length", [0, -6], ids=["empty", "truncated"])
def test_s2_a_damaged_blob_of_the_change_fails_the_review_until_it_is_repaired(team, kept_length):
    restore_blob = damage_blob(team, CONTENT, kept_length)
    (result,), prompts = run_seat(team, "reviewer", RATIFY)
    assert (result.failed, prompts) == (True, [])
    assert "could not be read from git" in result.summary
    restore_blob()
    assert team.list_reason_codes("cache") == ["unreviewed"]
    run_seat(team, "reviewer", RATIFY)
    assert team.list_reason_codes("cache") == []


def test_s5_a_damaged_blob_outside_the_change_is_skipped_and_named(team):
    damage_blob(team, "print(size)\n")
    lookup = RATIFY | {"verdict": "inspect", "read": ["old.py"], "search": ["size"]}
    (result,), (_, prompt) = run_seat(team, "reviewer", lookup, RATIFY)
    assert result.summary == "ratified"
    assert "damaged: old.py" in prompt and "old.py\nNot shown: it could not be read" in prompt


def test_s6_a_damaged_blob_of_an_earlier_revision_loses_only_the_interdiff(team):
    run_seat(team, "reviewer", RATIFY)
    team.commit_files("cache", {"size.py": "size = 20\n"})
    team.builder.revise("cache")
    damage_blob(team, CONTENT)
    (result,), (prompt,) = run_seat(team, "reviewer", RATIFY)
    assert result.summary == "ratified"
    assert "last read it)\nNot shown: it could not be read" in prompt


def test_s2_consent_that_the_record_refuses_is_a_failed_review(team):
    (result,), _ = run_seat(team, "reviewer", RATIFY, reported_model=TOKEN)
    assert result.failed
    assert list_entries(team, "review")[0].facts["failure"] == "unreadable-answer"
    assert team.list_reason_codes("cache") == ["unreviewed"]


def test_s3_an_objection_that_the_record_refuses_keeps_its_words_and_outlasts_consent(team):
    (result,), _ = run_seat(team, "reviewer", OBJECT, reported_model=TOKEN)
    assert result.failed
    assert OBJECT["reason"] in list_entries(team, "review")[0].text
    run_seat(team, "skeptic", RATIFY)
    assert team.list_reason_codes("cache") == ["unreviewed"]


def test_s3_an_objection_holds_even_if_the_record_refuses_its_words(team, monkeypatch):
    monkeypatch.setattr(dissent, "redact_secrets", str)
    run_seat(team, "reviewer", OBJECT | {"reason": f"It leaks {TOKEN}."})
    (review,) = list_entries(team, "review")
    assert review.facts["verdict"] == "uncited" and TOKEN not in review.text
