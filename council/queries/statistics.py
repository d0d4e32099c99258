"""Statistics on a record's dissent. Each has `cases`, its sample size."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from math import ceil

from msgspec import Struct

from council.protocol import status
from council.protocol.model import Disagreement, EntryHeader, Objection, Proposal
from council.protocol.state import State
from council.queries import reviews, track_record
from council.queries.disagreements import get_last_event

STREAK_THRESHOLD = 10
"""The number of consecutive unanimous decisions that causes a warning."""
MAX_LISTED = 20


class PeriodView(Struct):
    start: date
    factual: int = 0
    value: int = 0
    uncertainty: int = 0
    objection: int = 0


class DissentView(Struct):
    cases: int
    unit: str
    periods: list[PeriodView]


class AgreementView(Struct):
    """Unanimity among the proposals on which two or more model families took a side."""

    cases: int
    unanimous: int
    streak: int
    warning: str


class FactualErrorsView(Struct):
    """A member's errors in the factual disagreements that evidence settled."""

    member: str
    model: str
    cases: int = 0
    conceded: int = 0
    found_wrong: int = 0


class ForecastsView(Struct):
    """`brier` is 0 for perfect forecasts, and 0.25 for always estimating 50%."""

    label: str
    cases: int
    estimated: float
    happened: float
    brier: float


class CalibrationView(Struct):
    cases: int
    bands: list[ForecastsView]
    members: list[ForecastsView]


class ConvergenceView(Struct):
    proposal: str
    title: str
    families: list[str]
    members: list[str]


class IndependenceView(Struct):
    """How many proposals with an objection or a blind rejection had it from several families."""

    cases: int
    across_families: int
    latest: list[ConvergenceView]


class TrackRecordView(Struct):
    cases: int
    score: track_record.ScoreView


class TimingView(Struct):
    """Seconds from the first entry to the closing entry, by the signed dates."""

    subject: str
    cases: int
    median: int | None
    ninetieth: int | None


class InactiveDisputeView(Struct):
    id: str
    title: str
    days: int
    is_due: bool


class StalenessView(Struct):
    """The standing disagreements that are inactive for over half of `stale_after`."""

    cases: int
    going_stale: int
    quietest: list[InactiveDisputeView]


class InsightsResult(Struct):
    """Statistics that decide nothing. Dates, models and families are their signers' own claims.

    Each figure has `cases`, its sample size. A case is:

    - `dissent`: a disagreement or an objection, by type and period.
    - `agreement`: a proposal on which two or more model families took a side. It is unanimous if
      all took the same side in every revision and round. Ten in a row give a warning.
    - `independence`: a proposal with an objection or a blind rejection. Concurring does not count.
    - `errors`: a party to a factual disagreement that evidence settled, by member and model.
    - `calibration`: a member's first estimate in a disagreement settled with `--happened`, in bands
      of 20%.
    - `track`: a side taken on a decision that `council outcome` judged.
    - `timing`: a closed proposal, objection or disagreement. The median and 90th percentile.
    - `staleness`: a standing disagreement. The 20 least active are listed.
    - `usage`: a review.
    """

    entries: int
    dissent: DissentView
    agreement: AgreementView
    errors: list[FactualErrorsView]
    calibration: CalibrationView
    independence: IndependenceView
    track: list[TrackRecordView]
    timing: list[TimingView]
    staleness: StalenessView
    usage: list[reviews.UsageView]


def compute_insights(state: State, now: datetime) -> InsightsResult:
    """Return all statistics. This reads every proposal and dispute, except disowned ones (M4)."""
    proposals = [state.proposals[slug] for slug in state.iter_newest("proposals")]
    ids = [
        entry_id
        for entry_id in state.iter_newest("disputes")
        if state.is_effective(state.log[entry_id].header)
    ]
    objections = [state.objections[entry_id] for entry_id in ids if entry_id in state.objections]
    disagreements = [
        state.disagreements[entry_id] for entry_id in ids if entry_id in state.disagreements
    ]
    return InsightsResult(
        state.get_series_length("log"),
        _count_dissent(state, ids, now),
        _measure_agreement(state, proposals),
        _count_factual_errors(state, disagreements),
        _measure_calibration(state, disagreements),
        _measure_independence(state, proposals),
        [
            TrackRecordView(_count_judged_cases(score), score)
            for score in track_record.list_scores(state)
        ],
        _measure_timings(state, proposals, objections, disagreements),
        _measure_staleness(state, disagreements, now),
        reviews.sum_usage(state, proposals),
    )


