"""Keep a model's dissent whatever its form: repair its fields, then make them recordable (S3)."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, fields, replace

from council.protocol.kinds.reviews import AnswerEdit
from council.protocol.secrets import redact_secrets

MAX_REASON_LENGTH = 1500
MAX_NOTE_LENGTH = 300

# In ascending order of precedence, within each kind of answer.
_CONSENT_VERDICTS = (
    "",
    "inspect",
    "accept",
    "ratify",
    "stand-aside",
    "approve",
    "abstain",
    "withdraw",
)
DISSENT_VERDICTS = ("downgrade", "confirm", "escalate", "reject", "disagree", "object")
_MAX_LENGTHS = {
    "reason": MAX_REASON_LENGTH,
    "response": MAX_REASON_LENGTH,
    "concern": MAX_NOTE_LENGTH,
    "would_update": MAX_NOTE_LENGTH,
    "line": 2000,
}
_MAX_REDACTION_PASSES = 10
_OMISSION_MARKER = " […] "
_EDIT_NOTES: dict[AnswerEdit, str] = {
    "matched": "matched an inexact citation to the nearest charter line",
    "shortened": "shortened this answer",
    "redacted": "redacted a secret",
}


def get_verdict(answer: Struct) -> str:
    """Return the verdict or vote in `answer`, or "" if its type has neither."""
    return getattr(answer, "verdict", "") or getattr(answer, "vote", "")


def rank_answer(answer: Struct) -> int:
    """Return a sort key under which the strongest dissent is greatest."""
    return (*_CONSENT_VERDICTS, *DISSENT_VERDICTS).index(get_verdict(answer))


def repair_document(answer_type: type[Struct], document: dict[str, Any]) -> dict[str, Any]:
    """Return `document` without empty optional fields and, if it dissents, fitted to its type.

    Consent gets no further repair, so it counts only in the form that was asked for.
    """
    field_types = {field.name: field.type for field in fields(answer_type)}
    optional_names = {field.name for field in fields(answer_type) if not field.required}
    verdict_name = "vote" if "vote" in field_types else "verdict"
    verdict = str(document.get(verdict_name)).strip().lower()
    if verdict not in DISSENT_VERDICTS or verdict_name not in field_types:
        return {key: value for key, value in document.items() if value or key not in optional_names}
    repaired = {verdict_name: verdict, "reason": "The model gave no reason."}
    for name, value in document.items():
        if value and str(value).strip() and name in field_types and name != verdict_name:
            text = "\n".join(map(str, value)) if isinstance(value, list) else str(value)
            for candidate in (value, text, [text]):
                with suppress(msgspec.ValidationError):
                    repaired[name] = msgspec.convert(candidate, field_types[name])
                    break
    return repaired


def sanitize_answer[S: Struct](answer: S) -> tuple[S, set[AnswerEdit]]:
    """Return `answer` with secrets redacted and long fields shortened, and the edits made."""
    texts, edits = {}, set[AnswerEdit]()
    for name, original in asdict(answer).items():
        if max_length := _MAX_LENGTHS.get(name):
            # Redact first: a secret that is cut in two no longer matches its pattern.
            redacted = redact_until_stable(original)
            texts[name] = redact_until_stable(_shorten_text(redacted, max_length))
            if redacted != original:
                edits.add("redacted")
            if len(redacted) > max_length:
                edits.add("shortened")
    return replace(answer, **texts), edits


def redact_until_stable(text: str) -> str:
    """Return `text` without secrets, including one that only an earlier redaction exposes."""
    for _ in range(_MAX_REDACTION_PASSES):
        if (redacted := redact_secrets(text)) == text:
            break
        text = redacted
    return text


def append_edit_note(text: str, edits: set[AnswerEdit]) -> str:
    """Return `text`, followed by a sentence that names `edits` if there are any."""
    notes = [note for edit, note in _EDIT_NOTES.items() if edit in edits]
    return f"{text}\n\n(Council {', and '.join(notes)}.)" if notes else text


def _shorten_text(text: str, max_length: int) -> str:
    """Return the start and the end of a long `text`, since a conclusion often comes last."""
    if len(text) <= max_length:
        return text
    tail_length = max_length // 4
    head_length = max_length - tail_length - len(_OMISSION_MARKER)
    return text[:head_length] + _OMISSION_MARKER + text[-tail_length:]
