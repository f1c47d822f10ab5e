"""Reads the people whom the rule in use decides, and counts them at every cut-off of every candidate."""

import math
from dataclasses import dataclass

import numpy as np

from fairops.config.settings import AuditSettings
from fairops.core.alternatives.cutoffs import Cutoffs, Quantiles, choose_cutoffs, choose_sign
from fairops.core.alternatives.groups import SearchGroups
from fairops.core.alternatives.rules import PEOPLE, CountedRule, CountedScore
from fairops.core.audit.sample import ACCEPTED, DECLINED, Sample
from fairops.core.audit.tables import RatioSettings
from fairops.core.counts import FAVORABLE, UNFAVORABLE, UNLABELLED, Floats
from fairops.core.estimation.proxy import Proxy
from fairops.core.plausibility import measure_coverage_spread
from fairops.errors import Refused
from fairops.jobs.alternatives.in_use import RuleInUse
from fairops.jobs.alternatives.request import SearchRequest
from fairops.jobs.audit.columns import choose_columns
from fairops.jobs.audit.estimated_counts import EstimateCounter
from fairops.jobs.audit.estimated_groups import list_table_groups
from fairops.jobs.audit.job import parse_reference
from fairops.jobs.audit.measure import Measured, measure
from fairops.jobs.audit.subject import (
    AuditRequest,
    Subject,
    build_maturity_condition,
    note_mixed_models,
    read_source_rows,
    select_audited_columns,
)
from fairops.jobs.context import Context
from fairops.limits import LEAST_CELL
from fairops.results.audit import Labels
from fairops.results.common import Group
from fairops.sqltext import query
from fairops.warehouse.columns.extras import ExtraColumn
from fairops.warehouse.counts.for_alternatives import count_bands, count_quantiles, prepare_rows
from fairops.warehouse.counts.for_recalibration import Learned
from fairops.warehouse.engines.transcript import Transcript

_SIGNIFICANT = 4.0  # standard errors


@dataclass(frozen=True)
class SearchCounts:
    """All that a search knows of the people. Unless `labels` is "usable", everyone is counted as unlabelled."""

    subject: Subject
    measured: Measured  # the rule in use, as an audit counts it
    groups: SearchGroups
    reference: Group
    labels: Labels
    baseline: CountedRule
    scores: list[CountedScore]
    undecided: int  # rows that the rule in use gives no decision, and that are in no count
    learned: Learned | None  # where groups are known only as probabilities


def count_search(context: Context, transcript: Transcript, request: SearchRequest, in_use: RuleInUse) -> SearchCounts:
    """Count the rule in use and every candidate on the same people."""
    context.progress("Reading the scores")
    subject, undecided = _read_subject(context, request, in_use)
    measured = measure(context, transcript, subject, in_use.threshold)
    reference = parse_reference(request.reference, measured, context.population.proxy)
    rows = subject.rows
    spellings = measured.cells.frame.select(*rows.group_columns, "group").unique().rows()
    searched = prepare_rows(
        context.engine,
        rows,
        {spelling[:-1]: spelling[-1] for spelling in spellings},
        [f"candidate{index}" for index in range(len(request.scores))],
        in_use.probabilities,
        recurring=subject.repeats > 0,
    )
    context.progress("Placing the cut-offs")
    labels = measured.label_status.labels
    cutoffs = [
        _place_cutoffs(context, in_use, name, bins, labels, searched.is_sampled)
        for name, bins in zip(request.scores, count_quantiles(context.engine, searched), strict=True)
    ]
    context.progress("Counting")
    bands = count_bands(context.engine, searched, cutoffs)
    effect = Sample.total(measured.samples).design_effect
    if labels == "usable" and any(_labels_depend_on_score(each[1:], effect) for each in bands):
        labels = "selective"
    for candidate, own in zip(request.scores, bands, strict=True):
        if labels == "usable" and _labels_depend_on_score(own, effect):
            raise Refused(
                "selective_score",
                f"--score {candidate!r} is missing mostly for people with a final outcome, "
                "or mostly for those without, so its loss and its rates would describe different people.",
                "Leave it out, score everyone with it, or choose the dates that it covers with --from and --to.",
            )
    ratios = RatioSettings(reference, exclude_small=False, not_stated=measured.not_stated)
    groups = SearchGroups.of(measured.breakdowns, searched.cells, ratios)
    learned = None
    if proxy := context.population.proxy:
        learned, groups = _estimate_groups(context, proxy, subject, measured, groups, ratios)
        bands = count_bands(context.engine, searched, cutoffs, learned.estimator)
    if labels != "usable":
        bands = [_drop_labels(each) for each in bands]
    scores = [CountedScore.of(*each) for each in zip(request.scores, cutoffs, bands, strict=True)]
    baseline = scores[0].matched.as_rule_in_use()
    _refuse_unlikely_rule(baseline, in_use, effect)
    if in_use.threshold is not None:
        settings = context.config.scores
        name = settings.score or settings.prediction
        baseline = CountedRule(name, in_use.threshold, settings.higher_is_better, baseline.sums)
    return SearchCounts(subject, measured, groups, reference, labels, baseline, scores, undecided, learned)


