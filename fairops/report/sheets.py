"""Writing an audit's tables as CSV, escaped so that a spreadsheet never runs users' text as a formula."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from io import StringIO

from fairops.core.audit.local_law_144 import Category, LawTables
from fairops.core.groups import format_group
from fairops.results.audit import Audit, AuditTable
from fairops.results.common import Spelled
from fairops.results.overrides import OverrideGroup, OverrideTable
from fairops.results.versions import ComparedRule, FrontierPoint, RefusedRule

# A spreadsheet runs a cell that starts with one of these. The quote itself is here so that escaping can be undone.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


_OVERRIDE_RATES = ("count", "selected", "selection_rate", "impact_ratio", "tpr", "fpr")
_NESTED = ("stratified", "adjusted", "amounts")

SheetRow = Mapping[str, object]  # by column. A group and an interval each fill several columns.
Sheet = list[SheetRow]


def build_audit_sheets(audit: Audit) -> dict[str, Sheet]:
    """Return an audit's tables by the names of their files. Every field of a row becomes a column."""
    tables = audit["tables"]
    sheets: dict[str, Sheet] = {
        "rates": _list_rates(tables, {}),
        "gaps": [row for table in tables for row in _list_gaps(table)],
        "calibration": [{"by": " / ".join(table["by"]), **band} for table in tables for band in table["bands"]],
        "promotions": [{"allowed_trivial": None, **entry} for entry in audit["promotions"]],
    }
    sheets |= {
        "segments": [
            row
            for each in audit["segments"]
            for row in _list_rates(each["tables"], name_segment_columns(each["segment"]))
        ],
        "stages": [row for each in audit["stages"] for row in _list_rates(each["tables"], {"stage": each["stage"]})],
        "thresholds": [
            row for each in audit["thresholds"] for row in _list_rates(each["tables"], {"threshold": each["threshold"]})
        ],
        "months": [row for each in audit["months"] for row in _list_rates(each["tables"], {"month": each["month"]})],
        **_build_comparison_sheets(tables),
    }
    for month in audit["months"]:
        own = _build_comparison_sheets(month["tables"])
        own["stages"] = [
            row for each in month["stages"] for row in _list_rates(each["tables"], {"stage": each["stage"]})
        ]
        for name, rows in own.items():
            sheets.setdefault(f"{name}_by_month", []).extend({"month": month["month"], **row} for row in rows)
    sheets["overrides"] = [
        _summarize_overrides(table, row) for table in audit.get("overrides", []) for row in table["rows"]
    ]
    if promises := audit["promises"]:
        sheets["promises_by_version"] = [
            {"version": period["version"], **row} for period in promises["by_version"] for row in period["rows"]
        ]
        sheets["promises_by_month"] = [
            {"version": period["version"], "month": period["month"], **row}
            for period in promises["by_month"]
            for row in period["rows"]
        ]
    if comparison := audit["comparison"]:
        sheets["criteria"] = [summarize_rule(rule) for rule in comparison["criteria"]]
        sheets["frontier"] = [summarize_rule(rule) for rule in comparison["frontier"]]
    return sheets


def build_law_sheets(tables: LawTables, notice: str | None) -> dict[str, Sheet]:
    """Return the Local Law 144 tables by the names of their files. A `notice` stands in every row."""

    def build_row(category: Category, whole: str, part: str, rate: str, ratio: str) -> SheetRow:
        row = {
            "by": " / ".join(category.by),
            "group": category.group,
            whole: category.whole,
            part: category.part,
            rate: category.rate,
            ratio: category.impact_ratio,
            "excluded": category.excluded,
            "unknown": category.unknown,
            "withheld": category.withheld,
            "left_out": category.left_out,
        }
        return row | {"notice": notice} if notice else row

    return {
        "local_law_144_selection_rates": [
            build_row(each, "count", "selected", "selection_rate", "impact_ratio") for each in tables.selection_rates
        ],
        "local_law_144_scoring_rates": [
            build_row(each, "scored", "above_median", "scoring_rate", "scoring_impact_ratio")
            for each in tables.scoring_rates
        ],
    }


def as_csv(rows: Sheet, group_columns: Sequence[str]) -> str:
    """Return a sheet as CSV, with a column for each of the protected columns and for each end of an interval."""
    flat = [dict(flatten_row(row, group_columns)) for row in rows]
    headers = list(dict.fromkeys(name for row in flat for name in row))
    text = StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_escape_cell, headers))
    writer.writerows([_escape_cell(row.get(name)) for name in headers] for row in flat)
    return text.getvalue()


