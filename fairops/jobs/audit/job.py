"""Audit: tables on a set of decisions, kept with all that an outsider needs to recompute them."""

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from fairops.core.audit.bands import blurred
from fairops.core.audit.local_law_144 import build_law_tables
from fairops.core.audit.sample import HELD, UNKNOWN, headcount
from fairops.core.audit.tables import Ratios, build_table
from fairops.core.bounds import CONFIDENCE
from fairops.core.counts import IMMATURE, UNLABELLED
from fairops.core.groups import Group, fold, format_group
from fairops.core.plausibility import rank_within_groups
from fairops.errors import Refused
from fairops.jobs.audit.folder import Edition, write_folders
from fairops.jobs.audit.measure import Measured, counts_of, measure, promises
from fairops.jobs.audit.public import publishable
from fairops.jobs.audit.subject import AuditRequest, Subject, subject_of
from fairops.jobs.audit.what_if import compare_on_audited_people
from fairops.jobs.context import Context
from fairops.jobs.versions import list_promotions
from fairops.limits import LEAST_CELL
from fairops.report.findings import audit_findings
from fairops.report.pages.audit import audit_page
from fairops.results.audit import Audit, AuditResult, AuditTable, SubjectInfo
from fairops.warehouse.engines.transcript import Transcript
from fairops.wording import list_briefly

NamedReference = Mapping[str, str] | Sequence[str] | None


def audit(
    context: Context,
    asked: AuditRequest,
    reference: NamedReference = None,
    exclude_small: bool = False,
    publish_small: bool = False,
) -> AuditResult:
    """Returns the full figures. With `publish_small`, the folder's files for Local Law 144 have them too."""
    transcript = Transcript(context.engine, context.config.timezone)
    context = context.with_engine(transcript)
    context.progress("Reading the decisions")
    subject = subject_of(context, asked)
    context.progress("Counting")
    measured = measure(context, transcript, subject, asked.threshold)
    ratios = Ratios(_reference(reference, measured), exclude_small, measured.not_stated)
    context.progress("Writing the report")
    full = _edition(context, asked, subject, measured, ratios)
    shown = publishable(
        measured, subject, lambda rest: measure(context, transcript, rest, asked.threshold, measured.cells.grouping)
    )
    public = full if shown is measured else _edition(context, asked, subject, shown, ratios, full.result)
    return {**full.result, **write_folders(context, subject, transcript, full, public, publish_small)}


def _edition(
    context: Context,
    asked: AuditRequest,
    subject: Subject,
    measured: Measured,
    ratios: Ratios,
    full: Audit | None = None,
) -> Edition:
    """Return the figures, page and Local Law 144 tables of one edition. `full` is the one that withholds nothing."""
    counts = [counts_of(context, breakdown) for breakdown in measured.breakdowns] if measured.scale else []
    labels = measured.label_status.labels
    ranking = rank_within_groups(counts[0]) if counts and labels != "selective" else None
    backward_auc = ranking.auc if ranking and ranking.is_backward else None
    tables = [build_table(each, measured.scale, measured.label_status, ratios) for each in measured.breakdowns]
    result: Audit = {
        "name": context.config.name,
        "subject": _describe_subject(context, asked, subject, measured, backward_auc),
        "confidence": CONFIDENCE,
        "least_cell": LEAST_CELL,
        "tables": tables,
        "promises": promises(subject, measured) if subject.versions else None,
        "promotions": list_promotions(context.store.state) if subject.versions else [],
        "comparison": compare_on_audited_people(counts[-1], context.config.fit)
        if counts and labels == "usable"
        else None,
        "notes": [*subject.notes, *_notes(context, subject, measured, tables, ratios)],
        "findings": [],
    }
    result["findings"] = audit_findings(result, full)
    page = audit_page(result, counts, {version.version: version.predictor for version in subject.versions})
    law = build_law_tables(measured.stated_breakdowns, measured.scale is not None, ratios.exclude_small)
    return Edition(result, page, law, measured)


