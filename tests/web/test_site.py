"""The static site, read as files."""

import json
import re
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from council import BadInput
from council.cli import main
from council.web import markup
from council.web.page import MAX_PAGE_BYTES
from tests.support.record_builder import RecordBuilder
from tests.support.scenario import run_git
from tests.support.sites import (
    ParsedPage,
    build_hostile_record,
    build_site,
    find_broken_links,
    read_files,
)


def render_site(builder):
    site = build_site(builder)
    return {path: site.render_page(path) for path in site.iter_paths()}


def test_no_link_is_broken(busy, demo_site):
    for directory in (busy.site, demo_site):
        assert find_broken_links(read_files(directory)) == []


def test_a_council_with_nothing_but_its_genesis_has_a_whole_site():
    files = render_site(RecordBuilder())
    assert find_broken_links(files) == []
    assert b"Nothing waits for a human" in files["index.html"]


def test_a_proposals_page_has_its_diff_its_dissent_and_the_gates_reasons(busy):
    page = (busy.site / "proposals/drop-audit-table.html").read_text()
    for shown in (
        "<del>",
        "<strong>40%</strong>",
        "<blockquote>Do not destroy data without a tested way back.</blockquote>",
        "waits for an overseer",
        "The saving is real.",
    ):
        assert shown in page


def test_the_charter_page_has_the_diff_of_each_amendment(busy):
    assert re.search("<ins>.*Rehearse each rollback", (busy.site / "charter.html").read_text())


def test_the_log_shows_each_signing_key(busy):
    log = (busy.site / "log.html").read_text()
    assert all(key in log for key in busy.builder.get_state().roster.keys)


def test_a_fresh_clone_shows_the_diff_of_a_branch_that_is_gone(create_council, tmp_path):
    team = create_council(remote=True)
    team.propose("gone", {"notes.txt": "A new line.\n", "big.txt": "x\n" * 600_000})
    run_git(team.remote, "update-ref", "-d", "refs/heads/gone")
    run_git(tmp_path, "clone", "--quiet", "--no-local", team.remote, "reader")
    with team.open_council(None, tmp_path / "reader") as reader:
        reader.site(tmp_path / "site")
    page = (tmp_path / "site/proposals/gone.html").read_text()
    assert "<ins>A new line.</ins>" in page and "Not shown: the file is over" in page


def test_hostile_text_in_every_field_adds_no_element_or_address():
    builder = build_hostile_record()
    builder.write_comment("builder", "observation", "\uffff\ufffe")
    files = render_site(builder)
    assert find_broken_links(files) == []
    for path in (path for path in files if path.endswith(".html")):
        assert "\u202e".encode() not in files[path]
        for tag, attributes in ParsedPage(files[path]).tags:
            assert not any(name.startswith("on") or name == "style" for name in attributes)
            assert tag not in ("script", "img") or "static/" in attributes["src"]
    titles = ElementTree.fromstring(files["feed.xml"]).findall("{*}entry/{*}title")
    assert len(titles) == 50 and any("<script>" in title.text for title in titles)


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("![a](https://a.example/b.png)", "<p>[image: a]</p>"),
        ("[a](javascript:alert(1)) [b](docs/b.md)", "<p>a b</p>"),
        ("[a](https://a.example)", '<a href="https://a.example" rel="nofollow noreferrer ugc">'),
        ("# Recent decisions", '<p class="heading level-1">'),
        ("| a |\n|:-:|\n| b |", "<td>b</td>"),
        ("[" * 50_000, '<p class="words">[[['),
    ],
    ids=range(6),
)
def test_markdown_keeps_its_form_and_loses_its_reach(text, html):
    assert html in markup.render_prose(text)


def test_the_longest_texts_leave_every_page_under_its_limit():
    builder = RecordBuilder()
    builder.add_proposal("big", text='"<&>' * 240_000)
    for _ in range(45):
        builder.add_objection("big", reason='"<&>' * 20_000)
    files = render_site(builder)
    assert max(map(len, files.values())) <= MAX_PAGE_BYTES
    assert files["disagreements.html"].count(b"<article") == 40
    assert find_broken_links(files) == []


def test_long_entries_are_split_over_index_files_and_not_shortened():
    builder = RecordBuilder()
    for index in range(60):
        builder.write_comment("builder", "observation", f"{'filler ' * 2_000}needle{index}")
    parts = [content for path, content in render_site(builder).items() if "data/search" in path]
    assert len(parts) == 2 and max(map(len, parts)) <= MAX_PAGE_BYTES
    assert b"".join(parts).count(b"needle") == 60