def name_segment_columns(segment: Spelled) -> SheetRow:
    """Return a segment's values under the names that their columns have in CSV."""
    return {f"segment.{column}": value for column, value in segment.items()}


def _name_table(table: AuditTable, with_reference: bool = False) -> SheetRow:
    """Return the columns that say which table a row is from, whether that is estimated, and its reference group."""
    columns: dict[str, object] = {"by": " / ".join(table["by"])}
    if table["estimated"]:
        columns["estimated"] = True
    if with_reference:
        columns["reference"] = format_group(table["reference"]) if table["reference"] else None
    return columns


def _list_rates(tables: list[AuditTable], first_columns: SheetRow) -> Sheet:
    """Return every row of some tables, without the comparisons that have sheets of their own."""
    return [
        {**first_columns, **_name_table(table, with_reference=bool(first_columns))}
        | {key: value for key, value in row.items() if key not in _NESTED}
        for table in tables
        for row in table["rows"]
    ]


def _build_comparison_sheets(tables: list[AuditTable]) -> dict[str, Sheet]:
    """Return the sheets of the rows' stratified and adjusted comparisons, and of their amounts."""
    sheets: dict[str, Sheet] = {name: [] for name in _NESTED}
    for table in tables:
        for row in table["rows"]:
            names = {**_name_table(table, with_reference=True), "group": row["group"]}
            if stratified := row.get("stratified"):
                sheets["stratified"].append({**names, **stratified})
            if adjusted := row.get("adjusted"):
                sheets["adjusted"].append({**names, **adjusted})
            for column, amount in row.get("amounts", {}).items():
                overall = {key: value for key, value in amount.items() if key != "by_outcome"}
                for among, figures in (("everyone", overall), *amount["by_outcome"].items()):
                    sheets["amounts"].append({**names, "column": column, "among": among, **figures})
    return sheets


def _summarize_overrides(table: OverrideTable, row: OverrideGroup) -> SheetRow:
    """Return a group's overrides by direction, and its main rates before and after them."""
    sheet_row: dict[str, object] = {"by": " / ".join(table["by"]), "group": row["group"]}
    sheet_row |= row["people"].items()
    for when, rates in (("before", row["before"]), ("after", row["after"])):
        sheet_row |= {f"{name}_{when}": rates.get(name) if rates else None for name in _OVERRIDE_RATES}
    return sheet_row


def _list_gaps(table: AuditTable) -> Iterator[SheetRow]:
    """Yield a row for each of a table's gaps and Kolmogorov distances."""
    distances = {f"kolmogorov_{label}": distance for label, distance in table["score_distances"].items()}
    for measure, gap in (*table["gaps"].items(), *distances.items()):
        yield {
            **_name_table(table),
            "measure": measure,
            **gap,
            "lowest": format_group(gap["lowest"]) if gap["lowest"] else None,
            "highest": format_group(gap["highest"]) if gap["highest"] else None,
        }


def summarize_rule(rule: ComparedRule | FrontierPoint | RefusedRule) -> SheetRow:
    """Return a rule's row, with a column for each gap and without its groups."""
    if "refused" in rule:
        return rule
    gaps = {f"{rate}_gap": gap for rate, gap in rule["gaps"].items()}
    return {key: value for key, value in rule.items() if key not in ("gaps", "groups")} | gaps


def flatten_row(row: SheetRow, group_columns: Sequence[str]) -> Iterator[tuple[str, object]]:
    """Yield a row's (column, value) pairs, with groups and intervals spread over several columns."""
    for name, value in row.items():
        if name == "group" and isinstance(value, dict):
            yield from ((f"group.{column}", value.get(column)) for column in group_columns)
        elif isinstance(value, dict):
            yield from ((f"{name}.{key}", each) for key, each in value.items())
        elif name.endswith(("interval", "bounds")) and "." not in name:  # a name with a dot is partly the user's
            low, high = value if isinstance(value, list) else (None, None)
            yield f"{name}_low", low
            yield f"{name}_high", high
        elif name == "withheld" and isinstance(value, list):
            yield name, " and ".join(value)
        else:
            yield name, value


def _escape_cell(value: object) -> object:
    """Return a value for CSV: a boolean in lower case, and text that could be a formula behind a quote."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
