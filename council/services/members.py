"""`key` and `member` (M1, M3, M4)."""

import os
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec import Struct

from council.crypto import public_keys
from council.errors import BadInput, Refused
from council.git.repository import Repo
from council.protocol.entry import check_owner_or_overseer
from council.protocol.kinds.genesis import build_older_format_error
from council.protocol.kinds.members import (
    AdmissionEntry,
    DescriptionEntry,
    KeyEntry,
    RemovalEntry,
    check_may_hold_passkey,
    check_new_member,
)
from council.protocol.state import State
from council.services.identity import (
    check_name,
    create_member_key,
    parse_model,
    resolve_member_name,
)
from council.services.inputs import File
from council.services.lookup import resolve_entry_id
from council.services.session import Session
from council.services.transaction import Transaction, WriteResult
from council.services.write import run_transaction, write_entry
from council.signing.signers import create_key, load_signer, read_public_key


class NewKeyResult(Struct):
    """A generated key. `path` is the private key file, and `public` is the public key."""

    path: str
    public: str
    fingerprint: str


def generate_key(name: str, *, openpgp: bool = False) -> NewKeyResult:
    """Generate a key for a seat or an observer under COUNCIL_HOME, without recording it.

    Return a `NewKeyResult`. Raise `BadInput` if `name` is not a valid member name.
    """
    path, public = create_member_key(name, openpgp)
    return NewKeyResult(str(path), public, public_keys.compute_fingerprint(public))


def add_key(session: Session, public: File, *, member: str | None = None) -> WriteResult:
    """Add the key `public` to the acting member or, as an overseer, to any `member`.

    A newer certificate of one of that member's live OpenPGP keys updates the recorded one. Return a
    `WriteResult`. Raise `BadInput` if the key is unreadable, or `Refused` if the acting member may
    not add it.
    """
    public_key = read_public_key(os.fspath(public))
    fingerprint = public_keys.compute_fingerprint(public_key)

    def add_entries(transaction: Transaction) -> None:
        transaction.add_entry(
            KeyEntry(
                member=_resolve_member_or_self(session, transaction.state, member), add=public_key
            )
        )
        if transaction.state.roster.keys[fingerprint].updates:
            transaction.notes.append(
                f"The certificate {fingerprint} is updated. Upgrade every clone and host: a "
                "release that cannot update certificates treats this entry as void, and a "
                "commit by a new subkey as a breach."
            )

    return run_transaction(session, add_entries).get_result()


def resolve_passkey_holder(session: Session, member: str | None) -> str:
    """Return the name of `member` (default: the acting member), if `add_passkey` would succeed.

    Raise as `add_passkey` does, so that no credential is created in vain.
    """
    state = session.get_state(fetch=True)
    if not state.has_format(2):
        raise build_older_format_error("A passkey", 2)
    holder = _resolve_member_or_self(session, state, member)
    check_may_hold_passkey(state, holder)
    check_owner_or_overseer(state, session.member, holder, "change these keys")
    session.identity.get_signer(state)
    return holder


def add_passkey(session: Session, member: str, public: str, credential: str) -> WriteResult:
    """Record the key `public`, with the credential id `credential`, as a passkey of `member` (H4).

    Return a `WriteResult`. Raise `Refused` in format 1, or unless both members are overseers.
    """
    return write_entry(
        session, lambda _: KeyEntry(member=member, add=public, credential=credential)
    )


def rotate_key(
    session: Session, public: File | None = None, *, openpgp: bool = False
) -> WriteResult:
    """Replace the key that signs this entry with `public`, or with a generated key.

    Return a `WriteResult`. Raise `BadInput` if `public` is unreadable, or if an overseer omits it.
    """
    create_key_once = cache(create_member_key)

    def add_entries(transaction: Transaction) -> None:
        if public:
            public_key = read_public_key(os.fspath(public))
        elif transaction.state.is_overseer(transaction.member):
            raise _make_overseer_key_error()
        else:
            path, public_key = create_key_once(transaction.member, openpgp)
            transaction.notes.append(f"The new key is {path}.")
        transaction.add_entry(
            KeyEntry(member=transaction.member, add=public_key, revoke=transaction.fingerprint)
        )

    return run_transaction(session, add_entries).get_result()


