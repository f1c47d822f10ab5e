"""An audit's aside: what each criterion would have done for the same people."""

from fairops.config.settings import FitSettings
from fairops.core.audit.bands import SMALLEST_BAND, blurred
from fairops.core.audit.sample import of_groups
from fairops.core.counts import Counts
from fairops.core.fit.comparison import compare_criteria
from fairops.core.groups import format_group
from fairops.errors import Refused
from fairops.report.parts import foremost
from fairops.results.audit import WhatIf
from fairops.wording import list_briefly

_MOST_GROUPS_SOLVED = 30  # an audit would otherwise spend most of its time here


def compare_on_audited_people(counts: Counts, settings: FitSettings) -> WhatIf | None:
    """Return each criterion's rule under the configured costs and tolerance, with thresholds fit to publish."""
    has_curve = [
        each.favorable.any() and each.unfavorable.any() and each.labelled.sum() >= SMALLEST_BAND
        for each in counts.levels
    ]
    kept, groups = [index for index, has in enumerate(has_curve) if has], counts.grouping.groups
    if len(kept) < 2:
        return None
    lacking = [format_group(group) for group, has in zip(groups, has_curve, strict=True) if not has]
    notes = [f"Left out, with too few outcomes: {list_briefly(lacking)}."] if lacking else []
    if len(kept) > _MOST_GROUPS_SOLVED:
        kept = foremost(kept, _MOST_GROUPS_SOLVED, lambda index: (counts.levels[index].labelled.sum(),))
        notes.append(f"Only the {len(kept)} largest groups take part. `fairops compare --report` takes them all.")
    plain = settings.model_dump(include={"criterion", "tolerance", "false_positive_cost", "false_negative_cost"})
    fitted = of_groups(counts, [groups[index] for index in kept])
    try:
        found = compare_criteria(fitted, FitSettings(**plain), accepted_only=False)
    except Refused:
        return None  # the audit's own tables stand without it
    for rule in found["criteria"]:
        for group in [] if "refused" in rule else rule["groups"]:
            for step in group["steps"]:
                step["threshold"] = blurred(step["threshold"])
    return {**found, "groups": fitted.grouping.groups, "notes": notes}
