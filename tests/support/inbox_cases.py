"""One way to put each kind of item into an inbox. Each function returns the item's member."""

from tests.support.scenario import CHARTER_LINE, CHARTER_PROSE, run_git
from tests.support.votes import complete_vote, convene_question, vote_on_proposal


def propose_payment(team):
    team.propose("pay", {"pay.txt": "1\n"}, title="Pay the invoice")
    team.builder.classify("pay", class_="money", reason="It costs.")
    return "owner"


def raise_objection(team):
    team.propose("cache")
    team.object("cache")
    return "builder"


def answer_objection(team):
    raise_objection(team)
    team.builder.engage("cache", response="There is a backup.")
    return "skeptic"


def confirm_objection(team):
    answer_objection(team)
    team.skeptic.reconsider("cache", confirm=True, reason="Untested.")
    return "owner"


def stall_objection(team):
    answer_objection(team)
    team.advance_clock("25h")
    return "owner"


def overtake_objection(team):
    raise_objection(team)
    run_git(team.path, "merge", "--quiet", "--no-ff", "--no-edit", "cache")
    return "owner"


def propose_change(team):
    team.propose("cache")
    return "reviewer"


def leave_unread(team):
    propose_change(team)
    team.advance_clock("13h")
    return "owner"


def clear_change(team):
    propose_change(team)
    team.owner.ratify("cache")
    return "builder"


def open_vote(team):
    convene_question(team)
    return "reviewer"


def pass_vote(team):
    complete_vote(team, convene_question(team).id, "approve", "approve", "reject")
    return "owner"


def escalate_vote(team):
    complete_vote(team, convene_question(team).id, "approve", "escalate", "escalate")
    return "owner"


def write_amendment(team):
    path = team.root / "amended.md"
    path.write_text(f"---\nwindow: 2h\n---\n{CHARTER_PROSE}")
    return path


def move_amendment(team):
    team.builder.amend(write_amendment(team))
    return "builder"


def pass_amendment(team):
    slug = team.builder.amend(write_amendment(team)).slug
    vote_on_proposal(team, slug, "approve", "approve", "approve")
    return "owner"


def oppose_passed_amendment(team):
    pass_amendment(team)
    team.object(team.owner.inbox().items[0].slug)
    return "owner"


def reject_amendment(team):
    slug = team.builder.amend(write_amendment(team)).slug
    vote_on_proposal(team, slug, "reject", "reject", "reject")
    return "owner"


def decree_amendment(team):
    team.owner.amend(write_amendment(team), decree=True, reason="Reviews take too long.")
    return "skeptic"


def appeal_decree(team):
    decree = team.owner.amend(write_amendment(team), decree=True, reason="Faster.")
    team.skeptic.object(decree.id, line=CHARTER_LINE, reason="Too fast.")
    return "owner"


def escalate_intent(team):
    intent = team.reviewer.distill(to="builder", objective="Go faster.", escalate_if="It costs.")
    team.builder.escalate(intent.id, reason="It costs double.")
    return "owner"


def breach_record(team):
    team.tamper_with_record({"stray.txt": b"x"})
    return "owner"


def cut_record(team):
    entry = team.builder.observe("Hello.")
    team.owner.sync()
    team.set_branch(
        "council", run_git(team.get_clone_path("builder"), "rev-parse", f"{entry.commit}^")
    )
    return "owner"
