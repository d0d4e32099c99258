"""Scripted answers for the stub model server, chosen by the role in the prompt."""

import re

QUESTION = "Should the order service use PostgreSQL or SQLite?"
ADVISORS = ["Strategist", "Skeptic", "Operator", "Psychologist"]
SYNTHESIS = {
    "dissent": [{"advisor": "Skeptic", "type": "uncertainty", "point": "The load is unknown."}],
    "biggest_risk": "Writes outgrow one file.",
    "reasoning": "It is the smallest step.",
    "recommendation": "Start with SQLite.",
    "confidence": "medium",
    "ask_human": False,
    "question_for_human": "",
    "next_action": "Measure the load.",
}


def get_role(request):
    """Return the name of the role that `request` prompts."""
    if request.schema:
        return "Synthesizer"
    match = re.search(r"^You are the (\w+), in round", request.prompt, re.M)
    return match[1] if match else "Baseline"


def build_answer_step(**steps):
    """Return a server step that answers each role from `steps`, or else with a valid default."""

    def answer_request(request):
        role = get_role(request)
        if role in steps:
            return steps[role](request) if callable(steps[role]) else steps[role]
        if role in ("Baseline", "Synthesizer"):
            return SYNTHESIS if request.schema else "Just pick PostgreSQL."
        round_number = re.search(r", in round (\d)", request.prompt)[1]
        return f"{role} argues.\nStance: {role} stands here in round {round_number}.\nDissent: none"

    return answer_request


def list_role_requests(server, role):
    """Return the requests that `server` received for `role`."""
    return [request for request in server.calls if get_role(request) == role]
