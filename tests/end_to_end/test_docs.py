"""The manual says what the program does."""

import os
import re
import shlex
import subprocess
import sys
from functools import cache
from pathlib import Path
from textwrap import dedent

import click
import pytest

from council.cli import main, reference
from council.cli.registry import COMMANDS
from council.llm import settings
from council.notifications.settings import load_notice_settings
from council.protocol import charter
from stubs.advisor_answers import build_answer_step
from stubs.requirements import find_newest_git
from tests.support import gitea_server
from tests.support.hosted_scenario import INSTALL_SOURCE

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
GENERATED_PAGES = ("commands.md", "entry-kinds.md", "json.md", "mcp.md", "python.md")
MANUAL_PAGES = [
    ROOT / "README.md",
    *(page for page in sorted(DOCS.glob("*.md")) if page.name not in GENERATED_PAGES),
]
PAGES = [*MANUAL_PAGES, *(DOCS / name for name in GENERATED_PAGES)]
PAGES += [ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]
FENCED_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
EXCLUDED_BLOCK = re.compile(r"<!-- Not run: [^\n]+ -->\n" + FENCED_BLOCK.pattern, re.M | re.S)
EXPECTED_EXIT = re.compile(r"^(.*\S) +# exit (\d)$", re.M)
NEW_CLONE_COMMANDS = ("council init", "council distill", "council disagree", "council merge")
NEW_CLONE_SCRIPT = """
branch=$(git branch --show-current) && clone=$(mktemp -d "$TMPDIR/clone-XXXXXX")
git -C ../shop.git config uploadpack.allowFilter true
git -C ../shop.git rev-parse -q --verify main || git push -q origin main
git clone -q {options} --branch "$branch" "file://$TMPDIR/shop.git" "$clone" && cd "$clone"
git config user.name Owner && git config user.email owner@example.invalid
"""
# At a terminal, an overseer's key comes from ssh-agent. With none, it must be given as `--key`.
PROJECT_SCRIPT = """
council() {
    case "$*" in
        *"--as owner"*) command council "$@" --key ../owner.key ;;
        *) command council "$@" ;;
    esac
}
git config --global user.name Owner && git config --global user.email owner@example.invalid
git init -q --bare -b main shop.git && git init -q -b main shop && cd shop
git remote add origin "${REMOTE_URL:-../shop.git}"
git commit -q --allow-empty -m Start && git push -q origin main
ssh-keygen -q -t ed25519 -N "" -f ../owner.key
"""
COUNCIL_SCRIPT = f"""{PROJECT_SCRIPT}
council init --overseer owner=../owner.key --seat builder --seat reviewer
git push -q origin council main
"""
# What each page assumes besides a council, by file name.
PAGE_SETUP_SCRIPTS = {
    "adopting.md": f"SOURCE={INSTALL_SOURCE} COUNCIL_CLONE={shlex.quote(str(ROOT))}",
    "classes.md": "sed 's/^classes:/&\\n  money: {paths: [plans]}/' charter.md >../new.md",
    "votes.md": "unset COUNCIL_MODEL",
    "security.md": """
        FINGERPRINT=$(ssh-keygen -lf "$COUNCIL_HOME/keys/builder" | cut -d" " -f2)
        LAST_GOOD=$(council log --limit 1 | cut -c1-10) && OLD_ID=$LAST_GOOD
        mv "$COUNCIL_HOME/keys/builder" ../lost.key
        ssh-keygen -q -t ed25519 -N "" -f ../new.key
    """,
}
INTERNAL_VARIABLES = {"COUNCIL_COMPLETE", "COUNCIL_GIT_TOKEN"}
SELF_CONTAINED_PAGES = ["README.md", "docs/guide.md"]


def get_relative_path(path):
    return str(path.relative_to(ROOT))


def list_blocks(page, *languages):
    """Return the (language, code) of each block of `page` in `languages`, unless it is excluded."""
    text = EXCLUDED_BLOCK.sub("", (ROOT / page).read_text("utf-8"))
    blocks = FENCED_BLOCK.findall(text)
    return [(language, dedent(code)) for language, code in blocks if language in languages]


def test_the_generated_pages_are_current():
    committed = {name: (DOCS / name).read_text("utf-8") for name in GENERATED_PAGES}
    assert committed == reference.render_pages(), "Run scripts/reference."


def normalize_output(text):
    """Return `text` with ids and times masked, since they differ between runs."""
    return re.sub(r"\b[0-9a-f]{10}\b|\d{4}-\d\d-\d\d \d\d:\d\d", "*", text)


