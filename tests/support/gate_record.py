"""An in-memory record with a short method for each step that the gate's rules read."""

import hashlib
import json
from datetime import UTC, datetime

from council.crypto.public_keys import compute_fingerprint
from council.protocol import gate, guards, tally
from council.protocol.kinds.genesis import Founder
from council.protocol.model import Adoption, Change, Motion
from council.protocol.state import State
from council.protocol.verdict import MergeCandidate, get_signed_date
from tests.support.record_builder import CHARTER, SEATS, RecordBuilder, create_public_key

ORIGINAL, EDITED, UNRELATED = {"app.py": "one"}, {"app.py": "two"}, {"other.py": "three"}
MOVED = {"moved.py": "one"}
ADOPTION = Adoption(7, "outsider")
DEFAULT_SETTINGS = {
    "window": "0s",
    "hold": "0s",
    "vote_deadline": "0s",
    "classes": {
        "voted": {"paths": ["voted/"], "vote": "ordinary"},
        "unanimous": {"paths": ["unanimous/"], "vote": "1/1"},
        "backed": {"paths": ["backed/"], "ratifications": "2"},
        "slow": {"paths": ["slow/"], "window": "7d"},
    },
}


def build_changes(files):
    """Return the changes that write `files`, a mapping of path to text, or to None to delete."""

    def format_version(text):
        blob = hashlib.sha1(b"blob %d\0%s" % (len(text), text.encode())).hexdigest()
        return f"100644:{blob}"

    return [
        Change(path, format_version("old"), "")
        if text is None
        else Change(path, "", format_version(text))
        for path, text in sorted(files.items())
    ]


