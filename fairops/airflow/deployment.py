"""One project under Airflow: what its DAGs have in common, and how a task runs a job."""

import datetime as dt
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from airflow.sdk import DAG, Asset, CronTriggerTimetable, Param, get_current_context
from airflow.sdk.exceptions import AirflowFailException
from airflow.sdk.types import DagRunProtocol

from fairops.airflow.connections import set_variables_from
from fairops.airflow.options import DagOptions
from fairops.airflow.pages import log as log
from fairops.airflow.pages import publish_pages
from fairops.config.settings import Config
from fairops.errors import Refused
from fairops.values import compute_digest

if TYPE_CHECKING:
    from fairops.jobs.context import Context


@dataclass(frozen=True)
class Deployment:
    """A project's configuration together with its Airflow options."""

    path: Path
    config: Config  # as it was when the DAG file was parsed
    options: DagOptions

    @property
    def name(self) -> str:
        """The text with which the ids of the project's DAGs start."""
        return build_dag_prefix(self.config.name)

    @property
    def decides(self) -> bool:
        """Whether fairops makes the decisions. If not, they are made elsewhere, and it only watches them."""
        if self.options.decide is not None:
            return self.options.decide
        scores = self.config.scores
        return bool(scores.id and not scores.decision and (scores.score or scores.prediction))

    @property
    def decisions(self) -> Asset:
        """The asset that the nightly DAG updates, and that triggers the monitor DAG."""
        return Asset(f"{self.name}_decisions")

    def build_timetable(self, schedule: str | None) -> CronTriggerTimetable | None:
        """Return a timetable for a cron expression in the project's time zone, or None if there is no schedule.

        It is spelled out, because what a bare cron string means depends on Airflow's configuration.
        """
        return CronTriggerTimetable(schedule, timezone=self.config.timezone) if schedule else None

    def build_dag(
        self,
        verb: str,
        description: str,
        schedule: CronTriggerTimetable | list[Asset] | None,
        params: dict[str, Param],
        catchup_from: dt.datetime | None = None,
    ) -> DAG:
        """Return an empty DAG of this project, with its retries and tags."""
        retrying = {"retries": self.options.retries, "retry_delay": self.options.retry_delay}
        return DAG(
            f"{self.name}_{verb}",
            description=description,
            tags={"fairops", self.name},
            default_args=retrying | self.options.default_args,
            max_active_runs=1,  # dates go in order
            schedule=schedule,
            params=params,
            catchup=catchup_from is not None,
            start_date=catchup_from,
        )

    @contextmanager
    def open_job(self) -> Iterator["Context"]:
        """Yield the context in which a task runs a job, with the connections' variables set.

        A job that changes the log leaves the pages up to date. A refusal fails the task for good.
        After any other error Airflow retries, which every job allows.
        """
        from fairops.jobs.context import open_context  # not at the top: parsing should load no engine
        from fairops.jobs.index import keep_index_current

        try:
            with (
                set_variables_from(self.options.connections),
                open_context(self.path, log.info) as context,
                keep_index_current(context, self.publish),
            ):
                yield context
        except Refused as refusal:
            log.error("%s", refusal)  # on a line of its own, since Airflow folds the exception into a traceback
            raise AirflowFailException(str(refusal)) from None

    def publish(self, context: "Context", key: str | None = None) -> str | None:
        """Bring the pages that Airflow serves up to date, and return the address of the page `key` if it has one."""
        return publish_pages(context, self.name, key)


def build_dag_prefix(name: str) -> str:
    """Return a project's name in a form that can start a DAG's id."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_")[:60]
    # A digest keeps apart the names that differ only in letters that were just dropped.
    return f"fairops_{plain}" if name.isascii() and plain else f"fairops_{plain}{compute_digest(name)[:6]}"


def get_current_run() -> DagRunProtocol:
    """Return the DAG run of the task that is running."""
    return get_current_context()["dag_run"]


def write_run_note(note: str) -> None:
    """Put a note on the page of the running DAG run, unless a person has written one there."""
    from fairops.report.markdown import NOTE_HEADING

    if (get_current_run().note or NOTE_HEADING).startswith(NOTE_HEADING):
        get_current_context()["ti"].update_dagrun_note(note)


def build_date_param(description: str) -> Param:
    """Return an optional date field for a DAG's trigger form."""
    return Param(None, type=["null", "string"], format="date", description=description)


def subtract_days(day: dt.date, days: int | None) -> dt.date | None:
    """Return the date this many days earlier, or None if no number of days is set."""
    return day - dt.timedelta(days) if days else None
