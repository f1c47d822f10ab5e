"""Counts an audit's subject, and works out what the counts allow to be measured."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairops.core.audit.bands import choose_round_edges
from fairops.core.audit.calibration import ScoreScale
from fairops.core.audit.coverage import classify_labels
from fairops.core.audit.promises import PeriodCounts, compare_with_promises
from fairops.core.audit.sample import UNKNOWN, Breakdown, LabelStatus, Sample
from fairops.core.counts import Counts, Levels
from fairops.core.groups import Grouping, fold
from fairops.errors import Refused
from fairops.jobs.audit.subject import Subject
from fairops.jobs.context import Context
from fairops.results.audit import FigureKind, PromiseMonth, PromisePeriod, Promises
from fairops.results.common import Group
from fairops.store.version import Version
from fairops.warehouse.counts.cells import MakeGrouping, sum_into_array
from fairops.warehouse.counts.clusters import BY_LABEL_AND_DECISION, sum_clusters
from fairops.warehouse.counts.for_audits import AuditCounts, Banding, count_audit_cells, find_median
from fairops.warehouse.counts.for_fits import build_cell_grouping_maker, count_scores
from fairops.warehouse.engines.transcript import Transcript


@dataclass(frozen=True)
class Measured:
    """An audit's counts, by cell and by table. A cell is one combination of protected values."""

    cells: AuditCounts
    samples: list[Sample]  # for each of the cells' groups, unknown ones included
    breakdowns: list[Breakdown]  # by each protected column, then by all of them
    stated_breakdowns: list[Breakdown]  # the same, with missing values left out whatever groups.missing says
    not_stated: Group  # what groups.missing is called in each column
    label_status: LabelStatus
    banding: Banding | None
    scale: ScoreScale | None  # the score bands; None if nothing is measured on the score
    median: float | None  # of everyone's scores
    binned: bool  # whether scores were counted in fine bins, rather than one by one
    withheld: Sequence[Sequence[FigureKind]]  # for each cell, the kinds of figure that are not to be shown
    split_by_version: Sequence[int]  # the cells that may be shown so finely
    split_by_month: Sequence[int]
    left_out: float = 0.0  # people of very small cells, who are in no figure


def measure(
    context: Context,
    transcript: Transcript,
    subject: Subject,
    threshold: float | None,
    grouping: Grouping | None = None,
) -> Measured:
    """Count the subject's rows by cell, and add the cells up into the audit's tables.

    `grouping` keeps the cells of an earlier measurement, also those that now have nobody.
    """
    config, columns = context.config, context.config.scores.groups
    make_grouping = build_cell_grouping_maker(config)
    with transcript.hide_scores(but=threshold):
        scores, banding, binned = (
            _measure_scores(context, subject, make_grouping) if subject.scored else (None, None, False)
        )
    cells = count_audit_cells(
        context.engine, subject.rows, subject.final, banding, (lambda _: grouping) if grouping else make_grouping
    )
    if cells.frame.is_empty():
        raise Refused("no_rows", f"{subject.rows.name} has no rows to audit.", "Check the source, --from and --to.")
    (sums,) = sum_clusters(context.engine, subject.rows, cells.grouping, BY_LABEL_AND_DECISION, subject.repeats > 0)
    samples = cells.build_samples(scores, sums)
    stated = cells.grouping.groups
    # An estimated column is unknown in every cell. If there is no other, one table by no column counts everyone.
    stated_columns = [column for column in columns if column not in config.groups.probabilities]
    tables = [[column] for column in stated_columns]
    if len(stated_columns) != 1:
        tables.append(stated_columns)
    stated_breakdowns = [Breakdown.of(by, stated, samples) for by in tables]
    not_stated = _find_names_for_missing(context, stated)
    named = [_fill_unknowns(group, not_stated) for group in stated]
    everyone = sum_into_array(cells.frame.drop_nulls("band"), "people", band=cells.bands, label_code=4)
    return Measured(
        cells,
        samples,
        stated_breakdowns if named == stated else [Breakdown.of(by, named, samples) for by in tables],
        stated_breakdowns,
        not_stated,
        _find_label_status(context, subject, cells, max(sample.design_effect for sample in samples)),
        banding,
        ScoreScale(banding.edges, banding.sign, banding.probabilities, everyone) if banding else None,
        banding.median.score if banding else None,
        binned,
        withheld=[() for _ in samples],
        split_by_version=range(len(samples)),
        split_by_month=range(len(samples)),
    )


def convert_to_counts(context: Context, breakdown: Breakdown) -> Counts:
    """Return a table's groups as the counts that a fit or a figure takes."""
    scores = context.config.scores
    grouping = Grouping(columns=breakdown.by, merge={}, groups=breakdown.groups, pooled=[])
    levels = tuple(sample.levels for sample in breakdown.samples)
    effects = tuple(sample.design_effect for sample in breakdown.samples)
    return Counts(grouping, levels, scores.higher_is_better, bool(scores.prediction), effects)


