"""The views of a state: what they say, their bounds, and which of them an entry touches."""

import posixpath
import re

import pytest

from council.protocol.model import Breach
from council.protocol.record_paths import get_entry_path
from council.protocol.state import State
from council.views import mirror, pages, paths
from tests.support.record_builder import LINE, RecordBuilder, populate_record
from tests.views.test_escaping import to_html


@pytest.fixture(scope="module")
def builder():
    return populate_record(RecordBuilder())


def render_views(state):
    return {path: pages.render_view(state, path) for path in pages.iter_view_paths(state)}


def render_page(builder, path):
    return pages.render_view(builder.state, path).decode()


def list_record_paths(builder):
    signed = (builder.state.log[entry_id].header for entry_id in builder.state.iter_newest("log"))
    log_entry = {get_entry_path(header.position, header.id, header.kind) for header in signed}
    return {"charter.md", *log_entry, *builder.transcripts, *pages.iter_view_paths(builder.state)}


def list_link_targets(path, content):
    targets = re.findall(r'href="([^"]*)"', to_html(content.decode()))
    return {posixpath.normpath(posixpath.join(posixpath.dirname(path), to)) for to in targets}


def test_d4_the_register_has_its_fixed_shape_with_open_objections_first(builder):
    first = render_page(builder, paths.REGISTER).split("\n## ")[1]
    assert first.startswith("2026-03-02 — Objection to Drop the audit table\n")
    labels = re.findall(r"^\*\*(\w+):\*\*", first, re.M)
    assert labels == ["Type", "Context", "Positions", "Disposition", "Notes"]
    assert "\n- reviewer: There is no backup." in first and LINE in first
    assert "**Disposition:** blocking-objection" in first


def test_o4_p6_a_landed_proposal_keeps_its_dissent_and_its_silent_seats(builder):
    text = render_page(builder, "state/proposals/cache.md")
    assert "Landed, with dissent noted" in text and "I accept the risk." in text
    assert re.search(r"\| tester \|.*\| ratification voided by a revision \|", text)
    assert "scribe" not in text
    assert "| scribe | — | — | silent |" in render_page(builder, "state/proposals/drop-table.md")


def test_m4_the_readme_shows_what_is_wrong(builder):
    state = builder.state.create_fork()
    state.edit_breaches()["d" * 40] = Breach("d" * 40, "unsigned", "It is <b>not</b> signed.")
    readme = pages.render_view(state, "README.md").decode()
    assert "has a breach" in readme and "It is &lt;b&gt;not" in readme
    assert "It had no proposal." in readme
    assert re.search(r"owner \[added\]\S+ reviewer's key", readme)
    assert "has a breach" not in render_page(builder, "README.md")


def test_r3_a_revoked_key_stays_among_the_allowed_signers(builder):
    assert f'tester namespaces="git" {builder.keys["tester"]}\n' in render_page(
        builder, paths.SIGNERS
    )
    assert pages.render_view(builder.state, paths.CERTIFICATES) is None


def test_v2_no_view_shows_a_ballot_before_its_reveal():
    builder = RecordBuilder()
    builder.add_proposal("ask", subject="question", text="Ship it?")
    entry_id = builder.add_convene("ask")
    builder.seal_ballots(entry_id, {"builder": "reject"})
    builder.reveal_ballots(entry_id, {"builder": "reject"}, void=True)
    everything = b"".join(render_views(builder.state).values())
    assert b"The reasons of" not in everything and b"to reject" not in everything


def test_v6_the_receipt_counts_each_round_and_names_the_missing(builder):
    ask, thin = (
        render_page(
            builder,
            paths.get_convene_path(
                builder.state.convenes[builder.state.get_series_key("convenes", n)]
            ),
        )
        for n in (0, 1)
    )
    assert "| Blind round | 1 | 1 | 1 | 0 |\n| After rebuttal | 3 | 0 | 0 | 0 |" in ask
    assert "no-quorum (short)" in thin and "**tester** is missing (no-ballot)" in thin


