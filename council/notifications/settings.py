"""The notice settings, from `settings.yaml` and the environment. No error quotes a URL."""

import os
import re

from msgspec import Struct

from council.errors import BadInput
from council.llm.settings import load_settings
from council.notifications.channels import AppriseChannel, Channel, CommandChannel

MAX_URLS = 20
_PUBLIC_URL = re.compile(r"https?://(?:[\w.-]+|\[[\da-f:]+\])(?::\d{1,5})?(?:/[\w.~%-]+)*", re.A)


class NoticeSettings(Struct, frozen=True):
    """`public_url` is the dashboard's address with no trailing slash, or ""."""

    channels: list[Channel]
    public_url: str


def load_notice_settings() -> NoticeSettings:
    """Return the settings. COUNCIL_NOTIFY_URLS and COUNCIL_PUBLIC_URL override the file's.

    Raise `BadInput` if a setting has the wrong form.
    """
    settings = load_settings()
    urls, name = settings.notify_urls or [], "`notify_urls`"
    if from_environment := os.environ.get("COUNCIL_NOTIFY_URLS", "").split():
        urls, name = from_environment, "COUNCIL_NOTIFY_URLS"
    urls = [urls] if isinstance(urls, str) else urls
    if not (
        isinstance(urls, list)
        and len(urls) <= MAX_URLS
        and all(isinstance(url, str) and "://" in url for url in urls)
    ):
        message = f"{name} must be a list of at most {MAX_URLS} Apprise URLs."
        raise BadInput("bad-setting", message, "Write each like ntfys://HOST/TOPIC.")
    channels: list[Channel] = [CommandChannel(settings.notify)] if settings.notify else []
    channels += (
        AppriseChannel(url, f"URL {urls.index(url) + 1} of {name}") for url in dict.fromkeys(urls)
    )
    public_url = os.environ.get("COUNCIL_PUBLIC_URL", "").strip() or settings.public_url
    return NoticeSettings(channels, _parse_public_url(public_url) if public_url else "")


def _parse_public_url(value: object) -> str:
    if isinstance(value, str) and _PUBLIC_URL.fullmatch(url := value.rstrip("/")):
        return url
    raise BadInput(
        "bad-setting",
        "`public_url` must be an HTTP URL with no password, query or fragment.",
        "Write it like https://council.example.com.",
    )
