"""The changed lines that are evidence for a built-in class (P5).

Each expression starts with a literal and has only bounded repetitions, so matching is linear.
"""

import re
from collections import Counter
from collections.abc import Iterator

from council.protocol import builtin_public
from council.protocol.builtin_classes import is_inert_path
from council.protocol.builtin_money import has_money_evidence
from council.protocol.file_diff import FileDiff, search_patterns
from council.protocol.secrets import find_secret_spans, has_secret_of_known_shape

_DESTRUCTIVE_PATTERNS = (
    r"drop(?<![\w-]drop)\s{1,200}(?:table|database|schema|column|keyspace)\s",
    r"truncate\s{1,200}table\s",
    r"drop_?(?:table|column|database|collection)s?(?:_?if_?exists)?(?:\(| [:\"'])",
    r"schema::drop",
    r"migrations\.(?:removefield|deletemodel)\(",
    r"terraform\s{1,200}destroy\b",
    r"aws s3 (?:rb |rm [^\n]{0,200}--recursive)",
    r"kubectl delete (?:namespace|ns|pvc?|persistentvolume)",
    r"flushall\b",
    r"--accept-data-loss",
    r"force_destroy {1,40}= true",
    r"deletion_protection(?:_enabled)? {1,40}= false",
    r"prevent_destroy {1,40}= false",
)
# Application code deletes rows routinely. A migration or a script does so in bulk.
_ROW_DELETION_PATTERNS = (
    r"delete\s{1,200}from\s",
    r"\.(?:delete_all|destroy_all|destroy\b|deletemany|delete\(\))",
    r"&:(?:destroy|delete)\b",
)
_MIGRATION_PATTERNS = (
    r"truncate(?<!\wtruncate)\s{1,200}[\w\"`]",
    r"alter\s{1,200}+table\s[^;]{1,200}?\sdrop\s{1,200}+(?!constraint|default|not\s|index|key|foreign"
    r"|primary|check)",
    r"remove_?(?:column|reference|belongs_to)s?\b",
    r"t\.remove(?:_references)? ",
    r"delete_(?:column|table)\(",
    r"drop(?:_if_exists)?[ (]table\(",
    r"remove(?:_if_exists)?[ (]:\w",
    r"drop(?:column|table)\b",
)
# By file suffix, a declaration of stored data. Deploying its removal deletes the data.
_STORAGE_DECLARATIONS = {
    (".tf",): r'^resource "\w{0,60}_(?:bucket|db_instance|database|database_instance|rds_cluster'
    r'|table|volume|disk|file_system|storage_account|dataset|kms_key)" "[\w-]{1,200}"',
    (".yml", ".yaml"): r"^kind: (?:PersistentVolume(?:Claim)?|StatefulSet|Namespace)$",
    (".prisma",): r"^model \w{1,200}|^ {1,8}\w{1,200}(?= {1,80}(?:String|Int|BigInt|Float|Decimal"
    r"|Boolean|DateTime|Json|Bytes)\b)",
}
_SECRET_KEY_PATTERNS = (
    r"secret_key(?:_base)?[\"']? ?[:=] ?[\"'][^\s\"']{40}",
    r"enc\[aes256_gcm,data:",  # SOPS
    r"secure: [\"']?[a-z0-9+/]{40}",  # Travis CI and AppVeyor
    r"\$ansible_vault;",
)
_MANIFEST_SUFFIXES = (".tf", ".yml", ".yaml", ".prisma")
_MIGRATION_PATH = r"\.sql$|migrat|alembic/"
_QUERY_PATH = r"(?:^|/)quer(?:y|ies)(?:/|\.sql$)"
_SCRIPT_PATH = r"(?:^|/)(?:scripts?|bin|commands|tasks)/|\.rake$"
_CLEANUP_PATH = r"prune|purge|wipe|cleanup|retention"
_ROLLBACK_FILE = r"(?:^|[/._])(?:down|rollback)\.sql$"
_SQL_DIRECTION = r"-- ?(?:\+goose |\+migrate |migrate:)(up|down)\b"
# By file suffix, the first line of a block that undoes a migration.
_ROLLBACK_BLOCKS = {
    (".py",): r"def (?:downgrade|backwards?|reverse|rollback)\w*+\(",
    (".go",): r"func down|rollback:",
    (".rb", ".exs"): r"def (?:self\.)?down\b|\w++\.down\b",
    (".js", ".mjs", ".cjs", ".ts", ".php", ".cs"): r"(?:[a-z]++ ){0,4}(?:exports\.)?down ?[(:=]",
}


