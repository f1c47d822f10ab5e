"""The monitor DAG: check the dates that the decisions asset announces."""

from typing import Any, TypedDict

from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowFailException

from fairops.airflow.business_date import find_business_date, list_announced_dates
from fairops.airflow.deployment import Deployment, build_date_param, get_current_run, log
from fairops.errors import FairopsError, TryLater
from fairops.wording import make_printable


class CheckedDates(TypedDict):
    """What the monitor task hands on. `incidents` has the ids of those that are open."""

    dates: list[str]
    tables: list[str]
    alert: bool
    incidents: list[str]


def build_monitor_dag(project: Deployment) -> DAG:
    """Return the project's monitor DAG, which runs whenever the nightly DAG announces decisions."""
    params = {"date": build_date_param("The published date to check. Default: the day of the run, less lag_days.")}
    with project.build_dag(
        "monitor", "Check new decisions for drift.", schedule=[project.decisions], params=params
    ) as dag:

        @task
        def monitor() -> CheckedDates:
            return _monitor(project)

        # A task of its own, so that drift and a broken check look different in the grid.
        @task
        def no_open_alert(checked: Any) -> None:
            if checked["alert"]:
                raise AirflowFailException(_describe_alert(project, checked))

        checked = monitor()
        if project.options.fail_on_alert:
            no_open_alert(checked)
    return dag


def _monitor(project: Deployment) -> CheckedDates:
    """Check each date that was announced, or else the run's own date, and return what is open after the newest."""
    from fairops.jobs.monitor.job import monitor

    run = get_current_run()
    results = {}
    faults = []
    with project.open_job() as context:
        dates = list_announced_dates(run) or {
            find_business_date(run, context.config.timezone, project.options.lag_days): False
        }
        for day, backfilled in dates.items():
            try:
                results[day] = monitor(context, day, None, None, quiet=backfilled)
            except FairopsError as fault:
                # No later run hears of these events, so the dates after a faulty one are checked first.
                log.error("%s: %s", day, fault)
                faults.append(fault)
        if faults:
            # A TryLater comes first, because Airflow would not retry the task after a refusal.
            raise next((fault for fault in faults if isinstance(fault, TryLater)), faults[0])
    newest = results[max(results)]
    for incident in newest["incidents"]:
        log.warning("%s", incident["message"])
    if newest["delivery"] and (failures := newest["delivery"]["failures"]):
        raise TryLater("undelivered", f"An alert was not delivered. {' '.join(failures)}", "It waits for the next try.")
    return {
        "dates": [str(day) for day in dates],
        "tables": [result["nights"][0]["table"] for result in results.values()],
        "alert": newest["alert"],
        "incidents": [incident["id"] for incident in newest["incidents"]],
    }


def _describe_alert(project: Deployment, checked: CheckedDates) -> str:
    """Return the messages of the open incidents. They name groups, so they come from the store and not from XCom."""
    with project.open_job() as context:
        incidents = context.store.state.incidents
    messages = [incidents[each].message for each in checked["incidents"] if each in incidents]
    return make_printable("\n".join(messages) or f"A check of {checked['dates'][-1]} alerted.")
