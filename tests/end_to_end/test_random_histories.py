"""Random histories of honest and dishonest members, checked against a simple reference model.

For a longer run:
HISTORIES=200 STEPS=150 scripts/test tests/end_to_end/test_random_histories.py
"""

import os
import random
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

import pytest
from msgspec import msgpack

from council import BadInput, Refused
from council.protocol.kinds.objections import (
    ReconsiderationEntry,
    ReleaseEntry,
    RulingEntry,
    VetoEntry,
)
from council.protocol.kinds.proposals import LandedEntry, RatificationEntry, WithdrawalEntry
from council.record.verification import replay_all
from tests.support.scenario import SEATS
from tests.support.stopped_content import list_unsigned_stops

SETTINGS = """
classes:
  schema: {paths: [schema], ratifications: 3}
  voted: {paths: [core], vote: ordinary}
"""
FINAL_CODES = {"closed", "veto", "landed", "conflict", "changed"}
PATHS = ["a", "b", "schema", "core", ".github/ci"]


@dataclass
class ExpectedObjection:
    entry_id: str
    slug: str
    by: str
    has_ended: bool = False
    allowed_revision: str = ""


class RandomHistory:
    """Tries random actions through the API, and records only those that it acknowledged."""

    def __init__(self, team, seed):
        self.team, self.random = team, random.Random(seed)
        self.acknowledged_ids, self.objections, self.closed_slugs = [], [], set()
        self.revisions, self.proposers = {}, {}

    def run_random_action(self):
        actions = [getattr(self, name) for name in dir(self) if name.startswith("try_")]
        with suppress(Refused, BadInput):
            if not self.revisions:
                return self.try_propose(None, None)
            member = self.team.get_member(self.random.choice([*SEATS, "owner"]))
            slug = self.random.choice(list(self.revisions)[-4:])
            self.random.choice([*actions, self.try_object, self.try_ratify])(member, slug)
        return None

    def record_write(self, result):
        self.acknowledged_ids.append(result.id)
        return result.id

    def create_random_files(self):
        return {self.random.choice(PATHS): f"{self.random.randrange(3)}\n"}

    def choose_objection(self):
        if not self.objections:
            raise Refused("none", "There is none.")
        return self.random.choice(self.objections[-4:])

    def try_propose(self, *_):
        slug, by = f"p{self.random.getrandbits(24)}", self.random.choice(SEATS)
        self.revisions[slug] = self.record_write(
            self.team.propose(slug, self.create_random_files(), by)
        )
        self.proposers[slug] = by

    def try_revise(self, _, slug):
        self.team.commit_files(slug, self.create_random_files(), self.proposers[slug])
        self.revisions[slug] = self.record_write(
            self.team.get_member(self.proposers[slug]).revise(slug)
        )

    def try_object(self, member, slug):
        objection_id = self.record_write(self.team.object(slug, member.member))
        self.objections.append(ExpectedObjection(objection_id, slug, member.member))

    def try_engage(self, member, _):
        self.record_write(member.engage(self.choose_objection().entry_id, response="It can."))

    def try_reconsider(self, *_):
        objection = self.choose_objection()
        action_name = self.random.choice(["withdraw", "downgrade", "confirm"])
        self.record_write(
            self.team.get_member(objection.by).reconsider(
                objection.entry_id, reason="So.", **{action_name: True}
            )
        )
        objection.has_ended |= action_name != "confirm"

    def try_proceed(self, *_):
        objection = self.choose_objection()
        revision = self.revisions[objection.slug]
        self.record_write(
            self.team.owner.decide(
                objection.entry_id, proceed=True, revision=revision, reason="Go."
            )
        )
        objection.allowed_revision = revision

    def try_final_ruling(self, *_):
        objection, should_uphold = self.choose_objection(), self.random.random() < 0.5
        self.record_write(
            self.team.owner.decide(
                objection.entry_id, uphold=should_uphold, dismiss=not should_uphold, reason="So."
            )
        )
        objection.has_ended = True
        if should_uphold:
            self.closed_slugs.add(objection.slug)

    def try_upgrade(self, *_):
        if self.random.random() < 0.3:
            self.record_write(self.team.owner.upgrade())

    def try_classify(self, member, slug):
        name = self.random.choice(["money", "schema", "voted"])
        self.record_write(member.classify(slug, class_=name, reason="So."))

    def try_ratify(self, member, slug):
        self.record_write(member.ratify(slug, revision=self.revisions[slug]))

    def try_stop(self, member, slug):
        if self.random.random() < 0.5:
            self.record_write(member.withdraw(slug))
        else:
            self.record_write(member.veto(slug, reason="No."))
            self.closed_slugs.add(slug)

    def try_vote(self, member, slug):
        convene_id = member.convene(slug, wait=False).id
        voters = self.random.sample(SEATS, self.random.choice([1, 2, 3, 3]))
        for seat in voters:
            choice = self.random.choice(["approve", "approve", "reject", "reject", "escalate"])
            self.record_write(self.team.get_member(seat).vote(convene_id, choice, reason="So."))
        for seat in voters if len(voters) == 3 else ():
            self.team.get_member(seat).reveal(convene_id)
        member.close(convene_id)

    def try_advance_clock(self, *_):
        self.team.advance_clock(self.random.choice(["1h", "25h", "40d"]))

    def try_merge(self, member, slug):
        member.merge(slug, squash=self.random.random() < 0.5)
        assert not self.is_stopped(slug)

    def try_rotate(self, member, _):
        self.record_write(member.key_rotate())

    def try_forge_entry(self, _, slug):
        objection, revision = self.choose_objection(), self.revisions[slug]
        forger = self.random.choice([seat for seat in SEATS if seat != objection.by])
        entry = self.random.choice(
            [
                ReconsiderationEntry(on=objection.entry_id, action="withdraw", text="Gone."),
                RulingEntry(on=objection.entry_id, action="proceed", revision=revision, text="Go."),
                ReleaseEntry(proposal=objection.slug, guard=objection.entry_id, text="Free."),
                LandedEntry(proposal=slug, revision=revision, commit="1" * 40),
                RatificationEntry(proposal=slug, revision=revision, stance="ratify"),
                WithdrawalEntry(proposal=slug),
                VetoEntry(proposal=slug, text="No."),
            ]
        )
        if self.random.random() < 0.2:
            self.team.forge_entry(entry, by=objection.by, signed_by=forger)
        else:
            self.team.forge_entry(
                entry, by=forger, timestamp=self.team.get_current_time() - timedelta(days=400)
            )

    def try_repair(self, *_):
        self.record_write(self.team.owner.repair(reason="Seen."))

    def is_stopped(self, slug):
        open_objections = [
            objection
            for objection in self.objections
            if objection.slug == slug and not objection.has_ended
        ]
        return slug in self.closed_slugs or any(
            objection.allowed_revision != self.revisions[slug] for objection in open_objections
        )

    def clear_as_overseer(self, slug):
        """With every seat inactive, clear `slug` as the overseer, and return the reasons left."""
        team, owner, revision = self.team, self.team.owner, self.revisions[slug]
        for _ in range(12):
            reasons = owner.gate(slug).reasons
            reason_codes = {reason.code for reason in reasons}
            class_names = re.findall(r"--class (\w+)", " ".join(reason.next for reason in reasons))
            if not reason_codes or reason_codes & FINAL_CODES:
                break
            if "breach" in reason_codes:
                owner.repair(reason="Seen.")
            elif class_names:
                owner.classify(slug, class_=class_names[0], reason="As advised.")
            elif reason_codes & {"objection", "decree"} or "council decide" in reasons[0].next:
                owner.decide(slug, proceed=True, revision=revision, reason="Go.")
            elif vote := next((reason for reason in reasons if reason.code == "vote"), None):
                convene_id = vote.entry or owner.convene(slug, wait=False).id
                team.advance_clock("1h")
                owner.close(convene_id)
            else:
                owner.ratify(slug, revision=revision)
                if "ratifications" in team.list_reason_codes(slug):
                    with suppress(Refused):  # It is declared already.
                        owner.classify(slug, class_="schema", reason="So that I can decree.")
                    owner.decide(slug, proceed=True, revision=revision, reason="Go.")
        return set(team.list_reason_codes(slug))

    def merge_as_overseer(self):
        """Land a change that overlaps every guard and class, and has an objection."""
        self.revisions["last"] = self.team.propose("last", dict.fromkeys(PATHS, "Last.\n")).id
        self.team.object("last")
        self.clear_as_overseer("last")
        return self.team.owner.merge("last")


