"""Builds an audit's tables on a set of decisions, and stores them with all that an outsider needs to recompute them."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from fairops.config.settings import Scores
from fairops.core.audit.bands import round_for_publication
from fairops.core.audit.local_law_144 import build_law_tables
from fairops.core.audit.overrides import OverrideCounts
from fairops.core.audit.sample import HELD, UNKNOWN, as_headcount, select_groups
from fairops.core.audit.tables import RatioSettings, build_table, remove_decisions
from fairops.core.bounds import CONFIDENCE
from fairops.core.counts import IMMATURE, UNLABELLED, Counts
from fairops.core.estimation.proxy import Proxy
from fairops.core.groups import NamedValues, find_named_values, format_group
from fairops.core.plausibility import rank_within_groups
from fairops.errors import Refused
from fairops.jobs.audit.analyses import Analyses, count_analyses
from fairops.jobs.audit.estimated_counts import count_estimated
from fairops.jobs.audit.estimated_tables import EstimatedTables
from fairops.jobs.audit.folder import Edition, write_folders
from fairops.jobs.audit.measure import Measured, convert_to_counts, measure, measure_promises
from fairops.jobs.audit.overrides import add_overrides, count_overrides
from fairops.jobs.audit.public import leave_out_few_without_outcome, withhold_small_figures
from fairops.jobs.audit.subject import AuditRequest, Subject, read_subject
from fairops.jobs.audit.what_if import compare_on_audited_people
from fairops.jobs.context import Context
from fairops.jobs.index import refresh_index
from fairops.jobs.versions import list_promotions
from fairops.limits import LEAST_CELL
from fairops.report.findings import list_audit_findings, state_audit_answer
from fairops.report.pages.audit_page import render_audit_page
from fairops.report.terms import Terms, describe_answer
from fairops.results.audit import Audit, AuditResult, AuditTable, SubjectInfo
from fairops.results.common import Group
from fairops.warehouse.engines.transcript import Transcript
from fairops.wording import list_briefly


@dataclass(frozen=True)
class CountedAudit:
    """All that an audit has read and counted. Its figures and its page follow from this without another statement."""

    request: AuditRequest
    subject: Subject
    measured: Measured
    analyses: Analyses
    ratios: RatioSettings
    overrides: OverrideCounts | None
    estimated: EstimatedTables | None


def audit(
    context: Context,
    request: AuditRequest,
    reference: NamedValues = None,
    exclude_small: bool = False,
    publish_small: bool = False,
) -> AuditResult:
    """Audit the decisions asked for, write the auditor's folder, and return the full figures.

    The folder withholds figures on very few people. With `publish_small`, its files for Local Law 144 have them too.
    """
    transcript = Transcript(context.engine, context.config.timezone)
    context = context.with_engine(transcript)
    counted = count_audit(context, transcript, request, reference, exclude_small)
    subject, measured = counted.subject, counted.measured
    context.progress("Writing the report")
    full = public = _build_edition(context, counted)

    def measure_again(remaining: Subject) -> Measured:
        return measure(context, transcript, remaining, request.threshold, measured.cells.grouping)

    # With accepted_only, those without an outcome are the declined, and a selection rate needs every one of them.
    if not context.config.accepted_only and (remaining := leave_out_few_without_outcome(subject, measured)):
        # Every analysis is counted again, or its parts less the tables would give those people away.
        counted = _count_further(context, request, remaining, measure_again(remaining), counted.ratios)
    shown = withhold_small_figures(measured, counted.measured, counted.subject, measure_again)
    shown_analyses = counted.analyses.withhold(shown)
    estimated = replace(counted.estimated, analyses=shown_analyses) if counted.estimated else None
    has_small_overrides = counted.overrides and counted.overrides.has_small_figure
    if shown is not measured or shown_analyses.withholds or has_small_overrides or (estimated and estimated.withholds):
        to_hand_on = replace(counted, measured=shown, analyses=shown_analyses, estimated=estimated)
        public = _build_edition(context, to_hand_on, full.result)
    folders = write_folders(context, subject, transcript, full, public, publish_small)
    refresh_index(context)
    return {**full.result, **folders}


def count_audit(
    context: Context, transcript: Transcript, request: AuditRequest, reference: NamedValues, exclude_small: bool
) -> CountedAudit:
    """Read the decisions asked for and count them, without writing anything."""
    context.progress("Reading the decisions")
    subject = read_subject(context, request)
    context.progress("Counting")
    measured = measure(context, transcript, subject, request.threshold)
    named = parse_reference(reference, measured, context.population.proxy)
    return _count_further(context, request, subject, measured, RatioSettings(named, exclude_small, measured.not_stated))


def _count_further(
    context: Context, request: AuditRequest, subject: Subject, measured: Measured, ratios: RatioSettings
) -> CountedAudit:
    """Count all that an audit needs besides its own tables: the analyses, estimated groups and overrides."""
    analyses = count_analyses(context, request, subject, measured)
    estimated = None
    if proxy := context.population.proxy:
        context.progress("Estimating the groups")
        by_estimate = count_estimated(context, proxy, subject, analyses)
        estimated = EstimatedTables(by_estimate, analyses, context.config.scores.groups)
    return CountedAudit(
        request, subject, measured, analyses, ratios, count_overrides(context, subject, measured), estimated
    )


def _build_edition(context: Context, counted: CountedAudit, full: Audit | None = None) -> Edition:
    """Return the figures, page and Local Law 144 tables of one edition. `full` is the one that withholds nothing."""
    subject, measured = counted.subject, counted.measured
    result, counts = build_figures(context, counted, full)
    page = render_audit_page(result, counts, {version.version: version.predictor for version in subject.versions})
    breakdowns = [] if subject.kind == "amounts" else [each for each in measured.stated_breakdowns if each.by]
    law = build_law_tables(breakdowns, measured.scale is not None, counted.ratios.exclude_small)
    return Edition(result, page, law, measured, counted.analyses, counted.estimated)


def build_figures(context: Context, counted: CountedAudit, full: Audit | None = None) -> tuple[Audit, list[Counts]]:
    """Return the figures of one edition, and the scores behind each of its tables, which its page draws."""
    request, subject, measured, ratios = counted.request, counted.subject, counted.measured, counted.ratios
    counts = [convert_to_counts(context, breakdown) for breakdown in measured.breakdowns] if measured.scale else []
    labels = measured.label_status.labels
    ranking = rank_within_groups(counts[0]) if counts and labels != "selective" else None
    backward_auc = ranking.auc if ranking and ranking.is_backward else None
    tables = [build_table(each, measured.scale, measured.label_status, ratios) for each in measured.breakdowns]
    if subject.kind == "amounts":
        for table in tables:
            remove_decisions(table)
    result: Audit = {
        "name": context.config.name,
        "subject": _describe_subject(context, request, subject, measured, backward_auc),
        "confidence": CONFIDENCE,
        "least_cell": LEAST_CELL,
        "tables": tables,
        "by": request.settings.by,
        "segments": [],
        "stages": [],
        "thresholds": [],
        "months": [],
        "controls": [],
        "estimation": None,
        "promises": measure_promises(subject, measured) if subject.versions and not counted.estimated else None,
        "promotions": list_promotions(context.store.state) if subject.versions else [],
        "comparison": compare_on_audited_people(counts[-1], context.config.fit)
        if request.with_criteria and counts and labels == "usable" and not counted.estimated
        else None,
        "shows_group_cutoffs": request.group_cutoffs
        or any(not each.predictor.group_blind for each in subject.versions),
        "notes": [*subject.notes, *_compose_notes(context, subject, measured, tables, ratios)],
        "findings": [],
        "answer": {"level": "unmeasured", "text": ""},
    }
    counted.analyses.add_to(result, ratios)
    if counted.estimated:
        counted.estimated.add_to(result, ratios)
        # An estimated table has its curves in the result itself.
        by_columns = {tuple(each.grouping.columns): each for each in counts}
        counts = [
            by_columns.get(tuple(table["by"]), select_groups(counts[0], [])) for table in result["tables"] if counts
        ]
    result["findings"] = list_audit_findings(result, full)
    if counted.overrides:
        add_overrides(result, counted.overrides, measured, ratios, full)
    result["answer"] = state_audit_answer(result, full)
    return result, counts


def _describe_subject(
    context: Context, request: AuditRequest, subject: Subject, measured: Measured, backward_auc: float | None
) -> SubjectInfo:
    """Return what was audited: its dates and size, and the totals that this edition may show."""
    frame = measured.cells.frame
    first, last = frame.select(pl.col("first_day").min(), pl.col("last_day").max()).row(0)
    dates = f", {first} to {last}" if first else ""
    held = frame.filter(decision_code=HELD).group_by("held").agg(pl.col("people").sum()).sort("held")
    # Less the rows that are shown, these totals would give away the others.
    has_totals = not any(measured.withheld)
    rows = int(frame["row_count"].sum())
    return {
        "kind": subject.kind,
        "description": f"{subject.description}{dates}.",
        "accepted_means": _describe_acceptance(context.config.scores, subject),
        "favorable_means": Terms.of_config(context.config).favorable,
        "cost_unit": context.config.report.cost_unit,
        "threshold": request.threshold,
        "versions": [version.version for version in subject.versions],
        "first_date": _format_date(first),
        "last_date": _format_date(last),
        "as_of": str(request.as_of or context.config.today()),
        "matured_by": _format_date(subject.matured_by),
        "rows": rows,
        "people": _count_people(frame),
        "left_out": as_headcount(measured.left_out),
        "rows_per_person": rows / max(rows - subject.repeats, 1),
        "held": {reason: as_headcount(people) for reason, people in held.rows()} if has_totals else None,
        "labels": measured.label_status.labels,
        "labelled": _count_people(frame.filter(pl.col("label_code") < UNLABELLED)) if has_totals else None,
        "immature": _count_people(frame.filter(label_code=IMMATURE)) if has_totals else None,
        "higher_is_better": context.config.scores.higher_is_better,
        "median": None if measured.median is None else round_for_publication(measured.median),
        "backward_auc": backward_auc,
    }


def _describe_acceptance(scores: Scores, subject: Subject) -> str | None:
    """Return an acceptance in the user's own words, where a column of theirs holds the decisions."""
    if subject.kind == "column" and scores.decision:
        return describe_answer(scores.decision, scores.accepted)
    if subject.kind == "stages":
        return f"passing every stage up to {subject.columns.stages[-1].name}"
    return None


