"""Input files parse the same with any line ending, byte-order mark or whitespace."""

import pytest

from council import Council
from tests.support.record import expect_error, list_findings
from tests.support.scenario import run_git

CHARTER = "---\nwindow: 1h\nungoverned: [docs/]\n---\n# Rules\n\n- Keep the logs.\n"
PROPOSAL = "---\ntitle: Add a cache\n---\nIt is slow.\n"
DISTILLATION = "---\nto: [builder]\nconstraints:\n  - Keep the logs.\n---\nSpeed it up.\n"
FILE_VARIANTS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n\n" + text.replace(":", ": ").replace("---\n", "---\n\n"),
    "trailing spaces": lambda text: text.replace("\n", " \n"),
    "no last line end": str.rstrip,
    "capitals": lambda text: text.replace("---\nt", "---\nT").replace("window", "Window"),
}


@pytest.mark.parametrize(
    ("variant", "encoding"),
    [*((name, "utf-8") for name in FILE_VARIANTS), ("crlf", "utf-16"), ("bom", "utf-16-be")],
)
def test_file_variants_parse_to_the_same_values(create_council, tmp_path, variant, encoding):
    def write_file(name, text):
        (tmp_path / name).write_bytes(FILE_VARIANTS[variant](text).encode(encoding))
        return tmp_path / name

    team = create_council(charter=write_file("charter.md", CHARTER))
    slug = team.builder.propose(write_file("cache.md", PROPOSAL)).slug
    team.skeptic.object(slug, line="Keep the logs.", reason="It drops them.")
    distillation_id = team.owner.distill(file=write_file("intent.md", DISTILLATION)).id
    state = team.owner.get_state()
    assert (state.charter.window, bool(state.charter.ungoverned)) == (3600, True)
    proposal, distillation = state.proposals["cache"], state.distillations[distillation_id]
    assert (proposal.title, proposal.latest_revision.header.text) == ("Add a cache", "It is slow.")
    assert (distillation.to, distillation.constraints) == (["builder"], ["Keep the logs."])
    assert distillation.header.text == "Speed it up."
    assert list_findings(team.owner) == []


@pytest.mark.parametrize(
    "text",
    [
        "---\nto: builder\nobjective: Ship it 🚀.\n",
        '{"to": ["builder"], "objective": "Ship it \\ud83d\\ude80.", "constraints": null}',
    ],
)
def test_a_distillation_may_be_a_yaml_or_json_document(team, tmp_path, text):
    (tmp_path / "intent").write_bytes(text.encode())
    distillation_id = team.owner.distill(file=tmp_path / "intent").id
    distillation = team.owner.get_state().distillations[distillation_id]
    assert (distillation.header.text, distillation.constraints) == ("Ship it 🚀.", [])


def test_a_legacy_encoding_is_refused_with_its_line(create_council, tmp_path):
    (tmp_path / "charter.md").write_bytes(f"{CHARTER}- Grüße.\n".encode("cp1252"))
    with expect_error("not-utf8", advice="Save it as UTF-8") as raised:
        create_council(charter=tmp_path / "charter.md")
    assert "line 8 has the byte 0xFC" in raised.value.message


def test_a_checkout_with_autocrlf_is_not_drift(create_council, private_home):
    (private_home / ".gitconfig").write_text("[core]\n\tautocrlf = true\n")
    team = create_council(settings="window: 0")
    assert b"\r\n" in (team.path / "charter.md").read_bytes()
    init_result = Council.init(
        team.path, overseer={"owner": team.owner_key}, seat="builder", redo=True
    )
    assert team.owner.get_state().id == init_result.id
    (team.path / "paper.md").write_bytes(b"# A paper\r\n")
    team.builder.merge(team.builder.propose(team.path / "paper.md").slug)
    team.builder.publish()
    assert b"\r\n" in (team.path / "state" / "record.md").read_bytes()
    assert run_git(team.path, "status", "--porcelain") == ""
    assert (list_findings(team.owner), team.owner.audit().clean) == ([], True)
