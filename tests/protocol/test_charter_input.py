"""A charter's settings are honoured or refused, and never ignored."""

import pytest

from council.protocol.charter import read_charter
from council.protocol.charter_input import normalize_charter
from council.services import init
from tests.support.record import expect_error
from tests.support.scenario import CHARTER_PROSE

SETTINGS = "window: 0\nclasses:\n  schema:\n    paths: [db/]\n    overseer: true\n"
HONOURED = {
    "licence": f"<!-- SPDX-License-Identifier: MIT -->\n---\n{SETTINGS}---\n{CHARTER_PROSE}",
    "heading": f"# Our charter\n\n---\n{SETTINGS}---\n{CHARTER_PROSE}",
    "underlined heading": (
        f"Our charter\n---\n\nIntroduction.\n\n---\n{SETTINGS}---\n{CHARTER_PROSE}"
    ),
    "document marker": f"---\n---\n{SETTINGS}---\n{CHARTER_PROSE}",
    "at the end": f"{CHARTER_PROSE}\n---\n# A comment\n{SETTINGS}---\n",
}
REFUSED = {
    "toml": ('+++\nwindow = "0"\n[classes.schema]\n+++\n', "ignored-settings", "`+++` on line 1"),
    "four dashes": (f"----\n{SETTINGS}----\n", "ignored-settings", "`----` on line 1"),
    "long dash": (f"—\n{SETTINGS}—\n", "ignored-settings", "`—` on line 1"),
    "no delimiters": (SETTINGS, "ignored-settings", "`window` outside front matter"),
    "code block": (f"```yaml\n{SETTINGS}```\n", "ignored-settings", "outside front matter"),
    "second block": (f"---\nhold: 1m\n---\n---\n{SETTINGS}---\n", "ignored-settings", "line 4"),
    "closed early": (f"---\nhold: 1m\n---\n{SETTINGS}", "ignored-settings", "outside front matter"),
    "tab": ("---\nclasses:\n\tdb: {}\n---\n", "bad-front-matter", "line 3: YAML is indented with"),
    "fence": (f"---\n```yaml\n{SETTINGS}```\n---\n", "bad-front-matter", "code fence"),
    "misspelt": ("# Title\n---\nwindow: 1h\nclases: {}\n---\n", "unknown-setting", "`clases`"),
    "braces": (
        "---\nclasses:\n  schema:\n    paths:\n      - db/*.{sql,py}\n---\n",
        "bad-setting",
        "`{sql,py}`",
    ),
    "braces in a string": ("---\nungoverned: docs/*.{md,txt}\n---\n", "bad-setting", "{md,txt}"),
    "no comma": ("---\nclasses: {db: {paths: [db/ src/]}}\n---\n", "bad-setting", "`db/ src/`"),
    "branch pattern": ("---\ngoverned: [release/*]\n---\n", "bad-setting", "`release/*`"),
}
ONLY_PROSE = [
    "# Title\n\n---\n\nQuorum: enough of us to matter.\n\n---\n",
    "---\n---\nNote: be kind.\n\n---\n",
    "Classes:\n\n- Those who build.\n",
    "Hold: think before you act.\n\nWindow. A time to object.\n",
    "---\nhold: 1m\n---\nFor example:\n\n```yaml\n---\nwindow: 4h\n---\n```\n",
]


@pytest.mark.parametrize("text", HONOURED.values(), ids=HONOURED)
def test_init_honours_settings_below_other_text(create_council, tmp_path, text):
    (tmp_path / "given.md").write_text(text)
    team = create_council(charter=tmp_path / "given.md")
    team.propose("schema", {"db/schema.sql": "SELECT 1;\n"})
    assert team.list_reason_codes("schema") == ["overseer"]


def test_amend_honours_settings_below_a_heading(team, tmp_path):
    (tmp_path / "new.md").write_text(HONOURED["heading"])
    amendment = team.builder.amend(tmp_path / "new.md")
    assert "class schema, overseer: none -> yes" in amendment.changes
    assert "# Our charter" in team.builder.show(amendment.slug).proposal.text


