"""The `fairops` command."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from functools import cache
from typing import Annotated, NoReturn, cast

import typer
from typer.core import TyperGroup

from fairops import __version__
from fairops.cli import alternatives, auditing, fitting, operating, setting_up
from fairops.cli.runner import report_error
from fairops.errors import Refused

# Rich tracebacks would print local variables, which can hold rows and the salt.
app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for group in (setting_up, fitting, operating, auditing, alternatives):
    app.add_typer(group.commands)


@app.callback(invoke_without_command=True)
def fairops(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the release.")] = False,
) -> None:
    """Equality of opportunity in production: fit fair thresholds, apply them nightly, watch for drift."""
    if context.invoked_subcommand is None:
        print(__version__ if version else context.get_help())


def run_command_line(arguments: Sequence[str]) -> int:
    """Run the command that the arguments name, and return its exit status."""
    try:
        _refuse_repeated_options(arguments)
        return int(_build_parser().main(list(arguments), prog_name="fairops", standalone_mode=False) or 0)
    except typer.TyperException as error:
        refusal = Refused("bad_arguments", error.format_message(), "See `fairops --help` or `fairops COMMAND --help`.")
        report_error(refusal, as_json="--json" in arguments)
        return refusal.exit_status


@cache
def _build_parser() -> TyperGroup:
    """Return the parser of all commands, which is slow enough to build that a process should do it once."""
    return cast(TyperGroup, typer.main.get_command(app))


def _refuse_repeated_options(arguments: Sequence[str]) -> None:
    """Refuse an option that takes one value and is given twice, as the parser would silently keep only the last."""
    names = [word.partition("=")[0] for word in arguments if word.startswith("--")]
    repeated = {name for name in names if names.count(name) > 1}
    if not repeated:
        return
    command = _build_parser().commands.get(arguments[0])
    if not command:
        return
    for option in command.params:
        may_repeat = option.multiple or getattr(option, "is_flag", False)
        if not may_repeat and repeated.intersection(option.opts):
            raise typer.BadParameter(f"{option.opts[0]} is given more than once, and takes one value.")


def main() -> NoReturn:
    """Set up the process, run the command in `sys.argv`, and exit with its status."""
    # A command makes few cycles, and the collector would otherwise walk every library again as it is imported.
    gc.set_threshold(200_000)
    # Our arrays are too small for threads, and idle BLAS threads spin on the cores that the engines need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # cron's locale cannot spell every group's name
    # Leaving by an exception lets a job remove its temporary copies of people's rows.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    status = run_command_line(sys.argv[1:])
    gc.freeze()  # so that the collector does not walk everything once more on the way out
    sys.exit(status)
