"""Each kind of inbox item, its commands as printed, and `inbox --interactive`."""

import re
import shlex

import click
import pytest
from click.testing import CliRunner

from council.cli import main
from council.cli.context import CommandContext
from council.errors import Refused
from tests.support import inbox_cases as cases
from tests.support.cli_runner import CouncilShell
from tests.support.record import expect_error
from tests.support.scenario import CHARTER_LINE, run_git

RULINGS = ["proceed-ratify", "proceed", "uphold", "dismiss"]
# Each case's code and event, and the names of its choices.
CASES = {
    cases.propose_payment: ("ratify", "ratify", ["ratify", "veto"]),
    cases.confirm_objection: ("decide", "confirmed-objection", RULINGS),
    cases.stall_objection: ("decide", "stalled-objection", RULINGS),
    cases.overtake_objection: ("decide", "overtaken-objection", [*RULINGS[1:], "veto"]),
    cases.leave_unread: ("unread", "unread", ["ratify", "veto"]),
    cases.pass_vote: ("hold", "passed", ["ratify", "veto"]),
    cases.escalate_vote: ("decree", "escalated", ["proceed", "uphold", "convene", "veto"]),
    cases.pass_amendment: ("enact", "passed", ["ratify", "veto"]),
    cases.oppose_passed_amendment: ("enact", "passed", [*RULINGS[1:], "veto"]),
    cases.reject_amendment: ("rejected-amendment", "rejected-amendment", ["withdraw", "decree"]),
    cases.appeal_decree: ("decide", "appeal", ["proceed", "uphold"]),
    cases.escalate_intent: ("escalation", "escalation", ["decide"]),
    cases.breach_record: ("breach", "breach", ["repair"]),
    cases.cut_record: ("repair", "repair", ["repair"]),
    cases.propose_change: ("review", "review", ["ratify", "stand-aside", "object"]),
    cases.raise_objection: ("engage", "engage", ["engage"]),
    cases.answer_objection: ("reconsider", "reconsider", ["withdraw", "downgrade", "confirm"]),
    cases.clear_change: ("merge", "merge", ["merge"]),
    cases.open_vote: ("vote", "vote", ["approve", "reject", "escalate", "abstain"]),
    cases.decree_amendment: ("decreed", "decreed", ["observe", "object"]),
}


def run_in_shell(team, member, step):
    """Run `step` as a shell would split it, with a value for LINE and FILE."""
    assert not set(step) & set("|;&<>$`")
    values = {"LINE": CHARTER_LINE, "FILE": str(team.root / "amended.md")}
    program, *arguments = (values.get(word, word) for word in shlex.split(step))
    assert program == "council"
    result = CliRunner().invoke(main, ["-C", str(team.get_clone_path(member)), *arguments])
    assert result.exit_code == 0, f"{step}: {result.output}"


def list_refs(path):
    return dict(
        map(
            str.split,
            run_git(path, "for-each-ref", "--format=%(refname) %(objectname)").splitlines(),
        )
    )


def restore_refs(path, refs):
    commands = [f"delete {ref}" for ref in list_refs(path).keys() - refs.keys()]
    commands += [f"update {ref} {commit}" for ref, commit in refs.items()]
    run_git(path, "update-ref", "--stdin", stdin="\n".join([*commands, ""]))


@pytest.fixture
def use_team_clock(monkeypatch):
    """Return a function that makes the CLI use a scenario's clock."""

    def use_clock(team):
        def open_council(context):
            council = team.open_council(context.member, ".", key=context.key)
            return click.get_current_context().with_resource(council)

        monkeypatch.setattr(CommandContext, "open_council", open_council)

    return use_clock


@pytest.mark.parametrize("create_item", CASES, ids=lambda function: function.__name__)
def test_h1_each_printed_command_completes_its_item(create_council, use_team_clock, create_item):
    team = create_council(remote=create_item is cases.cut_record)
    member = create_item(team)
    use_team_clock(team)
    shell = CouncilShell(team)
    (item,) = shell.get_json(member, "inbox")["items"]
    names = [choice["name"] for choice in item["choices"]]
    assert (item["code"], item["event"], names) == CASES[create_item]
    keys = [choice["key"] for choice in item["choices"]]
    assert len({*keys, "s", "q"}) == len(keys) + 2
    steps = re.findall(r"^ +(?:Next|Or): (.*)", shell.get_stdout(member, "inbox"), re.M)
    assert len(steps) == len(names)
    refs = list_refs(team.path)
    for name, step in zip(names, steps, strict=True):
        run_in_shell(team, member, step)
        remaining_ids = [other["id"] for other in shell.get_json(member, "inbox")["items"]]
        is_pending = (create_item, name) == (cases.overtake_objection, "veto")
        assert (item["id"] in remaining_ids) == is_pending, step
        restore_refs(team.path, refs)


def test_a_choice_is_one_call_and_one_entry(team):
    cases.confirm_objection(team)
    team.builder.classify("cache", class_="money", reason="It costs.")
    (item,) = team.owner.inbox().items
    assert "`money`" in item.summary and item.line == CHARTER_LINE
    choice, entry_count = item.choices[0], team.owner.count_entries()
    assert choice.needs_reason and "may merge at once" in choice.consequence
    getattr(team.owner, choice.method)(**choice.arguments, reason="Go.")
    assert team.owner.count_entries() == entry_count + 1
    assert team.builder.gate("cache").clear


def test_a_decree_choice_leaves_a_later_objection_standing(team):
    cases.escalate_vote(team)
    (item,) = team.owner.inbox().items
    team.object(item.slug)
    team.owner.decide(**item.choices[0].arguments, reason="Go.")
    assert "objection" in team.list_reason_codes(item.slug)


