"""What pages are made of, and turning one into HTML."""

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
    text: str
    detail: str = ""
    flag: str = ""
    dot: tuple[float | None, float, float] | None = None  # a share and its interval
    strip: Sequence[tuple[float, float, float]] = ()  # from, to and probability, along the score


@dataclass(frozen=True)
class Table:
    caption: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    left_off: int = 0
    words: int = 1  # how many of the first columns hold words, not numbers
    kind: str = "table"


@dataclass(frozen=True)
class Figures:
    caption: str
    charts: Sequence[Chart]
    legend: Sequence[tuple[str, Style]] = ()
    layout: Literal["", "small", "wide"] = ""
    kind: str = "figures"


Block = Table | Figures | str


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    findings: Sequence[Finding]
    sections: Sequence[Section]
    notes: Sequence[str] = field(default_factory=list)


def finding(level: FindingLevel, text: str) -> Finding:
    return {"level": level, "text": text}


def foremost(items: Sequence[Item], most: int, weight: Callable[[Item], tuple[float, ...]]) -> list[Item]:
    """The weightiest items, in the order that they came."""
    kept = sorted(range(len(items)), key=lambda index: weight(items[index]), reverse=True)[:most]
    return [items[index] for index in sorted(kept)]


def rendered(page_with: Callable[[int], Page]) -> str:
    """`page_with` takes the most rows that a table may show, which falls until the page is small enough."""
    for most in _ROW_LIMITS:
        html = _template().render(page=page_with(most), code_version=__version__)
        if len(html.encode()) <= LARGEST_PAGE:
            break
    return html


@cache
def _template() -> Template:
    return Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    ).get_template("page.html")
