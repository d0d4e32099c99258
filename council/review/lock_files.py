"""Summarize a change to a lock file: its packages, their sources, and any unusual field (S4).

Only fields that are known to be routine are left out. A file that does not parse has no summary,
and is shown as a diff.
"""

import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from msgspec import Struct

MAX_LOCK_FILE_BYTES = 8_000_000

_TOP_LEVEL = "(top level)"
_MAX_EXAMPLES = 5
_MAX_KEY_LENGTH = 500  # Each field repeats the keys of its parents.
_URL = re.compile(r"""(?:[a-z][a-z0-9+]{1,20}://|\bgit@)[^\s"',}]+""", re.I)
_CHECKSUM_KEY = re.compile(r"(?:^|\.)(?:integrity|checksum|(?:content[-_])?hash(?:es)?|sha\w*)$")
_MANIFEST_CHECKSUM_KEY = re.compile(r"content[-_]hash$|^_meta\.hash")
_METADATA_KEY = re.compile(
    r"^(?:(?:wheels|sdist)\.)?"
    r"(?:funding|authors|support|license|homepage|keywords|description|engines|deprecated"
    r"|size|upload[-_]time|time|python-versions|requires[-_]python|groups|markers?|dev|peer|optional"
    r"|devOptional|cpu|os|libc|languageName|linkType|files\.file|wheels\.name|sdist\.name)(?:\.|$)"
)
_DEPENDENCY_KEY = re.compile(
    r"dependenc|^requires?\b|^extras\b|^suggest\b|^metadata\.requires", re.I
)
# A name or a version range. A path, a URL or an alias has a colon or a slash.
_VERSION_RANGE = re.compile(r"(?:npm:(?=[\d^~<>=*]))?[^:/]*")

_BLOCK_HEADER = re.compile(r"""["']?/?(@?[^@\s/"'][^@\s]*+)@([^("':]*+).*:(?: \{\})?""")
_OLD_PNPM_HEADER = re.compile(r"/((?:@[^/]+/)?[^/]+)/([^/_:]++).*:")


class _Package(Struct):
    """`fields` are pairs of a dotted key and a scalar value."""

    name: str
    version: str
    fields: list[tuple[str, str]]


def is_lock_file(path: str) -> bool:
    """Return whether `path` has the name of a lock file whose format is known."""
    return path.rpartition("/")[2] in _PARSERS


def summarize_lock_file(path: str, old: str, new: str) -> str | None:
    """Return the summary of the change from `old` to `new`, or None if either does not parse."""
    parse = _PARSERS[path.rpartition("/")[2]]
    try:
        before, after = (list(parse(text)) if text else [] for text in (old, new))
    except ValueError, RecursionError:
        return None
    old_by_name, new_by_name = _group_by_name(before), _group_by_name(after)
    lines = list(_iter_new_sources(before, after))
    for name in sorted(old_by_name.keys() | new_by_name.keys()):
        lines += _iter_package_changes(name, old_by_name[name], new_by_name[name])
    return "\n".join(lines or ["No package, version, source or checksum changes."])


def _group_by_name(packages: list[_Package]) -> dict[str, list[_Package]]:
    groups = defaultdict(list)
    for package in packages:
        groups[package.name].append(package)
    return groups


def _iter_new_sources(before: list[_Package], after: list[_Package]) -> Iterator[str]:
    """Yield a line for each form of URL that no package had before."""
    known_templates = {template for package in before for template, _ in _iter_sources(package)}
    users = defaultdict[str, dict[str, str]](dict)
    for package in after:
        for template, url in _iter_sources(package):
            if template not in known_templates:
                users[template].setdefault(package.name, url)
    for urls in users.values():
        names, url = ", ".join(list(urls)[:_MAX_EXAMPLES]), next(iter(urls.values()))
        others = f" and {len(urls) - _MAX_EXAMPLES:,} more" if len(urls) > _MAX_EXAMPLES else ""
        yield f"new source, for {names}{others}: {url}"


