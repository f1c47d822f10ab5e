"""Commands that make, inspect and promote versions."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer import Option

from fairops.cli import show_audits
from fairops.cli import show_versions as show
from fairops.cli.parameters import (
    DEFAULT_CONFIG,
    AsJson,
    AsOf,
    By,
    ConfigFile,
    DateOption,
    First,
    Last,
    ReasonOption,
    RequiredReason,
    VersionNumber,
    date_option,
)
from fairops.cli.runner import Result, run

commands = typer.Typer()
AllowTrivial = Annotated[
    bool, Option("--allow-trivial", help="Even if the rule treats everyone alike, whatever their score.")
]


def _share(help: str) -> Any:
    return Option(metavar="SHARE", help=help)


def _solving(job: str, show_result: Callable[[Result], None]) -> Callable[..., None]:
    """`fit` and `compare` take the same flags: one for each key of [fit]. Only `compare` has --report."""

    def command(
        first: First = None,
        last: Last = None,
        as_of: AsOf = None,
        criterion: Annotated[
            str | None,
            Option(help="equalized_odds, equal_opportunity, predictive_equality, demographic_parity or max_profit."),
        ] = None,
        tolerance: Annotated[float | None, _share("The largest gap allowed.")] = None,
        false_positive_cost: Annotated[float | None, Option(help="Of accepting an unfavorable outcome.")] = None,
        false_negative_cost: Annotated[float | None, Option(help="Of declining a favorable outcome.")] = None,
        group_blind: Annotated[bool | None, Option(help="One rule for everyone.")] = None,
        max_selection_rate: Annotated[float | None, _share("Accept at most this share of all people.")] = None,
        min_selection_rate: Annotated[float | None, _share("Accept at least this share of all people.")] = None,
        min_impact_ratio: Annotated[float | None, _share("Lowest over highest selection rate.")] = None,
        min_tpr: Annotated[float | None, _share("A floor on every group's TPR.")] = None,
        explore_share: Annotated[float | None, _share("Everyone's least probability.")] = None,
        epsilon: Annotated[float | None, Option(help="Fit with differential privacy.")] = None,
        score_bins: Annotated[str | None, Option(metavar="A,B,...", help="A private fit's bin edges.")] = None,
        report: Annotated[bool, Option("--report", help="Also write an HTML page.")] = False,
        config: ConfigFile = DEFAULT_CONFIG,
        as_json: AsJson = False,
    ) -> None:
        flags = {
            key: value for key, value in locals().items() if key not in ("config", "as_json", "job", "show_result")
        }
        flags["score_bins"] = score_bins and score_bins.strip("[]").split(",")
        if not report:
            del flags["report"]
        run(config, as_json, lambda project: getattr(project, job)(**flags), show_result)

    if job != "compare":
        signature = inspect.signature(command)
        kept = [parameter for name, parameter in signature.parameters.items() if name != "report"]
        vars(command)["__signature__"] = signature.replace(parameters=kept)
    return command


commands.command("fit", help="Aggregate, fit and store a version. Never promotes.")(_solving("fit", show.fitted))
commands.command("compare", help="The criteria side by side, and loss against tolerance.")(
    _solving("compare", show_audits.comparison)
)


@commands.command()
def versions(date: DateOption = None, config: ConfigFile = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """All versions and promotions, and what is in force on a date."""
    run(config, as_json, lambda project: project.versions(date=date), show.history)


@commands.command("show")
def show_version(version: VersionNumber, config: ConfigFile = DEFAULT_CONFIG, as_json: AsJson = False) -> None:
    """One version: score bands, probabilities and evidence."""
    run(config, as_json, lambda project: project.show(version), show.version)


@commands.command()
def diff(
    before: VersionNumber,
    after: Annotated[int, typer.Argument(metavar="W", help="The version that would replace it.")],
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Who gains and who loses from V to W, by group."""
    run(config, as_json, lambda project: project.diff(before, after), show.difference)


@commands.command()
def promote(
    version: VersionNumber,
    effective: Annotated[str | None, date_option("--effective", "Default: the day after the latest batch.")] = None,
    by: By = None,
    reason: ReasonOption = None,
    allow_trivial: AllowTrivial = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Put a version in force."""
    run(
        config,
        as_json,
        lambda project: project.promote(
            version, effective=effective, by=by, reason=reason, allow_trivial=allow_trivial
        ),
        show.promotion,
    )


@commands.command()
def rollback(
    by: By = None, reason: ReasonOption = None, config: ConfigFile = DEFAULT_CONFIG, as_json: AsJson = False
) -> None:
    """Step back one promotion."""
    run(config, as_json, lambda project: project.rollback(by=by, reason=reason), show.promotion)


@commands.command()
def reject(
    version: VersionNumber,
    reason: RequiredReason,
    by: By = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Log that a version was turned down."""
    run(config, as_json, lambda project: project.reject(version, reason=reason, by=by), show.rejection)


@commands.command()
def export(
    version: VersionNumber,
    dialect: Annotated[str, Option(metavar="NAME", help="duckdb, postgres or spark.")],
    table: Annotated[str, Option(metavar="T", help="The table of scores in your warehouse.")],
    allow_trivial: AllowTrivial = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """A version as one SELECT of id, probability and decision. It takes the parameter `salt`."""
    run(
        config,
        as_json,
        lambda project: project.export(version, dialect=dialect, table=table, allow_trivial=allow_trivial),
        show.statement,
    )
