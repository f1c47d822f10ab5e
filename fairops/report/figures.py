"""The paper's figures, on any counts."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypedDict

import numpy as np

from fairops.core.audit.bands import SMALLEST_BAND, Profile, round_edges, score_span
from fairops.core.audit.sample import of_groups
from fairops.core.counts import Counts, Floats, Levels
from fairops.core.groups import Group, Key, make_group_key
from fairops.core.roc import Curve, upper_hull
from fairops.report import words
from fairops.report.chart import FAINT, GUIDE, PLAIN, STYLES, Axis, Chart, Style
from fairops.report.parts import Figures, foremost
from fairops.results.versions import RuleInfo

MOST_PANELS = 24
_MOST_LINES = 60
_CURVE_POINTS = 60
ROC_CAPTION = (
    "The shaded region lies under the hull of every group's curve: the rates that all groups can share, "
    "so where equalized odds is feasible."
)


class OperatingPoint(TypedDict):
    """Any row that has a group's TPR and FPR."""

    group: Group
    tpr: float | None
    fpr: float | None


class GroupCharts:
    """Counts, with a style for each group. Six get a colour: the notable, then the largest."""

    def __init__(self, counts: Counts, notable: Sequence[Group | None] = ()) -> None:
        self.counts = counts
        self._sizes = [float(levels.people.sum()) for levels in counts.levels]
        self._notable = [group in notable for group in counts.grouping.groups]
        named = self._foremost(len(STYLES))
        self._styles = dict(zip(named, STYLES, strict=False))
        self._grey = [index for index in self._foremost(_MOST_LINES) if index not in named]

    def only(self, groups: Sequence[Group]) -> "GroupCharts":
        return self if len(groups) == len(self._sizes) else GroupCharts(of_groups(self.counts, groups))

    @property
    def legend(self) -> list[tuple[str, Style]]:
        named = [(self._name(index), style) for index, style in self._styles.items()]
        others = len(self._sizes) - len(named)
        grey = f"{others:,} other groups" + (f" ({len(self._grey)} are drawn)" if others > len(self._grey) else "")
        return named + [(grey, FAINT)] * bool(self._grey)

    @cached_property
    def score_axis(self) -> Axis:
        return Axis.of("score", *score_span(self._everyone, self.counts.sign))

    def by_score(self, outcomes: bool) -> list[Chart]:
        """Figure 7: the outcome rate by score, and the distribution of scores."""
        axis, sign, edges = self.score_axis, self.counts.sign, round_edges(self._everyone)
        rates = Chart("Outcome rate by score", axis, Axis.of_shares("favorable outcomes"))
        shares = Chart("Distribution of scores", axis, Axis.of_shares("cumulative share of the group"))
        for index, style in self._drawn():
            profile = Profile.of(self.counts.levels[index], edges, sign, (axis.low, axis.high))
            enough = profile.labelled >= SMALLEST_BAND
            xs, ys = profile.scores[enough], profile.favorable[enough] / profile.labelled[enough]
            (rates.markers if len(xs) == 1 else rates.line)(xs, ys, style)
            if len(profile.edges):
                lower = profile.worse if sign > 0 else 1 - profile.worse[::-1]
                shares.line([axis.low, *sorted(profile.edges), axis.high], [0, *lower, 1], style)
        return [chart for chart in ([rates, shares] if outcomes else [shares]) if chart.marks]

    def roc(self, title: str, rates: Sequence[OperatingPoint]) -> Chart:
        """Figures 2 and 10. Each of `rates` is a group's operating point."""
        return self._roc(title, list(self._drawn()), rates)

    def roc_panels(self, rates: Sequence[OperatingPoint], most: int) -> list[Figures]:
        """Where one chart cannot name every group."""
        if not self._grey:
            return []
        shown = [index for index in self._foremost(min(most, MOST_PANELS)) if index in self._curves]
        charts = [self._roc(self._name(i), [(i, self._styles.get(i, PLAIN))], rates, 260, 220) for i in shown]
        which = (
            "Each group"
            if len(shown) == len(self._sizes)
            else f"The {len(shown)} most notable or largest groups with a curve"
        )
        return [Figures(f"{which}, against the region that all groups share.", charts, layout="small")] * bool(charts)

    def probabilities(self, title: str, rules: Mapping[Key, RuleInfo]) -> Chart:
        """A predictor's probability of acceptance against the score."""
        axis = self.score_axis
        chart = Chart(title, axis, Axis.of_shares("probability of acceptance"))
        for index, style in self._drawn():
            if rule := rules.get(make_group_key(self.counts.grouping.groups[index])):
                steps = stretches(rule, axis, self.counts.sign)
                chart.line([x for step in steps for x in step[:2]], [s[2] for s in steps for _ in range(2)], style)
        return chart

    def _roc(
        self, title: str, drawn: Sequence[tuple[int, Style]], rates: Sequence[OperatingPoint], *size: int
    ) -> Chart:
        chart = roc_chart(title, *size)
        chart.area(*self._feasible)
        points = {make_group_key(row["group"]): row for row in rates}
        for index, style in drawn:
            if index in self._curves:
                chart.line(*thinned(self._curves[index].fpr, self._curves[index].tpr, style), style)
            point = points.get(make_group_key(self.counts.grouping.groups[index]))
            if point and point["fpr"] is not None and point["tpr"] is not None:
                chart.markers([point["fpr"]], [point["tpr"]], style)
        return chart

    @cached_property
    def _curves(self) -> dict[int, Curve]:
        return {index: curve for index, curve in enumerate(map(Curve.of, self.counts.levels)) if all(curve.totals)}

    @cached_property
    def _feasible(self) -> tuple[Floats, Floats]:
        # Finer near zero, where the curves are steep.
        fpr, tpr = np.linspace(0, 1, 2 * _CURVE_POINTS) ** 2, np.ones(2 * _CURVE_POINTS)
        for curve in self._curves.values():
            corners = upper_hull(curve.fpr, curve.tpr)
            tpr = np.minimum(tpr, np.interp(fpr, curve.fpr[corners], curve.tpr[corners]))
        return np.r_[0, fpr], np.r_[0, tpr if self._curves else fpr]

    @cached_property
    def _everyone(self) -> Levels:
        return Levels.combine(self.counts.levels)

    def _drawn(self) -> Iterator[tuple[int, Style]]:
        yield from ((index, FAINT) for index in self._grey)
        yield from self._styles.items()

    def _foremost(self, most: int) -> list[int]:
        scored = [index for index, size in enumerate(self._sizes) if size > 0]
        return foremost(scored, most, lambda index: (self._notable[index], self._sizes[index]))

    def _name(self, index: int) -> str:
        return words.name(self.counts.grouping.groups[index])


def roc_chart(title: str, width: int = 320, height: int = 260) -> Chart:
    chart = Chart(title, Axis.of_shares("FPR"), Axis.of_shares("TPR"), width, height)
    chart.line([0, 1], [0, 1], GUIDE)
    return chart


def thinned(fpr: Floats, tpr: Floats, style: Style) -> tuple[Floats, Floats]:
    """Points evenly spread along a curve, so that a page's size does not grow with the data."""
    marks = np.linspace(0, 2, _CURVE_POINTS // 2 if style == FAINT else _CURVE_POINTS)
    kept = np.unique(np.searchsorted(fpr + tpr, marks).clip(max=len(fpr) - 1))
    return fpr[kept], tpr[kept]


def stretches(rule: RuleInfo, axis: Axis, sign: float) -> list[tuple[float, float, float]]:
    """A rule along the score's axis: from, to and probability."""
    best, worst = (axis.high, axis.low) if sign > 0 else (axis.low, axis.high)
    ends = [best, *(step["threshold"] for step in rule["steps"]), worst]
    probabilities = [*(step["probability"] for step in rule["steps"]), rule["otherwise"]]
    return [(ends[index], ends[index + 1], probability) for index, probability in enumerate(probabilities)]
