"""A promotion that waits for someone's approval, during which the store may move on."""

from fairops.errors import Refused
from fairops.jobs.context import Context
from fairops.jobs.promote import promote
from fairops.jobs.versions import promotion_log, version_in_force
from fairops.values import Result


def propose(context: Context, number: int) -> Result:
    """What the approver is asked: this version, in place of that one."""
    seen = len(promotion_log(context.store.log.state()))
    return {"version": number, "in_force": version_in_force(context), "promotions_seen": seen}


def promote_approved(context: Context, proposal: Result, by: str, reason: str, allow_trivial: bool) -> Result:
    number = proposal["version"]
    since = promotion_log(context.store.log.state())[proposal["promotions_seen"] :]
    # A retry finds its own promotion there, and changes nothing.
    if any((entry["kind"], entry["version"]) != ("promote", number) for entry in since):
        raise Refused(
            "state_moved",
            f"Another promotion or a rollback landed after version {number} was put up for approval.",
            f"Look at `fairops versions`. If you still mean to, run the fit again, or `fairops promote {number}`.",
        )
    return promote(context, number, None, by, reason, allow_trivial)
