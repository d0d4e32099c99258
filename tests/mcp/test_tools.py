"""The tools, called through the SDK's client against a server in this process."""

import inspect
import json
import threading

import pytest
from click.testing import CliRunner
from mcp import MCPError

from council import Council, Refused
from council.cli import main
from council.mcp import reading
from council.mcp.jobs import JobManager
from council.mcp.server import create_server
from council.mcp.session_factory import SessionFactory
from council.mcp.tools import TOOLS
from stubs.advisor_answers import QUESTION, build_answer_step, list_role_requests
from stubs.mcp_client import connect_to_server
from stubs.model_endpoint import Stall
from tests.support.mcp_client import connect_in_process
from tests.support.polling import wait_until
from tests.support.scenario import run_git


@pytest.fixture
def builder(team):
    with connect_in_process(team, "builder") as agent:
        yield agent


def test_each_tool_has_a_description_and_a_self_contained_schema(builder):
    tools = builder.send_request("list_tools").tools
    assert "$ref" not in json.dumps([tool.input_schema for tool in tools])
    for tool in tools:
        assert tool.description
        assert all("type" in item for item in tool.input_schema["properties"].values())


def test_the_tool_list_is_at_most_20_kilobytes(builder):
    listing = builder.send_request("list_tools").model_dump_json(by_alias=True, exclude_none=True)
    assert len(listing.encode()) <= 20_000


@pytest.mark.parametrize("name", sorted(TOOLS.keys() - {"read", "wait", "consult"}))
def test_each_tool_takes_the_arguments_of_the_method_of_its_name(name):
    parameters = inspect.signature(getattr(Council, name)).parameters
    assert set(TOOLS[name].arguments) <= set(parameters)


def test_a_service_parameter_that_the_tool_does_not_list_is_refused(team, builder, tmp_path):
    (tmp_path / "chat.md").write_text("Not for the record.\n")
    error = builder.get_tool_error("observe", text="Hello.", conversation=str(tmp_path / "chat.md"))
    assert (error["code"], error["next"]) == ("bad-arguments", "Its arguments are: text, on.")
    assert team.builder.log(kind="observation").entries == []


def test_an_overseers_command_is_not_a_tool(builder):
    assert builder.get_tool_error("veto", slug="faster")["code"] == "unknown-tool"


def test_a_misspelt_argument_is_refused_and_does_not_become_a_ratification(team):
    team.propose("faster")
    with connect_in_process(team, "reviewer") as reviewer:
        error = reviewer.get_tool_error("ratify", slug="faster", standAside=True)
        assert error["code"] == "bad-arguments" and "stand_aside" in error["next"]
        assert (
            reviewer.get_tool_error("ratify", slug="faster", as_="skeptic")["code"]
            == "bad-arguments"
        )
        assert team.builder.show("faster").proposal.stances["reviewer"] == "silent"
        reviewer.ratify(slug="faster", stand_aside=True, revision=None, reason=None)
    assert team.builder.show("faster").proposal.stances["reviewer"] == "stand-aside"


def test_a_refusal_reaches_the_agent_with_its_advice(team, builder):
    team.propose("faster", by="reviewer")
    error = builder.get_tool_error("object", subject="faster", line="Be bold", reason="Timid.")
    assert "disagree" in error["next"]
    assert "COUNCIL_MODEL" in builder.get_tool_error("consult", question=QUESTION)["next"]


def test_propose_refuses_a_file_path_as_the_slug(builder, tmp_path):
    (tmp_path / "private.md").write_text("# Not for the record\n")
    error = builder.get_tool_error("propose", slug=str(tmp_path / "private.md"), title="Notes")
    assert error["code"] == "bad-slug" and (tmp_path / "private.md").exists()


def test_m3_the_server_does_not_start_as_an_overseer(team):
    arguments = ["-C", str(team.path), "mcp", "--as", "owner", "--key", str(team.owner_key)]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 1 and "never acts as one" in result.stderr


def test_m3_no_tool_call_acts_as_an_overseer(team):
    with connect_to_server(
        create_server(SessionFactory(team.path, "owner", str(team.owner_key)), JobManager(45))
    ) as owner:
        assert owner.get_tool_error("observe", text="Ship it.")["code"] == "overseer"
        assert owner.get_tool_error("consult", question=QUESTION)["code"] == "overseer"


def test_m3_agents_install_refuses_to_bind_an_overseer(team):
    with pytest.raises(Refused, match="overseer"):
        team.owner.agents_install(bind=True)


def test_agents_install_names_a_member_only_when_asked_to(team):
    for flags, arguments in ([[], ["mcp"]], [["--as", "builder"], ["mcp", "--as", "builder"]]):
        result = CliRunner().invoke(main, ["-C", str(team.path), "agents", "install", *flags])
        assert result.exit_code == 0 and ".codex/config.toml" in result.stdout
        servers = json.loads((team.path / ".mcp.json").read_text())["mcpServers"]
        assert servers["council"]["args"] == arguments


