"""The criteria side by side, as the page of `compare` and as a section of other pages."""

from collections.abc import Iterator

from fairops.core.counts import Counts
from fairops.core.groups import Key, make_group_key
from fairops.criteria import CRITERIA, RATES
from fairops.report import words
from fairops.report.chart import STYLES, Axis, Chart
from fairops.report.coin_cost import explain_coin_marks, format_other_loss, format_rule_loss
from fairops.report.figures import ROC_CAPTION, GroupCharts
from fairops.report.parts import Block, Cell, Figures, Page, Section, Table, make_finding, render_page, select_top
from fairops.report.table_cells import STRIP_CAPTION, build_rule_cell
from fairops.results.common import Finding
from fairops.results.versions import (
    ComparedRule,
    CompareResult,
    Comparison,
    FrontierPoint,
    RefusedRule,
    RuleInfo,
    SettingsInfo,
)
from fairops.wording import RATE_NAMES, format_percent, format_points


def render_comparison_page(name: str, comparison: CompareResult, counts: Counts) -> str:
    """Return the page of `fairops compare --report` as HTML."""
    group_charts = GroupCharts(counts)
    people = words.format_people(sum(levels.people.sum() for levels in counts.levels))
    subtitle = (
        f"{people} people from {comparison['data']['source']}, by {words.format_columns(counts.grouping.columns)}."
    )

    def build_page(max_rows: int) -> Page:
        sections = [build_criteria_section(comparison, group_charts, max_rows), _build_score_section(group_charts)]
        return Page(
            f"{name}: criteria compared", subtitle, list(_list_findings(comparison)), sections, comparison["notes"]
        )

    return render_page(build_page)


def _build_score_section(group_charts: GroupCharts) -> Section:
    """Return the section on the score itself: outcomes by score, its distribution, and the ROC curves."""
    charts = [*group_charts.draw_by_score(outcomes=True), group_charts.draw_roc("ROC curves", [])]
    return Section("The score", [Figures(ROC_CAPTION, charts, group_charts.legend)])


def build_criteria_section(comparison: Comparison, group_charts: GroupCharts, max_rows: int, *intro: str) -> Section:
    """Return the section on what each criterion would do, opening with the paragraphs of `intro`."""
    solved = [rule for rule in comparison["criteria"] if "refused" not in rule]
    settings = comparison["settings"]
    blocks: list[Block] = [
        *intro,
        f"A false positive costs {settings['false_positive_cost']:g} and a false negative "
        f"{settings['false_negative_cost']:g}. The tolerance is {settings['tolerance']:g}."
        + ("" if settings["randomize"] else " No rule may use a coin."),
        *(f"{_get_title(rule)} has no rule: {rule['refused']}" for rule in comparison["criteria"] if "refused" in rule),
    ]
    if solved:
        points = [group_charts.draw_roc(_get_title(rule), rule["groups"]) for rule in solved]
        probabilities = [
            group_charts.draw_probabilities(_get_title(rule), _index_rules_by_group(rule)) for rule in solved
        ]
        blocks += [
            _build_summary_table(solved, settings),
            *explain_coin_marks(comparison),
            _build_thresholds_table(solved, group_charts, max_rows),
            Figures(f"Markers are each criterion's operating points. {ROC_CAPTION}", points, group_charts.legend),
            Figures("The probability of acceptance against the score.", probabilities, group_charts.legend),
        ]
    return Section("What each criterion would do", [*blocks, *_draw_frontier(comparison["frontier"])])


def _list_findings(comparison: Comparison) -> Iterator[Finding]:
    """Yield a finding for each criterion: its loss and gaps, or why it has no rule."""
    for rule in comparison["criteria"]:
        if "refused" in rule:
            yield make_finding("unmeasured", f"{_get_title(rule)} has no rule: {rule['refused']}")
            continue
        profit = rule["share_of_max_profit"]
        kept = "" if profit is None else f" and keeps {format_percent(profit)} of the greatest profit"
        yield make_finding(
            "info",
            f"{_get_title(rule)} loses {rule['expected_loss']:.4g} per person{kept}. Its TPR gap is "
            f"{format_points(rule['gaps']['tpr'])} and its FPR gap {format_points(rule['gaps']['fpr'])}.",
        )


