"""Printing the results of the commands that decide, explain, monitor and erase nights, as text."""

import sys
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from fairops.cli.text import describe_probability, format_band, format_name, print_table, say, say_notes
from fairops.criteria import CRITERIA
from fairops.errors import FairopsError
from fairops.results.delivery import DeliverResult, MetricsResult, TableDelivery, TableStatus
from fairops.results.monitoring import MonitorResult, StatusResult, Verdict
from fairops.results.nights import ApplyResult, EraseResult, ExplainResult, PurgeResult, VerifyResult, WithdrawResult
from fairops.results.overrides import OverrideResult
from fairops.wording import CHECK_NAMES, VERDICT_NAMES, format_count, list_briefly, list_rate_meanings

_DECISIONS = {True: "accepted", False: "declined", None: "held"}
_OVERRIDE_STATUSES = {
    "recorded": "The override is new.",
    "replaced": "This replaces an earlier override.",
    "undone": "The override is undone.",
    "unchanged": "That was so already.",
}
_VERDICTS: tuple[Verdict, ...] = ("ok", "alert", "insufficient_evidence")
_ACCEPTED_ONLY = "This version was fitted on outcomes of accepted people only."


def print_batches(result: ApplyResult) -> None:
    """Print a summary of each batch that `apply` decided, and where the last one was written."""
    for batch in result["batches"]:
        held = f" ({_format_counts(batch['held_by_reason'])})" if batch["held"] else ""
        say(
            f"{batch['date']}: {'shadow ' if batch['shadow'] else ''}{batch['status']}, revision {batch['revision']}, "
            f"version {batch['version']}. {format_count(batch['rows'], 'row')}, {batch['accepted']:,} accepted, "
            f"{batch['held']:,} held{held}."
        )
        _say_overridden(batch.get("overridden"))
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
    """Print a person's decision, the rule and the coin behind it, and any revisions and overrides."""
    override, version = result["override"], f"{result['version']} ({CRITERIA[result['criterion']].title.lower()})"
    rule_decision = override["rule_decision"] if override else result["decision"]
    decided = f"{result['id']} was {_DECISIONS[result['decision']]} on {result['date']}"
    if override:
        say(f"{decided} by a person, {override['by']}, at {override['at']}: {override['reason']}")
        say(f"  Version {version} {_DECISIONS[rule_decision]} them.")
        if override["rule_decision_then"] != rule_decision:
            then = _DECISIONS[override["rule_decision_then"]]
            say(f"  When the person decided, revision {override['revision']} had {then} them.")
    else:
        say(f"{decided} by version {version}.")
    score = "none usable" if result["score"] is None else result["score"]
    say(f"  Score: {score}. Group: {format_name(result['group'])}.")
    if result["reasons"]:
        say(f"  The model's reasons: {'; '.join(result['reasons'])}.")
    if result["withdrawn"]:
        say("  This decision was withdrawn later.")
    if result["band"] is None or result["probability"] is None:
        say(f"  The rule could make no decision: {override['rule_held'] if override else result['held']}.")
    else:
        whose = f"The rule for {format_name(result['rule_group'])}" if result["rule_group"] else "The rule for everyone"
        scores = format_band(result["band"], result["higher_is_better"])
        say(f"  {whose} at {scores}: {describe_probability(result['probability'])}.")
        if result["coin"] is not None:
            side = "below" if rule_decision else "not below"
            what = "For the rule, the coin decided" if override else "The coin decided"
            say(f"  {what}: their draw, {result['coin']:.6f}, is {side} {result['probability']:.6f}.")
        else:
            say("  No coin was used.")
    single = result["single_threshold"]
    if single["decision"] is not None:
        at = "" if single["threshold"] is None else f", {single['threshold']:.6g},"
        say(f"  The best single cut-off{at} would have {_DECISIONS[single['decision']]} them.")
    if promotion := result["promotion"]:
        say(f"  Promoted by {promotion['by']} at {promotion['at']}: {promotion['reason'] or 'no reason given'}.")
    if len(result["revisions"]) > 1:
        for revision in result["revisions"]:
            why = f" Revised by {revision['by']}: {revision['reason']}." if revision["reason"] else ""
            decision = _DECISIONS[revision["decision"]] if revision["present"] else "not in the batch"
            say(f"  Revision {revision['revision']} (version {revision['version']}): {decision}.{why}")
    for earlier in result["overrides"][:-1] if override else result["overrides"]:
        did = "undid the override" if earlier["decision"] is None else f"{_DECISIONS[earlier['decision']]} them"
        say(f"  At {earlier['at']}, {earlier['by']} {did}: {earlier['reason']}")
    if result["observed_for"] == "accepted":
        say_notes([_ACCEPTED_ONLY])


def print_notice(result: ExplainResult) -> None:
    """Print what the person may be told, and warn on standard error if a decline has no reason to give."""
    notice = result["notice"]
    say(notice["text"])
    if notice["decision"] is False and not notice["reasons"]:
        remedy = "Repeat the override with --notice TEXT" if result["override"] else "scores.reasons records them"
        print(f"No reason is on record for this notice. {remedy}.", file=sys.stderr)


def print_overrides(result: OverrideResult) -> None:
    """Print what became of one override, or of how many in a list, and how many decisions that changed."""
    rows = result["overrides"]
    if len(rows) == 1:
        [row] = rows
        say(
            f"{row['id']} on {row['date']}: {_DECISIONS[row['decision']]}. The rule {_DECISIONS[row['rule_decision']]} "
            f"them. {_OVERRIDE_STATUSES[row['status']]}"
        )
    else:
        statuses = _format_counts(Counter(row["status"].replace("recorded", "new") for row in rows))
        say(f"{len(rows):,} overrides: {statuses}." if rows else "The file lists no override.")
    changed = format_count(result["changed"], "decision")
    if result["dry_run"]:
        say(f"{changed} would change. Nothing was changed, as this is a dry run.")
    else:
        say(f"{changed} changed.")


