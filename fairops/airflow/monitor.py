"""The monitor DAG: check the dates that the decisions asset announces."""

from typing import Any

from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowFailException

from fairops.airflow.dates import announced_dates, business_date
from fairops.airflow.deployment import Deployment, date_param, log, this_run
from fairops.errors import TryLater
from fairops.values import Result


def monitor_dag(project: Deployment) -> DAG:
    params = {"date": date_param("The published date to check. Default: the day of the run, less lag_days.")}
    with project.dag("monitor", "Check new decisions for drift.", schedule=[project.decisions], params=params) as dag:

        @task
        def monitor() -> Result:
            return _monitor(project)

        # A task of its own, so that drift and a broken check look different in the grid.
        @task
        def no_open_alert(checked: Any) -> None:
            if checked["alert"]:
                raise AirflowFailException(f"An alert is open as of {checked['dates'][-1]}. See `fairops status`.")

        checked = monitor()
        if project.options.fail_on_alert:
            no_open_alert(checked)
    return dag


def _monitor(project: Deployment) -> Result:
    from fairops.jobs.monitor import monitor

    run = this_run()
    with project.job() as context:
        dates = announced_dates(run) or {business_date(run, context.config.timezone, project.options.lag_days): False}
        results = [monitor(context, day, None, None, quiet=backfilled) for day, backfilled in dates.items()]
    newest = results[-1]
    for incident in newest["incidents"]:
        log.warning("Incident %(id)s is open. %(summary)s", incident)
    if failures := newest["delivery"]["failures"]:
        raise TryLater("undelivered", f"An alert was not delivered. {' '.join(failures)}", "It waits for the next try.")
    return {
        "dates": [str(day) for day in dates],
        "tables": [result["nights"][0]["table"] for result in results],
        "alert": newest["alert"],
        "incidents": [incident["id"] for incident in newest["incidents"]],
    }
