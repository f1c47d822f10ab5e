"""The page of a search for a less discriminatory alternative."""

from collections.abc import Callable, Sequence

from fairops.report import words
from fairops.report.alternatives_findings import describe_cutoff
from fairops.report.chart import GUIDE, PLAIN, STYLES, Axis, Chart, Style
from fairops.report.estimated_groups import state_estimation
from fairops.report.parts import Answer, Block, Cell, Figures, Page, Section, Table, render_page, select_top
from fairops.report.terms import Terms, choose_loss_pattern, format_loss
from fairops.report.version_findings import is_under_four_fifths
from fairops.results.alternatives import Alternatives, FrontierMeasure, GroupUnderRule, RuleSummary
from fairops.wording import (
    NOT_MEASURABLE,
    UNDER_FOUR_FIFTHS,
    format_difference,
    format_headcount,
    format_percent,
    format_points,
)

_IN_USE = Style("#222222", "", STYLES[5].marker)
_CANDIDATE_STYLES = STYLES[:5]
_SUMMARY_HEADERS = ["Score", "Accepts", "Selection rate", "Loss per person", "Lowest impact ratio", "TPR gap"]
_DIFFERENCES = "Small print is the difference from the rule in use, with its 95% interval."


def render_alternatives_page(result: Alternatives) -> str:
    """Return the page of `fairops alternatives` as HTML."""
    subject = result["subject"]
    dates = f", {subject['first_date']} to {subject['last_date']}" if subject["first_date"] else ""
    left_out = f" {words.format_people(subject['left_out'])} more, in very small groups, are left out."
    subtitle = f"{format_headcount(subject['people'])} from {subject['source']}{dates}."
    subtitle += left_out if subject["left_out"] else ""

    terms = Terms(None, result["settings"]["favorable_means"], result["settings"]["cost_unit"])

    def build_page(max_rows: int) -> Page:
        sections = [
            Section("Each score, accepting as many people as now", _describe_candidates(result, terms)),
            Section("Each group", _build_groups(result, max_rows)),
        ]
        statistics = [
            *_build_frontier(result, max_rows),
            Section("What was tried", [*_describe_method(result), _build_tried_table(result)]),
        ]
        title = f"{result['name']}: search for a less discriminatory alternative"
        return Page(title, subtitle, _state_answer(result), sections, statistics, result["notes"])

    return render_page(build_page)


def _state_answer(result: Alternatives) -> Answer:
    """Return the findings, with the verdict's first sentence as the headline."""
    verdict, *others = (finding["text"] for finding in result["findings"])
    others += state_estimation(result["estimation"])
    if recommended := result["recommended"]:
        headline = (
            f"A less discriminatory alternative was found: accept {recommended['score']} of "
            f"{describe_cutoff(recommended)}."
        )
        step = "Take it to whoever answers for these decisions, with this folder as the record of the search."
        return Answer("doubtful", headline, [verdict.removeprefix(headline).strip(), step, *others])
    headline, _, reasons = verdict.partition(". ")
    if result["verdict"] == "none_found":
        headline = "No less discriminatory alternative was found"
        others.append("Search again when you have other scores.")
    return Answer("plain", f"{headline}.", [reasons, *others])


def _describe_candidates(result: Alternatives, terms: Terms) -> list[Block]:
    """Return what a loss is, and a table of the rule in use and the candidates."""
    has_outcomes = result["subject"]["labels"] == "usable"
    baseline = result["baseline"]
    rows = [_list_summary_cells(baseline, Cell("Rule in use", baseline["score"] or ""), result)]
    for candidate in result["candidates"]:
        flag = "recommended" if candidate == result["recommended"] else ""
        flag = flag if candidate["rate_matched"] else "accepts more or fewer"
        rows.append(_list_summary_cells(candidate, Cell(words.shorten(candidate["score"] or ""), flag=flag), result))
    caption = f"On all the people. {_DIFFERENCES}" + ("" if has_outcomes else " Loss and TPR need everyone's outcomes.")
    costs = result["settings"]["false_positive_cost"], result["settings"]["false_negative_cost"]
    meanings = {
        "Selection rate": terms.explain_rate("selection_rate"),
        "Loss per person": terms.name_loss_unit(*costs),
        "Lowest impact ratio": "the lowest group's selection rate over the reference's",
        "TPR gap": f"between groups, in {terms.explain_rate('tpr')}",
    }
    headers = [f"{header}\n{meanings.get(header, '')}" for header in _SUMMARY_HEADERS]
    return [terms.explain_loss(*costs), Table(caption, headers, rows, text_columns=2)]


