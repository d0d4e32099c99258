"""`github check`, `github setup`, `hook install` and `hook uninstall`."""

from collections.abc import Callable
from functools import partial
from typing import Any
lazy from pathlib import Path

from msgspec import Struct

from council.errors import BadInput, CouncilError, Refused
from council.forge.connect import create_client
from council.protocol.record_paths import RECORD_BRANCH, WORKFLOWS_DIRECTORY
from council.record.store import read_published_anchor
from council.services import scaffold
from council.services.advisory import save_advisory
from council.services.forge_access import check_default_branch, require_forge_config
from council.services.inputs import File
from council.services.session import Session
from council.views import labels
lazy from council.forge import check, hook_install
lazy from council.forge.client import ForgeClient, SetupRequest
lazy from council.forge.http import ForgeError
lazy from council.forge.status_updater import GateCheckResult
lazy from council.services.auto_merge import list_merge_candidates, merge_if_clear
lazy from council.services.lookup import make_unique_slug
lazy from council.services.proposals import propose_files

WORKFLOW_RETRY_TIMEOUT_SECONDS = 150
MAX_MERGES_PER_CHECK = 20
SEATS_SLUG = "seats-workflow"


class ForgeSetupStep(Struct):
    """One setup step. `outcome` is `done`, `planned`, `in place` or `skipped`.

    `method`, `path` and `body` are the API request, if one is needed.
    """

    what: str
    outcome: str
    method: str
    path: str
    body: dict[str, Any]


class ForgeSetupResult(Struct):
    """The steps that `github setup` applied or, in a dry run, planned."""

    forge: str
    repository: str
    steps: list[ForgeSetupStep]
    notes: list[str]


def check_pull_requests(session: Session, *, auto_merge: bool = False) -> GateCheckResult:
    """Post the `council/gate` status and the comment on every open pull request.

    No cache is trusted. With `auto_merge`, then merge each clear proposal that asked for it (P8).
    Return the result for each pull request. Raise `BadInput` if the remote is not on a known forge,
    there is no token, or the session is offline.
    """
    with create_client(
        require_forge_config(session, "github check"), WORKFLOW_RETRY_TIMEOUT_SECONDS
    ) as forge:
        result = check.run_gate_check(forge, session.repo, session.progress)
        merged: list[str] = []
        problems: dict[str, str] = {}
        # A merge can make another pull request conflict, or clear one that waited for it.
        while auto_merge and (slugs := _merge_clear_proposals(session, result, merged, problems)):
            merged += slugs
            previous, result = result, check.run_gate_check(forge, session.repo, session.progress)
            result.statuses += previous.statuses
            result.comments += previous.comments
    result.merged = merged
    result.problems += problems.values()
    return result


def _merge_clear_proposals(
    session: Session, result: GateCheckResult, merged: list[str], problems: dict[str, str]
) -> list[str]:
    """Merge the candidates that are in neither `merged` nor `problems`, and return their slugs.

    A failure goes to `problems`, because raising it would revoke statuses that are correct.
    """
    if not any(pull.state == "success" for pull in result.pulls):
        return []
    slugs: list[str] = []
    for proposal in list_merge_candidates(session.get_state(), session.now()):
        slug = proposal.slug
        if slug in merged or slug in problems or len(merged + slugs) >= MAX_MERGES_PER_CHECK:
            continue
        try:
            slugs += [slug] if merge_if_clear(session, slug) else []
        except CouncilError as error:
            problems[slug] = f"Could not merge `{slug}`. {error.message} Next: {error.next}"
    return slugs