def test_r8_hostile_text_in_every_field_adds_no_markup(builder):
    def list_tags(builder):
        html = (
            to_html(c.decode()) for p, c in render_views(builder.state).items() if p.endswith(".md")
        )
        return [re.findall(r"<(?!p>|br|code|/|em>)(\w+)", document) for document in html]

    hostile = populate_record(RecordBuilder(hostile=True))
    assert list_tags(hostile) == list_tags(builder)
    for path, content in render_views(hostile.state).items():
        assert not re.search(rb"^(\*\*Disposition:\*\* |- owner: )PWN", content, re.M)
        assert list_link_targets(path, content) <= list_record_paths(hostile)


class PageTracker:
    """Re-renders only the touched pages after each entry, and compares with a full render."""

    def __init__(self):
        self.pages, self.full_render_count = {}, 0

    def __call__(self, state, log_entry):
        touched = pages.list_affected_paths(state, log_entry)
        self.full_render_count += touched is None
        for path in ["README.md", *(pages.iter_view_paths(state) if touched is None else touched)]:
            self.pages[path] = pages.render_view(state, path)
        assert {path: view for path, view in self.pages.items() if view} == render_views(state)


@pytest.fixture
def page_tracker(monkeypatch):
    monkeypatch.setattr(paths, "PAGE_SIZE", 3)
    monkeypatch.setattr("council.views.list_pages.PAGE_SIZE", 3)
    return PageTracker()


def test_r8_touched_covers_every_change(page_tracker):
    populate_record(RecordBuilder(on_entry=page_tracker))
    assert page_tracker.full_render_count == 2  # Genesis, and the disowned key.
    older_paths = {paths.get_older_path(series, 1) for series in ("disputes", "proposals")}
    assert older_paths <= set(page_tracker.pages)
    assert all(map(pages.is_view, page_tracker.pages))


def release_guard(builder, objection):
    builder.write_comment("reviewer", "release", "Done.", proposal="first", guard=objection)


def withdraw_objection(builder, objection):
    builder.write_comment("reviewer", "reconsideration", "Met.", on=objection, action="withdraw")


def ratify_as_objector(builder, objection):
    builder.add_ratification("reviewer", "second")


@pytest.mark.parametrize("lift_guard", [release_guard, withdraw_objection, ratify_as_objector])
@pytest.mark.parametrize("path", ["first", "FIRST"])
def test_o5_a_guard_from_another_proposal_rerenders_the_guarded_one(lift_guard, path, page_tracker):
    builder = RecordBuilder(on_entry=page_tracker)
    builder.add_proposal("first")
    builder.add_proposal("second", subject="change", **builder.build_change_fields(path))
    for number in range(3):  # Moves both to an older page.
        builder.add_proposal(f"other-{number}")
    objection = builder.add_objection("first")
    assert "**Status:** Blocked by [a guard]" in render_page(builder, "state/proposals/second.md")
    lift_guard(builder, objection)
    assert "**Status:** Open" in render_page(builder, "state/proposals/second.md")


def test_i2_a_contested_intent_rerenders_its_proposals(page_tracker):
    builder = RecordBuilder(on_entry=page_tracker)
    intent = builder.write_entry("owner", "distillation", "Go faster.", to=["builder"])
    builder.add_proposal("cache", implements=intent)
    disagreement = builder.add_disagreement(on=intent)
    assert "| Blocked |" in render_page(builder, paths.PROPOSALS)
    decision = builder.write_comment("owner", "decision", "Go ahead.", on=disagreement)
    assert "| Open |" in render_page(builder, paths.PROPOSALS)
    builder.add_objection(decision=decision)
    assert "| Blocked |" in render_page(builder, paths.PROPOSALS)


@pytest.mark.parametrize(
    ("published", "signed", "expected"),
    [(1, 1, True), (1, pages.LAYOUT, False), (0, 1, False), (pages.LAYOUT, pages.LAYOUT, False)],
)
def test_g3_an_earlier_layout_needs_the_signed_readme_to_agree(published, signed, expected):
    anchor, readme = b"- **Layout:** %d\n" % published, b"<!-- council layout %d -->" % signed
    assert mirror.is_earlier_layout(anchor, readme) == expected