def _build_summary_table(solved: list[ComparedRule], settings: SettingsInfo) -> Table:
    """Return a table of each criterion's loss, profit, rates and randomized share, and what coins are worth to it."""
    randomize, reference = settings["randomize"], settings["reference"]
    gaps = [f"Gap in {RATE_NAMES[rate]}" for rate in RATES]
    rows = [
        [
            _get_title(rule),
            format_rule_loss(rule, randomize, digits=4),
            format_percent(rule["share_of_max_profit"]),
            format_percent(rule["selection_rate"]),
            *(format_points(rule["gaps"][rate]) for rate in RATES),
            words.format_ratio(rule["impact_ratio"]),
            format_percent(rule["randomized_share"]),
        ]
        for rule in solved
    ]
    ratio = f"Impact ratio against {words.format_name(reference)}" if reference else "Impact ratio"
    headers = ["Criterion", "Loss per person", "Of max profit", "Selected", *gaps, ratio, "By chance"]
    if any("coins" in rule for rule in solved):
        headers.append("Loss without coins" if randomize else "Loss with coins")
        for row, rule in zip(rows, solved, strict=True):
            row.append(format_other_loss(rule, randomize, digits=4))
    return Table("On these people. Gaps on new people will be larger.", headers, rows)


def _build_thresholds_table(solved: list[ComparedRule], group_charts: GroupCharts, max_rows: int) -> Table:
    """Return the paper's figure 9 as a table: the largest groups' thresholds under each criterion."""
    counts = group_charts.counts
    axis = group_charts.score_axis
    sizes = {
        make_group_key(group): float(levels.people.sum())
        for group, levels in zip(counts.grouping.groups, counts.levels, strict=True)
    }
    all_groups = [row["group"] for row in solved[0]["groups"]]
    shown = select_top(all_groups, max_rows, lambda group: (sizes[make_group_key(group)],))
    rules_by_criterion = [_index_rules_by_group(criterion) for criterion in solved]
    rows: list[list[Cell | str]] = []
    for group in shown:
        cells = [build_rule_cell(rules[make_group_key(group)], axis, counts.sign) for rules in rules_by_criterion]
        rows.append([words.format_name(group), *cells])
    caption = f"Thresholds by criterion, for scores from {axis.low:g} to {axis.high:g}. {STRIP_CAPTION}"
    return Table(caption, ["Group", *map(_get_title, solved)], rows, len(all_groups) - len(shown))


def _draw_frontier(frontier: list[FrontierPoint | RefusedRule]) -> list[Figures]:
    """Return a figure of the loss and the randomized share against the tolerance, or none if no rule was found."""
    solved = [point for point in frontier if "refused" not in point]
    if not solved:
        return []
    tolerances = [point["tolerance"] for point in solved]
    losses = [point["expected_loss"] for point in solved]
    randomized = [point["randomized_share"] for point in solved]
    charts = [
        _draw_by_tolerance(tolerances, losses, Axis.of("loss per person", min(losses), max(losses))),
        _draw_by_tolerance(tolerances, randomized, Axis.of("decided by chance", 0, max(randomized), shares=True)),
    ]
    criterion = CRITERIA[solved[0]["criterion"]]
    return [Figures(f"The frontier of {criterion.title.lower()}: what allowing a gap buys.", charts)]


def _draw_by_tolerance(tolerances: list[float], values: list[float], y_axis: Axis) -> Chart:
    chart = Chart(f"{words.capitalize(y_axis.title)} by tolerance", Axis.of("tolerance", 0, max(tolerances)), y_axis)
    chart.draw_line(tolerances, values, STYLES[0])
    chart.draw_markers(tolerances, values, STYLES[0].with_small_markers)
    return chart


def _index_rules_by_group(criterion: ComparedRule) -> dict[Key, RuleInfo]:
    return {make_group_key(row["group"]): row for row in criterion["groups"]}


def _get_title(rule: ComparedRule | RefusedRule) -> str:
    return "One threshold" if rule["name"] == "group_blind" else CRITERIA[rule["criterion"]].title