class GateRecord(RecordBuilder):
    """The overseers `owner` and `deputy`, the observer `guest`, and `seats`.

    `settings` override `DEFAULT_SETTINGS`. Each entry is dated 7 minutes after the previous one.
    """

    def __init__(self, format_version=2, seats=tuple(SEATS), **settings):
        self.state, self.on_entry, self.label, self.text = State(), None, "", ""
        self.now, self.seats = datetime(2026, 3, 2, 9, tzinfo=UTC), seats
        roles = {"owner": "overseer", "deputy": "overseer", "guest": "observer"}
        roles |= dict.fromkeys(seats, "seat")
        self.keys = {name: create_public_key() for name in roles}
        members = [Founder(name, role, [self.keys[name]]) for name, role in roles.items()]
        charter = format_charter(**settings)
        self.write_entry(
            "owner", "genesis", charter, format=format_version, branch="main", members=members
        )

    def get_header(self, entry_id):
        return self.state.log[entry_id].header

    def get_revision(self, slug):
        return self.state.proposals[slug].latest_revision

    def _build_revision_fields(self, files):
        return {
            "target": "main",
            "base": "a" * 40,
            "head": "b" * 40,
            "changes": build_changes(files),
        }

    def propose_change(self, slug, files=ORIGINAL, author="builder", text="", **fields):
        fields = {"title": "Tidy up", **self._build_revision_fields(files), **fields}
        return self.write_entry(author, "proposal", text, proposal=slug, subject="change", **fields)

    def propose_question(self, slug, text="Rename it?"):
        fields = {"proposal": slug, "subject": "question", "title": "A question"}
        return self.write_entry("builder", "proposal", text, **fields)

    def propose_motion(self, slug, action="promote", member="guest"):
        fields = {"proposal": slug, "subject": "seat", "title": "A motion"}
        return self.write_entry("builder", "proposal", motion=Motion(action, member), **fields)

    def propose_amendment(self, slug, author="builder", decree="", text="", **settings):
        fields = {"proposal": slug, "subject": "charter", "title": "Amend", "decree": decree}
        charter = format_charter(**settings) + text
        return self.write_entry(
            author, "proposal", charter, amends=self.state.genesis.charter, **fields
        )

    def revise_proposal(self, slug, files=EDITED, author="builder", text=""):
        fields = self._build_revision_fields(files) if files else {}
        replaces = self.get_revision_id(slug)
        return self.write_entry(
            author, "revision", text, proposal=slug, replaces=replaces, **fields
        )

    def withdraw_proposal(self, slug, author="builder"):
        return self.write_entry(author, "withdrawal", proposal=slug)

    def veto_proposal(self, slug, author="owner"):
        return self.write_entry(author, "veto", "No.", proposal=slug)

    def note_landing(self, slug):
        revision_id = self.get_revision_id(slug)
        self.write_entry("builder", "landed", proposal=slug, revision=revision_id, commit="c" * 40)

    def add_ratifications(self, slug, *authors, stance="ratify"):
        for author in authors:
            self.add_ratification(author, slug, stance)

    def declare_class(self, slug, name, author="reviewer", drop=False):
        self.write_entry(author, "classification", "It fits.", proposal=slug, name=name, drop=drop)

    def add_decree(self, slug, proceed=True, author="owner"):
        fields = {"proposal": slug, "revision": self.get_revision_id(slug), "proceed": proceed}
        return self.write_entry(author, "decree", "Decided.", **fields)

    def advance_objection(self, objection_id, *actions, overseer="owner"):
        """Add a step for each of `actions`, each signed by a member who may take it."""
        objection = self.state.objections[objection_id]
        for action in actions:
            if action == "engage":
                self.write_entry("guest", "engagement", "It is safe.", on=objection_id)
                continue
            is_ruling = action in ("proceed", "uphold", "dismiss")
            self.write_entry(
                overseer if is_ruling else objection.header.author,
                "ruling" if is_ruling else "reconsideration",
                "Considered.",
                on=objection_id,
                action=action,
                revision=self.get_revision_id(objection.proposal) if objection.proposal else None,
            )

    def release_guard(self, slug, blocker_id, author="owner"):
        self.write_entry(author, "release", "Released.", proposal=slug, guard=blocker_id)

    def add_review(self, slug, author="reviewer", **fields):
        revision_id = self.get_revision_id(slug)
        return self.write_entry(
            author, "review", "Read.", proposal=slug, revision=revision_id, **fields
        )

    def add_distillation(self, to=("tester",)):
        return self.write_entry("owner", "distillation", "Bill each month.", to=list(to))

    def open_vote(self, slug, *choices, reveal=True):
        """Convene and seal `choices`, in the order of the seats. A choice of None is missing."""
        convene_id = self.add_convene(slug)
        ballots = {
            seat: choice for seat, choice in zip(self.seats, choices, strict=False) if choice
        }
        self.seal_ballots(convene_id, ballots)
        if reveal:
            self.end_phase(convene_id, "sealing")
            self.reveal_ballots(convene_id, ballots)
        return convene_id

    def end_phase(self, convene_id, phase):
        if self.state.convenes[convene_id].phase == phase:
            self.write_entry("builder", "phase", on=convene_id, phase=phase)

    def close_vote(self, convene_id):
        for phase in ("sealing", "revealing"):
            self.end_phase(convene_id, phase)
        count = tally.count_ballots(self.state, self.state.convenes[convene_id])
        fields = {"on": convene_id, "outcome": count.outcome, "tally": count.tally}
        return self.write_entry("builder", "receipt", **fields)

    def complete_vote(self, slug, *choices):
        """Hold and close a vote, and return the id of its convene."""
        self.close_vote(convene_id := self.open_vote(slug, *choices))
        return convene_id

    def disown_key(self, member, since=None, author="owner"):
        """Replace the key of `member`, disowning what it signed after `since`, or after genesis."""
        since, fingerprint = since or self.state.id, compute_fingerprint(self.keys[member])
        new_key, position = create_public_key(), self.get_header(since).position
        fields = {"member": member, "revoke": fingerprint, "since": since, "position": position}
        self.write_entry(author, "key", add=new_key, **fields)
        self.keys[member] = new_key

    def upgrade_format(self):
        self.write_entry("owner", "format", format=2)

    def get_verdict(
        self, *slugs, files=None, now=None, landings=None, get_seen_time=get_signed_date, **fields
    ):
        """Return the verdict on a change that `slugs` propose, whose commits also write `files`."""
        guard_keys = guards.get_change_guard_keys(build_changes(files or {}))
        candidate = MergeCandidate(
            proposals=list(slugs), paths=set(files or ()), guard_keys=guard_keys, **fields
        )
        return gate.compute_verdict(
            self.state, candidate, landings or {}, get_seen_time, now or self.now
        )

    def list_codes(self, *slugs, **options):
        return [reason.code for reason in self.get_verdict(*slugs, **options).reasons]

    def get_reason(self, *slugs, **options):
        """Return the verdict's only reason."""
        (reason,) = self.get_verdict(*slugs, **options).reasons
        return reason

    def list_refiled_codes(self, files):
        """Propose `files` under a new slug, and return the codes of its verdict."""
        slug = f"refiled-{self.state.get_series_length('proposals')}"
        self.propose_change(slug, files)
        return self.list_codes(slug)


def format_charter(**settings):
    lines = (
        f"{name}: {json.dumps(value)}\n" for name, value in (DEFAULT_SETTINGS | settings).items()
    )
    return f"---\n{''.join(lines)}---\n{CHARTER}"
