"""Compare the tally with a reference implementation of V4 and V5, replaying without git."""

import random
from datetime import UTC, datetime
from fractions import Fraction
from itertools import product

import pytest

from council.crypto import public_keys
from council.protocol import entry_codec, replay, status, tally
from council.protocol.charter import read_charter
from council.protocol.kinds import votes
from council.protocol.kinds.genesis import Founder, GenesisEntry
from council.protocol.kinds.proposals import ProposalEntry
from council.protocol.model import Motion, Share
from council.protocol.state import State
from council.signing.key_files import generate_ssh_key

CHOICES = ("approve", "reject", "escalate", "abstain")
CHARTER = "# Charter\n\nBe honest.\n"
SALT = "0" * 32
MEETS_THRESHOLD = {
    "ordinary": lambda approvals, seats: 2 * approvals > seats,
    "promote": lambda approvals, seats: 2 * approvals > seats,
    "demote": lambda approvals, seats: 3 * approvals >= 2 * seats and approvals >= 2,
    "expel": lambda approvals, seats: 3 * approvals >= 2 * seats and approvals >= 2,
    "charter": lambda approvals, seats: 4 * approvals >= 3 * seats and approvals >= 1,
}


def compute_expected_outcome(rule, ballots):
    """Return the outcome by a second implementation of V4 and V5. A missing ballot is None."""
    seats = len(ballots)
    approvals, rejections, escalations = (ballots.count(choice) for choice in CHOICES[:3])
    if 2 * (approvals + rejections + escalations) <= seats:
        return "no-quorum"
    if MEETS_THRESHOLD[rule](approvals, seats):
        return "passed"
    return (
        "rejected"
        if rejections > escalations and MEETS_THRESHOLD[rule](seats, seats)
        else "escalated"
    )


@pytest.mark.parametrize("rule", MEETS_THRESHOLD)
def test_v4_v5_every_tally_of_up_to_twelve_seats(rule):
    charter = read_charter(CHARTER)
    for counts in product(range(13), repeat=4):
        if sum(counts) <= 12:
            ballots = [
                choice for choice, count in zip(CHOICES, counts, strict=True) for _ in range(count)
            ]
            actual = tally.compute_outcome(
                tally.Tally(*counts), charter.thresholds[rule], charter.quorum
            )
            assert actual == compute_expected_outcome(rule, ballots), counts


def test_v4_any_share_is_exact():
    rng = random.Random(4)
    for _ in range(5000):
        denominator, seats, over = rng.randint(2, 100), rng.randint(1, 500), rng.random() < 0.5
        share = Share(rng.randint(1, denominator - 1), denominator, over)
        exact_count, required_count = (
            Fraction(share.part, denominator) * seats,
            share.get_required_count(seats),
        )
        assert (
            required_count - 1 <= exact_count < required_count
            if over
            else required_count - 1 < exact_count <= required_count
        )


PUBLIC_KEYS = {name: generate_ssh_key()[1] for name in ("owner", "guest", "subject", *"abcdefg")}


