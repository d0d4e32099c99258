"""An inbox item, and the parts that every member's items share."""

import hashlib
from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from council.crypto.public_keys import compute_fingerprint
from council.protocol import status
from council.protocol.model import EntryHeader, Objection, Proposal
from council.protocol.record_paths import shorten_id
from council.protocol.state import State
from council.queries.choices import ChoiceView, format_command
from council.text import truncate_text

MAX_PATHS = 20
MAX_OBJECTION_STEPS = 4
MAX_DESCRIPTION_LENGTH = 2_000
STAYS_BLOCKED = "It stays blocked."


class QuotationView(Struct):
    member: str
    text: str


class InboxItemView(Struct, kw_only=True):
    """One task. `InboxResult` lists the codes and the events.

    `id` is the same in every clone, and changes when the question does. `subject` is a slug, an
    entry id or a commit. `default` is what doing nothing does. `next` is the first choice's command
    or, if no method completes the task, other advice. `summary`, `title`, `description`, `line`,
    `views`, `paths` and the choices' consequences may contain members' text.
    """

    id: str
    code: str
    subject: str
    summary: str
    default: str
    choices: list[ChoiceView]
    next: str = ""
    title: str = ""
    description: str = ""
    slug: str = ""
    revision: str = ""
    entry: str = ""
    event: str = ""
    line: str = ""
    views: list[QuotationView] = []
    omitted_view_count: int = 0
    paths: list[str] = []
    omitted_path_count: int = 0
    due: datetime | None = None
    weight: float = 1


def compute_item_id(subject_id: str, *parts: str) -> str:
    """Return the id of the question that `parts` identify about the entry or commit `subject_id`.

    It starts with the short form of `subject_id`, so that a link to a past item finds its subject.
    """
    digest = hashlib.sha256("\0".join([subject_id, *parts]).encode(errors="replace"))
    return shorten_id(subject_id) + digest.hexdigest()[:24]


def build_entry_item(
    code: str, subject: str, summary: str, default: str, choices: list[ChoiceView], cause: str = ""
) -> InboxItemView:
    """Return an item about the entry or commit `subject`. A new `cause` gives it a new id."""
    return InboxItemView(
        id=compute_item_id(subject, code, cause),
        code=code,
        subject=subject,
        summary=summary,
        default=default,
        choices=choices,
        entry=subject,
        event=code,
    )


def build_proposal_item(
    proposal: Proposal,
    code: str,
    summary: str,
    default: str,
    choices: list[ChoiceView],
    causes: Iterable[str] = (),
) -> InboxItemView:
    """Return an item about the latest revision. A new revision or `causes` give it a new id."""
    revision = proposal.latest_revision
    text = revision.header.text.strip()
    has_description = proposal.subject != "charter" and text != proposal.title
    return InboxItemView(
        id=compute_item_id(revision.header.id, code, *causes),
        code=code,
        subject=proposal.slug,
        summary=summary,
        default=default,
        choices=choices,
        title=proposal.title,
        description=truncate_text(text, MAX_DESCRIPTION_LENGTH, " […]") if has_description else "",
        slug=proposal.slug,
        revision=revision.header.id,
        entry=revision.header.id,
        event=code,
        paths=[change.path for change in revision.changes[:MAX_PATHS]],
        omitted_path_count=max(0, len(revision.changes) - MAX_PATHS),
    )


def quote_entry(header: EntryHeader) -> QuotationView:
    return QuotationView(header.author, header.text)


def describe_objection(objection: Objection) -> str:
    return f'{objection.header.author} objects, citing "{objection.line.removesuffix(".")}"'


def add_objection(state: State, item: InboxItemView, objection: Objection) -> InboxItemView:
    """Return `item` with `objection` as its subject, its charter line and its latest steps."""
    steps = objection.steps[-MAX_OBJECTION_STEPS:]
    item.subject = item.entry = objection.header.id
    item.line = objection.line
    item.views = [quote_entry(objection.header), *(quote_entry(step.header) for step in steps)]
    item.omitted_view_count = len(objection.steps) - len(steps)
    item.weight = status.compute_weight(state, objection.header) + 1
    return item


def add_signed_facts(state: State, item: InboxItemView) -> InboxItemView:
    """Return `item` with its proposal's motion or adoption, which a title may omit or misstate."""
    proposal = state.proposals.get(item.slug) if item.slug else None
    if proposal and (motion := proposal.motion):
        is_new_member = motion.action == "promote" and motion.key
        key = (
            f", a new member with the key {compute_fingerprint(motion.key)}"
            if is_new_member
            else ""
        )
        item.summary = f"It is a motion to {motion.action} {motion.member}{key}. {item.summary}"
    elif proposal and (adoption := proposal.adoption):
        origin = f"pull request {adoption.number} by {adoption.author}"
        item.summary = f"It is {origin}, which {proposal.proposer} adopted. {item.summary}"
    return item


def add_commands(item: InboxItemView, overseer: str = "") -> InboxItemView:
    """Return `item` with its commands. An overseer's name it, or an agent's key would sign (M3)."""
    for choice in item.choices:
        choice.command = format_command(choice, overseer)
    if not item.next:
        item.next = item.choices[0].command
    elif overseer and item.next.startswith("council ") and " --as " not in item.next:
        item.next += f" --as {overseer}"
    return item
