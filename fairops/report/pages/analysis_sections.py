"""An audit page's sections on segments, controls, amounts, stages, cut-offs and months."""

from collections.abc import Sequence

from fairops.report import words
from fairops.report.analysis_findings import WHY_NOT_ADJUSTED
from fairops.report.parts import Block, Cell, Section, Table, select_top
from fairops.report.table_cells import build_p_value_cell, build_rate_cell
from fairops.results.audit import Adjusted, AmountFigures, Audit, AuditRow, AuditTable
from fairops.results.common import Ends
from fairops.wording import (
    NOT_MEASURABLE,
    UNDER_FOUR_FIFTHS,
    format_amount,
    format_amounts,
    format_count,
    format_percent,
)

Line = list[Cell | str]
_MOST_SEGMENTS = 25

_THREE_DIGITS = "#.3g"  # all that a stratified or adjusted figure may have in the edition that is handed on


def build_analysis_sections(audit: Audit, max_rows: int) -> list[Section]:
    """Return a section for each further analysis that the audit has."""
    tables, sections = audit["tables"], []
    if audit["by"]:
        intro = (
            "Each group is compared with the reference group inside each segment, and the segments are then combined "
            "(Mantel and Haenszel). The shortfall is how many more of the group would have been accepted had each "
            "segment accepted both alike. A small p-value under “Segments differ” says that one ratio does not fit all."
        )
        blocks: list[Block] = [intro, *(_build_stratified_table(table, max_rows) for table in tables)]
        largest = select_top(audit["segments"], _MOST_SEGMENTS, lambda each: (_count_people(each["tables"]),))
        if len(largest) < len(audit["segments"]):
            blocks.append(f"These are the {len(largest)} largest segments. tables/segments.csv has them all.")
        blocks += _build_part_tables(
            "Segment", [(words.format_segment(each["segment"]), each["tables"]) for each in largest], max_rows
        )
        sections.append(Section(f"Within the same {words.format_columns(audit['by'])}", blocks))
    if audit["controls"] and audit["subject"]["kind"] != "amounts":
        intro = (
            "From a logistic regression of the decision on the group and the controls. The marginal effect is how much "
            "everyone's probability of acceptance would change, on average, in this group instead of the reference "
            "group. R² says how well a control tells the two groups apart, from 0 to 1: one that does so well may be "
            "a proxy. "
            "Whether a control is legitimate is a judgement that the data cannot make."
        )
        blocks = [intro]
        for table in tables:
            blocks += [_build_adjusted_table(table, max_rows), _build_explained_table(table, max_rows)]
        sections.append(
            Section(
                "Among people alike in the controls",
                [each for each in blocks if not isinstance(each, Table) or each.rows],
            )
        )
    if amounts := [
        _build_amounts_table(table, max_rows) for table in tables if any("amounts" in row for row in table["rows"])
    ]:
        sections.append(Section("Amounts", amounts))
    if audit["stages"]:
        stages = [(words.shorten(each["stage"]), each["tables"]) for each in audit["stages"]]
        intro = (
            "Each stage is among the people who passed the stage before. The picture at the top is for all stages "
            "together."
        )
        sections.append(Section("Stage by stage", [intro, *_build_part_tables("Stage", stages, max_rows)]))
    if audit["thresholds"]:
        thresholds = [(f"{each['threshold']:.15g}", each["tables"]) for each in audit["thresholds"]]
        sections.append(Section("Each cut-off", _build_part_tables("Cut-off", thresholds, max_rows)))
    if audit["months"]:
        sections.append(Section("Month by month", _build_month_tables(audit, max_rows)))
    return sections


def _build_month_tables(audit: Audit, max_rows: int) -> list[Block]:
    """Return a table for each measure, with a line for each month and group, and the newest month first."""
    months = audit["months"][::-1]
    blocks: list[Block] = []
    if audit["subject"]["kind"] != "amounts":
        blocks += _build_part_tables("Month", [(each["month"], each["tables"]) for each in months], max_rows)
    stages = [(f"{each['month']}, {stage['stage']}", stage["tables"]) for each in months for stage in each["stages"]]
    blocks += _build_part_tables("Month and stage", stages, max_rows)
    builders = {
        f"Within the same {words.format_columns(audit['by'])}": ("stratified", _build_stratified_table),
        "Among people alike in the controls": ("adjusted", _build_adjusted_table),
        "Amounts": ("amounts", _build_amounts_table),
    }
    for title, (field, build_table) in builders.items():
        for tables in zip(*(each["tables"] for each in months), strict=True):
            parts = [
                (Cell(month["month"], f"against {words.format_name(table['reference'])}"), build_table(table, max_rows))
                for month, table in zip(months, tables, strict=True)
                if any(row.get(field) for row in table["rows"])
            ]
            if parts:
                caption = f"{title}, by {words.format_columns(tables[0]['by'])}."
                blocks.append(_stack_tables(caption, "Month", parts, max_rows))
    return blocks


