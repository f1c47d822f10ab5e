"""The section of an audit's page on the decisions that people made in place of the rule's."""

from fairops.report import words
from fairops.report.parts import Block, Cell, Section, Table, select_top
from fairops.report.table_cells import build_rate_cell
from fairops.results.audit import Audit
from fairops.results.overrides import DIRECTIONS, Direction, OverrideGroup, OverrideRates, OverrideTable
from fairops.wording import UNDER_FOUR_FIFTHS, format_percent

_WITHHELD = Cell("withheld")
_HEADERS: dict[Direction, str] = {
    "to_accepted": "Declined, then accepted",
    "to_declined": "Accepted, then declined",
    "held_accepted": "Held, then accepted",
    "held_declined": "Held, then declined",
    "upheld": "Upheld",
}
_INTRO = (
    "People can overrule the rule, and decide the rows that it held. Before is the rule alone, as in the other "
    "sections. After is what was issued."
)


def build_override_sections(audit: Audit, max_rows: int) -> list[Section]:
    """Return the section on overrides, or nothing if no person decided an audited row."""
    blocks: list[Block] = [_INTRO]
    for table in audit.get("overrides", []):
        rows = select_top(table["rows"], max_rows, _rank_by_overrides)
        left_off = len(table["rows"]) - len(rows)
        blocks += [_build_counts_table(table, rows, left_off), _build_rates_table(table, rows, left_off)]
    return [Section("Overrides", blocks)] if "overrides" in audit else []


def _rank_by_overrides(row: OverrideGroup) -> tuple[float, ...]:
    return sum(people or 0 for people in row["people"].values()), row["before"]["count"]


def _build_counts_table(table: OverrideTable, rows: list[OverrideGroup], left_off: int) -> Table:
    """Return the table of how many people of each group were overridden in each direction."""
    lines: list[list[Cell | str]] = []
    for row in rows:
        counts = (row["people"][direction] for direction in DIRECTIONS)
        cells = [_WITHHELD if people is None else Cell(words.format_people(people)) for people in counts]
        lines.append([words.format_name(row["group"]), *cells])
    caption = f"People whom a person decided, by {words.format_columns(table['by'])}."
    return Table(caption, ["Group", *_HEADERS.values()], lines, left_off)


def _build_rates_table(table: OverrideTable, rows: list[OverrideGroup], left_off: int) -> Table:
    """Return the table of each group's rates before and after the overrides."""
    has_outcomes = any(row["before"]["tpr"] is not None for row in rows)
    names = ["Selection rate", "Impact ratio", *(["TPR", "FPR"] if has_outcomes else [])]
    lines: list[list[Cell | str]] = []
    for row in rows:
        pairs = zip(_build_cells(row["before"]), _build_cells(row["after"]), strict=True)
        lines.append([words.format_name(row["group"]), *[cell for pair in pairs for cell in pair][: 2 * len(names)]])
    before, after = (words.format_name(each) for each in (table["reference_before"], table["reference_after"]))
    caption = f"Rates by {words.format_columns(table['by'])}."
    if table["reference_before"] and table["reference_after"]:
        against = before if before == after else f"{before} before, and {after} after"
        caption += f" Impact ratios are against {against}."
    return Table(
        caption, ["Group", *(f"{name} {when}" for name in names for when in ("before", "after"))], lines, left_off
    )


def _build_cells(rates: OverrideRates | None) -> list[Cell]:
    """Return the cells of the selection rate, impact ratio, TPR and FPR."""
    if rates is None or rates["selected"] is None:
        return [_WITHHELD] * 4
    return [
        build_rate_cell(rates["selection_rate"], rates["selection_rate_interval"]),
        Cell(words.format_ratio(rates["impact_ratio"]), flag=UNDER_FOUR_FIFTHS if rates["below_four_fifths"] else ""),
        Cell(format_percent(rates["tpr"], missing="not shown")),
        Cell(format_percent(rates["fpr"], missing="not shown")),
    ]
