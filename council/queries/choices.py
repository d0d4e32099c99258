"""The ways to answer an inbox item. Commands, keys, buttons and notices are formatted from them."""

from datetime import datetime, timedelta

from msgspec import Struct

from council.protocol import status
from council.protocol.model import Objection, Proposal
from council.protocol.record_paths import shorten_id
from council.protocol.state import State

_POSITIONAL_ARGUMENTS = ("slug", "id", "subject", "choice", "text")
_PLACEHOLDERS = {"line": "LINE", "file": "FILE"}
_ID_LENGTH = 64


class ChoiceView(Struct):
    """One answer: `getattr(council, method)(**arguments, **values)` carries it out.

    `inputs` names the keywords of `values`, which the member types. `name` and `key` are unique in
    an item. `command` is the same call for a shell, with a placeholder for each input.
    """

    name: str
    key: str
    label: str
    consequence: str
    method: str
    arguments: dict[str, str | bool]
    inputs: list[str] = []
    needs_reason: bool = False
    command: str = ""

    def __post_init__(self) -> None:
        self.needs_reason = "reason" in self.inputs


def format_command(choice: ChoiceView, member: str = "") -> str:
    """Return the command for `choice`, with `--as member` unless `member` is empty.

    No value needs quoting, since each is a slug, an id or a constant.
    """
    words = ["council", choice.method]
    placeholders = {name: _PLACEHOLDERS.get(name, "TEXT") for name in choice.inputs}
    for name, value in sorted(
        (choice.arguments | placeholders).items(),
        key=lambda pair: (pair[0] not in _POSITIONAL_ARGUMENTS, pair[1] is not True),
    ):
        if name not in _POSITIONAL_ARGUMENTS:
            words.append(f"--{name.replace('_', '-')}")
        if isinstance(value, str):
            words.append(shorten_id(value) if len(value) == _ID_LENGTH else value)
    return " ".join([*words, "--as", member] if member else words)


def _get_revision_argument(proposal: Proposal) -> dict[str, str | bool]:
    """Return the argument that makes a choice fail if `proposal` has been revised since (P3)."""
    return {"revision": proposal.latest_revision.header.id}


def build_ratify_choice(proposal: Proposal, consequence: str, label: str = "Ratify") -> ChoiceView:
    arguments = {"slug": proposal.slug} | _get_revision_argument(proposal)
    return ChoiceView("ratify", "r", label, consequence, "ratify", arguments)


def build_veto_choice(proposal: Proposal, consequence: str = "") -> ChoiceView:
    consequence = consequence or "It is closed for good, and filing it again needs an overseer."
    return ChoiceView("veto", "v", "Veto", consequence, "veto", {"slug": proposal.slug}, ["reason"])


def build_object_choice(subject: str, consequence: str) -> ChoiceView:
    return ChoiceView(
        "object", "o", "Object", consequence, "object", {"subject": subject}, ["line", "reason"]
    )


def build_convene_choice(proposal: Proposal, no_wait: bool) -> ChoiceView:
    arguments: dict[str, str | bool] = {"slug": proposal.slug}
    if no_wait:
        arguments["no_wait"] = True
    return ChoiceView("convene", "c", "Convene", "The seats vote on it.", "convene", arguments)


def build_decision_choice(entry_id: str, consequence: str) -> ChoiceView:
    return ChoiceView(
        "decide", "d", "Decide", consequence, "decide", {"subject": entry_id}, ["reason"]
    )


def list_ratification_choices(proposal: Proposal) -> list[ChoiceView]:
    """Return an overseer's choices. `explain_ratification` completes the first's consequence."""
    return [
        build_ratify_choice(proposal, "This revision is ratified."),
        build_veto_choice(proposal),
    ]


def list_review_choices(proposal: Proposal) -> list[ChoiceView]:
    arguments = _get_revision_argument(proposal)
    arguments |= {"slug": proposal.slug, "stand_aside": True}
    return [
        build_ratify_choice(proposal, "You back this revision."),
        ChoiceView(
            "stand-aside", "a", "Stand aside", "It does not wait for you.", "ratify", arguments
        ),
        build_object_choice(proposal.slug, "It is blocked until the objection ends."),
    ]


