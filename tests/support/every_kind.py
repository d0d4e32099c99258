"""A history with every kind of entry, by SSH, OpenPGP and passkey signers."""

from functools import partial

from council.forge.client import PullRequest
from council.protocol.entry_codec import compute_digest
from council.protocol.kinds.distillations import ConsultationEntry, ObservationEntry
from council.protocol.kinds.genesis import FormatEntry, WorkflowsEntry
from council.protocol.kinds.proposals import ProposalEntry
from council.protocol.kinds.reviews import ReviewEntry
from council.protocol.kinds.votes import AbsenceEntry
from council.services.adoption import add_adoption
from council.services.write import run_transaction, write_entry
from tests.support.passkeys import SoftwarePasskey
from tests.support.scenario import CHARTER_PROSE, Scenario

SETTINGS = "window: 0\nhold: 0\nclasses:\n  big:\n    vote: ordinary"


def create_every_kind_scenario(root):
    """Return a `Scenario` under `root` whose record has at least one entry of every kind."""
    team = Scenario(root, settings=SETTINGS, openpgp=True, model={"builder": "acme/large"})
    _add_member_entries(team)
    distillation_id = _add_distillation_entries(team)
    _add_disagreement_entries(team)
    _add_proposal_entries(team, distillation_id)
    _add_vote_entries(team)
    _add_maintenance_entries(team)
    return team


def _add_member_entries(team):
    team.reviewer.key_rotate(openpgp=True)
    passkey = SoftwarePasskey().add_to_roster(team)
    passkey.write_entry(team, ObservationEntry(text="Signed in a browser."))
    team.owner.member_add("auditor", mandate="Reads the logs.")
    team.skeptic.member_describe(model="other/small")
    team.owner.member_remove("auditor", reason="The audit is over.")


def _add_distillation_entries(team):
    distillation_id = team.owner.distill(
        to=["builder", "skeptic"], objective="Speed up the export.", escalate_if="Rows are lost."
    ).id
    team.builder.accept(distillation_id)
    team.owner.waive(distillation_id, "skeptic", reason="Away.")
    team.builder.escalate(distillation_id, reason="A row was lost.")
    team.owner.decide(distillation_id, reason="Go on.")
    observation = team.builder.observe("It ran twice: «deux fois», 二回.\n\n---\nno: 010")
    team.reviewer.concur(observation.id)
    transcript = b"# Advice\n\nKeep the index.\n"
    consultation = ConsultationEntry(
        text="Keep it?", panel="default", transcript="index", digest=compute_digest(transcript)
    )
    run_transaction(
        team.builder, lambda transaction: transaction.add_entry(consultation, transcript)
    )
    return distillation_id


def _add_disagreement_entries(team):
    position_fields = {"concern": "Cost.", "would_update": "A trial."}
    disagreement = team.skeptic.disagree(
        "Will it scale?", type="uncertainty", position="No.", estimate=0.25, **position_fields
    )
    team.builder.position(disagreement.id, position="Yes.", estimate=0.9, **position_fields)
    team.skeptic.settle(disagreement.id, evidence="The trial passed.", happened=True)


def _add_proposal_entries(team, distillation_id):
    team.propose("faster")
    team.commit_files("faster", {"faster.txt": "Faster still.\n"})
    revision = team.builder.revise("faster").id
    review = ReviewEntry(proposal="faster", revision=revision, failure="timed-out", calls=1)
    write_entry(team.reviewer, lambda _: review)
    team.reviewer.link("faster", implements=distillation_id)
    objection = team.object("faster")
    team.builder.engage(objection.id, response="There is a backup.")
    team.skeptic.reconsider(objection.id, confirm=True, reason="Untested.", revision=revision)
    team.owner.decide("faster", proceed=True, reason="I tested it.", revision=revision)
    team.owner.ratify("faster", revision=revision)
    team.builder.merge("faster")
    team.owner.outcome("faster", good=True)
    team.propose("vetoed")
    team.owner.veto("vetoed", reason="Not now.")
    team.owner.release("vetoed", reason="Others may try.")
    team.propose("dropped")
    team.builder.revise("dropped", auto_merge=True)
    team.builder.withdraw("dropped")
    pull = PullRequest(7, team.commit_files("bump", {"lock.txt": "2\n"}), "main", "", author="bot")
    run_transaction(team.reviewer, partial(add_adoption, team.reviewer, pull=pull, auto_merge=True))
    team.propose("blocked")
    team.object("blocked")


def _add_vote_entries(team):
    team.propose("voted")
    team.reviewer.classify("voted", class_="big", reason="It is.")
    convene_id = team.builder.convene("voted", mode="adversarial", wait=False).id
    team.builder.vote(convene_id, "approve", reason="Good.")
    team.reviewer.vote(convene_id, "escalate", reason="Unsure.")
    write_entry(
        team.skeptic, lambda _: AbsenceEntry(on=convene_id, phase="sealing", cause="timed-out")
    )
    team.builder.reveal(convene_id)
    team.reviewer.reveal(convene_id)
    team.builder.vote(convene_id, "approve", reason="Still good.")
    team.owner.close(convene_id)
    team.owner.decide("voted", proceed=True, reason="Go.")
    team.builder.promote(f"newcomer={team.builder.key_new('newcomer').path}", reason="More eyes.")
    (team.root / "amended.md").write_text(f"---\n{SETTINGS}\n---\n{CHARTER_PROSE}\n- Be brief.\n")
    team.builder.amend(team.root / "amended.md")
    write_entry(
        team.builder,
        lambda _: ProposalEntry(proposal="asked", subject="question", title="Well?", text="Well?"),
    )
    team.owner.schedule_add("weekly", question="What went wrong?", every="7d")
    team.owner.schedule_remove("weekly")


def _add_maintenance_entries(team):
    write_entry(team.owner, lambda _: WorkflowsEntry(workflows={}))
    team.forge_entry(FormatEntry(format=1), "owner")  # Void, as it must be in this format.
    team.set_branch("dev", team.commit_files("dev", {"dev.txt": "Before it was governed.\n"}))
    (team.root / "decreed.md").write_text(f"---\n{SETTINGS}\ngoverned: [dev]\n---\n{CHARTER_PROSE}")
    team.owner.amend(team.root / "decreed.md", decree=True, reason="Govern the branch.")
    team.propose("purge", {"purge.sql": "DROP TABLE customers;\n"}, by="owner", ratify=True)
    team.object("purge")
    team.object("purge", by="reviewer")
    team.owner.decide("purge", dismiss=True, ratify=True, reason="It is archived.")
    team.tamper_with_record({"stray.txt": b"A breach.\n"})
    team.owner.repair(reason="A stray commit.")
    bypass = team.commit_files("bypass", {"bypass.txt": "Unproposed.\n"})
    team.set_branch("main", bypass)
    team.owner.acknowledge(bypass, reason="I did that.")
    team.builder.publish()
