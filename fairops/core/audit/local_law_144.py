"""The tables of NYC Local Law 144, as 6 RCNY 5-301 has them.

Ratios are against the most selected category, however small, and people of unknown category are only counted.
"""

from collections.abc import Sequence

from fairops.core.audit.impact import Proportion
from fairops.core.audit.sample import ACCEPTED, HELD, Breakdown, headcount
from fairops.values import Result


def law_tables(breakdowns: Sequence[Breakdown], scored: bool, exclude_small: bool) -> dict[str, list[Result]]:
    """The rule lets a category under 2% be left out of the ratios. One whose figures are withheld always is."""
    tables: dict[str, list[Result]] = {"selection_rates": [], "scoring_rates": []}
    for each in breakdowns:
        selected = [(s.decisions[:, ACCEPTED].sum(), s.decisions[:, :HELD].sum()) for s in each.samples]
        names = ("count", "selected", "selection_rate", "impact_ratio")
        tables["selection_rates"] += _rows(each, selected, names, {"decisions"}, exclude_small)
        if scored:
            above = [(sample.above_median, sample.bands.sum()) for sample in each.samples]
            names = ("scored", "above_median", "scoring_rate", "scoring_impact_ratio")
            tables["scoring_rates"] += _rows(each, above, names, {"decisions", "scoring rate"}, exclude_small)
    return tables


def _rows(
    breakdown: Breakdown, counts: list[tuple[float, float]], names: Sequence[str], hiding: set[str], exclude_small: bool
) -> list[Result]:
    shares = [Proportion.of(headcount(part), headcount(whole)) for part, whole in counts]
    hidden = [bool(hiding.intersection(kinds)) for kinds in breakdown.withheld]
    excluded = [breakdown.is_small(index) and (exclude_small or hidden[index]) for index in range(len(shares))]
    taking_part = [index for index, share in enumerate(shares) if share.whole and not excluded[index]]
    best = max(taking_part, key=lambda index: (shares[index].rate, not hidden[index]), default=None)
    # A ratio against a rate that is withheld would give that rate away.
    base = shares[best].rate if best is not None and not hidden[best] else None
    rows = []
    for index, (group, (part, whole)) in enumerate(zip(breakdown.groups, counts, strict=True)):
        rate = shares[index].rate if whole else None
        ratio = float(rate / base) if base and rate is not None and not excluded[index] else None
        figures = [headcount(whole), headcount(part), None if rate is None else float(rate), ratio]
        figures = [headcount(breakdown.sizes[index]), None, None, None] if hidden[index] else figures
        rows.append(
            {"by": " / ".join(breakdown.by), "group": group}
            | dict(zip(names, figures, strict=True))
            | {"excluded": excluded[index], "unknown": headcount(breakdown.unknown), "withheld": hidden[index]}
            | {"left_out": headcount(breakdown.left_out[index])}
        )
    return rows