def test_v2_a_ballot_that_was_revealed_out_of_turn_is_on_no_page():
    builder = RecordBuilder()
    builder.add_proposal("ask", subject="question", text="Ship it?")
    entry_id = builder.add_convene("ask")
    builder.seal_ballots(entry_id, {"builder": "reject"})
    builder.reveal_ballots(entry_id, {"builder": "reject"}, void=True)
    assert not any(b"The reasons of" in content for content in render_site(builder).values())


def test_a_breach_is_on_every_page_until_it_is_repaired(team, tmp_path):
    team.propose("change")
    team.tamper_with_record({"charter.md": b"Anything goes.\n"}, signed_by="builder")
    assert not team.reviewer.site(tmp_path / "site").sound
    pages = [content for path, content in read_files(tmp_path / "site").items() if ".html" in path]
    assert len(pages) > 10
    assert b"1 proposal is blocked" in (tmp_path / "site/index.html").read_bytes()
    assert all(b"has a breach" in page and b"signed by builder" in page for page in pages)
    team.owner.repair(reason="It was a mistake.")
    assert team.reviewer.site(tmp_path / "site").sound
    assert not any(b"has a breach" in content for content in read_files(tmp_path / "site").values())


def test_r7_a_rewritten_record_is_on_every_page_and_no_proposal_looks_clear(
    create_council, tmp_path
):
    team = create_council(remote=True, settings="window: 0s")
    head = team.propose("change").commit
    team.builder.observe("This will be cut.")
    team.reviewer.sync()
    team.set_branch("council", head)
    assert not team.reviewer.site(tmp_path / "site").sound
    files = read_files(tmp_path / "site")
    assert all(b"failed verification" in page for path, page in files.items() if ".html" in path)
    assert b"1 proposal is blocked" in files["index.html"]
    assert b"holds it back" not in files["proposals/change.html"]


def test_g2_a_merge_that_nobody_has_noted_shows_as_landed(create_council, tmp_path):
    team = create_council(remote=True, settings="window: 0s")
    team.propose("change")
    with team.open_council(None, team.get_clone_path("reader")) as reader:
        reader.merge("change")
        reader.site(tmp_path / "site")
    files = read_files(tmp_path / "site")
    assert b"In review" not in files["index.html"]
    assert b"The gate" not in files["proposals/change.html"]
    assert all(b"is-landed" in files[path] for path in ("proposals.html", "proposals/change.html"))


def test_an_added_line_cannot_pose_as_a_removed_one(team, tmp_path):
    team.propose("change", {"a.py": "safe()\r-drop()\u2028-drop()\n"})
    team.builder.site(tmp_path / "site")
    assert "<del>" not in (tmp_path / "site/proposals/change.html").read_text()


def test_a_build_replaces_only_what_an_earlier_one_wrote(create_council, tmp_path):
    first, second, directory = create_council(), create_council(), tmp_path / "site"
    first.propose("old")
    first.builder.site(directory)
    (directory / "proposals/mine.html").write_text("Mine.")
    second.builder.site(directory)
    assert [path.name for path in (directory / "proposals").iterdir()] == ["mine.html"]


def test_a_directory_with_other_files_is_refused(team):
    with pytest.raises(BadInput, match="neither an empty folder nor a site"):
        team.builder.site(team.path)
    assert run_git(team.path, "status", "--porcelain") == ""


def test_the_commands_print_for_people_and_as_json(busy, tmp_path):
    def run_command(*arguments):
        result = CliRunner().invoke(main, ["-C", str(busy.path), *arguments])
        assert result.exit_code == 0, result.output
        return result.stdout

    built = json.loads(run_command("site", str(tmp_path / "a"), "--json"))
    assert built["sound"] and built["files"] == len(read_files(tmp_path / "a")) - 3
    assert "a/index.html" in run_command("site", str(tmp_path / "a"))
    assert json.loads(run_command("insights", "--json"))["calibration"]["cases"] == 2
    assert "1 of 5 proposals were unanimous" in run_command("insights")


def test_the_track_record_counts_judged_decisions(busy):
    scores = {
        row.score.member: (row.score.points, row.cases) for row in busy.owner.insights().track
    }
    assert scores == {"builder": (1, 1), "reviewer": (0, 0), "skeptic": (0, 1)}
