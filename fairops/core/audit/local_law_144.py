"""The tables of NYC Local Law 144, as 6 RCNY 5-301 has them.

Ratios are against the most selected category, however small, and people of unknown category are only counted.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fairops.core.audit.impact import Proportion
from fairops.core.audit.sample import ACCEPTED, HELD, Breakdown, as_headcount
from fairops.results.audit import FigureKind
from fairops.results.common import Group


@dataclass(frozen=True)
class Category:
    """One row of the selection rates or of the scoring rates. The rate is `part` over `whole`."""

    by: list[str]
    group: Group
    whole: float
    part: float | None  # None, like the rate and the ratio, if it is withheld
    rate: float | None
    impact_ratio: float | None
    excluded: bool
    unknown: float
    withheld: bool
    left_out: float


@dataclass(frozen=True)
class LawTables:
    """The rows of the law's two tables. There are no scoring rates where there is no score."""

    selection_rates: list[Category]
    scoring_rates: list[Category]


def build_law_tables(breakdowns: Sequence[Breakdown], scored: bool, exclude_small: bool) -> LawTables:
    """Return the selection rates of every category, and where there is a score, the scoring rates.

    The rule lets a category under 2% be left out of the ratios. One whose figures are withheld always is.
    """
    tables = LawTables([], [])
    for breakdown in breakdowns:
        selected = [
            (sample.decisions[:, ACCEPTED].sum(), sample.decisions[:, :HELD].sum()) for sample in breakdown.samples
        ]
        tables.selection_rates.extend(_list_categories(breakdown, selected, {"decisions"}, exclude_small))
        if scored:
            above_median = [(sample.above_median, sample.bands.sum()) for sample in breakdown.samples]
            tables.scoring_rates.extend(
                _list_categories(breakdown, above_median, {"decisions", "scoring rate"}, exclude_small)
            )
    return tables


def _list_categories(
    breakdown: Breakdown, counts: list[tuple[float, float]], hidden_by: set[FigureKind], exclude_small: bool
) -> Iterator[Category]:
    """Yield a row for each group, from its numerator and denominator in `counts`."""
    rates = [Proportion.of(as_headcount(part), as_headcount(whole)) for part, whole in counts]
    hidden = [bool(hidden_by.intersection(kinds)) for kinds in breakdown.withheld]
    excluded = [breakdown.is_small(index) and (exclude_small or hidden[index]) for index in range(len(rates))]
    taking_part = [index for index, each in enumerate(rates) if each.whole and not excluded[index]]
    best = max(taking_part, key=lambda index: (rates[index].rate, not hidden[index]), default=None)
    # A ratio against a rate that is withheld would give that rate away.
    highest = rates[best].rate if best is not None and not hidden[best] else None
    for index, (part, whole) in enumerate(counts):
        rate = rates[index].rate if whole and not hidden[index] else None
        yield Category(
            by=breakdown.by,
            group=breakdown.groups[index],
            whole=as_headcount(breakdown.sizes[index] if hidden[index] else whole),
            part=None if hidden[index] else as_headcount(part),
            rate=None if rate is None else float(rate),
            impact_ratio=float(rate / highest) if highest and rate is not None and not excluded[index] else None,
            excluded=excluded[index],
            unknown=as_headcount(breakdown.unknown),
            withheld=hidden[index],
            left_out=as_headcount(breakdown.left_out[index]),
        )
