"""Turns each night's alerts into incidents, which open, may get worse, and resolve. One cause is one incident.

An incident's subject says what it is about: one group's drift, or one kind of check. A harm is one way in which it
affects people, such as "fewer accepted by version 3". Each harm has an impact, and a new or much worse harm is
worth another message.
"""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from fairops.core.drift.checks import (
    ESTIMATED,
    GROUP_DRIFT_KINDS,
    GROUP_IS_GONE,
    HIGH_IMPACT,
    NEW_LEVEL_DAYS,
    SEVERITIES,
    Check,
    name_check,
    name_subject,
)
from fairops.core.groups import format_group
from fairops.results.common import Group
from fairops.results.monitoring import CheckKind, Severity
from fairops.values import Value, compute_digest

_REFIT = (
    "Ask the score's owner what changed upstream. If the change is real and lasting, refit on recent data, "
    "compare with `fairops diff`, and promote."
)
_REVISE = "If a fault of those nights has been corrected since, revise them."
# In the order in which a message lists them: what happens to people comes first.
NEXT_STEPS: dict[CheckKind, str] = {
    "held_rows": "See why they were held in `fairops status`. Correct the source and apply the date again, "
    "or for a real new group, refit.",
    "selection_rate": _REFIT,
    "parity_gap": "Run `fairops audit` on these dates, tell whoever answers for the rule, and refit or roll back. "
    + _REVISE,
    "roc_drift": "Check the outcomes first. If they are right, the cut-offs no longer give their rates: refit. "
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
_TOPICS: dict[CheckKind, str] = {
    "score_drift": "the change in scores",
    "selection_rate": "the change in the selection rate",
    "roc_drift": "the change in TPR and FPR",
    "parity_gap": "the gap between groups",
    "group_mix": "the change in the mix of groups",
    "held_rows": "the rise in held rows",
    "volume": "the odd number of rows",
    "label_coverage": "the lack of outcomes",
}
_END_OF_HEADLINE = re.compile(r"(?<=\d{4}-\d\d-\d\d\.) ")
_MANY_GROUPS = "drift of many groups"
_MOST_GROUP_INCIDENTS = 8  # when more groups drift at once, they have one cause
_MOST_SUMMARIES = 4  # of checks, in an incident's summary
# The next six are numbers of batches.
_LASTING = 8  # an incident whose evidence spans this many has lasted
_QUIET_AFTER_LASTING = 3  # without an alert, to resolve an incident that has lasted
_QUIET_AFTER_RELAPSE = 8  # the same for one that has come back before: over a week, in case its cause is weekly
_RELAPSE_WITHIN = 14  # an alert this soon after an incident was resolved opens it again
_LASTING_RELAPSE_WITHIN = 90  # the same after an incident that had lasted
_OLD = 28  # longer than a run of extreme nights lasts
# The impact that people were told of shrinks by this factor each night that the harm is less, so its return is news.
_FADING = 0.8
_ACCEPTANCE_HARMS = ("more accepted", "fewer accepted")  # how their names start


class Incident(Value):
    """The alerts that have one cause, from the night when the first was raised until they are over."""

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
    told: dict[str, float] = Field(default_factory=dict)  # the same, as people last heard of it
    worst: str | None = None  # the leading sentence of the night with the highest impact
    worst_impact: float = 0.0
    checks: dict[str, dt.date] = Field(default_factory=dict)  # by name, with the date on which each first alerted
    last_alert: dt.date | None = None
    pauses: list[tuple[dt.date, dt.date]] = Field(default_factory=list)  # from being resolved to opening again
    is_quiet: bool = False  # still open, although no check alerted on the last night
    next_step: str | None = None
    ending: str | None = None  # why it was closed, if not because nights are ordinary again

    @property
    def topic(self) -> str:
        """Return what it is about in a few words, such as "the change in scores for Cedar"."""
        topic = _TOPICS[self.kinds[0]]
        if self.subject == _MANY_GROUPS:
            return f"{topic} for many groups"
        return f"{topic} for {format_group(self.group)}" if self.group else topic

    @property
    def headline(self) -> str:
        """Return the summary's first sentence, which ends with the date of the leading check."""
        return _END_OF_HEADLINE.split(self.summary, maxsplit=1)[0]

    @property
    def advice(self) -> str:
        """Return what to do next."""
        return self.next_step or NEXT_STEPS[self.kinds[0]]

    @property
    def message(self) -> str:
        """Return the text that `status`, Airflow and every target show."""
        version = f", version {self.version}" if self.version else ""
        about = f"Severity {self.severity}, since {self.since} (incident {self.id}{version})."
        quiet = " No check alerted on the last night, which does not yet show that it is over." if self.is_quiet else ""
        return f"{self.summary}{quiet} {about} Next: {self.advice}"

    @property
    def news(self) -> Literal["worse", "new harm"] | None:
        """Return what has happened since people were last told, or None if it is not worth another message."""
        if self.last_alert is None:
            return None
        if any(_is_much_worse(self.told[harm], impact) for harm, impact in self.harms.items() if harm in self.told):
            return "worse"
        return "new harm" if self.harms.keys() - self.told.keys() else None

    def as_told(self) -> "Incident":
        """Return a copy which records that people have been told of its present harms."""
        return self.but(announced=True, told=self.told | self.harms)

    def is_open_on(self, day: dt.date) -> bool:
        """Return whether it was open after the checks of this date."""
        is_paused = any(resolved <= day < reopened for resolved, reopened in self.pauses)
        return self.opened <= day < (self.resolved or dt.date.max) and not is_paused

    def as_before(self, day: dt.date) -> "Incident":
        """Return a copy with any resolving or reopening on this date undone. It must be the last date checked."""
        if self.pauses and self.pauses[-1][1] == day:
            return self.but(resolved=self.pauses[-1][0], pauses=self.pauses[:-1])
        return self.but(resolved=None) if self.resolved == day else self


def sort_by_gravity(incidents: Sequence[Incident]) -> list[Incident]:
    """Return the incidents by severity and then by impact, the gravest first."""
    return sorted(incidents, key=lambda each: (-SEVERITIES.index(each.severity), -each.impact))


def advance(
    known: Sequence[Incident], checks: Sequence[Check], days: Sequence[dt.date], outcomes_unread: bool = False
) -> list[Incident]:
    """Return every incident that was open or now is, updated with one date's checks.

    `days` are the batches so far, and the checks are of the last. `outcomes_unread` says that the outcomes could not
    be read on that date.
    """
    day = days[-1]
    open_ones_last = sorted(known, key=lambda each: each.resolved or dt.date.max)
    latest = {incident.subject: incident for incident in open_ones_last}
    still_open = {subject: incident for subject, incident in latest.items() if not incident.resolved}
    alerts = _group_alerts_by_subject(checks, still_open)
    moved = []
    for subject in dict.fromkeys([*still_open, *alerts]):
        if subject in alerts:
            incident = (
                still_open.get(subject)
                or _reopen_if_recent(latest.get(subject), alerts[subject], days)
                or _open_incident(subject, alerts[subject], day)
            )
            moved.append(_record_alerts(incident, alerts[subject], day))
        else:
            moved.append(_resolve_if_over(still_open[subject], checks, days, outcomes_unread).but(is_quiet=True))
    return moved


def _is_much_worse(told: float, impact: float) -> bool:
    """Return whether an impact has grown enough, since people were told of it, to tell them again."""
    has_doubled = impact >= max(2 * told, told + 0.1)
    a_third_more_are_affected = 1 - impact < 2 / 3 * (1 - told)
    return impact >= told + 0.05 and (has_doubled or a_third_more_are_affected or told < HIGH_IMPACT <= impact)


def _group_alerts_by_subject(checks: Sequence[Check], still_open: dict[str, Incident]) -> dict[str, list[Check]]:
    """Return the alerting checks by the subject of the incident that each belongs to.

    Many groups that drift at once share an incident. A gap joins the incident of one of its two groups, if that group
    has drifted.
    """
    alerting = [check for check in checks if check.verdict == "alert"]
    newly_drifting = {check.subject for check in alerting if check.kind in GROUP_DRIFT_KINDS} - still_open.keys()
    are_many = _MANY_GROUPS in still_open or len(newly_drifting) > _MOST_GROUP_INCIDENTS
    alerts: dict[str, list[Check]] = defaultdict(list)
    # Gaps come last, because their subject depends on the other alerts.
    for check in sorted(alerting, key=lambda each: each.kind == "parity_gap"):
        subject = _MANY_GROUPS if are_many and check.subject in newly_drifting else check.subject
        if check.kind == "parity_gap" and subject not in still_open:
            subject = _find_cause_of_gap(check, alerts, still_open) or subject
        alerts[subject].append(check)
    return alerts


def _find_cause_of_gap(gap: Check, alerts: dict[str, list[Check]], still_open: dict[str, Incident]) -> str | None:
    """Return the subject of the drift that explains a gap, or None if neither of its two groups is drifting.

    Of several, it is the one with the highest impact tonight.
    """

    def find_highest_impact(subject: str) -> float:
        return max((check.impact for check in alerts.get(subject, [])), default=0)

    pair = [gap.details.get("lowest_group"), gap.details.get("highest_group")]
    subjects = [name_subject("score_drift", group) for group in pair if isinstance(group, dict)]
    causes = [subject for subject in [*subjects, _MANY_GROUPS] if subject in alerts or subject in still_open]
    return max(causes, key=find_highest_impact, default=None)


def _open_incident(subject: str, alerts: list[Check], day: dt.date) -> Incident:
    """Return a new incident, with nothing of its alerts recorded yet but the night when their evidence begins."""
    since = min(check.first_date or day for check in alerts)
    name = f"{day}-{compute_digest(subject)[:6]}"
    return Incident(id=name, subject=subject, kinds=[], group=None, version=None, since=since, opened=day, summary="")


def _reopen_if_recent(resolved: Incident | None, alerts: list[Check], days: Sequence[dt.date]) -> Incident | None:
    """Return the incident open again, if it was resolved so lately that this is likely the same cause."""
    if resolved is None or resolved.resolved is None or resolved.version not in {check.version for check in alerts}:
        return None
    within = _LASTING_RELAPSE_WITHIN if _has_lasted(resolved, days) else _RELAPSE_WITHIN
    if sum(day > resolved.resolved for day in days) > within:
        return None
    pauses = [*resolved.pauses, (resolved.resolved, days[-1])] if resolved.resolved < days[-1] else resolved.pauses
    since = min(check.first_date or days[-1] for check in alerts)
    return resolved.but(resolved=None, pauses=pauses, since=since, ending=None, announced=False, told={}, checks={})


def _record_alerts(incident: Incident, alerts: list[Check], day: dt.date) -> Incident:
    """Return the incident with its summary, severity and harms taken from tonight's alerts."""
    leading = sorted(alerts, key=_rank_for_summary, reverse=True)
    groups = {format_group(check.group): check.group for check in alerts if check.group}
    sentences = [check.summary for check in leading[:_MOST_SUMMARIES]]
    if len(groups) > 1:
        sentences.append(f"{len(groups)} groups are affected.")
    if any(ESTIMATED in check.summary for check in alerts):
        sentences.append("The estimates take the probabilities as calibrated, and names as saying nothing else.")
    projections = [str(check.details["projection"]) for check in leading if check.details.get("projection")]
    sentences += projections[:1]

    group = incident.group
    if groups:
        group = next(iter(groups.values())) if len(groups) == 1 else None
    harms: dict[str, float] = {}
    for check in alerts:
        if check.impact:
            harm = _name_harm(check)
            harms[harm] = max(harms.get(harm, 0.0), round(check.impact, 2))
    impact = max(harms.values(), default=0.0)
    kinds = [check.kind for check in alerts]
    is_worst = impact >= incident.worst_impact
    return incident.but(
        kinds=list(dict.fromkeys([*incident.kinds, *kinds])),
        group=group,
        version=alerts[0].version,
        opened=min(incident.opened, day),  # the date that opened it may have been applied by mistake, and withdrawn
        summary=" ".join(sentences),
        severity=max((check.severity or "low" for check in alerts), key=SEVERITIES.index),
        impact=impact,
        harms=harms,
        told=_update_told(incident, harms, alerts, day),
        worst=sentences[0] if is_worst else incident.worst,
        worst_impact=max(impact, incident.worst_impact),
        checks={check.name: day for check in alerts} | incident.checks,
        last_alert=day,
        is_quiet=False,
        next_step=_choose_next_step(leading[0], kinds),
    )


def _rank_for_summary(check: Check) -> tuple[bool, float, int]:
    """Return a sort key that is highest for the alert that should lead an incident's summary.

    Sentences with figures come first, and then those with more impact. One shift moves several checks, of which
    acceptance is the plainest.
    """
    weight = {"selection_rate": 2.0, "score_drift": 0.5}.get(check.kind, 1.0)
    return "withheld" not in check.details, weight * check.impact, -list(NEXT_STEPS).index(check.kind)


def _name_harm(check: Check) -> str:
    """Return the name of the harm that an alert shows. Checks that show the same harm share a name."""
    if check.kind in ("roc_drift", "parity_gap"):
        return _name_error_harm(check.version)
    if check.kind in ("score_drift", "selection_rate"):
        observed = check.details.get("observed")
        usual = check.details.get("expected")
        has_risen = isinstance(observed, float) and isinstance(usual, float) and observed > usual
        return f"{'more' if has_risen else 'fewer'} accepted by version {check.version}"
    return check.name


def _name_error_harm(version: int | None) -> str:
    return f"errors and gaps of version {version}"


def _update_told(incident: Incident, harms: dict[str, float], alerts: list[Check], day: dt.date) -> dict[str, float]:
    """Return the impact of each harm that people can be taken to know of, before any message tonight.

    What they were told fades while a harm is less. A new harm counts as known if it follows from a known one.
    """
    if incident.announced and incident.last_alert is None:  # format 1 did not keep what it told
        return {harm: min(impact, HIGH_IMPACT - 0.05) for harm, impact in harms.items()}
    fading = _FADING if incident.last_alert != day else 1.0
    told = {}
    for harm, known in incident.told.items():
        still_true = min(known, harms.get(harm, 0))
        told[harm] = round(max(known * fading, still_true), 3)
    told_of_acceptance = [known for harm, known in told.items() if harm.startswith(_ACCEPTANCE_HARMS)]
    for check in alerts:
        if not check.impact:
            continue
        harm = _name_harm(check)
        errors = _name_error_harm(check.version)
        all_held = name_check("held_rows", None)
        # Where outcomes are known at once, errors and acceptance move together. Outcomes that come later are news.
        if harm == errors and told_of_acceptance and check.last_date == day:
            told.setdefault(harm, max(told_of_acceptance))
        if harm.startswith(_ACCEPTANCE_HARMS) and not told_of_acceptance and told.get(errors):
            told.setdefault(harm, told[errors])
        if check.kind == "held_rows" and told.get(all_held):
            told.setdefault(harm, told[all_held])
    return told


def _choose_next_step(leading: Check, kinds: Sequence[CheckKind]) -> str:
    """Return the advice for an incident, given the alert that leads it and the kinds of all tonight's alerts."""
    if leading.kind not in (*GROUP_DRIFT_KINDS, "parity_gap"):
        return NEXT_STEPS[leading.kind]
    if leading.version is None:
        return _DECIDED_ELSEWHERE
    return _REFIT if "score_drift" in kinds else NEXT_STEPS[leading.kind]


def _resolve_if_over(
    incident: Incident, checks: Sequence[Check], days: Sequence[dt.date], outcomes_unread: bool
) -> Incident:
    """Return an incident that has no alert tonight: resolved if the checks show that it is over, else unchanged."""
    day = days[-1]
    of_subject = [check for check in checks if check.subject == incident.subject]
    if any(check.summary.endswith(GROUP_IS_GONE) for check in of_subject):
        return incident.but(resolved=day, ending=f"It is closed because {GROUP_IS_GONE}")
    # While decisions still differ, an incident is not over if it is old, or of format 1, which needed less evidence.
    is_old = incident.last_alert is None or sum(each >= incident.opened for each in days) > _OLD
    differing = [check for check in of_subject if check.impact and check.version == incident.version]
    if any(is_old or (check.value or 0) > (check.margin or 0) / 2 for check in differing):
        return incident

    related = of_subject + [check for check in checks if check.name in incident.checks]
    # Without outcomes, nobody knows whether its version's cohorts are still the ones that mature.
    relevant = [
        check
        for check in related
        if check.kind in incident.kinds and (outcomes_unread or check.version == incident.version)
    ]
    # No check is relevant once its version has been replaced, and then it is resolved at once.
    if relevant:
        measured_kinds = {check.kind for check in relevant if check.value is not None}
        if any(check.kind not in measured_kinds for check in relevant):
            return incident  # having nobody to measure is no sign that the trouble is over
        quiet_batches = max(sum(each > (incident.last_alert or dt.date.min) for each in days), 1)
        if quiet_batches < _count_quiet_batches_needed(incident, days):
            return incident
    is_new_level = incident.subject == "volume" and (day - incident.since).days >= NEW_LEVEL_DAYS
    return incident.but(
        resolved=day, ending="The volume of the last five weeks is now taken as usual." if is_new_level else None
    )


def _count_quiet_batches_needed(incident: Incident, days: Sequence[dt.date]) -> int:
    """Return how many batches must pass without an alert before the incident is resolved."""
    if incident.pauses:
        return _QUIET_AFTER_RELAPSE
    return _QUIET_AFTER_LASTING if _has_lasted(incident, days) else 1


def _has_lasted(incident: Incident, days: Sequence[dt.date]) -> bool:
    """Return whether the incident's evidence spans many batches, up to its last alert."""
    return sum(incident.since <= day <= (incident.last_alert or incident.opened) for day in days) >= _LASTING
