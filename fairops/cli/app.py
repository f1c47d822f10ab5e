"""The `fairops` command."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from fairops import __version__
from fairops.cli import auditing, fitting, nightly, setting_up
from fairops.cli.runner import report_error
from fairops.errors import Refused

# Rich tracebacks would print local variables, which can hold rows and the salt.
app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for group in (setting_up, fitting, nightly, auditing):
    app.add_typer(group.commands)


@app.callback(invoke_without_command=True)
def fairops(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the release.")] = False,
) -> None:
    """Equality of opportunity in production: fit fair thresholds, apply them nightly, watch for drift."""
    if context.invoked_subcommand is None:
        print(__version__ if version else context.get_help())


def exit_status(arguments: Sequence[str]) -> int:
    try:
        _refuse_repeated_options(arguments)
        return int(app(list(arguments), prog_name="fairops", standalone_mode=False) or 0)
    except typer.TyperException as error:
        refusal = Refused("bad_arguments", error.format_message(), "See `fairops --help` or `fairops COMMAND --help`.")
        report_error(refusal, as_json="--json" in arguments)
        return refusal.exit_status


def _refuse_repeated_options(arguments: Sequence[str]) -> None:
    """The parser would keep the last value, and drop the others without a word."""
    names = [word.partition("=")[0] for word in arguments if word.startswith("--")]
    if not (repeated := {name for name in names if names.count(name) > 1}):
        return
    command = getattr(typer.main.get_command(app), "commands", {}).get(arguments[0])
    for option in command.params if command else []:
        if not (option.multiple or getattr(option, "is_flag", False)) and repeated.intersection(option.opts):
            raise typer.BadParameter(f"{option.opts[0]} is given more than once, and takes one value.")


def main() -> NoReturn:
    # A command makes few cycles, and the collector would otherwise walk every library again as it is imported.
    gc.set_threshold(200_000)
    # Our arrays are too small for threads, and idle BLAS threads spin on the cores that the engines need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # cron's locale cannot spell every group's name
    # Leaving by an exception lets a job remove its temporary copies of people's rows.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    status = exit_status(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
