"""The six outputs give the same status for a proposal, and the same stance for each member.

One record has a proposal for each case. Where an output has nothing to say, or cannot know the
answer, the test asserts that too.
"""

import html
import re
from dataclasses import dataclass, field
from typing import get_args

import pytest

from council.forge import comment
from council.forge.remote_config import ForgeConfig as ForgeSite
from council.notifications.notices import NoticeFormatter
from council.protocol.status import ProposalStatus
from council.queries.digest import iter_outcome_items
from council.queries.inbox import list_items
from council.queries.proposals import GateStatus
from council.queries.stances import StanceCode
from council.services.gate import check_proposal
from council.services.reading import MAX_CLEAR_CHECKS
from council.views.labels import PROPOSAL_STATUSES, STANCES
from tests.conftest import isolate_environment
from tests.support.cli_runner import CouncilShell
from tests.support.mcp_client import connect_in_process
from tests.support.scenario import CHARTER_LINE, SEATS, Scenario, run_git
from tests.support.votes import complete_vote, convene_question, vote_on_proposal

SETTINGS = """
window: 0s
hold: 0s
classes:
  slow: {paths: [disputed.txt], window: 1d}
  voted: {paths: ["vote-*"], vote: ordinary}
"""


@dataclass
class Case:
    """`stances` overrides the default: builder proposed it, and the other seats are silent.

    `signed_status` is what the markdown views show, if they cannot know `status`.
    """

    status: str
    stances: dict[str, str] = field(default_factory=dict)
    signed_status: str = ""
    has_notice: bool = False
    is_change: bool = True

    def __post_init__(self):
        self.stances = dict.fromkeys(SEATS, "silent") | {"builder": "proposer"} | self.stances

    @property
    def is_open(self):
        return self.status in ("blocked", "waiting", "clear")

    @property
    def labels(self):
        return {name: STANCES[stance] for name, stance in self.stances.items()}

    @property
    def grouped_labels(self):
        """Outputs that group members by stance name the proposer elsewhere, if at all."""
        return {name: label for name, label in self.labels.items() if label != "proposer"}


def assign_to_seats(*stances):
    return dict(zip(SEATS, stances, strict=True))


CASES = {
    "ratified": Case("clear", {"reviewer": "ratify", "skeptic": "stand-aside"}, "open"),
    "disputed": Case("waiting", {"reviewer": "disagreed", "skeptic": "stated-position"}, "open"),
    "objected": Case("blocked", {"skeptic": "objects", "guest": "disowned"}, has_notice=True),
    "guarded": Case("blocked"),
    "conflicting": Case("blocked", signed_status="open"),
    "revised": Case(
        "clear", {"reviewer": "ratification-voided", "skeptic": "stand-aside-voided"}, "open"
    ),
    "landed": Case("landed", {"skeptic": "overruled"}),
    "unnoted": Case("landed", signed_status="open"),
    "vetoed": Case("vetoed", {"owner": "vetoed"}),
    "upheld": Case("upheld", {"skeptic": "objection-upheld"}),
    "withdrawn": Case("withdrawn", {"reviewer": "retracted", "skeptic": "objection-withdrawn"}),
    "vote-passed": Case("clear", assign_to_seats("approve", "approve", "reject"), "open", True),
    "vote-rejected": Case("rejected", assign_to_seats("approve", "reject", "reject")),
    "vote-escalated": Case(
        "waiting", assign_to_seats("approve", "escalate", "abstain"), "open", True
    ),
    "vote-open": Case("waiting", {"reviewer": "sealed", "skeptic": "ballot-voided"}, "open"),
    "question": Case(
        "passed", assign_to_seats("approve", "approve", "reject"), has_notice=True, is_change=False
    ),
    "amendment": Case(
        "enacted", dict.fromkeys(SEATS, "approve") | {"owner": "ratify"}, is_change=False
    ),
}
parametrize_cases = pytest.mark.parametrize(("name", "case"), CASES.items(), ids=CASES)


