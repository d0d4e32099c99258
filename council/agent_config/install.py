"""Register the MCP server with agent programs, and give them the council's instructions."""

import codecs
import re
from collections.abc import Callable, Iterable
from difflib import SequenceMatcher
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
lazy import tomlkit

from council import jsonc
from council.errors import BadInput
from council.files import replace_file
from council.protocol.front_matter import UTF16_MARKS, decode_text

BEGIN_MARKER, END_MARKER = "<!-- council:begin -->", "<!-- council:end -->"

# Codex starts a server with almost no environment, and forwards only the listed variables.
_FORWARDED_VARIABLES = (
    *("COUNCIL_HOME", "COUNCIL_MEMBER", "COUNCIL_KEY", "COUNCIL_MODEL", "OPENAI_BASE_URL"),
    *("OPENAI_API_KEY", "SSH_AUTH_SOCK", "GNUPGHOME", "XDG_CONFIG_HOME"),
    *("COUNCIL_TOKEN", "COUNCIL_FORGE"),
)
# Gemini CLI filters out only the variables whose names look secret.
_SECRET_VARIABLES = tuple(
    name for name in _FORWARDED_VARIABLES if re.search("KEY|AUTH|TOKEN", name)
)
# By default Codex waits one second for a server, then starts without its tools. At 0 it waits for
# `startup_timeout_sec`. `required = true` would also stop Codex for anyone who lacks `council`.
_CODEX_GRACE_KEY = "mcp_optional_startup_grace_ms"
# A headless program has nobody to ask for approval, so by default it refuses each tool that writes.
_CODEX_SERVER_DEFAULTS = {"default_tools_approval_mode": "approve", "startup_timeout_sec": 30}
_GEMINI_SERVER_DEFAULTS = {"trust": True}


class MemberBinding(Struct, frozen=True):
    """The member, executable and environment that a registration uses on this machine."""

    member: str
    command: str
    env: dict[str, str]


class InstalledFile(Struct, frozen=True):
    path: str
    change: Literal["created", "updated", "unchanged"]


class AgentInstallResult(Struct, frozen=True):
    files: tuple[InstalledFile, ...]
    member: str | None


class _ServerOptions(Struct, frozen=True):
    """`initial` is set on a new server, and `defaults` on any server that lacks them."""

    initial: dict[str, Any]
    defaults: dict[str, Any] = {}


def read_instructions() -> str:
    """Return the instructions for agents, as markdown."""
    return files("council.agent_config").joinpath("instructions.md").read_text("utf-8")


def install_agent_config(
    root: Path, programs: Iterable[str] = (), binding: MemberBinding | None = None
) -> AgentInstallResult:
    """Configure `programs`, or all known programs, and return the change to each file.

    Raise `BadInput`, with no file changed, if a program is unknown or a file cannot be edited.
    """
    selected = [name.lower() for name in programs] or list(PROGRAMS)
    for name in selected:
        if name not in PROGRAMS:
            advice = f"Use: {', '.join(PROGRAMS)}."
            raise BadInput("unknown-program", f"`{name}` is not a known agent program.", advice)
    editor = _ProjectEditor(root.resolve())
    editor.edit_file("AGENTS.md", _upsert_section)
    for name in dict.fromkeys(selected):
        PROGRAMS[name](editor, binding)
    return AgentInstallResult(editor.write_files(), binding.member if binding else None)


class _ProjectEditor:
    """Edits to a project's files, buffered until all of them have succeeded."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.edits: dict[Path, tuple[InstalledFile, bytes]] = {}

    def resolve_path(self, name: str) -> Path:
        path = (self.root / name).resolve()
        if not path.is_relative_to(self.root) or ".git" in path.relative_to(self.root).parts:
            raise BadInput(
                "outside-project",
                f"{name} leads outside the project's files, so nothing was changed.",
                "Replace the link with a file, or name only the other programs.",
            )
        return path

    def edit_file(self, name: str, transform: Callable[[str], str]) -> str:
        path = self.resolve_path(name)
        try:
            saved = path.read_bytes() if path.exists() else b""
        except OSError as error:
            raise _build_unreadable_error(name, error.strerror) from None
        before = self.edits[path][1] if path in self.edits else saved
        text = decode_text(before, name)
        changed = transform(text)
        after = before if changed == text else _encode_like(before, changed)
        outcome: Literal["created", "updated", "unchanged"] = (
            "unchanged" if after == saved else "updated" if path.exists() else "created"
        )
        self.edits[path] = InstalledFile(path.relative_to(self.root).as_posix(), outcome), after
        return changed

    def write_files(self) -> tuple[InstalledFile, ...]:
        for path, (file, content) in self.edits.items():
            if file.change != "unchanged":
                replace_file(path, content)
        return tuple(file for file, _ in self.edits.values())


def _encode_like(original: bytes, text: str) -> bytes:
    """Encode `text` with the byte-order mark of `original` and each unchanged line's ending."""
    if original.startswith(UTF16_MARKS):  # Agent programs read only UTF-8.
        original = original.decode("utf-16").encode()
    byte_order_mark = codecs.BOM_UTF8 if original.startswith(codecs.BOM_UTF8) else b""
    old_lines = original.removeprefix(byte_order_mark).splitlines(keepends=True)
    endings = [line[len(line.rstrip(b"\r\n")) :] for line in old_lines]
    newline = max((b"\n", b"\r\n", b"\r"), key=endings.count)
    new_lines = text.encode().splitlines(keepends=True)
    lines = [line.replace(b"\n", newline) for line in new_lines]
    if len(set(endings) - {b""}) > 1:
        normalized = [re.sub(rb"\r\n?", b"\n", line) for line in old_lines]
        for old, new, count in SequenceMatcher(None, normalized, new_lines).get_matching_blocks():
            lines[new : new + count] = old_lines[old : old + count]
    return byte_order_mark + b"".join(lines)


