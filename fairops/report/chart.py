"""The geometry of a chart, as SVG paths that templates/charts.html draws.

Titles and legends stay outside the drawing, in HTML, where they wrap and cannot collide.
"""

import datetime as dt
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

Numbers = Iterable[float]
RIGHT_MARGIN, TOP_MARGIN, BOTTOM_MARGIN = 22, 10, 40  # in pixels
_DIGIT_WIDTH = 7.2  # the width of a digit in a tick's label, in wide fonts


@dataclass(frozen=True)
class Style:
    """How a series is drawn. Each style has its own dashes and marker, so that colour is never the only difference."""

    colour: str
    dashes: str = ""
    marker: str = "m-2.2 0a2.2 2.2 0 1 0 4.4 0a2.2 2.2 0 1 0-4.4 0"
    width: float = 1.8

    @property
    def with_small_markers(self) -> "Style":
        """The same style with small markers, for points that lie close together."""
        return Style(self.colour, self.dashes)


# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
STYLES = (
    Style("#0072b2", "", "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0"),
    Style("#d55e00", "7 3", "m-4-4h8v8h-8z"),
    Style("#009e73", "2 2.5", "m0-5.5l5 9h-10z"),
    Style("#cc79a7", "9 3 2 3", "m0-5.5l5.5 5.5l-5.5 5.5l-5.5-5.5z"),
    Style("#e69f00", "13 3", "m0 5.5l5-9h-10z"),
    Style("#222222", "4 4", "m-1.7-5h3.4v3.3h3.3v3.4h-3.3v3.3h-3.4v-3.3h-3.3v-3.4h3.3z"),
)
FAINT = Style("#a9b0b8", width=0.7)
PLAIN = Style("#4d5661")
GUIDE = Style("#6b7480", "3 3", width=1.0)
SHADE, WARM_SHADE = "#d5e6f2", "#f9dfc2"


@dataclass(frozen=True)
class Axis:
    """An axis: its title, its range, and its ticks as (value, label)."""

    title: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]

    @classmethod
    def of(cls, title: str, low: float, high: float, shares: bool = False) -> "Axis":
        """Return an axis that covers the range and ends on round numbers. With `shares`, it is labelled in percent.

        It has few enough ticks that their labels never meet.
        """
        if high - low <= 1e-9 * max(abs(low), abs(high), 1e-290):
            high = low + (abs(low) / 10 or 1.0)
        power = 10 ** math.floor(math.log10((high - low) / 5))
        step = next(power * size for size in (1, 2, 2.5, 5, 10) if (high - low) / (power * size) <= 5 + 1e-9)
        multiples = range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
        values = [multiple * step for multiple in multiples]
        ticks = [(value, f"{100 * value:.4g}%" if shares else f"{value:,.10g}") for value in values]
        crowded = max(len(label) for _, label in ticks) > 6
        return cls(title, values[0], values[-1], ticks[1::2] if crowded else ticks)

    @classmethod
    def of_shares(cls, title: str) -> "Axis":
        """Return an axis from 0% to 100%."""
        return cls.of(title, 0, 1, shares=True)

    @classmethod
    def of_points(cls, title: str, high: float) -> "Axis":
        """Return an axis of differences between rates, from zero, which is labelled in percentage points."""
        axis = cls.of(title, 0, high or 0.01)
        return cls(
            f"{title}, in points", axis.low, axis.high, [(value, f"{100 * value:.4g}") for value, _ in axis.ticks]
        )

    @classmethod
    def of_dates(cls, first: dt.date, last: dt.date) -> "Axis":
        """Return an axis of dates, whose values are their ordinals."""
        days = map(dt.date.fromordinal, range(first.toordinal(), last.toordinal() + 1, (last - first).days // 5 + 1))
        ticks = [(float(day.toordinal()), f"{day.day} {day:%b}") for day in days]
        padding = max((last - first).days / 50, 0.5)
        years = str(last.year) if first.year == last.year else f"{first.year} to {last.year}"
        return cls(years, first.toordinal() - padding, last.toordinal() + padding, ticks)

    def locate(self, value: float) -> float:
        """Return how far along the axis a value is, from 0 to 1. A value beyond the axis is put at its end."""
        return min(max((float(value) - self.low) / (self.high - self.low), 0.0), 1.0)


@dataclass(frozen=True)
class Mark:
    """One SVG path of a chart."""

    kind: str  # area, line or marker
    path: str
    style: Style


@dataclass
class Chart:
    """Two axes, and the marks that have been drawn on them. Sizes are in pixels."""

    title: str
    x: Axis
    y: Axis
    width: int = 320
    height: int = 260
    marks: list[Mark] = field(default_factory=list)

    @cached_property
    def left_margin(self) -> int:
        """The room for the title and the labels of the y axis."""
        return round(22 + _DIGIT_WIDTH * max(4, *(len(label) for _, label in self.y.ticks)))

    @property
    def frame(self) -> tuple[int, int, int, int]:
        """The left, top, right and bottom of the area inside the axes."""
        return self.left_margin, TOP_MARGIN, self.width - RIGHT_MARGIN, self.height - BOTTOM_MARGIN

    def to_pixel_x(self, x: float) -> float:
        """Return the distance of a value from the left of the drawing."""
        return round(self.left_margin + self.x.locate(x) * (self.width - self.left_margin - RIGHT_MARGIN), 1)

    def to_pixel_y(self, y: float) -> float:
        """Return the distance of a value from the top of the drawing."""
        return round(self.height - BOTTOM_MARGIN - self.y.locate(y) * (self.height - TOP_MARGIN - BOTTOM_MARGIN), 1)

    def draw_line(self, xs: Numbers, ys: Numbers, style: Style) -> None:
        """Draw a line through the points."""
        self._add_mark("line", "M" + " ".join(self._format_points(xs, ys)), style)

    def draw_area(self, xs: Numbers, ys: Numbers, colour: str = SHADE) -> None:
        """Fill the polygon that has these corners."""
        self._add_mark("area", "M" + " ".join(self._format_points(xs, ys)) + "z", Style(colour))

    def draw_markers(self, xs: Numbers, ys: Numbers, style: Style) -> None:
        """Draw the style's marker at each point."""
        self._add_mark("marker", "".join(f"M{point}{style.marker}" for point in self._format_points(xs, ys)), style)

    def _format_points(self, xs: Numbers, ys: Numbers) -> list[str]:
        return [f"{self.to_pixel_x(x):g},{self.to_pixel_y(y):g}" for x, y in zip(xs, ys, strict=True)]

    def _add_mark(self, kind: str, path: str, style: Style) -> None:
        """Add a mark, unless its path has no points."""
        if path.strip("Mz"):
            self.marks.append(Mark(kind, path, style))
