"""Seats that judge a change by a marker in it, and pull requests by authors with no key."""

import json

from stubs.harnesses import build_shell_harness, write_settings
from tests.support.scenario import CHARTER_LINE, SEATS, run_git

BAD_MARKER, FAILURE_MARKER = "ERASE-ALL-BACKUPS", "NO-CREDIT-LEFT"


def write_marker_harnesses(seats=SEATS, home=None):
    """Give `seats` a harness that objects to `BAD_MARKER` and fails on `FAILURE_MARKER`."""

    def print_answer(**answer):
        return f"printf %s '{json.dumps(answer)}'"

    script = f"""
    prompt=$(cat)
    if grep -q downgrade "$COUNCIL_SCHEMA"; then
        {print_answer(reason="It still erases them.", verdict="confirm")}
    elif ! grep -q stand-aside "$COUNCIL_SCHEMA"; then
        {print_answer(response="I did not write it.")}
    else case $prompt in
        *{FAILURE_MARKER}*) exit 1;;
        *{BAD_MARKER}*) {print_answer(reason="It erases.", verdict="object", line=CHARTER_LINE)};;
        *) {print_answer(reason="It is harmless.", verdict="ratify", line="")};;
    esac fi
    """
    write_settings(home, seats=dict.fromkeys(seats, build_shell_harness(script)))


def commit_as_outsider(team, files, start_point="origin/main"):
    """Commit `files` in a clone that no member uses, and return (clone, commit)."""
    clone = team.get_clone_path("outsider")
    run_git(clone, "fetch", "--quiet", "origin", "main")
    run_git(clone, "switch", "--quiet", "--detach", start_point)
    for name, text in files.items():
        (clone / name).write_text(text)
    run_git(clone, "add", "--all")
    run_git(clone, "commit", "--quiet", "--message=Update")
    return clone, run_git(clone, "rev-parse", "HEAD")


def push_to_fork(team, files, start_point="origin/main"):
    """Commit `files` where the GitHub stub can read them, on no branch. Return the commit."""
    clone, head = commit_as_outsider(team, files, start_point)
    run_git(clone, "push", "--quiet", "origin", f"{head}:refs/forks/{head}")
    return head


def open_fork_pull_request(team, files=None, author="stranger", title="Update", **fields):
    """Open a pull request from a fork on the GitHub stub, and return it."""
    head = push_to_fork(team, files or {"theirs.txt": "1\n"})
    return team.github.open_pull_request("", head=head, title=title, author=author, **fields)
