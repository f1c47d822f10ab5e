"""The first step of a fit: reads a scored population, and turns it into counts by group, score and label."""

import datetime as dt
from dataclasses import dataclass, replace

from fairops.config.settings import FitSettings
from fairops.core.counts import Counts, Floats
from fairops.core.drift.cohorts import Cohorts, build_empty_baseline
from fairops.core.drift.history import LEAST_NIGHTS, MOST_NIGHTS
from fairops.core.fit.privacy import build_declared_grouping, with_noise, with_plausible_labels
from fairops.core.fit.reweighting import reweight
from fairops.core.independence import design_effect
from fairops.core.plausibility import build_selective_labels_error, measure_coverage_spread, refuse_backward_score
from fairops.errors import Refused
from fairops.jobs.context import Context
from fairops.jobs.fit.estimated import (
    estimate_groups,
    refuse_settings_that_need_known_groups,
    refuse_unmeasurable_groups,
)
from fairops.sqltext import LARGEST_FLOAT, literal
from fairops.store.counts_file import read_counts, write_counts
from fairops.store.entries import Stored
from fairops.store.files import RESTRICTED, make_random_name
from fairops.store.version import FitData
from fairops.warehouse.counts.clusters import BY_LABEL, sum_clusters
from fairops.warehouse.counts.for_estimates import Estimator
from fairops.warehouse.counts.for_fits import (
    Counted,
    build_cell_grouping_maker,
    build_grouping_maker,
    count_in_bins,
    count_scores,
)
from fairops.warehouse.counts.for_monitoring import count_cohorts
from fairops.warehouse.counts.survey import Calendar, count_label_coverage, survey_calendar
from fairops.warehouse.engines.engine import count_rows
from fairops.warehouse.records import with_propensities
from fairops.warehouse.rows import Rows
from fairops.warehouse.sources.request import Window
from fairops.wording import format_count, list_briefly

_ANY_DAY = dt.date(2000, 1, 1)  # the date under which rows are counted as if they were all one night


@dataclass(frozen=True)
class CountedNights:
    """A fit's rows counted by date, in the score bands that monitoring uses. Nobody is decided yet."""

    cohorts: Cohorts
    rows_by_day: dict[dt.date, int]


@dataclass(frozen=True)
class Aggregate:
    """The counts that a fit is solved on, with a description of the rows that they come from."""

    counts: Counts
    data: FitData
    nights: CountedNights | None = None

    @property
    def accepted_only(self) -> bool:
        """Whether outcomes are seen for accepted people only."""
        return self.data.observed_for == "accepted"


def aggregate(
    context: Context, settings: FitSettings, window: Window, as_of: dt.date | None = None, by_night: bool = False
) -> Aggregate:
    """Count the scores of some dates, leaving out rows whose outcomes are not final yet.

    The counts are exact, or noisy if the settings have an epsilon. With `by_night`, the rows of an exact fit are also
    counted by date, for monitoring to learn from.
    """
    config, outcomes = context.config, context.config.require_outcomes()
    if not (config.scores.score or config.scores.prediction):
        raise Refused("bad_config", "A fit needs a score.", "Set scores.score or scores.prediction.")
    refuse_settings_that_need_known_groups(config, settings)
    context.progress("Reading the scores")
    rows = context.population.read_history(window, labelled=True, as_of=as_of)
    matured_by = config.find_last_mature_date(as_of) if rows.dated and (config.outcomes_take_time or as_of) else None
    mature_rows = rows.where(f"day <= {literal(matured_by)}") if matured_by else rows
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
        counts = _count_privately(context, mature_rows, settings, settings.epsilon)
        data = data.but(epsilon=settings.epsilon, first_date=window.first, last_date=window.last)
        if config.scores.model:
            data = data.but(model=_require_one_model(survey_calendar(context.engine, mature_rows, None)))
    else:
        dates = survey_calendar(context.engine, rows, matured_by) if rows.dated or config.scores.model else None
        counts, data, estimator = _count_exactly(context, mature_rows, data.but(read=rows.read), dates, settings)
        nights = _count_nights(context, mature_rows, counts, data, dates, estimator) if by_night else None
    context.confirm_sources_unchanged()
    refuse_backward_score(counts)
    return Aggregate(counts, data, nights)