@pytest.fixture
def decree_team(create_council):
    """A council whose change `api` lacks ratifications that only a decree can replace."""
    team = create_council(settings="classes: {api: {ratifications: 3}}")
    team.propose("api", class_="api")
    for member in (team.reviewer, team.skeptic):
        member.ratify("api", stand_aside=True)
    team.owner.ratify("api")
    return team


@pytest.mark.parametrize("index", [0, 1], ids=["proceed", "uphold"])
def test_a_decree_with_no_vote_never_rules_on_a_later_objection(decree_team, index):
    (item,) = decree_team.owner.inbox().items
    decree_team.object("api")
    step = f"{item.choices[index].command} --key {decree_team.owner_key}"
    run_in_shell(decree_team, "owner", step)
    assert decree_team.owner.log(limit=1).entries[0].kind == "decree"


def test_a_rejection_by_decree_is_refused_after_a_revision(decree_team):
    (item,) = decree_team.owner.inbox().items
    decree_team.commit_files("api", {"api.txt": "2\n"})
    decree_team.builder.revise("api")
    with pytest.raises(Refused, match="revision"):
        decree_team.owner.decide(**item.choices[1].arguments, reason="No.")


def test_a_revisions_id_does_not_overrule_an_objection_where_no_decree_is_due(team):
    revision_id = team.propose("cache").id
    team.object("cache")
    with expect_error("nothing-to-decide", advice="give its id"):
        team.owner.decide(revision_id, proceed=True, reason="Go.")


def test_an_overseers_commands_name_the_overseer_in_every_output(team, tmp_path):
    cases.propose_payment(team)
    team.owner.site(tmp_path / "site")
    page = re.sub(r"<[^>]+>", "", (tmp_path / "site/index.html").read_text())
    (item,) = team.owner.inbox().items
    reason = next(r for r in team.builder.gate("pay").reasons if r.code == "overseer")
    assert all(choice.command in page for choice in item.choices)
    assert item.next in team.owner.inbox(brief=True).text
    assert item.next.endswith(" --as owner") and reason.next.endswith(" --as owner")
    run_in_shell(team, "owner", f"{reason.next} --key {team.owner_key}")
    assert team.owner.inbox().items == []


def test_an_amendments_first_advised_step_opens_its_vote(team, shell):
    slug = team.builder.amend(cases.write_amendment(team)).slug
    first_step = re.findall(r"Next[^:\n]*: (.*)", shell.get_stdout("builder", f"gate {slug}", 1))[0]
    run_in_shell(team, "builder", f"{first_step} --no-wait")
    assert [item.code for item in team.reviewer.inbox().items] == ["vote"]


def test_a_long_inbox_says_how_many_items_and_paths_it_omits(team, shell):
    team.propose("small")
    team.propose("large", {f"file-{index}.txt": "x\n" for index in range(33)})
    text = shell.get_stdout("reviewer", "inbox --limit 1")
    assert "2 things wait" in text and "1 more are not shown" in text
    assert ", and 13 more" in shell.get_stdout("reviewer", "inbox")


def test_p8_a_conflicted_change_is_in_its_proposers_inbox(team):
    team.propose("cache")
    team.propose("other", {"cache.txt": "other\n"})
    team.owner.ratify("other")
    team.builder.merge("other")
    (item,) = team.builder.inbox().items
    assert (item.code, item.subject) == ("conflict", "cache")
    assert "council revise cache" in item.next


@pytest.fixture
def press_keys(team, monkeypatch):
    """Return a function that runs `inbox --interactive` as the owner, and returns its output."""
    monkeypatch.setattr("council.cli.context.is_terminal", lambda err=False: True)
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda _: True)
    return lambda keys: (
        CouncilShell(team).run_command("owner", "inbox --interactive", stdin=keys).output
    )


def test_one_key_ratifies_the_change_whose_diff_is_shown(team, press_keys):
    cases.propose_payment(team)
    output = press_keys("xr")
    assert "+1\n" in output and "Nothing waits" in output
    assert team.builder.gate("pay").clear


def test_a_long_description_is_shown_whole_before_the_key(team, press_keys):
    team.propose("pay", class_="money", description="Words. " * 400 + "The last clause.")
    assert "last clause" in " ".join(press_keys("q").replace("|", "").split())


def test_an_empty_reason_cancels_a_choice(team, press_keys):
    cases.propose_payment(team)
    entry_count = team.owner.count_entries()
    press_keys("v\nq")
    assert team.owner.count_entries() == entry_count
    press_keys("vToo dear.\n")
    assert team.owner.show("pay").proposal.status == "vetoed"


def test_an_amendment_is_shown_as_a_diff_and_can_be_skipped(team, press_keys):
    cases.pass_amendment(team)
    assert "+window: 2h" in press_keys("s")
    assert len(team.owner.inbox().items) == 1


def test_nothing_is_signed_if_the_proposal_is_revised_before_the_key(team, press_keys, monkeypatch):
    cases.propose_payment(team)

    def iter_keys():
        team.commit_files("pay", {"pay.txt": "1000\n"})
        team.builder.revise("pay")
        yield from "rq"

    monkeypatch.setattr("council.cli.inbox.read_key", iter_keys().__next__)
    output = press_keys("")
    assert "+1000\n" in output.partition("Nothing was signed.")[2]
    assert "overseer" in team.list_reason_codes("pay")


def test_interactive_needs_a_terminal(shell):
    assert shell.get_json("owner", "inbox --interactive", 2)["error"]["code"] == "no-terminal"
