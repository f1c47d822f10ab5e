"""The `verify` job: checks stored files against their digests, and stored decisions against their version."""

from collections.abc import Iterator

import polars as pl

from fairops.jobs.context import Context
from fairops.jobs.deliver.comparison import compare_tables
from fairops.parquet_files import has_same_rows
from fairops.results.nights import DamagedFile, VerifyResult
from fairops.rule.expression import build_record
from fairops.rule.placement import place
from fairops.store.entries import Published, Stored
from fairops.store.feed_files import build_feed_key, derive_feed, feed_is_current, scan_feed
from fairops.store.files import hash_file
from fairops.store.records import scan_record
from fairops.store.salt import Salt
from fairops.wording import format_count


def verify(context: Context) -> VerifyResult:
    """Check the log, every kept file, every kept decision, the feed and the tables, and return the problems found."""
    store = context.store
    state = store.state
    problems = [
        _describe_damage(key, "differs from the log's chain of digests") for key in store.log.find_altered_entries()
    ]
    files = state.list_kept_files()
    remedy = "Run the last `fairops purge` or `fairops erase` again, or delete it."
    problems += [
        _describe_damage(key, "was purged or erased, and is still there", remedy) for key in store.find_leftovers()
    ]
    problems += _check_digests(context, files)

    broken = {problem["file"] for problem in problems}
    broken |= {key.rpartition("/")[0] for key in broken}  # a record in parts is known by its folder
    intact_batches = [
        entry
        for entry in state.list_kept_revisions()
        if not {entry.record.key, state.get_fit_entry(entry.version).file.key} & broken
    ]
    problems += _check_decisions(context, intact_batches)
    damaged_dates = {day for day, stored in state.overrides.items() if stored.key in broken}
    damaged_dates |= {entry.date for entry in state.list_kept_batches() if entry.record.key in broken}
    problems += _check_feed(context, [entry for entry in state.list_kept_batches() if entry.date not in damaged_dates])
    problems += compare_tables(context, damaged_dates)
    return {
        "ok": not problems,
        "entries": len(state.entries),
        "files": len(files),
        "decisions": sum(entry.rows for entry in intact_batches),
        "problems": problems,
    }


def _check_digests(context: Context, files: list[Stored]) -> Iterator[DamagedFile]:
    """Yield a problem for each file that is missing, or does not match the digest in the log."""
    for stored in files:
        context.progress(f"Checking {stored.key}")
        path = context.store.files.fetch(stored.key)
        if path is None:
            yield _describe_damage(stored.key, "is missing")
        elif hash_file(path) != stored.sha256:
            yield _describe_damage(stored.key, "does not match its digest")


def _check_decisions(context: Context, batches: list[Published]) -> Iterator[DamagedFile]:
    """Yield a problem for each record that its version would decide otherwise. Those of another salt are skipped."""
    if not batches:
        return
    salt = Salt.of(context.store.files, context.store.state.salt)
    for entry in batches:
        context.progress(f"Recomputing {entry.date}")
        if salt.fingerprint != entry.salt:
            continue
        if wrong := _count_wrong_decisions(context, entry, salt):
            yield _describe_damage(
                entry.record.key, f"has {format_count(wrong, 'row')} that version {entry.version} decides otherwise"
            )


def _count_wrong_decisions(context: Context, entry: Published, salt: Salt) -> int:
    """Decide a record's rows again, and return how many get another probability, coin or decision.

    A row that is both held and decided, or neither, is wrong too.
    """
    predictor = context.store.load_version(entry.version).predictor
    record = scan_record(context.store, entry)
    columns = [f"g{index}" for index in range(len(entry.columns))]
    decided = record.filter(pl.col("held").is_null()).rename(dict(zip(entry.columns, columns, strict=True)))
    spellings = decided.select(columns).unique().collect()
    wrong = record.filter(pl.col("held").is_null() == pl.col("decision").is_null()).select(pl.len()).collect().item()
    if len(spellings):
        results = ("probability", "coin", "decision")
        rows = decided.join(spellings.with_row_index("spelling").lazy(), on=columns, nulls_equal=True).select(
            "id", "score", "spelling", pl.coalesce("person", "id"), pl.col(results).name.prefix("stored ")
        )
        placements = [place(predictor, spelling, decide_unknown=True) for spelling in spellings.rows()]
        again = build_record(rows, predictor, placements, salt.text, *(f"stored {name}" for name in results))
        differs = pl.any_horizontal(pl.col(name).ne_missing(pl.col(f"stored {name}")) for name in results)
        wrong += again.select(differs.sum()).collect().item()
    return int(wrong)


def _check_feed(context: Context, current: list[Published]) -> Iterator[DamagedFile]:
    """Yield a problem for each feed file that is missing, is not what its record says, or should not be there."""
    store = context.store
    for entry in (each for each in current if store.state.has_feed(each.date)):
        key = build_feed_key(entry.date)
        feed = scan_feed(store, entry.date)
        if feed is None or not feed_is_current(store, entry, feed):
            yield _describe_damage(key, "is missing or behind the log", f"Run `fairops apply --date {entry.date}`.")
        elif not has_same_rows(feed.select(pl.exclude("date")), derive_feed(store, entry)):
            yield _describe_damage(
                key, "differs from the record", f"Delete it, then run `fairops apply --date {entry.date}`."
            )
    feed_keys = store.files.list_keys("feed")
    state = store.log.refresh()  # a night that was published while this job ran is no stray file
    withdrawn = {build_feed_key(day): day for day in state.withdrawals}
    for key in set(feed_keys) - {build_feed_key(day) for day in state.live if state.has_feed(day)}:
        if key in withdrawn:
            yield _describe_damage(key, "was withdrawn", f"Run `fairops withdraw --date {withdrawn[key]}` again.")
            continue
        yield _describe_damage(
            key, "was not published by fairops", "Remove it: downstream readers take it for decisions."
        )


def _describe_damage(key: str, how: str, remedy: str = "Restore it from a backup.") -> DamagedFile:
    return {"file": key, "code": "store_damaged", "message": f"{key} {how}.", "remedy": remedy}
