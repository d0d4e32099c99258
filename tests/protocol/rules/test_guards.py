"""O5: what an objection, a veto or a rejection guards, and what satisfies or ends the guard."""

from datetime import timedelta
from unittest.mock import patch

import pytest

from council.protocol import guards
from tests.support.gate_record import ADOPTION, EDITED, MOVED, ORIGINAL, UNRELATED, GateRecord
from tests.support.record_builder import create_public_key

APPROVED, REJECTED = ("approve",) * 3, ("reject",) * 3
GUARDED = ["guard"]
REVISED_CONTENT = {"moved.py": EDITED["app.py"]}


def object_to_change(record, files=ORIGINAL, **fields):
    record.propose_change("first", files)
    return record.add_objection("first", **fields)


def list_blocker_ids(record, slug="first"):
    proposal = record.state.proposals[slug]
    return [guard.blocker.id for guard in guards.list_guards(record.state, proposal)]


@pytest.mark.parametrize(
    ("files", "subject"),
    [
        (EDITED, "`app.py`"),
        ({"APP.py": "two", "Aardvark.py": "four"}, "`APP.py`"),
        (MOVED, "the same content"),
    ],
)
def test_o5_the_reason_spells_the_path_as_the_change_does(record, files, subject):
    objection_id = object_to_change(record)
    record.propose_change("second", files)
    reason = record.get_reason("second")
    assert reason.message == (
        f"This overlaps `first` in {subject}, which the objection {objection_id[:10]} guards. "
        "It needs reviewer or owner or deputy to ratify it."
    )
    assert (reason.who, reason.next) == (("reviewer", "owner", "deputy"), "council ratify second")


def test_o5_a_guard_sees_a_path_of_an_earlier_commit(record):
    object_to_change(record, {"CHANGES.rst": "one"})
    record.propose_change("second", UNRELATED)
    assert "`CHANGES.rst`" in record.get_reason("second", files={"CHANGES.rst": "two"}).message


@pytest.mark.parametrize(
    ("format_version", "actions", "ratifier", "expected"),
    [
        (2, [], "tester", GUARDED),
        (2, [], "reviewer", []),
        (2, ["uphold"], "reviewer", GUARDED),
        (2, ["uphold"], "owner", []),
        (1, ["uphold"], "reviewer", []),
    ],
)
def test_o5_the_objector_satisfies_a_guard_unless_it_was_upheld(
    format_version, actions, ratifier, expected
):
    record = GateRecord(format_version)
    record.advance_objection(object_to_change(record), *actions)
    record.propose_change("second", EDITED)
    record.add_ratifications("second", "guest", ratifier)
    assert record.list_codes("second") == expected


@pytest.mark.parametrize(("files", "expected"), [(EDITED, []), (ORIGINAL, GUARDED)])
def test_o5_the_same_content_needs_a_ratification_after_the_guard(record, files, expected):
    record.propose_change("second", files)
    record.add_ratifications("second", "owner")
    object_to_change(record)
    assert record.list_codes("second") == expected


def test_o5_an_objectors_own_alternative_is_unguarded_unless_it_is_disowned(record):
    objection_id = object_to_change(record)
    record.propose_change("second", EDITED, "reviewer")
    assert record.list_codes("second") == []
    record.disown_key("reviewer", since=objection_id)
    assert record.list_codes("second") == ["guard", "disowned"]


def test_o5_an_overseers_proposal_does_not_satisfy_a_guard(record):
    object_to_change(record)
    record.propose_change("second", EDITED, "owner")
    assert record.list_codes("second") == GUARDED


def test_p7_adopting_satisfies_no_guard(record):
    object_to_change(record)
    record.propose_change("second", EDITED, "reviewer", adoption=ADOPTION)
    record.add_ratifications("second", "tester")
    assert record.list_codes("second") == GUARDED


def test_o5_an_objections_paths_narrow_its_guard(record):
    object_to_change(record, {"src/a.py": "a", "b.py": "b"}, paths=["src"])
    assert record.list_refiled_codes({"src/a.py": "c"}) == GUARDED
    assert record.list_refiled_codes({"b.py": "b"}) == []


