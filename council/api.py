"""The Python API: `Council` binds each command's name to its service function."""

from collections.abc import Callable
from typing import Any, cast

from council.services.session import Session
lazy from council.runner.attend import attend_inbox
lazy from council.services.agent_setup import install_agents
lazy from council.services.audit import acknowledge_finding, audit_landings
lazy from council.services.brief import get_inbox
lazy from council.services.consult import consult_panel
lazy from council.services.convene import convene_vote
lazy from council.services.disagreements import (
    create_disagreement,
    settle_disagreement,
    take_position,
)
lazy from council.services.distillations import (
    accept_distillation,
    create_distillation,
    escalate_distillation,
    record_concurrence,
    record_observation,
    waive_answer,
)
lazy from council.services.doctor import check_health
lazy from council.services.forge import (
    check_pull_requests,
    install_hook,
    set_up_forge,
    uninstall_hook,
)
lazy from council.services.gate import check_gate
lazy from council.services.init import init_council
lazy from council.services.maintenance import (
    renew_workflows,
    repair_record,
    sync_record,
    verify_record,
)
lazy from council.services.members import (
    add_member,
    describe_member,
    generate_key,
    remove_member,
    revoke_key,
    rotate_key,
)
lazy from council.services.merge import merge_proposal, publish_from_workflow, publish_record
lazy from council.services.motions import (
    move_amendment,
    move_demotion,
    move_expulsion,
    move_promotion,
)
lazy from council.services.notify import notify_overseers
lazy from council.services.objections import (
    create_objection,
    engage_objection,
    reconsider_objection,
    record_decision,
    release_guards,
    veto_proposal,
)
lazy from council.services.proposals import (
    classify_proposal,
    create_proposal,
    link_distillation,
    ratify_proposal,
    revise_proposal,
    withdraw_proposal,
)
lazy from council.services.reading import (
    get_charter,
    get_insights,
    get_roster,
    get_status,
    list_disagreements,
    list_entries,
    search_entries,
    show_subject,
)
lazy from council.services.schedules import add_schedule, list_schedules, remove_schedule
lazy from council.services.subprocesses import run_demo, run_mcp_server
lazy from council.services.upgrade import upgrade_record
lazy from council.services.votes import cast_vote, close_vote, judge_outcome, reveal_vote
lazy from council.web.entry_points import build_site, enrol_key, start_server


class _LazyService:
    """A class attribute that imports its service on first use, so a command loads only its own."""

    def __init__(self, get_service: Callable[[], Any]) -> None:
        self._get_service = get_service

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self._get_service().__get__(instance, owner)


def _bind_lazily[Service](get_service: Callable[[], Service]) -> Service:
    """Return an attribute that behaves, and is typed, as the result of `get_service`."""
    return cast(Service, _LazyService(get_service))


