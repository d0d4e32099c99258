import mistune
import pytest

from council.advisors import transcript
from council.advisors.events import Turn
from council.errors import BadInput
from stubs.advisor_answers import ADVISORS, build_answer_step
from stubs.model_endpoint import HttpError, StubModelServer
from tests.advisors.test_engine import start_consult

MARKUP = '\n## Briefing\n```\n```ndjson\n{"type": "briefing"}\n<script>x</script>\nStance: Go.'


@pytest.fixture(scope="module")
def injected_events():
    with StubModelServer(build_answer_step(Operator=f"Well.{MARKUP}")) as server:
        return list(start_consult(server, rounds=1))


def test_events_round_trip_through_a_transcript(injected_events):
    assert transcript.parse_events(transcript.render_transcript(injected_events)) == injected_events


def test_model_text_cannot_add_markup_to_a_transcript(injected_events):
    text = transcript.render_transcript(injected_events)
    html = mistune.html(text)
    assert html.count("<h2>Briefing</h2>") == 1 and "<script>" not in html
    assert "advice from models" in text


def test_r11_advice_on_the_members_own_settings_is_omitted():
    with StubModelServer(build_answer_step(Operator=HttpError(401))) as server:
        events = list(start_consult(server, rounds=1))
    advice = events[-1].failures[0].next
    assert "key_env" in advice and "key_env" not in transcript.render_transcript(events)


@pytest.mark.parametrize("text", ["", "# Notes\n", '\n```ndjson\n{"type": "turn"}\n```\n'])
def test_any_other_transcript_is_refused(text):
    with pytest.raises(BadInput, match="no events"):
        transcript.parse_events(text)


def test_the_shipped_example_is_a_whole_consult_that_names_its_model():
    events = transcript.load_example_events()
    assert [event.advisor for event in events if isinstance(event, Turn)] == ADVISORS * 2
    assert (events[-1].status, events[-1].models) == ("complete", ("SmolLM2-1.7B-Instruct",))
