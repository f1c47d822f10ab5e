"""Report: one HTML page on a version, on a comparison, or on monitoring over time."""

import datetime as dt
from collections.abc import Mapping
from typing import Any

from fairops.config.settings import FitSettings
from fairops.core.audit.bands import SMALLEST_BAND, blurred
from fairops.core.audit.sample import of_groups
from fairops.core.comparison import criteria_and_frontier
from fairops.core.counts import Counts
from fairops.core.groups import name_of
from fairops.errors import Refused, listed
from fairops.jobs.aggregate import unstash
from fairops.jobs.compare import compared, diff
from fairops.jobs.context import Context
from fairops.jobs.versions import described, version_in_force
from fairops.report.comparison_page import comparison_page
from fairops.report.monitoring_page import History, monitoring_page
from fairops.report.parts import foremost
from fairops.report.version_page import version_page
from fairops.store import monitoring
from fairops.store.files import unique
from fairops.values import Result
from fairops.warehouse.table import Window

_MOST_NIGHTS = 366
_MOST_GROUPS_SOLVED = 30  # in an audit, which would otherwise spend most of its time on this aside


def report(context: Context, version: int | None, shadow: int | None = None) -> Result:
    """Reads only the store, so it works where the sources cannot be reached."""
    if version is not None and shadow is not None:
        raise Refused("bad_arguments", "--shadow is for the monitoring report, which takes no V.", "Give one.")
    return _on_monitoring(context, shadow) if version is None else _on_version(context, version)


def compare_with_report(context: Context, window: Window, as_of: dt.date | None, flags: Mapping[str, Any]) -> Result:
    """One aggregate serves the result and the page, so a private comparison spends its epsilon once."""
    result, counts = compared(context, window, as_of, flags)
    return result | _kept(context, "compare", comparison_page(context.config.name, result, counts))


def what_if(counts: Counts, settings: FitSettings) -> Result | None:
    """The criteria on audited people, under the configured costs and tolerance. Fit to publish."""
    has_curve = [
        each.favorable.any() and each.unfavorable.any() and each.labelled.sum() >= SMALLEST_BAND
        for each in counts.levels
    ]
    kept, groups = [index for index, has in enumerate(has_curve) if has], counts.grouping.groups
    if len(kept) < 2:
        return None
    lacking = [name_of(group) for group, has in zip(groups, has_curve, strict=True) if not has]
    notes = [f"Left out, with too few outcomes: {listed(lacking)}."] * bool(lacking)
    if len(kept) > _MOST_GROUPS_SOLVED:
        kept = foremost(kept, _MOST_GROUPS_SOLVED, lambda index: (counts.levels[index].labelled.sum(),))
        notes.append(f"Only the {len(kept)} largest groups take part. `fairops compare --report` takes them all.")
    plain = settings.model_dump(include={"criterion", "tolerance", "false_positive_cost", "false_negative_cost"})
    fitted = of_groups(counts, [groups[index] for index in kept])
    try:
        found = _compared(fitted, FitSettings(**plain), seen_only=False)
    except Refused:
        return None  # the audit's own tables stand without it
    for step in (s for rule in found["criteria"] for group in rule.get("groups", []) for s in group["steps"]):
        step["threshold"] = blurred(step["threshold"])
    return found | {"groups": fitted.grouping.groups, "notes": notes}


def new_name() -> str:
    """Sorts by time, and is never used twice."""
    return f"{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%SZ}-{unique()}"


def _on_version(context: Context, number: int) -> Result:
    version, in_force = context.store.version(number), version_in_force(context)
    counted = unstash(context, context.store.log.state().fitted(number).counts)
    facts = described(version) | {"in_force": in_force, "change": None}
    if in_force not in (None, number):
        try:
            facts["change"] = diff(context, in_force or 0, number)
        except Refused as refusal:
            facts["notes"] = [*version.notes, refusal.message]
    context.progress("Solving")
    comparison = _compared(counted.counts, version.settings, counted.seen_only)
    page = version_page(facts, version.predictor, counted.counts, comparison)
    return {"version": number} | _kept(context, f"version-{number}", page)


def _on_monitoring(context: Context, shadow: int | None) -> Result:
    store, state = context.store, context.store.log.state()
    if shadow is not None:
        state.fitted(shadow)
    runs = [run for _, run in sorted(state.runs[shadow].items())]
    if not runs:
        command = "fairops monitor" + (f" --shadow {shadow}" if shadow else "")
        raise Refused(
            "not_monitored",
            "No date has been monitored yet.",
            f"Run `{command}` first, or name a version to review: `fairops report V`.",
        )
    history = History(
        {run.date: monitoring.read_checks(store.path(run.checks)) for run in runs[-_MOST_NIGHTS:]},
        [] if shadow else sorted(state.incidents.values(), key=lambda incident: incident.opened),
        monitoring.read_observed(store.path(runs[-1].counts)).matured,
    )
    notes = [f"Only the last {_MOST_NIGHTS} nights are drawn."] * (len(runs) > _MOST_NIGHTS)
    notes += ["A shadow's alerts open no incident."] * bool(shadow)
    title = f"{context.config.name}: monitoring" + (f" of version {shadow} in shadow" if shadow else "")
    return _kept(context, "monitoring", monitoring_page(title, history, notes))


def _compared(counts: Counts, settings: FitSettings, seen_only: bool) -> Result:
    return criteria_and_frontier(counts, settings, seen_only) | {"settings": settings.as_dict()}


def _kept(context: Context, kind: str, page: str) -> Result:
    key = f"reports/{kind}-{new_name()}.html"
    context.store.files.write(key, page.encode())
    return {"report": context.store.files.location(key)}
