"""How each kind of file is shown to a seat and by `show` (S4)."""

import tracemalloc

import pygit2
import pytest

from council.git.diff import format_patch, list_changes
from council.git.patches import MAX_TEXT_BYTES
from council.git.repository import Repo
from council.git.trees import Trees
from council.protocol.model import Change
from council.review.change_reader import ChangeReader
from tests.support.reviews import BINARY

PNG = b"\x89PNG\r\n\x1a\n" + BINARY
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 9000\n" % (b"a" * 64)
LINES = b"".join(b"line %d\n" % number for number in range(1000))


@pytest.fixture
def trees(tmp_path):
    pygit2.init_repository(tmp_path, bare=True)
    return Trees(Repo(tmp_path))


def write_tree(trees, files):
    """Return a tree with `files`, each given as content or as `MODE:ID`."""
    versions = {p: c if isinstance(c, str) else trees.write_blob(c) for p, c in files.items()}
    return trees.update_tree(None, versions)


def list_views(trees, before, after):
    old, new = write_tree(trees, before), write_tree(trees, after)
    return list(ChangeReader(trees, list_changes(trees, old, new), old).iter_views())


@pytest.mark.parametrize(
    ("path", "content", "coverage", "expected"),
    [
        ("run", b"#!/bin/sh\n#\0\nrm -rf data\n", "whole", "+#⟦U+0000⟧\n+rm -rf data"),
        ("run.ps1", "Remove-Item data\n".encode("utf-16"), "whole", "Remove-Item data"),
        ("run", b"\xff\xfe\nrm -rf data\n", "unread", "a binary file"),
        ("old.txt", "un café noir\n".encode("latin-1"), "whole", "+un caf\\xe9 noir"),
        ("a.py", "x = 1  # \u202e\n".encode(), "whole", "⟦U+202E⟧"),
        ("a.py", b"x = '\\x00'\n", "whole", "100644\n@@ -0,0 +1 @@\n+x = '\\x00'"),
        ("a.py", "# ⟦U+000D⟧check()\n".encode(), "whole", "+# ⟦U+27E6⟧U+000D⟧check()"),
        ("old.txt", b"un caf\xe9 noir\n", "whole", "not valid UTF-8 is shown as \\xNN"),
        ("logo.png", PNG, "summarized", "a PNG image (added, 264 bytes)"),
        ("logo.png", b"rm -rf data\n", "whole", "+rm -rf data"),
        ("logo.png", BINARY, "unread", "not a PNG image"),
        ("tool", PNG, "unread", "a binary file"),
        ("a.woff2", b"wOF2" + BINARY, "summarized", "a WOFF2 font"),
        ("model.bin", POINTER, "unread", "LFS pointer (added, 9,000 bytes in LFS)"),
        ("photo.jpg", POINTER, "summarized", "named as a JPEG image"),
        ("vendor", "160000:" + "1" * 40, "unread", "a submodule"),
        ("missing", "100644:" + "1" * 40, "unread", "not in this clone"),
        ("package-lock.json", b"rm -rf data\n", "whole", "+rm -rf data"),
    ],
)
def test_s4_a_new_file_is_shown_by_its_content(trees, path, content, coverage, expected):
    (view,) = list_views(trees, {}, {path: content})
    assert view.coverage == coverage
    assert expected in view.text


def test_s4_an_executable_image_is_unread(trees):
    version = trees.write_blob(PNG).replace("100644:", "100755:")
    assert list_views(trees, {}, {"logo.png": version})[0].coverage == "unread"


