"""Building one table of an audit, which has every measure for the groups of some protected columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from fairops.core.audit.calibration import NO_CALIBRATION, ScoreScale, measure_calibration, measure_score_bands
from fairops.core.audit.impact import Proportion, as_scoring_impact, can_be_reference, measure_impacts
from fairops.core.audit.ranking import compute_auc_interval, measure_score_distance
from fairops.core.audit.rates import list_ends, measure_gap, measure_rate_gap, measure_rates
from fairops.core.audit.sample import ERROR, Breakdown, LabelStatus, Sample, as_headcount, compute_share_interval
from fairops.core.expected import compute_share
from fairops.core.roc import auc
from fairops.limits import LEAST_CELL
from fairops.results.audit import (
    AUDIT_RATES,
    AuditRow,
    AuditTable,
    FigureKind,
    Gap,
    GapName,
    GroupMeasures,
    Impact,
    RowFigures,
    ScoreBand,
    ScoreMeasures,
)
from fairops.results.common import Group

_SOUNDS_LIKE_NO_ANSWER = re.compile(
    r"(?i)declin|refus|prefer not|rather not|(wish|want|not) to|un(known|disclosed|specified|reported)|missing|^n/a$|"
    r"\bno (answer|response)|\bnot[ _](avail|applic|provid|specif|disclos|report|stat|known|given|record|collect)"
)
# Withholding decisions hides every field but these, so a new one is hidden unless it is listed here.
_ALWAYS_SHOWN = {"group", "count", "share", "small", "excluded", "withheld", "left_out"}
_HIDDEN_FIELDS: dict[FigureKind, set[str]] = {
    "decisions": GroupMeasures.__annotations__.keys() - _ALWAYS_SHOWN,
    "outcomes": {
        *("favorable", "unfavorable", "unlabelled", "immature", "label_coverage"),
        *("selected_favorable", "selected_unfavorable", "selected_labelled"),
        *("tpr", "tpr_interval", "tpr_bounds", "fpr", "fpr_interval", "fpr_bounds"),
        *("precision", "precision_interval", "precision_bounds"),
    },
    "scoring rate": {"above_median", "scoring_rate", "scoring_rate_interval"},
}


@dataclass(frozen=True)
class RatioSettings:
    """The user's choices on how impact ratios are taken."""

    reference: Group  # a table whose columns are not all named here uses the highest rate
    exclude_small: bool  # whether groups under 2% are left out of the ratios
    not_stated: Group  # for each column, what groups.missing is called there. It is never the reference.
    tables: int = 1  # how many like tables share the 5% of their tests, as segments and months do
    reference_is_withheld: bool = False  # no ratios are then taken, since they would pass for ratios against it


def build_table(
    breakdown: Breakdown,
    scale: ScoreScale | None,
    label_status: LabelStatus,
    ratio_settings: RatioSettings,
    with_bands: bool = True,
) -> AuditTable:
    """Return a row for each group of the breakdown, and the gaps between them. Without a score there is no `scale`."""
    measures = [
        _measure_group(breakdown, index, scale, label_status, ratio_settings) for index in range(len(breakdown.groups))
    ]
    selected = [(each["selected"], each["count"]) for each in measures]
    above_median = [(each["above_median"], each["scored"]) for each in measures]
    impacts, reference = _compare_groups(measures, selected, ratio_settings)
    scoring_impacts, scoring_reference = _compare_groups(measures, above_median, ratio_settings)
    figures: list[RowFigures] = [
        {**own, **impact, **as_scoring_impact(scoring_impact)}
        for own, impact, scoring_impact in zip(measures, impacts, scoring_impacts, strict=True)
    ]
    rows = cast(list[AuditRow], figures)  # a row's other fields are optional
    ranked_samples = breakdown.samples if scale and label_status.labels == "usable" else []
    levels = [sample.levels for sample in ranked_samples]
    design_effects = [sample.design_effect for sample in ranked_samples]
    bands: list[ScoreBand] = []
    for group, sample, withheld in zip(breakdown.groups, breakdown.samples, breakdown.withheld, strict=True):
        if scale and with_bands and "outcomes" not in withheld:
            bands += measure_score_bands(group, sample, scale, label_status)
    gaps: dict[GapName, Gap] = {rate: measure_rate_gap(rows, rate) for rate in AUDIT_RATES}
    gaps["auc"] = _measure_auc_gap(rows, ranked_samples)
    return {
        "by": breakdown.by,
        "unknown": as_headcount(breakdown.unknown),
        "reference": reference,
        "scoring_reference": scoring_reference,
        "reference_named": reference is not None and is_named_reference(reference, ratio_settings),
        "rows": rows,
        "gaps": gaps,
        "score_distances": {
            "favorable": measure_score_distance(breakdown.groups, levels, "favorable", design_effects),
            "unfavorable": measure_score_distance(breakdown.groups, levels, "unfavorable", design_effects),
        },
        "bands": bands,
        "estimated": False,
    }


