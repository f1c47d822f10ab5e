"""Running one command: progress, its result or its error, and the exit status."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from fairops.errors import FairopsError, Refused

if TYPE_CHECKING:
    from fairops.api.project import Project

Result = dict[str, Any]


def run(
    config: Path,
    as_json: bool,
    job: Callable[["Project"], Result],
    show: Callable[[Result], None],
    status: Callable[[Result], int] = lambda result: 0,
    spinner: bool = True,
) -> NoReturn:
    """A result that lists `problems` is shown, and then counts as a refusal."""
    from fairops.api.project import Project

    try:
        with _progress(spinner) as progress:
            result = job(Project(config, progress))
    except FairopsError as error:
        report_error(error, as_json)
        raise typer.Exit(error.exit_status) from None
    problems = [Refused(each["code"], each["message"], each["remedy"]) for each in result.get("problems", [])]
    if as_json:
        print_json(result | ({"error": problems[0].as_dict()} if problems else {}))
    else:
        show(result)
    for problem in problems:
        print(f"\n{problem}", file=sys.stderr)
    raise typer.Exit(Refused.exit_status if problems else status(result))


def asking(yes: bool) -> Callable[[str], None]:
    """Return a function that says what is about to be destroyed, and in a terminal asks whether to go on."""

    def confirm(plan: str) -> None:
        print(plan, file=sys.stderr)
        if not yes and sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
            print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise Refused("not_confirmed", "Nothing was changed.", "Answer y, or pass --yes.")

    return confirm


def print_json(result: Result) -> None:
    print(json.dumps(result, allow_nan=False))


def report_error(error: FairopsError, as_json: bool) -> None:
    print(error, file=sys.stderr)
    if as_json:
        print_json({"error": error.as_dict()})


@contextmanager
def _progress(wanted: bool) -> Iterator[Callable[[str], None] | None]:
    if not (wanted and sys.stderr.isatty()):
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        task = display.add_task("Starting")
        yield lambda step: display.update(task, description=step)
