"""Members, their keys, and the voting rules for the current seats (M1, M4)."""

from msgspec import Struct
from msgspec.structs import replace

from council.protocol.builtin_classes import BUILTIN_CLASSES
from council.protocol.charter import Class
from council.protocol.model import EntryHeader, Key, Member
from council.protocol.state import State


class KeyView(Struct):
    fingerprint: str
    added_by: str
    revoked: bool
    disowned: bool


class MemberView(Struct):
    name: str
    role: str
    chair: bool
    family: str
    model: str
    mandate: str
    handle: str
    keys: list[KeyView]


class RuleView(Struct):
    """A threshold applied to the current seats: it `needs` so many approvals `of` so many."""

    name: str
    share: str
    needs: int
    of: int


class KeyChangeView(Struct, gc=False):
    """An entry that "added" or "revoked" a key. It is imposed if another member wrote it (M4)."""

    header: EntryHeader
    action: str
    member: str
    fingerprint: str
    is_imposed: bool


def list_members(state: State) -> list[MemberView]:
    return [_build_member_view(state, member) for member in state.roster.members.values()]


def list_classes(state: State) -> list[Class]:
    """Return the charter's classes for display, with the built-in conditions before its own."""
    return [_add_builtin_conditions(state, parsed) for parsed in state.charter.classes.values()]


def _add_builtin_conditions(state: State, proposal_class: Class) -> Class:
    if not (builtin := BUILTIN_CLASSES.get(proposal_class.name)):
        return proposal_class
    paths, content, words = builtin.format_1_paths, [], builtin.list_words()
    if state.has_format(2):
        paths, content = builtin.paths, list(builtin.content)
        words = [
            " + ".join(part.replace(", ", "/") for part in (act.verbs, act.objects or "any object"))
            for act in builtin.acts
        ] + ([f"in a question: {'/'.join(words)}"] if words else [])
    return replace(
        proposal_class,
        paths=[*paths, *proposal_class.paths],
        content=[*content, *proposal_class.content],
        words=[*words, *proposal_class.words],
    )


def list_rules(state: State) -> list[RuleView]:
    """Return the quorum, each threshold and each class's vote, applied to the current seats."""
    charter, seat_count = state.charter, len(state.roster.list_names("seat"))
    shares = {"quorum": charter.quorum, **charter.thresholds}
    shares |= {
        f"class {proposal_class.name}": proposal_class.vote
        for proposal_class in charter.classes.values()
        if proposal_class.vote
    }
    rules = []
    for name, share in shares.items():
        # A seat does not vote on its own removal.
        voter_count = max(0, seat_count - 1) if name in ("demote", "expel") else seat_count
        rules.append(RuleView(name, str(share), share.get_required_count(voter_count), voter_count))
    return rules


def list_key_changes(fingerprint: str, key: Key) -> list[KeyChangeView]:
    """Return the addition of `key`, then its revocation if it has one."""
    return [
        KeyChangeView(
            header,
            action,
            key.member,
            fingerprint,
            header.author != key.member and (header.kind == "key" or action == "revoked"),
        )
        for header, action in ((key.added, "added"), (key.revoked, "revoked"))
        if header
    ]


def list_imposed_key_changes(state: State) -> list[KeyChangeView]:
    """Return each `key` entry that added or revoked another member's key, newest first (M4)."""
    changes = [
        change
        for fingerprint, key in state.roster.keys.items()
        for change in list_key_changes(fingerprint, key)
        if change.is_imposed and change.header.kind == "key"
    ]
    return sorted(changes, key=lambda change: -change.header.position)


def _build_member_view(state: State, member: Member) -> MemberView:
    keys = [
        KeyView(fingerprint, key.added.author, bool(key.revoked), key.disowned_after is not None)
        for fingerprint, key in state.roster.keys.items()
        if key.member == member.name
    ]
    return MemberView(
        member.name,
        member.role,
        member.chair,
        member.family,
        member.model,
        member.mandate,
        member.handle,
        keys,
    )
