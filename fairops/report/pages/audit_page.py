"""The page of an audit."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

from fairops.core.counts import Counts
from fairops.core.predictor import DerivedPredictor
from fairops.report import words
from fairops.report.figures import ROC_CAPTION, GroupCharts
from fairops.report.pages.analysis_sections import build_analysis_sections
from fairops.report.pages.comparison_page import build_criteria_section
from fairops.report.pages.promise_sections import build_promise_sections
from fairops.report.parts import Block, Cell, Figures, Page, Section, Table, render_page, select_top
from fairops.report.table_cells import build_bounds_cell, build_decimal_cell, build_p_value_cell, build_rate_cell
from fairops.results.audit import Audit, AuditRate, AuditRow, AuditTable, Distance, SubjectInfo, get_rate
from fairops.results.common import Ends, Group
from fairops.wording import NOT_MEASURABLE, RATE_NAMES, format_percent, format_points

_WITHHELD = Cell("withheld")
_OUTCOME_HEADERS = ("Labelled", "TPR", "FPR", "Precision", "AUC", "Calibration")
_HOW_TO_READ = (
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


def render_audit_page(audit: Audit, counts: Sequence[Counts], predictors: Mapping[int, DerivedPredictor]) -> str:
    """Return an audit's report as HTML. `counts` has the scores behind each table, and is empty if there are none."""
    subject = audit["subject"]
    charts_by_table = [
        _prepare_charts(table, table_counts) for table, table_counts in zip_longest(audit["tables"], counts)
    ]
    finest_charts = charts_by_table[-1]  # the last table is by all the protected columns

    def build_page(max_rows: int) -> Page:
        sections = [
            _build_section(table, subject, group_charts, max_rows)
            for table, group_charts in zip(audit["tables"], charts_by_table, strict=True)
            if subject["kind"] != "amounts"
        ]
        sections += build_analysis_sections(audit, max_rows)
        sections += build_promise_sections(audit, finest_charts, predictors, max_rows)
        comparison = audit["comparison"]
        if comparison and finest_charts:
            intro = "Rules fitted on the audited people, for comparison only.", *comparison["notes"]
            sections.append(
                build_criteria_section(comparison, finest_charts.with_groups(comparison["groups"]), max_rows, *intro)
            )
        if subject["kind"] != "amounts":
            sections.append(Section("How to read this", _HOW_TO_READ))
        subtitle = f"{subject['description']} As known on {subject['as_of']}."
        return Page(f"{audit['name']}: audit", subtitle, audit["findings"], sections, audit["notes"])

    return render_page(build_page)


def _prepare_charts(table: AuditTable, counts: Counts | None) -> GroupCharts | None:
    """Return what draws a table's groups, or None without scores. The groups at the ends of its gaps get a colour."""
    if not counts or not any(len(levels) for levels in counts.levels):
        return None
    selection, tpr = table["gaps"]["selection_rate"], table["gaps"]["tpr"]
    return GroupCharts(counts, notable=[selection["lowest"], selection["highest"], tpr["lowest"], tpr["highest"]])


def _build_section(table: AuditTable, subject: SubjectInfo, group_charts: GroupCharts | None, max_rows: int) -> Section:
    """Return the section on one of the audit's tables: its charts, gaps, impact ratios and outcomes."""
    rows = select_top(table["rows"], max_rows, lambda row: (bool(row["significant"]), row["count"]))
    left_off = len(table["rows"]) - len(rows)
    has_usable_labels = subject["labels"] == "usable"
    blocks: list[Block] = []
    if table["unknown"]:
        blocks.append(f"Unknown: {words.format_people(table['unknown'])} people.")
    if group_charts:
        charts = group_charts.draw_by_score(outcomes=has_usable_labels)
        if has_usable_labels:
            roc = group_charts.draw_roc("ROC curves and decisions", table["rows"])
            blocks.append(
                Figures(f"Markers are the audited decisions. {ROC_CAPTION}", [roc, *charts], group_charts.legend)
            )
        elif charts:
            blocks.append(Figures("Outcomes cannot be drawn.", charts, group_charts.legend))
    blocks += [_build_gaps_table(table), _build_impact_table(table, rows, subject["median"], left_off)]
    if subject["labels"] not in ("none", "immature"):
        blocks.append(_build_outcomes_table(rows, left_off))
    if group_charts and has_usable_labels:
        blocks += group_charts.draw_roc_panels(table["rows"], max_rows)
    return Section(f"By {words.format_columns(table['by'])}", blocks)


def _build_impact_table(table: AuditTable, rows: list[AuditRow], median: float | None, left_off: int) -> Table:
    """Return the table of selection rates and their impact ratios, with scoring rates too if there is a median."""
    headers = ["Group", "People", "Selection rate", "Impact ratio", "p-value", "Shortfall"]
    lines = [_build_selection_cells(row, table["reference"]) for row in rows]
    against = "the named group" if table["reference_named"] else "the highest rate of a sizeable group"
    caption = f"Impact ratios, against {against}."
    if median is not None:
        caption += (
            f" The scoring rate is the share who score better than everyone's median, {words.format_score(median)}."
        )
        headers += ["Scoring rate", "Its impact ratio"]
        for line, row in zip(lines, rows, strict=True):
            line.extend(_build_scoring_cells(row, table["scoring_reference"]))
    return Table(caption, headers, lines, left_off)


