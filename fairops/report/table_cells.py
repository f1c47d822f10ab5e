"""Cells that several pages share."""

from collections.abc import Sequence

from fairops.report import words
from fairops.report.chart import Axis
from fairops.report.figures import stretches
from fairops.report.parts import Cell
from fairops.results.versions import RuleInfo
from fairops.wording import NOT_MEASURABLE, format_percent

STRIP_CAPTION = "Along the score, dark is accepted, orange is decided by chance, and light is declined."


def rate_cell(value: float | None, interval: Sequence[float] | None, counts: str = "", flag: str = "") -> Cell:
    if value is None:
        return Cell(NOT_MEASURABLE)
    low, high = interval or (value, value)
    return Cell(format_percent(value), f"{words.span(interval)}\n{counts}".strip(), flag, dot=(value, low, high))


def bounds_cell(bounds: Sequence[float]) -> Cell:
    return Cell(NOT_MEASURABLE, f"from {words.span(bounds)}", dot=(None, bounds[0], bounds[1]))


def decimal_cell(value: float | None, interval: Sequence[float] | None) -> Cell:
    return Cell(words.decimal(value), words.span(interval, 1, ".3f"))


def rule_cell(rule: RuleInfo, axis: Axis, sign: float) -> Cell:
    strip = [
        (axis.share(start), axis.share(end), probability) for start, end, probability in stretches(rule, axis, sign)
    ]
    reaches = "≥" if sign > 0 else "≤"
    # Of thresholds that agree in all the digits shown, the first stands for the others.
    shown = {words.score(step["threshold"]): step["probability"] for step in reversed(rule["steps"])}
    steps = [
        f"{reaches}\u00a0{score}:\u00a0{_describe_probability(probability)}"
        for score, probability in reversed(shown.items())
    ]
    if rule["otherwise"] or not steps:
        steps.append(f"{'else' if steps else 'any score'}: {_describe_probability(rule['otherwise'])}")
    # A constrained rule for everyone can have hundreds of steps.
    steps = steps if len(steps) <= 6 else [*steps[:2], f"{len(steps) - 4} more steps", *steps[-2:]]
    return Cell("", "\n".join(steps), strip=strip)


def _describe_probability(probability: float) -> str:
    if probability in (0, 1):
        return "accept" if probability else "decline"
    return f"{min(100 * probability, 99.9):.3g}%"
