"""Runs a fit in two steps, which may be on different machines and share only the store."""

import datetime as dt
from dataclasses import replace
from typing import TypedDict

from fairops.config.settings import FitSettings
from fairops.errors import Refused
from fairops.jobs.context import Context
from fairops.jobs.fit.aggregate import CountedNights, aggregate, load_counts, save_counts
from fairops.jobs.fit.job import fit_counts
from fairops.results.versions import FitResult
from fairops.store.entries import Stored
from fairops.store.files import RESTRICTED, make_random_name
from fairops.store.monitoring_files import encode_cohorts, read_cohorts
from fairops.store.version import Meaning
from fairops.values import compute_digest
from fairops.warehouse.sources.request import Window

_START_AGAIN = "Run the fit again from its aggregate step."


class StagedCounts(TypedDict):
    """Where the first step has left its counts. It passes from task to task as JSON, and describes nobody."""

    counts: dict[str, str]  # the file's key and digest
    nights: str | None  # the key of the counts by date
    counted_under: str  # a digest of the settings


def stage_counts(context: Context, window: Window, as_of: dt.date | None, settings: FitSettings) -> StagedCounts:
    """Count the scores of some dates, and leave the counts in the store for `fit_staged`."""
    counted = aggregate(context, settings, window, as_of, by_night=True)
    nights = None
    if counted.nights:
        # Beside monitoring's counts, where a purge removes whatever no entry names.
        table = encode_cohorts(counted.nights.cohorts, counted.nights.rows_by_day)
        nights = context.store.keep_bytes(f"{RESTRICTED}/monitor/fit-{make_random_name()}.parquet", table).key
    return {
        "counts": save_counts(context, counted).model_dump(),
        "nights": nights,
        "counted_under": _digest_settings(context, settings),
    }


def fit_staged(context: Context, reference: StagedCounts, settings: FitSettings) -> FitResult:
    """Fit a version on the counts that `stage_counts` left, and remove what no version needs of them."""
    stored = Stored(**reference["counts"])
    if _digest_settings(context, settings) != reference["counted_under"]:
        raise Refused("config_changed", "The configuration changed after the counts were made.", _START_AGAIN)
    if context.store.files.fetch(stored.key) is None:
        raise Refused("counts_gone", f"{stored.key} is no longer in the store.", _START_AGAIN)
    counted = load_counts(context, stored)
    nights = reference.get("nights")
    # It is gone after a purge, or if this step has run before.
    if nights and (path := context.store.files.fetch(nights)):
        counted = replace(counted, nights=CountedNights(*read_cohorts(path)))
    result = fit_counts(context, counted, settings, saved=stored)
    if nights:
        context.store.files.delete(nights)
    # Exact counts describe people, so a copy that no version needs must not stay.
    if context.store.state.get_fit_entry(result["version"]).counts != stored:
        context.store.files.delete(stored.key)
    return result


def _digest_settings(context: Context, settings: FitSettings) -> str:
    """Return a digest of the settings that must not change between the two steps."""
    return compute_digest(settings.as_dict(), Meaning.of(context.config).as_dict())
