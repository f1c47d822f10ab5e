"""Counts an audit's segments, controls and amounts once more, for each of its months."""

from dataclasses import dataclass

from fairops.core.audit.parts import Visible
from fairops.jobs.audit.like_with_like import has_only_large_cells
from fairops.jobs.audit.regressions import Regressions, sum_by_month
from fairops.jobs.audit.splits import Split, Splits, build_segment_split
from fairops.jobs.audit.subject import Subject
from fairops.results.common import Spelled
from fairops.warehouse.counts.for_analyses import AnalysisCounter

_MOST_CELLS = 2_000_000  # if every month had every cell of the whole audit


@dataclass(frozen=True)
class MonthCounts:
    """What one month's comparisons of like with like rest on."""

    segments: Split[Spelled] | None
    regressions: Regressions

    def has_only_large_cells(self, visible: Visible) -> bool:
        """Return whether every segment, and every cell of each regression, has enough people to be listed."""
        if self.segments and not visible.restrict(self.segments.counts).is_everything:
            return False
        return all(has_only_large_cells(each.cells) for each in self.regressions.counted)


def count_months(
    counter: AnalysisCounter, subject: Subject, splits: Splits, regressions: Regressions
) -> list[MonthCounts]:
    """Return the counts of each month. There are none if nothing is compared, or if they would be far too many."""
    sizes = [len(each.cells.groups) for each in regressions.counted]
    if splits.segments:
        sizes.append(int((splits.segments.counts.people > 0).sum()))
    if not (splits.months and sizes) or max(sizes) * len(splits.months.names) > _MOST_CELLS:
        return []
    months = splits.months.names
    counted = counter.count_segments_by_month([each.alias for each in subject.columns.by]) if splits.segments else {}
    segments = {month: build_segment_split(subject, *each) for month, each in counted.items()}
    by_month = sum_by_month(counter, regressions, months)
    return [MonthCounts(segments.get(month), own) for month, own in zip(months, by_month, strict=True)]
