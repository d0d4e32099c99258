"""The paths, words and phrases of the classes that always need an overseer (P5).

Replay reads these, so they are part of the format. `builtin_content` has the rules for lines.
"""

import re
from functools import lru_cache

from msgspec import Struct

from council.protocol.words import Act, fold_text


class BuiltinClass(Struct, frozen=True):
    """`words` are comma-separated. From format 2, they apply only where there is no diff.

    `format_1_pattern` is the translation of `format_1_paths`. `paths` and `content` summarize the
    rules of format 2 for display.
    """

    words: str = ""
    format_1_paths: tuple[str, ...] = ()
    format_1_pattern: str = ""
    acts: tuple[Act, ...] = ()
    paths: tuple[str, ...] = ()
    content: tuple[str, ...] = ()

    def list_words(self) -> list[str]:
        return self.words.split(", ") if self.words else []


_PAYMENT_WORDS = (
    *("payment", "payments", "refund", "refunds", "payout", "payouts", "payroll"),
    *("payin", "payins", "mollie", "mangopay", "gocardless", "recurly"),
    *("stripe", "paypal", "braintree", "adyen", "paddle", "lemonsqueezy", "chargebee", "razorpay"),
    *("alipay", "wechatpay", "klarna", "mercadopago", "paystack", "revenuecat", "paywall"),
)
# In the user interface, these name pages that only display a price. Some have other meanings too.
_BACKEND_PAYMENT_WORDS = (
    *("billing", "checkout", "invoice", "invoices", "invoicing", "pricing"),
    *("subscription", "subscriptions", "donation", "donations", "coupon", "coupons"),
    *("tax", "taxes", "discount", "discounts", "purchase", "purchases", "fee", "fees"),
)
_FUNDING_FILES = ("funding.yml", ".github/funding.yml")
_MARKUP_SUFFIXES = (".html", ".htm", ".erb", ".haml", ".slim", ".j2", ".jinja", ".hbs", ".twig")
_COMPONENT_SUFFIXES = (".jsx", ".tsx", ".vue", ".svelte", ".astro")
_SECRET_NAMES = (
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk", ".netrc"),
    *(".pgpass", ".pypirc", ".htpasswd", ".git-credentials", "kubeconfig", "credentials"),
)
_SECRET_SUFFIXES = (".env", ".pem", ".key", ".p12", ".pfx", ".jks", ".keystore", ".ppk", ".kdbx")
_ENCRYPTED_SUFFIXES = (".yml.enc", ".yaml.enc", ".age")
_SECRET_DIRECTORIES = ("secrets", ".secrets", ".ssh", ".aws", ".gnupg")
_SECRET_DATA_FILE = r"(?:secrets?|credentials|service[-_]?account)\.(?:json|ya?ml|toml|ini|env|txt)"
_TEMPLATE_WORDS = frozenset({"example", "sample", "template", "dist", "tmpl", "tpl", "defaults"})
_FORGE_DIRECTORIES = (".github", ".gitea", ".forgejo", ".gitlab")
_FORGE_DOCUMENT = (
    r"(?:(?:issue|discussion|pull_request|merge_request)_templates?|instructions)/.*"
    r"\.(?:md|ya?ml|txt)|[^/]*\.(?:md|png|jpe?g|svg|gif)"
)
_CI_DIRECTORIES = (
    *(".ci", ".circleci", ".buildkite", ".woodpecker", ".tekton", ".teamcity", ".semaphore"),
    *(".azure-pipelines", ".azuredevops", ".builds", ".gitlab-ci", ".harness", ".jenkins"),
)
_CI_FILE = (
    r"jenkinsfile(?:\..*)?|.*\.(?:jenkinsfile|gitlab-ci\.ya?ml)|\.(?:drone|cirrus)\.\w+"
    r"|\.?(?:travis|woodpecker|appveyor|azure-pipelines|bitbucket-pipelines|cloudbuild|buildspec"
    r"|buildkite|codemagic|bitrise|build(?<=\.build))(?:[-.].*)?\.ya?ml"
)
_AGENT_DIRECTORIES = (
    *(".claude", ".claude-plugin", ".codex", ".gemini", ".cursor", ".windsurf", ".opencode"),
    *(".roo", ".kiro", ".continue", ".amazonq"),
)
_AGENT_DOCUMENT = r"(?:(?:rules|steering)/.*|claude|gemini|agents)\.mdc?"
_AUTHORITY_NAMES = (
    *("codeowners", ".mcp.json", "mcp.json", "mcp_config.json", "opencode.json", "opencode.jsonc"),
    ".aider.conf.yml",
)
_EDITOR_SETTINGS = (".vscode", ".vscode/settings.json", ".vscode/tasks.json", ".zed/settings.json")

