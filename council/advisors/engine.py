"""Run one consult: the baseline concurrently with the rounds, and then the synthesis."""

import logging
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from council.advisors import prompts
from council.advisors.briefing import (
    MIN_RESPONDING_ADVISORS,
    Synthesis,
    build_briefing,
    build_synthesis_type,
    list_last_turns,
)
from council.advisors.budget import SYNTHESIS_OVERHEAD_TOKENS, Budget, estimate_tokens
from council.advisors.events import Baseline, ConsultEvent, ConsultStart, RoleFailure, Turn
from council.advisors.panel import Panel, Role
from council.errors import BadInput
from council.llm.harness import (
    POLL_INTERVAL_SECONDS,
    CancelledError,
    Harness,
    HarnessError,
    strip_control_characters,
)
from council.llm.settings import Settings
from council.llm.structured_output import ModelAnswer, request_answer, request_text

MAX_QUESTION_LENGTH = 4_000
MAX_CONTEXT_LENGTH = 40_000
MAX_TURN_LENGTH = 4_000
_RAISE_CAP_ADVICE = "Raise the cap with --max-{0}, or with `max_{0}` in the panel's file."

_log = logging.getLogger("council.consult")


def run_consult(
    question: str,
    context: str,
    panel: Panel,
    settings: Settings,
    human_only: tuple[str, ...] = (),
    cancel: threading.Event | None = None,
) -> Generator[ConsultEvent]:
    """Return a generator of the consult's events, which queries the models as it is consumed.

    Raise `BadInput` immediately if the request is invalid. Closing the generator, or setting
    `cancel` from another thread, aborts the requests in flight.
    """
    question, context = _validate_request(question, context)
    harnesses = {
        role: settings.get_harness(role.harness or "", role.model or "")
        for role in (*panel.advisors, panel.baseline, panel.synthesizer)
    }
    start_event = ConsultStart(
        question=question,
        context=context,
        panel=panel.name,
        advisors=tuple(role.name for role in panel.advisors),
        models=tuple(
            dict.fromkeys(harness.model or harness.name for harness in harnesses.values())
        ),
        rounds=panel.rounds,
        blind=panel.blind,
        max_tokens=panel.max_tokens,
        max_seconds=panel.max_seconds,
    )
    return _ConsultRun(start_event, panel, harnesses, cancel).iter_events(human_only)


def _validate_request(question: str, context: str) -> tuple[str, str]:
    for name, text, max_length, advice in (
        ("question", question, MAX_QUESTION_LENGTH, "Move the background to the context."),
        ("context", context, MAX_CONTEXT_LENGTH, "Include only what is relevant to the question."),
    ):
        if len(text) > max_length:
            raise BadInput("too-large", f"The {name} is over {max_length:,} characters.", advice)
    question = strip_control_characters(question).strip()
    context = strip_control_characters(context).strip()
    if not question:
        raise BadInput(
            "no-question", "The question is empty.", "State the decision that you need advice on."
        )
    return question, context


class _PendingRequest(Struct, frozen=True):
    role: Role
    round: int | None
    prompt: str
    reserved_tokens: int
    timeout: float


