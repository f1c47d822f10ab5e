"""Counts an audit's rows by segment, stage and cut-off, and sums them for its regressions."""

import datetime as dt
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
import polars as pl

from fairops.core.audit.amounts import Unit
from fairops.core.audit.parts import PartCounts
from fairops.core.audit.regression import Cells, Sums
from fairops.core.audit.sample import make_natural_sort_key
from fairops.core.counts import Floats, Indexes
from fairops.core.groups import Grouping, Spelling, find_commonest_spellings, fold
from fairops.errors import Refused
from fairops.limits import MAX_SEGMENTS
from fairops.sqltext import literal, query
from fairops.warehouse.columns.spellings import MISSING
from fairops.warehouse.counts.cells import build_label_code, find_cells, sum_into_array
from fairops.warehouse.counts.clusters import are_independent, with_clusters
from fairops.warehouse.engines.engine import Engine
from fairops.warehouse.rows import Rows

_MOST_CELLS = 3_000_000
MONTH = "CAST(date_trunc('month', day) AS DATE)"
_UNDATED = "undated"
_EXTREME = 20  # standard deviations
_FURTHEST_BAND = 100.0  # in log-odds from the mean. Everyone beyond it is as good as certain of their decision.


@dataclass(frozen=True)
class Number:
    """A numeric column of the rows, the unit in which it is summed, and whether some rows lack it."""

    alias: str
    unit: Unit
    can_be_missing: bool
    has_extremes: bool  # whether a value lies very many standard deviations from the mean


@dataclass(frozen=True)
class Bands:
    """Bands of equal `width` in the sum of the numbers times their `slopes`."""

    slopes: Floats
    width: float


@dataclass(frozen=True)
class CountedCells:
    """A regression's cells, and for each categorical term, the name of each level. None is a missing value."""

    cells: Cells
    level_names: list[list[str | None]]


