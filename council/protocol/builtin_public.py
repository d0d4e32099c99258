"""The changes to posts and legal terms that are evidence for the built-in class `public` (P5)."""

import re
from collections import Counter
from typing import Literal

from council.protocol.file_diff import FileDiff
from council.protocol.words import NEGATIONS, fold_text, normalize_words, split_words

MIN_CHANGED_WORDS = 5
"""How many words an edit must add to a post, or remove from it, to be more than a correction."""

_PROSE_SUFFIXES = (".md", ".mdx", ".markdown", ".rst", ".adoc")
_POST_DIRECTORIES = frozenset(
    {"blog", "blogs", "_posts", "posts", "post", "news", "_news", "announcements", "press"}
    | {"newsletter", "newsletters"}
)
_LEGAL_PAGE = (
    r"(?:^|/)_?(?:terms(?:[-_]?(?:of[-_]?(?:service|use)|and[-_]?conditions))?|tos|eula"
    r"|privacy|(?:privacy|refund|cookie)[-_]?policy|legal/[\w-]{1,60})(?:/(?:index|\+?page))?"
    r"\.(?:mdx?|html?(?:\.\w{1,5})?|blade\.php|[jt]sx|vue|svelte|astro)$"
)
_LICENSE_FILE = r"(?:licen[sc]e|copying)(?:\.(?:md|txt|rst))?"
_LICENSE_PHRASES = (
    *("permission is hereby granted", "redistribution and use", "permission to use copy"),
    *("apache license", "general public license", "affero", "mozilla public", "public domain"),
    *("business source", "functional source", "elastic license", "server side public"),
    *("commons clause", "creative commons"),
)
_MAX_FRONT_MATTER_LINES = 50
_DATE_FIELD = r"^(?:date|pub_?date|publish(?:ed)?_?(?:at|date|on)) ?[:=]"
_AUTHOR_FIELD = r"^authors? ?[:=]"
_DRAFT_FIELD = r"^(?:draft ?[:=] ?true|published ?[:=] ?false)"
_MARKUP = (
    r"^(?:import|export) .*|<[a-z/][^<>]{0,1000}+>|!\[[^\[\]]{0,300}+\]|\]\([^()\s]{0,1000}+\)"
    r"|https?://\S++|/[\w./-]++|^[\w-]{0,20}(?:image|img|banner|cover|layout)\w{0,20} ?[:=].*"
)


def may_be_publication(path: str) -> bool:
    """Return whether the lines of `path` can be evidence for `public`."""
    return fold_text(path).endswith(_PROSE_SUFFIXES) or get_path_status(path) in ("post", "legal")


def get_path_status(path: str) -> Literal["draft", "post", "legal", "other"]:
    """Return what `path` is by its name alone."""
    path = fold_text(path)
    if re.search(_LEGAL_PAGE, path) or re.fullmatch(_LICENSE_FILE, path):
        return "legal"
    if re.search(r"(?:^|/)_?drafts/", path):
        return "draft"
    return "post" if _is_post_path(path) else "other"


def has_public_evidence(diff: FileDiff) -> bool:
    """Return whether `diff` publishes, retracts or rewrites a post, or rewords legal terms."""
    path = fold_text(diff.path)
    if re.fullmatch(_LICENSE_FILE, path):  # A new copyright year or holder is not relicensing.
        licenses = _find_licenses(diff.lines)
        return bool(diff.lines) and all(
            old and _find_licenses(old) != licenses for old in diff.old_versions
        )
    if get_path_status(path) == "legal":
        return all(_is_rewritten(old, diff.lines, 1) for old in diff.old_versions)
    is_published = _is_published_post(path, diff.lines)
    return all(
        is_published != _is_published_post(path, old)
        or (is_published and _is_rewritten(old, diff.lines, MIN_CHANGED_WORDS))
        for old in diff.old_versions
    )


def _is_post_path(path: str) -> bool:
    *directories, name = path.split("/")
    if "_posts" in directories:
        return name.endswith((*_PROSE_SUFFIXES, ".html"))
    # A site may be rooted at `blog/`, so only the nearest directories that are not dates count.
    nearest = [directory for directory in directories if not directory.isdigit()][-2:]
    is_product_update = "content" in directories and "changelog" in nearest
    return (
        name.endswith(_PROSE_SUFFIXES)
        and name != "readme.md"
        and (is_product_update or not _POST_DIRECTORIES.isdisjoint(nearest))
    )


def _is_published_post(path: str, lines: list[str]) -> bool:
    """Return whether `lines` are a post, by `path` or by a date and an author, and not a draft."""
    status, front_matter = get_path_status(path), ""
    if lines and (delimiter := lines[0].strip()) in ("---", "+++"):
        head = "\n".join(lines[1:_MAX_FRONT_MATTER_LINES])
        front_matter = head.partition(f"\n{delimiter}")[0].lower()
    if not lines or status == "draft" or re.search(_DRAFT_FIELD, front_matter, re.M):
        return False
    return status == "post" or all(
        re.search(field, front_matter, re.M) for field in (_DATE_FIELD, _AUTHOR_FIELD)
    )


def _find_licenses(lines: list[str]) -> set[str]:
    text = normalize_words("\n".join(lines))
    return {phrase for phrase in _LICENSE_PHRASES if phrase in text}


def _is_rewritten(old: list[str], new: list[str], min_word_count: int) -> bool:
    """Return whether `new` adds or removes `min_word_count` words, a number or a negation."""
    old_counts, new_counts = _count_words(old), _count_words(new)
    return any(
        words.total() >= min_word_count
        or any(word.isdigit() or word in NEGATIONS for word in words)
        for words in (new_counts - old_counts, old_counts - new_counts)
    )


def _count_words(lines: list[str]) -> Counter[str]:
    return Counter(split_words(re.sub(_MARKUP, " ", "\n".join(lines).lower(), flags=re.M)))