def save_counts(context: Context, counted: Aggregate) -> Stored:
    """Write counts to the store, for a version or for a later task."""
    with context.store.files.make_staging_folder() as folder:
        write_counts(folder / "counts", counted.counts, counted.data)
        key = f"{RESTRICTED}/counts/{counted.counts.digest[:16]}-{make_random_name()}.parquet"
        return context.store.keep(key, folder / "counts")


def load_counts(context: Context, stored: Stored) -> Aggregate:
    """Read the counts that `save_counts` wrote. They have no counts by date."""
    return Aggregate(*read_counts(context.store.fetch_path(stored)))


def _count_exactly(
    context: Context, rows: Rows, data: FitData, dates: Calendar | None, settings: FitSettings
) -> tuple[Counts, FitData, Estimator | None]:
    """Return the rows' counts with no noise, `data` filled in with what was counted and left out, and any estimator."""
    config, proxy = context.config, context.population.proxy
    accepted_only = data.observed_for == "accepted"
    left_out = {}
    if dates:
        left_out = {"immature": dates.immature, "undated": dates.undated}
        data = data.but(first_date=dates.first, last_date=dates.last, model=_require_one_model(dates))
    thresholds: list[float] = []
    if accepted_only:
        all_rows = rows
        rows, thresholds = _select_first_decisions(context, all_rows)
        left_out["later_decision"] = count_rows(context.engine, all_rows.sql) - count_rows(context.engine, rows.sql)

    counted = count_scores(
        context.engine,
        rows,
        build_cell_grouping_maker(config) if proxy else build_grouping_maker(config),
        with_propensity=accepted_only,
        ungrouped_too=settings.group_blind,
    )
    left_out = {reason: count for reason, count in (left_out | counted.left_out).items() if count}
    _refuse_nothing_to_fit(rows, counted, left_out)
    _refuse_limits_that_leave_people_out(context, settings, left_out.get("missing_group", 0))
    counts = replace(
        counted.counts.with_direction(config.scores.higher_is_better), yes_no=bool(config.scores.prediction)
    )
    if not proxy:
        counts = counts.pool_small_groups(config.groups.pool_under)

    recurring = _has_recurring_people(context, rows)
    (effects,) = design_effect(sum_clusters(context.engine, rows, counts.grouping, BY_LABEL, recurring))
    counts = replace(counts, design_effects=tuple(effects.tolist()) if any(effects != 1) else None)
    if not accepted_only:
        _refuse_selective_labels(context, rows, counts, effects)
    estimator = None
    if proxy:
        counts, learned = estimate_groups(context, proxy, rows, counts, recurring)
        refuse_unmeasurable_groups(counts, learned)
        data, estimator = data.but(estimated=tuple(learned.compose_notes())), learned.estimator
    if accepted_only:
        counts = _reweight_by_propensity(counts, thresholds)
    clustering = [counts.design_effect(group) for group in range(len(counts.levels))]
    return (
        counts,
        data.but(rows=counted.rows, left_out=left_out, binned=counted.binned, clustering=clustering),
        estimator,
    )


def _reweight_by_propensity(counts: Counts, thresholds: list[float]) -> Counts:
    """Return counts in which the accepted people's outcomes also stand for those who were declined by chance."""
    signed_scores = [counts.sign * threshold for threshold in thresholds]
    counts = counts.with_levels([reweight(levels, signed_scores) for levels in counts.levels])
    if counts.ungrouped:
        counts = replace(counts, ungrouped=reweight(counts.ungrouped, signed_scores))
    return counts


def _refuse_selective_labels(context: Context, rows: Rows, counts: Counts, design_effects: Floats) -> None:
    """Refuse rows in which having a label depends on the score, although everyone is said to get an outcome."""
    if not any(levels.unlabelled.any() for levels in counts.levels):
        return
    people, labelled = count_label_coverage(context.engine, rows, counts)
    effect = design_effects.max()
    if spread := measure_coverage_spread(people / effect, labelled / effect):
        raise build_selective_labels_error(spread)


