"""Printing the results of the commands that decide, explain, monitor and erase nights, as text."""

from collections import Counter
from collections.abc import Mapping

from fairops.cli.text import describe_probability, format_band, format_name, print_table, say, say_notes
from fairops.results.monitoring import MonitorResult, StatusResult, Verdict
from fairops.results.nights import ApplyResult, EraseResult, ExplainResult, PurgeResult, VerifyResult, WithdrawResult
from fairops.wording import format_count, list_briefly

_DECISIONS = {True: "accepted", False: "declined", None: "held"}
_VERDICTS: tuple[Verdict, ...] = ("ok", "alert", "insufficient_evidence")
_ACCEPTED_ONLY = "This version was fitted on outcomes of accepted people only."


def print_batches(result: ApplyResult) -> None:
    """Print a summary of each batch that `apply` decided, and where the last one was written."""
    for batch in result["batches"]:
        held = f" ({_format_counts(batch['held_by_reason'])})" if batch["held"] else ""
        say(
            f"{batch['date']}: {'shadow ' if batch['shadow'] else ''}{batch['status']}, revision {batch['revision']}, "
            f"version {batch['version']}. {batch['rows']:,} rows, {batch['accepted']:,} accepted, "
            f"{batch['held']:,} held{held}."
        )
        if batch["status"] in ("extended", "revised"):
            say(f"  Changes: {_format_counts(batch['changes']) or 'none'}. Their ids: {batch['changed_ids']}")
        if live := batch.get("against_live"):
            say(f"  Against version {live['live_version']}: {live['gain']:,} would gain and {live['lose']:,} lose.")
    last = result["batches"][-1]
    if live := last.get("against_live"):
        print_table(
            [f"group on {last['date']}", "compared", "same", "gain", "lose"],
            (
                [format_name(group["group"]), group["compared"], group["same"], group["gain"], group["lose"]]
                for group in live["groups"]
            ),
        )
    say(f"Feed: {last['decisions']}" if last["decisions"] else f"No feed. Record: {last['record']}")
    _say_late_rows(result)
    say_notes(result["notes"])
    if last["observed_for"] == "accepted":
        say_notes([_ACCEPTED_ONLY])


def print_explanation(result: ExplainResult) -> None:
    """Print a person's decision, the rule and the coin behind it, and any revisions."""
    say(
        f"{result['id']} was {_DECISIONS[result['decision']]} on {result['date']} "
        f"by version {result['version']} ({result['criterion']})."
    )
    score = "none usable" if result["score"] is None else result["score"]
    say(f"  Score: {score}. Group: {format_name(result['group'])}.")
    if result["withdrawn"]:
        say("  This decision was withdrawn later.")
    if result["band"] is None or result["probability"] is None:
        say(f"  No decision could be made: {result['held']}.")
    else:
        whose = f"The rule for {format_name(result['rule_group'])}" if result["rule_group"] else "The rule for everyone"
        scores = format_band(result["band"], result["higher_is_better"])
        say(f"  {whose} at {scores}: {describe_probability(result['probability'])}.")
        if result["decided_by_chance"]:
            side = "below" if result["decision"] else "not below"
            say(f"  Chance decided: their coin, {result['coin']:.6f}, is {side} {result['probability']:.6f}.")
        else:
            say("  Chance played no part.")
    single = result["single_threshold"]
    if single["decision"] is not None:
        at = "" if single["threshold"] is None else f", {single['threshold']:.6g},"
        say(f"  The best single threshold{at} would have {_DECISIONS[single['decision']]} them.")
    if promotion := result["promotion"]:
        say(f"  Promoted by {promotion['by']} at {promotion['at']}: {promotion['reason'] or 'no reason given'}.")
    if len(result["revisions"]) > 1:
        for revision in result["revisions"]:
            why = f" Revised by {revision['by']}: {revision['reason']}." if revision["reason"] else ""
            decision = _DECISIONS[revision["decision"]] if revision["present"] else "not in the batch"
            say(f"  Revision {revision['revision']} (version {revision['version']}): {decision}.{why}")
    if result["observed_for"] == "accepted":
        say_notes([_ACCEPTED_ONLY])


