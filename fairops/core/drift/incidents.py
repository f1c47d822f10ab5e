"""Alerts as incidents: one opens, may get worse, and resolves. One cause is one incident."""

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from fairops.core.drift.checks import (
    GONE,
    HIGH_IMPACT,
    NEW_LEVEL_DAYS,
    OF_ONE_GROUP,
    SEVERITIES,
    Check,
    CheckKind,
    Severity,
    check_name,
    subject_of,
)
from fairops.core.groups import Group, name_of
from fairops.values import Value, digest_of

_REFIT = (
    "Ask the score's owner what changed upstream. If the change is real and lasting, refit on recent data, "
    "compare with `fairops diff`, and promote."
)
_REVISE = "If a fault of those nights has been corrected since, revise them."
# In the order in which a message tells them: what happens to people first.
NEXT_STEPS: dict[CheckKind, str] = {
    "held_rows": "See held_by_reason in `fairops status`. Correct the source and apply the date again, "
    "or for a real new group, refit.",
    "selection_rate": _REFIT,
    "parity_gap": "Run `fairops audit` on these dates, tell whoever answers for the rule, and refit or roll back. "
    + _REVISE,
    "roc_drift": "Check the outcomes first. If they are right, the thresholds no longer give their rates: refit. "
    + _REVISE,
    "score_drift": _REFIT,
    "group_mix": "Check that the batch is whole and how its groups are filled in. A lasting change needs a refit.",
    "volume": "Check that the batch is whole and not doubled. Late rows join it if you apply the date again.",
    "label_coverage": "Check the outcomes source, outcomes.matures_after_days and outcomes.observed_for.",
}
_DECIDED_ELSEWHERE = (
    "Run `fairops audit` on these dates, and ask whoever makes the decisions what changed. "
    "If it is meant, move the reference window."
)
_MANY_GROUPS = "drift of many groups"
_MOST_GROUP_INCIDENTS = 8  # when more groups drift at once, they have one cause
_MOST_SUMMARIES = 4
# In batches. A cause that has lasted must stay away for a while, and one that has come back for over a week.
_LASTING, _QUIET_AFTER_LASTING, _QUIET_AFTER_RELAPSE = 8, 3, 8
_RELAPSE_WITHIN, _LASTING_RELAPSE_WITHIN = 14, 90
_OLD = 28  # longer than a run of wild nights lasts
_FADING = 0.8  # what was told of a harm shrinks by this each night that the harm is less, so that its return is news


class Incident(Value):
    id: str
    subject: str
    kinds: list[CheckKind]  # every check that has alerted in it
    group: Group | None
    version: int | None
    since: dt.date  # the first night of the evidence that opened it
    opened: dt.date
    resolved: dt.date | None = None
    summary: str
    announced: bool = False
    severity: Severity = "medium"  # on the last night that it alerted
    impact: float = 0.0
    harms: dict[str, float] = Field(default_factory=dict)  # the impact of each kind of harm on that night
    told: dict[str, float] = Field(default_factory=dict)  # and as people last heard of it
    worst: str | None = None  # the leading sentence of the night with the highest impact
    worst_impact: float = 0.0
    checks: dict[str, dt.date] = Field(default_factory=dict)  # by name, with the date on which each first alerted
    last_alert: dt.date | None = None
    pauses: list[tuple[dt.date, dt.date]] = Field(default_factory=list)  # from being resolved to opening again
    is_quiet: bool = False  # still open, although no check alerted on the last night
    next_step: str | None = None
    ending: str | None = None  # why it was closed, if not because nights are ordinary again

    @property
    def message(self) -> str:
        """What `status`, Airflow and every target are told."""
        version = f", version {self.version}" if self.version else ""
        step = self.next_step or NEXT_STEPS[self.kinds[0]]
        about = f"Severity {self.severity}, since {self.since} (incident {self.id}{version})."
        quiet = " No check alerted on the last night, which does not yet show that it is over." if self.is_quiet else ""
        return f"{self.summary}{quiet} {about} Next: {step}"

    @property
    def news(self) -> Literal["worse", "new harm"] | None:
        """What has happened since it was last told, if that is worth another message."""
        if self.last_alert is None:
            return None
        if any(_is_much_worse(self.told[harm], impact) for harm, impact in self.harms.items() if harm in self.told):
            return "worse"
        return "new harm" if self.harms.keys() - self.told.keys() else None

    def as_told(self) -> "Incident":
        return self.but(announced=True, told=self.told | self.harms)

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
    moved = []
    for subject in dict.fromkeys([*still_open, *alerts]):
        if subject in alerts:
            incident = still_open.get(subject) or _relapse(latest.get(subject), alerts[subject], days)
            moved.append(_alerting(incident or _new(subject, alerts[subject], days[-1]), alerts[subject], days[-1]))
        else:
            moved.append(_quiet(still_open[subject], checks, days, outcomes_unread).but(is_quiet=True))
    return moved