@pytest.mark.parametrize(
    ("format_version", "stopped", "paths", "expected"),
    [
        (2, ORIGINAL | {"CHANGELOG.md": "a"}, [], []),
        (2, ORIGINAL | {"CHANGELOG.md": "a"}, ["CHANGELOG.md"], GUARDED),
        (2, {"CHANGELOG.md": "a"}, [], GUARDED),
        (1, ORIGINAL | {"CHANGELOG.md": "a"}, [], GUARDED),
    ],
)
def test_o5_a_shared_path_is_guarded_only_as_the_subject(format_version, stopped, paths, expected):
    record = GateRecord(format_version)
    object_to_change(record, stopped, paths=paths)
    assert record.list_refiled_codes({"CHANGELOG.md": "b"}) == expected


def test_o5_a_shared_path_does_not_exempt_the_other_paths(record):
    object_to_change(record, ORIGINAL | {"CHANGELOG.md": "a"})
    assert record.list_refiled_codes(EDITED) == GUARDED


@pytest.mark.parametrize("text", ["", "\n"])
def test_o5_trivial_content_is_not_guarded(record, text):
    object_to_change(record, {"a.py": text})
    assert record.list_refiled_codes({"b.py": text}) == []


@pytest.mark.parametrize(
    ("format_version", "stopped", "refiled", "expected"),
    [
        (2, "one", "two", []),
        (2, "", "", []),
        (2, "one", "one", GUARDED),
        (1, "one", "one", GUARDED),
        (2, None, None, GUARDED),
        (1, None, None, []),
    ],
)
def test_o5_a_closed_proposals_paths_expire_and_its_content_does_not(
    format_version, stopped, refiled, expected
):
    record = GateRecord(format_version)
    record.propose_change("first", {"app.py": stopped})
    record.withdraw_proposal("first")
    record.veto_proposal("first")
    expiry = record.now + timedelta(days=30)
    record.propose_change("second", {"app.py": refiled})
    assert record.list_codes("second", now=expiry - timedelta(seconds=1)) == GUARDED
    assert record.list_codes("second", now=expiry) == expected


def test_m4_a_disowned_veto_neither_closes_nor_guards(record):
    record.propose_change("first")
    record.veto_proposal("first", "deputy")
    record.disown_key("deputy")
    assert (record.list_codes("first"), list_blocker_ids(record)) == ([], [])


@pytest.mark.parametrize("action", ["withdraw", "downgrade", "dismiss", "proceed"])
def test_o5_an_objection_that_ends_on_the_same_revision_guards_nothing(record, action):
    record.propose_change("first")
    if action != "proceed":
        record.revise_proposal("first")
    record.advance_objection(record.add_objection("first"), action)
    assert (record.list_codes("first"), list_blocker_ids(record)) == ([], [])


@pytest.mark.parametrize(
    ("format_version", "action", "expected"),
    [
        (2, "withdraw", GUARDED),
        (2, "downgrade", GUARDED),
        (2, "proceed", GUARDED),
        (2, "dismiss", []),
        (1, "withdraw", []),
    ],
)
def test_o5_replaced_content_stays_guarded(format_version, action, expected):
    record = GateRecord(format_version)
    objection_id = object_to_change(record)
    record.advance_objection(objection_id, "engage")
    record.revise_proposal("first")
    record.advance_objection(objection_id, action)
    assert record.list_codes("first", files=ORIGINAL) == []
    assert record.list_refiled_codes(MOVED) == expected
    assert record.list_refiled_codes(EDITED) == []


def test_o5_a_proposal_cannot_return_to_the_content_that_it_replaced(record):
    objection_id = object_to_change(record)
    record.revise_proposal("first")
    record.advance_objection(objection_id, "withdraw")
    record.revise_proposal("first", ORIGINAL)
    assert record.get_reason("first").message.startswith("This overlaps `first`")


def test_m4_a_disowned_withdrawal_does_not_date_the_end_of_an_objection(record):
    objection_id = object_to_change(record)
    record.advance_objection(objection_id, "withdraw")
    record.disown_key("reviewer", since=objection_id)
    record.revise_proposal("first")
    record.advance_objection(objection_id, "withdraw")
    assert record.list_refiled_codes(MOVED) == GUARDED


def test_o4_a_void_objection_leaves_no_guard_on_replaced_content(record):
    objection_id = object_to_change(record)
    record.revise_proposal("first")
    spare_key = create_public_key()
    record.write_entry("owner", "key", member="reviewer", add=spare_key)
    with patch.dict(record.keys, reviewer=spare_key):
        record.advance_objection(objection_id, "withdraw")
    record.disown_key("reviewer")
    assert record.list_refiled_codes(MOVED) == []


