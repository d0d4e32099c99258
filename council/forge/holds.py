"""An overseer's unsigned "no" on a pull request (H3), and the reply to an unsigned "yes"."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from council.forge.client import MARKER_PREFIX, Feedback, PullRequest
from council.protocol import status
from council.protocol.gate import format_revision_option
from council.protocol.model import EntryHeader, Proposal
from council.protocol.state import State
from council.protocol.verdict import FirstSeenLookup, Reason, Verdict
from council.views.escaping import format_code

APPROVAL_REPLY_MARKER = f"{MARKER_PREFIX}approval -->"
_HOLD_COMMAND = re.compile(r"^[ \t`]*/council +hold\b", re.IGNORECASE | re.MULTILINE)
_LIFT_COMMAND = re.compile(r"[\s`]*/council +lift\b", re.IGNORECASE)


def apply_holds(
    state: State, verdict: Verdict, feedback: Iterable[Feedback], get_seen_time: FirstSeenLookup
) -> Verdict:
    """Return `verdict` with a `changes-requested` reason for each hold in `feedback`."""
    proposal = state.proposals.get(verdict.proposal or "")
    reasons = [
        _build_hold_reason(name, hold, proposal)
        for name, hold in _find_holds(state, feedback).items()
        if not (proposal and _is_ratified_after(state, proposal, hold.created_at, get_seen_time))
    ]
    return replace(verdict, clear=False, reasons=reasons + verdict.reasons) if reasons else verdict


def list_related_feedback(
    pull: PullRequest, proposal: Proposal | None, other_pulls: Sequence[PullRequest]
) -> list[Feedback]:
    """Return the feedback on each of `other_pulls` that carried the same change as `pull`.

    Otherwise, closing a pull request and opening another would drop its holds.
    """
    heads = {pull.head, *(revision.head for revision in (proposal.revisions if proposal else ()))}
    related_pulls = [
        other
        for other in other_pulls
        if other.number != pull.number
        and (other.head in heads or (pull.branch and other.branch == pull.branch))
    ]
    return [item for source in related_pulls for item in source.feedback]


def build_approval_reply(state: State, verdict: Verdict, pull: PullRequest, gate_login: str) -> str:
    """Return the reply to the overseers' approvals of `pull` that have none yet, or ""."""
    proposal = state.proposals.get(verdict.proposal or "")
    reply_times = [
        item.created_at
        for item in pull.feedback
        if item.author == gate_login and item.body.startswith(APPROVAL_REPLY_MARKER)
    ]
    # A forge's times are in whole seconds, so a reply answers an approval of the same second.
    approvers = {
        name: item.author
        for item in pull.feedback
        if item.kind == "approval"
        and all(reply_time < item.created_at for reply_time in reply_times)
        and (name := _find_overseer(state, item.author))
    }
    ratified = status.get_ratifications(state, proposal.latest_revision) if proposal else {}
    if proposal.closed_by if proposal else verdict.clear:
        return ""
    command = (
        _format_ratify_command(proposal) if proposal else f"council propose --pr {pull.number}"
    )
    paragraphs = [
        f"@{login} An approval here is not a ratification, because an agent may hold your login. "
        f"To sign, run {format_code(f'{command} --as {name}')} in a clone, or open `council serve`."
        for name, login in approvers.items()
        if name not in ratified
    ]
    return "\n\n".join([APPROVAL_REPLY_MARKER, *paragraphs]) if paragraphs else ""


def _find_holds(state: State, feedback: Iterable[Feedback]) -> dict[str, Feedback]:
    """Return the latest hold of each overseer who has not lifted it, by member name."""
    holds: dict[str, Feedback] = {}
    for item in _sort_by_time(feedback):
        if not (name := _find_overseer(state, item.author)):
            continue
        # The gate may run under an overseer's login, and its comments quote members.
        body = "" if item.body.startswith(MARKER_PREFIX) else item.body
        if item.kind in ("changes-requested", "tampered") or _HOLD_COMMAND.search(body):
            holds[name] = item
        elif item.kind in ("approval", "dismissal") or (
            _LIFT_COMMAND.match(body) and not item.is_edited
        ):
            holds.pop(name, None)
    return holds


def _sort_by_time(feedback: Iterable[Feedback]) -> list[Feedback]:
    return sorted(feedback, key=lambda item: item.created_at)


def _find_overseer(state: State, login: str) -> str | None:
    """Return the name of the overseer whose handle is `login`. Logins ignore letter case."""
    members = (state.roster.members[name] for name in state.roster.list_names("overseer"))
    return next((m.name for m in members if login and m.handle.lower() == login.lower()), None)


def _is_ratified_after(
    state: State, proposal: Proposal, hold_time: datetime, get_seen_time: FirstSeenLookup
) -> bool:
    """Return whether an overseer's ratification was both signed and received after `hold_time`."""
    return any(
        header.at > hold_time and (seen_time := get_seen_time(header)) and seen_time > hold_time
        for header in _iter_overseer_ratifications(state, proposal)
    )


def _iter_overseer_ratifications(state: State, proposal: Proposal) -> Iterator[EntryHeader]:
    for revision in proposal.revisions:
        ratifications = status.get_ratifications(state, revision)
        yield from (header for name, header in ratifications.items() if state.is_overseer(name))


def _build_hold_reason(name: str, hold: Feedback, proposal: Proposal | None) -> Reason:
    cause = (
        f"Another account edited or deleted a comment of {name}, which may have been a hold."
        if hold.kind == "tampered"
        else f"{name} requested changes on the pull request."
    )
    message = f"{cause} It is held until {name} comments `/council lift`"
    if not proposal:
        return Reason("changes-requested", f"{message}.", "Comment /council lift", (name,))
    command = f"{_format_ratify_command(proposal)} --as {name}"
    return Reason("changes-requested", f"{message} or an overseer ratifies.", command, (name,))


def _format_ratify_command(proposal: Proposal) -> str:
    return f"council ratify {proposal.slug}{format_revision_option(proposal)}"
