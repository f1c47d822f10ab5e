"""Printing plain text and tables. Users' text is never read as markup or as terminal control."""

import sys
from collections.abc import Iterable, Mapping, Sequence

from fairops import wording
from fairops.results.versions import BandInfo
from fairops.wording import describe_probability as describe_probability
from fairops.wording import format_percent, make_printable

_WIDTH_IN_A_PIPE = 200


def say(*lines: str) -> None:
    """Print each line, with any control characters made harmless."""
    for line in lines:
        print(make_printable(line))


def say_notes(notes: Iterable[str]) -> None:
    """Print each note on a line that starts with "Note:"."""
    say(*(f"Note: {note}" for note in notes))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. In a terminal, long cells are folded to fit its width."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    grid = Table(*(Column(header, overflow="fold") for header in headers), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        grid.add_row(*(make_printable(str(cell)) for cell in row))
    width = None if sys.stdout.isatty() else _WIDTH_IN_A_PIPE
    Console(markup=False, emoji=False, highlight=False, width=width).print(grid)


def format_name(group: Mapping[str, str | None] | None) -> str:
    """Return a group's values with slashes between them, or "all" for no group."""
    if not group:
        return "all"
    return " / ".join("(missing)" if value is None else value for value in group.values())


def format_share(share: float | None, digits: int = 1) -> str:
    """Return a share as a percentage, or "-" for None."""
    return format_percent(share, digits, missing="-")


def format_number(value: float | None, pattern: str = ".4f") -> str:
    """Return a number in the given format, or "-" for None."""
    return "-" if value is None else format(value, pattern)


def format_band(scores: BandInfo, higher_is_better: bool) -> str:
    """Return the scores of a band in words."""
    return wording.format_band(scores["threshold"], scores["until"], higher_is_better)
