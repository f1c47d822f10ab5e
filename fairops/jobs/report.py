"""The `report` job: writes one HTML page on a version, on a comparison, or on monitoring over time."""

import datetime as dt

from fairops.config.settings import FitSettings
from fairops.core.fit.comparison import compare_criteria
from fairops.errors import Refused
from fairops.jobs.compare import SMOOTHED, compare_counts, diff
from fairops.jobs.context import Context
from fairops.jobs.fit.aggregate import aggregate, load_counts
from fairops.jobs.versions import describe_version, find_version_in_force
from fairops.report.pages.comparison_page import render_comparison_page
from fairops.report.pages.monitoring_page import MonitoredNights, render_monitoring_page
from fairops.report.pages.version_page import render_version_page
from fairops.results.versions import CompareResult, ReportResult
from fairops.store import monitoring_files
from fairops.store.files import RESTRICTED, make_timestamped_name
from fairops.warehouse.sources.request import Window

_MOST_NIGHTS = 366


def report(context: Context, version: int | None, shadow: int | None = None) -> ReportResult:
    """Write a page on a version or, with no version, on monitoring, and return where it is.

    It reads only the store, so it works where the sources cannot be reached.
    """
    if version is not None and shadow is not None:
        raise Refused("bad_arguments", "--shadow is for the monitoring report, which takes no V.", "Give one.")
    return _report_on_monitoring(context, shadow) if version is None else _report_on_version(context, version)


def compare_with_report(
    context: Context, window: Window, as_of: dt.date | None, settings: FitSettings
) -> CompareResult:
    """Compare the criteria, and write a page on them.

    One aggregate serves the result and the page, so a private comparison spends its epsilon once.
    """
    counted = aggregate(context, settings, window, as_of)
    result = compare_counts(context, counted, settings)
    page = render_comparison_page(context.config.name, result, counted.counts)
    result["report"] = _write_page(context, "compare", page, counted.counts.has_small_group)
    return result


def _report_on_version(context: Context, number: int) -> ReportResult:
    """Write a page on a version: its evidence, how it differs from the one in force, and the other criteria."""
    state, version = context.store.state, context.store.load_version(number)
    counted = load_counts(context, state.get_fit_entry(number).counts)
    in_force = find_version_in_force(context)
    notes = list(version.notes)
    change = None
    if in_force is not None and in_force != number:
        try:
            change = diff(context, in_force, number)
        except Refused as refusal:
            notes.append(refusal.message)
    if number in state.smoothed:
        notes.append(SMOOTHED)
    context.progress("Solving")
    comparison = compare_criteria(counted.counts, version.settings, counted.accepted_only)
    page = render_version_page(
        {**describe_version(version), "notes": notes}, in_force, change, counted.counts, comparison
    )
    return {
        "version": number,
        "report": _write_page(context, f"version-{number}", page, counted.counts.has_small_group),
    }


def _report_on_monitoring(context: Context, shadow: int | None) -> ReportResult:
    """Write a page on the latest monitored nights, of the live decisions or of a shadow."""
    store, state = context.store, context.store.state
    if shadow is not None:
        state.get_fit_entry(shadow)
    runs = [run for _, run in sorted(state.runs[shadow].items())]
    if not runs:
        command = "fairops monitor" + (f" --shadow {shadow}" if shadow else "")
        raise Refused(
            "not_monitored",
            "No date has been monitored yet.",
            f"Run `{command}` first, or name a version to review: `fairops report V`.",
        )
    history = MonitoredNights(
        {run.date: monitoring_files.read_checks(store.fetch_path(run.checks)) for run in runs[-_MOST_NIGHTS:]},
        [] if shadow else sorted(state.incidents.values(), key=lambda incident: incident.opened),
        None
        if runs[-1].counts.key in state.removed
        else monitoring_files.read_run(store.fetch_path(runs[-1].counts)).matured,
    )
    notes = []
    if len(runs) > _MOST_NIGHTS:
        notes.append(f"Only the last {_MOST_NIGHTS} nights are drawn.")
    if shadow:
        notes.append("A shadow's alerts open no incident.")
    title = f"{context.config.name}: monitoring" + (f" of version {shadow} in shadow" if shadow else "")
    return {"report": _write_page(context, "monitoring", render_monitoring_page(title, history, notes))}


def _write_page(context: Context, kind: str, page: str, restricted: bool = False) -> str:
    """Store a page, and return where users can open it."""
    folder = f"{RESTRICTED}/reports" if restricted else "reports"
    key = f"{folder}/{kind}-{make_timestamped_name()}.html"
    context.store.files.write(key, page.encode())
    return context.store.files.locate(key)
