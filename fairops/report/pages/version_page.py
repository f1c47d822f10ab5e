"""The page on a version, for whoever must approve it."""

from collections.abc import Sequence
from dataclasses import replace

from fairops.core.counts import Counts
from fairops.core.groups import make_group_key
from fairops.criteria import CRITERIA, RATES, Rate
from fairops.report import words
from fairops.report.figures import ROC_CAPTION, GroupCharts
from fairops.report.pages.comparison_page import build_criteria_section
from fairops.report.parts import (
    Answer,
    Block,
    Cell,
    Fact,
    Facts,
    Figures,
    Page,
    Section,
    Table,
    build_list_section,
    render_page,
    select_top,
)
from fairops.report.table_cells import INTERVAL_CAPTION, build_rate_cell
from fairops.report.terms import (
    COIN,
    SINGLE_CUTOFF,
    Terms,
    choose_loss_pattern,
    format_loss,
    list_constraints,
)
from fairops.report.version_findings import (
    Standing,
    compute_impact_ratios,
    describe_bounds,
    describe_change,
    describe_criterion,
    describe_loss,
    describe_score,
    describe_standing,
    is_under_four_fifths,
    list_warnings,
    split_bands,
)
from fairops.results.versions import ComparedRule, Comparison, DiffResult, VersionGroup, VersionInfo
from fairops.wording import (
    RATE_NAMES,
    UNDER_FOUR_FIFTHS,
    format_count,
    format_headcount,
    format_percent,
    format_points,
    format_ratio,
)

_ACCEPTED_ONLY = (
    "Outcomes are seen for accepted people only. TPR and FPR here speak for the scores at which someone could be "
    "accepted; for all people they cannot be measured."
)

Line = list[Cell | str]


def render_version_page(
    version: VersionInfo,
    standing: Standing | None,
    change: DiffResult | None,
    counts: Counts,
    comparison: Comparison,
    cost_unit: str | None = None,
) -> str:
    """Return the page on a version as HTML.

    `change` is what it would change against the version in force. A version that is in no store has no `standing`.
    """
    terms = Terms.of_fit(version["data"], cost_unit)
    group_charts = GroupCharts(counts)
    data = version["data"]
    people = format_headcount(sum(group["people"] for group in version["groups"]))
    dates = f", {data['first_date']} to {data['last_date']}" if data["first_date"] else ""
    subtitle = f"Fitted on {people} from {data['source']}{dates}."
    warnings = list_warnings(version, standing or Standing())
    rules = {make_group_key(each["group"]): each for each in version["groups"]}
    charts = [
        group_charts.draw_probabilities("Share accepted at each score", rules),
        *group_charts.draw_by_score(outcomes=True),
        group_charts.draw_roc("ROC curves, with this rule marked", version["groups"]),
    ]

    def build_page(max_rows: int) -> Page:
        sections = [
            build_list_section(
                "Before you approve it" if _is_pending(version, standing) else "Warnings", warnings, "bad"
            ),
            Section("Who is accepted at which score", _describe_rule(version, terms, max_rows)),
            Section("What it costs", _describe_cost(version, terms, counts, comparison)),
            Section("Who gains and who loses", _describe_gains(version, change, max_rows)),
            Section("How sure we are", _describe_evidence(version, terms)),
        ]
        figures = [Figures(ROC_CAPTION, charts, group_charts.legend, "small")]
        figures += group_charts.draw_roc_panels(version["groups"], max_rows)
        statistics = [
            Section("Each group's rates", [_build_rates_table(version, terms, max_rows), *figures]),
            build_criteria_section(comparison, group_charts, max_rows, terms=terms),
        ]
        title = f"{version['name']}: version {version['version']}" if version["version"] else version["name"]
        unmeasured = [_ACCEPTED_ONLY] if data["observed_for"] == "accepted" else []
        answer = _state_answer(version, standing, change, terms, warnings)
        answer = replace(answer, sentences=[*answer.sentences, *data["estimated"][:1]])
        return Page(title, subtitle, answer, sections, statistics, version["notes"], unmeasured)

    return render_page(build_page)


