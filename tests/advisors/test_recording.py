import json

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

import council
from council import BadInput
from council.cli import main
from stubs.advisor_answers import ADVISORS, QUESTION, SYNTHESIS, build_answer_step
from stubs.model_endpoint import REPORTED_MODEL, HttpError
from tests.support.scenario import run_git

KEY = "k3y-that-must-stay-private"


def run_cli(path, *arguments):
    return CliRunner().invoke(main, ["-C", str(path), *arguments])


def test_the_transcript_is_signed_by_who_asked_and_replays_with_no_model(
    create_council, models, monkeypatch
):
    team = create_council(remote=True)
    models(build_answer_step())
    events = list(
        team.builder.consult(
            QUESTION, context="Ten orders a day.", record_context=True, stream=True
        )
    )
    briefing = events[-1]
    assert (briefing.kind, len(briefing.commit)) == ("consultation", 40)
    assert briefing.synced and briefing.record_error is None
    monkeypatch.delenv("COUNCIL_MODEL")

    shown = team.reviewer.show(briefing.id)
    assert (shown.entry.kind, shown.entry.author) == ("consultation", "builder")
    assert shown.entry.facts["models"] == [REPORTED_MODEL]
    transcript_text = run_git(team.remote, "show", f"council:{shown.entry.transcript}")
    assert (
        shown.entry.transcript.startswith("conversations/")
        and "no member's position" in transcript_text
    )
    assert [entry.id for entry in team.reviewer.search("outgrow").entries] == [briefing.id]
    assert team.reviewer.verify(full=True).sound

    replayed = list(team.reviewer.consult(replay=briefing.id[:8], stream=True))
    events[-1] = replace(briefing, kind=None, commit=None, synced=False)
    assert replayed == [replace(event, replay=True) for event in events]


def test_only_a_consult_can_be_replayed(team):
    with pytest.raises(BadInput, match="not a consult"):
        team.reviewer.consult(replay=team.reviewer.observe("A note.").id)


def test_p5_the_charters_own_human_only_classes_count_with_or_without_a_record(
    create_council, models, monkeypatch
):
    team = create_council(settings="classes:\n  legal:\n    words: [licence]\n    overseer: true")
    models(build_answer_step())
    monkeypatch.chdir(team.path)
    for consult in (team.builder.consult, council.consult):
        briefing = consult("Change the licence and drop the old one?")
        assert briefing.ask_human and briefing.human_only == ("destructive", "legal")
    assert len(team.builder.log(kind="consult").entries) == 1


def test_what_could_not_be_recorded_is_refused_before_any_model_is_asked(team, models):
    server = models(build_answer_step())
    with pytest.raises(BadInput, match="GitHub token"):
        team.builder.consult(QUESTION, context="ghp_" + "a" * 36, record_context=True)
    with pytest.raises(BadInput, match="GitHub token"):
        team.builder.consult("Is ghp_" + "a" * 36 + " enough?")
    with pytest.raises(BadInput, match="which member"):
        team.open_council(None).consult(QUESTION)
    with pytest.raises(BadInput, match="max_time"):
        team.builder.consult(QUESTION, max_time="9h")
    assert server.calls == []


def test_advice_that_cannot_be_recorded_is_still_given(team, models):
    keys = team.builder.get_state().roster.keys
    [fingerprint] = [key_id for key_id, key in keys.items() if key.member == "builder"]

    def revoke_key(call):
        with council.Council.open(team.path, "owner", key=team.owner_key) as owner:
            owner.key_revoke(fingerprint)
        return SYNTHESIS

    models(build_answer_step(Synthesizer=revoke_key))
    result = run_cli(team.path, "consult", QUESTION, "--as", "builder", "--json")
    briefing = json.loads(result.stdout)
    assert (result.exit_code, briefing["id"], briefing["status"]) == (3, None, "complete")
    assert briefing["record_error"]["code"] == "no-key"


