"""The results of `monitor` and `status`."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from fairops.criteria import Rate
from fairops.results.common import Group
from fairops.results.delivery import EndsWithDelivery, TableStatus
from fairops.results.nights import LateRows
from fairops.results.versions import PromotionInfo

CheckKind = Literal[
    "score_drift",
    "selection_rate",
    "group_mix",
    "held_rows",
    "volume",
    "roc_drift",
    "parity_gap",
    "label_coverage",
]
Verdict = Literal["ok", "alert", "insufficient_evidence"]
Severity = Literal["low", "medium", "high"]


class CheckInfo(TypedDict):
    """One check of one night. `value` is how far something moved, and `margin` how far ordinary nights move it."""

    kind: CheckKind
    group: Group | None
    rate: Rate | None
    verdict: Verdict
    severity: Severity | None
    value: float | None
    margin: float | None
    people: float
    reference_people: float
    version: int | None
    first_date: str | None
    last_date: str | None
    nights: int
    summary: str
    finding: bool
    details: dict[str, float | str | Group | None]


class CheckedNight(TypedDict):
    """One date's checks, and where their table is stored."""

    date: str
    checks: list[CheckInfo]
    table: str


class IncidentState(TypedDict):
    """The alerts that one cause has raised."""

    id: str
    subject: str
    kinds: list[CheckKind]
    group: Group | None
    version: int | None
    since: str
    opened: str
    resolved: str | None
    summary: str
    announced: bool
    severity: Severity
    impact: float
    last_alert: str | None
    pauses: list[list[str]]
    is_quiet: bool
    next_step: str | None
    ending: str | None


class IncidentInfo(IncidentState):
    """An incident, with the message that every target is sent."""

    message: str


class Delivery(TypedDict):
    """How many messages were sent, how many still wait, and why."""

    sent: int
    waiting: int
    failures: list[str]


class MonitorResult(EndsWithDelivery):
    """The result of `monitor`. `alert` says whether one is open as of the last date."""

    alert: bool
    nights: list[CheckedNight]
    incidents: list[IncidentInfo]
    notes: list[str]
    late_rows: list[LateRows]
    delivery: Delivery | None


class LastNight(TypedDict):
    """The newest published night. `accepted` is null once it is purged."""

    date: str
    revision: int
    version: int
    rows: int
    accepted: int | None
    held: int
    held_by_reason: dict[str, int]
    overridden: NotRequired[int]  # rows that people decided, if any ever did; the other figures are the rule's


class StatusResult(TypedDict):
    """The result of `status`. `version` is the one in force on the next night."""

    name: str
    version: int | None
    notes: list[str]
    scheduled_promotions: list[PromotionInfo]
    last_night: LastNight | None
    missing_nights: list[str]
    withdrawn_nights: list[str]
    late_rows: list[LateRows]
    last_monitored: str | None
    incidents: list[IncidentInfo]
    undelivered_messages: int
    tables: NotRequired[list[TableStatus]]  # if [deliver] is set
