"""The `withdraw` job: takes a published night back. Its record stays, as evidence of what was issued."""

import datetime as dt

from fairops.errors import Refused
from fairops.jobs.apply.overridden import survey_overrides
from fairops.jobs.context import Confirm, Context, identify_user
from fairops.results.nights import WithdrawResult
from fairops.store import monitoring_files
from fairops.store.entries import Withdrawn
from fairops.store.feed_files import repair_feed
from fairops.store.migration import migrate
from fairops.store.state import State
from fairops.store.tally import read_tally


def withdraw(
    context: Context,
    day: dt.date,
    reason: str,
    by: str | None = None,
    dry_run: bool = False,
    confirm: Confirm | None = None,
) -> WithdrawResult:
    """Take a date's decisions out of the feed and out of monitoring's tables. Running it again changes nothing."""
    store, state = context.store, context.store.state
    if not reason.strip():
        raise Refused(
            "bad_arguments", "Withdrawing a night takes back issued decisions.", "Say why, with --reason TEXT."
        )
    if day < state.purged_before:
        raise Refused("purged", f"The rows of {day} were purged.", "There is nothing left to withdraw.")
    if day not in state.live and day not in state.withdrawals:
        raise Refused("not_published", f"{day} has no published batch.", "See `fairops status` for the dates.")
    night = state.list_revisions(day)[-1]
    changed = day in state.live
    accepted = read_tally(store, night).accepted
    plan = f"This takes the {night.rows:,} decisions of {day} out of the feed, {accepted:,} of them acceptances."
    if day in state.overrides and (overridden := survey_overrides(store, night).rows):
        plan += (
            f" People decided {overridden:,} of its rows, and those overrides stand again if the date is applied again."
        )
    result: WithdrawResult = {
        "date": str(day),
        "revision": night.revision,
        "rows": night.rows,
        "plan": plan,
        "dry_run": dry_run,
        "changed": False,
        "notes": [],
    }
    if dry_run:
        return result
    if confirm and changed:
        confirm(plan)
    migrate(store)

    def build_entry(state: State) -> Withdrawn | None:
        if day in state.live and state.live[day].revision != night.revision:
            message = f"{day} was revised while it was being withdrawn."
            raise Refused("state_moved", message, "Look at `fairops status`, and run it again if you still mean to.")
        return (
            Withdrawn(date=day, revision=night.revision, by=identify_user(by), reason=reason)
            if day in state.live
            else None
        )

    store.log.append(build_entry)
    repair_feed(store, day)
    store.files.delete(monitoring_files.build_checks_key(day, None))
    if any(store.state.runs.values()) or store.files.fetch(monitoring_files.INCIDENTS_KEY):
        store.files.write(
            monitoring_files.INCIDENTS_KEY, monitoring_files.encode_incidents(list(state.incidents.values()))
        )
    return {**result, "changed": changed, "notes": _describe_later_promotions(state, day)}


def _describe_later_promotions(state: State, day: dt.date) -> list[str]:
    """Return a note on each promotion that starts after both the withdrawn date and the next date to be published."""
    upcoming = max(day, state.next_date or day)
    later = [each.entry for each in state.standing if each.entry.effective and each.entry.effective > upcoming]
    return [
        f"Version {each.version} was promoted from {each.effective}, which is later. To start it now, promote it again."
        for each in later
    ]
