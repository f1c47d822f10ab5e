"""What a monitoring run keeps: the counts it used, and tables of checks and incidents to query."""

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
from fairops.store.metadata import about_file

INCIDENTS_KEY = "monitor/incidents.parquet"
_STREAMS = ("recent", "matured")
_VARIATION = [field.name for field in fields(Variation)]
_SHARES = ("values", "people", "dispersion")
_JSON = ("group", "details")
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
    """A run of format 1 was judged by another method, so it has counts, but nothing to judge them by again."""

    recent: Cohorts
    matured: Cohorts | None
    observed: Observed | None
    full_checks: list[Check] | None  # of a run of format 1, once it has been migrated


def checks_key(day: dt.date, shadow: int | None) -> str:
    area = "checks" if shadow is None else f"shadow/version={shadow}"
    return f"monitor/{area}/date={day}/checks.parquet"


def checks_table(checks: Sequence[Check]) -> bytes:
    return _parquet(_frame(checks, _CHECKS), {})


def incidents_table(incidents: Sequence[Incident]) -> bytes:
    return _parquet(_frame(incidents, _INCIDENTS), {})


def read_checks(path: Path) -> list[Check]:
    rows = scan(path).select(pl.selectors.by_name(_CHECKS, require_all=False)).collect().iter_rows(named=True)
    return [Check(**row | {name: row[name] and json.loads(row[name]) for name in _JSON}) for row in rows]


def observed_table(observed: Observed) -> bytes:
    about: dict[str, object] = {
        "rules": observed.rules.as_dict(),
        "rows_by_day": _with_text_keys(observed.rows_by_day),
        "reference_rows": _with_text_keys(observed.reference_rows),
    }
    arrays = {}
    for name, stream in zip(_STREAMS, (observed.recent, observed.matured), strict=True):
        if stream:
            about[name] = _about_cohorts(stream.cohorts) | {"sources": stream.sources, "learned": stream.learned}
            arrays[name] = _tables_of(stream.cohorts) | {each: getattr(stream.variation, each) for each in _VARIATION}
    return _arrays_table(arrays, about)


def read_run(path: Path) -> StoredRun:
    arrays, about = _read_arrays(path)
    cohorts = {name: _cohorts(arrays[name], about[name]) for name in arrays}
    observed = None
    if "reference_rows" in about:
        streams = {
            name: Stream(
                counted,
                Reference(counted.baseline),
                Variation(**{each: arrays[name][each] for each in _VARIATION}),
                about[name]["sources"],
                about[name]["learned"],
            )
            for name, counted in cohorts.items()
        }
        rows = _with_date_keys(about["rows_by_day"]), _with_date_keys(about["reference_rows"])
        observed = Observed(streams["recent"], streams.get("matured"), *rows, CheckSettings(**about["rules"]))
    checks = [Check(**each) for each in about["checks"]] if "checks" in about else None
    return StoredRun(cohorts["recent"], cohorts.get("matured"), observed, checks)


def with_full_checks(path: Path, checks: Sequence[Check]) -> bytes:
    """Return the counts of a run of format 1, with the checks that were made of them."""
    return _parquet(scan(path).collect(), about_file(path) | {"checks": [check.as_dict() for check in checks]})


def cohorts_table(cohorts: Cohorts, rows_by_day: Mapping[dt.date, int]) -> bytes:
    about = {"recent": _about_cohorts(cohorts), "rows_by_day": _with_text_keys(rows_by_day)}
    return _arrays_table({"recent": _tables_of(cohorts)}, about)


def read_cohorts(path: Path) -> tuple[Cohorts, dict[dt.date, int]]:
    arrays, about = _read_arrays(path)
    return _cohorts(arrays["recent"], about["recent"]), _with_date_keys(about["rows_by_day"])


def history_table(history: History) -> bytes:
    about: dict[str, object] = {"rows_by_day": _with_text_keys(history.rows_by_day)}
    arrays = {"held": {"by_group": np.array(history.held_by_group)}}
    if history.nights:
        about["nights"] = {"days": [str(day) for day in history.nights.days]}
        arrays["nights"] = {name: getattr(history.nights, name) for name in _SHARES}
    return _arrays_table(arrays, about)


