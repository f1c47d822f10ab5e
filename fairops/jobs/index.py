"""Keeps the store's index.html current. It reads the store alone."""

import datetime as dt
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from fairops.errors import FairopsError
from fairops.jobs.context import Context
from fairops.jobs.status import status
from fairops.report.pages.index_page import LatestAudit, Overview, render_index_page
from fairops.results.versions import SettingsInfo
from fairops.store.files import Files
from fairops.store.state import State

INDEX = "index.html"
MONITORING_PAGE = "reports/monitoring.html"  # the newest page on the live decisions


@contextmanager
def keep_index_current(context: Context, refresh: Callable[[Context], object] | None = None) -> Iterator[None]:
    """Rewrite the index after the block if it changed the log, even if it then failed.

    `refresh` is called in place of `refresh_index`, where there is more to do.
    """
    entries = len(context.store.state.entries)
    try:
        yield
    finally:
        if len(context.store.state.entries) != entries:
            (refresh or refresh_index)(context)


def refresh_index(context: Context) -> None:
    """Rewrite the index. Trouble with the store fails no job here: the old index stays, and gives its own date."""
    try:
        write_index(context)
    except (OSError, FairopsError) as error:
        context.progress(f"The index page was not rewritten: {error}")


def write_index(context: Context) -> Overview:
    """Write the index from the newest state of the store, and return what it shows."""
    overview = _gather_overview(context, context.store.log.refresh())
    context.store.files.write(INDEX, render_index_page(overview).encode())
    return overview


def list_unchecked_nights(state: State, shadow: int | None = None) -> list[dt.date]:
    """Return the nights that were decided after the last one that was monitored."""
    last = max(state.runs[shadow], default=dt.date.min)
    return [batch.date for batch in state.list_kept_batches(shadow) if batch.date > last]


def _gather_overview(context: Context, state: State) -> Overview:
    store = context.store
    now = status(context)
    newest = max(state.versions, default=None)
    is_undecided = newest not in (*state.rejections, *(each.entry.version for each in state.promotions))
    undecided = newest if is_undecided else None
    reports = store.files.list_keys("reports")
    version_pages = {}
    for number in (now["version"], undecided, *(each["version"] for each in now["scheduled_promotions"])):
        if number and (pages := [key for key in reports if key.startswith(f"reports/version-{number}-")]):
            version_pages[number] = pages[-1]
    searches = [key for key in store.files.list_keys("alternatives") if key.endswith("/report.html")]
    return Overview(
        status=now,
        written_at=dt.datetime.now(dt.UTC),
        settings=store.load_version(now["version"]).settings.dump_as(SettingsInfo) if now["version"] else None,
        undecided_version=undecided,
        incidents=state.open_incidents,
        unchecked=list_unchecked_nights(state),
        version_pages=version_pages,
        monitoring_page=MONITORING_PAGE if MONITORING_PAGE in reports else None,
        audit=_find_latest_audit(store.files),
        search_page=searches[-1] if searches else None,
    )


def _find_latest_audit(files: Files) -> LatestAudit | None:
    """Return the newest audit that was written to its end, which is when it gets its manifest."""
    manifests = [key for key in files.list_keys("audits") if re.fullmatch(r"audits/[^/]+/manifest\.json", key)]
    for key in reversed(manifests):
        # People hand these folders around, and may have edited one.
        with suppress(ValueError, KeyError, TypeError):
            manifest = json.loads(files.read(key) or b"")
            page = key.replace("manifest.json", "report.html")
            made_on, description = manifest["created_at"][:10], manifest["subject"]["description"]
            return LatestAudit(page, made_on, description, manifest.get("answer"))
    return None
