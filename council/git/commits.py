"""Signed commits, in the form that stock git makes and verifies (R3)."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime

from pygit2.enums import ObjectType

from council.crypto.signatures import find_signer
from council.git.repository import Repo
from council.signing.signers import Signer

MAX_COMMIT_BYTES = 100_000
_PARENTS_PATTERN = re.compile(rb"tree .{40}\n((?:parent .{40}\n)*)")
_COMMIT_TIME_PATTERN = re.compile(rb"\ncommitter [^\n]*> (\d{1,10}) ")
_SIGNED_COMMIT_PATTERN = re.compile(
    rb"(tree .{40}\n(?:parent .{40}\n)*author [^\n\0]*\ncommitter [^\n\0]*\n(?:encoding [\w-]+\n)?)"
    rb"gpgsig (.*\n(?: .*\n)*)(\n[^\0]*)"
)


def parse_parents(raw: bytes) -> list[str]:
    """Return the parent ids in the commit object `raw`."""
    match = _PARENTS_PATTERN.match(raw)
    return match[1].decode().lower().split()[1::2] if match else []  # Git accepts either case.


def parse_commit_time(raw: bytes) -> int:
    """Return the committer date of the commit object `raw`, or 0 if it has none below 10**10."""
    match = _COMMIT_TIME_PATTERN.search(raw, 0, MAX_COMMIT_BYTES)
    return int(match[1]) if match else 0


def verify_signature(raw: bytes, certificates: Mapping[str, str]) -> str | None:
    """Return the fingerprint of the key that signed the commit object `raw`, or None."""
    match = len(raw) <= MAX_COMMIT_BYTES and _SIGNED_COMMIT_PATTERN.fullmatch(raw)
    if not match:
        return None
    return find_signer(match[1] + match[3], match[2].replace(b"\n ", b"\n"), certificates)


def format_email(member: str) -> str:
    """Return the placeholder address of `member`, for commits."""
    return f"{member}@council.invalid"


def format_identity(member: str) -> str:
    """Return the git author identity, `NAME <EMAIL>`, of `member`."""
    return f"{member} <{format_email(member)}>"


def write_commit(
    repo: Repo,
    tree: str,
    parents: Sequence[str],
    author: str,
    timestamp: datetime,
    message: str,
    signer: Signer | None,
) -> str:
    """Write a commit, signed if `signer` is given, and return its id."""
    author += f" {int(timestamp.timestamp())} +0000"
    lines = [
        f"tree {tree}",
        *(f"parent {parent}" for parent in parents),
        f"author {author}",
        f"committer {author}",
    ]
    headers, body = "".join(f"{line}\n" for line in lines).encode(), f"\n{message}\n".encode()
    if signer:
        headers += b"gpgsig %s\n" % signer.sign_payload(headers + body).strip().replace(
            b"\n", b"\n "
        )
    return repo.write_object(ObjectType.COMMIT, headers + body)
