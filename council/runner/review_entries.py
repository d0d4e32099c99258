"""Turn a model's reading of a revision into the entries that record it (S1, S3, S7)."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from council.errors import BadInput, Refused
from council.llm.harness import strip_control_characters
from council.protocol import citations, classes, guards
from council.protocol.charter import normalize_class_name
from council.protocol.kinds.disagreements import DisagreementEntry
from council.protocol.kinds.distillations import ObservationEntry
from council.protocol.kinds.objections import ObjectionEntry
from council.protocol.kinds.proposals import (
    ClassificationEntry,
    RatificationEntry,
    check_latest_revision,
)
from council.protocol.kinds.reviews import MAX_COUNT, ReviewEntry, ReviewVerdict
from council.protocol.model import LogEntry, Proposal, Revision
from council.protocol.secrets import find_secret_spans
from council.review import dissent
from council.review.prompts import DissentFields, ReviewAnswer
from council.review.reading import Reading
from council.runner.review_memory import format_partial_review_note
from council.services.transaction import Transaction

_MAX_LINE_LENGTH = 10_000
_MAX_OBJECTION_PATHS = 1000


def find_citation_defect(charter: str, answer: ReviewAnswer) -> str:
    """Return why the objection in `answer` fits no line of `charter`, or "" if it fits one."""
    if answer.verdict != "object" or _match_citation(charter, answer):
        return ""
    headings = [line.text[:60] for line in citations.list_charter_lines(charter) if line.heading]
    choices = f" (its headings are {', '.join(headings[:20])})" if headings else ""
    return f"it objects, and `line` is no heading or quotation of the charter{choices}"


def add_review_entries(
    transaction: Transaction, slug: str, revision: Revision, reading: Reading[ReviewAnswer]
) -> LogEntry:
    """Add the entries for a `reading` that has an answer, and return the one with its verdict.

    Dissent is added even if the proposal was revised or closed meanwhile. Consent is not: raise
    `Refused` then (P3).
    """
    proposal, answer = transaction.state.proposals[slug], reading.get_answer()
    has_reviews = transaction.state.has_format(2)
    # Whatever blocks comes first, so that no prefix of these entries can open the gate.
    _add_classes(transaction, proposal, reading)
    if answer.verdict == "object":
        return _add_objection(transaction, slug, revision, reading)
    reason = format_reason(answer.reason, reading)
    assert answer.verdict != "inspect"
    review = build_review_entry(slug, revision, reading, answer.verdict)
    if answer.verdict == "disagree":
        entry = transaction.add_entry(build_disagreement(slug, proposal.title, answer, reason))
        if has_reviews:
            transaction.add_entry(review)
        return entry
    check_latest_revision(proposal, revision.header.id)
    if not reading.is_complete:  # Like ratifying, standing aside would shorten the window.
        note = ObservationEntry(
            on=slug, text=f"{format_partial_review_note(revision)}\n\n{answer.reason}"
        )
        return transaction.add_entry(replace(review, text=reason) if has_reviews else note)
    if has_reviews:
        transaction.add_entry(review)
    return transaction.add_entry(
        RatificationEntry(
            proposal=slug,
            revision=revision.header.id,
            stance="ratify" if answer.verdict == "ratify" else "stand-aside",
            model=reading.model,
            text=reason,
        )
    )


def build_review_entry[S: Struct](
    slug: str, revision: Revision, reading: Reading[S], verdict: ReviewVerdict | None
) -> ReviewEntry:
    """Return the entry with the coverage, failure and usage of `reading`."""
    return ReviewEntry(
        proposal=slug,
        revision=revision.header.id,
        verdict=verdict,
        failure=reading.failure.cause if reading.failure else None,
        model=reading.model,
        summarized=sorted(reading.summarized),
        unread=sorted(reading.unread),
        edits=sorted(reading.edits),
        calls=reading.call_count,
        input_tokens=min(max(reading.usage.input_tokens, 0), MAX_COUNT),
        output_tokens=min(max(reading.usage.output_tokens, 0), MAX_COUNT),
        text=dissent.redact_until_stable(reading.failure.message) if reading.failure else "",
    )


def iter_substitute_reviews(
    slug: str, revision: Revision, reading: Reading[ReviewAnswer]
) -> Iterator[ReviewEntry]:
    """Yield the entries to try, in order, for an objection that the record refused as it was.

    Another seat's consent would lift the hold of a failed review, but not that of `uncited` (S3).
    """
    review = build_review_entry(slug, revision, replace(reading, model=""), "uncited")
    note = "The record refused this objection as the model gave it."
    yield replace(review, text=format_reason(f"{reading.get_answer().reason}\n\n({note})", reading))
    yield ReviewEntry(proposal=slug, revision=revision.header.id, verdict="uncited", text=note)


def build_disagreement(
    on: str, title: str, answer: DissentFields, reason: str
) -> DisagreementEntry:
    title = dissent.redact_until_stable(strip_control_characters(" ".join(title.split())))
    return DisagreementEntry(
        title=title[:300].strip() or "Untitled",
        on=on,
        type="value" if answer.type == "none" else answer.type,
        concern=answer.concern,
        would_update=answer.would_update,
        text=reason,
    )


def format_reason[S: Struct](reason: str, reading: Reading[S]) -> str:
    """Return `reason` with notes on what the model did not see, and on what Council edited."""
    prefix = "" if reading.is_complete else "I was shown only part of this.\n\n"
    return dissent.redact_until_stable(dissent.append_edit_note(prefix + reason, reading.edits))


def _add_objection(
    transaction: Transaction, slug: str, revision: Revision, reading: Reading[ReviewAnswer]
) -> LogEntry:
    state, answer = transaction.state, reading.get_answer()
    charter = state.charter.text
    objections = [part_answer for part_answer in reading.answers if part_answer.verdict == "object"]
    match = next(
        filter(None, (_match_citation(charter, objection) for objection in objections)), None
    )
    reason = answer.reason
    if not match:
        reason += f"\n\n(No charter line fits the citation: {answer.line or 'none was given'})"
        if state.has_format(2):
            review = build_review_entry(slug, revision, reading, "uncited")
            return transaction.add_entry(replace(review, text=format_reason(reason, reading)))
        # In format 1 only an objection holds the gate, and it must cite something.
        match = citations.list_charter_lines(charter)[0].text, True
    line, is_exact = match
    if not is_exact:
        reading = replace(reading, edits=reading.edits | {"matched"})
    entry = transaction.add_entry(
        ObjectionEntry(
            proposal=slug,
            charter=state.genesis.charter,
            line=_remove_secret_words(line)[:_MAX_LINE_LENGTH],
            paths=_list_objection_paths(revision, objections),
            text=format_reason(reason, reading),
        )
    )
    if state.has_format(2):
        transaction.add_entry(build_review_entry(slug, revision, reading, "object"))
    return entry


def _match_citation(charter: str, answer: ReviewAnswer) -> tuple[str, bool] | None:
    """Return the charter line that `answer` means and whether it cites it exactly, or None."""
    with suppress(BadInput):
        return citations.find_cited_line(charter, answer.line).text, True
    line = citations.find_nearest_line(charter, answer.line or answer.reason)
    return (line.text, False) if line else None


def _remove_secret_words(line: str) -> str:
    """Return `line` up to any example of a secret in it, which no entry may contain (R11)."""
    start = min((start for start, _ in find_secret_spans(line)), default=len(line))
    return line[:start].strip() or line


def _list_objection_paths(revision: Revision, objections: list[ReviewAnswer]) -> list[str]:
    """Return the paths that narrow the guard, or none unless every objection names changed ones."""
    changed_paths = {
        p for change in revision.changes for p in guards.iter_path_prefixes(change.path)
    }
    paths = {
        path.removeprefix("./").strip("/") for objection in objections for path in objection.paths
    }
    is_valid = all(objection.paths for objection in objections) and paths <= changed_paths
    return sorted(paths) if is_valid and len(paths) <= _MAX_OBJECTION_PATHS else []


def _add_classes(
    transaction: Transaction, proposal: Proposal, reading: Reading[ReviewAnswer]
) -> None:
    """Declare each class of the charter that an answer names and `proposal` lacks (P4)."""
    state = transaction.state
    reasons = {
        normalize_class_name(name): answer.reason
        for answer in reading.answers
        for name in answer.classes
    }
    # Declaring a class again would undo an overseer's decision to drop it.
    excluded = {
        declaration.name
        for declaration in proposal.declarations
        if state.is_effective(declaration.dropped)
    }
    excluded.update(classes.get_requirements(state, proposal).classes)
    for name in sorted(reasons.keys() & state.charter.classes.keys() - excluded):
        with suppress(Refused):  # The proposal has closed.
            entry = ClassificationEntry(proposal=proposal.slug, name=name, text=reasons[name])
            transaction.add_entry(entry)
