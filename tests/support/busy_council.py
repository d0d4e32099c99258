"""Councils for the site's tests: one that fills each kind of page, and one that is large."""

from council.protocol.kinds.disagreements import DisagreementEntry
from council.services.write import run_transaction
from tests.support.scenario import CHARTER_LINE, Scenario

MODELS = {"builder": "alpha/alpha-4", "reviewer": "beta/beta-2", "skeptic": "gamma/gamma-3"}
SCHEMA = "CREATE TABLE orders (id int);\nCREATE TABLE audit (id int, event text);\n"
SEATS = list(MODELS)
DISAGREEMENT_COUNT = 300
EXPORT_SOURCE = '''"""Export the day's orders."""

import csv


def write_rows(rows, file):
    csv.writer(file, delimiter=";").writerows(rows)  # The bank's format.


def export_orders(database, file):
    write_rows(database.list_orders(limit=1000), file)
'''


def create_busy_council(root):
    """Its consult needs a model to be configured."""
    files = {"schema.sql": SCHEMA, "export.py": EXPORT_SOURCE}
    files[".gitattributes"] = "*.gen.py linguist-generated\n"
    team = Scenario(root, model=MODELS, files=files)
    _land_over_dissent(team)
    _add_disagreements(team)
    _add_votes(team)
    _add_blocked_proposal(team)
    _add_revised_proposal(team)
    return team


def create_large_council(root):
    """Return a council whose open objections are older than all of its many disagreements."""
    team = Scenario(root)
    team.propose("old", {"src/deep/nested_file.py": "pass\n"})
    for member in ("reviewer", "skeptic", "skeptic"):
        team.object("old", by=member)
    for index in range(10):
        team.propose(f"change-{index}")

    def add_entries(transaction):
        for index in range(DISAGREEMENT_COUNT):
            fields = {"title": f"Topic {index}", "text": f"Position {index}."}
            transaction.add_entry(DisagreementEntry(type="value", concern="Maintainers.", **fields))

    run_transaction(team.reviewer, add_entries)
    oldest = team.builder.log(kind="disagreement", limit=0).entries[-1].id
    team.builder.position(oldest, position="Keep it.", concern="Cost.")
    team.owner.decide(oldest, reason="Keep it.")
    (team.root / "talk.md").write_text("Filler text.\n" * 3_000 + "A haystack.\n")
    text = "The café restored its weekly backups, and policies are running. 昨日監査ログを消した。"
    team.observation_id = team.builder.observe(text, conversation=team.root / "talk.md").id
    return team


def _land_over_dissent(team):
    intent = team.reviewer.distill(
        to="builder",
        objective="Cut the database bill by a third.",
        escalate_if="An auditor would lose access",
    )
    team.builder.accept(intent.id)
    team.builder.escalate(intent.id, reason="Old orders would take two days to read.")
    team.propose("cold-storage", title="Move old orders to cold storage", implements=intent.id)
    team.advance_clock("2h")
    dissent = team.skeptic.object(
        "cold-storage", line=CHARTER_LINE, reason="Coming back takes two days."
    )
    team.builder.engage(dissent.id, response="Nobody has read an order this old since spring.")
    team.skeptic.reconsider(dissent.id, confirm=True, reason="Auditors read them every winter.")
    team.advance_clock("5h")
    team.owner.decide("cold-storage", proceed=True, reason="Two days is soon enough for an audit.")
    team.owner.ratify("cold-storage")
    team.builder.merge("cold-storage")
    team.owner.outcome("cold-storage", good=True)


