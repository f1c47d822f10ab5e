"""Monitoring over time: gaps, drift and incidents, and the ROC curves now against the reference."""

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
from fairops.report.figures import MOST_PANELS, roc_chart, thinned
from fairops.report.parts import Block, Cell, Figures, Page, Section, Table, finding, foremost, rendered
from fairops.results.common import Finding
from fairops.wording import RATE_NAMES

_WIDE = 960, 210
_MOST_GROUPS_OVER_TIME = 8
_MOST_OPEN = 6
_NOW, _REFERENCE, _ALERT = STYLES[0], STYLES[1], Style("#222222", marker=STYLES[2].marker, width=0)
_DRIFTS = {"score_drift": STYLES[0], "roc_drift": STYLES[2], "selection_rate": STYLES[3]}
_INCIDENT = "incident", Style(WARM_SHADE, marker="", width=12)

Series = Sequence[tuple[dt.date, Check]]


@dataclass(frozen=True)
class MonitoredNights:
    nights: Mapping[dt.date, Sequence[Check]]  # in order of date
    incidents: Sequence[Incident]
    matured: Cohorts | None  # of the last night

    @property
    def last(self) -> dt.date:
        return max(self.nights)

    @property
    def dates(self) -> Axis:
        return Axis.of_dates(min(self.nights), self.last)


def monitoring_page(title: str, history: MonitoredNights, notes: Sequence[str]) -> str:
    subtitle = f"Nights checked: {len(history.nights):,}, from {min(history.nights)} to {history.last}."

    def page(most: int) -> Page:
        sections = [
            Section("Gaps", _gaps(history)),
            Section("ROC curves now against the reference", _curves(history, most)),
            Section("Drift by group", _drift(history, most)),
            Section("Incidents", _incidents(history.incidents, most)),
            Section(f"The checks of {history.last}", [_checks(history.nights[history.last], most)]),
        ]
        return Page(title, subtitle, list(_findings(history)), sections, notes)

    return rendered(page)


def _findings(history: MonitoredNights) -> Iterator[Finding]:
    checks, still_open = history.nights[history.last], [each for each in history.incidents if not each.resolved]
    for incident in still_open[:_MOST_OPEN]:
        yield finding("attention", f"Open since {incident.since}. {words.shortened(incident.message, 1200)}")
    for check in checks:
        if check.finding:
            yield finding("attention", f"A real gap, within the version's bound. {words.shortened(check.summary, 600)}")
    verdicts = Counter(check.verdict for check in checks)
    yield finding(
        "attention" if verdicts["alert"] else "info",
        f"Of {len(checks):,} checks on {history.last}, {verdicts['alert']:,} alerted, {verdicts['ok']:,} were ok, "
        f"and {verdicts['insufficient_evidence']:,} had too little evidence to say.",
    )
    resolved = len(history.incidents) - len(still_open)
    yield finding("info", f"Incidents: {len(still_open):,} open, {resolved:,} resolved.")
    yield from (finding("unmeasured", c.summary) for c in checks if c.kind == "parity_gap" and c.value is None)


def _gaps(history: MonitoredNights) -> list[Block]:
    charts = [chart for rate in RATES if (chart := _gap_chart(history, rate))]
    legend = [("gap", _NOW.dotted), ("95% band", Style(SHADE, marker="", width=12)), ("alert line", GUIDE)]
    caption = "Each date shows the window of batches that its verdict rested on. A break is a date with no measure."
    figures = Figures(caption, charts, [*legend, ("alert", _ALERT), _INCIDENT], "wide")
    return [figures if charts else "No gap could be measured on any of these dates."]


def _gap_chart(history: MonitoredNights, rate: Rate) -> Chart | None:
    series = [(day, c) for day, checks in history.nights.items() for c in checks if c.rate == rate]
    if not (runs := _measured_runs(series)):
        return None
    top = max(max(_detail(run, "high") + _detail(run, "alert_line")) for run in runs)
    chart = Chart(f"Gap in {RATE_NAMES[rate]}", history.dates, Axis.of("gap", 0, min(top, 1), shares=True), *_WIDE)
    _shade(chart, [each for each in history.incidents if "parity_gap" in each.kinds], history.last)
    for run in runs:
        days = [float(day.toordinal()) for day, _ in run]
        # Half a day to each side, so that a single night has a band too.
        edges, ends = [day + side for day in days for side in (-0.5, 0.5)], {}
        for name in ("low", "high", "alert_line"):
            ends[name] = [value for value in _detail(run, name) for _ in range(2)]
        chart.area(edges + edges[::-1], ends["high"] + ends["low"][::-1])
        chart.line(edges, ends["alert_line"], GUIDE)
        _trace(chart, run, _NOW)
    return chart


