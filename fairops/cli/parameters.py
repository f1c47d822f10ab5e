"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

DEFAULT_CONFIG = Path("fairops.toml")


def make_date_option(flag: str, help: str) -> Any:
    """Return a Typer option that takes a date as YYYY-MM-DD."""
    return Option(flag, metavar="YYYY-MM-DD", help=help)


ConfigFile = Annotated[Path, Option("--config", metavar="FILE", help="The project's configuration.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
ShowSqlOption = Annotated[bool, Option("--show-sql", help="Print each SQL statement to standard error before it runs.")]
VersionNumber = Annotated[int, Argument(metavar="V", help="A version's number.")]
DateOption = Annotated[str | None, make_date_option("--date", "The business date.")]
First = Annotated[str | None, make_date_option("--from", "The first date, included.")]
Last = Annotated[str | None, make_date_option("--to", "The last date, included.")]
AsOf = Annotated[str | None, make_date_option("--as-of", "See only what was known on this date.")]
By = Annotated[str | None, Option("--by", metavar="WHO", help="Who does this. Default: your user name.")]
ReasonOption = Annotated[str | None, Option("--reason", metavar="TEXT", help="Why, for the log.")]
Shadow = Annotated[int | None, Option("--shadow", metavar="V", help="What version V would do. No feed.")]
RequiredReason = Annotated[str, Option("--reason", metavar="TEXT", help="Why, for the log.")]
DryRun = Annotated[bool, Option("--dry-run", help="Only say what would be destroyed.")]
Yes = Annotated[bool, Option("--yes", help="In a terminal, do not ask first.")]
