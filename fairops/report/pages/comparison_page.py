"""The criteria side by side, as the page of `compare` and as a section of other pages."""

import shlex
from collections.abc import Sequence

from fairops.core.counts import Counts
from fairops.core.groups import Key, make_group_key
from fairops.criteria import CRITERIA, RATES
from fairops.report import words
from fairops.report.chart import STYLES, Axis, Chart
from fairops.report.coin_cost import explain_coin_marks, format_other_loss, format_rule_loss
from fairops.report.figures import ROC_CAPTION, GroupCharts
from fairops.report.parts import Answer, Block, Cell, Figures, Page, Section, Table, render_page, select_top
from fairops.report.table_cells import STRIP_CAPTION, build_rule_cell
from fairops.report.terms import COIN, Terms, explain_criterion, format_loss, list_constraints, name_compared_rule
from fairops.report.version_findings import is_under_four_fifths
from fairops.results.versions import (
    ComparedRule,
    CompareResult,
    Comparison,
    FrontierPoint,
    RuleInfo,
    RulePerformance,
    SettingsInfo,
)
from fairops.wording import (
    RATE_NAMES,
    UNDER_FOUR_FIFTHS,
    format_count,
    format_headcount,
    format_percent,
    format_points,
    format_ratio,
    format_setting_points,
    list_briefly,
)

_LEAST_USE_OF_SCORE = 0.02  # TPR less FPR, in the group where that is largest

Line = list[Cell | str]


def render_comparison_page(
    name: str,
    comparison: CompareResult,
    counts: Counts,
    fit_flags: Sequence[str] | None = None,
    cost_unit: str | None = None,
) -> str:
    """Return the page of `fairops compare --report` as HTML.

    `fit_flags` give `fairops fit` the same dates and settings, but for the criterion. Without them the page has no
    commands.
    """
    terms = Terms.of_fit(comparison["data"], cost_unit)
    group_charts = GroupCharts(counts)
    data = comparison["data"]
    people = format_headcount(sum(levels.people.sum() for levels in counts.levels))
    dates = f", {data['first_date']} to {data['last_date']}" if data["first_date"] else ""
    subtitle = f"{people} from {data['source']}{dates}, by {words.format_columns(counts.grouping.columns)}."

    def build_page(max_rows: int) -> Page:
        sections = [
            Section("The choices", _describe_choices(comparison, terms, fit_flags)),
            _build_tolerance_section(comparison, terms, fit_flags),
        ]
        charts = [*group_charts.draw_by_score(outcomes=True), group_charts.draw_roc("ROC curves", [])]
        statistics = [
            Section("Each rule's cut-offs", _describe_cutoffs(comparison, group_charts, max_rows)),
            Section("What coins are worth", _describe_coins(comparison)),
            Section("The score", [Figures(ROC_CAPTION, charts, group_charts.legend)]),
        ]
        answer = _state_answer(comparison, terms)
        title = f"{name}: criteria compared"
        return Page(title, subtitle, answer, sections, statistics, comparison["notes"], _list_refusals(comparison))

    return render_page(build_page)


def build_criteria_section(
    comparison: Comparison, group_charts: GroupCharts, max_rows: int, *intro: str, terms: Terms
) -> Section:
    """Return the section on what each criterion would do, opening with the paragraphs of `intro`."""
    blocks: list[Block] = [
        *intro,
        _describe_shared_settings(comparison["settings"]),
        *_describe_choices(comparison, terms, None),
        *_list_refusals(comparison),
        *_describe_cutoffs(comparison, group_charts, max_rows),
        *_describe_coins(comparison),
        *_build_tolerance_section(comparison, terms, None).blocks,
    ]
    return Section("What each criterion would do", blocks)


def _list_solved(comparison: Comparison) -> list[ComparedRule]:
    return [rule for rule in comparison["criteria"] if "refused" not in rule]


def _ignores_score(rule: ComparedRule) -> bool:
    """Return whether a rule accepts people with either outcome about equally often, as accepting everyone does."""
    rates = [(group["tpr"], group["fpr"]) for group in rule["groups"]]
    edges = [abs(tpr - fpr) for tpr, fpr in rates if tpr is not None and fpr is not None]
    return bool(edges) and max(edges) < _LEAST_USE_OF_SCORE


