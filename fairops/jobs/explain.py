"""The `explain` job: says why one person got one decision, from the store alone."""

import datetime as dt
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from fairops.core.predictor import Band, Rule
from fairops.errors import Refused
from fairops.jobs.context import Context
from fairops.jobs.notice import compose_notice, list_principal_reasons
from fairops.results.common import Spelled
from fairops.results.nights import ExplainResult, RevisionInfo, RevisionOrigin
from fairops.results.overrides import OverrideInfo
from fairops.results.versions import BandInfo, PromotionInfo
from fairops.rule.reasons import split_reasons
from fairops.store.entries import Published
from fairops.store.override_files import Override, read_overrides
from fairops.store.records import scan_record
from fairops.store.state import State


@dataclass(frozen=True)
class _RecordRow:
    """One person's row in a night's record."""

    id: str
    person: str | None
    group: Spelled
    score: float | None
    probability: float | None
    coin: float | None
    decision: bool | None
    held: str | None
    reasons: list[str]


def explain(context: Context, key: str, day: dt.date | None = None) -> ExplainResult:
    """Return why the row with this id got its decision of a date, or with no date, its latest decision."""
    state = context.store.state
    withdrawn_nights = [state.list_revisions(each)[-1] for each in state.withdrawals if each >= state.purged_before]
    for current in (*reversed(state.list_kept_batches()), *withdrawn_nights):
        if day is not None and current.date != day:
            continue
        revisions = state.list_revisions(current.date)
        # Someone whom a revision withdrew is found in the revision before it.
        withdrawn_from = [earlier for earlier, later in pairwise(revisions) if later.changes.get("withdrawn")]
        for entry in (current, *reversed(withdrawn_from)):
            if row := _find_row(context, entry, key):
                return _explain_row(context, entry, row, withdrawn=entry != current or current in withdrawn_nights)
    raise _build_not_found_error(state, key, day)


def _find_row(context: Context, entry: Published, key: str) -> _RecordRow | None:
    """Return the row with this id in a night's record, or None."""
    record = scan_record(context.store, entry)
    # Finding the row first spares decoding every other column of the night.
    found = record.select("id").with_row_index("row").filter(pl.col("id") == key).collect()
    if found.is_empty():
        return None
    row = record.slice(found["row"][0], 1).collect().row(0, named=True)
    return _RecordRow(
        id=row["id"],
        person=row["person"],
        group={name: row[name] for name in entry.columns},
        score=row["score"],
        probability=row["probability"],
        coin=row["coin"],
        decision=row["decision"],
        held=row["held"],
        reasons=split_reasons(row["reasons"]) if entry.has_reasons else [],
    )


def _explain_row(context: Context, entry: Published, row: _RecordRow, withdrawn: bool) -> ExplainResult:
    """Return a row's decision with all that led to it: its version, rule and band, and its other revisions."""
    state, version = context.store.state, context.store.load_version(entry.version)
    predictor = version.predictor
    group = predictor.grouping.find_index(tuple(row.group.values()))
    rule_group = None if predictor.group_blind or group is None else predictor.grouping.groups[group]
    band = single_decision = None
    if row.score is not None:
        single_decision = _find_band(predictor.single_threshold, row.score, predictor.higher_is_better).probability == 1
        if not row.held:
            band = _find_band(predictor.get_rule(group), row.score, predictor.higher_is_better).dump_as(BandInfo)
    promotion = state.find_in_force(entry.date)
    history = read_overrides(context.store, entry.date, [row.id])
    standing = history[-1] if history and history[-1].decision is not None else None
    decision = standing.decision if standing else row.decision
    by_chance = row.coin is not None and not standing
    reasons = list_principal_reasons(row.reasons, context.config.apply.reason_texts, row.decision, standing)
    return {
        "id": row.id,
        "person": row.person or row.id,
        "date": str(entry.date),
        "revision": entry.revision,
        "version": entry.version,
        "criterion": version.settings.criterion,
        "higher_is_better": predictor.higher_is_better,
        "promotion": promotion.dump_as(PromotionInfo) if promotion and promotion.version == entry.version else None,
        "group": row.group,
        "rule": "group" if rule_group else "group_blind",
        "rule_group": rule_group,
        "band": band,
        "decided_by_chance": by_chance,
        "single_threshold": {
            "threshold": next((step.threshold for step in predictor.single_threshold.steps), None),
            "decision": single_decision,
        },
        "revisions": [
            _describe_revision(each, row if each == entry else _find_row(context, each, row.id))
            for each in state.list_revisions(entry.date)
        ],
        "observed_for": version.data.observed_for,
        "score": row.score,
        "probability": row.probability,
        "coin": row.coin,
        "decision": decision,
        "held": None if standing else row.held,
        "withdrawn": withdrawn,
        "reasons": row.reasons,
        "override": {**_describe_override(standing), "rule_decision": row.decision, "rule_held": row.held}
        if standing
        else None,
        "overrides": [_describe_override(each) for each in history],
        "notice": compose_notice(row.id, entry.date, decision, reasons, by_chance, bool(standing), withdrawn),
    }


def _describe_override(override: Override) -> OverrideInfo:
    return {
        "decision": override.decision,
        "by": override.by,
        "reason": override.reason,
        "notice": override.notice,
        "at": f"{override.at:%Y-%m-%dT%H:%M:%SZ}",
        "revision": override.revision,
        "rule_decision_then": override.rule_decision,
    }


def _describe_revision(entry: Published, row: _RecordRow | None) -> RevisionInfo:
    return {**entry.dump_as(RevisionOrigin), "decision": row.decision if row else None, "present": row is not None}


def _find_band(rule: Rule, score: float, higher_is_better: bool) -> Band:
    """Return the band of a rule that a score falls in."""
    sign = 1 if higher_is_better else -1
    return next(band for band in rule.bands() if band.threshold is None or sign * score >= sign * band.threshold)


def _build_not_found_error(state: State, key: str, day: dt.date | None) -> Refused:
    """Return the error that says why no decision was found: a purge, an unpublished date, or an unknown id."""
    if day and day < state.purged_before:
        return Refused("purged", f"Rows before {state.purged_before} were purged.", "Only their totals remain.")
    if day and day not in state.live and day not in state.withdrawals:
        return Refused("not_published", f"{day} has no published batch.", "See `fairops status` for the dates.")
    searched = f"decision of {day}" if day else "kept decision"
    purged = f" Rows before {state.purged_before} were purged." if not day and state.purged_before > dt.date.min else ""
    return Refused(
        "unknown_id",
        f"No {searched} has id {key}.{purged}",
        "Give the id as the feed writes it: 007 and 7 differ.",
    )
