"""A proposal's page (P6, O4), and the transcript of a vote (V6)."""

from msgspec.structs import astuple

from council.protocol import status
from council.protocol.guards import PATH_GUARD_DAYS
from council.protocol.model import Convene, Proposal
from council.protocol.record_paths import shorten_id
from council.protocol.verdict import Reason
from council.queries import proposals, votes
from council.queries.disagreements import get_dispute, list_prominent_objections
from council.queries.stances import StanceView, list_stances
from council.queries.votes import BallotView, VoterView
from council.views import labels, paths
from council.views.escaping import escape_inline, format_code
from council.views.list_pages import render_dispute
from council.views.markdown_builder import (
    MarkdownBuilder,
    format_bullets,
    format_overflow,
    format_table,
)
from council.views.paths import PAGE_SIZE

_BLOCKERS = {
    "guard": "a guard",
    "contested": "a disagreement with its intent",
    "short-vote": "a vote that was ended early",
    "disowned": "a disowned key",
    "unreviewed": "an unfinished review",
}
_CHOICE_HEADINGS = ("Approve", "Reject", "Escalate", "Abstain")


def render_proposal(builder: MarkdownBuilder, proposal: Proposal) -> None:
    state, latest = builder.state, proposal.latest_revision
    builder.add_blocks(
        f"# {builder.format_inline(proposal.title)}",
        format_bullets(_list_summary_lines(builder, proposal)),
    )
    rows = (
        (
            escape_inline(row.member),
            builder.format_inline(row.model) or "—",
            _format_statement(builder, row),
            labels.STANCES[row.stance],
        )
        for row in list_stances(state, proposal)
    )
    builder.add_section(
        "Where members stand", format_table(("Member", "Model", "Position", "Status"), rows)
    )
    _add_disputes(
        builder, "Objections", proposal.objections, list_prominent_objections(state, proposal)
    )
    builder.add_section("Text", builder.format_quote(latest.header.text, limit_factor=10))
    show_command = f"`council show {proposal.slug}`"
    changes = (
        f"{format_code(change.path)} {labels.describe_change(change)}"
        for change in latest.changes[:PAGE_SIZE]
    )
    builder.add_section(
        "Paths",
        format_bullets(changes),
        format_overflow(len(latest.changes), PAGE_SIZE, show_command),
    )
    convenes = votes.list_convenes(state, proposal)[-PAGE_SIZE:]
    builder.add_section(
        "Votes", format_bullets(_format_vote(builder, convene) for convene in convenes)
    )
    others = [
        entry_id for entry_id in proposal.disagreements if entry_id not in proposal.objections
    ]
    _add_disputes(builder, "Disagreements", others, [])
    thread = list(state.get_index(f"thread/{proposal.slug}"))
    events = format_bullets(builder.format_event(entry_id) for entry_id in thread[-PAGE_SIZE:])
    builder.add_section(
        "Timeline",
        events,
        format_overflow(len(thread), PAGE_SIZE, f"earlier entries in {show_command}"),
    )


