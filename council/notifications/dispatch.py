"""Send each item once on each channel, grouping bursts."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from council.errors import Unfinished
from council.notifications.channels import RETRY_ADVICE, Channel
from council.notifications.ledger import OpenLedger, compute_token
from council.notifications.notices import Notice, NoticeFormatter
from council.queries.inbox_items import InboxItemView

MAX_SINGLE_NOTICES = 3
"""More new items than this make one grouped notice."""
RETENTION_DAYS = 30
"""How long a ledger remembers an item that has left the inbox."""


class Dispatcher:
    """One round of deliveries. A channel that fails is skipped, and does not affect the others."""

    def __init__(
        self, council_id: str, channels: Sequence[Channel], ledger: OpenLedger, now: datetime
    ) -> None:
        self._council_id, self._channels, self._now = council_id, channels, now
        self._ledger, self._save_ledger = ledger
        self._errors: dict[Channel, Unfinished] = {}
        self.sent_subjects: list[str] = []

    def is_cooling_down(self, cooldown: timedelta | None) -> bool:
        """Return whether the last delivery attempt was less than `cooldown` ago."""
        last = self._ledger.attempted_at
        return bool(cooldown and last and timedelta() <= self._now - last < cooldown)

    def send_items(self, items: Sequence[InboxItemView], formatter: NoticeFormatter) -> None:
        """Send each channel the `items` that it lacks. Raise `Unfinished` if saving fails.

        An item is marked after its delivery, so a crash in between repeats it and never loses it.
        """
        ledger, today = self._ledger, self._now.toordinal()
        tokens = {
            channel: {i.id: compute_token(self._council_id, channel.secret, i.id) for i in items}
            for channel in self._channels
        }
        current = {token for by_id in tokens.values() for token in by_id.values()}
        retained = {
            token: today if token in current else day
            for token, day in ledger.sent.items()
            if token in current or today - day <= RETENTION_DAYS
        }
        has_unsent = not current <= retained.keys()
        if has_unsent or retained != ledger.sent:
            ledger.sent = retained
            ledger.attempted_at = self._now if has_unsent else ledger.attempted_at
            self._save_ledger()  # Before any delivery: a read-only ledger would repeat each notice.
        sent_notices: dict[tuple[str, ...], str] = {}
        for channel, by_id in tokens.items():
            unsent = [item for item in items if by_id[item.id] not in ledger.sent]
            for batch in _iter_batches(channel, unsent):
                notice = (
                    formatter.format_group(batch) if batch[1:] else formatter.format_item(*batch)
                )
                if not self._try_delivery(channel, notice):
                    break
                ledger.sent.update((by_id[item.id], today) for item in batch)
                self._save_ledger()
                sent_notices[tuple(item.id for item in batch)] = notice.subject
        self.sent_subjects += sent_notices.values()

    def send_digest(self, notice: Notice, newest_entry: str) -> None:
        """Send `notice` on every channel. If all accept it, the next starts at `newest_entry`."""
        results = [self._try_delivery(channel, notice) for channel in self._channels]
        if any(results):
            self.sent_subjects.append(notice.subject)
        if results and all(results):
            self._ledger.digest_entry = newest_entry
            self._save_ledger()

    def raise_errors(self) -> None:
        """Raise one `Unfinished` that names each channel that failed, if any did."""
        if self._errors:
            message = " ".join(error.message for error in self._errors.values())
            raise Unfinished("notify-failed", message, RETRY_ADVICE)

    def _try_delivery(self, channel: Channel, notice: Notice) -> bool:
        if channel not in self._errors:
            try:
                channel.send_notice(notice)
            except Unfinished as error:
                self._errors[channel] = error
        return channel not in self._errors


def _iter_batches(channel: Channel, items: list[InboxItemView]) -> Iterator[list[InboxItemView]]:
    groupable = [item for item in items if item.event not in channel.ungrouped_events]
    if len(groupable) > MAX_SINGLE_NOTICES:
        yield from ([item] for item in items if item.event in channel.ungrouped_events)
        yield groupable
    else:
        yield from ([item] for item in items)
