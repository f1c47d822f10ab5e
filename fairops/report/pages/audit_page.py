"""The page of an audit."""

import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest

from fairops.core.counts import Counts
from fairops.core.predictor import DerivedPredictor
from fairops.criteria import RATES
from fairops.report import words
from fairops.report.analysis_findings import describe_comparisons, summarize_comparisons
from fairops.report.estimated_groups import build_estimation_section, draw_estimated_curves, state_estimation
from fairops.report.figures import ROC_CAPTION, GroupCharts
from fairops.report.findings import describe_backward_score, describe_impact, describe_score
from fairops.report.four_fifths import (
    Position,
    compare_with_reference,
    draw_ratios,
    find_position,
    list_by_harm,
    sort_rows,
)
from fairops.report.pages.analysis_sections import build_analysis_sections
from fairops.report.pages.comparison_page import build_criteria_section
from fairops.report.pages.override_sections import build_override_sections
from fairops.report.pages.promise_sections import build_promise_sections
from fairops.report.parts import (
    Answer,
    Block,
    Cell,
    Facts,
    Figures,
    Page,
    Section,
    Table,
    Tone,
    build_list_section,
    make_finding,
    render_page,
    select_texts,
)
from fairops.report.table_cells import (
    INTERVAL_CAPTION,
    build_bounds_cell,
    build_decimal_cell,
    build_p_value_cell,
    build_rate_cell,
)
from fairops.report.terms import Terms
from fairops.results.audit import Audit, AuditRate, AuditRow, AuditTable, Distance, SubjectInfo, get_rate
from fairops.results.common import Ends, Finding, FindingLevel, Group
from fairops.wording import (
    NOT_MEASURABLE,
    RATE_NAMES,
    UNDER_FOUR_FIFTHS,
    format_headcount,
    format_percent,
    format_points,
    format_ratio,
    list_briefly,
)

_TONES: dict[FindingLevel, Tone] = {"attention": "bad", "unmeasured": "plain", "info": "good"}
_MOST_NAMED = 8
_MOST_CONCERNS = 2
_LISTS: dict[Position, str] = {
    "under": "Under four fifths",
    "under_weakly": "Under four fifths, though sampling noise could explain it",
    "borderline": "Borderline, which is not under four fifths but too close to be sure",
}
_HOW_TO_READ = (
    "A gap is the highest group's rate less the lowest's, in percentage points. Its interval holds for all groups "
    "together, and so do the intervals of the impact ratios.",
    "The four-fifths rule is a rule of thumb, applied here in exact arithmetic. A p-value is the probability of so "
    "large a difference if the true rates were equal. A difference is significant if its p-value is under 5% divided "
    "by the number of comparisons.",
    "Calibration is a group's share of favorable outcomes less that of everyone with like scores. Above zero, the "
    "score underrates the group.",
)