def _stack_tables(caption: str, heading: str, parts: Sequence[tuple[Cell, Table]], max_rows: int) -> Table:
    """Return tables of one kind as one, with a first column that says which part each line is of."""
    widest = max((table for _, table in parts), key=lambda table: len(table.headers))
    headers = [heading, *(header.partition("\n")[0] for header in widest.headers)]
    lines: list[Line] = [
        [name, *row, *[""] * (len(widest.headers) - len(row))] for name, table in parts for row in table.rows
    ]
    left_off = sum(table.left_off for _, table in parts) + max(len(lines) - max_rows, 0)
    return Table(caption, headers, lines[:max_rows], left_off, widest.text_columns + 1)


def _count_people(tables: Sequence[AuditTable]) -> float:
    return sum(row["count"] for row in tables[0]["rows"])


def _name_table(table: AuditTable) -> str:
    return f"By {words.format_columns(table['by'])}, against {words.format_name(table['reference'])}."


def _build_table(caption: str, headers: list[str], lines: list[Line], max_rows: int, text_columns: int = 1) -> Table:
    return Table(caption, headers, lines[:max_rows], max(len(lines) - max_rows, 0), text_columns)


def _build_rounded_cell(value: float | None, interval: Sequence[float | None] | None) -> Cell:
    return Cell(words.format_decimal(value, _THREE_DIGITS), words.format_interval(interval, 1, _THREE_DIGITS))


def _build_ratio_cell(value: float | None, interval: Sequence[float | None] | None, flag: str = "") -> Cell:
    return Cell(words.format_ratio(value), words.format_ratio_interval(interval), flag)


def _build_stratified_table(table: AuditTable, max_rows: int) -> Table:
    lines: list[Line] = []
    for row in table["rows"]:
        if stratified := row.get("stratified"):
            lines.append(
                [
                    words.format_name(row["group"]),
                    Cell(
                        words.format_people(stratified["people"]),
                        f"in {format_count(stratified['segments'], 'segment')}",
                    ),
                    words.format_ratio(row["impact_ratio"]),
                    _build_rounded_cell(stratified["impact_ratio"], stratified["impact_ratio_interval"]),
                    _build_rounded_cell(stratified["odds_ratio"], stratified["odds_ratio_interval"]),
                    build_p_value_cell(stratified["p_value"], stratified["significant"]),
                    words.format_decimal(stratified["shortfall"], ",.1f"),
                    build_p_value_cell(stratified["homogeneity_p_value"], None),
                ]
            )
    headers = [
        "Group",
        "People",
        "Pooled impact ratio\nignoring the segments",
        "Impact ratio\nwithin the segments",
        "Odds ratio\nthe group's odds of acceptance over the reference's",
        "p-value",
        "Shortfall",
        "Segments differ",
    ]
    return _build_table(_name_table(table), headers, lines, max_rows)


def _build_adjusted_table(table: AuditTable, max_rows: int) -> Table:
    lines: list[Line] = []
    for row in table["rows"]:
        if adjusted := row.get("adjusted"):
            reason = adjusted["reason"]
            odds_ratio = _build_rounded_cell(adjusted["odds_ratio"], adjusted["odds_ratio_interval"])
            lines.append(
                [
                    words.format_name(row["group"]),
                    "" if adjusted["raw_odds_ratio"] is None else format(adjusted["raw_odds_ratio"], _THREE_DIGITS),
                    Cell(NOT_MEASURABLE, WHY_NOT_ADJUSTED[reason]) if reason else odds_ratio,
                    _build_points_cell(adjusted["marginal_effect"], adjusted["marginal_effect_interval"]),
                    build_p_value_cell(adjusted["p_value"], adjusted["significant"]),
                    words.format_decimal(adjusted["proxy"], ".2f"),
                ]
            )
    headers = [
        "Group",
        "Raw odds ratio\nthe group's odds of acceptance over the reference's",
        "Adjusted odds ratio\nthe same, among people alike in the controls",
        "Marginal effect",
        "p-value",
        "R² of all controls",
    ]
    return _build_table(_name_table(table), headers, lines, max_rows)


def _build_points_cell(value: float | None, interval: Ends | None = None) -> Cell:
    return Cell("" if value is None else f"{100 * value:+.1f} points", words.format_interval(interval, pattern="+.1f"))


