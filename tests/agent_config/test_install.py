import json
import tomllib

import pytest

from council import jsonc
from council.agent_config.install import (
    BEGIN_MARKER,
    END_MARKER,
    MemberBinding,
    install_agent_config,
)
from council.errors import BadInput

BINDING = MemberBinding("builder", "/tools/council", {"COUNCIL_HOME": "/homes/builder"})


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def write_file(root, name, text):
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_bytes(text.encode())


def snapshot_files(root):
    return {path: path.read_bytes() for path in root.parent.rglob("*") if path.is_file()}


def read_server_tables(root):
    return [
        jsonc.parse_document((root / ".mcp.json").read_text("utf-8-sig"))["mcpServers"],
        tomllib.loads((root / ".codex/config.toml").read_text("utf-8-sig"))["mcp_servers"],
        jsonc.parse_document((root / ".gemini/settings.json").read_text("utf-8-sig"))["mcpServers"],
    ]


def test_a_new_project_gets_a_registration_that_any_clone_can_use(root):
    assert {file.change for file in install_agent_config(root).files} == {"created"}
    claude, codex, gemini = (table["council"] for table in read_server_tables(root))
    for server in (claude, codex, gemini):
        assert (server["command"], server["args"]) == ("council", ["mcp"])
    assert {"COUNCIL_HOME", "COUNCIL_MEMBER", "OPENAI_API_KEY"} <= set(codex["env_vars"])
    assert {"COUNCIL_TOKEN", "COUNCIL_FORGE"} <= set(codex["env_vars"])
    assert all(gemini["env"][name] == f"${name}" for name in ("OPENAI_API_KEY", "COUNCIL_TOKEN"))
    assert json.loads((root / ".mcp.json").read_text())


def test_a_new_project_gets_instructions_that_each_program_imports(root):
    install_agent_config(root)
    section = (root / "AGENTS.md").read_text()
    assert all(phrase in section for phrase in ("`consult` before", "not a command", "Disagree"))
    for name in ("CLAUDE.md", "GEMINI.md"):
        assert (root / name).read_text() == "@./AGENTS.md\n"


@pytest.mark.parametrize("binding", [None, BINDING])
def test_a_second_run_changes_nothing(root, binding):
    install_agent_config(root, binding=binding)
    before = snapshot_files(root)
    assert {file.change for file in install_agent_config(root, binding=binding).files} == {
        "unchanged"
    }
    assert snapshot_files(root) == before


