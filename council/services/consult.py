"""`consult`: ask a panel of advisors, with a council or without one."""

import threading
from collections import deque
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Literal, TypedDict, Unpack, cast, overload

from msgspec.structs import replace

from council.errors import BadInput, CouncilError, Unsynced
from council.protocol import classes
from council.protocol.charter import DEFAULT_CLASS, Charter, read_charter
from council.protocol.entry_codec import compute_digest
from council.protocol.kinds.distillations import ConsultationEntry
from council.protocol.secrets import refuse_secrets
from council.services.inputs import make_slug
from council.services.lookup import resolve_entry_id
from council.services.reading import read_transcript
from council.services.session import Session
from council.services.write import run_transaction
lazy from council.advisors import transcript
lazy from council.advisors.engine import run_consult
lazy from council.advisors.events import Briefing, ConsultEvent, ConsultStart, RecordingProblem
lazy from council.advisors.panel import apply_overrides, find_panel
lazy from council.advisors.redaction import redact_events
lazy from council.llm.settings import load_settings

type EventStream = Generator[ConsultEvent]
EXAMPLE_REPLAY = "example"
NO_COUNCIL_CODES = ("no-repository", "no-council")


class ConsultOptions(TypedDict, total=False):
    """Keywords of `consult`. A string `panel` is always a name; only a `Path` is read as a file."""

    context: str | None
    record_context: bool  # Include `context` in the transcript, if one is recorded.
    panel: str | Path | None
    blind: bool
    max_time: str | None
    max_tokens: int | None
    cancel: threading.Event | None  # Set it from any thread to abort the model requests.
    replay: str | None


@overload
def consult_panel(
    session: Session,
    question: str = "",
    *,
    stream: Literal[False] = False,
    record: bool = True,
    no_record: bool = False,
    **options: Unpack[ConsultOptions],
) -> Briefing: ...


@overload
def consult_panel(
    session: Session,
    question: str = "",
    *,
    stream: Literal[True],
    record: bool = True,
    no_record: bool = False,
    **options: Unpack[ConsultOptions],
) -> EventStream: ...


def consult_panel(
    session: Session,
    question: str = "",
    *,
    stream: bool = False,
    record: bool = True,
    no_record: bool = False,
    **options: Unpack[ConsultOptions],
) -> Briefing | EventStream:
    """Ask a panel of advisors `question` and record the transcript, or `replay` a recorded one.

    Return the `Briefing` or, with `stream`, a generator of events that ends with it. Raise
    `BadInput` for an invalid request, before any model is called. A failure to record is not
    raised, but returned in `record_error`. `no_record` is the CLI's spelling of `record=False`.

    The context is recorded only with `record_context`. The transcript is redacted; the returned
    events and briefing are not.
    """
    if reference := options.get("replay"):
        events = _replay_events(_read_recorded_events(session, reference), question)
    else:
        events = _ask_panel(question, session.get_state().charter, session.repo.root, options)
        if record and not no_record:
            # Check that the transcript can be recorded before any tokens are spent.
            session.identity.get_signer(session.record.get_trusted_branch().state)
            record_context = options.get("record_context", False)
            refuse_secrets(question.encode(errors="replace"))
            if record_context:
                _refuse_context_secrets(options.get("context") or "")
            events = _record_events(session, events, record_context)
    return events if stream else _wait_for_briefing(events)


@overload
def consult(
    question: str = "", *, stream: Literal[False] = False, **options: Unpack[ConsultOptions]
) -> Briefing: ...


@overload
def consult(
    question: str = "", *, stream: Literal[True], **options: Unpack[ConsultOptions]
) -> EventStream: ...