def _add_disagreements(team):
    value = team.reviewer.disagree(
        "Speed or a readable history",
        type="value",
        position="Keep each commit, so that a reader can follow the reasoning.",
        concern="Later maintainers.",
    )
    team.builder.position(value.id, position="Squash them.", concern="Bisecting stays quick.")
    team.advance_clock("9d")
    fact = team.skeptic.disagree(
        "Did the nightly export run twice?",
        type="factual",
        position="It ran twice on Tuesday.",
        concern="Duplicate invoices.",
    )
    team.builder.position(fact.id, position="It ran once.", concern="A false alarm costs a day.")
    team.advance_clock("3h")
    team.builder.settle(fact.id, evidence="The scheduler's log shows two runs. I was wrong.")
    team.advance_clock("4d")
    hedge = {"concern": "Checkout latency.", "would_update": "A load test at twice the peak."}
    guess = team.reviewer.disagree(
        "Will one replica carry the peak?",
        type="uncertainty",
        position="Probably not.",
        estimate=0.3,
        **hedge,
    )
    team.builder.position(guess.id, position="Very likely.", estimate=0.85, **hedge)
    team.advance_clock("2d")
    team.reviewer.settle(guess.id, evidence="The load test passed.", happened=True)


def _add_votes(team):
    question = "Should releases go out on Fridays?"
    vote = team.builder.convene(
        question=question, mode="adversarial", wait=False, dispatch=False
    ).id
    for seat, choice, reason in (
        ("builder", "approve", "Small daily releases are safer than one large one on Monday."),
        ("reviewer", "reject", "Nobody is on call at the weekend."),
        ("skeptic", "reject", "We have never rehearsed a rollback."),
    ):
        team.get_member(seat).vote(vote, choice, reason=reason)
    _reveal_ballots(team, vote)
    for seat, choice in zip(SEATS, ("approve", "approve", "reject"), strict=True):
        team.get_member(seat).vote(vote, choice, reason="A noon cut-off matters most.")
    team.builder.close(vote)
    team.advance_clock("2d")
    (team.root / "amended.md").write_text(team.owner.charter().text + "- Rehearse each rollback.\n")
    motion = team.skeptic.amend(file=team.root / "amended.md").slug
    vote = team.skeptic.convene(motion, wait=False, dispatch=False).id
    for seat in SEATS:
        team.get_member(seat).vote(vote, "approve", reason="It says what we learnt.")
    _reveal_ballots(team, vote)
    team.skeptic.close(vote)
    team.owner.ratify(motion)
    team.builder.consult("Should the order service use PostgreSQL or SQLite?")


def _reveal_ballots(team, vote):
    for seat in SEATS:
        team.get_member(seat).reveal(vote)


def _add_blocked_proposal(team):
    team.advance_clock("1d")
    team.propose(
        "drop-audit-table",
        {"schema.sql": SCHEMA.splitlines(keepends=True)[0]},
        title="Drop the audit table",
        description="## Why\n\nIt holds **40%** of our storage.\n\n- No query reads it.\n"
        "- `orders` has the same events.",
    )
    team.reviewer.ratify("drop-audit-table", reason="The saving is real.")
    line, reason = "Do not destroy data", "It is the only proof of who refunded what."
    objection = team.skeptic.object("drop-audit-table", line=line, reason=reason)
    team.builder.engage(objection.id, response="The nightly snapshot keeps it for 30 days.")
    team.skeptic.reconsider(objection.id, confirm=True, reason="No snapshot was ever restored.")
    team.propose("index-orders", title="Index orders by customer", by="reviewer")
    renamed = {"schema.sql": SCHEMA.replace("event", "action")}
    team.propose("rename", renamed, title="Rename the event column", by="reviewer")


def _add_revised_proposal(team):
    def build_files(loop):
        retry = f"    {loop}\n        write_rows(database"
        source = EXPORT_SOURCE.replace("    write_rows(database", retry)
        generated = {"uv.lock": 'name = "tenacity"\n', "api.gen.py": "RETRY = True\n"}
        return {"export.py": None, "jobs/export.py": source, **generated}

    slug, description = "retry-exports", "---\nrisk: low\n---\nOne timeout loses a day's export."
    team.propose(
        slug, build_files("while True:"), title="Retry the export", description=description
    )
    objection = team.skeptic.object(slug, line=CHARTER_LINE, reason="It retries for ever.")
    team.reviewer.observe("The job failed twice last week.", on=slug)
    team.commit_files(slug, build_files("for _ in range(5):"))
    revision = team.builder.revise(slug).id
    team.owner.decide(objection.id, proceed=True, revision=revision, reason="Five is a bound.")