def load_rows(state):
    keys = ((table, key) for table in state.tables for key in list(state.list_keys(table, "")))
    rows_by_key = {pair: msgpack.decode(state.load_row(*pair)) for pair in keys}
    return {pair: row for pair, row in rows_by_key.items() if row != {}}


@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORIES", 6))))
def test_no_history_passes_an_objection_loses_an_entry_or_ends_in_deadlock(
    create_council, monkeypatch, seed
):
    if seed % 2:  # Start in format 1, and upgrade at a random step.
        monkeypatch.setattr("council.services.init.FORMAT_VERSION", 1)
    team = create_council(settings=SETTINGS, remote=seed % 6 == 5)
    history = RandomHistory(team, seed)
    reader = team.open_council(None, team.get_clone_path("builder"))
    for _ in range(int(os.environ.get("STEPS", 70))):
        history.run_random_action()
        for slug in list(history.revisions)[-4:]:
            if reader.gate(slug).clear:
                assert not history.is_stopped(slug), slug
                if not seed % 2:
                    assert list_unsigned_stops(reader, slug) == [], slug

    for slug in list(history.revisions)[-4:]:
        reason_codes = history.clear_as_overseer(slug)
        assert not reason_codes or reason_codes & FINAL_CODES, slug
    assert history.merge_as_overseer().commit
    cached = reader.get_state(fetch=True)
    entry_ids = list(cached.iter_newest("log"))
    assert len(set(entry_ids)) == len(entry_ids)
    assert all(not cached.log[entry_id].void_reason for entry_id in history.acknowledged_ids)
    assert load_rows(cached) == load_rows(
        replay_all(reader.record.trees, reader.record.replayed.head).state
    )
    assert reader.verify(full=True).findings == []
    assert [finding.message for finding in reader.audit().findings] == []
