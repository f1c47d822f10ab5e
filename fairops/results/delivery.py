"""The results of `deliver` and `metrics`, and what other commands say of the tables of [deliver]."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from fairops.results.common import Problem

TableKind = Literal["decisions", "metrics"]


class TableDelivery(TypedDict):
    """What one delivery did to one table: the dates that it wrote or removed, and the `problem` that stopped it."""

    kind: TableKind
    table: str
    dates: list[str]
    problem: Problem | None


class EndsWithDelivery(TypedDict):
    """The result of a command that ends with `deliver`. It has `tables` only if [deliver] is set."""

    tables: NotRequired[list[TableDelivery]]


class DeliverResult(TypedDict):
    """The result of `deliver`."""

    tables: list[TableDelivery]


class TableStatus(TypedDict):
    """What the log knows of one table. `failure` is the error code of the last delivery, if that one failed."""

    kind: TableKind
    table: str
    behind: list[str]  # the dates that have changed since it was delivered
    last_attempt: str | None
    failure: str | None


class MetricRow(TypedDict):
    """One row of the metrics table. `group` is null for a figure on all groups."""

    date: str
    version: int | None
    group: str | None
    metric: str
    value: float
    low: float | None
    high: float | None
    people: float | None


class MetricsResult(TypedDict):
    """The result of `metrics`: Prometheus' text, and the newest rows of the metrics table, which it includes."""

    text: str
    rows: list[MetricRow]
