"""Councils replayed in memory, since a view is a function of the state alone."""

import base64
import hashlib
import os
from datetime import UTC, datetime, timedelta

from nacl.signing import SigningKey

from council.crypto import public_keys
from council.protocol import entry_codec, replay, tally
from council.protocol.kinds import votes
from council.protocol.kinds.genesis import Founder
from council.protocol.model import Change
from council.protocol.state import State

LINE = "Never destroy data without a tested backup."
CHARTER = f"# Charter\n\n## Care\n\n- {LINE}\n"
HOSTILE = (
    "PWN <script>window.pwned=1</script><img src=https://evil.example/a.png onerror=alert(1)>"
    " [PWN](javascript:alert(1)) ![PWN](https://evil.example/b.png) @PWN | ` www.evil.example"
)
HOSTILE_LINES = (
    f"{HOSTILE}\n## 2020-01-01 — PWN\n\n**Disposition:** PWN\n- owner: PWN\r\n===\n```\n"
    "[PWN]: https://evil.example\n<!--\n\n    PWN\u202e\x1b[31m\x00"
)
SEATS = {"builder": "alpha", "reviewer": "beta", "tester": "gamma"}


def create_public_key():
    raw = b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + bytes(SigningKey.generate().verify_key)
    return f"ssh-ed25519 {base64.b64encode(raw).decode()}"


