"""The `metrics` job: says how things stand in Prometheus' text format. It reads the store alone."""

import datetime as dt
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import cast
from zoneinfo import ZoneInfo

import polars as pl
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from fairops.core.drift.checks import SEVERITIES
from fairops.jobs.context import Context
from fairops.jobs.status import status
from fairops.results.delivery import MetricRow, MetricsResult
from fairops.results.monitoring import StatusResult
from fairops.store.metric_files import METRIC_COLUMNS, read_metrics
from fairops.store.store import Store
from fairops.wording import RATE_NAMES

_OUTCOME_METRICS = "^(tpr|fpr|auc)"


class _Exposition:
    """The gauges of one project, each of which is declared by its first sample."""

    def __init__(self, project: str) -> None:
        self._project = project
        self._gauges: dict[str, Gauge] = {}
        self._registry = CollectorRegistry()

    def set(self, name: str, meaning: str, value: float, **labels: str) -> None:
        """Add a sample to the gauge fairops_`name`."""
        if name not in self._gauges:
            self._gauges[name] = Gauge(f"fairops_{name}", meaning, ["project", *labels], registry=self._registry)
        self._gauges[name].labels(project=self._project, **labels).set(value)

    def as_text(self) -> str:
        """Return all samples in Prometheus' text format."""
        return generate_latest(self._registry).decode()


def metrics(context: Context) -> MetricsResult:
    """Return the state of the nights, incidents and deliveries, and the newest figures of each group."""
    gauges = _Exposition(context.config.name)
    current = status(context)
    _set_nights(gauges, context, current)
    _set_attention(gauges, current)
    newest = _read_newest_rows(context.store)
    for needs, rows in newest.items():
        for day in rows["date"].unique():
            meaning = "The start of the date that the figures on decisions, or on outcomes, describe."
            gauges.set("figures_date_timestamp_seconds", meaning, _find_start(context, day), figures=needs)
    table = pl.concat(newest.values()).with_columns(pl.col("date").cast(pl.String))
    listed = cast(list[MetricRow], table.to_dicts())
    _set_figures(gauges, listed)
    return {"text": gauges.as_text(), "rows": listed}


def _set_nights(gauges: _Exposition, context: Context, current: StatusResult) -> None:
    """Add the version in force, and the last night's age and size."""
    state = context.store.state
    if current["version"]:
        gauges.set("version_in_force", "The version that decides the next night.", current["version"])
    # Where decisions are made elsewhere, the nights that were monitored are all that the store knows.
    if last := max(state.live or state.runs[None], default=None):
        start = _find_start(context, last)
        gauges.set("last_night_timestamp_seconds", "The start of the last night's business date.", start)
        age = round(dt.datetime.now(dt.UTC).timestamp() - start)
        gauges.set("last_night_age_seconds", "The time since the last night's business date began.", age)
    if night := current["last_night"]:
        gauges.set("last_night_rows", "The rows of the last published night.", night["rows"])
        gauges.set("last_night_held_rows", "The rows of that night that the rule could not decide.", night["held"])
    if state.runs[None]:
        start = _find_start(context, max(state.runs[None]))
        gauges.set("last_monitored_timestamp_seconds", "The start of the last date that was monitored.", start)


def _set_attention(gauges: _Exposition, current: StatusResult) -> None:
    """Add all that should be zero."""
    gauges.set(
        "missing_nights", "Scheduled nights before today that are not published.", len(current["missing_nights"])
    )
    late = sum(each["rows"] for each in current["late_rows"])
    gauges.set("late_rows", "Rows that arrived after their date was published, and have no decision.", late)
    gauges.set("undelivered_messages", "Alerts that have not reached every target.", current["undelivered_messages"])
    by_severity = Counter(incident["severity"] for incident in current["incidents"])
    for severity in SEVERITIES:
        gauges.set("open_incidents", "The incidents that are open.", by_severity[severity], severity=severity)
    for table in current.get("tables", []):
        behind, failed = len(table["behind"]), bool(table["failure"])
        gauges.set("undelivered_dates", "Dates that have yet to reach a table.", behind, table=table["table"])
        gauges.set("delivery_failed", "1 if the last delivery to a table failed.", failed, table=table["table"])


def _set_figures(gauges: _Exposition, rows: Iterable[MetricRow]) -> None:
    """Add a sample for each row of the metrics table."""
    for row in rows:
        name, group = row["metric"], row["group"]
        if group is not None:
            gauges.set(f"group_{name}", _explain_metric(name), row["value"], group=group)
        elif name != "open_incidents":  # those that are open now have their own gauge
            gauges.set(name, _explain_metric(name), row["value"])


def _explain_metric(name: str) -> str:
    """Return a gauge's help text."""
    rate, _, suffix = name.rpartition("_")
    if name == "groups_are_estimated":
        return "1 if some groups are known only as probabilities, so that their figures are estimates."
    if suffix == "gap":
        return f"The highest group's {RATE_NAMES[rate]} less the lowest's."
    if suffix == "difference":
        return f"The group's {RATE_NAMES[rate]} less the reference group's."
    return f"The group's {RATE_NAMES.get(name, name.replace('_', ' '))}, on the newest night that was measured."


def _read_newest_rows(store: Store) -> Mapping[str, pl.DataFrame]:
    """Return the rows on decisions of the last date that was monitored, and those on outcomes of the last matured."""
    state = store.state

    def read_last(days: Iterable[dt.date]) -> pl.DataFrame:
        day = max(days, default=None)
        return read_metrics(store, day) if day else pl.DataFrame(schema=METRIC_COLUMNS)

    needs_outcomes = pl.col("metric").str.contains(_OUTCOME_METRICS)
    return {
        "decisions": read_last(state.runs[None]).filter(~needs_outcomes),
        "outcomes": read_last(state.outcome_metrics).filter(needs_outcomes),
    }


def _find_start(context: Context, day: dt.date) -> float:
    """Return when a business date begins, in seconds since 1970."""
    return dt.datetime.combine(day, dt.time.min, ZoneInfo(context.config.timezone)).timestamp()