def _estimate_groups(
    context: Context, proxy: Proxy, subject: Subject, measured: Measured, stated: SearchGroups, ratios: RatioSettings
) -> tuple[Learned, SearchGroups]:
    """Return the proxy's estimator, and the stated groups together with the estimated ones."""
    context.progress("Estimating the groups")
    counter = EstimateCounter(context, proxy, subject, measured)
    tables = list_table_groups(counter.learned.estimator, measured, context.config.scores.groups)
    return counter.learned, stated.with_estimated(tables, counter.count_cells(), ratios)


def _read_subject(context: Context, request: SearchRequest, in_use: RuleInUse) -> tuple[Subject, int]:
    """Return the rows that the rule in use decides, with the candidates and its step, and how many it does not."""
    config = context.config
    extras = [
        ExtraColumn(f"candidate{index}", f"--score {name}", name, "number") for index, name in enumerate(request.scores)
    ]
    as_audit = AuditRequest(request.window, AuditSettings(), request.as_of)
    rows, notes = read_source_rows(context, as_audit, decided=in_use.kind == "column", extras=extras)
    if in_use.version:
        models = context.engine.query(query("count/days", rows=rows.sql))["model"]
        in_use.version.refuse_other_model(set(models), rows.name, "scores.model")
    notes += note_mixed_models(context, rows)
    rows = rows.but(
        select=f"SELECT r.*, {in_use.step} AS step FROM {rows.counted.sql} AS r", extras={**rows.extras, "step": True}
    )
    size, decided = context.engine.query(f"SELECT count(*) AS n, count(step) AS decided FROM {rows.sql} AS r").row(0)
    if not decided:
        message = f"{rows.name} has no rows that the rule in use, {in_use.description}, decides."
        raise Refused("no_rows", message, "Check the source, --from and --to.")
    if decided < size:
        rows = rows.where("step IS NOT NULL")
    final, matured_by = build_maturity_condition(context, as_audit, rows)
    likelier = " ".join(f"WHEN {step} THEN {round(each)}" for step, each in enumerate(in_use.probabilities))
    shaped = select_audited_columns(
        rows,
        final=final,
        person="person",
        score="score",
        label="label",
        decision=f"CASE step {likelier} END",
        held="CAST(NULL AS VARCHAR)",
        version="CAST(NULL AS INTEGER)",
        probability="CAST(NULL AS DOUBLE)",
    )
    repeats = context.engine.count_repeats(rows.sql, "person") if config.scores.person or config.scores.id else 0
    versions = [in_use.version] if in_use.version else []
    columns = choose_columns(config, as_audit.settings)
    subject = Subject(
        "threshold", in_use.description, shaped, repeats, final, matured_by, False, notes, columns, versions=versions
    )
    return subject, size - decided


def _place_cutoffs(
    context: Context, in_use: RuleInUse, name: str, bins: Quantiles, labels: Labels, sampled: bool
) -> Cutoffs:
    """Return a candidate's direction and cut-offs, and refuse one that cannot tell people apart."""
    if len(bins.people) < 2:
        raise Refused(
            "constant_score",
            f"--score {name!r} has {'one value' if len(bins.people) else 'no usable value'} on these rows, "
            "so it has no cut-off.",
            "Leave it out, or check the column, --from and --to.",
        )
    scores = context.config.scores
    sign = 1.0 if scores.higher_is_better else -1.0
    if name == scores.score:
        return choose_cutoffs(bins, sign, sampled, in_use.threshold)
    return choose_cutoffs(bins, choose_sign(bins, sign, labels == "usable"), sampled, None)


def _labels_depend_on_score(bands: Floats, design_effect: float) -> bool:
    """Return whether, within cells, having a label depends on a candidate's band of score."""
    people = bands[..., PEOPLE].sum(axis=(2, 4)).transpose(1, 0, 2) / design_effect
    return bool(measure_coverage_spread(people.sum(axis=2), people[..., :UNLABELLED].sum(axis=2)))


def _drop_labels(bands: Floats) -> Floats:
    """Return a score's sums with everyone counted as unlabelled."""
    unlabelled = np.zeros(bands.shape)
    unlabelled[:, :, :, UNLABELLED] = bands.sum(axis=3)
    return unlabelled


def _refuse_unlikely_rule(baseline: CountedRule, in_use: RuleInUse, design_effect: float) -> None:
    """Refuse a rule in use that gives nearly everyone the same decision, or that prefers the unfavorable outcome."""
    people = baseline.people.sum(axis=(0, 2)) / design_effect  # by label and decision
    for decision, verb in ((ACCEPTED, "accepts"), (DECLINED, "declines")):
        if people[:, decision].sum() < LEAST_CELL:
            raise Refused(
                "too_few_people",
                f"The rule in use, {in_use.description}, {verb} fewer than {LEAST_CELL} independent people, "
                "so no other rule can be compared with it.",
                "Check --threshold against the scale of scores.score, or choose more dates with --from and --to.",
            )
    favorable, unfavorable = people[FAVORABLE].sum(), people[UNFAVORABLE].sum()
    if favorable and unfavorable:
        tpr, fpr = people[FAVORABLE, ACCEPTED] / favorable, people[UNFAVORABLE, ACCEPTED] / unfavorable
        if fpr - tpr > _SIGNIFICANT * math.sqrt(1 / favorable + 1 / unfavorable) / 2:
            raise Refused(
                "backward_score",
                f"The rule in use, {in_use.description}, accepts {fpr:.0%} of the people with the unfavorable outcome "
                f"and only {tpr:.0%} of those with the favorable one.",
                "Check scores.higher_is_better, scores.accepted and outcomes.favorable.",
            )
