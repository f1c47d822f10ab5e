"""One table of an audit: every measure for the groups of some protected columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from fairops.core.audit.calibration import NO_CALIBRATION, Scale, calibration_of, score_bands
from fairops.core.audit.impact import SMALL_SHARE, Share, impacts
from fairops.core.audit.ranking import auc_interval, score_distance
from fairops.core.audit.rates import gap_of, gaps_between, listed_ends, rates_of
from fairops.core.audit.sample import ERROR, Basis, Breakdown, Sample, headcount
from fairops.core.groups import Group
from fairops.core.rates import share
from fairops.core.roc import auc
from fairops.values import Result


@dataclass(frozen=True)
class Ratios:
    """How impact ratios are taken."""

    reference: Group  # a table whose columns are not all named here uses the highest rate
    exclude_small: bool


def table_of(breakdown: Breakdown, scale: Scale | None, basis: Basis, ratios: Ratios) -> Result:
    """`scale` is None where there is no score."""
    everyone = Fraction(str(headcount(breakdown.people)))
    rows = []
    for group, sample in zip(breakdown.groups, breakdown.samples, strict=True):
        small = Fraction(str(headcount(sample.people))) < SMALL_SHARE * everyone
        size = {"share": sample.people / breakdown.people, "small": small, "excluded": small and ratios.exclude_small}
        rows.append({"group": group} | rates_of(sample.decisions, basis) | size | _of_score(sample, scale, basis))
    wanted = {column: ratios.reference.get(column) for column in breakdown.by}
    named = next((index for index, group in enumerate(breakdown.groups) if group == wanted), None)
    ranked = breakdown.samples if scale and basis.labels == "usable" else []
    return {
        "by": breakdown.by,
        "unknown": headcount(breakdown.unknown),
        "reference": _add_impacts(rows, "selected", "count", "", named, basis),
        "scoring_reference": _add_impacts(rows, "above_median", "scored", "scoring_", named, basis),
        "reference_named": named is not None,
        "rows": rows,
        "gaps": gaps_between(rows, basis) | {"auc": _auc_gap(rows, ranked, basis)},
        "score_distances": {
            label: score_distance(breakdown.groups, [sample.levels for sample in ranked], label, basis.repeats)
            for label in ("favorable", "unfavorable")
        },
        "bands": [
            {"group": group} | band
            for group, sample in zip(breakdown.groups, breakdown.samples, strict=True)
            for band in (score_bands(sample, scale, basis) if scale else [])
        ],
    }


def _of_score(sample: Sample, scale: Scale | None, basis: Basis) -> Result:
    scored, above = headcount(sample.bands.sum()), headcount(sample.above_median)
    row: Result = {
        "scored": scored,
        "above_median": above,
        "scoring_rate": share(above, scored),
        "scoring_rate_interval": listed_ends(basis.interval(above, scored)),
    }
    if scale is None or basis.labels != "usable":
        return row | {"auc": None, "auc_interval": None} | NO_CALIBRATION
    row["auc"] = auc(sample.levels.favorable, sample.levels.unfavorable)
    row["auc_interval"] = listed_ends(auc_interval(sample.levels, basis.repeats))
    return row | calibration_of(sample, scale, basis)


def _add_impacts(
    rows: list[Result], part: str, whole: str, prefix: str, named: int | None, basis: Basis
) -> Group | None:
    """Returns the group that the others were compared with."""
    shares = [Share.of(row[part], row[whole]) for row in rows]
    found, base = impacts(shares, [row["excluded"] for row in rows], named, basis)
    for row, impact in zip(rows, found, strict=True):
        row.update({prefix + name: value for name, value in impact.items()})
    return None if base is None else rows[base]["group"]


def _auc_gap(rows: Sequence[Result], samples: Sequence[Sample], basis: Basis) -> Result:
    having = [index for index, row in enumerate(rows) if row["auc"] is not None]
    intervals = [auc_interval(samples[index].levels, basis.repeats, ERROR / len(having)) for index in having]
    return gap_of([(rows[index]["group"], rows[index]["auc"]) for index in having], intervals) | {"bounds": None}
