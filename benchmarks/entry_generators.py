"""Generators of realistic entry sequences. Each yields between steps, so they can interleave."""

from collections.abc import Iterator
from datetime import timedelta

from council.protocol import tally
from council.protocol.kinds import (
    disagreements,
    distillations,
    objections,
    proposals,
    schedules,
    votes,
)
from council.protocol.kinds.members import KeyEntry
lazy from benchmarks.records import RecordBuilder

type EntryGenerator = Iterator[object]
CHARTER_LINE = "Prefer a change that can be undone."
REVIEW_WINDOW = timedelta(hours=1)


def append_proposal(builder: RecordBuilder, slug: str, author: str) -> list[str]:
    """Propose a change and return its paths, which stay allocated until back in `free_paths`."""
    paths = builder.allocate_paths()
    entry = proposals.ProposalEntry(
        proposal=slug,
        subject="change",
        title=builder.generate_title(),
        text=builder.generate_text(3),
    )
    builder.append_revision(author, entry, paths)
    return paths


def append_objection(builder: RecordBuilder, slug: str, author: str) -> str:
    charter = builder.state.genesis.charter
    return builder.append_entry(
        author,
        objections.ObjectionEntry(
            proposal=slug, charter=charter, line=CHARTER_LINE, text=builder.generate_text(2)
        ),
    )


def generate_change(builder: RecordBuilder) -> EntryGenerator:
    proposer, objector, *others = builder.sample_seats(6)
    slug = builder.generate_slug()
    paths = append_proposal(builder, slug, proposer)
    yield
    objection = builder.sample_bool(0.15) and append_objection(builder, slug, objector)
    if objection:
        yield builder.append_entry(
            proposer, objections.EngagementEntry(on=objection, text=builder.generate_text(2))
        )
    if builder.sample_bool(0.6 if objection else 0.15):
        entry = proposals.RevisionEntry(
            proposal=slug, replaces=builder.get_revision_id(slug), text=builder.generate_text(3)
        )
        yield builder.append_revision(proposer, entry, paths)
    revision, deadline = builder.get_revision_id(slug), builder.now + REVIEW_WINDOW
    if objection:
        action = builder.random.choice(["withdraw", "withdraw", "downgrade", "confirm"])
        yield builder.append_entry(
            objector,
            objections.ReconsiderationEntry(
                on=objection, action=action, text=builder.generate_text(1)
            ),
        )
        if action == "confirm":
            action = builder.random.choice(["proceed", "uphold"])
            ruling = objections.RulingEntry(
                on=objection, action=action, revision=revision, text=builder.generate_text(1)
            )
            yield builder.append_entry("owner", ruling)
        if action == "uphold":
            return
    for seat in others[: builder.random.randint(0, 4)]:
        yield builder.append_entry(
            seat, proposals.RatificationEntry(proposal=slug, revision=revision, stance="ratify")
        )
    if builder.sample_bool(0.01):
        yield builder.append_entry(
            "owner", objections.VetoEntry(proposal=slug, text=builder.generate_text(1))
        )
        return
    while builder.now <= deadline:
        yield
    if builder.sample_bool(0.05):
        yield builder.append_entry(proposer, proposals.WithdrawalEntry(proposal=slug))
    else:
        yield builder.append_entry(
            proposer,
            proposals.LandedEntry(
                proposal=slug, revision=revision, commit=builder.land_proposal(slug)
            ),
        )
        if builder.sample_bool(0.1):
            yield builder.append_entry(
                "owner", schedules.OutcomeEntry(proposal=slug, good=builder.sample_bool(0.8))
            )
    builder.free_paths += paths