def revoke_key(
    session: Session, key: File, *, since: str | None = None, reason: str = ""
) -> WriteResult:
    """Revoke `key`, a fingerprint or a file. `since` disowns what it signed after that entry.

    Return a `WriteResult`. Raise `BadInput` if the key is not on the roster, or `Refused` if the
    acting member may not revoke it.
    """

    def build_entry(state: State) -> KeyEntry:
        fingerprint = os.fspath(key)
        if fingerprint not in state.roster.keys:
            fingerprint = public_keys.compute_fingerprint(read_public_key(fingerprint))
        roster_key = state.roster.keys.get(fingerprint)
        if not roster_key:
            message = f"The key {fingerprint} is not on the roster."
            raise BadInput("no-such-key", message, "See `council roster`.")
        entry = KeyEntry(member=roster_key.member, revoke=fingerprint, text=reason)
        if since:
            entry.since = resolve_entry_id(state, since)
            entry.position = state.log[entry.since].header.position
        return entry

    return write_entry(session, build_entry)


def add_member(
    session: Session,
    name: str,
    *,
    role: Literal["overseer", "observer"] = "observer",
    model: str = "",
    mandate: str = "",
    handle: str = "",
) -> WriteResult:
    """As an overseer, add an overseer or an observer. `name` is `NAME` or `NAME=PUBKEY`.

    A key is generated for an observer that has none. Return a `WriteResult`. Raise `BadInput` if an
    argument is invalid or a new overseer has no key, or `Refused` if the acting member is not an
    overseer.
    """
    name, _, key_spec = name.partition("=")
    if role not in ("overseer", "observer"):
        message = "A seat is added only by a motion."
        raise BadInput("bad-role", message, f"Run `council promote {name}=PUBKEY`.")
    if role == "overseer" and not key_spec:
        raise _make_overseer_key_error()
    family, model = parse_model(model)
    create_key_once = cache(create_member_key)

    def add_entries(transaction: Transaction) -> None:
        if key_spec:
            public = read_public_key(key_spec)
        elif not transaction.state.is_overseer(
            transaction.member
        ):  # Refuse before generating a key.
            raise Refused(
                "overseers-only", "Only an overseer may add a member.", "Ask an overseer."
            )
        else:
            check_new_member(transaction.state, name, [])
            path, public = create_key_once(name)
            transaction.notes.append(f"The key of {name} is {path}.")
        transaction.add_entry(
            AdmissionEntry(
                member=check_name(name),
                role=role,
                keys=[public],
                family=family,
                model=model,
                mandate=mandate,
                handle=handle.lstrip("@"),
            )
        )

    return run_transaction(session, add_entries).get_result()


def remove_member(session: Session, name: str, *, reason: str = "") -> WriteResult:
    """Remove an overseer or an observer. Its objections stay open.

    Return a `WriteResult`. Raise `BadInput` if `name` is not a member, or `Refused` if the acting
    member may not remove it.
    """
    return write_entry(
        session, lambda state: RemovalEntry(member=resolve_member_name(state, name), text=reason)
    )


def describe_member(
    session: Session,
    name: str | None = None,
    *,
    model: str | None = None,
    mandate: str | None = None,
    handle: str | None = None,
    chair: bool | None = None,
) -> WriteResult:
    """Set a member's `model` (`FAMILY/MODEL`), `mandate`, forge `handle` or `chair` flag.

    `name` defaults to the acting member. Return a `WriteResult`. Raise `BadInput` if no field is
    given, or `Refused` if the acting member may not change it.
    """
    if (model, mandate, handle, chair) == (None,) * 4:
        message = "There is nothing to describe."
        raise BadInput("empty", message, "Give --model, --mandate or --handle.")
    family, model = (None, None) if model is None else parse_model(model)
    return write_entry(
        session,
        lambda state: DescriptionEntry(
            member=_resolve_member_or_self(session, state, name),
            family=family,
            model=model,
            mandate=mandate,
            handle=handle and handle.lstrip("@"),
            chair=chair,
        ),
    )


def create_key_file(path: Path, name: str) -> None:
    """Write a new SSH key for `name` at `path`, outside COUNCIL_HOME."""
    create_key(path, name)


def check_signing_key(spec: str) -> None:
    """Raise `CouncilError` unless `spec` names a private key that this machine can use."""
    load_signer(spec, Repo(".").get_config("gpg.ssh.program"))


def _resolve_member_or_self(session: Session, state: State, member: str | None) -> str:
    return resolve_member_name(state, member) if member else session.identity.get_member_name(state)


def _make_overseer_key_error() -> BadInput:
    message = "Council never makes an overseer's key."
    return BadInput("overseer-key", message, "Make one with `ssh-keygen -t ed25519`, and give it.")
