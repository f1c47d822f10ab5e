"""Writes and reads monitoring's Parquet files: the counts that a run used, and tables of checks and incidents."""

import datetime as dt
import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fairops.core.counts import Floats
from fairops.core.drift.checks import Check
from fairops.core.drift.cohorts import TABLES, WINDOWS, Baseline, Cohorts
from fairops.core.drift.history import History
from fairops.core.drift.incidents import Incident
from fairops.core.drift.judge import CheckSettings
from fairops.core.drift.night import Observed, Stream
from fairops.core.drift.shares import NightlyShares, Reference
from fairops.core.drift.variation import Variation
from fairops.parquet_files import scan
from fairops.store.log import FORMAT
from fairops.store.metadata import read_metadata

INCIDENTS_KEY = "monitor/incidents.parquet"
_STREAMS = ("recent", "matured")
_VARIATION_FIELDS = [field.name for field in fields(Variation)]
_SHARES_FIELDS = ("values", "people", "dispersion")
_JSON_COLUMNS = ("group", "details")
_TEXT, _DAY, _WHOLE, _NUMBER = pl.String(), pl.Date(), pl.Int32(), pl.Float64()
_CHECKS: dict[str, pl.DataType] = {
    "kind": _TEXT, "group": _TEXT, "rate": _TEXT, "verdict": _TEXT, "value": _NUMBER,
    "margin": _NUMBER, "people": _NUMBER, "reference_people": _NUMBER, "version": _WHOLE, "first_date": _DAY,
    "last_date": _DAY, "nights": _WHOLE, "summary": _TEXT, "finding": pl.Boolean(), "details": _TEXT,
    "severity": _TEXT,
}  # fmt: skip
_INCIDENTS: dict[str, pl.DataType] = {
    "id": _TEXT, "kinds": pl.List(_TEXT), "group": _TEXT, "version": _WHOLE, "since": _DAY, "opened": _DAY,
    "resolved": _DAY, "summary": _TEXT, "severity": _TEXT,
}  # fmt: skip

Arrays = Mapping[str, Mapping[str, Floats]]  # by section and name


@dataclass(frozen=True)
class StoredRun:
    """The counts that a monitoring run stored.

    `observed` is None for a run of format 1. That was judged by another method, so it has counts, but not the rest of
    what judging them again would need.
    """

    recent: Cohorts
    matured: Cohorts | None
    observed: Observed | None
    full_checks: list[Check] | None  # of a run of format 1, once it has been migrated


def build_checks_key(day: dt.date, shadow: int | None) -> str:
    """Return the key of a date's table of checks, for the live decisions or for a version's shadow."""
    area = "checks" if shadow is None else f"shadow/version={shadow}"
    return f"monitor/{area}/date={day}/checks.parquet"


def encode_checks(checks: Sequence[Check]) -> bytes:
    """Return the bytes of a Parquet file with a row for each check."""
    return _encode_parquet(_build_frame(checks, _CHECKS), {})


def encode_incidents(incidents: Sequence[Incident]) -> bytes:
    """Return the bytes of a Parquet file with a row for each incident."""
    return _encode_parquet(_build_frame(incidents, _INCIDENTS), {})


def read_checks(path: Path) -> list[Check]:
    """Return the checks in a stored table. A column that an older file lacks gets its field's default."""
    rows = scan(path).select(pl.selectors.by_name(_CHECKS, require_all=False)).collect().iter_rows(named=True)
    checks = []
    for row in rows:
        parsed = {name: json.loads(row[name]) for name in _JSON_COLUMNS if row[name]}
        checks.append(Check(**(row | parsed)))
    return checks


def encode_observed(observed: Observed) -> bytes:
    """Return the bytes of a Parquet file with all that a run observed, from which it can be judged again."""
    metadata: dict[str, object] = {
        "rules": observed.rules.as_dict(),
        "rows_by_day": _with_text_keys(observed.rows_by_day),
        "reference_rows": _with_text_keys(observed.reference_rows),
    }
    arrays = {}
    for name, stream in zip(_STREAMS, (observed.recent, observed.matured), strict=True):
        if stream:
            metadata[name] = _describe_cohorts(stream.cohorts) | {"sources": stream.sources, "learned": stream.learned}
            variation = {field: getattr(stream.variation, field) for field in _VARIATION_FIELDS}
            arrays[name] = _get_arrays(stream.cohorts) | variation
    return _encode_arrays(arrays, metadata)