def reads_path(class_name: str, path: str) -> bool:
    """Return whether the built-in class `class_name` has a rule for the lines of `path`."""
    if class_name == "destructive" and re.search(_ROLLBACK_FILE, path.lower()):
        return False
    if class_name == "public":
        return builtin_public.may_be_publication(path)
    return class_name == "secrets" or (
        class_name in ("money", "destructive") and not is_inert_path(path)
    )


def is_neutral_move(class_name: str, old_path: str, new_path: str) -> bool:
    """Return whether moving a file unchanged is no evidence for the class `class_name`.

    A renamed migration runs again, and a moved secret may become public.
    """
    if class_name == "destructive":
        return (
            old_path.endswith(_MANIFEST_SUFFIXES)
            and new_path.endswith(_MANIFEST_SUFFIXES)
            and not re.search(_MIGRATION_PATH, new_path.lower())
        )
    if class_name == "public":
        return builtin_public.get_path_status(old_path) == builtin_public.get_path_status(new_path)
    return class_name == "money" and is_inert_path(old_path) == is_inert_path(new_path)


def _remove_rollback(path: str, lines: list[str]) -> list[str]:
    """Return `lines` without the sections that undo a migration, which drop what it creates."""
    if not re.search(_MIGRATION_PATH + "|versions/", path.lower()):
        return lines
    if path.endswith(".sql"):
        return list(_iter_forward_statements(lines))
    start = next((start for key, start in _ROLLBACK_BLOCKS.items() if path.endswith(key)), None)
    return list(_iter_lines_outside_blocks(lines, re.compile(start, re.I))) if start else lines


def _iter_forward_statements(lines: list[str]) -> Iterator[str]:
    is_rollback = False
    for line in lines:
        if line.startswith("--") and (marker := re.match(_SQL_DIRECTION, line.lower())):
            is_rollback = marker[1] == "down"
        if not is_rollback:
            yield line


def _iter_lines_outside_blocks(lines: list[str], start: re.Pattern[str]) -> Iterator[str]:
    """Yield `lines`, except each that matches `start` and the lines indented below it."""
    block_indent = None
    for line in lines:
        code = line.lstrip()
        indent = len(line) - len(code)
        if block_indent is None or (indent <= block_indent and code not in ("", "{")):
            block_indent = indent if start.match(code) else None
        if block_indent is None:
            yield line


def has_builtin_content(class_name: str, diff: FileDiff) -> bool:
    """Return whether `diff` is evidence for the built-in class `class_name`."""
    has_evidence = {
        "money": has_money_evidence,
        "secrets": _has_secret_evidence,
        "destructive": _has_destructive_evidence,
        "public": builtin_public.has_public_evidence,
    }
    return reads_path(class_name, diff.path) and has_evidence[class_name](diff)


def _has_secret_evidence(diff: FileDiff) -> bool:
    # Tests and documentation are full of invented passwords.
    if is_inert_path(diff.path):
        return has_secret_of_known_shape(diff.added_text)
    # A secret that is removed stays in the history, so someone has to revoke it.
    return (
        diff.text.startswith("$ANSIBLE_VAULT;")
        or search_patterns(_SECRET_KEY_PATTERNS, diff.changed_text)
        or _list_secrets(diff.added_text) != _list_secrets(diff.removed_text)
    )


def _list_secrets(text: str) -> list[str]:
    return sorted(text[start:end] for start, end in find_secret_spans(text)) if text else []


def _has_destructive_evidence(diff: FileDiff) -> bool:
    path = diff.path.lower()
    if _removes_storage(diff):
        return True
    lines = _remove_rollback(diff.path, diff.lines)
    if lines is not diff.lines:
        diff = FileDiff(
            path, lines, [_remove_rollback(diff.path, old) for old in diff.old_versions]
        )
    is_migration = re.search(_MIGRATION_PATH, path) and not re.search(_QUERY_PATH, path)
    if is_migration and search_patterns(_MIGRATION_PATTERNS, diff.added_text):
        return True
    # In a cleanup job, any line may change which rows are deleted.
    if re.search(_CLEANUP_PATH, path) and not is_migration:
        if search_patterns(_ROW_DELETION_PATTERNS, diff.text) and not diff.is_cosmetic:
            return True
    elif (is_migration or re.search(_SCRIPT_PATH, path)) and search_patterns(
        _ROW_DELETION_PATTERNS, diff.added_text
    ):
        return True
    return search_patterns(_DESTRUCTIVE_PATTERNS, diff.added_text)


def _removes_storage(diff: FileDiff) -> bool:
    """Return whether `diff` removes a declaration of stored data, without adding it again."""
    return any(
        Counter(re.findall(pattern, diff.removed_text, re.M))
        - Counter(re.findall(pattern, diff.added_text, re.M))
        for suffixes, pattern in _STORAGE_DECLARATIONS.items()
        if diff.path.endswith(suffixes)
    )
