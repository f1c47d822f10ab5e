"""Stating in plain words what an audit finds within segments, under controls, in amounts and at each stage."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from fairops.core.audit.sample import ERROR
from fairops.report import words
from fairops.report.parts import Fact, make_finding
from fairops.results.audit import Adjusted, AmountFigures, Audit, AuditRow, AuditTable, NotAdjusted, Stratified
from fairops.results.common import Finding
from fairops.wording import (
    UNDER_FOUR_FIFTHS,
    format_amount,
    format_count,
    format_difference,
    format_percent,
    format_points,
    list_briefly,
)

WHY_NOT_ADJUSTED: dict[NotAdjusted, str] = {
    "one_decision": "everyone in it, or in the reference group, got the same decision",
    "no_overlap": "nobody in the reference group has controls like its people's",
    "separation": "the controls settle the decisions completely or nearly so, which leaves nothing to compare",
    "too_many_groups": "the table has too many groups for one model",
    "withheld": "its figures are withheld",
}
_STRONG_PROXY = 0.25  # at which two bell-shaped groups are told apart with an AUC of about 0.8
_MATERIAL_DIFFERENCE = 0.1  # standard deviations. With enough people every difference is significant.
_MOST_NAMED = 3


def describe_disagreements(audit: Audit) -> Iterator[Finding]:
    """Yield a finding for each group of which the pooled figures say one thing, and the segments another."""
    for table in audit["tables"]:
        disagreeing = [
            (row, each) for row in table["rows"] if (each := row.get("stratified")) and _disagrees(row, each)
        ]
        for row, stratified in sorted(disagreeing, key=lambda pair: -pair[0]["count"])[:_MOST_NAMED]:
            pooled = _describe_direction(row["significant"], (row["impact_ratio"] or 0) < 1)
            within = _describe_direction(stratified["significant"], (stratified["shortfall"] or 0) > 0)
            yield make_finding(
                "attention",
                f"The pooled figures and the segments disagree on {words.format_name(row['group'])}. Over everyone its "
                f"selection rate {pooled} that of {words.format_name(table['reference'])} (impact ratio "
                f"{words.format_ratio(row['impact_ratio'])}). Within the same {_name_segments(audit)} it {within} it "
                f"({_describe_stratified(stratified)}). {_explain_disagreement(row, stratified)}",
            )


def list_analysis_findings(audit: Audit, full: Audit) -> Iterator[Finding]:
    """Yield the findings of every further analysis that the audit has. `full` is the edition that withholds nothing."""
    yield from describe_comparisons(audit)
    for stage in audit["stages"]:
        yield _describe_lowest_ratio(f"At the stage {words.shorten(stage['stage'])}", stage["tables"])
    for cutoff in audit["thresholds"]:
        yield _describe_lowest_ratio(f"At the cut-off {cutoff['threshold']:.15g}", cutoff["tables"])
    yield from _describe_withheld_parts(audit, full)


def describe_comparisons(audit: Audit) -> Iterator[Finding]:
    """Yield each table's findings within segments, under controls and in amounts, with their statistics."""
    for table in audit["tables"]:
        yield from _describe_segments(audit, table)
        yield from _describe_adjusted(audit, table)
        yield from _describe_amounts(table)


def summarize_comparisons(audit: Audit) -> list[Fact]:
    """Return what `describe_comparisons` finds, as one statement for each analysis and without statistics."""
    rows = [(row, table) for table in audit["tables"] for row in table["rows"]]
    summaries = []
    if audit["by"] and audit["subject"]["kind"] != "amounts":
        summaries.append((f"Within the same {_name_segments(audit)}", _summarize_segments(audit)))
    if audit["controls"] and audit["subject"]["kind"] != "amounts":
        controls = list_briefly(words.shorten(each["name"]) for each in audit["controls"])
        summaries.append((f"Among people alike in {controls}", _summarize_adjusted([row for row, _ in rows])))
    for column in dict.fromkeys(column for row, _ in rows for column in row.get("amounts", {})):
        summaries.append((f"In {words.shorten(column)}", _summarize_amount(column, rows)))
    return [
        Fact(label, text, flag="needs attention" if is_pressing else "") for label, (text, is_pressing) in summaries
    ]


