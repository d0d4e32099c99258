"""Have a seat's model read a whole change: in parts, with related code and lookups (S4, S5)."""

import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from council.git.diff import READ_ERRORS, list_changes_between
from council.git.patches import format_path
from council.git.trees import Trees
from council.llm.harness import HarnessError, Usage
from council.protocol.kinds.reviews import AnswerEdit
from council.protocol.model import Revision
from council.review import dissent, prompts
from council.review.change_reader import ChangeReader
from council.review.escapes import escape_hidden_characters, escape_source
from council.review.parts import PackedChange, Part, pack_views
from council.review.prompts import PromptSection, PromptTemplate, SeatAnswer, SeatModel
from council.review.related_code import find_related_code
from council.review.revision_files import RevisionFiles
from council.views.labels import describe_change

MAX_PARTS = 12
MAX_CALLS = 24
MAX_LOOKUP_TURNS = 3
"""For each part."""
MAX_RELATED_BYTES = 24_000
MAX_LOOKUP_BYTES = 16_000

_WIDE_CONTEXT_LINE_COUNTS = (25, 10)
_MAX_PATH_LIST_BYTES = 4_000
_MAX_INTERDIFF_BYTES = 30_000
_MIN_PART_BYTES = 500
_RELATED_CODE_LABEL = (
    "selected code in this revision that shares names with the diff, not every use"
)
_RELATED_CODE_NOTE_BYTES = 500  # For the label, and the line about omitted uses.
_LOOKUP_TYPES = (prompts.ReviewAnswer, prompts.ReconsiderationAnswer)


class Reading[S: Struct](Struct):
    """The answers to each part of a matter, until `failure` if there was one.

    `is_complete` is whether the model saw all of the matter, and answered for all of it.
    """

    answers: list[S] = []
    failure: HarnessError | None = None
    is_complete: bool = True
    summarized: set[str] = set()
    unread: set[str] = set()
    edits: set[AnswerEdit] = set()
    model: str = ""
    usage: Usage = Usage()
    call_count: int = 0

    def list_dissent(self) -> list[S]:
        """Return the answers that dissent, the strongest first."""
        answers = sorted(self.answers, key=dissent.rank_answer, reverse=True)
        return [
            answer for answer in answers if dissent.get_verdict(answer) in dissent.DISSENT_VERDICTS
        ]

    def get_answer(self) -> S:
        """Return the strongest answer, with the reason of each part that dissents.

        Raise `failure` unless an earlier part dissented, since that stands (S4).
        """
        if dissenting := self.list_dissent():
            reasons = dict.fromkeys(
                cast(prompts.BallotAnswer, answer).reason for answer in dissenting
            )
            return replace(dissenting[0], reason="\n\n".join(reasons))
        if self.failure:
            raise self.failure
        return max(self.answers, key=dissent.rank_answer)


