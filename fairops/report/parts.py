"""The parts that pages are made of, and the rendering of a page as HTML."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal, TypeVar

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from fairops import __version__
from fairops.report.chart import Chart, Style
from fairops.results.common import Finding, FindingLevel

LARGEST_PAGE = 1_900_000  # bytes
GENERATOR = '<meta name="generator" content="fairops'  # pages of format 1 lack it
_ROW_LIMITS = (250, 120, 60, 30, 12, 4, 1)

Item = TypeVar("Item")


@dataclass(frozen=True)
class Cell:
    """A table cell that holds more than plain text."""

    text: str
    detail: str = ""  # in small print, under the text
    flag: str = ""  # a highlighted warning
    dot: tuple[float | None, float, float] | None = None  # a share and its interval, to draw
    strip: Sequence[tuple[float, float, float]] = ()  # from, to and probability, along the score


@dataclass(frozen=True)
class Table:
    """A table with its caption."""

    caption: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    left_off: int = 0  # how many more rows there are, for which the page has no room
    text_columns: int = 1  # how many of the first columns hold words, not numbers
    kind: str = "table"


@dataclass(frozen=True)
class Figures:
    """Charts that share a caption and a legend."""

    caption: str
    charts: Sequence[Chart]
    legend: Sequence[tuple[str, Style]] = ()
    layout: Literal["", "small", "wide"] = ""
    kind: str = "figures"


Block = Table | Figures | str


@dataclass(frozen=True)
class Section:
    """A titled part of a page. A block that is a string is a paragraph."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    """Everything that templates/page.html shows."""

    title: str
    subtitle: str
    findings: Sequence[Finding]
    sections: Sequence[Section]
    notes: Sequence[str] = field(default_factory=list)


def make_finding(level: FindingLevel, text: str) -> Finding:
    """Return a finding, which is one of the statements at the top of a page."""
    return {"level": level, "text": text}


def select_top(items: Sequence[Item], limit: int, priority: Callable[[Item], tuple[float, ...]]) -> list[Item]:
    """Return at most `limit` items of the highest priority, in their original order. Of ties, the earlier are kept."""
    kept = sorted(range(len(items)), key=lambda index: priority(items[index]), reverse=True)[:limit]
    return [items[index] for index in sorted(kept)]


def render_page(build_page: Callable[[int], Page]) -> str:
    """Return a page as HTML, with shorter tables if that is needed to keep it within LARGEST_PAGE.

    `build_page` takes the most rows that a table may show, which falls until the page is small enough.
    """
    for max_rows in _ROW_LIMITS:
        html = _load_template().render(page=build_page(max_rows), code_version=__version__)
        if len(html.encode()) <= LARGEST_PAGE:
            break
    return html


@cache
def _load_template() -> Template:
    return Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    ).get_template("page.html")
