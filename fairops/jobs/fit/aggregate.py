"""Aggregate: a scored population into the counts that a fit needs."""

import datetime as dt
from dataclasses import dataclass, replace

from fairops.config.settings import FitSettings
from fairops.core.counts import Counts
from fairops.core.drift.cohorts import Cohorts, build_empty_baseline
from fairops.core.drift.history import LEAST_NIGHTS, MOST_NIGHTS
from fairops.core.fit.privacy import build_declared_grouping, with_noise, with_plausible_labels
from fairops.core.fit.reweighting import reweight
from fairops.core.independence import design_effect
from fairops.core.plausibility import build_selective_labels_error, measure_coverage_spread, refuse_backward_score
from fairops.errors import Refused
from fairops.jobs.context import Context
from fairops.sqltext import LARGEST_FLOAT, literal
from fairops.store.counts_file import read_counts, write_counts
from fairops.store.entries import Stored
from fairops.store.files import RESTRICTED, unique
from fairops.store.version import FitData
from fairops.warehouse.counts.clusters import BY_LABEL, sum_clusters
from fairops.warehouse.counts.for_fits import Counted, build_grouping_maker, count_in_bins, count_scores
from fairops.warehouse.counts.for_monitoring import count_cohorts
from fairops.warehouse.counts.survey import Calendar, count_label_coverage, survey_calendar
from fairops.warehouse.engines.engine import row_count
from fairops.warehouse.records import with_propensities
from fairops.warehouse.rows import Rows
from fairops.warehouse.sources.request import Window
from fairops.wording import list_briefly

_ANY_DAY = dt.date(2000, 1, 1)


@dataclass(frozen=True)
class CountedNights:
    """A fit's rows by date, in the bands that monitoring uses. Nobody is decided yet."""

    cohorts: Cohorts
    rows_by_day: dict[dt.date, int]


@dataclass(frozen=True)
class Aggregate:
    counts: Counts
    data: FitData
    nights: CountedNights | None = None

    @property
    def accepted_only(self) -> bool:
        return self.data.observed_for == "accepted"


def aggregate(
    context: Context, settings: FitSettings, window: Window, as_of: dt.date | None = None, by_night: bool = False
) -> Aggregate:
    """With `by_night`, the rows are also counted by date, for monitoring to learn from."""
    config, outcomes = context.config, context.config.needs_outcomes()
    if not (config.scores.score or config.scores.prediction):
        raise Refused("bad_config", "A fit needs a score.", "Set scores.score or scores.prediction.")
    context.progress("Reading the scores")
    rows = context.population.read_history(window, labelled=True, as_of=as_of)
    matured_by = config.last_mature_date(as_of) if rows.dated and (config.outcomes_take_time or as_of) else None
    final = rows.where(f"day <= {literal(matured_by)}") if matured_by else rows
    data = FitData(
        source=rows.name,
        left_out={},
        weighted=rows.weighted,
        model_column=config.scores.model,
        maturity_unknown=config.outcomes_take_time and not rows.dated,
        **outcomes.model_dump(include={"label", "favorable", "observed_for"}),
    )
    context.progress("Counting")
    nights = None
    if settings.epsilon:
        counts = _private_counts(context, final, settings, settings.epsilon)
        data = data.but(epsilon=settings.epsilon, first_date=window.first, last_date=window.last)
        data = data.but(model=_one_model(survey_calendar(context.engine, final, None))) if config.scores.model else data
    else:
        dates = survey_calendar(context.engine, rows, matured_by) if rows.dated or config.scores.model else None
        counts, data = _exact_counts(context, final, data.but(read=rows.read), dates, settings)
        nights = _count_nights(context, final, counts, data, dates) if by_night else None
    context.confirm_sources_unchanged()
    refuse_backward_score(counts)
    return Aggregate(counts, data, nights)