def consult(
    question: str = "", *, stream: bool = False, **options: Unpack[ConsultOptions]
) -> Briefing | EventStream:
    """Run `Council.consult` from any directory, without recording. Return and raise as it does.

    Inside a council's repository, that council's charter and panels apply.
    """
    if options.get("replay") == EXAMPLE_REPLAY:
        events = _replay_events(transcript.load_example_events(), question)
        return events if stream else _wait_for_briefing(events)
    try:
        with Session.open(sync=False) as session:
            events = consult_panel(session, question, stream=True, record=False, **options)
    except BadInput as error:
        if error.code not in NO_COUNCIL_CODES or options.get("replay"):
            raise
        default_charter = read_charter("# No charter")  # The built-in classes (P5) still apply.
        events = _ask_panel(question, default_charter, Path.cwd(), options)
    return events if stream else _wait_for_briefing(events)


def _read_recorded_events(session: Session, reference: str) -> list[ConsultEvent]:
    if reference == EXAMPLE_REPLAY:
        return transcript.load_example_events()
    state = session.get_state_with_unsent()
    log_entry = state.log[resolve_entry_id(state, reference)]
    if log_entry.header.kind != "consultation":
        advice = "Find one with `council log --kind consultation`."
        raise BadInput("not-a-consult", f"`{reference}` is not a consult.", advice)
    *events, briefing = transcript.parse_events(read_transcript(session, log_entry) or "")
    return [*events, replace(briefing, id=log_entry.header.id)]


def _record_events(session: Session, events: EventStream, record_context: bool) -> EventStream:
    received: list[ConsultEvent] = []
    with closing(events):
        for event in events:
            received.append(event)
            # If no advisor answered, nothing is recorded.
            has_advice = isinstance(event, Briefing) and event.stances
            yield _record_transcript(session, received, record_context) if has_advice else event


def _record_transcript(
    session: Session, events: list[ConsultEvent], record_context: bool
) -> Briefing:
    started, briefing = cast("ConsultStart", events[0]), cast("Briefing", events[-1])
    content = transcript.render_transcript(redact_events(events, record_context)).encode()
    entry = ConsultationEntry(
        text=started.question,
        panel=briefing.panel,
        models=list(briefing.models),
        ask_human=briefing.ask_human,
        transcript=make_slug(f"{session.now():%Y-%m-%d} consult {started.question}", ""),
        digest=compute_digest(content),
    )
    try:
        transaction = run_transaction(
            session, lambda transaction: transaction.add_entry(entry, content)
        )
    except CouncilError as error:
        saved_id = error.ids[-1] if isinstance(error, Unsynced) and error.ids else None
        problem = RecordingProblem(error.code, error.message, error.next)
        return replace(briefing, id=saved_id, record_error=problem)
    result = transaction.get_result()
    return replace(
        briefing, id=result.id, kind=result.kind, commit=result.commit, synced=result.synced
    )


def _ask_panel(question: str, charter: Charter, root: Path, options: ConsultOptions) -> EventStream:
    if unknown := options.keys() - ConsultOptions.__optional_keys__:
        raise TypeError(f"consult() got an unexpected keyword argument {min(unknown)!r}")
    panel = apply_overrides(
        find_panel(options.get("panel") or "default", root),
        options.get("blind", False),
        options.get("max_time"),
        options.get("max_tokens"),
    )
    matched = classes.match_classes(charter, question)
    human_only = tuple(
        change_class.name
        for change_class in matched
        if change_class.overseer and change_class.name != DEFAULT_CLASS
    )
    context = options.get("context") or ""
    return run_consult(question, context, panel, load_settings(), human_only, options.get("cancel"))


def _refuse_context_secrets(context: str) -> None:
    try:
        refuse_secrets(context.encode(errors="replace"))
    except BadInput as error:
        advice = "Remove it from the context, or omit --record-context (`record_context`)."
        raise BadInput(error.code, error.message, advice) from None


def _replay_events(events: list[ConsultEvent], question: str) -> EventStream:
    if question:
        message = "A replay answers the question that was recorded, and no other."
        raise BadInput("one-of", message, "Give a question or --replay, not both.")
    return (replace(event, replay=True) for event in events)


def _wait_for_briefing(events: EventStream) -> Briefing:
    return cast("Briefing", deque(events, maxlen=1)[0])
