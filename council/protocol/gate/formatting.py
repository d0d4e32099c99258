"""Format the commands and times that the gate's reasons quote."""

from datetime import datetime

from council.protocol.model import Proposal
from council.protocol.record_paths import shorten_id


def format_revision_option(proposal: Proposal) -> str:
    """Return the `--revision` option if `proposal` has several revisions (P3), else nothing."""
    if len(proposal.revisions) == 1:
        return ""
    return f" --revision {shorten_id(proposal.latest_revision.header.id)}"


def format_ratify_command(proposal: Proposal) -> str:
    return f"council ratify {proposal.slug}{format_revision_option(proposal)}"


def format_decree_command(proposal: Proposal) -> str:
    """Name the revision, since with the slug a late paste would rule on a new objection."""
    revision_id = shorten_id(proposal.latest_revision.header.id)
    return f"council decide {revision_id} --proceed --reason TEXT"


def format_classify_command(proposal: Proposal, class_name: str) -> str:
    return f"council classify {proposal.slug} --class {class_name} --reason TEXT"


def format_time(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC" if time else "a time that is not known yet"
