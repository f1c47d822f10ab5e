"""Commands that write reports."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

from fairops.cli import show_audits
from fairops.cli.parameters import DEFAULT_CONFIG, AsJson, AsOf, ConfigFile, First, Last, Shadow, ShowSqlOption
from fairops.cli.runner import Invocation

commands = typer.Typer()


def _columns(flag: str, help: str) -> Any:
    return Option(flag, metavar="COLUMN", help=f"{help} Repeat it.")


@commands.command()
def audit(
    first: First = None,
    last: Last = None,
    as_of: AsOf = None,
    threshold: Annotated[
        list[float] | None, Option(metavar="T", help="Audit a plain cut-off on the score. Repeat it for several.")
    ] = None,
    shadow: Shadow = None,
    decisions: Annotated[
        str | None, Option(metavar="WHICH", help="published or column. Default: published, once there are any.")
    ] = None,
    reference: Annotated[
        list[str] | None, Option(metavar="COLUMN=VALUE", help="Compare with this group, not the highest rate.")
    ] = None,
    exclude_small: Annotated[
        bool, Option("--exclude-small", help="Leave groups under 2% out of the impact ratios.")
    ] = False,
    publish_small_categories: Annotated[
        bool, Option("--publish-small-categories", help="Give their figures in the Local Law 144 files, marked.")
    ] = False,
    by: Annotated[list[str] | None, _columns("--by", "Also compare within each value, such as a requisition.")] = None,
    controls: Annotated[list[str] | None, _columns("--control", "A legitimate factor to adjust for.")] = None,
    amounts: Annotated[
        list[str] | None, _columns("--amount", "A price, a limit or an ordered tier to compare.")
    ] = None,
    stages: Annotated[list[str] | None, _columns("--stage", "The decision of one stage of a funnel, in order.")] = None,
    group_cutoffs: Annotated[
        bool, Option("--group-cutoffs", help="Also show each criterion's cut-offs by group.")
    ] = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """Tables and a report on published decisions, the decision column, or a plain cut-off."""
    Invocation(config, as_json, show_sql).run(
        lambda project: project.audit(
            first=first,
            last=last,
            as_of=as_of,
            threshold=threshold,
            shadow=shadow,
            decisions=decisions,
            reference=reference,
            exclude_small=exclude_small,
            publish_small_categories=publish_small_categories,
            by=by,
            controls=controls,
            amounts=amounts,
            stages=stages,
            group_cutoffs=group_cutoffs,
        ),
        show_audits.print_audit,
    )


@commands.command()
def report(
    version: Annotated[int | None, Argument(metavar="[V]", help="A version to review. Default: monitoring.")] = None,
    shadow: Shadow = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """One HTML page on a version before approval, or on monitoring over time."""
    Invocation(config, as_json, show_sql).run(
        lambda project: project.report(version, shadow=shadow), show_audits.print_report
    )
