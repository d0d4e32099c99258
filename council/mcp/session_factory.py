"""Opens a session for each tool call, always as the same member."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from council.api import Council
from council.errors import CouncilError
from council.services.agent_setup import get_agent_member
from council.services.session import ProgressCallback


class SessionFactory:
    def __init__(
        self, path: Path, member: str | None, key: str | None = None, sync: bool = True
    ) -> None:
        self.path, self.member, self.key, self.sync = path, member, key, sync

    @contextmanager
    def open_council(
        self, needs_member: bool, progress: ProgressCallback | None = None
    ) -> Iterator[Council]:
        """Yield a `Council` for one call. The first member resolved is used for all later calls.

        Raise `Refused` for an overseer, and `BadInput` if `needs_member` and none is configured.
        """
        with Council.open(
            self.path, self.member, key=self.key, sync=self.sync, progress=progress
        ) as council:
            if needs_member or council.has_member:
                self.member = get_agent_member(council)
            yield council

    def reject_overseer(self) -> None:
        """Raise `Refused` if the member is an overseer. Leave other errors to the tool calls.

        A client does not show its agent why a server failed to start.
        """
        try:
            with Council.open(self.path, self.member, sync=False) as council:
                self.member = get_agent_member(council)
        except CouncilError as error:
            if error.code == "overseer":
                raise
