"""`site`, `serve`, and `key add`, which enrols a passkey in a browser."""

import os
import secrets
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from council.errors import BadInput, Refused
from council.queries.passkeys import list_passkeys
from council.record.store import REPAIR_ADVICE, Record, read_published_anchor
from council.services.advisory import refresh_advisory
from council.services.inputs import File
from council.services.session import Session
from council.services.transaction import WriteResult
from council.web.relying_party import parse_public_url
lazy from council.services.members import add_key, add_passkey, resolve_passkey_holder
lazy from council.web import checkpoint, site, snapshot, static_export
lazy from council.web.passkey_registration import register_passkey
lazy from council.web.server import Server
lazy from council.web.static_export import SiteResult

DEFAULT_PORT = 8042
FETCH_INTERVAL_SECONDS = 10


def build_site(session: Session, dir: File) -> SiteResult:  # noqa: A002
    """Verify the record, write its static site to `dir`, and return a summary.

    If the record is deleted or unreadable, a warning replaces the site. Raise `BadInput` unless
    `dir` is new, empty or an earlier build.
    """
    output_directory = Path(dir)
    static_export.check_output_directory(output_directory)
    # Bypass the cache, because the pages state that every entry was verified.
    with closing(Record(session.repo, use_cache=False, progress=session.progress)) as record:
        try:
            if session.sync_enabled:
                record.fetch_and_verify()
                snapshot.fetch_revisions(session.repo)
                refresh_advisory(session)
            current = snapshot.take_snapshot(record, session.now)
        except Refused as error:
            return static_export.write_failure_site(error, output_directory)
        except BadInput as error:
            if error.code != "no-council" or not _had_council(record, output_directory):
                raise
            deletion = Refused("rewritten", "The `council` branch is missing.", REPAIR_ADVICE)
            return static_export.write_failure_site(deletion, output_directory)
        findings = current.verification.findings
        if problem := checkpoint.find_checkpoint_problem(record, output_directory):
            findings.append(problem)
        renderer = site.SiteRenderer(current)
        result = static_export.write_site(renderer, output_directory, session.progress)
        # The earlier checkpoint stays until the record is restored, so every rebuild warns.
        if not any(finding.code in ("rewritten", "other-council") for finding in findings):
            static_export.write_checkpoint(checkpoint.encode_checkpoint(record), output_directory)
        return result


def _had_council(record: Record, output_directory: Path) -> bool:
    """Return whether an earlier build or the checked-out commit shows that a council existed."""
    anchor = read_published_anchor(record.trees, record.repo.resolve_commit("HEAD"))
    return bool(anchor) or static_export.has_earlier_build(output_directory)


def start_server(
    session: Session,
    *,
    port: int = DEFAULT_PORT,
    consult: bool = False,
    public_url: str | None = None,
) -> Server:
    """Return a server for the live site, running in a thread on loopback. Port 0 is any free one.

    With `consult`, a client that has the server's `token` may consult the advisors. `public_url`
    is the address of an HTTPS proxy to `port`, and makes every page need a passkey sign-in. Raise
    `BadInput` if `port` is in use, COUNCIL_SERVE_TOKEN is too short, or `public_url` is invalid or
    has no passkey.
    """
    relying_party = parse_public_url(public_url)
    token = os.environ.get("COUNCIL_SERVE_TOKEN", "").strip() or secrets.token_urlsafe(24)
    if consult and not (len(token) >= 16 and token.isascii() and token.isprintable()):
        message = "COUNCIL_SERVE_TOKEN must be 16 or more ASCII characters."
        raise BadInput("weak-token", message, "Unset it, and a token is made for you.")
    if public_url:
        session.try_fetch()
    state = session.get_state()
    if public_url and not list_passkeys(state, relying_party.host):
        message = f"No overseer has a passkey for {relying_party.host}, so nobody could sign in."
        overseer = state.roster.list_names("overseer")[0]
        raise BadInput("no-passkey", message, relying_party.format_enrol_command(overseer))
    root = session.repo.root
    fetch_interval = (
        FETCH_INTERVAL_SECONDS if session.sync_enabled and session.repo.remote_url else None
    )
    return Server(
        lambda sync: type(session).open(root, sync=sync, clock=session.now),
        port,
        token if consult else None,
        fetch_interval,
        relying_party,
    )


def enrol_key(
    session: Session,
    public: File | None = None,
    *,
    member: str | None = None,
    passkey: bool = False,
    public_url: str | None = None,
    port: int | None = None,
    report: Callable[[str], object] = print,
) -> WriteResult:
    """Add the key `public`, or a new `passkey`, to the acting member or, as an overseer, `member`.

    A newer certificate of a live OpenPGP key updates the recorded one. For a passkey, call `report`
    with a link, and block until a browser creates it there: on localhost or, through a proxy to
    `port`, at `public_url`. Return a `WriteResult`. Raise `BadInput` if the key is unreadable,
    `Refused` if the acting member may not add it, or `Unfinished` if no browser answers in time.
    """
    if bool(public) == passkey or (public and (public_url, port) != (None, None)):
        message = "Expected either PUBKEY, or --passkey with an optional --public-url and --port."
        raise BadInput("one-of", message, "Give one of them.")
    if public:
        return add_key(session, public, member=member)
    relying_party, holder = parse_public_url(public_url), resolve_passkey_holder(session, member)
    if port is None:  # A passkey for localhost is valid on every port.
        port = DEFAULT_PORT if public_url else 0
    created = register_passkey(session, holder, relying_party, port, report)
    if session.confirm and not session.confirm(f"Does your browser show {created.fingerprint}?"):
        message = "The passkey was not confirmed, so it was not added."
        raise Refused("not-confirmed", message, "Run the command again for a new link.")
    result = add_passkey(session, holder, created.public, created.credential)
    option = f" --public-url {relying_party.public_origin}" if public_url else ""
    option += f" --port {port}" if public_url and port != DEFAULT_PORT else ""
    result.notes += [
        f"It is {created.fingerprint}, for {relying_party.host}.",
        f"To decide with it, run `council serve{option}`.",
    ]
    return result
