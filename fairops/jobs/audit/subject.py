"""Works out which decisions an audit is about, and reads them as rows of one shape.

They may be published decisions, a shadow's, a column of decisions or predictions made elsewhere, or a cut-off.
"""

import datetime as dt
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from fairops.config.settings import AuditSettings
from fairops.errors import Refused, TryLater
from fairops.jobs.audit.columns import AnalysisColumns, choose_columns
from fairops.jobs.context import Context
from fairops.results.audit import SubjectKind
from fairops.sqltext import literal, query
from fairops.store.entries import Published
from fairops.store.version import Version
from fairops.warehouse.columns.extras import ExtraColumn
from fairops.warehouse.records import people_can_recur
from fairops.warehouse.rows import Rows
from fairops.warehouse.sources.request import NoRows, Window
from fairops.wording import format_count, list_briefly

_NULL_DOUBLE = "CAST(NULL AS DOUBLE)"
_NULL_INTEGER = "CAST(NULL AS INTEGER)"


@dataclass(frozen=True)
class AuditRequest:
    """The dates and the decisions that the user asked to audit."""

    window: Window
    settings: AuditSettings
    as_of: dt.date | None = None
    thresholds: Sequence[float] = ()
    shadow: int | None = None
    decisions: str | None = None
    with_criteria: bool = True  # whether to solve what each criterion would have done for the same people
    group_cutoffs: bool = False  # whether to show cut-offs by group, although the audited decisions used none

    @property
    def threshold(self) -> float | None:
        """The cut-off that is audited in full."""
        return self.thresholds[0] if self.thresholds else None


@dataclass(frozen=True)
class Subject:
    """The decisions that are audited, as rows, with what is known about them before they are counted."""

    kind: SubjectKind
    description: str
    rows: Rows  # in the shape of sql/read/audited_rows.sql
    repeats: int  # how many rows are of a person who has an earlier one
    final: str  # the condition under which a row's outcome is final
    matured_by: dt.date | None  # the last date that meets that condition
    scored: bool  # whether the rows have scores, all on one scale
    notes: list[str]
    columns: AnalysisColumns
    batches: list[Published] = field(default_factory=list)
    versions: list[Version] = field(default_factory=list)


def read_subject(context: Context, request: AuditRequest) -> Subject:
    """Return the decisions to audit, from the store's records or from the scores' source."""
    kind = _choose_kind(context, request)
    if kind in ("published", "shadow"):
        return _read_from_records(context, request, kind)
    return _read_from_source(context, request, kind)


def _choose_kind(context: Context, request: AuditRequest) -> SubjectKind:
    """Return which decisions to audit: those asked for, or else published ones, or else a column of the source."""
    scores = context.config.scores
    if sum(each is not None for each in (request.threshold, request.shadow, request.decisions)) > 1:
        raise Refused("bad_arguments", "--threshold, --shadow and --decisions each say what to audit.", "Give one.")
    if request.decisions not in (None, "published", "column"):
        raise Refused("bad_arguments", f"--decisions is {request.decisions!r}.", "Give published or column.")
    if request.threshold is not None:
        for threshold in request.thresholds:
            if not math.isfinite(threshold):
                raise Refused("bad_arguments", f"--threshold is {threshold}.", "Give a score.")
        if not (scores.score or scores.prediction):
            raise Refused("bad_config", "--threshold needs a score.", "Set scores.score, or leave the flag out.")
        return "threshold"
    if request.shadow is not None:
        return "shadow"
    if request.decisions == "published" or (request.decisions is None and context.store.state.live):
        return "published"
    if scores.decision or scores.prediction:
        return "column" if scores.decision else "prediction"
    if request.decisions is None and (request.settings.stages or request.settings.amounts):
        return "stages" if request.settings.stages else "amounts"
    raise Refused(
        "nothing_to_audit",
        "There are no decisions to audit: scores.decision is not set"
        + ("." if request.decisions else ", and none are published."),
        "Give --threshold T to audit a cut-off, set scores.decision, or run `fairops apply` first.",
    )


