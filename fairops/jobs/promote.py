"""Promote, rollback and reject. None of them can reach a date that is already published."""

import datetime as dt

from fairops.errors import Refused
from fairops.jobs.context import Context, who
from fairops.results.versions import PromoteResult, PromotionInfo, RejectionInfo, RejectResult, RollbackResult
from fairops.store.entries import Promoted, Rejected, RolledBack
from fairops.store.state import State

_MOST_DAYS_AHEAD = 366


def promote(
    context: Context,
    number: int,
    effective: dt.date | None = None,
    by: str | None = None,
    reason: str | None = None,
    allow_trivial: bool = False,
) -> PromoteResult:
    version = context.store.own_version(number)
    version.refuse_other_meaning(context.config)
    version.refuse_trivial(allow_trivial, "--allow-trivial")
    if effective and (effective - context.config.today()).days > _MOST_DAYS_AHEAD:
        raise Refused("bad_dates", f"--effective {effective} is more than a year ahead.", "Check the year.")

    def entry_for(state: State) -> Promoted | None:
        start = effective or state.next_date
        latest = state.standing[-1].entry if state.standing else None
        # A retry must not stack a second promotion, which the next rollback would then spend itself on.
        if latest and latest.version == number and _repeats(latest, effective, start):
            return None
        if not reason:
            state.refuse_rejected(number)
        if start and state.next_date and start < state.next_date:
            raise Refused(
                "backdated",
                f"A promotion cannot start on {start}: batches are published up to {max(state.live)}.",
                f"Start on {state.next_date} or later. "
                f"To correct a night, use `fairops apply --date D --revise --version {number} --reason TEXT`.",
            )
        return Promoted(
            version=number, effective=start, by=who(by), reason=reason, allowed_trivial=bool(version.evidence.trivial)
        )

    entry = context.store.log.append(entry_for)
    standing = entry or context.store.state.standing[-1].entry
    return {**standing.dump_as(PromotionInfo), "changed": entry is not None, "notes": version.notes}


def rollback(context: Context, by: str | None = None, reason: str | None = None) -> RollbackResult:
    seen = len(context.store.state.promotions), len(context.store.state.standing)

    def entry_for(state: State) -> RolledBack:
        if (len(state.promotions), len(state.standing)) != seen:
            raise Refused(
                "state_moved",
                "Another promotion or rollback landed during this one.",
                "Look at `fairops versions`, and run it again if you still mean to.",
            )
        if len(state.standing) < 2:
            raise Refused(
                "nothing_to_roll_back",
                "There is no earlier promotion to step back to.",
                "Choose a version from `fairops versions`, and promote it.",
            )
        # The promotion before may itself start later, and then an older one covers the days until it does.
        *earlier, _ = state.standing
        covering = [each for each in earlier if each.covers(state.next_date or context.config.today())]
        number = (covering or earlier)[-1].entry.version
        state.refuse_rejected(number)
        context.store.own_version(number)
        return RolledBack(version=number, effective=state.next_date, by=who(by), reason=reason)

    entry = context.store.log.append(entry_for)
    assert entry is not None
    return {**entry.dump_as(PromotionInfo), "notes": context.store.version(entry.version).notes}


def reject(context: Context, number: int, reason: str, by: str | None = None) -> RejectResult:
    context.store.version(number)
    if not reason.strip():
        raise Refused("bad_arguments", "A rejection is kept for its reason.", "Say why, with --reason TEXT.")

    def entry_for(state: State) -> Rejected | None:
        upcoming = state.next_date or context.config.today()
        starts = [upcoming, *(max(each.entry.effective or upcoming, upcoming) for each in state.standing)]
        if any((promotion := state.in_force(start)) and promotion.version == number for start in starts):
            message = f"Version {number} is in force, or is about to be, and a rejection would not change that."
            raise Refused("in_force", message, "Check the number. To stop it, roll back or promote another version.")
        entry, earlier = Rejected(version=number, by=who(by), reason=reason), state.rejections.get(number)
        return None if earlier and (earlier.by, earlier.reason) == (entry.by, entry.reason) else entry

    entry = context.store.log.append(entry_for)
    return {**context.store.state.rejections[number].dump_as(RejectionInfo), "changed": entry is not None}


def _repeats(latest: Promoted, asked: dt.date | None, start: dt.date | None) -> bool:
    if asked:
        return latest.effective == asked
    return (latest.effective or dt.date.min) <= (start or dt.date.min)
