"""A predictor as a polars expression: rows in, their record out."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import polars as pl
import polars_hash

from fairops.core.predictor import Predictor, Rule
from fairops.rule.placement import Placement

_NO_RULE = Rule(steps=[], otherwise=0.0)


def record_of(
    rows: pl.LazyFrame, predictor: Predictor, placements: Sequence[Placement], salt: str, *keep: str
) -> pl.LazyFrame:
    """`rows` has id, score, `spelling` (an index into placements), and perhaps person and weight."""
    given = rows.collect_schema().names()
    reason = pl.String()
    person = pl.col("person" if "person" in given else "id")
    held = pl.coalesce(
        _by_spelling([placement.held for placement in placements], reason),
        pl.when(pl.col("score").is_null()).then(pl.lit("unusable_score", reason)),
        pl.when(person.is_null()).then(pl.lit("missing_person", reason)),
    )
    rules = [placement.rule or _NO_RULE for placement in placements]
    odds = pl.when(pl.col("held").is_null()).then(probability(rules, predictor.higher_is_better))
    by_chance = pl.col("probability").is_between(0, 1, closed="none")
    coins = partial(_coins, salt=salt)
    groups = [
        _by_spelling([placement.values[index] for placement in placements], pl.String()).alias(name)
        for index, name in enumerate(predictor.grouping.columns)
    ]
    return (
        rows.with_columns(held=held)
        .with_columns(probability=odds)
        .with_columns(coin=pl.when(by_chance).then(person).map_batches(coins, pl.Float64, is_elementwise=True))
        .select(
            pl.col("id").cast(pl.String),
            "score",
            *groups,
            "probability",
            "coin",
            (pl.col("coin").fill_null(0.5) < pl.col("probability")).alias("decision"),
            "held",
            (pl.col("person") if "person" in given else pl.lit(None)).cast(pl.String).alias("person"),
            (pl.col("weight") if "weight" in given else pl.lit(None)).cast(pl.Float64).alias("weight"),
            *keep,
        )
    )


def _coins(persons: pl.Series, salt: str) -> pl.Series:
    """Most rows need no coin, and even skipping a null is costly in each of these steps. So they go first."""
    drawn = persons.is_not_null().arg_true()
    digest = polars_hash.concat_str(pl.lit(f"{salt}:"), pl.first().cast(pl.String)).chash.sha2_256()
    coins = persons.gather(drawn).to_frame().select(digest.str.slice(0, 13).str.to_integer(base=16) / 2**52)
    return pl.Series(dtype=pl.Float64).clear(len(persons)).scatter(drawn, coins.to_series())


def probability(rules: Sequence[Rule], higher_is_better: bool) -> pl.Expr:
    """The row's probability under rules[spelling]: its band is the number of steps that it misses."""
    most = max(len(rule.steps) for rule in rules)
    always_reached = float("-inf" if higher_is_better else "inf")
    score, missed = pl.col("score"), [pl.col("spelling") * (most + 1)]
    for index in range(most):
        ends = [rule.steps[index].threshold if index < len(rule.steps) else always_reached for rule in rules]
        threshold = _by_spelling(ends, pl.Float64())
        missed.append(score < threshold if higher_is_better else score > threshold)
    odds = [
        rule.steps[index].probability if index < len(rule.steps) else rule.otherwise
        for rule in rules
        for index in range(most + 1)
    ]
    return pl.lit(pl.Series(odds, dtype=pl.Float64)).gather(pl.sum_horizontal(missed))


def _by_spelling(values: Sequence[Any], dtype: pl.DataType) -> pl.Expr:
    if len(set(values)) == 1:
        return pl.lit(values[0], dtype)
    return pl.lit(pl.Series(values, dtype=dtype)).gather(pl.col("spelling"))