MEDIA_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".ico", ".psd", ".pdf", ".mp3", ".wav"),
    *(".ogg", ".mp4", ".mov", ".webm", ".woff", ".woff2", ".ttf", ".otf", ".eot"),
)
_INERT_SUFFIXES = (
    *MEDIA_SUFFIXES,
    *(".md", ".mdx", ".mdc", ".markdown", ".rst", ".adoc", ".svg", ".css", ".scss", ".less"),
    *(".po", ".pot", ".snap", ".lock", "-lock.json", "-lock.yaml", ".min.js", ".js.map"),
)
_INERT_DIRECTORIES = frozenset(
    {"test", "tests", "__tests__", "spec", "e2e", "e2e-tests", "testdata", "docs", "locales"}
    | {"fixtures", "__fixtures__", "__mocks__", "cassettes", "vcr_cassettes", "cypress"}
)
_TEST_FILE = r"test_.*|tests\.py|.*[._](?:test|spec|stories)\.\w+"

BUILTIN_CLASSES = {
    "money": BuiltinClass(
        "pay, payment, payments, purchase, buy, spend, spending, invoice, invoices, billing, "
        "refund, refunds, pricing, money",
        acts=(
            Act(
                "pay, spend, buy, purchase, refund, charge, reimburse, transfer, wire, donate",
                "usd, eur, gbp, jpy, dollars, euros, money, funds, budget",
            ),
            Act(
                "pay, refund, charge, bill, reimburse",
                "vendor, vendors, supplier, suppliers, contractor, contractors, customer, "
                "customers, users, subscribers, invoice, invoices, bill, bills, fee, fees, card, "
                "cards, order, orders, payment, payments, bounty",
            ),
            Act("buy, purchase"),
            Act(
                "raise, lower, increase, decrease, reduce, change, double, cut, issue, waive",
                "price, prices, pricing, fee, fees, refund, refunds, spending limit",
            ),
        ),
        paths=("payments/", "/.github/FUNDING.yml"),
        content=("payment code", "a price", "a check of a plan or trial"),
    ),
    "secrets": BuiltinClass(
        "secret, secrets, credential, credentials, password, passwords, api key, api keys, "
        "private key, access token",
        (".env", ".env.*", "*.pem", "*.key", "secrets/"),
        r"(?:^|/)(?:(?:\.env|\.env\.[^/]*|[^/]*\.pem|[^/]*\.key)(?:/|$)|secrets/)",
        acts=(
            Act(
                "rotate, revoke, commit, share, expose, leak, publish, hardcode",
                "secret, secrets, credential, credentials, password, passwords, token, tokens, "
                "api key, api keys, private key, signing key, deploy key, ssh key, access key",
            ),
            Act("rotate", "key, keys, certificate, certificates"),
            Act(
                "add, change, replace, update",
                "credentials, private key, deploy key, root password, admin password, "
                "database password, production password, production secret, production secrets",
            ),
        ),
        paths=(
            ".env.*",
            *(f"*{suffix}" for suffix in _SECRET_SUFFIXES + _ENCRYPTED_SUFFIXES),
            *_SECRET_NAMES,
            *(f"{name}/" for name in _SECRET_DIRECTORIES),
        ),
        content=("a private key", "a token or password"),
    ),
    "destructive": BuiltinClass(
        "delete, deletes, deleting, drop, drops, dropping, destroy, purge, wipe, erase, truncate, "
        "force push",
        acts=(
            Act(
                "delete, drop, remove, destroy, purge, wipe, erase, truncate",
                "table, tables, database, databases, db, data, records, backup, backups, bucket, "
                "buckets, cluster, volume, volumes, accounts, customers, users, audit log, "
                "audit logs, production",
            ),
            Act(
                "delete, drop, destroy, purge, wipe, erase, truncate",
                "column, columns, schema, rows, logs, history, snapshots, repository, everything",
            ),
            Act("rewrite", "git history"),
            Act("force", "push, pushes, pushed, pushing"),
        ),
        content=("DROP TABLE", "TRUNCATE", "a migration or script that removes stored data"),
    ),
    "public": BuiltinClass(
        "announce, announcement, tweet, press release, blog post, newsletter, public statement, "
        "social media",
        acts=(
            Act("announce"),
            Act(
                "publish, post, send, issue, write, add, draft",
                "announcement, tweet, press release, blog post, blogpost, newsletter, "
                "public statement, social media",
            ),
            Act("publish, post, issue", "statement"),
            Act("tweet", "release, launch, news"),
            Act("email", "all users, all customers"),
        ),
        content=("a new, retracted or rewritten post", "reworded legal terms"),
    ),
    "workflows": BuiltinClass(
        "",
        ("/.github", "/.gitea", "/.forgejo"),
        r"^\.(?:github|gitea|forgejo)(?:/|$)",
        paths=(
            *(f"/{name}/" for name in _FORGE_DIRECTORIES),
            *(f"{name}/" for name in (*_CI_DIRECTORIES, *_AGENT_DIRECTORIES)),
            *(".gitlab-ci.yml", "Jenkinsfile", "other CI files"),
            *_AUTHORITY_NAMES,
            *_EDITOR_SETTINGS[1:],
        ),
    ),
}