def _is_much_worse(told: float, impact: float) -> bool:
    has_doubled = impact >= max(2 * told, told + 0.1)
    a_third_more_are_affected = 1 - impact < 2 / 3 * (1 - told)
    return impact >= told + 0.05 and (has_doubled or a_third_more_are_affected or told < HIGH_IMPACT <= impact)


def _alerts_by_subject(checks: Sequence[Check], still_open: dict[str, Incident]) -> dict[str, list[Check]]:
    """Many groups that drift at once share an incident. A gap joins that of a group of its pair that has drifted."""
    alerting = [check for check in checks if check.verdict == "alert"]
    newly_drifting = {check.subject for check in alerting if check.kind in OF_ONE_GROUP} - still_open.keys()
    are_many = _MANY_GROUPS in still_open or len(newly_drifting) > _MOST_GROUP_INCIDENTS
    alerts: dict[str, list[Check]] = defaultdict(list)
    for check in sorted(alerting, key=lambda each: each.kind == "parity_gap"):
        subject = _MANY_GROUPS if are_many and check.subject in newly_drifting else check.subject
        if check.kind == "parity_gap" and subject not in still_open:
            pair = (check.details.get(end) for end in ("lowest_group", "highest_group"))
            drifts = [*(subject_of("score_drift", group) for group in pair if isinstance(group, dict)), _MANY_GROUPS]
            causes = [each for each in drifts if each in alerts or each in still_open] or [subject]
            subject = max(causes, key=lambda each: max((other.impact for other in alerts.get(each, [])), default=0))
        alerts[subject].append(check)
    return alerts


def _new(subject: str, alerts: list[Check], day: dt.date) -> Incident:
    since, name = min(check.first_date or day for check in alerts), f"{day}-{digest_of(subject)[:6]}"
    return Incident(id=name, subject=subject, kinds=[], group=None, version=None, since=since, opened=day, summary="")


def _relapse(resolved: Incident | None, alerts: list[Check], days: Sequence[dt.date]) -> Incident | None:
    """Return the incident open again, if it was resolved so lately that this is likely the same cause."""
    if resolved is None or resolved.resolved is None or resolved.version not in {check.version for check in alerts}:
        return None
    within = _LASTING_RELAPSE_WITHIN if _has_lasted(resolved, days) else _RELAPSE_WITHIN
    if sum(day > resolved.resolved for day in days) > within:
        return None
    pauses = [*resolved.pauses, (resolved.resolved, days[-1])] if resolved.resolved < days[-1] else resolved.pauses
    since = min(check.first_date or days[-1] for check in alerts)
    return resolved.but(resolved=None, pauses=pauses, since=since, ending=None, announced=False, told={}, checks={})


def _alerting(incident: Incident, alerts: list[Check], day: dt.date) -> Incident:
    leading = sorted(alerts, key=_prominence, reverse=True)
    groups = {name_of(check.group): check.group for check in alerts if check.group}
    sentences = [check.summary for check in leading[:_MOST_SUMMARIES]]
    sentences += [f"{len(groups)} groups are affected."] if len(groups) > 1 else []
    sentences += [str(text) for check in leading if (text := check.details.get("projection"))][:1]
    harms: dict[str, float] = {}
    for check in (each for each in alerts if each.impact):
        harm = _harm(check)
        harms[harm] = max(harms.get(harm, 0.0), round(check.impact, 2))
    impact, kinds = max(harms.values(), default=0.0), [check.kind for check in alerts]
    is_worst = impact >= incident.worst_impact
    return incident.but(
        kinds=list(dict.fromkeys([*incident.kinds, *kinds])),
        group=next(iter(groups.values())) if len(groups) == 1 else None if groups else incident.group,
        version=alerts[0].version,
        opened=min(incident.opened, day),  # the date that opened it may have been a slip, and withdrawn
        summary=" ".join(sentences),
        severity=max((check.severity or "low" for check in alerts), key=SEVERITIES.index),
        impact=impact,
        harms=harms,
        told=_still_told(incident, harms, alerts, day),
        worst=sentences[0] if is_worst else incident.worst,
        worst_impact=max(impact, incident.worst_impact),
        checks={check.name: day for check in alerts} | incident.checks,
        last_alert=day,
        is_quiet=False,
        next_step=_next_step(leading[0], kinds),
    )