def _compose_notes(
    context: Context, subject: Subject, measured: Measured, tables: list[AuditTable], ratios: RatioSettings
) -> Iterator[str]:
    """Yield what a reader must know about the tables: what was merged, left out, withheld or approximated."""
    config, outcomes = context.config, context.config.outcomes
    for column, merges in config.groups.merge.items():
        yield from (f"In {column}, {list_briefly(values)} are merged as {name}." for name, values in merges.items())
    for table in tables:
        if ratios.reference and table["by"] and not table["reference_named"]:
            yield (
                f"The table by {list_briefly(table['by'])} has no named reference of {LEAST_CELL} people or more, "
                "so it uses the highest rate."
            )
        if small := [format_group(row["group"]) for row in table["rows"] if row["excluded"]]:
            yield f"Under 2% of the people, so listed but left out of the impact ratios: {list_briefly(small)}."
    if any(sample.design_effect != 1 for sample in measured.samples):
        independent = sum(sample.people / sample.design_effect for sample in measured.samples)
        yield (
            "Tables count every row with its weight. Intervals and tests allow for weights and for people with "
            f"several rows: these are the evidence of {independent:,.0f} independent people."
        )
    if len(measured.split_by_month) < len(measured.samples) or any(measured.withheld):
        yield (
            f"Figures on fewer than {LEAST_CELL} people are withheld from this edition, and so are those from which "
            "they could be worked out. Gaps, ratios and findings here are among the groups that are shown. "
            "The store's restricted/audits has the full edition."
        )
    if config.outcomes_take_time and not subject.rows.dated:
        yield "Rows have no date, so all their outcomes are taken as final."
    if measured.binned:
        yield (
            "AUC, curves and the gaps at the widest cut-off come from thousands of fine bins of score. All else is "
            "exact."
        )
    for version in subject.versions:
        if outcomes and (version.data.label, version.data.favorable) != (outcomes.label, outcomes.favorable):
            yield f"Version {version.version} was fitted under other settings of outcomes.label or favorable."


