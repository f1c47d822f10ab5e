"""Writes the message that tells people when an incident opens, gets worse or resolves."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fairops.core.drift.checks import Check
from fairops.core.drift.incidents import Incident, sort_by_gravity
from fairops.core.drift.messages import Message, MessageLevel, Notice
from fairops.values import compute_digest
from fairops.wording import format_count, list_rate_meanings

_MOST_NOTICES = 8  # in the body of one message
_LONGEST_HEADLINE = 140


@dataclass(frozen=True)
class News:
    """What one run has to tell. It is false if there is nothing."""

    opened: Sequence[Incident]
    worse: Sequence[Incident]
    resolved: Sequence[Incident]
    findings: Sequence[Check]
    late_rows: Mapping[dt.date, int]  # by the date that they came too late for

    def __bool__(self) -> bool:
        return any((self.opened, self.worse, self.resolved, self.findings, self.late_rows))


def compose_message(message_id: str, project: str, day: dt.date, news: News) -> Message:
    """Return one message for all that a run has to say, with the worst first."""
    alerts = sort_by_gravity([*news.opened, *news.worse])
    key_prefix = f"fairops-{compute_digest(project)[:8]}"
    title_prefix = f"{project}, {day}"
    notices = []
    for incident in alerts:
        change = incident.news if incident in news.worse else None
        notices.append(_build_alert_notice(key_prefix, title_prefix, incident, change))
    notices += [_build_late_notice(key_prefix, title_prefix, late, rows) for late, rows in news.late_rows.items()]
    notices += [_build_resolution_notice(key_prefix, title_prefix, incident) for incident in news.resolved]

    paragraphs = [notice.body for notice in notices[:_MOST_NOTICES]]
    if len(notices) > _MOST_NOTICES:
        paragraphs.append(f"And {len(notices) - _MOST_NOTICES} more: see `fairops status`.")
    paragraphs += [_describe_finding(check) for check in news.findings]

    title = f"{title_prefix}: a gap between groups"
    level: MessageLevel = "info"
    if notices:
        title = notices[0].title
        # Only a pager tells a failure from a warning.
        level = "success" if notices[0].level == "success" else "warning"
    if len(notices) > 1:
        title += f" (and {len(notices) - 1} more)"
    # A pager gets each notice alone, so each explains its own terms.
    notices = [notice.model_copy(update={"body": _explain_rates(notice.body)}) for notice in notices]
    body = _explain_rates("\n\n".join(paragraphs))
    return Message(id=message_id, title=title, body=body, level=level, notices=notices)


def _explain_rates(text: str) -> str:
    """Return the text, with a last paragraph on what TPR and FPR are if it uses them."""
    meanings = " ".join(list_rate_meanings(text))
    return f"{text}\n\n{meanings}" if meanings else text


def _describe_finding(check: Check) -> str:
    """Return the paragraph about a gap that is real, but that the reference allowed for."""
    text = f"FINDING, reported once. {check.summary} The gap is real, though within what the reference allowed for."
    return f"{text} A fit on more data narrows it." if check.version else text


def _build_late_notice(key_prefix: str, title_prefix: str, day: dt.date, rows: int) -> Notice:
    """Return the notice that rows of a date arrived after it was published."""
    return Notice(
        key=f"{key_prefix}-late-{day}",
        title=f"{title_prefix}: late rows for {day}",
        body=f"LATE: {format_count(rows, 'row')} dated {day} arrived after that date was published, "
        f"with no decision yet. Next: run `fairops apply --date {day}`.",
        level="warning",
    )


def _build_alert_notice(key_prefix: str, title_prefix: str, incident: Incident, change: str | None) -> Notice:
    """Return the notice of an open incident. `change` says what is new in one that people have heard of already."""
    headline = incident.summary.partition(", among ")[0][:_LONGEST_HEADLINE]
    return Notice(
        key=f"{key_prefix}-{incident.id}",
        title=f"{title_prefix}: {change or 'alert'}, {incident.severity} severity. {headline}",
        body=f"{change.upper()}. {incident.message}" if change else incident.message,
        level="failure" if incident.severity == "high" else "warning",
    )


def _build_resolution_notice(key_prefix: str, title_prefix: str, incident: Incident) -> Notice:
    """Return the notice that an incident is over. It has the key of the alert, so that a pager closes that."""
    topic = incident.topic
    step = (
        "If a fault caused it, the decisions of those nights still need revising."
        if incident.worst_impact
        else "Nothing to do."
    )
    return Notice(
        key=f"{key_prefix}-{incident.id}",
        title=f"{title_prefix}: resolved, {topic}",
        body=f"RESOLVED on {incident.resolved} (incident {incident.id}, since {incident.since}): {topic}. "
        f"{incident.ending or step}",
        level="success",
    )
