"""A chart's geometry. Its words stay outside the drawing, in HTML, where they wrap and cannot collide."""

import datetime as dt
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

Numbers = Iterable[float]
RIGHT, TOP, BOTTOM = 22, 10, 40
_LETTER = 7.2  # the width of a digit in a tick's label, in wide fonts


@dataclass(frozen=True)
class Style:
    """Colour never stands alone: each style has its own dashes and its own marker."""

    colour: str
    dashes: str = ""
    marker: str = "m-2.2 0a2.2 2.2 0 1 0 4.4 0a2.2 2.2 0 1 0-4.4 0"
    width: float = 1.8

    @property
    def dotted(self) -> "Style":
        """With small markers, for points that lie close together."""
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
    title: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]

    @classmethod
    def of(cls, title: str, low: float, high: float, shares: bool = False) -> "Axis":
        """From round number to round number, with few enough ticks that their labels never meet."""
        if high - low <= 1e-9 * max(abs(low), abs(high), 1e-290):
            low, high = low, low + (abs(low) / 10 or 1.0)
        power = 10 ** math.floor(math.log10((high - low) / 5))
        step = next(power * size for size in (1, 2, 2.5, 5, 10) if (high - low) / (power * size) <= 5 + 1e-9)
        values = [n * step for n in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]
        ticks = [(value, f"{100 * value:.4g}%" if shares else f"{value:.10g}") for value in values]
        crowded = max(len(label) for _, label in ticks) > 6
        return cls(title, values[0], values[-1], ticks[1::2] if crowded else ticks)

    @classmethod
    def of_shares(cls, title: str) -> "Axis":
        return cls.of(title, 0, 1, shares=True)

    @classmethod
    def of_dates(cls, first: dt.date, last: dt.date) -> "Axis":
        """Values are ordinals."""
        days = range(first.toordinal(), last.toordinal() + 1, (last - first).days // 7 + 1)
        ticks = [(float(day), str(dt.date.fromordinal(day))) for day in days]
        room = max((last - first).days / 50, 0.5)
        return cls("date", first.toordinal() - room, last.toordinal() + room, ticks)

    def share(self, value: float) -> float:
        """How far along the axis a value is. What lies beyond it is drawn at its end."""
        return min(max((float(value) - self.low) / (self.high - self.low), 0.0), 1.0)


@dataclass(frozen=True)
class Mark:
    kind: str  # area, line or marker
    path: str
    style: Style


@dataclass
class Chart:
    title: str
    x: Axis
    y: Axis
    width: int = 320
    height: int = 260
    marks: list[Mark] = field(default_factory=list)

    @cached_property
    def left(self) -> int:
        return round(22 + _LETTER * max(4, *(len(label) for _, label in self.y.ticks)))

    @property
    def frame(self) -> tuple[int, int, int, int]:
        return self.left, TOP, self.width - RIGHT, self.height - BOTTOM

    def across(self, x: float) -> float:
        return round(self.left + self.x.share(x) * (self.width - self.left - RIGHT), 1)

    def down(self, y: float) -> float:
        return round(self.height - BOTTOM - self.y.share(y) * (self.height - TOP - BOTTOM), 1)

    def line(self, xs: Numbers, ys: Numbers, style: Style) -> None:
        self._add("line", "M" + " ".join(self._points(xs, ys)), style)

    def area(self, xs: Numbers, ys: Numbers, colour: str = SHADE) -> None:
        self._add("area", "M" + " ".join(self._points(xs, ys)) + "z", Style(colour))

    def markers(self, xs: Numbers, ys: Numbers, style: Style) -> None:
        self._add("marker", "".join(f"M{point}{style.marker}" for point in self._points(xs, ys)), style)

    def _points(self, xs: Numbers, ys: Numbers) -> list[str]:
        return [f"{self.across(x):g},{self.down(y):g}" for x, y in zip(xs, ys, strict=True)]

    def _add(self, kind: str, path: str, style: Style) -> None:
        if path.strip("Mz"):
            self.marks.append(Mark(kind, path, style))
