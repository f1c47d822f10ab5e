"""Counts the decisions that people made in place of the rule's, and adds them to an audit.

Every other figure of an audit of published decisions is on the rule's own, against which its promises are judged.
"""

import numpy as np
import polars as pl

from fairops.core.audit.overrides import OverrideCounts, build_override_tables
from fairops.core.audit.tables import RatioSettings
from fairops.jobs.audit.measure import Measured
from fairops.jobs.audit.subject import Subject
from fairops.jobs.context import Context
from fairops.report.override_findings import add_override_findings
from fairops.report.parts import make_finding
from fairops.results.audit import Audit
from fairops.sqltext import query
from fairops.warehouse.counts.cells import build_label_code, sum_into_array

_NOT_BY_ESTIMATED_GROUP = (
    "People decided some rows in place of the rule. What that did to the groups that are estimated is not measured, "
    "and their figures are on the rule's own decisions. To measure it, audit the issued decisions as scores.decision."
)


def count_overrides(context: Context, subject: Subject, measured: Measured) -> OverrideCounts | None:
    """Return the audited people whom a person decided, in the audit's cells. None if there are none."""
    rows, grouping = subject.rows, measured.cells.grouping
    if "override" not in rows.extras:
        return None
    frame = context.engine.query(
        query(
            "count/overrides",
            rows=rows.sql,
            groups=rows.groups,
            label_code=build_label_code(subject.final),
            people=rows.sum_people(),
            individuals="count(DISTINCT person)" if subject.repeats else "count(*)",
        )
    )
    if frame.is_empty():
        return None
    cells = [grouping.find_index(spelling) for spelling in frame.select(rows.group_columns).iter_rows()]
    frame = frame.with_columns(group=pl.Series(cells, dtype=pl.Int64)).sort(pl.all())
    people, individuals = (
        sum_into_array(frame, column, group=len(grouping.groups), label_code=4, decision_code=3, override=2)
        for column in ("people", "individuals")
    )
    independent = people / np.array([sample.design_effect for sample in measured.samples])[:, None, None, None]
    # A cell's design effect is an average, and one heavy or recurring person may be all of its overrides.
    return OverrideCounts(people, independent if rows.weights_are_counts else np.minimum(independent, individuals))


def add_overrides(
    result: Audit, counts: OverrideCounts, measured: Measured, ratios: RatioSettings, full: Audit | None
) -> None:
    """Add the tables of overrides to an edition, and their findings. `full` is the edition that withholds nothing."""
    withheld = measured.withheld if full else None
    stated = [breakdown for breakdown in measured.breakdowns if breakdown.by]
    result["overrides"] = build_override_tables(
        counts, measured.samples, stated, measured.label_status, ratios, withheld
    )
    if stated:
        add_override_findings(result, full or result)
    if result["estimation"]:
        result["findings"].append(make_finding("unmeasured", _NOT_BY_ESTIMATED_GROUP))
