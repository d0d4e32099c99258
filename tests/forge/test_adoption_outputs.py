"""A pull request by an author with no key, in notices and on the site (P7)."""

import pytest

from council.config_paths import get_council_home
from tests.support.cli_runner import CouncilShell
from tests.support.pull_requests import open_fork_pull_request


@pytest.fixture
def team(create_github_council):
    team = create_github_council()
    (get_council_home() / "settings.yaml").write_text("notify: sh -c 'cat > notice.txt'\n")
    return team


def read_notice():
    return (get_council_home() / "notice.txt").read_text()


def test_h1_an_unproposed_pull_request_is_notified_once(team):
    open_fork_pull_request(team)
    team.owner.sync()
    assert team.owner.notify().sent == ["A pull request has no proposal"]
    assert "/pull/1\n" in read_notice() and "council propose --pr 1 --as owner" in read_notice()
    assert team.owner.notify().sent == []
    assert "council show" not in CouncilShell(team).get_stdout("owner", "inbox")


def test_p7_an_adopted_pull_request_is_linked_and_attributed_to_its_author(team, tmp_path):
    open_fork_pull_request(team)
    team.builder.propose(pr=1, class_="money")
    team.builder.notify()
    assert "/pull/1\n" in read_notice()
    team.builder.site(tmp_path / "site")
    for path in ("index.html", "proposals.html", "proposals/pr-1.html"):
        assert "pull request 1 by stranger, adopted by" in (tmp_path / "site" / path).read_text()
