"""The page on monitoring: what is open and what to do about it, and then the checks over time."""

import datetime as dt
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from fairops.core.counts import FAVORABLE, UNFAVORABLE
from fairops.core.drift.checks import Check
from fairops.core.drift.cohorts import Cohorts
from fairops.core.drift.incidents import Incident, sort_by_gravity
from fairops.core.groups import Key, format_group, make_group_key
from fairops.core.roc import cumulative_share
from fairops.criteria import RATES, Rate
from fairops.report import words
from fairops.report.chart import GUIDE, SHADE, STYLES, WARM_SHADE, Axis, Chart, Style
from fairops.report.figures import MOST_PANELS, make_roc_chart, thin_curve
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
from fairops.report.terms import Terms, describe_missing, describe_unchecked
from fairops.results.monitoring import CheckKind
from fairops.wording import CHECK_NAMES, RATE_NAMES, VERDICT_NAMES, format_count, list_briefly

_CHART_SIZE = 380, 200  # width and height, at which the labels can still be read on a phone
_MOST_GROUPS_OVER_TIME = 8
_MOST_OPEN_INCIDENTS = 6
_MOST_REASONS = 12
_NOW = STYLES[0]
_REFERENCE = STYLES[1]
_ALERT = Style("#222222", marker=STYLES[2].marker, width=0)
_DRIFT_STYLES = {"score_drift": STYLES[0], "roc_drift": STYLES[2], "selection_rate": STYLES[3]}
_INCIDENT_LEGEND = "incident", Style(WARM_SHADE, marker="", width=12)
_SEVERITY_MEANINGS = {
    "high": "High: it changes a quarter or more of the decisions that it concerns.",
    "medium": "Medium: it changes some decisions.",
    "low": "Low: decisions hardly feel it.",
}
# The details that hold a check's figure and its usual value, with the plainest kind first.
_FIGURES: dict[CheckKind, tuple[str, str, str]] = {
    "selection_rate": ("observed", "expected", "accepted"),
    "held_rows": ("observed", "expected", "held"),
    "score_drift": ("observed", "expected", "accepted"),
    "roc_drift": ("tpr", "reference_tpr", "TPR"),
    "group_mix": ("observed", "expected", "share of all people"),
    "volume": ("observed", "expected", "rows"),
    "label_coverage": ("observed", "expected", "with an outcome"),
}

DatedChecks = Sequence[tuple[dt.date, Check]]  # checks with their dates, in order of date


@dataclass(frozen=True)
class MonitoredNights:
    """The checks and incidents that the page shows."""

    nights: Mapping[dt.date, Sequence[Check]]  # in order of date
    incidents: Sequence[Incident]
    matured: Cohorts | None  # of the last night
    written_at: dt.datetime
    unchecked: Sequence[dt.date] = ()  # the nights that were decided after the last one that was checked
    missing: Sequence[str] = ()  # the scheduled nights that were never decided
    shadow: int | None = None

    @property
    def last(self) -> dt.date:
        return max(self.nights)

    @property
    def date_axis(self) -> Axis:
        return Axis.of_dates(min(self.nights), self.last)

    @property
    def open_incidents(self) -> list[Incident]:
        """The incidents that are not resolved, the gravest first."""
        return sort_by_gravity([incident for incident in self.incidents if not incident.resolved])


