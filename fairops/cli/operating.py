"""Commands for nights: deciding, explaining, watching and keeping them."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer
from typer import Argument, Option

from fairops.cli import show_nights
from fairops.cli.parameters import (
    DEFAULT_CONFIG,
    AsJson,
    AsOf,
    By,
    ConfigFile,
    DateOption,
    DryRun,
    First,
    Last,
    ReasonOption,
    RequiredReason,
    Shadow,
    ShowSqlOption,
    Yes,
    make_date_option,
)
from fairops.cli.runner import Invocation, make_confirmer
from fairops.results.delivery import EndsWithDelivery

if TYPE_CHECKING:
    from fairops.api.project import Project

commands = typer.Typer()
ALERT_OPEN = 3  # the exit status of `monitor`

Delivering = TypeVar("Delivering", bound=EndsWithDelivery)


def _run_with_tables(
    invocation: Invocation,
    job: Callable[["Project"], Delivering],
    show: Callable[[Delivering], None],
    spinner: bool = True,
) -> Delivering:
    """Run a job that ends with a delivery, and say how that went. A failed delivery does not change the exit status."""
    result = invocation.run(job, show, spinner)
    ending: EndsWithDelivery = result
    tables = ending.get("tables", [])
    if not invocation.as_json:
        show_nights.print_deliveries({"tables": [table for table in tables if table["dates"]]})
    show_nights.warn_of_failed_deliveries(tables)
    return result


@commands.command()
def apply(
    date: DateOption = None,
    first: First = None,
    last: Last = None,
    revise: Annotated[bool, Option("--revise", help="Change issued decisions. Needs --reason.")] = False,
    version: Annotated[int | None, Option(metavar="V", help="With --revise: decide with this version.")] = None,
    reason: ReasonOption = None,
    by: By = None,
    shadow: Shadow = None,
    confirm_date: Annotated[bool, Option("--confirm-date", help="The unlikely date of undated rows is right.")] = False,
    keep_missing: Annotated[
        bool, Option("--keep-missing", help="Add late rows, and keep published ones that the source no longer has.")
    ] = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """Decide batches with the version in force on their date."""
    _run_with_tables(
        Invocation(config, as_json, show_sql),
        lambda project: project.apply(
            date,
            first=first,
            last=last,
            revise=revise,
            version=version,
            reason=reason,
            by=by,
            shadow=shadow,
            confirm_date=confirm_date,
            keep_missing=keep_missing,
        ),
        show_nights.print_batches,
    )


@commands.command()
def explain(
    id: Annotated[str, Argument(help="As the feed writes it.")],
    date: DateOption = None,
    notice: Annotated[bool, Option("--notice", help="Print only what the person may be told.")] = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """Why this person got this decision. Default: their latest."""
    Invocation(config, as_json, show_sql).run(
        lambda project: project.explain(id, date=date),
        show_nights.print_notice if notice else show_nights.print_explanation,
    )


@commands.command()
def override(
    id: Annotated[str | None, Argument(help="As the feed writes it.")] = None,
    date: Annotated[str | None, make_date_option("--date", "The date of the rule's decision.")] = None,
    accept: Annotated[bool, Option("--accept", help="Accept, whatever the rule says.")] = False,
    decline: Annotated[bool, Option("--decline", help="Decline, whatever the rule says.")] = False,
    undo: Annotated[bool, Option("--undo", help="Let the rule decide again.")] = False,
    reason: Annotated[str | None, Option(metavar="TEXT", help="Why. It is kept under restricted/.")] = None,
    notice: Annotated[str | None, Option(metavar="TEXT", help="The reason to give the person who is declined.")] = None,
    by: By = None,
    file: Annotated[str | None, Option("--file", metavar="F", help="Many: columns id, date, decision, reason.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The file's sheet, if it has several.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="The file's, if it is not UTF-8.")] = None,
    date_format: Annotated[str | None, Option(metavar="FORMAT", help="The file's, such as %d/%m/%Y.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would change.")] = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """Record a person's decision in place of the rule's. The feed follows it."""
    _run_with_tables(
        Invocation(config, as_json, show_sql),
        lambda project: project.override(
            id,
            date=date,
            accept=accept,
            decline=decline,
            undo=undo,
            reason=reason,
            notice=notice,
            by=by,
            file=file,
            sheet=sheet,
            encoding=encoding,
            date_format=date_format,
            dry_run=dry_run,
        ),
        show_nights.print_overrides,
    )


@commands.command()
def monitor(
    date: DateOption = None,
    first: First = None,
    last: Last = None,
    shadow: Shadow = None,
    quiet: Annotated[bool, Option("--quiet", help="Announce no new incident, as in a backfill.")] = False,
    replay: Annotated[bool, Option("--replay", help="Recompute the verdicts from stored counts.")] = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """Check batches for drift. Exits with 3 if an alert is open."""
    result = _run_with_tables(
        Invocation(config, as_json, show_sql),
        lambda project: project.monitor(date, first=first, last=last, shadow=shadow, quiet=quiet, replay=replay),
        show_nights.print_monitoring,
    )
    if result["delivery"]:
        for failure in result["delivery"]["failures"]:
            print(f"An alert was not delivered, and waits for the next run. {failure}", file=sys.stderr)
    if result["alert"]:
        raise typer.Exit(ALERT_OPEN)


@commands.command()
def status(
    as_of: AsOf = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """The version in force, the last night, missing nights and open incidents."""
    Invocation(config, as_json, show_sql).run(lambda project: project.status(as_of=as_of), show_nights.print_status)


@commands.command()
def deliver(
    date: Annotated[list[str] | None, make_date_option("--date", "Write this date again. May be repeated.")] = None,
    rebuild: Annotated[bool, Option("--rebuild", help="Write every date again, in one transaction.")] = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """Bring the tables of [deliver] up to the log."""
    Invocation(config, as_json, show_sql).run(
        lambda project: project.deliver(dates=date, rebuild=rebuild), show_nights.print_deliveries
    )


@commands.command()
def metrics(
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """Print the current state in Prometheus' text format."""
    Invocation(config, as_json, show_sql).run(lambda project: project.metrics(), show_nights.print_metrics)


