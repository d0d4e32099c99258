"""What an overseer's item says that a ratification would override, and would leave."""

import pytest

from council.crypto.public_keys import compute_fingerprint
from council.protocol.model import Adoption, Motion
from council.queries.inbox import list_items
from council.queries.stances import get_stances
from council.views import pages
from tests.support.record_builder import CHARTER, RecordBuilder, create_public_key


@pytest.fixture
def record():
    builder = RecordBuilder()
    builder.write_entry("owner", "format", format=2)
    return builder


def get_item(record, slug="pay"):
    (item,) = (item for item in list_items(record.state, "owner", record.now) if item.slug == slug)
    return item


def list_view_texts(item):
    return [view.text for view in item.views]


def add_uncited_objection(record):
    fields = {"proposal": "pay", "revision": record.get_revision_id("pay"), "verdict": "uncited"}
    record.write_entry("tester", "review", "It leaks.", **fields)


def test_s3_an_uncited_objection_renews_a_ruling_that_would_also_ratify(record):
    record.add_proposal("pay", classes=["money"])
    objection_id = record.add_objection("pay")
    record.write_entry("builder", "engagement", "No.", on=objection_id)
    record.write_entry("reviewer", "reconsideration", "Yes.", on=objection_id, action="confirm")
    earlier = get_item(record)
    add_uncited_objection(record)
    item = get_item(record)
    assert item.id != earlier.id and "review: It leaks." in list_view_texts(item)


def test_s3_a_seat_with_an_uncited_objection_is_not_silent(record):
    record.add_proposal("pay")
    add_uncited_objection(record)
    assert get_stances(record.state, record.state.proposals["pay"])["tester"] == "objects"
    record.add_ratification("owner", "pay")
    assert get_stances(record.state, record.state.proposals["pay"])["tester"] == "overruled"


def test_m4_an_item_is_renewed_and_says_so_once_its_revision_is_disowned(team):
    first_id = team.builder.observe("Hello.").id
    team.propose("pay", {"payments/fee.py": "fee = 1\n"})
    (earlier,) = team.owner.inbox().items
    team.owner.key_revoke(team.load_member_signer("builder").fingerprint, since=first_id)
    (item,) = team.owner.inbox().items
    assert item.id != earlier.id and "disowned" in item.summary


def test_o5_an_item_quotes_the_objection_behind_its_guard(record):
    record.add_proposal("cache")
    record.add_objection("cache")
    record.add_proposal("pay", subject="change", **record.build_change_fields("cache"))
    assert "objection: There is no backup." in list_view_texts(get_item(record))


def test_o4_an_item_keeps_a_dismissed_objection(record):
    record.add_proposal("pay", classes=["money"])
    record.write_entry("owner", "ruling", "No.", on=record.add_objection("pay"), action="dismiss")
    assert list_view_texts(get_item(record)) == ["There is no backup.", "No."]


def test_an_item_says_what_a_ratification_leaves(record):
    record.add_proposal("pay", classes=["money"])
    record.add_objection("pay")
    assert "It still waits: reviewer objects" in get_item(record).choices[0].consequence


def test_p7_an_adopted_item_names_its_author_and_clears_with_one_ratification(record):
    record.add_proposal("pay", classes=["money"], branch="", adoption=Adoption(7, "stranger"))
    item = get_item(record)
    assert item.summary.startswith("It is pull request 7 by stranger, which builder adopted.")
    assert item.choices[0].consequence.endswith("It may merge at once.")


def test_p7_a_markdown_page_names_the_author_of_an_adopted_pull_request(record):
    record.add_proposal("pay", branch="", adoption=Adoption(7, "stranger"))
    assert b"pull request 7 by `stranger`" in pages.render_view(
        record.state, "state/proposals/pay.md"
    )


def test_v7_an_item_states_the_motion_whatever_its_title_says(record):
    motion = Motion("promote", "newcomer", create_public_key())
    record.add_proposal("pay", "Tidy the roster", subject="seat", motion=motion)
    record.hold_vote("pay", builder="approve", reviewer="approve", tester="approve")
    summary = get_item(record).summary
    assert "promote newcomer" in summary and compute_fingerprint(motion.key) in summary


@pytest.mark.parametrize(
    ("path", "fields", "expected"),
    [
        ("payments/fee.py", {}, "The path `payments/fee.py` is in `money`."),
        ("a.py", {"content_classes": ["money"]}, "Its changed lines are in `money`."),
        ("a.py", {"classes": ["money"]}, "builder declared `money`."),
        ("a.py", {"text": "Drop the customers table."}, "Its title or text is in `destructive`."),
    ],
)
def test_p5_an_item_says_why_its_class_applies(record, path, fields, expected):
    record.add_proposal("pay", subject="change", **record.build_change_fields(path), **fields)
    assert get_item(record).summary.endswith(expected)


def test_h5_a_timeline_gives_a_decrees_reason_and_not_its_charter(team):
    path = team.root / "amended.md"
    path.write_text(CHARTER)
    slug = team.owner.amend(path, decree=True, reason="Reviews take too long.").slug
    for view_path in ("README.md", f"state/proposals/{slug}.md"):
        lines = pages.render_view(team.owner.get_state(), view_path).decode().splitlines()
        events = [line for line in lines if "amended the charter by decree" in line]
        assert events and all(line.endswith(": Reviews take too long.") for line in events)