def is_inert_path(path: str) -> bool:
    """Return whether `path` is documentation, a test, a style sheet, a lock file or an asset."""
    *directories, name = fold_text(path).split("/")
    return (
        name.endswith(_INERT_SUFFIXES)
        or not _INERT_DIRECTORIES.isdisjoint(directories)
        or bool(re.fullmatch(_TEST_FILE, name))
        or _is_template(name)
    )


@lru_cache(maxsize=32_768)  # Replay matches a proposal's paths for each of its entries.
def match_builtin_path(path: str) -> tuple[str, ...]:
    """Return the names of the built-in classes that `path` is evidence for, in format 2."""
    segments = fold_text(path).split("/")
    is_match_by_name = {
        "money": _is_payment_path(path, segments),
        "secrets": _is_secret_path(segments),
        "workflows": _is_workflow_path(segments),
    }
    return tuple(name for name, is_match in is_match_by_name.items() if is_match)


def _is_template(name: str) -> bool:
    return "." in name and not _TEMPLATE_WORDS.isdisjoint(name.split(".")[1:])


def _is_payment_path(path: str, segments: list[str]) -> bool:
    return "/".join(segments) in _FUNDING_FILES or (
        "payments" in segments and has_payment_name(path)
    )


def is_interface_path(path: str) -> bool:
    """Return whether `path` is a template or a component of a user interface."""
    return path.endswith(_MARKUP_SUFFIXES + _COMPONENT_SUFFIXES) or "/components/" in f"/{path}"


def has_payment_name(path: str) -> bool:
    """Return whether `path` is code that is named for payments, billing or a provider."""
    separated = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path)
    words = set(re.findall(r"[a-z]+", fold_text(f"{path} {separated}")))
    if words.isdisjoint((*_PAYMENT_WORDS, *_BACKEND_PAYMENT_WORDS)):
        return False
    if is_inert_path(path) or path.endswith(_MARKUP_SUFFIXES):
        return False
    return not (is_interface_path(path) and words.isdisjoint(_PAYMENT_WORDS))


def _is_secret_path(segments: list[str]) -> bool:
    name = segments[-1]
    is_env_template = name.endswith(".env") and name.removesuffix(".env") in _TEMPLATE_WORDS
    if _is_template(name) or is_env_template or name.endswith(".pub"):
        return False
    return (
        name in _SECRET_NAMES
        or name.startswith(".env.")
        or name.endswith(_SECRET_SUFFIXES + _ENCRYPTED_SUFFIXES)
        or any(segment in _SECRET_DIRECTORIES for segment in segments)
        or bool(re.match(_SECRET_DATA_FILE, name))
    )


def _is_workflow_path(segments: list[str]) -> bool:
    """A directory's name matches as the last segment too, where it is a symlink or submodule."""
    if segments[-1] in _AUTHORITY_NAMES or re.fullmatch(_CI_FILE, segments[-1], re.S):
        return True
    if segments[0] in _FORGE_DIRECTORIES:
        return not re.fullmatch(_FORGE_DOCUMENT, "/".join(segments[1:]))
    return "/".join(segments[-2:]) in _EDITOR_SETTINGS or any(
        segment in _CI_DIRECTORIES
        or (
            segment in _AGENT_DIRECTORIES
            and not re.fullmatch(_AGENT_DOCUMENT, "/".join(segments[index + 1 :]))
        )
        for index, segment in enumerate(segments)
    )
