"""Each command is a method of `Council`: its arguments in order, and its options as keywords."""

import inspect
import json
import keyword
import subprocess
import sys
from datetime import date

import click
import pytest

import council
from council import BadInput, Council
from council.cli import main, reference
from council.cli.context import CommonOption
from council.cli.registry import COMMANDS
from council.services.consult import ConsultOptions
from tests.support.record import expect_error
from tests.support.scenario import run_git

# These only make sense in a shell or at a terminal.
SHELL_ONLY = {
    "completion",
    "demo --step",
    "inbox --interactive",
    "observe --file",
    "consult --file",
}


@pytest.mark.parametrize("name", [name for name in COMMANDS if name not in SHELL_ONLY])
def test_the_method_accepts_the_parameters_of_its_command(name):
    for command, context in reference.iter_leaf_commands(
        click.Context(main, info_name="council"), name
    ):
        method = "_".join(context.command_path.split()[1:])
        parameters = inspect.signature(getattr(Council, method)).parameters
        accepted = {*parameters, *(ConsultOptions.__optional_keys__ if method == "consult" else ())}
        flags = [
            max(option.opts, key=len)
            for option in command.params
            if isinstance(option, click.Option) and not isinstance(option, CommonOption)
        ]
        keywords = [
            flag[2:].replace("-", "_")
            for flag in flags
            if not flag[2:].endswith("-file") and f"{method} {flag}" not in SHELL_ONLY
        ]
        expected = {f"{word}_" if keyword.iskeyword(word) else word for word in keywords}
        assert expected <= accepted, method
        positional = [
            parameter
            for parameter in parameters.values()
            if parameter.name != "session" and parameter.kind < parameter.KEYWORD_ONLY
        ]
        assert len(positional) >= sum(
            isinstance(parameter, click.Argument) for parameter in command.params
        )


def test_a_verdict_is_true_only_if_the_gate_is_clear(team):
    team.propose("cache")
    assert not team.builder.gate("cache")
    team.owner.ratify("cache")
    assert team.builder.gate("cache")


def test_an_audit_result_is_false_if_it_has_a_finding(team):
    assert team.builder.audit()
    run_git(team.path, "mv", "README.md", "OTHER.md")
    run_git(team.path, "commit", "--quiet", "--message=Bypass the gate")
    assert not team.builder.audit()


def test_verify_and_doctor_results_are_false_after_a_breach(team):
    assert team.builder.verify()
    team.tamper_with_record({"unexpected.md": "x"})
    assert not any([team.builder.verify(), team.builder.doctor()])


def test_init_on_an_instance_uses_its_path_not_the_working_directory(team, tmp_path, monkeypatch):
    for name in ("target", "current"):
        run_git(tmp_path, "init", "--quiet", "--initial-branch=main", name)
    monkeypatch.chdir(tmp_path / "current")
    with Council.open(tmp_path / "target", "builder") as instance:
        result = instance.init(overseer=f"owner={team.owner_key}", seat="builder", yes=True)
        assert instance.status().council == result.id
    assert not (tmp_path / "current/charter.md").exists()


def test_search_accepts_terms_as_arguments_or_as_a_list(team):
    result = team.builder.observe("The export ran twice.")
    for matches in (team.builder.search("export", "twice"), team.builder.search(["export", "ran"])):
        assert [entry.id for entry in matches.entries] == [result.id]


def test_log_accepts_a_date_for_since(team):
    team.builder.observe("The export ran twice.")
    assert len(team.builder.log(since=date(2020, 1, 1)).entries) == 2
    assert team.builder.log(since=date(2999, 1, 1)).entries == []


def test_a_result_passed_as_an_id_is_bad_input(team):
    result = team.builder.observe("The export ran twice.")
    with expect_error("not-an-id", advice="result's `id`"):
        team.reviewer.concur(result)


def test_the_package_exports_its_version():
    assert council.__version__[0].isdigit()


def test_demo_returns_the_paths_that_it_created(tmp_path):
    result = Council.demo(tmp_path / "demo")
    with Council.open(result.repository) as instance:
        assert instance.log(kind="objection").entries
    assert result.directory.samefile(tmp_path / "demo")


def test_demo_refuses_a_directory_that_is_not_empty(tmp_path):
    (tmp_path / "existing.txt").touch()
    with expect_error("not-empty") as raised:
        Council.demo(tmp_path)
    assert isinstance(raised.value, BadInput)


def test_mcp_serves_on_the_callers_streams(team):
    script = "import sys, council; council.Council.open(sys.argv[1], 'builder').mcp(patience=1)"
    parameters = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": parameters}
    with subprocess.Popen(
        [sys.executable, "-c", script, team.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        print(json.dumps(request), file=server.stdin, flush=True)
        assert "tools" in json.loads(server.stdout.readline())["result"]["capabilities"]
    assert server.returncode == 0


def test_a_method_loads_no_other_service(team):
    script = "import sys, council; council.Council.open('.').status(); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=team.path, text=True)
    assert "council.services.reading" in output.split()
    assert {"council.services.init", "council.services.merge"}.isdisjoint(output.split())
