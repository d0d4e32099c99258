"""The labels and formats that all outputs for people share."""

from datetime import datetime

from council.protocol.classes import Requirements
from council.protocol.model import Change, Motion
from council.queries.votes import VoteSummaryView

OBJECTION_STATUSES = {
    "raised": "waiting for an answer",
    "engaged": "answered, and waiting for the objector to reconsider",
    "confirmed": "confirmed as a charter-level dissent, and waiting for an overseer",
    "withdrawn": "withdrawn by the objector",
    "downgraded": "downgraded to a standing disagreement",
    "proceed": "allowed to proceed, with the dissent noted",
    "upheld": "upheld by an overseer",
    "dismissed": "dismissed by an overseer, with the dissent noted",
    "disowned": "void, since its key was disowned",
}
ADVISORY_NOTICE = "Enforcement is advisory: the host reports verdicts, and refuses no merge."
PROPOSAL_STATUSES = {
    "open": "Open",
    "blocked": "Blocked",
    "waiting": "Waiting",
    "clear": "Clear",
    "vetoed": "Vetoed",
    "enacted": "Enacted",
    "upheld": "Objection upheld",
    "withdrawn": "Withdrawn",
    "rejected": "Rejected",
    "landed": "Landed",
    "passed": "Passed",
}
STANCES = {
    "proposer": "proposer",
    "ratify": "ratified",
    "stand-aside": "stood aside",
    "approve": "voted to approve",
    "reject": "voted to reject",
    "escalate": "voted to escalate",
    "abstain": "voted to abstain",
    "sealed": "sealed a ballot",
    "objects": "objects",
    "overruled": "dissent noted",
    "objection-upheld": "objection upheld",
    "objection-withdrawn": "objection withdrawn",
    "disagreed": "disagreed",
    "stated-position": "stated a position",
    "vetoed": "vetoed",
    "retracted": "retracted",
    "ratification-voided": "ratification voided by a revision",
    "stand-aside-voided": "stand-aside voided by a revision",
    "ballot-voided": "ballot voided by a revision",
    "disowned": "disowned",
    "silent": "silent",
}
SUBJECTS = {
    "change": "change",
    "question": "question",
    "charter": "charter amendment",
    "seat": "seat motion",
}
PHASES = {
    "sealing": "taking sealed ballots",
    "revealing": "revealing ballots",
    "rebuttal": "in the rebuttal round",
    "tallying": "waiting to be closed",
    "closed": "closed",
}


def group_stances(stances: dict[str, str]) -> dict[str, list[str]]:
    """Return the members' names by capitalized stance label, in the order of `STANCES`."""
    groups = {
        label.capitalize(): [name for name, stance in stances.items() if stance == code]
        for code, label in STANCES.items()
        if code != "proposer"
    }
    return {label: names for label, names in groups.items() if names}


def describe_vote(vote: VoteSummaryView) -> str:
    """Return the outcome of `vote` or, until it has one, its phase."""
    if not vote.outcome:
        return "overtaken by a revision" if vote.is_superseded else PHASES[vote.phase]
    short = " (short)" if vote.is_short else ""
    return f"{vote.outcome}{short}{'' if vote.is_binding else ' (advice)'}"


def describe_requirements(needs: Requirements, subject: str) -> str:
    """Return what a proposal of `subject` needs before it takes effect, as one line."""
    parts = ["no open objection"]
    if needs.window:
        parts.append(f"a review window of {format_duration(needs.window)}")
    if needs.ratifications:
        parts.append(format_count(needs.ratifications, "ratification"))
    if needs.vote:
        parts.append(f"a vote of {needs.vote}")
    if needs.overseer_classes or subject in ("charter", "seat"):
        parts.append("an overseer's ratification")
    return "; ".join(parts)


def describe_motion(motion: Motion) -> str:
    suffix = {"promote": " to a seat", "demote": " to observer", "expel": ""}[motion.action]
    return f"{motion.action} {motion.member}{suffix}"


def describe_change(change: Change) -> str:
    return "changed" if change.old and change.new else "added" if change.new else "deleted"


def format_date(at: datetime) -> str:
    return at.date().isoformat()


def format_time(at: datetime) -> str:
    return f"{at.isoformat(' ')[:16]} UTC"


def format_duration(seconds: float) -> str:
    """Return `seconds` in the largest unit that fits, such as `1.5 hours`."""
    for unit, size, minimum in (("day", 86400, 2), ("hour", 3600, 1), ("minute", 60, 1)):
        if seconds >= size * minimum:
            return format_count(round(seconds / size, 1), unit)
    return format_count(round(seconds), "second")


def format_count(number: float, noun: str, plural: str = "") -> str:
    digits = f"{int(number):,}" if number == int(number) else str(number)
    return f"{digits} {noun if number == 1 else plural or noun + 's'}"
