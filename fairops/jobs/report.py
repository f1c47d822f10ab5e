"""The `report` job: writes one HTML page on a version, on a comparison, or on monitoring over time."""

import datetime as dt
from dataclasses import dataclass

from fairops.config.settings import FitSettings, as_list
from fairops.core.estimation.proxy import Proxy
from fairops.core.fit.comparison import compare_criteria
from fairops.errors import Refused
from fairops.jobs.compare import SMOOTHED, compare_counts, diff
from fairops.jobs.context import Context
from fairops.jobs.fit.aggregate import aggregate, load_counts
from fairops.jobs.index import INDEX, MONITORING_PAGE, list_unchecked_nights, refresh_index
from fairops.jobs.status import status
from fairops.jobs.versions import describe_version
from fairops.report.pages.comparison_page import render_comparison_page
from fairops.report.pages.monitoring_page import MonitoredNights, render_monitoring_page
from fairops.report.pages.version_page import render_version_page
from fairops.report.terms import Terms
from fairops.report.version_findings import Standing
from fairops.results.versions import CompareResult, DiffResult, RejectionInfo, ReportResult, VersionInfo
from fairops.store import monitoring_files
from fairops.store.files import RESTRICTED, make_timestamped_name
from fairops.warehouse.sources.request import Window

_MOST_NIGHTS = 366
_NIGHTS_EACH_NIGHT = 92  # on the page that is rewritten after every run, which has to read them all again


@dataclass(frozen=True)
class Review:
    """What the store says about a version, for whoever must approve it."""

    version: VersionInfo
    standing: Standing
    change: DiffResult | None  # against the version in force
    is_restricted: bool  # whether it has a group of so few people that its figures must stay under restricted/


def report(context: Context, version: int | None, shadow: int | None = None) -> ReportResult:
    """Write a page on a version or, with no version, on monitoring, and return where it is.

    It reads only the store, so it works where the sources cannot be reached.
    """
    if version is not None and shadow is not None:
        raise Refused("bad_arguments", "--shadow is for the monitoring report, which takes no V.", "Give one.")
    files = context.store.files
    if version is None:
        page = _render_monitoring(context, shadow, _MOST_NIGHTS)
        key = _write_page(context, "monitoring", page)
        if shadow is None:
            files.write(MONITORING_PAGE, page.encode())
    else:
        key = write_version_page(context, version)
    refresh_index(context)
    result: ReportResult = {"report": files.locate(key), "index": files.locate(INDEX)}
    return result if version is None else {"version": version, **result}


def compare_with_report(
    context: Context, window: Window, as_of: dt.date | None, settings: FitSettings
) -> CompareResult:
    """Compare the criteria, and write a page on them.

    One aggregate serves the result and the page, so a private comparison spends its epsilon once.
    """
    config = context.config
    counted = aggregate(context, settings, window, as_of)
    result = compare_counts(context, counted, settings)
    flags = _list_fit_flags(window, as_of, settings, config.fit)
    page = render_comparison_page(config.name, result, counted.counts, flags, config.report.cost_unit)
    result["report"] = context.store.files.locate(_write_page(context, "compare", page, counted.counts.has_small_group))
    return result


def review(context: Context, number: int) -> Review:
    """Return a version with where it stands, and what it would change against the one in force."""
    state = context.store.state
    version = describe_version(context.store.load_version(number))
    # As of the next night to be decided, since a promotion that starts any later is still to come.
    now = status(context, state.next_date)
    rejection = state.rejections.get(number)
    standing = Standing(
        now["version"], now["scheduled_promotions"], rejection.dump_as(RejectionInfo) if rejection else None
    )
    change = None
    if standing.in_force is not None and standing.in_force != number:
        try:
            change = diff(context, standing.in_force, number)
        except Refused as refusal:
            version["notes"].append(refusal.message)
    if number in state.smoothed:
        version["notes"].append(SMOOTHED)
    # A store of format 1 kept such versions with the others, so the counts are asked too.
    entry = state.get_fit_entry(number)
    is_restricted = entry.file.key.startswith(RESTRICTED) or load_counts(context, entry.counts).counts.has_small_group
    return Review(version, standing, change, is_restricted)


def write_version_page(context: Context, number: int) -> str:
    """Write a page on a version, and return its key in the store."""
    seen = review(context, number)
    counted = load_counts(context, context.store.state.get_fit_entry(number).counts)
    context.progress("Solving")
    comparison = compare_criteria(counted.counts, context.store.load_version(number).settings, counted.accepted_only)
    cost_unit = context.config.report.cost_unit
    page = render_version_page(seen.version, seen.standing, seen.change, counted.counts, comparison, cost_unit)
    return _write_page(context, f"version-{number}", page, counted.counts.has_small_group)


def refresh_monitoring_page(context: Context) -> None:
    """Rewrite the monitoring page that the index links to, without keeping a dated copy."""
    context.store.files.write(MONITORING_PAGE, _render_monitoring(context, None, _NIGHTS_EACH_NIGHT).encode())


def _list_fit_flags(window: Window, as_of: dt.date | None, settings: FitSettings, configured: FitSettings) -> list[str]:
    """Return the flags that give `fairops fit` these dates and settings, each with its value as one word."""
    dates = {"from": window.first, "to": window.last, "as-of": as_of}
    flags = [f"--{name}={day}" for name, day in dates.items() if day]
    for key, value in settings:
        flag = key.replace("_", "-")
        if value == getattr(configured, key):
            continue
        if isinstance(value, bool):
            flags.append(f"--{flag}" if value else f"--no-{flag}")
        elif key == "reference":
            named = (
                [f"{column}={each}" for column, each in value.items()] if isinstance(value, dict) else as_list(value)
            )
            flags += [f"--{flag}={each}" for each in named]
        elif isinstance(value, list):
            flags.append(f"--{flag}={','.join(f'{each:.15g}' for each in value)}")
        else:
            flags.append(f"--{flag}={value:.15g}" if isinstance(value, float) else f"--{flag}={value}")
    return flags


def _render_monitoring(context: Context, shadow: int | None, most_nights: int) -> str:
    """Return a page on the latest monitored nights, of the live decisions or of a shadow."""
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
    has_counts = runs[-1].counts.key not in state.removed
    history = MonitoredNights(
        nights={run.date: monitoring_files.read_checks(store.fetch_path(run.checks)) for run in runs[-most_nights:]},
        incidents=[] if shadow else list(state.incidents.values()),
        matured=monitoring_files.read_run(store.fetch_path(runs[-1].counts)).matured if has_counts else None,
        written_at=dt.datetime.now(dt.UTC),
        unchecked=list_unchecked_nights(state, shadow),
        missing=[] if shadow else status(context)["missing_nights"],
        shadow=shadow,
    )
    proxy = Proxy.of(context.config)
    notes = proxy.describe() if proxy else []
    if len(runs) > most_nights:
        notes.append(f"Only the last {most_nights} nights are drawn.")
    if shadow:
        notes.append("A shadow's alerts open no incident.")
    title = f"{context.config.name}: monitoring" + (f" of version {shadow} in shadow" if shadow else "")
    return render_monitoring_page(title, history, notes, Terms.of_config(context.config))


def _write_page(context: Context, kind: str, page: str, restricted: bool = False) -> str:
    """Store a page under a name that no other has, and return its key."""
    folder = f"{RESTRICTED}/reports" if restricted else "reports"
    key = f"{folder}/{kind}-{make_timestamped_name()}.html"
    context.store.files.write(key, page.encode())
    return key
