"""The site of the current record, shared by the server's threads."""

import logging
import queue
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from council.errors import CouncilError
from council.protocol.state import State
from council.services.maintenance import VerifyResult, verify_record
from council.services.session import Session
from council.web.site import Lag, LiveStatus, SiteRenderer
from council.web.snapshot import Snapshot, fetch_revisions, take_snapshot

CLOCK_STEP_SECONDS = 30
"""How often pages are rendered again for the passage of time alone."""
SLOW_FETCH_SECONDS = 10
"""How long a fetch may be overdue before the pages say that they are behind."""
FETCH_WAIT_SECONDS = 10
"""How long a page waits for the fetch that it asked for."""
# These depend on refs alone, so each snapshot checks them again.
_REF_PROBLEM_CODES = ("rewritten", "other-council", "drift")

_log = logging.getLogger("session.web")


class Dashboard:
    """`open_session(sync)` returns a new `Session` on the clone, which fetches only if `sync`.

    `fetch_interval` is in seconds, or None if the server must not use the network.
    """

    def __init__(
        self,
        open_session: Callable[[bool], Session],
        accepts_consults: bool,
        fetch_interval: float | None,
    ) -> None:
        self.open_session, self._accepts_consults = open_session, accepts_consults
        self.fetch_interval = fetch_interval
        self._session = open_session(False)
        self._has_remote, self.now = self._session.has_remote, self._session.now
        self._lock, self._verifying = threading.Lock(), threading.Lock()
        self._snapshot: Snapshot | None = None
        self._site: SiteRenderer | None = None
        self._snapshot_inputs: object = None
        self._site_inputs: object = None
        self._failed_verification: VerifyResult | None = None
        self._revision_fetch_count = 0
        self._fetch_requests = queue.SimpleQueue[threading.Event]()
        self._fetch_error = ""
        self._last_fetch_time = self._session.record.last_fetch_time
        self._last_fetch_timestamp = time.time()

    @contextmanager
    def lock_site(self) -> Iterator[SiteRenderer]:
        """Yield the current site while holding its lock. Its version changes with any input."""
        with self._lock:
            snapshot, lag = self._refresh_snapshot(), self._get_lag()
            inputs = lag, snapshot.now().timestamp() // CLOCK_STEP_SECONDS
            if not self._site or self._site.snapshot is not snapshot or inputs != self._site_inputs:
                live = LiveStatus(secrets.token_hex(8), lag, self._accepts_consults)
                self._site, self._site_inputs = SiteRenderer(snapshot, live), inputs
            yield self._site

    @contextmanager
    def lock_state(self) -> Iterator[State]:
        """Yield the state at the last verified head while holding the site's lock."""
        with self._lock:
            yield self._session.get_state()

    def verify_fully(self) -> VerifyResult:
        """Fetch, verify the record from its first entry, and return the result.

        The pages then show it. Raise `Unfinished` if the fetch fails.
        """
        with self._verifying, self.open_session(bool(self.fetch_interval)) as session:
            verification = verify_record(session, full=True)
        if self._has_remote and not self.fetch_interval:
            verification.notes.append("Only this clone was checked, since the server is offline.")
        with self._lock:
            self._failed_verification = None if verification.sound else verification
            self._snapshot = None
        return verification

    def wait_for_fetch(self) -> None:
        """Have `poll_remote` fetch now, and wait up to `FETCH_WAIT_SECONDS` for it to finish."""
        if self.fetch_interval:
            self._fetch_requests.put(completion := threading.Event())
            completion.wait(FETCH_WAIT_SECONDS)

    def poll_remote(self, stop: threading.Event) -> None:
        """Fetch until `stop` is set, in its own `Session`, so that a fetch holds up no page."""
        with self.open_session(True) as session:
            fetched_head, completions = None, list[threading.Event]()
            while not stop.is_set():
                try:
                    session.get_state(fetch=True)
                    self._last_fetch_time, self._last_fetch_timestamp = session.now(), time.time()
                    self._fetch_error, head = "", session.record.offered_head
                    if head != fetched_head and fetch_revisions(session.repo):
                        fetched_head = head
                        self._revision_fetch_count += 1
                except CouncilError as error:
                    self._fetch_error = error.message
                except Exception as error:  # The thread must outlive a bug, and pages must say so.
                    _log.exception("The fetch failed.")
                    self._fetch_error = f"Council failed unexpectedly ({type(error).__name__})."
                while completions:
                    completions.pop().set()
                with suppress(queue.Empty):
                    completions.append(self._fetch_requests.get(timeout=self.fetch_interval))
                    while True:
                        completions.append(self._fetch_requests.get_nowait())

    def close(self) -> None:
        self._fetch_requests.put(threading.Event())  # Wakes `poll_remote`, so that it can stop.
        with self._lock:
            self._session.record.close()

    def _refresh_snapshot(self) -> Snapshot:
        """Return the snapshot, taken again if a ref has moved or revisions were fetched."""
        session = self._session
        state = session.get_state()
        tips = map(session.repo.get_tip, state.governed_branches)
        inputs = state, session.record.offered_head, self._revision_fetch_count, *tips
        if not self._snapshot or inputs != self._snapshot_inputs:
            snapshot, failure = (
                take_snapshot(session.record, session.now),
                self._failed_verification,
            )
            # A full verification can find what the cache hides, so its failure outlasts a refresh.
            if failure and not snapshot.faults and failure.head in (None, snapshot.head):
                is_transient = all(f.code in _REF_PROBLEM_CODES for f in failure.findings)
                snapshot = snapshot if is_transient else replace(snapshot, verification=failure)
            self._snapshot, self._snapshot_inputs = snapshot, inputs
        return self._snapshot

    def _get_lag(self) -> Lag | None:
        if not self._has_remote:
            return None
        if not self.fetch_interval:
            reason = "The server runs with `--offline`, so it does not fetch."
            return Lag(self._session.record.last_fetch_time, reason)
        if self._fetch_error:
            return Lag(self._last_fetch_time, self._fetch_error)
        if time.time() - self._last_fetch_timestamp > self.fetch_interval + SLOW_FETCH_SECONDS:
            return Lag(self._last_fetch_time, "The remote has not answered the latest fetch.")
        return None