def render_audit_page(audit: Audit, counts: Sequence[Counts], predictors: Mapping[int, DerivedPredictor]) -> str:
    """Return an audit's report as HTML. `counts` has the scores behind each table, and is empty if there are none."""
    subject = audit["subject"]
    terms = Terms.of_audit(subject)
    has_decisions = subject["kind"] != "amounts"
    charts_by_table = [
        _prepare_charts(table, table_counts) for table, table_counts in zip_longest(audit["tables"], counts)
    ]
    finest_charts = charts_by_table[-1]  # the last table is by all the protected columns
    # The answer and the picture say these already.
    said = [each for each in map(describe_impact, audit["tables"]) if each["level"] != "unmeasured"]
    said += describe_backward_score(subject)
    said.append(make_finding("info", f"The audit covers {format_headcount(subject['people'])}."))
    # These need statistics to follow, so they come later. The comparisons are first summed up without any.
    technical = [*describe_comparisons(audit), *(each for table in audit["tables"] for each in describe_score(table))]
    technical = [each for each in audit["findings"] if each in technical and each["level"] != "unmeasured"]
    findings = [each for each in audit["findings"] if each not in said and each not in technical]
    comparisons = summarize_comparisons(audit)
    concerns = [f"{each.label}: {each.text}" for each in comparisons if each.flag] + select_texts(findings, "attention")
    answer = _state_answer(audit, concerns)

    def build_page(max_rows: int) -> Page:
        sections = [
            Section("Impact ratios", _describe_ratios(audit, terms, max_rows) if has_decisions else []),
            Section("Like with like" if has_decisions else "Amounts", [Facts(comparisons)] if comparisons else []),
            *_build_finding_sections(findings, terms),
        ]
        statistics = [build_list_section("Further findings", [each["text"] for each in technical])]
        statistics += [
            _build_section(table, subject, group_charts, max_rows)
            for table, group_charts in zip(audit["tables"], charts_by_table, strict=True)
            if has_decisions
        ]
        statistics += build_estimation_section(audit, max_rows)
        statistics += build_analysis_sections(audit, max_rows)
        statistics += build_override_sections(audit, max_rows)
        statistics += build_promise_sections(audit, finest_charts, predictors, max_rows)
        comparison = audit["comparison"]
        if comparison and finest_charts and audit["shows_group_cutoffs"]:
            intro = "Rules fitted on the audited people, for comparison only.", *comparison["notes"]
            group_charts = finest_charts.with_groups(comparison["groups"])
            statistics.append(build_criteria_section(comparison, group_charts, max_rows, *intro, terms=terms))
        if has_decisions:
            statistics.append(Section("How to read the tables", _HOW_TO_READ))
        subtitle = f"{subject['description']} {format_headcount(subject['people'])}, as known on {subject['as_of']}."
        unmeasured = select_texts(findings, "unmeasured")
        title = f"{audit['name']}: audit"
        return Page(title, subtitle, answer, sections, statistics, audit["notes"], unmeasured)

    return render_page(build_page)


def _build_finding_sections(findings: Sequence[Finding], terms: Terms) -> list[Section]:
    """Return the findings that need attention and then the others, with their terms explained where first used."""
    keys = {RATE_NAMES[rate]: f"{RATE_NAMES[rate]} is {terms.explain_rate(rate)}." for rate in RATES[:2]}
    keys[r"\([-+\d.]+ to "] = "A range in brackets is a 95% interval."
    sections = []
    titles: dict[FindingLevel, str] = {"attention": "What needs attention", "info": "Also found"}
    for level, title in titles.items():
        texts = select_texts(findings, level)
        used = [keys.pop(term) for term in list(keys) if any(re.search(term, text) for text in texts)]
        bullets = build_list_section(title, texts, "bad" if level == "attention" else "plain").blocks
        sections.append(Section(title, [" ".join(used), *bullets] if used else bullets))
    return sections


def _state_answer(audit: Audit, concerns: Sequence[str]) -> Answer:
    """Return the audit's conclusion, with the group that fares worst and those that are under or borderline.

    If no group is under four fifths, the first of the other `concerns` are the news, and are given here too.
    """
    sentences = [each["text"] for each in describe_backward_score(audit["subject"])]
    ranked = list_by_harm(audit["tables"])
    if ranked:
        worst, table = ranked[0]
        text = f"{'Worst' if worst['below_four_fifths'] else 'Lowest'}: {compare_with_reference(worst, table)}."
        if worst["below_four_fifths"] and worst["shortfall"]:
            text += f" At the higher rate, {worst['shortfall']:,} more would have been accepted."
        whose = "its reference group" if table["reference_named"] else "the group that is accepted most"
        accepted = f"accepted ({meaning})" if (meaning := audit["subject"]["accepted_means"]) else "accepted"
        sentences += [f"Under four fifths means {accepted} less than 80% as often as {whose}.", text]
    elif audit["subject"]["kind"] != "amounts":
        sentences.append(describe_impact(audit["tables"][0])["text"])
    is_failing = any(row["below_four_fifths"] for row, _ in ranked)
    if is_failing:
        sentences.append(_advise(audit))
    for position, label in _LISTS.items():
        rows = [row for row, _ in ranked if find_position(row) == position]
        if rows and not (position == "under" and len(rows) == 1):  # which is then the worst, and named already
            sentences.append(f"{label}: {_list_groups(rows)}.")
    sentences += state_estimation(audit["estimation"])
    positions = {find_position(row) for row, _ in ranked}
    tone = _TONES[audit["answer"]["level"]]
    if tone == "good" and "borderline" in positions:
        tone = "doubtful"
    if not is_failing:
        sentences += concerns[:_MOST_CONCERNS]
    return Answer(tone, audit["answer"]["text"], sentences)