def _count_dissent(state: State, ids: list[str], now: datetime) -> DissentView:
    # Signers choose their dates, so clamp them: one outlier must not extend the chart.
    last = now.date()
    first = min(state.log[state.id].header.at.date(), last)
    days = (last - first).days
    unit = "day" if days < 28 else "week" if days < 180 else "month" if days < 900 else "year"
    starts = (_get_period_start(first + timedelta(days=number), unit) for number in range(days + 1))
    periods = {start: PeriodView(start) for start in starts}
    for entry_id in ids:
        period = periods[
            _get_period_start(min(max(state.log[entry_id].header.at.date(), first), last), unit)
        ]
        dispute_type = (
            "objection"
            if entry_id in state.objections
            else status.get_disagreement_type(state.disagreements[entry_id])
        )
        setattr(period, dispute_type, getattr(period, dispute_type) + 1)
    return DissentView(len(ids), unit, list(periods.values()))


def _get_period_start(day: date, unit: str) -> date:
    if unit == "week":
        return day - timedelta(days=day.weekday())
    return day if unit == "day" else day.replace(day=1, month=1 if unit == "year" else day.month)


def _measure_agreement(state: State, proposals: list[Proposal]) -> AgreementView:
    unanimous = []
    for proposal in proposals:
        sides = [side for side in _iter_sides(state, proposal) if state.is_effective(side[0])]
        if len({header.family for header, _ in sides} - {""}) > 1:
            unanimous.append(len({side for _, side in sides}) == 1)
    streak = [*unanimous, False].index(False)
    warning = (
        f"Different model families agreed on each of the last {streak:,} proposals. That may be "
        "deference, or a blind spot that they share. Try `council convene --mode adversarial`."
    )
    return AgreementView(
        len(unanimous), sum(unanimous), streak, warning if streak >= STREAK_THRESHOLD else ""
    )


def _iter_sides(state: State, proposal: Proposal) -> Iterator[tuple[EntryHeader, str]]:
    """Yield every statement for or against `proposal`, including dissent that was resolved."""
    if proposal.subject != "question":
        yield proposal.latest_revision.header, "approve"
    for revision in proposal.revisions:
        yield from ((s.header, "approve") for s in revision.stances if s.stance == "ratify")
        for convene in (state.convenes[entry_id] for entry_id in revision.convenes):
            ballots = (*convene.first_ballots.values(), *convene.second_ballots.values())
            yield from ((b.header, b.choice) for b in ballots if b.choice != "abstain")
    for entry_id in (*proposal.objections, *proposal.disagreements):
        yield state.log[entry_id].header, "reject"


def _count_factual_errors(
    state: State, disagreements: list[Disagreement]
) -> list[FactualErrorsView]:
    rows: dict[tuple[str, str], FactualErrorsView] = {}
    for disagreement in disagreements:
        settled = [
            s
            for s in disagreement.settlements
            if s.how == "evidence" and state.is_effective(s.header)
        ]
        if not settled or status.get_disagreement_type(disagreement) != "factual":
            continue
        parties = (
            {disagreement.disputed_entry.author: disagreement.disputed_entry}
            if disagreement.disputed_entry
            else {}
        )
        parties |= {
            name: position.header
            for name, position in status.get_latest_positions(disagreement).items()
        }
        for name, header in parties.items():
            row = rows.setdefault((name, header.model), FactualErrorsView(name, header.model))
            retired_by = {s.header.author for s in settled if name in s.retired_members}
            row.cases += 1
            row.conceded += name in retired_by
            row.found_wrong += bool(retired_by) and name not in retired_by
    return [rows[key] for key in sorted(rows)]


