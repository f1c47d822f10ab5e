"""The `promote`, `rollback` and `reject` jobs, and promotions that wait for someone's approval.

None of them can reach a date that is already published.
"""

import datetime as dt
from typing import TypedDict

from fairops.errors import Refused
from fairops.jobs.context import Context, identify_user
from fairops.jobs.versions import list_promotions
from fairops.results.versions import PromoteResult, PromotionInfo, RejectionInfo, RejectResult, RollbackResult
from fairops.store.entries import Promoted, Rejected, RolledBack
from fairops.store.state import State

_MOST_DAYS_AHEAD = 366


class Proposal(TypedDict):
    """What an approver is asked about. It passes from task to task as JSON."""

    version: int
    promotions_seen: int  # how many promotions and rollbacks the log had when the question was put


def promote(
    context: Context,
    number: int,
    effective: dt.date | None = None,
    by: str | None = None,
    reason: str | None = None,
    allow_trivial: bool = False,
) -> PromoteResult:
    """Put a version in force from `effective`, or else from the first date that is not published yet.

    A version that was rejected needs a reason.
    """
    version = context.store.load_own_version(number)
    version.refuse_other_meaning(context.config)
    version.refuse_trivial(allow_trivial, "--allow-trivial")
    if effective and (effective - context.config.today()).days > _MOST_DAYS_AHEAD:
        raise Refused("bad_dates", f"--effective {effective} is more than a year ahead.", "Check the year.")

    def build_entry(state: State) -> Promoted | None:
        start = effective or state.next_date
        latest = state.standing[-1].entry if state.standing else None
        # A retry must not stack a second promotion, which the next rollback would then spend itself on.
        if latest and latest.version == number and _is_repeat(latest, effective, start):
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
            version=number,
            effective=start,
            by=identify_user(by),
            reason=reason,
            allowed_trivial=bool(version.evidence.trivial),
        )

    entry = context.store.log.append(build_entry)
    standing = entry or context.store.state.standing[-1].entry
    return {**standing.dump_as(PromotionInfo), "changed": entry is not None, "notes": version.notes}


def propose(context: Context, number: int) -> Proposal:
    """Return the proposal to promote a version, as the store stands now."""
    return {"version": number, "promotions_seen": len(list_promotions(context.store.state))}


def promote_approved(context: Context, proposal: Proposal, by: str, reason: str, allow_trivial: bool) -> PromoteResult:
    """Promote the proposed version, unless another promotion or a rollback has landed since it was proposed."""
    number = proposal["version"]
    since = list_promotions(context.store.state)[proposal["promotions_seen"] :]
    # A retry finds its own promotion there, and changes nothing.
    if any((entry["kind"], entry["version"]) != ("promote", number) for entry in since):
        raise Refused(
            "state_moved",
            f"Another promotion or a rollback landed after version {number} was put up for approval.",
            f"Look at `fairops versions`. If you still mean to, run the fit again, or `fairops promote {number}`.",
        )
    return promote(context, number, None, by, reason, allow_trivial)


def rollback(context: Context, by: str | None = None, reason: str | None = None) -> RollbackResult:
    """Undo the latest standing promotion, from the first date that is not published yet."""
    lengths_seen = len(context.store.state.promotions), len(context.store.state.standing)

    def build_entry(state: State) -> RolledBack:
        if (len(state.promotions), len(state.standing)) != lengths_seen:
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
        earlier = state.standing[:-1]
        covering = [each for each in earlier if each.covers(state.next_date or context.config.today())]
        number = (covering or earlier)[-1].entry.version
        state.refuse_rejected(number)
        context.store.load_own_version(number)
        return RolledBack(version=number, effective=state.next_date, by=identify_user(by), reason=reason)

    entry = context.store.log.append(build_entry)
    assert entry is not None
    return {**entry.dump_as(PromotionInfo), "notes": context.store.load_version(entry.version).notes}


def reject(context: Context, number: int, reason: str, by: str | None = None) -> RejectResult:
    """Log that a version was turned down, and why. It must not be in force, or be about to be."""
    context.store.load_version(number)
    if not reason.strip():
        raise Refused("bad_arguments", "A rejection is kept for its reason.", "Say why, with --reason TEXT.")

    def build_entry(state: State) -> Rejected | None:
        upcoming = state.next_date or context.config.today()
        starts = [upcoming, *(max(each.entry.effective or upcoming, upcoming) for each in state.standing)]
        promotions = [state.find_in_force(start) for start in starts]
        if any(promotion and promotion.version == number for promotion in promotions):
            message = f"Version {number} is in force, or is about to be, and a rejection would not change that."
            raise Refused("in_force", message, "Check the number. To stop it, roll back or promote another version.")
        entry = Rejected(version=number, by=identify_user(by), reason=reason)
        earlier = state.rejections.get(number)
        return None if earlier and (earlier.by, earlier.reason) == (entry.by, entry.reason) else entry

    entry = context.store.log.append(build_entry)
    return {**context.store.state.rejections[number].dump_as(RejectionInfo), "changed": entry is not None}


def _is_repeat(latest: Promoted, asked: dt.date | None, start: dt.date | None) -> bool:
    """Return whether the latest promotion starts on the date asked for or, if none was, no later than `start`."""
    if asked:
        return latest.effective == asked
    return (latest.effective or dt.date.min) <= (start or dt.date.min)
