"""The further sheets of an audit with estimated groups: its curves, and the sums from which it can be recomputed."""

from collections.abc import Iterator, Sequence
from itertools import product

from fairops.core.audit.sample import DECISION_NAMES, LABEL_NAMES, replace_unknowns
from fairops.core.estimation.counts import EstimatedCounts
from fairops.core.groups import format_group
from fairops.jobs.audit.estimated_tables import EstimatedTables
from fairops.report.sheets import Sheet, SheetRow, name_segment_columns
from fairops.results.audit import Audit


def build_estimated_sheets(tables: EstimatedTables, audit: Audit) -> dict[str, Sheet]:
    """Return the sheets by their paths in the folder. An edition that withholds anything has no sums."""
    sheets: dict[str, Sheet] = {
        "tables/roc": [
            {"by": " / ".join(table["by"]), "estimated": True, **point}
            for table in audit["tables"]
            for point in table.get("roc", [])
        ]
    }
    visible = tables.analyses.visible
    if audit["subject"]["kind"] == "amounts" or tables.withholds:
        return sheets
    if visible and (tables.analyses.splits.withholds or not visible.is_everything):
        return sheets
    counted = tables.counted
    whole = counted.decisions.apply(lambda array: array[:, None])
    sheets["counts/estimated"] = list(_list_sums(tables, whole, [{}]))
    if counted.segments:
        names = list(map(name_segment_columns, counted.segments.names))
        sheets["counts/estimated_segments"] = list(_list_sums(tables, counted.segments.counts, names))
    for column, parts in (("stage", counted.stages), ("threshold", counted.thresholds), ("month", counted.months)):
        if parts:
            names = [{column: name} for name in parts.names]
            sheets[f"counts/estimated_{column}s"] = list(_list_sums(tables, parts.counts, names))
    return sheets


def _list_sums(tables: EstimatedTables, counts: EstimatedCounts, parts: Sequence[SheetRow]) -> Iterator[SheetRow]:
    """Yield the sums of each part, group, label and decision."""
    cells = [replace_unknowns(group) for group in tables.analyses.full.cells.grouping.groups]
    estimated = tables.counted.learned.estimator.proxy.groups
    for at, (index, group) in product(zip(*counts.everyone.nonzero(), strict=True), enumerate(estimated)):
        cell, part, label, decision = at
        products = zip(estimated, counts.products[at][index].tolist(), strict=True)
        yield {
            **parts[part],
            "group": {**cells[cell], **group},
            "label": LABEL_NAMES[label],
            "decision": DECISION_NAMES[decision],
            "people": float(counts.people[at][index]),
            "weighted": float(counts.weighted[at][index]),
            "product": {format_group(other): value for other, value in products},
        }
