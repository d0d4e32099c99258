"""What review tasks and vote tasks share: prompting the seat's model, and reporting a failure."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Event

from msgspec import Struct

from council.git.diff import READ_ERRORS
from council.llm.harness import CancelledError, Harness, HarnessError
from council.protocol.front_matter import split_front_matter
from council.protocol.model import Proposal, Revision
from council.protocol.record_paths import WORKFLOWS_DIRECTORY
from council.protocol.state import State
from council.review import prompt_context
from council.review.prompts import PromptSection, PromptTemplate, SeatModel
from council.review.reading import MAX_PARTS, Reader, Reading
from council.runner.tasks import TaskResult
from council.services import scaffold
from council.services.reading import fetch_revision
from council.services.session import Session
from council.views import mirror

_WORKFLOWS = (
    scaffold.GATE_WORKFLOW,
    scaffold.SIGNAL_WORKFLOW,
    scaffold.PAGES_WORKFLOW,
    scaffold.SEATS_WORKFLOW,
)
_SCAFFOLD_PATHS = {*scaffold.GUIDES, *(WORKFLOWS_DIRECTORY + name for name in _WORKFLOWS)}


class SeatTasks:
    """The base of a seat's task sources: it sends their prompts to the seat's model."""

    def __init__(self, session: Session, harness: Harness, cancel: Event) -> None:
        self.session, self.harness, self.cancel = session, harness, cancel
        self.member = session.member

    @property
    def state(self) -> State:
        return self.session.get_state_with_unsent([self.member])

    def build_seat_model(self) -> SeatModel:
        state = self.state
        charter = split_front_matter(state.charter.text, "The charter")[1].strip()
        mandate = state.roster.members[self.member].mandate
        return SeatModel(self.member, mandate, charter, self.harness)

    def read_proposal[S: Struct](
        self,
        template: PromptTemplate[S],
        proposal: Proposal,
        sections: list[PromptSection],
        timeout: float | None = None,
        *,
        find_defect: Callable[[S], str] = lambda _: "",
        max_part_count: int = MAX_PARTS,
    ) -> Reading[S]:
        """Return the model's reading of `proposal` with `sections`. It holds any harness error."""
        revision = proposal.latest_revision
        sections = [*prompt_context.build_proposal_sections(self.state, proposal), *sections]
        seat = self.build_seat_model()
        reader = Reader(
            seat, template, find_defect=find_defect, timeout=timeout, cancel=self.cancel
        )
        if proposal.subject != "change":
            return reader.read_sections(sections)
        fetch_revision(self.session, revision)
        trees, target_tree = self.session.record.trees, self.get_target_tree(revision)
        is_council_file = partial(_is_council_file, self.state)
        try:
            return reader.read_change(
                trees, revision, target_tree, is_council_file, sections, max_part_count
            )
        except CancelledError:
            raise
        except READ_ERRORS as error:  # A damaged object must not pass for silence (S2).
            message = "The change could not be read from git."
            advice = "Run `git fsck` in this clone, or clone again."
            failure = HarnessError("harness-failed", message, advice, str(error))
            return Reading(failure=failure, is_complete=False)

    def get_target_tree(self, revision: Revision) -> str | None:
        """Return the tree at the tip of the branch that `revision` would land on, if readable."""
        with suppress(*READ_ERRORS):  # Then no file is marked as generated, so each is shown whole.
            return self.session.repo.get_tree_id(self.session.repo.get_tip(revision.target))
        return None


def _is_council_file(state: State, path: str) -> bool:
    """Return whether `path` is a mirror page, or a guide or workflow that Council installs."""
    return path in _SCAFFOLD_PATHS or mirror.is_owned(state, path)


def build_failure_result(
    code: str, subject: str, failure: HarnessError, entry_id: str | None
) -> TaskResult:
    """Return the result of a task whose harness failed. `entry_id` recorded the failure, if set."""
    detail = "\n".join(filter(None, (failure.diagnostic, failure.next)))
    return TaskResult(code, subject, f"{failure.cause}: {failure.message}", entry_id, True, detail)