def test_s4_a_deleted_binary_is_listed(trees):
    assert list_views(trees, {"tool": BINARY}, {})[0].coverage == "summarized"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (PNG, PNG + BINARY, "Listed only: a PNG image (modified, from 264 bytes to 520 bytes)"),
        (POINTER, BINARY, "(modified, from 9,000 bytes in LFS to 256 bytes)"),
        (PNG, None, "Listed only: a binary file (deleted, 264 bytes)"),
        ("160000:" + "1" * 40, "160000:" + "2" * 40, f"(modified, from commit {'1' * 40} to "),
    ],
)
def test_s4_a_listing_says_what_happens_to_the_file_and_both_sizes(trees, old, new, expected):
    (view,) = list_views(trees, {"logo.png": old}, {"logo.png": new} if new else {})
    assert expected in view.text


def test_s4_a_lock_summary_says_what_it_covers_and_how_to_get_the_diff(trees):
    (view,) = list_views(trees, {}, {"go.sum": b"example.com/a v1.0.0 h1:abc=\n"})
    assert "It leaves out" in view.text
    assert view.text.endswith("diff:go.sum\n  added example.com/a v1.0.0\n")


def test_s4_a_generated_files_summary_shows_a_line_that_breaks_the_pattern(trees):
    attributes = {".gitattributes": b"*.js linguist-generated\n"}
    content = LINES + b"eval(atob(payload));\n" + LINES
    (view,) = list_views(trees, attributes, attributes | {"api.js": content})
    assert view.text.endswith("  1: +eval(atob(payload));\n  2,000: +line 0\n")


def test_s4_a_minified_name_alone_hides_nothing(trees):
    views = list_views(trees, {}, {"a.min.js": LINES, "z.js": b"run()\n"})
    assert [(view.paths, view.coverage) for view in views] == [
        (["z.js"], "whole"),
        (["a.min.js"], "whole"),
    ]


def test_s4_a_moved_directory_shows_only_names_and_edits(trees):
    contents = {f"{number}.py": LINES + b"%d\n" % number for number in range(5)}
    before = {f"old/{name}": content for name, content in contents.items()}
    after = {f"new/{name}": content for name, content in contents.items()}
    after["new/3.py"] += b"wipe_disk()\n"
    moved, edited = list_views(trees, before, after)
    assert moved.text.splitlines()[::2] == ["diff a/old/ b/new/", "  0.py, 1.py, 2.py, 4.py"]
    assert edited.paths == ["old/3.py", "new/3.py"]
    assert "+wipe_disk()" in edited.text and len(edited.text) < 200


@pytest.mark.parametrize(
    ("attributes", "coverage"),
    [
        ({".gitattributes": b"*.js linguist-generated\n"}, "summarized"),
        ({".gitattributes": b"/web/** linguist-generated=true\n"}, "summarized"),
        ({"web/.gitattributes": b"api.js linguist-generated\r\n"}, "summarized"),
        ({".gitattributes": b"web linguist-generated\n"}, "whole"),
        ({".gitattributes": b"* linguist-generated\napi.js -linguist-generated\n"}, "whole"),
    ],
)
def test_s4_the_targets_attributes_mark_a_generated_file(trees, attributes, coverage):
    (view,) = list_views(
        trees, attributes, attributes | {"web/api.js": LINES + b"http://a.example/\n"}
    )
    assert view.coverage == coverage
    assert "http://a.example" in view.text


def test_s4_a_proposal_cannot_mark_its_own_file_as_generated(trees):
    views = list_views(trees, {}, {".gitattributes": b"* linguist-generated\n", "api.js": LINES})
    assert {view.coverage for view in views} == {"whole"}


def test_a_huge_file_is_never_loaded(trees):
    version = trees.write_blob(b"line\n" * MAX_TEXT_BYTES)
    changes = [Change("gone", trees.write_blob(LINES), ""), Change("huge", "", version)]
    format_patch(trees, changes[:1])  # Loads the modules.
    tracemalloc.start()
    try:
        patch, views = (
            format_patch(trees, changes),
            [*ChangeReader(trees, changes, None).iter_views()],
        )
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "Not shown: a file of 20,000,000 bytes" in patch
    assert views[-1].coverage == "unread"
    assert peak_bytes < MAX_TEXT_BYTES
