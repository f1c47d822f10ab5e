"""An audit's sections on published decisions: what was promised, what happened, and who put it in force."""

from collections.abc import Mapping

from fairops.core.groups import key_of
from fairops.core.predictor import DerivedPredictor
from fairops.criteria import CRITERIA, RATES
from fairops.report import words
from fairops.report.figures import GroupCharts
from fairops.report.parts import Block, Cell, Figures, Section, Table, foremost
from fairops.report.table_cells import rate_cell
from fairops.values import Result
from fairops.wording import RATE_NAMES, format_percent, format_points

_MOST_VERSIONS = 6  # the latest are shown group by group
_RATE_HEADERS = [words.capital(RATE_NAMES[rate]) for rate in RATES]


def promise_sections(
    audit: Result, groups: GroupCharts | None, predictors: Mapping[int, DerivedPredictor], most: int
) -> list[Section]:
    if not (promises := audit["promises"]):
        return []
    latest = promises["by_version"][-_MOST_VERSIONS:]
    blocks: list[Block] = [_periods("By version", promises["by_version"], most)]
    blocks.append(_periods("By month", promises["by_month"], most))
    blocks += [_by_group(period, most) for period in latest]
    if groups:
        blocks.append(_odds(groups, {period["version"]: predictors[period["version"]] for period in latest}))
    return [Section("Promised against realized", blocks), Section("Promotions", [_log(audit["promotions"], most)])]


def _periods(title: str, periods: list[Result], most: int) -> Table:
    rows: list[list[Cell | str]] = [
        [
            period.get("month") or f"{period['first_date']} to {period['last_date']}",
            str(period["version"]),
            words.people(period["count"]),
            *(_gap(period["gaps"][rate]) for rate in RATES),
            Cell(
                format_percent(period["randomized_share"]),
                f"promised {format_percent(period['promised_randomized_share'])}",
            ),
            str(sum(any(row[f"{rate}_departs"] for rate in RATES) for row in period["rows"])),
        ]
        for period in periods[-most:]
    ]
    headers = ["Dates", "Version", "People", *(f"{h} gap" for h in _RATE_HEADERS), "By chance", "Groups off promise"]
    return Table(f"{title}.", headers, rows, len(periods) - len(rows))


def _gap(gap: Result) -> Cell:
    bound = "" if gap["promised_bound"] is None else f"promised at most {100 * gap['promised_bound']:.1f}"
    return Cell(format_points(gap["value"]), f"{words.span(gap['interval'])}\n{bound}".strip())


def _by_group(period: Result, most: int) -> Table:
    shown = foremost(period["rows"], most, lambda row: (any(row[f"{r}_departs"] for r in RATES), row["count"]))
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


def _realized(row: Result, rate: str) -> Cell:
    promised = f"promised {format_percent(row[f'promised_{rate}'])}"
    return rate_cell(row[rate], row[f"{rate}_interval"], promised, "off promise" if row[f"{rate}_departs"] else "")


def _odds(groups: GroupCharts, predictors: Mapping[int, DerivedPredictor]) -> Figures:
    charts = []
    for number, predictor in predictors.items():
        places = {key_of(group): predictor.grouping.find(group) for group in groups.counts.grouping.groups}
        rules = {key: predictor.rule_for(at) for key, at in places.items() if at is not None or predictor.group_blind}
        charts.append(groups.probabilities(f"Version {number}", rules))
    return Figures("The probability of acceptance against the score.", charts, groups.legend)


def _log(promotions: list[Result], most: int) -> Table:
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
