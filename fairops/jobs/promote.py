"""Promote and rollback. Neither can reach a date that is already published."""

import datetime as dt

from fairops.core.findings import TRIVIAL_WORDS
from fairops.errors import Refused
from fairops.jobs.context import Context, who
from fairops.store.entries import Promoted, RolledBack
from fairops.store.state import State
from fairops.values import Result


def promote(
    context: Context,
    number: int,
    effective: dt.date | None = None,
    by: str | None = None,
    reason: str | None = None,
    allow_trivial: bool = False,
) -> Result:
    version = context.store.version(number)
    version.refuse_other_meaning(context.config)
    if (trivial := version.evidence.trivial) and not allow_trivial:
        raise Refused(
            "trivial_rule",
            f"Version {number} {TRIVIAL_WORDS[trivial]}.",
            f"See why with `fairops show {number}`. To promote it all the same, pass --allow-trivial.",
        )

    def entry_for(state: State) -> Promoted | None:
        start = effective or state.next_date
        latest = state.standing[-1].entry if state.standing else None
        # A retry must not stack a second promotion, which the next rollback would then spend itself on.
        if latest and latest.version == number and _repeats(latest, effective, start):
            return None
        if start and state.next_date and start < state.next_date:
            raise Refused(
                "backdated",
                f"A promotion cannot start on {start}: batches are published up to {max(state.live)}.",
                f"Start on {state.next_date} or later. "
                f"To correct a night, use `fairops apply --date D --revise --version {number} --reason TEXT`.",
            )
        return Promoted(version=number, effective=start, by=who(by), reason=reason, allowed_trivial=bool(trivial))

    entry = context.store.log.append(entry_for)
    standing = entry or context.store.log.state().standing[-1].entry
    return standing.as_dict() | {"changed": entry is not None, "notes": version.notes}


def rollback(context: Context, by: str | None = None, reason: str | None = None) -> Result:
    seen = len(context.store.log.state().promotions), len(context.store.log.state().standing)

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
        return RolledBack(
            version=(covering or earlier)[-1].entry.version, effective=state.next_date, by=who(by), reason=reason
        )

    entry = context.store.log.append(entry_for)
    assert entry is not None
    return entry.as_dict() | {"notes": context.store.version(entry.version).notes}


def _repeats(latest: Promoted, asked: dt.date | None, start: dt.date | None) -> bool:
    if asked:
        return latest.effective == asked
    return (latest.effective or dt.date.min) <= (start or dt.date.min)
