"""What Airflow needs to know beyond fairops.toml. docs/airflow.md describes each option."""

import datetime as dt
from typing import Annotated, TypedDict

from pydantic import Field

from fairops.config.settings import Cron
from fairops.values import Value

Duration = Annotated[dt.timedelta, Field(gt=dt.timedelta(0))]
# A connection's id, for its URL, or the id and one of its fields.
ConnectionPart = str | tuple[str, str]


class DagOptions(Value):
    """The checked options of a project's DAGs, with their defaults."""

    connections: dict[str, ConnectionPart] = Field(default_factory=dict)  # by environment variable
    decide: bool | None = None

    fit_schedule: Cron | None = None
    fit_days: int | None = Field(default=None, gt=0)
    approvers: dict[str, str] = Field(default_factory=dict)  # names, by user id
    approval_deadline: Duration = dt.timedelta(days=7)

    lag_days: int = Field(default=0, ge=0, le=366)
    catchup_from: dt.date | None = None
    batch_deadline: Duration = dt.timedelta(hours=6)
    poke_interval: Duration = dt.timedelta(minutes=5)

    fail_on_alert: bool = True

    audit_schedule: Cron | None = "0 6 1 * *"
    audit_days: int = Field(default=365, gt=0)

    retries: int = Field(default=3, ge=0)
    retry_delay: Duration = dt.timedelta(minutes=5)
    default_args: dict[str, object] = Field(default_factory=dict)


class DagKeywords(TypedDict, total=False):
    """The same options as keywords of `project_dags` and `dags_of_all`, for type checkers and editors."""

    connections: dict[str, ConnectionPart]
    decide: bool | None
    fit_schedule: str | None
    fit_days: int | None
    approvers: dict[str, str]
    approval_deadline: dt.timedelta | float
    lag_days: int
    catchup_from: dt.date | str | None
    batch_deadline: dt.timedelta | float
    poke_interval: dt.timedelta | float
    fail_on_alert: bool
    audit_schedule: str | None
    audit_days: int
    retries: int
    retry_delay: dt.timedelta | float
    default_args: dict[str, object]
