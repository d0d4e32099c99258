"""The demo's story. Each command that it shows is run as shown, with `--as` for its member."""

import json

from council.cli.demo.environment import DemoEnvironment
from council.cli.output import print_line
from council.services.members import create_key_file

SEATS = ("builder", "reviewer", "skeptic")
SLUG = "drop-audit-table"
ORDERS_TABLE = "CREATE TABLE orders (id bigint, total numeric);\n"
AUDIT_TABLE = "CREATE TABLE audit (at timestamptz, actor text, action text);\n"


def run_story(environment: DemoEnvironment) -> None:
    """Run each chapter. Raise `Unfinished` if a command exits with an unexpected status."""
    for run_chapter in (
        init_council,
        propose_change,
        review_proposal,
        attempt_blocked_merge,
        confirm_objection,
        decide_objection,
        tamper_with_record,
        publish_record,
    ):
        run_chapter(environment)


def init_council(environment: DemoEnvironment) -> None:
    environment.start_chapter(
        "A council is created",
        "One human, the owner, and three seats. Every word here is scripted, the owner's too: no "
        "model is asked. The keys, the signatures, the remote and its hook are real.",
    )
    environment.run_git_silently(".", "init", "--bare", "--initial-branch=main", "remote.git")
    environment.run_git_silently("remote.git", "config", "core.hooksPath", "hooks")
    environment.run_git_silently(".", "init", "--initial-branch=main", "owner")
    environment.run_git_silently("owner", "remote", "add", "origin", str(environment.remote))
    environment.commit_files("owner", "Start the shop", {"schema.sql": ORDERS_TABLE + AUDIT_TABLE})
    create_key_file(environment.root / "owner.key", "owner")
    seats = " ".join(f"--seat {name} --model {name}=scripted/demo" for name in SEATS)
    environment.run_council("owner", f"init --overseer owner=../owner.key {seats}")
    environment.run_council("owner", "hook install ../remote.git")
    environment.run_git("owner", "push --quiet origin council main")
    for name in SEATS:
        environment.run_git_silently(".", "clone", "remote.git", name)


def propose_change(environment: DemoEnvironment) -> None:
    environment.start_chapter(
        "The builder proposes a change",
        "On GitHub or Gitea, this command would also open the pull request.",
    )
    environment.run_git_silently("builder", "switch", "--create", SLUG)
    environment.commit_files("builder", "Drop the audit table", {"schema.sql": ORDERS_TABLE})
    environment.run_council(
        "builder", f'propose {SLUG} --title "Drop the audit table" --auto-merge'
    )


def write_settings(environment: DemoEnvironment, **settings: object) -> None:
    """Replace the demo's settings.yaml with `settings`."""
    (environment.home / "settings.yaml").write_text(json.dumps(settings), encoding="utf-8")


def run_seat(environment: DemoEnvironment, seat: str, **answer: str) -> None:
    """Run `attend` once for `seat`, with a harness that prints `answer` as JSON."""
    answer["reason"] = f"(Scripted) {answer['reason']}"
    harness = {"command": ["echo", json.dumps(answer)], "model": "scripted"}
    write_settings(environment, seats={seat: harness})
    environment.run_council(seat, "attend --once")


def review_proposal(environment: DemoEnvironment) -> None:
    environment.start_chapter(
        "The seats review it",
        "Each seat's model is given the diff and the charter, and the seat signs its answer. Here "
        "each harness is `echo`, where yours would be a model.",
    )
    run_seat(environment, "reviewer", verdict="ratify", reason="No code reads this table.")
    run_seat(
        environment,
        "skeptic",
        verdict="object",
        line="Do not destroy data",
        reason="This table is in no backup.",
    )


def attempt_blocked_merge(environment: DemoEnvironment) -> None:
    environment.start_chapter(
        "The merge is refused",
        "The gate lists every reason. The remote's hook refuses a plain push too.",
    )
    environment.run_council("builder", f"merge {SLUG}", expected_status=1)
    environment.run_git("builder", f"push --quiet origin {SLUG}:main", expected_status=1)


def confirm_objection(environment: DemoEnvironment) -> None:
    environment.start_chapter(
        "The skeptic is not persuaded, and the owner gets a notice",
        "No vote or timeout lifts an objection. This notice goes to a file, where yours would go "
        "to a phone.",
    )
    environment.run_council(
        "builder", f'engage {SLUG} --response "I exported it to cold storage today."'
    )
    run_seat(environment, "skeptic", verdict="confirm", reason="Nobody has restored that export.")
    write_settings(environment, notify="sh -c 'cat >>notices.txt'")
    environment.run_council("owner", "notify")
    print_line()
    for line in (environment.home / "notices.txt").read_text(encoding="utf-8").splitlines():
        print_line(f"    {line}".rstrip())


def decide_objection(environment: DemoEnvironment) -> None:
    environment.start_chapter(
        "The owner decides with one signature, and it merges",
        "With a passkey, this is one tap on the card that the notice links to.",
    )
    environment.run_council(
        "owner", f'decide {SLUG} --proceed --ratify --reason "I restored it, and the rows match."'
    )
    run_seat(environment, "reviewer", verdict="ratify", reason="No code reads this table.")


def tamper_with_record(environment: DemoEnvironment) -> None:
    environment.start_chapter(
        "Tampering is caught",
        "The builder edits the skeptic's objection by hand. The hook refuses that, so the builder "
        "bypasses it and writes directly to the remote repository.",
    )
    environment.run_git_silently("builder", "fetch")
    environment.run_git_silently("builder", "switch", "--detach", "origin/council")
    path = environment.run_git_silently("builder", "ls-files", "state/log/*-objection.md")
    text = (environment.get_clone_path("builder") / path).read_text(encoding="utf-8")
    environment.commit_files(
        "builder", "Tidy up", {path: text.replace("in no backup", "safe to drop")}
    )
    environment.run_git("builder", "push --quiet origin HEAD:council", expected_status=1)
    environment.run_git("builder", "-C ../remote.git fetch --quiet ../builder HEAD:council")
    environment.run_git_silently("builder", "switch", SLUG)
    environment.run_council("reviewer", "verify", expected_status=1)
    environment.run_council("owner", 'repair --reason "An unsigned edit of the objection."')


def publish_record(environment: DemoEnvironment) -> None:
    environment.start_chapter(
        "The record is published",
        "The objection is restored, and the dissent stays on the proposal's page.",
    )
    environment.run_council("owner", "publish")
    environment.run_git_silently("owner", "pull", "--ff-only", "origin", "main")
    environment.run_council("owner", "verify --full")
    environment.run_council("owner", "audit")
