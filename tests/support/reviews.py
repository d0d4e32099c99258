"""Run a seat's review tasks with an in-process harness that keeps its prompts."""

import json
from threading import Event

from council.llm.harness import Harness, HarnessError, Reply, Usage
from council.runner.loop import Runner

RATIFY = {"reason": "It is sound.", "verdict": "ratify"}
OBJECT = {"reason": "It is for good.", "verdict": "object", "line": "Safety"}
BINARY = bytes(range(256))


class ScriptedHarness(Harness, frozen=True, kw_only=True):
    """Each request consumes a step, and the last repeats.

    A step is an answer, None for a failure, or a function of the prompt that returns either.
    """

    steps: list
    prompts: list[str] = []
    usage: Usage = Usage()
    reported_model: str = "scripted-1"

    def send_request(self, request):
        self.prompts.append(request.prompt)
        step = self.steps.pop(0) if len(self.steps) > 1 else self.steps[0]
        if (answer := step(request.prompt) if callable(step) else step) is None:
            raise HarnessError("harness-failed", "The credit ran out.")
        return Reply(json.dumps(answer), self.reported_model, self.usage)


def run_seat(team, seat, *steps, **options):
    """Run the pending tasks of `seat`, and return their results and the prompts."""
    harness = ScriptedHarness(name="scripted", steps=list(steps), **options)
    runner = Runner(team.get_member(seat), harness, "", lambda _: None, Event())
    return runner.run_loop(once=True, stay=False), harness.prompts


def list_entries(team, kind):
    """Return the entries of `kind`, oldest first."""
    return team.owner.log(kind=kind).entries[::-1]