@pytest.mark.parametrize("page", SELF_CONTAINED_PAGES)
def test_the_story_runs_as_written_and_prints_what_it_shows(page, tmp_path):
    assert list_blocks(page, "text")
    run_story(page, tmp_path)


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in map(get_relative_path, MANUAL_PAGES)
        if list_blocks(page, "sh", "python")
        and page not in (*SELF_CONTAINED_PAGES, "docs/github.md")
    ],
)
def test_the_commands_of_a_page_succeed_in_a_council(page, tmp_path, models):
    models(build_answer_step())
    setup_script = COUNCIL_SCRIPT + PAGE_SETUP_SCRIPTS.get(Path(page).name, "")
    run_story(page, tmp_path, setup_script=setup_script)


def test_the_forge_page_blocks_a_pull_request_on_gitea(tmp_path, monkeypatch):
    with gitea_server.run_server() as server:
        repository = server.create_repository()
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("REMOTE_URL", repository.get_clone_url("owner"))
        monkeypatch.setenv("COUNCIL_TOKEN", server.tokens["owner"])
        setup_script = f"""{PROJECT_SCRIPT}
            mkdir ~/.ssh && cp ../owner.key ~/.ssh/id_ed25519
            git config council.forge {server.api_url}
            SOURCE={INSTALL_SOURCE} LOGIN=owner
        """
        run_story("docs/github.md", tmp_path, setup_script=setup_script)
        response = repository.send_request("owner", "GET", "/commits/drop-audit/status")
        assert response.json()["state"] == "pending"
        assert repository.request_merge("builder", 1).status_code == 405


@pytest.mark.parametrize("clone_options", ["--depth=1", "--filter=blob:none"])
def test_the_guide_runs_in_an_incomplete_clone(clone_options, tmp_path):
    run_story("docs/guide.md", tmp_path, clone_options)