def test_a_server_with_no_member_reads_and_then_stays_the_first_member_it_is_given(team):
    session_factory = SessionFactory(team.path, None)
    session_factory.reject_overseer()
    with connect_to_server(create_server(session_factory, JobManager(45))) as agent:
        assert agent.read(subject="council://roster")["members"][0]["name"] == "owner"
        assert (
            "git config council.member" in agent.get_tool_error("observe", text="Who am I?")["next"]
        )
        for name in ("builder", "reviewer"):
            run_git(team.path, "config", "council.member", name)
            assert team.owner.show(agent.observe(text=name)["id"]).entry.author == "builder"


def test_a_member_who_joined_after_the_clone_was_made_is_served(create_council):
    team = create_council(remote=True)
    clone = team.get_clone_path("newcomer")
    team.owner.member_add("newcomer", role="observer")
    with connect_to_server(
        create_server(SessionFactory(clone, "newcomer"), JobManager(45))
    ) as agent:
        assert agent.observe(text="Here.")["synced"]


def test_the_resources_are_the_charter_and_what_is_still_disputed(team, builder):
    team.propose("faster")
    team.skeptic.reconsider(team.object("faster").id, withdraw=True, reason="Fine.")
    disagreement = builder.disagree(
        title="Batch size", type="value", position="Small", concern="Risk"
    )
    uris = [item.uri for item in builder.send_request("list_resources").resources]
    assert uris[:2] == ["council://charter", "council://disagreements"]
    register = json.loads(builder.send_request("read_resource", uris[1]).contents[0].text)
    assert [item["id"] for item in register["disagreements"]] == [disagreement["id"]]
    assert builder.read(subject=uris[1]) == register


def test_an_unknown_resource_is_refused_with_the_known_uris(builder):
    with pytest.raises(MCPError, match="council://charter"):
        builder.send_request("read_resource", "council://keys")


def test_long_reading_comes_in_pages_and_says_what_it_left_out(team, builder):
    team.propose("big", {f"part-{n}.txt": f"line {n}\n" * 40 for n in range(reading.MAX_PATHS + 1)})
    first = builder.read(subject="big")
    second = builder.call_tool("show", subject="big", offset=first["next_offset"])
    assert first["diff"] + second["diff"] == team.builder.show("big").diff
    assert second["next_offset"] is None and len(first["left_out"]) == 2


def test_search_gives_an_excerpt_and_read_gives_the_full_text(team, builder):
    note = team.reviewer.observe("Haystack. " * 500)
    (entry,) = builder.search(words="haystack")["entries"]
    assert entry["text"].endswith(f"[read {note.id[:10]} for the rest]")
    assert builder.read(subject=note.id)["entry"]["text"].count("Haystack") == 500


def test_a_full_inbox_is_cut_to_what_is_most_urgent(team, builder, monkeypatch):
    monkeypatch.setattr(reading, "MAX_INBOX_ITEMS", 1)
    team.propose("faster")
    team.reviewer.distill(to="builder", objective="Go faster.")
    objection = team.skeptic.object("faster", line="Safety", reason="No. " * 1000)
    inbox = builder.inbox()
    ((view,),) = (item["views"] for item in inbox["items"])
    assert view["text"].endswith(f"[read {objection.id} for the rest]")
    assert inbox["notes"][0].startswith("1 less urgent")
    assert "Go faster." in builder.inbox(brief=True)["text"]


def test_a_consult_reports_each_turn_as_progress(builder, models):
    models(build_answer_step())
    steps = []

    async def record_progress(progress, total, message):
        steps.append(message)

    result = builder.send_request(
        "call_tool", "consult", {"question": QUESTION}, progress_callback=record_progress
    )
    assert result.structured_content["recommendation"] == "Start with SQLite."
    assert sum(", round " in step for step in steps) == 8


def test_a_consult_outlasts_the_timeout_and_is_asked_and_recorded_once(team, models):
    resume_event = threading.Event()
    server = models(
        build_answer_step(Operator=lambda call: resume_event.wait(60) and "Stance: Go.")
    )
    with connect_in_process(team, "builder", timeout=0.05) as builder:
        result = builder.consult(question=QUESTION)
        job = result["pending"]
        assert job in result["next"] and builder.consult(question=QUESTION)["pending"] == job
        resume_event.set()
        wait_until(lambda: "pending" not in builder.wait(job=job))
        result = builder.wait(job=job)
        assert builder.wait(job=job) == result
        assert builder.get_tool_error("wait", job="other")["code"] == "unknown-job"
    assert [entry.id for entry in team.builder.log(kind="consult").entries] == [result["id"]]
    assert len(list_role_requests(server, "Synthesizer")) == 1


def test_a_cancelled_consult_closes_the_model_connections(team, builder, models):
    model_called = threading.Event()
    server = models(lambda call: model_called.set() or Stall())
    call = builder.portal.start_task_soon(
        builder.client.call_tool, "consult", {"question": QUESTION}
    )
    assert model_called.wait(60)
    assert builder.inbox()["items"] == []
    call.cancel()
    assert server.disconnected.wait(10) and team.builder.log(kind="consult").entries == []
