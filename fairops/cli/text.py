"""Printing plain text and tables. Users' text is never read as markup or as terminal control."""

import sys
from collections.abc import Iterable, Mapping, Sequence

from fairops.results.versions import BandInfo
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
    """Return the scores of a band in words, to as many digits as tell its ends apart.

    A band includes its `threshold`, and stops short of `until`.
    """
    threshold, until = scores["threshold"], scores["until"]
    short_of = "under" if higher_is_better else "over"
    if threshold is None:
        return "any score" if until is None else f"{short_of} {until:.6g}"
    if until is None:
        return f"{threshold:.6g} or {'more' if higher_is_better else 'less'}"
    digits = 6
    while digits < 17 and f"{threshold:.{digits}g}" == f"{until:.{digits}g}":
        digits += 1
    return f"{threshold:.{digits}g} to {short_of} {until:.{digits}g}"


def describe_probability(probability: float) -> str:
    """Return a probability of acceptance as "accept", "decline" or a percentage chance."""
    if probability in (0, 1):
        return "accept" if probability else "decline"
    return f"{100 * probability:.4g}% chance"
