"""The page on monitoring over time: gaps, drift and incidents, and the ROC curves now against the reference."""

import datetime as dt
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from fairops.core.counts import FAVORABLE, UNFAVORABLE
from fairops.core.drift.checks import Check
from fairops.core.drift.cohorts import Cohorts
from fairops.core.drift.incidents import Incident
from fairops.core.groups import Key, make_group_key
from fairops.core.roc import cumulative_share
from fairops.criteria import RATES, Rate
from fairops.report import words
from fairops.report.chart import GUIDE, SHADE, STYLES, WARM_SHADE, Axis, Chart, Style
from fairops.report.figures import MOST_PANELS, make_roc_chart, thin_curve
from fairops.report.parts import Block, Cell, Figures, Page, Section, Table, make_finding, render_page, select_top
from fairops.results.common import Finding
from fairops.wording import RATE_NAMES

_GAP_CHART_SIZE = 960, 210  # width and height
_MOST_GROUPS_OVER_TIME = 8
_MOST_OPEN_INCIDENTS = 6
_NOW = STYLES[0]
_REFERENCE = STYLES[1]
_ALERT = Style("#222222", marker=STYLES[2].marker, width=0)
_DRIFT_STYLES = {"score_drift": STYLES[0], "roc_drift": STYLES[2], "selection_rate": STYLES[3]}
_INCIDENT_LEGEND = "incident", Style(WARM_SHADE, marker="", width=12)

DatedChecks = Sequence[tuple[dt.date, Check]]  # checks with their dates, in order of date


@dataclass(frozen=True)
class MonitoredNights:
    """The checks and incidents that the page shows."""

    nights: Mapping[dt.date, Sequence[Check]]  # in order of date
    incidents: Sequence[Incident]
    matured: Cohorts | None  # of the last night

    @property
    def last(self) -> dt.date:
        return max(self.nights)

    @property
    def date_axis(self) -> Axis:
        return Axis.of_dates(min(self.nights), self.last)


def render_monitoring_page(title: str, history: MonitoredNights, notes: Sequence[str]) -> str:
    """Return the page on monitoring as HTML."""
    subtitle = f"Nights checked: {len(history.nights):,}, from {min(history.nights)} to {history.last}."

    def build_page(max_rows: int) -> Page:
        sections = [
            Section("Gaps", _draw_gaps(history)),
            Section("ROC curves now against the reference", _draw_roc_curves(history, max_rows)),
            Section("Drift by group", _draw_drift(history, max_rows)),
            Section("Incidents", _build_incidents_table(history.incidents, max_rows)),
            Section(f"The checks of {history.last}", [_build_checks_table(history.nights[history.last], max_rows)]),
        ]
        return Page(title, subtitle, list(_list_findings(history)), sections, notes)

    return render_page(build_page)


def _list_findings(history: MonitoredNights) -> Iterator[Finding]:
    """Yield findings on the open incidents and on the checks of the last night."""
    checks = history.nights[history.last]
    still_open = [incident for incident in history.incidents if not incident.resolved]
    for incident in still_open[:_MOST_OPEN_INCIDENTS]:
        yield make_finding("attention", f"Open since {incident.since}. {words.shorten(incident.message, 1200)}")
    for check in checks:
        if check.finding:
            yield make_finding(
                "attention", f"A real gap, within the version's bound. {words.shorten(check.summary, 600)}"
            )
    verdicts = Counter(check.verdict for check in checks)
    yield make_finding(
        "attention" if verdicts["alert"] else "info",
        f"Of {len(checks):,} checks on {history.last}, {verdicts['alert']:,} alerted, {verdicts['ok']:,} were ok, "
        f"and {verdicts['insufficient_evidence']:,} had too little evidence to say.",
    )
    resolved = len(history.incidents) - len(still_open)
    yield make_finding("info", f"Incidents: {len(still_open):,} open, {resolved:,} resolved.")
    for check in checks:
        if check.kind == "parity_gap" and check.value is None:
            yield make_finding("unmeasured", check.summary)


def _draw_gaps(history: MonitoredNights) -> list[Block]:
    """Return a figure of each rate's gap over time, or a sentence if none was ever measured."""
    charts = []
    for rate in RATES:
        chart = _draw_gap_chart(history, rate)
        if chart:
            charts.append(chart)
    if not charts:
        return ["No gap could be measured on any of these dates."]
    legend = [("gap", _NOW.with_small_markers), ("95% band", Style(SHADE, marker="", width=12)), ("alert line", GUIDE)]
    caption = "Each date shows the window of batches that its verdict rested on. A break is a date with no measure."
    return [Figures(caption, charts, [*legend, ("alert", _ALERT), _INCIDENT_LEGEND], "wide")]


