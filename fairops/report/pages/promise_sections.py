"""An audit's sections on published decisions: what was promised, what happened, and who put it in force."""

import datetime as dt
from collections.abc import Mapping, Sequence

from fairops.core.groups import make_group_key
from fairops.core.predictor import DerivedPredictor
from fairops.criteria import CRITERIA, RATES, Rate
from fairops.report import words
from fairops.report.figures import GroupCharts
from fairops.report.parts import Block, Cell, Figures, Section, Table, select_top
from fairops.report.table_cells import build_rate_cell
from fairops.results.audit import (
    Audit,
    PromisedGap,
    PromisePeriod,
    PromiseRow,
    get_promised_rate,
    get_rate,
    list_departed_rates,
)
from fairops.results.versions import PromotionInfo, RuleInfo
from fairops.wording import RATE_NAMES, format_percent, format_points

_MOST_VERSIONS = 6  # the latest are shown group by group
_RATE_HEADERS = [words.capitalize(RATE_NAMES[rate]) for rate in RATES]


def build_promise_sections(
    audit: Audit, group_charts: GroupCharts | None, predictors: Mapping[int, DerivedPredictor], max_rows: int
) -> list[Section]:
    """Return the sections on promised against realized rates and on promotions, or none if there are no promises."""
    promises = audit["promises"]
    if not promises:
        return []
    versions = [(f"{period['first_date']} to {period['last_date']}", period) for period in promises["by_version"]]
    months = [(period["month"], period) for period in promises["by_month"]]
    blocks: list[Block] = [
        "Each version showed certain rates when it was fitted. These tables set its real decisions beside them. A rate "
        "has “moved” if it is further from the fitted one than sampling noise explains.",
        _build_periods_table("By version", versions, max_rows),
        _build_periods_table("By month", months, max_rows),
    ]
    latest = promises["by_version"][-_MOST_VERSIONS:]
    blocks += [_build_groups_table(period, max_rows) for period in latest]
    if group_charts:
        latest_predictors = {period["version"]: predictors[period["version"]] for period in latest}
        blocks.append(_draw_probabilities(group_charts, latest_predictors))
    return [
        Section("Each version against its fit", blocks),
        Section("Who put each version in force", [_build_promotions_table(audit["promotions"], max_rows)]),
    ]


def _build_periods_table(title: str, periods: Sequence[tuple[str, PromisePeriod]], max_rows: int) -> Table:
    """Return a table of the latest periods' gaps beside their promises. Each period comes with its dates as text."""
    rows: list[list[Cell | str]] = [
        [
            dates,
            str(period["version"]),
            words.format_people(period["count"]),
            *(_build_gap_cell(period["gaps"][rate]) for rate in RATES),
            Cell(
                format_percent(period["randomized_share"]),
                f"{format_percent(period['promised_randomized_share'])} when fitted",
            ),
            str(sum(bool(list_departed_rates(row)) for row in period["rows"])),
        ]
        for dates, period in periods[-max_rows:]
    ]
    headers = [
        "Dates",
        "Version",
        "People",
        *(f"{header} gap" for header in _RATE_HEADERS),
        "By coin",
        "Groups that moved",
    ]
    return Table(f"{title}.", headers, rows, len(periods) - len(rows))


def _build_gap_cell(gap: PromisedGap) -> Cell:
    bound = "" if gap["promised_bound"] is None else f"the fit's bound: {100 * gap['promised_bound']:.1f}"
    return Cell(format_points(gap["value"]), f"{words.format_interval(gap['interval'])}\n{bound}".strip())


def _build_groups_table(period: PromisePeriod, max_rows: int) -> Table:
    """Return a table of one version's realized rates by group, preferring the groups that are off their promise."""
    shown = select_top(period["rows"], max_rows, lambda row: (bool(list_departed_rates(row)), row["count"]))
    rows: list[list[Cell | str]] = [
        [
            words.format_name(row["group"]),
            words.format_people(row["count"]),
            *(_build_realized_rate_cell(row, rate) for rate in RATES),
            format_percent(row["randomized_share"]),
        ]
        for row in shown
    ]
    caption = f"Version {period['version']} ({CRITERIA[period['criterion']].title.lower()}), by its own groups."
    return Table(caption, ["Group", "People", *_RATE_HEADERS, "By coin"], rows, len(period["rows"]) - len(rows))


def _build_realized_rate_cell(row: PromiseRow, rate: Rate) -> Cell:
    """Return a cell with a realized rate and its promise, flagged if sampling noise cannot explain the difference."""
    figures = get_rate(row, rate)
    promised = f"{format_percent(get_promised_rate(row, rate))} when fitted"
    flag = "moved" if rate in list_departed_rates(row) else ""
    return build_rate_cell(figures.value, figures.interval, promised, flag)


def _draw_probabilities(group_charts: GroupCharts, predictors: Mapping[int, DerivedPredictor]) -> Figures:
    """Return a figure with a chart for each version, of the probability of acceptance against the score."""
    charts = []
    for version, predictor in predictors.items():
        rules = {}
        for group in group_charts.counts.grouping.groups:
            index = predictor.grouping.find(group)
            if index is not None or predictor.group_blind:
                rules[make_group_key(group)] = predictor.get_rule(index).dump_as(RuleInfo)
        charts.append(group_charts.draw_probabilities(f"Version {version}", rules))
    return Figures("The share who are accepted at each score.", charts, group_charts.legend)


def _build_promotions_table(promotions: list[PromotionInfo], max_rows: int) -> Table:
    """Return a table of the latest promotions and rollbacks, oldest first."""
    rows = [
        [
            words.format_time(dt.datetime.fromisoformat(entry["at"])),
            f"{'promoted' if entry['kind'] == 'promote' else 'rolled back to'} version {entry['version']}",
            entry["effective"] or "the start",
            words.shorten(entry["by"]),
            words.shorten(entry["reason"] or "", 500),
        ]
        for entry in promotions[-max_rows:]
    ]
    headers = ["When", "What", "In force from", "By", "Reason"]
    return Table("From the store's log, oldest first.", headers, rows, len(promotions) - len(rows), text_columns=5)