@commands.command()
def verify(
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """Recompute stored decisions, and check files against their digests."""
    Invocation(config, as_json, show_sql).run_checks(lambda project: project.verify(), show_nights.print_verification)


@commands.command()
def withdraw(
    date: Annotated[str, make_date_option("--date", "The night to take back.")],
    reason: RequiredReason,
    by: By = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """Take a published night out of the feed. Its record stays."""
    _run_with_tables(
        Invocation(config, as_json, show_sql),
        lambda project: project.withdraw(date, reason=reason, by=by, dry_run=dry_run, confirm=make_confirmer(yes)),
        show_nights.print_withdrawal,
        spinner=False,
    )


@commands.command()
def purge(
    before: Annotated[str, make_date_option("--before", "Erase the rows of earlier dates.")],
    by: By = None,
    reason: ReasonOption = None,
    allow_immature: Annotated[bool, Option("--allow-immature", help="Even where outcomes are not final.")] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """Erase for good all that describes the people of old dates. Digests and sizes stay."""
    _run_with_tables(
        Invocation(config, as_json, show_sql),
        lambda project: project.purge(
            before, by=by, reason=reason, allow_immature=allow_immature, dry_run=dry_run, confirm=make_confirmer(yes)
        ),
        show_nights.print_purge,
        spinner=False,
    )


@commands.command()
def erase(
    person: Annotated[str, Argument(help="As `explain` shows them: their id, unless scores.person is set.")],
    reason: RequiredReason,
    by: By = None,
    allow_unknown: Annotated[bool, Option("--allow-unknown", help="Even if no record or source has them.")] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """Erase one person's rows for good, and keep a rerun from bringing them back."""
    _run_with_tables(
        Invocation(config, as_json, show_sql),
        lambda project: project.erase(
            person, reason=reason, by=by, allow_unknown=allow_unknown, dry_run=dry_run, confirm=make_confirmer(yes)
        ),
        show_nights.print_erasure,
        spinner=False,
    )