def print_monitoring(result: MonitorResult) -> None:
    """Print each night's number of verdicts, then the last night's checks and the open incidents."""
    for night in result["nights"]:
        say(f"{night['date']}: {_format_counts(Counter(check['verdict'] for check in night['checks']))}.")
    checks = result["nights"][-1]["checks"]
    tally = Counter((check["kind"], check["verdict"]) for check in checks)
    kinds = dict.fromkeys(check["kind"] for check in checks)
    print_table(
        ["check", *_VERDICTS],
        ([kind, *(tally[kind, verdict] or "" for verdict in _VERDICTS)] for kind in kinds),
    )
    say(*(f"ALERT {check['kind']}. {check['summary']}" for check in checks if check["verdict"] == "alert"))
    say(*(f"Finding: {check['summary']}" for check in checks if check["finding"]))
    # The summary of a check with no value ends with the reason, which many checks share.
    reasons = [check["summary"].rpartition(": ")[2] for check in checks if check["value"] is None]
    say_notes(dict.fromkeys(reasons))
    say_notes(result["notes"])
    say(*(f"OPEN. {each['message']}" for each in result["incidents"]))
    _say_late_rows(result)


def print_status(result: StatusResult) -> None:
    """Print the version in force, the last night, missing nights and open incidents."""
    say(
        f"{result['name']}: "
        + (f"version {result['version']} is in force." if result["version"] else "no version is in force.")
    )
    say(*(f"Version {each['version']} follows from {each['effective']}." for each in result["scheduled_promotions"]))
    if last := result["last_night"]:
        held = f" ({_format_counts(last['held_by_reason'])})" if last["held"] else ""
        accepted = "since purged" if last["accepted"] is None else f"{last['accepted']:,} accepted"
        say(f"Last night: {last['date']}, {last['rows']:,} rows, {accepted}, {last['held']:,} held{held}.")
        missing = result["missing_nights"]
        say(f"Missing nights: {list_briefly(reversed(missing))}." if missing else "No night is missing.")
    else:
        say("No batch is published.")
    if result["withdrawn_nights"]:
        say(f"Withdrawn: {list_briefly(reversed(result['withdrawn_nights']))}.")
    _say_late_rows(result)
    say(f"Last monitored: {result['last_monitored'] or 'never'}. Open incidents: {len(result['incidents'])}.")
    say(*(f"  {each['message']}" for each in result["incidents"]))
    if result["undelivered_messages"]:
        say(f"Undelivered messages: {result['undelivered_messages']}. Try `fairops check --notify`.")
    say_notes(result["notes"])


def print_verification(result: VerifyResult) -> None:
    """Print how much `verify` checked, and how many problems it found."""
    say(
        f"Checked {result['entries']:,} log entries, {result['files']:,} files and {result['decisions']:,} decisions: "
        + (f"{len(result['problems'])} problems." if result["problems"] else "all in order.")
    )


def print_purge(result: PurgeResult) -> None:
    """Print what `purge` erased, or in a dry run, its plan."""
    done = f"Erased {format_count(result['rows'], 'row')} of {format_count(result['batches'], 'batch', 'batches')}"
    done += f" before {result['before']}"
    say(_describe_dry_run(result) if result["dry_run"] else f"{done} ({result['files']:,} files).")


def print_erasure(result: EraseResult) -> None:
    """Print what `erase` erased, or in a dry run, its plan."""
    done = f"Erased {format_count(result['rows'], 'row')} in {format_count(result['batches'], 'date')}."
    done += " Have the sources erase the person too."
    say(_describe_dry_run(result) if result["dry_run"] else done)
    say_notes(result["notes"])


def print_withdrawal(result: WithdrawResult) -> None:
    """Print which night was withdrawn, or in a dry run, the plan."""
    done = f"{result['date']} {'is' if result['changed'] else 'was already'} withdrawn. Tell the feed's readers."
    say(_describe_dry_run(result) if result["dry_run"] else done)
    say_notes(result["notes"])


def _describe_dry_run(result: PurgeResult | EraseResult | WithdrawResult) -> str:
    return f"{result['plan']} Nothing was changed, as this is a dry run."


def _say_late_rows(result: ApplyResult | MonitorResult | StatusResult) -> None:
    for late in result["late_rows"]:
        say(
            f"{format_count(late['rows'], 'row')} dated {late['date']} arrived after that date was published, "
            f"with no decision yet. Run `fairops apply --date {late['date']}`."
        )


def _format_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items())
