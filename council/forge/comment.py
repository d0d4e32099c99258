"""Format a verdict for a forge: the commit status and the pull-request comment.

The output does not depend on the time, so an unchanged verdict causes no write.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from council.forge.client import COMMENT_MARKER, MAX_COMMENT_BYTES
from council.forge.remote_config import ForgeConfig
from council.forge.status_updater import StatusReport
from council.protocol import status
from council.protocol.model import EntryHeader, Proposal
from council.protocol.record_paths import CHARTER_PATH, RECORD_BRANCH, get_entry_path, shorten_id
from council.protocol.state import State
from council.protocol.tally import VoteCount
from council.protocol.verdict import Reason, Verdict
from council.queries import proposals, votes
from council.queries.disagreements import DisputeDetailView, get_dispute, list_prominent_objections
from council.queries.stances import get_stances
from council.text import render_to_fit
from council.views import labels, paths
from council.views.escaping import MAX_TEXT_LENGTH, escape_inline, format_blockquote, format_code

_COMMIT_STATES = {"clear": "success", "waiting": "pending", "blocked": "failure"}
MAX_ITEMS = 25


def format_verdict(
    state: State, verdict: Verdict, site: ForgeConfig, number: int = 0
) -> StatusReport:
    """Return the commit status and the comment for `verdict`, on pull request `number`."""
    if number and state.has_format(2):
        verdict = replace(verdict, reasons=[_advise_adoption(r, number) for r in verdict.reasons])
    gate_status = proposals.get_gate_status(verdict.reasons)
    description = _describe_clear(verdict)
    if verdict.reasons:
        reason = min(verdict.reasons, key=lambda reason: reason.code in proposals.WAITING_CODES)
        description = f"{labels.PROPOSAL_STATUSES[gate_status]}: {reason.message}"
    proposal = state.proposals.get(verdict.proposal or "")
    url = site.get_file_url(
        RECORD_BRANCH, paths.get_proposal_path(proposal) if proposal else paths.README
    )

    def render_comment(text_limit: int) -> str:
        return "\n\n".join(
            _CommentBuilder(state, site, text_limit).iter_blocks(verdict, gate_status, url)
        )

    body = render_to_fit(render_comment, (MAX_TEXT_LENGTH, 400, 60), MAX_COMMENT_BYTES)
    comment = body[:MAX_COMMENT_BYTES].decode(errors="ignore")
    is_quiet = not proposal and verdict.clear
    return StatusReport(
        _COMMIT_STATES[gate_status], description.replace("`", ""), url, comment, is_quiet
    )


def format_failure(head: str, error: Exception) -> StatusReport:
    """Return the error status for `head`, whose evaluation raised `error`."""
    description = f"Council failed on this commit ({type(error).__name__})."
    advice = f"`council gate --head {head}` shows where."
    return StatusReport(
        "error", description, comment=f"{COMMENT_MARKER} {head} -->\n{description} {advice}"
    )


def _advise_adoption(reason: Reason, number: int) -> Reason:
    if reason.code != "no-proposal":
        return reason
    return replace(reason, next=f"council propose --pr {number}", who=("A member",))


def _describe_clear(verdict: Verdict) -> str:
    if verdict.proposal:
        return f"Clear: {verdict.proposal} may land on {verdict.target}."
    return f"Clear: this needs no proposal to land on {verdict.target}."


class _CommentBuilder:
    def __init__(self, state: State, site: ForgeConfig, text_limit: int) -> None:
        self.state, self.site, self.text_limit = state, site, text_limit

    def iter_blocks(self, verdict: Verdict, gate_status: str, url: str) -> Iterator[str]:
        proposal = self.state.proposals.get(verdict.proposal or "")
        yield f"{COMMENT_MARKER} {verdict.head} -->"
        yield f"### Council: {gate_status}"
        landing = f"`{shorten_id(verdict.head)}` into {format_code(verdict.target)}"
        if proposal:
            byline = f"by {escape_inline(proposal.proposer)}, revision {len(proposal.revisions)}"
            if proposal.adoption:
                byline = f"by {format_code(proposal.adoption.author)}, adopted {byline}"
            yield f"[`{proposal.slug}`]({url}) {byline}: {landing}."
        else:
            yield f"{landing}, checked against [the record]({url})."
        yield from self._iter_author_blocks(verdict, proposal)
        if tasks := list(dict.fromkeys(self._iter_overseer_tasks(verdict, proposal))):
            members = map(
                self.state.roster.members.__getitem__, self.state.roster.list_names("overseer")
            )
            # Never mention a member by name: another account may have that name on the forge.
            who = ", ".join(f"@{m.handle}" if m.handle else escape_inline(m.name) for m in members)
            yield f"**For the overseers** ({who}): {'; '.join(tasks)}. See `council inbox`."
        if verdict.reasons:
            yield "#### What would clear it"
            yield "\n".join(map(self._format_reason, verdict.reasons[:MAX_ITEMS]))
        if len(verdict.reasons) > MAX_ITEMS:
            yield f"And {len(verdict.reasons) - MAX_ITEMS} more, which `council gate` lists."
        if proposal:
            yield from self._iter_member_blocks(proposal)

    def _iter_author_blocks(self, verdict: Verdict, proposal: Proposal | None) -> Iterator[str]:
        """Yield what an author with no key needs to know (P7), and whether it merges itself."""
        is_open = proposal and not proposal.closed_by
        if not proposal and any(reason.code == "no-proposal" for reason in verdict.reasons):
            charter_url = self.site.get_file_url(RECORD_BRANCH, CHARTER_PATH)
            yield (
                "**For the author:** this does not mean that your change is wrong. Here every "
                f"change is reviewed against [the project's charter]({charter_url}), and that "
                "starts once a member proposes it. You need no key and nothing installed. "
                "This comment will show the reviews."
            )
            if logins := self.state.charter.adopt_authors[:MAX_ITEMS]:
                names = ", ".join(map(format_code, logins))
                yield f"Pull requests by {names} are adopted automatically, unless they are drafts."
        elif is_open and proposal and proposal.adoption and verdict.reasons:
            yield (
                "**For the author:** you need no key, and the commands below are for members. "
                "To answer a review, push to this pull request: each push is reviewed again. "
                "The seats do not read comments here, so put any explanation in a commit message."
            )
        if is_open and proposal and proposal.latest_revision.auto_merge:
            yield "It is merged automatically once it is clear."

    def _iter_overseer_tasks(self, verdict: Verdict, proposal: Proposal | None) -> Iterator[str]:
        for reason in verdict.reasons:
            if reason.code == "hold":
                yield "the vote has passed, and is held for your veto"
            elif any(map(self.state.is_overseer, reason.who)):
                yield _OVERSEER_TASKS.get(reason.code, "it waits for your ratification or decision")
        if proposal:
            yield from self._iter_overseer_notices(proposal)
        for entry_id in (
            self.state.get_index("escalations") if proposal and proposal.implements else ()
        ):
            if proposal and self.state.log[entry_id].thread in proposal.implements:
                yield "the intent behind it has been escalated"

    def _iter_overseer_notices(self, proposal: Proposal) -> Iterator[str]:
        """Yield what the charter lets proceed without an overseer, and so has no gate reason."""
        state, latest = self.state, proposal.latest_revision
        result = votes.get_deciding_result(state, proposal)
        if result and result.outcome == "passed" and not state.charter.hold:
            yield "the vote has passed"
        for objection in (state.objections[entry_id] for entry_id in proposal.objections):
            actions = {step.action for step in objection.steps if step.revision == latest.header.id}
            if actions == {"confirm"} and status.get_objection_status(state, objection) in (
                "proceed",
                "dismissed",
            ):
                yield "an objection was confirmed, and the charter lets this go on"

    def _format_reason(self, reason: Reason) -> str:
        line = f"- {escape_inline(reason.message, max(self.text_limit, 400))}"
        if not reason.next:
            return line
        advice = (
            format_code(reason.next)
            if reason.next.startswith("council ")
            else escape_inline(reason.next)
        )
        who = ", ".join(map(escape_inline, reason.who[:MAX_ITEMS])) or "Next"
        return f"{line}\\\n  {who}: {advice}"

    def _iter_member_blocks(self, proposal: Proposal) -> Iterator[str]:
        state = self.state
        for objection_id in list_prominent_objections(state, proposal)[:MAX_ITEMS]:
            yield from self._iter_objection_blocks(get_dispute(state, objection_id))
        if veto := proposals.get_effective_veto(state, proposal):
            yield f"#### Veto by {escape_inline(veto.author)}"
            yield format_blockquote(veto.text, self.text_limit)
        if result := votes.get_deciding_result(state, proposal):
            yield from self._iter_vote_blocks(result)
        for label, names in labels.group_stances(get_stances(state, proposal)).items():
            yield f"**{label}:** {', '.join(map(escape_inline, names))}"

    def _iter_vote_blocks(self, result: VoteCount) -> Iterator[str]:
        yield f"#### Vote: {result.outcome}"
        missing = [f"{escape_inline(seat)} ({cause})" for seat, cause in result.missing.items()]
        suffix = f" Missing: {', '.join(missing[:MAX_ITEMS])}." if missing else ""
        yield f"{result.tally}.{suffix}"
        for ballot in votes.list_dissenting_ballots(result)[:MAX_ITEMS]:
            header = ballot.header
            link = self._link_entry(header)
            yield f"**{escape_inline(header.author)}** votes to {ballot.choice} ({link}):"
            yield format_blockquote(header.text, self.text_limit)

    def _iter_objection_blocks(self, objection: DisputeDetailView) -> Iterator[str]:
        header, label = objection.header, labels.OBJECTION_STATUSES[objection.objection_status]
        yield (
            f"#### Objection {self._link_entry(header)} by {escape_inline(header.author)}: {label}"
        )
        yield f"It cites “{escape_inline(objection.line, self.text_limit)}”"
        yield format_blockquote(header.text, self.text_limit)
        for note in [note for note in objection.notes if note.action != "concur"][-4:]:
            if self.state.is_effective(note.header):
                link = self._link_entry(note.header)
                yield f"**{escape_inline(note.header.author)}** {note.label} ({link}):"
                yield format_blockquote(note.header.text, self.text_limit)

    def _link_entry(self, header: EntryHeader) -> str:
        path = get_entry_path(header.position, header.id, header.kind)
        return f"[{shorten_id(header.id)}]({self.site.get_file_url(RECORD_BRANCH, path)})"


_OVERSEER_TASKS = {
    "changes-requested": "it is held at an overseer's request",
    "objection": "an objection waits for you",
    "overseer": "it needs your ratification",
    "decree": "the vote gave no verdict, so the decision is yours",
    "contested": "a disagreement with its intent waits for your decision",
    "breach": "the record needs your repair",
}