def _summarize_segments(audit: Audit) -> tuple[str, bool]:
    """Return which groups fare worse within segments, and whether that needs attention."""
    rows = [row for table in audit["tables"] for row in table["rows"]]
    tested = [(row, each) for row in rows if (each := row.get("stratified")) and each["shortfall"] is not None]
    if not tested:
        return "No group can be compared.", False
    lower = [pair for pair in tested if pair[1]["significant"] and (pair[1]["shortfall"] or 0) > 0]
    lower.sort(key=lambda pair: pair[1]["impact_ratio"] or 0)
    names = [f"{words.format_name(row['group'])} ({words.format_ratio(each['impact_ratio'])})" for row, each in lower]
    text = f"Accepted less often than sampling noise explains, with the impact ratio: {list_briefly(names)}."
    if not lower:
        text = "No group is accepted less often than sampling noise explains."
    if uneven := [words.format_name(row["group"]) for table in audit["tables"] for row in _list_uneven(audit, table)]:
        text += f" The result differs from one {_name_segments(audit)} to another for {list_briefly(uneven)}."
    return text, bool(lower or uneven)


def _summarize_adjusted(rows: Sequence[AuditRow]) -> tuple[str, bool]:
    """Return which groups fare worse under the controls, and whether that needs attention."""
    measured = [(row, each) for row in rows if (each := row.get("adjusted")) and each["odds_ratio"] is not None]
    if not measured:
        return "No group can be compared.", False
    lower = sorted((pair for pair in measured if _is_lower(pair[1])), key=lambda pair: pair[1]["marginal_effect"] or 0)
    names = [
        f"{words.format_name(row['group'])} ({format_points(each['marginal_effect'], signed=True)})"
        for row, each in lower
    ]
    text = f"Accepted less often than sampling noise explains, with the gap that remains: {list_briefly(names)}."
    if not lower:
        text = "No group is accepted less often than sampling noise explains."
    shares = [item for row in rows if (each := row.get("adjusted")) for item in each["proxy_by_control"].items()]
    if proxies := dict.fromkeys(words.shorten(name) for name, share in shares if share >= _STRONG_PROXY):
        text += f" Take care: {list_briefly(proxies)} may stand in for the group itself, which would hide a disparity."
    return text, bool(lower or proxies)


def _summarize_amount(column: str, rows: Sequence[tuple[AuditRow, AuditTable]]) -> tuple[str, bool]:
    """Return which groups stand out in an amount, and whether that needs attention."""
    amounts = [(row, table, row["amounts"][column]) for row, table in rows if column in row.get("amounts", {})]
    measured = [each for each in amounts if each[2]["difference"] is not None]
    if not measured:
        return "No group can be compared.", False
    notable = sorted(
        (each for each in measured if _stands_out(each[2])), key=lambda each: -abs(each[2]["difference"] or 0)
    )
    if not notable:
        return "No group's average stands out from the reference group's.", False

    def describe(row: AuditRow, table: AuditTable, amount: AmountFigures) -> str:
        text = f"{format_amount(amount['difference'], signed=True)} against {words.format_name(table['reference'])}"
        if amount["adjusted_difference"] is not None:
            text += f", and {format_amount(amount['adjusted_difference'], signed=True)} with the same controls"
        return f"{words.format_name(row['group'])} ({text})"

    return f"The average stands out for {list_briefly((describe(*each) for each in notable), 5)}.", True


def _list_uneven(audit: Audit, table: AuditTable) -> list[AuditRow]:
    """Return the rows whose result differs between segments by more than sampling noise."""
    tested = [(row, each) for row in table["rows"] if (each := row.get("stratified")) and each["shortfall"] is not None]
    error = (1 - audit["confidence"]) / max(len(tested), 1)
    return [
        row for row, each in tested if each["homogeneity_p_value"] is not None and each["homogeneity_p_value"] < error
    ]