def _is_pending(version: VersionInfo, standing: Standing | None) -> bool:
    """Return whether the version is stored, and neither in force nor about to be."""
    if standing is None:
        return False
    return version["version"] not in (standing.in_force, *(each["version"] for each in standing.scheduled))


def _state_answer(
    version: VersionInfo, standing: Standing | None, change: DiffResult | None, terms: Terms, warnings: Sequence[str]
) -> Answer:
    """Return what the version does, under which constraints and at what cost, and how to act on it."""
    settings, number = version["settings"], version["version"]
    headline = f"It accepts {format_percent(version['selection_rate'])} of people."
    ratios = [ratio for ratio in compute_impact_ratios(version) if ratio is not None]
    if under := sum(map(is_under_four_fifths, ratios)):
        headline += f" {format_count(under, 'group is', 'groups are')} {UNDER_FOUR_FIFTHS}."
    elif ratios:
        headline += f" No group is {UNDER_FOUR_FIFTHS}."
    sentences = [describe_criterion(version, terms)]
    if constraints := list_constraints(settings):
        sentences.append(f"Constraints: {'; '.join(constraints)}.")
    if ratios:
        sentences.append(
            "The lowest impact ratio, which is one group's share accepted over the highest group's, is "
            f"{format_ratio(min(ratios))}. Four fifths is 0.8."
        )
    sentences.append(describe_loss(version, terms))
    if change:
        sentences.append(describe_change(change))
    if standing:
        sentences.append(describe_standing(number, standing))
    if _is_pending(version, standing):
        first = f"Read the warning{'s' if len(warnings) > 1 else ''} below. " if warnings else ""
        trivial = " --allow-trivial" if version["trivial"] else ""
        sentences.append(
            f"{first}To put it in force: `fairops promote {number}{trivial} --reason TEXT`. "
            f"To turn it down: `fairops reject {number} --reason TEXT`."
        )
    return Answer("bad" if under or version["trivial"] else "plain", headline, sentences)


def _describe_rule(version: VersionInfo, terms: Terms, max_rows: int) -> list[Block]:
    """Return what the rule reads, and a table of each group's cut-offs with the lowest impact ratio first."""
    settings = version["settings"]
    facts = [Fact("Score", describe_score(version))]
    if settings["reference"] and version["impact_ratio"] is not None:
        against = f"The lowest selection rate is {format_ratio(version['impact_ratio'])} of that of the reference"
        facts.append(Fact("Reference", f"{against}, {words.format_name(settings['reference'])}."))
    has_coins = any(split_bands(group, version)[1] for group in version["groups"])
    if has_coins:
        facts.append(Fact("Coin", f"It decides for {format_percent(version['randomized_share'])} of people. {COIN}"))

    def list_scores(group: VersionGroup) -> Line:
        accepted, by_coin, declined = ("\n".join(texts) or "nobody" for texts in split_bands(group, version))
        return [accepted, by_coin, declined] if has_coins else [accepted, declined]

    by_ratio = sorted(zip(compute_impact_ratios(version), version["groups"], strict=True), key=lambda x: x[0] or 0)
    rows: list[Line] = [
        [
            Cell(words.format_name(group["group"]), format_headcount(group["people"])),
            *list_scores(group),
            format_percent(group["selection_rate"]),
            Cell(format_ratio(ratio), flag=UNDER_FOUR_FIFTHS if is_under_four_fifths(ratio) else ""),
        ]
        for ratio, group in by_ratio[:max_rows]
    ]
    bands = ["Accepted at", "Decided by coin at", "Declined at"] if has_coins else ["Accepted at", "Declined at"]
    headers = ["Group", *bands, terms.head_rate("selection_rate"), "Impact ratio\nthat share over the highest group's"]
    table = Table(
        "The lowest impact ratio comes first.", headers, rows, len(by_ratio) - len(rows), text_columns=1 + len(bands)
    )
    return [Facts(facts), table]


