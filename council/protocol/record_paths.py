"""The name of the record's branch, and the paths of its files (R1, R8)."""

RECORD_BRANCH = "council"
FORMAT_VERSION = 2
CHARTER_PATH = "charter.md"
ANCHOR_PATH = "state/record.md"
LOG_DIRECTORY = "state/log/"
WORKFLOWS_DIRECTORY = ".github/workflows/"
_PAGES_PER_DIRECTORY = 500


def shorten_id(full_id: str) -> str:
    """Return a prefix of `full_id` for display, which commands also accept."""
    return full_id[:10]


def get_entry_path(position: int, entry_id: str, kind: str) -> str:
    """Return an entry's path. A directory has 100 entries, so a commit changes small trees."""
    return f"{LOG_DIRECTORY}{position // 10_000:03}/{position // 100 % 100:02}/{entry_id}-{kind}.md"


def get_page_path(directory: str, number: int, name: str) -> str:
    """Return the path of the page with index `number` in `directory`.

    A forge lists only 1,000 names in a directory, so later pages go in subdirectories.
    """
    subdirectory = f"{number // _PAGES_PER_DIRECTORY:03}/" if number >= _PAGES_PER_DIRECTORY else ""
    return f"{directory}/{subdirectory}{name}.md"