def render_monitoring_page(title: str, history: MonitoredNights, notes: Sequence[str], terms: Terms) -> str:
    """Return the page on monitoring as HTML."""
    subtitle = (
        f"{format_count(len(history.nights), 'night')} checked, from {min(history.nights)} to {history.last}. "
        f"Written on {words.format_time(history.written_at)}; the page does not update itself."
    )
    checks = history.nights[history.last]
    findings = [
        f"A real gap, though within the version's bound. {words.shorten(check.summary, 600)}"
        for check in checks
        if check.finding
    ]
    # With no incident to tell of them, as in a shadow, alerts must still be seen.
    if not history.open_incidents:
        findings += [words.shorten(check.summary, 600) for check in checks if check.verdict == "alert"][:_MOST_REASONS]
    explained = " ".join(f"The {RATE_NAMES[rate]} is {terms.explain_rate(rate)}." for rate in RATES)

    def build_page(max_rows: int) -> Page:
        sections = [_describe_incident(each, history, terms) for each in history.open_incidents[:_MOST_OPEN_INCIDENTS]]
        sections.append(build_list_section("What needs attention", findings, "bad"))
        if len(history.incidents) > len(history.open_incidents[:_MOST_OPEN_INCIDENTS]):
            sections.append(Section("All incidents", _build_incidents_table(history.incidents, max_rows)))
        statistics = [
            Section("Gaps between groups", [explained, *_draw_gaps(history)]),
            Section("Drift by group", _draw_drift(history, max_rows)),
            Section("ROC curves against the reference", _draw_roc_curves(history, max_rows)),
            Section(f"The checks of {history.last}", [_build_checks_table(checks, max_rows)]),
        ]
        return Page(title, subtitle, _state_answer(history), sections, statistics, notes, _list_unmeasured(checks))

    return render_page(build_page)


def _state_answer(history: MonitoredNights) -> Answer:
    """Return what is open, and up to which night that is known."""
    still_open = history.open_incidents
    verdicts = Counter(check.verdict for check in history.nights[history.last])
    sentences = [
        f"{words.capitalize(each.topic)}, since {each.since} ({each.severity} severity)."
        for each in still_open[:_MOST_OPEN_INCIDENTS]
    ]
    if history.unchecked:
        sentences.append(describe_unchecked(history.unchecked, history.shadow))
    if history.missing:
        sentences.append(describe_missing(history.missing))
    sentences.append(
        f"Of {format_count(verdicts.total(), 'check')} on {history.last}, {verdicts['alert']:,} alerted, "
        f"{verdicts['ok']:,} found nothing, and {verdicts['insufficient_evidence']:,} had too little evidence to say."
    )
    if still_open:
        open_now = format_count(len(still_open), "incident is", "incidents are")
        return Answer("bad", f"{open_now} open, as of {history.last}.", sentences)
    if verdicts["alert"]:
        return Answer("bad", f"{format_count(verdicts['alert'], 'check')} alerted on {history.last}.", sentences)
    if history.unchecked:
        return Answer("doubtful", f"Out of date: nothing has been checked since {history.last}.", sentences)
    return Answer("doubtful" if history.missing else "good", f"No incident is open, as of {history.last}.", sentences)


def _describe_incident(incident: Incident, history: MonitoredNights, terms: Terms) -> Section:
    """Return an open incident: what happened, since when, what to do, and the chart that shows it."""
    since = f"{incident.since}, the first night of its evidence."
    if incident.is_quiet:
        since += " No check alerted on the last night, which does not yet show that it is over."
    what = terms.explain_rates_in(words.shorten(incident.headline, 600))
    facts = [
        Fact("What", what),
        Fact("Since", since),
        Fact("Severity", _SEVERITY_MEANINGS[incident.severity]),
        Fact("What to do", incident.advice),
    ]
    figures = _draw_incident(incident, history)
    blocks: list[Block] = [Facts(facts), *figures]
    more = words.shorten(incident.summary.removeprefix(incident.headline).strip(), 1200)
    if what == words.shorten(incident.headline, 600):  # its terms are not explained yet
        more = terms.explain_rates_in(more)
    version = f", under version {incident.version}" if incident.version else ""
    blocks.append(Facts([Fact("In detail", f"{more} This is incident {incident.id}{version}.".strip())]))
    return Section(f"Open: {words.shorten(incident.topic, 160)}", blocks, side_by_side=bool(figures))


