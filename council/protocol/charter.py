"""Parse the settings in a charter's front matter. Replay does this once for each sealed charter."""

import re
from functools import lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
lazy from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

from council.errors import BadInput
from council.protocol.builtin_classes import BUILTIN_CLASSES
from council.protocol.front_matter import (
    normalize_key,
    normalize_keys,
    read_document,
    read_duration,
)
from council.protocol.model import Share

CHARTER_DISPLAY_NAME = "The charter"
DEFAULT_CLASS = "default"
DEFAULT_DURATIONS = {
    "window": "24h",
    "hold": "15m",
    "veto_window": "48h",
    "stale_after": "30d",
    "vote_deadline": "15m",
}
DEFAULT_THRESHOLDS = {
    "ordinary": Share(1, 2, over=True),
    "promote": Share(1, 2, over=True),
    "demote": Share(2, 3, least=2),
    "expel": Share(2, 3, least=2),
    "charter": Share(3, 4),
}
DEFAULT_SHARED_PATHS = [
    *(
        f"{stem}.{suffix}"
        for stem in ("CHANGELOG", "CHANGES", "HISTORY", "NEWS")
        for suffix in ("md", "rst", "txt")
    ),
    *("*.lock", "*.lockfile", "*-lock.json", "*-lock.yaml", "go.sum"),
]
FORMAT_2_SETTINGS = ("shared_paths", "governed_tags", "adopt_authors")
RULE_SETTINGS = (
    *DEFAULT_DURATIONS,
    *("confirmed_objection", "governed", "ungoverned", "quorum", "thresholds", "classes"),
    *FORMAT_2_SETTINGS,
)
SETTINGS = (
    *RULE_SETTINGS,
    # Document metadata, which no rule reads.
    *("title", "description", "version", "date", "updated", "status", "author", "authors", "tags"),
)
FORMAT_2_CLASS_SETTINGS = ("content", "except")
CLASS_SETTINGS = (
    *("paths", "words", "targets", "window", "ratifications", "overseer", "vote"),
    *FORMAT_2_CLASS_SETTINGS,
)
MAX_CONTENT_PATTERNS = 200
MAX_CONTENT_PATTERN_LENGTH = 200


class Class(Struct):
    """The conditions and requirements of a proposal class (P4). `window` is in seconds.

    The conditions are the charter's own. A built-in class has those of `BUILTIN_CLASSES` too.
    `pattern` and `except_pattern` are the regular expressions for `paths` and `except_paths`.
    """

    name: str
    paths: list[str] = []
    pattern: str = ""
    words: list[str] = []
    targets: list[str] = []
    window: int = 0
    ratifications: int = 0
    overseer: bool = False
    vote: Share | None = None
    content: list[str] = []
    except_paths: list[str] = []
    except_pattern: str = ""


class Charter(Struct, frozen=True):
    """A parsed charter. Durations are in seconds.

    `ungoverned` and `shared_paths` are regular expressions. `required_format` is the oldest record
    format that allows all the keys in `text`.
    """

    text: str
    hold: int
    veto_window: int
    stale_after: int
    vote_deadline: int
    confirmed_proceeds: bool
    governed: list[str]
    ungoverned: str
    quorum: Share
    thresholds: dict[str, Share]
    classes: dict[str, Class]
    shared_paths: str
    governed_tags: list[str]
    adopt_authors: list[str]
    required_format: int

    @property
    def window(self) -> int:
        """The review window of the default class, in seconds."""
        return self.classes[DEFAULT_CLASS].window


def read_settings(text: str) -> dict[str, Any]:
    """Return the front matter of the charter `text` by normalized key, without unknown keys."""
    return _select_settings(read_document(text, CHARTER_DISPLAY_NAME)[0])


def _select_settings(fields: dict[str, Any]) -> dict[str, Any]:
    known = {key: value for key, value in fields.items() if normalize_key(key) in SETTINGS}
    return normalize_keys(known, SETTINGS, CHARTER_DISPLAY_NAME)


def list_unknown_keys(text: str) -> list[str]:
    """Return the keys in the front matter of the charter `text` that are not in `SETTINGS`."""
    fields = read_document(text, CHARTER_DISPLAY_NAME)[0]
    return [key for key in fields if normalize_key(key) not in SETTINGS]


def check_format_1_keys(text: str) -> None:
    """Raise `BadInput` if the charter `text` has an unknown key, which format 1 does not allow."""
    try:
        normalize_keys(read_document(text, CHARTER_DISPLAY_NAME)[0], SETTINGS, CHARTER_DISPLAY_NAME)
    except BadInput as error:
        if error.code == "unknown-setting":
            error.next = (
                "Remove it or, to keep it as metadata, have an overseer run `council upgrade`."
            )
        raise


