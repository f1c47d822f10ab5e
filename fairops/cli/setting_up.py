"""Commands that start a project."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer
from typer import Argument, Option

from fairops.cli.parameters import DEFAULT_CONFIG, AsJson, By, ConfigFile, ShowSqlOption
from fairops.cli.runner import Invocation
from fairops.cli.text import say, say_notes
from fairops.results.setup import CheckResult, InitResult, RenameResult
from fairops.source_formats import SourceFormat

if TYPE_CHECKING:
    from fairops.api.project import Project

commands = typer.Typer()


def _make_column_option(help: str) -> Any:
    return Option(metavar="COLUMN", help=help)


def _make_values_option(help: str) -> Any:
    return Option(metavar="VALUE", help=f"{help} Repeat it.")


@commands.command()
def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="New or empty.")] = Path("fairops-demo"),
    airflow: Annotated[bool, Option(help="Run the fit and the last night as DAGs, if Airflow is installed.")] = True,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """Build a simulated lender's project and run all of it."""
    from fairops.demo.story import run_demo

    Invocation(config, as_json, show_sql).run(
        lambda project: run_demo(folder, airflow, None if as_json else say, project.show_sql),
        lambda _: None,
        spinner=False,
    )


@commands.command()
def init(
    source: Annotated[str, Argument(help="Files, a Delta or Iceberg table, or a database; here or at a URL.")],
    score: Annotated[str | None, _make_column_option("The score.")] = None,
    prediction: Annotated[str | None, _make_column_option("A yes/no prediction, in place of a score.")] = None,
    decision: Annotated[str | None, _make_column_option("Decisions made elsewhere, to audit or monitor.")] = None,
    groups: Annotated[
        list[str] | None, Option("--group", metavar="COLUMN", help="A protected column. Repeat it.")
    ] = None,
    label: Annotated[str | None, _make_column_option("The outcome.")] = None,
    id: Annotated[str | None, _make_column_option("Unique in a batch.")] = None,
    date: Annotated[str | None, _make_column_option("The business date.")] = None,
    higher_is_better: Annotated[bool, Option("--higher-is-better", help="A high score is good.")] = False,
    lower_is_better: Annotated[bool, Option("--lower-is-better", help="The score is a risk.")] = False,
    accepted: Annotated[list[str] | None, _make_values_option("A decision that accepts.")] = None,
    declined: Annotated[list[str] | None, _make_values_option("A decision that declines.")] = None,
    undecided: Annotated[
        list[str] | None, _make_values_option("A decision that does neither, such as Withdrew.")
    ] = None,
    favorable: Annotated[list[str] | None, _make_values_option("The label of a good outcome.")] = None,
    unfavorable: Annotated[list[str] | None, _make_values_option("The label of a bad outcome.")] = None,
    pending: Annotated[list[str] | None, _make_values_option("A label that means not known yet.")] = None,
    observed_for: Annotated[str | None, Option(help="Who gets an outcome: everyone or accepted.")] = None,
    table: Annotated[str | None, Option(help="In a database or a catalog.")] = None,
    query: Annotated[str | None, Option(help="In a database.")] = None,
    where: Annotated[str | None, Option(metavar="SQL", help="Only rows that meet this condition.")] = None,
    format: Annotated[str | None, Option(help=f"One of {', '.join(get_args(SourceFormat))}.")] = None,
    sheet: Annotated[str | None, Option(help="Of a workbook.")] = None,
    columns: Annotated[str | None, Option(metavar="A,B,...", help="Names, where there is no header row.")] = None,
    driver: Annotated[str | None, Option(help="An ADBC driver, such as snowflake or sqlite.")] = None,
    catalog: Annotated[str | None, Option(help="The name of an Iceberg catalog.")] = None,
    options: Annotated[
        list[str] | None, Option("--option", metavar="KEY=VALUE", help="For the driver or catalog. Repeat it.")
    ] = None,
    encoding: Annotated[str | None, Option(help="Of CSV that is not UTF-8.")] = None,
    backslashes: Annotated[str | None, Option(help="What they are in CSV: text or escapes.")] = None,
    date_format: Annotated[str | None, Option(help="Such as %d/%m/%Y.")] = None,
    decimal: Annotated[str | None, Option(help="The mark before a fraction: . or ,")] = None,
    missing_values: Annotated[
        list[str] | None, Option("--missing-value", metavar="VALUE", help="Stands for no number or date. Repeat it.")
    ] = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """Write a fairops.toml for an existing table."""

    def write(project: "Project") -> InitResult:
        return project.init(
            source,
            score=score,
            prediction=prediction,
            decision=decision,
            groups=groups,
            label=label,
            id=id,
            date=date,
            higher_is_better=higher_is_better or None,
            lower_is_better=lower_is_better,
            accepted=accepted,
            declined=declined,
            undecided=undecided,
            favorable=favorable,
            unfavorable=unfavorable,
            pending=pending,
            observed_for=observed_for,
            table=table,
            query=query,
            where=where,
            format=format,
            sheet=sheet,
            columns=[name.strip() for name in columns.split(",")] if columns else None,
            driver=driver,
            catalog=catalog,
            options=_parse_options(options or []),
            encoding=encoding,
            backslashes=backslashes,
            date_format=date_format,
            decimal=decimal,
            missing_values=missing_values,
        )

    Invocation(config, as_json, show_sql).run_checks(write, _print_init)


@commands.command()
def check(
    notify: Annotated[bool, Option("--notify", help="Also send a test alert.")] = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """List every problem of the configuration and data at once."""
    Invocation(config, as_json, show_sql).run_checks(lambda project: project.check(notify=notify), _print_check)


@commands.command()
def rename(
    former: Annotated[str, Option("--from", metavar="NAME", help="The project's name until now.")],
    by: By = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """Give the store to this project, after a change of its name."""
    Invocation(config, as_json, show_sql).run(lambda project: project.rename(former, by=by), _print_rename)


def _parse_options(options: list[str]) -> dict[str, str]:
    """Return the values of --option, each of which is KEY=VALUE, by their keys."""
    parsed = {}
    for option in options:
        key, _, value = option.partition("=")
        parsed[key] = value
    return parsed


def _print_rename(result: RenameResult) -> None:
    say(f"The store belongs to {result['name']!r}, with the versions that it fitted as {result['former']!r}.")


def _print_init(result: InitResult) -> None:
    """Print what the new configuration assumes, and what to do next."""
    say(f"Wrote {result['config']}. It says the following; if any of it is wrong, so is every result.")
    say(*(f"  {sentence}" for sentence in result["assumptions"]))
    say_notes(result["notes"])
    say(f"{'Correct what follows' if result['problems'] else 'Read the file'}, then run `fairops check`.")


def _print_check(result: CheckResult) -> None:
    say(f"Problems found: {len(result['problems'])}." if result["problems"] else "No problems found.")
