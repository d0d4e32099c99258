"""Find entries, proposals and votes by the ids and slugs that users type."""

import os
import re
from itertools import islice

from council.errors import BadInput
from council.protocol.model import Convene, Proposal
from council.protocol.record_paths import shorten_id
from council.protocol.state import State
from council.services.inputs import make_slug


def resolve_reference(state: State, reference: str) -> str:
    """Return the proposal slug or the full entry id that `reference` names (R2).

    `reference` is a slug or an id prefix. Raise `BadInput` if it is ambiguous or matches nothing.
    """
    if not isinstance(reference, str):
        message = f"An id or a slug is a string, and this is a {type(reference).__name__}."
        raise BadInput("not-an-id", message, "Give the result's `id` or `slug`.")
    text = reference.strip().lower()
    if text in state.proposals:
        return text
    matches = (
        list(islice(state.log.iter_keys(text), 4)) if re.fullmatch("[0-9a-f]{1,64}", text) else []
    )
    if len(matches) > 1:
        message = (
            f"`{text}` is a prefix of several ids, such as {', '.join(map(shorten_id, matches))}."
        )
        raise BadInput("ambiguous-id", message, "Give a longer prefix.")
    if not matches:
        advice = "Find it with `council status` or `council search`. Is it synced?"
        raise BadInput("not-found", f"The record has no proposal or entry `{reference}`.", advice)
    return matches[0]


def resolve_entry_id(state: State, reference: str) -> str:
    """Return the full entry id for `reference`. A slug resolves to its latest revision.

    Raise `BadInput` if it is ambiguous or matches nothing.
    """
    resolved = resolve_reference(state, reference)
    return (
        state.proposals[resolved].latest_revision.header.id
        if resolved in state.proposals
        else resolved
    )


def resolve_proposal(state: State, reference: str) -> Proposal:
    """Return the proposal that `reference` names or concerns. Raise `BadInput` if there is none."""
    resolved = resolve_reference(state, reference)
    proposal = state.proposals.get(resolved) or state.proposals.get(state.log[resolved].thread)
    if not proposal:
        message = f"The entry {shorten_id(resolved)} is not about a proposal."
        raise BadInput("not-a-proposal", message, "See the open ones with `council status`.")
    return proposal


def resolve_convene(state: State, reference: str) -> Convene:
    """Return the convene that `reference` names. Raise `BadInput` if there is none.

    `reference` is its id, the id of an entry in it, or a slug, for that proposal's last convene.
    """
    resolved = resolve_reference(state, reference)
    if convene := state.convenes.get(resolved):
        return convene
    proposal = state.proposals.get(resolved) or state.proposals.get(state.log[resolved].thread)
    revisions = proposal.revisions if proposal else ()
    convene_ids = [convene_id for revision in revisions for convene_id in revision.convenes]
    convenes = [state.convenes[convene_id] for convene_id in convene_ids]
    kind = "proposal" if resolved in state.proposals else state.log[resolved].header.kind
    if kind not in ("proposal", "revision"):
        position = state.log[resolved].header.position
        convenes = [convene for convene in convenes if convene.header.position < position]
    if not convenes:
        advice = f"Open one with `council convene {proposal.slug if proposal else 'SLUG'}`."
        if proposal and proposal.closed_by:
            advice = f"It is closed. See `council show {proposal.slug}`."
        raise BadInput("no-convene", f"There has been no vote on `{reference}`.", advice)
    return convenes[-1]


def make_unique_slug(state: State, text: str, fallback: str) -> str:
    """Return a slug for `text` (or `fallback`), with a random suffix if it is taken."""
    slug = make_slug(text, fallback)
    return f"{slug}-{os.urandom(3).hex()}" if slug in state.proposals else slug
