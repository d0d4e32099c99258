import sys
import threading
from pathlib import Path

import pytest
from msgspec.structs import replace

from council.advisors.engine import run_consult
from council.advisors.events import Baseline, Briefing, ConsultStart, Turn
from council.advisors.panel import BUILTIN_PANEL_DIRECTORY, find_panel
from council.errors import BadInput
from council.llm.cli_harnesses import ProgramHarness
from council.llm.harness import CancelledError
from council.llm.settings import Settings
from stubs.advisor_answers import (
    ADVISORS,
    QUESTION,
    SYNTHESIS,
    build_answer_step,
    get_role,
    list_role_requests,
)
from stubs.model_endpoint import (
    MODEL,
    REPORTED_MODEL,
    HttpError,
    RawBody,
    Stall,
    StubModelServer,
    TruncatedBody,
)

DEFAULT_PANEL = find_panel(BUILTIN_PANEL_DIRECTORY / "default.md")


def start_consult(server, question=QUESTION, harness=None, human_only=(), cancel=None, **changes):
    settings = Settings(Path("settings.yaml"), default=harness or server.create_harness())
    return run_consult(
        question, "", replace(DEFAULT_PANEL, **changes), settings, human_only, cancel
    )


def run_one_round(**steps):
    with StubModelServer(build_answer_step(**steps)) as server:
        return list(start_consult(server, rounds=1))[-1]


@pytest.fixture(scope="module")
def default_run():
    """Return the server and the events of one consult with the default panel."""
    with StubModelServer(build_answer_step()) as server:
        return server, list(start_consult(server))


def test_four_advisors_speak_in_turn_for_two_rounds(default_run):
    _, (first, *events, briefing) = default_run
    assert isinstance(first, ConsultStart) and isinstance(briefing, Briefing)
    turns = [(event.round, event.advisor) for event in events if isinstance(event, Turn)]
    assert turns == [(round_number, name) for round_number in (1, 2) for name in ADVISORS]


def test_the_briefing_reports_the_synthesis_and_the_final_stances(default_run):
    _, (*_, briefing) = default_run
    assert (briefing.status, briefing.recommendation) == ("complete", "Start with SQLite.")
    assert (briefing.ask_human, briefing.unanimous, briefing.warnings) == (False, False, ())
    assert [(item.advisor, item.type) for item in briefing.dissent] == [("Skeptic", "uncertainty")]
    assert briefing.stances[1].text == "Skeptic stands here in round 2.\nDissent: none"


