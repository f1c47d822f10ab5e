"""An audit's sections on published decisions: what was promised, what happened, and who put it in force."""

from collections.abc import Mapping

from fairops.core.groups import make_group_key
from fairops.core.predictor import DerivedPredictor
from fairops.criteria import CRITERIA, RATES, Rate
from fairops.report import words
from fairops.report.figures import GroupCharts
from fairops.report.parts import Block, Cell, Figures, Section, Table, foremost
from fairops.report.table_cells import rate_cell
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
_RATE_HEADERS = [words.capital(RATE_NAMES[rate]) for rate in RATES]


def promise_sections(
    audit: Audit, groups: GroupCharts | None, predictors: Mapping[int, DerivedPredictor], most: int
) -> list[Section]:
    if not (promises := audit["promises"]):
        return []
    latest = promises["by_version"][-_MOST_VERSIONS:]
    blocks: list[Block] = [
        _periods(
            "By version",
            [(f"{each['first_date']} to {each['last_date']}", each) for each in promises["by_version"]],
            most,
        ),
        _periods("By month", [(each["month"], each) for each in promises["by_month"]], most),
    ]
    blocks += [_by_group(period, most) for period in latest]
    if groups:
        blocks.append(
            _draw_probabilities(groups, {period["version"]: predictors[period["version"]] for period in latest})
        )
    return [Section("Promised against realized", blocks), Section("Promotions", [_log(audit["promotions"], most)])]


def _periods(title: str, periods: list[tuple[str, PromisePeriod]], most: int) -> Table:
    rows: list[list[Cell | str]] = [
        [
            dates,
            str(period["version"]),
            words.people(period["count"]),
            *(_gap(period["gaps"][rate]) for rate in RATES),
            Cell(
                format_percent(period["randomized_share"]),
                f"promised {format_percent(period['promised_randomized_share'])}",
            ),
            str(sum(bool(list_departed_rates(row)) for row in period["rows"])),
        ]
        for dates, period in periods[-most:]
    ]
    headers = ["Dates", "Version", "People", *(f"{h} gap" for h in _RATE_HEADERS), "By chance", "Groups off promise"]
    return Table(f"{title}.", headers, rows, len(periods) - len(rows))


def _gap(gap: PromisedGap) -> Cell:
    bound = "" if gap["promised_bound"] is None else f"promised at most {100 * gap['promised_bound']:.1f}"
    return Cell(format_points(gap["value"]), f"{words.span(gap['interval'])}\n{bound}".strip())


def _by_group(period: PromisePeriod, most: int) -> Table:
    shown = foremost(period["rows"], most, lambda row: (bool(list_departed_rates(row)), row["count"]))
    rows: list[list[Cell | str]] = [
        [
            words.name(row["group"]),
            words.people(row["count"]),
            *(_realized(row, rate) for rate in RATES),
            format_percent(row["randomized_share"]),
        ]
        for row in shown
    ]
    caption = f"Version {period['version']} ({CRITERIA[period['criterion']].title.lower()}), by its own groups."
    return Table(caption, ["Group", "People", *_RATE_HEADERS, "By chance"], rows, len(period["rows"]) - len(rows))


def _realized(row: PromiseRow, rate: Rate) -> Cell:
    figures, promised = get_rate(row, rate), f"promised {format_percent(get_promised_rate(row, rate))}"
    return rate_cell(
        figures.value, figures.interval, promised, "off promise" if rate in list_departed_rates(row) else ""
    )


def _draw_probabilities(groups: GroupCharts, predictors: Mapping[int, DerivedPredictor]) -> Figures:
    charts = []
    for number, predictor in predictors.items():
        places = {make_group_key(group): predictor.grouping.find(group) for group in groups.counts.grouping.groups}
        rules = {
            key: predictor.get_rule(at).dump_as(RuleInfo)
            for key, at in places.items()
            if at is not None or predictor.group_blind
        }
        charts.append(groups.probabilities(f"Version {number}", rules))
    return Figures("The probability of acceptance against the score.", charts, groups.legend)


def _log(promotions: list[PromotionInfo], most: int) -> Table:
    rows = [
        [
            entry["at"],
            f"{'promote' if entry['kind'] == 'promote' else 'roll back to'} {entry['version']}",
            entry["effective"] or "the start",
            words.shortened(entry["by"]),
            words.shortened(entry["reason"] or "", 500),
        ]
        for entry in promotions[-most:]
    ]
    headers = ["When", "What", "In force from", "By", "Reason"]
    return Table("From the store's log, oldest first.", headers, rows, len(promotions) - len(rows), words=5)