def test_r8_older_items_go_to_fixed_pages_and_an_open_objection_stays():
    builder = RecordBuilder()
    builder.add_proposal("old")
    builder.add_objection("old", reason="An old objection.")
    for number in range(230):
        builder.add_disagreement(text=f"Position {number}.")
    register = render_page(builder, paths.REGISTER)
    assert register.count("\n## ") == 101 and "An old objection." in register
    everything = b"".join(render_views(builder.state).values())
    assert all(b"Position %d." % number in everything for number in range(230))
    assert pages.render_view(builder.state, paths.get_older_path("disputes", 2)) is None


def test_r8_the_longest_texts_leave_every_view_under_400_kb():
    builder = RecordBuilder()
    builder.add_proposal("big")
    for _ in range(110):
        builder.add_objection("big", reason="<&>" * 30_000)
    assert max(map(len, render_views(builder.state).values())) <= 400_000
    register = render_page(builder, paths.REGISTER)
    assert register.count("\n## ") == 110 and "(clipped: " in register


def test_an_entry_costs_the_same_rows_however_long_the_record():
    def count_loaded_rows(builder):
        builder.add_ratification("tester", "p0")
        state = State(builder.state)
        for path in [
            "README.md",
            *pages.list_affected_paths(state, state.log[next(state.iter_newest("log"))]),
        ]:
            pages.render_view(state, path)
        return sum(len(table.rows) for table in state.tables.values())

    short, long = RecordBuilder(), RecordBuilder()
    for builder, count in ((short, 30), (long, 300)):
        for number in range(count):
            builder.add_proposal(f"p{number}")
    assert count_loaded_rows(short) == count_loaded_rows(long)


@pytest.mark.parametrize(
    "path", ["state/proposals/none.md", "state/proposals/001/cache.md", "state/older/x/0000.md", ""]
)
def test_a_path_with_no_page_renders_nothing(builder, path):
    assert pages.render_view(builder.state, path) is None


def test_views_are_told_by_name_and_their_layout_by_the_readme(builder):
    others = "charter.md", ".github/a.yml", "conversations/a.md", "state/log/0/a.md", "state/log"
    assert not any(map(pages.is_view, others)) and pages.is_view("state/later.md")
    assert pages.read_layout(pages.render_view(builder.state, "README.md")) == pages.LAYOUT
    assert pages.read_layout(b"# Edited\n<!-- council layout 9 -->") is None


@pytest.mark.parametrize("branch", ["main", "release/next"])
def test_g3_every_link_of_the_mirror_leads_to_a_file_on_one_branch_or_the_other(branch):
    aside = "state/roster.before-council.md"
    builder = populate_record(RecordBuilder(branch=branch, files={aside: "100644:" + "a" * 40}))
    files = mirror.render_mirror(builder.state, "e" * 40)
    forge = {f"council/{path}" for path in list_record_paths(builder)}
    forge |= {f"{branch}/{path}" for path in (*files, aside)}
    for path, content in files.items():
        assert mirror.is_owned(builder.state, path)
        if content and path != "charter.md":
            assert b"dated copy" in content[:80]
            assert list_link_targets(f"{branch}/{path}", content) <= forge
    assert f"{branch}/{aside}" in list_link_targets(
        f"{branch}/state/record.md", files["state/record.md"]
    )
    assert files["charter.md"] == builder.state.charter.text.encode()
    assert [path for path in files if files[path] is None] == list(builder.transcripts)
    assert mirror.read_anchor(files["state/record.md"]) == (builder.state.id, "e" * 40)


@pytest.mark.parametrize(
    "path",
    [
        "README.md",
        "state/README.md",
        "state/machine.py",
        "state/proposals/README.md",
        "state/proposals/a.before-council.md",
        "conversations/README.md",
        "conversations/notes-0123456789.md",
        "proposals/cache.md",
    ],
)
def test_g3_a_project_keeps_its_own_files(builder, path):
    assert not mirror.is_owned(builder.state, path)


def test_g3_a_later_publish_leaves_closed_pages_alone():
    builder = populate_record(RecordBuilder())
    before = mirror.render_mirror(builder.state, "e" * 40)
    builder.write_entry("builder", "observation", "Later.")
    after = mirror.render_mirror(builder.state, "f" * 40)
    assert before["state/proposals/cache.md"] == after["state/proposals/cache.md"]
    assert before[paths.REGISTER] != after[paths.REGISTER]
    assert mirror.read_anchor(before["state/record.md"] + after["state/record.md"]) is None
