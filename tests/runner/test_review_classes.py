"""Reviews of a change that is in a class by its added lines (P4, S7)."""

import pytest

from tests.support.reviews import BINARY, RATIFY, list_entries, run_seat

SETTINGS = "window: 0s\nclasses:\n  schema:\n    content: [ALTER TABLE]\n    ratifications: 2"


@pytest.fixture
def team(create_council):
    return create_council(settings=SETTINGS)


def test_s7_the_prompt_has_the_content_classes_and_defines_every_class(team):
    team.propose("one", {"a.sql": "ALTER TABLE a ADD b int;\n"})
    _, (prompt,) = run_seat(team, "reviewer", RATIFY | {"classes": ["schema"]})
    assert "It has: schema\n" in prompt and "- schema: adds a line with ALTER TABLE\n" in prompt
    assert "applies only when" not in prompt and "\n- destructive: deletes" in prompt
    assert list_entries(team, "classification") == []


def test_p4_seats_reviews_supply_the_ratifications_of_a_content_class(team):
    team.propose("one", {"a.sql": "ALTER TABLE a ADD b int;\n"})
    run_seat(team, "reviewer", RATIFY)
    assert team.list_reason_codes("one") == ["ratifications"]
    run_seat(team, "skeptic", RATIFY)
    assert team.list_reason_codes("one") == []


def test_p5_no_seat_clears_a_built_in_class_in_a_file_that_it_saw_summarized(create_council):
    files = {".gitattributes": "*.sql linguist-generated\n"}
    team = create_council(settings="window: 0s", files=files)
    team.propose("one", {"a.sql": "SELECT 1;\n" * 1000 + "DROP TABLE customers;\n"})
    _, (prompt,) = run_seat(team, "reviewer", RATIFY)
    assert "It has: destructive\n" in prompt and "+DROP TABLE customers;" in prompt
    assert team.list_reason_codes("one") == ["overseer"]


def test_h2_one_ratification_answers_a_content_class_and_an_unread_file(team):
    team.propose("one", {"a.sql": "DROP TABLE customers;\n", "tool": BINARY})
    run_seat(team, "reviewer", RATIFY)
    assert team.list_reason_codes("one") == ["overseer", "unreviewed"]
    assert [item.code for item in team.owner.inbox().items] == ["unreviewed"]
    team.owner.ratify("one")
    assert team.list_reason_codes("one") == []