def generate_disagreement(builder: RecordBuilder) -> EntryGenerator:
    first, second, third = builder.sample_seats(3)
    disagreement_type = builder.random.choice(["factual", "value", "uncertainty"])

    def generate_position() -> dict:
        forecast = {
            "would_update": builder.generate_text(1),
            "estimate": builder.random.randint(1, 9) / 10,
        }
        fields = {
            "type": disagreement_type,
            "concern": builder.generate_text(1),
            "text": builder.generate_text(2),
        }
        return fields | (forecast if disagreement_type == "uncertainty" else {})

    parent_id = builder.append_entry(
        first,
        disagreements.DisagreementEntry(title=builder.generate_title(), **generate_position()),
    )
    yield
    yield builder.append_entry(
        second, disagreements.PositionEntry(on=parent_id, **generate_position())
    )
    if builder.sample_bool(0.3):
        yield builder.append_entry(third, distillations.ConcurrenceEntry(on=parent_id))
    if disagreement_type != "value":
        happened = builder.sample_bool(0.5) if disagreement_type == "uncertainty" else None
        settlement = disagreements.SettlementEntry(
            on=parent_id, how="evidence", happened=happened, text=builder.generate_text(2)
        )
        yield builder.append_entry(first, settlement)
    elif builder.sample_bool(0.5):
        yield builder.append_entry(
            "owner", distillations.DecisionEntry(on=parent_id, text=builder.generate_text(1))
        )


def generate_distillation(builder: RecordBuilder) -> EntryGenerator:
    chair, *recipients = builder.sample_seats(3)
    entry = distillations.DistillationEntry(
        to=recipients,
        constraints=[builder.generate_text(1), builder.generate_text(1)],
        text=builder.generate_text(1),
    )
    parent_id = builder.append_entry(chair, entry)
    yield
    for seat in recipients:
        yield builder.append_entry(seat, distillations.AcceptanceEntry(on=parent_id))


def generate_observation(builder: RecordBuilder) -> EntryGenerator:
    yield builder.append_entry(
        builder.random.choice(builder.members),
        distillations.ObservationEntry(text=builder.generate_text(3)),
    )


def generate_vote(builder: RecordBuilder) -> EntryGenerator:
    (chair,) = builder.sample_seats(1)
    slug, title = builder.generate_slug(), builder.generate_title()
    builder.append_entry(
        chair,
        proposals.ProposalEntry(
            proposal=slug, subject="question", title=title, text=builder.generate_text(2)
        ),
    )
    terms = votes.compute_terms(builder.state, builder.state.proposals[slug])
    convene = votes.ConveneEntry(
        proposal=slug,
        revision=builder.get_revision_id(slug),
        mode="blind",
        terms=terms,
        seconds=86_400,
    )
    parent_id = builder.append_entry(chair, convene)
    yield
    ballots = {
        seat: (
            "approve" if builder.sample_bool(0.85) else "reject",
            builder.generate_text(2),
            builder.random.randbytes(16).hex(),
        )
        for seat in terms.electorate
    }
    for seat, ballot in ballots.items():
        digest = tally.compute_ballot_digest(builder.state.id, parent_id, seat, *ballot)
        yield builder.append_entry(seat, votes.SealEntry(on=parent_id, digest=digest))
    for seat, (choice, reason, salt) in ballots.items():
        yield builder.append_entry(
            seat, votes.BallotEntry(on=parent_id, choice=choice, salt=salt, text=reason)
        )
    result = tally.count_ballots(builder.state, builder.state.convenes[parent_id])
    yield builder.append_entry(
        chair, votes.ReceiptEntry(on=parent_id, outcome=result.outcome, tally=result.tally)
    )


def generate_key_rotation(builder: RecordBuilder) -> EntryGenerator:
    (seat,) = builder.sample_seats(1)
    new_signer, old_signer = builder.create_signer(seat), builder.signers[seat]
    builder.append_entry(
        seat, KeyEntry(member=seat, add=new_signer.public, revoke=old_signer.fingerprint)
    )
    builder.signers[seat] = new_signer
    yield


WEIGHTS = {
    generate_change: 500,
    generate_disagreement: 200,
    generate_distillation: 100,
    generate_observation: 170,
    generate_vote: 25,
    generate_key_rotation: 4,
}