def _describe_subject(
    context: Context, asked: AuditRequest, subject: Subject, measured: Measured, backward_auc: float | None
) -> SubjectInfo:
    frame = measured.cells.frame
    first, last = frame.select(pl.col("first_day").min(), pl.col("last_day").max()).row(0)
    dates = f", {first} to {last}" if first else ""
    held = frame.filter(decision_code=HELD).group_by("held").agg(pl.col("people").sum()).sort("held")
    # Less the rows that are shown, these totals would give away the others.
    has_totals, rows = not any(measured.withheld), int(frame["row_count"].sum())
    return {
        "kind": subject.kind,
        "description": f"{subject.description}{dates}.",
        "threshold": asked.threshold,
        "versions": [version.version for version in subject.versions],
        "first_date": _text(first),
        "last_date": _text(last),
        "as_of": str(asked.as_of or context.config.today()),
        "matured_by": _text(subject.matured_by),
        "rows": rows,
        "people": _people(frame),
        "left_out": headcount(measured.left_out),
        "rows_per_person": rows / max(rows - subject.repeats, 1),
        "held": {reason: headcount(people) for reason, people in held.rows()} if has_totals else None,
        "labels": measured.label_status.labels,
        "labelled": _people(frame.filter(pl.col("label_code") < UNLABELLED)) if has_totals else None,
        "immature": _people(frame.filter(label_code=IMMATURE)) if has_totals else None,
        "higher_is_better": context.config.scores.higher_is_better,
        "median": None if measured.median is None else blurred(measured.median),
        "backward_auc": backward_auc,
    }


def _notes(
    context: Context, subject: Subject, measured: Measured, tables: list[AuditTable], ratios: Ratios
) -> Iterator[str]:
    config, outcomes = context.config, context.config.outcomes
    for column, merges in config.groups.merge.items():
        yield from (f"In {column}, {list_briefly(values)} are merged as {name}." for name, values in merges.items())
    for table in tables:
        if ratios.reference and not table["reference_named"]:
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
        yield "AUC, Kolmogorov distances and curves come from thousands of fine bins of score. All else is exact."
    for version in subject.versions:
        if outcomes and (version.data.label, version.data.favorable) != (outcomes.label, outcomes.favorable):
            yield f"Version {version.version} made its promises under other settings of outcomes.label or favorable."


def _reference(given: NamedReference, measured: Measured) -> Group:
    """From {"race": "White"}, "race=White" or plain "White", as the audit spells it."""
    texts = [f"{column}={value}" for column, value in given.items()] if isinstance(given, Mapping) else given
    known = sorted({pair for g in measured.cells.grouping.groups for pair in g.items() if pair[1] != UNKNOWN})
    chosen: Group = {}
    for text in [texts] if isinstance(texts, str) else texts or []:
        column, _, value = text.partition("=")
        found = [pair for pair in known if (fold(pair[0]), fold(pair[1])) == (fold(column), fold(value))]
        found = found or [pair for pair in known if fold(pair[1]) == fold(text)]
        if len(found) != 1 or found[0][0] in chosen:
            raise Refused(
                "bad_reference",
                f"--reference {text!r} does not name one audited value of a column that has no reference yet.",
                f"Give at most one for each column, from: {list_briefly(map('='.join, known), 30)}.",
            )
        table = next(each for each in measured.breakdowns if each.by == [found[0][0]])
        sample = table.samples[table.groups.index(dict(found))]
        if sample.people < LEAST_CELL * sample.design_effect:
            message = f"--reference {text!r} has fewer than {LEAST_CELL} people, whose rate says little."
            raise Refused("bad_reference", message, "Name a larger group, or leave the flag out.")
        chosen.update(found)
    return chosen


def _people(frame: pl.DataFrame) -> float:
    return headcount(float(frame["people"].sum()))


def _text(day: dt.date | None) -> str | None:
    return str(day) if day else None
