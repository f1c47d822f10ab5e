"""What a monitoring run keeps: the counts it used, and tables of checks and incidents to query."""

import datetime as dt
import json
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fairops.core.checks import Check
from fairops.core.drift.cohorts import Baseline, Cohorts
from fairops.core.drift.judge import Rules
from fairops.core.drift.night import Observed
from fairops.core.incidents import Incident
from fairops.store.log import FORMAT
from fairops.store.parquet import about_file, scan

INCIDENTS_KEY = "monitor/incidents.parquet"
_TABLES = ("scores", "decisions", "held", "strangers", "ungrouped", "clustering")
_JSON = ("group", "details")
_TEXT, _DAY, _WHOLE, _NUMBER = pl.String(), pl.Date(), pl.Int32(), pl.Float64()
_CHECKS: dict[str, pl.DataType] = {
    "kind": _TEXT, "group": _TEXT, "rate": _TEXT, "verdict": _TEXT, "value": _NUMBER,
    "margin": _NUMBER, "people": _NUMBER, "reference_people": _NUMBER, "version": _WHOLE, "first_date": _DAY,
    "last_date": _DAY, "nights": _WHOLE, "summary": _TEXT, "finding": pl.Boolean(), "details": _TEXT,
}  # fmt: skip
_INCIDENTS: dict[str, pl.DataType] = {
    "id": _TEXT, "kinds": pl.List(_TEXT), "group": _TEXT, "version": _WHOLE, "since": _DAY, "opened": _DAY,
    "resolved": _DAY, "summary": _TEXT,
}  # fmt: skip


def checks_key(day: dt.date, shadow: int | None) -> str:
    area = "checks" if shadow is None else f"shadow/version={shadow}"
    return f"monitor/{area}/date={day}/checks.parquet"


def checks_table(checks: Sequence[Check]) -> bytes:
    return _parquet(_frame([check.model_dump() for check in checks], _CHECKS), {})


def incidents_table(incidents: Sequence[Incident]) -> bytes:
    return _parquet(_frame([incident.model_dump() for incident in incidents], _INCIDENTS), {})


def read_checks(path: Path) -> list[Check]:
    rows = scan(path).select(list(_CHECKS)).collect().iter_rows(named=True)
    return [Check(**row | {name: row[name] and json.loads(row[name]) for name in _JSON}) for row in rows]


def observed_table(observed: Observed) -> bytes:
    """One row for each count that is not zero; `cell` is its place in the flattened table."""
    about: dict[str, Any] = {
        "rules": observed.rules.as_dict(),
        "rows_by_day": {str(day): rows for day, rows in observed.rows_by_day.items()},
    }
    parts = []
    for name, cohorts in (("recent", observed.recent), ("matured", observed.matured)):
        if cohorts:
            about[name] = {
                "baseline": cohorts.baseline.as_dict(),
                "days": [str(day) for day in cohorts.days],
                "shapes": {table: getattr(cohorts, table).shape for table in _TABLES},
            }
            for table in _TABLES:
                people = getattr(cohorts, table).ravel()
                cells = pl.DataFrame({"cell": np.flatnonzero(people), "people": people[people != 0]})
                parts.append(cells.with_columns(cohorts=pl.lit(name), table=pl.lit(table)))
    return _parquet(pl.concat(parts), about)


def read_observed(path: Path) -> Observed:
    about = about_file(path)
    counts = scan(path).collect()

    def cohorts(name: str) -> Cohorts:
        tables = {table: np.zeros(shape) for table, shape in about[name]["shapes"].items()}
        for table, people in tables.items():
            cells = counts.filter(cohorts=name, table=table)
            people.flat[cells["cell"].to_numpy()] = cells["people"].to_numpy()
        days = [dt.date.fromisoformat(day) for day in about[name]["days"]]
        return Cohorts(Baseline(**about[name]["baseline"]), days, **tables)

    return Observed(
        cohorts("recent"),
        cohorts("matured") if "matured" in about else None,
        {dt.date.fromisoformat(day): rows for day, rows in about["rows_by_day"].items()},
        Rules(**about["rules"]),
    )


def read_windows(path: Path) -> list[tuple[int | None, list[dt.date]]]:
    """Return the version and the dates of each window that a run counted."""
    windows = filter(None, map(about_file(path).get, ("recent", "matured")))
    return [(each["baseline"]["version"], [*map(dt.date.fromisoformat, each["days"])]) for each in windows]


def _frame(rows: list[dict[str, Any]], schema: dict[str, pl.DataType]) -> pl.DataFrame:
    def cell(row: dict[str, Any], name: str) -> Any:
        return json.dumps(row[name], ensure_ascii=False) if name in _JSON and row[name] is not None else row[name]

    return pl.DataFrame({name: [cell(row, name) for row in rows] for name in schema}, schema=schema)


def _parquet(frame: pl.DataFrame, about: dict[str, Any]) -> bytes:
    buffer = BytesIO()
    frame.write_parquet(buffer, metadata={"fairops": json.dumps({"format": FORMAT} | about)})
    return buffer.getvalue()