def print_monitoring(result: MonitorResult) -> None:
    """Print each night's number of verdicts, then the last night's checks and the open incidents."""
    for night in result["nights"]:
        verdicts = Counter(VERDICT_NAMES[check["verdict"]] for check in night["checks"])
        say(f"{night['date']}: {_format_counts(verdicts)}.")
    checks = result["nights"][-1]["checks"]
    tally = Counter((check["kind"], check["verdict"]) for check in checks)
    kinds = dict.fromkeys(check["kind"] for check in checks)
    print_table(
        ["check", *(VERDICT_NAMES[verdict] for verdict in _VERDICTS)],
        ([CHECK_NAMES[kind], *(tally[kind, verdict] or "" for verdict in _VERDICTS)] for kind in kinds),
    )
    say(*(f"ALERT. {check['summary']}" for check in checks if check["verdict"] == "alert"))
    say(*(f"Finding: {check['summary']}" for check in checks if check["finding"]))
    # The summary of a check with no value ends with the reason, which many checks share.
    reasons = [check["summary"].rpartition(": ")[2] for check in checks if check["value"] is None]
    say_notes(dict.fromkeys(reasons))
    say_notes(result["notes"])
    say(*(f"OPEN. {each['message']}" for each in result["incidents"]))
    say(*list_rate_meanings(*(each["message"] for each in result["incidents"])))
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
        rows = format_count(last["rows"], "row")
        say(f"Last night: {last['date']}, {rows}, {accepted}, {last['held']:,} held{held}.")
        _say_overridden(last.get("overridden"))
        missing = result["missing_nights"]
        say(f"Missing nights: {list_briefly(reversed(missing))}." if missing else "No night is missing.")
    else:
        say("No batch is published.")
    if result["withdrawn_nights"]:
        say(f"Withdrawn: {list_briefly(reversed(result['withdrawn_nights']))}.")
    _say_late_rows(result)
    say(f"Last monitored: {result['last_monitored'] or 'never'}. Open incidents: {len(result['incidents'])}.")
    say(*(f"  {each['message']}" for each in result["incidents"]))
    say(*list_rate_meanings(*(each["message"] for each in result["incidents"])))
    if result["undelivered_messages"]:
        say(f"Undelivered messages: {result['undelivered_messages']}. Try `fairops check --notify`.")
    say(*map(_describe_table, result.get("tables", [])))
    say_notes(result["notes"])


def print_deliveries(result: DeliverResult) -> None:
    """Print which dates reached each table."""
    for table in result["tables"]:
        name, dates = table["table"], table["dates"]
        say(f"Updated {name} for {list_briefly(reversed(dates), 5)}." if dates else f"{name} is up to date.")


def warn_of_failed_deliveries(tables: Sequence[TableDelivery]) -> None:
    """Say on standard error which tables are behind the store, and why."""
    names_by_error: dict[str, list[str]] = defaultdict(list)
    for table in tables:
        if problem := table["problem"]:
            names_by_error[str(FairopsError(**problem))].append(table["table"])
    for error, names in names_by_error.items():
        print(f"The store is up to date, but delivery to {' and '.join(names)} failed. {error}", file=sys.stderr)


def print_metrics(result: MetricsResult) -> None:
    """Print the text for Prometheus as it is, since its own escaping already applies."""
    print(result["text"], end="")


def print_verification(result: VerifyResult) -> None:
    """Print how much `verify` checked, and how many problems it found."""
    say(
        f"Checked {format_count(result['entries'], 'log entry', 'log entries')}, "
        f"{format_count(result['files'], 'file')} and {format_count(result['decisions'], 'decision')}: "
        + (f"{format_count(len(result['problems']), 'problem')}." if result["problems"] else "all in order.")
    )


def print_purge(result: PurgeResult) -> None:
    """Print what `purge` erased, or in a dry run, its plan."""
    done = f"Erased {format_count(result['rows'], 'row')} of {format_count(result['batches'], 'batch', 'batches')}"
    done += f" before {result['before']}"
    say(_describe_dry_run(result) if result["dry_run"] else f"{done} ({format_count(result['files'], 'file')}).")
    say_notes(result["notes"])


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


def _describe_table(table: TableStatus) -> str:
    """Return a line on whether a table has all that the log has."""
    if not (table["behind"] or table["failure"]):
        return f"{table['table']} is up to date."
    behind = f"is behind on {list_briefly(reversed(table['behind']), 5)}" if table["behind"] else "may be behind"
    failed = f" Delivery has failed since {table['last_attempt']} [{table['failure']}]." if table["failure"] else ""
    return f"{table['table']} {behind}.{failed} Run `fairops deliver`."


def _say_overridden(rows: int | None) -> None:
    if rows:
        say(f"  Those are the rule's decisions. For {format_count(rows, 'row')}, a person's stands instead.")


def _say_late_rows(result: ApplyResult | MonitorResult | StatusResult) -> None:
    for late in result["late_rows"]:
        say(
            f"{format_count(late['rows'], 'row')} dated {late['date']} arrived after that date was published, "
            f"with no decision yet. Run `fairops apply --date {late['date']}`."
        )


def _format_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {what.replace('_', ' ')}" for what, count in counts.items())
