"""The large and binary files of the project, and the changes to them. All are deterministic."""

import base64
import hashlib
import json
import random
import struct
import zlib
from itertools import product

type Files = dict[str, bytes]

_LOCK_PATH, _CLIENT_PATH = "web/package-lock.json", "web/src/api.generated.js"
_TOPICS = (
    *("comments", "downloads", "folders", "logins", "previews", "searches"),
    *("shares", "storage", "tags", "teams", "uploads", "versions"),
)
_PERIODS = ("hour", "day", "week", "month", "year")
_PACKAGE_WORDS = (
    *("array", "async", "buffer", "cache", "color", "config", "css", "date", "deep", "dom"),
    *("emit", "fast", "glob", "hash", "html", "icon", "json", "kit", "lint", "map", "merge"),
    *("mime", "path", "plugin", "queue", "source", "stream", "ui", "url", "utils"),
)
_REPORT = '''"""The report of {topic} by {period}."""

import csv
import io

from flask import Blueprint, g, request

from shelf import db
from shelf.auth import require_role

blueprint = Blueprint("{topic}_by_{period}", __name__)
COLUMNS = ("{period}", "{topic}", "change")


def load_{topic}_by_{period}(team_id, start, end):
    rows = db.query(
        "SELECT date_trunc(%s, at), count(*) FROM {topic}_events "
        "WHERE team_id = %s AND at BETWEEN %s AND %s GROUP BY 1 ORDER BY 1",
        "{period}",
        team_id,
        start,
        end,
    )
    previous = 0
    for period, count in rows:
        yield {{"{period}": period, "{topic}": count, "change": count - previous}}
        previous = count


@blueprint.get("/reports/{topic}/{period}.csv")
@require_role("admin")
def export_{topic}_by_{period}():
    output = io.StringIO()
    writer = csv.DictWriter(output, COLUMNS)
    writer.writeheader()
    start, end = request.args["start"], request.args["end"]
    writer.writerows(load_{topic}_by_{period}(g.user.team_id, start, end))
    return output.getvalue(), {{"Content-Type": "text/csv"}}
'''
_REPORT_PACKAGE = b'''"""Each module of this package is one report."""

import importlib
import pkgutil


def register_reports(app):
    for module in pkgutil.iter_modules(__path__):
        app.register_blueprint(importlib.import_module(f".{module.name}", __name__).blueprint)
'''
_ENTRY_POINT = b'''"""The entry point of the web server."""

from shelf.api import app
from shelf.reports import register_reports

register_reports(app)
'''


def build_base_files() -> Files:
    """Return the files of the project that are not in `project.txt`."""
    reports = {
        f"shelf/reports/{topic}_by_{period}.py": _REPORT.format(topic=topic, period=period).encode()
        for topic, period in product(_TOPICS, _PERIODS)
    }
    return reports | {
        "shelf/reports/__init__.py": _REPORT_PACKAGE,
        "shelf/wsgi.py": _ENTRY_POINT,
        _LOCK_PATH: _build_lock_file(is_bumped=False),
        _CLIENT_PATH: _build_client(has_signal=False),
        "web/assets/logo.png": _build_png(64, seed=1),
    }


def bump_dependencies(files: Files) -> None:
    files[_LOCK_PATH] = _build_lock_file(is_bumped=True)


def move_reports(files: Files) -> None:
    for path in [path for path in files if path.startswith("shelf/reports/")]:
        files[path.replace("/reports/", "/analytics/")] = files.pop(path)
    files["shelf/wsgi.py"] = _ENTRY_POINT.replace(b"shelf.reports", b"shelf.analytics")


def reformat_reports(files: Files) -> None:
    for path in [path for path in files if path.startswith("shelf/reports/")]:
        files[path] = files[path].replace(b'"', b"'")


def add_messages(files: Files) -> None:
    actions = ("open", "copy", "rename", "move", "restore", "export", "print", "retry", "sort")
    templates = {
        "title": "{Action} {noun}",
        "hint": "Choose the {noun} that you would like to {action}.",
        "progress": "Please wait whilst we {action} the {noun}.",
        "done": "We have finished your request to {action} the {noun}.",
        "error": "Sorry, we could not {action} the {noun}. Please try again.",
        "denied": "You are not authorised to {action} this {noun}.",
        "offline": "You cannot {action} a {noun} whilst you are offline.",
    }
    nouns = (
        *("attachment", "bookmark", "catalogue", "comment", "document", "draft", "favourite"),
        *("folder", "label", "licence", "link", "preview", "report", "share", "tag", "version"),
    )
    messages = {
        f"{noun}.{action}.{key}": text.format(noun=noun, action=action, Action=action.title())
        for noun, action, (key, text) in product(nouns, actions, templates.items())
    }
    files["web/locales/en-GB.json"] = json.dumps(messages, indent=2).encode() + b"\n"


def regenerate_client(files: Files) -> None:
    files[_CLIENT_PATH] = _build_client(has_signal=True)


def replace_logo(files: Files) -> None:
    files["web/assets/logo.png"] = _build_png(96, seed=2)


def add_screenshot(files: Files) -> None:
    files["docs/folder-view.png"] = _build_png(300, seed=3)


def add_font(files: Files) -> None:
    files["web/assets/heading.woff2"] = b"wOF2\0\1\0\0" + random.Random(4).randbytes(24_000)


def _build_lock_file(is_bumped: bool) -> bytes:
    """Return about 300 KB. A bump raises the minor version of every fourth package."""
    packages: dict[str, object] = {"": {"name": "shelf-web", "dependencies": {"ui-kit": "^4.1.0"}}}
    names = [f"{first}-{second}" for first, second in product(_PACKAGE_WORDS, repeat=2)]
    for index, name in enumerate(names):
        minor = 1 + index % 7 + (is_bumped and index % 4 == 3)
        version = f"{4 if name == 'ui-kit' else 1 + index % 5}.{minor}.{index % 3}"
        digest = base64.b64encode(hashlib.sha512(f"{name}{version}".encode()).digest()).decode()
        packages[f"node_modules/{name}"] = {
            "version": version,
            "resolved": f"https://registry.npmjs.org/{name}/-/{name}-{version}.tgz",
            "integrity": f"sha512-{digest}",
            "license": "MIT",
            "engines": {"node": ">=20"},
        }
    document = {"name": "shelf-web", "lockfileVersion": 3, "requires": True, "packages": packages}
    return json.dumps(document, indent=2).encode() + b"\n"


def _build_client(has_signal: bool) -> bytes:
    parameter = ", signal" if has_signal else ""
    functions = (
        f"export async function {verb}{topic.title()}By{period.title()}(query{parameter}) {{\n"
        f"  const url = `/reports/{topic}/{period}.csv?${{new URLSearchParams(query)}}`;\n"
        f'  return fetch(url, {{ method: "{verb.upper()}"{parameter} }});\n}}\n\n'
        for topic, period, verb in product(_TOPICS, _PERIODS, ("get", "head", "options"))
    )
    return "".join(["// Generated from the API's schema. Do not edit.\n\n", *functions]).encode()


def _build_png(size: int, seed: int) -> bytes:
    """Return a square greyscale image of noise."""

    def build_chunk(content: bytes) -> bytes:
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    generator = random.Random(seed)
    rows = b"".join(b"\0" + generator.randbytes(size) for _ in range(size))
    header = b"IHDR" + struct.pack(">II5B", size, size, 8, 0, 0, 0, 0)
    chunks = (header, b"IDAT" + zlib.compress(rows), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(build_chunk, chunks))
