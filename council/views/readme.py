"""The record's README: faults, open objections and proposals, and the latest entries."""

from council.protocol import status
from council.protocol.record_paths import CHARTER_PATH, shorten_id
from council.queries.proposals import get_signed_status
from council.queries.roster import list_imposed_key_changes
from council.views import labels, paths
from council.views.escaping import escape_inline, format_code
from council.views.markdown_builder import (
    MarkdownBuilder,
    format_bullets,
    format_overflow,
    format_table,
)

MAX_LISTED = 10
_VERIFY_INSTRUCTIONS = """\
Each entry is one commit, signed by its author. These pages are drawn from the entries, so do not
edit them. To check both, run `council verify`. With git alone:

```sh
git show origin/council:state/allowed_signers > /tmp/council-signers
git -c gpg.ssh.allowedSignersFile=/tmp/council-signers log --format='%h %G? %GS %s' origin/council
```"""


def render_readme(builder: MarkdownBuilder) -> None:
    state = builder.state
    genesis = state.log[state.id].header
    pages = {
        "Charter": CHARTER_PATH,
        "Disagreements": paths.REGISTER,
        "Proposals": paths.PROPOSALS,
        "Roster": paths.ROSTER,
    }
    builder.add_blocks(
        "# The council's record",
        f"The signed record of the council {builder.link_entry(genesis)}, which governs "
        f"{', '.join(map(format_code, state.governed_branches[:MAX_LISTED]))}: "
        f"what was proposed, who disagreed and "
        "why, and what was decided.",
        " · ".join(builder.link_page(label, path) for label, path in pages.items()),
    )
    if predecessor := state.genesis.succeeds:
        builder.add_blocks(
            f"It succeeds the council {format_code(predecessor.council)}, whose record ended at "
            f"{format_code(predecessor.head)} with "
            f"{labels.format_count(len(predecessor.objections), 'open objection')}."
        )
    _add_warnings(builder)
    _add_open_items(builder)
    for title, series in (("Recent decisions", "decisions"), ("Latest entries", "log")):
        events = (
            builder.format_event(entry_id, with_proposal=True)
            for entry_id in state.iter_newest(series, MAX_LISTED)
        )
        builder.add_section(title, format_bullets(events))
    has_openpgp = any(key.public.startswith("-") for key in state.roster.keys.values())
    gpg = (
        f"For OpenPGP signatures, first `gpg --import` "
        f"{builder.link_page('these', paths.CERTIFICATES)}."
    )
    builder.add_section("Check it yourself", _VERIFY_INSTRUCTIONS, gpg if has_openpgp else "")


def _add_warnings(builder: MarkdownBuilder) -> None:
    state = builder.state
    if breaches := list(state.breaches.values()):
        lines = (
            f"`{shorten_id(breach.commit)}`, signed by "
            f"{escape_inline(breach.signer) or 'no member'}: "
            f"{builder.format_inline(breach.message, 300)}"
            for breach in breaches[:MAX_LISTED]
        )
        builder.add_section(
            "⚠ The record has a breach",
            "These commits are not entries, and have no effect. Nothing may merge until an "
            "overseer runs `council repair`.",
            format_bullets(lines),
            format_overflow(len(breaches), MAX_LISTED, "`council verify`"),
        )
    findings = (
        state.findings[entry_id] for entry_id in state.list_index_keys("open-findings", MAX_LISTED)
    )
    builder.add_section(
        "⚠ Landings that the gate did not clear",
        format_bullets(
            f"`{shorten_id(finding.commit)}` on {format_code(finding.target)}, "
            f"{builder.link_entry(finding.header, 'reported')} by "
            f"{escape_inline(finding.header.author)}: "
            f"{builder.format_inline(finding.header.text, 300)}"
            for finding in findings
        ),
        format_overflow(len(state.get_index("open-findings")), MAX_LISTED, "`council audit`"),
    )
    unwind = (state.proposals[slug] for slug in state.list_index_keys("unwind", MAX_LISTED))
    builder.add_section(
        "⚠ Vetoed after landing, and to be unwound",
        format_bullets(map(builder.link_proposal, unwind)),
    )
    imposed = list_imposed_key_changes(state)
    builder.add_section(
        "⚠ Keys that an overseer changed for another member",
        format_bullets(
            f"{labels.format_date(change.header.at)}: {escape_inline(change.header.author)} "
            f"{builder.link_entry(change.header, change.action)} "
            f"{escape_inline(change.member)}'s key `{change.fingerprint}`"
            for change in imposed[:MAX_LISTED]
        ),
        format_overflow(len(imposed), MAX_LISTED, builder.link_page("in the roster", paths.ROSTER)),
    )


def _add_open_items(builder: MarkdownBuilder) -> None:
    state = builder.state
    objections = (
        state.objections[entry_id]
        for entry_id in state.list_index_keys("open-objections", MAX_LISTED)
    )
    builder.add_section(
        "Open objections",
        format_bullets(
            f"**{escape_inline(objection.header.author)}** "
            f"{builder.link_entry(objection.header, 'objects')} to "
            f"{builder.link_subject(objection.proposal or objection.decision)} "
            f"({labels.OBJECTION_STATUSES[status.get_objection_status(state, objection)]}): "
            f"{builder.format_excerpt(objection.header.text)}"
            for objection in objections
        ),
        format_overflow(
            len(state.get_index("open-objections")),
            MAX_LISTED,
            builder.link_page("see all", paths.REGISTER),
        ),
    )
    proposals = (
        state.proposals[slug] for slug in state.list_index_keys("open-proposals", MAX_LISTED)
    )
    rows = (
        (
            builder.link_proposal(proposal),
            builder.format_inline(proposal.title),
            escape_inline(proposal.proposer),
            labels.PROPOSAL_STATUSES[get_signed_status(state, proposal).display_status],
        )
        for proposal in proposals
    )
    builder.add_section(
        "Open proposals",
        format_table(("Proposal", "Title", "By", "Status"), rows),
        format_overflow(
            len(state.get_index("open-proposals")),
            MAX_LISTED,
            builder.link_page("see all", paths.PROPOSALS),
        ),
    )
    builder.add_section("Waiting", format_bullets(_list_waiting_items(builder)))


def _list_waiting_items(builder: MarkdownBuilder) -> list[str]:
    state, lines = builder.state, []
    for convene in (
        state.convenes[entry_id] for entry_id in state.list_index_keys("open-convenes", MAX_LISTED)
    ):
        vote = builder.link_page(
            f"The vote on `{convene.proposal}`", paths.get_convene_path(convene)
        )
        lines.append(f"{vote} is {labels.PHASES[convene.phase]}.")
    for intent in (
        state.distillations[entry_id]
        for entry_id in state.list_index_keys("unanswered", MAX_LISTED)
    ):
        addressees = builder.format_excerpt(
            ", ".join(status.list_pending_addressees(state, intent))
        )
        link = builder.link_entry(intent.header, "An intent")
        lines.append(f"{link} waits for {addressees}: {builder.format_excerpt(intent.header.text)}")
    for entry_id in (
        *state.list_index_keys("escalations", MAX_LISTED),
        *state.list_index_keys("contested", MAX_LISTED),
    ):
        text = builder.format_excerpt(state.log[entry_id].header.text)
        lines.append(f"An overseer is to decide on {builder.link_subject(entry_id)}: {text}")
    return lines
