"""The variables of the charter's page."""

from itertools import pairwise

from msgspec.structs import asdict

from council.protocol import charter as charters
from council.protocol.state import State
from council.views.labels import format_count, format_duration
from council.web.diffs import build_text_diff
from council.web.page_context import Variables
from council.web.snapshot import Snapshot

MAX_AMENDMENTS = 50


def build_charter_context(snapshot: Snapshot) -> Variables:
    state = snapshot.state
    history = [state.log[entry_id] for entry_id in state.iter_newest("charters")]
    amendments = [
        (
            state.proposals[new.thread],
            build_text_diff("charter.md", old.header.text, new.header.text),
        )
        for new, old in pairwise(history[: MAX_AMENDMENTS + 1])
    ]
    return {
        "text": state.charter.text,
        "settings": _list_settings(state),
        "classes": [
            (proposal_class.name, _describe_needs(proposal_class), _get_patterns(proposal_class))
            for proposal_class in state.charter.classes.values()
        ],
        "amendments": [(p.slug, p.proposer, p.enacted, diff) for p, diff in amendments],
        "amendment_count": len(history) - 1,
        "genesis": history[-1].header,
    }


def _list_settings(state: State) -> list[tuple[str, str, str]]:
    """Return the key, label and effective value of each setting except `classes`."""
    charter = state.charter
    # The charter keeps path patterns only as regular expressions, so read them from its text.
    written = charters.read_settings(charter.text)
    shared_paths = written.get("shared_paths", charters.DEFAULT_SHARED_PATHS)
    confirmed = "proceeds" if charter.confirmed_proceeds else "waits for an overseer"
    settings = [
        ("window", "Review window", format_duration(charter.window)),
        ("hold", "Hold for a veto", format_duration(charter.hold)),
        ("veto_window", "Veto after landing", format_duration(charter.veto_window)),
        ("stale_after", "Stale after", format_duration(charter.stale_after)),
        ("vote_deadline", "Phase of a vote", format_duration(charter.vote_deadline)),
        ("confirmed_objection", "Confirmed objection", confirmed),
        ("quorum", "Quorum", str(charter.quorum)),
        *(
            ("thresholds", f"{vote.capitalize()} vote", str(share))
            for vote, share in charter.thresholds.items()
        ),
        ("governed", "Governed branches", _format_list(state.governed_branches)),
        ("governed_tags", "Governed tags", _format_list(charter.governed_tags)),
        ("ungoverned", "Ungoverned paths", _format_list(written.get("ungoverned"))),
        ("shared_paths", "Shared paths", _format_list(shared_paths)),
        ("adopt_authors", "Adopted authors", _format_list(charter.adopt_authors)),
    ]
    unsupported = () if state.has_format(2) else charters.FORMAT_2_SETTINGS
    return [setting for setting in settings if setting[0] not in unsupported]


def _describe_needs(proposal_class: charters.Class) -> str:
    window, count, vote = proposal_class.window, proposal_class.ratifications, proposal_class.vote
    needs = [
        f"a window of {format_duration(window)}" if window else "",
        format_count(count, "ratification") if count else "",
        f"a vote of {vote}" if vote else "",
        "an overseer" if proposal_class.overseer else "",
    ]
    return ", ".join(filter(None, needs)) or "no open objection"


def _get_patterns(proposal_class: charters.Class) -> dict[str, str]:
    """Return each nonempty list by which `proposal_class` matches, such as its paths."""
    fields = asdict(proposal_class).items()
    return {name: _format_list(value) for name, value in fields if value and type(value) is list}


def _format_list(value: str | list[str] | None) -> str:
    return (value if isinstance(value, str) else ", ".join(map(str, value or ()))) or "none"
