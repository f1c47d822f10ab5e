"""Asks a person, on Airflow's Required Actions page, whether a version should be promoted."""

from textwrap import indent
from typing import TYPE_CHECKING, TypedDict

from airflow.providers.standard.operators.hitl import request_input
from airflow.sdk import Param
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from fairops.airflow.deployment import Deployment
from fairops.results.versions import VersionInfo
from fairops.wording import format_percent

if TYPE_CHECKING:
    from fairops.jobs.promote import Proposal

APPROVE, REJECT = "Approve", "Reject"


class Question(TypedDict):
    """What the report task hands to the approval."""

    version: int
    in_force: int | None
    promotions_seen: int
    report: str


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
    from fairops.jobs.versions import show

    number = proposal["version"]
    if number == proposal["in_force"]:
        raise AirflowSkipException(f"Version {number} is in force already.")
    with project.open_job() as context:
        version = show(context, number)
    answer = request_input(
        subject=f"Promote version {number} of {project.config.name}?",
        body=_format_evidence(version, proposal),
        options=[APPROVE, REJECT],
        defaults=REJECT,
        params=_build_form(version),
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
        "reason": Param(None, type=["null", "string"], description="Kept in the store's log, whichever you answer.")
    }
    if version["trivial"]:
        form["allow_trivial"] = Param(False, type="boolean", description="Promote it although it ignores the score.")
    return form


def _format_evidence(version: VersionInfo, proposal: Question) -> str:
    """Return the version's main figures and notes as Markdown, for the approver to read."""
    lines = [
        f"In force now: {proposal['in_force'] or 'none'}",
        f"Criterion: {version['settings']['criterion']}, tolerance {version['settings']['tolerance']:g}",
        f"Loss per person: {version['expected_loss']:.6g} (one threshold: {version['single_threshold_loss']:.6g})",
        *(f"Gap in {rate}: {gap:.4f}" for rate, gap in version["gaps"].items() if gap is not None),
        f"Decided by a coin: {format_percent(version['randomized_share'])}",
        *version["notes"],
        f"Report: {proposal['report']}",
    ]
    # As a code block, since notes quote group names and the page renders Markdown.
    return indent("\n".join(lines), "    ")
