"""Writes the folder that an analyst hands to an auditor. docs/audit.md describes each file.

Its manifest lists the settings, sources, versions and batches that the figures come from.
"""

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

import polars as pl
from pydantic import JsonValue
from pydantic_core import to_json

from fairops import __version__
from fairops.config.secrets import mask_passwords
from fairops.core.audit.calibration import measure_score_bands
from fairops.core.audit.local_law_144 import LawTables
from fairops.core.audit.sample import DECISION_NAMES, LABEL_NAMES, as_headcount, replace_unknowns
from fairops.jobs.audit.analyses import Analyses
from fairops.jobs.audit.analysis_sheets import build_analysis_sheets
from fairops.jobs.audit.estimated_sheets import build_estimated_sheets
from fairops.jobs.audit.estimated_tables import EstimatedTables
from fairops.jobs.audit.measure import Measured
from fairops.jobs.audit.subject import Subject
from fairops.jobs.context import Context
from fairops.report.pages.local_law_144_page import render_local_law_144_page
from fairops.report.sheets import Sheet, SheetRow, as_csv, build_audit_sheets, build_law_sheets
from fairops.results.audit import Audit, AuditFolders
from fairops.store.files import RESTRICTED, hash_file, make_timestamped_name
from fairops.warehouse.engines.transcript import Transcript
from fairops.warehouse.sources.table import SourceTable

_FORMAT = 2
_LAW_PAGE = "local_law_144.html"
_MOST_BYTES_HASHED = 2**30  # of one source: past it, hashing would take longer than the audit
# These may hold a password, so a source stands under `sources` only, masked as it is everywhere.
_LOCATION_KEYS = {"source", "table", "query", "options"}
_NOTICE = "The Local Law 144 files give small categories on request, and can reveal one person's result."


@dataclass(frozen=True)
class Edition:
    """An audit in full, or with the figures on very few people withheld."""

    result: Audit
    page: str
    local_law_144: LawTables
    measured: Measured
    analyses: Analyses
    estimated: EstimatedTables | None
    notice: str | None = None  # marks Local Law 144 tables that withhold less than the rest


def write_folders(
    context: Context, subject: Subject, transcript: Transcript, full: Edition, public: Edition, publish_small: bool
) -> AuditFolders:
    """Write the edition that may be handed on, and under restricted/ the full one if that says more."""
    manifest = build_manifest(context, subject, transcript)
    files = context.store.files
    context.confirm_sources_unchanged()
    folder = f"audits/{make_timestamped_name()}"
    restricted = None
    if public is not full:
        restricted = f"{RESTRICTED}/{folder}"
        _write_edition(context, restricted, full, manifest, transcript)
    if publish_small and public.local_law_144 != full.local_law_144:
        public = replace(public, local_law_144=full.local_law_144, notice=_NOTICE)
    _write_edition(context, folder, public, manifest | {"notice": public.notice}, transcript)
    return {
        "folder": files.locate(folder),
        "report": files.locate(f"{folder}/report.html"),
        "local_law_144_summary": files.locate(f"{folder}/{_LAW_PAGE}")
        if public.local_law_144.selection_rates
        else None,
        "restricted_folder": files.locate(restricted) if restricted else None,
        "local_law_144_is_whole": public.local_law_144 == full.local_law_144,
    }


def _write_edition(
    context: Context, folder: str, edition: Edition, manifest: Mapping[str, object], transcript: Transcript
) -> None:
    """Write one folder. The manifest comes last, so a folder without one was cut short."""
    result = edition.result
    tables = build_audit_sheets(result) | build_law_sheets(edition.local_law_144, edition.notice)
    sheets = {f"tables/{name}": rows for name, rows in tables.items()}
    has_decisions = result["subject"]["kind"] != "amounts"
    counts = _build_count_sheets(edition.measured) if has_decisions else {}
    counts |= build_analysis_sheets(edition.analyses, has_decisions)
    sheets |= {f"counts/{name}": rows for name, rows in counts.items()}
    if edition.estimated:
        sheets |= build_estimated_sheets(edition.estimated, result)
    texts = {
        "report.html": edition.page,
        "tables.json": as_json({"format": _FORMAT, **_without_unasked_cutoffs(result)}),
        "queries.sql": transcript.to_script(),
    }
    if edition.local_law_144.selection_rates:
        settings, today = context.config.local_law_144, context.config.today()
        texts[_LAW_PAGE] = render_local_law_144_page(result, edition.local_law_144, settings, today)
    texts |= {f"{name}.csv": as_csv(rows, context.config.scores.groups) for name, rows in sheets.items() if rows}
    contents = {name: text.encode() for name, text in texts.items()}
    digests = {name: sha256(data).hexdigest() for name, data in sorted(contents.items())}
    own = {"subject": result["subject"], "answer": result["answer"], "files": digests}
    contents["manifest.json"] = as_json({**manifest, **own}).encode()
    for name, data in contents.items():
        context.store.files.write(f"{folder}/{name}", data)


