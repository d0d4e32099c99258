"""Members and their keys (M1, M4). Seats are added and removed by motion."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from council.crypto import public_keys
from council.errors import BadInput, Refused
from council.protocol import indexes, vote_phases
from council.protocol.entry import (
    COUNCIL_THREAD,
    Entry,
    EntryId,
    Handle,
    Label,
    Name,
    Note,
    check_owner_or_overseer,
    get_current_member,
)
from council.protocol.model import Disowning, EntryHeader, Key, KeyUpdate, Member
from council.protocol.state import State

type InitialRole = Literal["overseer", "seat", "observer"]
type CredentialId = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]{0,1364}\Z")]
MAX_KEYS = 1_000
MAX_KEY_UPDATES = 100


class BaseMemberEntry(Entry, kw_only=True):
    """Base class of the entries that change `member` or its keys."""

    member: Name

    def get_thread_id(self, state: State) -> str:
        return COUNCIL_THREAD


class KeyEntry(BaseMemberEntry, kw_only=True, tag="key"):
    """Adds a key, revokes one, or both. `since` disowns what the key signed after that entry.

    If `add` is a newer certificate of a live OpenPGP key of `member`, it updates that key.
    """

    add: str = ""
    revoke: Label = ""
    since: EntryId | None = None
    position: int = 0
    """The index of the entry `since` in the log."""
    credential: CredentialId = ""
    """The WebAuthn credential id of `add`, in base64url. It makes `add` a passkey (H4)."""

    command: ClassVar = "key"

    def get_required_format(self) -> int:
        return 2 if self.credential else 1

    def validate_fields(self) -> None:
        if self.credential and (self.revoke or self.since or not self.add):
            raise BadInput("malformed", "`credential` needs `add`, and excludes a revocation.")

    def describe_action(self) -> str:
        if self.credential:
            return f"added a passkey of {self.member}"
        verb = "rotated" if self.add and self.revoke else "added" if self.add else "revoked"
        return f"{'disowned' if self.since else verb} a key of {self.member}"

    def check_rules(self, state: State) -> None:
        check_owner_or_overseer(state, self.author, self.member, "change these keys")
        if self.add or not self.revoke:
            get_current_member(state, self.member)
            key = state.roster.keys.get(public_keys.compute_fingerprint(self.add))
            if (
                key
                and key.member == self.member
                and not key.revoked
                and public_keys.is_openpgp(self.add)
            ):
                self._check_update(state, key)
            else:
                self._check_addition(state)
        if self.credential:
            self._check_passkey(state)
        if self.revoke or self.since:
            self._check_revocation(state)

    def _check_passkey(self, state: State) -> None:
        check_may_hold_passkey(state, self.member)
        if not public_keys.get_relying_party(self.add):
            message = "A passkey is an `sk-ecdsa` key whose application is a host name."
            raise Refused("bad-key", message, "Enrol it with `council key add --passkey`.")

    def _check_addition(self, state: State) -> None:
        _check_keys_unused(state, [self.add])
        if sum(key.member == self.author for key in state.roster.keys.values()) >= MAX_KEYS:
            raise Refused("too-many-keys", f"A member has at most {MAX_KEYS:,} keys in all.")

    def _check_update(self, state: State, key: Key) -> None:
        fingerprint = public_keys.compute_fingerprint(self.add)
        if self.revoke or self.since:
            advice = "To record a new or revoked subkey of this key, use `council key add`."
            raise _build_key_taken_error(fingerprint, advice)
        merged = public_keys.merge_update(key.public, self.add)
        if merged is None:
            advice = "The record already has every subkey and revocation in this certificate."
            raise _build_key_taken_error(fingerprint, advice)
        if len(key.updates) >= MAX_KEY_UPDATES:
            message = f"The key {fingerprint} has reached the limit of {MAX_KEY_UPDATES} updates."
            raise Refused("too-many-keys", message, "Replace it with `council key rotate`.")
        # A signature names only its subkey, so that subkey must identify one certificate.
        new_ids = set(public_keys.get_signing_key_ids(merged)) - set(
            public_keys.get_signing_key_ids(key.public)
        )
        for other_fingerprint, other in state.roster.keys.items():
            other_ids = (
                key_id
                for encoded_key in other.versions
                for key_id in public_keys.get_signing_key_ids(encoded_key)
            )
            if other_fingerprint != fingerprint and (shared := new_ids.intersection(other_ids)):
                advice = "Remove that subkey from the certificate, and generate a new one."
                raise _build_key_taken_error(min(shared).hex().upper(), advice)

    def _check_revocation(self, state: State) -> None:
        key = state.roster.keys.get(self.revoke)
        if not key or key.member != self.member or (key.revoked and not self.since):
            message = f"{self.member} has no live key {self.revoke}."
            raise Refused("no-such-key", message, "See `council roster`.")
        if self.since and not state.is_overseer(self.author):
            message = "Only an overseer may disown what a key has signed."
            raise Refused(
                "overseers-only", message, "Revoke it without --since, and tell an overseer."
            )
        if self.since and state.log[self.since].header.position != self.position:
            raise Refused("moved", "The entry that --since names has moved.", "Run it again.")
        revoked_keys, roster = self._collect_revoked_keys(state), state.roster
        remaining_keys = set(list_terminal_keys(state, self.member)) - revoked_keys
        overseer_keys = {
            fingerprint
            for name in roster.list_names("overseer")
            for fingerprint in list_terminal_keys(state, name)
        }
        if (
            self.since
            and overseer_keys <= revoked_keys
            and not (self.add and state.is_overseer(self.member))
        ):
            message = "That would disown every overseer's key: this one, and those that it added."
            raise Refused("last-key", message, "Sign with a spare, or choose a later --since.")
        # An overseer must be able to stop a seat's stolen key at once, and can add one later.
        is_recoverable = self.author != self.member and not state.is_overseer(self.member)
        if not (
            remaining_keys
            or self.add
            or is_recoverable
            or state.roster.get_role(self.member) == "former"
        ):
            has_passkey = set(roster.list_active_fingerprints(self.member)) - revoked_keys
            remainder = (
                "only passkeys, which cannot add or revoke keys" if has_passkey else "no key"
            )
            message = f"That would leave {self.member} with {remainder}."
            raise Refused("last-key", message, "Use `council key rotate`, or add another first.")

    def _collect_revoked_keys(self, state: State) -> set[str]:
        """Return `revoke` and, with `since`, every key that it transitively added after that."""
        revoked_keys = {self.revoke}
        for fingerprint, key in state.roster.keys.items() if self.since else ():
            if key.added.fingerprint in revoked_keys and key.added.position > self.position:
                revoked_keys.add(fingerprint)
        return revoked_keys

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        roster = state.edit_roster()
        for fingerprint in self._collect_revoked_keys(state) if self.revoke else ():
            key = roster.keys[fingerprint]
            key.revoked = key.revoked or header
            if self.since:
                previous_position = key.disowned_after
                key.disowned_after = (
                    self.position
                    if previous_position is None
                    else min(previous_position, self.position)
                )
                if state.has_format(2):
                    key.disownings.append(Disowning(header, self.position))
        if self.add:
            fingerprint = public_keys.compute_fingerprint(self.add)
            if fingerprint in roster.keys:
                _update_certificate(roster.keys[fingerprint], self.add, header)
            else:
                roster.keys[fingerprint] = Key(
                    self.add, self.member, header, credential=self.credential
                )
        if self.since:
            indexes.update_all_indexes(state, header)


class AdmissionEntry(BaseMemberEntry, kw_only=True, tag="admission"):
    """Adds an overseer or an observer to the roster."""

    role: Literal["overseer", "observer"]
    keys: Annotated[list[str], Meta(min_length=1, max_length=20)]
    family: Label = ""
    model: Label = ""
    mandate: Note = ""
    handle: Handle = ""

    command: ClassVar = "member add"
    overseers_only: ClassVar = True

    def describe_action(self) -> str:
        return f"admitted {self.member}"

    def check_rules(self, state: State) -> None:
        check_new_member(state, self.member, self.keys)

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        member = Member(
            self.member, self.role, False, self.family, self.model, self.mandate, self.handle
        )
        add_member(state, member, self.keys, header)


class RemovalEntry(BaseMemberEntry, kw_only=True, tag="removal"):
    """Removes an overseer or an observer from the roster."""

    command: ClassVar = "member remove"
    overseers_only: ClassVar = True

    def describe_action(self) -> str:
        return f"removed {self.member}"

    def check_rules(self, state: State) -> None:
        if get_current_member(state, self.member).role == "seat":
            message = f"{self.member} is a seat, and only the council removes a seat."
            raise Refused("is-a-seat", message, f"Run `council expel {self.member}`.")
        other_overseers = set(state.roster.list_names("overseer")) - {self.member}
        if not any(list_terminal_keys(state, name) for name in other_overseers):
            message = f"{self.member} is the last overseer."
            raise Refused("last-overseer", message, "Add another with `council member add` first.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        remove_member(state, self.member, header)


class DescriptionEntry(BaseMemberEntry, kw_only=True, tag="description"):
    """Updates the profile of `member`. A field that is None is left unchanged."""

    family: Label | None = None
    model: Label | None = None
    mandate: Note | None = None
    handle: Handle | None = None
    chair: bool | None = None

    command: ClassVar = "member describe"

    def describe_action(self) -> str:
        return f"described {self.member}"

    def check_rules(self, state: State) -> None:
        get_current_member(state, self.member)
        check_owner_or_overseer(state, self.author, self.member, "describe this member")
        if (self.mandate, self.chair) != (None, None) and not state.is_overseer(self.author):
            message = "Only an overseer may change a mandate or name the chair."
            raise Refused("overseers-only", message, "Ask an overseer.")

    def apply_effect(self, state: State, header: EntryHeader) -> None:
        member = state.edit_roster().members[self.member]
        for field in ("family", "model", "mandate", "handle", "chair"):
            if (value := getattr(self, field)) is not None:
                setattr(member, field, value)


def check_may_hold_passkey(state: State, member: str) -> None:
    """Raise `Refused` unless `member` is an overseer (H4)."""
    if not state.is_overseer(member):
        message = f"Only an overseer may hold a passkey, and {member} is not one."
        raise Refused("overseers-only", message, "Add an SSH or OpenPGP key instead.")


def list_terminal_keys(state: State, member: str) -> list[str]:
    """Return the fingerprints of the live keys of `member` that are not passkeys."""
    fingerprints = state.roster.list_active_fingerprints(member)
    return [name for name in fingerprints if not state.roster.keys[name].credential]


def _check_keys_unused(state: State, encoded_keys: list[str]) -> None:
    fingerprints = [public_keys.compute_fingerprint(encoded_key) for encoded_key in encoded_keys]
    for fingerprint in fingerprints:
        if fingerprint in state.roster.keys or fingerprints.count(fingerprint) > 1:
            raise _build_key_taken_error(
                fingerprint, "Generate another with `council key new NAME`."
            )


def _build_key_taken_error(fingerprint: str, advice: str) -> Refused:
    message = f"The key {fingerprint} is taken, and keys are never reassigned."
    return Refused("key-taken", message, advice)


def _update_certificate(key: Key, update: str, header: EntryHeader) -> None:
    merged = public_keys.merge_update(key.public, update)
    assert merged
    removed_ids = set(public_keys.get_signing_key_ids(key.public)) - set(
        public_keys.get_signing_key_ids(merged)
    )
    key.updates.append(KeyUpdate(header, key.public, bool(removed_ids)))
    key.public = merged


def check_new_member(state: State, name: str, encoded_keys: list[str]) -> None:
    """Raise `Refused` if `name` or one of `encoded_keys` has ever been on the roster."""
    if name.lower() in map(str.lower, state.roster.members):
        message = f"The name `{name}` is taken, and names are never reassigned."
        raise Refused("name-taken", message, "Choose another name.")
    _check_keys_unused(state, encoded_keys)


def add_member(state: State, member: Member, encoded_keys: list[str], header: EntryHeader) -> None:
    """Add `member` and `encoded_keys` to the roster, as of the entry `header`."""
    roster = state.edit_roster()
    roster.members[member.name] = member
    for encoded_key in encoded_keys:
        roster.keys[public_keys.compute_fingerprint(encoded_key)] = Key(
            encoded_key, member.name, header
        )


def remove_member(state: State, name: str, header: EntryHeader) -> None:
    """Mark `name` as former, revoke its keys, and stop awaiting its answers and ballots."""
    roster = state.edit_roster()
    roster.members[name].role = "former"
    for fingerprint in roster.list_active_fingerprints(name):
        roster.keys[fingerprint].revoked = header
    vote_phases.stop_awaiting_seat(state, name, header)
    for distillation_id in list(state.get_index("unanswered")):
        indexes.index_distillation(state, state.distillations[distillation_id])


KINDS = (KeyEntry, AdmissionEntry, RemovalEntry, DescriptionEntry)
