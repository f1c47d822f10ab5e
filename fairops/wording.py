"""How rates, counts and lists are written, in the terminal, on pages, in alerts and in errors alike."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

RATE_NAMES = {"selection_rate": "selection rate", "tpr": "TPR", "fpr": "FPR", "precision": "precision", "auc": "AUC"}
CHECK_NAMES = {
    "score_drift": "scores",
    "selection_rate": "selection rate",
    "group_mix": "mix of groups",
    "held_rows": "held rows",
    "volume": "number of rows",
    "roc_drift": "TPR and FPR",
    "parity_gap": "gap between groups",
    "label_coverage": "share with an outcome",
}
VERDICT_NAMES = {"ok": "ok", "alert": "alert", "insufficient_evidence": "too little evidence"}
NOT_MEASURABLE = "not measurable"
UNDER_FOUR_FIFTHS = "under four fifths"

_RATE_MEANINGS = {
    "TPR": "TPR is the share accepted among people with the favorable outcome.",
    "FPR": "FPR is the share accepted among people without the favorable outcome.",
}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def list_rate_meanings(*texts: str) -> list[str]:
    """Return a sentence on what TPR is, and one on FPR, for those of them that the texts use."""
    return [meaning for name, meaning in _RATE_MEANINGS.items() if any(name in text for text in texts)]


def format_percent(rate: float | None, digits: int = 1, missing: str = NOT_MEASURABLE) -> str:
    """Return a rate as a percentage, such as "41.2%"."""
    return missing if rate is None else f"{rate:.{digits}%}"


def format_points(difference: float | None, signed: bool = False, missing: str = NOT_MEASURABLE) -> str:
    """Return a difference between two rates in percentage points, such as "3.5 points"."""
    return missing if difference is None else f"{100 * difference:{'+' if signed else ''}z.1f} points"


def format_setting_points(difference: float) -> str:
    """Return a tolerance in percentage points, with all the digits that it was set with."""
    return f"{100 * difference:.6g} point{'' if difference == 0.01 else 's'}"


def format_ratio(value: float | None, missing: str = NOT_MEASURABLE) -> str:
    """Return an impact ratio to three decimals, never rounded up to four fifths from below."""
    if value is None:
        return missing
    return "0.799" if 0.7995 <= value < 0.8 - 1e-9 else f"{value:.3f}"


def format_headcount(count: float) -> str:
    """Return a number of people with its noun, such as "1 person". Weights can make it fractional."""
    number = f"{count:,.0f}" if count >= 100 or float(count).is_integer() else f"{count:,.2f}"
    return f"{number} {'person' if count == 1 else 'people'}"


def format_band(threshold: float | None, until: float | None, higher_is_better: bool) -> str:
    """Return the scores of a band in words, lowest first. It includes `threshold`, and stops short of `until`."""
    ends = format_cutoffs([score for score in (threshold, until) if score is not None])
    if threshold is None:
        return f"{'under' if higher_is_better else 'over'} {ends[0]}" if ends else "any score"
    if until is None:
        return f"{ends[0]} or {'more' if higher_is_better else 'less'}"
    return f"{ends[0]} to under {ends[1]}" if higher_is_better else f"over {ends[1]}, up to {ends[0]}"


def format_cutoffs(scores: Sequence[float], least_digits: int = 6) -> list[str]:
    """Return cut-offs to a few digits, or to as many as tell them apart. Digits before the point are all kept."""

    def write(score: float, digits: int) -> str:
        whole_digits = len(f"{abs(score):.0f}")
        return repr(float(f"{score:.{max(digits, whole_digits)}g}") + 0.0).removesuffix(".0")

    for digits in range(least_digits, 18):
        texts = [write(score, digits) for score in scores]
        if len(set(texts)) == len(set(scores)):
            break
    return texts


def describe_probability(probability: float) -> str:
    """Return what a band does to its people: "accept", "decline", or the share that the coin accepts."""
    if probability in (0, 1):
        return "accept" if probability else "decline"
    if not 0.001 <= probability <= 0.999:
        return f"accept {'under 0.1%' if probability < 0.5 else 'over 99.9%'} by coin"
    return f"accept {format_percent(probability)} by coin"


def format_count(number: int, thing: str, things: str | None = None) -> str:
    """Return a number with its noun, such as "1 row" or "1,200 rows"."""
    return f"{number:,} {thing if number == 1 else things or f'{thing}s'}"


def list_briefly(words: Iterable[object], most: int = 8) -> str:
    """Return the first few items with commas between them, and say how many more there are."""
    texts = [str(word) for word in words]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def suggest_nearest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice nearest to a misspelt word, or nothing if none is near."""
    nearest = get_close_matches(word, list(choices), n=1, cutoff=0.5)
    return f"Did you mean {nearest[0]!r}? " if nearest else ""


def make_printable(text: str) -> str:
    """Return users' text with nothing in it that a terminal would act on."""
    return _CONTROL_CHARACTERS.sub("?", text)


def format_amount(value: float | None, signed: bool = False) -> str:
    """Return a price or a limit to four digits, or if it is larger, as a whole number."""
    if value is None:
        return NOT_MEASURABLE
    sign = "+" if signed else ""
    return f"{value:{sign},.0f}" if 1000 <= abs(value) < 1e15 else f"{value:{sign}.4g}"


def format_amounts(ends: Sequence[float] | None) -> str:
    """Return the interval of an amount, or nothing if it has none."""
    return " to ".join(map(format_amount, ends or []))


def format_difference(
    value: float | None, interval: Sequence[float] | None, pattern: str | None = None, missing: str = NOT_MEASURABLE
) -> str:
    """Return a difference with its sign, and its interval if it has one, such as "+0.034 (+0.021 to +0.047)".

    Without a `pattern`, it is written as an amount. The pattern "points" is for a difference between two rates.
    """

    def write(number: float) -> str:
        if pattern == "points":
            return f"{100 * number:+z.1f}"
        return format(number, f"+z{pattern}") if pattern else format_amount(number, signed=True)

    if value is None:
        return missing
    unit = " points" if pattern == "points" else ""
    return write(value) + unit + (f" ({' to '.join(map(write, interval))})" if interval else "")
