"""Commands that make, inspect and promote versions.

What prints their results is imported on use, since its wording needs libraries that `--help` should not wait for.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer import Option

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
    ShowSqlOption,
    VersionNumber,
    make_date_option,
)
from fairops.cli.runner import Invocation, Result
from fairops.criteria import CRITERIA, CriterionName
from fairops.errors import Refused

commands = typer.Typer()
AllowTrivial = Annotated[
    bool, Option("--allow-trivial", help="Even if the rule treats everyone alike, whatever their score.")
]


def _make_share_option(help: str) -> Any:
    return Option(metavar="SHARE", help=help)


# `fit` and `compare` take a flag for each key of [fit]. The values are checked with the other settings.
CriterionOption = Annotated[str | None, Option(help=f"One of {', '.join(CRITERIA)}.")]
Tolerance = Annotated[float | None, _make_share_option("The largest gap allowed.")]
FalsePositiveCost = Annotated[float | None, Option(help="Of accepting an unfavorable outcome.")]
FalseNegativeCost = Annotated[float | None, Option(help="Of declining a favorable outcome.")]
GroupBlind = Annotated[bool | None, Option(help="One rule for everyone.")]
Randomize = Annotated[bool | None, Option(help="Whether a coin may decide some people.")]
MaxSelectionRate = Annotated[float | None, _make_share_option("Accept at most this share of all people.")]
MinSelectionRate = Annotated[float | None, _make_share_option("Accept at least this share of all people.")]
MinImpactRatio = Annotated[float | None, _make_share_option("Lowest over highest selection rate.")]
Reference = Annotated[
    list[str] | None,
    Option(metavar="COLUMN=VALUE", help="Take impact ratios against this group, not the highest rate."),
]
MinTpr = Annotated[float | None, _make_share_option("A floor on every group's TPR.")]
ExploreShare = Annotated[float | None, _make_share_option("Everyone's least probability.")]
Epsilon = Annotated[float | None, Option(help="Fit with differential privacy.")]
ScoreBins = Annotated[str | None, Option(metavar="A,B,...", help="A private fit's bin edges.")]


@commands.command()
def fit(
    first: First = None,
    last: Last = None,
    as_of: AsOf = None,
    criterion: CriterionOption = None,
    tolerance: Tolerance = None,
    false_positive_cost: FalsePositiveCost = None,
    false_negative_cost: FalseNegativeCost = None,
    group_blind: GroupBlind = None,
    randomize: Randomize = None,
    max_selection_rate: MaxSelectionRate = None,
    min_selection_rate: MinSelectionRate = None,
    min_impact_ratio: MinImpactRatio = None,
    reference: Reference = None,
    min_tpr: MinTpr = None,
    explore_share: ExploreShare = None,
    epsilon: Epsilon = None,
    score_bins: ScoreBins = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """Aggregate, fit and store a version. Never promotes."""
    from fairops.cli import show_versions

    Invocation(config, as_json, show_sql).run(
        lambda project: project.fit(
            first=first,
            last=last,
            as_of=as_of,
            criterion=cast(CriterionName | None, criterion),
            tolerance=tolerance,
            false_positive_cost=false_positive_cost,
            false_negative_cost=false_negative_cost,
            group_blind=group_blind,
            randomize=randomize,
            max_selection_rate=max_selection_rate,
            min_selection_rate=min_selection_rate,
            min_impact_ratio=min_impact_ratio,
            reference=reference or None,
            min_tpr=min_tpr,
            explore_share=explore_share,
            epsilon=epsilon,
            score_bins=_parse_numbers(score_bins),
        ),
        _with_cost_unit(show_versions.print_fit, config),
    )


@commands.command()
def compare(
    first: First = None,
    last: Last = None,
    as_of: AsOf = None,
    criterion: CriterionOption = None,
    tolerance: Tolerance = None,
    false_positive_cost: FalsePositiveCost = None,
    false_negative_cost: FalseNegativeCost = None,
    group_blind: GroupBlind = None,
    randomize: Randomize = None,
    max_selection_rate: MaxSelectionRate = None,
    min_selection_rate: MinSelectionRate = None,
    min_impact_ratio: MinImpactRatio = None,
    reference: Reference = None,
    min_tpr: MinTpr = None,
    explore_share: ExploreShare = None,
    epsilon: Epsilon = None,
    score_bins: ScoreBins = None,
    report: Annotated[bool, Option("--report", help="Also write an HTML page.")] = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """The criteria side by side, and loss against tolerance."""
    from fairops.cli import show_versions

    Invocation(config, as_json, show_sql).run(
        lambda project: project.compare(
            first=first,
            last=last,
            as_of=as_of,
            report=report,
            criterion=cast(CriterionName | None, criterion),
            tolerance=tolerance,
            false_positive_cost=false_positive_cost,
            false_negative_cost=false_negative_cost,
            group_blind=group_blind,
            randomize=randomize,
            max_selection_rate=max_selection_rate,
            min_selection_rate=min_selection_rate,
            min_impact_ratio=min_impact_ratio,
            reference=reference or None,
            min_tpr=min_tpr,
            explore_share=explore_share,
            epsilon=epsilon,
            score_bins=_parse_numbers(score_bins),
        ),
        _with_cost_unit(show_versions.print_comparison, config),
    )


@commands.command()
def versions(
    date: DateOption = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """All versions and promotions, and what is in force on a date."""
    from fairops.cli import show_versions

    Invocation(config, as_json, show_sql).run(lambda project: project.versions(date=date), show_versions.print_history)


@commands.command("show")
def show_version(
    version: VersionNumber,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """One version: score bands, probabilities and evidence."""
    from fairops.cli import show_versions

    Invocation(config, as_json, show_sql).run(
        lambda project: project.show(version), _with_cost_unit(show_versions.print_version, config)
    )


@commands.command()
def diff(
    before: VersionNumber,
    after: Annotated[int, typer.Argument(metavar="W", help="The version that would replace it.")],
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """Who gains and who loses from V to W, by group."""
    from fairops.cli import show_versions

    Invocation(config, as_json, show_sql).run(lambda project: project.diff(before, after), show_versions.print_diff)


@commands.command()
def promote(
    version: VersionNumber,
    effective: Annotated[
        str | None, make_date_option("--effective", "Default: the day after the latest batch.")
    ] = None,
    by: By = None,
    reason: ReasonOption = None,
    allow_trivial: AllowTrivial = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """Put a version in force."""
    from fairops.cli import show_versions

    Invocation(config, as_json, show_sql).run(
        lambda project: project.promote(
            version, effective=effective, by=by, reason=reason, allow_trivial=allow_trivial
        ),
        show_versions.print_promotion,
    )


@commands.command()
def rollback(
    by: By = None,
    reason: ReasonOption = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """Step back one promotion."""
    from fairops.cli import show_versions

    Invocation(config, as_json, show_sql).run(
        lambda project: project.rollback(by=by, reason=reason), show_versions.print_promotion
    )


@commands.command()
def reject(
    version: VersionNumber,
    reason: RequiredReason,
    by: By = None,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """Log that a version was turned down."""
    from fairops.cli import show_versions

    Invocation(config, as_json, show_sql).run(
        lambda project: project.reject(version, reason=reason, by=by), show_versions.print_rejection
    )


@commands.command()
def export(
    version: VersionNumber,
    dialect: Annotated[str, Option(metavar="NAME", help="duckdb, postgres or spark.")],
    table: Annotated[str, Option(metavar="T", help="The table of scores in your warehouse.")],
    allow_trivial: AllowTrivial = False,
    config: ConfigFile = DEFAULT_CONFIG,
    as_json: AsJson = False,
    show_sql: ShowSqlOption = False,
) -> None:
    """A version as one SELECT of id, probability and decision. It takes the parameter `salt`."""
    from fairops.cli import show_versions

    Invocation(config, as_json, show_sql).run(
        lambda project: project.export(version, dialect=dialect, table=table, allow_trivial=allow_trivial),
        show_versions.print_export,
    )


def _parse_numbers(text: str | None) -> list[float] | None:
    """Return the numbers of --score-bins, which has commas between them and may be in square brackets."""
    try:
        return None if text is None else [float(number) for number in text.strip("[]").split(",")]
    except ValueError:
        raise Refused("bad_config", f"--score-bins is {text!r}.", "Give numbers with commas between them.") from None


def _with_cost_unit(show: Callable[[Result, str | None], None], config: Path) -> Callable[[Result], None]:
    """Return a function that prints a result with its losses in the project's unit."""
    from fairops.config.load import load

    return lambda result: show(result, load(config.absolute()).report.cost_unit)