class AnalysisCounter:
    """Runs the statements of an audit's further analyses. `final` is the condition under which an outcome is final."""

    def __init__(self, engine: Engine, rows: Rows, final: str, grouping: Grouping, recurring: bool) -> None:
        self._engine = engine
        self._final = final
        self._grouping = grouping
        self._are_independent = are_independent(rows, recurring)
        self._plain_rows = rows
        self._recurring = recurring

    @cached_property
    def _rows(self) -> Rows:
        """The rows with their clusters, which cost a sort where people recur, and so are only made if needed."""
        if self._are_independent:
            return self._plain_rows
        return with_clusters(self._engine, self._plain_rows, self._recurring)

    def in_month(self, month: str) -> "AnalysisCounter":
        """Return a counter of one month's rows, named as `name_months` does."""
        first = None if month == _UNDATED else dt.date.fromisoformat(f"{month}-01")
        own = copy(self)
        own._rows = self._rows.where(f"{MONTH} = {literal(first)}" if first else "day IS NULL")
        return own

    def count_decisions(self, decision: str, among: str = "TRUE") -> PartCounts:
        """Return the people who meet the condition `among` as one part, by the decision that some SQL gives them."""
        frame = self._count(self._rows.where(among), decision, keys=[])
        return self._arrange(frame.with_columns(part=0), parts=1)

    def count_decisions_by_month(self, decision: str, among: str, months: Sequence[str]) -> PartCounts:
        """Return the same people as `count_decisions` does, with a part for each of these months."""
        frame = self._count(self._rows.where(among), decision, keys=["period"])
        part = name_months().replace_strict(months, range(len(months)), return_dtype=pl.Int64)
        return self._arrange(frame.with_columns(part=part), len(months))

    def count_segments(self, aliases: Sequence[str]) -> tuple[list[Spelling], PartCounts]:
        """Return each combination of values in these columns, and its people as a part."""
        return self._arrange_segments(self._count(self._rows, "decision", aliases), aliases)

    def count_segments_by_month(self, aliases: Sequence[str]) -> dict[str, tuple[list[Spelling], PartCounts]]:
        """Return the same as `count_segments` for each month, with only the segments that it has."""
        months = _split_by_month(self._count(self._rows, "decision", [*aliases, "period"]))
        return {month: self._arrange_segments(frame, aliases) for month, frame in months.items()}

    def describe_numbers(self, aliases: Sequence[str]) -> list[Number]:
        """Return a round centre and scale for each numeric column, so that sums of squares keep their digits."""
        if not aliases:
            return []
        # Limited, so that one absurd value cannot overflow the sum of squares.
        limited = [f"CASE WHEN abs({alias}) < {literal(1e100)} THEN {alias} END" for alias in aliases]
        columns = ", ".join(
            f"avg({value}) AS mean{n}, stddev_pop({value}) AS spread{n}, count(*) - count({alias}) AS missing{n}, "
            f"count({alias}) - count({value}) AS absurd{n}, min({value}) AS least{n}, max({value}) AS most{n}"
            for n, (alias, value) in enumerate(zip(aliases, limited, strict=True))
        )
        found = self._engine.query(f"SELECT {columns} FROM {self._rows.sql} AS r").row(0)
        numbers = []
        for n, alias in enumerate(aliases):
            mean, spread, missing, absurd, least, most = found[6 * n : 6 * n + 6]
            if absurd:
                message = f"{self._rows.name}: a control or an amount has {absurd:,} values beyond 1e100."
                raise Refused("bad_value", message, "If they stand for no value, list them in scores.missing_values.")
            is_constant = not spread or spread < 1e-12 * abs(mean)
            scale = 1.0 if is_constant else float(f"{spread:.0e}")
            # These stand in the statements, which leave the building, so they say no more than the order of magnitude.
            unit = Unit(round((mean or 0.0) / scale) * scale, scale)
            has_extremes = not is_constant and max(most - mean, mean - least) > _EXTREME * spread
            numbers.append(Number(alias, unit, bool(missing), has_extremes))
        return numbers

    def sum_decisions(self, categories: Sequence[str], numbers: Sequence[Number], bands: Bands | None) -> CountedCells:
        """Return the decided people in cells by group, decision and categories, with the moments of the numbers."""
        return self._build_cells(self._sum_moments(categories, numbers, None, bands, by_month=False))

    def sum_amount(self, categories: Sequence[str], numbers: Sequence[Number], amount: Number) -> CountedCells:
        """Return the people who have an amount in cells by group, label and categories. It is the last number."""
        return self._build_cells(self._sum_moments(categories, numbers, amount, None, by_month=False))

    def sum_by_month(
        self, categories: Sequence[str], numbers: Sequence[Number], amount: Number | None, bands: Bands | None
    ) -> dict[str, CountedCells]:
        """Return the cells of an amount, or with None those of the decisions, for each month that has any."""
        frame = self._sum_moments(categories, numbers, amount, bands, by_month=True)
        return {month: self._build_cells(part) for month, part in _split_by_month(frame).items()}

    def _count(self, rows: Rows, decision: str, keys: Sequence[str]) -> pl.DataFrame:
        frame = self._engine.query(
            query(
                "count/audit_parts",
                rows=rows.sql,
                groups=rows.groups,
                keys="".join(f", {key}" for key in keys),
                label_code=build_label_code(self._final),
                decision=decision,
                people=rows.sum_people(),
                clustered=rows.sum_people() if self._are_independent else "sum(weight * cluster)",
                most=_MOST_CELLS + 1,
            )
        )
        if len(frame) > _MOST_CELLS:
            raise _build_too_many_segments_error()
        # Sorted, so that fractional weights add up alike on every run.
        return frame.sort(*rows.group_columns, *keys, "label_code", "decision_code")

    def _arrange(self, frame: pl.DataFrame, parts: int) -> PartCounts:
        frame = frame.with_columns(cell=self._find_cells(frame))
        sizes = {"part": parts, "cell": len(self._grouping.groups), "label_code": 4, "decision_code": 3}
        return PartCounts(sum_into_array(frame, "people", **sizes), sum_into_array(frame, "clustered", **sizes))

    def _arrange_segments(self, frame: pl.DataFrame, aliases: Sequence[str]) -> tuple[list[Spelling], PartCounts]:
        segments, parts = number_segments(frame, aliases, len(self._grouping.groups))
        return segments, self._arrange(frame.with_columns(part=parts), len(segments))

    def _find_cells(self, frame: pl.DataFrame) -> Indexes:
        return find_cells(frame, self._rows.group_columns, self._grouping)

    def _sum_moments(
        self,
        categories: Sequence[str],
        numbers: Sequence[Number],
        amount: Number | None,
        bands: Bands | None,
        by_month: bool,
    ) -> pl.DataFrame:
        """Return sums by the terms k0, k1, ...: the `categories`, and then whether each number is missing."""
        terms = [
            *categories,
            *(f"CASE WHEN {n.alias} IS NULL THEN '' ELSE 'known' END" for n in numbers if n.can_be_missing),
        ]
        summed = [*numbers, amount] if amount else numbers
        # A missing number stands at the centre. Its own categorical term gives it whatever effect it has.
        values = [f"coalesce(({n.alias} - {literal(n.unit.centre)}) / {literal(n.unit.scale)}, 0)" for n in summed]
        columns = [self._rows.groups, "weight", *(f"{term} AS k{n}" for n, term in enumerate(terms))]
        columns += [f"{value} AS v{n}" for n, value in enumerate(values)]
        sums = _list_sums("w", "weight" if self._rows.weighted else None, len(values))
        if not self._are_independent:
            columns.append("cluster")
            sums += _list_sums("c", "weight * cluster", len(values))
        keys = [*self._rows.group_columns, *(f"k{n}" for n in range(len(terms)))]
        if by_month:
            columns.append(f"{MONTH} AS period")
            keys.append("period")
        frame = self._engine.query(
            query(
                "count/moments",
                rows=self._rows.sql,
                columns=", ".join(columns),
                keys=", ".join(keys),
                code="coalesce(label, 2)" if amount else "decision",
                condition=f"{amount.alias if amount else 'decision'} IS NOT NULL",
                band=_build_band_sql(bands) + _build_magnitude_sql(numbers) if bands else "0",
                sums=", ".join(sums),
                most=_MOST_CELLS + 1,
            )
        )
        if len(frame) > _MOST_CELLS:
            message = f"audit.controls make more than {_MOST_CELLS:,} combinations of values, which is the limit."
            raise Refused("too_many_levels", message, "Leave out a control that has many values, or merge its values.")
        return frame.sort(*keys, "code", *(["w_0"] if values else []))

    def _build_cells(self, frame: pl.DataFrame) -> CountedCells:
        """Return the result of `_sum_moments` as a regression's cells."""
        numbered = [_number_levels(term, frame["w"]) for term in frame.select(r"^k\d+$")]
        numbers = frame.select(r"^w_\d+$").width
        people = _read_sums(frame, "w", numbers)
        cells = Cells(
            groups=self._find_cells(frame),
            codes=frame["code"].cast(pl.Int64).to_numpy(),
            levels=np.array([levels for levels, _ in numbered], dtype=np.intp).reshape(len(numbered), len(frame)).T,
            people=people,
            clustered=people if self._are_independent else _read_sums(frame, "c", numbers),
        )
        return CountedCells(cells, [names for _, names in numbered])