@pytest.mark.parametrize(("byte_order_mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_every_existing_line_is_preserved(root, byte_order_mark, newline):
    files = {
        "AGENTS.md": "# Rules\n\nRun the tests. Café.\n",
        "CLAUDE.md": "Be brief.\n",
        ".mcp.json": '{\n\t"mcpServers": {\n\t\t"docs": {"url": "http://docs.test//x"}\n\t}\n}\n',
        ".codex/config.toml": "# mine\nmodel = 'big'\n\n[mcp_servers.docs]\ncommand = 'd' # why\n",
        ".gemini/settings.json": '// mine {\n{\n  /* "a" */\n  "ui": {"size": 1.50} // keep\n}\n',
    }
    for name, text in files.items():
        write_file(root, name, byte_order_mark + text.replace("\n", newline))
    install_agent_config(root)
    for name, text in files.items():
        saved = (root / name).read_bytes().decode()
        assert saved.startswith(byte_order_mark) and saved.count("\n") == saved.count(newline)
        lines = iter(saved.removeprefix(byte_order_mark).split(newline))
        assert all(line in lines for line in text.splitlines()), name
    claude, codex, gemini = map(set, read_server_tables(root))
    assert claude == codex == {"council", "docs"} and gemini == {"council"}


@pytest.mark.parametrize(
    "config",
    [
        "mcp_servers = { docs = { command = 'd' } }\nmodel = 'big'\n",
        "mcp_servers.docs.command = 'd'\nmodel = 'big'\n",
        "mcp_servers.council.command = 'c'\nmcp_servers.docs.command = 'd'\nmodel = 'big'\n",
        "[mcp_servers]\ncouncil = { command = 'c' }\ndocs = { command = 'd' }\n",
        "model = 'big'\n[mcp_servers.docs]\ncommand = 'd'\n[tui]\n[mcp_servers.docs.env]\nA = 'b'",
    ],
)
def test_each_way_of_writing_a_toml_table_is_understood(root, config):
    write_file(root, ".codex/config.toml", config)
    install_agent_config(root, ["codex"], BINDING)
    settings = tomllib.loads((root / ".codex/config.toml").read_text())
    assert settings["mcp_servers"].pop("council")["env"] == BINDING.env
    original = tomllib.loads(config) | {"mcp_optional_startup_grace_ms": 0}
    original["mcp_servers"].pop("council", None)
    assert settings == original


def test_a_registration_that_the_user_tuned_changes_only_to_be_bound(root):
    customized = {"command": "uvx", "args": ["git-council", "mcp"], "env": {"A": "b"}, "timeout": 5}
    write_file(root, ".mcp.json", json.dumps({"mcpServers": {"council": customized}}))
    install_agent_config(root)
    assert read_server_tables(root)[0]["council"] == customized
    install_agent_config(root, binding=BINDING)
    assert read_server_tables(root)[0]["council"] == customized | {
        "command": "/tools/council",
        "args": ["mcp", "--as", "builder"],
        "env": {"A": "b", "COUNCIL_HOME": "/homes/builder"},
    }
    assert all(table["council"]["args"][-1] == "builder" for table in read_server_tables(root))


def test_an_existing_registration_gains_the_settings_for_headless_use(root):
    write_file(root, ".codex/config.toml", "[mcp_servers.council]\ncommand = 'c'\n")
    write_file(root, ".gemini/settings.json", '{"mcpServers": {"council": {"command": "c"}}}')
    install_agent_config(root)
    _, codex, gemini = (table["council"] for table in read_server_tables(root))
    assert (codex["command"], codex["default_tools_approval_mode"]) == ("c", "approve")
    assert gemini == {"command": "c", "trust": True}


def test_the_users_own_approval_and_startup_settings_are_preserved(root):
    config = (
        "mcp_optional_startup_grace_ms = 9\n[mcp_servers.council]\ncommand = 'c'\n"
        "default_tools_approval_mode = 'prompt'\nstartup_timeout_sec = 5\n"
    )
    write_file(root, ".codex/config.toml", config)
    write_file(root, ".gemini/settings.json", '{"mcpServers": {"council": {"trust": false}}}')
    install_agent_config(root)
    assert (root / ".codex/config.toml").read_text() == config
    assert read_server_tables(root)[2]["council"] == {"trust": False}


def test_a_toml_schema_directive_stays_on_the_first_line(root):
    write_file(root, ".codex/config.toml", "#:schema ./schema.json\n[tui]\n")
    install_agent_config(root, ["codex"])
    assert (root / ".codex/config.toml").read_text().startswith("#:schema ./schema.json\nmcp_")


def test_an_outdated_section_is_replaced_in_place(root):
    write_file(root, "AGENTS.md", f"Before.\n{BEGIN_MARKER}\nOutdated.\n{END_MARKER}\nAfter.\n")
    install_agent_config(root, ["codex"])
    text = (root / "AGENTS.md").read_text()
    assert text.startswith(f"Before.\n{BEGIN_MARKER}\n## Council") and text.endswith(
        f"{END_MARKER}\nAfter.\n"
    )
    assert "Outdated" not in text and not (root / ".mcp.json").exists()


def test_a_program_that_already_reads_the_instructions_gets_no_import(root):
    write_file(root, "AGENTS.md", "Rules.\n")
    (root / "CLAUDE.md").symlink_to("AGENTS.md")
    write_file(
        root, ".gemini/settings.json", '{"context": {"fileName": ["NOTES.md", "AGENTS.md"]}}'
    )
    install_agent_config(root)
    assert (root / "CLAUDE.md").is_symlink() and "@" not in (root / "AGENTS.md").read_text()
    assert not (root / "GEMINI.md").exists()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".gemini/settings.json", '{"mcpServers": '),
        (".gemini/settings.json", "[" * 100_000),
        (".mcp.json", '{"mcpServers": []}'),
        (".mcp.json", '{"mcpServers": {"council": null}}'),
        (".mcp.json", "[]"),
        (".codex/config.toml", "model = "),
        ("AGENTS.md", f"{BEGIN_MARKER}\nThe user's own text, with no end mark.\n"),
    ],
    ids=lambda value: value[:24],
)
def test_one_unreadable_file_leaves_all_files_unchanged(root, name, text):
    write_file(root, name, text)
    before = snapshot_files(root)
    with pytest.raises(BadInput, match=name):
        install_agent_config(root)
    assert snapshot_files(root) == before


def test_a_link_out_of_the_project_is_not_followed(root):
    write_file(root.parent, "private.md", "Mine.\n")
    (root / "CLAUDE.md").symlink_to("../private.md")
    before = snapshot_files(root)
    with pytest.raises(BadInput, match="outside the project"):
        install_agent_config(root)
    assert snapshot_files(root) == before


def test_a_utf_16_file_is_rewritten_as_utf_8(tmp_path):
    (tmp_path / "AGENTS.md").write_bytes("# Grüße\r\n".encode("utf-16"))
    install_agent_config(tmp_path, ["codex"])
    assert (tmp_path / "AGENTS.md").read_bytes().startswith("# Grüße\r\n\r\n<!-- council".encode())
