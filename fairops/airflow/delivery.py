"""The task that brings the tables of [deliver] up to the log."""

from typing import Any

from airflow.sdk import task

from fairops.airflow.deployment import Deployment, log


def add_delivery(project: Deployment, after: Any) -> None:
    """Add a `deliver` task behind another one of the DAG that is being built, if the project delivers tables.

    It is a task of its own, so that a warehouse that is down is retried without holding up the night or its checks.
    """
    if project.config.deliver is None:
        return

    @task
    def deliver() -> None:
        from fairops.jobs.deliver import job

        with project.open_job() as context:
            for table in job.deliver(context)["tables"]:
                log.info("%s: %s", table["table"], ", ".join(table["dates"]) or "up to date")

    after >> deliver()
