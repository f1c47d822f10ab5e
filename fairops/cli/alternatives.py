"""The command that searches for a less discriminatory alternative, and the printing of its result."""

from typing import Annotated

import typer
from typer import Option

from fairops.cli.parameters import DEFAULT_CONFIG, AsJson, AsOf, By, ConfigFile, First, Last, ShowSqlOption
from fairops.cli.runner import Invocation
from fairops.cli.text import format_name, format_number, format_share, print_table, say, say_notes
from fairops.results.alternatives import MAX_LOSS_INCREASE, AlternativesResult, RuleSummary
from fairops.wording import format_points, format_ratio

commands = typer.Typer()


@commands.command()
def alternatives(
    score: Annotated[list[str], Option(metavar="COLUMN", help="A candidate score. Give it once for each.")],
    threshold: Annotated[
        float | None, Option(metavar="T", help="The cut-off in use on scores.score. Default: the decision column.")
    ] = None,
    reference: Annotated[
        list[str] | None, Option(metavar="COLUMN=VALUE", help="Compare with this group, not the highest rate.")
    ] = None,
    max_loss_increase: Annotated[
        float, Option(metavar="SHARE", help="How much more loss a recommendation may bring, as a share of today's.")
    ] = MAX_LOSS_INCREASE,
    first: First = None,
    last: Last = None,
    as_of: AsOf = None,
    by: By = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """Search candidate scores for a less discriminatory rule than the one in use."""
    Invocation(config, as_json, show_sql).run(
        lambda project: project.alternatives(
            score,
            threshold=threshold,
            reference=reference,
            max_loss_increase=max_loss_increase,
            first=first,
            last=last,
            as_of=as_of,
            by=by,
        ),
        _print_search,
    )


def _print_search(result: AlternativesResult) -> None:
    """Print each candidate at the selection rate in use, the findings, and where the files are."""
    rows = [_format_row("(in use)", result["baseline"])]
    rows += [_format_row(candidate["score"] or "", candidate) for candidate in result["candidates"]]
    print_table(["score", "cut-off", "selection rate", "loss", "lowest impact ratio", "of", "TPR gap"], rows)
    say(*(finding["text"] for finding in result["findings"]))
    say_notes(result["notes"])
    say(f"In full, and not to be handed on: {result['restricted_folder']}")
    say(f"Folder: {result['folder']}")
    say(f"Report: {result['report']}")


def _format_row(name: str, rule: RuleSummary) -> list[str]:
    return [
        name,
        format_number(rule["threshold"], ".15g"),
        format_share(rule["selection_rate"]),
        format_number(rule["loss"], "#.4g"),
        format_ratio(rule["lowest_impact_ratio"], missing="-"),
        format_name(rule["lowest_group"]) if rule["lowest_group"] else "-",
        format_points(rule["tpr_gap"], missing="-"),
    ]
