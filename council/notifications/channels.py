"""The ways to deliver a notice: the `notify` command, and an Apprise URL."""

import os
import subprocess
from collections.abc import Sequence
from typing import Protocol
lazy import logging
lazy import traceback

lazy import apprise

from council.config_paths import get_council_home
from council.errors import Unfinished
from council.llm.harness import strip_control_characters
from council.notifications.notices import Notice

NOTIFY_TIMEOUT_SECONDS = 20
RETRY_ADVICE = "Check the notice settings, then run `council notify` to send it again."
# A `notify` command may select on these events, so it receives each in a run of its own.
_UNGROUPED_EVENTS = frozenset(
    {"passed", "escalated", "no-quorum", "rejected", "confirmed-objection", "escalation"}
)
_HTTP_LOGGER_NAMES = (
    *("urllib3.connection", "urllib3.connectionpool", "urllib3.poolmanager", "urllib3.response"),
    *("urllib3.util.retry", "requests_oauthlib.oauth1_auth", "oauthlib.oauth1.rfc5849"),
)


class Channel(Protocol):
    secret: str
    """The URL, which identifies the channel and is never shown. It is empty for the command."""
    ungrouped_events: frozenset[str]

    def send_notice(self, notice: Notice) -> None:
        """Deliver `notice`. Raise `Unfinished` if that fails."""


class CommandChannel:
    """Runs `command` with the notice's text on stdin. Members' text is never an argument."""

    secret = ""
    ungrouped_events = _UNGROUPED_EVENTS

    def __init__(self, command: Sequence[str], timeout: float = NOTIFY_TIMEOUT_SECONDS) -> None:
        self._command, self._timeout = command, timeout

    def send_notice(self, notice: Notice) -> None:
        env = os.environ | {
            "COUNCIL_EVENT": notice.event,
            "COUNCIL_ENTRY": notice.entry,
            "COUNCIL_SLUG": notice.slug,
            "COUNCIL_SUBJECT": " ".join(strip_control_characters(notice.subject).split()),
            "COUNCIL_LINK": notice.link,
        }
        try:
            # Run in COUNCIL_HOME: in the clone or a shared directory, another user could plant a
            # module for the command to import.
            get_council_home().mkdir(mode=0o700, parents=True, exist_ok=True)
            # Mailers deliver from a child process, which must neither be killed nor inherit a pipe.
            status = subprocess.run(
                self._command,
                input=strip_control_characters(notice.text).encode(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=get_council_home(),
                env=env,
                timeout=self._timeout,
            ).returncode
        except subprocess.TimeoutExpired:
            problem = f"did not finish within {self._timeout:g} s"
        except OSError as error:
            problem = f"could not be started: {error.strerror}"
        else:
            if not status:
                return
            problem = f"exited with status {status}"
        raise Unfinished("notify-failed", f"The notify command {problem}.", RETRY_ADVICE)


class AppriseChannel:
    """Sends to `url`. Errors call it `name`, and omit Apprise's log, which may quote the URL."""

    ungrouped_events = frozenset[str]()

    def __init__(self, url: str, name: str) -> None:
        self.secret, self._name = url, name

    def send_notice(self, notice: Notice) -> None:
        _suppress_url_logs()
        # By default a service is sent the whole text, and may refuse a long one on every retry.
        separator = "&" if "?" in self.secret else "?"
        option = "" if "overflow=" in self.secret else f"{separator}overflow=split"
        service = apprise.Apprise.instantiate(self.secret + option)
        if service is None:
            message = f"{self._name} is not a URL that Apprise supports."
            raise Unfinished("notify-failed", message, RETRY_ADVICE)
        if not apprise.Apprise(service).notify(
            notice.body,
            notice.subject,
            body_format=apprise.NotifyFormat.TEXT,
            timeout=NOTIFY_TIMEOUT_SECONDS,
        ):
            message = f"{self._name} ({service.service_name}) did not accept the notice."
            raise Unfinished("notify-failed", message, RETRY_ADVICE)


def _suppress_url_logs() -> None:
    """Keep what Apprise and its HTTP libraries log about a notice from the program's handlers."""
    logging.getLogger("apprise").propagate = False
    for name in _HTTP_LOGGER_NAMES:
        logging.getLogger(name).addFilter(_is_outside_apprise)


def _is_outside_apprise(_: logging.LogRecord) -> bool:
    """Check the stack, since Apprise sends from its own threads, which may outlive the timeout."""
    names = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    return not any(name.partition(".")[0] == "apprise" for name in names)
