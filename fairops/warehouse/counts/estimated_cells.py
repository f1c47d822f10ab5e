"""Counts rows by estimated group in the shapes that fits and monitoring take, which allow no negative count."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from fairops.core.counts import Counts, Floats, Levels
from fairops.core.drift.cohorts import choose_band_edges
from fairops.core.estimation.counts import EstimatedCounts
from fairops.core.groups import Grouping, Spelling
from fairops.sqltext import find_band
from fairops.warehouse.counts.cells import MakeGrouping, find_cells, sum_into_array
from fairops.warehouse.counts.for_estimates import Estimator
from fairops.warehouse.rows import Rows

NO_EVIDENCE = 1e12  # the design effect of a group that the probabilities cannot tell from the others
_DIGITS = 7  # of all people. Sums of floats differ beyond them from run to run, and a retry must give the same counts.


def count_by_band(estimator: Estimator, rows: Rows, keys: Mapping[str, str]) -> pl.DataFrame:
    """Return `people` by the stated groups, the `keys`, of which one is `band`, and `estimated`.

    `estimated` is the index of a combination of the proxy's groups, or one past the last for people with no
    probabilities.
    """
    frame = estimator.count(rows, keys, with_products=False)
    size, names = len(estimator.proxy.combinations), [*rows.group_columns, *keys]
    frame = frame.sort("band", maintain_order=True)
    series = [*(name for name in names if name != "band"), pl.col("band").is_null().alias("unscored")]
    identified = estimator.correction.find_identified(np.eye(size))
    people = [
        _remove_negatives(pl.col(f"people{k}")).over(series) if identified[k] else pl.col(f"weighted{k}")
        for k in range(size)
    ]
    people.append(pl.col("everyone") - pl.sum_horizontal(f"weighted{k}" for k in range(size)))
    unit = 10.0 ** (np.floor(np.log10(max(float(frame["everyone"].sum()), 1e-100))) - _DIGITS)
    parts = [
        frame.select(*names, estimated=pl.lit(k), people=(each / unit).round() * unit) for k, each in enumerate(people)
    ]
    return pl.concat(parts).filter(pl.col("people") > 0)


def name_estimated_groups(frame: pl.DataFrame, rows: Rows) -> pl.DataFrame:
    """Return the result of `count_by_band` with each estimated group's name in its protected column."""
    return frame.with_columns(
        pl.col("estimated")
        .replace_strict({k: each[index] for k, each in enumerate(rows.estimated)}, default="", return_dtype=pl.String)
        .alias(f"g{index}")
        for index in rows.estimated[0]
    ).drop("estimated")


def measure_proxy_effects(
    estimator: Estimator, rows: Rows, grouping: Grouping, part: str, parts: int, label: str, nights: int = 1
) -> Floats:
    """Return by how much estimating each group multiplies its design effect, in each part. `part` is SQL from 0."""
    frame = estimator.count(rows, {"part": part, "label": f"coalesce({label}, 2)"})
    spellings = frame.select(rows.group_columns).unique().sort(rows.group_columns)
    frame = frame.join(spellings.with_row_index("spelling"), on=rows.group_columns, maintain_order="left")
    counts = estimator.arrange(frame, spelling=len(spellings), part=parts, label=3)
    members: dict[tuple[int, int], list[int]] = {}  # for each group and its combination, the spellings of its people
    for index, spelling in enumerate(spellings.rows()):
        for combination, filled in enumerate(rows.fill_in_estimated(spelling)[:-1]):
            if (group := grouping.find_index(filled)) is not None:
                members.setdefault((group, combination), []).append(index)
    identified = estimator.correction.find_identified(np.eye(len(rows.estimated)))
    effects = np.ones((parts, len(grouping.groups)))
    for (group, combination), own in members.items():
        found = _add_up_spellings(counts, own).compute_design_effects(nights)[:, combination]
        effects[:, group] = [float(f"{each:.4g}") for each in found] if identified[combination] else NO_EVIDENCE
    return effects


def split_by_estimated_group(estimator: Estimator, rows: Rows, stated: Counts, make_grouping: MakeGrouping) -> Counts:
    """Return counts by stated groups with each level shared out among the estimated groups, as its band of scores is.

    The sums over the estimated groups stay exact, and with them a group-blind rule's loss and selection rate. The
    design effects are those of the proxy alone.
    """
    edges = choose_band_edges(stated)
    rows = rows.counted.where("score IS NOT NULL")
    band = find_band("score" if stated.sign > 0 else "-score", edges)
    frame = count_by_band(estimator, rows, {"band": band, "label": "coalesce(label, 2)"})
    cells = find_cells(frame, rows.group_columns, stated.grouping)
    sizes = {"cell": len(stated.levels), "estimated": len(rows.estimated) + 1, "band": len(edges) + 1, "label": 3}
    people = sum_into_array(frame.with_columns(cell=cells), "people", **sizes)
    # A band in which every group's estimate is zero is shared out as the whole cell is.
    people += 1e-9 * people.sum(axis=(2, 3), keepdims=True) * (people.sum(axis=1, keepdims=True) == 0)
    parts: dict[Spelling, list[Levels]] = {}
    for cell, (group, levels) in enumerate(zip(stated.grouping.groups, stated.levels, strict=True)):
        spelling = [None if value == stated.grouping.missing else value for value in group.values()]
        by_level = people[cell][:, np.searchsorted(edges, levels.worst, side="right")]
        shares = by_level / np.maximum(by_level.sum(axis=0), 1e-300)
        for filled, own in zip(rows.fill_in_estimated(spelling), shares, strict=True):
            if len(part := _take_share(levels, own)):
                parts.setdefault(filled, []).append(part)
    grouping = make_grouping({spelling: sum(each.people.sum() for each in own) for spelling, own in parts.items()})

    def combine(index: int | None) -> Levels | None:
        own = [each for spelling, found in parts.items() if grouping.find_index(spelling) == index for each in found]
        return Levels.combine(own) if own else None

    by_group = [combine(index) for index in range(len(grouping.groups))]
    (effects,) = measure_proxy_effects(estimator, rows, grouping, "0", 1, "label")
    return replace(
        stated,
        grouping=grouping,
        levels=tuple(levels for levels in by_group if levels),
        ungrouped=combine(None),
        design_effects=tuple(effects.tolist()),
    )


def _remove_negatives(people: pl.Expr) -> pl.Expr:
    """Return counts by rising band that are never negative, and whose running total follows that of `people`.

    Clipping each count would add up to a large bias. The running total is instead put halfway between the most that
    it has been so far and the least that it will be later.
    """
    total = people.cum_sum()
    rising = ((total.cum_max() + total.cum_min(reverse=True)) / 2).clip(0, people.sum().clip(0))
    return rising - rising.shift(fill_value=0)


def _take_share(levels: Levels, shares: Floats) -> Levels:
    """Return those of some levels that have people, given each level's share by label."""
    unfavorable, favorable, unlabelled = shares.T
    part = replace(
        levels,
        unfavorable=levels.unfavorable * unfavorable,
        favorable=levels.favorable * favorable,
        unlabelled=levels.unlabelled * unlabelled,
    )
    part = replace(part, propensity_sum=levels.propensity_sum * part.people / np.maximum(levels.people, 1e-300))
    return part.take(part.people > 0)


def _add_up_spellings(counts: EstimatedCounts, spellings: list[int]) -> EstimatedCounts:
    return counts.apply(lambda array: array[spellings].sum(axis=0))
