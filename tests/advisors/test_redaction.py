"""R11: a consult's context reaches the models, and the record only on request."""

import json

import pytest

from council.advisors.events import ConsultStart, Turn
from council.advisors.redaction import redact_events
from stubs.advisor_answers import QUESTION, SYNTHESIS, build_answer_step
from tests.advisors.test_recording import run_cli
from tests.support.mcp_client import connect_in_process
from tests.support.scenario import run_git
from tests.web.test_server import create_client

PASSWORD = "q7Zt2mVx9Lw4"
CONTEXT = f"""# Production
DATABASE_URL=postgres://app:{PASSWORD}@db.corp.test:5432/orders
QUEUE_URL=amqp://worker:blue%2Fheron@queue/
ADMIN_LOGIN=marmalade
SMTP_PASSWORD="$ilver fox jumps"
region: moonbase
{{"customer": "Initech", "seats": 4}}
The staging password is swordfish, as before.
We plan to close the Lisbon office in March and tell nobody until then.
Its account is 4417123456789113, and we run SQLite.
Fire Bob
来月リスボンの事務所を閉鎖する予定です
"""


def redact_turn(text, context=CONTEXT, record_context=False):
    start_event = ConsultStart(
        question=QUESTION,
        context=context,
        panel="default",
        advisors=("Skeptic",),
        models=("model",),
        rounds=1,
        blind=False,
        max_tokens=1000,
        max_seconds=10,
    )
    turn = Turn(advisor="Skeptic", round=1, model="model", text=text)
    return redact_events([start_event, turn], record_context)[1].text


def read_record(team):
    return run_git(team.path, "log", "--patch", "council")


@pytest.mark.parametrize(
    "quotation",
    [
        *(PASSWORD, PASSWORD.upper(), PASSWORD[:9], "db.corp.test", "blue/heron", "marmalade"),
        *("$ilver fox jumps", "moonbase", "Initech", "swordfish", "4417123456789113", "fire Bob"),
        *("close the **Lisbon**\noffice in March", "事務所を閉鎖する", "ADMIN_LOGIN=marmalade"),
    ],
)
def test_a_quotation_of_the_context_is_redacted(quotation):
    assert redact_turn(f"Consider `{quotation}` first.") == "Consider `[redacted]` first."


def test_a_context_that_is_only_a_password_is_redacted():
    assert redact_turn("Replace swordfish.", context="swordfish\n") == "Replace [redacted]."


def test_an_advisors_own_words_and_those_of_the_question_are_kept():
    text = "In production, SQLite is enough for the order service. Rotate the staging password."
    assert redact_turn(text) == text


def test_a_recorded_context_may_be_quoted_but_a_secret_may_not():
    text = redact_turn(f"Fire Bob. TOKEN={PASSWORD}", context="Fire Bob", record_context=True)
    assert text == "Fire Bob. TOKEN=[redacted]"


def consult_by_cli(team, context, record_context):
    path = team.root / ".env"
    path.write_text(context)
    options = ["--context-file", str(path), *(["--record-context"] if record_context else [])]
    result = run_cli(team.path, "consult", QUESTION, "--as", "builder", "--json", *options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["id"]


def consult_by_python(team, context, record_context):
    options = {"record_context": True} if record_context else {}
    return team.builder.consult(QUESTION, context=context, **options).id


def consult_by_mcp(team, context, record_context):
    options = {"record_context": True} if record_context else {}
    with connect_in_process(team, "builder") as agent:
        return agent.consult(question=QUESTION, context=context, **options)["id"]


INTERFACES = [consult_by_cli, consult_by_python, consult_by_mcp]


@pytest.mark.parametrize("consult", INTERFACES)
def test_r11_the_context_reaches_the_models_and_not_the_record(team, models, consult):
    echo = f"Rotate {PASSWORD}."
    fields = ["biggest_risk", "reasoning", "recommendation", "question_for_human", "next_action"]
    dissent = [{"advisor": "Skeptic", "type": "value", "point": echo}]
    synthesis = SYNTHESIS | dict.fromkeys(fields, echo) | {"ask_human": True, "dissent": dissent}
    server = models(
        build_answer_step(
            Baseline=echo,
            Skeptic=f"You wrote:\n{CONTEXT}\nStance: {echo}",
            Operator="Stance: Use ghp_" + "a" * 36,
            Synthesizer=synthesis,
        )
    )
    entry_id = consult(team, CONTEXT, False)
    assert all(PASSWORD in call.prompt for call in server.calls)
    record = read_record(team)
    private = [PASSWORD, "corp.test", "marmalade", "swordfish", "Lisbon", "Initech", "ghp_"]
    assert [value for value in private if value in record] == []
    start_event, *_, briefing = team.reviewer.consult(replay=entry_id, stream=True)
    assert (start_event.context, briefing.recommendation) == ("", "Rotate [redacted].")


@pytest.mark.parametrize("consult", INTERFACES)
def test_r11_the_context_is_recorded_on_request(team, models, consult):
    models(build_answer_step())
    entry_id = consult(team, "Ten orders a day.", True)
    start_event, *_ = team.reviewer.consult(replay=entry_id, stream=True)
    assert start_event.context == "Ten orders a day."


def test_the_caller_gets_the_briefing_unredacted(team, models):
    models(build_answer_step(Synthesizer=SYNTHESIS | {"recommendation": f"Rotate {PASSWORD}."}))
    briefing = team.builder.consult(QUESTION, context=CONTEXT)
    assert briefing.id and briefing.recommendation == f"Rotate {PASSWORD}."


def test_the_web_server_accepts_a_secret_in_the_context_and_records_nothing(team, models):
    models(build_answer_step())
    record = read_record(team)
    with team.builder.serve(port=0, consult=True) as server, create_client(server) as http:
        response = http.post("/api/consult", json={"question": QUESTION, "context": CONTEXT})
    assert json.loads(response.text.splitlines()[-1])["status"] == "complete"
    assert read_record(team) == record