def _list_refusals(comparison: Comparison) -> list[str]:
    refused = [rule for rule in comparison["criteria"] if "refused" in rule]
    return [f"{name_compared_rule(rule)} has no rule: {rule['refused']}" for rule in refused]


def _name_unit(settings: SettingsInfo, terms: Terms) -> str:
    return terms.name_loss_unit(settings["false_positive_cost"], settings["false_negative_cost"])


def _state_answer(comparison: Comparison, terms: Terms) -> Answer:
    """Return how many rules keep every group at four fifths, and which of those loses least."""
    settings, solved = comparison["settings"], _list_solved(comparison)
    shared = _describe_shared_settings(settings)
    if not solved:
        return Answer("bad", "No criterion has a rule.", [shared, "The reasons are at the end of this page."])
    unit = _name_unit(settings, terms)
    cheapest = min(solved, key=lambda rule: rule["expected_loss"])
    against = f" against {words.format_name(settings['reference'])}" if settings["reference"] else ""
    useful = [rule for rule in solved if not _ignores_score(rule)]
    passing = [rule for rule in useful if rule["impact_ratio"] is not None]
    passing = [rule for rule in passing if not is_under_four_fifths(rule["impact_ratio"])]
    least = f"{format_loss(cheapest['expected_loss'])} {unit} per person"
    if passing:
        best = min(passing, key=lambda rule: rule["expected_loss"])
        headline = (
            f"{len(passing)} of {format_count(len(useful), 'rule')} leave no "
            f"group {UNDER_FOUR_FIFTHS}{against}. Of those, {name_compared_rule(best).lower()} loses least."
        )
        if len(passing) == 1:
            headline = f"Only {name_compared_rule(best).lower()} leaves no group {UNDER_FOUR_FIFTHS}{against}."
        cost = f"{name_compared_rule(best)} loses {least}, and no rule here loses less."
        if best is not cheapest:
            cost = (
                f"{name_compared_rule(best)} loses {format_loss(best['expected_loss'])} {unit} per person. The least "
                f"that any rule here loses is {format_loss(cheapest['expected_loss'])}, with "
                f"{name_compared_rule(cheapest).lower()}."
            )
        sentences = [cost]
    else:
        headline = (
            f"Every rule here{'' if useful == solved else ' that uses the score'} leaves some group "
            f"{UNDER_FOUR_FIFTHS}{against}."
        )
        sentences = [
            f"{name_compared_rule(cheapest)} loses least: {least}. "
            "To require four fifths of every rule, add --min-impact-ratio 0.8."
        ]
    if not useful:
        headline = "Every rule here ignores the score, or nearly so."
    elif trivial := [name_compared_rule(rule).lower() for rule in solved if rule not in useful]:
        sentences.append(f"Not counted, because they treat people alike whatever their score: {list_briefly(trivial)}.")
    if refused := len(comparison["criteria"]) - len(solved):
        sentences.append(
            f"{format_count(refused, 'criterion has', 'criteria have')} no rule: see the end of this page."
        )
    if not settings["group_blind"]:
        sentences.append(
            "All but the rule for everyone can have different cut-offs by group, which is unlawful in some settings."
        )
    meaning = "Under four fifths means accepted less than 80% as often as "
    meaning += "that group." if settings["reference"] else "the group that is accepted most."
    return Answer("plain" if passing else "doubtful", headline, [meaning, *sentences, shared])


def _describe_shared_settings(settings: SettingsInfo) -> str:
    """Return the tolerance and the constraints that every rule of a comparison keeps to."""
    tolerance = "The tolerance is 0, so a criterion leaves no gap in the rates that it holds equal."
    if settings["tolerance"]:
        tolerance = f"A criterion may leave a gap of {format_setting_points(settings['tolerance'])}, its tolerance."
    if constraints := list_constraints(settings):
        return (
            f"{tolerance} Every rule keeps to these constraints, and its loss includes them: {'; '.join(constraints)}."
        )
    return f"{tolerance} There are no other constraints."


