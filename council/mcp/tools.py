"""The tools. Each calls the `Council` method of its name, and agents read its docstring.

A tool's `arguments` is an allowlist of that method's parameters, which supply the types and the
defaults. A parameter that is not listed, such as a file path, is not available to agents.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

from msgspec import Struct

from council.advisors.events import Briefing, ConsultStart
from council.advisors.transcript import format_event_heading
from council.api import Council
from council.mcp import reading
from council.mcp.arguments import ToolArgument, create_arguments_type
from council.mcp.jobs import Job
from council.protocol.model import Choice
from council.services.inputs import check_slug

UNDESCRIBED = ToolArgument()
ENTRY_ID = ToolArgument("An entry's id, or a unique prefix of it")
SLUG = ToolArgument("The proposal's slug")
SUBJECT = ToolArgument("A proposal's slug, or an entry's id")
REASON = ToolArgument("Why, in your own words")
CONCERN = ToolArgument("The value or concern behind your position")
WOULD_UPDATE = ToolArgument("For uncertainty: what would change your mind")
ESTIMATE = ToolArgument("For uncertainty: your probability", minimum=0, maximum=1)
REVISION_ID = ToolArgument("The revision id that you read, if there are several")
CONVENE_ID = ToolArgument("The convene's id")
OBJECTION_ID = ToolArgument("The objection's id")
BRANCH = ToolArgument("The branch with your commits")


class Tool:
    """The base class. By default a tool needs a member, and writes an entry."""

    arguments: ClassVar[dict[str, ToolArgument]]
    is_read_only: ClassVar[bool] = False
    needs_member: ClassVar[bool] = True

    @property
    def name(self) -> str:
        return type(self).__name__.removesuffix("Tool").lower()

    @cached_property
    def arguments_type(self) -> type[Struct]:
        """The struct type that validates this tool's arguments."""
        return create_arguments_type(self.get_service(), self.arguments)

    def get_service(self) -> Callable[..., object] | None:
        """Return the function whose signature defines the arguments, if there is one."""
        service: Callable[..., object] = getattr(Council, self.name)
        return service

    def run_service(self, council: Council, arguments: dict[str, Any], job: Job) -> object:
        """Return the service's result for the validated `arguments`. Its errors propagate."""
        return getattr(council, self.name)(**arguments)


class ReadOnlyTool(Tool):
    """A tool that writes nothing, and works without a member."""

    is_read_only = True
    needs_member = False


class InboxTool(Tool):
    """Start here. Lists what you owe, each item with the step that answers it. With `brief`, gives
    a short text that also says what is open and what was decided: use that when you start cold."""

    arguments = {"brief": UNDESCRIBED, "budget": ToolArgument("The most characters for the brief")}
    is_read_only = True

    def run_service(self, council: Council, arguments: dict[str, Any], job: Job) -> object:
        if arguments["brief"] or arguments["budget"]:
            return council.inbox(brief=True, budget=arguments["budget"])
        return reading.read_inbox(council)


class ReadTool(ReadOnlyTool):
    """Read a proposal with its diff, or an entry, with all that was said on the matter. Also reads
    council://charter (with the lines that you can cite), council://disagreements and
    council://roster. Long text comes in pages: pass `next_offset` as `offset`."""

    arguments = {
        "subject": ToolArgument("A slug, an id, or one of those URIs"),
        "offset": ToolArgument(value_type=int, minimum=0, default=0),
    }

    def get_service(self) -> Callable[..., object] | None:
        return Council.show

    def run_service(self, council: Council, arguments: dict[str, Any], job: Job) -> object:
        return reading.read_page(council, arguments["subject"], arguments["offset"])


class SearchTool(ReadOnlyTool):
    """Find the newest entries that hold all of the words, transcripts included. Search before you
    reopen a question, then `read` what you find."""

    arguments = {
        "words": ToolArgument(value_type=str),
        "limit": ToolArgument(minimum=1, maximum=50, default=10),
    }

    def run_service(self, council: Council, arguments: dict[str, Any], job: Job) -> object:
        return reading.search_entries(council, arguments["words"], arguments["limit"])


