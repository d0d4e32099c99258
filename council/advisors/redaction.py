"""Remove secrets, and quotations of an unrecorded context, from a consult's events (R11)."""

import re
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import unquote

from msgspec.structs import replace

from council.advisors.events import (
    Baseline,
    Briefing,
    ConsultEvent,
    ConsultStart,
    RoleFailure,
    Turn,
)
from council.protocol.secrets import (
    Span,
    find_secret_spans,
    is_placeholder,
    redact_secrets,
    redact_spans,
)

QUOTATION_WORD_COUNT = 5
FRAGMENT_LENGTH = 8
MIN_VALUE_LENGTH = 4

# Scripts without spaces count each character as a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_ASCII_TOKEN = re.compile(r"[A-Za-z0-9][!#-&*+\--9@-Z^_a-z~]*")
_ASSIGNED_VALUE = re.compile(
    r"""(?<=[\w"'])[ \t]?(?:=[ \t]?|:[ \t]+|(?<=["']):)"""
    r"""(?:"([^"\n]*+)"|'([^'\n]*+)'|([^\s"']++)(?=[ \t]*+(?:$|#)))|=([^\s"';&,=]++)""",
    re.MULTILINE,
)
_URL_AUTHORITY = re.compile(r"://(?:[^\s:/@]*+:(\S{1,256})@)?([\w.-]++)")
_NAMED_CREDENTIAL = re.compile(
    r"(?i)(?:pass(?:word|wd|phrase|code)|secret|token|\bpin|api[ _-]?key)"
    r"(?:(?: (?:for|of|to)(?: [\w-]++){1,3}?)? (?:is|was) |[\"']?[ \t]?[:=>][ \t]*+)(\S++)"
)
_PUNCTUATION = "\"'`.,;:()[]{}<>"


def redact_events(events: Sequence[ConsultEvent], record_context: bool) -> list[ConsultEvent]:
    """Return `events` as they may be recorded. The first must be a `ConsultStart`."""
    start_event = events[0]
    assert isinstance(start_event, ConsultStart)
    index = _ContextIndex("" if record_context else start_event.context, start_event.question)

    def redact_text(text: str) -> str:
        # Both searches read the original text: either replacement could hide the other's match.
        spans = [*find_secret_spans(text), *index.find_quotations(text)]
        return redact_secrets(redact_spans(text, spans))

    context = redact_secrets(start_event.context) if record_context else ""
    return [
        replace(start_event, context=context),
        *(_redact_event(event, redact_text) for event in events[1:]),
    ]


def _redact_event[E: ConsultEvent](event: E, redact_text: Callable[[str], str]) -> E:
    def redact_optional(text: str | None) -> str | None:
        return text and redact_text(text)

    if isinstance(event, Baseline | Turn):
        return replace(event, text=redact_text(event.text))
    if isinstance(event, RoleFailure):  # A validation error can quote the model's reply.
        return replace(event, message=redact_text(event.message))
    assert isinstance(event, Briefing)
    return replace(
        event,
        recommendation=redact_optional(event.recommendation),
        reasoning=redact_optional(event.reasoning),
        biggest_risk=redact_optional(event.biggest_risk),
        question_for_human=redact_optional(event.question_for_human),
        next_action=redact_optional(event.next_action),
        baseline=redact_optional(event.baseline),
        dissent=tuple(replace(item, point=redact_text(item.point)) for item in event.dissent),
        stances=tuple(replace(stance, text=redact_text(stance.text)) for stance in event.stances),
        failures=tuple(_redact_event(failure, redact_text) for failure in event.failures),
    )