def _list_summary_cells(rule: RuleSummary, name: Cell, result: Alternatives) -> list[Cell | str]:
    """Return a rule's row under _SUMMARY_HEADERS."""
    # What the search could not measure for any rule is not a secret.
    no_ratio = NOT_MEASURABLE if _lacks_groups(result) else "withheld"
    no_loss = "withheld" if result["subject"]["labels"] == "usable" else NOT_MEASURABLE
    no_gap = f"withheld or {NOT_MEASURABLE}" if no_loss == no_ratio == "withheld" else NOT_MEASURABLE
    ratio = format_difference(
        rule["lowest_impact_ratio_difference"], rule["lowest_impact_ratio_difference_interval"], ".3f", ""
    )
    gap = format_difference(rule["tpr_gap_difference"], rule["tpr_gap_difference_interval"], "points", "")
    return [
        name,
        describe_cutoff(rule),
        format_percent(rule["selection_rate"], missing="withheld"),
        Cell(
            no_loss if rule["loss"] is None else format_loss(rule["loss"]),
            format_difference(
                rule["loss_difference"],
                rule["loss_difference_interval"],
                choose_loss_pattern(result["baseline"]["loss"]),
                "",
            ),
        ),
        Cell(
            words.format_ratio(rule["lowest_impact_ratio"]) if rule["lowest_group"] else no_ratio,
            f"{words.format_name(rule['lowest_group'])}\n{ratio}".strip() if rule["lowest_group"] else "",
        ),
        Cell(no_gap if rule["tpr_gap"] is None else format_points(rule["tpr_gap"]), gap),
    ]


def _lacks_groups(result: Alternatives) -> bool:
    """Return whether no table has two groups to compare."""
    tables = [tuple(row["group"]) for row in result["baseline"]["groups"] if row["compared"]]
    return len(set(tables)) == len(tables)


def _build_groups(result: Alternatives, max_rows: int) -> list[Table]:
    """Return a table of the largest groups' impact ratios under each rule, and one of their TPRs if there are any."""
    in_use = result["baseline"]["groups"]
    shown = select_top(range(len(in_use)), max_rows, lambda index: (in_use[index]["count"],))
    columns = [in_use, *(candidate["groups"] for candidate in result["candidates"])]
    headers = ["Group", "People", "Rule in use", *(words.shorten(each["score"] or "") for each in result["candidates"])]

    def build_table(caption: str, build_cell: Callable[[GroupUnderRule], Cell]) -> Table:
        rows: list[list[Cell | str]] = [
            [
                Cell(words.format_name(in_use[index]["group"]), words.format_columns(list(in_use[index]["group"]))),
                words.format_people(in_use[index]["count"]),
                *(build_cell(column[index]) for column in columns),
            ]
            for index in shown
        ]
        return Table(f"{caption} {_DIFFERENCES}", headers, rows, len(in_use) - len(shown))

    tables = [build_table("Each group's impact ratio.", _build_ratio_cell)]
    if result["subject"]["labels"] == "usable":
        tables.append(build_table("Each group's TPR.", _build_tpr_cell))
    return tables


def _build_ratio_cell(row: GroupUnderRule) -> Cell:
    if row["impact_ratio"] is None:
        return Cell("withheld" if row["withheld"] == "decisions" else "no reference shown")
    if row["reference"] == row["group"]:
        return Cell(words.format_ratio(1), "reference")
    difference = format_difference(row["impact_ratio_difference"], row["impact_ratio_difference_interval"], ".3f", "")
    flag = UNDER_FOUR_FIFTHS if is_under_four_fifths(row["impact_ratio"]) else ""
    return Cell(words.format_ratio(row["impact_ratio"]), difference, flag)


