"""The page on a version, for whoever must approve it."""

from collections.abc import Iterator

from fairops.core.counts import Counts
from fairops.core.fit.version_evidence import TRIVIAL_WORDS
from fairops.core.groups import make_group_key
from fairops.criteria import CRITERIA, RATES, Rate
from fairops.report import words
from fairops.report.figures import ROC_CAPTION, GroupCharts
from fairops.report.pages.comparison_page import build_criteria_section
from fairops.report.parts import Block, Cell, Figures, Page, Section, Table, make_finding, render_page, select_top
from fairops.report.table_cells import STRIP_CAPTION, build_rate_cell, build_rule_cell
from fairops.results.common import Finding
from fairops.results.versions import Comparison, DiffResult, VersionGroup, VersionInfo
from fairops.wording import RATE_NAMES, format_percent, format_points


def render_version_page(
    version: VersionInfo, in_force: int | None, change: DiffResult | None, counts: Counts, comparison: Comparison
) -> str:
    """Return the page on a version as HTML. `change` is what it would change against the version in force."""
    group_charts = GroupCharts(counts)
    data = version["data"]
    people = words.format_people(sum(group["people"] for group in version["groups"]))
    dates = f", {data['first_date']} to {data['last_date']}" if data["first_date"] else ""
    subtitle = f"Fitted on {people} people from {data['source']}{dates}."
    charts = [
        group_charts.draw_probabilities(
            "Probability against score", {make_group_key(each["group"]): each for each in version["groups"]}
        ),
        group_charts.draw_roc("ROC curves and operating points", version["groups"]),
        *group_charts.draw_by_score(outcomes=True),
    ]

    def build_page(max_rows: int) -> Page:
        figures = Figures(ROC_CAPTION, charts, group_charts.legend, "small")
        rule: list[Block] = [figures, _build_gaps_table(version), _build_rates_table(version, group_charts, max_rows)]
        sections = [Section("The rule", [*rule, *group_charts.draw_roc_panels(version["groups"], max_rows)])]
        if change:
            sections.append(_build_change_section(change, max_rows))
        sections.append(build_criteria_section(comparison, group_charts, max_rows))
        title = f"{version['name']}: version {version['version']}"
        return Page(title, subtitle, list(_list_findings(version, in_force, change)), sections, version["notes"])

    return render_page(build_page)


def _list_findings(version: VersionInfo, in_force: int | None, change: DiffResult | None) -> Iterator[Finding]:
    """Yield what an approver must know: the criterion, the loss, the gaps, any warnings, and who gains and loses."""
    settings = version["settings"]
    blind = ", with one rule for everyone" if settings["group_blind"] else ""
    coins = "" if settings["randomize"] else " No coin may decide."
    if in_force is None:
        which_is = "No version is"
    elif in_force == version["version"]:
        which_is = "It is"
    else:
        which_is = f"Version {in_force} is"
    yield make_finding(
        "info",
        f"{CRITERIA[settings['criterion']].title} at tolerance {settings['tolerance']:g}{blind}.{coins} "
        f"{which_is} in force.",
    )
    if version["trivial"]:
        yield make_finding("attention", f"This rule {TRIVIAL_WORDS[version['trivial']]}.")
    if version["data"]["observed_for"] == "accepted":
        yield make_finding(
            "unmeasured",
            "Outcomes are seen for accepted people only. TPR and FPR here speak for the scores that had a chance "
            "of acceptance; for all people they cannot be measured.",
        )
    yield make_finding(
        "info",
        f"It selects {format_percent(version['selection_rate'])} and loses {version['expected_loss']:.4g} per person, "
        f"against {version['single_threshold_loss']:.4g} for the best single threshold. "
        f"Chance decides for {format_percent(version['randomized_share'])}.",
    )
    for rate in CRITERIA[settings["criterion"]].equalizes or ("tpr", "fpr"):
        yield make_finding(
            "info",
            f"The {RATE_NAMES[rate]} gap is {format_points(version['gaps'][rate])} on this data. "
            f"Its {version['confidence']:.0%} bound for new people is {format_points(version['gap_bounds'][rate])}.",
        )
    yield from _list_impact_findings(version)
    if change:
        yield make_finding(
            "info",
            f"Against version {change['before']}, about {change['gain']:,.0f} of these people gain acceptance "
            f"and {change['lose']:,.0f} lose it.",
        )


