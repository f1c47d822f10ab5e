"""One table of an audit: every measure for the groups of some protected columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fairops.core.audit.calibration import NO_CALIBRATION, Scale, calibration_of, score_bands
from fairops.core.audit.impact import Proportion, can_be_reference, impacts
from fairops.core.audit.ranking import auc_interval, score_distance
from fairops.core.audit.rates import gap_of, gaps_between, listed_ends, rates_of
from fairops.core.audit.sample import ERROR, Breakdown, LabelStatus, Sample, headcount, share_interval
from fairops.core.expected import share
from fairops.core.groups import Group
from fairops.core.roc import auc
from fairops.limits import LEAST_CELL
from fairops.values import Result

_SOUNDS_LIKE_NO_ANSWER = re.compile(
    r"(?i)declin|refus|prefer not|rather not|(wish|want|not) to|un(known|disclosed|specified|reported)|missing|^n/a$|"
    r"\bno (answer|response)|\bnot[ _](avail|applic|provid|specif|disclos|report|stat|known|given|record|collect)"
)
_ALWAYS_SHOWN = ("group", "count", "share", "small", "excluded", "withheld", "left_out")
# How the names of each kind of figure start.
_NAMES = {
    "decisions": ("",),
    "outcomes": (
        "favorable",
        "unfavorable",
        "unlabelled",
        "immature",
        "label_",
        "selected_",
        "tpr",
        "fpr",
        "precision",
    ),
    "scoring rate": ("above_median", "scoring_"),
}


@dataclass(frozen=True)
class Ratios:
    """How impact ratios are taken."""

    reference: Group  # a table whose columns are not all named here uses the highest rate
    exclude_small: bool
    not_stated: Group  # for each column, what groups.missing is called there. It is never the reference.


def table_of(breakdown: Breakdown, scale: Scale | None, label_status: LabelStatus, ratios: Ratios) -> Result:
    """`scale` is None where there is no score."""
    rows = []
    for index, (group, sample) in enumerate(zip(breakdown.groups, breakdown.samples, strict=True)):
        small, withheld = breakdown.is_small(index), list(breakdown.withheld[index])
        row = {"group": group} | rates_of(sample.decisions, sample.design_effect, label_status)
        row |= {"share": breakdown.sizes[index] / breakdown.people, "small": small}
        row |= {"excluded": small and ratios.exclude_small, "withheld": withheld} | _of_score(
            sample, scale, label_status
        )
        row["left_out"] = headcount(breakdown.left_out[index])
        rows.append(_blank_withheld(row, withheld))
    wanted = {column: ratios.reference.get(column) for column in breakdown.by}
    named = next((index for index, group in enumerate(breakdown.groups) if group == wanted), None)
    reference = _add_impacts(rows, "selected", "count", "", named, ratios)
    scoring_reference = _add_impacts(rows, "above_median", "scored", "scoring_", named, ratios)
    ranked = breakdown.samples if scale and label_status.labels == "usable" else []
    levels, effects = [sample.levels for sample in ranked], [sample.design_effect for sample in ranked]
    for row, size in zip(rows, breakdown.sizes, strict=True):
        row["count"] = headcount(size) if "decisions" in row["withheld"] else row["count"]
    return {
        "by": breakdown.by,
        "unknown": headcount(breakdown.unknown),
        "reference": reference,
        "scoring_reference": scoring_reference,
        "reference_named": reference == wanted,
        "rows": rows,
        "gaps": gaps_between(rows) | {"auc": _auc_gap(rows, ranked)},
        "score_distances": {
            label: score_distance(breakdown.groups, levels, label, effects) for label in ("favorable", "unfavorable")
        },
        "bands": [
            {"group": group} | band
            for group, sample, withheld in zip(breakdown.groups, breakdown.samples, breakdown.withheld, strict=True)
            for band in (score_bands(sample, scale, label_status) if scale and "outcomes" not in withheld else [])
        ],
    }


def _blank_withheld(row: Result, withheld: Sequence[str]) -> Result:
    starts = tuple(start for kind in withheld for start in _NAMES[kind])
    return {name: None if name.startswith(starts) and name not in _ALWAYS_SHOWN else row[name] for name in row}


def _of_score(sample: Sample, scale: Scale | None, label_status: LabelStatus) -> Result:
    scored, above = headcount(sample.bands.sum()), headcount(sample.above_median)
    row: Result = {
        "scored": scored,
        "above_median": above,
        "scoring_rate": share(above, scored),
        "scoring_rate_interval": listed_ends(share_interval(above, scored, sample.design_effect)),
    }
    if scale is None or label_status.labels != "usable":
        return row | {"auc": None, "auc_interval": None} | NO_CALIBRATION
    row["auc"] = auc(sample.levels.favorable, sample.levels.unfavorable)
    row["auc_interval"] = listed_ends(auc_interval(sample.levels, sample.design_effect))
    return row | calibration_of(sample, scale)


def _add_impacts(
    rows: list[Result], part: str, whole: str, prefix: str, named: int | None, ratios: Ratios
) -> Group | None:
    """Returns the group that the others were compared with."""
    shares = [
        Proportion.of(0, 0) if row[part] is None else Proportion.of(row[part], row[whole], row["design_effect"])
        for row in rows
    ]
    everyone = float(sum(each.whole for each in shares))
    candidates = [
        index
        for index, row in enumerate(rows)
        if can_be_reference(shares[index], everyone) and _names_a_group(row["group"], ratios)
    ]
    named = named if named is not None and shares[named].independent_people >= LEAST_CELL else None
    withheld = sum(row[part] is None and not row["excluded"] for row in rows)
    found, base = impacts(shares, [row["excluded"] for row in rows], candidates, named, withheld)
    for row, impact in zip(rows, found, strict=True):
        row.update({prefix + name: value for name, value in impact.items()})
    return None if base is None else rows[base]["group"]


def _names_a_group(group: Group, ratios: Ratios) -> bool:
    """No list of answers is complete, and a false match only costs a group its place as the default reference."""
    return not (group.items() & ratios.not_stated.items() or any(map(_SOUNDS_LIKE_NO_ANSWER.search, group.values())))


def _auc_gap(rows: Sequence[Result], samples: Sequence[Sample]) -> Result:
    having = [index for index, row in enumerate(rows) if row["auc"] is not None]
    intervals = [auc_interval(samples[at].levels, samples[at].design_effect, ERROR / len(having)) for at in having]
    return gap_of([(rows[index]["group"], rows[index]["auc"]) for index in having], intervals) | {"bounds": None}