def _draw_incident(incident: Incident, history: MonitoredNights) -> list[Figures]:
    """Return a figure of the plainest check that alerted in an incident, or none if its figures are withheld."""
    by_name: dict[str, list[tuple[dt.date, Check]]] = defaultdict(list)
    for day, checks in history.nights.items():
        for check in checks:
            # Checks of format 1 lack some of the details.
            has_figures = check.kind not in _FIGURES or check.details.keys() >= set(_FIGURES[check.kind][:2])
            if check.name in incident.checks and check.value is not None and has_figures:
                by_name[check.name].append((day, check))
    order = [*_FIGURES, "parity_gap"]
    series = min(by_name.values(), key=lambda each: (order.index(each[-1][1].kind), -each[-1][1].impact), default=None)
    if not series:
        return []
    _, latest = series[-1]
    if latest.rate:
        gap = _draw_gap_chart(history, latest.rate)
        return [_build_gap_figure([gap])] if gap else []
    figure, usual, label = _FIGURES[latest.kind]
    days = [day.toordinal() for day, _ in series]
    values, usual_values = _list_detail(series, figure), _list_detail(series, usual)
    axis = Axis.of(label, 0, max(*values, *usual_values), shares=latest.kind != "volume")
    title = f"{words.capitalize(words.format_name(latest.group))}: {label}"
    chart = Chart(title if latest.group else words.capitalize(label), history.date_axis, axis, *_CHART_SIZE)
    _shade_incidents(chart, [incident], history.last)
    for points, style in ((usual_values, _REFERENCE), (values, _NOW)):
        chart.draw_line(days, points, style)
        chart.draw_markers(days[-1:], points[-1:], style.with_small_markers)
    legend = [("measured", _NOW.with_small_markers), ("usual", _REFERENCE.with_small_markers), _INCIDENT_LEGEND]
    return [Figures("A point can be an average over several nights.", [chart], legend, "wide")]


def _list_unmeasured(checks: Sequence[Check]) -> list[str]:
    """Return why some of a night's checks have no figure."""
    groups_by_reason: dict[tuple[CheckKind, str], list[str]] = defaultdict(list)
    for check in sorted(checks, key=lambda check: check.group is not None):
        if check.value is None and check.verdict != "alert":
            prefix = f"{format_group(check.group)}: " if check.group else ""
            names = groups_by_reason[check.kind, check.summary.removeprefix(prefix)]
            if prefix and check.summary.startswith(prefix):
                names.append(words.format_name(check.group))
    reasons = []
    for (kind, reason), names in groups_by_reason.items():
        text = f"{list_briefly(dict.fromkeys(names))}: {reason}" if names else reason
        reasons.append(f"{words.capitalize(CHECK_NAMES[kind])}. {words.capitalize(words.shorten(text, 600))}")
    more = [f"The table of checks has {len(reasons) - _MOST_REASONS:,} more."] if len(reasons) > _MOST_REASONS else []
    return reasons[:_MOST_REASONS] + more


def _draw_gaps(history: MonitoredNights) -> list[Block]:
    """Return a figure of each rate's gap over time, or a sentence if none was ever measured."""
    charts = []
    for rate in RATES:
        chart = _draw_gap_chart(history, rate)
        if chart:
            charts.append(chart)
    if not charts:
        return ["No gap could be measured on any of these dates."]
    return [_build_gap_figure(charts)]


def _build_gap_figure(charts: Sequence[Chart]) -> Figures:
    interval = Style(SHADE, marker="", width=12)
    legend = [("gap", _NOW.with_small_markers), ("95% interval", interval), ("alert line", replace(GUIDE, marker=""))]
    caption = (
        "A gap is the highest group's rate less the lowest's. A point can be an average over several nights, "
        "and a break is a date with no measure."
    )
    return Figures(caption, charts, [*legend, ("alert", _ALERT), _INCIDENT_LEGEND], "wide")


def _draw_gap_chart(history: MonitoredNights, rate: Rate) -> Chart | None:
    """Return a chart of one rate's gap by date, with its interval and alert line, or None if it was never measured."""
    series = [(day, check) for day, checks in history.nights.items() for check in checks if check.rate == rate]
    runs = _split_into_measured_runs(series)
    if not runs:
        return None
    top = max(max(_list_detail(run, "high") + _list_detail(run, "alert_line")) for run in runs)
    chart = Chart(f"Gap in {RATE_NAMES[rate]}", history.date_axis, Axis.of_points("gap", min(top, 1)), *_CHART_SIZE)
    _shade_incidents(
        chart, [incident for incident in history.incidents if "parity_gap" in incident.kinds], history.last
    )
    for run in runs:
        # Each value reaches half a day to either side, so that a single night has a band too.
        edges = [day.toordinal() + side for day, _ in run for side in (-0.5, 0.5)]
        low = _repeat_each(_list_detail(run, "low"))
        high = _repeat_each(_list_detail(run, "high"))
        chart.draw_area(edges + edges[::-1], high + low[::-1])
        chart.draw_line(edges, _repeat_each(_list_detail(run, "alert_line")), GUIDE)
        _draw_run(chart, run, _NOW)
    return chart


