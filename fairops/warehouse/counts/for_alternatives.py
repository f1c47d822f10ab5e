"""Counts the rows of a search for alternatives: first each score's quantiles, and then the people between cut-offs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairops.core.alternatives.cutoffs import Cutoffs, Quantiles
from fairops.core.counts import Floats
from fairops.sqltext import literal, literals, query
from fairops.warehouse.counts.for_estimates import Estimator
from fairops.warehouse.engines.engine import Engine
from fairops.warehouse.rows import Rows

EXACT_ROWS = 500_000  # with more rows, the cut-offs are placed on a sample
_SAMPLE = 100_000
_MOST_SHARED = 0.001  # of the rows, by one value of a key that stands in for an id
_BRANCHES = 6  # of each CASE that looks for a band, which DuckDB runs a quarter faster than a binary search


@dataclass(frozen=True)
class SearchedRows:
    """Rows in the shape of sql/read/searched_rows.sql."""

    rows: Rows
    size: int
    cells: int
    scores: Sequence[str]  # the columns of the candidate scores
    probabilities: Sequence[float]  # of acceptance under the rule in use, for each value of the column `step`
    are_independent: bool  # whether each counted person is an independent one

    @property
    def is_sampled(self) -> bool:
        """Whether the quantiles come from only some of the rows."""
        return self.size > EXACT_ROWS


def prepare_rows(
    engine: Engine,
    rows: Rows,
    cell_of_spelling: Mapping[tuple[str, ...], int],
    scores: Sequence[str],
    probabilities: Sequence[float],
    recurring: bool,
) -> SearchedRows:
    """Give each row its cell, its person's whole weight, and the draw that puts its person in one of the halves."""
    size, with_person = engine.query(f"SELECT count(*) AS n, count(person) AS known FROM {rows.sql} AS r").row(0)
    key = _build_person_key(rows)
    carried = [name for name in rows.extras if name != "step"]  # the scores, and the columns of a proxy
    needs_sorting = with_person < size
    if not with_person and size > EXACT_ROWS and _spreads_evenly(engine, rows, _build_score_key(scores)):
        key, needs_sorting = _build_score_key(scores), False
    if needs_sorting:
        # Rows that tie in this order are alike in all that is counted, so the order of the source does not matter.
        position = f"row_number() OVER (ORDER BY {', '.join(carried)}, step, label, weight, cell)"
        key = f"coalesce({key}, {position})" if with_person else position
    cluster = literal(1.0) if rows.weights_are_counts else "weight"
    if recurring:
        whole = "sum(weight) OVER (PARTITION BY person)"
        if rows.weights_are_counts:  # each of a row's people is scored as often as the row recurs
            whole += " / max(weight) OVER (PARTITION BY person)"
        cluster = f"CASE WHEN person IS NULL THEN {cluster} ELSE {whole} END"
    select = query(
        "read/searched_rows",
        rows=rows.sql,
        scores=", ".join(carried),
        key=key,
        cluster=cluster,
        cells=", ".join(f"({literals([*spelling, cell])})" for spelling, cell in sorted(cell_of_spelling.items())),
        groups=rows.groups,
        same_spelling=" AND ".join(f"r.{name} = cells.{name}" for name in rows.group_columns),
    )
    if recurring or needs_sorting or size <= EXACT_ROWS or (with_person and not rows.whole_persons):
        select = f"SELECT * FROM {engine.keep(select)} AS r"  # too slow to work out for each of the statements
    prepared = rows.but(select=select)
    if rows.weighted and rows.weights_are_counts:
        prepared = rows.but(select=query("read/split_counts", rows=prepared.sql, scores=", ".join(carried))).counted
    are_independent = not recurring and (rows.weights_are_counts or not rows.weighted)
    return SearchedRows(prepared, size, max(cell_of_spelling.values()) + 1, scores, probabilities, are_independent)


def count_quantiles(engine: Engine, searched: SearchedRows) -> list[Quantiles]:
    """Return the quantiles of each score. A sample is drawn by the person's hash, so it is the same on every run."""
    rows = searched.rows
    if searched.is_sampled:
        sample = rows.where(f"draw < {2**31 * _SAMPLE // searched.size}")
        rows = rows.but(select=f"SELECT * FROM {engine.keep(sample.select)} AS r")
    cases = " ".join(f"WHEN {step} THEN {literal(each)}" for step, each in enumerate(searched.probabilities))
    accepted = f"weight * CASE step {cases} END"
    are_whole = not rows.weighted and set(searched.probabilities) <= {0, 1}
    parts = {
        "weight": _as_decimal("weight") if rows.weighted else "1",
        "accepted": f"CAST({accepted} AS INTEGER)" if are_whole else _as_decimal(accepted),
    }

    def count(source: Rows, score: str) -> pl.DataFrame:
        return engine.query(query("count/quantiles", rows=source.sql, score=score, **parts))

    found = []
    for score in searched.scores:
        bins = count(rows, score)
        if len(bins) < 2 and searched.is_sampled:  # the sample may have missed a rare score
            bins = count(searched.rows, score)
        found.append(Quantiles(*(column.to_numpy() for column in bins.sort("highest", descending=True))))
    return found