def set_up_forge(
    session: Session,
    *,
    dry_run: bool = False,
    app: int | None = None,
    seats: bool = False,
    advisory: bool = False,
    remove: bool = False,
) -> ForgeSetupResult:
    """Protect the record and the governed branches on the forge.

    With `app`, only that GitHub App may post the status. With `seats`, also create the environment
    for the seats' keys, and propose their workflow as the acting member. With `advisory`, protect
    only the record, so that verdicts are posted and no merge is refused (G10). `remove` restores
    the settings from before set-up. `dry_run` changes nothing.
    Return a `ForgeSetupResult`. Raise `BadInput` if there is no known forge or no token, or
    `Refused` if the gate workflow could not post the status yet.
    """
    if remove:
        if app or seats or advisory:
            message = "--remove undoes all of set-up, so it takes no --app, --seats or --advisory."
            raise BadInput("one-of", message, "council github setup --remove")
        return _remove_setup(session, dry_run)
    config = require_forge_config(session, "github setup", needs_token=not dry_run)
    governed = session.get_state(fetch=True).governed_branches
    with create_client(config) as forge:
        notes = _check_setup_preconditions(session, forge, dry_run)

        def plan_requests() -> list[SetupRequest]:
            seats_requests = forge.plan_seats_setup(governed[0]) if seats else []
            return [
                *forge.plan_setup(RECORD_BRANCH, governed, app, advisory),
                *forge.plan_advisory_topic(advisory),
                *seats_requests,
            ]

        if seats and not (dry_run or _has_seats_workflow(session)):
            plan_requests()  # A forge with no environments is the more basic error.
            session.identity.get_signer(session.get_state())  # Fail before any setting changes.
        steps = _apply_requests(forge, plan_requests, dry_run, notes)
        if not dry_run:
            save_advisory(session.repo, advisory)
        if advisory:
            steps += _lift_drafts(forge, dry_run, notes) if config.token else []
            notes.append(f"{labels.ADVISORY_NOTICE} `council github setup` enforces the gate.")
    if app:
        notes.append("Store the app's key as COUNCIL_APP_KEY in the environment council-gate.")
    if seats:  # Last, because GitHub creates a missing environment with no restriction.
        steps.append(_propose_seats_workflow(session, dry_run, notes))
        notes.append(
            "Store the seats' keys and settings as the secret COUNCIL_HOME_ARCHIVE in the "
            "environment council-seats, with their models' API keys. See docs/github.md."
        )
    return ForgeSetupResult(forge.name, config.repository, steps, notes)


def install_hook(bare_repo: File, *, advisory: bool = False) -> Path:
    """Install the pre-receive hook that enforces the gate in the bare repository `bare_repo`.

    With `advisory`, the hook reports each verdict, and protects only the record (G10).
    Return the hook's path. Raise `BadInput` if `bare_repo` is not a bare repository.
    """
    return hook_install.install_hook(bare_repo, advisory)


def uninstall_hook(bare_repo: File) -> Path | None:
    """Remove Council's pre-receive hook from `bare_repo`, and restore the one that it replaced.

    Return the hook's path, or None if it was not installed. The record stays. Raise `BadInput` if
    `bare_repo` is not a bare repository.
    """
    return hook_install.uninstall_hook(bare_repo)


def _remove_setup(session: Session, dry_run: bool) -> ForgeSetupResult:
    """Undo set-up. This reads no record, so that a team can leave a broken council too."""
    config, notes = require_forge_config(session, "github setup --remove"), list[str]()
    with create_client(config) as forge:
        steps = _apply_requests(
            forge, lambda: forge.plan_removal() + forge.plan_advisory_topic(False), dry_run, notes
        )
        steps += _lift_drafts(forge, dry_run, notes)
    if not dry_run:
        save_advisory(session.repo, False)
    if not steps:
        notes.append("The forge has none of Council's settings.")
    notes.append(
        f"The record stays on the branch `{RECORD_BRANCH}`. The workflows run until you delete "
        f"them: `git rm {WORKFLOWS_DIRECTORY}council-*.yml`. See docs/adopting.md."
    )
    return ForgeSetupResult(forge.name, config.repository, steps, notes)


def _apply_requests(
    forge: ForgeClient, plan: Callable[[], list[SetupRequest]], dry_run: bool, notes: list[str]
) -> list[ForgeSetupStep]:
    """Send the requests that `plan` returns. Append to `notes` why any was skipped."""

    def is_applied(description: str) -> bool:
        return not any(planned.method and planned.description == description for planned in plan())

    steps = []
    for request in plan():
        outcome = "in place" if not request.method else "planned" if dry_run else "done"
        try:
            if outcome == "done":
                forge.apply_setup_request(request, partial(is_applied, request.description))
        except ForgeError as error:
            if error.http_status != 409 or not request.conflict_advice:
                raise
            outcome = "skipped"
            notes.append(request.conflict_advice)
        steps.append(
            ForgeSetupStep(request.description, outcome, request.method, request.path, request.body)
        )
    return steps