def parse_reference(given: NamedValues, measured: Measured, proxy: Proxy | None) -> Group:
    """Return the reference group that the user named, as the audit spells it. Each value must have enough people."""
    groups = [*measured.cells.grouping.groups, *(proxy.groups if proxy else [])]
    known = sorted({(column, value) for group in groups for column, value in group.items() if value != UNKNOWN})

    def refuse(text: str) -> Refused:
        return Refused(
            "bad_reference",
            f"--reference {text!r} does not name one audited value of a column that has no reference yet.",
            f"Give at most one for each column, from: {list_briefly(map('='.join, known), 30)}.",
        )

    chosen = find_named_values(given, known, refuse)
    for column, value in chosen.items():
        if proxy and column in proxy.names:
            continue  # its table says so if that group is too weakly estimated
        table = next(each for each in measured.breakdowns if each.by == [column])
        sample = table.samples[table.groups.index({column: value})]
        if sample.people < LEAST_CELL * sample.design_effect:
            message = f"--reference '{column}={value}' has fewer than {LEAST_CELL} people, whose rate says little."
            raise Refused("bad_reference", message, "Name a larger group, or leave the flag out.")
    return chosen


def _count_people(frame: pl.DataFrame) -> float:
    return as_headcount(float(frame["people"].sum()))


def _format_date(day: dt.date | None) -> str | None:
    return str(day) if day else None