@pytest.mark.parametrize(("prefix", "code", "cause"), REFUSED.values(), ids=REFUSED)
def test_settings_that_would_be_ignored_are_refused(
    create_council, team, tmp_path, prefix, code, cause
):
    (tmp_path / "new.md").write_text(prefix + CHARTER_PROSE)
    with expect_error(code) as init_error:
        create_council(charter=tmp_path / "new.md")
    with expect_error(code) as amend_error:
        team.builder.amend(tmp_path / "new.md")
    assert cause in init_error.value.message
    assert amend_error.value.message == init_error.value.message


@pytest.mark.parametrize("prefix", ONLY_PROSE)
def test_prose_that_resembles_a_setting_is_left_alone(prefix):
    assert normalize_charter(prefix + CHARTER_PROSE) == prefix + CHARTER_PROSE


@pytest.fixture
def legacy_team(create_council, tmp_path, monkeypatch):
    """A council whose charter was sealed with settings that replay ignores."""
    (tmp_path / "given.md").write_text(HONOURED["heading"])
    with monkeypatch.context() as patch:
        patch.setattr(init, "normalize_charter", str)
        patch.setattr(init, "check_charter", read_charter)
        return create_council(charter=tmp_path / "given.md")


def test_a_sealed_charter_keeps_its_meaning(legacy_team):
    assert legacy_team.builder.verify(full=True).sound
    classes = legacy_team.builder.roster().classes
    assert "schema" not in [proposal_class.name for proposal_class in classes]


def test_doctor_reports_ignored_settings_in_a_sealed_charter(legacy_team):
    (check,) = (
        check for check in legacy_team.builder.doctor().checks if check.code == "charter-settings"
    )
    assert check.state == "fail"
    assert "council amend" in check.next


METADATA = (
    "parent: Decisions\nnav_order: 7\ndecision-makers: [a, b]\nconsulted:\ncssclasses: [wide]\n"
    "deadline: 2027-03-01\npublic: true\nsidebar: {order: 2}\n"
)


def test_other_tools_front_matter_is_kept_as_metadata(create_council, tmp_path):
    (tmp_path / "given.md").write_text(text := f"---\n{METADATA}window: 1h\n---\n{CHARTER_PROSE}")
    team = create_council(charter=tmp_path / "given.md")
    charter = team.owner.get_state().charter
    assert (charter.text, charter.window) == (text, 3600)
    assert "`parent`, `nav_order`" in team.init_result.notes[0]
    (tmp_path / "new.md").write_text(text.replace("1h", "2h"))
    assert len(team.builder.amend(tmp_path / "new.md").changes) == 1
    team.owner.site(tmp_path / "site")
    assert any("Review window" in page.read_text() for page in (tmp_path / "site").rglob("*.html"))


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("windwo: 1h", "`window`"),
        ("vetoWindow: 1h", "`veto_window`"),
        ("class: {}", "`classes`"),
        ("governed-branches: [dev]", "`governed`"),
        ("review_period: 2 days", "take a duration"),
        ("council:\n  quorum: 2/3", "top level"),
        ("classes:\nschema:\n  words: [table]", "under `classes:`"),
        ("money:\n  paths: [billing/]", "under `classes:`"),
        ("ratifications: 2", "name of a class"),
        ("charter: 3/4", "under `thresholds:`"),
    ],
)
def test_a_key_that_resembles_a_setting_is_refused(source, advice):
    with expect_error("unknown-setting", advice=advice):
        normalize_charter(f"---\n{source}\n---\n{CHARTER_PROSE}")


def test_r12_format_1_refuses_metadata_as_it_always_did(create_council, tmp_path, monkeypatch):
    monkeypatch.setattr("council.services.init.FORMAT_VERSION", 1)
    team = create_council()
    (tmp_path / "new.md").write_text(f"---\n{METADATA}---\n{CHARTER_PROSE}")
    with expect_error("unknown-setting", advice="council upgrade") as raised:
        team.builder.amend(tmp_path / "new.md")
    assert raised.value.message == "The charter has no setting `parent`."
