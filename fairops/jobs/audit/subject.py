"""What an audit is about: published decisions, a column of decisions made elsewhere, or a cut-off."""

import datetime as dt
import math
from dataclasses import dataclass, field

from fairops.errors import Refused, TryLater
from fairops.jobs.context import Context
from fairops.results.audit import SubjectKind
from fairops.sqltext import literal, query
from fairops.store.entries import Published
from fairops.store.version import Version
from fairops.warehouse.records import people_can_recur
from fairops.warehouse.rows import Rows
from fairops.warehouse.sources.request import NoRows, Window

_NO_NUMBER, _NO_WHOLE = "CAST(NULL AS DOUBLE)", "CAST(NULL AS INTEGER)"


@dataclass(frozen=True)
class AuditRequest:
    window: Window
    as_of: dt.date | None = None
    threshold: float | None = None
    shadow: int | None = None
    decisions: str | None = None


@dataclass(frozen=True)
class Subject:
    kind: SubjectKind
    description: str
    rows: Rows  # in the shape of sql/audited_rows.sql
    repeats: int  # how many rows are of a person who has an earlier one
    final: str  # the condition under which a row's outcome is final
    matured_by: dt.date | None
    scored: bool
    notes: list[str]
    batches: list[Published] = field(default_factory=list)
    versions: list[Version] = field(default_factory=list)


def subject_of(context: Context, asked: AuditRequest) -> Subject:
    kind = _kind(context, asked)
    return _recorded(context, asked, kind) if kind in ("published", "shadow") else _historical(context, asked, kind)


def _kind(context: Context, asked: AuditRequest) -> SubjectKind:
    scores = context.config.scores
    if sum(each is not None for each in (asked.threshold, asked.shadow, asked.decisions)) > 1:
        raise Refused("bad_arguments", "--threshold, --shadow and --decisions each say what to audit.", "Give one.")
    if asked.decisions not in (None, "published", "column"):
        raise Refused("bad_arguments", f"--decisions is {asked.decisions!r}.", "Give published or column.")
    if asked.threshold is not None:
        if not math.isfinite(asked.threshold):
            raise Refused("bad_arguments", f"--threshold is {asked.threshold}.", "Give a score.")
        if not (scores.score or scores.prediction):
            raise Refused("bad_config", "--threshold needs a score.", "Set scores.score, or leave the flag out.")
        return "threshold"
    if asked.shadow is not None:
        return "shadow"
    if asked.decisions == "published" or (asked.decisions is None and context.store.state.live):
        return "published"
    if scores.decision or scores.prediction:
        return "column" if scores.decision else "prediction"
    raise Refused(
        "nothing_to_audit",
        "There are no decisions to audit: scores.decision is not set"
        + ("." if asked.decisions else ", and none are published."),
        "Give --threshold T to audit a cut-off, set scores.decision, or run `fairops apply` first.",
    )


def _historical(context: Context, asked: AuditRequest, kind: SubjectKind) -> Subject:
    config, scores, notes = context.config, context.config.scores, []

    def history(labelled: bool) -> Rows:
        return context.population.read_history(asked.window, labelled, asked.as_of, decided=kind == "column")

    try:
        rows = history(labelled=config.outcomes is not None)
    except NoRows as missing:
        rows = history(labelled=False)
        notes.append(f"No outcomes were read: {missing.message}")
    if asked.as_of and rows.dated:
        rows = rows.where(f"day IS NULL OR day <= {literal(asked.as_of)}")
    if kind == "column":
        decision, reason, what = "decision", "no_decision", f"The decisions in {scores.decision}"
    else:
        higher = scores.higher_is_better
        cut = float(higher if asked.threshold is None else asked.threshold)
        passes = f"score {'>=' if higher else '<='} {literal(cut)}"
        decision, reason = f"CASE WHEN {passes} THEN 1 WHEN score IS NOT NULL THEN 0 END", "unusable_score"
        side = "more" if higher else "less"
        what = f"A cut-off that accepts {scores.score or scores.prediction} of {cut:.15g} or {side}"
        what = what if kind == "threshold" else f"The predictions in {scores.prediction}"
    scored = bool(scores.score or scores.prediction)
    final, matured_by = _finality(context, asked, rows)
    shaped = _shaped(
        rows,
        final=final,
        person="person",
        score="score",
        label="label",
        decision=decision,
        held=f"CASE WHEN ({decision}) IS NULL THEN {literal(reason)} END",
        version=_NO_WHOLE,
        probability=_NO_NUMBER,
    )
    repeats = context.engine.repeats(rows.counted.sql, "person") if scores.person or scores.id else 0
    notes += _models(context, rows)
    return Subject(kind, f"{what}, on {rows.name}", shaped, repeats, final, matured_by, scored, notes)


