"""Says what became of a night's overrides, which a new revision of that night may have overtaken."""

from dataclasses import dataclass

import polars as pl

from fairops.store.entries import Published
from fairops.store.override_files import scan_standing_overrides
from fairops.store.records import scan_record
from fairops.store.store import Store
from fairops.wording import format_count, list_briefly


@dataclass(frozen=True)
class OverridesOfNight:
    """A night's standing overrides, against its current revision."""

    rows: int  # that people decided
    on_other_grounds: list[str]  # the ids of those on which the rule now says something else than it did then
    without_row: list[str]  # the ids of overrides whose row the revision does not have


def survey_overrides(store: Store, entry: Published) -> OverridesOfNight:
    """Return how a live revision's rows stand to the overrides of its date."""
    standing = scan_standing_overrides(store, entry.date).collect()
    record = scan_record(store, entry).select("id", now="decision")
    found = record.join(standing.lazy(), on="id").collect()
    overtaken = found.filter(pl.col("now").ne_missing(pl.col("rule_decision")))
    return OverridesOfNight(len(found), sorted(overtaken["id"]), sorted(set(standing["id"]) - set(found["id"])))


def note_overtaken_overrides(store: Store, entry: Published) -> list[str]:
    """Return notes on the overrides that someone should look at again, now that their night has a new revision."""
    if entry.date not in store.state.overrides:
        return []
    night = survey_overrides(store, entry)
    notes = []
    if ids := night.on_other_grounds:
        notes.append(
            f"{entry.date}: the rule's decision has changed under {format_count(len(ids), 'override')}, "
            f"and the feed still follows the person: {list_briefly(ids)}. "
            "To let the rule decide, use `fairops override ID --undo`."
        )
    if ids := night.without_row:
        notes.append(
            f"{entry.date}: {format_count(len(ids), 'row that a person decided is', 'rows that people decided are')} "
            f"no longer in the night, nor in the feed: {list_briefly(ids)}. If a row returns, so does its override."
        )
    return notes