def _repeat_each(values: list[float]) -> list[float]:
    return [value for value in values for _ in range(2)]


def _draw_drift(history: MonitoredNights, max_rows: int) -> list[Block]:
    """Return a figure of drift by date for the groups with most alerts or people, or a sentence if none is measured."""
    by_group: dict[Key, list[tuple[dt.date, Check]]] = defaultdict(list)
    for day, checks in history.nights.items():
        for check in checks:
            if check.group and check.kind in _DRIFT_STYLES:
                by_group[make_group_key(check.group)].append((day, check))
    measured = [series for series in by_group.values() if any(check.value is not None for _, check in series)]
    shown = select_top(measured, min(max_rows, _MOST_GROUPS_OVER_TIME), _measure_urgency)
    if not shown:
        return ["No drift could be measured on any of these dates."]
    top = max(abs(check.value or 0.0) for series in shown for _, check in series)
    charts = []
    for series in shown:
        _, first_check = series[0]
        chart = Chart(
            words.format_name(first_check.group), history.date_axis, Axis.of_points("moved by", top), *_CHART_SIZE
        )
        _shade_incidents(
            chart, [incident for incident in history.incidents if incident.subject == first_check.subject], history.last
        )
        for kind, style in _DRIFT_STYLES.items():
            for run in _split_into_measured_runs([(day, check) for day, check in series if check.kind == kind]):
                _draw_run(chart, run, style)
        charts.append(chart)
    caption = (
        "How far each group has moved from the reference, which is the data that nights are compared with. For scores, "
        "and for TPR and FPR, it is the most that the rate moved at any cut-off."
    )
    if len(measured) > len(shown):
        caption += f" Of {len(measured):,} groups, those with most alerts or people are shown."
    legend = [(CHECK_NAMES[kind], style.with_small_markers) for kind, style in _DRIFT_STYLES.items()]
    return [Figures(caption, charts, [*legend, ("alert", _ALERT), _INCIDENT_LEGEND], "wide")]


def _draw_roc_curves(history: MonitoredNights, max_rows: int) -> list[Block]:
    """Return a figure of each group's ROC curve now and in the reference, or a sentence on why there is none."""
    checks = [check for check in history.nights[history.last] if check.kind == "roc_drift"]
    measured = [check for check in checks if check.value is not None]
    if not measured:
        return [f"ROC curves cannot be measured. {checks[0].summary if checks else 'There is no score.'}"]
    cohorts = history.matured
    if not cohorts:
        return ["The counts behind the curves were purged. They return with the next run of `fairops monitor`."]
    shown = select_top(measured, min(max_rows, MOST_PANELS), lambda check: (check.verdict == "alert", check.people))
    charts = [_draw_roc_panel(check, cohorts) for check in shown]
    caption = (
        "A curve shows a group's TPR and FPR at every possible cut-off. Both markers are the same cut-off: a rescaled "
        "score leaves the curve in place and moves the marker along it."
    )
    reach = f"These curves need final outcomes, so they end on {cohorts.days[0]}."
    if later := [each.topic for each in history.open_incidents if each.since > cohorts.days[0]]:
        reach += f" They cannot show what began after that: {list_briefly(later, 3)}."
    if len(checks) > len(charts):
        caption += f" {len(charts)} of {len(checks):,} groups are shown."
    return [reach, Figures(caption, charts, [(f"up to {cohorts.days[0]}", _NOW), ("reference", _REFERENCE)], "small")]