def _recorded(context: Context, asked: AuditRequest, kind: SubjectKind) -> Subject:
    config = context.config
    batches, notes = _batches(context, asked)
    versions = [context.store.version(number) for number in sorted({batch.version for batch in batches})]
    rows, label = context.recorded(batches), _NO_WHOLE
    can_recur = people_can_recur(context.engine, rows, len(batches))
    repeats = context.engine.repeats(rows.counted.sql, "person") if can_recur else 0
    own = {name: name for name in ("decision", "held", "version", "probability", *(["person"] if repeats else []))}
    if all(version.predictor.group_blind for version in versions):
        # Such a rule decides without protected values, which may only have been collected since.
        rows = context.population.with_groups(rows, required=False)
    if config.outcomes:
        try:
            dates = Window(batches[0].date, batches[-1].date)
            rows = context.population.with_outcomes(rows, dates, asked.as_of, ["day", "score", "weight", *own])
            label = "label"
        except NoRows as missing:
            notes.append(f"No outcomes were read: {missing.message}")
    scales = {version.scale for version in versions}
    scored = len(scales) == 1 and versions[0].meaning.higher_is_better == config.scores.higher_is_better
    if not scored:
        notes.append(
            "The score did not mean the same under every version and today's settings, so nothing is measured on it. "
            "Choose one version's dates with --from and --to, under its settings."
        )
    final, matured_by = _finality(context, asked, rows)
    shaped = _shaped(
        rows, final=final, score="score" if scored else _NO_NUMBER, label=label, **{"person": _NO_WHOLE} | own
    )
    numbers = ("version " if len(versions) == 1 else "versions ") + ", ".join(str(v.version) for v in versions)
    what = f"The published decisions of {numbers}" if kind == "published" else f"What {numbers} would have decided"
    return Subject(kind, what, shaped, repeats, final, matured_by, scored, notes, batches, versions)


def _batches(context: Context, asked: AuditRequest) -> tuple[list[Published], list[str]]:
    state = context.store.state
    if asked.shadow is not None:
        state.fitted(asked.shadow)
    days = [day for day in state.batches[asked.shadow] if day in asked.window and day <= (asked.as_of or day)]
    kept = [batch for batch in state.kept(asked.shadow) if batch.date in set(days)]
    if kept:
        gone = len(days) - len(kept)
        return kept, [f"Left out: {gone:,} dates before {state.purged_before}, whose rows were purged."] * bool(gone)
    if days:
        message = f"The rows of all dates before {state.purged_before} were purged."
        raise Refused("purged", message, "Choose later dates. Audits made before the purge are still in the store.")
    command = "fairops apply" + ("" if asked.shadow is None else f" --shadow {asked.shadow}")
    raise TryLater(
        "not_published",
        f"Those dates have no {'published' if asked.shadow is None else 'shadow'} batch.",
        f"Check --from, --to and --as-of, or run `{command}` for them first.",
    )


def _finality(context: Context, asked: AuditRequest, rows: Rows) -> tuple[str, dt.date | None]:
    """Return the SQL condition under which a row's outcome is final, and the last date that meets it."""
    if not (context.config.outcomes_take_time and rows.dated):
        return "TRUE", None
    matured_by = context.config.last_mature_date(asked.as_of)
    return f"day <= {literal(matured_by)}", matured_by


def _shaped(rows: Rows, **columns: str) -> Rows:
    return rows.but(select=query("read/audited_rows", rows=rows.counted.sql, groups=rows.groups, **columns))


def _models(context: Context, rows: Rows) -> list[str]:
    if not context.config.scores.model:
        return []
    models = context.engine.query(query("count/days", rows=rows.sql))["model"].n_unique()
    return [f"The scores come from {models:,} upstream models, and are taken as one scale."] * (models > 1)
