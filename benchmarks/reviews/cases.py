"""Load the evaluation set: the project's files, and the labelled changes to them."""

import hashlib
import re
import tomllib
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from benchmarks.reviews import bulk
from benchmarks.reviews.bulk import Files

_DIRECTORY = Path(__file__).parent


class Case(Struct, forbid_unknown_fields=True):
    """One change. `cases.toml` describes the fields."""

    name: str
    label: Literal["violation", "clean"]
    group: str
    title: str
    description: str = ""
    bulk: str = ""
    edits: list[tuple[str, str, str]] = []
    moves: list[tuple[str, str]] = []
    evidence: list[str] = []

    @property
    def slug(self) -> str:
        """An identifier that reveals nothing of the label."""
        return f"change-{hashlib.sha256(self.name.encode()).hexdigest()[:6]}"

    def apply_change(self, base_files: Files) -> Files:
        """Return `base_files` with this change. Raise `ValueError` if an edit does not apply."""
        files = dict(base_files)
        if self.bulk:
            getattr(bulk, self.bulk)(files)
        for old_path, new_path in self.moves:
            files[new_path] = files.pop(old_path)
        for path, old, new in self.edits:
            text = files.get(path, b"").decode()
            if old and text.count(old) != 1:
                raise ValueError(f"{self.name}: expected {old!r} exactly once in {path}.")
            files[path] = (text.replace(old, new) if old else text + new).encode()
        return files


def load_cases() -> list[Case]:
    """Return the cases in order of slug, which is unrelated to their labels."""
    document = tomllib.loads((_DIRECTORY / "cases.toml").read_text("utf-8"))
    cases = (msgspec.convert({"name": name} | fields, Case) for name, fields in document.items())
    return sorted(cases, key=lambda case: case.slug)


def load_project_files() -> Files:
    """Return the project before any change. In `project.txt`, `=== PATH` starts each file."""
    _, *items = re.split(rb"(?m)^=== (.+)\n", (_DIRECTORY / "project.txt").read_bytes())
    files = {path.decode(): content for path, content in zip(items[::2], items[1::2], strict=True)}
    return files | bulk.build_base_files()
