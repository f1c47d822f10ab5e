"""The folder that an analyst hands to an auditor. docs/audit.md describes each file."""

import datetime as dt
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

import polars as pl

from fairops import __version__
from fairops.config.secrets import shown
from fairops.core.audit.calibration import score_bands
from fairops.core.audit.sample import UNKNOWN, headcount
from fairops.core.groups import Group
from fairops.jobs.audit.measure import Measured
from fairops.jobs.audit.subject import Subject
from fairops.jobs.context import Context
from fairops.report.sheets import as_csv, audit_sheets
from fairops.store.files import RESTRICTED, new_name, sha256_of
from fairops.values import Result
from fairops.warehouse.engines.transcript import Transcript
from fairops.warehouse.sources.table import SourceTable

FORMAT = 2
_NOTICE = "The Local Law 144 files give small categories on request, and can reveal one person's result."
_MOST_BYTES_HASHED = 2**30  # of one source: past it, hashing would take longer than the audit
_LABELS = ("unfavorable", "favorable", "unlabelled", "immature")
_DECISIONS = ("declined", "accepted", "held")
_WHAT_A_SOURCE_MEANS = {"source", "table", "query", "options"}


@dataclass(frozen=True)
class Edition:
    result: Result
    page: str
    local_law_144: dict[str, list[Result]]
    measured: Measured


def write_folders(
    context: Context, subject: Subject, transcript: Transcript, full: Edition, public: Edition, publish_small: bool
) -> Result:
    """Write the edition that may be handed on, and under restricted/ the full one if that says more."""
    manifest, files = _manifest(context, subject, transcript), context.store.files
    context.confirm_sources_unchanged()
    folder, restricted = f"audits/{new_name()}", None
    if public is not full:
        _write(context, restricted := f"{RESTRICTED}/{folder}", full, manifest, transcript)
    is_marked = publish_small and public.local_law_144 != full.local_law_144
    if is_marked:
        marked = {name: [row | {"notice": _NOTICE} for row in rows] for name, rows in full.local_law_144.items()}
        public = replace(public, local_law_144=marked)
    _write(context, folder, public, manifest | {"notice": _NOTICE if is_marked else None}, transcript)
    return {
        "folder": files.location(folder),
        "report": files.location(f"{folder}/report.html"),
        "restricted_folder": restricted and files.location(restricted),
    }


def _write(context: Context, folder: str, edition: Edition, manifest: Result, transcript: Transcript) -> None:
    """The manifest comes last: a folder without one was cut short."""
    result = edition.result
    sheets = {f"tables/{name}": rows for name, rows in audit_sheets(result).items()}
    sheets |= {f"tables/local_law_144_{name}": rows for name, rows in edition.local_law_144.items()}
    sheets |= {f"counts/{name}": rows for name, rows in _counts(edition.measured).items()}
    texts = {"report.html": edition.page, "tables.json": _json({"format": FORMAT} | result)}
    texts |= {"queries.sql": transcript.text()}
    texts |= {f"{name}.csv": as_csv(rows, context.config.scores.groups) for name, rows in sheets.items() if rows}
    contents = {name: text.encode() for name, text in texts.items()}
    digests = {name: sha256(data).hexdigest() for name, data in sorted(contents.items())}
    contents["manifest.json"] = _json(manifest | {"subject": result["subject"], "files": digests}).encode()
    for name, data in contents.items():
        context.store.files.write(f"{folder}/{name}", data)


def _counts(measured: Measured) -> dict[str, list[Result]]:
    groups = [_with_unknowns(group) for group in measured.cells.grouping.groups]
    counts = {"decisions": list(_decisions(measured, groups))}
    if scale := measured.scale:
        cells = list(zip(groups, measured.samples, measured.withheld, strict=True))
        counts["scores"] = [
            {"group": group} | {name: band[name] for name in ("threshold", "until", *_LABELS)}
            for group, sample, withheld in cells
            if not {"decisions", "outcomes"}.intersection(withheld)
            for band in score_bands(sample, scale, measured.label_status)
        ]
        counts["median"] = [
            {"group": group, "scored": headcount(sample.bands.sum()), "above_median": headcount(sample.above_median)}
            for group, sample, withheld in cells
            if not {"decisions", "scoring rate"}.intersection(withheld)
        ]
    return counts


def _decisions(measured: Measured, groups: list[dict[str, str | None]]) -> Iterator[Result]:
    def only_for(cells: Sequence[int], *columns: str) -> pl.Expr:
        return pl.when(pl.col("group").is_in(list(cells))).then(pl.col(columns))

    with_decisions = [cell for cell, kinds in enumerate(measured.withheld) if "decisions" not in kinds]
    with_outcomes = [cell for cell in with_decisions if "outcomes" not in measured.withheld[cell]]
    # Only published decisions have a table by month, and finer counts would tell more about fewer people.
    frame = measured.cells.frame.with_columns(period=pl.when(pl.col("version").is_not_null()).then("period"))
    frame = frame.with_columns(
        only_for(measured.split_by_version, "version"),
        only_for(measured.split_by_month, "period"),
        only_for(with_outcomes, "label_code"),
        only_for(with_decisions, "decision_code", "held"),
    )
    keys = "group", "version", "period", "label_code", "decision_code", "held"
    totals = frame.group_by(keys, maintain_order=True).agg(pl.col("row_count", "people", "expected", "by_chance").sum())
    for group, version, month, label, decision, held, rows, people, expected, by_chance in totals.sort(keys).rows():
        yield {
            "group": groups[group],
            "version": version,
            "month": month and f"{month:%Y-%m}",
            "label": "withheld" if label is None else _LABELS[label],
            "decision": "withheld" if decision is None else _DECISIONS[decision],
            "held": held,
            "rows": rows,
            "people": headcount(people),
            "expected_accepted": version and headcount(round(expected, 6)),
            "by_chance": version and headcount(by_chance),
        }


def _with_unknowns(group: Group) -> dict[str, str | None]:
    return {column: None if value == UNKNOWN else value for column, value in group.items()}


def _manifest(context: Context, subject: Subject, transcript: Transcript) -> Result:
    state, config = context.store.log.state(), context.config
    sections = config.model_dump(mode="json", include={"scores", "groups", "outcomes", "fit"}, exclude_none=True)
    return {
        "format": FORMAT,
        "name": config.name,
        "created_at": dt.datetime.now(dt.UTC).replace(microsecond=0).isoformat(),
        "code_version": __version__,
        # A source may hold a password, so it stands under `sources` only, as it is shown everywhere.
        "settings": {
            name: {key: value for key, value in section.items() if key not in _WHAT_A_SOURCE_MEANS}
            for name, section in sections.items()
        },
        "sources": [
            _source(table) for table in {(t.read.section, t.read.source): t for t in transcript.tables}.values()
        ],
        "versions": [{"version": v.version} | state.fitted(v.version).file.as_dict() for v in subject.versions],
        "batches": [
            batch.model_dump(mode="json", include={"date", "revision", "version", "rows", "record"})
            for batch in subject.batches
        ],
    }


def _source(table: SourceTable) -> Result:
    """Only local files have a digest of their contents."""
    paths, written = [Path(path) for path in table.paths], table.request.settings.query
    described = table.read.as_dict() | {"query": written and shown(written)}
    if not paths:
        return described
    sizes = [path.stat().st_size for path in paths]
    hashed = sum(sizes) <= _MOST_BYTES_HASHED
    files = [
        {"name": path.name, "bytes": size, "sha256": sha256_of(path) if hashed else None}
        for path, size in zip(paths, sizes, strict=True)
    ]
    return described | {"files": files}


def _json(value: Result) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n"