def read_run(path: Path) -> StoredRun:
    """Return what a monitoring run stored, in either format."""
    arrays, metadata = _read_arrays(path)
    cohorts = {name: _build_cohorts(arrays[name], metadata[name]) for name in arrays}
    observed = None
    if "reference_rows" in metadata:
        streams = {}
        for name, counted in cohorts.items():
            reference = Reference(counted.baseline)
            variation = Variation(**{field: arrays[name][field] for field in _VARIATION_FIELDS})
            streams[name] = Stream(counted, reference, variation, metadata[name]["sources"], metadata[name]["learned"])
        observed = Observed(
            streams["recent"],
            streams.get("matured"),
            _with_date_keys(metadata["rows_by_day"]),
            _with_date_keys(metadata["reference_rows"]),
            CheckSettings(**metadata["rules"]),
        )
    checks = [Check(**each) for each in metadata["checks"]] if "checks" in metadata else None
    return StoredRun(cohorts["recent"], cohorts.get("matured"), observed, checks)


def encode_with_full_checks(path: Path, checks: Sequence[Check]) -> bytes:
    """Return the bytes of a file of counts of format 1, with the checks that were made of them in its metadata."""
    return _encode_parquet(
        scan(path).collect(), read_metadata(path) | {"checks": [check.as_dict() for check in checks]}
    )


def encode_cohorts(cohorts: Cohorts, rows_by_day: Mapping[dt.date, int]) -> bytes:
    """Return the bytes of a Parquet file with some nights' counts and the number of rows on each date."""
    metadata = {"recent": _describe_cohorts(cohorts), "rows_by_day": _with_text_keys(rows_by_day)}
    return _encode_arrays({"recent": _get_arrays(cohorts)}, metadata)


def read_cohorts(path: Path) -> tuple[Cohorts, dict[dt.date, int]]:
    """Return the nights' counts in a stored file, and the number of rows on each date."""
    arrays, metadata = _read_arrays(path)
    return _build_cohorts(arrays["recent"], metadata["recent"]), _with_date_keys(metadata["rows_by_day"])


def encode_history(history: History) -> bytes:
    """Return the bytes of a Parquet file with a version's history."""
    metadata: dict[str, object] = {"rows_by_day": _with_text_keys(history.rows_by_day)}
    arrays = {"held": {"by_group": np.array(history.held_by_group)}}
    if history.nights:
        metadata["nights"] = {"days": [str(day) for day in history.nights.days]}
        arrays["nights"] = {name: getattr(history.nights, name) for name in _SHARES_FIELDS}
    return _encode_arrays(arrays, metadata)


def read_history(path: Path) -> History:
    """Return the version's history that a stored file holds."""
    arrays, metadata = _read_arrays(path)
    nights = NightlyShares(_parse_days(metadata["nights"]), **arrays["nights"]) if "nights" in arrays else None
    return History(nights, _with_date_keys(metadata["rows_by_day"]), arrays["held"]["by_group"].tolist())


def read_windows(path: Path) -> list[tuple[int | None, list[dt.date]]]:
    """Return the version and the dates of each window that a run counted."""
    metadata = read_metadata(path)
    windows = [metadata[name] for name in _STREAMS if metadata.get(name)]
    return [(window["baseline"]["version"], _parse_days(window)) for window in windows]


def _describe_cohorts(cohorts: Cohorts) -> dict[str, object]:
    """Return the fields of the cohorts that are not arrays, for a file's metadata."""
    return {"baseline": cohorts.baseline.as_dict(), "days": [str(day) for day in cohorts.days]}


def _get_arrays(cohorts: Cohorts) -> dict[str, Floats]:
    return {name: getattr(cohorts, name) for name in TABLES}


