"""Measuring an audit's subject: its counts, and what they can bear."""

from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from fairops.core.audit.bands import round_edges
from fairops.core.audit.calibration import Scale
from fairops.core.audit.coverage import state_of_labels
from fairops.core.audit.promises import Period, promised_and_realized
from fairops.core.audit.sample import UNKNOWN, Basis, Breakdown, Sample
from fairops.core.counts import Counts, Levels
from fairops.core.groups import Grouping
from fairops.errors import Refused
from fairops.jobs.audit_subject import Subject
from fairops.jobs.context import Context
from fairops.store.version import Version
from fairops.values import Result
from fairops.warehouse.audit_counts import Banding, Cells, count_cells, median_of
from fairops.warehouse.cells import MakeGrouping, summed
from fairops.warehouse.counting import count
from fairops.warehouse.engines.transcript import Transcript


@dataclass(frozen=True)
class Measured:
    cells: Cells
    samples: list[Sample]  # for each of the cells' groups, unknown ones included
    breakdowns: list[Breakdown]  # by each protected column, then by all of them
    basis: Basis
    scale: Scale | None
    median: float | None
    binned: bool


def measure(context: Context, transcript: Transcript, subject: Subject, threshold: float | None) -> Measured:
    config, columns = context.config, context.config.scores.groups
    missing = config.groups.missing or UNKNOWN
    grouping_of = partial(
        Grouping.of, columns=columns, missing=missing, merge=config.groups.merge, unknown=config.no_group_answers
    )
    with transcript.hiding_scores(but=threshold):
        scores, banding, binned = _scores(context, subject, grouping_of) if subject.scored else (None, None, False)
    cells = count_cells(context.engine, subject.rows, subject.final, banding, grouping_of)
    if cells.frame.is_empty():
        raise Refused("no_rows", f"{subject.rows.name} has no rows to audit.", "Check the source, --from and --to.")
    samples = cells.samples(scores)
    tables = [[column] for column in columns] + [columns] * (len(columns) > 1)
    everyone = summed(cells.frame.drop_nulls("band"), "people", band=cells.bands, label_code=4)
    return Measured(
        cells,
        samples,
        [Breakdown.of(by, cells.grouping.groups, samples) for by in tables],
        _basis(context, subject, cells),
        Scale(banding.edges, banding.sign, banding.probabilities, everyone) if banding else None,
        banding.median.score if banding else None,
        binned,
    )


def counts_of(context: Context, breakdown: Breakdown) -> Counts:
    """A table's groups as the counts that a fit or a figure takes."""
    scores = context.config.scores
    grouping = Grouping(columns=breakdown.by, merge={}, groups=breakdown.groups, pooled=[])
    levels = tuple(sample.levels for sample in breakdown.samples)
    return Counts(grouping, levels, scores.higher_is_better, yes_no=bool(scores.prediction))


def promises(subject: Subject, measured: Measured) -> Result:
    """Promised against realized rates, for each version and for each of its months."""
    by_version, by_month = [], []
    for version in subject.versions:
        frame = _in_groups_of(version, measured.cells)
        by_version.append(_period(frame, version, measured.basis))
        for (month,), part in sorted(frame.partition_by("period", as_dict=True).items()):
            by_month.append({"month": f"{month:%Y-%m}"} | _period(part, version, measured.basis))
    return {"by_version": by_version, "by_month": by_month}


def _scores(
    context: Context, subject: Subject, grouping_of: MakeGrouping
) -> tuple[Counts | None, Banding | None, bool]:
    counted = count(context.engine, subject.rows, grouping_of)
    if not counted.rows:
        return None, None, False
    counts = counted.counts.oriented(context.config.scores.higher_is_better)
    everyone = Levels.combined(counts.levels)
    ends = counts.sign * everyone.best[0], counts.sign * everyone.worst[-1]
    probabilities = not context.config.scores.prediction and all(0 <= end <= 1 for end in ends)
    median = median_of(context.engine, subject.rows, everyone, counts.sign)
    return counts, Banding(counts.sign, round_edges(everyone), median, probabilities), counted.binned


def _basis(context: Context, subject: Subject, cells: Cells) -> Basis:
    labels = state_of_labels(*cells.by_stratum(), context.config.seen_only)
    # A cut-off or a shadow accepts some people who were declined in fact, and whose outcome nobody saw.
    basis = Basis(labels, accepted_are_seen=labels == "accepted_only" and subject.kind in ("published", "column"))
    if subject.persons is None:
        return basis
    rows = int(cells.frame["row_count"].sum())
    return replace(basis, repeats=rows / (rows - context.engine.repeats(subject.persons.sql, "person")))


def _in_groups_of(version: Version, cells: Cells) -> pl.DataFrame:
    known = [{column: value for column, value in g.items() if value != UNKNOWN} for g in cells.grouping.groups]
    places = {index: version.predictor.grouping.find(group) for index, group in enumerate(known)}
    frame = cells.frame.filter(version=version.version)
    return frame.with_columns(pl.col("group").replace_strict(places, return_dtype=pl.Int64))


def _period(frame: pl.DataFrame, version: Version, basis: Basis) -> Result:
    groups, placed = version.predictor.grouping.groups, frame.drop_nulls("group")
    period = Period(
        summed(placed, "people", group=len(groups), label_code=4, decision_code=3),
        summed(placed, "expected", group=len(groups)),
        summed(placed, "by_chance", group=len(groups)),
    )
    return {
        "version": version.version,
        "criterion": version.settings.criterion,
        "first_date": str(frame["first_day"].min()),
        "last_date": str(frame["last_day"].max()),
    } | promised_and_realized(period, groups, version.evidence, basis)
