"""Build the prompt sections that show a seat part of the record."""

import difflib
from collections.abc import Iterator
from math import inf

from council.protocol import classes, guards, status
from council.protocol.charter import DEFAULT_CLASS, Class
from council.protocol.kinds.objections import STEP_LABELS
from council.protocol.model import Convene, Distillation, EntryHeader, Objection, Proposal
from council.protocol.state import State
from council.queries.entries import describe_action
from council.review.prompts import PromptSection
from council.text import truncate_text
from council.views.labels import describe_motion

_MAX_RECENT_ITEMS = 10
_MAX_OWN_OBJECTIONS = 3
_MAX_EARLIER_PROPOSALS = 200
_MAX_CONDITION_LENGTH = 60
_BUILTIN_CLASS_PURPOSES = {
    "money": "spends, charges or refunds money, or changes prices or payment code",
    "secrets": "adds, changes or exposes a real credential or key",
    "destructive": "deletes or overwrites stored data or history",
    "public": "publishes a statement, such as an announcement, a post or legal terms",
    "workflows": "changes what runs with authority: CI, CODEOWNERS, or agents' settings and hooks",
}


def build_proposal_sections(state: State, proposal: Proposal) -> list[PromptSection]:
    """Return sections for the latest revision and its distillations, without a change's diff."""
    revision, attribution = proposal.latest_revision, f"by {proposal.proposer}"
    if proposal.adoption:  # The adopter reviews it too, and must not take it for its own work.
        attribution = f"by a non-member whose pull request {proposal.proposer} adopted"
    text = revision.header.text
    if proposal.subject == "question":
        return [PromptSection(f"the question, asked {attribution}", text)]
    sections = [PromptSection(f"the proposal's title, {attribution}", proposal.title)]
    if proposal.subject == "charter":
        amended = format_charter_diff(state.charters[revision.amends].text, text)
        return [*sections, PromptSection("the amendment, as a diff of the charter", amended)]
    if text:
        sections.append(PromptSection(f"the case for it, {attribution}", text))
    if motion := proposal.motion:
        model = f"\nModel: {motion.family} {motion.model}" if motion.model else ""
        sections.append(PromptSection("the motion", describe_motion(motion) + model))
    sections += [
        build_distillation_section(state.distillations[distillation_id])
        for distillation_id in proposal.implements
    ]
    return sections


def build_classes_section(state: State, proposal: Proposal) -> PromptSection:
    """Return the section that lists the classes of `proposal`, and those it could be given (S7)."""
    matched = classes.get_requirements(state, proposal).classes[1:]
    others = [name for name in state.charter.classes if name not in (*matched, DEFAULT_CLASS)]
    lines = [
        f"It has: {', '.join(matched) or 'none'}",
        *(f"- {name}: {_describe_class(state.charter.classes[name])}" for name in matched + others),
    ]
    return PromptSection("the proposal's classes, then all classes", "\n".join(lines))


def _describe_class(proposal_class: Class) -> str:
    """Return the purpose of a built-in class, and the conditions that the charter gives a class."""
    phrases = list(filter(None, [_BUILTIN_CLASS_PURPOSES.get(proposal_class.name)]))
    for label, values in (
        ("changes a path like", proposal_class.paths),
        ("adds a line with", proposal_class.content),
        ("is about", proposal_class.words),
        ("targets the branch", proposal_class.targets),
    ):
        if values:
            phrases.append(f"{label} {truncate_text(', '.join(values), _MAX_CONDITION_LENGTH)}")
    return "; or ".join(phrases) or "applies only when a member declares it"


def build_precedent_sections(state: State, proposal: Proposal) -> list[PromptSection]:
    """Return the guards that a change overlaps, and the overseers' rulings on its paths (S6).

    The objections to `proposal` itself are left out, so that a first review stays independent.
    """
    revision, sections = proposal.latest_revision, []
    guard_keys = guards.get_guard_keys(proposal, [revision])
    for slug in sorted(guards.find_guarding_slugs(state, guard_keys) - {proposal.slug}):
        for guard in guards.list_guards(state, state.proposals[slug]):
            if shared_keys := guards.find_overlap(state, guard, guard_keys):
                own_paths = (change.path for change in revision.changes)
                paths = guards.list_guarded_paths(shared_keys, own_paths)
                subject = ", ".join(paths[:_MAX_RECENT_ITEMS]) or "the same content"
                label = f"a guard from {guard.blocker.author}'s {guard.blocker.kind} on {slug}"
                sections.append(PromptSection(label, f"Overlaps: {subject}\n{guard.blocker.text}"))
    end_positions: dict[str, int] = {}
    for change in revision.changes:
        end_positions |= state.get_index(f"change/{change.path}")
    slugs = sorted(end_positions, key=lambda slug: end_positions[slug] or inf)
    rulings = {
        header.position: PromptSection(f"the overseer {header.author} {action}", header.text)
        for slug in slugs[-_MAX_EARLIER_PROPOSALS:]
        for header, action in _iter_rulings(state, state.proposals[slug])
        if state.is_effective(header)
    }
    newest_first = sorted(rulings, reverse=True)[:_MAX_RECENT_ITEMS]
    return [*sections[:_MAX_RECENT_ITEMS], *map(rulings.__getitem__, newest_first)]


