"""Detect and redact secrets, which must not reach the public, permanent record (R11).

Matching is linear in the input: each repetition is bounded, or stops before the next position at
which its pattern can start. A pattern is compiled and run only if one of its keywords occurs.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from council.errors import BadInput

REDACTION_MARKER = "[redacted]"

type Span = tuple[int, int]

# A value that consists only of these words is a placeholder, a default or a technical term.
_GENERIC_WORD = (
    r"(?i)(?:a|an|the|my|our|some|new|old|real|not|no|is|goes|here|me|it|this|change|changeme"
    r"|changeit|replace|value|api|apikey|access|auth|bearer|client|db|app|user|username|admin|root"
    r"|guest|postgres|mysql|redis|dev|local|test|testing|(?:my)?(?:secret|token|password|pass|key)"
    r"|passwd|pwd|pw|passphrase|foo|bar|baz|x+|sk|true|false|none|null|nil|undefined|empty|unset"
    r"|required|optional|missing|invalid|expired|enabled|disabled|default|hidden|masked|unused"
    r"|needed|string|str|text|bytes|todo|ollama|v)\d?"
    r"|(?:sha|md|base|utf|oauth|argon|pbkdf|aes|rsa|ed|x|[hre]s|uuid|u?int|rfc|pkcs|[uif])"
    r"\d{1,5}(?:id|url)?|\d{1,4}(?:[smhdk]|ms|min|bit)"
)
_PLACEHOLDER = (
    r"(?i)\A[$<{\[(%*&=]|\$[{(]|\{\w*\}|\{\{|<[\w -]{1,40}>|\.\.\.|\*\*\*|xxxxx|://"
    r"|(?<![a-z0-9])(?:your|example|sample|dummy|fake|placeholder|redacted)(?![a-z0-9])"
)
# An expression, a qualified name, a constant, a file path or a CSS colour.
_REFERENCE = (
    r"[A-Za-z_][\w.:?!>-]*+[(\[<].*|[A-Za-z_]\w*+(?:(?:\??\.|::|->)[A-Za-z_]\w*+)+!?"
    r"|[A-Z]++(?:_[A-Z0-9]++)*|(?:~|\.{0,2})/[\w./-]*|[\w./-]+\.[a-z]{1,4}(?::\d+)?|#[0-9a-fA-F]{6}"
)
_IDENTIFIER = (
    r"_?[a-z]++\d{0,2}(?:_[a-z]*+\d{0,2})+|[A-Za-z][a-z]++(?:[A-Z][a-z]{2,}+)+"
    r"|\w*(?:Key|Token|Secret|Password|Credentials?|Str|String|Types?)"
)
# The last word of a name such as TOKEN_URL, whose value describes a secret and is not one.
_METADATA_SUFFIX = (
    r"(?i)(?:file|path|dir|name|id|arn|ref|url|uri|endpoint|host|address|env|var|header|field|type"
    r"|prefix|pattern|regex|format|algorithm|hash|sha\d*|digest|version|ttl|timeout|expiry|at"
    r"|lifetime|len|length|size|count|limit|budget|model|region|bucket|table|label)s?\Z"
)
_MAX_INSPECTED_LENGTH = 200


def _is_generic(word: str) -> bool:
    return bool(re.fullmatch(_GENERIC_WORD, word))


def is_placeholder(value: str) -> bool:
    """Return whether `value` stands for a secret, as `$VAR`, `<password>` and `changeme` do."""
    value = value[:_MAX_INSPECTED_LENGTH]
    return bool(re.search(_PLACEHOLDER, value)) or all(
        map(_is_generic, re.findall(r"[^\W_]+", value))
    )


def _is_reference(value: str) -> bool:
    # Random strings alternate between digits and letters, and identifiers rarely do.
    prefix = re.split(r"[(\[<]", value, maxsplit=1)[0]
    return len(re.findall(r"\d[A-Za-z]", prefix)) < 3 and bool(re.fullmatch(_REFERENCE, value))


def _is_generated(value: str) -> bool:
    """Return whether `value` has a part that is neither a word, a number nor a technical term."""
    return any(
        len(word) >= 20 or not (word.isalpha() or word.isdigit() or _is_generic(word))
        for word in re.findall(r"[^\W_]+", value)
    )


def _is_url_password(match: re.Match[str]) -> bool:
    value = match["value"]
    is_port = re.match(r"\d{1,5}[?#,;)\]]", value)
    return len(value) >= 3 and not (is_port or is_placeholder(value))


def _is_authorization_token(match: re.Match[str]) -> bool:
    value = match["value"][:_MAX_INSPECTED_LENGTH]
    if len(value) < (8 if match["header"] else 16) or is_placeholder(value):
        return False
    return not _is_reference(value) and (value.endswith("=") or _is_generated(value))


def _is_assigned_secret(match: re.Match[str]) -> bool:
    """Return whether a `name=value` or `name: value` match assigns a literal secret."""
    keyword, suffix, separator, quote = match.group("keyword", "suffix", "separator", "quote")
    value = match["value"][:_MAX_INSPECTED_LENGTH].replace("\\", "").rstrip(".,;:)]}")
    continues_word = suffix[:1].isalpha() and suffix[0].isupper() == keyword[-1].isupper()
    if len(value) < 6 or continues_word or re.search(_METADATA_SUFFIX, suffix):
        return False
    if is_placeholder(value) or _is_reference(value):
        return False
    is_password = keyword.lower().startswith("pass")
    is_whole_name = suffix.lower().strip("_-") in ("", "key", "access_key")
    if keyword.isupper() and separator == "=":  # An environment variable.
        is_number = value.isdigit() and not is_password
        return _is_generated(value) or (is_whole_name and not is_number)
    following = match.string[match.end() : match.end() + 40]
    if quote:
        is_one_word = following.lstrip("\\").startswith(quote)
        is_literal = is_password and is_whole_name and not value.istitle()
        return is_one_word and (is_literal or _is_generated(value))
    if re.fullmatch(_IDENTIFIER, value) or not _is_generated(value):
        return False
    if "=" in separator or is_password or keyword.lower() not in ("token", "secret"):
        return True
    # After `token:` or `secret:`, a YAML key is a secret's name and the end of a sentence is not.
    preceding = match.string[max(0, match.start() - 2) : match.start()]
    return not re.fullmatch(r"[A-Za-z] ", preceding) and (
        len(value) >= 16 or bool(re.match(r"""[ \t]*(?:[\r\n#"'`\\]|\Z)""", following))
    )


class _SecretPattern(NamedTuple):
    """The secret is the group `value` of `pattern`, or else the whole match."""

    name: str
    keywords: tuple[str, ...]  # Lower case. Every match contains one of them.
    pattern: str
    is_secret: Callable[[re.Match[str]], bool] = bool


_SECRET_PATTERNS = (
    _SecretPattern(
        "a private key",
        ("private key", "putty-user-key", "age-secret-key"),
        r"-{2,5}BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-{0,5}"
        r"(?:(?s:(?!--BEGIN|--END).)*+--END [A-Z0-9 ]{0,50}+-{0,5}|(?:\s++[\w+/=]{16,}+)*+)"
        r"|PuTTY-User-Key-File-\d(?s:(?!Private-MAC: ).)*+(?:Private-MAC: \w*+)?"
        r"|AGE-SECRET-KEY-1\w++",
    ),
    _SecretPattern(
        "a GitHub token",
        ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"),
        r"\bgh[pousr]_[A-Za-z0-9]{30,}+|\bgithub_pat_\w{40,}+",
    ),
    _SecretPattern("a GitLab token", ("glpat-",), r"\bglpat-[\w-]{20,}+"),
    _SecretPattern(
        "a model API key",
        ("sk-",),
        r"\bsk-(?:ant-|proj-|or-|svcacct-|admin-)[\w-]{20,}+|\bsk-[A-Za-z0-9]{32,}+",
    ),
    _SecretPattern("an AWS key", ("akia", "asia"), r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
    _SecretPattern("a Google key", ("aiza",), r"\bAIza[\w-]{35,}+"),
    _SecretPattern(
        "a Slack token",
        ("xox", "slack.com"),
        r"\bxox[abeprs]-\d[A-Za-z0-9-]{15,}+|slack\.com/services/T\w++/B\w++/\w{20,}+",
    ),
    _SecretPattern("a Stripe key", ("k_live_",), r"\b[sr]k_live_[A-Za-z0-9]{20,}+"),
    _SecretPattern(
        "a package registry's token",
        ("npm_", "pypi-", "hf_"),
        r"\bnpm_[A-Za-z0-9]{36,}+|\bpypi-AgE[\w-]{40,}+|\bhf_[A-Za-z]{34,}+",
    ),
    _SecretPattern(
        "a signed web token",
        (".eyj",),
        r"(?<![\w-])eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{20,}+",
    ),
    _SecretPattern(
        "a password in a URL",
        ("://",),
        r"""://[^\s/:"\[\\]{0,256}+:(?P<value>[^\s/"`\\]{1,256})@(?=[\w\[$<{])""",
        _is_url_password,
    ),
    _SecretPattern(
        "a bearer token",
        ("bearer", "authorization"),
        r"""(?i)(?:(?P<header>authorization[\\"']{0,4}+ ?[:=] ?[\\"']{0,4}+)"""
        r"(?:bearer|basic|token)|\bbearer) {1,4}+(?P<value>[\w.~+/-]{8,}+=*+)(?<!\.\.\.)",
        _is_authorization_token,
    ),
    _SecretPattern(
        "a password, token or key assigned to a name",
        ("secret", "token", "pass", "key"),
        r"(?i)(?P<keyword>secret|token|pass(?:word|wd|phrase|(?<=_pass))"
        r"|(?:api|access|private|signing|encryption)[_-]?key)(?P<suffix>[\w-]{0,40}+)"
        r"""[\\"']{0,4}+(?P<separator>[ \t]{0,16}+(?::=|=>|[:=])[ \t]{0,16}+)"""
        r"""\\{0,3}+(?P<quote>["']?+)"""
        # The value ends before the next pair of a query string or a connection string.
        r"""(?P<value>(?:(?!["'`\\;&,])[!-~\xc0-\u024f]|[;&,](?=[!-~])(?!["']|\w{1,40}+=)"""
        r"|\\(?=[!#-&(-/:-@\[\]-_{-~]))++)",  # Markdown escapes punctuation.
        _is_assigned_secret,
    ),
)


def _find_secrets(
    text: str, patterns: Iterable[_SecretPattern] = _SECRET_PATTERNS
) -> Iterator[tuple[str, Span]]:
    # An escaped line break, as in front matter, would hide the next word boundary. Each
    # replacement has the same length, so the offsets apply to the original text.
    text = text.replace("\\n", " \n").replace("\\r", "  ").replace("\\t", "  ")
    lowered = text.lower()
    for secret_pattern in patterns:
        if any(keyword in lowered for keyword in secret_pattern.keywords):
            for match in re.finditer(secret_pattern.pattern, text, re.ASCII):
                if secret_pattern.is_secret(match):
                    yield secret_pattern.name, match.span(match.re.groupindex.get("value", 0))


def find_secret_spans(text: str) -> list[Span]:
    """Return the start and end offsets of each secret in `text`. Spans may overlap."""
    return [span for _, span in _find_secrets(text)]


def has_secret_of_known_shape(text: str) -> bool:
    """Return whether `text` has a private key or a provider's token, which need no heuristic."""
    patterns = [pattern for pattern in _SECRET_PATTERNS if pattern.is_secret is bool]
    return any(_find_secrets(text, patterns))


def redact_spans(text: str, spans: Iterable[Span]) -> str:
    """Return `text` with one marker in place of each group of overlapping or adjacent `spans`."""
    parts: list[str] = []
    offset = 0
    for start, end in sorted(spans):
        if start > offset or not parts:
            parts += [text[offset:start], REDACTION_MARKER]
        offset = max(offset, end)
    return "".join(parts) + text[offset:]


def redact_secrets(text: str) -> str:
    """Return `text` with a marker in place of each secret that `refuse_secrets` would refuse."""
    return redact_spans(text, find_secret_spans(text))


def refuse_secrets(content: bytes) -> None:
    """Raise BadInput if `content` contains a secret.

    Only writes call this. Replay does not, so a new pattern cannot void an existing entry.
    """
    for name, _ in _find_secrets(content.decode(errors="replace")):
        raise BadInput(
            "secret",
            f"The text holds what looks like {name}, and the record is public and permanent.",
            f"Replace it with {REDACTION_MARKER} and try again. "
            "If it is real and was shared, revoke it.",
        )
