"""Decide whether a change may land with no proposal (G5)."""

from council.protocol import classes
from council.protocol.gate.blockers import check_distillations
from council.protocol.gate.classification import match_content
from council.protocol.gate.context import GateContext, Reasons
from council.protocol.gate.inheritance import list_attached_proposals
from council.protocol.gate.overlaps import iter_overlapping_guards
from council.protocol.verdict import Reason


def check_unproposed(context: GateContext) -> Reasons:
    """Block a change without a proposal, unless it is ungoverned, unguarded and in no class."""
    charter, paths = context.state.charter, sorted(context.candidate.paths)
    version = context.state.genesis.format
    governed = [path for path in paths if not classes.is_ungoverned(charter, path, version)]
    governed = governed or sorted(match.path for match in match_content(context).values())
    if any(iter_overlapping_guards(context, context.candidate.guard_keys)):
        explanation = "is guarded by a proposal that was stopped"
    elif governed or not paths:
        explanation = "has no proposal"
    elif slug := _find_attached_slug(context):
        explanation = f"overlaps `{slug}`, whose class or link applies to it"
    else:
        return
    subject = f"`{(governed or paths)[0]}`" if paths else "nothing"
    next_step = "council propose SLUG --title TEXT"
    yield Reason("no-proposal", f"This changes {subject}, and {explanation}.", next_step)


def _find_attached_slug(context: GateContext) -> str:
    """Return a proposal from which the change inherits a class or a blocking link (P4), or ""."""
    for source in list_attached_proposals(context, context.candidate.guard_keys):
        has_classes = classes.list_active_declarations(context.state, source)
        if has_classes or any(check_distillations(context, source.implements)):
            return source.slug
    return ""