def _describe_choices(comparison: Comparison, terms: Terms, fit_flags: Sequence[str] | None) -> list[Block]:
    """Return a table with a row for each criterion: what it means, what it does, and the command that fits it."""
    settings, solved = comparison["settings"], _list_solved(comparison)
    if not solved:
        return []
    least_loss = min(rule["expected_loss"] for rule in solved)
    rows: list[Line] = []
    commands = []
    for rule in solved:
        is_shared = rule["name"] == "group_blind"
        meaning = (
            "Groups play no part, and no rate has to be equal." if is_shared else explain_criterion(rule["criterion"])
        )
        flags = ["--criterion", rule["criterion"], *(["--group-blind"] if is_shared else [])]
        commands.append(_write_command(fit_flags, flags))
        rows.append(
            [
                Cell(name_compared_rule(rule), meaning, "ignores the score" if _ignores_score(rule) else ""),
                *_list_figures(rule, settings, least_loss),
            ]
        )
    caption = (
        "On these people. A gap is the highest group's rate less the lowest's, and will be larger among new people. "
        f"{COIN}"
    )
    return [
        terms.explain_loss(settings["false_positive_cost"], settings["false_negative_cost"]),
        Table(caption, ["Rule", *_list_headers(settings, terms, explained=True)], rows, commands=commands),
    ]


def _list_headers(settings: SettingsInfo, terms: Terms, explained: bool) -> list[str]:
    """Return the headers over `_list_figures`."""
    against = words.format_name(settings["reference"]) if settings["reference"] else "the highest"
    headers = [
        f"Loss per person\n{_name_unit(settings, terms)}",
        "Selection rate\nthe share who are accepted",
        f"Impact ratio\nthe lowest group's selection rate over that of {against}",
        *(f"{RATE_NAMES[rate]} gap\nin {Terms().explain_rate(rate)}" for rate in RATES if rate != "selection_rate"),
        "By coin",
    ]
    return headers if explained else [headers[0], *(header.partition("\n")[0] for header in headers[1:])]


def _list_figures(rule: RulePerformance, settings: SettingsInfo, least_loss: float) -> Line:
    """Return a rule's loss, selection rate, impact ratio, gaps and share that is decided by coin."""
    extra = rule["expected_loss"] / least_loss - 1 if least_loss > 0 else 0.0
    ratio = rule["impact_ratio"]
    return [
        Cell(format_rule_loss(rule, settings["randomize"]), f"{format_percent(extra)} more" if extra >= 0.0005 else ""),
        format_percent(rule["selection_rate"]),
        Cell(format_ratio(ratio), flag=UNDER_FOUR_FIFTHS if is_under_four_fifths(ratio) else ""),
        *(format_points(rule["gaps"][rate]) for rate in RATES if rate != "selection_rate"),
        format_percent(rule["randomized_share"]),
    ]


def _write_command(fit_flags: Sequence[str] | None, own: Sequence[str]) -> str:
    """Return the command that fits one rule, or nothing without `fit_flags`. Its own flags replace the shared ones."""
    if fit_flags is None:
        return ""
    shared = [flag for flag in fit_flags if flag.partition("=")[0].replace("--no-", "--") not in own]
    return shlex.join(["fairops", "fit", *own, *shared])


def _build_tolerance_section(comparison: Comparison, terms: Terms, fit_flags: Sequence[str] | None) -> Section:
    """Return one criterion at each tolerance, up to the one beyond which nothing more is gained."""
    settings, frontier = comparison["settings"], comparison["frontier"]
    solved = [point for point in frontier if "refused" not in point]
    if not solved:
        return Section("What a tolerance buys", [])
    least_loss = min(point["expected_loss"] for point in solved)
    enough = next(point["tolerance"] for point in solved if point["expected_loss"] <= least_loss * (1 + 1e-9))
    rows: list[Line] = []
    for point in frontier:
        if point["tolerance"] > max(enough, settings["tolerance"]):
            break
        label = format_setting_points(point["tolerance"])
        if "refused" in point:
            rows.append([Cell(label, "no rule"), "", "", "", "", "", ""])
            continue
        flag = "" if fit_flags is None else f"--tolerance {point['tolerance']:.15g}"
        rows.append([Cell(label, flag), *_list_figures(point, settings, least_loss)])
    caption = (
        f"{CRITERIA[solved[0]['criterion']].title} at each tolerance, which is the gap between groups that it may "
        "leave."
    )
    if len(rows) < len(frontier):
        caption += " Beyond the last row, more tolerance saves nothing."
    if command := _write_command(fit_flags, ["--criterion", solved[0]["criterion"], "--tolerance", "T"]):
        caption += f" To fit one: `{command}`."
    table = Table(caption, ["Tolerance", *_list_headers(settings, terms, explained=False)], rows)
    drawn = [point for point in solved if point["tolerance"] <= enough]
    return Section("What a tolerance buys", [table, *_draw_frontier(drawn, _name_unit(settings, terms))])


