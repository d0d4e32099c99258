"""`doctor`: check the installation, and give the fix for each fault. It changes nothing."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, timedelta
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct

from council.crypto import public_keys
from council.errors import BadInput, CouncilError
from council.protocol.charter_input import check_charter
from council.protocol.kinds.members import list_terminal_keys
from council.protocol.record_paths import FORMAT_VERSION, RECORD_BRANCH, WORKFLOWS_DIRECTORY
from council.record import outbox
from council.record.orphaned_entries import list_unsent_entries
from council.record.store import read_published_anchor
from council.services import scaffold
from council.services.advisory import detect_advisory
from council.services.forge_access import check_default_branch, connect_forge, find_forge_config
from council.services.identity import list_key_files
from council.services.maintenance import verify_record
from council.services.session import Session
from council.signing.signers import read_public_key, signs_unattended
from council.views import labels
lazy from council.forge import check, hook_install, push_credentials
lazy from council.forge.client import SETUP_COMMAND, ForgeClient

MAX_CLOCK_SKEW = timedelta(seconds=60)
MAX_RUN_AGE = timedelta(days=2)  # The workflow runs at least daily.
_TIME_FORMAT = "%Y-%m-%d %H:%M UTC"
_RUN_ADVICE = (
    "Run the Council gate workflow, and read its log. If it does not start, check the runner and "
    "the account's Actions quota."
)
type HealthChecks = Iterator[HealthCheck]


class HealthCheck(Struct):
    """One check. `fail` lets an invalid change land or blocks a valid one; `warn` is a risk.

    A check whose outcome cannot be determined is also `warn`. `next` is the fix.
    """

    code: str
    state: Literal["ok", "warn", "fail"]
    message: str
    next: str = ""


class DoctorResult(Struct):
    """`healthy` is true if no check fails."""

    healthy: bool
    checks: list[HealthCheck]

    def __bool__(self) -> bool:
        return self.healthy


def check_health(session: Session) -> DoctorResult:
    """Check the record, this clone, the keys, the workflows and the host, without changing them.

    Return a `DoctorResult`, which is true if no check fails. An error in a check is returned as a
    failed check. Raise `CouncilError` if the record cannot be loaded.
    """
    session.get_state()
    groups: list[tuple[str, str, Callable[[], HealthChecks]]] = [
        ("record", "The record is sound.", partial(_check_record, session)),
        ("outbox", "Every entry has been sent.", partial(_check_outboxes, session)),
        ("keys", "No fault was found in the keys.", partial(_check_keys, session)),
        ("host", "The host enforces the gate.", partial(_check_host, session)),
        ("clock", "This machine's clock shows no skew.", partial(_check_clock, session)),
    ]
    if find_forge_config(session):
        groups += [("workflows", "The workflows are in place.", partial(_check_workflows, session))]
        groups += [("token", "The token has no excess permission.", partial(_check_token, session))]
        groups += [("push", "Pushes have no other credentials.", partial(_check_pushes, session))]
    if connect_forge(session, needs_token=True):
        groups += [("statuses", "Each status is the verdict.", partial(_check_statuses, session))]
        groups += [("last-run", "", partial(_check_last_run, session))]
    checks = []
    for code, ok_message, run_checks in groups:
        results: list[HealthCheck] = []
        try:
            results.extend(run_checks())
        except CouncilError as error:
            results.append(HealthCheck(code, "fail", error.message, error.next))
        checks += results or [HealthCheck(code, "ok", ok_message)]
    return DoctorResult(all(check.state != "fail" for check in checks), checks)


def _check_record(session: Session) -> HealthChecks:
    for problem in verify_record(session).findings:
        yield HealthCheck(problem.code, "fail", problem.message, problem.next)
    state = session.get_state()
    branch, is_unpushed = state.genesis.branch, session.repo.remote_url and session.record.is_local
    if is_unpushed or not read_published_anchor(session.record.trees, session.repo.get_tip(branch)):
        message = "The council's first commits have not reached the remote."
        advice = f"git push {session.repo.remote_name} {RECORD_BRANCH} {branch}"
        yield HealthCheck("not-pushed", "fail", message, advice)
    try:
        check_charter(state.charter.text)
    except BadInput as error:
        advice = f"{error.next} Then run `council amend --file FILE`."
        yield HealthCheck("charter-settings", "fail", error.message, advice)
    if not state.has_format(FORMAT_VERSION):
        message = f"The record is in format {state.genesis.format}, which has weaker guards."
        overseer = session.get_state().roster.list_names("overseer")[0]
        yield HealthCheck("older-format", "warn", message, f"council upgrade --as {overseer}")
    if count := len(state.get_index("open-findings")):
        message = f"Findings of the audit that no overseer has acknowledged: {count}."
        yield HealthCheck("findings", "warn", message, "council audit")


def _check_outboxes(session: Session) -> HealthChecks:
    for member, pending_entries in list_unsent_entries(session.record).items():
        message = f"Unsent entries of {member}, which block nothing yet: {len(pending_entries)}."
        yield HealthCheck("unsent", "warn", message, f"council sync --as {member}")
    for path in outbox.list_drafts(session.repo):
        message = f"An entry that the rules refused is kept in {path}."
        yield HealthCheck(
            "draft", "warn", message, "Record it again if needed, then delete the file."
        )


def _check_keys(session: Session) -> HealthChecks:
    state = session.get_state()
    overseers = state.roster.list_names("overseer")
    live_keys = {
        fingerprint: name for name in overseers for fingerprint in list_terminal_keys(state, name)
    }
    if len(live_keys) < 2:
        message = "There is one overseer key. If it is lost, only a new council can go on."
        advice = f"Add a backup key, stored elsewhere: council key add PUBKEY --as {overseers[0]}"
        yield HealthCheck("no-spare-key", "warn", message, advice)
    for fingerprint, name in live_keys.items():
        specs, program = (
            _iter_key_specs(session, fingerprint),
            session.repo.get_config("gpg.ssh.program"),
        )
        if spec := next((spec for spec in specs if signs_unattended(spec, program)), None):
            yield HealthCheck(
                "unattended-key",
                "fail",
                f"Any program under this account can sign as {name}, with {spec}.",
                "Give the key a passphrase (`ssh-keygen -p`) and load it only with "
                "`ssh-add -c`, use a hardware key, or keep it on another machine.",
            )
    for path in (path for name in state.roster.members for path in list_key_files(name)):
        if os.name == "posix" and path.stat().st_mode & 0o077:
            message = f"Other accounts can read {path}."
            yield HealthCheck("exposed-key", "fail", message, f"chmod 600 {path}")
    if len(seats := list(filter(list_key_files, state.roster.list_names("seat")))) > 1:
        yield HealthCheck(
            "shared-home",
            "warn",
            f"This home holds the keys of {', '.join(seats)}, so any program under this account "
            "can sign as each of them.",
            "Move the reviewers' keys to an account or a machine that the proposer cannot read.",
        )
    if _is_agent(session):
        session.identity.get_signer(state)


def _is_agent(session: Session) -> bool:
    return session.has_member and not session.get_state().is_overseer(session.member)


def _iter_key_specs(session: Session, fingerprint: str) -> Iterator[str]:
    """Yield the specs by which a program could find this key. No other key is asked to sign."""
    configured = [session.identity.key, session.repo.get_config("user.signingkey")]
    default_paths = sorted((Path.home() / ".ssh").glob("*.pub"))
    for spec in map(str, filter(None, [*configured, *default_paths])):
        with suppress(CouncilError):
            if public_keys.compute_fingerprint(read_public_key(spec)) == fingerprint:
                yield spec
    yield fingerprint  # In ssh-agent or GnuPG.


def _check_host(session: Session) -> HealthChecks:
    remote = session.repo.remote_url
    forge = connect_forge(session)
    if detect_advisory(session):
        advice = SETUP_COMMAND if find_forge_config(session) else "council hook install BARE_REPO"
        yield HealthCheck("advisory", "warn", labels.ADVISORY_NOTICE, advice)
    elif forge:
        yield from _check_forge(session, forge)
    elif not remote:
        message = "There is no remote, so nothing enforces the gate."
        yield HealthCheck("no-remote", "warn", message, "git remote add origin URL")
    elif find_forge_config(session):
        yield HealthCheck("host", "warn", "The forge was not queried.", "Omit --offline.")
    elif (bare := session.repo.root / remote.removeprefix("file://")).is_dir():
        if not hook_install.is_installed(bare):
            message = "The remote has no hook, so nothing enforces the gate."
            yield HealthCheck("no-hook", "fail", message, f"council hook install {remote}")
    else:
        yield HealthCheck(
            "unknown-host",
            "warn",
            "Nothing here can confirm that the remote enforces the gate.",
            "Run `council hook install` there, or name its API in `git config council.forge`.",
        )


def _check_forge(session: Session, forge: ForgeClient) -> HealthChecks:
    state = session.get_state()
    record_protection = forge.get_branch_protection(RECORD_BRANCH)
    if not record_protection.append_only:
        message = f"`{RECORD_BRANCH}` can be force-pushed or deleted."
        yield HealthCheck("record-unprotected", "fail", message, SETUP_COMMAND)
    elif not (record_protection.linear or forge.config.is_gitea):  # Gitea has no such rule.
        yield HealthCheck(
            "record-not-linear", "warn", f"`{RECORD_BRANCH}` takes merge commits.", SETUP_COMMAND
        )
    for branch in state.governed_branches:
        protection = forge.get_branch_protection(branch)
        if not (protection.gated and protection.append_only):
            message = f"`{branch}` can be changed without passing the gate."
            yield HealthCheck("branch-unprotected", "fail", message, SETUP_COMMAND)
    if fault := check_default_branch(session, forge):
        yield HealthCheck(fault.code, "fail", fault.message, fault.next)
    for message, fix in forge.iter_misconfigurations(state.governed_branches):
        yield HealthCheck("forge-setting", "fail", message, fix)
    overseers = state.roster.list_names("overseer")
    if not any(state.roster.members[name].handle for name in overseers):
        message = "No overseer has a handle, so pull requests cannot mention one."
        fix = f"council member describe {overseers[0]} --handle LOGIN --as {overseers[0]}"
        yield HealthCheck("no-handle", "warn", message, fix)


def _check_clock(session: Session) -> HealthChecks:
    fix = "Enable network time (NTP) on this machine."
    if forge := connect_forge(session):
        skew = forge.get_server_time() - session.now()
        if abs(skew) > MAX_CLOCK_SKEW:
            direction = "behind" if skew > timedelta() else "ahead of"
            message = (
                f"This clock is {abs(skew).total_seconds():,.0f} seconds {direction} the forge."
            )
            yield HealthCheck("clock-skew", "warn", message, fix)
        return
    state = session.get_state()
    last_header = state.log[next(state.iter_newest("log"))].header
    if last_header.at - session.now() > MAX_CLOCK_SKEW:
        message = f"The latest entry, by {last_header.author}, is dated in this clock's future."
        yield HealthCheck(
            "clock-skew", "warn", message, f"{fix} If it is enabled, tell {last_header.author}."
        )


def _check_workflows(session: Session) -> HealthChecks:
    state, trees = session.get_state(), session.record.trees
    tip = session.repo.get_tip(state.genesis.branch)
    source = scaffold.read_install_source(trees, tip)
    if not source:
        message = "The gate workflow is missing, or has no COUNCIL_SOURCE to install from."
        yield HealthCheck("no-source", "fail", message, scaffold.SET_SOURCE_ADVICE)
    elif not scaffold.is_pinned(source):
        message = "COUNCIL_SOURCE names no commit or hash, so the gate's code can change."
        yield HealthCheck("unpinned-source", "warn", message, scaffold.SET_SOURCE_ADVICE)
    path = WORKFLOWS_DIRECTORY + scaffold.SIGNAL_WORKFLOW
    signal = trees.read_file(session.repo.get_tree_id(tip), path) or b""
    if missing_branches := {
        RECORD_BRANCH,
        *state.governed_branches,
    } - scaffold.read_trigger_branches(signal):
        message = f"A push to `{min(missing_branches)}` does not trigger the gate."
        yield HealthCheck(
            "no-signal", "fail", message, f"Propose adding it to `branches` in {path}."
        )
    elif signal != trees.read_file(session.record.replayed.tree, path):
        message = f"The signal workflow on `{RECORD_BRANCH}` is not the default branch's."
        yield HealthCheck("old-signal", "warn", message, "An overseer runs `council workflows`.")


def _check_token(session: Session) -> HealthChecks:
    if not (forge := connect_forge(session, needs_token=True)):
        message = "With no token, `propose` opens no pull request, and `object` sets no draft."
        yield HealthCheck("no-token", "warn", message, "Set COUNCIL_TOKEN. See docs/github.md.")
        return
    permissions = forge.get_token_privileges()
    fix = "Give agents a token for contents and pull requests alone. See docs/github.md."
    if permissions.excess_permissions:
        message = (
            f"This token can {' and '.join(permissions.excess_permissions)}, so no agent "
            "may hold it."
        )
        yield HealthCheck("token-power", "fail" if _is_agent(session) else "warn", message, fix)
    elif not permissions.is_complete:
        message = "The forge does not say whether this token can post statuses or edit workflows."
        yield HealthCheck("token-unknown", "warn", message, fix)


def _check_pushes(session: Session) -> HealthChecks:
    """Council pushes with the token, but an agent can also run `git push` itself."""
    config = find_forge_config(session)
    if not (config and (kind := push_credentials.find_other_credentials(session.repo, config))):
        return
    credentials = "an SSH key" if kind == "ssh" else "a stored password or another token"
    yield HealthCheck(
        "push-credentials",
        "fail" if kind == "ssh" and _is_agent(session) and not config.is_gitea else "warn",
        f"`git push` here uses {credentials}, which COUNCIL_TOKEN does not limit. With that, an "
        "agent may be able to push a workflow that posts the status.",
        "Run agents under an account that has only their token, with "
        f"`git remote set-url {session.repo.remote_name} {config.web_url}.git`.",
    )


def _check_statuses(session: Session) -> HealthChecks:
    forge = connect_forge(session)
    if not forge or session.record.is_local:
        return
    for pull, report in check.list_outdated_statuses(forge, session.record):
        posted_state = pull.status.state if pull.status else "absent"
        yield HealthCheck(
            "stale-status",
            "fail" if posted_state == "success" else "warn",
            f"The status of {pull.url} is {posted_state}, and its verdict is {report.state}. "
            f"{report.description}",
            _RUN_ADVICE,
        )


def _check_last_run(session: Session) -> HealthChecks:
    if not (forge := connect_forge(session)):
        return
    if run := forge.find_last_run():
        is_healthy = run.conclusion == "success" and session.now() - run.created_at < MAX_RUN_AGE
        message = (
            f"The gate workflow last ran at {run.created_at.astimezone(UTC):{_TIME_FORMAT}}, "
            f"with the result `{forge.http.sanitize_text(run.conclusion or '')}`."
        )
        state: Literal["ok", "warn"] = "ok" if is_healthy else "warn"
        yield HealthCheck("last-run", state, message, "" if is_healthy else _RUN_ADVICE)
        return
    listing = forge.list_pull_requests()
    times = [pull.status.created_at for pull in (*listing.open, *listing.closed) if pull.status]
    detail = (
        f"Its latest status is from {max(times).astimezone(UTC):{_TIME_FORMAT}}."
        if times
        else "It has posted no status yet."
    )
    yield HealthCheck("last-run", "ok", f"No run of the gate workflow can be read here. {detail}")