def _describe_cost(version: VersionInfo, terms: Terms, counts: Counts, comparison: Comparison) -> list[Block]:
    """Return the loss beside those of two simpler rules, so that the criterion's cost is told from the constraints'."""
    settings = version["settings"]
    costs = settings["false_positive_cost"], settings["false_negative_cost"]
    unit = terms.name_loss_unit(*costs)
    groups = version["groups"]
    own = [(group["tpr"], group["fpr"]) for group in groups]
    single = [(_find_single_rate(group, "tpr"), _find_single_rate(group, "fpr")) for group in groups]
    rules = [(Cell("This version"), version["expected_loss"], own)]
    blocks: list[Block] = [terms.explain_loss(*costs)]
    if free := _find_rule_without_criterion(version, comparison):
        kept = "under the same constraints" if list_constraints(settings) else "a cut-off for each group"
        rates = [(group["tpr"], group["fpr"]) for group in free["groups"]]
        rules.append((Cell("With no criterion", kept), free["expected_loss"], rates))
        added = max(version["expected_loss"] - free["expected_loss"], 0.0)
        pattern = choose_loss_pattern(version["expected_loss"])
        text = f"The criterion itself adds {added:{pattern}} {unit} per person."
        limits = free["expected_loss"] - version["single_threshold_loss"]
        if list_constraints(settings) and limits > 0:
            text += f" The other {limits:{pattern}} over {SINGLE_CUTOFF} comes from the constraints."
        blocks.append(text)
    rules.append(
        (Cell(words.capitalize(SINGLE_CUTOFF), "no criterion, no constraint"), version["single_threshold_loss"], single)
    )
    headers = ["Rule", f"Loss per person\n{unit}"]
    rows: list[Line] = [[name, format_loss(loss)] for name, loss, _ in rules]
    # In these two cases the groups' counts are not the people over whom the loss is taken.
    if version["data"]["observed_for"] == "everyone" and not counts.ungrouped:
        mistakes = [_count_mistakes(counts, rates) for _, _, rates in rules]
        headers += ["Wrongly declined\nin 1,000 people", "Wrongly accepted\nin 1,000 people"]
        rows = [[*row, *(f"{count:,.1f}" for count in each)] for row, each in zip(rows, mistakes, strict=True)]
    return [*blocks, Table("Among the people that it was fitted on.", headers, rows)]


def _find_rule_without_criterion(version: VersionInfo, comparison: Comparison) -> ComparedRule | None:
    """Return the best rule under the version's constraints alone, or None if the version itself is that rule."""
    if not CRITERIA[version["settings"]["criterion"]].equalizes:
        return None
    solved = [rule for rule in comparison["criteria"] if "refused" not in rule]
    return next((rule for rule in solved if rule["name"] == "max_profit"), None)


def _find_single_rate(group: VersionGroup, rate: Rate) -> float | None:
    """Return the rate that the best single cut-off gives a group."""
    own = group[rate]
    return None if own is None else own - group["change_from_single_threshold"].get(rate, 0.0)


def _count_mistakes(counts: Counts, rates: Sequence[tuple[float | None, float | None]]) -> tuple[float, float]:
    """Return the false negatives and the false positives in 1,000 labelled people, from each group's TPR and FPR."""
    declined = accepted = people = 0.0
    for levels, (tpr, fpr) in zip(counts.levels, rates, strict=True):
        declined += 0.0 if tpr is None else (1 - tpr) * levels.favorable.sum()
        accepted += 0.0 if fpr is None else fpr * levels.unfavorable.sum()
        people += levels.labelled.sum()
    return 1000 * declined / people, 1000 * accepted / people


def _describe_gains(version: VersionInfo, change: DiffResult | None, max_rows: int) -> list[Block]:
    """Return each group's gain against the version in force, or if there is none, against the best single cut-off."""
    return [_build_change_table(change, max_rows) if change else _build_net_gain_table(version, max_rows)]


