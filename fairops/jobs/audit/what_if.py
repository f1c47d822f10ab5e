"""Works out, for an audit, what each criterion would have done for the same people."""

from fairops.config.settings import FitSettings
from fairops.core.audit.bands import SMALLEST_BAND, round_for_publication
from fairops.core.audit.sample import select_groups
from fairops.core.counts import Counts
from fairops.core.fit.comparison import compare_criteria
from fairops.core.groups import format_group
from fairops.errors import Refused
from fairops.report.parts import select_top
from fairops.results.audit import WhatIf
from fairops.wording import list_briefly

_MOST_GROUPS_SOLVED = 30  # an audit would otherwise spend most of its time here


def compare_on_audited_people(counts: Counts, settings: FitSettings) -> WhatIf | None:
    """Return each criterion's rule under the configured costs and tolerance, with thresholds rounded for publishing.

    Return None if fewer than two groups have enough outcomes for a ROC curve, or if the comparison is refused.
    """
    has_curve = [
        each.favorable.any() and each.unfavorable.any() and each.labelled.sum() >= SMALLEST_BAND
        for each in counts.levels
    ]
    groups = counts.grouping.groups
    kept = [index for index in range(len(groups)) if has_curve[index]]
    if len(kept) < 2:
        return None
    lacking = [format_group(group) for group, is_kept in zip(groups, has_curve, strict=True) if not is_kept]
    notes = [f"Left out, with too few outcomes: {list_briefly(lacking)}."] if lacking else []
    if len(kept) > _MOST_GROUPS_SOLVED:
        kept = select_top(kept, _MOST_GROUPS_SOLVED, lambda index: (counts.levels[index].labelled.sum(),))
        notes.append(f"Only the {len(kept)} largest groups take part. `fairops compare --report` takes them all.")
    basic_settings = settings.model_dump(
        include={"criterion", "tolerance", "false_positive_cost", "false_negative_cost"}
    )
    fitted = select_groups(counts, [groups[index] for index in kept])
    try:
        comparison = compare_criteria(fitted, FitSettings(**basic_settings), accepted_only=False)
    except Refused:
        return None  # the audit's own tables stand without it
    for rule in comparison["criteria"]:
        if "refused" in rule:
            continue
        for group in rule["groups"]:
            for step in group["steps"]:
                step["threshold"] = round_for_publication(step["threshold"])
    return {**comparison, "groups": fitted.grouping.groups, "notes": notes}