class ConsultTool(Tool):
    """Ask a panel of advisors before you act on something costly to undo, or on an assumption that
    nobody has confirmed. Gives a recommendation, the dissent and the biggest risk. If `ask_human`
    is true, stop and ask `question_for_human`. It is advice from models, and approves nothing."""

    arguments = {
        "question": UNDESCRIBED,
        "context": ToolArgument("What they need to know: they see nothing else"),
        "panel": ToolArgument(
            "default, security, product, operations, or a project's own", default="default"
        ),
        "blind": ToolArgument("Run round one in parallel, which is faster"),
        "record": ToolArgument("Keep the transcript on the public record"),
        "record_context": ToolArgument("Publish the context in it too"),
        "replay": ToolArgument("Give a recorded consult's id instead of asking"),
    }
    needs_member = False

    def run_service(self, council: Council, arguments: dict[str, Any], job: Job) -> object:
        for event in council.consult(**arguments, stream=True, cancel=job.cancel_event):
            if isinstance(event, ConsultStart):
                job.report_progress(f"Asking {', '.join(event.advisors)}")
            elif not isinstance(event, Briefing):
                job.report_progress(format_event_heading(event))
        return event


class DistillTool(Tool):
    """Record your reading of what the human wants, for the members who are to act. It is not a
    command: each must accept or disagree. If it does not fit, go back to the human."""

    arguments = {
        "to": ToolArgument("The members who are to act", required=True),
        "objective": ToolArgument("One sentence", required=True),
        "constraint": ToolArgument("At most 3 limits"),
        "question": ToolArgument("At most 2 open questions"),
        "escalate_if": ToolArgument("At most 2 reasons to ask the human"),
    }


class AcceptTool(Tool):
    """Accept a distillation that is addressed to you. If you do not, `disagree` on it instead."""

    arguments = {"id": ENTRY_ID, "reason": REASON}


class EscalateTool(Tool):
    """Tell the human that one of a distillation's `escalate_if` conditions has been met."""

    arguments = {"id": ENTRY_ID, "reason": REASON}


class ObserveTool(Tool):
    """Put a note on the record. It asks for nothing and blocks nothing."""

    arguments = {"text": UNDESCRIBED, "on": SUBJECT}


class DisagreeTool(Tool):
    """Record a disagreement: factual (evidence settles it), value (both views can stand) or
    uncertainty (nobody knows yet). It does not block a merge, unless it is with the distillation
    that the change implements. If the charter is broken, `object` instead."""

    arguments = {
        "title": UNDESCRIBED,
        "type": UNDESCRIBED,
        "position": ToolArgument("Your own view, and nobody else's"),
        "concern": CONCERN,
        "on": SUBJECT,
        "would_update": WOULD_UPDATE,
        "estimate": ESTIMATE,
    }


class PositionTool(Tool):
    """Add or update your own position in a disagreement that is on the record."""

    arguments = {
        "id": ENTRY_ID,
        "position": UNDESCRIBED,
        "concern": CONCERN,
        "type": UNDESCRIBED,
        "would_update": WOULD_UPDATE,
        "estimate": ESTIMATE,
    }


class ProposeTool(Tool):
    """Propose a committed branch, by default the current one. It may merge once `gate` is clear.
    The `notes` say when the review window ends, and whose `ratify` would end it sooner."""

    arguments = {
        "slug": ToolArgument("A new name for it, such as add-cache"),
        "title": ToolArgument(required=True),
        "description": UNDESCRIBED,
        "branch": BRANCH,
        "target": ToolArgument("Where it lands, if not the default"),
        "class_": ToolArgument("Charter classes that it is in"),
        "implements": ToolArgument("The id of its distillation"),
        "after": ToolArgument("Proposals that must land first"),
        "auto_merge": ToolArgument("Merge it once clear, with no further call"),
    }

    def run_service(self, council: Council, arguments: dict[str, Any], job: Job) -> object:
        # A valid slug cannot be a path, so no file from outside the project is published.
        checked: dict[str, Any] = arguments | {"slug": check_slug(arguments["slug"])}
        return council.propose(**checked)


