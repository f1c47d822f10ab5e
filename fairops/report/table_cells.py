"""The kinds of table cell that several pages share."""

from collections.abc import Sequence

from fairops.report import words
from fairops.report.chart import Axis
from fairops.report.figures import list_rule_segments
from fairops.report.parts import Cell
from fairops.results.versions import RuleInfo
from fairops.wording import NOT_MEASURABLE, format_cutoffs, format_percent

STRIP_CAPTION = "Along the score, dark is accepted, orange is decided by coin, and light is declined."
INTERVAL_CAPTION = "Under a rate is its 95% interval: the range in which sampling noise leaves the true rate."


def format_rate_interval(ends: Sequence[float] | None) -> str:
    """Return the interval of a rate, such as "41.2% to 45.0%", or nothing if it has none."""
    return " to ".join(map(format_percent, ends or []))


def build_rate_cell(value: float | None, interval: Sequence[float] | None, detail: str = "", flag: str = "") -> Cell:
    """Return a cell that gives a rate and draws its interval, with `detail` in small print under it."""
    if value is None:
        return Cell(NOT_MEASURABLE)
    low, high = interval or (value, value)
    return Cell(
        format_percent(value), f"{format_rate_interval(interval)}\n{detail}".strip(), flag, dot=(value, low, high)
    )


def build_bounds_cell(bounds: Sequence[float]) -> Cell:
    """Return a cell for a rate that cannot be measured, with the bounds that it must lie within."""
    return Cell(NOT_MEASURABLE, f"from {format_rate_interval(bounds)}", dot=(None, bounds[0], bounds[1]))


def build_decimal_cell(value: float | None, interval: Sequence[float] | None) -> Cell:
    """Return a cell with a number and its interval, to three decimals."""
    return Cell(words.format_decimal(value), words.format_interval(interval, 1, ".3f"))


def build_p_value_cell(p_value: float | None, is_significant: bool | None) -> Cell:
    """Return a cell with a p-value, which is empty if there is none."""
    if p_value is None:
        return Cell("")
    return Cell("< 0.0001" if p_value < 1e-4 else f"{p_value:.2g}", "significant" if is_significant else "")


def build_rule_cell(rule: RuleInfo, axis: Axis, sign: float) -> Cell:
    """Return a cell that lists a rule's thresholds, and draws its probabilities as a strip along the score axis."""
    strip = [
        (axis.locate(start), axis.locate(end), probability)
        for start, end, probability in list_rule_segments(rule, axis, sign)
    ]
    comparison = "≥" if sign > 0 else "≤"
    # Few digits, since a cut-off lies near somebody's own score.
    cutoffs = format_cutoffs([step["threshold"] for step in rule["steps"]], least_digits=4)
    steps = [
        f"{comparison}\u00a0{cutoff}: {_describe_probability(step['probability'])}"
        for cutoff, step in zip(cutoffs, rule["steps"], strict=True)
    ]
    if rule["otherwise"] or not steps:
        steps.append(f"{'else' if steps else 'any score'}: {_describe_probability(rule['otherwise'])}")
    # A constrained rule for everyone can have hundreds of steps.
    if len(steps) > 6:
        steps = [*steps[:2], f"{len(steps) - 4} more steps", *steps[-2:]]
    return Cell("\n".join(steps), strip=strip)


def _describe_probability(probability: float) -> str:
    if probability in (0, 1):
        return "accept" if probability else "decline"
    return format_percent(min(max(probability, 0.001), 0.999))