def _build_explained_table(table: AuditTable, max_rows: int) -> Table:
    lines: list[Line] = []
    for row in table["rows"]:
        adjusted = row.get("adjusted")
        if adjusted and adjusted["unexplained"] is not None:
            name = words.format_name(row["group"])
            for control, part in adjusted["explained"].items():
                lines.append(
                    [
                        name,
                        words.shorten(control),
                        *_describe_part(part, adjusted),
                        f"{adjusted['proxy_by_control'][control]:.2f}",
                    ]
                )
            lines.append([name, "none of the controls", *_describe_part(adjusted["unexplained"], adjusted), ""])
    caption = "What accounts for the gap in the selection rate. The parts add up to it, whatever the controls' order."
    return _build_table(
        caption, ["Group", "Control", "Part of the gap", "As a share", "R²"], lines, max_rows, text_columns=2
    )


def _describe_part(part: float, adjusted: Adjusted) -> Line:
    """Return one part of a gap in points, and as a share unless the gap is too small for shares to mean anything."""
    gap = adjusted["raw_gap"] or 0.0
    return [_build_points_cell(part), format_percent(part / gap, digits=0) if abs(gap) >= 0.01 else ""]


def _build_amounts_table(table: AuditTable, max_rows: int) -> Table:
    has_controls = any(
        each["adjusted_difference"] is not None for row in table["rows"] for each in row["amounts"].values()
    )
    lines: list[Line] = []
    for column in table["rows"][0]["amounts"]:
        lines += [_describe_amount(words.shorten(column), row, row["amounts"][column]) for row in table["rows"]]
        for outcome in table["rows"][0]["amounts"][column]["by_outcome"]:
            among = f"{words.shorten(column)}, {outcome} outcome"
            lines += [
                _describe_amount(among, row, row["amounts"][column]["by_outcome"][outcome]) for row in table["rows"]
            ]
    headers = [
        "Amount",
        "Group",
        "People",
        "Mean",
        "Difference",
        "In standard deviations",
        "p-value",
        "Adjusted difference",
    ]
    columns = len(headers) if has_controls else len(headers) - 1
    return _build_table(
        _name_table(table), headers[:columns], [line[:columns] for line in lines], max_rows, text_columns=2
    )


def _describe_amount(among: str, row: AuditRow, amount: AmountFigures) -> Line:
    def build_difference_cell(value: float | None, interval: Ends | None) -> Cell:
        return Cell("" if value is None else format_amount(value, signed=True), format_amounts(interval))

    standardized = amount["standardized_difference"]
    reasons = {reason for name, reason in row.get("not_measured", {}).items() if name.startswith("amounts.")}
    blank = NOT_MEASURABLE if reasons - {"withheld"} else "withheld"
    return [
        among,
        words.format_name(row["group"]),
        blank if amount["people"] is None else words.format_people(amount["people"]),
        Cell(
            "" if amount["people"] is None else format_amount(amount["mean"]),
            format_amounts(amount["mean_interval"]),
        ),
        build_difference_cell(amount["difference"], amount["difference_interval"]),
        Cell(
            "" if standardized is None else f"{standardized:+.2f}",
            words.format_interval(amount["standardized_difference_interval"], 1, "+.2f"),
        ),
        build_p_value_cell(amount["p_value"], amount["significant"]),
        build_difference_cell(amount["adjusted_difference"], amount["adjusted_difference_interval"]),
    ]


def _build_part_tables(heading: str, parts: Sequence[tuple[str, list[AuditTable]]], max_rows: int) -> list[Block]:
    """Return for each of the audit's tables one that has its rows in every part."""
    blocks: list[Block] = []
    for tables in zip(*(own for _, own in parts), strict=True):
        has_outcomes = any(row["tpr"] is not None for table in tables for row in table["rows"])
        lines: list[Line] = []
        for (name, _), table in zip(parts, tables, strict=True):
            for row in table["rows"]:
                ratio = _build_ratio_cell(
                    row["impact_ratio"],
                    row["impact_ratio_interval"],
                    UNDER_FOUR_FIFTHS if row["below_four_fifths"] else "",
                )
                lines.append(
                    [
                        name,
                        words.format_name(row["group"]),
                        words.format_people(row["count"]),
                        build_rate_cell(row["selection_rate"], row["selection_rate_interval"]),
                        Cell("reference") if row["group"] == table["reference"] else ratio,
                        build_p_value_cell(row["p_value"], row["significant"]),
                        *([format_percent(row["tpr"]), format_percent(row["fpr"])] if has_outcomes else []),
                    ]
                )
        headers = [
            heading,
            "Group",
            "People",
            "Selection rate",
            "Impact ratio",
            "p-value",
            *(["TPR", "FPR"] if has_outcomes else []),
        ]
        if lines:
            blocks.append(
                _build_table(f"By {words.format_columns(tables[0]['by'])}.", headers, lines, max_rows, text_columns=2)
            )
    return blocks