def _iter_sources(package: _Package) -> Iterator[tuple[str, str]]:
    """Yield each URL of `package`, after a template with its name and version as placeholders.

    So another package's archive on a known host is a new source too.
    """
    name = package.name.lower().replace("_", "-").replace(".", "-")
    for key, value in package.fields:
        if _METADATA_KEY.search(key) or not ("://" in value or "git@" in value):
            continue
        for url in _URL.findall(value):
            *origin, path = url.split("/", 3)
            path = f"/{path}".lower().replace("_", "-").replace(".", "-")
            archive = f"/{name.rpartition('/')[2]}-{package.version.lower().replace('.', '-')}"
            directory, separator, suffix = path.rpartition(archive)
            if separator and "/" not in suffix:
                path = re.sub(r"(?:/[0-9a-f]{2}){2}/[0-9a-f]{60}$", "/{hash}", directory)
                path = path.replace(f"/{name}/", "/{name}/") + "/{archive}"
            yield "/".join(origin) + path, url


def _iter_package_changes(name: str, old: list[_Package], new: list[_Package]) -> Iterator[str]:
    old_versions, new_versions = (
        ", ".join(sorted({package.version for package in side})) for side in (old, new)
    )
    if not new:
        yield f"removed {name} {old_versions}"
        return
    old_fields = {field for package in old for field in package.fields}
    added_fields = [
        (package, field) for package in new for field in package.fields if field not in old_fields
    ]
    details = [f"{key} = {value}" for _, (key, value) in added_fields if _is_notable(key, value)]
    for version in sorted(
        {package.version for package in old} & {package.version for package in new}
    ):
        before, after = _get_checksums(old, version), _get_checksums(new, version)
        if before != after:
            difference = "has other checksums" if before - after else "has further checksums"
            details.append(f"version {version} {difference if after else 'lost its checksums'}")
    if (old_hosts := _get_hosts(old)) and (new_hosts := _get_hosts(new) - old_hosts):
        details.append(f"now comes from {', '.join(sorted(new_hosts))}")
    if not old:
        yield f"added {name} {new_versions}"
    elif old_versions != new_versions:
        yield f"changed {name} {old_versions} -> {new_versions}"
    elif details:
        yield f"edited {name} {new_versions}"
    yield from (f"  {detail}" for detail in dict.fromkeys(details))


def _get_hosts(packages: list[_Package]) -> set[str]:
    urls = (url for package in packages for _, url in _iter_sources(package))
    return {"/".join(url.split("/")[:3]) for url in urls}


def _get_checksums(packages: list[_Package], version: str) -> set[str]:
    fields = (
        field for package in packages if package.version == version for field in package.fields
    )
    checksums = ((key, value) for key, value in fields if _CHECKSUM_KEY.search(key))
    return {value for key, value in checksums if not _MANIFEST_CHECKSUM_KEY.search(key)}


def _is_notable(key: str, value: str) -> bool:
    """Return whether a new field needs a line of its own. URLs are listed as sources."""
    if _DEPENDENCY_KEY.search(key):
        return not _VERSION_RANGE.fullmatch(value)
    if key == "version" or _CHECKSUM_KEY.search(key) or _METADATA_KEY.search(key):
        return False
    return not _URL.fullmatch(value)


def _join_keys(parent: str, name: str) -> str:
    if len(key := f"{parent}.{name}" if parent else name) > _MAX_KEY_LENGTH:
        raise ValueError(f"Expected a key of at most {_MAX_KEY_LENGTH} characters.")
    return " ".join(key.split())


