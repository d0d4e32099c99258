"""Panel files: one `##` section for each role, and settings in the front matter."""

import re
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from council.config_paths import get_council_home
from council.errors import BadInput
from council.protocol.front_matter import decode_text, normalize_keys, read_document, read_duration

BUILTIN_PANEL_DIRECTORY = Path(__file__).with_name("panels")
PROJECT_PANEL_DIRECTORY = ".council/panels"
MAX_ADVISORS = 8
MAX_ROUNDS = 5
MAX_TOKENS = 1_000_000
MAX_SECONDS = 3600

_SETTINGS_KEYS = ("rounds", "first_round", "max_tokens", "max_time", "harness", "model", "roles")
_HEADING = re.compile(r" {0,3}##[ \t]+(.*)")
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")
_ROLE_NAME = re.compile(r"\w[\w '&/-]{0,39}")
# A model name can reach a harness's command line, where it must not parse as an option.
_REFERENCE = re.compile(r"\w[\w.:/@+-]{0,199}")


class Role(Struct, frozen=True):
    name: str
    prompt: str = ""
    harness: str | None = None
    model: str | None = None


class Panel(Struct, frozen=True):
    name: str
    advisors: tuple[Role, ...]
    baseline: Role
    synthesizer: Role
    rounds: int
    blind: bool
    max_tokens: int
    max_seconds: int


def find_panel(panel: str | Path, root: Path | None = None) -> Panel:
    """Return the panel at a path, or the one of that name.

    A name is looked up in the user's panels, then the project's, then the built-in ones. Raise
    `BadInput` if the panel is unknown or invalid.
    """
    if isinstance(panel, Path):
        return _load_panel(panel)
    project_directories = [root / PROJECT_PANEL_DIRECTORY] if root else []
    paths_by_name = {
        path.stem.lower(): path
        for directory in (
            BUILTIN_PANEL_DIRECTORY,
            *project_directories,
            get_council_home() / "panels",
        )
        for path in directory.glob("*.[mM][dD]")
    }
    if panel.lower() not in paths_by_name:
        advice = f"Use one of: {', '.join(sorted(paths_by_name))}."
        raise BadInput("unknown-panel", f"There is no panel named `{panel}`.", advice)
    path = paths_by_name[panel.lower()]
    if (
        root
        and path.parent in project_directories
        and path.resolve().parent != root.resolve() / PROJECT_PANEL_DIRECTORY
    ):
        # Otherwise a repository could have any file of the user's, such as .env, sent to a model.
        problem = f"is a link that leaves the project's {PROJECT_PANEL_DIRECTORY}"
        raise _build_panel_error(path.name, problem, "Replace it with a file.")
    return _load_panel(path)


def _load_panel(path: Path) -> Panel:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise _build_panel_error(
            str(path), f"cannot be read: {error.strerror}", "Check the path."
        ) from None
    return parse_panel(decode_text(content, path.name), path.name)


def parse_panel(text: str, file_name: str) -> Panel:
    """Return the panel that `text` defines. Raise `BadInput` if it is invalid."""
    metadata, body = read_document(text, file_name)
    metadata = _validate_settings(metadata, _SETTINGS_KEYS, file_name)
    roles = _resolve_roles(_parse_sections(body, file_name), metadata, file_name)
    baseline, synthesizer = roles.pop("baseline"), roles.pop("synthesizer")
    if not 2 <= len(roles) <= MAX_ADVISORS:
        advice = f"Give it 2 to {MAX_ADVISORS}, each a `## Name` heading with its prompt below."
        raise _build_panel_error(file_name, f"has {len(roles)} advisor(s)", advice)
    order = re.sub("[ _]", "-", str(metadata.get("first_round", "in-turn")).lower())
    if order not in ("in-turn", "blind"):
        raise _build_panel_error(
            file_name, f"sets `first_round` to `{order}`", "Use `in-turn` or `blind`."
        )
    return Panel(
        name=re.sub(r"[^\w.-]+", "-", Path(file_name).stem.lower()),
        advisors=tuple(roles.values()),
        baseline=baseline,
        synthesizer=synthesizer,
        rounds=_parse_count(metadata, "rounds", 2, MAX_ROUNDS, file_name),
        blind=order == "blind",
        max_tokens=_parse_count(metadata, "max_tokens", 100_000, MAX_TOKENS, file_name),
        max_seconds=_parse_max_time(metadata.get("max_time", "10m"), file_name),
    )


def apply_overrides(
    panel: Panel, blind: bool, max_time: str | None, max_tokens: int | None
) -> Panel:
    """Return `panel` with the options of one consult. Raise `BadInput` if one is out of range."""
    tokens = {} if max_tokens is None else {"max_tokens": max_tokens}
    return replace(
        panel,
        blind=panel.blind or blind,
        max_tokens=_parse_count(tokens, "max_tokens", panel.max_tokens, MAX_TOKENS, panel.name),
        max_seconds=panel.max_seconds
        if max_time is None
        else _parse_max_time(max_time, panel.name),
    )


