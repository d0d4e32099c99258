"""An inexact citation is matched to the nearest line of the charter (S3)."""

from pathlib import Path

import pytest

from council.protocol.citations import find_nearest_line

CHARTER = (Path(__file__).parents[2] / "charter.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("citation", "expected_start"),
    [
        ("Safety: Prefer a change that can be undone.", "Prefer a change"),
        ("Data must not be destroyed unless a restore has been tested", "Do not destroy data"),
        ("no weakening of tests or checks", "Never weaken a test"),
        ("Keep secrets out of the repo", "Secrets and personal data"),
        ("Prefr a chnage that can be undon", "Prefer a change"),
        ("the Honesty section", "Honesty"),
    ],
)
def test_s3_a_paraphrase_finds_its_line(citation, expected_start):
    assert find_nearest_line(CHARTER, citation).text.startswith(expected_start)


@pytest.mark.parametrize("citation", ["", "the", "No such line", "Use tabs for indentation"])
def test_s3_an_unrelated_citation_finds_none(citation):
    assert find_nearest_line(CHARTER, citation) is None
