"""Repairs of the record (R6, R7), and audit findings (G8)."""

from typing import ClassVar

from council.errors import Refused
from council.protocol.entry import CommitId, Entry, EntryId, Label, Slug, find_thread_id
from council.protocol.model import EntryHeader, Finding
from council.protocol.state import State


class RepairEntry(Entry, kw_only=True, tag="repair"):
    """An overseer's repair of the record.

    `commits` are the breaches to clear. `abandons` is the head of a rewritten record, which is
    retained as a parent.
    """

    commits: list[CommitId] = []
    abandons: CommitId | None = None

    command: ClassVar = "repair"
    required_text_name: ClassVar = "reason"
    overseers_only: ClassVar = True
    label: ClassVar = "repaired the record"

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        for commit in self.commits:
            state.edit_breaches().pop(commit, None)
        if self.abandons:
            state.update_index("abandoned", self.abandons, header.position)
        state.append_to_series("decisions", header.id)


class FindingEntry(Entry, kw_only=True, tag="finding"):
    """An audit finding about `commit` on the branch `target`. The body describes it."""

    target: Label
    commit: CommitId
    code: Slug

    command: ClassVar = "audit"
    required_text_name: ClassVar = "finding"
    label: ClassVar = "reported an audit finding"
    affects_verdict: ClassVar = False

    def check_rules(self, state: State) -> None:
        if state.get_index(f"finding/{self.target}/{self.commit}"):
            raise Refused("repeated", "That finding is on the record already.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        state.findings.put_row(header.id, Finding(header, self.target, self.commit, self.code))
        state.append_to_series("findings", header.id)
        state.update_index(f"finding/{self.target}/{self.commit}", header.id, header.position)
        state.update_index("open-findings", header.id, header.position)


class AcknowledgementEntry(Entry, kw_only=True, tag="acknowledgement"):
    """An overseer's acknowledgement, which closes the finding `on`."""

    on: EntryId

    command: ClassVar = "acknowledge"
    required_text_name: ClassVar = "reason"
    overseers_only: ClassVar = True
    label: ClassVar = "acknowledged a finding"

    def get_thread_id(self, state: State) -> str:
        return find_thread_id(state, self.on)

    def check_rules(self, state: State) -> None:
        if state.is_effective(state.findings[self.on].acknowledged):
            raise Refused("repeated", "That finding is acknowledged already.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        state.findings.edit_row(self.on).acknowledged = header
        state.update_index("open-findings", self.on, None)


KINDS = (RepairEntry, FindingEntry, AcknowledgementEntry)