def _iter_rulings(state: State, proposal: Proposal) -> Iterator[tuple[EntryHeader, str]]:
    for objection in map(state.objections.__getitem__, proposal.objections):
        for step in objection.steps:
            if step.header.kind == "ruling":
                yield step.header, f"{STEP_LABELS[step.action]} to {proposal.slug}"
    for decree in (decree for revision in proposal.revisions for decree in revision.decrees):
        yield decree.header, f"{'passed' if decree.proceed else 'rejected'} {proposal.slug}"
    if proposal.veto:
        yield proposal.veto, f"vetoed {proposal.slug}"


def build_thread_sections(state: State, proposal: Proposal, seat: str) -> list[PromptSection]:
    """Return the objections by `seat` with their answers, then the latest other statements (S6)."""
    objections = map(state.objections.__getitem__, proposal.objections)
    own = [objection for objection in objections if objection.header.author == seat][
        -_MAX_OWN_OBJECTIONS:
    ]
    sections = [section for objection in own for section in build_objection_sections(objection)]
    shown_ids = {objection.header.id for objection in own}
    shown_ids.update(step.header.id for objection in own for step in objection.steps)
    statements = [
        log_entry
        for log_entry in state.get_thread(proposal.slug)
        if log_entry.header.text
        and log_entry.header.kind not in ("proposal", "revision")
        and log_entry.header.id not in shown_ids
        and state.is_effective(log_entry.header)
        and not log_entry.void_reason
    ]
    return sections + [
        PromptSection(
            f"{statement.header.author} {describe_action(statement)}", statement.header.text
        )
        for statement in statements[-2 * _MAX_RECENT_ITEMS :]
    ]


def build_dissent_sections(state: State, proposal: Proposal) -> list[PromptSection]:
    """Return sections for the most recent open objections and disagreements on `proposal`."""
    objections = status.list_open_objections(state, proposal)[-_MAX_RECENT_ITEMS:]
    sections = [
        section for objection in objections for section in build_objection_sections(objection)
    ]
    for disagreement_id in proposal.disagreements[-_MAX_RECENT_ITEMS:]:
        for name, position in status.get_latest_positions(
            state.disagreements[disagreement_id]
        ).items():
            text = f"{position.header.text}\nConcern: {position.concern}"
            sections.append(PromptSection(f"{name}'s position in a disagreement", text))
    return sections


def build_objection_sections(objection: Objection) -> list[PromptSection]:
    """Return sections for `objection` and its most recent steps."""
    header = objection.header
    sections = [
        PromptSection(f"{header.author}'s objection", f"Cites: {objection.line}\n{header.text}")
    ]
    for step in objection.steps[-_MAX_RECENT_ITEMS:]:
        sections.append(
            PromptSection(f"{step.header.author} {STEP_LABELS[step.action]}", step.header.text)
        )
    return sections


def build_first_round_sections(convene: Convene) -> list[PromptSection]:
    """Return one section for each first-round ballot."""
    return [
        PromptSection(f"{seat}'s first ballot: {ballot.choice}", ballot.header.text)
        for seat, ballot in convene.first_ballots.items()
    ]


def build_distillation_section(distillation: Distillation) -> PromptSection:
    """Return the section for a distillation's objective, constraints and open questions."""
    lines = [
        f"Objective: {distillation.header.text}",
        *(f"Constraint: {text}" for text in distillation.constraints),
        *(f"Open question: {text}" for text in distillation.open_questions),
        *(f"Escalate if: {text}" for text in distillation.escalate_if),
    ]
    return PromptSection(
        f"the intent, as {distillation.header.author} distilled it", "\n".join(lines)
    )


def format_charter_diff(old: str, new: str) -> str:
    """Return the unified diff from the charter text `old` to `new`."""
    sides = old.rstrip("\n").split("\n"), new.rstrip("\n").split("\n")
    return "\n".join(difflib.unified_diff(*sides, "sealed", "amended", lineterm=""))
