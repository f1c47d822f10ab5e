"""Where each group of an audit stands against four fifths, in words and as a picture."""

import math
from collections.abc import Sequence
from typing import Literal

from fairops.report import words
from fairops.report.parts import Ratio, Ratios, Tone
from fairops.results.audit import AuditRow, AuditTable
from fairops.results.common import Group
from fairops.wording import (
    NOT_MEASURABLE,
    UNDER_FOUR_FIFTHS,
    format_count,
    format_headcount,
    format_percent,
    format_ratio,
    list_briefly,
)

# Evidence is weak if not even the lower rate is significant. A borderline ratio is not under, but its interval is.
Position = Literal["under", "under_weakly", "borderline", "over"]
POSITION_NAMES: dict[Position, str] = {
    "under": UNDER_FOUR_FIFTHS,
    "under_weakly": f"{UNDER_FOUR_FIFTHS}, weak evidence",
    "borderline": "borderline",
    "over": "four fifths or more",
}
_TONES: dict[Position, Tone] = {"under": "bad", "under_weakly": "bad", "borderline": "doubtful", "over": "good"}
_HIGHEST_TOP = 2.0  # of the picture's axis, beyond which four fifths would be squeezed into a corner


def find_position(row: AuditRow) -> Position:
    """Return where a group that has an impact ratio stands against four fifths."""
    if row["below_four_fifths"]:
        return "under" if row["significant"] or row["significantly_below_four_fifths"] else "under_weakly"
    lowest = (row["impact_ratio_interval"] or [None])[0]
    if row["below_four_fifths"] is None:  # an estimate that cannot tell
        return "borderline"
    return "borderline" if lowest is not None and lowest < 0.8 else "over"


def get_row(table: AuditTable, group: Group | None) -> AuditRow:
    """Return a group's row."""
    return next(row for row in table["rows"] if row["group"] == group)


def list_compared_rows(table: AuditTable) -> list[AuditRow]:
    """Return the rows that have an impact ratio, apart from the reference group's."""
    return [row for row in table["rows"] if row["impact_ratio"] is not None and row["group"] != table["reference"]]


def list_by_harm(tables: Sequence[AuditTable]) -> list[tuple[AuditRow, AuditTable]]:
    """Return every compared row of some tables, each with its table, and the worst off first."""
    rows = [(row, table) for table in tables for row in list_compared_rows(table)]
    return sorted(rows, key=lambda pair: rank_by_harm(pair[0]))


def rank_by_harm(row: AuditRow) -> tuple[int, float]:
    """Return a sort key that puts the group that fares worst on the best evidence first.

    Groups under four fifths whose rate is shown to be lower lead, by their ratio. Those under four fifths on weak
    evidence follow, by the highest ratio that their evidence allows. The rest come last, by their ratio.
    """
    ratio, interval = row["impact_ratio"] or 0.0, row["impact_ratio_interval"]
    if not row["below_four_fifths"]:
        return 2, ratio
    if find_position(row) == "under":
        return 0, ratio
    highest_ratio = interval[1] if interval else None
    return 1, highest_ratio or math.inf


def rank_table_by_harm(table: AuditTable) -> tuple[int, float]:
    """Return the sort key of the table's worst-off group. A table with no impact ratio comes last."""
    return min((rank_by_harm(row) for row in list_compared_rows(table)), default=(4, 0.0))


def sort_rows(table: AuditTable) -> list[AuditRow]:
    """Return a table's rows as pages list them: the reference, then the worst off, and last those with no ratio."""

    def rank(row: AuditRow) -> tuple[int, float]:
        if row["group"] == table["reference"]:
            return -1, 0.0
        return (3, -row["count"]) if row["impact_ratio"] is None else rank_by_harm(row)

    return sorted(table["rows"], key=rank)


def compare_with_reference(row: AuditRow, table: AuditTable) -> str:
    """Return a clause that gives a group's selection rate, the reference group's, and their ratio."""
    reference = get_row(table, table["reference"])
    return (
        f"{words.format_name(row['group'])} is accepted at {format_percent(row['selection_rate'])} against "
        f"{format_percent(reference['selection_rate'])} for {words.format_name(reference['group'])}: "
        f"an impact ratio of {format_ratio(row['impact_ratio'])}"
    )


def draw_ratios(tables: Sequence[AuditTable], max_rows: int) -> list[Ratios]:
    """Return a picture of each table's impact ratios, all on one scale."""
    highest = max((row["impact_ratio"] or 0.0 for row, _ in list_by_harm(tables)), default=0.0)
    top = min(max(highest, 1.0) + 0.2, _HIGHEST_TOP)
    pictures = []
    for table in tables:
        lines = [_draw_row(row, table) for row in sort_rows(table)[:max_rows]]
        if lines:
            title = f"By {words.format_columns(table['by'])}" + (" (estimated)" if table["estimated"] else "")
            pictures.append(Ratios(title, lines, top, len(table["rows"]) - len(lines)))
    return pictures


def count_groups_under(tables: Sequence[AuditTable]) -> str:
    """Return the start of a sentence on the groups under four fifths, such as "1 group is", or nothing if none is.

    Each table is counted apart, because all of them hold the same people.
    """
    counts = [sum(bool(row["below_four_fifths"]) for row in list_compared_rows(table)) for table in tables]
    phrases = []
    for table, count in zip(tables, counts, strict=True):
        columns = words.format_columns(table["by"])
        if count and len(table["by"]) > 1:
            phrases.append(f"{format_count(count, 'combination')} of {columns}")
        elif count:
            phrases.append(format_count(count, "group") + (f" by {columns}" if len(tables) > 1 else ""))
    if not phrases:
        return ""
    *first, last = phrases
    subject = f"{list_briefly(first)} and {last}" if first else last
    return f"{subject} {'is' if sum(counts) == 1 else 'are'}"


def _draw_row(row: AuditRow, table: AuditTable) -> Ratio:
    name, people = words.format_name(row["group"]), format_headcount(row["count"])
    if row["selected"] is None:
        return Ratio(name, people, "withheld" if row["withheld"] else NOT_MEASURABLE)
    detail = people if row["selection_rate"] is None else f"{format_percent(row['selection_rate'])} of {people}"
    if row["impact_ratio"] is None:
        return Ratio(name, detail, "left out: under 2% of people" if row["excluded"] else NOT_MEASURABLE)
    if row["group"] == table["reference"]:
        return Ratio(name, detail, "reference", value=row["impact_ratio"])
    position = find_position(row)
    return Ratio(
        name, detail, POSITION_NAMES[position], _TONES[position], row["impact_ratio"], row["impact_ratio_interval"]
    )
