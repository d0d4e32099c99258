"""A model of how GitHub Actions turns events into billed jobs, for a private repository.

It reads the triggers, `if` conditions, `run-name` and concurrency groups of real workflow files.
"""

import ast
import heapq
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML

JOB_SECONDS, SIGNAL_JOB_SECONDS = 59, 10
"""Every job is assumed to fit in one billed minute."""
_TOKEN = re.compile(r"'[^']*'|&&|\|\||!(?!=)|[A-Za-z_][\w.-]*\(?")
_OPERATORS = {"&&": " and ", "||": " or ", "!": " not "}
_FUNCTIONS = {"contains": str.__contains__, "startsWith": str.startswith, "endsWith": str.endswith}

type Workflow = dict[str, Any]


@dataclass(frozen=True)
class Event:
    """An event at `time` seconds. `ref` is a branch, or a tag if `ref_type` says so."""

    time: float
    name: str
    payload: dict[str, Any] = field(default_factory=dict)
    ref: str = "main"
    ref_type: str = "branch"


def count_jobs(
    workflow_texts: Iterable[str],
    events: Iterable[Event],
    hour_count: int = 0,
    variables: Mapping[str, str] | None = None,
) -> Counter[str]:
    """Return how often each job runs, for `events` and `hour_count` hours of the schedules."""
    workflows = [YAML(typ="safe").load(text) for text in workflow_texts]
    order = itertools.count()
    queue = [(e.time, next(order), e) for e in (*events, *_iter_schedules(workflows, hour_count))]
    heapq.heapify(queue)
    counts, last_start_times = Counter[str](), dict[str, float]()
    while queue:
        event = heapq.heappop(queue)[-1]
        context = _build_context(event, variables or {})
        for workflow in (item for item in workflows if _is_triggered(item, event)):
            job_names = _list_running_jobs(workflow, context)
            for name in job_names:
                group = workflow["jobs"][name].get("concurrency")
                if not group or _join_group(
                    last_start_times, _render_template(group, context), event.time
                ):
                    counts[name] += 1
            if event.name != "workflow_run":
                completion = _build_completion(workflow, event, context, bool(job_names))
                heapq.heappush(queue, (completion.time, next(order), completion))
    return counts


def _list_running_jobs(workflow: Workflow, context: dict[str, Any]) -> list[str]:
    names: list[str] = []
    for name, job in workflow["jobs"].items():
        if job.get("needs") in (None, *names) and _evaluate_expression(job.get("if", "1"), context):
            names.append(name)
    return names


def _join_group(last_start_times: dict[str, float], group: str, time: float) -> bool:
    """Return whether a job adds a run to `group`. It does not if it replaces a pending job."""
    last_start_time = last_start_times.get(group, -JOB_SECONDS)
    if last_start_time > time:
        return False
    last_start_times[group] = max(time, last_start_time + JOB_SECONDS)
    return True


def _iter_schedules(workflows: list[Workflow], hour_count: int) -> Iterator[Event]:
    for workflow in workflows:
        for schedule in workflow["on"].get("schedule", []):
            minute, hours = schedule["cron"].split()[:2]
            is_interval = hours.startswith("*")
            step = int(hours.removeprefix("*").removeprefix("/") or 1) if is_interval else 24
            for hour in range(0 if is_interval else int(hours), hour_count, step):
                payload = {"schedule": schedule["cron"]}
                yield Event(hour * 3600 + int(minute) * 60, "schedule", payload)


def _is_triggered(workflow: Workflow, event: Event) -> bool:
    if event.name not in workflow["on"]:
        return False
    filters = workflow["on"][event.name] or {}
    if event.name == "schedule":
        return {"cron": event.payload["schedule"]} in filters
    if event.ref_type == "tag" and event.name == "push":
        return "tags" in filters
    values = {"branches": event.ref, "types": event.payload.get("action")}
    values["workflows"] = event.payload.get("workflow_run", {}).get("name")
    return all(value in filters.get(key, [value]) for key, value in values.items())


def _build_context(event: Event, variables: Mapping[str, str]) -> dict[str, Any]:
    github = {
        "event_name": event.name,
        "event": {"repository": {"private": True}} | event.payload,
        "ref_type": event.ref_type,
        "api_url": "https://api.github.com",
    }
    return {"github": github, "vars": dict(variables)}


def _build_completion(
    workflow: Workflow, event: Event, context: dict[str, Any], has_job: bool
) -> Event:
    run = {
        "name": workflow["name"],
        "display_title": _render_template(workflow.get("run-name", ""), context),
        "event": event.name,
        "head_branch": event.ref,
        "head_commit": event.payload.get("head_commit"),
    }
    time = event.time + (SIGNAL_JOB_SECONDS if has_job else 0)
    return Event(time, "workflow_run", {"action": "completed", "workflow_run": run}, event.ref)


def _render_template(template: str, context: dict[str, Any]) -> str:
    return re.sub(
        r"(?s)\$\{\{(.*?)}}", lambda match: str(_evaluate_expression(match[1], context)), template
    )


def _evaluate_expression(expression: str, context: dict[str, Any]) -> object:
    """Evaluate an Actions expression, by substituting its variables and parsing it as Python."""

    def translate_token(match: re.Match[str]) -> str:
        token = match[0]
        if token.startswith("'") or token.endswith("(") or token in _OPERATORS:
            return _OPERATORS.get(token, token)
        value: Any = context
        for name in token.split("."):
            value = (value or {}).get(name)
        return repr(value if isinstance(value, str) else "true" if value else "")

    return _evaluate_node(
        ast.parse(f"({_TOKEN.sub(translate_token, expression)})", mode="eval").body
    )


def _evaluate_node(node: ast.expr) -> Any:
    match node:
        case ast.BoolOp(op=operator, values=operands):
            *values, last_value = map(_evaluate_node, operands)
            return next((v for v in values if bool(v) == isinstance(operator, ast.Or)), last_value)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return not _evaluate_node(operand)
        case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq() as test], comparators=[right]):
            return (_evaluate_node(left) == _evaluate_node(right)) == isinstance(test, ast.Eq)
        case ast.Call(func=ast.Name(id=name), args=arguments):
            text, part = (_evaluate_node(argument).lower() for argument in arguments)
            return _FUNCTIONS[name](text, part)
    return ast.literal_eval(node)