def _build_tpr_cell(row: GroupUnderRule) -> Cell:
    if row["tpr"] is None:
        return Cell("withheld" if row["withheld"] in ("decisions", "outcomes") else NOT_MEASURABLE)
    return Cell(
        format_percent(row["tpr"]),
        format_difference(row["tpr_difference"], row["tpr_difference_interval"], "points", ""),
    )


def _build_frontier(result: Alternatives, max_rows: int) -> list[Section]:
    """Return the section on the frontier, or none if it has no points."""
    frontier = result["frontier"]
    if not frontier:
        return []
    styles = dict(zip((each["score"] for each in result["candidates"]), _CANDIDATE_STYLES, strict=False))
    legend = [("rule in use", _IN_USE), *((words.shorten(name or ""), style) for name, style in styles.items())]
    if len(styles) < len(result["candidates"]):
        legend.append(("other scores", PLAIN))
    charts = [_draw_frontier(result, "impact_ratio", styles), _draw_frontier(result, "tpr_gap", styles)]
    rows = [_list_summary_cells(rule, Cell(words.shorten(rule["score"] or "")), result) for rule in frontier[:max_rows]]
    blocks: list[Block] = [
        "These cut-offs are beaten by no other on both loss and disparity. They were picked on all the people and not "
        "tested on others, and most accept more or fewer people than the rule in use.",
        Figures(
            "Small markers on the line are those cut-offs. Large markers are at the selection rate in use.",
            [chart for chart in charts if chart],
            legend,
            "wide",
        ),
        Table(f"The same cut-offs. {_DIFFERENCES}", _SUMMARY_HEADERS, rows, len(frontier) - len(rows), text_columns=2),
    ]
    return [Section("The best trade-offs", blocks)]


def _draw_frontier(result: Alternatives, measure: FrontierMeasure, styles: dict[str | None, Style]) -> Chart | None:
    """Return a chart of loss against one measure, or None if that frontier has no points."""

    def list_points(rules: Sequence[RuleSummary]) -> list[tuple[float, float]]:
        pairs = [
            (rule["lowest_impact_ratio" if measure == "impact_ratio" else "tpr_gap"], rule["loss"]) for rule in rules
        ]
        return [(x, y) for x, y in pairs if x is not None and y is not None]

    frontier = [rule for rule in result["frontier"] if measure in rule["best_for"]]
    if not frontier:
        return None
    xs, ys = zip(*list_points([*frontier, *result["candidates"], result["baseline"]]), strict=True)
    name = "lowest impact ratio" if measure == "impact_ratio" else "TPR gap"
    x_axis, y_axis = Axis.of(name, min(xs), max(xs)), Axis.of("loss per person", min(ys), max(ys))
    if measure == "tpr_gap":
        x_axis = Axis.of_points(name, max(xs))
    chart = Chart(f"Loss against the {name}", x_axis, y_axis, width=380, height=280)
    chart.draw_line([x for x, _ in list_points(frontier)], [y for _, y in list_points(frontier)], GUIDE)
    markers: list[tuple[RuleSummary, Style]] = [
        *((rule, styles.get(rule["score"], PLAIN).with_small_markers) for rule in frontier),
        *((rule, styles.get(rule["score"], PLAIN)) for rule in result["candidates"]),
        (result["baseline"], _IN_USE),
    ]
    for rule, style in markers:
        for x, y in list_points([rule]):
            chart.draw_markers([x], [y], style)
    return chart


def _describe_method(result: Alternatives) -> list[str]:
    settings = result["settings"]
    return [
        "Loss is among the people who have an outcome.",
        "The people are split in two at random, always in the same way. One candidate, at the selection rate in use, "
        "is chosen on the first half. It is recommended only if the second half shows that it raises a group's impact "
        "ratio, by more "
        f"than noise in the score would, for at most {100 * settings['max_loss_increase']:g}% more loss, and without "
        "pushing another group under four fifths, or under the ratio that the helped group had.",
    ]


def _build_tried_table(result: Alternatives) -> Table:
    rows = [
        [
            words.shorten(each["score"]),
            "higher" if each["higher_is_better"] else "lower",
            ", ".join(f"{threshold:.15g}" for threshold in each["thresholds"]),
        ]
        for each in result["tried"]
    ]
    return Table("Every cut-off that was tried.", ["Score", "Better", "Cut-offs"], rows, text_columns=3)