def list_decree_choices(proposal: Proposal, convene_id: str) -> list[ChoiceView]:
    """Return the choices on a proposal with no open objection that waits for a decree (V5).

    They name the vote or the revision, since with a slug they would rule on a later objection.
    """
    subject = _get_revision_argument(proposal) if convene_id else {}
    subject["subject"] = convene_id or proposal.latest_revision.header.id
    proceed, uphold = subject | {"proceed": True}, subject | {"uphold": True}
    passes = "Your decree stands in for the seats, on this revision."
    rejects = "This revision is closed. Its proposer may revise it."
    return [
        ChoiceView("proceed", "p", "Pass by decree", passes, "decide", proceed, ["reason"]),
        ChoiceView("uphold", "u", "Reject by decree", rejects, "decide", uphold, ["reason"]),
    ]


def list_ruling_choices(
    state: State, objection: Objection, is_landed: bool = False
) -> list[ChoiceView]:
    """Return an overseer's choices on an open objection (O4, H2)."""
    proposal = state.proposals.get(objection.proposal)
    revision = _get_revision_argument(proposal) if proposal else {}

    def build_choice(name: str, key: str, label: str, consequence: str) -> ChoiceView:
        arguments: dict[str, str | bool] = {"subject": objection.header.id}
        arguments |= dict.fromkeys(name.split("-"), True)
        if "proceed" in arguments:
            arguments |= revision
        return ChoiceView(name, key, label, consequence, "decide", arguments, ["reason"])

    if not proposal:
        overruled = "The decision stands, with the dissent noted."
        upheld = "The decision is overturned."
        if objection.decision in state.charters:
            upheld = "The objection is upheld. The charter stands until an amendment replaces it."
    elif is_landed:
        overruled = "It stays in effect, with the dissent noted."
        upheld = "It is recorded as wrong, and is guarded. It stays in effect until it is undone."
    else:
        overruled = "The objection no longer blocks this revision. A new revision reopens it."
        upheld = "The proposal is closed, and filing it again needs an overseer."
    choices = [
        build_choice("proceed", "p", "Overrule", overruled),
        build_choice("uphold", "u", "Uphold", upheld),
    ]
    if not (proposal and state.has_format(2)):
        return choices
    choices.append(
        build_choice("dismiss", "d", "Dismiss", "The objection ends, for every revision.")
    )
    is_active = status.get_proposal_status(state, proposal) in ("open", "passed")
    if is_active and not is_landed and proposal.subject in ("change", "question"):
        consequence = "The dissent is noted, and this revision is ratified."
        choices.insert(0, build_choice("proceed-ratify", "r", "Overrule and ratify", consequence))
    return choices


def can_veto_landing(state: State, proposal: Proposal, now: datetime) -> bool:
    """Return whether a veto can still ask for the landed `proposal` to be unwound (V6)."""
    landed, window = proposal.latest_revision.landed, timedelta(seconds=state.charter.veto_window)
    is_final = state.is_effective(proposal.veto) or proposal.enacted
    return not is_final and not (landed and now > landed.at + window)


def list_reconsideration_choices(
    state: State, objection: Objection, can_confirm: bool
) -> list[ChoiceView]:
    """Return the objector's choices (O3)."""
    rows = [
        ("withdraw", "w", "The objection ends."),
        ("downgrade", "d", "It becomes a disagreement, which blocks nothing."),
    ]
    if can_confirm:
        rows.append(("confirm", "c", "It goes to the overseers."))
    choices = []
    for name, key, consequence in rows:
        arguments: dict[str, str | bool] = {"id": objection.header.id, name: True}
        if name == "confirm" and state.charter.confirmed_proceeds:
            arguments |= _get_revision_argument(state.proposals[objection.proposal])
        choices.append(
            ChoiceView(
                name, key, name.capitalize(), consequence, "reconsider", arguments, ["reason"]
            )
        )
    return choices


def list_ballot_choices(convene_id: str) -> list[ChoiceView]:
    rows = (
        ("approve", "a", "It counts towards passing."),
        ("reject", "r", "It counts against."),
        ("escalate", "e", "It asks an overseer to decide."),
        ("abstain", "b", "It counts towards neither the quorum nor the result."),
    )
    return [
        ChoiceView(
            name,
            key,
            name.capitalize(),
            consequence,
            "vote",
            {"id": convene_id, "choice": name},
            ["reason"],
        )
        for name, key, consequence in rows
    ]
