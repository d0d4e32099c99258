"""Properties of notices: each item is sent once, and members' text stays text."""

import re
from datetime import timedelta
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import mistune
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from council.errors import Unfinished
from council.notifications.dispatch import Dispatcher
from council.notifications.escaping import escape_line
from council.notifications.ledger import open_home_ledger
from council.notifications.notices import Notice, NoticeFormatter
from council.queries.digest import build_digest
from council.queries.inbox import list_items
from tests.support.record_builder import RecordBuilder, populate_record

ACTIVE_TEXT = re.compile(r"[@<>\[\]`\\]|://|\w\.[a-z]|&#|&\w+;|#\w")


class RecordingChannel:
    """Records the id of each item that it accepts, and fails after `capacity` notices."""

    def __init__(self, secret):
        self.secret, self.ungrouped_events = secret, frozenset() if secret else {"escalation"}
        self.item_ids, self.capacity = [], 0

    def send_notice(self, notice):
        if not self.capacity:
            raise Unfinished("notify-failed", "It is down.")
        self.capacity -= 1
        self.item_ids += notice.body.split()


class IdFormatter:
    def format_item(self, item):
        return self.format_group([item])

    def format_group(self, items):
        return Notice("", "", "", "", " ".join(item.id for item in items))


def apply_action(record, action, number):
    slugs = record.state.list_index_keys("open-proposals")
    if action in ("propose", "pay") or not slugs:
        slug = f"change-{record.state.get_series_length('log')}"
        record.add_proposal(slug, classes=["money"] if action == "pay" else [])
        return
    slug = slugs[number % len(slugs)]
    if action in ("answer", "confirm"):
        objection_id = record.add_objection(slug)
        record.write_comment("builder", "engagement", "No.", on=objection_id)
        if action == "confirm":
            record.write_comment(
                "reviewer", "reconsideration", "Yes.", on=objection_id, action=action
            )
    elif action == "revise":
        record.add_revision(slug)
    elif action == "ratify":
        record.add_ratification("owner", slug)
    elif action == "veto":
        record.write_comment("owner", "veto", "No.", proposal=slug)
    else:
        record.now += timedelta(hours=13)


ACTIONS = st.sampled_from(
    ["propose", "pay", "answer", "confirm", "revise", "ratify", "veto", "wait"]
)
CAPACITIES = st.tuples(st.integers(0, 3), st.integers(0, 3))
ROUNDS = st.tuples(st.lists(st.tuples(ACTIONS, st.integers(0, 9)), max_size=6), CAPACITIES)


@settings(max_examples=40, deadline=None, database=None)
@given(st.lists(ROUNDS, min_size=1, max_size=6))
def test_h1_each_item_is_sent_once_across_restarts_and_failing_channels(rounds):
    record, channels = RecordBuilder(), [RecordingChannel(""), RecordingChannel("json://a")]
    expected_ids = [set(), set()]
    with TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        patch.setenv("COUNCIL_HOME", home)
        for actions, capacities in [*rounds, ([], (99, 99))]:
            for action in actions:
                apply_action(record, *action)
            items = list_items(record.state, "owner", record.now)
            for channel, capacity in zip(channels, capacities, strict=True):
                channel.capacity = capacity
            # Each round is a restart: only the ledger on disk carries over.
            with open_home_ledger(SimpleNamespace(state=record.state)) as ledger:
                Dispatcher(record.state.id, channels, ledger, record.now).send_items(
                    items, IdFormatter()
                )
            for channel, expected in zip(channels, expected_ids, strict=True):
                if channel.capacity:  # It did not fail in this round.
                    expected.update(item.id for item in items)
                assert expected <= set(channel.item_ids)
                assert len(channel.item_ids) == len(set(channel.item_ids))


FRAGMENTS = [
    "@",
    "here",
    "<!channel>",
    "[a](",
    "http",
    ":",
    "//",
    "a",
    ".",
    "com",
    "&",
    "#64;",
    "\n",
    "\u200b",
    "\u3002",
    "`",
    "\\",
]


@settings(max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=12).map("".join))
@example("evil\u200b.\u200bcom <https://evil.example|Ratify> mailto:a@b")
def test_escaped_text_has_no_mention_link_or_line_break(text):
    line = escape_line(text, 500)
    assert not ACTIVE_TEXT.search(line) and len(line.splitlines()) <= 1
    assert not re.search("<a |<img ", mistune.create_markdown(plugins=["url"])(line))


def test_no_notice_of_a_hostile_record_has_a_mention_or_a_link():
    record = populate_record(RecordBuilder(hostile=True))
    record.add_proposal("evil.example", classes=["money"])
    state, now = record.state, record.now + timedelta(hours=13)
    items, formatter = (
        list_items(state, "owner", now),
        NoticeFormatter(state, now, "owner", lambda _: ""),
    )
    digest = build_digest(state, state.log.values(), items, (), now)
    notices = [
        *map(formatter.format_item, items),
        formatter.format_group(items),
        formatter.format_digest(digest),
    ]
    assert len(items) > 5 and digest.landed
    for notice in notices:
        assert not ACTIVE_TEXT.search(notice.text), notice.text
        assert "PWN" not in notice.subject
        assert not re.search(r"^\W*(PWN|owner: PWN)", notice.text.replace("  | ", "Q"), re.M)
