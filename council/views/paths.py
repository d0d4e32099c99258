"""The path of each view."""

from council.protocol.model import Convene, Proposal
from council.protocol.record_paths import get_page_path, shorten_id

README = "README.md"
REGISTER = "state/disagreements.md"
PROPOSALS = "state/proposals.md"
ROSTER = "state/roster.md"
SIGNERS = "state/allowed_signers"
CERTIFICATES = "state/keys.asc"
PROPOSAL_PAGES = "state/proposals"
CONVENE_PAGES = "conversations/convenes"
OLDER_PAGES = "state/older"

PAGE_SIZE = 100
"""The number of items on one page of a list (R8)."""


def get_proposal_path(proposal: Proposal) -> str:
    return get_page_path(PROPOSAL_PAGES, proposal.number, proposal.slug)


def get_convene_path(convene: Convene) -> str:
    return get_page_path(
        CONVENE_PAGES, convene.number, f"{convene.proposal}-{shorten_id(convene.header.id)}"
    )


def get_older_path(series: str, page: int) -> str:
    """Return the path of the fixed page number `page` of "disputes" or "proposals"."""
    return get_page_path(f"{OLDER_PAGES}/{series}", page, f"{page:04}")


def count_older_pages(item_count: int) -> int:
    """Return the number of fixed pages. One is created when its first item leaves the main list."""
    return max(item_count - 1, 0) // PAGE_SIZE
