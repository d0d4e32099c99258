"""Adopt a pull request whose author has no key, and follow its pushes (P7)."""

from collections.abc import Sequence

from council.errors import BadInput, Refused
from council.protocol.kinds.proposals import ProposalEntry, RevisionEntry
from council.protocol.model import Adoption, Proposal
from council.protocol.secrets import redact_secrets
from council.services.forge_access import connect_forge, require_forge_config
from council.services.lookup import make_unique_slug
from council.services.revisions import add_revision
from council.services.session import Session
from council.services.transaction import Transaction
from council.text import escape_control_characters, replace_control_characters, truncate_text
lazy from council.forge.client import PullRequest
lazy from council.forge.http import ForgeError

MAX_TITLE_LENGTH = 250
MAX_BODY_LENGTH = 4_000


def load_pull_request(session: Session, number: int) -> PullRequest:
    """Return the open pull request `number`, and fetch its head.

    Raise `BadInput` if there is no forge or no such pull request, or `Refused` if it is closed.
    """
    require_forge_config(session, "propose --pr", needs_token=False)
    if not (forge := connect_forge(session)):
        message = f"Pull request {number} cannot be read offline."
        raise BadInput("offline", message, "Omit --offline.")
    try:
        pull = forge.get_open_pull_request(number)
    except ForgeError as error:
        if error.http_status != 404:
            raise
        raise BadInput(
            "no-pull-request",
            f"{forge.config.repository} has no pull request {number}.",
            "Check the number. A private repository needs COUNCIL_TOKEN.",
        ) from None
    if not pull:
        raise Refused("closed", f"Pull request {number} is closed.", "Reopen it, and try again.")
    fetch_head(session, pull)
    return pull


def fetch_head(session: Session, pull: PullRequest) -> None:
    """Fetch the head of `pull`, without checking it out. Raise `Refused` if it has moved."""
    if not session.repo.has_object(pull.head):
        session.repo.fetch_refs(refs=[f"refs/pull/{pull.number}/head"])
    if not session.repo.is_commit(pull.head):
        message = f"The head of {pull.url} moved while it was being fetched."
        raise Refused("moved", message, "Try again.")
    session.complete_clone(pull.head)


def add_adoption(
    session: Session,
    transaction: Transaction,
    pull: PullRequest,
    *,
    slug: str = "",
    title: str = "",
    description: str = "",
    classes: Sequence[str] = (),
    implements: str | None = None,
    after: Sequence[str] = (),
    ratify: bool = False,
    auto_merge: bool = False,
) -> None:
    """Add the proposal that adopts `pull`, which supplies the default slug, title and text."""
    transaction.state.check_governed(pull.target)
    attribution = f"Pull request {pull.number}, by {pull.author}, who is not the signer."
    body = truncate_text(replace_control_characters(redact_secrets(pull.body)), MAX_BODY_LENGTH)
    entry = ProposalEntry(
        proposal=slug or make_unique_slug(transaction.state, f"pr-{pull.number}", ""),
        subject="change",
        title=title or format_title(pull),
        text=f"{attribution}\n\n{description or body}",
        target=pull.target,
        classes=list(classes),
        implements=implements,
        after=list(after),
        ratify=ratify,
        auto_merge=auto_merge,
        adoption=Adoption(pull.number, pull.author),
    )
    add_revision(session, transaction, entry, None, None, head=pull.head)
    transaction.notes.append(f"Its pull request is {pull.url}")


def add_pushed_revision(
    session: Session,
    transaction: Transaction,
    proposal: Proposal,
    pull: PullRequest,
    description: str = "",
    auto_merge: bool | None = None,
) -> None:
    """Add the current head and target of `pull` as a revision of `proposal`, which adopted it."""
    latest = proposal.latest_revision
    transaction.state.check_governed(pull.target)
    entry = RevisionEntry(
        proposal=proposal.slug,
        replaces=latest.header.id,
        text=description or latest.header.text,
        target=pull.target,
        auto_merge=latest.auto_merge if auto_merge is None else auto_merge,
    )
    add_revision(session, transaction, entry, None, latest.head, head=pull.head)


def format_title(pull: PullRequest) -> str:
    """Return the title of `pull` as one printable line without secrets."""
    line = escape_control_characters(" ".join(redact_secrets(pull.title).split()))
    return truncate_text(line, MAX_TITLE_LENGTH) or f"Pull request {pull.number}"