def _read_from_source(context: Context, request: AuditRequest, kind: SubjectKind) -> Subject:
    """Return a subject from the scores' source: its column of decisions or predictions, or a cut-off on its scores."""
    config, scores = context.config, context.config.scores
    columns = choose_columns(config, request.settings)
    rows, notes = read_source_rows(context, request, decided=kind == "column", extras=columns.all)
    if kind == "column":
        decision = "decision"
        held_reason = "no_decision"
        description = f"The decisions in {scores.decision}"
    elif kind == "stages":
        failed = " OR ".join(f"{stage.alias} = 0" for stage in columns.stages)
        decision = f"CASE WHEN {columns.stages[-1].alias} = 1 THEN 1 WHEN {failed} THEN 0 END"
        held_reason = "no_decision"
        description = f"All stages together, up to {columns.stages[-1].name}"
    elif kind == "amounts":
        # With everyone accepted, the largest group becomes the reference. No figure on decisions is shown.
        decision = "1"
        held_reason = "no_decision"
        description = f"The amounts in {list_briefly(amount.name for amount in columns.amounts)}"
    else:
        higher = scores.higher_is_better
        if request.threshold is None:
            cutoff = 1.0 if higher else 0.0  # a prediction is a score of 0 or 1
            description = f"The predictions in {scores.prediction}"
        else:
            cutoff = float(request.threshold)
            side = "more" if higher else "less"
            description = f"A cut-off that accepts {scores.score or scores.prediction} of {cutoff:.15g} or {side}"
        decision = build_cutoff_sql(cutoff, higher)
        held_reason = "unusable_score"
    scored = bool(scores.score or scores.prediction) and kind != "amounts"
    final, matured_by = build_maturity_condition(context, request, rows)
    shaped = select_audited_columns(
        rows,
        final=final,
        person="person",
        score="score",
        label="label",
        decision=decision,
        held=f"CASE WHEN ({decision}) IS NULL THEN {literal(held_reason)} END",
        version=_NULL_INTEGER,
        probability=_NULL_DOUBLE,
    )
    repeats = context.engine.count_repeats(rows.counted.sql, "person") if scores.person or scores.id else 0
    notes += note_mixed_models(context, rows)
    return Subject(kind, f"{description}, on {rows.name}", shaped, repeats, final, matured_by, scored, notes, columns)


def read_source_rows(
    context: Context, request: AuditRequest, decided: bool, extras: Sequence[ExtraColumn]
) -> tuple[Rows, list[str]]:
    """Return the source's rows on the dates asked for, with outcomes if there are any, and otherwise a note."""

    def read_rows(labelled: bool) -> Rows:
        return context.population.read_history(request.window, labelled, request.as_of, decided, extras=extras)

    try:
        rows, notes = read_rows(labelled=context.config.outcomes is not None), []
    except NoRows as missing:
        rows, notes = read_rows(labelled=False), [f"No outcomes were read: {missing.message}"]
    if request.as_of and rows.dated:
        rows = rows.where(f"day IS NULL OR day <= {literal(request.as_of)}")
    return rows, notes


def build_cutoff_sql(cutoff: float, higher_is_better: bool) -> str:
    """Return SQL for the decision of a plain cut-off, which is NULL for a row with no usable score."""
    passes = f"score {'>=' if higher_is_better else '<='} {literal(cutoff)}"
    return f"CASE WHEN {passes} THEN 1 WHEN score IS NOT NULL THEN 0 END"


