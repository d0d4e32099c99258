"""Guards (O5): what blocked a proposal also keeps a refiling of it from passing on silence.

A guard key identifies part of a proposal: `path/PATH`, `blob/ID` (new content), `gone/ID/PATH` (a
deletion), `question/DIGEST`, `charter/DIGEST` or `motion/ACTION/MEMBER`.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from operator import attrgetter

from msgspec import Struct

from council.protocol import status, tally
from council.protocol.classes import fold_text, normalize_words
from council.protocol.model import Change, Convene, EntryHeader, Objection, Proposal, Revision
from council.protocol.state import State

PATH_GUARD_DAYS = 30
EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
_TRIVIAL_KEYS = {
    "blob/" + hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()
    for content in (b"\n", b"\r\n", b"\n\n")
}


class Guard(Struct):
    """The guard keys of `proposal` that the entry `blocker` guards.

    An overseer's ratification satisfies it, or that of all `dissenters` if there are any.
    `is_residual` means that the proposal went on, and only its earlier content stays guarded.
    `ballot_ids` are the entries that may have been its blocker earlier in the same vote.
    """

    blocker: EntryHeader
    proposal: Proposal
    guard_keys: set[str]
    dissenters: list[str] = []
    is_residual: bool = False
    ballot_ids: list[str] = []

    @property
    def objector(self) -> str:
        """The objector who may release this guard, or "" if only an overseer may."""
        return self.dissenters[0] if self.dissenters and self.blocker.kind == "objection" else ""


def _make_path_key(path: str) -> str:
    """Return the guard key of `path`."""
    return f"path/{fold_text(path)}"


def is_content_key(guard_key: str) -> bool:
    """Return whether `guard_key` identifies content, as opposed to a path."""
    return not guard_key.startswith("path/")


def list_guarded_paths(guard_keys: set[str], paths: Iterable[str]) -> list[str]:
    """Return the `paths` that `guard_keys` include, sorted and in their own letter case."""
    return sorted({path for path in paths if _make_path_key(path) in guard_keys})


def is_permanent_key(state: State, guard_key: str) -> bool:
    """Return whether `guard_key` still applies after `PATH_GUARD_DAYS`."""
    return is_content_key(guard_key) and (state.has_format(2) or not guard_key.startswith("gone/"))


def iter_path_prefixes(path: str) -> Iterator[str]:
    """Yield `path`, then each of its parent directories."""
    while path:
        yield path
        path = path.rpartition("/")[0]


def get_change_guard_keys(changes: Iterable[Change]) -> set[str]:
    """Return the guard keys of `changes`."""
    guard_keys = set()
    for change in changes:
        guard_keys.add(_make_path_key(change.path))
        if (blob := change.new[-40:]) not in ("", EMPTY_BLOB):
            guard_keys.add(f"blob/{blob}")
        elif change.old:
            guard_keys.add(f"gone/{change.old[-40:]}/{fold_text(change.path)}")
    return guard_keys


def get_guard_keys(
    proposal: Proposal, revisions: list[Revision], paths: Iterable[str] = ()
) -> set[str]:
    """Return the guard keys of `revisions`, limited to changes under `paths` if any are given."""
    if proposal.motion:
        return {f"motion/{proposal.motion.action}/{proposal.motion.member}"}
    if proposal.subject != "change":
        texts = (normalize_words(revision.header.text).encode() for revision in revisions)
        return {f"{proposal.subject}/{hashlib.sha256(text).hexdigest()}" for text in texts}
    changes = (change for revision in revisions for change in revision.changes)
    if paths := set(paths):
        changes = (
            change for change in changes if not paths.isdisjoint(iter_path_prefixes(change.path))
        )
    return get_change_guard_keys(changes)


def list_guards(state: State, proposal: Proposal) -> list[Guard]:
    """Return the unreleased guards of `proposal`."""
    if proposal.subject in ("charter", "seat") and not state.has_format(2):
        return []
    objections = (state.objections[objection_id] for objection_id in proposal.objections)
    guards = [_find_objection_guard(state, proposal, objection) for objection in objections]
    if proposal.veto and state.is_effective(proposal.veto):
        guards.append(Guard(proposal.veto, proposal, get_guard_keys(proposal, proposal.revisions)))
    guards += [_find_rejection_guard(state, proposal, is_binding) for is_binding in (True, False)]
    return [
        guard for guard in guards if guard and guard.guard_keys and not _is_released(state, guard)
    ]


def is_satisfied(state: State, guard: Guard, signers: set[str]) -> bool:
    """Return whether the ratifications of `signers` satisfy `guard`."""
    has_dissenters = bool(guard.dissenters) and signers.issuperset(guard.dissenters)
    return has_dissenters or any(map(state.is_overseer, signers))


def find_overlap(state: State, guard: Guard, guard_keys: set[str]) -> set[str]:
    """Return the `guard_keys` that `guard` stops, without trivial content and shared paths.

    A shared path counts if the objection names it, or the stopped proposal changes nothing else.
    Its stopped content always counts.
    """
    overlap = guard.guard_keys & guard_keys
    if not (overlap and state.has_format(2)):
        return overlap
    overlap -= _TRIVIAL_KEYS
    objection = state.objections.get(guard.blocker.id)
    if not state.charter.shared_paths or (objection and objection.paths):
        return overlap
    is_shared = re.compile(state.charter.shared_paths, re.I | re.S).search
    exempt_keys = set[str]()
    for revision in guard.proposal.revisions:
        shared_paths = [change.path for change in revision.changes if is_shared(change.path)]
        if len(shared_paths) == len(revision.changes):
            return overlap
        exempt_keys.update(map(_make_path_key, shared_paths))
    return overlap - exempt_keys


def find_guarding_slugs(
    state: State, guard_keys: Iterable[str], since: int | None = None
) -> set[str]:
    """Return the slugs of the proposals that guard any of `guard_keys`.

    With `since`, include guards that ended at or after that log position.
    """
    return {
        slug
        for guard_key in guard_keys
        for slug, end_position in state.get_index(f"guard/{guard_key}").items()
        if not end_position or (since is not None and end_position >= since)
    }


def _is_released(state: State, guard: Guard) -> bool:
    """Return whether a release applies. Upholding an objection cancels the objector's release."""
    releases = map(guard.proposal.releases.get, (guard.blocker.id, *guard.ballot_ids))
    if not (release := next(filter(state.is_effective, releases), None)):
        return False
    is_by_objector = guard.blocker.kind == "objection" and release.author == guard.blocker.author
    return not is_by_objector or bool(guard.objector) or state.is_overseer(release.author)


