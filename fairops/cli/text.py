"""Plain text and tables. Users' text is never read as markup or as terminal control."""

import sys
from collections.abc import Iterable, Mapping, Sequence

from fairops.results.versions import BandInfo
from fairops.wording import format_percent, make_printable

_WIDTH_IN_A_PIPE = 200


def say(*lines: str) -> None:
    for line in lines:
        print(make_printable(line))


def say_notes(notes: Iterable[str]) -> None:
    say(*(f"Note: {note}" for note in notes))


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    grid = Table(*(Column(header, overflow="fold") for header in headers), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        grid.add_row(*(make_printable(str(cell)) for cell in row))
    width = None if sys.stdout.isatty() else _WIDTH_IN_A_PIPE
    Console(markup=False, emoji=False, highlight=False, width=width).print(grid)


def name(group: Mapping[str, str | None] | None) -> str:
    return " / ".join("(missing)" if value is None else value for value in group.values()) if group else "all"


def percent(share: float | None, digits: int = 1) -> str:
    return format_percent(share, digits, missing="-")


def number(value: float | None, pattern: str = ".4f") -> str:
    return "-" if value is None else format(value, pattern)


def band(scores: BandInfo, higher_is_better: bool) -> str:
    """The scores of a band, to as many digits as tell its ends apart."""
    ends = scores["threshold"], scores["until"]
    digits = next((n for n in range(6, 17) if None in ends or f"{ends[0]:.{n}g}" != f"{ends[1]:.{n}g}"), 17)
    inside, outside = (None if end is None else f"{end:.{digits}g}" for end in ends)
    if inside and outside:
        return f"{inside} to {'under' if higher_is_better else 'over'} {outside}"
    if inside:
        return f"{inside} or {'more' if higher_is_better else 'less'}"
    return f"{'under' if higher_is_better else 'over'} {outside}" if outside else "any score"


def describe_probability(probability: float) -> str:
    if probability in (0, 1):
        return "accept" if probability else "decline"
    return f"{100 * probability:.4g}% chance"
