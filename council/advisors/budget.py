"""Keep a consult within its token and time caps, with a reserve for the synthesis."""

import time

from council.advisors.panel import Panel
from council.llm.harness import Harness, Usage

MAX_REPLY_TOKENS = 4096  # Reasoning models spend most of this on hidden tokens.
MIN_REPLY_TOKENS = 100
SYNTHESIS_OVERHEAD_TOKENS = 600  # The synthesis prompt's instructions and schema.
SYNTHESIS_TIME_FRACTION = 0.25  # The part of `max_seconds` reserved for the synthesis.


def estimate_tokens(text: str) -> int:
    """Return a conservative (high) estimate of the token count of `text`."""
    return len(text.encode()) // 3


class Budget:
    """The tokens and time that one consult has used, and the limits for its next request."""

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self.start_time = time.monotonic()
        self.used_tokens = 0
        self.reserved_tokens = 0  # The upper bound for the requests in flight.
        self.is_estimated = False
        request_count = len(panel.advisors) * panel.rounds + 2
        self.turn_token_limit = min(
            MAX_REPLY_TOKENS, max(MIN_REPLY_TOKENS, panel.max_tokens // (2 * request_count))
        )

    def get_elapsed_seconds(self) -> float:
        return time.monotonic() - self.start_time

    def get_remaining_seconds(self) -> float:
        return self.panel.max_seconds - self.get_elapsed_seconds()

    def get_turn_timeout(self, is_last: bool) -> float:
        """Return the timeout for a turn: half of the advisors' remaining time, or all if `is_last`.

        An advisor that stalls therefore cannot use up the time of the others.
        """
        remaining_seconds = (
            self.get_remaining_seconds() - self.panel.max_seconds * SYNTHESIS_TIME_FRACTION
        )
        return remaining_seconds if is_last else remaining_seconds / 2

    def get_turn_token_limit(self, harness: Harness, prompt: str) -> int:
        """Return a turn's `max_tokens`, or 0 if too few tokens would remain for the synthesis."""
        synthesis_reserve = (
            estimate_tokens(prompt) + SYNTHESIS_OVERHEAD_TOKENS + 3 * self.turn_token_limit
        )
        return self._get_reply_limit(
            harness, estimate_tokens(prompt), synthesis_reserve, self.turn_token_limit
        )

    def get_synthesis_token_limit(self, harness: Harness, prompt: str) -> int:
        """Return the synthesis's `max_tokens`, or 0 if too few tokens remain."""
        return self._get_reply_limit(
            harness, estimate_tokens(prompt) + SYNTHESIS_OVERHEAD_TOKENS, 0, MAX_REPLY_TOKENS
        )

    def _get_reply_limit(
        self, harness: Harness, prompt_tokens: int, reserve: int, limit: int
    ) -> int:
        available_tokens = (
            self.panel.max_tokens
            - self.used_tokens
            - self.reserved_tokens
            - reserve
            - prompt_tokens
        )
        if available_tokens < MIN_REPLY_TOKENS:
            return 0
        # Some servers reject a request if the prompt plus `max_tokens` exceeds their context.
        return min(available_tokens, limit, max(MIN_REPLY_TOKENS, harness.context - prompt_tokens))

    def add_usage(self, usage: Usage, exchange: str) -> None:
        """Add the reported `usage`, or an estimate from the text `exchange` if there is none."""
        self.used_tokens += usage.total or estimate_tokens(exchange)
        self.is_estimated |= bool(exchange) and not usage.total