def _disagrees(row: AuditRow, stratified: Stratified) -> bool:
    if row["impact_ratio"] is None or stratified["shortfall"] is None:
        return False
    if row["significant"] and stratified["significant"]:
        return (row["impact_ratio"] < 1) != (stratified["shortfall"] > 0)
    return bool(row["significant"]) != bool(stratified["significant"])


def _describe_direction(is_significant: bool | None, is_lower: bool) -> str:
    if not is_significant:
        return "does not differ significantly from"
    return "is significantly below" if is_lower else "is significantly above"


def _explain_disagreement(row: AuditRow, stratified: Stratified) -> str:
    """Return why they may differ. Small segments can also just lack the evidence that the pooled figures have."""
    pooled, interval = row["impact_ratio"] or 0.0, stratified["impact_ratio_interval"]
    if interval is None or interval[0] <= pooled <= interval[1]:
        return "The two ratios are compatible, so this may only be a difference in how much evidence each has."
    return "The groups are spread differently over the segments, and the segments accept at different rates."


def _name_segments(audit: Audit) -> str:
    return words.format_columns(audit["by"])


def _describe_stratified(stratified: Stratified) -> str:
    ratio = f"impact ratio {words.format_ratio(stratified['impact_ratio'])}"
    if interval := stratified["impact_ratio_interval"]:
        ratio += f", {words.format_interval(interval, 1, '#.3g')}"
    return f"{ratio}; " + ("p < 0.0001" if (stratified["p_value"] or 0) < 1e-4 else f"p = {stratified['p_value']:.2g}")


def _describe_segments(audit: Audit, table: AuditTable) -> Iterator[Finding]:
    """Yield the group that fares worst within segments, and the groups whose results differ between segments."""
    compared = [(row, each) for row in table["rows"] if (each := row.get("stratified"))]
    tested = [(row, each) for row, each in compared if each["shortfall"] is not None]
    by, within = f"By {words.format_columns(table['by'])}", f"within the same {_name_segments(audit)}"
    lower = [(row, each) for row, each in tested if each["significant"] and (each["shortfall"] or 0) > 0]
    if lower:
        row, worst = min(lower, key=lambda pair: pair[1]["impact_ratio"] or 0)
        others = f" So are {format_count(len(lower) - 1, 'other group')}." if len(lower) > 2 else ""
        others = " So is one other group." if len(lower) == 2 else others
        yield make_finding(
            "attention",
            f"{by}, {within}, {words.format_name(row['group'])} is accepted significantly less often than "
            f"{words.format_name(table['reference'])} ({_describe_stratified(worst)}), with a shortfall of "
            f"{worst['shortfall']:,.1f}.{others}",
        )
    elif tested:
        reference = words.format_name(table["reference"])
        yield make_finding("info", f"{by}, {within}, no group is accepted significantly less often than {reference}.")
    if untested := [words.format_name(row["group"]) for row, each in compared if each["shortfall"] is None]:
        why = f"no segment with both decisions has both the reference group and {list_briefly(untested)}"
        if table["estimated"]:
            why = f"the probabilities tell too little of {list_briefly(untested)}"
        yield make_finding("unmeasured", f"{by}, {why}, so nothing can be said of them {within}.")
    if uneven := _list_uneven(audit, table):
        yield make_finding(
            "attention",
            f"{by}, the result for {list_briefly(words.format_name(row['group']) for row in uneven)} differs "
            "from one segment to another by more than sampling noise, so one common ratio does not tell the whole "
            "story. Read the segments' own tables.",
        )


