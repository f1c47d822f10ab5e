"""Printing the results of the commands that fit, compare and promote versions, as text."""

import sys

from fairops.cli.text import (
    describe_probability,
    format_band,
    format_name,
    format_number,
    format_share,
    print_table,
    say,
    say_notes,
)
from fairops.criteria import CRITERIA, RATES, Rate
from fairops.report.coin_cost import explain_coin_marks, format_other_loss, format_rule_loss
from fairops.report.terms import Terms, format_loss, list_constraints, name_compared_rule, name_rule
from fairops.report.version_findings import warn_of_impact
from fairops.results.common import ByRate
from fairops.results.versions import (
    ComparedRule,
    CompareResult,
    DataInfo,
    DiffResult,
    ExportResult,
    FitResult,
    FrontierPoint,
    GroupChange,
    PromoteResult,
    RefusedRule,
    RejectResult,
    RollbackResult,
    SettingsInfo,
    ShowResult,
    VersionGroup,
    VersionsResult,
)
from fairops.wording import (
    RATE_NAMES,
    format_headcount,
    format_points,
    format_ratio,
    format_setting_points,
    make_printable,
)

_RATE_HEADERS = {rate: RATE_NAMES[rate] for rate in RATES}


def print_fit(result: FitResult, cost_unit: str | None = None) -> None:
    """Print the version that `fit` made, and how to promote it."""
    if not result["new"]:
        say("The same counts and settings were fitted before.")
    print_version(result, cost_unit)
    say(f"Nothing is promoted. To put it in force: fairops promote {result['version']}")


def print_version(result: ShowResult, cost_unit: str | None = None) -> None:
    """Print a version's settings, its rule for each group, and its rates and gaps."""
    data = result["data"]
    span = f", {data['first_date']} to {data['last_date']}" if data["first_date"] else ""
    people = sum(group["people"] for group in result["groups"])
    say(
        f"Version {result['version']}: {_describe_settings(result['settings'])}",
        f"Fitted on {format_headcount(people)} from {data['source']}{span}.",
    )
    band_rows = []
    for group in result["groups"]:
        for index, score_band in enumerate(group["bands"]):
            label = format_name(group["group"]) if index == 0 else ""
            scores = format_band(score_band, result["meaning"]["higher_is_better"])
            band_rows.append([label, scores, describe_probability(score_band["probability"])])
    print_table(["group", "score", "decision"], band_rows)
    say(f"Rates, their {result['confidence']:.0%} intervals, and the change in points from the best single cut-off:")
    print_table(
        ["group", "people", "with outcome", *_RATE_HEADERS.values()],
        (
            [
                format_name(group["group"]),
                f"{group['people']:,.0f}",
                format_share(group["label_coverage"]),
                *(_format_rate(group, rate) for rate in RATES),
            ]
            for group in result["groups"]
        ),
    )
    held_out = result["held_out"]
    held_out_gaps = held_out["gaps"] if held_out else dict.fromkeys(RATES)
    held_out_loss = format_loss(held_out["expected_loss"]) if held_out else "-"
    print_table(
        [
            "",
            *(f"{label} gap" for label in _RATE_HEADERS.values()),
            f"loss per person ({_name_unit(result['settings'], cost_unit)})",
        ],
        [
            ["on this data", *_format_gaps(result["gaps"]), format_loss(result["expected_loss"])],
            ["fitted on half, tried on the rest", *_format_gaps(held_out_gaps), held_out_loss],
            [f"new people, at most ({result['confidence']:.0%} sure)", *_format_gaps(result["gap_bounds"]), ""],
        ],
    )
    say(
        f"A coin decides for {format_share(result['randomized_share'])} of people. "
        f"The best single cut-off would lose {format_loss(result['single_threshold_loss'])} per person."
    )
    say(*(f"Warning: {warning}" for warning in warn_of_impact(result)))
    say_notes(result["notes"])


def print_comparison(result: CompareResult, cost_unit: str | None = None) -> None:
    """Print the criteria side by side, and then one criterion at each tolerance."""
    settings = result["settings"]
    shared = [f"a tolerance of {format_setting_points(settings['tolerance'])}", *_list_conditions(settings)]
    say(f"Under {'; '.join(shared)}. Loss is in {_name_unit(settings, cost_unit)} per person.")
    randomize = settings["randomize"]
    _print_rules("rule", [(name_compared_rule(rule), rule) for rule in result["criteria"]], randomize)
    say(f"{CRITERIA[result['frontier'][0]['criterion']].title} at each tolerance:")
    _print_rules(
        "tolerance", [(format_setting_points(point["tolerance"]), point) for point in result["frontier"]], randomize
    )
    say_notes(explain_coin_marks(result))
    say_notes(f"{name_compared_rule(rule)}: {rule['refused']}" for rule in result["criteria"] if "refused" in rule)
    say_notes(result["notes"])
    say(
        f"To fit one, give `fairops fit` a --criterion: {', '.join(CRITERIA)}. For one rule for everyone, add "
        "--group-blind."
    )
    if "report" in result:
        say(f"Report: {result['report']}")


