"""How rates, counts and lists are written, in the terminal, on pages, in alerts and in errors alike."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

RATE_NAMES = {"selection_rate": "selection rate", "tpr": "TPR", "fpr": "FPR", "precision": "precision", "auc": "AUC"}
NOT_MEASURABLE = "not measurable"

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def format_percent(rate: float | None, digits: int = 1, missing: str = NOT_MEASURABLE) -> str:
    """Return a rate as a percentage, such as "41.2%"."""
    return missing if rate is None else f"{rate:.{digits}%}"


def format_points(difference: float | None) -> str:
    """Return a difference between two rates in percentage points, such as "3.5 points"."""
    return NOT_MEASURABLE if difference is None else f"{100 * difference:.1f} points"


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


def format_difference(value: float | None, interval: Sequence[float] | None) -> str:
    """Return a difference in an amount with its sign, and its interval if it has one."""
    return format_amount(value, signed=True) + (f" ({format_amounts(interval)})" if interval else "")
