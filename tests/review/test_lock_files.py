"""A lock file's summary has each change that a reviewer must see (S4)."""

import json

import pytest

from council.review.lock_files import summarize_lock_file

ARCHIVE = "https://registry.example/pad/-/pad-VERSION.tgz"
TEMPLATES = {
    "package-lock.json": json.dumps(
        {
            "packages": {
                "node_modules/pad": {"version": "VERSION", "resolved": ARCHIVE, "integrity": "SUM"}
            }
        }
    ),
    "composer.lock": json.dumps(
        {
            "packages": [
                {"name": "pad", "version": "VERSION", "dist": {"url": ARCHIVE, "shasum": "SUM"}}
            ]
        }
    ),
    "Pipfile.lock": json.dumps({"default": {"pad": {"version": "VERSION", "hashes": ["SUM"]}}}),
    "uv.lock": '[[package]]\nname = "pad"\nversion = "VERSION"\n'
    f'sdist = {{ url = "{ARCHIVE}", hash = "SUM", size = 9 }}\n',
    "Cargo.lock": '[[package]]\nname = "pad"\nversion = "VERSION"\nchecksum = "SUM"\n',
    "yarn.lock": '# yarn lockfile v1\n\npad@^1.0.0:\n  version "VERSION"\n'
    f'  resolved "{ARCHIVE}#SUM"\n  integrity SUM\n',
    "pnpm-lock.yaml": "packages:\n\n  pad@VERSION:\n    resolution: {integrity: SUM}\n\n"
    "snapshots:\n\n  pad@VERSION: {}\n",
    "go.sum": "pad VERSION h1:SUM\n",
}


def build_lock_file(name, version="v1.0", checksum="aaa"):
    return TEMPLATES[name].replace("VERSION", version).replace("SUM", checksum)


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_routine_bump_is_one_line(name):
    summary = summarize_lock_file(name, build_lock_file(name), build_lock_file(name, "v1.1", "bbb"))
    assert summary == "changed pad v1.0 -> v1.1"


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_new_checksum_for_the_same_version_is_named(name):
    summary = summarize_lock_file(
        name, build_lock_file(name), build_lock_file(name, checksum="bbb")
    )
    assert "version v1.0 has other checksums" in summary


@pytest.mark.parametrize("name", TEMPLATES)
def test_added_and_removed_packages_are_named(name):
    old = build_lock_file(name)
    lines = summarize_lock_file(name, old, old.replace("pad", "trim")).split("\n")
    assert lines == ["removed pad v1.0", "added trim v1.0"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("registry.example", "mirror.example", "new source, for pad: https://mirror.example/"),
        ("https:", "http:", "new source, for pad: http://"),
        ("/pad/-/pad-", "/evil/-/evil-", "/evil/-/evil-"),
        ("/pad/-/", "/@evil/pad/-/", "/@evil/pad/-/"),
        (ARCHIVE.replace("VERSION", "v1.0"), "file:../pad", "resolved = file:../pad"),
        ('"integrity"', '"hasInstallScript": true, "integrity"', "hasInstallScript = True"),
        ('"integrity"', '"dependencies": {"a": "npm:evil@1"}, "integrity"', "npm:evil@1"),
        ('"integrity"', '"license"', "lost its checksums"),
        ('{"packages"', '{"command": "wipe", "packages"', "command = wipe"),
    ],
)
def test_an_unusual_source_or_field_is_shown(old, new, expected):
    text = build_lock_file("package-lock.json")
    assert expected in summarize_lock_file("package-lock.json", text, text.replace(old, new))


def test_a_file_with_an_oversized_key_has_no_summary():
    text = json.dumps({"k" * 1000: {"a": 1}})
    assert summarize_lock_file("package-lock.json", "", text) is None


def test_a_move_between_two_known_registries_is_shown():
    public = build_lock_file("uv.lock")
    other = public.replace("pad", "trim")
    private = public.replace("registry.example", "internal.example")
    summary = summarize_lock_file("uv.lock", private + other, public + other)
    assert "now comes from https://registry.example" in summary


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_script_under_a_lock_files_name_has_no_summary(name):
    assert summarize_lock_file(name, "", "rm -rf data\n") is None