def _parse_max_time(duration: object, file_name: str) -> int:
    seconds = read_duration(duration, f"`max_time` of the panel {file_name}").total_seconds()
    if not 1 <= seconds <= MAX_SECONDS:
        raise _build_panel_error(
            file_name, "has a `max_time` that is out of range", "Use 1s to 1h."
        )
    return int(seconds)


def _build_panel_error(file_name: str, problem: str, advice: str) -> BadInput:
    return BadInput("bad-panel", f"The panel {file_name} {problem}.", advice)


def _validate_settings(metadata: object, known: tuple[str, ...], file_name: str) -> dict[str, Any]:
    if not isinstance(metadata, dict):
        advice = "Under the role's name, write `harness: NAME` or `model: NAME`."
        raise _build_panel_error(
            file_name, "has a role whose settings are not `name: value` lines", advice
        )
    for key in metadata:
        if re.search("command|endpoint|url|key|env|preset", str(key).lower()):
            advice = "Set up a harness in your own settings, and name it here with `harness`."
            raise _build_panel_error(
                file_name, f"sets `{key}`, but a panel may only name a harness", advice
            )
    settings = normalize_keys(metadata, known, file_name)
    for key in ("harness", "model"):
        value = settings.get(key)
        if value and not (isinstance(value, str) and _REFERENCE.fullmatch(value)):
            advice = "A panel names a harness or a model, and never a command or an endpoint."
            raise _build_panel_error(file_name, f"has a `{key}` that is not a name", advice)
    return settings


def _parse_count(
    metadata: dict[str, Any], key: str, default: int, maximum: int, file_name: str
) -> int:
    text = str(metadata.get(key, default))
    digits = re.sub(r"(?<=\d)[,_](?=\d{3}(?!\d))", "", text)
    if not re.fullmatch(r"[0-9]{1,9}", digits) or not 1 <= int(digits) <= maximum:
        raise _build_panel_error(
            file_name, f"sets `{key}` to `{text}`", f"Use a whole number from 1 to {maximum:,}."
        )
    return int(digits)


def _parse_sections(body: str, file_name: str) -> dict[str, Role]:
    """Return the roles by lower-case name. Text before the first heading is ignored."""
    sections: list[tuple[str, list[str]]] = []
    open_fence = ""
    for line in body.split("\n"):
        if (fence_match := _FENCE.match(line)) and fence_match[1].startswith(open_fence):
            open_fence = "" if open_fence else fence_match[1]
        if not open_fence and (heading := _HEADING.fullmatch(line)):
            sections.append((" ".join(heading[1].strip("#*_: \t").split()), []))
        elif sections:
            sections[-1][1].append(line.rstrip())
    roles: dict[str, Role] = {}
    for name, lines in sections:
        prompt = "\n".join(lines).strip()
        if not _ROLE_NAME.fullmatch(name):
            advice = "Use a role name of at most 40 letters, digits and spaces."
            raise _build_panel_error(file_name, f"has a role named `{name[:60]}`", advice)
        if name.lower() in roles:
            raise _build_panel_error(file_name, f"has two roles named {name}", "Rename one.")
        if not prompt:
            raise _build_panel_error(
                file_name, f"gives {name} no prompt", "Write the role's prompt under its heading."
            )
        roles[name.lower()] = Role(name, prompt)
    return roles


def _resolve_roles(
    sections: dict[str, Role], metadata: dict[str, Any], file_name: str
) -> dict[str, Role]:
    roles = {"baseline": Role("Baseline"), "synthesizer": Role("Synthesizer")} | sections
    role_specs = metadata.get("roles") or {}
    if not isinstance(role_specs, dict):
        raise _build_panel_error(
            file_name, "has `roles` that are not listed by name", "Write `Name:` for each."
        )
    overrides = {}
    for name, settings in role_specs.items():
        if str(name).lower() not in roles:
            raise _build_panel_error(
                file_name, f"has settings for {name}, but no such role", f"Add `## {name}`."
            )
        overrides[str(name).lower()] = _validate_settings(
            settings or {}, ("harness", "model"), file_name
        )
    for key, role in roles.items():
        settings = overrides.get(key, {})
        # The panel's `model` applies only to the panel's `harness`, not to a role's override.
        if not settings.get("harness"):
            settings = metadata | {name: value for name, value in settings.items() if value}
        harness, model = settings.get("harness") or None, settings.get("model") or None
        roles[key] = Role(role.name, role.prompt, harness, model)
    return roles
