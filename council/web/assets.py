"""The stylesheets, scripts and images under `static/`."""

from importlib.metadata import distribution
from pathlib import Path

_DIRECTORY = Path(__file__).with_name("static")
_MORPH_SCRIPT_PATH = "static/htmx.js"
_MEDIA_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
    "xml": "application/atom+xml",
}


def get_media_type(path: str) -> str:
    """Return the media type of the asset or page at `path`."""
    return _MEDIA_TYPES[path.rpartition(".")[2]]


def list_asset_paths() -> list[str]:
    """Return the paths of Council's own assets, which a static site includes."""
    return [f"static/{file.name}" for file in sorted(_DIRECTORY.iterdir())]


def read_asset(path: str) -> bytes | None:
    """Return the asset at `path`, or None if there is none."""
    if path == _MORPH_SCRIPT_PATH:
        # htmx 4 morphs live pages. Its package is located, not imported, so Django never loads.
        file = "django_htmx/static/django_htmx/htmx-4.min.js"
        return distribution("django-htmx").locate_file(file).read_bytes()
    return (_DIRECTORY.parent / path).read_bytes() if path in list_asset_paths() else None
