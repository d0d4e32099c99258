"""`distill`, its answers, `observe` and `concur` (I1 to I3, D5)."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from council.errors import BadInput
from council.protocol import front_matter
from council.protocol.entry_codec import compute_digest
from council.protocol.kinds.distillations import (
    AcceptanceEntry,
    ConcurrenceEntry,
    DistillationEntry,
    EscalationEntry,
    ObservationEntry,
    WaiverEntry,
)
from council.services.identity import resolve_member_name
from council.services.inputs import File, Strings, make_slug, read_file, to_list
from council.services.lookup import resolve_entry_id, resolve_reference
from council.services.session import Session
from council.services.transaction import Transaction, WriteResult
from council.services.write import run_transaction, write_entry

_FIELDS = ("to", "objective", "constraints", "open_questions", "escalate_if")


def create_distillation(
    session: Session,
    *,
    to: Strings = (),
    objective: str = "",
    constraint: Strings = (),
    question: Strings = (),
    escalate_if: Strings = (),
    file: File | None = None,
) -> WriteResult:
    """Record the human's intent, addressed to the members in `to`.

    The fields come from the keywords or from `file` (YAML, JSON or markdown). Return a
    `WriteResult`. Raise `BadInput` if both are given, a member is unknown or a field is invalid.
    Text that is too long is rejected, never truncated.
    """
    raw_fields = dict(zip(_FIELDS, (to, objective, constraint, question, escalate_if), strict=True))
    fields = {name: to_list(value) for name, value in raw_fields.items() if value}
    if file:
        if set(fields) - {"to"}:
            message = "A distillation comes from a file or from options, not from both."
            raise BadInput("one-of", message, "Move the options into the file.")
        fields = _read_distillation(file) | fields
    names = [name for argument in fields.get("to", ()) for name in argument.split(",")]
    return write_entry(
        session,
        lambda state: DistillationEntry(
            to=[resolve_member_name(state, name) for name in names],
            text="\n\n".join(fields.get("objective", ())),
            constraints=fields.get("constraints", []),
            open_questions=fields.get("open_questions", []),
            escalate_if=fields.get("escalate_if", []),
        ),
    )


def accept_distillation(session: Session, id: str, *, reason: str = "") -> WriteResult:  # noqa: A002
    """As an addressee, accept the distillation `id`.

    Return a `WriteResult`. Raise `BadInput` if `id` matches nothing, or `Refused` if it is not a
    distillation addressed to the acting member.
    """
    return write_entry(
        session, lambda state: AcceptanceEntry(on=resolve_entry_id(state, id), text=reason)
    )


def waive_answer(session: Session, id: str, member: str, *, reason: str) -> WriteResult:  # noqa: A002
    """As an overseer, waive the answer of `member` to the distillation `id`.

    Return a `WriteResult`. Raise `BadInput` if `id` or `member` is unknown, or `Refused` if the
    acting member is not an overseer.
    """
    return write_entry(
        session,
        lambda state: WaiverEntry(
            on=resolve_entry_id(state, id), member=resolve_member_name(state, member), text=reason
        ),
    )


def escalate_distillation(session: Session, id: str, *, reason: str) -> WriteResult:  # noqa: A002
    """Report to the overseers that an `escalate_if` condition of the distillation `id` is met.

    Return a `WriteResult`. Raise `BadInput` if `id` matches nothing, or `Refused` if it is not a
    distillation with such a condition.
    """
    return write_entry(
        session, lambda state: EscalationEntry(on=resolve_entry_id(state, id), text=reason)
    )


def record_observation(
    session: Session, text: str, *, on: str | None = None, conversation: File | None = None
) -> WriteResult:
    """Record an observation, optionally about the slug or entry id `on`.

    `conversation` is a file to attach as its transcript. Return a `WriteResult`. Raise `BadInput`
    if `on` matches nothing, the file is unreadable, or the text contains a secret.
    """
    entry, attachments = ObservationEntry(text=text), []
    if conversation:
        attachments = [read_file(conversation).encode()]
        entry.transcript = make_slug(f"{session.now():%Y-%m-%d} {Path(conversation).stem}", "")
        entry.digest = compute_digest(attachments[0])

    def add_entries(transaction: Transaction) -> None:
        entry.on = resolve_reference(transaction.state, on) if on else None
        transaction.add_entry(entry, *attachments)

    return run_transaction(session, add_entries).get_result()


def record_concurrence(session: Session, id: str, *, reason: str = "") -> WriteResult:  # noqa: A002
    """Record that the acting member agrees with the entry `id`.

    Return a `WriteResult`. Raise `BadInput` if `id` matches nothing, or `Refused` if the member may
    not concur with that entry.
    """
    return write_entry(
        session, lambda state: ConcurrenceEntry(on=resolve_entry_id(state, id), text=reason)
    )


def _read_distillation(file: File) -> dict[str, list[str]]:
    """Parse YAML, JSON, or markdown with front matter. The markdown body is the objective."""
    name = str(file)
    raw_fields, body = _split_fields_and_body(read_file(file), name)
    fields = front_matter.normalize_keys(raw_fields, _FIELDS, name)
    if body.strip():
        fields["objective"] = [*to_list(fields.get("objective") or ()), body.strip()]
    for field, value in fields.items():
        items = value if isinstance(value, list) else [value or ""]
        if not all(isinstance(item, str) for item in items):
            message = f"In {name}, `{field}` must be a string or a list of strings."
            raise BadInput("bad-value", message, "Quote any string that contains a colon.")
    return {
        field: [item.strip() for item in to_list(value)] for field, value in fields.items() if value
    }


def _split_fields_and_body(text: str, name: str) -> tuple[dict[str, Any], str]:
    with suppress(ValueError, RecursionError):  # YAML reads neither `null` nor an escaped emoji.
        if isinstance(parsed := json.loads(text, object_pairs_hook=_build_unique_dict), dict):
            return parsed, ""
    is_yaml = any(f"{field}:" in text.lower().replace('"', "") for field in _FIELDS[1:])
    is_closed = re.search(r"\n(---|\.\.\.)[ \t]*$", text.lstrip(), re.M)
    source, body = (
        ("", text) if is_yaml and not is_closed else front_matter.split_front_matter(text, name)
    )
    if is_yaml and not source:
        source, body = text, ""
    return front_matter.read_yaml(source, name), body


def _build_unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return `pairs` as a dict. Raise `ValueError` for a duplicate key, which YAML then locates."""
    if len(dict(pairs)) < len(pairs):
        raise ValueError("Duplicate key in a JSON object.")
    return dict(pairs)