def _drift(history: MonitoredNights, most: int) -> list[Block]:
    by_group: dict[Key, list[tuple[dt.date, Check]]] = defaultdict(list)
    for day, checks in history.nights.items():
        for check in checks:
            if check.group and check.kind in _DRIFTS:
                by_group[make_group_key(check.group)].append((day, check))
    measured = [series for series in by_group.values() if any(check.value is not None for _, check in series)]
    shown = foremost(measured, min(most, _MOST_GROUPS_OVER_TIME), _urgency)
    if not shown:
        return ["No drift could be measured on any of these dates."]
    top = max(abs(check.value or 0.0) for series in shown for _, check in series)
    charts = []
    for series in shown:
        first = series[0][1]
        charts.append(Chart(words.name(first.group), history.dates, Axis.of("moved by", 0, top, True), 960, 160))
        _shade(charts[-1], [each for each in history.incidents if each.subject == first.subject], history.last)
        for kind, style in _DRIFTS.items():
            for run in _measured_runs([(day, check) for day, check in series if check.kind == kind]):
                _trace(charts[-1], run, style)
    caption = "The most that any threshold's rates moved from the reference, and the change in the selection rate."
    caption += f" Of {len(measured):,} groups, those with most alerts or people are shown." * (
        len(measured) > len(shown)
    )
    legend = [(kind, style.dotted) for kind, style in _DRIFTS.items()]
    return [Figures(caption, charts, [*legend, ("alert", _ALERT), _INCIDENT], "wide")]


def _curves(history: MonitoredNights, most: int) -> list[Block]:
    checks = [check for check in history.nights[history.last] if check.kind == "roc_drift"]
    measured, cohorts = [check for check in checks if check.value is not None], history.matured
    if not (measured and cohorts):
        if measured:
            return ["The counts behind the curves were purged. They return with the next run of `fairops monitor`."]
        return [f"ROC curves cannot be measured. {checks[0].summary if checks else 'There is no score.'}"]
    charts = []
    for check in foremost(measured, min(most, MOST_PANELS), lambda each: (each.verdict == "alert", each.people)):
        index = cohorts.baseline.groups.index(check.group or {})
        verdict = check.verdict.replace("_", " ")
        charts.append(roc_chart(f"{words.name(check.group)}: {verdict}, distance {check.value:.3f}", 260, 220))
        now = cohorts.scores[: check.nights, index].sum(axis=0)
        # The reference's median, as one fixed threshold on both curves.
        middle = int(cumulative_share(cohorts.baseline.people[index, ::-1].sum(axis=1)).searchsorted(0.5))
        for people, style in ((cohorts.baseline.people[index], _REFERENCE), (now, _NOW)):
            fpr, tpr = (cumulative_share(people[::-1, label]) for label in (UNFAVORABLE, FAVORABLE))
            charts[-1].line(*thinned(fpr, tpr, style), style)
            charts[-1].markers([fpr[middle]], [tpr[middle]], style)
    caption = (
        f"Batches with final outcomes, up to {cohorts.days[0]}. Both markers are the same threshold: a rescaled "
        "score leaves the curve in place and moves the marker along it."
    ) + f" {len(charts)} of {len(checks):,} groups are shown." * (len(checks) > len(charts))
    return [Figures(caption, charts, [("now", _NOW), ("reference", _REFERENCE)], "small")]


def _incidents(incidents: Sequence[Incident], most: int) -> list[Block]:
    shown = foremost(incidents, most, lambda each: (not each.resolved, each.opened.toordinal()))
    rows: list[list[Cell | str]] = [
        [
            Cell(str(each.opened), f"evidence from {each.since}"),
            Cell(str(each.resolved or ""), flag="" if each.resolved else "open"),
            words.shortened(each.summary, 600),
        ]
        for each in shown
    ]
    table = Table("Oldest first.", ["Opened", "Resolved", "What"], rows, len(incidents) - len(rows), words=3)
    return [table if rows else "There has been none."]


def _checks(checks: Sequence[Check], most: int) -> Table:
    shown = foremost(checks, most, lambda check: (check.verdict == "alert", check.people))
    rows: list[list[Cell | str]] = [
        [
            check.kind,
            Cell("", flag="alert") if check.verdict == "alert" else check.verdict.replace("_", " "),
            words.shortened(check.summary, 600),
            words.people(check.people),
        ]
        for check in sorted(shown, key=lambda check: check.verdict != "alert")
    ]
    return Table("Alerts first.", ["Check", "Verdict", "What", "People"], rows, len(checks) - len(rows), words=3)


def _measured_runs(series: Series) -> list[Series]:
    return [list(run) for measured, run in groupby(series, lambda pair: pair[1].value is not None) if measured]


def _detail(series: Series, name: str) -> list[float]:
    """An interval that is withheld is drawn with no width."""
    return [value if isinstance(value := check.details.get(name), float) else check.value or 0.0 for _, check in series]


def _trace(chart: Chart, run: Series, style: Style) -> None:
    points = [(day.toordinal(), abs(check.value or 0.0), check.verdict) for day, check in run]
    days, values, _ = zip(*points, strict=True)
    (chart.line if len(run) > 1 else chart.markers)(days, values, style.dotted)
    alerts = [point for point in points if point[2] == "alert"]
    chart.markers([point[0] for point in alerts], [point[1] for point in alerts], _ALERT)


def _shade(chart: Chart, incidents: Sequence[Incident], last: dt.date) -> None:
    for incident in incidents:
        start = incident.opened.toordinal() - 0.5
        end = incident.resolved.toordinal() - 0.5 if incident.resolved else last.toordinal() + 0.5
        chart.area([start, start, end, end], [chart.y.low, chart.y.high, chart.y.high, chart.y.low], WARM_SHADE)


def _urgency(series: Series) -> tuple[float, float]:
    return sum(check.verdict == "alert" for _, check in series), max(check.people for _, check in series)