def name_months() -> pl.Expr:
    """Return the name of each row's month, such as "2025-03", from the column `period`."""
    return pl.col("period").cast(pl.Date).dt.strftime("%Y-%m").fill_null(_UNDATED)


def number_segments(frame: pl.DataFrame, aliases: Sequence[str], groups: int) -> tuple[list[Spelling], Indexes]:
    """Return each combination of values in some columns of counted people, and the index of each row's."""
    numbered = [_number_levels(frame[alias], frame["people"]) for alias in aliases]
    combinations, parts = np.unique(np.column_stack([levels for levels, _ in numbered]), axis=0, return_inverse=True)
    if len(combinations) > MAX_SEGMENTS or len(combinations) * groups > _MOST_CELLS:
        raise _build_too_many_segments_error()
    segments = [tuple(names[level] for (_, names), level in zip(numbered, row, strict=True)) for row in combinations]
    return segments, parts.ravel()


def _split_by_month(frame: pl.DataFrame) -> dict[str, pl.DataFrame]:
    parts = frame.with_columns(period=name_months()).partition_by("period", as_dict=True)
    return {str(month): part for (month,), part in parts.items()}


def _list_sums(prefix: str, weight: str | None, numbers: int) -> list[str]:
    """Return SQL for the total weight, and for the weighted sums of the numbers and of each product of two."""
    times = f"{weight} * " if weight else ""
    sums = [f"CAST({f'sum({weight})' if weight else 'count(*)'} AS DOUBLE) AS {prefix}"]
    sums += [f"sum({times}v{n}) AS {prefix}_{n}" for n in range(numbers)]
    pairs = combinations_with_replacement(range(numbers), 2)
    return sums + [f"sum({times}v{a} * v{b}) AS {prefix}_{a}_{b}" for a, b in pairs]


