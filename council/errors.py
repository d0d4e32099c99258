"""The errors that reach users. Each names its cause and the next step."""

from typing import ClassVar


class CouncilError(Exception):
    """The base class of Council's errors. `status` is the CLI's exit status."""

    status: ClassVar[int] = 3
    default_next: ClassVar[str] = "See where things stand with `council status`."

    def __init__(self, code: str, message: str, next: str = "") -> None:  # noqa: A002
        super().__init__(code, message, next)
        self.code = code
        self.message = message
        self.next = next or self.default_next

    def __str__(self) -> str:
        return f"{self.message}\nNext: {self.next}"


class Refused(CouncilError):
    """A rule forbids the request, or the record fails verification."""

    status = 1


class BadInput(CouncilError):
    """The request is invalid. Nothing was written."""

    status = 2
    default_next = "Correct it, and try again."


class Unfinished(CouncilError):
    """The operation failed before it completed. Nothing was recorded."""

    status = 3


class Unsynced(CouncilError):
    """The entries `ids` are saved in this clone, but did not reach the remote."""

    status = 4

    def __init__(
        self,
        code: str,
        message: str,
        next: str = "",  # noqa: A002
        ids: tuple[str, ...] = (),
    ) -> None:
        super().__init__(code, message, next)
        self.ids = ids