def measure_promises(subject: Subject, measured: Measured) -> Promises:
    """Return promised against realized rates, for each version and for each of its months."""
    by_version: list[PromisePeriod] = []
    by_month: list[PromiseMonth] = []
    for version in subject.versions:
        frame = _regroup_for_version(version, measured, measured.split_by_version)
        by_version.append(_compare_period(frame, version, measured.label_status))
        monthly = _regroup_for_version(version, measured, measured.split_by_month)
        for (month,), part in sorted(monthly.partition_by("period", as_dict=True).items()):
            by_month.append({"month": f"{month:%Y-%m}", **_compare_period(part, version, measured.label_status)})
    return {"by_version": by_version, "by_month": by_month}


def _find_names_for_missing(context: Context, groups: Sequence[Group]) -> Group:
    """Return what a missing value is called in each protected column. It is empty unless groups.missing is set.

    groups.missing may be merged into another value, or be one that people also stated, whose spelling is then used.
    """
    config = context.config
    missing = config.groups.missing
    if not missing:
        return {}
    names = {}
    for column in config.scores.groups:
        if column in config.groups.probabilities:
            continue
        merges = config.groups.merge.get(column, {})
        merged_into = (name for name, values in merges.items() if fold(missing) in map(fold, values))
        name = next(merged_into, str(missing))
        names[column] = next((group[column] for group in groups if fold(group[column]) == fold(name)), name)
    return names


def _fill_unknowns(group: Group, names: Group) -> Group:
    """Return a group with each unknown value replaced by its column's entry in `names`, if there is one."""
    return {column: names.get(column, value) if value == UNKNOWN else value for column, value in group.items()}


def _measure_scores(
    context: Context, subject: Subject, make_grouping: MakeGrouping
) -> tuple[Counts | None, Banding | None, bool]:
    """Return the counts by score, the bands chosen from them, and whether the scores had to be binned.

    The first two are None if no row can be counted.
    """
    counted = count_scores(context.engine, subject.rows, make_grouping)
    if not counted.rows:
        return None, None, False
    counts = counted.counts.with_direction(context.config.scores.higher_is_better)
    everyone = Levels.combine(counts.levels)
    ends = counts.sign * everyone.best[0], counts.sign * everyone.worst[-1]
    are_probabilities = not context.config.scores.prediction and all(0 <= end <= 1 for end in ends)
    median = find_median(context.engine, subject.rows, everyone, counts.sign)
    return counts, Banding(counts.sign, choose_round_edges(everyone), median, are_probabilities), counted.binned


def _find_label_status(context: Context, subject: Subject, cells: AuditCounts, effect: float) -> LabelStatus:
    """Return whether the outcomes are usable, judging by who has one. `effect` is the largest design effect."""
    people, labelled = cells.sum_by_stratum()
    labels = classify_labels(people / effect, labelled / effect, context.config.accepted_only)
    # A cut-off or a shadow accepts some people who were declined in fact, and whose outcome nobody saw.
    return LabelStatus(labels, accepted_are_seen=labels == "accepted_only" and subject.kind in ("published", "column"))


def _regroup_for_version(version: Version, measured: Measured, shown: Sequence[int]) -> pl.DataFrame:
    """Return the counts of the rows that a version decided, with `group` as an index into the version's own groups.

    `group` is null for a cell in none of them, and for every cell of a group that has a cell which is not shown.
    """
    frame = measured.cells.frame.filter(version=version.version)
    group_of_cell = {}
    for cell, values in enumerate(measured.cells.grouping.groups):
        known = {column: value for column, value in values.items() if value != UNKNOWN}
        group_of_cell[cell] = version.predictor.grouping.find(known)
    incomplete = {group_of_cell[cell] for cell in set(frame["group"]).difference(shown)}
    group_of_cell = {cell: None if group in incomplete else group for cell, group in group_of_cell.items()}
    effects = {cell: sample.design_effect for cell, sample in enumerate(measured.samples)}
    return frame.with_columns(
        group=pl.col("group").replace_strict(group_of_cell, return_dtype=pl.Int64),
        design_effect=pl.col("group").replace_strict(effects, return_dtype=pl.Float64),
    )


def _compare_period(frame: pl.DataFrame, version: Version, label_status: LabelStatus) -> PromisePeriod:
    """Return promised against realized rates for one period, from counts in the version's own groups."""
    groups = version.predictor.grouping.groups
    placed = frame.drop_nulls("group")
    effects = dict(placed.group_by("group").agg(pl.col("design_effect").max()).rows())
    period = PeriodCounts(
        sum_into_array(placed, "people", group=len(groups), label_code=4, decision_code=3),
        sum_into_array(placed, "expected", group=len(groups)),
        sum_into_array(placed, "by_chance", group=len(groups)),
        np.array([effects.get(group, 1.0) for group in range(len(groups))]),
    )
    return {
        "version": version.version,
        "criterion": version.settings.criterion,
        "first_date": str(frame["first_day"].min()),
        "last_date": str(frame["last_day"].max()),
        **compare_with_promises(period, groups, version.evidence, label_status),
    }