def _without_unasked_cutoffs(result: Audit) -> Audit:
    """Return the audit without the compared criteria's rules for each group, unless it is to show them."""
    comparison = result["comparison"]
    if not comparison or result["shows_group_cutoffs"]:
        return result
    criteria = deepcopy(comparison["criteria"])
    for rule in criteria:
        if "refused" not in rule and not rule["group_blind"]:
            rule["groups"] = []
    return {**result, "comparison": {**comparison, "criteria": criteria}}


def build_manifest(context: Context, subject: Subject, transcript: Transcript) -> dict[str, JsonValue]:
    """Return the part of manifest.json that both editions share."""
    state, config = context.store.state, context.config
    sections = config.model_dump(mode="json", include={"scores", "groups", "outcomes", "fit"}, exclude_none=True)
    sections["audit"] = subject.columns.settings.as_dict()
    tables = {(table.read.section, table.read.source): table for table in transcript.tables}
    return {
        "format": _FORMAT,
        "name": config.name,
        "created_at": dt.datetime.now(dt.UTC).replace(microsecond=0).isoformat(),
        "code_version": __version__,
        "settings": {
            name: {key: value for key, value in section.items() if key not in _LOCATION_KEYS}
            for name, section in sections.items()
        },
        "sources": [_describe_source(table) for table in tables.values()],
        "versions": [
            {"version": each.version, **state.get_fit_entry(each.version).file.as_dict()} for each in subject.versions
        ],
        "overrides": [each.as_dict() for each in context.list_overrides(subject.batches).values()],
        "batches": [
            batch.model_dump(mode="json", include={"date", "revision", "version", "rows", "record"})
            for batch in subject.batches
        ],
    }


def _describe_source(table: SourceTable) -> dict[str, JsonValue]:
    """Return what was read from a source, with a digest of each file's contents if the files are local."""
    source = table.read.as_dict()
    query = table.request.settings.query
    source["query"] = mask_passwords(query) if query else None
    if paths := [Path(path) for path in table.paths]:
        sizes = [path.stat().st_size for path in paths]
        can_hash = sum(sizes) <= _MOST_BYTES_HASHED
        source["files"] = [
            {"name": path.name, "bytes": size, "sha256": hash_file(path) if can_hash else None}
            for path, size in zip(paths, sizes, strict=True)
        ]
    return source


def _build_count_sheets(measured: Measured) -> dict[str, Sheet]:
    """Return the counts from which an outsider can recompute the tables, by the names of their files."""
    scores: Sheet = []
    median: Sheet = []
    for group, sample, withheld in zip(
        measured.cells.grouping.groups, measured.samples, measured.withheld, strict=True
    ):
        if measured.scale is None or "decisions" in withheld:
            continue
        named = {"group": replace_unknowns(group)}
        if "outcomes" not in withheld:
            for band in measure_score_bands(group, sample, measured.scale, measured.label_status):
                scores.append(
                    named | {key: value for key, value in band.items() if key in ("threshold", "until", *LABEL_NAMES)}
                )
        if "scoring rate" not in withheld:
            median.append(
                {**named, "scored": as_headcount(sample.bands.sum()), "above_median": as_headcount(sample.above_median)}
            )
    return {"decisions": list(_count_decisions(measured)), "scores": scores, "median": median}


def _count_decisions(measured: Measured) -> Iterator[SheetRow]:
    """Yield people by group, version, month, label and decision, split as finely as each group may be."""
    groups = [replace_unknowns(group) for group in measured.cells.grouping.groups]

    def null_except_for(cells: Sequence[int], *columns: str) -> pl.Expr:
        """Return the columns with null in the rows of all other cells."""
        return pl.when(pl.col("group").is_in(list(cells))).then(pl.col(columns))

    with_decisions = [cell for cell, kinds in enumerate(measured.withheld) if "decisions" not in kinds]
    with_outcomes = [cell for cell in with_decisions if "outcomes" not in measured.withheld[cell]]
    # Only published decisions have a table by month, and finer counts would tell more about fewer people.
    frame = measured.cells.frame.with_columns(period=pl.when(pl.col("version").is_not_null()).then("period"))
    frame = frame.with_columns(
        null_except_for(measured.split_by_version, "version"),
        null_except_for(measured.split_by_month, "period"),
        null_except_for(with_outcomes, "label_code"),
        null_except_for(with_decisions, "decision_code", "held"),
    )
    keys = "group", "version", "period", "label_code", "decision_code", "held"
    totals = frame.group_by(keys, maintain_order=True).agg(pl.col("row_count", "people", "expected", "by_chance").sum())
    for group, version, month, label, decision, held, rows, people, expected, by_chance in totals.sort(keys).rows():
        yield {
            "group": groups[group],
            "version": version,
            "month": f"{month:%Y-%m}" if month else None,
            "label": "withheld" if label is None else LABEL_NAMES[label],
            "decision": "withheld" if decision is None else DECISION_NAMES[decision],
            "held": held,
            "rows": rows,
            "people": as_headcount(people),
            "expected_accepted": as_headcount(round(expected, 6)) if version else None,
            "by_chance": as_headcount(by_chance) if version else None,
        }


def as_json(value: Mapping[str, object]) -> str:
    # The standard library indents in pure Python, which takes seconds on thousands of segments.
    return to_json(value, indent=1, inf_nan_mode="null").decode() + "\n"
