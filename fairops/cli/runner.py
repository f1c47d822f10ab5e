"""Running one command: progress, its result or its error, and the exit status."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import typer

from fairops.errors import FairopsError, Refused
from fairops.results.nights import VerifyResult
from fairops.results.setup import CheckResult, InitResult
from fairops.wording import make_printable

if TYPE_CHECKING:
    from fairops.api.project import Project

Result = TypeVar("Result", bound=Mapping[str, object])
Checked = TypeVar("Checked", InitResult, CheckResult, VerifyResult)


@dataclass(frozen=True)
class Invocation:
    """One run of a command, with the options that every command takes."""

    config: Path
    as_json: bool
    show_sql: bool

    def run(self, job: Callable[["Project"], Result], show: Callable[[Result], None], spinner: bool = True) -> Result:
        """Run a job on the project, print its result, and return it. After an error, print that and exit."""
        result = self._call_job(job, spinner)
        if self.as_json:
            print_json(result)
        else:
            show(result)
        return result

    def run_checks(self, job: Callable[["Project"], Checked], show: Callable[[Checked], None]) -> None:
        """Run a job whose result lists problems. If it finds any, print them too, and exit as for a refusal."""
        result = self._call_job(job, spinner=True)
        problems = [Refused(each["code"], each["message"], each["remedy"]) for each in result["problems"]]
        if self.as_json:
            print_json({**result, "error": problems[0].as_dict()} if problems else result)
        else:
            show(result)
        for problem in problems:
            print(f"\n{problem}", file=sys.stderr)
        if problems:
            raise typer.Exit(Refused.exit_status)

    def _call_job(self, job: Callable[["Project"], Result], spinner: bool) -> Result:
        """Return a job's result. If it raises one of our errors, print that and exit with the error's status."""
        from fairops.api.project import Project

        try:
            with _show_progress(spinner and not self.show_sql) as progress:
                return job(Project(self.config, progress, _print_statement if self.show_sql else None))
        except FairopsError as error:
            report_error(error, self.as_json)
            raise typer.Exit(error.exit_status) from None


def make_confirmer(yes: bool) -> Callable[[str], None]:
    """Return a function that says what is about to be destroyed, and in a terminal asks whether to go on."""

    def confirm(plan: str) -> None:
        print(plan, file=sys.stderr)
        if not yes and sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
            print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise Refused("not_confirmed", "Nothing was changed.", "Answer y, or pass --yes.")

    return confirm


def print_json(result: Mapping[str, object]) -> None:
    """Print a result as one line of strict JSON."""
    print(json.dumps(result, allow_nan=False))


def report_error(error: FairopsError, as_json: bool) -> None:
    """Print an error to standard error, and with `as_json`, also as JSON to standard output."""
    print(error, file=sys.stderr)
    if as_json:
        print_json({"error": error.as_dict()})


def _print_statement(statement: str) -> None:
    print(make_printable(statement), end="\n\n", file=sys.stderr)


@contextmanager
def _show_progress(wanted: bool) -> Iterator[Callable[[str], None] | None]:
    """Show a spinner, and yield a function that sets its text. Yield None if it is unwanted or there is no terminal."""
    if not (wanted and sys.stderr.isatty()):
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        task = display.add_task("Starting")
        yield lambda step: display.update(task, description=step)
