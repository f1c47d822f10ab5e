"""What an audit says of groups that are known only as probabilities: its findings, and a section of its page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from fairops.core.estimation.counts import ENOUGH_PEOPLE
from fairops.report import words
from fairops.report.chart import STYLES
from fairops.report.figures import make_roc_chart
from fairops.report.four_fifths import list_compared_rows, rank_by_harm, sort_rows
from fairops.report.parts import Block, Cell, Figures, Section, Table, make_finding
from fairops.results.audit import Audit, AuditRow, AuditTable
from fairops.results.common import Finding
from fairops.results.estimation import Estimation, NotEstimated, OtherEstimate, ReportedInfo
from fairops.wording import NOT_MEASURABLE, RATE_NAMES, format_percent, format_ratio, list_briefly

WHY_NOT_ESTIMATED: dict[NotEstimated, str] = {
    "nobody": "nobody may be in the group",
    "no_variation": "the probabilities hardly differ between people of one place, so place and group cannot be told "
    "apart. Use probabilities that draw on names too",
    "too_weak": f"the probabilities tell less than {ENOUGH_PEOPLE} people of known group would. Audit more dates, or "
    "join rare groups with groups.merge",
    "impossible": "the estimate is impossible, such as a rate under 0% or over 100%. Either the true rate is near that "
    "end, or one of the two assumptions fails",
    "no_outcomes": "the outcomes do not allow it",
    "no_reference": "the reference group's rate cannot be measured, or is zero",
    "too_close_to_tell": "the ratio is four fifths or more, but its interval reaches under that",
    "no_method": "there is no sound way to estimate it",
    "withheld": "it is withheld",
}
_MEASURES = {"impact_ratio": "impact ratio", **{rate: RATE_NAMES[rate] for rate in ("tpr", "fpr")}}
_RARELY = 0.1  # where no group is accepted more often, an estimate under 0 may be mere noise
_OWN_REASONS = ("no_variation", "too_weak", "impossible", "no_reference")


def state_estimation(estimation: Estimation | None) -> list[str]:
    """Return a sentence that says which groups are estimated, and on what assumptions, if any are."""
    if not estimation:
        return []
    first, second = estimation["assumptions"]
    columns = words.capitalize(" and ".join(estimation["columns"]))
    verb = "is" if len(estimation["columns"]) == 1 else "are"
    return [f"{columns} {verb} estimated from probabilities. The figures hold if {first}, and if {second}."]


def list_undecided_groups(audit: Audit) -> list[str]:
    """Return the estimated groups of which it cannot be told whether they are under four fifths."""
    return [
        words.format_name(row["group"])
        for table in audit["tables"]
        for row in table["rows"]
        if table["estimated"] and row["below_four_fifths"] is None and not (row["excluded"] or row["withheld"])
    ]


def list_estimation_findings(audit: Audit) -> Iterator[Finding]:
    """Yield what cannot be measured and why, and how the worst ratio moves under other probabilities and methods."""
    for table in audit["tables"]:
        if table["estimated"]:
            yield from _describe_extremes(table)
            yield from _describe_unmeasured(table)
            if len(table["by"]) == 1:
                yield from _describe_other_estimates(table)


def build_estimation_section(audit: Audit, max_rows: int) -> list[Section]:
    """Return the section on how far the estimates can be trusted, if any group is estimated."""
    if not (estimation := audit["estimation"]):
        return []
    blocks: list[Block] = []
    if audit["subject"]["kind"] != "amounts":
        blocks.append(
            "The probabilities may be miscalibrated. So each impact ratio is also given as it would be if the odds of "
            "every group but the largest were truly half, or twice, what the probabilities say. Many examiners' tools "
            "weight each person by their probabilities. That understates every gap, and is given only to compare with."
        )
        blocks += [_build_scenario_table(table, max_rows) for table in audit["tables"] if table["estimated"]]
    for reported in estimation["reported"]:
        blocks += _describe_calibration(reported)
    return [Section("How far the estimated groups can be trusted", blocks)]


def draw_estimated_curves(table: AuditTable) -> list[Figures]:
    """Return the ROC curves of an estimated table's largest groups, each with its intervals as a band."""
    drawn = sorted(table["rows"], key=lambda row: -row["count"])[: len(STYLES)]
    chart, legend = make_roc_chart("Estimated ROC curves"), []
    curves = [[point for point in table.get("roc", []) if point["group"] == row["group"]] for row in drawn]
    for points in filter(None, curves):
        # The best corner of each point's intervals, and back along the worst.
        xs = [each["fpr_interval"][0] for each in points] + [each["fpr_interval"][1] for each in reversed(points)]
        ys = [each["tpr_interval"][1] for each in points] + [each["tpr_interval"][0] for each in reversed(points)]
        chart.draw_area(xs, ys)
    for row, points, style in zip(drawn, curves, STYLES, strict=False):
        if points:
            chart.draw_line([1, *(each["fpr"] for each in points), 0], [1, *(each["tpr"] for each in points), 0], style)
            legend.append((words.format_name(row["group"]), style))
    caption = "TPR against FPR as the cut-off moves. The shade is where the 95% intervals leave each curve."
    return [Figures(caption, [chart], legend)] if legend else []