def _list_groups(rows: Sequence[AuditRow]) -> str:
    """Return some groups with their impact ratios: those of one protected column, and then the combinations."""
    whole: list[str] = []
    combined: list[str] = []
    for row in rows:
        name = f"{words.format_name(row['group'])} ({format_ratio(row['impact_ratio'])})"
        (combined if len(row["group"]) > 1 else whole).append(name)
    if whole and combined:
        return f"{list_briefly(whole, _MOST_NAMED)}. Among combinations: {list_briefly(combined, _MOST_NAMED // 2)}"
    return list_briefly(whole or combined, _MOST_NAMED)


def _advise(audit: Audit) -> str:
    """Return what to do about a group that is under four fifths."""
    steps = []
    if not (audit["by"] or audit["controls"]):
        steps.append("compare like with like, with `fairops audit --by COLUMN` or `fairops audit --control COLUMN`")
    if audit["subject"]["median"] is not None:
        steps.append("look for a rule with less disparity, with `fairops alternatives`")
    advice = "Take this to whoever answers for these decisions: it is a sign of adverse impact, though not proof."
    return f"{advice} To learn more, {', and '.join(steps)}." if steps else advice


def _describe_ratios(audit: Audit, terms: Terms, max_rows: int) -> list[Block]:
    """Return what an impact ratio is, and a picture of each table's."""
    is_named = any(table["reference_named"] for table in audit["tables"])
    reference = (
        "the reference group" if is_named else "the reference, which is the sizeable group with the highest rate"
    )
    intro = (
        f"Under each group's name is its selection rate: {terms.explain_rate('selection_rate')}. Its impact ratio, the "
        f"dot, is that rate divided by the rate of {reference}. The bar is the 95% interval: "
        "the range in which sampling noise leaves the true ratio."
    )
    if left_out := audit["subject"]["left_out"]:
        intro += (
            f" For privacy, this page leaves out {format_headcount(left_out)}, so its figures can differ from those of "
            "the terminal and the full edition."
        )
    return [intro, *draw_ratios(audit["tables"], max_rows)]


def _prepare_charts(table: AuditTable, counts: Counts | None) -> GroupCharts | None:
    """Return what draws a table's groups, or None without scores. The groups at the ends of its gaps get a colour."""
    if not counts or not any(len(levels) for levels in counts.levels):
        return None
    selection, tpr = table["gaps"]["selection_rate"], table["gaps"]["tpr"]
    return GroupCharts(counts, notable=[selection["lowest"], selection["highest"], tpr["lowest"], tpr["highest"]])


