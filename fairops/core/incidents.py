"""Alerts as incidents: one opens, may get worse, and resolves. One cause is one incident."""

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence

from pydantic import Field

from fairops.core.checks import GONE, OF_ONE_GROUP, SEVERITIES, Check, Kind, Severity, subject_of
from fairops.core.groups import Group
from fairops.values import Result, Value, digest_of

_REFIT = (
    "Ask the score's owner what changed upstream. If the change is real and lasting, refit on recent data, "
    "compare with `fairops diff`, and promote."
)
# In the order in which a message tells them: what happens to people first.
NEXT_STEPS: dict[Kind, str] = {
    "held_rows": "See held_by_reason in `fairops status`, correct the source, and apply the date again.",
    "selection_rate": _REFIT,
    "parity_gap": "Run `fairops audit` on these dates, tell whoever answers for the rule, and refit or roll back.",
    "roc_drift": "Check the outcomes first. If they are right, the thresholds no longer give their rates: refit.",
    "score_drift": _REFIT,
    "group_mix": "Check that the batch is whole and how its groups are filled in. A lasting change needs a refit.",
    "volume": "Check that the batch is whole and not doubled. Late rows join it if you apply the date again.",
    "label_coverage": "Check the outcomes source, outcomes.matures_after_days and outcomes.observed_for.",
}
_MOST_SUMMARIES = 4
# In batches. A cause that has lasted must stay away for a while, and one that has come back for over a week.
_LASTING, _QUIET_AFTER_LASTING, _QUIET_AFTER_RELAPSE = 8, 3, 8
_RELAPSE_WITHIN, _LASTING_RELAPSE_WITHIN = 14, 35


class Told(Value):
    """The worst that messages have said of an incident."""

    severity: Severity
    impact: float
    harms: list[str]


class Incident(Value):
    id: str
    subject: str
    kinds: list[Kind]  # every check that has alerted in it
    group: Group | None
    version: int | None
    since: dt.date  # the first night of the evidence that opened it
    opened: dt.date
    resolved: dt.date | None = None
    summary: str
    announced: bool = False
    severity: Severity = "medium"  # on the last night that it alerted
    impact: float = 0.0
    harms: list[str] = Field(default_factory=list)
    checks: dict[str, dt.date] = Field(default_factory=dict)  # by name, with the date on which each first alerted
    last_alert: dt.date | None = None
    pauses: list[tuple[dt.date, dt.date]] = Field(default_factory=list)  # from being resolved to opening again
    next_step: str | None = None
    told: Told | None = None
    ending: str | None = None  # why it was closed, if not because nights are ordinary again

    @property
    def message(self) -> str:
        """What `status`, Airflow and every target are told."""
        version = f", version {self.version}" if self.version else ""
        step = self.next_step or NEXT_STEPS[self.kinds[0]]
        about = f"Severity {self.severity}, since {self.since} (incident {self.id}{version})."
        return f"{self.summary} {about} Next: {step}"

    @property
    def is_worse_than_told(self) -> bool:
        if self.told is None:
            return self.severity == "high"
        told = self.told
        has_doubled = self.impact >= max(2 * told.impact, told.impact + 0.1)
        a_third_more_are_lost = 1 - self.impact < 2 / 3 * (1 - told.impact) and self.impact > told.impact + 0.02
        is_more_severe = SEVERITIES.index(self.severity) > SEVERITIES.index(told.severity)
        return has_doubled or a_third_more_are_lost or is_more_severe or bool(set(self.harms) - set(told.harms))

    def describe(self) -> Result:
        return self.model_dump(mode="json", exclude={"told", "checks", "harms"}) | {"message": self.message}

    def as_told(self) -> "Incident":
        earlier = self.told or Told(severity="low", impact=0.0, harms=[])
        severity = max(self.severity, earlier.severity, key=SEVERITIES.index)
        told = Told(severity=severity, impact=max(self.impact, earlier.impact), harms=self.harms)
        return self.but(announced=True, told=told)

    def is_open_on(self, day: dt.date) -> bool:
        is_paused = any(resolved <= day < reopened for resolved, reopened in self.pauses)
        return self.opened <= day < (self.resolved or dt.date.max) and not is_paused

    def before(self, day: dt.date) -> "Incident":
        """Return it as open or resolved as it was before this date, which is the last that was checked."""
        if self.pauses and self.pauses[-1][1] == day:
            return self.but(resolved=self.pauses[-1][0], pauses=self.pauses[:-1])
        return self.but(resolved=None) if self.resolved == day else self


def advance(
    known: Sequence[Incident], checks: Sequence[Check], days: Sequence[dt.date], outcomes_unread: bool = False
) -> list[Incident]:
    """Return the incidents that were open or now are, after the checks of the last of `days`, the batches so far."""
    latest = {incident.subject: incident for incident in sorted(known, key=lambda each: each.resolved or dt.date.max)}
    still_open = {subject: incident for subject, incident in latest.items() if not incident.resolved}
    alerts = _alerts_by_subject(checks, still_open)
    # A gap moves between the incidents of its groups, and is news only once.
    has_gap = any("parity_gap" in incident.harms for incident in still_open.values())
    moved = []
    for subject in dict.fromkeys([*still_open, *alerts]):
        if subject in alerts:
            incident = still_open.get(subject) or _relapse(latest.get(subject), alerts[subject], days)
            moved.append(_alerting(incident, subject, alerts[subject], days[-1], has_gap))
        else:
            moved.append(_quiet(still_open[subject], checks, days, outcomes_unread))
    return moved


