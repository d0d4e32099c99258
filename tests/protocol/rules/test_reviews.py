"""S2 and S3: incomplete reviews and uncited objections."""

import pytest

from council.protocol import reviews
from tests.support.gate_record import ADOPTION, ORIGINAL, UNRELATED

BLOCKED = ["unreviewed"]
FAILED, UNCITED, COMPLETE = (
    {"failure": "timed-out"},
    {"verdict": "uncited"},
    {"verdict": "disagree"},
)


@pytest.fixture
def record(record):
    record.propose_change("first", ORIGINAL | UNRELATED)
    return record


def propose_twin(record, **fields):
    record.propose_change("twin", ORIGINAL | UNRELATED, **fields)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (FAILED, "the review by reviewer failed (timed-out)"),
        (COMPLETE | {"unread": ["app.py"]}, "reviewer could not read `app.py`"),
        (COMPLETE | {"unread": ["app.py", "other.py"]}, "could not read `app.py` and 1 more"),
    ],
)
def test_s2_the_reason_describes_the_first_incomplete_review(record, fields, cause):
    record.add_review("first", "builder", **COMPLETE)
    review_id = record.add_review("first", **fields)
    record.add_review("first", "tester", **FAILED)
    reason = record.get_reason("first")
    assert (reason.code, reason.entry, f"{cause}. " in reason.message) == (
        *BLOCKED,
        review_id,
        True,
    )


@pytest.mark.parametrize(
    ("vouch", "expected"),
    [
        (lambda record: record.add_review("first", "tester", **COMPLETE), []),
        (lambda record: record.add_ratifications("first", "tester"), []),
        (lambda record: record.add_ratifications("first", "owner"), []),
        (lambda record: record.add_ratifications("first", "guest"), BLOCKED),
        (lambda record: record.add_ratifications("first", "tester", stance="stand-aside"), BLOCKED),
        (lambda record: record.add_review("first", "builder", **COMPLETE), BLOCKED),
    ],
)
@pytest.mark.parametrize("slugs", [["first"], ["first", "twin"]])
def test_s2_another_seat_or_an_overseer_must_vouch(record, slugs, vouch, expected):
    propose_twin(record)
    record.add_review("first", **FAILED)
    vouch(record)
    assert record.list_codes(*slugs, requested_slug=slugs[-1]) == expected


def test_s2_a_reader_of_the_duplicate_clears_the_duplicate(record):
    record.add_review("first", **FAILED)
    propose_twin(record)
    record.add_review("twin", "tester", **COMPLETE)
    assert record.list_codes("first", "twin") == []


@pytest.mark.parametrize("fields", [{"adoption": ADOPTION}, {"author": "guest"}])
def test_s2_the_proposer_cannot_vouch_for_a_duplicate_of_its_own_change(record, fields):
    record.add_review("first", **FAILED)
    propose_twin(record, **fields)
    record.add_ratifications("twin", "builder")
    assert record.list_codes("first", "twin") == BLOCKED


def test_s2_a_new_revision_ends_the_hold_of_a_failed_review(record):
    record.add_review("first", **FAILED)
    record.revise_proposal("first")
    assert record.list_codes("first") == []


def test_s2_a_disowned_reader_does_not_count(record):
    record.add_review("first", **FAILED)
    record.add_review("first", "tester", **COMPLETE)
    record.disown_key("tester")
    assert record.list_codes("first") == BLOCKED


@pytest.mark.parametrize("fields", [FAILED, UNCITED])
def test_s2_a_reconsideration_is_not_a_complete_review(record, fields):
    objection_id = record.add_objection("first")
    record.add_review("first", **fields)
    record.add_review("first", verdict="withdraw", objection=objection_id)
    record.advance_objection(objection_id, "withdraw")
    assert record.list_codes("first") == BLOCKED


def test_s2_a_review_of_a_question_blocks_nothing(record):
    record.propose_question("ask")
    record.add_review("ask", **FAILED)
    assert record.list_codes("ask") == ["vote"]


@pytest.mark.parametrize(
    ("respond", "expected"),
    [
        (lambda record: record.add_review("first", **COMPLETE), []),
        (lambda record: record.add_review("first", verdict="object", unread=["app.py"]), []),
        (lambda record: record.add_ratifications("first", "reviewer", stance="stand-aside"), []),
        (lambda record: record.add_ratifications("first", "owner"), []),
        (lambda record: record.add_review("first", **FAILED), BLOCKED),
        (lambda record: record.add_review("first", "tester", **COMPLETE), BLOCKED),
        (lambda record: record.add_ratifications("first", "tester"), BLOCKED),
        (lambda record: record.add_ratifications("first", "owner", stance="stand-aside"), BLOCKED),
    ],
)
def test_s3_only_its_seat_or_an_overseer_ends_an_uncited_objection(record, respond, expected):
    record.add_review("first", **UNCITED)
    record.revise_proposal("first")
    record.add_review("first", "tester", **COMPLETE)
    respond(record)
    assert record.list_codes("first") == expected


def test_s3_an_earlier_ratification_does_not_end_an_uncited_objection(record):
    record.add_ratifications("first", "owner", "reviewer")
    record.add_review("first", **UNCITED)
    assert record.list_codes("first") == BLOCKED


def test_s3_an_uncited_objection_follows_a_duplicate_until_its_seat_reviews_that(record):
    record.add_review("first", **UNCITED)
    propose_twin(record)
    assert record.list_codes("first", "twin") == BLOCKED
    record.add_review("twin", **COMPLETE)
    assert record.list_codes("first", "twin") == []


def test_s3_a_disowned_review_does_not_end_an_uncited_objection(record):
    review_id = record.add_review("first", **UNCITED)
    record.add_review("first", **COMPLETE)
    record.disown_key("reviewer", since=review_id)
    assert record.list_codes("first") == BLOCKED


@pytest.mark.parametrize("fields", [FAILED, UNCITED])
def test_o4_a_disowned_revocation_does_not_void_a_blocking_review(record, fields):
    record.add_review("first", **fields)
    record.disown_key("reviewer", author="deputy")
    assert record.list_codes("first") == []
    record.disown_key("deputy")
    assert record.list_codes("first") == BLOCKED


def test_s1_reviews_are_listed_by_seat(record):
    review_id = record.add_review("first", **COMPLETE)
    record.add_review("first", "tester", **COMPLETE)
    listed = reviews.list_reviews(record.state, record.get_revision("first"), "reviewer")
    assert [review.header.id for review in listed] == [review_id]
    assert not reviews.has_unfinished_review(record.state.proposals["first"])