def _build_section(table: AuditTable, subject: SubjectInfo, group_charts: GroupCharts | None, max_rows: int) -> Section:
    """Return the section on one of the audit's tables: its selection rates, outcomes, gaps and scores."""
    terms = Terms.of_audit(subject)
    rows = sort_rows(table)[:max_rows]
    left_off = len(table["rows"]) - len(rows)
    has_usable_labels = subject["labels"] == "usable"
    blocks: list[Block] = [_build_impact_table(table, rows, terms, left_off)]
    if subject["labels"] not in ("none", "immature"):
        blocks.append(_build_outcomes_table(rows, terms, left_off))
    blocks.append(_build_gaps_table(table))
    if subject["median"] is not None:
        blocks.append(_build_scoring_table(table, rows, subject["median"], left_off))
    if group_charts:
        charts = group_charts.draw_by_score(outcomes=has_usable_labels)
        if has_usable_labels:
            charts.append(group_charts.draw_roc("ROC curves, with the decisions marked", table["rows"]))
            blocks.append(Figures(ROC_CAPTION, charts, group_charts.legend))
            blocks += group_charts.draw_roc_panels(table["rows"], max_rows)
        elif charts:
            blocks.append(Figures("The share of each group at or below each score.", charts, group_charts.legend))
    title = f"By {words.format_columns(table['by'])}" + (" (estimated)" if table["estimated"] else "")
    return Section(title, [*blocks, *draw_estimated_curves(table)])


def _build_impact_table(table: AuditTable, rows: list[AuditRow], terms: Terms, left_off: int) -> Table:
    """Return the table of selection rates and their impact ratios."""
    headers = [
        "Group",
        "People",
        terms.head_rate("selection_rate"),
        "Impact ratio",
        "p-value\nsmall if the two rates truly differ",
        "Shortfall\nhow many more would match the reference's rate",
    ]
    unknown = f" The group is unknown for {format_headcount(table['unknown'])}." if table["unknown"] else ""
    lines = [_build_selection_cells(row, table["reference"]) for row in rows]
    held = " Held people have no decision, and are in no rate." if any(row["held"] for row in rows) else ""
    return Table(f"Decisions. {INTERVAL_CAPTION}{unknown}{held}", headers, lines, left_off)


def _build_scoring_table(table: AuditTable, rows: list[AuditRow], median: float, left_off: int) -> Table:
    """Return the table of scoring rates. They are not flagged, lest that pass for a verdict on the decisions."""
    lines: list[list[Cell | str]] = [
        [words.format_name(row["group"]), *_build_scoring_cells(row, table["scoring_reference"])] for row in rows
    ]
    rate = f"Scoring rate\nthe share who score better than everyone's median, {words.format_score(median)}"
    return Table("The score itself, whatever was decided.", ["Group", rate, "Ratio to the reference"], lines, left_off)


def _build_selection_cells(row: AuditRow, reference: Group | None) -> list[Cell | str]:
    """Return a group's name, people, selection rate, impact ratio, p-value and shortfall."""
    if row["selected"] is None:
        blank = _explain_blank(row)
        return [words.format_name(row["group"]), words.format_people(row["count"]), blank, blank, "", ""]
    return [
        words.format_name(row["group"]),
        Cell(words.format_people(row["count"]), f"{words.format_people(row['held'])} held" if row["held"] else ""),
        _build_rate_or_bounds_cell(row, "selection_rate"),
        _build_ratio_cell(row, reference, row["impact_ratio"], row["impact_ratio_interval"], row["below_four_fifths"]),
        build_p_value_cell(row["p_value"], row["significant"]),
        words.format_people(row["shortfall"]) if row["shortfall"] else "",
    ]


def _explain_blank(row: AuditRow) -> Cell:
    """Return the cell for a figure that a row lacks. Only an estimated group can lack one that is not withheld."""
    return Cell("withheld" if row["withheld"] else NOT_MEASURABLE)


def _build_scoring_cells(row: AuditRow, reference: Group | None) -> list[Cell]:
    """Return a group's scoring rate and its impact ratio."""
    if row["above_median"] is None or row["scored"] is None:
        return [_explain_blank(row)] * 2
    ratio, interval = row["scoring_impact_ratio"], row["scoring_impact_ratio_interval"]
    return [
        build_rate_cell(
            row["scoring_rate"], row["scoring_rate_interval"], _format_fraction(row["above_median"], row["scored"])
        ),
        _build_ratio_cell(row, reference, ratio, interval, is_low=False),
    ]