def test_the_guide_runs_with_the_newest_git(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(find_newest_git())
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    run_story("docs/guide.md", tmp_path, "--depth=1 --filter=tree:0")


def run_story(page, tmp_path, clone_options="", setup_script=""):
    """Run `setup_script` and the code of `page`, and assert that they print its `text` blocks.

    With `clone_options`, the story moves to a new clone before each of `NEW_CLONE_COMMANDS`.
    """
    script, expected_outputs = ["set -eu", setup_script], []
    for language, block in list_blocks(page, "sh", "python", "text"):
        if clone_options and block.startswith(NEW_CLONE_COMMANDS):
            script.append(NEW_CLONE_SCRIPT.format(options=clone_options))
        if language == "sh" and not block.startswith("scripts/"):  # .ci/run runs those.
            script.append(
                EXPECTED_EXIT.sub(r'status=0; \1 || status=$?; test "$status" = \2', block)
            )
        elif language == "python":
            script.append(f"python - <<'END'\n{block}END")
        elif language == "text":
            expected_outputs.append(block.rstrip())
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    process = subprocess.run(
        ["bash", "-c", "\n".join(script)],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "TMPDIR": str(tmp_path)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert process.returncode == 0, process.stdout
    assert len(list(tmp_path.glob("clone-*"))) == (len(NEW_CLONE_COMMANDS) if clone_options else 0)
    for output in expected_outputs:
        assert normalize_output(output) in normalize_output(process.stdout)


def test_the_configuration_page_has_a_row_for_every_setting():
    page = (DOCS / "configuration.md").read_text("utf-8")
    names = re.findall(r"`([\w.]+)`", " ".join(re.findall(r"^\| ([^|]+) \|", page, re.M)))
    expected = {*charter.RULE_SETTINGS, *charter.CLASS_SETTINGS}
    expected |= {*settings._SETTINGS_KEYS, *settings._HARNESS_KEYS}  # noqa: SLF001
    assert expected - set(names) == set()
    for name, default in charter.DEFAULT_DURATIONS.items():
        assert f"| `{name}` | `{default}` |" in page


def test_the_configuration_page_has_every_variable_once():
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("council/**/*.py"))
    workflows = "".join(path.read_text("utf-8") for path in ROOT.glob(".github/workflows/council*"))
    names = set(re.findall(r'"(COUNCIL_[A-Z_]+)"|\b(COUNCIL_[A-Z_]+)=', source))
    expected = {name for pair in names for name in pair if name} - INTERNAL_VARIABLES
    expected |= set(re.findall(r"(?:vars|secrets)\.(\w+)", workflows))
    page = (DOCS / "configuration.md").read_text("utf-8")
    counts = {name: page.count(f"`{name}`") for name in expected - {"COUNCIL_HOME"}}
    assert counts == dict.fromkeys(counts, 1)


def test_the_example_of_classes_is_a_valid_charter():
    ((_, example),) = list_blocks("docs/configuration.md", "yaml")
    assert charter.read_charter(f"---\n{example}---\n# Charter\n").classes["release"].vote


@pytest.mark.parametrize("page", ["docs/deciding.md", "docs/github.md", "docs/seats.md"])
def test_the_example_of_settings_is_valid(page, private_home):
    ((_, example),) = list_blocks(page, "yaml")
    (private_home / "council").mkdir()
    (private_home / "council/settings.yaml").write_text(example)
    assert load_notice_settings().channels or settings.load_settings().seats


def iter_command_mentions(text):
    """Yield the arguments of each `council` that starts a line of code, or a span of it."""
    code = [
        block
        for kind, block in FENCED_BLOCK.findall(text)
        if kind in ("", "sh", "bash", "console", "yaml")
    ]
    code += [
        span.replace("\n", " ") for span in re.findall(r"`([^`]+)`", FENCED_BLOCK.sub("", text))
    ]
    start = r"(?:^ *|[$|&:*] +|\$\(|^(?:\w+=\S+ +)+)council +(?=[a-z]|-C )(.*)"
    for match in re.finditer(start, "\n".join(code).replace("\\\n", " "), re.M):
        unquoted = re.sub(r"\"[^\"]*\"|'[^']*'", "TEXT", match[1])
        yield re.split(r" (?:[#>;]|&&|\|\|? (?!--))|\)", unquoted)[0].split()


def find_usage_errors(arguments):
    """Return the unknown command or options in `arguments`. Values may be placeholders."""
    arguments = arguments[2:] if arguments[0] == "-C" else arguments
    command, ctx = main, click.Context(main)
    while isinstance(command, click.Group) and arguments and re.fullmatch("[a-z-]+", arguments[0]):
        if arguments[0].startswith("-"):
            break
        command, arguments = command.get_command(ctx, arguments[0]), arguments[1:]
    if command is None:
        return ["no such command"]
    known_flags = {
        flag
        for parameter in command.get_params(ctx)
        for flag in parameter.opts + parameter.secondary_opts
    }
    return [
        flag
        for flag in re.findall(r"--[a-z][a-z-]*", " ".join(arguments))
        if flag not in known_flags
    ]


def test_the_check_finds_a_wrong_command_or_option():
    text = '`council ratfy x`\n```sh\ncouncil key add k \\\n  --mmber "a --b"  # --c\n```\n'
    assert [find_usage_errors(arguments) for arguments in iter_command_mentions(text)] == [
        ["--mmber"],
        ["no such command"],
    ]


@pytest.mark.parametrize("page", PAGES, ids=get_relative_path)
def test_each_command_in_the_manual_exists_with_its_options(page):
    errors_by_command = {
        " ".join(arguments): find_usage_errors(arguments)
        for arguments in iter_command_mentions(page.read_text("utf-8"))
    }
    assert {line: errors for line, errors in errors_by_command.items() if errors} == {}


def test_each_command_that_the_program_advises_exists_with_its_options():
    errors_by_command = {}
    for path in [*ROOT.glob("council/**/*.py"), *ROOT.glob("council/**/*.md")]:
        text = re.sub(r"\{[^{}\n]*\}", "X", path.read_text("utf-8"))
        for line in re.findall(r"(?:`|\"(?!council \w+\"))council ([a-z][^`\"\n]*)", text):
            if errors := find_usage_errors(line.split()):
                errors_by_command[f"{get_relative_path(path)}: {line}"] = errors
    assert errors_by_command == {}


@cache
def list_anchors(page):
    """Return the anchors that GitHub gives the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", FENCED_BLOCK.sub("", page.read_text("utf-8")), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def has_target(page, link):
    """Return whether the file and the anchor of the relative `link` on `page` exist."""
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in list_anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=get_relative_path)
def test_each_relative_link_has_a_target(page):
    prose = re.sub(r"`[^`]*`", "", FENCED_BLOCK.sub("", page.read_text("utf-8")))
    links = re.findall(r"\]\((?!\w+:)([^)]+)", prose)
    assert [link for link in links if not has_target(page, link)] == []


def test_each_page_that_the_program_names_exists():
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("council/**/*.py"))
    links = set(re.findall(r"\bdocs/[\w-]+\.md(?:#[\w-]+)?", source))
    assert links
    assert [link for link in links if not has_target(ROOT / "README.md", link)] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_examples_and_they_parse(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(click.Path, "convert", lambda self, value, *_: value)
    monkeypatch.setattr("council.cli.text_input.read_text", lambda path: "text")
    root = click.Context(main, info_name="council")
    for command, ctx in reference.iter_leaf_commands(root, name):
        assert command.help
        examples = [example for example in command.examples if ctx.command_path in example]
        assert examples, f"`{ctx.command_path}` has no example."
        for example in examples:
            rest = example.replace("\\\n", " ").partition(ctx.command_path)[2]
            arguments = shlex.split(re.split(r" [>|<] |\)\"", rest)[0], comments=True)
            command.make_context(ctx.info_name, arguments, ctx.parent)
