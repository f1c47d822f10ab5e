"""Learns the correction of a proxy from sums by place, and counts rows under it. See core/estimation/correction.py."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, combinations_with_replacement, product

import numpy as np
import polars as pl

from fairops.core.counts import Floats
from fairops.core.estimation.calibration import Recalibration
from fairops.core.estimation.correction import Correction
from fairops.core.estimation.counts import EstimatedCounts
from fairops.core.estimation.proxy import Proxy
from fairops.errors import Refused
from fairops.sqltext import query
from fairops.warehouse.columns.probabilities import PLACE, name_reported
from fairops.warehouse.counts.cells import sum_into_array
from fairops.warehouse.counts.proxy_rows import (
    add_columns,
    build_estimated_condition,
    list_given_probabilities,
    with_corrected_weights,
    with_probabilities,
    with_reported,
)
from fairops.warehouse.engines.engine import Engine, count_rows
from fairops.warehouse.rows import Rows

SAMPLE = 500_000  # rows
_PRIMES = (999_983, 1_000_003, 1_000_033)
_MOST_SUMS = 40_000_000
# A place's mean includes the person themselves, which a later person's would not. This takes that back out.
_LEAVING_ONE_OUT = "CAST(row_count AS DOUBLE) / greatest(row_count - 1, 1)"


@dataclass(frozen=True)
class Estimator:
    """A proxy with all that it takes to count rows by its groups."""

    engine: Engine
    proxy: Proxy
    recalibrations: Sequence[Recalibration]  # for each estimated column
    places: str  # the result of sql/count/places.sql
    correction: Correction
    scale: str  # SQL over `places` that multiplies a row's distance from its place's mean
    mixing: Floats  # see EstimatedCounts

    @classmethod
    def learn(
        cls,
        engine: Engine,
        rows: Rows,
        proxy: Proxy,
        recalibrations: Sequence[Recalibration] | None = None,
        for_later_rows: bool = False,
    ) -> "Estimator":
        """Return the estimator for these rows. With `for_later_rows`, `on_later_rows` gives one for others."""
        recalibrations = recalibrations or [Recalibration.none(len(column.groups)) for column in proxy.columns]
        size = len(proxy.combinations)
        pairs = list(combinations(range(size), 2))
        times = "weight * " if rows.weighted else ""
        sums = [f"sum({times}q{k}) AS s{k}" for k in range(size)]
        sums += [f"sum({times}q{a} * q{b}) AS s{a}_{b}" for a, b in pairs]
        places = engine.keep(
            query(
                "count/places",
                rows=with_probabilities(rows, proxy, recalibrations).sql,
                estimated=f"sum(CASE WHEN {build_estimated_condition(proxy)} THEN weight ELSE 0 END)",
                sums=", ".join(sums),
            )
        )
        scale = _LEAVING_ONE_OUT if for_later_rows else "1"
        correction = _solve(np.array(sum_each(engine, places, _list_place_terms(size, scale))), size)
        return cls(engine, proxy, recalibrations, places, correction, scale, np.zeros((0, size, size)))

    def on_later_rows(self) -> "Estimator":
        """Return the estimator for rows that it was not learned from."""
        return replace(self, scale="1")

    def with_errors(self, rows: Rows, alternatives: Sequence[Sequence[Recalibration]], step: float) -> "Estimator":
        """Return a copy that allows for each of these recalibrations being the true one.

        Each is `step` standard errors away. Were one true, a group's corrected weights would take in some people of
        other groups, by the shares found here.
        """
        size = len(self.proxy.combinations)
        corrected, weights, _ = self.correct(rows.where(build_estimated_condition(self.proxy)))
        mixing = []
        for recalibrations in alternatives:
            both = with_probabilities(corrected, self.proxy, recalibrations, name="other")
            terms = [f"weight * {weights[k]} * (other{n} - q{n})" for k, n in product(range(size), repeat=2)]
            moved = np.reshape(sum_each(self.engine, both.sql, terms), (size, size)) / step
            mixing.append((moved - np.diag(moved.sum(axis=0))) / np.maximum(self.correction.sizes, 1e-300))
        return replace(self, mixing=np.reshape(mixing, (-1, size, size)))

    def correct(self, rows: Rows, use_reported: bool = True) -> tuple[Rows, list[str], list[str]]:
        """Return the rows with further columns, and the names of their corrected weights and of their probabilities."""
        rows = with_probabilities(rows, self.proxy, self.recalibrations)
        rows = with_corrected_weights(rows, self.places, self.scale, self.correction.matrix)
        proxy = self.proxy if use_reported else self.proxy.without_reported()
        rows, weights = with_reported(rows, proxy, "h")
        rows, probabilities = with_reported(rows, proxy, "q")
        return rows, weights, probabilities

    def count(
        self,
        rows: Rows,
        keys: Mapping[str, str],
        cluster: str | None = None,
        times: str | None = None,
        with_products: bool = True,
        use_reported: bool = True,
    ) -> pl.DataFrame:
        """Return the sums of EstimatedCounts for each combination of the stated groups and the `keys`, which are SQL.

        `cluster` is SQL for a person's whole weight, unless every person counted is an independent one. Each row counts
        `times` times, which is SQL too.
        """
        weight = " * ".join(filter(None, ["weight" if rows.weighted else None, times])) or "1"
        rows = add_columns(rows, {f"key_{name}": sql for name, sql in keys.items()} | {"own_weight": weight})
        rows, weights, probabilities = self.correct(rows, use_reported)
        sums = self.list_sums(None if weight == "1" else "own_weight", cluster, weights, probabilities, with_products)
        return self._group(rows, keys, sums)

    def sum_places_by(self, rows: Rows, keys: Mapping[str, str]) -> pl.DataFrame:
        """Return the sums behind the correction for each combination of some keys, with `people` too.

        Each place counts by the share of its people who have those keys.
        """
        size = len(self.proxy.combinations)
        has_probabilities = " AND ".join(
            f"{' + '.join(list_given_probabilities(self.proxy, number))} > 0"
            for number in range(len(self.proxy.columns))
        )
        terms = _list_place_terms(size, self.scale)
        select = query(
            "count/places_by_part",
            rows=rows.sql,
            places=self.places,
            keys=", ".join(keys),
            key_columns=", ".join(f"{sql} AS {name}" for name, sql in keys.items()),
            place=PLACE if self.proxy.place else "0",
            has_probabilities=has_probabilities,
            sums=", ".join(f"sum(own / people * ({term})) AS term{n}" for n, term in enumerate(terms)),
        )
        return self.engine.query(select).with_columns(people="term1").sort(list(keys))

    def solve_parts(self, frame: pl.DataFrame, parts: int) -> list[Correction]:
        """Return the correction of each part, from the result of `sum_places_by` with a column `part`."""
        sums = np.column_stack([sum_into_array(frame, name, part=parts) for name in frame.select(r"^term\d+$").columns])
        return [_solve(own, len(self.proxy.combinations)) for own in sums]

    def count_distances(self, rows: Rows, keys: Mapping[str, str], cluster: str | None) -> pl.DataFrame:
        """Return sums as `count` does, whose `people` and `product` go on with each person's distances z.

        From those, the counts under any other correction follow without another pass.
        """
        rows = add_columns(rows, {f"key_{name}": sql for name, sql in keys.items()})
        rows, weights, probabilities = self.correct(rows)
        answers = [name_reported(number) for number, column in enumerate(self.proxy.columns) if column.reported]
        is_estimated = " AND ".join(f"{answer} IS NULL" for answer in answers) or "TRUE"
        distances = {f"distance{k}": f"CASE WHEN {is_estimated} THEN z{k} ELSE 0 END" for k in range(len(weights))}
        sums = self.list_sums("weight" if rows.weighted else None, cluster, [*weights, *distances], probabilities)
        return self._group(add_columns(rows, distances), keys, sums)

    def arrange_by_correction(
        self, frame: pl.DataFrame, corrections: Sequence[Correction], **sizes: int
    ) -> EstimatedCounts:
        """Return the result of `count_distances` as `arrange` does, with each row under its `part`'s correction."""
        size = len(self.proxy.combinations)
        changes = np.array([np.c_[np.eye(size), each.matrix - self.correction.matrix] for each in corrections])
        change = changes[frame["part"].to_numpy()]
        people = change @ frame.select(f"people{k}" for k in range(2 * size)).to_numpy()[..., None]
        products = np.zeros((len(frame), 2 * size, 2 * size))
        for a, b in combinations_with_replacement(range(2 * size), 2):
            products[:, a, b] = products[:, b, a] = frame[f"product{a}_{b}"].to_numpy()
        products = change @ products @ change.swapaxes(1, 2)
        columns = {f"people{k}": people[:, k, 0] for k in range(size)}
        columns |= {f"product{a}_{b}": products[:, a, b] for a, b in combinations_with_replacement(range(size), 2)}
        return self.arrange(frame.with_columns(**columns), **sizes)

    def _group(self, rows: Rows, keys: Iterable[str], sums: Sequence[str]) -> pl.DataFrame:
        """Return some sums by the stated groups and by keys, each of which the rows have as a column key_NAME."""
        names = [*rows.group_columns, *keys]
        columns = [*rows.group_columns, *(f"key_{name}" for name in keys)]
        most = _MOST_SUMS // len(sums)
        frame = self.engine.query(
            f"SELECT {', '.join([*columns, *sums])} FROM {rows.sql} AS r GROUP BY {', '.join(columns)} LIMIT {most + 1}"
        )
        _refuse_too_many(len(frame), most)
        return frame.rename(dict(zip(columns, names, strict=True))).sort(names)

    @staticmethod
    def list_sums(
        weight: str | None,
        cluster: str | None,
        weights: Sequence[str],
        probabilities: Sequence[str],
        with_products: bool = True,
    ) -> list[str]:
        """Return the select list of the sums that `arrange` reads."""
        times = f"{weight} * " if weight else ""
        sums = [f"CAST({f'sum({weight})' if weight else 'count(*)'} AS DOUBLE) AS everyone"]
        sums += [f"coalesce(sum({times}{name}), 0) AS weighted{k}" for k, name in enumerate(probabilities)]
        sums += [f"coalesce(sum({times}{name}), 0) AS people{k}" for k, name in enumerate(weights)]
        times += f"{cluster} * " if cluster else ""
        pairs = combinations_with_replacement(range(len(weights)), 2) if with_products else ()
        return sums + [f"coalesce(sum({times}{weights[a]} * {weights[b]}), 0) AS product{a}_{b}" for a, b in pairs]

    def arrange(self, frame: pl.DataFrame, **sizes: int) -> EstimatedCounts:
        """Return counted sums as arrays. Each keyword names a column of indexes that is an axis, and its length."""
        size = len(self.proxy.combinations)
        _refuse_too_many(int(np.prod(list(sizes.values()))), _MOST_SUMS // size**2)

        def stack(name: str) -> Floats:
            return np.stack([sum_into_array(frame, f"{name}{k}", **sizes) for k in range(size)], axis=-1)

        products = np.zeros((*sizes.values(), size, size))
        if "product0_0" in frame.columns:
            for a, b in combinations_with_replacement(range(size), 2):
                products[..., a, b] = products[..., b, a] = sum_into_array(frame, f"product{a}_{b}", **sizes)
        everyone = sum_into_array(frame, "everyone", **sizes)
        return EstimatedCounts(everyone, stack("weighted"), stack("people"), products, self.mixing)


def _list_place_terms(size: int, scale: str) -> list[str]:
    """Return SQL over the sums of a place for each term that `_solve` needs the total of."""
    pairs = list(combinations(range(size), 2))
    terms = ["estimated", "people", *(f"s{k}" for k in range(size)), *(f"s{a}_{b}" for a, b in pairs)]
    return terms + [f"{scale} * (s{a}_{b} - s{a} * s{b} / people)" for a, b in pairs]


def _solve(totals: Floats, size: int) -> Correction:
    estimated, people, sizes = totals[0], totals[1], totals[2 : 2 + size]
    products, within = np.zeros((2, size, size))
    products[np.triu_indices(size, 1)], within[np.triu_indices(size, 1)] = totals[2 + size :].reshape(2, -1)
    return Correction.solve(sizes, products + products.T, within + within.T, estimated / people if people else 1.0)


def draw_sample(engine: Engine, rows: Rows, proxy: Proxy, size: int) -> Rows | None:
    """Return a sample of `size` rows that is the same on every engine. None if they are few, or cannot be drawn evenly.

    Rows need not have an id, so they are drawn by the last digits of their probabilities and their score.
    """
    if size < 3 * SAMPLE:
        return None
    numbers = [*list_given_probabilities(proxy, 0)[:2], "CASE WHEN abs(score) < 1e6 THEN abs(score) ELSE 0 END"]
    digits = [
        f"CAST(floor({number} * {2**30}) AS BIGINT) % {prime}" for number, prime in zip(numbers, _PRIMES, strict=True)
    ]
    every = size // SAMPLE
    sample = engine.keep(rows.where(f"({' + '.join(digits)}) % {every} = {every // 2}").select)
    is_even = abs(count_rows(engine, sample) * every / size - 1) < 0.02
    return rows.but(select=f"SELECT * FROM {sample} AS r") if is_even else None


def sum_each(engine: Engine, rows: str, terms: Sequence[str]) -> list[float]:
    """Return the sum of each SQL term over a table expression."""
    sums = ", ".join(f"CAST(coalesce(sum({term}), 0) AS DOUBLE) AS sum{n}" for n, term in enumerate(terms))
    return list(engine.query(f"SELECT {sums} FROM {rows} AS r").row(0))


def _refuse_too_many(cells: int, limit: int) -> None:
    if cells > limit:
        raise Refused(
            "too_many_groups",
            f"The estimated groups would be split into over {limit:,} cells by the other groups, segments and dates.",
            "Choose fewer dates or segments, or merge groups with groups.merge.",
        )