def _describe_adjusted(audit: Audit, table: AuditTable) -> Iterator[Finding]:
    """Yield the group that fares worst under the controls, any control that may be a proxy, and what has no figure."""
    rows = [(row, each) for row in table["rows"] if (each := row.get("adjusted"))]
    by, controls = f"By {words.format_columns(table['by'])}", list_briefly(each["name"] for each in audit["controls"])
    if measured := [(row, each) for row, each in rows if each["odds_ratio"] is not None]:
        row, worst = min(measured, key=lambda pair: (not _is_lower(pair[1]), pair[1]["odds_ratio"] or 0))
        evidence = _describe_evidence(worst["significant"], worst["p_value"])
        yield make_finding(
            "attention" if _is_lower(worst) else "info",
            f"{by}, the odds of selection for {words.format_name(row['group'])} are {worst['raw_odds_ratio']:.2f} "
            f"times those for {words.format_name(table['reference'])}, and {worst['odds_ratio']:.2f} times "
            f"({words.format_interval(worst['odds_ratio_interval'], 1, '.2f')}) among people alike in {controls}. "
            f"{evidence}. {_describe_explained(worst)}",
        )
    proxies = [(share, name, row) for row, each in rows for name, share in each["proxy_by_control"].items()]
    if strong := [each for each in proxies if each[0] >= _STRONG_PROXY]:
        share, name, row = max(strong, key=lambda each: each[0])
        yield make_finding(
            "attention",
            f"{by}, {words.shorten(name)} alone goes far to tell {words.format_name(row['group'])} from "
            f"{words.format_name(table['reference'])} (R² {share:.2f}). It may be a proxy for the group, and adjusting "
            "for a proxy hides a disparity.",
        )
    for reason, why in WHY_NOT_ADJUSTED.items():
        if names := [words.format_name(row["group"]) for row, each in rows if each["reason"] == reason]:
            yield make_finding("unmeasured", f"{by}, there is no adjusted odds ratio for {list_briefly(names)}: {why}.")


def _describe_evidence(is_significant: bool | None, p_value: float | None) -> str:
    if is_significant:
        return "Sampling noise does not explain the difference"
    alone = p_value is not None and p_value < ERROR
    return (
        "Among so many comparisons, sampling noise could explain that" if alone else "Sampling noise could explain that"
    )


def _is_lower(adjusted: Adjusted) -> bool:
    return bool(adjusted["significant"]) and (adjusted["odds_ratio"] or 0) < 1


def _describe_explained(adjusted: Adjusted) -> str:
    parts = sorted(adjusted["explained"].items(), key=lambda pair: -abs(pair[1]))
    largest = [f"{words.shorten(name)} for {100 * part:+.1f}" for name, part in parts[:_MOST_NAMED]]
    return (
        f"Of a gap of {format_points(adjusted['raw_gap'])} in the selection rate, the controls account for "
        f"{100 * sum(adjusted['explained'].values()):+.1f} ({', '.join(largest)})."
    )


def _describe_amounts(table: AuditTable) -> Iterator[Finding]:
    """Yield for each amount the group that differs most from the reference group, in either direction."""
    by = f"By {words.format_columns(table['by'])}"
    for column in table["rows"][0].get("amounts", {}) if table["rows"] else []:
        measured = [
            (row, row["amounts"][column]) for row in table["rows"] if row["amounts"][column]["difference"] is not None
        ]
        if not measured:
            yield make_finding(
                "unmeasured", f"{by}, no group's {words.shorten(column)} can be compared with another's."
            )
            continue
        row, furthest = max(
            measured, key=lambda pair: (_stands_out(pair[1]), abs(pair[1]["standardized_difference"] or 0))
        )
        text = (
            f"{by}, {words.shorten(column)} averages {format_amount(furthest['mean'])} for "
            f"{words.format_name(row['group'])}, which differs from {words.format_name(table['reference'])} by "
            f"{format_difference(furthest['difference'], furthest['difference_interval'])}"
        )
        if furthest["standardized_difference"] is not None:
            text += f", or {furthest['standardized_difference']:+.2f} standard deviations"
        text += (
            "." if furthest["significant"] or furthest["p_value"] is None else ", which sampling noise could explain."
        )
        if furthest["adjusted_difference"] is not None:
            adjusted = format_difference(furthest["adjusted_difference"], furthest["adjusted_difference_interval"])
            text += f" Among people alike in the controls it differs by {adjusted}."
        yield make_finding("attention" if _stands_out(furthest) else "info", text)