def count_bands(
    engine: Engine, searched: SearchedRows, cutoffs: Sequence[Cutoffs], estimator: Estimator | None = None
) -> list[Floats]:
    """Return each score's two sums by band, cell, half, label and decision of the rule in use.

    Band 0 has the people without that score, and the others rise. People whom the rule in use accepts by chance are
    split between its decisions by their probability. With an `estimator`, the cells and the sums are those of
    `SearchGroups.with_estimated` and core/alternatives/rules.py.
    """
    bands = max(len(each.edges) for each in cutoffs) + 2
    keys = [f"key{index}" for index in range(len(cutoffs))]
    key_columns = []
    for index, (score, own) in enumerate(zip(searched.scores, cutoffs, strict=True)):
        numbers = [str(index * bands + band) for band in range(len(own.edges) + 2)]
        band = _choose_band(score if own.sign > 0 else f"-{score}", own.edges, numbers[1:])
        key_columns.append(f"stratum + CASE WHEN {score} IS NULL THEN {numbers[0]} ELSE {band} END AS {keys[index]}")
    steps = len(searched.probabilities)
    rows, carried, further_sums = searched.rows, [], []
    if estimator:
        rows, weights, probabilities = estimator.correct(rows)
        carried = [*weights, *probabilities]
        cluster = None if searched.are_independent else "cluster"
        further_sums = estimator.list_sums("weight" if rows.weighted else None, cluster, weights, probabilities)
    frame = engine.query(
        query(
            "count/alternatives",
            rows=rows.sql,
            carried="".join(f", {name}" for name in carried),
            sums="".join(f", {each}" for each in further_sums),
            steps=steps,
            stride=len(cutoffs) * bands,
            key_columns=", ".join(key_columns),
            keys=", ".join(keys),
            sets=", ".join(f"({key})" for key in keys),
            people=searched.rows.sum_people() if searched.rows.weighted else "CAST(count(*) AS DOUBLE)",
            clustered="0" if searched.are_independent else "sum(weight * cluster)",
        )
    ).sort("place")
    shape = (searched.cells, 2, 3, steps, len(cutoffs), bands)
    cell, half, label, step, score_index, band_index = np.unravel_index(frame["place"].to_numpy(), shape)
    values = np.column_stack([frame["people"], frame["people" if searched.are_independent else "clustered"]])
    by_group = _split_by_estimate(estimator, frame, values) if estimator else values[:, None]
    accepted = np.array(searched.probabilities)[step, None, None]
    _, groups, width = by_group.shape
    sums = np.zeros((len(cutoffs), bands, searched.cells, 2, 3, 2, groups, width))
    for decision, share in enumerate((1 - accepted, accepted)):
        np.add.at(sums[..., decision, :, :], (score_index, band_index, cell, half, label), by_group * share)
    return list(np.moveaxis(sums, -2, 3).reshape(len(cutoffs), bands, -1, 2, 3, 2, width))


def _split_by_estimate(estimator: Estimator, frame: pl.DataFrame, totals: Floats) -> Floats:
    """Return each row's sums by estimated group, and last for people without probabilities, given its two `totals`."""
    counts = estimator.arrange(frame.with_row_index("row"), row=len(frame))
    people, clustered = totals.T
    lacking = people - counts.weighted.sum(axis=1)
    lacking[lacking < 1e-9 * people] = 0
    effect = (clustered / people)[:, None]
    weighted = np.c_[counts.weighted, lacking]
    products = np.pad(counts.products, ((0, 0), (0, 1), (0, 1)))
    products[:, -1, -1] = lacking * effect[:, 0]
    own = [np.c_[counts.people, lacking], np.diagonal(products, axis1=1, axis2=2), weighted, weighted * effect]
    return np.concatenate([np.stack(own, axis=-1), products], axis=-1)


def _build_person_key(rows: Rows) -> str:
    """Return SQL for a whole number that stands for the person, and is the same whether the id is a number or text.

    SHA-256 is slow, so an id of up to 18 plain digits stands for itself.
    """
    is_plain = "regexp_matches(person, '^(0|[1-9][0-9]{0,17})$')"
    if rows.whole_persons:
        is_plain = f"person BETWEEN 0 AND {10**18 - 1}"
    return f"CASE WHEN {is_plain} THEN CAST(person AS BIGINT) ELSE coin_bits(CAST(person AS VARCHAR)) END"


def _build_score_key(scores: Sequence[str]) -> str:
    """Return SQL for a whole number from the fractions of the first scores, which stands in for an id.

    Each operation is exact in floats, so every engine gives the same.
    """
    keys = [
        f"CASE WHEN abs({score}) < {2**50} THEN CAST(floor((abs({score}) - floor(abs({score}))) * {scale}) AS BIGINT) "
        "ELSE 0 END"
        for score, scale in zip(scores, (2**20, 2**22, 2**24), strict=False)
    ]
    return " + ".join(keys)


def _spreads_evenly(engine: Engine, rows: Rows, key: str) -> bool:
    """Return whether no value of a key is shared by more than a sliver of the rows."""
    sizes = f"SELECT count(*) AS n FROM (SELECT ({key}) % 4093 AS part FROM {rows.sql} AS r) AS keyed GROUP BY part"
    counts = engine.query(sizes)["n"].to_numpy()
    return bool(counts.max() < _MOST_SHARED * counts.sum())


def _choose_band(value: str, edges: Sequence[float], results: Sequence[str]) -> str:
    """Return SQL that gives results[i], where i of the rising edges are at or below the value."""
    if not edges:
        return results[0]
    cases = []
    start = 0
    for end in sorted({len(edges) * branch // _BRANCHES for branch in range(1, _BRANCHES)}):
        below = _choose_band(value, edges[start:end], results[start : end + 1])
        cases.append(f"WHEN {value} < {literal(edges[end])} THEN {below}")
        start = end + 1
    return f"CASE {' '.join(cases)} ELSE {_choose_band(value, edges[start:], results[start:])} END"


def _as_decimal(number: str) -> str:
    """Return SQL for a float as a decimal. Through text, every engine makes the same one."""
    return f"CAST(CAST({number} AS VARCHAR) AS DECIMAL(30, 15))"