def add_motions(team):
    """Add the question and the amendment, and return their generated slugs."""
    charter = team.root / "amended.md"
    charter.write_text(team.owner.charter().text + "- Rehearse each rollback.\n")
    amendment = team.builder.amend(file=charter).slug
    vote_on_proposal(team, amendment, "approve", "approve", "approve")
    team.owner.ratify(amendment)
    question = convene_question(team)
    complete_vote(team, question.id, "approve", "approve", "reject")
    return {"amendment": amendment, "question": question.slug}


def add_votes(team):
    for slug in ("vote-passed", "vote-rejected", "vote-escalated"):
        team.propose(slug)
        vote_on_proposal(team, slug, *CASES[slug].stances.values())
    team.propose("vote-open")
    for seat in ("skeptic", "reviewer"):
        team.commit_files("vote-open", {"vote-open.txt": f"For {seat}.\n"})
        team.builder.revise("vote-open")
        vote = team.builder.convene("vote-open", wait=False, dispatch=False)
        team.get_member(seat).vote(vote.id, "reject", reason="Not yet.")


def add_closed_proposals(team):
    team.propose("landed", {"README.md": "One way.\n"})
    team.owner.decide(team.object("landed").id, proceed=True, reason="The risk is small.")
    team.propose("conflicting", {"README.md": "Another way.\n"})
    team.builder.merge("landed")
    team.propose("vetoed")
    team.owner.veto("vetoed", reason="No.")
    team.propose("upheld")
    team.skeptic.ratify("upheld")
    team.owner.decide(team.object("upheld").id, uphold=True, reason="It is too risky.")
    team.propose("withdrawn")
    team.reviewer.ratify("withdrawn")
    team.reviewer.ratify("withdrawn", retract=True)
    team.skeptic.reconsider(team.object("withdrawn").id, withdraw=True, reason="It is fine.")
    team.builder.withdraw("withdrawn")


def add_open_proposals(team):
    for slug in ("ratified", "revised"):
        team.propose(slug)
        team.reviewer.ratify(slug)
        team.skeptic.ratify(slug, stand_aside=True)
    team.commit_files("revised", {"revised.txt": "Again.\n"})
    team.builder.revise("revised")
    team.propose("disputed")
    statement = {"position": "It is early.", "concern": "Timing."}
    disagreement = team.reviewer.disagree("Timing", type="value", on="disputed", **statement)
    team.skeptic.position(disagreement.id, **statement)
    team.propose("objected")
    team.propose("guarded", {"objected.txt": "Other content.\n"})
    objection = team.object("objected")
    team.builder.engage(objection.id, response="There is a backup.")
    last = team.skeptic.reconsider(objection.id, confirm=True, reason="It is untested.")
    team.guest.ratify("objected")
    team.owner.key_revoke(team.load_member_signer("guest").fingerprint, since=last.id)


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    """The council with every case, to read only. `slugs` maps a case's name to its slug."""
    with pytest.MonkeyPatch.context() as patch:
        isolate_environment(tmp_path_factory.mktemp("home"), patch)
        team = Scenario(tmp_path_factory.mktemp("outputs"), observers=["guest"], settings=SETTINGS)
        team.slugs = {name: name for name in CASES} | add_motions(team)
        add_votes(team)
        add_closed_proposals(team)
        add_open_proposals(team)
        team.propose("unnoted")
        team.reader = team.open_council(None)
        team.reader.merge("unnoted")
        team.reader.site(team.root / "site")
    yield team
    team.close_councils()


@pytest.fixture(scope="module")
def status_text(record):
    return CouncilShell(record).get_stdout(None, "status")


def parse_groups(text, pattern="^{}: (.*)$"):
    """Return each member's label, from lines such as `Ratified: reviewer, skeptic`."""
    return {
        name: label
        for label in STANCES.values()
        for names in re.findall(pattern.format(label.capitalize()), text, re.M)
        for name in names.split(", ")
    }