def read_history(path: Path) -> History:
    arrays, about = _read_arrays(path)
    nights = NightlyShares(_days(about["nights"]), **arrays["nights"]) if "nights" in arrays else None
    return History(nights, _with_date_keys(about["rows_by_day"]), arrays["held"]["by_group"].tolist())


def read_windows(path: Path) -> list[tuple[int | None, list[dt.date]]]:
    """Return the version and the dates of each window that a run counted."""
    windows = filter(None, map(about_file(path).get, _STREAMS))
    return [(each["baseline"]["version"], _days(each)) for each in windows]


def _about_cohorts(cohorts: Cohorts) -> dict[str, object]:
    return {"baseline": cohorts.baseline.as_dict(), "days": [str(day) for day in cohorts.days]}


def _tables_of(cohorts: Cohorts) -> dict[str, Floats]:
    return {name: getattr(cohorts, name) for name in TABLES}


def _cohorts(arrays: Mapping[str, Floats], about: dict[str, Any]) -> Cohorts:
    baseline = Baseline.model_validate(about["baseline"], extra="ignore")  # format 1 has fields that are gone
    return Cohorts(baseline, _days(about), **{name: arrays[name] for name in TABLES})


def _arrays_table(arrays: Arrays, about: Mapping[str, object]) -> bytes:
    """One column holds all the arrays, flattened, in the order in which the metadata gives their shapes."""
    shapes = {section: {name: array.shape for name, array in own.items()} for section, own in arrays.items()}
    numbers = np.concatenate([array.ravel() for own in arrays.values() for array in own.values()])
    return _parquet(pl.DataFrame({"value": numbers}), {**about, "shapes": shapes})


def _read_arrays(path: Path) -> tuple[dict[str, dict[str, Floats]], dict[str, Any]]:
    about, table = about_file(path), scan(path).collect()
    if about["format"] == 1:
        return {name: _arrays_of_format_1(table, name, about[name]) for name in _STREAMS if name in about}, about
    numbers, arrays = table["value"].to_numpy(), defaultdict[str, dict[str, Floats]](dict)
    for section, shapes in about["shapes"].items():
        for name, shape in shapes.items():
            own, numbers = np.split(numbers, [math.prod(shape)])
            arrays[section][name] = own.reshape(shape)
    return dict(arrays), about


def _arrays_of_format_1(table: pl.DataFrame, stream: str, about: dict[str, Any]) -> dict[str, Floats]:
    """It has a row for each count that is not zero, and lacks some of today's tables."""
    arrays = {name: np.zeros(shape) for name, shape in about["shapes"].items()}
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


def _days(about: dict[str, Any]) -> list[dt.date]:
    return [dt.date.fromisoformat(day) for day in about["days"]]


def _with_text_keys(rows_by_day: Mapping[dt.date, int]) -> dict[str, int]:
    return {str(day): rows for day, rows in rows_by_day.items()}


def _with_date_keys(rows_by_day: Mapping[str, int]) -> dict[dt.date, int]:
    return {dt.date.fromisoformat(day): rows for day, rows in rows_by_day.items()}


def _frame(rows: Sequence[Check | Incident], schema: dict[str, pl.DataType]) -> pl.DataFrame:
    """Return a table of the fields that the schema names. Those that are mappings become JSON text."""

    def get_cell(row: Check | Incident, name: str) -> object:
        value = getattr(row, name)
        return json.dumps(value, ensure_ascii=False) if name in _JSON and value is not None else value

    return pl.DataFrame({name: [get_cell(row, name) for row in rows] for name in schema}, schema=schema)


def _parquet(frame: pl.DataFrame, about: Mapping[str, object]) -> bytes:
    buffer = BytesIO()
    frame.write_parquet(buffer, statistics=False, metadata={"fairops": json.dumps({"format": FORMAT, **about})})
    return buffer.getvalue()