def _measure_calibration(state: State, disagreements: list[Disagreement]) -> CalibrationView:
    """Score each member's first estimate, since a later one may reflect the evidence."""
    bands, members = defaultdict(list), defaultdict(list)
    for disagreement in disagreements:
        outcomes = (
            s.happened for s in reversed(disagreement.settlements) if state.is_effective(s.header)
        )
        happened = next((outcome for outcome in outcomes if outcome is not None), None)
        if happened is None:
            continue
        positions = (p for p in reversed(disagreement.positions) if state.is_effective(p.header))
        first = {p.header.author: p.estimate for p in positions if p.estimate is not None}
        for name, estimate in first.items():
            bands[min(int(estimate * 5), 4)].append((estimate, happened))
            members[name].append((estimate, happened))
    return CalibrationView(
        sum(map(len, members.values())),
        [_score_forecasts(f"{n * 20} to {n * 20 + 20}%", bands[n]) for n in sorted(bands)],
        [_score_forecasts(name, members[name]) for name in sorted(members)],
    )


def _score_forecasts(label: str, pairs: list[tuple[float, bool]]) -> ForecastsView:
    columns = zip(*((p, happened, (p - happened) ** 2) for p, happened in pairs), strict=True)
    estimated, happened, brier = (round(sum(column) / len(pairs), 4) for column in columns)
    return ForecastsView(label, len(pairs), estimated, happened, brier)


def _measure_independence(state: State, proposals: list[Proposal]) -> IndependenceView:
    """Count members who wrote their own objection or blind ballot, and not concurrences."""
    cases, rows = 0, []
    for proposal in proposals:
        against = [state.objections[entry_id].header for entry_id in proposal.objections]
        for entry_id in (
            entry_id for revision in proposal.revisions for entry_id in revision.convenes
        ):
            against += [
                b.header
                for b in state.convenes[entry_id].first_ballots.values()
                if b.choice == "reject"
            ]
        family = {header.author: header.family for header in against if state.is_effective(header)}
        cases += bool(family)
        if len(families := set(family.values()) - {""}) > 1:
            rows.append(ConvergenceView(proposal.slug, proposal.title, sorted(families), [*family]))
    return IndependenceView(cases, len(rows), rows[:MAX_LISTED])


def _count_judged_cases(score: track_record.ScoreView) -> int:
    return score.backed_good + score.backed_bad + score.dissented_good + score.dissented_bad


def _measure_timings(
    state: State,
    proposals: list[Proposal],
    objections: list[Objection],
    disagreements: list[Disagreement],
) -> list[TimingView]:
    ended = (
        objection
        for objection in objections
        if status.get_objection_status(state, objection) not in status.OPEN_OBJECTION_STATUSES
    )
    endings = (
        (
            disagreement.header,
            status.find_effective_decision(state, disagreement)
            or status.find_final_settlement(state, disagreement),
        )
        for disagreement in disagreements
        if not status.is_unsettled(state, disagreement)
    )
    spans = {
        "proposals": [(p.revisions[0].header, p.closed_by) for p in proposals if p.closed_by],
        "objections": [(objection.header, objection.steps[-1].header) for objection in ended],
        "disagreements": [(start, end.header) for start, end in endings if end],
    }
    return [_summarize_durations(subject, pairs) for subject, pairs in spans.items()]


def _summarize_durations(subject: str, pairs: list[tuple[EntryHeader, EntryHeader]]) -> TimingView:
    seconds = sorted(max(int((end.at - start.at).total_seconds()), 0) for start, end in pairs)
    if not seconds:
        return TimingView(subject, 0, None, None)
    count = len(seconds)
    median = (seconds[count // 2] + seconds[(count - 1) // 2]) // 2
    return TimingView(subject, count, median, seconds[ceil(count * 9 / 10) - 1])


def _measure_staleness(
    state: State, disagreements: list[Disagreement], now: datetime
) -> StalenessView:
    limit = timedelta(seconds=state.charter.stale_after)
    standing = [
        disagreement
        for disagreement in disagreements
        if status.get_disposition(state, disagreement) == "standing"
    ]
    inactive = [
        InactiveDisputeView(
            disagreement.header.id, disagreement.title, idle_time.days, idle_time >= limit
        )
        for disagreement in standing
        if (idle_time := now - get_last_event(state, disagreement).at) > limit / 2
    ]
    inactive.sort(key=lambda dispute: -dispute.days)
    return StalenessView(len(standing), len(inactive), inactive[:MAX_LISTED])
