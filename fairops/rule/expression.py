"""A predictor as a polars expression: rows in, their record out."""

import secrets
from collections.abc import Sequence
from functools import partial
from typing import Any, get_args

import numpy as np
import polars as pl
from stringzilla import Sha256s, Str

from fairops.core.predictor import DerivedPredictor, Rule
from fairops.rule.placement import GroupProblem, Placement

_NO_RULE = Rule(steps=[], otherwise=0.0)
_COINS_AT_ONCE = 4_096  # few enough to stay in the processor's cache
_REASON = pl.Enum([*get_args(GroupProblem), "unusable_score", "missing_person"])


def record_of(
    rows: pl.LazyFrame, predictor: DerivedPredictor, placements: Sequence[Placement], salt: str, *keep: str
) -> pl.LazyFrame:
    """`rows` has id, score, `spelling` (an index into placements), and perhaps person and weight.

    Text with few values comes as an Enum, which is far cheaper to make and to write.
    """
    given = rows.collect_schema().names()
    person = pl.col("person" if "person" in given else "id")
    held = pl.coalesce(
        _by_spelling([placement.held for placement in placements], _REASON),
        pl.when(pl.col("score").is_null()).then(pl.lit("unusable_score", _REASON)),
        pl.when(person.is_null()).then(pl.lit("missing_person", _REASON)),
    )
    rules = [placement.rule or _NO_RULE for placement in placements]
    odds = pl.when(pl.col("held").is_null()).then(probability(rules, predictor.higher_is_better))
    by_chance = pl.col("probability").is_between(0, 1, closed="none")
    coins = partial(_coins, salt=salt)
    by_column = zip(*(placement.values for placement in placements), strict=True)
    groups = [
        _by_spelling(values, pl.Enum(sorted({value for value in values if value is not None}))).alias(name)
        for name, values in zip(predictor.grouping.columns, by_column, strict=True)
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
            (person.cast(pl.String) if "person" in given else pl.lit(None, pl.Enum([]))).alias("person"),
            (pl.col("weight") if "weight" in given else pl.lit(None)).cast(pl.Float64).alias("weight"),
            *keep,
        )
    )


def _coins(persons: pl.Series, salt: str) -> pl.Series:
    """Null where the person is. Most rows need no coin, so they are set aside first."""
    drawn, places = persons.drop_nulls().cast(pl.String), np.flatnonzero(persons.is_not_null().to_numpy())
    coins = np.full(len(persons), np.nan)
    # One long text crosses to the hasher far faster than many short ones. No key can hold the random cut.
    cut = f"\0{secrets.token_hex(8)}"
    for start in range(0, len(drawn), _COINS_AT_ONCE):
        keys = drawn.slice(start, _COINS_AT_ONCE)
        messages = Str(f"{salt}:{keys.str.join(f'{cut}{salt}:').item()}").split(cut)
        digests = Sha256s(len(keys)).update(messages).digest(out=np.empty((len(keys), 32), np.uint8))
        coins[places[start : start + len(keys)]] = (digests.view(">u8")[:, 0] >> 12) / 2**52
    return pl.Series(coins, nan_to_null=True)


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
