"""Which paths, words and phrases match a class (P4, P5)."""

import itertools
import re

import pytest
from pathspec import GitIgnoreSpec

from council.errors import BadInput
from council.protocol.builtin_classes import BUILTIN_CLASSES
from council.protocol.charter import read_charter
from council.protocol.charter_input import check_charter
from council.protocol.classes import match_classes
from council.services.scaffold import get_template_path


def build_charter(settings):
    return f"---\nclasses: {{{settings}}}\n---\nProse.\n"


def list_matches(text="", path="src/app.py", settings="", format_version=2):
    charter = read_charter(build_charter(settings))
    matched = match_classes(charter, text, [path] if path else [], format_version=format_version)
    return [proposal_class.name for proposal_class in matched[1:]]


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("Remove the customers table", "destructive"),
        ("Dropped the users table", "destructive"),
        ("Drop the audit_log table tonight", "destructive"),
        ("This deletes all customer data.", "destructive"),
        ("Force-push main", "destructive"),
        ("Paying the vendor 5000 USD", "money"),
        ("Spent $300 on ads", "money"),
        ("Bought a domain", "money"),
        ("Raise the prices", "money"),
        ("Announcing v2", "public"),
        ("Publish a blog post", "public"),
        ("Rotate the API key", "secrets"),
    ],
)
def test_p5_act_with_its_object_matches(title, expected):
    assert list_matches(title) == [expected]


@pytest.mark.parametrize(
    "title",
    [
        "Add drop-down menu",
        "Drop support for Python 3.7",
        "Simplify password reset tests",
        "Drop an unused import",
        "Remove the table of contents",
        "Remove the users table component",
        "Remove USERS_OPEN_REGISTRATION",
        "This does not delete any data",
        "Remove a flag. Data stays.",
        "Fix the purchase button",
        "Add a defer statement",
    ],
)
def test_p5_word_without_an_act_does_not_match_a_change(title):
    assert list_matches(title) == []


def test_p5_word_suffices_for_a_question():
    assert list_matches("Are we dropping it?", path="") == ["destructive"]


@pytest.mark.parametrize(
    ("expected", "paths"),
    [
        (["money"], "lib/payments/fees.py lib/payments Payments/a.rb FUNDING.yml"),
        (["secrets"], "id_rsa deploy/ID_ED25519 .env a/.env.production tls.key secrets/a.txt"),
        (["secrets"], "config/credentials.yml.enc deploy/token.age"),
        (
            ["workflows"],
            ".mcp.json .claude/settings.json .claude/hooks/a.sh .claude CODEOWNERS docs/CODEOWNERS "
            ".gitlab-ci.yml .github .github/workflows/a.md .github/actions/a/run.js Jenkinsfile "
            ".circleci/config.yml .codex/config.toml app/.cursor/mcp.json .vscode/tasks.json "
            ".github/ISSUE_TEMPLATE/run.sh .GitHub/workflows/a.yml .forgejo/workflows/a.yml",
        ),
        (
            [],
            ".env.example .env.local.sample id_rsa.pub .github/ISSUE_TEMPLATE/bug.yml build.yml "
            ".github/pull_request_template.md tests/test_payments.py docs/billing.md "
            "components/Pricing.tsx blog/views.py .cursor/rules/style.mdc defaults.env",
        ),
    ],
)
def test_p5_paths(expected, paths):
    assert {path: list_matches(path=path) for path in paths.split()} == dict.fromkeys(
        paths.split(), expected
    )


@pytest.mark.parametrize(
    ("word", "text", "is_match"),
    [
        ("migrate", "Migrating users", True),
        ("rewrite", "Rewrote the parser", True),
        ("dependencies", "Add a dependency", True),
        ("ship", "Shipped it", True),
        ("feature flag", "Two Feature-Flags", True),
        ("feature flag", "A feature feature flag", True),
        ("feature flag", "A flag feature", False),
        ("plan", "A plane", False),
        ("news", "A new menu", False),
        ("削除", "監査テーブルを削除する", True),
        ("削除", "削って除く", False),
        ("api", "APIを変更する", True),
        ("삭제", "테이블을 삭제합니다", True),
        ("ลบ", "ลบตาราง", True),
    ],
)
def test_p4_words_match_inflected_and_without_spaces(word, text, is_match):
    assert list_matches(text, settings=f"own: {{words: [{word}]}}") == ["own"] * is_match


def test_p4_phrase_does_not_span_two_texts():
    assert list_matches(["A feature", "Flag it"], settings="own: {words: [feature flag]}") == []