def stash(context: Context, counted: Aggregate) -> Stored:
    """Keep counts in the store, for a version or for a later task."""
    with context.store.files.staging() as folder:
        write_counts(folder / "counts", counted.counts, counted.data)
        key = f"{RESTRICTED}/counts/{counted.counts.digest[:16]}-{unique()}.parquet"
        return context.store.keep(key, folder / "counts")


def unstash(context: Context, stored: Stored) -> Aggregate:
    return Aggregate(*read_counts(context.store.path(stored)))


def _exact_counts(
    context: Context, rows: Rows, data: FitData, dates: Calendar | None, settings: FitSettings
) -> tuple[Counts, FitData]:
    config, accepted_only = context.config, data.observed_for == "accepted"
    left_out = {"immature": dates.immature, "undated": dates.undated} if dates else {}
    if dates:
        data = data.but(first_date=dates.first, last_date=dates.last, model=_one_model(dates))
    thresholds: list[float] = []
    if accepted_only:
        everyone, (rows, thresholds) = rows, _first_decisions(context, rows)
        left_out["later_decision"] = row_count(context.engine, everyone.sql) - row_count(context.engine, rows.sql)
    counted = count_scores(
        context.engine,
        rows,
        build_grouping_maker(config),
        with_propensity=accepted_only,
        ungrouped_too=settings.group_blind,
    )
    left_out = {reason: n for reason, n in (left_out | counted.left_out).items() if n}
    _refuse_nothing_to_fit(rows, counted, left_out)
    _refuse_limits_that_leave_people_out(context, settings, left_out.get("missing_group", 0))
    counts = replace(
        counted.counts.with_direction(config.scores.higher_is_better), yes_no=bool(config.scores.prediction)
    )
    counts = counts.pool_small_groups(config.groups.pool_under)
    (clustered,) = design_effect(
        sum_clusters(context.engine, rows, counts.grouping, BY_LABEL, _people_recur(context, rows))
    )
    counts = replace(counts, design_effects=tuple(clustered.tolist()) if any(clustered != 1) else None)
    if accepted_only:
        signed_scores = [counts.sign * threshold for threshold in thresholds]
        counts = counts.with_levels([reweight(levels, signed_scores) for levels in counts.levels])
        counts = replace(counts, ungrouped=counts.ungrouped and reweight(counts.ungrouped, signed_scores))
    elif any(levels.unlabelled.any() for levels in counts.levels) and (
        spread := measure_coverage_spread(
            *(each / clustered.max() for each in count_label_coverage(context.engine, rows, counts))
        )
    ):
        raise build_selective_labels_error(spread)
    return counts, data.but(rows=counted.rows, left_out=left_out, binned=counted.binned, clustering=clustered.tolist())


def _count_nights(
    context: Context, rows: Rows, counts: Counts, data: FitData, dates: Calendar | None
) -> CountedNights | None:
    bands, sizes = build_empty_baseline(counts), dates.rows_by_day if dates else {}
    days = [day for day in reversed(sizes) if data.last_date and day <= data.last_date]
    days = days[: min(MOST_NIGHTS, bands.most_nights)]
    if len(days) >= LEAST_NIGHTS:
        rows = rows.where(f"day >= {literal(days[-1])}").with_constants(decision=0)
    elif data.left_out.get("unusable_score"):
        # All that there is to learn is whose scores are unusable.
        days, rows = [_ANY_DAY], rows.with_constants(day=_ANY_DAY, decision=0)
    else:
        return None
    cohorts = count_cohorts(context.engine, rows, days, bands, counts.grouping, labelled=True)
    weights_alone = design_effect(sum_clusters(context.engine, rows, counts.grouping, BY_LABEL, recurring=False))
    return CountedNights(replace(cohorts, effects=cohorts.effects * weights_alone), sizes)


def _first_decisions(context: Context, rows: Rows) -> tuple[Rows, list[float]]:
    """Rows with their chance of an outcome, and the thresholds at which that chance changed."""
    batches = context.store.state.kept() if context.config.scores.id else []
    versions = [context.store.version(number) for number in {batch.version for batch in batches}]
    thresholds = {step.threshold for v in versions for rule in v.predictor.rules for step in rule.steps}
    return with_propensities(context.engine, rows, context.recorded(batches) if batches else None), sorted(thresholds)


