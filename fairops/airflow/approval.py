"""Asks a person, on Airflow's Required Actions page, whether a version should be promoted."""

from typing import TYPE_CHECKING, NotRequired, TypedDict

from airflow.providers.standard.operators.hitl import request_input
from airflow.sdk import Param
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from fairops.airflow.deployment import Deployment
from fairops.results.versions import VersionInfo

if TYPE_CHECKING:
    from fairops.jobs.promote import Proposal

APPROVE, REJECT = "Approve", "Reject"


class Question(TypedDict):
    """What the report task hands to the approval."""

    version: int
    in_force: int | None
    promotions_seen: int
    report: str
    url: NotRequired[str | None]  # of the report, if Airflow serves it. Runs that began under 0.1.0 lack it.


class Answer(TypedDict):
    """What the approver said, and about which proposal."""

    proposal: "Proposal"
    approved: bool
    by: str
    reason: str | None
    allow_trivial: bool


def ask_approval(project: Deployment, proposal: Question) -> Answer:
    """Put the question to the approvers, and return their answer.

    The task holds no worker while it waits, and runs again from its start once there is an answer.
    """
    from fairops.jobs.report import review
    from fairops.report.markdown import write_approval_form

    number = proposal["version"]
    if number == proposal["in_force"]:
        raise AirflowSkipException(f"Version {number} is in force already.")
    with project.open_job() as context:
        seen, cost_unit = review(context, number), context.config.report.cost_unit
    url = proposal.get("url")
    answer = request_input(
        subject=f"Promote version {number} of {project.config.name}?",
        body=write_approval_form(seen.version, seen.standing, seen.change, cost_unit, url, seen.is_restricted),
        options=[APPROVE, REJECT],
        defaults=REJECT,
        params=_build_form(seen.version),
        assigned_users=[{"id": user_id, "name": name} for user_id, name in project.options.approvers.items()] or None,
        timeout=project.options.approval_deadline,
        # If the fit is run again meanwhile, Airflow fails this try for its unread answer, and the next asks anew.
        key=f"version {number} after {proposal['promotions_seen']} promotions",
    )
    if answer["timedout"] or answer["responded_by_user"] is None:
        raise AirflowFailException(f"Nobody answered in time, so version {number} is not promoted. Clear this task.")
    return {
        "proposal": {"version": number, "promotions_seen": proposal["promotions_seen"]},
        "approved": answer["chosen_options"] == [APPROVE],
        "by": answer["responded_by_user"]["name"],
        "reason": answer["params_input"].get("reason"),
        "allow_trivial": bool(answer["params_input"].get("allow_trivial")),
    }


def _build_form(version: VersionInfo) -> dict[str, Param]:
    """Return the fields that the approver can fill in: a reason, and consent if the rule ignores the score."""
    form = {
        "reason": Param(
            None, type=["null", "string"], title="Reason", description="Kept in the store's log, whichever you answer."
        )
    }
    if version["trivial"]:
        form["allow_trivial"] = Param(
            False, type="boolean", title="Allow a trivial rule", description="Promote it although it ignores the score."
        )
    return form