def _list_summary_lines(builder: MarkdownBuilder, proposal: Proposal) -> list[str]:
    state, first, latest = builder.state, proposal.revisions[0].header, proposal.latest_revision
    needs = proposals.get_requirements(state, proposal)
    revision = f"**Revision:** {len(proposal.revisions)}, {builder.link_entry(latest.header)}"
    if latest.head:
        revision += f": {format_code(latest.branch or latest.head)} at `{shorten_id(latest.head)}`"
        revision += f", into {format_code(latest.target)}"
    lines = [
        f"**Status:** {_format_status(builder, proposal)}",
        f"**Proposed:** `{proposal.slug}`, a {labels.SUBJECTS[proposal.subject]}, "
        f"by {escape_inline(first.author)} on {labels.format_date(first.at)}",
        revision,
        f"**Classes:** {', '.join(map(escape_inline, needs.classes))}",
        f"**Needs:** {labels.describe_requirements(needs, proposal.subject)}",
    ]
    if adoption := proposal.adoption:
        lines.append(
            f"**Adopts:** pull request {adoption.number} by {format_code(adoption.author)}"
        )
    if proposal.motion:
        lines.append(f"**Motion:** {escape_inline(labels.describe_motion(proposal.motion))}")
    for header in (
        state.distillations[entry_id].header for entry_id in proposal.implements[:PAGE_SIZE]
    ):
        lines.append(
            f"**Implements:** {builder.format_inline(header.text)} ({builder.link_entry(header)})"
        )
    lines += [
        f"**After:** {builder.link_proposal(state.proposals[slug])}" for slug in proposal.after
    ]
    if decree := status.find_decree(state, latest):
        verb = "passed" if decree.proceed else "rejected"
        attribution = (
            f"{escape_inline(decree.header.author)} {builder.link_entry(decree.header, verb)} it"
        )
        lines.append(f"**Decree:** {attribution}: {builder.format_inline(decree.header.text)}")
    if outcome := proposal.outcome:
        verdict = builder.link_entry(outcome.header, "good" if outcome.is_good else "bad")
        lines.append(
            f"**Outcome:** {verdict}, in the view of {escape_inline(outcome.header.author)}"
        )
    return lines


def _format_status(builder: MarkdownBuilder, proposal: Proposal) -> str:
    state = builder.state
    view = proposals.get_signed_status(state, proposal)
    text = labels.PROPOSAL_STATUSES[view.display_status]
    objection_count = len(status.list_open_objections(state, proposal))
    objections = [labels.format_count(objection_count, "open objection")] if objection_count else []
    if view.display_status == "blocked":
        others = (_format_blocker(builder, reason) for reason in view.reasons[:PAGE_SIZE])
        text += f" by {' and '.join([*objections, *others])}"
    elif objections:
        text += f", with {objections[0]}"
    if proposals.has_noted_dissent(state, proposal):
        text += ", with dissent noted"
    if view.status == "open":
        text += f". `council gate {proposal.slug}` says what it waits for."
        if any(reason.code == "guard" for reason in view.reasons):
            text += (
                f" A guard on paths alone ends {PATH_GUARD_DAYS} days after its proposal closed."
            )
    elif veto := proposals.get_effective_veto(state, proposal):
        unwind = (
            " after it landed, and marked to be unwound" if proposal.latest_revision.landed else ""
        )
        text += (
            f" by {escape_inline(veto.author)}{unwind} ({builder.link_entry(veto)}): "
            f"{builder.format_inline(veto.text)}"
        )
    elif view.status == "landed":
        text += f" (commit `{shorten_id(proposal.latest_revision.commit)}`)"
    return text


def _format_blocker(builder: MarkdownBuilder, reason: Reason) -> str:
    label = _BLOCKERS.get(reason.code, reason.code)
    return (
        builder.link_entry(builder.state.log[reason.entry].header, label) if reason.entry else label
    )


def _format_statement(builder: MarkdownBuilder, row: StanceView) -> str:
    if not row.header:
        return "—"
    text = "" if row.stance == "proposer" else builder.format_excerpt(row.header.text)
    link = builder.link_entry(row.header, "signed")
    return f"{text} ({link})" if text else link


def _add_disputes(
    builder: MarkdownBuilder, title: str, ids: list[str], prominent_ids: list[str]
) -> None:
    """Add `prominent_ids`, however old, and then the latest of `ids`."""
    shown_ids = dict.fromkeys([*prominent_ids, *ids[-PAGE_SIZE:]])
    if shown_ids:
        builder.add_blocks(f"## {title}")
    for dispute_id in shown_ids:
        render_dispute(builder, get_dispute(builder.state, dispute_id), "###")
    builder.add_blocks(
        format_overflow(
            len(ids), len(shown_ids), builder.link_page("in the register", paths.REGISTER)
        )
    )