def _build_cohorts(arrays: Mapping[str, Floats], metadata: dict[str, Any]) -> Cohorts:
    """Return the cohorts that some stored arrays and their metadata describe."""
    baseline = Baseline.model_validate(metadata["baseline"], extra="ignore")  # format 1 has fields that are gone
    return Cohorts(baseline, _parse_days(metadata), **{name: arrays[name] for name in TABLES})


def _encode_arrays(arrays: Arrays, metadata: Mapping[str, object]) -> bytes:
    """Return the bytes of a Parquet file that holds arrays of any shapes.

    One column holds all the arrays, flattened, in the order in which the metadata gives their shapes.
    """
    shapes = {}
    flattened = []
    for section, by_name in arrays.items():
        shapes[section] = {name: array.shape for name, array in by_name.items()}
        flattened += [array.ravel() for array in by_name.values()]
    return _encode_parquet(pl.DataFrame({"value": np.concatenate(flattened)}), {**metadata, "shapes": shapes})


def _read_arrays(path: Path) -> tuple[dict[str, dict[str, Floats]], dict[str, Any]]:
    """Return a file's arrays by section and name, and its parsed metadata."""
    metadata = read_metadata(path)
    table = scan(path).collect()
    if metadata["format"] == 1:
        return {
            name: _read_arrays_of_format_1(table, name, metadata[name]) for name in _STREAMS if name in metadata
        }, metadata
    remaining = table["value"].to_numpy()
    arrays: dict[str, dict[str, Floats]] = defaultdict(dict)
    for section, shapes in metadata["shapes"].items():
        for name, shape in shapes.items():
            flat, remaining = np.split(remaining, [math.prod(shape)])
            arrays[section][name] = flat.reshape(shape)
    return dict(arrays), metadata


def _read_arrays_of_format_1(table: pl.DataFrame, stream: str, metadata: dict[str, Any]) -> dict[str, Floats]:
    """Return one stream's arrays from a file of format 1, with stand-ins for the arrays that it lacks.

    Such a file has a row for each count that is not zero.
    """
    arrays = {name: np.zeros(shape) for name, shape in metadata["shapes"].items()}
    for name, array in arrays.items():
        cells = table.filter(cohorts=stream, table=name)
        array.flat[cells["cell"].to_numpy()] = cells["people"].to_numpy()
    nights, groups, bands, _ = arrays["scores"].shape
    return arrays | {
        "accepted": np.zeros((nights, groups, bands)),
        "held_in_group": np.zeros((nights, groups)),
        "held_strangers": np.zeros(nights),
        "effects": np.tile(arrays["clustering"][0], (nights, 1)),
        "recurrence": np.ones((nights, len(WINDOWS), groups)),
    }


def _parse_days(metadata: dict[str, Any]) -> list[dt.date]:
    return [dt.date.fromisoformat(day) for day in metadata["days"]]


def _with_text_keys(rows_by_day: Mapping[dt.date, int]) -> dict[str, int]:
    return {str(day): rows for day, rows in rows_by_day.items()}


def _with_date_keys(rows_by_day: Mapping[str, int]) -> dict[dt.date, int]:
    return {dt.date.fromisoformat(day): rows for day, rows in rows_by_day.items()}


def _build_frame(rows: Sequence[Check | Incident], schema: dict[str, pl.DataType]) -> pl.DataFrame:
    """Return a table of the fields that the schema names. Those that are mappings become JSON text."""

    def get_cell(row: Check | Incident, name: str) -> object:
        value = getattr(row, name)
        return json.dumps(value, ensure_ascii=False) if name in _JSON_COLUMNS and value is not None else value

    return pl.DataFrame({name: [get_cell(row, name) for row in rows] for name in schema}, schema=schema)


def _encode_parquet(frame: pl.DataFrame, metadata: Mapping[str, object]) -> bytes:
    """Return a table as the bytes of a Parquet file, with the format's number added to its metadata."""
    buffer = BytesIO()
    frame.write_parquet(buffer, statistics=False, metadata={"fairops": json.dumps({"format": FORMAT, **metadata})})
    return buffer.getvalue()
