"""The classes that the gate computes, and those of them that the record does not show (P4).

Replay sets a vote's terms and allows a decree by a proposal's own classes alone. So a class that
comes from git or from another proposal may have to be declared before it can be satisfied.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from council.protocol import classes
from council.protocol.gate.context import GateContext, Reasons
from council.protocol.gate.formatting import format_classify_command
from council.protocol.model import Proposal
from council.protocol.verdict import Reason


def match_content(context: GateContext) -> dict[str, classes.ContentMatch]:
    """Return the classes that the arriving lines match, by name. Format 1 has none."""
    state, match_lines = context.state, context.candidate.match_content
    return match_lines(state.charter) if match_lines and state.has_format(2) else {}


def compute_requirements(
    context: GateContext,
    proposal: Proposal,
    duplicates: list[Proposal],
    predecessors: list[Proposal],
    content_classes: Iterable[str],
) -> classes.Requirements:
    """Return the requirements of `proposal`, with the classes of git and of other proposals."""
    declarations = [
        declaration for source in (proposal, *predecessors) for declaration in source.declarations
    ]
    return classes.get_requirements(
        context.state,
        replace(proposal, declarations=declarations),
        context.candidate.paths,
        duplicates,
        content_classes=content_classes,
    )


def check_unrecorded_content(
    context: GateContext, proposal: Proposal, content_matches: dict[str, classes.ContentMatch]
) -> Reasons:
    """Report each class that only the lines show, since no inbox or vote would learn of it."""
    recorded = classes.get_requirements(context.state, proposal)
    for name, command in _iter_classify_commands(proposal, recorded, content_matches):
        message = (
            f"{content_matches[name].describe_match(name)} The record does not show that class."
        )
        yield Reason("unclassified", message, command, (proposal.proposer,))


def find_classify_command(
    context: GateContext, proposal: Proposal, requirements: classes.Requirements
) -> str:
    """Return the command that declares an unrecorded class, or "".

    Return "" if the recorded classes require the same vote and ratifications as `requirements`.
    """
    recorded = classes.get_requirements(context.state, proposal)
    if (recorded.vote, recorded.ratifications) == (requirements.vote, requirements.ratifications):
        return ""
    charter_classes = context.state.charter.classes
    return next(
        command
        for name, command in _iter_classify_commands(proposal, recorded, requirements.classes)
        if charter_classes[name].vote or charter_classes[name].ratifications
    )


def _iter_classify_commands(
    proposal: Proposal, recorded: classes.Requirements, class_names: Iterable[str]
) -> Iterator[tuple[str, str]]:
    """Yield each of `class_names` that `recorded` lacks, with the command that declares it."""
    for name in class_names:
        if name not in recorded.classes:
            yield name, format_classify_command(proposal, name)
