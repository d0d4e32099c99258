"""A member's `settings.yaml`. It names programs to run, so it is never read from a repository."""

import os
import shlex
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from council.config_paths import get_council_home
from council.errors import BadInput
from council.llm.cli_harnesses import PRESETS, OllamaHarness
from council.llm.harness import Harness
from council.llm.openai_client import EndpointHarness
from council.llm.program_harness import ProgramHarness
from council.protocol.front_matter import (
    MAX_FILE_BYTES,
    decode_text,
    normalize_keys,
    read_duration,
    read_yaml,
)

OPENAI_URL = "https://api.openai.com/v1"

_SETTINGS_KEYS = ("harnesses", "seats", "default", "notify", "notify_urls", "public_url")
_HARNESS_KEYS = ("preset", "command", "url", "key_env", "model", "timeout", "context", "max_tokens")


class Settings(Struct, frozen=True):
    """The configured harnesses, by name and by seat, and the `notify` command."""

    path: Path
    harnesses: dict[str, Harness] = {}
    seats: dict[str, Harness] = {}
    default: Harness | None = None
    notify: tuple[str, ...] = ()
    notify_urls: object = None  # `notifications.settings` validates these two.
    public_url: object = None

    def get_harness(self, name: str = "", model: str = "") -> Harness:
        """Return the harness `name`, or the default, with `model` as an override if given.

        Raise `BadInput` if that harness is not configured or `model` is not a valid name.
        """
        harness = self.harnesses.get(name) if name else self.default
        if harness is None and name:
            raise BadInput(
                "unknown-harness",
                f"No harness is named `{name}`. Configured: {', '.join(self.harnesses) or 'none'}.",
                f"Add it under `harnesses:` in {self.path}.",
            )
        if harness is None:
            raise BadInput(
                "no-model",
                "No default model is configured.",
                "Set COUNCIL_MODEL, with OPENAI_API_KEY or the OPENAI_BASE_URL of any compatible "
                f"server. Or write `default: claude` (or codex, gemini, llm) in {self.path}.",
            )
        return (
            replace(harness, model=_validate_model_name(model, "The model")) if model else harness
        )

    def get_seat_harness(self, seat: str) -> Harness:
        """Return the harness of `seat`, or the default. Raise `BadInput` if there is neither."""
        if harness := self.seats.get(seat, self.default):
            return harness
        raise BadInput(
            "no-harness",
            f"{seat} has no harness to answer through.",
            f"Write `seats: {{{seat}: claude}}` (or codex, gemini, llm, or a harness of your own) "
            f"in {self.path}, or set COUNCIL_MODEL with OPENAI_API_KEY or OPENAI_BASE_URL.",
        )


def load_settings(home: Path | None = None) -> Settings:
    """Return the settings from `settings.yaml` in `home` and from COUNCIL_MODEL.

    `home` defaults to COUNCIL_HOME, and the file is optional. Raise `BadInput` if it is invalid.
    """
    path = (home or get_council_home()) / "settings.yaml"
    document = normalize_keys(_read_document(path), _SETTINGS_KEYS, str(path))
    harnesses = {
        name: _parse_harness(name, spec, path)
        for name, spec in _get_section(document, "harnesses", path).items()
    }

    def resolve_harness(name: str, spec: object) -> Harness:
        if isinstance(spec, str) and spec in harnesses:
            return harnesses[spec]
        return _parse_harness(name, spec, path)

    seat_specs = _get_section(document, "seats", path)
    seats = {seat.lower(): resolve_harness(seat, spec) for seat, spec in seat_specs.items()}
    if len(seats) < len(seat_specs):
        raise _build_setting_error(
            f"`seats` in {path}", "names a seat twice", "Remove the duplicate."
        )
    default = resolve_harness("default", document["default"]) if document.get("default") else None
    if default is None and len(harnesses) == 1:
        (default,) = harnesses.values()
    notify = (
        _parse_command(document["notify"], f"`notify` in {path}", path)
        if document.get("notify")
        else ()
    )
    default = _resolve_default_harness(harnesses, default)
    urls = document.get("notify_urls"), document.get("public_url")
    return Settings(path, harnesses, seats, default, notify, *urls)