def test_with_an_unreachable_remote_the_transcript_stays_in_the_outbox(
    create_council, models, tmp_path
):
    team = create_council(remote=True)
    models(build_answer_step())
    run_git(team.get_clone_path("builder"), "remote", "set-url", "origin", tmp_path / "gone")
    result = run_cli(
        team.get_clone_path("builder"), "consult", QUESTION, "--as", "builder", "--json"
    )
    assert result.exit_code == 4
    assert team.builder.consult(replay=json.loads(result.stdout)["id"]).status == "complete"


@pytest.mark.parametrize(
    ("step", "status", "entry_count"),
    [(HttpError(500), 3, 0), (build_answer_step(Synthesizer="{"), 1, 1)],
)
def test_a_consult_with_no_recommendation_fails_and_asks_the_human(
    team, models, step, status, entry_count
):
    models(step)
    result = run_cli(team.path, "consult", QUESTION, "--as", "builder")
    assert result.exit_code == status and "Ask the human first" in result.stdout
    assert "Recommendation" not in result.stdout
    assert len(team.builder.log(kind="consult").entries) == entry_count


@pytest.mark.parametrize("format_options", [[], ["--json"], ["--stream"]])
def test_r11_a_key_that_the_endpoint_repeats_is_in_no_output_and_no_record(
    team, models, monkeypatch, format_options
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server = models(
        build_answer_step(
            Skeptic=HttpError(401, f"Incorrect key: {KEY}"),
            Operator=f"Stance: Your key is {KEY}.",
            Synthesizer=SYNTHESIS | {"dissent": [], "reasoning": f"It is {KEY}."},
        )
    )
    result = run_cli(team.path, "consult", QUESTION, "--as", "builder", *format_options)
    assert result.exit_code == 0 and server.calls[0].headers["authorization"] == f"Bearer {KEY}"
    record = run_git(team.path, "log", "--patch", "council")
    for text in (result.stdout, result.stderr, record):
        assert "[redacted]" in text and KEY not in text and server.url not in text
    assert "Incorrect key" not in record


def test_outside_a_council_it_streams_with_no_record_and_says_so_without(tmp_path, models):
    models(build_answer_step())
    refused = run_cli(tmp_path, "consult", QUESTION)
    assert refused.exit_code == 2 and "--no-record" in refused.stderr
    for _ in ("no repository", "no council"):
        result = run_cli(tmp_path, "consult", "Buy a server?", "--no-record", "--stream")
        events = [json.loads(line) for line in result.stdout.splitlines()]
        assert [event["advisor"] for event in events if event["type"] == "turn"] == ADVISORS * 2
        assert (events[-1]["human_only"], events[-1]["id"]) == (["money"], None)
        assert not list(tmp_path.rglob("council"))
        run_git(tmp_path, "init", "--quiet")


def test_with_no_model_it_says_how_to_set_one_up(tmp_path):
    refused = run_cli(tmp_path, "consult", QUESTION, "--no-record")
    assert refused.exit_code == 2 and "COUNCIL_MODEL" in refused.stderr


def test_the_example_replays_with_no_model(tmp_path):
    replayed = run_cli(tmp_path, "consult", "--replay", "example")
    assert replayed.exit_code == 0 and replayed.stdout.startswith(
        "Replay of a recorded consult with Smol"
    )
    lines = run_cli(tmp_path, "consult", "--replay", "--stream").stdout.splitlines()
    assert {json.loads(line)["replay"] for line in lines} == {True}


def test_model_output_is_escaped_on_the_terminal(tmp_path, models):
    models(build_answer_step(Operator="Hm.\n::error::x\nBriefing\n\u202eStance: Go."))
    lines = run_cli(tmp_path, "consult", QUESTION, "--no-record").stdout.splitlines()
    assert lines.count("Briefing") == 1 and "  | ::error::x" in lines
    assert not any("\u202e" in line for line in lines)
