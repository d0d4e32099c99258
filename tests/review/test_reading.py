"""What reaches a seat's prompts: parts, related code, lookups and history (S4 to S6)."""

import re

import pytest

from council.review.escapes import MARKER_LEGEND
from council.review.reading import MAX_LOOKUP_TURNS, MAX_PARTS
from tests.support.reviews import OBJECT, RATIFY, list_entries, run_seat

FILES = {
    "settings.py": "".join(f"OPTION_{n} = {n}\n" for n in range(8)) + "KEEP_DAYS = 30\n",
    "jobs/purge.py": "def purge():\n    erase_rows(older_than=KEEP_DAYS)\n",
    "jobs/rows.py": "def erase_rows(older_than):\n    run('DELETE FROM rows')\n",
    "notes/plan.txt": "The backups are in the cellar.\n",
    "uv.lock": "version = 1\n",
}
SMALL_CONTEXT = 4096
INSPECT = {"reason": "I need more.", "verdict": "inspect"}


@pytest.fixture
def team(create_council):
    return create_council(files=FILES, settings="window: 0s")


def propose_long_change(team, line_count):
    lines = "".join(f"step {number} é\n" for number in range(line_count))
    team.propose("long", {"a.txt": lines, "z.py": "wipe_disk()\n"})


def test_s4_every_line_of_a_long_change_is_in_a_part_that_fits_and_source_is_first(team):
    propose_long_change(team, 1000)
    (result,), prompts = run_seat(team, "reviewer", RATIFY, context=SMALL_CONTEXT)
    assert result.summary == "ratified" and len(prompts) > 2
    assert "+wipe_disk()" in prompts[0]
    assert all(f"\n+step {number} é\n" in "".join(prompts) for number in range(1000))
    assert max(len(prompt.encode()) for prompt in prompts) < SMALL_CONTEXT * 3


@pytest.mark.parametrize("steps", [(RATIFY, OBJECT, RATIFY), (OBJECT, None)])
def test_s4_an_objection_in_one_part_stands(team, steps):
    propose_long_change(team, 1000)
    run_seat(team, "reviewer", *steps, context=SMALL_CONTEXT)
    assert "objection" in team.list_reason_codes("long")


def test_s4_consent_to_one_part_does_not_count_if_a_later_part_fails(team):
    propose_long_change(team, 1000)
    run_seat(team, "reviewer", RATIFY, None, context=SMALL_CONTEXT)
    assert team.list_reason_codes("long") == ["unreviewed"]


def test_s4_past_the_budget_the_rest_is_unread(team):
    propose_long_change(team, 20_000)
    _, prompts = run_seat(team, "reviewer", RATIFY, context=SMALL_CONTEXT)
    assert len(prompts) == MAX_PARTS
    assert list_entries(team, "review")[0].facts["unread"] == ["a.txt"]


def test_s4_a_charter_that_does_not_fit_leaves_the_change_unread(team):
    team.propose("one")
    run_seat(team, "reviewer", RATIFY, context=1500)
    assert team.list_reason_codes("one") == ["unreviewed"]


def test_s4_a_ballot_on_a_long_change_is_read_in_parts(create_council):
    team = create_council(seats=["builder"])
    propose_long_change(team, 1000)
    convene_id = team.builder.convene("long", wait=False, dispatch=False).id
    run_seat(team, "builder", {"reason": "Sound.", "vote": "approve"}, context=SMALL_CONTEXT)
    assert team.owner.close(convene_id).tally.approve == 1


def test_s5_the_prompt_has_surrounding_code_uses_definitions_and_commit_messages(team):
    team.propose("one", {"settings.py": FILES["settings.py"].replace("= 30", "= 0")})
    _, (prompt,) = run_seat(team, "reviewer", RATIFY)
    for expected in (" OPTION_0 = 0", "erase_rows(older_than=KEEP_DAYS)", "DELETE FROM", "\nWork "):
        assert expected in prompt
    assert "cellar" not in prompt