def get_earlier_content(proposal: Proposal, stopped_keys: set[str], accepted: Revision) -> set[str]:
    """Return the content keys among `stopped_keys` that the revision `accepted` does not have."""
    return set(filter(is_content_key, stopped_keys - get_guard_keys(proposal, [accepted])))


def _find_objection_guard(state: State, proposal: Proposal, objection: Objection) -> Guard | None:
    header, revisions = objection.header, proposal.revisions
    objection_status = status.get_objection_status(state, objection)
    is_residual = state.has_format(2) and objection_status in ("withdrawn", "downgraded")
    if is_residual:
        ending = next(
            step.header
            for step in objection.steps
            if step.action in ("withdraw", "downgrade") and state.is_effective(step.header)
        )
        revisions = [
            revision for revision in revisions if revision.header.position < ending.position
        ]
        if revisions[-1].header.position < header.position or status.is_voided(state, header):
            return None  # No new revision caused the objector to end it.
    elif objection_status not in (*status.OPEN_OBJECTION_STATUSES, "upheld", "proceed"):
        return None
    guard_keys = get_guard_keys(proposal, revisions, objection.paths)
    if is_residual or objection_status == "proceed":
        guard_keys = get_earlier_content(proposal, guard_keys, revisions[-1])
    is_overseers = objection_status == "upheld" and state.has_format(2)
    return Guard(header, proposal, guard_keys, [] if is_overseers else [header.author], is_residual)


def _find_rejection_guard(state: State, proposal: Proposal, is_binding: bool) -> Guard | None:
    """Return the guard of the latest binding, or advisory, rejection of any revision."""
    passed = None
    for index, revision in reversed(list(enumerate(proposal.revisions))):
        vote = _find_last_verdict(state, revision, is_binding)
        has_passed = vote and vote[1].outcome == "passed" and not is_binding
        if has_passed or status.has_passed(state, revision):
            if not state.has_format(2):
                return None
            passed = passed or revision
            continue
        blocker = status.find_rejection(state, revision) if is_binding else None
        ballots = vote[1].ballots.values() if vote and vote[1].is_rejection else ()
        rejections = [ballot.header for ballot in ballots if ballot.choice == "reject"]
        # The ballots suffice, so a proposer gains nothing by leaving the vote unclosed.
        if not (blocker := blocker or max(rejections, key=attrgetter("position"), default=None)):
            continue
        guard = Guard(blocker, proposal, get_guard_keys(proposal, proposal.revisions))
        guard.ballot_ids = [header.id for header in rejections]
        if not is_binding:
            guard.dissenters = [
                header.author
                for header in rejections
                if header.author != proposal.excluded_reviewer
            ]
        if accepted := passed or _find_accepted_landing(state, guard):
            stopped_keys = get_guard_keys(proposal, proposal.revisions[: index + 1])
            guard.guard_keys = get_earlier_content(proposal, stopped_keys, accepted)
            guard.is_residual = True
        return guard
    return None


def _find_accepted_landing(state: State, guard: Guard) -> Revision | None:
    """Return the guarded proposal's revision if it landed with the ratifications that it needs."""
    revision = guard.proposal.latest_revision
    ratifications = status.get_ratifications(state, revision).items()
    signers = {name for name, header in ratifications if header.position > guard.blocker.position}
    is_accepted = state.has_format(2) and revision.landed and is_satisfied(state, guard, signers)
    return revision if is_accepted else None


def _find_last_verdict(
    state: State, revision: Revision, is_binding: bool
) -> tuple[Convene, tally.VoteCount] | None:
    """Return the last format-2 vote that closed as passed, or whose ballots reject `revision`."""
    for convene in (state.convenes[convene_id] for convene_id in reversed(revision.convenes)):
        if convene.binding == is_binding and state.has_format(2, convene.header):
            count = tally.count_ballots(state, convene)
            if count.is_rejection or (convene.receipt and count.outcome == "passed"):
                return convene, count
    return None
