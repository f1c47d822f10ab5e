"""Explain: why one person got one decision, from the store alone."""

import datetime as dt
from itertools import pairwise

import polars as pl

from fairops.core.predictor import Band, Rule
from fairops.errors import Refused
from fairops.jobs.context import Context
from fairops.store.entries import Published
from fairops.store.parquet import scan
from fairops.store.state import State
from fairops.values import Result


def explain(context: Context, key: str, day: dt.date | None = None) -> Result:
    """With no date, the person's latest decision."""
    state = context.store.log.state()
    taken_back = [state.revisions(each)[-1] for each in state.withdrawals if each >= state.purged_before]
    for current in (entry for entry in (*reversed(state.kept()), *taken_back) if day in (None, entry.date)):
        revisions = state.revisions(current.date)
        # Someone whom a revision withdrew is found in the revision before it.
        withdrawn_from = [earlier for earlier, later in pairwise(revisions) if later.changes.get("withdrawn")]
        for entry in (current, *reversed(withdrawn_from)):
            if row := _row(context, entry, key):
                return _explained(context, entry, row) | {"withdrawn": entry != current or current in taken_back}
    raise _not_found(state, key, day)


def _row(context: Context, entry: Published, key: str) -> Result | None:
    record = scan(context.store.path(entry.record))
    # Finding the row first spares decoding every other column of the night.
    found = record.select("id").with_row_index("row").filter(pl.col("id") == key).collect()
    return record.slice(found["row"][0], 1).collect().row(0, named=True) if len(found) else None


def _explained(context: Context, entry: Published, row: Result) -> Result:
    state, version = context.store.log.state(), context.store.version(entry.version)
    predictor, score = version.predictor, row["score"]
    values = tuple(row[name] for name in entry.columns)
    group = predictor.grouping.index_of(values)
    band = None if row["held"] else _band(predictor.rule_for(group), score, predictor.higher_is_better)
    single = None if score is None else _band(predictor.single_threshold, score, predictor.higher_is_better)
    promotion = state.in_force(entry.date)
    return {
        "id": row["id"],
        "person": row["person"] or row["id"],
        "date": str(entry.date),
        "revision": entry.revision,
        "version": entry.version,
        "criterion": version.settings.criterion,
        "higher_is_better": predictor.higher_is_better,
        "promotion": promotion.as_dict() if promotion and promotion.version == entry.version else None,
        "group": dict(zip(entry.columns, values, strict=True)),
        "rule": "group_blind" if predictor.group_blind or group is None else "group",
        "rule_group": None if predictor.group_blind or group is None else predictor.grouping.groups[group],
        "band": band.as_dict() if band else None,
        "decided_by_chance": row["coin"] is not None,
        "single_threshold": {
            "threshold": next((step.threshold for step in predictor.single_threshold.steps), None),
            "decision": None if single is None else single.probability == 1,
        },
        "revisions": [
            each.model_dump(mode="json", include={"revision", "version", "at", "by", "reason"})
            | {"decision": seen["decision"] if seen else None, "present": seen is not None}
            for each in state.revisions(entry.date)
            for seen in [row if each == entry else _row(context, each, row["id"])]
        ],
        "observed_for": version.data.observed_for,
        **{name: row[name] for name in ("score", "probability", "coin", "decision", "held")},
    }


def _band(rule: Rule, score: float, higher_is_better: bool) -> Band:
    sign = 1 if higher_is_better else -1
    return next(band for band in rule.bands() if band.threshold is None or sign * score >= sign * band.threshold)


def _not_found(state: State, key: str, day: dt.date | None) -> Refused:
    if day and day < state.purged_before:
        return Refused("purged", f"Rows before {state.purged_before} were purged.", "Only their totals remain.")
    if day and day not in state.live and day not in state.withdrawals:
        return Refused("not_published", f"{day} has no published batch.", "See `fairops status` for the dates.")
    purged = f" Rows before {state.purged_before} were purged." * (not day and state.purged_before > dt.date.min)
    return Refused(
        "unknown_id",
        f"No {f'decision of {day}' if day else 'kept decision'} has id {key}.{purged}",
        "Give the id as the feed writes it: 007 and 7 differ.",
    )
