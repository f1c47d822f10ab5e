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
from fairops.criteria import RATES, Rate
from fairops.report.coin_cost import explain_coin_marks, format_other_loss, format_rule_loss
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
from fairops.wording import RATE_NAMES, make_printable

_RATE_HEADERS = {rate: RATE_NAMES[rate] for rate in RATES} | {"selection_rate": "selected"}  # shorter, for a column
_UNLISTED_SETTINGS = ("criterion", "false_positive_cost", "false_negative_cost", "score_bins", "randomize", "reference")


def print_fit(result: FitResult) -> None:
    """Print the version that `fit` made, and how to promote it."""
    if not result["new"]:
        say("The same counts and settings were fitted before.")
    print_version(result)
    say(f"Nothing is promoted. To put it in force: fairops promote {result['version']}")


def print_version(result: ShowResult) -> None:
    """Print a version's settings, its rule for each group, and its rates and gaps."""
    data = result["data"]
    span = f", {data['first_date']} to {data['last_date']}" if data["first_date"] else ""
    people = sum(group["people"] for group in result["groups"])
    say(
        f"Version {result['version']}: {_describe_settings(result['settings'])}",
        f"Fitted on {people:,.0f} people from {data['source']}{span}.",
    )
    band_rows = []
    for group in result["groups"]:
        for index, score_band in enumerate(group["bands"]):
            label = format_name(group["group"]) if index == 0 else ""
            scores = format_band(score_band, result["meaning"]["higher_is_better"])
            band_rows.append([label, scores, describe_probability(score_band["probability"])])
    print_table(["group", "score", "decision"], band_rows)
    say(f"Rates, their {result['confidence']:.0%} intervals, and the change in points from the best single threshold:")
    print_table(
        ["group", "people", "labelled", *_RATE_HEADERS.values()],
        (
            [
                format_name(group["group"]),
                f"{group['people']:,.0f}",
                format_share(group["label_coverage"], 0),
                *(_format_rate(group, rate) for rate in RATES),
            ]
            for group in result["groups"]
        ),
    )
    held_out = result["held_out"]
    held_out_gaps = held_out["gaps"] if held_out else dict.fromkeys(RATES)
    held_out_loss = held_out["expected_loss"] if held_out else None
    print_table(
        ["", *(f"{label} gap" for label in _RATE_HEADERS.values()), "loss per person"],
        [
            ["on this data", *_format_gaps(result["gaps"]), format_number(result["expected_loss"], ".6g")],
            ["held out (errs high)", *_format_gaps(held_out_gaps), format_number(held_out_loss, ".6g")],
            [f"{result['confidence']:.0%} bound for new people", *_format_gaps(result["gap_bounds"]), ""],
        ],
    )
    say(
        f"A coin decides for {format_share(result['randomized_share'])} of people. "
        f"The best single threshold would lose {result['single_threshold_loss']:.6g} per person."
    )
    say_notes(result["notes"])


def print_comparison(result: CompareResult) -> None:
    """Print the criteria side by side, and then one criterion at each tolerance."""
    say(f"Under {_describe_settings(result['settings'], with_criterion=False)}:")
    names = {"group_blind": "max_profit, group_blind"}  # the settings that fit it
    randomize = result["settings"]["randomize"]
    _print_rules("rule", [(names.get(rule["name"], rule["name"]), rule) for rule in result["criteria"]], randomize)
    say(f"{result['frontier'][0]['criterion']} against tolerance:")
    _print_rules("tolerance", [(f"{point['tolerance']:g}", point) for point in result["frontier"]], randomize)
    say_notes(explain_coin_marks(result))
    say_notes(dict.fromkeys(f"{rule['name']}: {rule['refused']}" for rule in result["criteria"] if "refused" in rule))
    say_notes(result["notes"])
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
                format_number(each["expected_loss"], ".6g"),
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


def _describe_settings(settings: SettingsInfo, with_criterion: bool = True) -> str:
    """Return the criterion, each setting that is in use, and the costs, in one line."""
    words: list[str] = [settings["criterion"]] if with_criterion else []
    for key, value in settings.items():
        if value and key not in _UNLISTED_SETTINGS:
            words.append(key if value is True else f"{key} {value:g}")
    if settings["reference"]:
        words.append(f"reference {format_name(settings['reference'])}")
    if not settings["randomize"]:
        words.append("no coins")
    words.append(f"costs {settings['false_positive_cost']:g} (false positive) and {settings['false_negative_cost']:g}")
    return ", ".join(words)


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
    return f"{format_share(group[rate])} ({100 * low:.1f}-{100 * high:.1f}) {change:+.1f}"


def _format_gaps(gaps: ByRate) -> list[str]:
    return [format_number(gaps[rate]) for rate in RATES]


def _print_rules(
    heading: str, rules: list[tuple[str, ComparedRule | FrontierPoint | RefusedRule]], randomize: bool
) -> None:
    """Print a table with a row for each (label, rule). `heading` stands over the labels."""
    gap_headers = [f"{header} gap" for header in _RATE_HEADERS.values()]
    headers = [heading, "loss", "of max profit", "selected", *gap_headers, "impact ratio", "by coin"]
    headers.append("loss without coins" if randomize else "loss with coins")
    print_table(headers, [[label, *_format_rule(rule, randomize)] for label, rule in rules])


def _format_rule(rule: ComparedRule | FrontierPoint | RefusedRule, randomize: bool) -> list[str]:
    """Return a rule's cells: its loss, profit, rates and coins, and its loss were `randomize` the other way."""
    if "refused" in rule:
        return ["refused"]
    return [
        format_rule_loss(rule, randomize, digits=6),
        format_share(rule["share_of_max_profit"], 3),
        format_share(rule["selection_rate"]),
        *_format_gaps(rule["gaps"]),
        format_number(rule["impact_ratio"]),
        format_share(rule["randomized_share"]),
        format_other_loss(rule, randomize, digits=6),
    ]