@pytest.mark.parametrize(
    ("objector", "releaser", "actions", "expected"),
    [
        ("reviewer", "reviewer", [], []),
        ("reviewer", "reviewer", ["uphold"], GUARDED),
        ("reviewer", "owner", ["uphold"], []),
        ("owner", "owner", ["uphold"], []),
    ],
)
def test_o5_upholding_cancels_only_a_seats_release(record, objector, releaser, actions, expected):
    objection_id = object_to_change(record, author=objector)
    record.release_guard("first", objection_id, releaser)
    record.advance_objection(objection_id, *actions)
    assert record.list_refiled_codes(EDITED) == expected


@pytest.mark.parametrize("is_disowned", [False, True])
def test_o5_a_release_outlasts_its_signer_unless_it_is_disowned(record, is_disowned):
    record.propose_change("first")
    veto_id = record.veto_proposal("first", "deputy")
    record.release_guard("first", veto_id, "deputy")
    if is_disowned:
        record.disown_key("deputy", since=veto_id)
    record.write_entry("owner", "removal", member="deputy")
    assert list_blocker_ids(record) == ([veto_id] if is_disowned else [])


def test_o5_a_removed_overseers_release_of_an_upheld_objection_stands(record):
    objection_id = object_to_change(record)
    record.advance_objection(objection_id, "uphold")
    record.release_guard("first", objection_id, "deputy")
    record.write_entry("owner", "removal", member="deputy")
    assert list_blocker_ids(record) == []


@pytest.mark.parametrize(("format_version", "expected"), [(1, False), (2, True)])
def test_o5_a_motion_is_guarded_by_its_action_and_member(format_version, expected):
    record = GateRecord(format_version)
    for slug, member in (("first", "tester"), ("same", "tester"), ("other", "reviewer")):
        record.propose_motion(slug, "demote", member)
    record.veto_proposal("first")
    assert ["guard" in record.list_codes(slug) for slug in ("same", "other")] == [expected, False]


def test_o5_a_question_is_guarded_by_its_words(record):
    for slug, text in (("first", "Rename it?"), ("same", "RENAME it!"), ("other", "Keep it?")):
        record.propose_question(slug, text)
    record.veto_proposal("first")
    assert [record.list_codes(slug) for slug in ("same", "other")] == [["guard", "vote"], ["vote"]]


@pytest.mark.parametrize(("format_version", "expected"), [(1, []), (2, GUARDED)])
def test_o5_rejected_content_stays_guarded_after_another_revision_passes(format_version, expected):
    record = GateRecord(format_version)
    record.propose_change("first", {"voted/a": "one"})
    record.complete_vote("first", *REJECTED)
    assert record.list_refiled_codes(MOVED) == GUARDED
    for text in ("two", "three"):
        record.revise_proposal("first", {"voted/a": text})
        assert record.list_codes("first") == ["vote"]
        record.complete_vote("first", *APPROVED)
    assert record.list_codes("first") == []
    assert record.list_refiled_codes(MOVED) == expected
    assert record.list_refiled_codes(REVISED_CONTENT) == []


def test_o5_rejected_content_is_free_once_the_latest_vote_passes_it(record):
    record.propose_change("first", {"voted/a": "one"})
    record.complete_vote("first", *REJECTED)
    for text in ("two", "one"):
        record.revise_proposal("first", {"voted/a": text})
        record.complete_vote("first", *APPROVED)
    assert list_blocker_ids(record) == []


def test_o5_after_a_superseded_pass_only_a_rejecting_decree_guards(record):
    record.propose_change("first", {"voted/a": "one"})
    record.complete_vote("first", "approve", "approve", "reject")
    record.declare_class("first", "unanimous")
    record.complete_vote("first", "escalate", "escalate", "escalate")
    assert list_blocker_ids(record) == []
    decree_id = record.add_decree("first", proceed=False)
    assert list_blocker_ids(record) == [decree_id]


def test_o5_rejected_content_in_an_earlier_commit_needs_a_later_ratification(record):
    record.propose_change("first")
    record.revise_proposal("first", {"app.py": ""})
    record.add_ratifications("first", "owner")
    record.complete_vote("first", *REJECTED)
    assert record.list_codes("first", files=ORIGINAL) == GUARDED