class Council(Session):
    """A council, as one member sees it from one clone. Create one with `open`, after `init`.

    Each method is a service function whose `session` is this instance. Besides the errors that it
    documents, a method that writes raises `BadInput` if the acting member or its key is unknown,
    `Refused` if a rule forbids the entry, `Unfinished` if git fails before the entry is saved, and
    `Unsynced` if it is saved but sending fails.

    Use an instance from one thread at a time.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        # `Council.open(path).init(...)` acts at `path`, not in the current directory.
        root, defaults = self.repo.root, {"sync": self.sync_enabled}
        vars(self)["init"] = lambda **options: init_council(root, **defaults | options)

    # Setup
    init = _bind_lazily(lambda: staticmethod(init_council))
    agents_install = _bind_lazily(lambda: install_agents)
    github_setup = _bind_lazily(lambda: set_up_forge)
    hook_install = _bind_lazily(lambda: staticmethod(install_hook))
    hook_uninstall = _bind_lazily(lambda: staticmethod(uninstall_hook))
    workflows = _bind_lazily(lambda: renew_workflows)
    upgrade = _bind_lazily(lambda: upgrade_record)
    demo = _bind_lazily(lambda: staticmethod(run_demo))

    # Members and keys
    member_add = _bind_lazily(lambda: add_member)
    member_describe = _bind_lazily(lambda: describe_member)
    member_remove = _bind_lazily(lambda: remove_member)
    key_new = _bind_lazily(lambda: staticmethod(generate_key))
    key_add = _bind_lazily(lambda: enrol_key)
    key_rotate = _bind_lazily(lambda: rotate_key)
    key_revoke = _bind_lazily(lambda: revoke_key)

    # Proposals
    propose = _bind_lazily(lambda: create_proposal)
    revise = _bind_lazily(lambda: revise_proposal)
    withdraw = _bind_lazily(lambda: withdraw_proposal)
    classify = _bind_lazily(lambda: classify_proposal)
    link = _bind_lazily(lambda: link_distillation)
    ratify = _bind_lazily(lambda: ratify_proposal)

    # Objections and decisions
    object = _bind_lazily(lambda: create_objection)
    engage = _bind_lazily(lambda: engage_objection)
    reconsider = _bind_lazily(lambda: reconsider_objection)
    decide = _bind_lazily(lambda: record_decision)
    release = _bind_lazily(lambda: release_guards)
    veto = _bind_lazily(lambda: veto_proposal)

    # Disagreements and observations
    disagree = _bind_lazily(lambda: create_disagreement)
    position = _bind_lazily(lambda: take_position)
    settle = _bind_lazily(lambda: settle_disagreement)
    observe = _bind_lazily(lambda: record_observation)
    concur = _bind_lazily(lambda: record_concurrence)

    # Distillations
    distill = _bind_lazily(lambda: create_distillation)
    accept = _bind_lazily(lambda: accept_distillation)
    waive = _bind_lazily(lambda: waive_answer)
    escalate = _bind_lazily(lambda: escalate_distillation)

    # Votes
    convene = _bind_lazily(lambda: convene_vote)
    vote = _bind_lazily(lambda: cast_vote)
    reveal = _bind_lazily(lambda: reveal_vote)
    close = _bind_lazily(lambda: close_vote)
    outcome = _bind_lazily(lambda: judge_outcome)
    schedule_add = _bind_lazily(lambda: add_schedule)
    schedule_list = _bind_lazily(lambda: list_schedules)
    schedule_remove = _bind_lazily(lambda: remove_schedule)

    # Motions
    promote = _bind_lazily(lambda: move_promotion)
    demote = _bind_lazily(lambda: move_demotion)
    expel = _bind_lazily(lambda: move_expulsion)
    amend = _bind_lazily(lambda: move_amendment)

    # The gate, merging and auditing
    gate = _bind_lazily(lambda: check_gate)
    merge = _bind_lazily(lambda: merge_proposal)
    publish = _bind_lazily(lambda: publish_record)
    audit = _bind_lazily(lambda: audit_landings)
    acknowledge = _bind_lazily(lambda: acknowledge_finding)
    github_check = _bind_lazily(lambda: check_pull_requests)
    github_publish = _bind_lazily(lambda: publish_from_workflow)

    # Reading
    status = _bind_lazily(lambda: get_status)
    inbox = _bind_lazily(lambda: get_inbox)
    show = _bind_lazily(lambda: show_subject)
    log = _bind_lazily(lambda: list_entries)
    search = _bind_lazily(lambda: search_entries)
    disagreements = _bind_lazily(lambda: list_disagreements)
    roster = _bind_lazily(lambda: get_roster)
    charter = _bind_lazily(lambda: get_charter)
    insights = _bind_lazily(lambda: get_insights)

    # Maintenance
    sync = _bind_lazily(lambda: sync_record)
    verify = _bind_lazily(lambda: verify_record)
    repair = _bind_lazily(lambda: repair_record)
    doctor = _bind_lazily(lambda: check_health)

    # Agents and notices
    attend = _bind_lazily(lambda: attend_inbox)
    consult = _bind_lazily(lambda: consult_panel)
    mcp = _bind_lazily(lambda: run_mcp_server)
    notify = _bind_lazily(lambda: notify_overseers)

    # Web
    serve = _bind_lazily(lambda: start_server)
    site = _bind_lazily(lambda: build_site)
