"""An audit's report."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

from fairops.core.counts import Counts
from fairops.core.predictor import DerivedPredictor
from fairops.report import words
from fairops.report.figures import ROC_CAPTION, GroupCharts
from fairops.report.pages.comparison import criteria_section
from fairops.report.pages.promises import promise_sections
from fairops.report.parts import Block, Cell, Figures, Page, Section, Table, foremost, rendered
from fairops.report.table_cells import bounds_cell, decimal_cell, rate_cell
from fairops.results.audit import Audit, AuditRate, AuditRow, AuditTable, Distance, SubjectInfo, get_rate
from fairops.results.common import Ends, Group
from fairops.wording import NOT_MEASURABLE, RATE_NAMES, format_percent, format_points

_WITHHELD = Cell("withheld")
_READING = (
    "TPR is the accepted share of people with the favorable outcome, and FPR that of the others. Precision is the "
    "favorable share of the accepted. AUC is the chance that a favorable person outscores an unfavorable one.",
    "Calibration is a group's favorable share less that of everyone with like scores. Above zero, the score "
    "underrates the group.",
    "Small figures under a rate are its 95% interval and its counts. A gap is the highest group's rate less the "
    "lowest's, and its interval holds for all groups together.",
    "The four-fifths flag is a rule of thumb, in exact arithmetic. A difference is significant if its p-value is "
    "under 5% divided by the number of comparisons. The shortfall is how many more people would have matched the "
    "reference group's rate.",
    "Beside this page are all tables in full, the counts behind them, the SQL that ran, and a manifest of digests.",
)


def audit_page(audit: Audit, counts: Sequence[Counts], predictors: Mapping[int, DerivedPredictor]) -> str:
    """`counts` has the scores behind each table, and is empty where there is no score."""
    subject = audit["subject"]
    drawn = [_drawn(table, each) for table, each in zip_longest(audit["tables"], counts)]

    def page(most: int) -> Page:
        sections = [_section(table, subject, each, most) for table, each in zip(audit["tables"], drawn, strict=True)]
        sections += promise_sections(audit, drawn[-1], predictors, most)
        if (comparison := audit["comparison"]) and drawn[-1]:
            intro = "Rules fitted on the audited people, for comparison only.", *comparison["notes"]
            solved = drawn[-1].only(comparison["groups"])
            sections.append(criteria_section(comparison, solved, most, *intro))
        sections.append(Section("How to read this", _READING))
        subtitle = f"{subject['description']} As known on {subject['as_of']}."
        return Page(f"{audit['name']}: audit", subtitle, audit["findings"], sections, audit["notes"])

    return rendered(page)


def _drawn(table: AuditTable, counts: Counts | None) -> GroupCharts | None:
    selection, tpr = table["gaps"]["selection_rate"], table["gaps"]["tpr"]
    extremes = [selection["lowest"], selection["highest"], tpr["lowest"], tpr["highest"]]
    return GroupCharts(counts, extremes) if counts and any(map(len, counts.levels)) else None


def _section(table: AuditTable, subject: SubjectInfo, groups: GroupCharts | None, most: int) -> Section:
    rows = foremost(table["rows"], most, lambda row: (bool(row["significant"]), row["count"]))
    usable, left_off = subject["labels"] == "usable", len(table["rows"]) - len(rows)
    blocks: list[Block] = [f"Unknown: {words.people(table['unknown'])} people."] if table["unknown"] else []
    charts = [groups.roc("ROC curves and decisions", table["rows"])] if groups and usable else []
    charts += groups.by_score(usable) if groups else []
    if groups and charts:
        caption = f"Markers are the audited decisions. {ROC_CAPTION}" if usable else "Outcomes cannot be drawn."
        blocks.append(Figures(caption, charts, groups.legend))
    blocks += [_gaps(table), _impact(table, rows, subject["median"], left_off)]
    if subject["labels"] not in ("none", "immature"):
        blocks.append(_outcomes(rows, left_off))
    if groups and usable:
        blocks += groups.roc_panels(table["rows"], most)
    return Section(f"By {words.columns(table['by'])}", blocks)


def _impact(table: AuditTable, rows: list[AuditRow], median: float | None, left_off: int) -> Table:
    """Selection rates and scoring rates, side by side."""
    headers = ["Group", "People", "Selection rate", "Impact ratio", "p-value", "Shortfall"]
    cells: list[list[Cell | str]] = [
        [words.name(row["group"]), words.people(row["count"]), _WITHHELD, _WITHHELD, "", ""]
        if row["selected"] is None
        else [
            words.name(row["group"]),
            Cell(words.people(row["count"]), f"{words.people(row['held'])} held" if row["held"] else ""),
            _rate(row, "selection_rate"),
            _ratio(
                row, table["reference"], row["impact_ratio"], row["impact_ratio_interval"], row["below_four_fifths"]
            ),
            _test(row),
            words.people(row["shortfall"]) if row["shortfall"] else "",
        ]
        for row in rows
    ]
    against = "the named group" if table["reference_named"] else "the highest rate of a sizeable group"
    caption = f"Impact ratios, against {against}."
    if median is not None:
        caption += f" The scoring rate is the share who score better than everyone's median, {words.score(median)}."
        headers += ["Scoring rate", "Its impact ratio"]
        for line, row in zip(cells, rows, strict=True):
            if row["above_median"] is None or row["scored"] is None:
                line += [_WITHHELD] * 2
                continue
            counts = _fraction(row["above_median"], row["scored"])
            line.append(rate_cell(row["scoring_rate"], row["scoring_rate_interval"], counts))
            ratio, interval = row["scoring_impact_ratio"], row["scoring_impact_ratio_interval"]
            line.append(_ratio(row, table["scoring_reference"], ratio, interval, row["scoring_below_four_fifths"]))
    return Table(caption, headers, cells, left_off)


def _outcomes(rows: list[AuditRow], left_off: int) -> Table:
    cells: list[list[Cell | str]] = [
        [words.name(row["group"]), *[_WITHHELD] * 6]
        if row["favorable"] is None or row["unfavorable"] is None
        else [
            words.name(row["group"]),
            Cell(
                words.people(row["favorable"] + row["unfavorable"]), f"coverage {format_percent(row['label_coverage'])}"
            ),
            _rate(row, "tpr"),
            _rate(row, "fpr"),
            _rate(row, "precision"),
            decimal_cell(row["auc"], row["auc_interval"]),
            _calibration(row),
        ]
        for row in rows
    ]
    headers = ["Group", "Labelled", "TPR", "FPR", "Precision", "AUC", "Calibration"]
    return Table("Among people whose outcome is final.", headers, cells, left_off)


def _gaps(table: AuditTable) -> Table:
    rows = [[words.capital(RATE_NAMES[rate]), *_gap(gap, gap["bounds"])] for rate, gap in table["gaps"].items()]
    for label, distance in table["score_distances"].items():
        rows.append([f"Score's Kolmogorov distance, {label}", *_gap(distance, None)])
    caption = "Gaps. The score itself satisfies equalized odds where both Kolmogorov distances are zero."
    return Table(caption, ["Measure", "Lowest", "Highest", "Gap", "Interval"], rows, words=3)


def _gap(gap: Distance, bounds: Ends | None) -> list[str]:
    if gap["value"] is None:
        return ["", "", NOT_MEASURABLE, f"from {words.span(bounds)}" if bounds else ""]
    ends = words.name(gap["lowest"]), words.name(gap["highest"])
    return [*ends, format_points(gap["value"]), words.span(gap["interval"])]


def _rate(row: AuditRow, rate: AuditRate) -> Cell:
    figures = get_rate(row, rate)
    if figures.bounds:
        return bounds_cell(figures.bounds)
    return rate_cell(figures.value, figures.interval, _fraction(figures.part, figures.whole))


def _fraction(part: float, whole: float) -> str:
    return f"{words.people(part)} of {words.people(whole)}"


def _ratio(
    row: AuditRow,
    reference: Group | None,
    value: float | None,
    interval: list[float | None] | None,
    is_low: bool | None,
) -> Cell:
    if value is None and row["excluded"]:
        return Cell("left out", "under 2%")
    detail = "reference" if row["group"] == reference else words.span(interval, 1, ".2f")
    return Cell(words.ratio(value), detail, "under 4/5" if is_low else "")


def _test(row: AuditRow) -> Cell:
    if (p_value := row["p_value"]) is None:
        return Cell("")
    return Cell("< 0.0001" if p_value < 1e-4 else f"{p_value:.2g}", "significant" if row["significant"] else "")


def _calibration(row: AuditRow) -> Cell:
    if row["calibration"] is None:
        return Cell(NOT_MEASURABLE)
    return Cell(f"{100 * row['calibration']:+.1f} points", words.span(row["calibration_interval"], pattern="+.1f"))
