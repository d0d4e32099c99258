"""An independent statement of O5, read from the raw entries and not from the gate's state.

Content that was stopped lands only if someone entitled signed for it afterwards. A stop that any
later entry may have ended is left out, so every violation that this reports is a real one.
"""

from dataclasses import dataclass


@dataclass
class Stop:
    """The entry at `index` stopped `slug`. Besides the owner, all of `dissenters` may sign."""

    index: int
    slug: str
    dissenters: set[str]


def list_unsigned_stops(council, slug):
    """Return the stops on the content of `slug`'s latest revision that nobody entitled lifted."""
    entries = [entry for entry in reversed(council.log(limit=0).entries) if not entry.void]
    revision_index, revision = _list_revisions(entries, slug)[-1]
    ratifications = [
        (index, entry.author)
        for index, entry in enumerate(entries)
        if entry.kind == "ratification" and entry.facts["revision"] == revision.id
    ]
    signatures = [*ratifications, (revision_index, revision.author)]
    unsigned_stops = []
    for stop in _iter_stops(entries, slug):
        stopped_blobs = {
            blob
            for index, stopped in _list_revisions(entries, stop.slug)
            if index < stop.index
            for blob in _get_new_blobs(stopped)
        }
        signers = {author for index, author in signatures if index > stop.index}
        is_signed = "owner" in signers or (stop.dissenters and stop.dissenters <= signers)
        if stopped_blobs & _get_new_blobs(revision) and not is_signed:
            unsigned_stops.append(stop)
    return unsigned_stops


def _list_revisions(entries, slug):
    return [
        (index, entry)
        for index, entry in enumerate(entries)
        if entry.proposal == slug and entry.kind in ("proposal", "revision")
    ]


def _get_new_blobs(revision):
    return {new[-40:] for _, _, new in revision.facts["changes"] if new}


def _iter_stops(entries, landing_slug):
    for index, entry in enumerate(entries):
        later = [other for other in entries[index + 1 :] if other.proposal == entry.proposal]
        releasers = {other.author for other in later if other.facts.get("guard") == entry.id}
        if entry.kind == "veto" and not releasers:
            yield Stop(index, entry.proposal, set())
        elif entry.kind == "objection":
            actions = {
                other.facts.get("action") for other in later if other.facts.get("on") == entry.id
            }
            if (
                "uphold" in actions
                and releasers - {entry.author} == set()
                and "owner" not in releasers
            ):
                yield Stop(index, entry.proposal, set())
            elif not releasers and actions <= {None, "confirm"}:
                yield Stop(index, entry.proposal, {entry.author})
        elif entry.kind == "ballot" and entry.proposal != landing_slug:
            ballots = [
                other
                for other in entries[: index + 1]
                if other.kind == "ballot" and other.facts["on"] == entry.facts["on"]
            ]
            rejecters = {other.author for other in ballots if other.facts["choice"] == "reject"}
            is_second_rejection = entry.facts["choice"] == "reject" and len(rejecters) == 2
            may_have_ended = any(
                other.kind in ("convene", "decree", "landed", "release") for other in later
            )
            if is_second_rejection and not may_have_ended:
                proposer = _list_revisions(entries, entry.proposal)[0][1].author
                yield Stop(index, entry.proposal, rejecters - {proposer})
