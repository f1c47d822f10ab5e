"""The steps that `purge` and `erase` share: taking people out of stored counts, and out of reports."""

import datetime as dt
import json
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from fairops.core.fit.smoothing import smooth
from fairops.jobs.context import Context
from fairops.jobs.fit.aggregate import Aggregate, load_counts, save_counts
from fairops.limits import LEAST_CELL
from fairops.report.parts import GENERATOR
from fairops.store import monitoring_files
from fairops.store.counts_file import read_counts
from fairops.store.entries import Monitored, Rewritten, Stored
from fairops.store.files import RESTRICTED, Files
from fairops.store.state import State, list_entry_files
from fairops.store.version import FitData

# Whether rows from a first to a last date can include the people to remove. None is an end that is not known.
MayInclude = Callable[[dt.date | None, dt.date | None], bool]


@dataclass
class Traces:
    """Stored counts that describe the people to remove."""

    versions: list[int] = field(default_factory=list)  # whose counts are to be smoothed
    counts: list[str] = field(default_factory=list)  # of monitoring runs, and of fits that never finished


def find_traces(context: Context, state: State, in_history: MayInclude, in_nights: MayInclude) -> Traces:
    """Return the stored counts that may describe the people to remove.

    `in_history` is asked about dates that were read from the source, and `in_nights` about monitored nights.
    """

    def may_describe_them(data: FitData) -> bool:
        return not data.epsilon and in_history(data.first_date, data.last_date)

    store = context.store
    versions = [
        number
        for number in state.versions
        if number not in state.smoothed and may_describe_them(store.load_version(number).data)
    ]
    logged = {stored.key for entry in state.entries for stored in list_entry_files(entry)}
    unfinished_fits = []
    for key in store.files.list_keys(f"{RESTRICTED}/counts"):
        path = None if key in logged else store.files.fetch(key)
        if path:
            _, data = read_counts(path)
            if may_describe_them(data):
                unfinished_fits.append(key)
    runs = _find_run_counts(context, state, versions, in_history, in_nights)
    # A run that was killed before its entry. One that is under way loses only the means to replay it.
    unfinished_runs = [key for key in store.files.list_keys(f"{RESTRICTED}/monitor") if key not in logged]
    return Traces(versions, [*unfinished_fits, *runs, *unfinished_runs])


def find_full_editions(context: Context, may_include: MayInclude) -> list[str]:
    """Return the files of the pages, audits and searches that withhold nothing, and may describe those to remove."""
    files = context.store.files
    # Format 1 kept all of them outside restricted/. A page can be drawn again, so none is looked into.
    old_pages = [key for key in files.list_keys("reports") if GENERATOR.encode() not in (files.read(key) or b"")]
    areas = (f"{RESTRICTED}/audits", f"{RESTRICTED}/alternatives", "audits")
    audits = (key for area in areas for key in _find_full_audits(files, area, may_include))
    return [*files.list_keys(f"{RESTRICTED}/reports"), *old_pages, *audits]


def smooth_counts(context: Context, state: State, versions: Collection[int]) -> dict[str, Stored]:
    """Store smoothed counts for these versions, and return the new files by the keys of those that they replace."""
    replaced = {}
    for number in versions:
        context.progress(f"Smoothing the counts of version {number}")
        stored = state.get_fit_entry(number).counts
        exact = load_counts(context, stored)
        replaced[stored.key] = save_counts(context, Aggregate(smooth(exact.counts), exact.data))
        if exact.counts.has_small_group:
            version = context.store.load_version(number).without_figures_of(exact.counts.small_groups)
            replaced[state.get_fit_entry(number).file.key] = context.store.keep_version(version, restricted=True)
    return replaced


def list_unused_keys(written: Sequence[Stored], entry: Rewritten | None) -> list[str]:
    """Return the keys of the files that were written for attempts to commit, and that the final entry does not name."""
    return [stored.key for stored in written if entry is None or stored not in entry.replaced.values()]


def delete_removed(context: Context) -> int:
    """Delete what the log says must be gone, and return how many files that was. It finishes what a crash left."""
    files = context.store.files
    leftovers = context.store.find_leftovers()
    for key in leftovers:
        files.delete(key)
    files.remove_abandoned()
    return len(leftovers)


def _find_run_counts(
    context: Context, state: State, versions: Collection[int], in_history: MayInclude, in_nights: MayInclude
) -> Iterator[str]:
    """Yield the keys of the monitoring runs' counts that may describe the people to remove.

    A run's counts hold its window of nights, and also its reference: a fit's counts, or a window of the source.
    """
    runs = {entry.counts.key: entry for entry in state.entries if isinstance(entry, Monitored)}
    for key, run in runs.items():
        if key not in state.removed:
            for version, days in monitoring_files.read_windows(context.store.fetch_path(run.counts)):
                in_reference = (
                    version in versions if version else in_history(context.config.monitor.reference_from, None)
                )
                if in_reference or in_nights(min(days), max(days)):
                    yield key
                    break


def _find_full_audits(files: Files, area: str, may_include: MayInclude) -> Iterator[str]:
    """Yield the files of the audits under `area` that withhold nothing, and may describe the people to remove."""
    keys = files.list_keys(area)
    for folder in {f"{area}/{key.removeprefix(area).split('/')[1]}" for key in keys}:
        manifest = json.loads(files.read(f"{folder}/manifest.json") or "{}")
        subject = manifest.get("subject", {})
        is_full = area.startswith(RESTRICTED) or (manifest.get("format") == 1 and _has_small_cell(files, folder))
        if is_full and may_include(_parse_date(subject.get("first_date")), _parse_date(subject.get("last_date"))):
            yield from (key for key in keys if key.startswith(f"{folder}/"))


def _parse_date(text: str | None) -> dt.date | None:
    return dt.date.fromisoformat(text) if text else None


def _has_small_cell(files: Files, folder: str) -> bool:
    """Return whether an audit's counts show any group, version and month with fewer than LEAST_CELL people."""
    text = files.read(f"{folder}/counts/decisions.csv")
    if not text:
        return False
    counts = pl.read_csv(text, infer_schema=False)
    cells = counts.group_by(pl.selectors.matches(r"^(group\..*|version|month)$")).agg(
        pl.col("people").cast(float).sum()
    )
    return bool((cells["people"] < LEAST_CELL).any())