def _build_selection_cells(row: AuditRow, reference: Group | None) -> list[Cell | str]:
    """Return a group's name, people, selection rate, impact ratio, p-value and shortfall."""
    if row["selected"] is None:
        return [words.format_name(row["group"]), words.format_people(row["count"]), _WITHHELD, _WITHHELD, "", ""]
    return [
        words.format_name(row["group"]),
        Cell(words.format_people(row["count"]), f"{words.format_people(row['held'])} held" if row["held"] else ""),
        _build_rate_or_bounds_cell(row, "selection_rate"),
        _build_ratio_cell(row, reference, row["impact_ratio"], row["impact_ratio_interval"], row["below_four_fifths"]),
        build_p_value_cell(row["p_value"], row["significant"]),
        words.format_people(row["shortfall"]) if row["shortfall"] else "",
    ]


def _build_scoring_cells(row: AuditRow, reference: Group | None) -> list[Cell]:
    """Return a group's scoring rate and its impact ratio."""
    if row["above_median"] is None or row["scored"] is None:
        return [_WITHHELD, _WITHHELD]
    ratio, interval = row["scoring_impact_ratio"], row["scoring_impact_ratio_interval"]
    return [
        build_rate_cell(
            row["scoring_rate"], row["scoring_rate_interval"], _format_fraction(row["above_median"], row["scored"])
        ),
        _build_ratio_cell(row, reference, ratio, interval, row["scoring_below_four_fifths"]),
    ]


def _build_outcomes_table(rows: list[AuditRow], left_off: int) -> Table:
    """Return the table of the measures that need outcomes."""
    lines = [_build_outcome_cells(row) for row in rows]
    return Table("Among people whose outcome is final.", ["Group", *_OUTCOME_HEADERS], lines, left_off)


def _build_outcome_cells(row: AuditRow) -> list[Cell | str]:
    """Return a group's name, labelled people, TPR, FPR, precision, AUC and calibration."""
    if row["favorable"] is None or row["unfavorable"] is None:
        return [words.format_name(row["group"]), *(_WITHHELD for _ in _OUTCOME_HEADERS)]
    labelled = row["favorable"] + row["unfavorable"]
    return [
        words.format_name(row["group"]),
        Cell(words.format_people(labelled), f"coverage {format_percent(row['label_coverage'])}"),
        _build_rate_or_bounds_cell(row, "tpr"),
        _build_rate_or_bounds_cell(row, "fpr"),
        _build_rate_or_bounds_cell(row, "precision"),
        build_decimal_cell(row["auc"], row["auc_interval"]),
        _build_calibration_cell(row),
    ]


def _build_gaps_table(table: AuditTable) -> Table:
    """Return the table of the gaps between groups, followed by the score's Kolmogorov distances."""
    rows = [
        [words.capitalize(RATE_NAMES[rate]), *_format_gap(gap, gap["bounds"])] for rate, gap in table["gaps"].items()
    ]
    for label, distance in table["score_distances"].items():
        rows.append([f"Score's Kolmogorov distance, {label}", *_format_gap(distance, None)])
    caption = "Gaps. The score itself satisfies equalized odds where both Kolmogorov distances are zero."
    return Table(caption, ["Measure", "Lowest", "Highest", "Gap", "Interval"], rows, text_columns=3)


def _format_gap(gap: Distance, bounds: Ends | None) -> list[str]:
    """Return a gap's lowest group, highest group, value and interval. One that cannot be measured may have bounds."""
    if gap["value"] is None:
        return ["", "", NOT_MEASURABLE, f"from {words.format_interval(bounds)}" if bounds else ""]
    ends = words.format_name(gap["lowest"]), words.format_name(gap["highest"])
    return [*ends, format_points(gap["value"]), words.format_interval(gap["interval"])]


def _build_rate_or_bounds_cell(row: AuditRow, rate: AuditRate) -> Cell:
    """Return a cell with one of a group's rates, or with its bounds where the labels are partial."""
    figures = get_rate(row, rate)
    if figures.bounds:
        return build_bounds_cell(figures.bounds)
    return build_rate_cell(figures.value, figures.interval, _format_fraction(figures.part, figures.whole))


def _format_fraction(part: float, whole: float) -> str:
    return f"{words.format_people(part)} of {words.format_people(whole)}"


def _build_ratio_cell(
    row: AuditRow,
    reference: Group | None,
    value: float | None,
    interval: list[float | None] | None,
    is_low: bool | None,
) -> Cell:
    """Return a cell with an impact ratio and its interval, flagged if it is under four fifths."""
    if value is None and row["excluded"]:
        return Cell("left out", "under 2%")
    detail = "reference" if row["group"] == reference else words.format_interval(interval, 1, ".2f")
    return Cell(words.format_ratio(value), detail, "under 4/5" if is_low else "")


def _build_calibration_cell(row: AuditRow) -> Cell:
    if row["calibration"] is None:
        return Cell(NOT_MEASURABLE)
    return Cell(
        f"{100 * row['calibration']:+.1f} points", words.format_interval(row["calibration_interval"], pattern="+.1f")
    )