def _build_outcomes_table(rows: list[AuditRow], terms: Terms, left_off: int) -> Table:
    """Return the table of the measures that need outcomes, without those that no group has."""
    headers = [
        "Group",
        "With an outcome",
        terms.head_rate("tpr"),
        terms.head_rate("fpr"),
        "Precision\nthe share with the favorable outcome among the accepted",
        "AUC\nhow well the score ranks, from 0.5 (guessing) to 1",
        "Calibration\nabove zero, the score underrates the group",
    ]
    has_score = any(row["auc"] is not None or row["calibration"] is not None for row in rows)
    columns = len(headers) if has_score else len(headers) - 2
    lines = [_build_outcome_cells(row, len(headers))[:columns] for row in rows]
    return Table("Outcomes, among the people whose outcome is final.", headers[:columns], lines, left_off)


def _build_outcome_cells(row: AuditRow, columns: int) -> list[Cell | str]:
    """Return a group's name, labelled people, TPR, FPR, precision, AUC and calibration."""
    if row["favorable"] is None or row["unfavorable"] is None:
        return [words.format_name(row["group"]), *(_explain_blank(row) for _ in range(columns - 1))]
    labelled = row["favorable"] + row["unfavorable"]
    return [
        words.format_name(row["group"]),
        Cell(words.format_people(labelled), format_percent(row["label_coverage"], missing="")),
        _build_rate_or_bounds_cell(row, "tpr"),
        _build_rate_or_bounds_cell(row, "fpr"),
        _build_rate_or_bounds_cell(row, "precision"),
        build_decimal_cell(row["auc"], row["auc_interval"]),
        _build_calibration_cell(row),
    ]


def _build_gaps_table(table: AuditTable) -> Table:
    """Return the table of the gaps between groups, and of the largest that any cut-off would leave.

    A gap about which nothing is known has no row.
    """
    gaps: list[tuple[str, Distance, Ends | None]] = [
        (words.capitalize(RATE_NAMES[rate]), gap, gap["bounds"]) for rate, gap in table["gaps"].items()
    ]
    for label, distance in table["score_distances"].items():
        gaps.append((f"{'TPR' if label == 'favorable' else 'FPR'}, at the cut-off where it is widest", distance, None))
    rows = [[name, *_format_gap(gap, bounds)] for name, gap, bounds in gaps if gap["value"] is not None or bounds]
    return Table(
        "Gaps between the highest and the lowest group.", ["Measure", "Lowest", "Highest", "Gap"], rows, text_columns=3
    )


def _format_gap(gap: Distance, bounds: Ends | None) -> list[Cell | str]:
    """Return a gap's lowest group, highest group, and value with its interval, or else its bounds."""
    if gap["value"] is None:
        return ["", "", Cell(NOT_MEASURABLE, f"from {words.format_interval(bounds)} points")]
    ends = words.format_name(gap["lowest"]), words.format_name(gap["highest"])
    return [*ends, Cell(format_points(gap["value"]), words.format_interval(gap["interval"]))]


def _build_rate_or_bounds_cell(row: AuditRow, rate: AuditRate) -> Cell:
    """Return a cell with one of a group's rates, or with its bounds where the labels are partial."""
    figures = get_rate(row, rate)
    if figures.bounds:
        return build_bounds_cell(figures.bounds)
    fraction = _format_fraction(figures.part, figures.whole)
    if "not_measured" in row:
        fraction = f"about {_format_fraction(round(figures.part), round(figures.whole))}"
    return build_rate_cell(figures.value, figures.interval, fraction)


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
    detail = "reference" if row["group"] == reference else words.format_ratio_interval(interval)
    return Cell(words.format_ratio(value), detail, UNDER_FOUR_FIFTHS if is_low else "")


def _build_calibration_cell(row: AuditRow) -> Cell:
    if row["calibration"] is None:
        return Cell(NOT_MEASURABLE)
    return Cell(
        format_points(row["calibration"], signed=True),
        words.format_interval(row["calibration_interval"], pattern="+.1f"),
    )
