"""What people are told when an incident opens or resolves."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Literal

from fairops.core.checks import Check, Kind
from fairops.core.groups import name_of
from fairops.core.incidents import Incident
from fairops.errors import listed

_MOST = 8
_REFIT = (
    "Ask the score's owner what changed upstream. If the change is real and lasting, refit on recent data, "
    "compare with `fairops diff`, and promote."
)
NEXT_STEPS: dict[Kind, str] = {
    "score_drift": _REFIT,
    "selection_rate": _REFIT,
    "roc_drift": "Check the outcomes first. If they are right, the thresholds no longer give their rates: refit.",
    "parity_gap": "Run `fairops audit` on these dates, tell whoever answers for the rule, and refit or roll back.",
    "group_mix": "Check that the batch is whole and how its groups are filled in. A lasting change needs a refit.",
    "held_rows": "See held_by_reason in `fairops status`, mend the source, and apply the date again.",
    "volume": "Check that the batch is whole and not doubled. Late rows join it if you apply the date again.",
    "label_coverage": "Check the outcomes source, outcomes.matures_after_days and outcomes.observed_for.",
}

Level = Literal["warning", "success", "info"]


def compose(
    project: str,
    day: dt.date,
    opened: Sequence[Incident],
    resolved: Sequence[Incident],
    findings: Sequence[Check],
    late_rows: Mapping[dt.date, int],
) -> tuple[str, str, Level]:
    """One message for all that a run has to say: its title, body and level."""
    lines = [
        f"OPEN since {each.since} (incident {each.id}{f', version {each.version}' if each.version else ''}). "
        f"{each.summary}"
        for each in opened[:_MOST]
    ]
    lines += [f"And {len(opened) - _MOST} more: see `fairops status`."] * (len(opened) > _MOST)
    lines += [f"Next: {step}" for step in dict.fromkeys(NEXT_STEPS[each.kinds[0]] for each in opened)]
    lines += [
        f"RESOLVED on {each.resolved} (incident {each.id}, open since {each.since}): {_topic(each)}. Nothing to do."
        for each in resolved[:_MOST]
    ]
    lines += [f"And {len(resolved) - _MOST} more are resolved."] * (len(resolved) > _MOST)
    lines += [
        f"FINDING, reported once. {check.summary} The gap is real, though within what the reference allowed for. "
        "A fit on more data narrows it."
        for check in findings
    ]
    lines += [
        f"LATE: {rows:,} rows dated {late} arrived after that date was published, and have no decision. "
        f"Next: run `fairops apply --date {late}`."
        for late, rows in late_rows.items()
    ]
    if opened:
        return f"{project}, {day}: alert on {listed(map(_topic, opened), 3)}", "\n\n".join(lines), "warning"
    if late_rows:
        return f"{project}, {day}: late rows for {listed(late_rows, 3)}", "\n\n".join(lines), "warning"
    if resolved:
        return f"{project}, {day}: resolved {listed(map(_topic, resolved), 3)}", "\n\n".join(lines), "success"
    return f"{project}, {day}: a gap between groups", "\n\n".join(lines), "info"


def _topic(incident: Incident) -> str:
    return incident.kinds[0] + (f" in {name_of(incident.group)}" if incident.group else "")
