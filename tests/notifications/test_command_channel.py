"""Delivery of a notice through the `notify` command."""

import pytest

from council.config_paths import get_council_home
from council.errors import Unfinished
from council.notifications.channels import CommandChannel
from council.notifications.notices import Notice
from tests.support.record import expect_error

NOTICE = Notice("passed", "ab12", "ship-it", "Passed:\n$(echo ran)\x1b[2J", "2 of 3\x07 approve")


def test_the_text_goes_to_stdin_and_the_metadata_to_the_environment_as_plain_text(tmp_path):
    script = 'echo "$COUNCIL_EVENT|$COUNCIL_ENTRY|$COUNCIL_SLUG|$COUNCIL_SUBJECT"; cat'
    CommandChannel(("sh", "-c", f"({script}) > {tmp_path}/sent")).send_notice(NOTICE)
    sent = (tmp_path / "sent").read_text()
    assert sent.startswith("passed|ab12|ship-it|Passed: $(echo ran)[2J\n")
    assert sent.endswith("\n\n2 of 3 approve\n")


def test_the_command_runs_in_council_home(tmp_path):
    CommandChannel(("sh", "-c", f"pwd -P > {tmp_path}/seen")).send_notice(NOTICE)
    assert (tmp_path / "seen").read_text() == f"{get_council_home().resolve()}\n"


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [(("false",), "status 1"), (("sleep", "30"), "did not finish"), (("./absent",), "started")],
)
def test_a_failed_command_raises_with_its_cause(command, expected_message):
    with expect_error("notify-failed", advice="council notify") as raised:
        CommandChannel(command, timeout=0.5).send_notice(NOTICE)
    assert isinstance(raised.value, Unfinished)
    assert expected_message in raised.value.message
