"""One project under Airflow: what its DAGs have in common, and how a task runs a job."""

import datetime as dt
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from airflow.sdk import DAG, Asset, CronTriggerTimetable, Param, get_current_context
from airflow.sdk.exceptions import AirflowFailException
from airflow.sdk.types import DagRunProtocol

from fairops.airflow.connections import variables_from
from fairops.airflow.options import DagOptions
from fairops.config.settings import Config
from fairops.errors import Refused
from fairops.values import digest_of

if TYPE_CHECKING:
    from fairops.jobs.context import Context

# Airflow shows this logger's INFO lines in the task's log.
log = logging.getLogger("airflow.task.fairops")


@dataclass(frozen=True)
class Deployment:
    path: Path
    config: Config  # as it was when the DAG file was parsed
    options: DagOptions

    @property
    def name(self) -> str:
        return identifier(self.config.name)

    @property
    def decides(self) -> bool:
        """False where decisions are made elsewhere, and fairops only watches them."""
        scores = self.config.scores
        return bool(scores.id and not scores.decision) if self.options.decide is None else self.options.decide

    @property
    def decisions(self) -> Asset:
        return Asset(f"{self.name}_decisions")

    def cron(self, schedule: str | None) -> CronTriggerTimetable | None:
        """Spelled out, because what a bare cron string means depends on Airflow's configuration."""
        return CronTriggerTimetable(schedule, timezone=self.config.timezone) if schedule else None

    def dag(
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
    def job(self) -> Iterator["Context"]:
        """A refusal fails the task for good. After any other error Airflow retries, which every job allows."""
        from fairops.jobs.context import opened  # not at the top: parsing should load no engine

        try:
            with variables_from(self.options.connections), opened(self.path, log.info) as context:
                yield context
        except Refused as refusal:
            raise AirflowFailException(str(refusal)) from None


def identifier(name: str) -> str:
    """A project's name as the start of DAG ids."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_")[:60]
    # Names that lose letters here must not lose their difference.
    return f"fairops_{plain}" if name.isascii() and plain else f"fairops_{plain}{digest_of(name)[:6]}"


def this_run() -> DagRunProtocol:
    return get_current_context()["dag_run"]


def date_param(description: str) -> Param:
    return Param(None, type=["null", "string"], format="date", description=description)


def days_before(day: dt.date, days: int | None) -> dt.date | None:
    return day - dt.timedelta(days) if days else None