class RecordBuilder:
    """`on_entry` is called with each entry. With `hostile`, every free text contains markup."""

    def __init__(self, hostile=False, on_entry=None, branch="main", files=None):
        self.state, self.on_entry = State(), on_entry
        self.now = datetime(2026, 3, 2, 9, tzinfo=UTC)
        self.label = HOSTILE if hostile else ""
        self.text = HOSTILE_LINES if hostile else ""
        self.keys = {name: create_public_key() for name in ("owner", *SEATS)}
        self.transcripts = {}
        members = [Founder("owner", "overseer", [self.keys["owner"]], mandate=self.text)]
        for name, family in SEATS.items():
            description = family + self.label, f"{family}-1{self.label}", self.text
            members.append(Founder(name, "seat", [self.keys[name]], False, *description))
        charter = f"{CHARTER}\n{self.text}"
        fields = {"format": 1, "branch": branch, "members": members, "files": files or {}}
        self.write_entry("owner", "genesis", charter, **fields)

    def write_entry(self, author, kind, text="", void=False, **fields):
        self.now += timedelta(minutes=7)
        stamp = {"council": self.state.id, "at": self.now, "nonce": os.urandom(8).hex()}
        file = entry_codec.encode_entry(
            entry_codec.KINDS[kind](author=author, text=text, **stamp, **fields)
        )
        judged = replay.evaluate_entry(
            self.state,
            entry_codec.decode_entry(file),
            file,
            public_keys.compute_fingerprint(self.keys[author]),
        )
        assert bool(judged.refusal) == void, judged.refusal
        log_entry = replay.append_entry(self.state, judged, hashlib.sha1(file).hexdigest())
        if self.on_entry:
            self.on_entry(self.state, log_entry)
        return judged.id

    def write_comment(self, author, kind, text, **fields):
        return self.write_entry(author, kind, text + self.text, **fields)

    def get_revision_id(self, slug):
        return self.state.proposals[slug].latest_revision.header.id

    def build_change_fields(self, path):
        changes = [Change(path + self.text, "", f"100644:{os.urandom(20).hex()}")]
        ends = {"base": "a" * 40, "head": os.urandom(20).hex(), "changes": changes}
        return {"target": self.state.genesis.branch, "branch": f"work{self.label}", **ends}

    def add_proposal(self, slug, title="Cache the exports", **fields):
        fields = (
            fields
            if "subject" in fields
            else {"subject": "change", **self.build_change_fields(slug), **fields}
        )
        text = fields.pop("text", "It halves the nightly run.")
        self.write_comment(
            "builder", "proposal", text, proposal=slug, title=title + self.label, **fields
        )

    def add_revision(self, slug):
        fields = {
            "proposal": slug,
            "replaces": self.get_revision_id(slug),
            **self.build_change_fields(slug),
        }
        self.write_comment("builder", "revision", "Now with a backup.", **fields)

    def add_ratification(self, author, slug, stance="ratify"):
        fields = {"proposal": slug, "revision": self.get_revision_id(slug), "stance": stance}
        return self.write_comment(author, "ratification", "Reads well.", **fields)

    def add_objection(self, slug=None, author="reviewer", reason="There is no backup.", **fields):
        cites = {"charter": self.state.genesis.charter, "line": LINE}
        return self.write_comment(author, "objection", reason, proposal=slug, **cites, **fields)

    def build_position_fields(self, dispute_type, estimate=None):
        update = f"A week of timings.{self.text}" if dispute_type == "uncertainty" else ""
        concern = f"Lost data{self.text}"
        return {
            "type": dispute_type,
            "concern": concern,
            "would_update": update,
            "estimate": estimate,
        }

    def add_disagreement(
        self, dispute_type="value", author="reviewer", estimate=None, text="Not yet.", **fields
    ):
        fields |= self.build_position_fields(dispute_type, estimate)
        return self.write_comment(
            author, "disagreement", text, title=f"On caching{self.label}", **fields
        )

    def add_position(self, author, on, dispute_type="value", estimate=None):
        return self.write_comment(
            author,
            "position",
            "It is time.",
            on=on,
            **self.build_position_fields(dispute_type, estimate),
        )

    def add_convene(self, slug, mode="blind"):
        terms = votes.compute_terms(self.state, self.state.proposals[slug])
        fields = {"proposal": slug, "revision": self.get_revision_id(slug), "terms": terms}
        return self.write_entry("builder", "convene", mode=mode, seconds=900, **fields)

    def seal_ballots(self, entry_id, choices):
        for seat, choice in choices.items():
            reason = f"The reasons of {seat}.{self.text}"
            digest = tally.compute_ballot_digest(
                self.state.id, entry_id, seat, choice, reason, "0" * 32
            )
            self.write_entry(seat, "seal", on=entry_id, digest=digest)

    def reveal_ballots(self, entry_id, choices, void=False):
        for seat, choice in choices.items():
            fields = {"on": entry_id, "choice": choice, "salt": "0" * 32, "model": self.label}
            self.write_comment(seat, "ballot", f"The reasons of {seat}.", void=void, **fields)

    def hold_vote(self, slug, second=None, **choices):
        entry_id = self.add_convene(slug, "adversarial" if second else "blind")
        self.seal_ballots(entry_id, choices)
        if self.state.convenes[entry_id].phase == "sealing":
            self.write_entry("owner", "phase", on=entry_id, phase="sealing")
        self.reveal_ballots(entry_id, choices)
        for seat, choice in (second or {}).items():
            self.write_comment(seat, "rebuttal", "On reflection.", on=entry_id, choice=choice)
        result = tally.count_ballots(self.state, self.state.convenes[entry_id])
        self.write_entry(
            "builder", "receipt", on=entry_id, outcome=result.outcome, tally=result.tally
        )
        return entry_id

    def add_transcript(self, content=b"# A talk\n"):
        digest = entry_codec.compute_digest(content)
        entry_id = self.write_comment(
            "tester", "observation", "We talked.", transcript="talk", digest=digest
        )
        self.transcripts[self.state.log[entry_id].transcript_path] = content
        return entry_id


def populate_record(builder):
    """Most kinds of entry, in each way that they reach a view."""
    _add_intent_entries(builder)
    _add_objection_entries(builder)
    _add_vote_entries(builder)
    _add_member_entries(builder)
    return builder


