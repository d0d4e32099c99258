"""One scenario through the command line, Python and MCP."""

import json
import re
from contextlib import ExitStack

import msgspec
from click.testing import CliRunner

from council import CouncilError
from council.cli import main
from stubs.advisor_answers import QUESTION, build_answer_step
from tests.support.mcp_client import connect_in_process
from tests.support.scenario import CHARTER_LINE, SEATS

POSITIONAL_ARGUMENTS = {"id", "choice", "slug", "subject", "text", "title", "question"}


def run_with_python(team, member, command, options):
    try:
        return msgspec.to_builtins(getattr(team.get_member(member), command)(**options))
    except CouncilError as error:
        return {"error": {"code": error.code, "message": error.message, "next": error.next}}


def run_with_cli(team, member, command, options):
    arguments = ["-C", str(team.get_clone_path(member)), command, "--as", member, "--json"]
    for name, value in options.items():
        if name in POSITIONAL_ARGUMENTS and (command, name) != ("propose", "title"):
            arguments.append(value)
            continue
        for item in value if isinstance(value, list) else [value]:
            arguments += [f"--{name.replace('_', '-')}", *([] if item is True else [str(item)])]
    return json.loads(CliRunner().invoke(main, arguments).stdout)


def run_scenario(team, run_command):
    """Return each step's error, alternating with the gate's verdict after that step."""
    results = []

    def run_step(member, command, /, **options):
        result = run_command(team, member, command, options)
        results.append((command, result.get("error")))
        verdict = run_command(team, member, "gate", {"slug": "faster"})
        results.append(verdict.get("error") or verdict)
        return result.get("id")

    distillation_id = run_step(
        "reviewer", "distill", to=["builder"], objective="Go faster.", constraint=["Safe"]
    )
    run_step("builder", "consult", question=QUESTION, context="Ten orders a day.")
    team.commit_files("faster", {"export.py": "batch = 1000\n"})
    run_step(
        "builder",
        "propose",
        slug="faster",
        title="Batch",
        branch="faster",
        implements=distillation_id,
    )
    run_step("builder", "accept", id=distillation_id)
    run_step("reviewer", "observe", text="It ran in a minute.", on="faster")
    uncertainty = {
        "type": "uncertainty",
        "concern": "Memory",
        "would_update": "A test",
        "estimate": 0.3,
    }
    disagreement_id = run_step(
        "skeptic", "disagree", title="Size", position="Too big", on="faster", **uncertainty
    )
    run_step("builder", "position", id=disagreement_id, position="It fits", **uncertainty)
    run_step("skeptic", "object", subject="faster", line="Not in the charter", reason="No.")
    objection = run_step(
        "skeptic", "object", subject="faster", line=CHARTER_LINE, reason="No way back."
    )
    run_step("builder", "reconsider", id=objection, withdraw=True, reason="Mine now.")
    run_step("builder", "engage", id=objection, response="There is a flag.")
    team.commit_files("faster", {"export.py": "batch = 100\n"})
    revision = run_step("builder", "revise", slug="faster")
    run_step("skeptic", "reconsider", id=objection, withdraw=True, reason="Good.")
    run_step("reviewer", "ratify", slug="faster")
    convene = team.builder.convene("faster", wait=False, dispatch=False).id
    for seat in SEATS:
        run_step(seat, "vote", id=convene, choice="approve", reason="It is quick.")
    for seat in SEATS:
        run_step(seat, "reveal", id=convene)
    run_step("builder", "close", id=convene)
    run_step("reviewer", "ratify", slug="faster", revision=revision)
    run_step("skeptic", "ratify", slug="faster", revision=revision, stand_aside=True)
    return results


def normalize_results(results):
    """Keys, nonces and clocks differ between councils. Each id becomes its order of appearance."""
    text = json.dumps(msgspec.to_builtins(results), indent=1)
    text = re.sub(r"\d{4}-\d\d-\d\d([T ][\d:.]+Z?)?|SHA256:[\w+/]+", "…", text)
    ids = {}

    def replace_id(match):
        return f"#{ids.setdefault(match[0][:10], len(ids))}"

    return re.sub(r"\b[0-9a-f]{10,64}\b", replace_id, text).splitlines()


def test_each_interface_gives_the_same_record_and_verdicts(create_council, models):
    models(build_answer_step())
    agents = {}

    def run_with_mcp(team, member, command, options):
        if member not in agents:
            agents[member] = stack.enter_context(connect_in_process(team, member))
        return json.loads(
            agents[member].send_request("call_tool", command, options).content[0].text
        )

    outcomes = []
    with ExitStack() as stack:
        for run_command in (run_with_python, run_with_cli, run_with_mcp):
            team = create_council()
            results = run_scenario(team, run_command)
            assert team.owner.verify(full=True).sound
            *entries, _genesis = team.owner.log(limit=0).entries
            outcomes.append(normalize_results([results, entries[::-1]]))
            error_codes = [error["code"] for _, error in results[::2] if error]
            assert len(error_codes) == 3 and error_codes[1:] == ["not-yours", "which-revision"]
            assert [verdict.get("clear") for verdict in results[1::2]][-2:] == [False, True]
    assert outcomes[1] == outcomes[0] and outcomes[2] == outcomes[0]
