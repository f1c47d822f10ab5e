"""Drawing groups' counts as charts. Figures are numbered as in "Equality of Opportunity in Supervised Learning"."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TypedDict

import numpy as np

from fairops.core.audit.bands import SMALLEST_BAND, ScoreProfile, choose_round_edges, choose_score_range
from fairops.core.audit.sample import select_groups
from fairops.core.counts import Counts, Floats, Levels
from fairops.core.groups import Key, make_group_key
from fairops.core.roc import Curve, upper_hull
from fairops.report import words
from fairops.report.chart import FAINT, GUIDE, PLAIN, STYLES, Axis, Chart, Style
from fairops.report.parts import Figures, select_top
from fairops.results.common import Group
from fairops.results.versions import RuleInfo
from fairops.wording import format_count

MOST_PANELS = 24
_MOST_LINES = 60
_CURVE_POINTS = 60
ROC_CAPTION = (
    "A ROC curve shows a group's TPR and FPR at every possible cut-off: the nearer the top left, the better the score "
    "ranks its people. Every group can reach any point in the shaded region, so equalized odds is possible there."
)


class OperatingPoint(TypedDict):
    """Any row that has a group's TPR and FPR."""

    group: Group
    tpr: float | None
    fpr: float | None


class GroupCharts:
    """Draws the charts of some groups' counts, with the same style for a group in every chart.

    Six groups get a colour: the `notable` ones, and then the largest. Others are grey, up to a limit.
    """

    def __init__(self, counts: Counts, notable: Sequence[Group | None] = ()) -> None:
        self.counts = counts
        self._sizes = [float(levels.people.sum()) for levels in counts.levels]
        self._is_notable = [group in notable for group in counts.grouping.groups]
        coloured = self._choose_groups(len(STYLES))
        self._styles = dict(zip(coloured, STYLES, strict=False))
        self._grey = [index for index in self._choose_groups(_MOST_LINES) if index not in coloured]

    def with_groups(self, groups: Sequence[Group]) -> "GroupCharts":
        """Return the charts of these groups only. Unless that is all of them, colours are chosen afresh."""
        return self if len(groups) == len(self._sizes) else GroupCharts(select_groups(self.counts, groups))

    @property
    def legend(self) -> list[tuple[str, Style]]:
        """The name and style of each coloured group, and one entry for all the grey ones."""
        entries = [(self._format_name(index), style) for index, style in self._styles.items()]
        if self._grey:
            others = len(self._sizes) - len(entries)
            label = format_count(others, "other group")
            if others > len(self._grey):
                label += f" ({len(self._grey)} are drawn)"
            entries.append((label, FAINT))
        return entries

    @cached_property
    def score_axis(self) -> Axis:
        return Axis.of("score", *choose_score_range(self._everyone, self.counts.sign))

    def draw_by_score(self, outcomes: bool) -> list[Chart]:
        """Return figure 7: the outcome rate by score, if `outcomes`, and the distribution of scores.

        A chart with nothing on it is left out.
        """
        axis = self.score_axis
        edges = choose_round_edges(self._everyone)
        rates = Chart("Outcomes at each score", axis, Axis.of_shares("favorable outcomes"))
        distribution = Chart("Distribution of scores", axis, Axis.of_shares("share of the group below it"))
        for index, style in self._list_styles():
            profile = ScoreProfile.of(self.counts.levels[index], edges, self.counts.sign, (axis.low, axis.high))
            has_enough = profile.labelled >= SMALLEST_BAND
            scores = profile.scores[has_enough]
            outcome_rates = profile.favorable[has_enough] / profile.labelled[has_enough]
            if len(scores) == 1:
                rates.draw_markers(scores, outcome_rates, style)
            else:
                rates.draw_line(scores, outcome_rates, style)
            if len(profile.edges):
                share_below = profile.share_worse if self.counts.sign > 0 else 1 - profile.share_worse[::-1]
                distribution.draw_line([axis.low, *sorted(profile.edges), axis.high], [0, *share_below, 1], style)
        charts = [rates, distribution] if outcomes else [distribution]
        return [chart for chart in charts if chart.marks]

    def draw_roc(self, title: str, points: Sequence[OperatingPoint]) -> Chart:
        """Return figures 2 and 10: the groups' ROC curves, with a marker at each operating point."""
        return self._draw_curves(make_roc_chart(title), self._list_styles(), points)

    def draw_roc_panels(self, points: Sequence[OperatingPoint], max_panels: int) -> list[Figures]:
        """Return a figure with a small ROC chart for each group, or none if one chart can name every group."""
        if not self._grey:
            return []
        charts = []
        for index in self._choose_groups(min(max_panels, MOST_PANELS)):
            if index in self._curves:
                panel = make_roc_chart(self._format_name(index), 260, 220)
                charts.append(self._draw_curves(panel, [(index, self._styles.get(index, PLAIN))], points))
        if not charts:
            return []
        if len(charts) == len(self._sizes):
            which = "Each group"
        else:
            which = f"The {len(charts)} most notable or largest groups with a curve"
        return [Figures(f"{which}, against the region that all groups share.", charts, layout="small")]

    def draw_probabilities(self, title: str, rules: Mapping[Key, RuleInfo]) -> Chart:
        """Return a chart of each group's probability of acceptance against the score."""
        chart = Chart(title, self.score_axis, Axis.of_shares("accepted"))
        for index, style in self._list_styles():
            rule = rules.get(make_group_key(self.counts.grouping.groups[index]))
            if not rule:
                continue
            scores, probabilities = [], []
            for start, end, probability in list_rule_segments(rule, self.score_axis, self.counts.sign):
                scores += [start, end]
                probabilities += [probability, probability]
            chart.draw_line(scores, probabilities, style)
        return chart

    def _draw_curves(
        self, chart: Chart, styles: Sequence[tuple[int, Style]], points: Sequence[OperatingPoint]
    ) -> Chart:
        """Add the feasible region to a ROC chart, then the curve and point of each group in `styles`, and return it."""
        chart.draw_area(*self._feasible_region)
        point_by_group = {make_group_key(point["group"]): point for point in points}
        for index, style in styles:
            if index in self._curves:
                chart.draw_line(*thin_curve(self._curves[index].fpr, self._curves[index].tpr, style), style)
            point = point_by_group.get(make_group_key(self.counts.grouping.groups[index]))
            if point and point["fpr"] is not None and point["tpr"] is not None:
                chart.draw_markers([point["fpr"]], [point["tpr"]], style)
        return chart

    @cached_property
    def _curves(self) -> dict[int, Curve]:
        """The ROC curve of each group that has people of both labels, by the group's index."""
        return {index: curve for index, curve in enumerate(map(Curve.of, self.counts.levels)) if all(curve.totals)}

    @cached_property
    def _feasible_region(self) -> tuple[Floats, Floats]:
        """The FPRs and TPRs along the top of the region that lies under the convex hull of every group's curve."""
        fpr = np.linspace(0, 1, 2 * _CURVE_POINTS) ** 2  # finer near zero, where the curves are steep
        tpr = np.ones(2 * _CURVE_POINTS)
        for curve in self._curves.values():
            corners = upper_hull(curve.fpr, curve.tpr)
            tpr = np.minimum(tpr, np.interp(fpr, curve.fpr[corners], curve.tpr[corners]))
        return np.r_[0, fpr], np.r_[0, tpr if self._curves else fpr]

    @cached_property
    def _everyone(self) -> Levels:
        return Levels.combine(self.counts.levels)

    def _list_styles(self) -> list[tuple[int, Style]]:
        """Return the index and style of each group to draw. The grey come first, so that the coloured lie on top."""
        grey = [(index, FAINT) for index in self._grey]
        return grey + list(self._styles.items())

    def _choose_groups(self, limit: int) -> list[int]:
        """Return the indexes of at most `limit` groups that have scores, preferring the notable and then the large."""
        scored = [index for index, size in enumerate(self._sizes) if size > 0]
        return select_top(scored, limit, lambda index: (self._is_notable[index], self._sizes[index]))

    def _format_name(self, index: int) -> str:
        return words.format_name(self.counts.grouping.groups[index])