class _ContextIndex:
    """The phrases and values of a context, except those that the recorded question contains."""

    def __init__(self, context: str, question: str) -> None:
        credentials = _normalize_values(_find_credentials(context))
        tokens = _normalize_values(_find_opaque_tokens(context))
        values = credentials | tokens | _normalize_values(_find_values(context))
        lines = [line for line in context.splitlines() if _is_content_line(line)]

        # Phrases are compared by their words, so case, markup and line wrapping do not matter.
        self._phrases: set[tuple[str, ...]] = set()
        for words in map(_split_words, (context, *lines, *values)):
            self._phrases.update(_list_ngrams(words, min(len(words), QUOTATION_WORD_COUNT)))
        for length in range(QUOTATION_WORD_COUNT + 1):
            self._phrases.difference_update(_list_ngrams(_split_words(question), length))

        # A credential is also matched inside a word, and in part, as in a truncated turn.
        self._fragments = {
            fragment
            for value in credentials | {token for token in tokens if len(token) >= 16}
            if len(value) > MIN_VALUE_LENGTH
            for fragment in _list_ngrams(value, min(len(value), FRAGMENT_LENGTH))
            if fragment not in question and not (value not in credentials and fragment.isalpha())
        }

    def find_quotations(self, text: str) -> Iterator[Span]:
        """Yield the offsets of each part of `text` that repeats the context."""
        matches = list(_WORD.finditer(text))
        words = _split_words(text)
        for length in range(1, QUOTATION_WORD_COUNT + 1):
            for index, phrase in enumerate(_list_ngrams(words, length)):
                if phrase in self._phrases:
                    yield matches[index].start(), matches[index + length - 1].end()
        for length in set(map(len, self._fragments)):
            for offset, fragment in enumerate(_list_ngrams(text, length)):
                if fragment in self._fragments:
                    yield offset, offset + length


def _split_words(text: str) -> tuple[str, ...]:
    return tuple(word.casefold() for word in _WORD.findall(text))


def _list_ngrams[S: (str, tuple[str, ...])](sequence: S, length: int) -> list[S]:
    return [sequence[start : start + length] for start in range(len(sequence) - length + 1)]


def _is_content_line(line: str) -> bool:
    """Return False for a short heading or key, whose words occur in any discussion."""
    line = line.strip()
    is_label = line.startswith(("#", "[", "`")) or line.endswith((":", "{", "["))
    return len(line) >= MIN_VALUE_LENGTH and not (is_label and len(_split_words(line)) < 3)


def _normalize_values(values: Iterator[str]) -> set[str]:
    stripped = {value.strip(_PUNCTUATION) for value in values}
    return {variant for value in stripped for variant in (value, unquote(value)) if variant}


def _find_credentials(context: str) -> Iterator[str]:
    """Yield secrets, and whatever follows a word such as `password`, however weak it is."""
    yield from (context[start:end] for start, end in find_secret_spans(context))
    yield from (password for password, _ in _URL_AUTHORITY.findall(context))
    yield from (value for value in _NAMED_CREDENTIAL.findall(context) if not _is_trivial(value))


def _find_values(context: str) -> Iterator[str]:
    """Yield the value of each env, YAML or JSON assignment, and the host of each URL."""
    assigned = ("".join(groups) for groups in _ASSIGNED_VALUE.findall(context))
    yield from (value for value in assigned if not _is_trivial(value))
    yield from (host for _, host in _URL_AUTHORITY.findall(context))


def _find_opaque_tokens(context: str) -> Iterator[str]:
    """Yield unlabelled tokens that are not words: keys, account numbers and addresses."""
    for token in _ASCII_TOKEN.findall(context):
        if len(token.strip(_PUNCTUATION)) >= 6 and re.search(r"[\d@]|[A-Za-z]{20}", token):
            yield token
            yield from re.findall(r"(?=[A-Za-z]{0,64}\d)[A-Za-z0-9]{6,}", token)


def _is_trivial(value: str) -> bool:
    # A value with symbols, such as `$ecr3t`, can resemble a placeholder and still be a password.
    value = value.strip(_PUNCTUATION)
    return len(value) < MIN_VALUE_LENGTH or (value.isalpha() and is_placeholder(value))