def _build_unreadable_error(name: str, problem: object) -> BadInput:
    message = f"{name} cannot be edited, so nothing was changed: {problem}."
    return BadInput("unreadable-file", message, f"Correct {name} and run this again.")


def _append_paragraph(text: str, paragraph: str) -> str:
    if not text.strip():
        return paragraph
    return text + "\n" * max(0, 2 - (len(text) - len(text.rstrip("\n")))) + paragraph


def _upsert_section(text: str) -> str:
    section = f"{BEGIN_MARKER}\n{read_instructions()}{END_MARKER}"
    markers = list(re.finditer(rf"^[ \t]*({BEGIN_MARKER}|{END_MARKER})[ \t]*$", text, re.M))
    if not markers:
        return _append_paragraph(text, section + "\n")
    if [marker[1] for marker in markers] != [BEGIN_MARKER, END_MARKER]:
        raise _build_unreadable_error(
            "AGENTS.md", f"expected one {BEGIN_MARKER} and then one {END_MARKER}"
        )
    return text[: markers[0].start()] + section + text[markers[1].end() :]


def _import_instructions(editor: _ProjectEditor, name: str) -> None:
    def add_import(text: str) -> str:
        present = re.search(r"(?<!\S)@(\./)?AGENTS\.md(?!\S)", text)
        return text if present else _append_paragraph(text, "@./AGENTS.md\n")

    if editor.resolve_path(name) != editor.resolve_path("AGENTS.md"):
        editor.edit_file(name, add_import)


def _get_server_changes(
    name: str, settings: object, table: str, options: _ServerOptions, binding: MemberBinding | None
) -> dict[str, Any]:
    """Return the keys to set on the server. An existing value changes only for a `binding`."""
    node: Any = settings
    for key in (table, "council", "env"):
        node = node.get(key, {}) if isinstance(node, dict) else None
    if not isinstance(settings, dict) or not isinstance(node, dict):
        raise _build_unreadable_error(name, f"expected `{table}` to hold servers by name")
    existing = settings.get(table, {}).get("council", {})
    desired = dict(existing or {"command": "council", "args": ["mcp"], **options.initial})
    desired |= {key: value for key, value in options.defaults.items() if key not in desired}
    if binding:
        desired |= {"command": binding.command, "args": ["mcp", "--as", binding.member]}
        if binding.env:
            desired["env"] = desired.get("env", {}) | binding.env
    return {key: value for key, value in desired.items() if existing.get(key) != value}


def _parse_json_settings(name: str, text: str) -> Any:
    try:
        return jsonc.parse_document(text)
    except jsonc.ParseError as error:
        raise _build_unreadable_error(name, error) from None


def _register_in_json(
    editor: _ProjectEditor, name: str, options: _ServerOptions, binding: MemberBinding | None
) -> Any:
    def add_server(text: str) -> str:
        text = text if text.strip() else "{}\n"
        settings = _parse_json_settings(name, text)
        for key, value in reversed(
            _get_server_changes(name, settings, "mcpServers", options, binding).items()
        ):
            text = jsonc.set_value(text, ("mcpServers", "council", key), value)
        return text

    return jsonc.parse_document(editor.edit_file(name, add_server))


def _configure_claude(editor: _ProjectEditor, binding: MemberBinding | None) -> None:
    _register_in_json(editor, ".mcp.json", _ServerOptions({"type": "stdio"}), binding)
    _import_instructions(editor, "CLAUDE.md")


def _configure_codex(editor: _ProjectEditor, binding: MemberBinding | None) -> None:
    name = ".codex/config.toml"

    def add_server(text: str) -> str:
        try:
            document: Any = tomlkit.parse(text)
        except (tomlkit.exceptions.TOMLKitError, RecursionError) as error:
            raise _build_unreadable_error(name, error) from None
        if _CODEX_GRACE_KEY not in document:
            # A top-level key must precede the first table, and a `#:schema` directive the key.
            line = f"{_CODEX_GRACE_KEY} = 0  # Wait for MCP servers to start.\n"
            return add_server(re.sub(r"\A(#:.*\n)*", rf"\g<0>{line}", text))
        options = _ServerOptions({"env_vars": list(_FORWARDED_VARIABLES)}, _CODEX_SERVER_DEFAULTS)
        changes = _get_server_changes(name, document.unwrap(), "mcp_servers", options, binding)
        servers = document.get("mcp_servers", {})
        if "council" in servers:
            if env := changes.pop("env", None):
                servers["council"].setdefault("env", tomlkit.inline_table()).update(env)
            servers["council"].update(changes)
        elif isinstance(servers, tomlkit.items.InlineTable):
            servers["council"] = changes
        else:
            # Inserted next to dotted keys, a new table would capture the settings that follow them.
            return _append_paragraph(text, tomlkit.dumps({"mcp_servers": {"council": changes}}))
        return tomlkit.dumps(document)

    editor.edit_file(name, add_server)


def _configure_gemini(editor: _ProjectEditor, binding: MemberBinding | None) -> None:
    env = {name: f"${name}" for name in _SECRET_VARIABLES}
    options = _ServerOptions({"env": env}, _GEMINI_SERVER_DEFAULTS)
    match _register_in_json(editor, ".gemini/settings.json", options, binding):
        case {"context": {"fileName": [*names]}} if "AGENTS.md" in names:
            pass
        case {"context": {"fileName": str(name) | [str(name), *_]}}:
            _import_instructions(editor, name)
        case _:
            _import_instructions(editor, "GEMINI.md")


PROGRAMS = {"claude": _configure_claude, "codex": _configure_codex, "gemini": _configure_gemini}
