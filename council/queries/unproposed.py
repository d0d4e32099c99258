"""A pull request that no proposal covers (P7)."""

from msgspec import Struct


class PullRequestView(Struct):
    """`author` is a login on the forge. `next` is the command that adopts the pull request."""

    number: int
    title: str
    author: str
    url: str
    next: str
