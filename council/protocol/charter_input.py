"""Find settings in a charter file that `read_charter` would ignore.

Only `init`, `amend` and `doctor` call this. Replay does not, so sealed charters keep their meaning.
"""

import re
from typing import Any
lazy import difflib

from council.errors import BadInput
from council.protocol.charter import (
    CHARTER_DISPLAY_NAME,
    CLASS_SETTINGS,
    DEFAULT_DURATIONS,
    DEFAULT_THRESHOLDS,
    RULE_SETTINGS,
    list_unknown_keys,
    read_charter,
    read_settings,
)
from council.protocol.citations import has_visible_text
from council.protocol.front_matter import normalize_key, read_document, split_front_matter

MAX_GLOBSTARS = 2
"""Each `**` inside a path pattern multiplies the matching time by the depth of the path."""

_KEY_NAMES = "|".join(name.replace("_", "[ _-]") for name in RULE_SETTINGS)
_SETTING_LINE = re.compile(rf"^[ \t{{\"']*+\[*+({_KEY_NAMES})[\"']?[ \t]*+([:=\].])", re.I | re.M)
_DELIMITER = re.compile(r"^[ \t]*+(-{3,}+|\+{3,}+|[—–][—–-]*+|\.\.\.)[ \t]*+$\n?", re.M)
# A YAML document that has its own `---`, pasted into front matter.
_DOUBLED_OPENING = re.compile(r"(\s*+---[ \t]*+\n\s*+)---[ \t]*+\n((?s:.*?))^---", re.M)
_CODE_FENCE = re.compile(r"^[ \t]*+(?:```|~~~).*+$", re.M)
_FIRST_KEY = re.compile(r"(?:[ \t]*+(?:#.*+)?\n)*+[ \t{\"'\[]*+[\w -]++[\"']?[ \t]*+[:=\].]")
_REGEX_SYNTAX = re.compile(r"\\[sbwd.(]|\.[*+]|\(\?|\w\|\w|^\^|\w\$$|\[\w-\w")
_DURATION = re.compile(r"[\d.]+ ?(?:[smhdw](?:\d+[smhd])*|(?:min|minute|hour|day|week)s?)", re.I)
_MIN_SPELLING_RATIO = 0.75
# Unlike `content` or `words`, these are rare in other tools' front matter.
_DISTINCTIVE_CLASS_SETTINGS = ("paths", "ratifications", "overseer", "vote")
_FRONT_MATTER_ADVICE = "Put the settings at the top, as YAML between two lines of `---`."


def normalize_charter(text: str) -> str:
    """Return `text` with its settings at the top, above any title or comment.

    Raise `BadInput` if a setting would still be ignored.
    """
    if (doubled := _DOUBLED_OPENING.match(text)) and _is_settings(doubled[2]):
        text = text[doubled.end(1) :]
    block = _find_settings_block(text)
    if (
        block
        and block[0][1] == "---"
        and not split_front_matter(text, CHARTER_DISPLAY_NAME)[0].strip()
    ):
        opening, closing = block
        source = text[opening.end() : closing.start()]
        prose = (
            split_front_matter(text[: opening.start()], CHARTER_DISPLAY_NAME)[1]
            + text[closing.end() :]
        )
        text = f"---\n{source}---\n{prose}"
    check_charter(text)
    return text


def check_charter(text: str) -> None:
    """Raise `BadInput` if `text` is invalid, or has a setting that takes no effect."""
    if block := _find_settings_block(text):
        line_number = text.count("\n", 0, block[0].start()) + 1
        raise _make_ignored_error(f"the settings after `{block[0][1]}` on line {line_number}")
    prose = split_front_matter(text, CHARTER_DISPLAY_NAME)[1]
    # Below front matter, only the first paragraph can have been meant as part of it.
    candidate = text if prose == text else prose.lstrip().partition("\n\n")[0]
    if name := _find_undelimited_setting(candidate):
        raise _make_ignored_error(f"the setting `{name}` outside front matter")
    _check_unknown_keys(text)
    charter = read_charter(text)
    if not has_visible_text(text):
        message = "The charter has only comments and markup, so no objection could cite it."
        raise BadInput("empty", message, "Add at least one line of prose outside the comments.")
    settings = {
        key.lower(): value for key, value in read_document(text, CHARTER_DISPLAY_NAME)[0].items()
    }
    ungoverned = settings.get("ungoverned") or []
    patterns = [ungoverned] if isinstance(ungoverned, str) else list(ungoverned)
    class_paths = [[*parsed.paths, *parsed.except_paths] for parsed in charter.classes.values()]
    patterns += [", ".join(paths) for paths in class_paths]
    if braces := next(filter(None, (re.search(r"\{[^{}]*,[^{}]*\}", p) for p in patterns)), None):
        raise BadInput(
            "bad-setting",
            f"A path pattern of the charter has `{braces[0]}`, and braces are not expanded.",
            "List each pattern by itself, such as `db/*.sql` and `db/*.py`.",
        )
    for pattern in (part for joined in patterns for part in joined.split(",")):
        if pattern.strip().removeprefix("**/").removesuffix("/**").count("**") > MAX_GLOBSTARS:
            message = f"The path pattern `{pattern.strip()}` has over {MAX_GLOBSTARS} inner `**`."
            raise BadInput("bad-setting", message, "Name the directories, or use several patterns.")
    content = (pattern for parsed in charter.classes.values() for pattern in parsed.content)
    if expression := next(filter(_REGEX_SYNTAX.search, content), None):
        message = f"The charter's `content` pattern `{expression}` looks like a regular expression."
        advice = "Give plain text, with `*` for any characters, and list each alternative."
        raise BadInput("bad-setting", message, advice)
    paths = (path for paths in class_paths for path in paths)
    if joined := next(filter(re.compile(r"/[\s,;]|[,;]\s|\s[*/.]").search, paths), None):
        message = f"The charter's path pattern `{joined}` looks like several patterns."
        advice = "Give a list, such as [db/, src/]. To match a space in a name, write `?`."
        raise BadInput("bad-setting", message, advice)
    targets = (
        target for proposal_class in charter.classes.values() for target in proposal_class.targets
    )
    for branch in (*charter.governed, *targets):
        if re.search(r"[*?\[\s]", branch):
            message = f"The charter names the branch `{branch}`, which no branch can be called."
            raise BadInput("bad-setting", message, "List each branch by its exact name.")