def list_literals(annotation):
    annotation = getattr(annotation, "__value__", annotation)
    if isinstance(annotation, str):
        return [annotation]
    return [value for argument in get_args(annotation) for value in list_literals(argument)]


def test_the_cases_cover_every_status_and_every_stance():
    statuses = {*list_literals(ProposalStatus), *list_literals(GateStatus)}
    assert {case.status for case in CASES.values()} == statuses - {"open"}
    stances = {stance for case in CASES.values() for stance in case.stances.values()}
    assert stances == set(list_literals(StanceCode)) == set(STANCES)


@parametrize_cases
def test_cli_show(record, name, case):
    text = CouncilShell(record).get_stdout(None, f"show {record.slugs[name]} --no-diff")
    assert text.split()[:2] == [record.slugs[name], case.status]
    rows = re.findall(r"^  (?:members| {7}) +(\w+) (.+)$", text, re.M)
    assert dict(rows) == case.labels
    assert ("Next: council merge" in text) == (case.status == "clear")


@parametrize_cases
def test_cli_status_lists_only_open_proposals(record, status_text, name, case):
    statuses = re.findall(rf"^{record.slugs[name]}  (\w+)", status_text, re.M)
    assert statuses == ([case.status] if case.is_open else [])
    assert (f"council merge {name}\n" in status_text) == (case.status == "clear")


@parametrize_cases
def test_cli_gate(record, name, case):
    # A question or amendment that has taken effect passes the gate.
    expected = "clear" if case.status in ("passed", "enacted") else case.status
    text = CouncilShell(record).get_stdout(
        None, f"gate {record.slugs[name]}", int(expected != "clear")
    )
    assert text.startswith(f"{PROPOSAL_STATUSES[expected]}  ")
    assert parse_groups(text, "^  {}: (.*)$") == case.grouped_labels


@pytest.fixture(scope="module")
def agent(record):
    with connect_in_process(record, "builder") as agent:
        yield agent


@parametrize_cases
def test_mcp(record, agent, name, case):
    proposal = agent.read(subject=record.slugs[name])["proposal"]
    assert (proposal["display_status"], proposal["stances"]) == (case.status, case.stances)
    assert proposal["status"] == ("open" if case.is_open else case.status)
    verdict = agent.gate(slug=record.slugs[name])
    assert (verdict["stances"], verdict["tally"]) == (case.stances, proposal["tally"])
    assert verdict["silent"] == [seat for seat in SEATS if case.stances[seat] == "silent"]


@parametrize_cases
def test_markdown_views(record, name, case):
    slug, label = record.slugs[name], PROPOSAL_STATUSES[case.signed_status or case.status]
    page = run_git(record.path, "show", f"council:state/proposals/{slug}.md")
    assert f"**Status:** {label}" in page
    rows = re.findall(r"^\| (\w+) \|.*\| ([a-z -]+) \|$", page, re.M)
    assert dict(rows) == case.labels
    row = rf"^\| \[`{slug}`\].*\| ([\w ]+) \|$"
    assert re.findall(row, run_git(record.path, "show", "council:state/proposals.md"), re.M) == [
        label
    ]
    in_readme = re.findall(row, run_git(record.path, "show", "council:README.md"), re.M)
    assert in_readme == ([label] if label in ("Open", "Blocked") else [])


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.is_change])
def test_pull_request_comment_which_only_a_change_has(record, name):
    case, verdict = CASES[name], check_proposal(record.reader, name)
    forge = ForgeSite("https://example.invalid/api/v1", "acme/widgets", "")
    text = comment.format_verdict(record.reader.get_state(), verdict, forge).comment
    assert f"### Council: {case.status if case.is_open else 'blocked'}\n" in text
    assert parse_groups(text, r"^\*\*{}:\*\* (.*)$") == case.grouped_labels


