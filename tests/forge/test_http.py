"""Pagination, rate limits, server errors and lost responses, against the GitHub stub."""

from datetime import UTC, datetime, timedelta

import pytest

from council.forge.client import COMMENT_MARKER
from council.forge.http import MAX_ATTEMPTS, ForgeError
from stubs.github_state import ACTIONS_LOGIN


@pytest.fixture
def forge(github):
    with github.create_client() as client:
        yield client


def capture_forge_error(action, *args, advice):
    """Return the `ForgeError` of `action(*args)`, whose next step must contain `advice`."""
    with pytest.raises(ForgeError) as raised:
        action(*args)
    assert advice in raised.value.next
    return raised.value


def test_a_list_is_read_to_its_last_page(github, forge):
    head = github.get_tip("topic")
    github.post_status(head, "failure", ACTIONS_LOGIN, "the oldest")
    for _ in range(205):
        github.post_status(head, "success", "builder", context="tests")
    assert [status.description for status in forge.list_statuses(head)] == ["the oldest"]
    assert len(github.calls) == 3


def test_older_pages_of_pushes_are_requested_lazily(github, forge):
    github.detect_pushes()
    github.activity["refs/heads/main"] *= 150
    push_events = forge.iter_pushes("main")
    assert (next(push_events).head, len(github.calls)) == (github.get_tip("main"), 1)
    assert (len(list(push_events)), len(github.calls)) == (149, 2)


@pytest.mark.parametrize(
    ("status_code", "headers", "body", "delay"),
    [
        (429, {"Retry-After": 7}, {}, 7),
        (403, {"Retry-After": 7, "X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 1}, {}, 7),
        (403, {}, {"message": "You have exceeded a secondary rate limit."}, 60),
        (200, {}, {"errors": [{"type": "RATE_LIMITED", "message": "Limit exceeded"}]}, 60),
    ],
)
def test_a_rate_limited_request_is_retried_after_the_delay(
    github, sleep_durations, status_code, headers, body, delay
):
    github.inject_fault("graphql", status_code, headers, body)
    with github.create_client(timeout=120) as forge:
        assert forge.list_pull_requests().open == []
    assert sleep_durations == [delay]


def test_the_limit_resets_by_the_servers_clock(github, forge, sleep_durations):
    github.advance_clock(hours=5)
    reset = int(github.get_time().timestamp()) + 30
    github.inject_fault("statuses", 403, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": reset})
    forge.post_status(github.get_tip("topic"), "failure", "Blocked")
    assert sleep_durations == [pytest.approx(25, abs=5)]
    assert len(github.statuses[github.get_tip("topic")]) == 1


def test_a_rate_limit_longer_than_the_timeout_reports_the_delay(github, forge, sleep_durations):
    github.inject_fault("graphql", 429, {"Retry-After": 1800})
    error = capture_forge_error(forge.list_pull_requests, advice="1800 seconds")
    assert (error.code, error.next, sleep_durations) == (
        "forge-rate-limit",
        "Try again in 1800 seconds.",
        [],
    )


@pytest.mark.parametrize("status_code", [0, 500, 502, 503])
def test_a_read_is_retried_with_exponential_backoff(github, forge, sleep_durations, status_code):
    github.open_pull_request("topic")
    github.inject_fault("graphql", status_code, times=3)
    assert len(forge.list_pull_requests().open) == 1
    assert sleep_durations == [0.5, 1, 2]


def test_retries_stop_after_max_attempts(github, forge):
    github.inject_fault("graphql", 502, times=99)
    error = capture_forge_error(forge.list_pull_requests, advice="Try again in a few minutes")
    assert (error.code, len(github.calls)) == ("forge-down", MAX_ATTEMPTS)


@pytest.mark.parametrize("is_applied", [True, False])
@pytest.mark.parametrize("status_code", [0, 502])
def test_a_write_whose_response_is_lost_is_applied_once(github, forge, status_code, is_applied):
    for path in ("POST .*/pulls", "POST .*/statuses", "POST .*/comments", "PUT .*/merge"):
        github.inject_fault(path, status_code, is_applied=is_applied)
    pull = forge.open_pull_request("topic", "main", "A title", "A body")
    forge.post_status(pull.head, "success", "Clear")
    forge.upsert_comment(pull, f"{COMMENT_MARKER} -->")
    assert forge.merge_pull_request(pull, "merge") == github.get_tip("main")
    assert (
        len(github.pulls) == len(github.statuses[pull.head]) == len(github.pulls[1].comments) == 1
    )
    assert len(github.writes) == (4 if is_applied else 8)


def test_a_client_error_is_not_retried_and_masks_the_token(github):
    github.inject_fault(
        "graphql", 401, body={"message": "Bad credentials: s3cret\n::error::\x1b[2J"}
    )
    with github.create_client("s3cret") as forge:
        error = capture_forge_error(forge.list_pull_requests, advice="COUNCIL_TOKEN")
    assert error.message.endswith("Bad credentials: *** ::error:: [2J")
    assert len(github.calls) == 1


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("a proxy's page", "is the forge's API"),
        ({"data": {"viewer": None}}, "Try again later"),
        ({"data": {}, "errors": [{"message": ""}]}, "council doctor"),
    ],
)
def test_a_partial_or_malformed_response_is_an_error(github, forge, body, advice):
    github.inject_fault("graphql", 200, body=body)
    assert capture_forge_error(forge.list_pull_requests, advice=advice).status == 3


def test_a_renamed_repository_is_followed_with_the_same_write(github, forge):
    head = github.get_tip("topic")
    github.inject_fault(
        "widgets/statuses", 307, {"Location": f"{github.api_url}/repos/acme/new/statuses/{head}"}
    )
    forge.post_status(head, "failure", "Blocked")
    assert github.get_status_state(head) == "failure"


@pytest.mark.parametrize("header", ["Location", "Link"])
def test_the_token_never_follows_a_link_to_another_server(github, forge, header):
    with type(github)(github.bare) as other_server:
        link = f"{other_server.api_url}/repos/acme/widgets"
        if header == "Link":
            github.inject_fault("statuses", 200, {"Link": f'<{link}>; rel="next"'}, [])
        else:
            github.inject_fault("statuses", 301, {"Location": link})
        error = capture_forge_error(
            forge.list_statuses, github.get_tip("topic"), advice="git config council.forge"
        )
        assert error.code == "forge-redirect"
        assert other_server.calls == []


def test_get_server_time_follows_the_date_header(github, forge):
    github.advance_clock(days=-2)
    assert abs(datetime.now(UTC) - forge.get_server_time() - timedelta(days=2)) < timedelta(
        seconds=30
    )