def _measure_group(
    breakdown: Breakdown, index: int, scale: ScoreScale | None, label_status: LabelStatus, ratio_settings: RatioSettings
) -> GroupMeasures:
    """Return all that is measured on one group alone, with None in place of what is withheld."""
    sample = breakdown.samples[index]
    withheld = breakdown.withheld[index]
    is_small = breakdown.is_small(index)
    measures: GroupMeasures = {
        **measure_rates(breakdown.groups[index], sample.decisions, sample.design_effect, label_status),
        "share": breakdown.sizes[index] / breakdown.people,
        "small": is_small,
        "excluded": is_small and ratio_settings.exclude_small,
        "withheld": list(withheld),
        **_measure_score(sample, scale, label_status),
        "left_out": as_headcount(breakdown.left_out[index]),
    }
    if "decisions" in withheld:
        measures["count"] = as_headcount(breakdown.sizes[index])
    hidden = {name for kind in withheld for name in _HIDDEN_FIELDS[kind]}
    return cast(GroupMeasures, {name: None if name in hidden else value for name, value in measures.items()})


def _measure_score(sample: Sample, scale: ScoreScale | None, label_status: LabelStatus) -> ScoreMeasures:
    """Return a group's scoring rate, and where the labels are usable, its AUC and calibration."""
    scored, above_median = as_headcount(sample.bands.sum()), as_headcount(sample.above_median)
    area, area_interval = None, None
    calibration = NO_CALIBRATION
    if scale and label_status.labels == "usable":
        area = auc(sample.levels.favorable, sample.levels.unfavorable)
        area_interval = compute_auc_interval(sample.levels, sample.design_effect)
        calibration = measure_calibration(sample, scale)
    return {
        "scored": scored,
        "above_median": above_median,
        "scoring_rate": compute_share(above_median, scored),
        "scoring_rate_interval": list_ends(compute_share_interval(above_median, scored, sample.design_effect)),
        "auc": area,
        "auc_interval": list_ends(area_interval),
        **calibration,
    }


def _compare_groups(
    measures: Sequence[GroupMeasures],
    fractions: Sequence[tuple[float | None, float | None]],
    ratio_settings: RatioSettings,
) -> tuple[list[Impact], Group | None]:
    """Return each group's impact ratio for one rate, and the reference group.

    `fractions` has each group's numerator, which is None if it is withheld, and its denominator.
    """
    rates = []
    withheld = 0
    for own, (part, whole) in zip(measures, fractions, strict=True):
        if part is None or whole is None:
            rates.append(Proportion.of(0, 0))
            if not own["excluded"]:
                withheld += 1
        else:
            rates.append(Proportion.of(part, whole, own["design_effect"] or 1.0))
    everyone = float(sum(each.whole for each in rates))
    candidates = []
    named = None
    for index, own in enumerate(measures):
        if can_be_reference(rates[index], everyone) and is_stated_group(own["group"], ratio_settings):
            candidates.append(index)
        if is_named_reference(own["group"], ratio_settings) and rates[index].independent_people >= LEAST_CELL:
            named = index
    if ratio_settings.reference_is_withheld:
        candidates, named = [], None
    excluded = [own["excluded"] for own in measures]
    impacts, reference = measure_impacts(rates, excluded, candidates, named, withheld, ratio_settings.tables)
    return impacts, None if reference is None else measures[reference]["group"]


def is_named_reference(group: Group, ratio_settings: RatioSettings) -> bool:
    return group.items() <= ratio_settings.reference.items()


def is_stated_group(group: Group, ratio_settings: RatioSettings) -> bool:
    """Return whether all of a group's values are real answers, unlike "Prefer not to say" or a missing value.

    No list of such answers is complete, and a false match only costs a group its place as the default reference.
    """
    if group.items() & ratio_settings.not_stated.items():
        return False
    return not any(_SOUNDS_LIKE_NO_ANSWER.search(value) for value in group.values())


def _measure_auc_gap(rows: Sequence[AuditRow], samples: Sequence[Sample]) -> Gap:
    """Return the highest group's AUC less the lowest's, with an interval that holds for all groups together."""
    areas = {index: row["auc"] for index, row in enumerate(rows) if row["auc"] is not None}
    intervals = [
        compute_auc_interval(samples[index].levels, samples[index].design_effect, ERROR / len(areas)) for index in areas
    ]
    return measure_gap([(rows[index]["group"], area) for index, area in areas.items()], intervals)


def remove_decisions(table: AuditTable) -> None:
    """Blank every figure on decisions, in the table of an audit that has none."""
    kept = {*_ALWAYS_SHOWN, "design_effect", "favorable", "unfavorable", "unlabelled", "immature", "label_coverage"}
    table["rows"] = [
        cast(AuditRow, {name: value if name in kept else None for name, value in row.items()}) for row in table["rows"]
    ]
    table["gaps"] = {rate: measure_gap([], []) for rate in table["gaps"]}