def test_o5_a_rejected_proposal_is_guarded_if_its_revision_needs_no_vote(record):
    record.propose_change("first", ORIGINAL | {"voted/a": "a"})
    record.complete_vote("first", *REJECTED)
    record.revise_proposal("first")
    record.add_ratifications("first", "reviewer", "tester")
    assert record.get_reason("first").message.startswith("The seats voted against it")


def test_o5_revealed_ballots_guard_before_the_vote_is_closed(record):
    record.propose_change("first", {"voted/a": "one"})
    convene_id = record.open_vote("first", "reject", "reject", "approve")
    record.propose_change("second", MOVED)
    reason = record.get_reason("second")
    assert reason.entry == record.state.convenes[convene_id].first_ballots["reviewer"].header.id
    assert reason.message.startswith("This overlaps `first`")


def test_o5_a_release_during_a_vote_outlasts_its_receipt(record):
    record.propose_change("first", {"voted/a": "one"})
    convene_id = record.open_vote("first", *REJECTED)
    record.release_guard("first", *list_blocker_ids(record))
    record.close_vote(convene_id)
    assert list_blocker_ids(record) == []


@pytest.mark.parametrize("pull_request", [None, ADOPTION])
def test_v5_an_advisory_rejection_needs_every_rejecting_seat_that_can_ratify(record, pull_request):
    record.propose_change("first", adoption=pull_request)
    record.complete_vote("first", *REJECTED)
    record.add_ratifications("first", "reviewer")
    expected = ("builder", "tester") if pull_request else ("tester",)
    assert record.get_reason("first").who == (*expected, "owner", "deputy")
    record.add_ratifications("first", *expected)
    assert record.list_codes("first") == []


def test_v5_only_an_overseer_releases_an_advisory_rejection(record):
    record.propose_change("first")
    record.complete_vote("first", *REJECTED)
    (guard,) = guards.list_guards(record.state, record.state.proposals["first"])
    assert guard.objector == ""


def test_v5_only_a_closed_pass_ends_an_advisory_rejection(record):
    record.propose_change("first")
    record.complete_vote("first", *REJECTED)
    record.complete_vote("first", "escalate", "escalate", "escalate")
    convene_id = record.open_vote("first", *APPROVED)
    assert record.list_codes("first") == ["guard", "vote"]
    record.close_vote(convene_id)
    assert record.list_codes("first") == []


def test_v5_an_advisory_pass_does_not_end_a_binding_rejection(record):
    record.propose_change("first", ORIGINAL | {"voted/a": "a"})
    record.complete_vote("first", *REJECTED)
    record.revise_proposal("first")
    record.complete_vote("first", *APPROVED)
    assert record.list_codes("first") == GUARDED


def test_v5_content_rejected_by_advice_stays_guarded_after_another_revision_passes(record):
    record.propose_change("first")
    record.complete_vote("first", *REJECTED)
    record.revise_proposal("first")
    record.complete_vote("first", *APPROVED)
    assert record.list_codes("first", files=ORIGINAL) == []
    assert record.list_refiled_codes(MOVED) == GUARDED


@pytest.mark.parametrize(
    ("format_version", "ratifier", "has_landed", "expected"),
    [
        (2, "owner", True, []),
        (2, "owner", False, GUARDED),
        (2, "tester", True, GUARDED),
        (1, "owner", True, GUARDED),
    ],
)
def test_o5_a_ratified_landing_frees_rejected_paths(format_version, ratifier, has_landed, expected):
    record = GateRecord(format_version)
    record.propose_change("first", ORIGINAL | {"voted/a": "a"})
    record.complete_vote("first", *REJECTED)
    record.revise_proposal("first")
    record.add_ratifications("first", ratifier)
    if has_landed:
        record.note_landing("first")
    assert record.list_refiled_codes({"app.py": "three"}) == expected
    assert record.list_refiled_codes(MOVED) == GUARDED


def test_o5_a_ratification_before_the_rejection_does_not_accept_a_landing(record):
    record.propose_change("first")
    record.add_ratifications("first", "owner")
    record.complete_vote("first", *REJECTED)
    record.note_landing("first")
    assert record.list_refiled_codes(EDITED) == GUARDED


def test_g8_an_ended_guard_is_found_up_to_the_position_that_ended_it(record):
    record.advance_objection(object_to_change(record), "withdraw")
    end_position = record.state.get_series_length("log") - 1
    assert [
        guards.find_guarding_slugs(record.state, ["path/app.py"], since)
        for since in (None, end_position, end_position + 1)
    ] == [set(), {"first"}, set()]
