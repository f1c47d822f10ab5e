"""The criteria side by side: a page of its own for `compare`, and a section of other pages."""

from collections.abc import Iterator

from fairops.core.counts import Counts
from fairops.core.groups import Key, make_group_key
from fairops.criteria import CRITERIA, RATES
from fairops.report import words
from fairops.report.chart import STYLES, Axis, Chart
from fairops.report.figures import ROC_CAPTION, GroupCharts
from fairops.report.parts import Block, Cell, Figures, Page, Section, Table, finding, foremost, rendered
from fairops.report.table_cells import STRIP_CAPTION, rule_cell
from fairops.results.common import Finding
from fairops.results.versions import ComparedRule, CompareResult, Comparison, FrontierPoint, RefusedRule, RuleInfo
from fairops.wording import RATE_NAMES, format_percent, format_points


def comparison_page(name: str, comparison: CompareResult, counts: Counts) -> str:
    groups = GroupCharts(counts)
    people = words.people(sum(levels.people.sum() for levels in counts.levels))
    subtitle = f"{people} people from {comparison['data']['source']}, by {words.columns(counts.grouping.columns)}."

    def page(most: int) -> Page:
        sections = [criteria_section(comparison, groups, most), score_section(groups)]
        return Page(f"{name}: criteria compared", subtitle, list(_findings(comparison)), sections, comparison["notes"])

    return rendered(page)


def score_section(groups: GroupCharts) -> Section:
    charts = [*groups.by_score(outcomes=True), groups.roc("ROC curves", [])]
    return Section("The score", [Figures(ROC_CAPTION, charts, groups.legend)])


def criteria_section(comparison: Comparison, groups: GroupCharts, most: int, *intro: str) -> Section:
    solved = [rule for rule in comparison["criteria"] if "refused" not in rule]
    settings = comparison["settings"]
    blocks: list[Block] = [
        *intro,
        f"A false positive costs {settings['false_positive_cost']:g} and a false negative "
        f"{settings['false_negative_cost']:g}. The tolerance is {settings['tolerance']:g}.",
        *(f"{_title(rule)} has no rule: {rule['refused']}" for rule in comparison["criteria"] if "refused" in rule),
    ]
    if solved:
        points = [groups.roc(_title(rule), rule["groups"]) for rule in solved]
        probabilities = [groups.probabilities(_title(rule), _rules_of(rule)) for rule in solved]
        blocks += [
            _summary(solved),
            _thresholds(solved, groups, most),
            Figures(f"Markers are each criterion's operating points. {ROC_CAPTION}", points, groups.legend),
            Figures("The probability of acceptance against the score.", probabilities, groups.legend),
        ]
    return Section("What each criterion would do", [*blocks, *_frontier(comparison["frontier"])])


def _findings(comparison: Comparison) -> Iterator[Finding]:
    for rule in comparison["criteria"]:
        if "refused" in rule:
            yield finding("unmeasured", f"{_title(rule)} has no rule: {rule['refused']}")
            continue
        profit = rule["share_of_max_profit"]
        kept = "" if profit is None else f" and keeps {format_percent(profit)} of the greatest profit"
        yield finding(
            "info",
            f"{_title(rule)} loses {rule['expected_loss']:.4g} per person{kept}. Its TPR gap is "
            f"{format_points(rule['gaps']['tpr'])} and its FPR gap {format_points(rule['gaps']['fpr'])}.",
        )


def _summary(solved: list[ComparedRule]) -> Table:
    gaps = [f"Gap in {RATE_NAMES[rate]}" for rate in RATES]
    rows = [
        [
            _title(rule),
            f"{rule['expected_loss']:.4g}",
            format_percent(rule["share_of_max_profit"]),
            format_percent(rule["selection_rate"]),
            *(format_points(rule["gaps"][rate]) for rate in RATES),
            format_percent(rule["randomized_share"]),
        ]
        for rule in solved
    ]
    headers = ["Criterion", "Loss per person", "Of max profit", "Selected", *gaps, "By chance"]
    return Table("On these people. Gaps on new people will be larger.", headers, rows)


def _thresholds(solved: list[ComparedRule], groups: GroupCharts, most: int) -> Table:
    """Figure 9."""
    counts, axis = groups.counts, groups.score_axis
    sizes = {
        make_group_key(g): float(each.people.sum())
        for g, each in zip(counts.grouping.groups, counts.levels, strict=True)
    }
    everyone = [row["group"] for row in solved[0]["groups"]]
    shown, rules = foremost(everyone, most, lambda group: (sizes[make_group_key(group)],)), [*map(_rules_of, solved)]
    rows: list[list[Cell | str]] = [
        [words.name(group), *(rule_cell(each[make_group_key(group)], axis, counts.sign) for each in rules)]
        for group in shown
    ]
    caption = f"Thresholds by criterion, for scores from {axis.low:g} to {axis.high:g}. {STRIP_CAPTION}"
    return Table(caption, ["Group", *map(_title, solved)], rows, len(everyone) - len(shown))


def _frontier(frontier: list[FrontierPoint | RefusedRule]) -> list[Figures]:
    solved = [point for point in frontier if "refused" not in point]
    if not solved:
        return []
    criterion = solved[0]["criterion"]
    tolerances = [point["tolerance"] for point in solved]
    series = {
        "loss per person": [point["expected_loss"] for point in solved],
        "decided by chance": [point["randomized_share"] for point in solved],
    }
    charts = []
    for title, values in series.items():
        shares = title != "loss per person"
        y = Axis.of(title, 0 if shares else min(values), max(values), shares)
        charts.append(Chart(f"{words.capital(title)} by tolerance", Axis.of("tolerance", 0, max(tolerances)), y))
        charts[-1].line(tolerances, values, STYLES[0])
        charts[-1].markers(tolerances, values, STYLES[0].dotted)
    return [Figures(f"The frontier of {CRITERIA[criterion].title.lower()}: what allowing a gap buys.", charts)]


def _rules_of(criterion: ComparedRule) -> dict[Key, RuleInfo]:
    return {make_group_key(row["group"]): row for row in criterion["groups"]}


def _title(rule: ComparedRule | RefusedRule) -> str:
    return "One threshold" if rule["name"] == "group_blind" else CRITERIA[rule["criterion"]].title