def _draw_gap_chart(history: MonitoredNights, rate: Rate) -> Chart | None:
    """Return a chart of one rate's gap by date, with its interval and alert line, or None if it was never measured."""
    series = [(day, check) for day, checks in history.nights.items() for check in checks if check.rate == rate]
    runs = _split_into_measured_runs(series)
    if not runs:
        return None
    top = max(max(_list_detail(run, "high") + _list_detail(run, "alert_line")) for run in runs)
    chart = Chart(
        f"Gap in {RATE_NAMES[rate]}", history.date_axis, Axis.of("gap", 0, min(top, 1), shares=True), *_GAP_CHART_SIZE
    )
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
            words.format_name(first_check.group), history.date_axis, Axis.of("moved by", 0, top, shares=True), 960, 160
        )
        _shade_incidents(
            chart, [incident for incident in history.incidents if incident.subject == first_check.subject], history.last
        )
        for kind, style in _DRIFT_STYLES.items():
            for run in _split_into_measured_runs([(day, check) for day, check in series if check.kind == kind]):
                _draw_run(chart, run, style)
        charts.append(chart)
    caption = "The most that any threshold's rates moved from the reference, and the change in the selection rate."
    if len(measured) > len(shown):
        caption += f" Of {len(measured):,} groups, those with most alerts or people are shown."
    legend = [(kind, style.with_small_markers) for kind, style in _DRIFT_STYLES.items()]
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
        f"Batches with final outcomes, up to {cohorts.days[0]}. Both markers are the same threshold: a rescaled "
        "score leaves the curve in place and moves the marker along it."
    )
    if len(checks) > len(charts):
        caption += f" {len(charts)} of {len(checks):,} groups are shown."
    return [Figures(caption, charts, [("now", _NOW), ("reference", _REFERENCE)], "small")]


def _draw_roc_panel(check: Check, cohorts: Cohorts) -> Chart:
    """Return a chart of the two ROC curves that a check compared: the reference's, and that of its window of nights."""
    index = cohorts.baseline.groups.index(check.group or {})
    verdict = check.verdict.replace("_", " ")
    chart = make_roc_chart(f"{words.format_name(check.group)}: {verdict}, distance {check.value:.3f}", 260, 220)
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
    """Return a table of the incidents, preferring open and recent ones, or a sentence if there has been none."""
    shown = select_top(incidents, max_rows, lambda incident: (not incident.resolved, incident.opened.toordinal()))
    rows: list[list[Cell | str]] = [
        [
            Cell(str(incident.opened), f"evidence from {incident.since}"),
            Cell(str(incident.resolved or ""), flag="" if incident.resolved else "open"),
            words.shorten(incident.summary, 600),
        ]
        for incident in shown
    ]
    table = Table("Oldest first.", ["Opened", "Resolved", "What"], rows, len(incidents) - len(rows), text_columns=3)
    return [table if rows else "There has been none."]


def _build_checks_table(checks: Sequence[Check], max_rows: int) -> Table:
    """Return a table of one night's checks, with the alerts first."""
    shown = select_top(checks, max_rows, lambda check: (check.verdict == "alert", check.people))
    rows: list[list[Cell | str]] = [
        [
            check.kind,
            Cell("", flag="alert") if check.verdict == "alert" else check.verdict.replace("_", " "),
            words.shorten(check.summary, 600),
            words.format_people(check.people),
        ]
        for check in sorted(shown, key=lambda check: check.verdict != "alert")
    ]
    return Table("Alerts first.", ["Check", "Verdict", "What", "People"], rows, len(checks) - len(rows), text_columns=3)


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
    """Shade the dates on which each incident was open. One that is still open is shaded up to `last`."""
    for incident in incidents:
        start = incident.opened.toordinal() - 0.5
        end = incident.resolved.toordinal() - 0.5 if incident.resolved else last.toordinal() + 0.5
        chart.draw_area([start, start, end, end], [chart.y.low, chart.y.high, chart.y.high, chart.y.low], WARM_SHADE)


def _measure_urgency(series: DatedChecks) -> tuple[float, float]:
    """Return a group's priority for being shown: its number of alerts, then the most people in any of its checks."""
    return sum(check.verdict == "alert" for _, check in series), max(check.people for _, check in series)