class ReviseTool(Tool):
    """After new commits, make the branch your proposal's latest revision. Ratifications start
    again, and objections stay."""

    arguments = {
        "slug": SLUG,
        "branch": BRANCH,
        "description": UNDESCRIBED,
        "auto_merge": ToolArgument("Merge it once clear. Omit to keep the setting"),
    }

    def run_service(self, council: Council, arguments: dict[str, Any], job: Job) -> object:
        checked: dict[str, Any] = arguments | {"slug": check_slug(arguments["slug"])}
        return council.revise(**checked)


class WithdrawTool(Tool):
    """Close your own proposal. To withdraw an objection, use `reconsider`."""

    arguments = {"slug": SLUG, "reason": REASON}


class ObjectTool(Tool):
    """Block a proposal that breaks the charter, or send a decision back to the human. No vote lifts
    it: only you or the human can. For anything short of that, `disagree`."""

    arguments = {
        "subject": SUBJECT,
        "line": ToolArgument("A heading, a quotation or a line's id in the charter", required=True),
        "reason": REASON,
        "path": ToolArgument("Guard only these paths against refiling"),
    }


class EngageTool(Tool):
    """Answer an objection on its merits. The objector then reconsiders it."""

    arguments = {"id": OBJECTION_ID, "response": UNDESCRIBED}


class ReconsiderTool(Tool):
    """Say where your own objection stands: withdraw it, downgrade it to a disagreement, or, once it
    has been answered, confirm it, which takes it to the human. Set exactly one."""

    arguments = {
        "id": OBJECTION_ID,
        "reason": REASON,
        "withdraw": UNDESCRIBED,
        "downgrade": UNDESCRIBED,
        "confirm": UNDESCRIBED,
        "revision": REVISION_ID,
    }


class RatifyTool(Tool):
    """Back a proposal's revision, once you have `read` it. Or stand aside (no objection, and no
    backing), or retract either."""

    arguments = {
        "slug": SLUG,
        "revision": REVISION_ID,
        "stand_aside": UNDESCRIBED,
        "retract": UNDESCRIBED,
        "reason": REASON,
    }


class GateTool(ReadOnlyTool):
    """May it merge? Give a `slug` or a `head`. Merge only if `clear` is true. Each reason comes
    with the step that would clear it."""

    arguments = {
        "slug": SLUG,
        "head": ToolArgument("A commit or branch to check"),
        "target": ToolArgument("With `head`: where it would land"),
    }


class VoteTool(Tool):
    """Cast your ballot in a convene. In the first round it is sealed, and counts only once you
    `reveal` it: your inbox says when."""

    arguments = {"id": CONVENE_ID, "choice": ToolArgument(value_type=Choice), "reason": REASON}


class RevealTool(Tool):
    """Open your sealed ballot, once all are in or sealing has ended."""

    arguments = {"id": CONVENE_ID}


class CloseTool(Tool):
    """Move a vote on once its time is up, and get its outcome when there is one."""

    arguments = {"id": CONVENE_ID}


class WaitTool(ReadOnlyTool):
    """Go on waiting for a call that answered `pending`, and get its result."""

    arguments = {"job": ToolArgument("The value of `pending`", value_type=str)}

    def get_service(self) -> Callable[..., object] | None:
        return None  # The server answers this tool from its jobs.


TOOLS: dict[str, Tool] = {
    tool.name: tool
    for tool in (
        InboxTool(),
        ReadTool(),
        SearchTool(),
        ConsultTool(),
        DistillTool(),
        AcceptTool(),
        EscalateTool(),
        ObserveTool(),
        DisagreeTool(),
        PositionTool(),
        ProposeTool(),
        ReviseTool(),
        WithdrawTool(),
        ObjectTool(),
        EngageTool(),
        ReconsiderTool(),
        RatifyTool(),
        GateTool(),
        VoteTool(),
        RevealTool(),
        CloseTool(),
        WaitTool(),
    )
}