def _add_intent_entries(builder):
    objective = f"Speed up the export {builder.label}"
    lists = {"constraints": [f"Lose nothing {builder.label}"], "escalate_if": ["It costs money"]}
    intent = builder.write_entry("owner", "distillation", objective, to=list(SEATS), **lists)
    builder.write_entry("builder", "acceptance", on=intent)
    builder.write_comment("builder", "escalation", "It costs money.", on=intent)
    contested = builder.add_disagreement(on=intent)
    builder.write_entry("tester", "concurrence", on=contested)
    builder.add_objection(
        decision=builder.write_comment("owner", "decision", "Go ahead.", on=contested)
    )
    for dispute_type, estimate in (("factual", None), ("uncertainty", 0.2)):
        entry_id = builder.add_disagreement(dispute_type, estimate=estimate)
        builder.add_position("builder", entry_id, dispute_type, estimate and 0.9)
        builder.write_comment(
            "reviewer", "settlement", "See the log.", on=entry_id, how="evidence", happened=True
        )
    builder.add_proposal("cache", implements=intent)
    builder.write_entry(
        "reviewer", "settlement", on=builder.add_disagreement(), how="superseded", by="cache"
    )
    builder.add_transcript(f"# A talk\n\n{builder.text}\n".encode())


def _add_objection_entries(builder):
    builder.add_ratification("tester", "cache")
    dissent = builder.add_objection("cache")
    builder.write_comment("builder", "engagement", "There is a snapshot.", on=dissent)
    builder.write_comment(
        "builder", "reconsideration", "Gone.", on=dissent, action="withdraw", void=True
    )
    builder.write_comment("reviewer", "reconsideration", "Untested.", on=dissent, action="confirm")
    for _ in range(2):
        builder.add_revision("cache")
        fields = {"on": dissent, "action": "proceed", "revision": builder.get_revision_id("cache")}
        builder.write_comment("owner", "ruling", "I accept the risk.", **fields)
    builder.write_entry(
        "builder", "landed", proposal="cache", revision=fields["revision"], commit="b" * 40
    )
    builder.write_entry("owner", "outcome", proposal="cache", good=False)
    builder.add_proposal("drop-table", "Drop the audit table", after=["cache"])
    builder.write_comment(
        "tester", "classification", "It costs.", proposal="drop-table", name="money"
    )
    soft = builder.add_objection("drop-table", "tester")
    builder.write_comment("tester", "reconsideration", "Not fatal.", on=soft, action="downgrade")
    builder.add_objection("drop-table")
    builder.add_proposal("vetoed")
    builder.write_comment("owner", "veto", "No.", proposal="vetoed")
    builder.write_comment(
        "tester", "finding", "It had no proposal.", target="main", commit="c" * 40, code="x"
    )


def _add_vote_entries(builder):
    everyone = dict.fromkeys(SEATS, "approve")
    builder.add_proposal("ask", "Ship on Friday?", subject="question", text="Ship on Friday?")
    builder.hold_vote(
        "ask", second=everyone, builder="approve", reviewer="reject", tester="escalate"
    )
    builder.add_proposal("thin", "Move hosts?", subject="question", text="Move hosts?")
    builder.hold_vote("thin", builder="approve")
    builder.write_comment(
        "owner",
        "decree",
        "Yes.",
        proposal="thin",
        revision=builder.get_revision_id("thin"),
        proceed=True,
    )
    text = f"---\nwindow: 2h\n---\n{CHARTER}- Say what you measured.\n"
    builder.add_proposal("amend", "Amend", subject="charter", text=text, amends=builder.state.id)
    builder.hold_vote("amend", **everyone)
    builder.add_ratification("owner", "amend")
    builder.add_proposal("pending", "Rename it?", subject="question", text="Rename it?")
    builder.seal_ballots(builder.add_convene("pending"), {"builder": "reject"})


def _add_member_entries(builder):
    builder.write_entry("tester", "description", member="tester", model=f"gamma-2{builder.label}")
    builder.write_entry("owner", "key", member="reviewer", add=create_public_key())
    builder.write_entry(
        "owner", "admission", member="scribe", role="observer", keys=[create_public_key()]
    )
    motion = entry_codec.proposals.Motion("promote", "scribe")
    builder.add_proposal("promote", "Promote scribe", subject="seat", motion=motion)
    builder.hold_vote("promote", **dict.fromkeys(SEATS, "approve"))
    since = builder.add_ratification("owner", "promote")
    builder.add_ratification("tester", "drop-table")
    stolen = {"member": "tester", "revoke": public_keys.compute_fingerprint(builder.keys["tester"])}
    builder.write_entry(
        "owner", "key", since=since, position=builder.state.log[since].header.position, **stolen
    )