def _flatten_fields(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _flatten_fields(item, _join_keys(key, name))
    elif isinstance(value, list):
        for item in value:
            yield from _flatten_fields(item, key)
    else:
        yield key, " ".join(str(value).split())


def _parse_document(
    load: Callable[[str], Any], section_names: tuple[str, ...], text: str
) -> Iterator[_Package]:
    """Yield the packages in the sections of a JSON or TOML document, then all that remains."""
    if not isinstance(document := load(text), dict):
        raise ValueError("Expected a mapping at the top level.")
    for section_name in section_names:
        section = document.pop(section_name, [])
        if not isinstance(section, dict | list):
            raise ValueError(f"Expected `{section_name}` to be a mapping or a list.")
        for key, item in section.items() if isinstance(section, dict) else enumerate(section):
            if not isinstance(item, dict):
                raise ValueError(f"Expected each of `{section_name}` to be a mapping.")
            name = (
                key.rpartition("node_modules/")[2] if isinstance(key, str) else item.pop("name", "")
            )
            version = " ".join(str(item.get("version", "")).split())
            yield _Package(
                " ".join(str(name).split()) or "(project)", version, [*_flatten_fields(item)]
            )
    yield _Package(_TOP_LEVEL, "", [*_flatten_fields(document)])


def _parse_indented(text: str) -> Iterator[_Package]:
    """Yield the `NAME@VERSION:` blocks of a yarn or pnpm lock file, then all that remains."""
    top_level = _Package(_TOP_LEVEL, "", [])
    packages, parents = [], list[tuple[int, str, _Package]]()
    for line in filter(str.strip, text.split("\n")):
        indent, content = len(line) - len(line.lstrip()), line.strip()
        while parents and parents[-1][0] >= indent:
            parents.pop()
        prefix, package = parents[-1][1:] if parents else ("", top_level)
        header = _BLOCK_HEADER.fullmatch(content) or _OLD_PNPM_HEADER.fullmatch(content)
        if header and indent <= 2 and package is top_level:
            packages.append(package := _Package(header[1], header[2], []))
            parents.append((indent, "", package))
        elif content.startswith("#"):
            top_level.fields.append(("comment", content))
        elif field := re.fullmatch(r"""(?:- |("[^"]+"|'[^']+'|[^\s:]+):?(?: |$))(.*)""", content):
            key, value = (
                _join_keys(prefix, (field[1] or "item").strip("\"'")),
                field[2].strip("\"'"),
            )
            if not (indent or content.endswith(":") or ": " in content):
                raise ValueError("Expected `key: value` at the top level.")
            parents.append((indent, key, package))
            if checksum := re.fullmatch(r"\{integrity: ([\w+/=-]+)\}", value):
                key, value = "integrity", checksum[1]
            if key == "version" and package is not top_level:
                package.version = value
            elif value != f"{package.name}@npm:{package.version}":
                package.fields.append((key, value))
        else:
            raise ValueError("Expected a package, a field or a comment.")
    yield from (*packages, top_level)


def _parse_go_sum(text: str) -> Iterator[_Package]:
    for line in filter(str.strip, text.split("\n")):
        if not (match := re.fullmatch(r"(\S+) (v[^\s/]+)(/go\.mod)? (h1:\S+)\s*", line)):
            raise ValueError("Expected `MODULE VERSION HASH`.")
        yield _Package(match[1], match[2], [("hash", match[4])])


_parse_npm = partial(_parse_document, json.loads, ("packages", "dependencies"))
_parse_toml = partial(_parse_document, tomllib.loads, ("package", "packages"))
_PARSERS: dict[str, Callable[[str], Iterator[_Package]]] = {
    **dict.fromkeys(("package-lock.json", "npm-shrinkwrap.json"), _parse_npm),
    **dict.fromkeys(
        ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "Cargo.lock"), _parse_toml
    ),
    **dict.fromkeys(("yarn.lock", "pnpm-lock.yaml"), _parse_indented),
    "composer.lock": partial(_parse_document, json.loads, ("packages", "packages-dev")),
    "Pipfile.lock": partial(_parse_document, json.loads, ("default", "develop")),
    "go.sum": _parse_go_sum,
}