class _ConsultRun:
    """One consult's state. Only the consuming thread mutates it; workers only send requests."""

    def __init__(
        self,
        start_event: ConsultStart,
        panel: Panel,
        harnesses: dict[Role, Harness],
        cancel: threading.Event | None,
    ) -> None:
        self.start_event = start_event
        self.panel = panel
        self.harnesses = harnesses
        self.cancel = cancel
        self.abort_requests = threading.Event()
        self.pool = ThreadPoolExecutor(len(panel.advisors) + 1)
        self.budget = Budget(panel)
        self.pending: dict[Future[ModelAnswer[Any]], _PendingRequest] = {}
        self.events: list[ConsultEvent] = []
        self.models: dict[str, None] = {}
        self.synthesis: Synthesis | None = None

    def iter_events(self, human_only: tuple[str, ...]) -> Generator[ConsultEvent]:
        try:
            yield self.start_event
            yield from self._request_baseline()
            for round_number in range(1, self.panel.rounds + 1):
                yield from self._run_round(round_number)
            if len(list_last_turns(self.events)) >= MIN_RESPONDING_ADVISORS:
                yield from self._request_synthesis()
            yield from self._collect_results(timeout=0)
            for request in self.pending.values():
                message = "It was not ready when the panel finished, and is never waited for."
                yield self._append_event(
                    _build_failure_event(request.role, None, "timed-out", message)
                )
        finally:
            self.abort_requests.set()
            self.pool.shutdown()
        briefing = build_briefing(self.start_event, self.events, self.synthesis, human_only)
        is_estimated = self.budget.is_estimated
        yield self._append_event(
            replace(briefing, models=tuple(self.models), tokens_estimated=is_estimated)
        )

    def _request_baseline(self) -> Iterator[ConsultEvent]:
        role = self.panel.baseline
        prompt = prompts.build_baseline_prompt(role, self.start_event)
        tokens = self.budget.get_turn_token_limit(self.harnesses[role], prompt)
        yield from self._submit_request(
            role, None, prompt, tokens, self.budget.get_remaining_seconds()
        )

    def _run_round(self, round_number: int) -> Iterator[ConsultEvent]:
        # Skip advisors that timed out: a second timeout would use up the others' time.
        stalled = {
            event.role
            for event in self.events
            if isinstance(event, RoleFailure) and event.cause == "timed-out"
        }
        active_advisors = [role for role in self.panel.advisors if role.name not in stalled]
        blind = self.panel.blind and round_number == 1
        for role in active_advisors:
            prompt = self._fit_prompt(
                role, partial(prompts.build_advisor_prompt, role, self.start_event, round_number)
            )
            is_last = round_number == self.panel.rounds and (blind or role is active_advisors[-1])
            tokens = self.budget.get_turn_token_limit(self.harnesses[role], prompt)
            yield from self._submit_request(
                role, round_number, prompt, tokens, self.budget.get_turn_timeout(is_last)
            )
            if not blind:
                yield from self._wait_for_panel()
        yield from self._wait_for_panel()

    def _request_synthesis(self) -> Iterator[ConsultEvent]:
        role = self.panel.synthesizer
        prompt = self._fit_prompt(
            role, partial(prompts.build_synthesis_prompt, role, self.start_event)
        )
        tokens = self.budget.get_synthesis_token_limit(self.harnesses[role], prompt)
        synthesis_type = build_synthesis_type(turn.advisor for turn in list_last_turns(self.events))
        send_request = partial(request_answer, answer_type=synthesis_type)
        yield from self._submit_request(
            role, None, prompt, tokens, self.budget.get_remaining_seconds(), send_request
        )
        yield from self._wait_for_panel()

    def _fit_prompt(self, role: Role, build_prompt: Callable[[Sequence[Turn]], str]) -> str:
        """Return the prompt with all turns if they fit the context, or else each advisor's last."""
        prompt = build_prompt([event for event in self.events if isinstance(event, Turn)])
        if estimate_tokens(prompt) + 2 * SYNTHESIS_OVERHEAD_TOKENS <= self.harnesses[role].context:
            return prompt
        return build_prompt(list_last_turns(self.events))

    def _submit_request(
        self,
        role: Role,
        round_number: int | None,
        prompt: str,
        max_tokens: int,
        timeout: float,
        send_request: Callable[..., ModelAnswer[Any]] = request_text,
    ) -> Iterator[ConsultEvent]:
        self._raise_if_cancelled()
        if not max_tokens or timeout <= 0:
            cap = "time" if max_tokens else "tokens"
            message = f"It was not asked, to stay under the cap on {cap}."
            advice = _RAISE_CAP_ADVICE.format(cap)
            yield self._append_event(
                _build_failure_event(role, round_number, "over-cap", message, advice)
            )
            return
        limits = {"max_tokens": max_tokens, "timeout": timeout, "cancel": self.abort_requests}
        request = _PendingRequest(
            role, round_number, prompt, estimate_tokens(prompt) + max_tokens, timeout
        )
        self.budget.reserved_tokens += request.reserved_tokens
        self.pending[self.pool.submit(send_request, self.harnesses[role], prompt, **limits)] = (
            request
        )

    def _wait_for_panel(self) -> Iterator[ConsultEvent]:
        while any(request.role is not self.panel.baseline for request in self.pending.values()):
            yield from self._collect_results(timeout=POLL_INTERVAL_SECONDS)

    def _collect_results(self, timeout: float) -> Iterator[ConsultEvent]:
        done = wait(self.pending, timeout, FIRST_COMPLETED).done
        self._raise_if_cancelled()
        for future in [future for future in self.pending if future in done]:
            request = self.pending.pop(future)
            self.budget.reserved_tokens -= request.reserved_tokens
            try:
                event = self._handle_answer(request, future.result())
            except HarnessError as failure:
                event = self._handle_failure(request, failure)
            if event:
                yield self._append_event(event)

    def _handle_failure(self, request: _PendingRequest, failure: HarnessError) -> RoleFailure:
        self.budget.add_usage(failure.usage, "")
        if failure.diagnostic:
            _log.warning("%s's harness said: %r", request.role.name, failure.diagnostic)
        capped = (
            failure.cause == "timed-out" and request.timeout < self.harnesses[request.role].timeout
        )
        advice = _RAISE_CAP_ADVICE.format("time") if capped else failure.next
        return _build_failure_event(
            request.role, request.round, failure.cause, failure.message, advice
        )

    def _handle_answer(
        self, request: _PendingRequest, answer: ModelAnswer[Any]
    ) -> ConsultEvent | None:
        harness = self.harnesses[request.role]
        model = answer.model or harness.model or harness.name
        self.models[model] = None
        self.budget.add_usage(answer.usage, f"{request.prompt}{answer.value}")
        if isinstance(answer.value, Synthesis):
            self.synthesis = answer.value
            return None
        text = _truncate_turn(answer.value)
        if request.round is None:
            return Baseline(model=model, text=text)
        return Turn(advisor=request.role.name, round=request.round, model=model, text=text)

    def _append_event[E: ConsultEvent](self, event: E) -> E:
        event = replace(
            event,
            seconds=round(self.budget.get_elapsed_seconds(), 2),
            tokens=self.budget.used_tokens,
        )
        self.events.append(event)
        return event

    def _raise_if_cancelled(self) -> None:
        if self.cancel and self.cancel.is_set():
            raise CancelledError


def _build_failure_event(
    role: Role, round_number: int | None, cause: Any, message: str, advice: str = ""
) -> RoleFailure:
    return RoleFailure(
        role=role.name, round=round_number, cause=cause, message=message, next=advice
    )


def _truncate_turn(text: str) -> str:
    """Truncate `text` in the middle, because an advisor's stance is at the end."""
    if len(text) <= MAX_TURN_LENGTH:
        return text
    half_length = MAX_TURN_LENGTH // 2
    omitted_count = len(text) - MAX_TURN_LENGTH
    return f"{text[:half_length]}\n[{omitted_count:,} characters left out]\n{text[-half_length:]}"