def _draw_roc_panel(check: Check, cohorts: Cohorts) -> Chart:
    """Return a chart of the two ROC curves that a check compared: the reference's, and that of its window of nights."""
    index = cohorts.baseline.groups.index(check.group or {})
    verdict = ": alert" if check.verdict == "alert" else ""
    chart = make_roc_chart(f"{words.format_name(check.group)}, up to {cohorts.days[0]}{verdict}", 260, 220)
    reference = cohorts.baseline.people[index]
    now = cohorts.scores[: check.nights, index].sum(axis=0)
    # The reference's median is marked on both curves, as one fixed threshold.
    median = int(cumulative_share(reference[::-1].sum(axis=1)).searchsorted(0.5))
    for people, style in ((reference, _REFERENCE), (now, _NOW)):
        fpr = cumulative_share(people[::-1, UNFAVORABLE])
        tpr = cumulative_share(people[::-1, FAVORABLE])
        chart.draw_line(*thin_curve(fpr, tpr, style), style)
        chart.draw_markers([fpr[median]], [tpr[median]], style)
    return chart


def _build_incidents_table(incidents: Sequence[Incident], max_rows: int) -> list[Block]:
    """Return a table of the incidents, with open and recent ones first."""
    shown = sorted(incidents, key=lambda incident: (not incident.resolved, incident.since), reverse=True)[:max_rows]
    rows: list[list[Cell | str]] = [
        [
            Cell(
                words.capitalize(words.shorten(incident.topic, 160)),
                words.shorten(incident.worst or incident.headline, 600),
            ),
            str(incident.since),
            Cell(str(incident.resolved or ""), flag="" if incident.resolved else "open"),
        ]
        for incident in shown
    ]
    table = Table(
        "Each is described as it was at its worst.", ["What", "Since", "Resolved"], rows, len(incidents) - len(rows)
    )
    return [table]


def _build_checks_table(checks: Sequence[Check], max_rows: int) -> Table:
    """Return a table of one night's checks, with the alerts first."""
    shown = select_top(checks, max_rows, lambda check: (check.verdict == "alert", check.people))
    rows: list[list[Cell | str]] = [
        [
            words.capitalize(CHECK_NAMES[check.kind]),
            Cell("", flag="alert") if check.verdict == "alert" else VERDICT_NAMES[check.verdict],
            words.capitalize(words.shorten(check.summary, 600)),
        ]
        for check in sorted(shown, key=lambda check: check.verdict != "alert")
    ]
    return Table("Alerts first.", ["Check", "Verdict", "What"], rows, len(checks) - len(rows), text_columns=3)


def _split_into_measured_runs(series: DatedChecks) -> list[DatedChecks]:
    """Return the runs of consecutive checks that have a value, so that a line breaks where there is none."""
    return [list(run) for measured, run in groupby(series, lambda pair: pair[1].value is not None) if measured]


def _list_detail(series: DatedChecks, name: str) -> list[float]:
    """Return one of each check's details, such as "low", or the check's own value where that detail is absent.

    So an interval that is withheld is drawn with no width.
    """
    values = []
    for _, check in series:
        detail = check.details.get(name)
        values.append(detail if isinstance(detail, float) else check.value or 0.0)
    return values


def _draw_run(chart: Chart, run: DatedChecks, style: Style) -> None:
    """Draw the absolute values of a run of checks, and mark those that alerted."""
    days = [day.toordinal() for day, _ in run]
    values = [abs(check.value or 0.0) for _, check in run]
    if len(run) > 1:
        chart.draw_line(days, values, style.with_small_markers)
    else:
        chart.draw_markers(days, values, style.with_small_markers)
    alerts = [index for index, (_, check) in enumerate(run) if check.verdict == "alert"]
    chart.draw_markers([days[index] for index in alerts], [values[index] for index in alerts], _ALERT)


def _shade_incidents(chart: Chart, incidents: Sequence[Incident], last: dt.date) -> None:
    """Shade each incident from its first night. One that is still open is shaded up to `last`."""
    for incident in incidents:
        start = incident.since.toordinal() - 0.5
        end = incident.resolved.toordinal() - 0.5 if incident.resolved else last.toordinal() + 0.5
        chart.draw_area([start, start, end, end], [chart.y.low, chart.y.high, chart.y.high, chart.y.low], WARM_SHADE)


def _measure_urgency(series: DatedChecks) -> tuple[float, float]:
    """Return a group's priority for being shown: its number of alerts, then the most people in any of its checks."""
    return sum(check.verdict == "alert" for _, check in series), max(check.people for _, check in series)