def _read_sums(frame: pl.DataFrame, prefix: str, numbers: int) -> Sums:
    """Return the columns that `_list_sums` asked for, as means and covariances."""
    weights = frame[prefix].to_numpy()
    means, covariances = np.empty((len(frame), numbers)), np.empty((len(frame), numbers, numbers))
    for n in range(numbers):
        means[:, n] = frame[f"{prefix}_{n}"].to_numpy() / weights
    for a, b in combinations_with_replacement(range(numbers), 2):
        product = frame[f"{prefix}_{a}_{b}"].to_numpy() / weights
        covariances[:, a, b] = covariances[:, b, a] = product - means[:, a] * means[:, b]
    return Sums(weights, means, covariances)


def _build_band_sql(bands: Bands) -> str:
    effect = " + ".join(f"{literal(float(slope))} * v{n}" for n, slope in enumerate(bands.slopes))
    limited = f"least(greatest({effect}, {literal(-_FURTHEST_BAND)}), {literal(_FURTHEST_BAND)})"
    return f"floor({limited} / {literal(bands.width)})"


def _build_magnitude_sql(numbers: Sequence[Number]) -> str:
    """Return terms to add to a band's number, so that an extreme value never shares a cell with ordinary ones.

    A cell is taken to be spread evenly about its mean. With an extreme value inside, only a slope of zero would fit.
    """
    extreme = [n for n, number in enumerate(numbers) if number.has_extremes]
    return "".join(
        f" + {literal(1000.0 * 4**place)} * CASE WHEN abs(v{n}) > 10 THEN 3 WHEN abs(v{n}) > 0.01 THEN 2 "
        f"WHEN abs(v{n}) > 0.00001 THEN 1 ELSE 0 END"
        for place, n in enumerate(extreme)
    )


def _number_levels(texts: pl.Series, people: pl.Series) -> tuple[Indexes, list[str | None]]:
    """Return each text's level, and each level's commonest spelling, in order. Spellings are folded as groups' are."""
    totals = pl.DataFrame({"text": texts, "people": people}).group_by("text").agg(pl.col("people").sum())
    spelled = find_commonest_spellings(totals.iter_rows())
    # "None" and "NA" can be real categories, so only the marks that no category has count as missing.
    missing = set(MISSING) - {"none", "na"}
    ordered = sorted(spelled.keys() - missing, key=lambda text: make_natural_sort_key([text]))
    numbers = {text: level for level, text in enumerate(ordered)}
    levels = {text: numbers.get(fold(text), len(ordered)) for text in totals["text"]}
    names: list[str | None] = [spelled[text] for text in ordered]
    if len(ordered) in levels.values():
        names.append(None)
    return texts.replace_strict(levels, return_dtype=pl.Int64).to_numpy(), names


def _build_too_many_segments_error() -> Refused:
    return Refused(
        "too_many_segments",
        f"audit.by makes more than {MAX_SEGMENTS:,} segments, or too many for this many groups, which is the limit.",
        "Check that it names a requisition, product or office, and not an id or a number. Numbers can be controls.",
    )