def _format_vote(builder: MarkdownBuilder, convene: Convene) -> str:
    vote = votes.build_vote_summary(builder.state, convene)
    link = builder.link_page(f"{vote.mode} vote", paths.get_convene_path(convene))
    line = f"{labels.format_date(vote.header.at)}, {link}: {labels.describe_vote(vote)}"
    return f"{line}. {vote.rounds[-1][1]}." if vote.rounds else line


def render_convene(builder: MarkdownBuilder, convene: Convene) -> None:
    state, header = builder.state, convene.header
    proposal, revision_header = (
        state.proposals[convene.proposal],
        state.log[convene.revision].header,
    )
    vote, seat_count = votes.build_vote_summary(state, convene), len(convene.electorate)
    summary = [
        f"**Status:** {labels.describe_vote(vote)}",
        f"**On:** {builder.link_proposal(proposal)}, "
        f"revision {builder.link_entry(revision_header)}",
        f"**Convened:** {builder.link_entry(header, labels.format_time(header.at))}, "
        f"by {escape_inline(header.author)}",
        f"**Mode:** {convene.mode}, {'binding' if convene.binding else 'advice only'}",
        f"**Electorate:** {', '.join(map(escape_inline, convene.electorate)) or 'no seats'}",
        f"**Rule:** {convene.threshold}, which is "
        f"{convene.threshold.get_required_count(seat_count)} of {seat_count}; "
        f"quorum {convene.quorum.get_required_count(seat_count)}",
    ]
    builder.add_blocks(f"# Vote: {builder.format_inline(proposal.title)}", format_bullets(summary))
    if proposal.subject == "question":
        builder.add_section("Question", builder.format_quote(revision_header.text, limit_factor=10))
    _add_receipt(builder, convene, vote)
    builder.add_blocks("## Round one: blind")
    for voter in votes.list_voters(state, convene):
        _add_voter(builder, voter)
    if convene.second_ballots:
        builder.add_blocks(
            "## Round two: rebuttal", "A seat that is silent here keeps its first vote."
        )
    for ballot in votes.list_rebuttals(convene):
        _add_ballot(builder, ballot)


def _add_voter(builder: MarkdownBuilder, voter: VoterView) -> None:
    seat = f"**{escape_inline(voter.seat)}**"
    if voter.ballot:
        _add_ballot(builder, voter.ballot)
    elif voter.seal:
        builder.add_blocks(f"{seat} has {builder.link_entry(voter.seal, 'sealed')} a ballot.")
    elif voter.status == "awaited":
        builder.add_blocks(f"{seat} has not voted yet.")
    else:
        builder.add_blocks(f"{seat} is missing ({voter.cause}), and counts as abstaining.")


def _add_receipt(builder: MarkdownBuilder, convene: Convene, vote: votes.VoteSummaryView) -> None:
    if closed := convene.receipt:
        rows = ((name, *astuple(counts)) for name, counts in vote.rounds)
        attribution = (
            f"Closed by {escape_inline(closed.author)}, "
            f"{builder.link_entry(closed, labels.format_time(closed.at))}."
        )
        cuts = (
            f"{escape_inline(cut.end.author)} {builder.link_entry(cut.end, 'ended')} "
            f"the {cut.phase} phase "
            "with seats still to be heard."
            for cut in convene.truncated_phases
        )
        builder.add_section(
            "Receipt",
            format_table(("Round", *_CHOICE_HEADINGS), rows),
            " ".join([attribution, *cuts]),
        )


def _add_ballot(builder: MarkdownBuilder, ballot: BallotView) -> None:
    header = ballot.header
    model = f" ({builder.format_inline(ballot.model)})" if ballot.model else ""
    prefix = f"**{escape_inline(header.author)}**{model} votes to"
    builder.add_blocks(
        f"{prefix} {builder.link_entry(header, f'**{ballot.choice}**')}:",
        builder.format_quote(header.text),
    )