def _check_unknown_keys(text: str) -> None:
    """Raise `BadInput` for a key that is probably a misspelt or misplaced setting."""
    fields = read_document(text, CHARTER_DISPLAY_NAME)[0]
    keys = set(map(normalize_key, fields))
    for key in list_unknown_keys(text):
        if advice := _suggest_correction(normalize_key(key), fields[key], keys):
            message = f"{CHARTER_DISPLAY_NAME} has no setting `{key}`."
            raise BadInput("unknown-setting", message, f"{advice} If it is metadata, rename it.")


def _suggest_correction(key: str, value: Any, keys: set[str]) -> str:
    """Return how to correct the unknown `key`, or "" if it is metadata. `keys` are its siblings."""
    if setting := _find_similar_setting(key):
        return f"Did you mean `{setting}`?"
    nested_keys = set(map(normalize_key, value)) if isinstance(value, dict) else set()
    if not nested_keys.isdisjoint(_DISTINCTIVE_CLASS_SETTINGS) or (
        "classes" in keys and not nested_keys.isdisjoint(CLASS_SETTINGS)
    ):
        return "If it is a class, indent it under `classes:`."
    if not nested_keys.isdisjoint(RULE_SETTINGS):
        return "Move the settings under it to the top level."
    if key in (CLASS_SETTINGS if "classes" in keys else _DISTINCTIVE_CLASS_SETTINGS):
        return "Indent it under the name of a class, in `classes:`."
    if key in DEFAULT_THRESHOLDS and ("thresholds" in keys or re.search(r"\d[/%]", str(value))):
        return "Indent it under `thresholds:`."
    if isinstance(value, str) and _DURATION.fullmatch(value):
        return f"The settings that take a duration are: {', '.join(DEFAULT_DURATIONS)}."
    return ""


def _find_similar_setting(key: str) -> str:
    """Return the setting that `key` misspells or extends, or ""."""
    candidates = [name for name in RULE_SETTINGS if abs(len(name) - len(key)) <= 2]
    matches = difflib.get_close_matches(key, candidates, 1, _MIN_SPELLING_RATIO)
    # Such as `governed_branches`, `classes.money`, or `window:4h` with no space.
    matches += [name for name in RULE_SETTINGS if re.match(rf"{name}[\W_]", key)]
    return next(iter(matches), "")


def _find_settings_block(text: str) -> tuple[re.Match[str], re.Match[str]] | None:
    """Return the delimiters of the first block of settings below the front matter."""
    prose_start = len(text) - len(split_front_matter(text, CHARTER_DISPLAY_NAME)[1])
    fences = [fence.start() for fence in _CODE_FENCE.finditer(text, prose_start)][::-1]
    is_in_code, opening = False, None
    for closing in _DELIMITER.finditer(text, prose_start):
        while fences and fences[-1] < closing.start():
            is_in_code, opening = not is_in_code, None
            fences.pop()
        if opening and _is_settings(text[opening.end() : closing.start()]):
            return opening, closing
        opening = None if is_in_code else closing
    return None


def _is_settings(source: str) -> bool:
    """Return whether `source` is settings, as opposed to prose between horizontal rules."""
    first_key, setting = _FIRST_KEY.match(source), _SETTING_LINE.search(source)
    if not (first_key and setting):
        return False
    return setting[1].islower() or _is_valid_settings(source)


def _find_undelimited_setting(text: str) -> str:
    """Return the name of a valid setting that starts a paragraph or code block of `text`."""
    paragraphs = re.split(r"\n[ \t]*+\n|^[ \t]*+(?:```|~~~|#|-{3}|\+{3}).*+$", text, flags=re.M)
    matches = (setting for paragraph in paragraphs if (setting := _SETTING_LINE.search(paragraph)))
    for setting, _ in zip(matches, range(100), strict=False):
        if setting[2] == "=" or (setting[2] == ":" and _is_valid_settings(setting.string)):
            return setting[1]
    return ""


def _is_valid_settings(source: str) -> bool:
    text = f"---\n{source}\n---\nProse."
    try:
        read_charter(text)
    except BadInput:
        return False
    return any(read_settings(text).values())


def _make_ignored_error(description: str) -> BadInput:
    return BadInput(
        "ignored-settings",
        f"Council does not read {description} in the charter.",
        _FRONT_MATTER_ADVICE,
    )
