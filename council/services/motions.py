"""`promote`, `demote`, `expel` and `amend` (V7)."""

from collections.abc import Iterator

from msgspec import Struct

from council.errors import BadInput
from council.git.incomplete_clones import backfill_recent_history
from council.protocol.charter import (
    Charter,
    Class,
    read_charter,
    read_settings,
)
from council.protocol.charter_input import normalize_charter
from council.protocol.kinds.motions import check_amendment
from council.protocol.kinds.proposals import ProposalEntry
from council.protocol.model import Motion
from council.protocol.secrets import refuse_secrets
from council.protocol.state import State
from council.queries.proposals import list_record_reasons
from council.services.baselines import add_baseline
from council.services.class_history import ClassHistory, match_history, resolve_history_count
from council.services.identity import check_name, parse_model, resolve_member_name
from council.services.inputs import File, read_file
from council.services.lookup import make_unique_slug
from council.services.session import Session
from council.services.transaction import Transaction, WriteResult
from council.services.write import run_transaction
from council.signing.signers import read_public_key
from council.views.labels import describe_motion, format_duration
lazy from council.review.prompt_context import format_charter_diff


class AmendResult(Struct):
    """The changes of an amendment, and how many seats it `needs`.

    A dry run has a `history` and no `id`.
    """

    changes: list[str]
    diff: str
    threshold: str
    needs: int
    seats: int
    id: str | None = None
    kind: str = "proposal"
    commit: str | None = None
    synced: bool = False
    slug: str | None = None
    notes: list[str] = []
    history: ClassHistory | None = None


def move_promotion(
    session: Session, name: str, *, reason: str = "", model: str = ""
) -> WriteResult:
    """File a motion to seat an observer, or a newcomer given as `NAME=PUBKEY`.

    Return a `WriteResult`. Raise `BadInput` if `name` is unknown or `model` is given for an
    existing member, or `Refused` if the rules forbid the motion.
    """
    name, _, key_spec = name.partition("=")
    if key_spec:
        motion = Motion("promote", check_name(name), read_public_key(key_spec), *parse_model(model))
        return _file_motion(session, motion, reason)
    if model:
        advice = f"Use `council member describe {name} --model {model}`."
        raise BadInput("bad-model", "Only a newcomer's motion names a model.", advice)
    try:
        return _file_motion(session, Motion("promote", name), reason)
    except BadInput as error:
        if error.code == "no-such-member":
            error.next += f" For a newcomer, `council key new {name}`, then give {name}=PUBKEY."
        raise


def move_demotion(session: Session, name: str, *, reason: str = "") -> WriteResult:
    """File a motion to make the seat `name` an observer. That seat does not vote on it.

    Return a `WriteResult`. Raise `BadInput` if `name` is not a member, or `Refused` if the rules
    forbid the motion.
    """
    return _file_motion(session, Motion("demote", name), reason)


def move_expulsion(session: Session, name: str, *, reason: str = "") -> WriteResult:
    """File a motion to remove the seat or observer `name`. That member does not vote on it.

    Return a `WriteResult`. Raise `BadInput` if `name` is not a member, or `Refused` if the rules
    forbid the motion.
    """
    return _file_motion(session, Motion("expel", name), reason)


def move_amendment(
    session: Session,
    file: File,
    *,
    title: str = "",
    dry_run: bool = False,
    history: int | None = None,
    decree: bool = False,
    reason: str = "",
) -> AmendResult:
    """File a motion to replace the charter with `file`.

    `dry_run` only validates it, and matches the last `history` commits (default 500) against it.
    With `decree`, an overseer enacts it at once for the given `reason` (H5).
    Return an `AmendResult`, without `id` or `slug` in a dry run. Raise `BadInput` if `file` is
    unreadable or not a valid charter, or `Refused` if the rules forbid the motion.
    """
    reason = (reason or "").strip()
    if decree != bool(reason):
        message = "A decree needs a reason, and only a decree takes one."
        raise BadInput("no-reason", message, "Give both --decree and --reason, or neither.")
    history_count = resolve_history_count(history, dry_run)
    text = normalize_charter(read_file(file))
    title = title.strip() or "Amend the charter"
    if dry_run:
        state = session.get_state(fetch=True)
        check_amendment(state, state.genesis.charter, text)
        refuse_secrets(text.encode())
        preview, branch = _describe_amendment(state, text), state.genesis.branch
        trees, tip = session.record.trees, session.repo.get_tip(branch)
        if session.sync_enabled:
            backfill_recent_history(session.repo, tip, history_count)
        preview.history = match_history(
            trees, state, read_charter(text), branch, tip, history_count
        )
        return preview

    amendment = None

    def add_entries(transaction: Transaction) -> None:
        nonlocal amendment
        state = transaction.state
        slug, amends = make_unique_slug(state, title, "amendment"), state.genesis.charter
        previous_charter = state.charter
        amendment = _describe_amendment(state, text)  # A decree replaces the current charter.
        transaction.add_entry(
            ProposalEntry(
                proposal=slug,
                subject="charter",
                title=title,
                amends=amends,
                text=text,
                decree=reason,
            )
        )

        add_baseline(session, transaction, previous_charter)

    result = _get_motion_result(run_transaction(session, add_entries))
    assert amendment
    if decree:
        result.notes.insert(0, "It is enacted.")
    amendment.id, amendment.commit, amendment.synced = result.id, result.commit, result.synced
    amendment.slug, amendment.notes = result.slug, result.notes
    return amendment