def print_history(result: VersionsResult) -> None:
    """Print a table of the versions, and one of the promotions, rollbacks and rejections in order of time."""
    if not result["versions"]:
        say("No versions yet. Make one with `fairops fit`.")
        return
    print_table(
        ["version", "fitted", "settings", "data", "loss", "by coin"],
        (
            [
                f"{each['version']}{' (in force)' if each['version'] == result['in_force'] else ''}",
                each["created_at"][:10],
                _describe_settings(each["settings"]),
                _describe_data(each["data"]),
                format_loss(each["expected_loss"]),
                format_share(each["randomized_share"]),
            ]
            for each in result["versions"]
        ),
    )
    events = [
        [each["at"], each["kind"], each["version"], each["effective"] or "the start", each["by"], each["reason"] or ""]
        for each in result["promotions"]
    ]
    events += [
        [each["at"], each["kind"], each["version"], "", each["by"], each["reason"]] for each in result["rejections"]
    ]
    if events:
        print_table(
            ["when", "action", "version", "from", "by", "reason"], sorted(events, key=lambda event: str(event[0]))
        )


def print_diff(result: DiffResult) -> None:
    """Print the settings that differ between two versions, and who gains and loses in each group."""
    say(f"From version {result['before']} to {result['after']}, among the people {result['after']} was fitted on:")
    say(*(f"  {key}: {was} -> {now}" for key, (was, now) in result["settings"].items()))
    print_table(
        ["group", "people", "gain", "lose", *_RATE_HEADERS.values()],
        (
            [
                format_name(group["group"]),
                f"{group['people']:,.0f}",
                format_number(group["gain"], ",.0f"),
                format_number(group["lose"], ",.0f"),
            ]
            + [_describe_change(group, rate) for rate in RATES]
            for group in result["groups"]
        ),
    )
    say_notes(result["notes"])


def print_promotion(result: PromoteResult | RollbackResult) -> None:
    """Print which version is in force after a promotion or a rollback, and from when."""
    when = f"from {result['effective']}" if result["effective"] else "on all dates"
    say(f"Version {result['version']} {'is' if result.get('changed', True) else 'was already'} in force {when}.")
    say_notes(result["notes"])


def print_rejection(result: RejectResult) -> None:
    """Print that a version is logged as rejected."""
    say(f"Version {result['version']} {'is' if result['changed'] else 'was already'} logged as rejected.")


def print_export(result: ExportResult) -> None:
    """Print the exported SQL. Notes go to standard error, so that the output can be saved as it is."""
    print(result["sql"])
    for note in result["notes"]:
        print(make_printable(f"Note: {note}"), file=sys.stderr)


def _describe_settings(settings: SettingsInfo) -> str:
    """Return the criterion, each constraint that is in use, and the costs, in one line."""
    return "; ".join([name_rule(settings), *_list_conditions(settings)])


def _list_conditions(settings: SettingsInfo) -> list[str]:
    """Return a phrase for each constraint, for any reference and privacy, and for costs that are not both 1."""
    phrases = list_constraints(settings)
    if settings["reference"] and not settings["min_impact_ratio"]:
        phrases.append(f"impact ratios against {format_name(settings['reference'])}")
    if settings["epsilon"]:
        phrases.append(f"private, with epsilon {settings['epsilon']:g}")
    accepting, declining = settings["false_positive_cost"], settings["false_negative_cost"]
    if (accepting, declining) != (1, 1):
        phrases.append(f"wrongly accepting costs {accepting:g}, and wrongly declining {declining:g}")
    return phrases


def _name_unit(settings: SettingsInfo, cost_unit: str | None) -> str:
    return Terms(cost_unit=cost_unit).name_loss_unit(settings["false_positive_cost"], settings["false_negative_cost"])


def _describe_change(group: GroupChange, rate: Rate) -> str:
    before, after = group["before"], group["after"]
    return f"{format_share(before[rate])} -> {format_share(after[rate])}" if before and after else "-"


def _describe_data(data: DataInfo) -> str:
    span = f"{data['first_date']} to {data['last_date']}" if data["first_date"] else "all rows"
    return span + (", accepted people only" if data["observed_for"] == "accepted" else "")


def _format_rate(group: VersionGroup, rate: Rate) -> str:
    """Return a group's rate, its interval, and its change in points from the best single threshold."""
    if group[rate] is None:
        return "undefined"
    low, high = group["intervals"][rate]
    change = 100 * group["change_from_single_threshold"][rate]
    return f"{format_share(group[rate])} ({format_share(low)} to {format_share(high)}) {change:+z.1f}"


def _format_gaps(gaps: ByRate) -> list[str]:
    return [format_points(gaps[rate], missing="-") for rate in RATES]


def _print_rules(
    heading: str, rules: list[tuple[str, ComparedRule | FrontierPoint | RefusedRule]], randomize: bool
) -> None:
    """Print a table with a row for each (label, rule). `heading` stands over the labels."""
    gap_headers = [f"{header} gap" for header in _RATE_HEADERS.values()]
    headers = [heading, "loss", "of max profit", "selection rate", *gap_headers, "impact ratio", "by coin"]
    headers.append("loss without coins" if randomize else "loss with coins")
    print_table(headers, [[label, *_format_rule(rule, randomize)] for label, rule in rules])


def _format_rule(rule: ComparedRule | FrontierPoint | RefusedRule, randomize: bool) -> list[str]:
    """Return a rule's cells: its loss, profit, rates and coins, and its loss were `randomize` the other way."""
    if "refused" in rule:
        return ["refused"]
    return [
        format_rule_loss(rule, randomize),
        format_share(rule["share_of_max_profit"]),
        format_share(rule["selection_rate"]),
        *_format_gaps(rule["gaps"]),
        format_ratio(rule["impact_ratio"], missing="-"),
        format_share(rule["randomized_share"]),
        format_other_loss(rule, randomize),
    ]
