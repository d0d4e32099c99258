"""The one-sentence rule for an objective (I1)."""

import pytest

from council.protocol.kinds.distillations import DistillationEntry
from council.protocol.sentences import find_sentence_end
from tests.support.record import expect_error, list_findings

GERMAN = "Die Preisliste soll bis 3. März z. B. in einer Sekunde laden."


@pytest.mark.parametrize(
    "text",
    [
        GERMAN,
        "Wir liefern im 2. Schritt Rechnungen bzw. Gutschriften inkl. Steuer u. Ä. Dinge.",
        "Ask Prof. Smith of Example Ltd. Europe.",
        "Avisar a la Sra. García.",
    ],
)
def test_i1_an_ordinal_or_an_abbreviation_ends_no_sentence(text):
    assert find_sentence_end(text) is None


@pytest.mark.parametrize(
    "text",
    [
        f"{GERMAN} Danach folgt der Rest.",
        "Upgrade to version 2. Then deploy.",
        "Wir liefern am 3.\n\nDanach folgt der Rest.",
        "Liefern wir am 3? Danach folgt der Rest.",
        "速くする。次に安くする。",
    ],
)
def test_i1_a_second_sentence_is_found(text):
    assert find_sentence_end(text) is not None


def test_i1_a_german_objective_is_recorded_and_a_second_sentence_is_quoted(team):
    team.owner.distill(to="builder", objective=GERMAN)
    with expect_error("does-not-fit", advice="laden. Danach"):
        team.owner.distill(to="builder", objective=f"{GERMAN} Danach folgt der Rest.")
    assert list_findings(team.owner, full=True) == []


def test_r12_format_1_keeps_its_stricter_rule(create_council, monkeypatch):
    monkeypatch.setattr("council.services.init.FORMAT_VERSION", 1)
    team = create_council()
    with expect_error("older-format", advice="council upgrade"):
        team.owner.distill(to="builder", objective=GERMAN)
    entry = DistillationEntry(to=["builder"], text=GERMAN)
    team.forge_entry(entry, by="owner", update_views=False)
    assert not team.owner.verify(full=True).sound
    assert team.owner.count_entries() == 1
