"""Parse and validate the arguments of commands."""

import os
import re
import unicodedata
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import cast, get_args

lazy from anyascii import anyascii

from council.errors import BadInput
from council.protocol import entry_codec
from council.protocol.entry import SLUG_PATTERN
from council.protocol.front_matter import MAX_FILE_BYTES, decode_text, read_duration
from council.protocol.model import Mode

type Strings = str | Sequence[str]
type File = str | os.PathLike[str]


def to_list(value: Strings | None) -> list[str]:
    """Return `value` as a list. A string is one item, and None is empty."""
    return [value] if isinstance(value, str) else list(value or ())


def read_file(file: File) -> str:
    """Return the text of `file`. Raise `BadInput` if it is unreadable, too large or not text."""
    try:
        with Path(file).open("rb") as stream:
            return decode_text(stream.read(MAX_FILE_BYTES + 1), str(file))
    except OSError as error:
        message = f"Could not read {file}: {error.strerror}."
        raise BadInput("no-file", message, "Check the path.") from None


def require_one_option(**flags: object) -> str:
    """Return the name of the option that is set. Raise `BadInput` unless exactly one is."""
    chosen = [name for name, value in flags.items() if value]
    if len(chosen) != 1:
        options = ", ".join(f"--{name.replace('_', '-')}" for name in flags)
        raise BadInput("one-of", f"Exactly one of {options} is needed.", "Choose one.")
    return chosen[0]


def parse_mode(text: str) -> Mode:
    """Return the vote mode that `text` names. Raise `BadInput` if it names none."""
    if (mode := text.strip().lower()) not in get_args(Mode):
        raise BadInput("bad-mode", f"`{text}` is not a mode.", "Use blind or adversarial.")
    return cast(Mode, mode)


def parse_duration_seconds(duration: str | timedelta, name: str, minimum: int) -> int:
    """Return `duration` in seconds. Raise `BadInput` if it is under `minimum` or over a year.

    `name` is the subject of the error message.
    """
    parsed = duration if isinstance(duration, timedelta) else read_duration(duration, name)
    if not minimum <= (seconds := int(parsed.total_seconds())) <= 366 * 86400:
        message = f"{name} must be from {minimum} s to a year."
        raise BadInput("bad-duration", message, "Write it like 15m or 1d.")
    return seconds


def check_slug(text: str) -> str:
    """Return `text` trimmed and in lower case. Raise `BadInput` if it is not a valid slug."""
    slug = text.strip().lower()
    if not re.fullmatch(SLUG_PATTERN, slug) or len(slug) > 60:
        advice = (
            f"Use up to 60 letters, digits and dashes, such as `{make_slug(slug, 'add-cache')}`."
        )
        raise BadInput("bad-slug", f"`{text}` cannot be a proposal's slug.", advice)
    return slug


def make_slug(text: str, fallback: str) -> str:
    """Return an ASCII slug for `text`, or `fallback` if it has no letter or digit.

    Different words of a non-Latin script can have one transliteration, so those get a digest too.
    """
    text, suffix = unicodedata.normalize("NFKC", text), ""
    if any(
        character.isalpha() and not unicodedata.name(character, "").startswith("LATIN")
        for character in text
    ):
        suffix = f"-{entry_codec.compute_digest(text.casefold().encode(errors='replace'))[:6]}"
    words = re.findall(r"[a-z0-9]+", (text if text.isascii() else anyascii(text)).lower())
    return ("-".join(words)[: 48 - len(suffix)].strip("-") + suffix).strip("-") or fallback