def _prominence(check: Check) -> tuple[bool, float, int]:
    """Sentences with figures come first. One shift moves several checks, of which acceptance is the plainest."""
    weight = {"selection_rate": 2.0, "score_drift": 0.5}.get(check.kind, 1.0)
    return "withheld" not in check.details, weight * check.impact, -list(NEXT_STEPS).index(check.kind)


def _harm(check: Check) -> str:
    if check.kind in ("roc_drift", "parity_gap"):
        return _errors(check.version)
    if check.kind in ("score_drift", "selection_rate"):
        observed, usual = check.details.get("observed"), check.details.get("expected")
        has_risen = isinstance(observed, float) and isinstance(usual, float) and observed > usual
        return f"{'more' if has_risen else 'fewer'} accepted by version {check.version}"
    return check.name


def _errors(version: int | None) -> str:
    return f"errors and gaps of version {version}"


def _still_told(incident: Incident, harms: dict[str, float], alerts: list[Check], day: dt.date) -> dict[str, float]:
    """Return what people know of each harm, which for a new one may follow from what they were told of another."""
    if incident.announced and incident.last_alert is None:  # format 1 did not keep what it told
        return {harm: min(impact, HIGH_IMPACT - 0.05) for harm, impact in harms.items()}
    fading = _FADING if incident.last_alert != day else 1.0
    told = {
        harm: round(max(known * fading, min(known, harms.get(harm, 0))), 3) for harm, known in incident.told.items()
    }
    of_acceptance = [known for harm, known in told.items() if "accepted" in harm]
    for check in (each for each in alerts if each.impact):
        harm = _harm(check)
        # Where outcomes are known at once, errors and acceptance move together. Later ones are news.
        if harm == _errors(check.version) and of_acceptance and check.last_date == day:
            told.setdefault(harm, max(of_acceptance))
        if "accepted" in harm and not of_acceptance and (of_errors := told.get(_errors(check.version))):
            told.setdefault(harm, of_errors)
        if check.kind == "held_rows" and (of_all := told.get(check_name("held_rows", None))):
            told.setdefault(harm, of_all)
    return told


def _next_step(leading: Check, kinds: Sequence[CheckKind]) -> str:
    if leading.kind not in (*OF_ONE_GROUP, "parity_gap"):
        return NEXT_STEPS[leading.kind]
    if leading.version is None:
        return _DECIDED_ELSEWHERE
    return _REFIT if "score_drift" in kinds else NEXT_STEPS[leading.kind]


def _quiet(incident: Incident, checks: Sequence[Check], days: Sequence[dt.date], outcomes_unread: bool) -> Incident:
    """Return an incident none of whose checks has alerted, resolved if they show that it is over."""
    day, own = days[-1], [check for check in checks if check.subject == incident.subject]
    if any(check.summary.endswith(GONE) for check in own):
        return incident.but(resolved=day, ending=f"It is closed because {GONE}")
    # While decisions still differ, an incident is not over if it is old, or of format 1, which needed less evidence.
    is_old = incident.last_alert is None or sum(each >= incident.opened for each in days) > _OLD
    differing = [check for check in own if check.impact and check.version == incident.version]
    if any(is_old or (check.value or 0) > (check.margin or 0) / 2 for check in differing):
        return incident
    own += [check for check in checks if check.name in incident.checks]
    # Without outcomes, nobody knows whether its version's cohorts are still the ones that mature.
    mine = [c for c in own if c.kind in incident.kinds and (outcomes_unread or c.version == incident.version)]
    # Having nobody to look at is no sign that the trouble is over, unless its version has been replaced.
    if {check.kind for check in mine} - {check.kind for check in mine if check.value is not None}:
        return incident
    needed = _QUIET_AFTER_RELAPSE if incident.pauses else _QUIET_AFTER_LASTING if _has_lasted(incident, days) else 1
    if mine and max(sum(each > (incident.last_alert or dt.date.min) for each in days), 1) < needed:
        return incident
    is_new_level = incident.subject == "volume" and (day - incident.since).days >= NEW_LEVEL_DAYS
    return incident.but(
        resolved=day, ending="The volume of the last five weeks is now taken as usual." if is_new_level else None
    )


def _has_lasted(incident: Incident, days: Sequence[dt.date]) -> bool:
    return sum(incident.since <= day <= (incident.last_alert or incident.opened) for day in days) >= _LASTING