@lru_cache(maxsize=32)  # The audit seals the charter again for each landing.
def read_charter(text: str) -> Charter:
    """Return the charter that `text` defines. Raise `BadInput` if it is invalid."""
    fields, prose = read_document(text, CHARTER_DISPLAY_NAME)
    settings = _select_settings(fields)
    if not any(character.isalnum() for character in prose):
        message = "The charter has no prose, so no objection could cite it."
        raise BadInput("empty", message, "Add at least one line of prose below the front matter.")
    durations = {
        name: _parse_seconds(settings.get(name) or default, name)
        for name, default in DEFAULT_DURATIONS.items()
    }
    thresholds = dict(DEFAULT_THRESHOLDS)
    for name, value in _get_mapping(settings, "thresholds", tuple(DEFAULT_THRESHOLDS)).items():
        thresholds[name] = _parse_share(value, name, DEFAULT_THRESHOLDS[name].least)
    confirmed = _get_choice(settings, "confirmed_objection", ("overseer", "proceed"))
    charter = Charter(
        text=text,
        hold=durations["hold"],
        veto_window=durations["veto_window"],
        stale_after=durations["stale_after"],
        vote_deadline=durations["vote_deadline"],
        confirmed_proceeds=confirmed == "proceed",
        governed=_get_list(settings, "governed"),
        ungoverned=_translate_patterns(_get_list(settings, "ungoverned")),
        quorum=_parse_share(settings.get("quorum") or "more than 1/2", "quorum"),
        thresholds=thresholds,
        classes=_parse_classes(_get_mapping(settings, "classes"), durations["window"], thresholds),
        shared_paths=_translate_patterns(
            _get_list(settings, "shared_paths")
            if "shared_paths" in settings
            else DEFAULT_SHARED_PATHS
        ),
        governed_tags=_get_list(settings, "governed_tags")
        if "governed_tags" in settings
        else ["*"],
        adopt_authors=_get_list(settings, "adopt_authors"),
        required_format=1 if settings.keys().isdisjoint(FORMAT_2_SETTINGS) else 2,
    )
    if len(settings) < len(fields) or any(
        normalize_class_name(str(key)) in FORMAT_2_CLASS_SETTINGS
        for class_settings in _get_mapping(settings, "classes").values()
        for key in class_settings or ()
    ):
        return replace(charter, required_format=2)
    return charter


def _parse_classes(
    class_settings: dict[str, Any], window: int, thresholds: dict[str, Share]
) -> dict[str, Class]:
    class_settings = normalize_keys(
        class_settings, tuple(normalize_class_name(name) for name in class_settings), "`classes`"
    )
    classes = {}
    for name in dict.fromkeys([DEFAULT_CLASS, *BUILTIN_CLASSES, *class_settings]):
        if not re.fullmatch(r"\w{1,40}", name, re.ASCII):
            raise _make_setting_error("classes", name, "a class name of letters, digits and dashes")
        settings = _get_mapping(class_settings, name, CLASS_SETTINGS)
        overseer = _get_choice(settings, "overseer", ("", "true", "yes", "false", "no"))
        if name in BUILTIN_CLASSES and overseer in ("false", "no"):
            message = (
                f"The class `{name}` always needs an overseer, and no charter can change that."
            )
            raise BadInput("narrowed-class", message, f"Take `overseer: {overseer}` out of it.")
        ratifications = str(settings.get("ratifications") or "0")
        if not re.fullmatch(r"[0-9]{1,3}", ratifications):
            raise _make_setting_error("ratifications", ratifications, "a whole number")
        paths = _get_list(settings, "paths")
        own_window = (
            _parse_seconds(settings["window"], "window") if settings.get("window") else None
        )
        default_window = window if name == DEFAULT_CLASS else 0
        classes[name] = Class(
            name=name,
            paths=paths,
            pattern=_translate_patterns(paths),
            words=_get_list(settings, "words"),
            targets=_get_list(settings, "targets"),
            window=default_window if own_window is None else own_window,
            ratifications=int(ratifications),
            overseer=name in BUILTIN_CLASSES or overseer in ("true", "yes"),
            vote=_parse_vote(settings.get("vote", ""), thresholds),
            content=_parse_content(settings),
            except_paths=_get_list(settings, "except"),
            except_pattern=_translate_exceptions(name, _get_list(settings, "except")),
        )
    if (count := sum(len(parsed.content) for parsed in classes.values())) > MAX_CONTENT_PATTERNS:
        message = f"The charter has {count} `content` patterns, over {MAX_CONTENT_PATTERNS}."
        raise BadInput("too-large", message, "Combine patterns with `*`, or match by `paths`.")
    return classes


