"""An audit's tables as CSV, in which users' text stays text."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from io import StringIO
from typing import Any

from fairops.core.groups import name_of
from fairops.values import Result

# A spreadsheet runs a cell that starts with one of these. The quote itself is here so that escaping can be undone.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


def audit_sheets(audit: Result) -> dict[str, list[Result]]:
    tables, promises = audit["tables"], audit["promises"] or {}
    sheets = {
        "rates": [_by(table) | row for table in tables for row in table["rows"]],
        "gaps": [_by(table) | gap for table in tables for gap in _gaps(table)],
        "calibration": [_by(table) | band for table in tables for band in table["bands"]],
        "promotions": [{"allowed_trivial": None} | entry for entry in audit["promotions"]],
    }
    for name, periods in promises.items():
        sheets[f"promises_{name}"] = [
            {key: period[key] for key in ("version", "month") if key in period} | row
            for period in periods
            for row in period["rows"]
        ]
    for name in ("criteria", "frontier") if audit["comparison"] else ():
        sheets[name] = [_rule(rule) for rule in audit["comparison"][name]]
    return sheets


def as_csv(rows: Sequence[Result], group_columns: Sequence[str]) -> str:
    flat = [dict(_flattened(row, group_columns)) for row in rows]
    headers = list(dict.fromkeys(name for row in flat for name in row))
    text = StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, headers))
    writer.writerows([_cell(row.get(name)) for name in headers] for row in flat)
    return text.getvalue()


def _by(table: Result) -> Result:
    return {"by": " / ".join(table["by"])}


def _gaps(table: Result) -> Iterator[Result]:
    distances = {f"kolmogorov_{label}": gap for label, gap in table["score_distances"].items()}
    for measure, gap in (table["gaps"] | distances).items():
        yield {"measure": measure} | gap | {end: gap[end] and name_of(gap[end]) for end in ("lowest", "highest")}


def _rule(rule: Result) -> Result:
    gaps = {f"{rate}_gap": gap for rate, gap in rule.get("gaps", {}).items()}
    return {key: value for key, value in rule.items() if key not in ("gaps", "groups")} | gaps


def _flattened(row: Mapping[str, Any], group_columns: Sequence[str]) -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        if name == "group":
            yield from ((f"group.{column}", value.get(column)) for column in group_columns)
        elif name.endswith(("interval", "bounds")):
            yield from zip((f"{name}_low", f"{name}_high"), value or (None, None), strict=True)
        elif name == "withheld" and isinstance(value, list):
            yield name, " and ".join(value)
        else:
            yield name, value


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
