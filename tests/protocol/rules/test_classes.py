"""P4, P5 and R12: which classes match in each format, and how their requirements combine."""

import pytest

from council.protocol import classes
from council.protocol.charter import read_charter
from council.protocol.model import Share
from tests.support.gate_record import GateRecord, format_charter

OWN_CLASS = {
    "paths": ["vendor/lib/", "caf\u00e9/"],
    "except": ["vendor/lib/README"],
    "words": ["tidy up", "..."],
    "targets": ["release"],
}
CHARTER = read_charter(
    format_charter(
        ungoverned=["docs/"],
        classes={"own": OWN_CLASS, "adr": {"paths": ["docs/adr/"], "vote": "ordinary"}},
    )
)


def list_class_names(record, slug, **options):
    proposal = record.state.proposals[slug]
    return classes.get_requirements(record.state, proposal, **options).classes[1:]


@pytest.mark.parametrize(
    ("arguments", "format_1_names", "format_2_names"),
    [
        ({"text": "Nothing much", "paths": ["a.py"]}, [], []),
        ({"target": "release"}, ["own"], ["own"]),
        ({"declared": ["own"]}, ["own"], ["own"]),
        ({"text": "Tidy up", "paths": ["a.py"]}, ["own"], ["own"]),
        ({"text": ["", "Nothing", "Tidying up"]}, [], ["own"]),
        ({"text": "Drop it?"}, ["destructive"], ["destructive"]),
        ({"text": "Drop an unused import", "paths": ["a.py"]}, ["destructive"], []),
        ({"text": "Dropped the users table", "paths": ["a.py"]}, [], ["destructive"]),
        ({"paths": ["a.py", "vendor/lib/a.py"]}, ["own"], ["own"]),
        ({"paths": ["cafe\u0301/a.py"]}, ["own"], ["own"]),
        ({"paths": ["vendor/lib"]}, [], ["own"]),
        ({"paths": ["vendor/lib/README"]}, [], []),
        ({"paths": ["id_rsa"]}, [], ["secrets"]),
        ({"paths": [".env.example"]}, ["secrets"], []),
    ],
)
def test_p4_each_format_matches_by_its_own_rules(arguments, format_1_names, format_2_names):
    assert [
        [matched.name for matched in classes.match_classes(CHARTER, **arguments, format_version=n)]
        for n in (1, 2)
    ] == [["default", *format_1_names], ["default", *format_2_names]]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("docs/a.md", [True, True]),
        ("docs/adr/1.md", [True, False]),
        ("docs/.env", [False, False]),
        ("Docs/a.md", [False, False]),
        ("docs/a\n.md", [False, False]),
    ],
)
def test_g5_a_class_outranks_ungoverned(path, expected):
    assert [classes.is_ungoverned(CHARTER, path, version) for version in (1, 2)] == expected


@pytest.mark.parametrize(("format_version", "expected"), [(1, []), (2, ["own"])])
def test_p4_a_description_matches_from_format_2(format_version, expected):
    record = GateRecord(format_version, classes={"own": {"words": ["cache"]}})
    record.propose_change("first", text="Adds a cache.")
    record.revise_proposal("first")
    assert list_class_names(record, "first") == expected


def test_g2_a_path_of_an_earlier_commit_matches(record):
    record.propose_change("first")
    assert record.list_codes("first", files={"id_rsa": "A key."}) == ["overseer"]


def test_p4_a_duplicates_title_matches():
    record = GateRecord(classes={"own": {"words": ["cache"], "overseer": "yes"}})
    record.propose_change("first", title="Add a cache")
    record.propose_change("twin")
    assert record.list_codes("first", "twin") == ["overseer"]


@pytest.mark.parametrize("format_version", [1, 2])
def test_p4_a_questions_text_matches_and_an_amendments_does_not(format_version):
    record = GateRecord(format_version)
    record.propose_question("ask", "Delete the users table?")
    record.propose_amendment("amend", text="- Never delete the users table.\n")
    assert [list_class_names(record, slug) for slug in ("ask", "amend")] == [["destructive"], []]


def test_r12_a_closed_proposal_is_matched_in_its_own_format_only_under_its_own_charter():
    record = GateRecord(1)
    record.propose_change("first", {"id_rsa": "a"})
    record.withdraw_proposal("first")
    charter = record.state.charter
    record.upgrade_format()
    record.propose_amendment("amend", "owner", "Needed.", classes={"own": {"paths": ["id_rsa"]}})
    assert list_class_names(record, "first", charter=charter) == []
    assert list_class_names(record, "first") == ["secrets", "own"]


def test_p4_the_highest_share_and_the_highest_minimum_both_apply():
    record = GateRecord(classes={"own": {"words": ["motion"], "vote": "3/4"}})
    record.propose_motion("leave", "demote", "tester")
    requirements = classes.get_requirements(record.state, record.state.proposals["leave"])
    assert requirements.vote == Share(3, 4, least=2)


def test_p6_only_a_change_has_a_window():
    record = GateRecord(window="1d")
    record.propose_question("ask")
    assert record.list_codes("ask") == ["vote"]