class SimulatedConvene:
    """An in-memory council with one convene under `rule`, in which `seats` vote."""

    def __init__(self, rule, seats, mode):
        self.state = State()
        roles = dict.fromkeys(seats, "seat") | {"owner": "overseer", "guest": "observer"}
        roles |= {"subject": "seat"} if rule in ("demote", "expel") else {}
        members = [Founder(name, role, [PUBLIC_KEYS[name]]) for name, role in roles.items()]
        self.append_entry(
            "owner", GenesisEntry(format=1, branch="main", members=members, text=CHARTER)
        )
        revision = self.append_entry(
            "owner", ProposalEntry(proposal="p", title="P", **self._build_subject_fields(rule))
        )
        terms = votes.compute_terms(self.state, self.state.proposals["p"])
        convene_entry = votes.ConveneEntry(
            proposal="p", revision=revision, mode=mode, terms=terms, seconds=60
        )
        self.id = self.append_entry("owner", convene_entry)

    def _build_subject_fields(self, rule):
        if rule == "ordinary":
            return {"subject": "question", "text": "Ship it?"}
        if rule == "charter":
            return {"subject": "charter", "amends": self.state.id, "text": f"{CHARTER}Be kind."}
        member = "guest" if rule == "promote" else "subject"
        return {"subject": "seat", "motion": Motion(rule, member)}

    def append_entry(self, author, entry):
        """Replay `entry` as `author`. Return its id, or None if it is void."""
        entry.council, entry.author = self.state.id, author
        entry.at, entry.nonce = (
            datetime(2030, 1, 1, tzinfo=UTC),
            f"{self.state.get_series_length('log'):016x}",
        )
        content, fingerprint = (
            entry_codec.encode_entry(entry),
            public_keys.compute_fingerprint(PUBLIC_KEYS[author]),
        )
        log_entry = replay.append_entry(
            self.state,
            replay.evaluate_entry(
                self.state, entry_codec.decode_entry(content), content, fingerprint
            ),
        )
        return None if log_entry.void_reason else log_entry.header.id

    def seal_ballot(self, seat, choice):
        digest = tally.compute_ballot_digest(self.state.id, self.id, seat, choice, "Because.", SALT)
        return self.append_entry(seat, votes.SealEntry(on=self.id, digest=digest))

    def reveal_ballot(self, seat, choice):
        return self.append_entry(
            seat, votes.BallotEntry(on=self.id, choice=choice, salt=SALT, text="Because.")
        )

    def rebut_ballot(self, seat, choice):
        return self.append_entry(
            seat, votes.RebuttalEntry(on=self.id, choice=choice, text="On reflection.")
        )

    def run_vote(self, first_choices, second_choices, failures):
        """Run the vote and return its count. Late entries are written too, and must be void.

        `failures` maps a seat to how it fails (silent, failed or late) and the phase in which it
        does.
        """
        steps = [
            ("sealing", self.seal_ballot, first_choices),
            ("revealing", self.reveal_ballot, first_choices),
        ]
        for phase, submit_ballot, choices in [
            *steps,
            ("rebuttal", self.rebut_ballot, second_choices),
        ]:
            for seat, choice in choices.items():
                if failures.get(seat, ("", ""))[1] != phase:
                    submit_ballot(seat, choice)
                elif failures[seat][0] == "failed":
                    self.append_entry(
                        seat, votes.AbsenceEntry(on=self.id, phase=phase, cause="timed-out")
                    )
            self.append_entry("guest", votes.PhaseEntry(on=self.id, phase=phase))
            for seat, choice in choices.items():
                if failures.get(seat) == ("late", phase):
                    assert not submit_ballot(seat, choice)
        result = tally.count_ballots(self.state, self.state.convenes[self.id])
        assert self.append_entry(
            "guest", votes.ReceiptEntry(on=self.id, outcome=result.outcome, tally=result.tally)
        )
        passed = status.has_passed(self.state, self.state.proposals["p"].latest_revision)
        assert passed == (result.outcome == "passed")
        return result


def generate_case(seed):
    rng = random.Random(seed)
    seats = rng.sample("abcdefg", rng.randint(1, 7))
    weights = [rng.uniform(1, 8), 2, 1, 1]
    first_choices = {seat: rng.choices(CHOICES, weights)[0] for seat in seats}
    second_choices = {
        seat: rng.choices(CHOICES, weights)[0] for seat in seats if rng.random() < 0.5
    }
    failure_modes = list(product(("silent", "failed", "late"), ("sealing", "revealing")))
    failures = {seat: rng.choice(failure_modes) for seat in seats if rng.random() < 0.25}
    mode = rng.choice(("blind", "adversarial"))
    return rng.choice(list(MEETS_THRESHOLD)), seats, mode, first_choices, second_choices, failures


def test_v2_to_v5_a_replayed_convene_agrees_with_the_reference():
    outcomes = set()
    for seed in range(400):
        rule, seats, mode, first_choices, second_choices, failures = generate_case(seed)
        final = first_choices | second_choices if mode == "adversarial" else first_choices
        result = SimulatedConvene(rule, seats, mode).run_vote(
            first_choices, second_choices, failures
        )
        expected = compute_expected_outcome(
            rule, [None if seat in failures else final[seat] for seat in seats]
        )
        assert (result.outcome, set(result.missing)) == (expected, set(failures)), seed
        outcomes.add(expected)
    assert len(outcomes) == 4


def test_v3_no_missing_or_late_first_ballot_turns_a_failure_into_a_pass():
    not_passed_count = 0
    for seed in range(400, 900):
        rule, seats, mode, first_choices, second_choices, failures = generate_case(seed)
        if (
            failures
            and SimulatedConvene(rule, seats, mode)
            .run_vote(first_choices, second_choices, {})
            .outcome
            != "passed"
        ):
            not_passed_count += 1
            assert (
                SimulatedConvene(rule, seats, mode)
                .run_vote(first_choices, second_choices, failures)
                .outcome
                != "passed"
            ), seed
    assert not_passed_count > 100