def _describe_extremes(table: AuditTable) -> Iterator[Finding]:
    """Yield a finding where a selection rate is impossible in a way that points to a very large disparity."""
    by = f"By {words.format_columns(table['by'])}"
    rates = {
        words.format_name(row["group"]): rate for row in table["rows"] if (rate := row["selection_rate"]) is not None
    }
    under, over = (
        [words.format_name(row["group"]) for row in table["rows"] if row.get("impossible") == side]
        for side in ("under", "over")
    )
    doubt = "or the decisions depend on names themselves. Either needs looking into."
    if under and (over or max(rates.values(), default=0) > _RARELY):
        yield make_finding(
            "attention",
            f"{by}, the estimated selection rate of {list_briefly(under)} is under 0%. So either almost none of them "
            f"are accepted, which is far under four fifths, {doubt}",
        )
    if over and (lower := [name for name, rate in rates.items() if rate < 0.8]):
        yield make_finding(
            "attention",
            f"{by}, the estimated selection rate of {list_briefly(over)} is over 100%. So either almost all of them "
            f"are accepted, which puts {list_briefly(lower)} under four fifths, {doubt}",
        )


def _describe_unmeasured(table: AuditTable) -> Iterator[Finding]:
    by = f"By {words.format_columns(table['by'])}"
    names: dict[tuple[str, NotEstimated], list[str]] = defaultdict(list)
    for row in table["rows"]:
        reasons = row["not_measured"]
        own = {measure: reasons[measure] for measure in _MEASURES if reasons.get(measure) in _OWN_REASONS}
        if reasons.get("selection_rate") in ("no_variation", "too_weak"):
            names["the rates", reasons["selection_rate"]].append(words.format_name(row["group"]))
            continue
        for measure, reason in own.items():
            names[f"the {_MEASURES[measure]}", reason].append(words.format_name(row["group"]))
        if "below_four_fifths" in reasons:
            names["the place against four fifths", "too_close_to_tell"].append(words.format_name(row["group"]))
    for (what, reason), groups in names.items():
        text = f"{by}, {what} of {list_briefly(groups)} cannot be measured: {WHY_NOT_ESTIMATED[reason]}."
        yield make_finding("unmeasured", text)


def _describe_other_estimates(table: AuditTable) -> Iterator[Finding]:
    if not (rows := list_compared_rows(table)) or any("impossible" in row for row in table["rows"]):
        return
    worst = min(rows, key=rank_by_harm)
    name, ratio = words.format_name(worst["group"]), worst["impact_ratio"] or 0.0
    if "odds_halved" in worst:
        halved, doubled = worst["odds_halved"]["impact_ratio"], worst["odds_doubled"]["impact_ratio"]
        crosses = any(each is not None and (each < 0.8) != (ratio < 0.8) for each in (halved, doubled))
        yield make_finding(
            "attention" if crosses else "info",
            f"The impact ratio of {name}, {format_ratio(ratio)}, would be {format_ratio(halved)} if the odds of every "
            f"group but the largest were truly half what the probabilities say, and {format_ratio(doubled)} if they "
            "were twice. "
            + ("That crosses four fifths, so the finding depends on the proxy's calibration." if crosses else "")
            + ("" if crosses or None in (halved, doubled) else "Neither crosses four fifths."),
        )
        yield make_finding(
            "info",
            f"Weighting each person by their probabilities, as an examiner's tools may, gives {name} an impact ratio "
            f"of {format_ratio(worst['weighted']['impact_ratio'])}. That method understates the gap.",
        )


def _build_scenario_table(table: AuditTable, max_rows: int) -> Table:
    rows = [row for row in sort_rows(table) if "weighted" in row]
    headers = ["Group", "Estimate", "Odds halved", "Odds doubled", "Weighted\nunderstates the gap"]
    has_uncorrected = any("uncorrected" in row for row in rows)
    if has_uncorrected:
        headers.append("Uncorrected\nwith the probabilities as given")

    def list_cells(row: AuditRow) -> Sequence[Cell | str]:
        own: OtherEstimate = {"selection_rate": row["selection_rate"], "impact_ratio": row["impact_ratio"]}
        others = [own, row.get("odds_halved"), row.get("odds_doubled"), row["weighted"], row.get("uncorrected")]
        return [words.format_name(row["group"]), *map(_build_estimate_cell, others[: len(headers) - 1])]

    caption = f"Impact ratios by {words.format_columns(table['by'])}, each with its selection rate under it."
    return Table(caption, headers, [list_cells(row) for row in rows[:max_rows]], max(len(rows) - max_rows, 0))


def _build_estimate_cell(estimate: OtherEstimate | None) -> Cell:
    if estimate is None:
        return Cell("")
    if estimate["selection_rate"] is None:
        return Cell(NOT_MEASURABLE)
    return Cell(format_ratio(estimate["impact_ratio"], missing="no ratio"), format_percent(estimate["selection_rate"]))


def _describe_calibration(reported: ReportedInfo) -> list[Block]:
    intro = f"{words.format_people(reported['people'])} reported their {reported['column']}, and count in that group. "
    intro += "A calibrated proxy expects about as many of each group as reported it, at every probability. "
    if reported["corrected"]:
        intro += (
            f"To correct the others' probabilities, each was raised to the power {reported['power']:.2f}, and each "
            "group's odds were multiplied by its factor."
        )
    else:
        intro += "They are too few, or too unevenly spread over the groups, to correct the others' probabilities."
    totals = [
        [
            each["group"],
            *(words.format_people(round(each[key])) for key in ("reported", "expected")),
            f"{each['odds_factor']:.2f}",
        ]
        for each in reported["groups"]
    ]
    bands = [
        [
            each["group"],
            f"{band['low']:.0%} to {band['high']:.0%}",
            words.format_people(band["people"]),
            format_percent(band["expected"]),
            format_percent(band["reported"]),
        ]
        for each in reported["groups"]
        for band in each["bands"]
    ]
    return [
        intro,
        Table("Among those who have probabilities too.", ["Group", "Reported", "Expected", "Factor"], totals),
        Table(
            "The same by probability.",
            ["Group", "Probability", "People", "Expected", "Reported"],
            bands,
            text_columns=2,
        ),
    ]
