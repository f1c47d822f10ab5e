"""A promotion that waits for someone's approval, during which the store may move on."""

from typing import TypedDict

from fairops.errors import Refused
from fairops.jobs.context import Context
from fairops.jobs.promote import promote
from fairops.jobs.versions import list_promotions
from fairops.results.versions import PromoteResult


class Proposal(TypedDict):
    """What an approver is asked about. It passes from task to task as JSON."""

    version: int
    promotions_seen: int  # how many promotions and rollbacks the log had when the question was put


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