def _count_nights(
    context: Context, rows: Rows, counts: Counts, data: FitData, dates: Calendar | None, estimator: Estimator | None
) -> CountedNights | None:
    """Count the fit's latest dates one by one, so that monitoring can learn how nights vary.

    With too few dates, return None, unless some scores are unusable: then all rows are counted as one night.
    """
    bands = build_empty_baseline(counts)
    sizes = dates.rows_by_day if dates else {}
    days = [day for day in reversed(sizes) if data.last_date and day <= data.last_date]
    days = days[: min(MOST_NIGHTS, bands.most_nights)]
    if len(days) >= LEAST_NIGHTS:
        rows = rows.where(f"day >= {literal(days[-1])}").with_constants(decision=0)
    elif data.left_out.get("unusable_score"):
        # All that there is to learn is whose scores are unusable.
        days = [_ANY_DAY]
        rows = rows.with_constants(day=_ANY_DAY, decision=0)
    else:
        return None
    cohorts = count_cohorts(context.engine, rows, days, bands, counts.grouping, labelled=True, estimator=estimator)
    effects_of_weights = design_effect(sum_clusters(context.engine, rows, counts.grouping, BY_LABEL, recurring=False))
    return CountedNights(cohorts.with_effects(effects_of_weights), sizes)


def _select_first_decisions(context: Context, rows: Rows) -> tuple[Rows, list[float]]:
    """Return each person's first decision with its propensity, and the thresholds at which propensities change.

    The propensity is the probability of being accepted, and so of having an outcome.
    """
    batches = context.store.state.list_kept_batches() if context.config.scores.id else []
    versions = [context.store.load_version(number) for number in {batch.version for batch in batches}]
    rules = [rule for version in versions for rule in version.predictor.rules]
    thresholds = {step.threshold for rule in rules for step in rule.steps}
    records = context.with_overrides(context.read_records(batches), batches) if batches else None
    return with_propensities(context.engine, rows, records), sorted(thresholds)


def _has_recurring_people(context: Context, rows: Rows) -> bool:
    """Return whether any person has several rows. Refuse repeated ids if outcomes are joined by id alone."""
    scores, outcomes = context.config.scores, context.config.require_outcomes()
    joined_by_id_alone = outcomes.has_own_source and not outcomes.date
    repeats = context.engine.count_repeats(rows.sql, "id") if joined_by_id_alone else 0
    if repeats:
        raise Refused(
            "recurring_id",
            f"{rows.name}: {format_count(repeats, 'row repeats', 'rows repeat')} another row's {scores.id}, "
            "so one outcome would count many times.",
            "Set outcomes.date to the column that says which decision an outcome belongs to, or narrow the dates.",
        )
    may_recur = scores.person or (scores.id and not joined_by_id_alone)
    return bool(may_recur and context.engine.count_repeats(rows.sql, "person"))


def _refuse_limits_that_leave_people_out(context: Context, settings: FitSettings, ungrouped: int) -> None:
    """Refuse a limit on the selection rate if `apply` would decide people whom the fit leaves out as ungrouped."""
    limited = settings.max_selection_rate is not None or settings.min_selection_rate
    if limited and ungrouped and context.config.apply.unknown_group == "group_blind":
        raise Refused(
            "bad_config",
            f"{ungrouped:,} rows have no group, and apply.unknown_group would decide such people outside the limit "
            "on the selection rate.",
            "Set groups.missing, so that they are a group of the fit.",
        )


def _require_one_model(dates: Calendar) -> str | None:
    """Return the upstream model that made the scores, or None if none is named. Refuse scores of several."""
    if len(dates.models) > 1:
        raise Refused(
            "mixed_models",
            f"The scores come from {len(dates.models)} upstream models: {list_briefly(map(repr, dates.models))}.",
            "A version serves one model. Choose its dates with --from and --to.",
        )
    if not dates.models:
        return None
    return dates.models[0] or None


def _refuse_nothing_to_fit(rows: Rows, counted: Counted, left_out: dict[str, int]) -> None:
    """Refuse counts that have no rows, or no row with an outcome."""
    if not counted.rows:
        reasons = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in left_out.items())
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


def _count_privately(context: Context, rows: Rows, settings: FitSettings, epsilon: float) -> Counts:
    """Return differentially private counts, in the groups and score bins that the configuration declares.

    Nothing here may depend on the data except through the noisy counts.
    """
    config, scores = context.config, context.config.scores
    edges = [0.0, 1.0] if scores.prediction else settings.score_bins
    if not edges or scores.weight or config.accepted_only:
        raise Refused(
            "bad_config",
            'A private fit needs fit.score_bins, no scores.weight, and observed_for = "everyone".',
            "Declare the bins' edges without looking at the data, and give each person one row.",
        )
    if _has_recurring_people(context, rows):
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