def _describe_coins(comparison: Comparison) -> list[Block]:
    """Return each criterion's loss with coins and without, if that was worked out."""
    randomize = comparison["settings"]["randomize"]
    priced = [rule for rule in _list_solved(comparison) if "coins" in rule]
    if not priced:
        return []
    rows = [
        [name_compared_rule(rule), format_rule_loss(rule, randomize), format_other_loss(rule, randomize)]
        for rule in priced
    ]
    kinds = ["With coins", "Without coins"] if randomize else ["Without coins", "With coins"]
    return [Table("The least loss per person.", ["Rule", *kinds], rows), *explain_coin_marks(comparison)]


def _describe_cutoffs(comparison: Comparison, group_charts: GroupCharts, max_rows: int) -> list[Block]:
    """Return each criterion's cut-offs as a table, and as the paper's figures."""
    solved = _list_solved(comparison)
    if not solved:
        return []
    points = [group_charts.draw_roc(name_compared_rule(rule), rule["groups"]) for rule in solved]
    shares = [group_charts.draw_probabilities(name_compared_rule(rule), _index_rules_by_group(rule)) for rule in solved]
    return [
        _build_cutoffs_table(solved, group_charts, max_rows),
        Figures("The share who are accepted at each score.", shares, group_charts.legend),
        Figures(f"Markers show what each rule does to each group. {ROC_CAPTION}", points, group_charts.legend),
    ]


def _build_cutoffs_table(solved: list[ComparedRule], group_charts: GroupCharts, max_rows: int) -> Table:
    """Return the paper's figure 9 as a table: the largest groups' cut-offs under each criterion."""
    counts = group_charts.counts
    axis = group_charts.score_axis
    sizes = {
        make_group_key(group): float(levels.people.sum())
        for group, levels in zip(counts.grouping.groups, counts.levels, strict=True)
    }
    all_groups = [row["group"] for row in solved[0]["groups"]]
    shown = select_top(all_groups, max_rows, lambda group: (sizes[make_group_key(group)],))
    rules_by_criterion = [_index_rules_by_group(criterion) for criterion in solved]
    rows: list[Line] = []
    for group in shown:
        cells = [build_rule_cell(rules[make_group_key(group)], axis, counts.sign) for rules in rules_by_criterion]
        rows.append([words.format_name(group), *cells])
    caption = f"Cut-offs, for scores from {axis.low:g} to {axis.high:g}. {STRIP_CAPTION}"
    return Table(caption, ["Group", *map(name_compared_rule, solved)], rows, len(all_groups) - len(shown))


def _draw_frontier(points: Sequence[FrontierPoint], unit: str) -> list[Figures]:
    """Return a figure of the loss and the share decided by coin against the tolerance, if there are several points."""
    if len(points) < 2:
        return []
    tolerances = [100 * point["tolerance"] for point in points]
    losses = [point["expected_loss"] for point in points]
    by_coin = [point["randomized_share"] for point in points]
    charts = [_draw_by_tolerance("Loss per person", tolerances, losses, Axis.of(unit, min(losses), max(losses)))]
    if any(by_coin):
        axis = Axis.of("share of people", 0, max(by_coin), shares=True)
        charts.append(_draw_by_tolerance("Decided by coin", tolerances, by_coin, axis))
    return [Figures("The same figures, drawn.", charts)]


def _draw_by_tolerance(title: str, tolerances: list[float], values: list[float], y_axis: Axis) -> Chart:
    chart = Chart(title, Axis.of("tolerance, in points", 0, max(tolerances)), y_axis)
    chart.draw_line(tolerances, values, STYLES[0])
    chart.draw_markers(tolerances, values, STYLES[0].with_small_markers)
    return chart


def _index_rules_by_group(criterion: ComparedRule) -> dict[Key, RuleInfo]:
    return {make_group_key(row["group"]): row for row in criterion["groups"]}
