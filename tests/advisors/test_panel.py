import pytest

from council.advisors.panel import find_panel, parse_panel
from council.errors import BadInput
from tests.support.record import expect_error

ROLES = "## Builder\nBuild it.\n\n## Reviewer\nDoubt it.\n"


@pytest.fixture(autouse=True)
def user_panel_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("COUNCIL_HOME", str(tmp_path / "own"))
    (tmp_path / "own/panels").mkdir(parents=True)
    return tmp_path / "own/panels"


def test_the_default_panel_is_four_advisors_in_turn_for_two_rounds():
    panel = find_panel("default")
    names = [role.name for role in panel.advisors]
    assert names == ["Strategist", "Skeptic", "Operator", "Psychologist"]
    assert (panel.rounds, panel.blind) == (2, False)


@pytest.mark.parametrize("name", ["security", "Product", "operations"])
def test_each_builtin_panel_gives_every_advisor_a_distinct_prompt(name):
    assert len({role.prompt for role in find_panel(name).advisors}) == 4


def test_a_role_takes_the_panels_harness_and_model_unless_it_has_its_own():
    roles = "roles:\n  reviewer: {harness: local}\n  Synthesizer: {model: big}\n"
    panel = parse_panel(f"---\nharness: hosted\nmodel: small\n{roles}---\n{ROLES}", "pair.md")
    assert [(role.harness, role.model) for role in (*panel.advisors, panel.synthesizer)] == [
        ("hosted", "small"),
        ("local", None),
        ("hosted", "big"),
    ]


def test_a_file_reads_the_same_however_it_was_saved(tmp_path):
    clean = parse_panel(f"---\nfirst_round: blind\nmax_tokens: 20000\n---\n{ROLES}", "pair.md")
    messy = "\ufeff\n---\nFirst Round: Blind\nmax-tokens: 20,000\n---\n\n## **Builder** ##\n\n"
    messy += "Build it.  \n\n\n ## Reviewer:\nDoubt it."
    (tmp_path / "Pair.MD").write_bytes(messy.replace("\n", "\r\n").encode())
    assert find_panel(tmp_path / "Pair.MD") == clean


def test_a_heading_in_a_code_block_is_part_of_the_prompt():
    panel = parse_panel(ROLES + "```\n## Findings\n```\n", "pair.md")
    assert len(panel.advisors) == 2 and "## Findings" in panel.advisors[1].prompt


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ("command: touch made", "may only name a harness"),
        ("roles: {Builder: {base_url: here}}", "may only name a harness"),
        ("harness: {command: touch made}", "not a name"),
        ("model: --allow-everything", "not a name"),
        ("roles: {Nobody: {model: big}}", "no such role"),
        ("roles: [Builder]", "not listed by name"),
        ("rounds: 0", "from 1 to 5"),
        ("max_tokens: 1.5", "whole number"),
        ("max_time: 2d", "1s to 1h"),
        ("first_round: secret", "`in-turn` or `blind`"),
        ("round: 2", "Did you mean `rounds`"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(settings, expected_message):
    with pytest.raises(BadInput, match=expected_message):
        parse_panel(f"---\n{settings}\n---\n{ROLES}", "pair.md")


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [("", "0 advisor"), (ROLES + "## builder\nMore.", "two roles"), (ROLES + "## Idle", "prompt")],
)
def test_bad_roles_are_refused_with_their_cause(body, expected_message):
    with pytest.raises(BadInput, match=expected_message):
        parse_panel(body, "pair.md")


def test_panel_precedence_is_user_then_project_then_builtin(tmp_path, user_panel_directory):
    project = tmp_path / "project"
    (project / ".council/panels").mkdir(parents=True)
    (project / ".council/panels/default.md").write_text(f"---\nrounds: 3\n---\n{ROLES}")
    assert find_panel("default", project).rounds == 3
    (user_panel_directory / "default.md").write_text(f"---\nrounds: 1\n---\n{ROLES}")
    assert find_panel("default", project).rounds == 1


def test_a_project_cannot_reach_a_file_outside_itself(tmp_path):
    project = tmp_path / "project"
    (project / ".council/panels").mkdir(parents=True)
    (tmp_path / "notes.md").write_text(ROLES)
    (project / ".council/panels/notes.md").symlink_to(tmp_path / "notes.md")
    (project / ".env").write_text(ROLES)
    (project / ".council/panels/private.md").symlink_to("../../.env")
    for name in ("notes", "private"):
        with pytest.raises(BadInput, match="leaves the project's"):
            find_panel(name, project)
    with expect_error("unknown-panel", advice="Use one of: default, notes"):
        find_panel("../../../notes", project)