def _parse_content(settings: dict[str, Any]) -> list[str]:
    patterns = _get_list(settings, "content")
    for pattern in patterns:
        if len(pattern) > MAX_CONTENT_PATTERN_LENGTH or "\n" in pattern or not pattern.strip("* "):
            expected = f"one line of text, of at most {MAX_CONTENT_PATTERN_LENGTH} characters"
            raise _make_setting_error("content", pattern[:MAX_CONTENT_PATTERN_LENGTH], expected)
    return patterns


def _translate_exceptions(class_name: str, paths: list[str]) -> str:
    """Translate `except`. Raise `BadInput` if it would disable a built-in class (P5)."""
    pattern = _translate_patterns(paths, "except")
    if paths and class_name in ("workflows", DEFAULT_CLASS):
        message = f"The class `{class_name}` takes no `except`."
        raise BadInput("narrowed-class", message, "Take `except` out of it.")
    if paths and class_name in BUILTIN_CLASSES and re.search(pattern, "\0/\0.\0"):
        message = f"The `except` of `{class_name}` covers every directory, which would disable it."
        raise BadInput("narrowed-class", message, "Name only the paths that it matches wrongly.")
    return pattern


def normalize_class_name(name: str) -> str:
    """Return `name` in lower case, with underscores for spaces and dashes."""
    return normalize_key(name)


def _make_setting_error(setting: str, value: object, expected: str) -> BadInput:
    message = f"The charter's `{setting}` has `{value}`, where it needs {expected}."
    return BadInput("bad-setting", message, "Correct it in the charter's front matter.")


def _parse_seconds(value: object, name: str) -> int:
    return int(read_duration(value, f"The charter's `{name}`").total_seconds())


def _get_mapping(
    settings: dict[str, Any], name: str, allowed_keys: tuple[str, ...] = ()
) -> dict[str, Any]:
    value = settings.get(name) or {}
    if not isinstance(value, dict):
        raise _make_setting_error(name, value, "indented `name: value` lines")
    return normalize_keys(value, allowed_keys, f"The charter's `{name}`") if allowed_keys else value


def _get_list(settings: dict[str, Any], name: str) -> list[str]:
    value = settings.get(name) or []
    items = value.split(",") if isinstance(value, str) else value
    if not isinstance(items, list) or not all(isinstance(i, str) and i.strip() for i in items):
        raise _make_setting_error(name, value, "a list, such as [one, two]")
    return [item.strip() for item in items]


def _get_choice(settings: dict[str, Any], name: str, choices: tuple[str, ...]) -> str:
    value = str(settings.get(name) or choices[0]).strip().lower()
    if value not in choices:
        raise _make_setting_error(name, value, "one of " + ", ".join(filter(None, choices)))
    return value


def _parse_vote(value: object, thresholds: dict[str, Share]) -> Share | None:
    text = str(value).strip().lower()
    if text in ("", "false", "no", "none"):
        return None
    threshold_name = "ordinary" if text in ("true", "yes") else text
    return thresholds.get(threshold_name) or _parse_share(text, "vote")


def _parse_share(value: object, name: str, min_count: int = 1) -> Share:
    text = str(value).strip().lower()
    text = {"majority": "more than 1/2", "unanimous": "1/1", "all": "1/1"}.get(text, text)
    if match := re.fullmatch(r"(more than|over|>)? *([0-9]{1,3}) *(?:/ *([0-9]{1,3})|%)", text):
        share = Share(int(match[2]), int(match[3] or 100), bool(match[1]), min_count)
        if 0 < share.part <= share.of - share.over:
            return share
    raise _make_setting_error(name, value, "a share of the seats, such as `2/3` or `more than 1/2`")


def _translate_patterns(paths: list[str], setting: str = "paths") -> str:
    """Translate gitignore patterns to one regular expression, so matching needs no library."""
    parts = []
    for path in paths:
        try:
            regex, includes = GitIgnoreBasicPattern.pattern_to_regex(path.removeprefix("./"))
            re.compile(regex or "")
        except ValueError, re.error:
            includes = None
        if not includes or "\\" in path:
            raise _make_setting_error(
                setting, path, "a pattern such as `docs/` or `*.sql`, with no `!` or `\\`"
            )
        parts.append(f"(?:{regex!s})")
    return "|".join(parts)