def test_the_briefing_reports_the_models_and_their_token_usage(default_run):
    server, (*_, briefing) = default_run
    assert briefing.models == (REPORTED_MODEL,) and not briefing.tokens_estimated
    assert briefing.tokens > sum(len(call.prompt) // 2 for call in server.calls)


def test_an_advisor_is_prompted_to_challenge_earlier_turns(default_run):
    server, _ = default_run
    skeptic_prompt = list_role_requests(server, "Skeptic")[0].prompt
    assert "Strategist argues" in skeptic_prompt and "by name" in skeptic_prompt


def test_the_baseline_is_in_the_briefing_and_in_no_prompt(default_run):
    server, (*events, briefing) = default_run
    assert [event.text for event in events if isinstance(event, Baseline)] == [briefing.baseline]
    assert not any(briefing.baseline in call.prompt for call in server.calls)


def test_a_blind_round_runs_concurrently_with_the_baseline_and_includes_no_turns():
    barrier = threading.Barrier(5, timeout=20)

    def answer_request(call):
        if ", in round 1" in call.prompt or get_role(call) == "Baseline":
            barrier.wait()
        return build_answer_step()(call)

    with StubModelServer(answer_request) as server:
        assert list(start_consult(server, blind=True))[-1].failures == ()
    for name in ADVISORS:
        blind, informed = list_role_requests(server, name)
        assert "argues" not in blind.prompt
        assert all(f"{other} argues" in informed.prompt for other in ADVISORS)


def test_a_slow_baseline_is_never_waited_for():
    with StubModelServer(build_answer_step(Baseline=Stall())) as server:
        briefing = list(start_consult(server, rounds=1))[-1]
        assert server.disconnected.wait(10)
    assert (briefing.status, briefing.baseline) == ("complete", None)
    assert [failure.role for failure in briefing.failures] == ["Baseline"]


def test_a_panel_that_agrees_on_everything_is_flagged():
    briefing = run_one_round(Synthesizer=SYNTHESIS | {"dissent": []})
    assert briefing.unanimous and "blind spot" in briefing.warnings[0]


@pytest.mark.parametrize(
    "closing",
    [
        "\nStance: Wait.\nDissent: value: safety before speed.",
        "\r\n\r\n**STANCE:** Wait.\r\n- **Dissent**: value: safety before speed.",
        " Stance: Wait. Dissent: value: safety before speed.",
    ],
)
def test_dissent_that_the_synthesis_omitted_is_restored_from_the_advisors_turn(closing):
    briefing = run_one_round(Operator=f"No.{closing}", Synthesizer=SYNTHESIS | {"dissent": []})
    (dissent,) = briefing.dissent
    assert (dissent.advisor, dissent.type) == ("Operator", "value")
    assert dissent.point == "value: safety before speed." and dissent.omitted_by_synthesis
    assert briefing.stances[2].text.startswith("Wait.")
    assert not briefing.unanimous and "left out the dissent of: Operator" in briefing.warnings[0]


@pytest.mark.parametrize(
    "turn_text",
    [
        "Dissent: None of them has checked the load.",
        "Dissent: Nobody knows the load yet, and the Skeptic assumes it.",
        "Dissent: none, except with the Skeptic on backups.",
    ],
)
def test_dissent_with_no_type_is_given_none_and_still_prevents_unanimity(turn_text):
    briefing = run_one_round(Operator=turn_text, Synthesizer=SYNTHESIS | {"dissent": []})
    assert (briefing.dissent, briefing.unanimous, briefing.stances[2].text) == (
        (),
        False,
        turn_text,
    )


def test_advisors_that_copy_a_stance_are_named():
    turn_text = "Stance: Use PostgreSQL, because it scales and is secure.\nDissent: none"
    (warning,) = run_one_round(Skeptic=turn_text, Operator=f"I agree.\n{turn_text}").warnings
    assert warning.endswith("count them once: Skeptic, Operator.")


def test_the_synthesizers_question_for_the_human_is_passed_on():
    doubtful = SYNTHESIS | {"ask_human": True, "question_for_human": "How many orders a day?"}
    briefing = run_one_round(Synthesizer=doubtful)
    assert (briefing.ask_human, briefing.question_for_human) == (True, "How many orders a day?")


def test_p5_a_human_only_question_asks_the_human_whatever_the_models_say():
    with StubModelServer(build_answer_step()) as server:
        briefing = list(start_consult(server, human_only=("money",), rounds=1))[-1]
    assert (briefing.ask_human, briefing.question_for_human) == (True, QUESTION)


@pytest.mark.parametrize(
    ("fault", "cause", "expected_message"),
    [
        (HttpError(429), "harness-failed", "429"),
        (HttpError(500), "harness-failed", "500"),
        (TruncatedBody(), "harness-failed", "cut"),
        (RawBody(b"{not json"), "harness-failed", "not a chat completion"),
        ("", "unreadable-answer", "empty"),
    ],
)
def test_a_failed_advisor_is_named_with_its_cause_and_the_rest_go_on(
    fault, cause, expected_message
):
    briefing = run_one_round(Operator=fault)
    (failure,) = briefing.failures
    assert (failure.role, failure.round, failure.cause) == ("Operator", 1, cause)
    assert expected_message in failure.message and briefing.warnings == (
        "Not heard at all: Operator.",
    )
    assert briefing.status == "complete"
    assert [stance.advisor for stance in briefing.stances] == [
        "Strategist",
        "Skeptic",
        "Psychologist",
    ]


def test_a_transient_429_does_not_lose_the_turn():
    replies = iter([HttpError(429), "Stance: Go."])
    briefing = run_one_round(Operator=lambda call: next(replies))
    assert briefing.failures == () and briefing.stances[2].text == "Go."


def test_a_stalled_advisor_is_waited_for_once_and_leaves_time_for_the_rest():
    with StubModelServer(build_answer_step(Strategist=Stall())) as server:
        briefing = list(start_consult(server, max_seconds=10))[-1]
    assert [(failure.role, failure.cause) for failure in briefing.failures] == [
        ("Strategist", "timed-out")
    ]
    assert briefing.status == "complete" and len(list_role_requests(server, "Strategist")) == 1
    assert "--max-time" in briefing.failures[0].next


def test_an_unknown_model_fails_only_the_role_that_names_it():
    advisors = (*DEFAULT_PANEL.advisors[:3], replace(DEFAULT_PANEL.advisors[3], model="missing"))
    with StubModelServer(build_answer_step(), models=[MODEL]) as server:
        briefing = list(start_consult(server, advisors=advisors, rounds=1))[-1]
    (failure,) = briefing.failures
    assert failure.role == "Psychologist" and "does not know the model" in failure.message


def test_with_too_few_voices_nothing_is_synthesized_and_the_human_is_asked():
    with StubModelServer(
        build_answer_step(**dict.fromkeys(ADVISORS[1:], HttpError(500)))
    ) as server:
        briefing = list(start_consult(server, rounds=1))[-1]
    assert (briefing.status, briefing.recommendation) == ("too-few-voices", None)
    assert briefing.ask_human and "Only 1 of 4" in briefing.warnings[0]
    assert not list_role_requests(server, "Synthesizer") and not briefing.unanimous


@pytest.mark.parametrize(
    "synthesis",
    [
        '{"recommendation": "Start',
        SYNTHESIS | {"confidence": "total"},
        SYNTHESIS | {"recommendation": "  "},
        SYNTHESIS | {"dissent": [{"advisor": "Operator", "type": "value", "point": "Unsaid."}]},
    ],
)
def test_an_invalid_synthesis_gives_no_recommendation_and_keeps_the_stances(synthesis):
    briefing = run_one_round(Synthesizer=synthesis, Operator=HttpError(500))
    assert (briefing.status, briefing.ask_human) == ("no-synthesis", True)
    assert (briefing.recommendation, briefing.confidence, briefing.dissent) == (None, None, ())
    assert len(briefing.stances) == 3 and briefing.failures[-1].cause == "unreadable-answer"


def test_the_cap_on_tokens_drops_turns_and_keeps_room_for_the_synthesis():
    with StubModelServer(build_answer_step()) as server:
        briefing = list(start_consult(server, max_tokens=6000))[-1]
    assert briefing.status == "complete" and briefing.tokens <= briefing.max_tokens == 6000
    assert {failure.cause for failure in briefing.failures} == {"over-cap"}
    assert all(call.body["max_tokens"] < 6000 for call in server.calls)


def test_a_program_that_reports_no_tokens_is_counted_by_estimate():
    program = ProgramHarness(name="plain", command=(sys.executable, "-c", "print('Stance: Go.')"))
    briefing = list(start_consult(None, harness=program, rounds=1))[-1]
    assert briefing.tokens_estimated and briefing.tokens > 0 and briefing.models == ("plain",)


def test_a_model_with_a_small_context_gets_only_each_advisors_last_turn():
    with StubModelServer(build_answer_step()) as server:
        list(start_consult(server, harness=server.create_harness(context=1500)))
    prompt = list_role_requests(server, "Synthesizer")[0].prompt
    assert prompt.count("here in round 2") == 4 and "here in round 1" not in prompt


def test_a_truncated_turn_keeps_its_stance():
    stance = run_one_round(Operator="word " * 5000 + "\nStance: Stop.").stances[2]
    assert stance.text == "Stop."


def test_a_truncated_turn_says_how_much_was_omitted():
    assert "characters left out" in run_one_round(Operator="word " * 5000).stances[2].text


@pytest.mark.parametrize("stop_method", ["close", "cancel"])
def test_closing_or_cancelling_disconnects_and_sends_no_more_requests(stop_method):
    cancel, waiting = threading.Event(), threading.Event()

    def stall_request(call):
        waiting.set()
        return Stall()

    with StubModelServer(build_answer_step(Baseline=stall_request)) as server:
        events = start_consult(server, cancel=cancel)
        assert isinstance(next(events), ConsultStart) and isinstance(next(events), Turn)
        assert waiting.wait(10)
        if stop_method == "close":
            events.close()
        else:
            cancel.set()
            with pytest.raises(CancelledError):
                next(events)
        assert server.disconnected.wait(10) and len(server.calls) == 2


def test_bad_requests_are_refused_before_any_model_is_asked():
    elsewhere = replace(DEFAULT_PANEL.synthesizer, harness="elsewhere")
    with StubModelServer(build_answer_step()) as server:
        for expected_message, request in [
            ("empty", {"question": " \n"}),
            ("over 4,000", {"question": "why " * 2000}),
            ("No harness is named `elsewhere`", {"synthesizer": elsewhere}),
        ]:
            with pytest.raises(BadInput, match=expected_message):
                start_consult(server, **request)
        assert server.calls == []