def _read_document(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise _build_setting_error(
            str(path), f"cannot be read: {error.strerror}", "Check the file."
        ) from None
    return read_yaml(decode_text(content, str(path)), str(path))


def _resolve_default_harness(
    harnesses: dict[str, Harness], default: Harness | None
) -> Harness | None:
    model = os.environ.get("COUNCIL_MODEL", "").strip()
    url = os.environ.get("OPENAI_BASE_URL", "").strip()
    key_env = "OPENAI_API_KEY" if os.environ.get("OPENAI_API_KEY", "").strip() else ""
    if not model:
        return default
    if model in harnesses:
        return harnesses[model]
    model = _validate_model_name(model, "COUNCIL_MODEL")
    if not url and not key_env:
        return default and replace(default, model=model)
    url = _parse_url(url or OPENAI_URL, "OPENAI_BASE_URL")
    return EndpointHarness(name="default", model=model, url=url, key_env=key_env)


def _get_section(document: dict[str, Any], key: str, path: Path) -> dict[str, Any]:
    section = document.get(key) or {}
    if not isinstance(section, dict) or not all(isinstance(name, str) for name in section):
        raise _build_setting_error(
            f"`{key}` in {path}", "is not a mapping", "Write one `name: value` pair per line."
        )
    return section


def _parse_harness(name: str, spec: object, path: Path) -> Harness:
    location = f"`{name}` in {path}"
    fields = normalize_keys(
        spec if isinstance(spec, dict) else {"preset": spec}, _HARNESS_KEYS, location
    )
    options: dict[str, Any] = {"name": name}
    for key, value in fields.items():
        options[key] = _parse_field(key, value, f"`{key}` of {location}", path)
    harness_type: type[Harness] = options.pop(
        "preset", EndpointHarness if "url" in fields else ProgramHarness
    )
    if ("url" in fields) == bool(fields.keys() & {"preset", "command"}):
        raise _build_setting_error(
            location, "needs either a `url`, or a `preset` or `command`", "Give one of them."
        )
    if "key_env" in fields and harness_type is not EndpointHarness:
        raise _build_setting_error(
            location, "has `key_env` and no `url`", "Remove it: a program finds its own key."
        )
    if harness_type in (EndpointHarness, OllamaHarness) and "model" not in fields:
        raise _build_setting_error(location, "names no model", "Add `model:` to it.")
    return harness_type(**options)


def _parse_field(key: str, value: object, location: str, path: Path) -> object:
    if key == "command":
        return _parse_command(value, location, path)
    if not isinstance(value, str) or not value:
        raise _build_setting_error(location, "needs a single value", "Give it one, or remove it.")
    match key:
        case "preset" if value.lower() in PRESETS:
            return PRESETS[value.lower()]
        case "preset":
            advice = f"Use one of {', '.join(PRESETS)}, or a name under `harnesses:`."
            raise _build_setting_error(location, f"is `{value}`, which is no known harness", advice)
        case "url":
            return _parse_url(value, location)
        case "model":
            return _validate_model_name(value, location)
        case "timeout" if seconds := read_duration(value, location).total_seconds():
            return seconds
        case "key_env" if value.isidentifier() and value.isupper():
            return value
        case "key_env":
            advice = "Name the variable that holds the key, such as OPENAI_API_KEY."
            raise _build_setting_error(
                location, "is not the name of an environment variable", advice
            )
        case "context" | "max_tokens" if value.isdecimal() and len(value) < 10 and int(value):
            return int(value)
    raise _build_setting_error(location, f"is `{value}`", "Write a whole number above zero.")


def _parse_command(value: object, location: str, path: Path) -> tuple[str, ...]:
    try:
        argv = shlex.split(value) if isinstance(value, str) else value
    except ValueError:
        argv = None
    if not (
        argv and isinstance(argv, list) and all(isinstance(argument, str) for argument in argv)
    ):
        raise _build_setting_error(
            location, "is not a command", "Write a program and its arguments, with balanced quotes."
        )
    if isinstance(value, str) and {"|", "&&", "||", ">", ">>", "<", ";"} & set(argv):
        raise _build_setting_error(
            location, "needs a shell, and runs without one", "Write it as: sh -c '…'"
        )
    # Programs run in an empty directory, so `./x` is relative to the settings file.
    base_directories = {"~/": Path.home(), "./": path.parent}
    return tuple(
        str(base_directories[argument[:2]] / argument[2:])
        if argument[:2] in base_directories
        else argument
        for argument in argv
    )


def _parse_url(value: str, location: str) -> str:
    try:
        parts = urlsplit(value)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return value.rstrip("/").removesuffix("/chat/completions")
    except ValueError:
        pass
    raise _build_setting_error(
        location, "is not an HTTP URL", "Write it like http://127.0.0.1:8080/v1."
    )


def _validate_model_name(value: str, location: str) -> str:
    # A panel in the repository may name a model, and the name becomes a program's argument.
    if value.startswith("-") or not value.isprintable() or len(value) > 200:
        raise _build_setting_error(
            location, "is not a model's name", "Write it as the provider lists it."
        )
    return value


def _build_setting_error(location: str, problem: str, advice: str) -> BadInput:
    return BadInput("bad-setting", f"{location} {problem}.", advice)