def _file_motion(session: Session, requested: Motion, reason: str) -> WriteResult:
    def add_entries(transaction: Transaction) -> None:
        motion = requested
        if not motion.key:
            motion = Motion(motion.action, resolve_member_name(transaction.state, motion.member))
        slug = make_unique_slug(transaction.state, f"{motion.action} {motion.member}", "motion")
        title = describe_motion(motion)[0].upper() + describe_motion(motion)[1:]
        transaction.add_entry(
            ProposalEntry(proposal=slug, subject="seat", title=title, motion=motion, text=reason)
        )

    return _get_motion_result(run_transaction(session, add_entries))


def _get_motion_result(transaction: Transaction) -> WriteResult:
    result = transaction.get_result()
    reasons = list_record_reasons(
        transaction.state, transaction.state.proposals[result.slug or ""], transaction.now
    )
    steps = [
        f"{reason.message} Next: `{reason.next}`."
        for reason in reasons
        if reason.code != "enactment"
    ]
    result.notes = (
        steps + [reason.message for reason in reasons if reason.code == "enactment"] + result.notes
    )
    return result


def _describe_amendment(state: State, text: str) -> AmendResult:
    current, seat_count = state.charter, len(state.roster.list_names("seat"))
    threshold, changes = (
        current.thresholds["charter"],
        list(_iter_setting_changes(current, read_charter(text))),
    )
    return AmendResult(
        changes,
        format_charter_diff(current.text, text),
        str(threshold),
        threshold.get_required_count(seat_count),
        seat_count,
    )


def _iter_setting_changes(old: Charter, new: Charter) -> Iterator[str]:
    """Yield each effective setting that changes. A text diff hides changes to or from a default."""
    before, after = _format_settings(old), _format_settings(new)
    for name in before | after:
        if before.get(name) != after.get(name):
            yield f"{name}: {before.get(name) or 'none'} -> {after.get(name) or 'none'}"


def _format_settings(charter: Charter) -> dict[str, str]:
    durations = ("window", "hold", "veto_window", "stale_after", "vote_deadline")
    settings = {name: format_duration(getattr(charter, name)) for name in durations}
    settings["confirmed_objection"] = "proceed" if charter.confirmed_proceeds else "overseer"
    settings["governed"], settings["quorum"] = ", ".join(charter.governed), str(charter.quorum)
    settings["ungoverned"] = _format_paths(charter, "ungoverned", "")
    settings["shared_paths"] = _format_paths(charter, "shared_paths", "changelogs and lock files")
    settings |= {f"threshold {name}": str(share) for name, share in charter.thresholds.items()}
    for name, change_class in charter.classes.items():
        settings |= {
            f"class {name}, {key}": value
            for key, value in _format_class(change_class).items()
            if value
        }
    settings.pop("class default, window", None)
    return settings


def _format_paths(charter: Charter, name: str, default: str) -> str:
    """Return the patterns of the setting `name` as they were written."""
    setting = read_settings(charter.text).get(name, default)
    return setting if isinstance(setting, str) else ", ".join(setting)


def _format_class(change_class: Class) -> dict[str, str]:
    return {
        name: ", ".join(getattr(change_class, name))
        for name in ("paths", "content", "words", "targets")
    } | {
        "except": ", ".join(change_class.except_paths),
        "window": format_duration(change_class.window) if change_class.window else "",
        "ratifications": str(change_class.ratifications or ""),
        "overseer": "yes" if change_class.overseer else "",
        "vote": str(change_class.vote or ""),
    }
