"""Errors that a user can act on. Each names a cause and a remedy, and never a row's group."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class FairopsError(Exception):
    exit_status = 1

    def __init__(self, code: str, message: str, remedy: str) -> None:
        super().__init__(code, message, remedy)
        self.code = code
        self.message = message
        self.remedy = remedy

    def __str__(self) -> str:
        return printable(f"{self.message}\n{self.remedy} [{self.code}]")

    def as_dict(self) -> dict[str, str]:
        return {"code": self.code, "message": self.message, "remedy": self.remedy}


class Refused(FairopsError):
    """Bad input, configuration or state. The same call will fail again."""

    exit_status = 2


class TryLater(FairopsError):
    """The batch has not arrived, or a server is down."""

    exit_status = 75


def printable(text: str) -> str:
    """Return users' text with nothing in it that a terminal would act on."""
    return _CONTROL.sub("?", text)


def missing_extra(extra: str, purpose: str) -> Refused:
    return Refused(
        "missing_extra",
        f"{purpose} needs the {extra} extra, which is not installed.",
        f'From a checkout of fairops, run: pip install ".[{extra}]"',
    )


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    nearest = get_close_matches(word, list(choices), n=1, cutoff=0.5)
    return f"Did you mean {nearest[0]!r}? " if nearest else ""


def listed(words: Iterable[object], most: int = 8) -> str:
    """The first few of a list that may be long."""
    shown = [str(word) for word in words]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def counted(number: int, thing: str, things: str | None = None) -> str:
    """Return a number with its noun, such as "1 row" or "1,200 rows"."""
    return f"{number:,} {thing if number == 1 else things or f'{thing}s'}"