@parametrize_cases
def test_the_notice_of_a_closed_vote_or_a_confirmed_objection(record, name, case):
    state, now = record.reader.get_state(), record.get_current_time()
    items = [*list_items(state, "owner", now), *iter_outcome_items(state, now)]
    formatter = NoticeFormatter(state, now, "owner", lambda _: "")
    texts = {
        item.id: formatter.format_item(item).text
        for item in items
        if item.slug == record.slugs[name] and item.code != "unread" and item.entry != item.revision
    }.values()
    assert len(texts) == case.has_notice
    for text in texts:
        assert f"\nStatus on the record: {case.status}\n" in text
        assert parse_groups(text) == case.grouped_labels


@parametrize_cases
def test_site(record, name, case):
    site, slug, label = record.root / "site", record.slugs[name], PROPOSAL_STATUSES[case.status]
    page = html.unescape((site / f"proposals/{slug}.html").read_text("utf-8"))
    tag = r'.*?<span class="tag [^>]*>(.*?)</span>'
    assert re.findall(f'<p class="tags">{tag}', page)[0] == label
    assert dict(re.findall(rf'<th scope="row">(\w+)</th>{tag}', page, re.S)) == case.labels
    link = f'class="title" href="proposals/{slug}.html"{tag}'
    assert re.findall(link, (site / "proposals.html").read_text("utf-8"), re.S) == [label]
    lists = (site / "index.html").read_text("utf-8").partition("<h2>Blocked</h2>")[2]
    assert re.findall(link, lists, re.S) == ([label] if case.is_open else [])


def test_gate_shows_the_tally(record):
    assert "Tally: 2 approve, 1 reject" in CouncilShell(record).get_stdout(None, "gate vote-passed")


def test_status_gives_the_gates_reason_for_a_conflict(record):
    (listed,) = (view for view in record.reader.status().proposals if view.slug == "conflicting")
    assert listed.reasons == record.reader.gate("conflicting").reasons
    assert [reason.code for reason in listed.reasons] == ["conflict"]


def test_status_sees_a_branch_that_moved_after_its_revision(team):
    team.propose("change")
    team.commit_files("change", {"change.txt": "More.\n"})
    (listed,) = team.builder.status().proposals
    assert (listed.display_status, listed.reasons[0].code) == ("blocked", "changed")


def test_status_advises_a_merge_only_for_what_it_checked_against_git(create_council):
    team = create_council(settings="window: 0s")
    for number in range(MAX_CLEAR_CHECKS + 1):
        team.propose(f"change-{number}")
    commands = [view.next.split()[1] for view in team.builder.status().proposals]
    assert commands == ["merge"] * MAX_CLEAR_CHECKS + ["gate"]


def test_g7_no_output_advises_a_merge_that_an_unsent_objection_blocks(create_council):
    team = create_council(remote=True, settings="window: 0s")
    team.propose("change")
    offline = team.open_council("skeptic", team.get_clone_path("builder"), sync=False)
    offline.object("change", line=CHARTER_LINE, reason="It cannot be undone.")
    for command in ("gate change", "show change", "status"):
        assert "council merge" not in CouncilShell(team).get_stdout("builder", command)
    assert team.builder.gate("change").next == "council sync --as skeptic"


@pytest.mark.parametrize(("has_objection", "expected"), [(False, "waiting"), (True, "blocked")])
def test_a_question_that_passed_its_vote_is_not_shown_as_passed_until_it_is_clear(
    team, has_objection, expected
):
    question = convene_question(team)
    complete_vote(team, question.id, "approve", "approve", "approve")
    if has_objection:
        team.object(question.slug)
    proposal = team.builder.show(question.slug).proposal
    assert (proposal.status, proposal.display_status) == ("passed", expected)
    assert team.builder.gate(question.slug).display_status == expected
    page = run_git(team.path, "show", f"council:state/proposals/{question.slug}.md")
    assert f"**Status:** {'Blocked' if has_objection else 'Passed'}" in page
