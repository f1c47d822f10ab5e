"""Errors that a user can act on. Each names a cause and a remedy, and never a row's group."""

from fairops.results.common import Problem
from fairops.wording import make_printable


class FairopsError(Exception):
    """An error with a stable `code`, a `message` that names the cause, and a `remedy`."""

    exit_status = 1

    def __init__(self, code: str, message: str, remedy: str) -> None:
        super().__init__(code, message, remedy)
        self.code = code
        self.message = message
        self.remedy = remedy

    def __str__(self) -> str:
        return make_printable(f"{self.message}\n{self.remedy} [{self.code}]")

    def as_dict(self) -> Problem:
        """Return the error as JSON results show it."""
        return {"code": self.code, "message": self.message, "remedy": self.remedy}


class Refused(FairopsError):
    """Bad input, configuration or state. The same call will fail again."""

    exit_status = 2


class TryLater(FairopsError):
    """The batch has not arrived, or a server is down."""

    exit_status = 75


def build_missing_extra_error(extra: str, purpose: str) -> Refused:
    """Return the error for an optional dependency that is not installed. `purpose` starts its sentence."""
    return Refused(
        "missing_extra",
        f"{purpose} needs the {extra} extra, which is not installed.",
        f'From a checkout of fairops, run: pip install ".[{extra}]"',
    )