@pytest.mark.parametrize(
    ("lookup", "expected"),
    [
        ({"read": ["notes/plan.txt"]}, "1 The backups are in the cellar."),
        ({"read": ["settings.py:9"]}, "Lines 9 to 9 of 9:\n9 KEEP_DAYS = 30"),
        ({"read": ["jobs"]}, "purge.py\nrows.py"),
        ({"read": ["../owner-key"]}, "This revision has no such file."),
        ({"search": ["CELLAR"]}, "notes/plan.txt:1: The backups"),
        ({"search": ["attic"]}, "No match in any searched file."),
        ({"search": ["plan"]}, "Files whose path matches: notes/plan.txt"),
        ({"search": ["attic"]}, "large or damaged: uv.lock"),
        ({"read": ["diff:one.txt"]}, "Lines 1 to 4 of 4 in the diff:\n1 diff a/one.txt"),
        ({"read": ["diff:one.txt:4"]}, "Lines 4 to 4 of 4 in the diff:\n4 +one"),
        ({"read": ["diff:settings.py"]}, "This revision does not change such a file."),
        ({"read": ["settings.py:99"]}, "The last line is 9."),
    ],
)
def test_s5_a_lookup_is_answered_from_the_signed_revision(team, lookup, expected):
    team.propose("one")
    team.commit_files("one", {"notes/plan.txt": "The backups are in the attic.\n"})
    (result,), (first, second) = run_seat(team, "reviewer", INSPECT | lookup, RATIFY)
    assert expected in second and expected not in first
    assert result.summary == "ratified"


def test_s5_councils_own_files_are_neither_related_code_nor_searched(team):
    team.propose("one", {"deploy.sh": "COUNCIL_SOURCE=$(cat charter.md)\n"})
    lookup = {"search": ["COUNCIL_SOURCE", "tested way back"]}
    _, (_, prompt) = run_seat(team, "reviewer", INSPECT | lookup, RATIFY)
    assert "deploy.sh:1: COUNCIL_SOURCE" in prompt and "of Council's own files" in prompt
    assert not re.search(r"\.github/|state/|charter\.md:", prompt)


def test_s5_each_prompt_says_how_many_lookups_are_left(team):
    team.propose("one")
    _, prompts = run_seat(team, "reviewer", INSPECT | {"read": ["settings.py"]})
    counts = [re.search(r"may answer inspect: (\d)", prompt)[1] for prompt in prompts]
    assert counts == ["3", "2", "1", "0", "0"]


def test_s4_a_prompt_explains_markers_only_if_it_has_one(team):
    team.propose("one", {"run": "#!/bin/sh\n#\0\nrm -rf data\n"})
    team.propose("two")
    _, prompts = run_seat(team, "reviewer", RATIFY)
    assert sorted(("#⟦U+0000⟧" in prompt, MARKER_LEGEND in prompt) for prompt in prompts) == [
        (False, False),
        (True, True),
    ]


def test_s5_a_model_that_only_inspects_fails_its_review(team):
    team.propose("one")
    _, prompts = run_seat(team, "reviewer", INSPECT | {"read": ["settings.py"]})
    assert len(prompts) == MAX_LOOKUP_TURNS + 2  # The last prompt is repeated once.
    assert team.list_reason_codes("one") == ["unreviewed"]


def test_s6_a_first_review_is_not_shown_other_views_even_after_a_failure(team):
    team.propose("one")
    team.builder.engage(team.object("one").id, response="There is a backup.")
    run_seat(team, "reviewer", None)
    _, (prompt,) = run_seat(team, "reviewer", RATIFY)
    assert "It cannot be undone." not in prompt and "There is a backup." not in prompt


def test_s6_a_review_after_a_withdrawal_is_shown_the_answer(team):
    team.propose("one")
    run_seat(team, "skeptic", OBJECT)
    team.builder.engage("one", response="There is a backup.")

    def review_again(prompt):
        return RATIFY if "There is a backup." in prompt else OBJECT

    results, _ = run_seat(team, "skeptic", RATIFY | {"verdict": "withdraw"}, review_again)
    assert [result.summary for result in results] == ["withdrew the objection", "ratified"]


def test_s6_a_later_review_is_shown_what_changed_since(team):
    team.propose("one", {"size.py": "size = 10\n"})
    run_seat(team, "reviewer", RATIFY)
    team.commit_files("one", {"size.py": "size = 20\n"})
    team.builder.revise("one")
    _, (prompt,) = run_seat(team, "reviewer", RATIFY)
    assert "-size = 10\n+size = 20" in prompt


def test_s6_a_review_is_shown_the_guards_and_rulings_on_its_paths(team):
    team.propose("first", {"size.py": "size = 10\n"})
    team.object("first")
    team.owner.decide("first", uphold=True, reason="Sizes are frozen.")
    team.propose("second", {"size.py": "size = 20\n"})
    _, (prompt,) = run_seat(team, "reviewer", RATIFY)
    assert "Overlaps: size.py\nIt cannot be undone." in prompt and "Sizes are frozen." in prompt


def test_the_opening_of_the_prompt_is_the_same_for_every_change(team):
    team.propose("one")
    propose_long_change(team, 1000)
    _, prompts = run_seat(team, "reviewer", RATIFY, context=SMALL_CONTEXT)
    (opening,) = {prompt.partition("# The matter")[0] for prompt in prompts}
    assert "Report only what you saw" in opening and "- stand-aside:" in opening