def make_roc_chart(title: str, width: int = 320, height: int = 260) -> Chart:
    """Return a chart of TPR against FPR that has only the diagonal on it."""
    chart = Chart(title, Axis.of_shares("FPR"), Axis.of_shares("TPR"), width, height)
    chart.draw_line([0, 1], [0, 1], GUIDE)
    return chart


def thin_curve(fpr: Floats, tpr: Floats, style: Style) -> tuple[Floats, Floats]:
    """Return a few points evenly spread along a ROC curve, so that a page's size does not grow with the data."""
    distances = np.linspace(0, 2, _CURVE_POINTS // 2 if style == FAINT else _CURVE_POINTS)
    kept = np.unique(np.searchsorted(fpr + tpr, distances).clip(max=len(fpr) - 1))
    return fpr[kept], tpr[kept]


def list_rule_segments(rule: RuleInfo, axis: Axis, sign: float) -> list[tuple[float, float, float]]:
    """Return a rule as (from, to, probability) along the score axis, best scores first."""
    best, worst = (axis.high, axis.low) if sign > 0 else (axis.low, axis.high)
    ends = [best, *(step["threshold"] for step in rule["steps"]), worst]
    probabilities = [*(step["probability"] for step in rule["steps"]), rule["otherwise"]]
    return [(ends[index], ends[index + 1], probability) for index, probability in enumerate(probabilities)]