def _stands_out(amount: AmountFigures) -> bool:
    """Return whether a difference is significant and large enough to matter, raw or adjusted."""
    difference, standardized = amount["difference"] or 0.0, amount["standardized_difference"]
    if standardized is None:  # nobody differs from their own group's mean
        return bool(difference) and amount["mean_interval"] is not None
    if amount["significant"] and abs(standardized) >= _MATERIAL_DIFFERENCE:
        return True
    deviation = abs(difference / standardized) if standardized else 0.0
    return (
        bool(amount["adjusted_significant"])
        and abs(amount["adjusted_difference"] or 0) >= _MATERIAL_DIFFERENCE * deviation
    )


def _describe_lowest_ratio(at: str, tables: list[AuditTable]) -> Finding:
    """Return the lowest impact ratio that is under four fifths and significant, or else the lowest."""
    compared = [
        (row, table)
        for table in tables
        for row in table["rows"]
        if row["impact_ratio"] is not None and row["group"] != table["reference"]
    ]
    if not compared:
        return make_finding("unmeasured", f"{at}, too few people can be shown or compared for an impact ratio.")
    row, table = min(
        compared,
        key=lambda pair: (not (pair[0]["below_four_fifths"] and pair[0]["significant"]), pair[0]["impact_ratio"] or 0),
    )
    under = f", which is {UNDER_FOUR_FIFTHS}" if row["below_four_fifths"] else ""
    return make_finding(
        "attention" if row["below_four_fifths"] else "info",
        f"{at}, {words.format_name(row['group'])} is accepted at {format_percent(row['selection_rate'])}: "
        f"an impact ratio of {words.format_ratio(row['impact_ratio'])} against "
        f"{words.format_name(table['reference'])}{under}. {_describe_evidence(row['significant'], row['p_value'])}.",
    )


def _describe_withheld_parts(audit: Audit, full: Audit) -> Iterator[Finding]:
    """Yield the groups that the main tables show and a further analysis does not, lest the rest pass for everyone."""
    shown = [row["group"] for table in audit["tables"] for row in table["rows"] if row["selected"] is not None]
    in_full = _list_groups_by_analysis(full)
    for analysis, groups in _list_groups_by_analysis(audit).items():
        hidden = Counter(in_full[analysis]) - Counter(groups)
        if names := [name for name in map(words.format_name, shown) if name in hidden]:
            yield make_finding(
                "unmeasured",
                f"Figures {analysis} are withheld for {list_briefly(names)}, because they would reveal decisions on "
                f"fewer than {audit['least_cell']} people. The full edition has them.",
            )


def _list_groups_by_analysis(audit: Audit) -> dict[str, list[str]]:
    """Return the name of the group of every row that each analysis has."""

    def list_groups(tables: Iterable[AuditTable]) -> list[str]:
        return [
            words.format_name(row["group"])
            for table in tables
            for row in table["rows"]
            if "decisions" not in row["withheld"]
        ]

    # A reference has no figures across segments, and the two editions' references can differ.
    stratified = [
        row
        for table in audit["tables"]
        for row in table["rows"]
        if row.get("stratified") or (audit["segments"] and row["group"] == table["reference"])
    ]
    return {
        "for single segments": list_groups(table for each in audit["segments"] for table in each["tables"]),
        "across segments": [words.format_name(row["group"]) for row in stratified],
        "by stage": list_groups(table for each in audit["stages"] for table in each["tables"]),
        "by cut-off": list_groups(table for each in audit["thresholds"] for table in each["tables"]),
        "by month": list_groups(table for each in audit["months"] for table in each["tables"]),
    }