class Reader[S: Struct]:
    """Asks `seat` about one matter. Use an instance once. `timeout` covers all of its calls."""

    def __init__(
        self,
        seat: SeatModel,
        template: PromptTemplate[S],
        *,
        find_defect: Callable[[S], str] = lambda _: "",
        timeout: float | None = None,
        cancel: Event | None = None,
    ) -> None:
        self._seat, self._template, self._find_defect = seat, template, find_defect
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._cancel = cancel
        self._available_bytes = seat.get_available_bytes(template)
        self._reading = Reading[S]()

    def read_sections(self, sections: list[PromptSection]) -> Reading[S]:
        """Return the reading of a matter that is not a change."""
        with suppress(HarnessError):
            response = self._request_answer(sections, "", turn_count=0)
            self._add_response(response)
            self._reading.is_complete = response.is_complete
        return self._reading

    def read_change(
        self,
        trees: Trees,
        revision: Revision,
        target_tree: str | None,
        is_council_file: Callable[[str], bool],
        background: list[PromptSection],
        max_part_count: int = MAX_PARTS,
    ) -> Reading[S]:
        """Return the reading of `revision`. Every part is shown `background`, shortened to fit."""
        reading, files = self._reading, RevisionFiles(trees, revision, is_council_file)
        if messages := files.list_commit_messages():
            background = [*background, PromptSection("its commit messages", "\n\n".join(messages))]
        background = self._fit_sections(background, self._available_bytes // 4)
        # The rest is for the list of paths, related code and lookups.
        room = self._available_bytes - prompts.measure_sections(background)
        part_bytes = max(room * 3 // 5, _MIN_PART_BYTES)
        change_reader = ChangeReader(trees, revision.changes, target_tree)
        packed = pack_views(
            change_reader.iter_views(), change_reader.paths, part_bytes, max_part_count
        )
        # Context grows with the matter, so that a small change stays cheap.
        base_size = len(self._seat.charter) + packed.parts[0].size
        context_bytes = min(2000 + 2 * base_size, MAX_RELATED_BYTES, room // 5)
        if len(packed.parts) == 1 and not packed.unread:
            context_bytes -= _widen_hunks(packed, change_reader, context_bytes * 2 // 5)
        else:
            max_bytes = min(_MAX_PATH_LIST_BYTES, room // 10)
            background += self._fit_sections([_build_paths_section(revision, packed)], max_bytes)
        reading.unread = packed.unread
        for index, part in enumerate(packed.parts):
            sections = [
                *background,
                *self._build_part_sections(files, packed, index, context_bytes),
            ]
            try:
                response = self._read_part(files, sections, index, packed)
            except HarnessError:
                reading.unread.update(
                    path for remaining in packed.parts[index:] for path in remaining.paths
                )
                break
            self._add_response(response)
            if not response.is_complete:
                reading.unread.update(part.paths)
        reading.summarized = packed.summarized - reading.unread
        reading.is_complete = not (reading.unread or reading.failure)
        return reading

    def _build_part_sections(
        self, files: RevisionFiles, packed: PackedChange, index: int, context_bytes: int
    ) -> list[PromptSection]:
        diff, part_count = "".join(packed.parts[index].texts), len(packed.parts)
        label = (
            f"part {index + 1} of {part_count} of the change" if part_count > 1 else "the change"
        )
        sections = [PromptSection(f"{label}, as a diff", diff)]
        if related := find_related_code(files.texts, diff, context_bytes):
            section = PromptSection(_RELATED_CODE_LABEL, escape_source(related))
            sections += self._fit_sections([section], context_bytes + _RELATED_CODE_NOTE_BYTES)
        return sections

    def _read_part(
        self, files: RevisionFiles, sections: list[PromptSection], index: int, packed: PackedChange
    ) -> SeatAnswer[S]:
        """Return the final answer about one part, after the lookups that the model asks for."""
        notes = []
        if len(packed.parts) > 1:
            notes.append(
                "You are asked about each part separately. Answer for this part alone, as if the "
                "others were sound. Your least favourable answer is your verdict on the whole."
            )
        if packed.unread:
            notes.append("Some files could not be shown, so consent will not count. Dissent will.")
        spare_call_count = MAX_CALLS - self._reading.call_count - (len(packed.parts) - index)
        can_look_up = issubclass(self._template.answer_type, _LOOKUP_TYPES)
        turn_count = min(MAX_LOOKUP_TURNS, spare_call_count) if can_look_up else 0
        while True:
            free_bytes = self._available_bytes - prompts.measure_sections(sections)
            turn_count = turn_count if free_bytes >= _MIN_PART_BYTES else 0
            response = self._request_answer(sections, " ".join(notes), turn_count)
            answer = response.answer
            if not (isinstance(answer, _LOOKUP_TYPES) and answer.verdict == "inspect"):
                return response
            results = _run_lookups(files, answer)
            # The next turn may need room too.
            max_bytes = free_bytes if turn_count == 1 else max(free_bytes * 2 // 3, _MIN_PART_BYTES)
            sections, turn_count = sections + self._fit_sections(results, max_bytes), turn_count - 1

    def _request_answer(
        self, sections: list[PromptSection], closing: str, turn_count: int
    ) -> SeatAnswer[S]:
        """Ask once. `turn_count` is how many more times the model may answer `inspect`."""

        def find_defect(answer: S) -> str:
            if isinstance(answer, _LOOKUP_TYPES) and answer.verdict == "inspect":
                if turn_count <= 0:
                    return "it asks to inspect, and no turn is left for that"
                if not any([*answer.read, *answer.search]):
                    return "it asks to inspect, and names nothing in `read` or `search`"
            return self._find_defect(answer)

        if issubclass(self._template.answer_type, _LOOKUP_TYPES):
            note = f"Turns left in which you may answer inspect: {max(turn_count, 0)}."
            closing = f"{closing} {note}".lstrip()
        reading = self._reading
        reading.call_count += 1
        try:
            response = self._seat.request_judgement(
                self._template,
                sections,
                closing=closing,
                find_defect=find_defect,
                timeout=None if self._deadline is None else self._deadline - time.monotonic(),
                cancel=self._cancel,
            )
        except HarnessError as failure:
            reading.failure, reading.is_complete = failure, False
            reading.usage += failure.usage
            raise
        reading.usage += response.usage
        reading.model = response.model or reading.model
        return response

    def _add_response(self, response: SeatAnswer[S]) -> None:
        self._reading.answers.append(response.answer)
        self._reading.edits |= response.edits

    @staticmethod
    def _fit_sections(sections: list[PromptSection], max_bytes: int) -> list[PromptSection]:
        """Return `sections` within `max_bytes`. Cutting context leaves no file unread."""
        escaped = [replace(s, text=escape_hidden_characters(s.text)) for s in sections]
        return prompts.fit_sections(escaped, max_bytes)


def build_interdiff_section(
    trees: Trees, earlier: Revision, latest: Revision, target_tree: str | None
) -> PromptSection:
    """Return the section with what changed between two revisions of a proposal (S6)."""
    label = "what changed since you last read it"
    changes = list_changes_between(earlier.changes, latest.changes)
    try:
        reader = ChangeReader(trees, changes, target_tree)
        packed = pack_views(reader.iter_views(), reader.paths, _MAX_INTERDIFF_BYTES, 1)
    except READ_ERRORS:  # The latest revision is shown whole in any case.
        return PromptSection(label, "Not shown: it could not be read from git.")
    text = "".join(packed.parts[0].texts) or "No file changed."
    if packed.unread:
        text += f"[{len(packed.unread):,} files are not shown whole here]"
    return PromptSection(label, text)


def _widen_hunks(packed: PackedChange, change_reader: ChangeReader, max_bytes: int) -> int:
    """Show more lines around each hunk of a one-part change, and return the bytes that it adds."""
    (narrow,) = packed.parts
    for line_count in _WIDE_CONTEXT_LINE_COUNTS if "\n@@" in "".join(narrow.texts) else ():
        views = change_reader.iter_views(line_count)
        wide = pack_views(views, change_reader.paths, narrow.size + max_bytes, 1)
        if not wide.unread and wide.summarized == packed.summarized:
            packed.parts = [Part(wide.parts[0].texts, narrow.paths, wide.parts[0].size)]
            return wide.parts[0].size - narrow.size
    return 0


def _build_paths_section(revision: Revision, packed: PackedChange) -> PromptSection:
    lines = (
        f"{describe_change(change)} {format_path(change.path)}"
        + (" (not shown whole)" if change.path in packed.unread else "")
        for change in sorted(revision.changes, key=lambda change: change.path not in packed.unread)
    )
    return PromptSection("all the paths that it changes", "\n".join(lines))


def _run_lookups(
    files: RevisionFiles, answer: prompts.ReviewAnswer | prompts.ReconsiderationAnswer
) -> list[PromptSection]:
    """Return the result of each lookup in `answer`. The model's words stay inside the data."""
    sections = []
    for action, look_up, requests in (
        ("read", files.read_file, answer.read),
        ("search for", files.search_text, answer.search),
    ):
        for request in [*dict.fromkeys(filter(None, requests))][: prompts.MAX_LOOKUPS_PER_TURN]:
            try:
                result = prompts.truncate_bytes(escape_source(look_up(request)), MAX_LOOKUP_BYTES)
            except READ_ERRORS:  # Its message may have a local path, which a model could quote.
                result = "Not shown: it could not be read from git."
            text = f"You asked to {action}: {request[:300]}\n{result}"
            sections.append(PromptSection("the result of a lookup", text))
    return [*sections, PromptSection("why you asked", answer.reason)]