def _read_from_records(context: Context, request: AuditRequest, kind: SubjectKind) -> Subject:
    """Return a subject from the store's records of published or shadow nights, joined with their outcomes."""
    config = context.config
    batches, notes = _find_batches(context, request)
    versions = [context.store.load_version(number) for number in sorted({batch.version for batch in batches})]
    rows = context.read_records(batches)
    label = _NULL_INTEGER
    can_recur = people_can_recur(context.engine, rows, len(batches))
    repeats = context.engine.count_repeats(rows.counted.sql, "person") if can_recur else 0
    carried = ["day", "score", "weight", "decision", "held", "version", "probability"]
    if repeats:
        carried.append("person")
    if all(version.predictor.group_blind for version in versions):
        # Such a rule decides without protected values, which may only have been collected since.
        rows = context.population.with_groups(rows, required=False)
    columns, dates = choose_columns(config, request.settings), Window(batches[0].date, batches[-1].date)
    rows = context.with_probabilities(rows, batches)
    if columns.all:
        rows, gone = context.population.with_extras(rows, dates, columns.all)
        notes.append(
            "The columns of [audit] are read from the source as it is now, since the record does not keep them."
        )
        if gone:
            notes.append(f"{gone:,} published rows are no longer in the source, and count as missing in those columns.")
    if has_overrides := bool(context.list_overrides(batches)):
        rows = context.with_overrides(rows, batches).but(extras={**rows.extras, "override": True})
    if config.outcomes:
        try:
            rows = context.population.with_outcomes(rows, dates, request.as_of, carried)
            label = "label"
            if has_overrides and config.accepted_only:  # only the rule's own acceptances are its sample of outcomes
                label = "CASE WHEN override IS NULL OR (override = 1 AND decision = 1) THEN label END"
        except NoRows as missing:
            notes.append(f"No outcomes were read: {missing.message}")
    scales = {version.scale for version in versions}
    scored = len(scales) == 1 and versions[0].meaning.higher_is_better == config.scores.higher_is_better
    if not scored:
        notes.append(
            "The score did not mean the same under every version and today's settings, so nothing is measured on it. "
            "Choose one version's dates with --from and --to, under its settings."
        )
    final, matured_by = build_maturity_condition(context, request, rows)
    shaped = select_audited_columns(
        rows,
        final=final,
        person="person" if repeats else _NULL_INTEGER,
        score="score" if scored else _NULL_DOUBLE,
        label=label,
        decision="decision",
        held="held",
        version="version",
        probability="probability",
    )
    numbers = ("version " if len(versions) == 1 else "versions ") + ", ".join(str(each.version) for each in versions)
    description = (
        f"The published decisions of {numbers}" if kind == "published" else f"What {numbers} would have decided"
    )
    return Subject(kind, description, shaped, repeats, final, matured_by, scored, notes, columns, batches, versions)


def _find_batches(context: Context, request: AuditRequest) -> tuple[list[Published], list[str]]:
    """Return the kept batches of the dates asked for, and a note if some of those dates were purged."""
    state = context.store.state
    if request.shadow is not None:
        state.get_fit_entry(request.shadow)
    days = [day for day in state.batches[request.shadow] if day in request.window and day <= (request.as_of or day)]
    kept = [batch for batch in state.list_kept_batches(request.shadow) if batch.date in set(days)]
    if kept:
        purged = len(days) - len(kept)
        note = f"Left out: {format_count(purged, 'date')} before {state.purged_before}, whose rows were purged."
        return kept, [note] if purged else []
    if days:
        message = f"The rows of all dates before {state.purged_before} were purged."
        raise Refused("purged", message, "Choose later dates. Audits made before the purge are still in the store.")
    command = "fairops apply" + ("" if request.shadow is None else f" --shadow {request.shadow}")
    raise TryLater(
        "not_published",
        f"Those dates have no {'published' if request.shadow is None else 'shadow'} batch.",
        f"Check --from, --to and --as-of, or run `{command}` for them first.",
    )


def build_maturity_condition(context: Context, request: AuditRequest, rows: Rows) -> tuple[str, dt.date | None]:
    """Return the SQL condition under which a row's outcome is final, and the last date that meets it."""
    if not (context.config.outcomes_take_time and rows.dated):
        return "TRUE", None
    matured_by = context.config.find_last_mature_date(request.as_of)
    return f"day <= {literal(matured_by)}", matured_by


def select_audited_columns(rows: Rows, **columns: str) -> Rows:
    """Return the rows in the shape that an audit counts. `columns` has the SQL for each column."""
    extras = "".join(f", {alias}" for alias in rows.extras)
    return rows.but(
        select=query("read/audited_rows", rows=rows.counted.sql, groups=rows.groups, extras=extras, **columns)
    )


def note_mixed_models(context: Context, rows: Rows) -> list[str]:
    """Return a note if the scores come from several upstream models."""
    if not context.config.scores.model:
        return []
    models = context.engine.query(query("count/days", rows=rows.sql))["model"].n_unique()
    return [f"The scores come from {models:,} upstream models, and are taken as one scale."] if models > 1 else []
