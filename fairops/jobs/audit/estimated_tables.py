"""Adds the tables of estimated groups to an edition of an audit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairops.core.audit.disclosure import is_large
from fairops.core.audit.parts import Visible
from fairops.core.audit.sample import HELD, Sample
from fairops.core.audit.tables import RatioSettings, remove_decisions
from fairops.core.counts import FAVORABLE, UNFAVORABLE, UNLABELLED, Mask
from fairops.core.estimation.comparisons import compare_amounts, compare_within_segments, measure_mean
from fairops.core.estimation.counts import EstimatedCounts
from fairops.core.estimation.disclosure import (
    Hidden,
    blend_in_unknown,
    count_unknown,
    hide_small_groups,
    list_sizes,
    with_unknown,
)
from fairops.core.estimation.groups import Row, TableGroups
from fairops.core.estimation.ranking import measure_auc_by_band
from fairops.core.estimation.tables import TableBuilder, TableCounts
from fairops.jobs.audit.analyses import Analyses
from fairops.jobs.audit.estimated_counts import EstimatedAudit, Parts, SummedAmount
from fairops.jobs.audit.estimated_groups import list_table_groups
from fairops.jobs.audit.like_with_like import can_be_solved_for, round_figures
from fairops.jobs.audit.splits import Name, Split
from fairops.limits import LEAST_CELL
from fairops.results.audit import AmountFigures, Audit, AuditTable, Outcome

_OUTCOMES: dict[Outcome, int] = {"favorable": FAVORABLE, "unfavorable": UNFAVORABLE}
_SLIGHT_UNKNOWN = 0.02  # of everyone
_SLIGHT_SHARE = 0.05  # of everyone, who may be missing from a table without making it misleading


@dataclass(frozen=True)
class EstimatedTables:
    """The estimated tables of one edition. It withholds small figures if its `analyses` do."""

    counted: EstimatedAudit
    analyses: Analyses
    columns: Sequence[str]  # all the protected ones

    @cached_property
    def withholds(self) -> bool:
        """Whether this edition hides anything that the full one has."""
        if self._blends_in_unknown:
            return True
        for groups in self._groups:
            hidden = [self._hide(groups, self.counted.decisions, self.analyses.visible).outcomes]
            hidden += [self._hide(groups, counts, visible).outcomes for counts, visible in self._list_series()]
            for amount in self.counted.amounts.values():
                hidden += self._hide_amount(groups, amount)
            if np.any(hidden):
                return True
        return False

    def add_to(self, audit: Audit, ratios: RatioSettings) -> None:
        """Add the tables to the audit and to each of its parts, and take out the one that only counts everyone."""
        counted, splits = self.counted, self.analyses.splits
        audit["estimation"] = counted.learned.describe()
        for groups in self._groups:
            audit["tables"].append(
                self._build_whole(groups, ratios, has_decisions=audit["subject"]["kind"] != "amounts")
            )
        if audit["subject"]["kind"] != "amounts":
            segments = self._build_parts(counted.segments, splits.segments, audit, ratios, are_many_tests=True)
            by_values = {tuple(name.values()): tables for name, tables in segments}
            for segment in audit["segments"]:
                segment["tables"] += by_values.get(tuple(segment["segment"].values()), [])
            months = dict(self._build_parts(counted.months, splits.months, audit, ratios, are_many_tests=True))
            for month in audit["months"]:
                month["tables"] += months[month["month"]]
            thresholds = dict(self._build_parts(counted.thresholds, splits.thresholds, audit, ratios))
            for threshold in audit["thresholds"]:
                threshold["tables"] += thresholds[threshold["threshold"]]
            stages = dict(
                self._build_parts(counted.stages, splits.stages[-1] if splits.stages else None, audit, ratios)
            )
            for stage in audit["stages"]:
                stage["tables"] += stages[stage["stage"]]
        self._put_in_order(audit)
        audit["notes"] = [*counted.learned.compose_notes(), *self._describe_gaps(audit), *audit["notes"]]

    @cached_property
    def _groups(self) -> list[TableGroups]:
        return list_table_groups(self.counted.learned.estimator, self.analyses.full, self.columns)

    @cached_property
    def _everyone(self) -> Sample:
        return Sample.total(self.analyses.full.samples)

    @cached_property
    def _blends_in_unknown(self) -> bool:
        """Whether this edition counts the people without probabilities in the largest group.

        Everyone's total less the groups' would give their decisions away where they are very few. If they are a slight
        share, that costs less than withholding a whole group to hide them.
        """
        whole, effect = self.counted.decisions, self._everyone.design_effect
        unknown = count_unknown(whole).sum()
        if self.analyses.visible is None or not 0 < unknown <= _SLIGHT_UNKNOWN * whole.everyone.sum():
            return False
        series = [whole, *(counts for counts, _ in self._list_series())]
        sizes = [list_sizes(count_unknown(counts)[..., None] / effect)[1] for counts in series]
        sizes += [count_unknown(each.counts).sum(axis=2) / effect for each in self.counted.amounts.values()]
        return not all(is_large(each.ravel()) for each in sizes)

    def _list_series(self) -> Iterator[tuple[EstimatedCounts, Visible | None]]:
        """Yield the counts of each way in which the audit is split, with the cells that its stated tables show."""
        counted, splits = self.counted, self.analyses.splits
        last_stage = splits.stages[-1] if splits.stages else None
        pairs = [
            (counted.segments, splits.segments),
            (counted.months, splits.months),
            (counted.thresholds, splits.thresholds),
            (counted.stages, last_stage),
        ]
        for parts, split in pairs:
            if isinstance(parts, Parts) and isinstance(split, Split):
                yield parts.counts, split.visible or self.analyses.visible

    def _select(self, groups: TableGroups, counts: EstimatedCounts, visible: Visible | None) -> EstimatedCounts:
        """Return a table's counts, without the cells that the tables of stated groups do not show."""
        if visible is None:
            return groups.add_up(counts)
        selected = replace(groups, cells=groups.cells * visible.decisions).add_up(counts)
        return blend_in_unknown(selected, self._everyone.design_effect) if self._blends_in_unknown else selected

    def _hide(self, groups: TableGroups, counts: EstimatedCounts, visible: Visible | None) -> Hidden:
        """Return what to withhold of a table, from its counts by cell, any parts, label and decision."""
        if visible is None:
            return Hidden.nothing(groups)
        sizes = np.array([sample.people for sample in self.analyses.full.samples])
        if sizes[~visible.decisions].sum() > _SLIGHT_SHARE * sizes.sum():
            return Hidden.everything(groups)
        people = with_unknown(self._select(groups, counts, visible)) / self._everyone.design_effect
        if self.counted.thresholds and counts is self.counted.thresholds.counts:
            # Two cut-offs differ by the people between them.
            people = np.concatenate([people, np.abs(np.diff(people, axis=1)).round(9) / 2], axis=1)
        hidden = Hidden.choose(groups, people)
        if counts is not self.counted.decisions:
            hidden = hidden.add(self._hide(groups, self.counted.decisions, self.analyses.visible))
        if (visible.decisions & ~visible.outcomes).any():
            return replace(hidden, outcomes=Hidden.everything(groups).outcomes)
        return hidden

    def _hide_amount(self, groups: TableGroups, amount: SummedAmount) -> tuple[Mask, Mask]:
        """Return which groups' amounts are withheld, and which groups' amounts by outcome."""
        hidden = self._hide(groups, self.counted.decisions, self.analyses.visible)
        if self.analyses.visible is None:
            return hidden.decisions, hidden.outcomes
        by_label = with_unknown(self._select(groups, amount.counts, self.analyses.visible)).sum(axis=2).round(6)
        by_label /= self._everyone.design_effect
        in_all = hide_small_groups(groups, by_label.sum(axis=1), hidden.decisions)
        return in_all, hide_small_groups(groups, by_label, in_all | hidden.outcomes)

    def _build_whole(self, groups: TableGroups, ratios: RatioSettings, has_decisions: bool) -> AuditTable:
        counted, visible, measured = self.counted, self.analyses.visible, self.analyses.full
        builder = TableBuilder(groups, measured.label_status, ratios, self._hide(groups, counted.decisions, visible))
        counts = TableCounts(
            self._select(groups, counted.decisions, visible),
            self._select(groups, counted.bands, visible) if counted.bands else None,
            measure_auc_by_band(self._everyone.levels, measured.scale.edges) if measured.scale else None,
            self._select(groups, counted.median, visible) if counted.median else None,
            {name: self._select(groups, each, visible) for name, each in counted.scenarios.items()},
        )
        table = builder.build(counts, measured.scale)
        rows = builder.list_rows(counts.decisions)
        if not has_decisions:
            _take_largest_as_reference(table)
        reference = next((row for row in rows if row.group == table["reference"]), None)
        tests = builder.count_tests(len(rows), table["reference_named"])
        if not has_decisions:
            remove_decisions(table)
        if counted.segments:
            self._add_stratified(groups, table, rows, reference, tests)
        for figures in table["rows"]:
            if self.analyses.regressions.controls:
                figures["not_measured"]["adjusted"] = "no_method"
            if counted.amounts:
                figures["amounts"] = {}
        for name, amount in counted.amounts.items():
            self._add_amount(groups, table, rows, reference, tests, name, amount)
        return table

    def _add_stratified(
        self, groups: TableGroups, table: AuditTable, rows: list[Row], reference: Row | None, tests: int
    ) -> None:
        segments, split = self.counted.segments, self.analyses.splits.segments
        assert segments and split
        # Tiny segments cannot be corrected one by one, and the whole audit's correction is right for their sum.
        by_segment = self._select(groups, segments.pooled or segments.counts, self.analyses.visible)
        counts = by_segment.apply(lambda array: array[:, :, :, :HELD].sum(axis=2))
        is_exact = not self._hide(groups, segments.counts, split.visible or self.analyses.visible).decisions.any()
        is_exact = is_exact and split.visible is None

        def is_revealing(row: Row) -> bool:
            people = counts.weighted[row.stated, ..., row.estimated]
            return not is_exact and can_be_solved_for(people, people * self._everyone.design_effect)

        for row, figures in zip(rows, table["rows"], strict=True):
            figures["stratified"] = None
            if reference is None or row is reference or figures["impact_ratio"] is None:
                continue
            if is_revealing(row) or is_revealing(reference):
                figures["not_measured"]["stratified"] = "withheld"
                continue
            stratified = compare_within_segments(counts, row, reference, tests)
            figures["stratified"] = stratified if is_exact else round_figures(stratified)
            if stratified["impact_ratio"] is None:
                figures["not_measured"]["stratified"] = "too_weak"

    def _add_amount(
        self,
        groups: TableGroups,
        table: AuditTable,
        rows: list[Row],
        reference: Row | None,
        tests: int,
        name: str,
        amount: SummedAmount,
    ) -> None:
        by_label = self._select(groups, amount.counts, self.analyses.visible)
        hidden, hidden_by_outcome = self._hide_amount(groups, amount)

        def compare(labels: Sequence[int], is_hidden: Mask, measure: str) -> list[AmountFigures]:
            counts = by_label.apply(lambda array: array[:, labels].sum(axis=1))
            means = ["withheld" if is_hidden[row.estimated] else measure_mean(counts, row, amount.span) for row in rows]
            theirs = (reference, means[rows.index(reference)]) if reference else None
            found = []
            for row, figures, mean in zip(rows, table["rows"], means, strict=True):
                if isinstance(mean, str):
                    figures["not_measured"][measure] = mean
                found.append(
                    compare_amounts(counts, row, mean, None if row is reference else theirs, amount.unit, tests)
                )
            return found

        overall = compare([UNFAVORABLE, FAVORABLE, UNLABELLED], hidden, f"amounts.{name}")
        for figures, own in zip(table["rows"], overall, strict=True):
            figures["amounts"][name] = {**own, "by_outcome": {}}
        if self.analyses.full.label_status.labels == "usable":
            for outcome, label in _OUTCOMES.items():
                of_outcome = compare([label], hidden_by_outcome, f"amounts.{name}.{outcome}")
                for figures, own in zip(table["rows"], of_outcome, strict=True):
                    figures["amounts"][name]["by_outcome"][outcome] = own

    def _build_parts(
        self,
        parts: Parts[Name] | None,
        split: Split[Name] | None,
        audit: Audit,
        ratios: RatioSettings,
        are_many_tests: bool = False,
    ) -> list[tuple[Name, list[AuditTable]]]:
        """Return the tables of each part. `split` has the same parts by the stated groups."""
        if parts is None or split is None:
            return []
        visible = split.visible or self.analyses.visible
        settings = replace(ratios, tables=len(parts.names)) if are_many_tests else ratios
        references = {tuple(table["by"]): table["reference"] for table in audit["tables"]}
        tables: list[list[AuditTable]] = [[] for _ in parts.names]
        for groups in self._groups:
            hidden = self._hide(groups, parts.counts, visible)
            withheld = any(
                row.group == references[tuple(groups.by)] for row in groups.rows if hidden.decisions[row.estimated]
            )
            own_settings = replace(settings, reference_is_withheld=withheld)
            by_part = self._select(groups, parts.counts, visible).apply(lambda array: array.swapaxes(0, 1))
            for part, own in enumerate(tables):
                of_part = groups.under(parts.corrections[part]) if parts.corrections else groups
                builder = TableBuilder(of_part, self.analyses.full.label_status, own_settings, hidden)
                own.append(builder.build(TableCounts(by_part.take(part))))
        return list(zip(parts.names, tables, strict=True))

    def _put_in_order(self, audit: Audit) -> None:
        """Sort each list of tables as the protected columns are, and drop those by no column."""
        stages = [*audit["stages"], *(stage for month in audit["months"] for stage in month["stages"])]
        parts = (*audit["segments"], *audit["thresholds"], *audit["months"], *stages)
        for tables in (audit["tables"], *(part["tables"] for part in parts)):
            kept = [table for table in tables if table["by"]]
            tables[:] = sorted(kept, key=lambda table: (len(table["by"]), self.columns.index(table["by"][0])))
        for month in audit["months"]:
            month["stages"] = [stage for stage in month["stages"] if stage["tables"]]
        audit["months"] = [month for month in audit["months"] if month["tables"]]

    def _describe_gaps(self, audit: Audit) -> Iterator[str]:
        """Yield notes on what is not measured for estimated groups."""
        missing = ["calibration", "Kolmogorov distances", "Local Law 144's tables, which must not infer a category"]
        if audit["controls"]:
            missing.append("figures adjusted for controls")
        if audit["subject"]["versions"]:
            missing.append("a version's promises, which `fairops monitor` follows")
        if audit["months"] and (audit["by"] or audit["stages"] or self.counted.amounts):
            missing.append("segments, stages and amounts within a month")
        yield f"For estimated groups these cannot be measured: {'; '.join(missing)}."
        if self._blends_in_unknown:
            yield (
                "So that no subtraction gives away the few people who have no probabilities, this edition counts them "
                "in the largest estimated group."
            )
        if self.withholds:
            yield (
                f"An estimated group that may have under {LEAST_CELL} people in a part of a table is withheld from "
                "this edition, and so are the next smallest. The store's restricted/audits has the full edition."
            )


def _take_largest_as_reference(table: AuditTable) -> None:
    """Make the largest group the reference of a table with no decisions, unless one was named."""
    if not table["reference_named"] and table["rows"]:
        table["reference"] = max(table["rows"], key=lambda row: row["count"])["group"]
