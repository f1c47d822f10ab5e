"""The parts that pages are made of, and the rendering of a page as HTML."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, TypeVar

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from fairops import __version__
from fairops.report.chart import Chart, Style
from fairops.results.common import Finding, FindingLevel
from fairops.wording import format_count, format_ratio

LARGEST_PAGE = 1_900_000  # bytes
GENERATOR = '<meta name="generator" content="fairops'  # pages of format 1 lack it
_ROW_LIMITS = (250, 120, 60, 30, 12, 4, 1)
_COMMAND = re.compile(r"`(fairops [^`]*)`")
_DATE = re.compile(r"(\d{4}-\d\d-\d\d)")  # which a line must not break in

Tone = Literal["bad", "doubtful", "good", "plain"]  # always shown beside words that say the same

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
    """A table with its caption. What follows a line break in a header explains it, in small print.

    On a screen, all but the first rows of a long table are folded away, so the rows that matter most go first.
    """

    caption: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    left_off: int = 0  # how many more rows there are, for which the page has no room
    text_columns: int = 1  # how many of the first columns hold words, not numbers
    commands: Sequence[str] = ()  # to copy into a shell: one under each row, unless it is empty
    kind: str = "table"


@dataclass(frozen=True)
class Figures:
    """Charts that share a caption and a legend."""

    caption: str
    charts: Sequence[Chart]
    legend: Sequence[tuple[str, Style]] = ()
    layout: Literal["", "small", "wide"] = ""
    kind: str = "figures"


@dataclass(frozen=True)
class Ratio:
    """One group's line in a picture of impact ratios."""

    name: str
    detail: str
    verdict: str
    tone: Tone = "plain"
    value: float | None = None
    interval: Sequence[float | None] | None = None


@dataclass(frozen=True)
class Ratios:
    """A picture of groups' impact ratios and their intervals, against the line at four fifths."""

    title: str
    lines: Sequence[Ratio]
    top: float  # where the axis ends
    left_off: int = 0
    kind: str = "ratios"

    def locate(self, value: float | None) -> str:
        """Return how far along the axis a ratio is, as an SVG length. An interval's open end is at the top."""
        return f"{100 * min((self.top if value is None else value) / self.top, 1):.1f}%"


@dataclass(frozen=True)
class Fact:
    """A labelled statement, which may link to another page."""

    label: str
    text: str
    link: tuple[str, str] | None = None  # its words, and its address relative to this page
    flag: str = ""  # a highlighted warning


@dataclass(frozen=True)
class Facts:
    """Labelled statements, one under the other."""

    facts: Sequence[Fact]
    kind: str = "facts"


@dataclass(frozen=True)
class Bullets:
    """A list of sentences."""

    items: Sequence[str]
    tone: Tone = "plain"
    kind: str = "bullets"


Block = Table | Figures | Ratios | Facts | Bullets | str


@dataclass(frozen=True)
class Section:
    """A titled part of a page. A block that is a string is a paragraph."""

    title: str
    blocks: Sequence[Block]
    side_by_side: bool = False  # whether the first two blocks share a row, where there is room


@dataclass(frozen=True)
class Answer:
    """What a page concludes, in a headline and a few sentences."""

    tone: Tone
    headline: str
    sentences: Sequence[str] = ()


@dataclass(frozen=True)
class Page:
    """Everything that templates/page.html shows, in its order. A section without blocks is left out."""

    title: str
    subtitle: str
    answer: Answer | None
    sections: Sequence[Section]  # what every reader needs
    statistics: Sequence[Section] = ()
    notes: Sequence[str] = ()
    unmeasured: Sequence[str] = ()
    folds: bool = True  # whether a screen shows only the first rows of a long table


def make_finding(level: FindingLevel, text: str) -> Finding:
    """Return a finding, which is one of a page's conclusions in words."""
    return {"level": level, "text": text}


def select_texts(findings: Sequence[Finding], level: FindingLevel) -> list[str]:
    """Return the texts of the findings of one level."""
    return [finding["text"] for finding in findings if finding["level"] == level]


def build_list_section(title: str, items: Sequence[str], tone: Tone = "plain") -> Section:
    """Return a section that lists some sentences. Without any, pages leave it out."""
    return Section(title, [Bullets(items, tone)] if items else [])


def select_top(items: Sequence[Item], limit: int, priority: Callable[[Item], tuple[float, ...]]) -> list[Item]:
    """Return at most `limit` items of the highest priority, in their original order. Of ties, the earlier are kept."""
    kept = sorted(range(len(items)), key=lambda index: priority(items[index]), reverse=True)[:limit]
    return [items[index] for index in sorted(kept)]


def render_page(build_page: Callable[[int], Page]) -> str:
    """Return a page as HTML, with shorter tables if that is needed to keep it within LARGEST_PAGE.

    `build_page` takes the most rows that a table may show, which falls until the page is small enough.
    """
    for max_rows in _ROW_LIMITS:
        html = _load_template().render(page=build_page(max_rows), code_version=__version__).lstrip()
        if len(html.encode()) <= LARGEST_PAGE:
            break
    return html


@cache
def _load_template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "split_commands": _COMMAND.split,
        "split_dates": _DATE.split,
        "ratio": format_ratio,
        "counted": format_count,
    }
    return environment.get_template("page.html")
