"""A task of the runner, and its result."""

from collections.abc import Callable

from msgspec import Struct

OBSOLETE_CODES = ("old-revision", "closed")
"""The proposal was revised or closed during a task, which is no reason for cron to alert."""


class TaskResult(Struct):
    """The outcome of one task. `id` is the entry that it wrote, if any.

    `detail` may quote the harness, so it is shown only on the member's terminal (R11).
    """

    code: str
    subject: str
    summary: str
    id: str | None = None
    failed: bool = False
    detail: str = ""


class Task(Struct):
    """A pending action. `stage` distinguishes its occurrences, such as a proposal's revisions."""

    code: str
    subject: str
    stage: str
    execute: Callable[[], TaskResult | None]

    @property
    def key(self) -> tuple[str, ...]:
        return self.code, self.subject, self.stage
