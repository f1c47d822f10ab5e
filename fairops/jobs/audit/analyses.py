"""An audit's further analyses: counted once, and then added to each edition."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from fairops.core.audit.parts import PartTableBuilder, Visible
from fairops.core.audit.tables import RatioSettings, remove_decisions
from fairops.core.counts import Floats
from fairops.jobs.audit.like_with_like import TableComparer, has_only_large_cells
from fairops.jobs.audit.measure import Measured
from fairops.jobs.audit.months import MonthCounts, count_months
from fairops.jobs.audit.regressions import Regressions, sum_for_regressions
from fairops.jobs.audit.splits import MOST_MONTHLY_ROWS, Name, Split, Splits, count_splits
from fairops.jobs.audit.subject import AuditRequest, Subject
from fairops.jobs.context import Context
from fairops.limits import LEAST_CELL
from fairops.results.audit import Audit, AuditTable
from fairops.warehouse.counts.for_analyses import AnalysisCounter
from fairops.wording import format_count, list_briefly


@dataclass(frozen=True)
class Analyses:
    """The counts behind an audit's further analyses. `visible` is None for the edition that withholds nothing."""

    full: Measured
    splits: Splits
    regressions: Regressions
    months: list[MonthCounts]  # for each of `splits.months`; empty if there is nothing to compare, or far too much
    visible: Visible | None = None

    @property
    def withholds(self) -> bool:
        """Whether this edition hides, rounds or leaves out anything that the full one has."""
        return self.splits.withholds or not (self.shows_regression_cells and self.shows_monthly_cells)

    @property
    def shows_regression_cells(self) -> bool:
        """Whether this edition may list the cells behind its adjusted figures and its amounts."""
        counted = self.regressions.counted
        if self.visible is None or not counted:
            return True
        return self.visible.is_everything and all(has_only_large_cells(each.cells) for each in counted)

    @cached_property
    def shows_monthly_cells(self) -> bool:
        """Whether this edition may list the cells behind each month's comparisons."""
        if self.visible is None or not self.months:
            return True
        return not self.splits.withholds and all(month.has_only_large_cells(self.visible) for month in self.months)

    def withhold(self, shown: Measured) -> "Analyses":
        """Return the analyses for the edition that may be handed on, whose own tables are made from `shown`."""
        return replace(self, splits=self.splits.withhold(shown), visible=Visible.from_withheld(shown.withheld))

    def add_to(self, audit: Audit, ratios: RatioSettings) -> None:
        """Add the tables of each split, the further fields of each row, and notes on how they were made."""
        self._add_splits(audit, ratios)
        segments = self.splits.segments
        audit["controls"] = self.regressions.controls
        fixed_people = 0.0
        for table, breakdown in zip(audit["tables"], self.full.breakdowns, strict=True):
            comparer = TableComparer(table, breakdown, self._sizes, self.visible)
            if segments:
                comparer.add_stratified(segments.counts, is_exact=segments.visible is None)
            fixed_people = max(
                fixed_people, self._add_regressions(comparer, self.regressions, self.shows_regression_cells)
            )
        self._add_monthly_comparisons(audit)
        audit["notes"] += [
            *(self._describe_controls(fixed_people) if audit["tables"][0]["by"] else []),
            *self._describe_skipped_stages(),
            *self._describe_missing_months(),
        ]
        if self.withholds:
            audit["notes"].append(
                "By segment, stage, cut-off, month or amount, a combination of groups is left out if any part of it "
                f"has under {LEAST_CELL} people, and figures that rest on such parts have three digits. "
                "The store's restricted/audits has the full edition."
            )

    @property
    def _sizes(self) -> Floats:
        return np.array([sample.people for sample in self.full.samples])

    def _add_regressions(
        self, comparer: TableComparer, regressions: Regressions, is_exact: bool, series: Sequence[Regressions] = ()
    ) -> float:
        """Add a table's adjusted comparisons and amounts, and return how many people's decisions are certain."""
        fixed_people = 0.0
        if regressions.decisions and regressions.terms:
            fixed_people = comparer.add_adjusted(regressions.decisions.cells, regressions.terms, is_exact)
        if regressions.amounts:
            comparer.add_amounts(regressions, self.full.label_status.labels == "usable", is_exact, series)
        return fixed_people

    def _add_monthly_comparisons(self, audit: Audit) -> None:
        if not (self.months and self.splits.months):
            return
        visible = self.splits.months.visible or self.visible
        counts = dict(zip(self.splits.months.names, self.months, strict=True))
        series = [each.regressions for each in self.months]
        for month in audit["months"]:
            own = counts[month["month"]]
            for table, whole in zip(month["tables"], self.full.breakdowns, strict=True):
                # A month's table has only the groups that have people in it.
                groups = [row["group"] for row in table["rows"]]
                members = [whole.members[whole.groups.index(group)] for group in groups]
                breakdown = replace(whole, groups=groups, members=members)
                comparer = TableComparer(table, breakdown, self._sizes, visible, tables=len(self.months))
                if own.segments:
                    comparer.add_stratified(own.segments.counts, self.shows_monthly_cells)
                if groups:
                    self._add_regressions(comparer, own.regressions, self.shows_monthly_cells, series)

    def _describe_missing_months(self) -> list[str]:
        """Return a note if the audit has several months, and too many figures to give for each."""
        remedy = "For those of one month, audit it alone with --from and --to."
        if self.splits.months is None and self.full.cells.frame["period"].n_unique() > 1:
            return [f"There are no tables by month, since they would have over {MOST_MONTHLY_ROWS:,} rows. {remedy}"]
        if self.splits.months and not self.months and (self.splits.segments or self.regressions.counted):
            return [f"There are too many segments or combinations of controls to compare within each month. {remedy}"]
        return []

    def _add_splits(self, audit: Audit, ratios: RatioSettings) -> None:
        everything = Visible.from_withheld(self.full.withheld)
        # The scores of a part could single someone out, so the edition that withholds anything has none.
        scale = self.full.scale if self.visible is None else None

        def build(split: Split[Name] | None, are_many_tests: bool = False) -> list[tuple[Name, list[AuditTable]]]:
            if split is None or (split.visible and not split.visible.decisions.any()):
                return []
            settings = replace(ratios, tables=len(split.names)) if are_many_tests else ratios
            references = [table["reference"] for table in audit["tables"]]
            builder = PartTableBuilder(self.full.breakdowns, self._sizes, self.full.label_status, settings, references)
            named = zip(split.names, builder.build(split.counts, split.visible or everything, scale), strict=True)
            return [(name, tables) for name, tables in named if split.visible is None or any(t["rows"] for t in tables)]

        audit["segments"] = [
            {"segment": name, "tables": tables} for name, tables in build(self.splits.segments, are_many_tests=True)
        ]
        audit["stages"] = [
            {"stage": name, "tables": tables} for stage in self.splits.stages for name, tables in build(stage)
        ]
        audit["thresholds"] = [{"threshold": name, "tables": tables} for name, tables in build(self.splits.thresholds)]
        funnel = [
            (stage.names[0], dict(build(months, are_many_tests=True)))
            for stage, months in zip(self.splits.stages, self.splits.stages_by_month, strict=False)
        ]
        audit["months"] = [
            {
                "month": month,
                "tables": tables,
                "stages": [{"stage": stage, "tables": months[month]} for stage, months in funnel if month in months],
            }
            for month, tables in build(self.splits.months, are_many_tests=True)
        ]
        if audit["subject"]["kind"] == "amounts":
            for month in audit["months"]:
                for table in month["tables"]:
                    remove_decisions(table)

    def _describe_controls(self, fixed_people: float) -> list[str]:
        """Return notes on how each control entered the regressions."""
        controls, notes = self.regressions.controls, []
        if categorical := [
            f"{each['name']} ({each['categories']})" for each in controls if each["kind"] == "categories"
        ]:
            notes.append(
                f"These controls have an effect for each of their categories: {list_briefly(categorical, 20)}."
            )
        if numeric := [each["name"] for each in controls if each["kind"] == "number"]:
            notes.append(
                f"These controls enter as straight lines, with an effect of their own for a missing value: "
                f"{list_briefly(numeric, 20)}. If one is a code, list it in audit.categories."
            )
        if extreme := [name for name, each in zip(numeric, self.regressions.numbers, strict=True) if each.has_extremes]:
            notes.append(
                f"These controls have values very far from the rest: {list_briefly(extreme, 20)}. A few such values "
                "can decide a straight line. If they are codes such as 999999, list them in scores.missing_values."
            )
        if bands := self.regressions.bands:
            notes.append(
                f"People were counted in bands of the numeric controls' joint effect, {bands.width:g} wide in "
                "log-odds, each with the means and covariances of those controls. "
                "That agrees with a regression on single rows."
            )
        if fixed_people:
            people = format_count(round(fixed_people), "person", "people") if self.visible is None else "some people"
            notes.append(
                f"For {people}, the controls and the group leave no doubt of the decision. Such people say nothing "
                "about a difference between groups, so the adjusted odds ratios rest on the others."
            )
        return notes

    def _describe_skipped_stages(self) -> list[str]:
        """Return a note on each stage that people passed without passing the one before."""
        names, notes = [stage.names[0] for stage in self.splits.stages], []
        for (before, stage), people in zip(pairwise(names), self.splits.skipped, strict=True):
            if people:
                who = format_count(round(people), "person", "people") if self.visible is None else "Some people"
                verb = "is" if who == "1 person" else "are"
                notes.append(f"{who} passed {stage} without passing {before}, and {verb} not in the tables of {stage}.")
        return notes


def count_analyses(context: Context, request: AuditRequest, subject: Subject, measured: Measured) -> Analyses:
    """Run the statements of every analysis that the request asks for."""
    counter = AnalysisCounter(context.engine, subject.rows, subject.final, measured.cells.grouping, subject.repeats > 0)
    splits = count_splits(counter, subject, measured, request.thresholds, context.config.scores)
    regressions = sum_for_regressions(counter, subject)
    return Analyses(measured, splits, regressions, count_months(counter, subject, splits, regressions))
