"""The members and their keys, formatted for readers, git and GnuPG (M1, M4, R3)."""

from council.crypto.public_keys import is_openpgp
from council.protocol.model import Key
from council.protocol.state import State
from council.views import labels
from council.views.escaping import escape_inline
from council.views.markdown_builder import MarkdownBuilder, format_table
lazy from council.crypto.openpgp import export_history


def render_roster(builder: MarkdownBuilder) -> None:
    roster = builder.state.roster
    members = (
        (
            escape_inline(member.name),
            f"{member.role}, chair" if member.chair else member.role,
            *(
                builder.format_inline(text) or "—"
                for text in (member.family, member.model, member.mandate)
            ),
        )
        for member in roster.members.values()
    )
    keys = (
        (
            escape_inline(key.member),
            f"`{fingerprint}`",
            _format_addition(builder, key),
            _format_key_status(builder, key),
        )
        for fingerprint, key in roster.keys.items()
    )
    builder.add_blocks(
        "# Roster",
        "An overseer is a human, who decides and has no vote. A seat votes. Any member may "
        "disagree and object. A model's name is the member's own claim.",
        format_table(("Member", "Role", "Family", "Model", "Mandate"), members),
    )
    builder.add_section("Keys", format_table(("Member", "Fingerprint", "Added", "Status"), keys))


def render_allowed_signers(state: State) -> bytes:
    """Return git's allowed-signers file. Revoked keys stay, so that past commits verify."""
    lines = (
        f'{key.member} namespaces="git" {key.public}\n'
        for key in state.roster.keys.values()
        if not is_openpgp(key.public)
    )
    comment = (
        "# Every SSH key that has been on the roster. `council verify` also checks revocations.\n"
    )
    return (comment + "".join(lines)).encode()


def render_certificates(state: State) -> bytes | None:
    """Return every OpenPGP certificate on the roster, or None if there is none."""
    public_keys = map(_export_key, state.roster.keys.values())
    return "".join(f"{key.rstrip()}\n" for key in public_keys if is_openpgp(key)).encode() or None


def _export_key(key: Key) -> str:
    """Return the public key in a form with which stock git verifies all of its past commits."""
    if not key.updates:
        return key.public
    return export_history(key.versions)


def _format_addition(builder: MarkdownBuilder, key: Key) -> str:
    added = builder.link_entry(key.added, labels.format_date(key.added.at))
    is_imposed = key.added.kind == "key" and key.added.author != key.member
    if is_imposed:
        added += f" **by {escape_inline(key.added.author)}**"
    if key.updates:
        latest = key.updates[-1].header
        added += f"; updated {builder.link_entry(latest, labels.format_date(latest.at))}"
        if latest.author != key.member:
            added += f" **by {escape_inline(latest.author)}**"
    return added


def _format_key_status(builder: MarkdownBuilder, key: Key) -> str:
    if not key.revoked:
        return "live"
    text = f"revoked {builder.link_entry(key.revoked, labels.format_date(key.revoked.at))}"
    if key.revoked.author != key.member:
        text += f" **by {escape_inline(key.revoked.author)}**"
    if key.disowned_after is not None:
        last = builder.state.log[builder.state.get_series_key("log", key.disowned_after)].header
        text += f"; what it signed after {builder.link_entry(last)} is **disowned**"
    return text
