"""Format 1 stays as it was signed, and as the manual gives it (R9).

`python -m tests.record.test_format` signs a bundle for the current format, with keys that it then
discards. It never replaces a bundle.
"""

import hashlib
import json
import os
import tempfile
from pathlib import Path

import msgspec
import pytest

from council import Council
from council.enforcement.publish import PublishValidator
from council.protocol.entry import Entry
from council.protocol.entry_codec import KINDS
from council.protocol.record_paths import FORMAT_VERSION
from council.views import pages
from tests.support import every_kind
from tests.support.scenario import get_reason_codes, run_git

HERE = Path(__file__).parent
BUNDLE, EXPECTED = HERE / "format-1.bundle", HERE / "format-1.json"
FORMAT_2_KINDS = {"auto-merge", "baseline", "review"}


def open_fixture(directory, bundle=BUNDLE):
    run_git(directory, "clone", "--quiet", "--branch=main", bundle, "fixture")
    return Council.open(directory / "fixture", sync=False)


def summarize_state(council):
    """The state as users meet it, so that the shape of its rows is free to change."""
    state = council.get_state()
    log = [state.log[entry_id] for entry_id in state.iter_newest("log")][::-1]
    return {
        "entries": [f"{e.header.id} {e.header.kind} {e.header.author}" for e in log],
        "void": [e.header.kind for e in log if e.void_reason],
        "roles": {name: member.role for name, member in state.roster.members.items()},
        "keys": {
            name: state.roster.list_active_fingerprints(name) for name in state.roster.members
        },
        "proposals": {s: council.show(s).proposal.status for s in state.iter_newest("proposals")},
        "gate": {
            s: " ".join(get_reason_codes(council.gate(s))) for s in state.iter_newest("proposals")
        },
        "disputes": [dispute.disposition for dispute in council.disagreements().disagreements],
    }


@pytest.fixture
def council(tmp_path):
    with open_fixture(tmp_path) as council:
        yield council


def test_r9_the_signed_record_of_format_1_opens_whole_with_the_same_state(council):
    assert summarize_state(council) == json.loads(EXPECTED.read_text("utf-8"))
    assert {entry.kind for entry in council.log(limit=0).entries} == set(KINDS) - FORMAT_2_KINDS
    raw = run_git(council.repo.root, "log", "--format=raw", "origin/council")
    assert "BEGIN SSH SIGNATURE" in raw and "BEGIN PGP SIGNATURE" in raw
    assert council.verify(full=True).findings == []


def test_r8_views_in_the_first_layout_are_reported_as_unchecked(council):
    assert council.verify(full=True).notes == [
        "The views are in another release's layout, 1, and were not checked."
    ]


def test_r8_a_change_to_the_views_needs_a_new_layout_number(council):
    state = council.get_state()
    content = b"".join(
        pages.render_view(state, path) for path in sorted(pages.iter_view_paths(state))
    )
    # Update the digest only together with the number, once that layout has been released.
    assert (pages.LAYOUT, hashlib.sha256(content).hexdigest()[:16]) == (2, "82ff59b6d68af6f7")


def test_g8_a_mirror_that_landed_in_the_first_layout_audits_clean(council):
    assert "- **Layout:** 1" in run_git(council.repo.root, "show", "main:state/record.md")
    assert council.audit().clean


def test_g7_the_gate_accepts_no_new_publish_in_the_first_layout(council):
    council.get_state()
    before, after = (
        run_git(council.repo.root, "rev-parse", f"{rev}^{{tree}}") for rev in ("main^", "main")
    )
    validator = PublishValidator(council.record.trees, council.record.replayed)
    assert "is not what the record says" in validator.find_violation(before, after, [])


def test_the_manual_has_each_kind_with_its_fields_in_order():
    manual = (HERE.parents[1] / "docs" / "entry-kinds.md").read_text("utf-8")
    for name, kind in KINDS.items():
        own = (f for f in msgspec.structs.fields(kind) if f.name not in Entry.__struct_fields__)
        fields = ", ".join(f"`{f.name}{'' if f.required else '?'}`" for f in own)
        mark = " †" if kind.overseers_only or name == "genesis" else ""
        assert f"| `{name}`{mark} | {fields} |" in manual


if __name__ == "__main__":
    new_bundle = HERE / f"format-{FORMAT_VERSION}.bundle"
    if new_bundle.exists():
        raise SystemExit(f"{new_bundle} exists. Delete it first only if its format is unreleased.")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(COUNCIL_HOME=f"{scratch}/home", GIT_CONFIG_GLOBAL=os.devnull)
        team = every_kind.create_every_kind_scenario(Path(scratch))
        run_git(team.path, "bundle", "create", new_bundle, "--branches")
        summary = summarize_state(open_fixture(Path(scratch), new_bundle))
        new_bundle.with_suffix(".json").write_text(json.dumps(summary, indent=1) + "\n", "utf-8")