def _lift_drafts(forge: ForgeClient, dry_run: bool, notes: list[str]) -> list[ForgeSetupStep]:
    """Undo every draft that Council set (G7), since each would go on refusing a merge."""
    steps = []
    try:
        for pull in [pull for pull in forge.iter_open_pull_requests() if pull.has_draft_marker]:
            if not dry_run:
                forge.set_draft(pull.number, False)
            outcome = "planned" if dry_run else "done"
            steps.append(ForgeSetupStep(f"Mark {pull.url} as ready", outcome, "", "", {}))
    except ForgeError as error:
        notes.append(f"Mark the drafts that Council set as ready yourself. {error.message}")
    return steps


def _has_seats_workflow(session: Session) -> bool:
    """Return whether the default branch or an open proposal has the seats' workflow."""
    state, path = session.get_state_with_unsent(), WORKFLOWS_DIRECTORY + scaffold.SEATS_WORKFLOW
    tree = session.repo.get_tree_id(session.repo.get_tip(state.genesis.branch))
    is_proposed = 0 in state.get_index(f"change/{path}").values()
    return is_proposed or bool(session.record.trees.get_version(tree, path))


def _propose_seats_workflow(session: Session, dry_run: bool, notes: list[str]) -> ForgeSetupStep:
    """Propose the workflow unless it exists, and append the next commands to `notes`."""
    path = WORKFLOWS_DIRECTORY + scaffold.SEATS_WORKFLOW
    outcome = "in place" if _has_seats_workflow(session) else "planned" if dry_run else "done"
    if outcome == "done":
        state, trees = session.get_state(), session.record.trees
        source = scaffold.read_install_source(trees, session.repo.get_tip(state.genesis.branch))
        workflows = scaffold.render_workflows(source, state.governed_branches, seats=True)
        files = {path: trees.write_blob(workflows[scaffold.SEATS_WORKFLOW])}
        slug = make_unique_slug(state, SEATS_SLUG, "")
        notes += propose_files(session, slug, "Run the seats in Actions", files).notes
        notes.append(f"An overseer runs `council ratify {slug}`, then `council merge {slug}`.")
    return ForgeSetupStep(f"A proposal that adds {path}", outcome, "", "", {})


def _check_setup_preconditions(session: Session, forge: ForgeClient, dry_run: bool) -> list[str]:
    """Raise `Refused` if the gate cannot run yet. If that is tolerated, return it as a note.

    Requiring a status that nothing can post would block every merge, including the fix.
    """
    config, branch = forge.config, session.get_state().genesis.branch
    tip, trees = session.repo.get_tip(branch), session.record.trees
    fault, remote = None, session.repo.remote_name
    if session.record.is_local or not read_published_anchor(trees, tip):
        message = "The forge does not have the council's first commits yet."
        fault = Refused("not-pushed", message, f"git push {remote} {RECORD_BRANCH} {branch}")
    elif missing := [
        name for name in session.get_state().governed_branches if not session.repo.get_tip(name)
    ]:
        message = f"There is no branch `{missing[0]}`, and protection would block creating it."
        advice = f"git push {remote} {remote}/{branch}:refs/heads/{missing[0]}"
        fault = Refused("no-target", message, advice)
    elif not scaffold.read_install_source(trees, tip):
        message = "The gate workflow has no COUNCIL_SOURCE, so it cannot post the status."
        fault = Refused("no-source", message, scaffold.SET_SOURCE_ADVICE)
    elif config.token:
        fault = check_default_branch(session, forge)
    # Gitea often has no Actions runner, and runs the check from a timer.
    if fault and not (dry_run or (config.is_gitea and fault.code == "no-source")):
        raise fault
    notes = [f"{fault.message} Next: {fault.next}"] if fault else []
    if not config.token:
        notes.append("With no token, this assumes that nothing is set up.")
    return notes