def _list_impact_findings(version: VersionInfo) -> Iterator[Finding]:
    """Yield the impact ratio against any reference, and a warning if that against the highest is under four fifths."""
    ratio, reference = version["impact_ratio"], version["settings"]["reference"]
    if reference and ratio is not None:
        name = words.format_name(reference)
        yield make_finding(
            "info",
            f"The lowest selection rate is {words.format_ratio(ratio)} of that of the reference, {name}.",
        )
    if reference:
        rates = [group["selection_rate"] for group in version["groups"] if group["selection_rate"] is not None]
        ratio = min(rates) / max(rates) if any(rates) else None
    if ratio is not None and ratio < 0.8 - 1e-9:
        yield make_finding(
            "attention", f"The lowest selection rate is {words.format_ratio(ratio)} of the highest: under 4/5."
        )


def _build_rates_table(version: VersionInfo, group_charts: GroupCharts, max_rows: int) -> Table:
    """Return a table of the largest groups' rules and rates."""
    shown = select_top(version["groups"], max_rows, lambda group: (group["people"],))
    rows: list[list[Cell | str]] = [
        [
            words.format_name(group["group"]),
            Cell(words.format_people(group["people"]), f"{format_percent(group['label_coverage'])} labelled"),
            build_rule_cell(group, group_charts.score_axis, group_charts.counts.sign),
            *(_build_rate_and_change_cell(group, rate) for rate in RATES),
            format_percent(group["randomized_share"]),
            words.format_decimal(group["auc"]),
        ]
        for group in shown
    ]
    headers = [
        "Group",
        "People",
        "Rule",
        *(words.capitalize(RATE_NAMES[rate]) for rate in RATES),
        "By chance",
        "AUC",
    ]
    caption = f"Rates with their intervals, and the change from the best single threshold. {STRIP_CAPTION}"
    return Table(caption, headers, rows, len(version["groups"]) - len(shown))


def _build_rate_and_change_cell(group: VersionGroup, rate: Rate) -> Cell:
    change = 100 * group["change_from_single_threshold"].get(rate, 0.0)
    return build_rate_cell(group[rate], group["intervals"].get(rate), f"{change:+.1f} points")


def _build_gaps_table(version: VersionInfo) -> Table:
    """Return a table of the gaps on the fit's own data, on held-out data if there is any, and as bounds."""
    gaps = {
        "On this data": version["gaps"],
        "Held out, which errs high": version["held_out"]["gaps"] if version["held_out"] else None,
        f"{version['confidence']:.0%} bound for new people": version["gap_bounds"],
    }
    rows = [[label, *(format_points(each[rate]) for rate in RATES)] for label, each in gaps.items() if each]
    headers = ["Gap", *(words.capitalize(RATE_NAMES[rate]) for rate in RATES)]
    return Table("Parity on the fit's own data is not evidence. The bound is.", headers, rows)


def _build_change_section(change: DiffResult, max_rows: int) -> Section:
    """Return the section on who gains and who loses against the version in force."""
    shown = select_top(change["groups"], max_rows, lambda group: (group["people"],))
    rows = []
    for group in shown:
        before, after = group["before"], group["after"]
        people = [words.format_decimal(count, ",.0f") for count in (group["people"], group["gain"], group["lose"])]
        rates = [
            f"{format_percent(before[rate])} → {format_percent(after[rate])}" if before and after else ""
            for rate in RATES
        ]
        rows.append([words.format_name(group["group"]), *people, *rates])
    headers = ["Group", "People", "Gain", "Lose", *(words.capitalize(RATE_NAMES[rate]) for rate in RATES)]
    table = Table("Among the people that this version was fitted on.", headers, rows, len(change["groups"]) - len(rows))
    return Section(f"Against version {change['before']}, which is in force", [table])