def _alerts_by_subject(checks: Sequence[Check], still_open: dict[str, Incident]) -> dict[str, list[Check]]:
    """A gap joins the incident of a group of its pair that has drifted, since that is its cause."""
    alerts: dict[str, list[Check]] = defaultdict(list)
    for check in sorted((each for each in checks if each.verdict == "alert"), key=lambda c: c.kind == "parity_gap"):
        pair = (check.details.get(end) for end in ("lowest_group", "highest_group"))
        drifts = [subject_of("score_drift", group) for group in pair if isinstance(group, dict)]
        causes = [each for each in drifts if each in alerts or each in still_open]
        cause = max(causes, key=lambda each: max((c.impact for c in alerts.get(each, [])), default=0), default=None)
        alerts[cause if cause and check.subject not in still_open else check.subject].append(check)
    return alerts


def _relapse(resolved: Incident | None, alerts: list[Check], days: Sequence[dt.date]) -> Incident | None:
    """Return the incident open again, if it was resolved so lately that this is likely the same cause."""
    if resolved is None or resolved.resolved is None or resolved.version not in {check.version for check in alerts}:
        return None
    within = _LASTING_RELAPSE_WITHIN if _has_lasted(resolved, days) else _RELAPSE_WITHIN
    if sum(day > resolved.resolved for day in days) > within:
        return None
    pauses = [*resolved.pauses, (resolved.resolved, days[-1])] if resolved.resolved < days[-1] else resolved.pauses
    since = min(check.first_date or days[-1] for check in alerts)
    return resolved.but(
        resolved=None, pauses=pauses, since=since, ending=None, announced=False, told=None, harms=[], checks={}
    )


def _alerting(incident: Incident | None, subject: str, alerts: list[Check], day: dt.date, has_gap: bool) -> Incident:
    if incident is None:
        incident = Incident(
            id=f"{day}-{digest_of(subject)[:6]}",
            subject=subject,
            kinds=[],
            group=None,
            version=None,
            since=min(check.first_date or day for check in alerts),
            opened=day,
            summary="",
        )
    order = list(NEXT_STEPS)
    leading = sorted(alerts, key=lambda c: (-SEVERITIES.index(c.severity or "low"), order.index(c.kind), -c.impact))
    if any(check.kind == "selection_rate" for check in alerts):
        # It and score_drift tell of the same decisions, and it does so more plainly.
        leading.sort(key=lambda check: check.kind == "score_drift")
    groups = [check.group for check in alerts if check.group]
    harms = [harm for harm in map(_harm, alerts) if harm and not (has_gap and harm == "parity_gap")]
    projections = [str(text) for check in leading if (text := check.details.get("projection"))]
    return incident.but(
        kinds=list(dict.fromkeys([*incident.kinds, *(check.kind for check in alerts)])),
        group=groups[0] if groups and all(group == groups[0] for group in groups) else _own_group(incident),
        version=alerts[0].version,
        summary=" ".join([*(check.summary for check in leading[:_MOST_SUMMARIES]), *projections[:1]]),
        severity=max((check.severity or "low" for check in alerts), key=SEVERITIES.index),
        impact=round(max(check.impact for check in alerts), 2),
        harms=list(dict.fromkeys([*incident.harms, *harms])),
        checks={check.name: day for check in alerts} | incident.checks,
        last_alert=day,
        next_step=NEXT_STEPS[leading[0].kind],
    )


def _own_group(incident: Incident) -> Group | None:
    return None if incident.subject in NEXT_STEPS else incident.group


def _harm(check: Check) -> str | None:
    """Return the kind of harm, of which a new one is worth a message. Scores alone harm nobody."""
    if check.kind in (*OF_ONE_GROUP, "parity_gap"):
        return check.kind if check.kind != "score_drift" and check.severity != "low" else None
    return check.name if check.severity == "high" else None


def _quiet(incident: Incident, checks: Sequence[Check], days: Sequence[dt.date], outcomes_unread: bool) -> Incident:
    """Return an incident none of whose checks has alerted, resolved if they show that it is over."""
    day, own = days[-1], [check for check in checks if check.subject == incident.subject]
    if any(check.summary.endswith(GONE) for check in own):
        return incident.but(resolved=day, ending=f"It is closed because {GONE}")
    # Without outcomes, nobody knows whether its version's cohorts are still the ones that mature.
    own += [check for check in checks if check.kind == "parity_gap" != incident.subject]
    mine = [c for c in own if c.kind in incident.kinds and (outcomes_unread or c.version == incident.version)]
    # Having nobody to look at is no sign that the trouble is over, unless its version has been replaced.
    if {check.kind for check in mine} - {check.kind for check in mine if check.value is not None}:
        return incident
    needed = _QUIET_AFTER_RELAPSE if incident.pauses else _QUIET_AFTER_LASTING if _has_lasted(incident, days) else 1
    quiet = max(sum(each > (incident.last_alert or dt.date.min) for each in days), 1)
    return incident.but(resolved=day) if quiet >= needed or not mine else incident


def _has_lasted(incident: Incident, days: Sequence[dt.date]) -> bool:
    return sum(incident.since <= day <= (incident.last_alert or incident.opened) for day in days) >= _LASTING
