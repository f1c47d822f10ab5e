"""A version, for whoever must approve it."""

from collections.abc import Iterator

from fairops.core.counts import Counts
from fairops.core.fit.version_evidence import TRIVIAL_WORDS
from fairops.core.groups import make_group_key
from fairops.criteria import CRITERIA, RATES, Rate
from fairops.report import words
from fairops.report.figures import ROC_CAPTION, GroupCharts
from fairops.report.pages.comparison import criteria_section
from fairops.report.parts import Block, Cell, Figures, Page, Section, Table, finding, foremost, rendered
from fairops.report.table_cells import STRIP_CAPTION, rate_cell, rule_cell
from fairops.results.common import Finding
from fairops.results.versions import Comparison, DiffResult, VersionGroup, VersionInfo
from fairops.wording import RATE_NAMES, format_percent, format_points


def version_page(
    version: VersionInfo, in_force: int | None, change: DiffResult | None, counts: Counts, comparison: Comparison
) -> str:
    """Return the page on a version. `change` is what it would change against the version in force."""
    groups, data = GroupCharts(counts), version["data"]
    people = words.people(sum(group["people"] for group in version["groups"]))
    dates = f", {data['first_date']} to {data['last_date']}" if data["first_date"] else ""
    subtitle = f"Fitted on {people} people from {data['source']}{dates}."
    charts = [
        groups.probabilities(
            "Probability against score", {make_group_key(each["group"]): each for each in version["groups"]}
        ),
        groups.roc("ROC curves and operating points", version["groups"]),
        *groups.by_score(outcomes=True),
    ]

    def page(most: int) -> Page:
        figures = Figures(ROC_CAPTION, charts, groups.legend, "small")
        rule: list[Block] = [figures, _gaps(version), _rates(version, groups, most)]
        sections = [Section("The rule", [*rule, *groups.roc_panels(version["groups"], most)])]
        sections += [_change(change, most)] if change else []
        sections.append(criteria_section(comparison, groups, most))
        title = f"{version['name']}: version {version['version']}"
        return Page(title, subtitle, list(_findings(version, in_force, change)), sections, version["notes"])

    return rendered(page)


def _findings(version: VersionInfo, in_force: int | None, change: DiffResult | None) -> Iterator[Finding]:
    settings = version["settings"]
    blind = ", with one rule for everyone" if settings["group_blind"] else ""
    now = {None: "No version is", version["version"]: "It is"}.get(in_force, f"Version {in_force} is")
    yield finding(
        "info",
        f"{CRITERIA[settings['criterion']].title} at tolerance {settings['tolerance']:g}{blind}. {now} in force.",
    )
    if version["trivial"]:
        yield finding("attention", f"This rule {TRIVIAL_WORDS[version['trivial']]}.")
    if version["data"]["observed_for"] == "accepted":
        yield finding(
            "unmeasured",
            "Outcomes are seen for accepted people only. TPR and FPR here speak for the scores that had a chance "
            "of acceptance; for all people they cannot be measured.",
        )
    yield finding(
        "info",
        f"It selects {format_percent(version['selection_rate'])} and loses {version['expected_loss']:.4g} per person, "
        f"against {version['single_threshold_loss']:.4g} for the best single threshold. "
        f"Chance decides for {format_percent(version['randomized_share'])}.",
    )
    for rate in CRITERIA[settings["criterion"]].equalizes or ("tpr", "fpr"):
        yield finding(
            "info",
            f"The {RATE_NAMES[rate]} gap is {format_points(version['gaps'][rate])} on this data. "
            f"Its {version['confidence']:.0%} bound for new people is {format_points(version['gap_bounds'][rate])}.",
        )
    if (ratio := version["impact_ratio"]) is not None and ratio < 0.8 - 1e-9:
        yield finding("attention", f"The lowest selection rate is {words.ratio(ratio)} of the highest: under 4/5.")
    if change:
        yield finding(
            "info",
            f"Against version {change['before']}, about {change['gain']:,.0f} of these people gain acceptance "
            f"and {change['lose']:,.0f} lose it.",
        )


def _rates(version: VersionInfo, groups: GroupCharts, most: int) -> Table:
    shown = foremost(version["groups"], most, lambda group: (group["people"],))
    rows: list[list[Cell | str]] = [
        [
            words.name(group["group"]),
            Cell(words.people(group["people"]), f"{format_percent(group['label_coverage'])} labelled"),
            rule_cell(group, groups.score_axis, groups.counts.sign),
            *(_rate(group, rate) for rate in RATES),
            format_percent(group["randomized_share"]),
            words.decimal(group["auc"]),
        ]
        for group in shown
    ]
    headers = [
        "Group",
        "People",
        "Rule",
        *(words.capital(RATE_NAMES[rate]) for rate in RATES),
        "By chance",
        "AUC",
    ]
    caption = f"Rates with their intervals, and the change from the best single threshold. {STRIP_CAPTION}"
    return Table(caption, headers, rows, len(version["groups"]) - len(shown))


def _rate(group: VersionGroup, rate: Rate) -> Cell:
    change = 100 * group["change_from_single_threshold"].get(rate, 0.0)
    return rate_cell(group[rate], group["intervals"].get(rate), f"{change:+.1f} points")


def _gaps(version: VersionInfo) -> Table:
    gaps = {
        "On this data": version["gaps"],
        "Held out, which errs high": version["held_out"]["gaps"] if version["held_out"] else None,
        f"{version['confidence']:.0%} bound for new people": version["gap_bounds"],
    }
    rows = [[label, *(format_points(each[rate]) for rate in RATES)] for label, each in gaps.items() if each]
    headers = ["Gap", *(words.capital(RATE_NAMES[rate]) for rate in RATES)]
    return Table("Parity on the fit's own data is not evidence. The bound is.", headers, rows)


def _change(change: DiffResult, most: int) -> Section:
    shown = foremost(change["groups"], most, lambda group: (group["people"],))
    rows = []
    for group in shown:
        before, after = group["before"], group["after"]
        people = [words.decimal(count, ",.0f") for count in (group["people"], group["gain"], group["lose"])]
        rates = [
            f"{format_percent(before[rate])} → {format_percent(after[rate])}" if before and after else ""
            for rate in RATES
        ]
        rows.append([words.name(group["group"]), *people, *rates])
    headers = ["Group", "People", "Gain", "Lose", *(words.capital(RATE_NAMES[rate]) for rate in RATES)]
    table = Table("Among the people that this version was fitted on.", headers, rows, len(change["groups"]) - len(rows))
    return Section(f"Against version {change['before']}, which is in force", [table])
