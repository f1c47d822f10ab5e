"""Versions and comparisons as text."""

import sys

from fairops.cli.runner import Result
from fairops.cli.text import band, name, number, odds, percent, say, say_notes, table
from fairops.criteria import RATES
from fairops.wording import RATE_NAMES, make_printable

_RATES = {rate: RATE_NAMES[rate] for rate in RATES} | {"selection_rate": "selected"}  # shorter, for a column
_ALWAYS_SHOWN = ("criterion", "false_positive_cost", "false_negative_cost")


def fitted(result: Result) -> None:
    if not result["new"]:
        say("The same counts and settings were fitted before.")
    version(result)
    say(f"Nothing is promoted. To put it in force: fairops promote {result['version']}")


def version(result: Result) -> None:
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
            [name(group["group"]) if index == 0 else "", band(scores, higher), odds(scores["probability"])]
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
                *(_rate(g, k) for k in _RATES),
            ]
            for g in result["groups"]
        ),
    )
    held_out = result["held_out"] or {"gaps": dict.fromkeys(_RATES), "expected_loss": None}
    table(
        ["", *(f"{label} gap" for label in _RATES.values()), "loss per person"],
        [
            ["on this data", *_gaps(result["gaps"]), number(result["expected_loss"], ".6g")],
            ["held out (errs high)", *_gaps(held_out["gaps"]), number(held_out["expected_loss"], ".6g")],
            [f"{result['confidence']:.0%} bound for new people", *_gaps(result["gap_bounds"]), ""],
        ],
    )
    say(
        f"A coin decides for {percent(result['randomized_share'])} of people. "
        f"The best single threshold would lose {result['single_threshold_loss']:.6g} per person."
    )
    say_notes(result["notes"])


def comparison(result: Result) -> None:
    say(f"Under {_settings(result['settings'], skip='criterion')}:")
    names = {"group_blind": "max_profit, group_blind"}  # the settings that fit it
    _rules("rule", [(names.get(rule["name"], rule["name"]), rule) for rule in result["criteria"]])
    say(f"{result['frontier'][0]['criterion']} against tolerance:")
    _rules("tolerance", [(f"{point['tolerance']:g}", point) for point in result["frontier"]])
    say_notes(dict.fromkeys(f"{r['name']}: {r['refused']}" for r in result["criteria"] if "refused" in r))
    say_notes(result["notes"])


def history(result: Result) -> None:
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
    if events := sorted([*result["promotions"], *result["rejections"]], key=lambda each: each["at"]):
        table(
            ["when", "action", "version", "from", "by", "reason"],
            (
                [
                    each["at"],
                    each["kind"],
                    each["version"],
                    each["effective"] or "the start" if "effective" in each else "",
                    each["by"],
                    each["reason"] or "",
                ]
                for each in events
            ),
        )


def difference(result: Result) -> None:
    say(f"From version {result['before']} to {result['after']}, among the people {result['after']} was fitted on:")
    say(*(f"  {key}: {was} -> {now}" for key, (was, now) in result["settings"].items()))
    table(
        ["group", "people", "gain", "lose", *_RATES.values()],
        (
            [name(g["group"]), f"{g['people']:,.0f}", number(g["gain"], ",.0f"), number(g["lose"], ",.0f")]
            + [f"{percent(g['before'][k])} -> {percent(g['after'][k])}" if g["before"] else "-" for k in _RATES]
            for g in result["groups"]
        ),
    )
    say_notes(result["notes"])


def promotion(result: Result) -> None:
    when = f"from {result['effective']}" if result["effective"] else "on all dates"
    say(f"Version {result['version']} {'is' if result.get('changed', True) else 'was already'} in force {when}.")
    say_notes(result["notes"])


def rejection(result: Result) -> None:
    say(f"Version {result['version']} {'is' if result['changed'] else 'was already'} logged as rejected.")


def statement(result: Result) -> None:
    print(result["sql"])
    for note in result["notes"]:
        print(make_printable(f"Note: {note}"), file=sys.stderr)


def _settings(settings: Result, skip: str | None = None) -> str:
    shown = {key: value for key, value in settings.items() if (value or key in _ALWAYS_SHOWN) and key != skip}
    costs = f"costs {shown.pop('false_positive_cost'):g} (false positive) and {shown.pop('false_negative_cost'):g}"
    shown.pop("score_bins", None)
    words = [
        value if key == "criterion" else key if value is True else f"{key} {value:g}" for key, value in shown.items()
    ]
    return ", ".join([*words, costs])


def _data(data: Result) -> str:
    span = f"{data['first_date']} to {data['last_date']}" if data["first_date"] else "all rows"
    return span + (", accepted people only" if data["observed_for"] == "accepted" else "")


def _rate(group: Result, kind: str) -> str:
    if group[kind] is None:
        return "undefined"
    low, high = group["intervals"][kind]
    change = 100 * group["change_from_single_threshold"][kind]
    return f"{percent(group[kind])} ({100 * low:.1f}-{100 * high:.1f}) {change:+.1f}"


def _gaps(gaps: Result) -> list[str]:
    return [number(gaps[kind]) for kind in _RATES]


def _rules(heading: str, rules: list[tuple[str, Result]]) -> None:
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
