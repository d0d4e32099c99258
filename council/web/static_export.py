"""Write the site to a directory, leaving files that are not the site's unchanged."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from council.errors import BadInput, CouncilError, Unfinished
from council.files import replace_file
from council.record.parallel import map_in_workers
from council.record.verification import ProgressCallback
from council.web import assets, checkpoint
from council.web.site import SiteRenderer
from council.web.templating import render_failure_page

MANIFEST = ".council-site"
"""Lists the files of a build, and marks the directory as safe for a later build to write to."""
_SUBDIRECTORIES = (
    "entries",
    "disagreements",
    "votes",
    "conversations",
    "proposals",
    "revisions",
    "data",
    "static",
)
_HOST_FILES = (".git", ".gitignore", ".gitkeep", ".nojekyll", ".DS_Store", "CNAME")
_BATCH_SIZE = 100


class SiteResult(Struct):
    """`largest` is in bytes. An unsound record still gets a site, with a warning on every page.

    `head` is empty if the record cannot be read. `problems` say why it is not `sound`.
    """

    path: str
    files: int
    largest: int
    head: str
    sound: bool
    problems: list[str]


def check_output_directory(output_directory: Path) -> None:
    """Raise `BadInput` unless the directory is new, an earlier build, or has only host files."""
    with _translate_write_errors():
        if not output_directory.exists() or (output_directory / MANIFEST).is_file():
            return
        if output_directory.is_dir() and all(
            child.name in (*_HOST_FILES, checkpoint.FILE_NAME)
            for child in output_directory.iterdir()
        ):
            return
    message = f"{output_directory} is neither an empty folder nor a site that Council built."
    raise BadInput("not-empty", message, "Name a new folder, such as `council site _site`.")


def write_site(
    site: SiteRenderer, output_directory: Path, progress: ProgressCallback | None
) -> SiteResult:
    """Write every page of `site`, and return a summary. Raise `Unfinished` if a write fails."""

    def write_batch(batch: list[str]) -> int:
        return max(
            _write_page(output_directory / path, site.render_page(path) or b"") for path in batch
        )

    paths, largest = list(site.iter_paths()), 0
    batches = [paths[start : start + _BATCH_SIZE] for start in range(0, len(paths), _BATCH_SIZE)]
    with _translate_write_errors():
        _prepare_directory(output_directory, set(paths))
    # A connection to the cache must not cross a fork.
    for batch_count, size in enumerate(
        map_in_workers(
            write_batch, batches, len(batches) > 4 and site.snapshot.state.is_fully_loaded
        ),
        1,
    ):
        largest = max(largest, size)
        if progress:
            progress("Writing the site", min(batch_count * _BATCH_SIZE, len(paths)), len(paths))
    head, faults = site.snapshot.head, site.snapshot.faults
    return SiteResult(str(output_directory), len(paths), largest, head, not faults, faults)


def write_failure_site(error: CouncilError, output_directory: Path) -> SiteResult:
    """Replace an earlier build's pages with one that reports `error`, and return a summary."""
    files = {path: assets.read_asset(path) or b"" for path in assets.list_asset_paths()}
    files["index.html"] = render_failure_page(error, "")
    # A host serves this for each removed page, at any depth, so it can link to nothing.
    files["404.html"] = render_failure_page(error, None)
    with _translate_write_errors():
        _prepare_directory(output_directory, set(files))
    largest = max(_write_page(output_directory / path, content) for path, content in files.items())
    return SiteResult(str(output_directory), len(files), largest, "", False, [error.message])


def write_checkpoint(content: bytes, output_directory: Path) -> None:
    with _translate_write_errors():
        replace_file(output_directory / checkpoint.FILE_NAME, content)


def has_earlier_build(output_directory: Path) -> bool:
    return any((output_directory / name).exists() for name in (MANIFEST, checkpoint.FILE_NAME))


def _write_page(path: Path, content: bytes) -> int:
    """Write a generated page in place, and return its size. The next build rewrites it."""
    with _translate_write_errors():
        return path.write_bytes(content)


def _prepare_directory(output_directory: Path, paths: set[str]) -> None:
    """Create the subdirectories, and remove an earlier build's pages that are not in `paths`."""
    for name in _SUBDIRECTORIES:
        (output_directory / name).mkdir(parents=True, exist_ok=True)
    for name in (".nojekyll", MANIFEST):
        (output_directory / name).touch()
    for name in set((output_directory / MANIFEST).read_text("utf-8", "replace").split()) - paths:
        if re.fullmatch(rf"(({'|'.join(_SUBDIRECTORIES)})/)?[\w.-]+\.(html|js|xml)", name):
            (output_directory / name).unlink(missing_ok=True)
    replace_file(output_directory / MANIFEST, ("\n".join(sorted(paths)) + "\n").encode())


@contextmanager
def _translate_write_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "Check the folder's permissions, and the space on its disk."
        raise Unfinished("not-saved", f"Could not write the site: {error}", advice) from None
