"""Each insight, on a record small enough to work out by hand."""

from datetime import UTC, datetime, timedelta

import pytest

from council.queries.statistics import (
    STREAK_THRESHOLD,
    FactualErrorsView,
    ForecastsView,
    TimingView,
    compute_insights,
)
from tests.support.record_builder import RecordBuilder


@pytest.fixture
def builder():
    return RecordBuilder()


def get_insights(builder, days=0):
    return compute_insights(builder.state, builder.now + timedelta(days=days))


def test_an_empty_record_claims_nothing(builder):
    result = get_insights(builder)
    assert (result.dissent.cases, result.agreement.cases, result.calibration.cases) == (0, 0, 0)
    assert (result.agreement.warning, result.errors) == ("", [])
    assert result.timing[0] == TimingView("proposals", 0, None, None)
    assert [row.cases for row in result.track] == [0, 0, 0]


def test_dissent_is_counted_by_period_and_a_wild_date_stays_on_the_chart(builder):
    start = builder.now
    builder.add_proposal("change")
    builder.add_objection("change")
    builder.add_position(
        "builder", builder.add_disagreement("factual"), "uncertainty"
    )  # D2: so it is of value.
    builder.now = datetime(8000, 1, 1, tzinfo=UTC)
    builder.add_disagreement("factual")
    dissent = compute_insights(builder.state, start + timedelta(days=30)).dissent
    assert (dissent.cases, dissent.unit) == (3, "week")
    counts = [(p.objection, p.value, p.factual) for p in dissent.periods]
    assert counts == [(1, 1, 0), (0, 0, 0), (0, 0, 0), (0, 0, 0), (0, 0, 1)]


def test_a_streak_of_agreement_between_families_is_a_warning_until_someone_dissents(builder):
    builder.add_proposal("unreviewed")
    for number in range(STREAK_THRESHOLD):
        assert not get_insights(builder).agreement.warning
        builder.add_proposal(f"p{number}")
        builder.add_ratification("tester", f"p{number}")
    assert (
        f"each of the last {STREAK_THRESHOLD} proposals" in get_insights(builder).agreement.warning
    )
    builder.add_objection(f"p{STREAK_THRESHOLD - 3}")
    agreement = get_insights(builder).agreement
    assert (agreement.cases, agreement.unanimous, agreement.streak) == (
        STREAK_THRESHOLD,
        STREAK_THRESHOLD - 1,
        2,
    )
    assert not agreement.warning


def test_errors_go_to_the_model_that_made_them(builder):
    for settler, wrong in (("reviewer", []), ("owner", ["builder"])):
        entry_id = builder.add_disagreement("factual")
        builder.add_position("builder", entry_id, "factual")
        builder.write_entry("reviewer", "description", member="reviewer", model="beta-2")
        builder.write_comment(
            settler, "settlement", "See the log.", on=entry_id, how="evidence", wrong=wrong
        )
    builder.add_disagreement("factual")
    assert get_insights(builder).errors == [
        FactualErrorsView("builder", "alpha-1", cases=2, found_wrong=1),
        FactualErrorsView("reviewer", "beta-1", cases=1, conceded=1),
        FactualErrorsView("reviewer", "beta-2", cases=1),
    ]


def test_calibration_scores_first_estimates_that_were_settled(builder):
    for happened in (True, False, None):
        entry_id = builder.add_disagreement("uncertainty", estimate=0.8)
        builder.add_position("reviewer", entry_id, "uncertainty", estimate=float(bool(happened)))
        builder.write_comment(
            "owner", "settlement", "We know now.", on=entry_id, how="evidence", happened=happened
        )
    calibration = get_insights(builder).calibration
    assert calibration.bands == [ForecastsView("80 to 100%", 2, 0.8, 0.5, 0.34)]
    assert calibration.members == [ForecastsView("reviewer", 2, 0.8, 0.5, 0.34)]


def test_only_a_members_own_objection_counts_as_independent(builder):
    builder.add_proposal("echoed")
    builder.write_entry("tester", "concurrence", on=builder.add_objection("echoed"))
    builder.add_proposal("twice")
    builder.add_objection("twice")
    builder.add_objection("twice", "tester")
    result = get_insights(builder).independence
    assert (result.cases, result.across_families) == (2, 1)
    assert (result.latest[0].proposal, result.latest[0].families) == ("twice", ["beta", "gamma"])


def test_time_to_decision_leaves_out_what_is_open(builder):
    for hours in (1, 2, 10):
        builder.add_proposal(f"p{hours}")
        builder.now += timedelta(hours=hours, minutes=-7)
        builder.write_entry("builder", "withdrawal", proposal=f"p{hours}")
    builder.add_proposal("open")
    assert get_insights(builder).timing[0] == TimingView("proposals", 3, 7200, 36000)


@pytest.mark.parametrize(("days", "due"), [(14, []), (16, [False]), (31, [True])])
def test_a_quiet_disagreement_is_flagged_before_it_may_be_labelled_stale(builder, days, due):
    builder.add_disagreement()
    result = get_insights(builder, days).staleness
    assert result.cases == 1 and [dispute.is_due for dispute in result.quietest] == due
