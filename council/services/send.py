"""Send a member's outbox, together with entries for new landings and findings."""

from collections.abc import Sequence

from council.record.outbox import Outbox, PendingEntry
from council.record.sync import EntrySender, PushResult
from council.services.after_send import run_after_send
from council.services.landing_notes import collect_landing_notes
from council.services.session import Session


def send_entries(
    session: Session,
    new_entries: Sequence[PendingEntry] = (),
    push: bool = True,
    is_explicit: bool = False,
) -> PushResult:
    """Commit the member's outbox and `new_entries` to the record, and return the push result.

    A key that prompts signs only those entries. If the member ran `sync` (`is_explicit`), it also
    signs orphaned entries again. Raise `CouncilError` if signing or pushing fails.
    """
    sender = EntrySender(
        session.record,
        Outbox(session.repo, session.member),
        session.identity.get_signer,
        session.now,
        new_entries,
    )
    is_silent = push and session.identity.get_signer(session.get_state()).is_in_process
    landing_entries, audited_tips = (
        collect_landing_notes(session, new_entries) if is_silent else ([], {})
    )
    push_result = sender.send_entries(
        landing_entries, push, resend_orphans=is_silent or is_explicit
    )
    with session.record.acquire_lock():
        for ref, tip in audited_tips.items():
            session.repo.set_ref(ref, tip)
    run_after_send(session, push_result, is_pushed=push and bool(session.repo.remote_url))
    return push_result