def test_p4_except_exempts_only_its_paths():
    settings = "money: {except: [lib/payments/mock/]}"
    paths = ("lib/payments/mock/a.py", "lib/payments/a.py", "lib/payments/MOCK/a.py")
    assert [list_matches(path=path, settings=settings) for path in paths] == [
        [],
        ["money"],
        ["money"],
    ]


def test_p4_path_patterns_agree_with_gitignore():
    patterns = ["*a*b", "a*a*/b", "*[ab]*?", "**/a*b*", "*.*a/**", "a/**/*a*"]
    names = ["".join(letters) for letters in itertools.product("ab.", repeat=3)]
    paths = [
        *names,
        *(f"{directory}/{name}" for directory in ("a", "aab", "b.a") for name in names),
    ]
    for pattern in patterns:
        spec, settings = GitIgnoreSpec.from_lines([pattern]), f"own: {{paths: ['{pattern}']}}"
        assert [path for path in paths if list_matches(path=path, settings=settings)] == [
            path for path in paths if spec.match_file(path) or spec.match_file(f"{path}/")
        ]


@pytest.mark.parametrize("part", ["*a", "*[ab]", "*?"])
def test_p4_path_pattern_with_many_wildcards_terminates(part):
    settings = f"own: {{paths: ['{part * 20}*z']}}"
    assert list_matches(path="a" * 4000, settings=settings) == []


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ("workflows: {except: [.github/a.yml]}", "narrowed-class"),
        ("money: {except: ['*']}", "narrowed-class"),
        ("money: {except: ['**/*.*']}", "narrowed-class"),
        ("own: {except: ['*.{a,b}']}", "bad-setting"),
        ("own: {content: ['*']}", "bad-setting"),
        (r"own: {content: ['DROP\s+TABLE']}", "bad-setting"),
        ("own: {content: ['DROP.*TABLE']}", "bad-setting"),
        (f"own: {{content: [{'a' * 201}]}}", "bad-setting"),
        (f"own: {{content: [{'a, ' * 201}]}}", "too-large"),
        ("own: {paths: ['a/**/a/**/a/**/a']}", "bad-setting"),
    ],
)
def test_invalid_class_setting_is_refused(settings, code):
    with pytest.raises(BadInput) as error:
        check_charter(build_charter(settings))
    assert error.value.code == code


@pytest.mark.parametrize(("setting", "expected"), [("paths", 1), ("content", 2), ("Except", 2)])
def test_r12_new_class_settings_need_format_2(setting, expected):
    assert read_charter(build_charter(f"own: {{{setting}: [a]}}")).required_format == expected


@pytest.mark.parametrize(
    ("text", "path", "expected"),
    [
        ("Add drop-down menu", "a", ["destructive"]),
        ("Dropped the users table", "lib/payments/id_rsa", []),
        ("", ".env.example", ["secrets"]),
        ("", ".github/ISSUE_TEMPLATE/bug.yml", ["workflows"]),
        ("", ".mcp.json", []),
    ],
)
def test_r12_format_1_keeps_its_matching(text, path, expected):
    assert list_matches(text, path, format_version=1) == expected


@pytest.mark.parametrize("name", ["secrets", "workflows"])
def test_r12_format_1_pattern_is_the_translation_of_its_paths(name):
    builtin = BUILTIN_CLASSES[name]
    translated = read_charter(build_charter(f"own: {{paths: {list(builtin.format_1_paths)}}}"))
    names = [".env", ".env.", ".envx", "a.pem", ".key", "a.keys", "secrets", ".github", ".gitea"]
    names += [".forgejo", "a", ".env\n", "\n"]
    paths = ["/".join(parts) for n in (1, 2, 3) for parts in itertools.product(names, repeat=n)]
    expected, actual = (
        [path for path in paths if re.search(pattern, path, re.I | re.S)]
        for pattern in (translated.classes["own"].pattern, builtin.format_1_pattern)
    )
    assert actual == expected


@pytest.mark.parametrize(
    "path", ["AGENTS.md", "web/CLAUDE.md", ".cursor/rules/a.mdc", ".github/copilot-instructions.md"]
)
def test_p5_default_charter_asks_one_ratification_for_instruction_files(path):
    charter = read_charter(get_template_path("charter.md").read_text())
    matched = match_classes(charter, paths=[path])[1:]
    assert [(found.ratifications, found.overseer) for found in matched] == [(1, False)]