def _people_recur(context: Context, rows: Rows) -> bool:
    scores, outcomes = context.config.scores, context.config.needs_outcomes()
    joined_by_id_alone = outcomes.lives_apart and not outcomes.date
    if joined_by_id_alone and (again := context.engine.repeats(rows.sql, "id")):
        raise Refused(
            "recurring_id",
            f"{rows.name}: {again:,} rows repeat another row's {scores.id}, so one outcome would count many times.",
            "Set outcomes.date to the column that says which decision an outcome belongs to, or narrow the dates.",
        )
    may_recur = scores.person or (scores.id and not joined_by_id_alone)
    return bool(may_recur and context.engine.repeats(rows.sql, "person"))


def _refuse_limits_that_leave_people_out(context: Context, settings: FitSettings, ungrouped: int) -> None:
    limited = settings.max_selection_rate is not None or settings.min_selection_rate
    if limited and ungrouped and context.config.apply.unknown_group == "group_blind":
        raise Refused(
            "bad_config",
            f"{ungrouped:,} rows have no group, and apply.unknown_group would decide such people outside the limit "
            "on the selection rate.",
            "Set groups.missing, so that they are a group of the fit.",
        )


def _one_model(dates: Calendar) -> str | None:
    if len(dates.models) > 1:
        raise Refused(
            "mixed_models",
            f"The scores come from {len(dates.models)} upstream models: {list_briefly(map(repr, dates.models))}.",
            "A version serves one model. Choose its dates with --from and --to.",
        )
    return (dates.models[0] or None) if dates.models else None


def _refuse_nothing_to_fit(rows: Rows, counted: Counted, left_out: dict[str, int]) -> None:
    if not counted.rows:
        reasons = ", ".join(f"{n:,} {reason.replace('_', ' ')}" for reason, n in left_out.items())
        raise Refused(
            "no_rows",
            f"{rows.name} has no rows to fit on{f' (left out: {reasons})' if reasons else ''}.",
            "Check the source, --from and --to, and outcomes.matures_after_days.",
        )
    if not any(levels.labelled.any() for levels in counted.counts.levels):
        raise Refused(
            "no_labels",
            f"None of the {counted.rows:,} rows of {rows.name} has an outcome.",
            "Check outcomes.label, and that ids are written alike in both sources (7 is not 007).",
        )


def _private_counts(context: Context, rows: Rows, settings: FitSettings, epsilon: float) -> Counts:
    """Nothing here may depend on the data except through the noisy counts."""
    config, scores = context.config, context.config.scores
    edges = [0.0, 1.0] if scores.prediction else settings.score_bins
    if not edges or scores.weight or config.accepted_only:
        raise Refused(
            "bad_config",
            'A private fit needs fit.score_bins, no scores.weight, and observed_for = "everyone".',
            "Declare the bins' edges without looking at the data, and give each person one row.",
        )
    if _people_recur(context, rows):
        raise Refused(
            "recurring_id",
            f"{rows.name} has several rows of one person, and epsilon only covers one.",
            "Narrow the dates, or keep one row of each person with where or a query.",
        )
    grouping = build_declared_grouping(
        config.groups.declared, scores.groups, config.groups.missing, config.groups.merge, config.no_group_answers
    )
    sign = 1.0 if scores.higher_is_better else -1.0
    signed_scores = sorted(sign * edge for edge in edges)
    counts = count_in_bins(context.engine, rows, grouping, sign, signed_scores, floor=-LARGEST_FLOAT)
    counts = replace(counts, higher_is_better=scores.higher_is_better, yes_no=bool(scores.prediction))
    bins = signed_scores[::-1] if scores.prediction else [*signed_scores[::-1], -LARGEST_FLOAT]
    return with_plausible_labels(with_noise(counts, bins, epsilon)).pool_small_groups(config.groups.pool_under)
