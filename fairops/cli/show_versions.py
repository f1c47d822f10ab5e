"""Versions and comparisons as text."""

import sys

from fairops.cli.text import band, describe_probability, name, number, percent, say, say_notes, table
from fairops.criteria import RATES, Rate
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

_RATES = {rate: RATE_NAMES[rate] for rate in RATES} | {"selection_rate": "selected"}  # shorter, for a column
_SAID_APART = ("criterion", "false_positive_cost", "false_negative_cost", "score_bins")


def fitted(result: FitResult) -> None:
    if not result["new"]:
        say("The same counts and settings were fitted before.")
    version(result)
    say(f"Nothing is promoted. To put it in force: fairops promote {result['version']}")


def version(result: ShowResult) -> None:
    data, higher = result["data"], result["meaning"]["higher_is_better"]
    span = f", {data['first_date']} to {data['last_date']}" if data["first_date"] else ""
    people = sum(group["people"] for group in result["groups"])
    say(
        f"Version {result['version']}: {_settings(result['settings'])}",
        f"Fitted on {people:,.0f} people from {data['source']}{span}.",
    )
    table(
        ["group", "score", "decision"],
        (
            [
                name(group["group"]) if index == 0 else "",
                band(scores, higher),
                describe_probability(scores["probability"]),
            ]
            for group in result["groups"]
            for index, scores in enumerate(group["bands"])
        ),
    )
    say(f"Rates, their {result['confidence']:.0%} intervals, and the change in points from the best single threshold:")
    table(
        ["group", "people", "labelled", *_RATES.values()],
        (
            [
                name(g["group"]),
                f"{g['people']:,.0f}",
                percent(g["label_coverage"], 0),
                *(_rate(g, k) for k in RATES),
            ]
            for g in result["groups"]
        ),
    )
    held_out = result["held_out"]
    held_out_gaps = held_out["gaps"] if held_out else dict.fromkeys(RATES)
    held_out_loss = held_out["expected_loss"] if held_out else None
    table(
        ["", *(f"{label} gap" for label in _RATES.values()), "loss per person"],
        [
            ["on this data", *_gaps(result["gaps"]), number(result["expected_loss"], ".6g")],
            ["held out (errs high)", *_gaps(held_out_gaps), number(held_out_loss, ".6g")],
            [f"{result['confidence']:.0%} bound for new people", *_gaps(result["gap_bounds"]), ""],
        ],
    )
    say(
        f"A coin decides for {percent(result['randomized_share'])} of people. "
        f"The best single threshold would lose {result['single_threshold_loss']:.6g} per person."
    )
    say_notes(result["notes"])


def comparison(result: CompareResult) -> None:
    say(f"Under {_settings(result['settings'], with_criterion=False)}:")
    names = {"group_blind": "max_profit, group_blind"}  # the settings that fit it
    _rules("rule", [(names.get(rule["name"], rule["name"]), rule) for rule in result["criteria"]])
    say(f"{result['frontier'][0]['criterion']} against tolerance:")
    _rules("tolerance", [(f"{point['tolerance']:g}", point) for point in result["frontier"]])
    say_notes(dict.fromkeys(f"{r['name']}: {r['refused']}" for r in result["criteria"] if "refused" in r))
    say_notes(result["notes"])
    if "report" in result:
        say(f"Report: {result['report']}")


def history(result: VersionsResult) -> None:
    if not result["versions"]:
        say("No versions yet. Make one with `fairops fit`.")
        return
    table(
        ["version", "fitted", "settings", "data", "loss", "by coin"],
        (
            [
                f"{each['version']}{' (in force)' if each['version'] == result['in_force'] else ''}",
                each["created_at"][:10],
                _settings(each["settings"]),
                _data(each["data"]),
                number(each["expected_loss"], ".6g"),
                percent(each["randomized_share"]),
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
        table(["when", "action", "version", "from", "by", "reason"], sorted(events, key=lambda event: str(event[0])))


def difference(result: DiffResult) -> None:
    say(f"From version {result['before']} to {result['after']}, among the people {result['after']} was fitted on:")
    say(*(f"  {key}: {was} -> {now}" for key, (was, now) in result["settings"].items()))
    table(
        ["group", "people", "gain", "lose", *_RATES.values()],
        (
            [name(g["group"]), f"{g['people']:,.0f}", number(g["gain"], ",.0f"), number(g["lose"], ",.0f")]
            + [_describe_change(g, rate) for rate in RATES]
            for g in result["groups"]
        ),
    )
    say_notes(result["notes"])


def promotion(result: PromoteResult | RollbackResult) -> None:
    when = f"from {result['effective']}" if result["effective"] else "on all dates"
    say(f"Version {result['version']} {'is' if result.get('changed', True) else 'was already'} in force {when}.")
    say_notes(result["notes"])


def rejection(result: RejectResult) -> None:
    say(f"Version {result['version']} {'is' if result['changed'] else 'was already'} logged as rejected.")


def statement(result: ExportResult) -> None:
    print(result["sql"])
    for note in result["notes"]:
        print(make_printable(f"Note: {note}"), file=sys.stderr)


def _settings(settings: SettingsInfo, with_criterion: bool = True) -> str:
    """Return the criterion, each setting that is in use, and the costs, in one line."""
    words: list[str] = [settings["criterion"]] if with_criterion else []
    for key, value in settings.items():
        if value and key not in _SAID_APART:
            words.append(key if value is True else f"{key} {value:g}")
    words.append(f"costs {settings['false_positive_cost']:g} (false positive) and {settings['false_negative_cost']:g}")
    return ", ".join(words)


def _describe_change(group: GroupChange, rate: Rate) -> str:
    before, after = group["before"], group["after"]
    return f"{percent(before[rate])} -> {percent(after[rate])}" if before and after else "-"


def _data(data: DataInfo) -> str:
    span = f"{data['first_date']} to {data['last_date']}" if data["first_date"] else "all rows"
    return span + (", accepted people only" if data["observed_for"] == "accepted" else "")


def _rate(group: VersionGroup, kind: Rate) -> str:
    if group[kind] is None:
        return "undefined"
    low, high = group["intervals"][kind]
    change = 100 * group["change_from_single_threshold"][kind]
    return f"{percent(group[kind])} ({100 * low:.1f}-{100 * high:.1f}) {change:+.1f}"


def _gaps(gaps: ByRate) -> list[str]:
    return [number(gaps[kind]) for kind in RATES]


def _rules(heading: str, rules: list[tuple[str, ComparedRule | FrontierPoint | RefusedRule]]) -> None:
    table(
        [
            heading,
            "loss",
            "of max profit",
            "selected",
            *(f"{label} gap" for label in _RATES.values()),
            "by coin",
        ],
        (
            [label, "refused"]
            if "refused" in rule
            else [
                label,
                number(rule["expected_loss"], ".6g"),
                percent(rule["share_of_max_profit"], 3),
                percent(rule["selection_rate"]),
                *_gaps(rule["gaps"]),
                percent(rule["randomized_share"]),
            ]
            for label, rule in rules
        ),
    )
