"""What people are told when an incident opens, gets worse or resolves."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fairops.core.drift.checks import SEVERITIES, Check, CheckKind
from fairops.core.drift.incidents import Incident
from fairops.core.drift.messages import Message, MessageLevel, Notice
from fairops.core.groups import name_of
from fairops.values import digest_of

_MOST = 8  # incidents in one message
_LONGEST_HEADLINE = 140
_TOPICS: dict[CheckKind, str] = {
    "score_drift": "the change in scores",
    "selection_rate": "the change in acceptance",
    "roc_drift": "the change in TPR and FPR",
    "parity_gap": "the gap between groups",
    "group_mix": "the change in the mix of groups",
    "held_rows": "the rise in held rows",
    "volume": "the odd number of rows",
    "label_coverage": "the lack of outcomes",
}


@dataclass(frozen=True)
class News:
    opened: Sequence[Incident]
    worse: Sequence[Incident]
    resolved: Sequence[Incident]
    findings: Sequence[Check]
    late_rows: Mapping[dt.date, int]

    def __bool__(self) -> bool:
        return any((self.opened, self.worse, self.resolved, self.findings, self.late_rows))


def compose(message_id: str, project: str, day: dt.date, news: News) -> Message:
    """Return one message for all that a run has to say, with the worst first."""
    alerts = sorted([*news.opened, *news.worse], key=lambda each: (-SEVERITIES.index(each.severity), -each.impact))
    prefix, lead = f"fairops-{digest_of(project)[:8]}", f"{project}, {day}"
    notices = [_alert(prefix, lead, each, each.news if each in news.worse else None) for each in alerts]
    notices += [
        Notice(
            key=f"{prefix}-late-{late}",
            title=f"{lead}: late rows for {late}",
            body=f"LATE: {rows:,} rows dated {late} arrived after that date was published, and have no decision. "
            f"Next: run `fairops apply --date {late}`.",
            level="warning",
        )
        for late, rows in news.late_rows.items()
    ]
    notices += [_resolution(prefix, lead, each) for each in news.resolved]
    paragraphs = [notice.body for notice in notices[:_MOST]]
    if len(notices) > _MOST:
        paragraphs.append(f"And {len(notices) - _MOST} more: see `fairops status`.")
    paragraphs += [
        f"FINDING, reported once. {check.summary} The gap is real, though within what the reference allowed for."
        + (" A fit on more data narrows it." if check.version else "")
        for check in news.findings
    ]
    title = notices[0].title if notices else f"{lead}: a gap between groups"
    # Only a pager tells a failure from a warning.
    level: MessageLevel = "info" if not notices else "success" if notices[0].level == "success" else "warning"
    if len(notices) > 1:
        title += f" (and {len(notices) - 1} more)"
    return Message(id=message_id, title=title, body="\n\n".join(paragraphs), level=level, notices=notices)


def _alert(prefix: str, lead: str, incident: Incident, change: str | None) -> Notice:
    headline = incident.summary.partition(", among ")[0][:_LONGEST_HEADLINE]
    return Notice(
        key=f"{prefix}-{incident.id}",
        title=f"{lead}: {change or 'alert'}, {incident.severity} severity. {headline}",
        body=f"{change.upper()}. {incident.message}" if change else incident.message,
        level="failure" if incident.severity == "high" else "warning",
    )


def _resolution(prefix: str, lead: str, incident: Incident) -> Notice:
    topic = _TOPICS[incident.kinds[0]] + (f" for {name_of(incident.group)}" if incident.group else "")
    step = (
        "If a fault caused it, the decisions of those nights still need revising."
        if incident.worst_impact
        else "Nothing to do."
    )
    return Notice(
        key=f"{prefix}-{incident.id}",
        title=f"{lead}: resolved, {topic}",
        body=f"RESOLVED on {incident.resolved} (incident {incident.id}, since {incident.since}): {topic}. "
        f"{incident.ending or step}",
        level="success",
    )