def _build_change_table(change: DiffResult, max_rows: int) -> Table:
    """Return who gains and who loses against the version in force, with the groups that lose most first."""
    groups = sorted(change["groups"], key=lambda group: (group["gain"] or 0) - (group["lose"] or 0))
    rows: list[Line] = []
    for group in groups[:max_rows]:
        before, after = group["before"], group["after"]
        people = ["no rule" if count is None else f"{count:,.0f}" for count in (group["gain"], group["lose"])]
        rate = _format_step(before["selection_rate"], after["selection_rate"]) if before and after else ""
        rows.append([Cell(words.format_name(group["group"]), format_headcount(group["people"])), *people, rate])
    headers = [
        "Group",
        "Gain\ndeclined now, and then accepted",
        "Lose\naccepted now, and then declined",
        "Selection rate",
    ]
    caption = f"Against version {change['before']}, which is in force, among the people that this one was fitted on."
    return Table(caption, headers, rows, len(groups) - len(rows))


def _build_net_gain_table(version: VersionInfo, max_rows: int) -> Table:
    """Return how many more of each group are accepted than by the best single cut-off, with the losers first."""

    def count_gain(group: VersionGroup) -> float:
        labelled = group["people"] * group["label_coverage"]
        return labelled * group["change_from_single_threshold"].get("selection_rate", 0.0)

    groups = sorted((group for group in version["groups"] if group["selection_rate"] is not None), key=count_gain)
    rows: list[Line] = [
        [
            words.format_name(group["group"]),
            _format_step(_find_single_rate(group, "selection_rate"), group["selection_rate"]),
            f"{count_gain(group):+z,.0f}",
        ]
        for group in groups[:max_rows]
    ]
    caption = f"From {SINGLE_CUTOFF} to this version, among the people with an outcome that it was fitted on."
    if list_constraints(version["settings"]):
        caption += " That cut-off has no constraint, so these changes come from the constraints too."
    return Table(caption, ["Group", "Selection rate", "People accepted"], rows, len(groups) - len(rows))


def _format_step(before: float | None, after: float | None) -> str:
    return f"{format_percent(before)} → {format_percent(after)}"


def _describe_evidence(version: VersionInfo, terms: Terms) -> list[Block]:
    """Return the bounds in words, and the gaps on the fit's own data, on other people, and at most."""
    gaps = [(Cell("On this data", "which the rule was made to fit"), version["gaps"])]
    if held_out := version["held_out"]:
        gaps.append((Cell("In a trial", "fitted on half the people and tried on the rest"), held_out["gaps"]))
    gaps.append(
        (Cell("Among new people, at most", f"with {version['confidence']:.0%} confidence"), version["gap_bounds"])
    )
    rows: list[Line] = [[label, *(format_points(each[rate]) for rate in RATES)] for label, each in gaps]
    headers = ["Gap", *map(terms.head_rate, RATES)]
    caption = (
        "A gap is the highest group's rate less the lowest's, in percentage points. Rely on the last row. "
        "It holds while new people are like these."
    )
    return [" ".join(describe_bounds(version)) or "No gap can be measured.", Table(caption, headers, rows)]


def _build_rates_table(version: VersionInfo, terms: Terms, max_rows: int) -> Table:
    """Return a table of the largest groups' rates."""
    shown = select_top(version["groups"], max_rows, lambda group: (group["people"],))
    rows: list[Line] = [
        [
            words.format_name(group["group"]),
            Cell(words.format_people(group["people"]), f"{format_percent(group['label_coverage'])} with an outcome"),
            *(_build_rate_and_change_cell(group, rate) for rate in RATES),
            format_percent(group["randomized_share"]),
            words.format_decimal(group["auc"]),
        ]
        for group in shown
    ]
    rates = [words.capitalize(RATE_NAMES[rate]) for rate in RATES]
    headers = ["Group", "People", *rates, "By coin", "AUC\nhow well the score ranks, from 0.5 (guessing) to 1"]
    caption = f"{INTERVAL_CAPTION} Under that is the change from {SINGLE_CUTOFF}."
    return Table(caption, headers, rows, len(version["groups"]) - len(shown))


def _build_rate_and_change_cell(group: VersionGroup, rate: Rate) -> Cell:
    change = format_points(group["change_from_single_threshold"].get(rate, 0.0), signed=True)
    return build_rate_cell(group[rate], group["intervals"].get(rate), change)
