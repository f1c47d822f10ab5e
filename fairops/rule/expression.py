"""A predictor as a polars expression, which turns rows of scores into the record of their decisions."""

import secrets
from collections.abc import Sequence
from functools import partial
from hashlib import sha256
from typing import get_args

import numpy as np
import polars as pl
from stringzilla import Sha256s, Str

from fairops.core.predictor import DerivedPredictor, Rule
from fairops.rule.placement import GroupProblem, Placement

_NO_RULE = Rule(steps=[], otherwise=0.0)
_COINS_AT_ONCE = 4_096  # few enough to stay in the processor's cache
_HELD_REASON = pl.Enum([*get_args(GroupProblem), "unusable_score", "missing_person"])


def build_record(
    rows: pl.LazyFrame, predictor: DerivedPredictor, placements: Sequence[Placement], salt: str, *keep: str
) -> pl.LazyFrame:
    """Return the record of these rows: each with its group, probability, coin and decision, or why it is held.

    `rows` has id, score, `spelling` (an index into `placements`), and perhaps person, weight and reasons. The columns
    named in `keep` are passed through. Text with few values comes as an Enum, which is far cheaper to make and write.
    """
    columns = rows.collect_schema().names()
    person = pl.col("person" if "person" in columns else "id")
    held = pl.coalesce(
        _look_up_by_spelling([placement.held for placement in placements], _HELD_REASON),
        pl.when(pl.col("score").is_null()).then(pl.lit("unusable_score", _HELD_REASON)),
        pl.when(person.is_null()).then(pl.lit("missing_person", _HELD_REASON)),
    )
    rules = [placement.rule or _NO_RULE for placement in placements]
    probability = pl.when(pl.col("held").is_null()).then(_build_probability(rules, predictor.higher_is_better))
    is_randomized = pl.col("probability").is_between(0, 1, closed="none")
    coins = partial(compute_coins, salt=salt)
    by_column = zip(*(placement.values for placement in placements), strict=True)
    groups = [
        _look_up_by_spelling(values, pl.Enum(sorted({value for value in values if value is not None}))).alias(name)
        for name, values in zip(predictor.grouping.columns, by_column, strict=True)
    ]
    return (
        rows.with_columns(held=held)
        .with_columns(probability=probability)
        .with_columns(coin=pl.when(is_randomized).then(person).map_batches(coins, pl.Float64, is_elementwise=True))
        .select(
            pl.col("id").cast(pl.String),
            "score",
            *groups,
            "probability",
            "coin",
            # With no coin the probability is 0 or 1, and any number between them gives the right decision.
            (pl.col("coin").fill_null(0.5) < pl.col("probability")).alias("decision"),
            "held",
            (person.cast(pl.String) if "person" in columns else pl.lit(None, pl.Enum([]))).alias("person"),
            (pl.col("weight") if "weight" in columns else pl.lit(None)).cast(pl.Float64).alias("weight"),
            *(["reasons"] if "reasons" in columns else []),
            *keep,
        )
    )


def compute_coin(person: str, salt: str) -> float:
    """Return a person's coin, a fixed number in [0, 1). They are accepted if it is below their probability.

    This is the definition: the first 52 bits of a SHA-256, as a fraction. Batches use `compute_coins`, which is faster.
    """
    digest = sha256(f"{salt}:{person}".encode()).hexdigest()
    first_52_bits = int(digest[:13], 16)
    return first_52_bits / 2**52


def compute_coins(persons: pl.Series, salt: str) -> pl.Series:
    """Return `compute_coin` of each person's id as text, and null where the person is null."""
    # Most rows need no coin and come as nulls, so they are set aside first.
    ids = persons.drop_nulls().cast(pl.String)
    positions = np.flatnonzero(persons.is_not_null().to_numpy())
    coins = np.full(len(persons), np.nan)
    # One long text crosses to the hasher far faster than many short ones. The separator is random, so no id holds it.
    separator = f"\0{secrets.token_hex(8)}"
    prefix = f"{salt}:"
    for start in range(0, len(ids), _COINS_AT_ONCE):
        chunk = ids.slice(start, _COINS_AT_ONCE)
        messages = Str(prefix + chunk.str.join(separator + prefix).item()).split(separator)
        digests = Sha256s(len(chunk)).update(messages).digest(out=np.empty((len(chunk), 32), np.uint8))
        first_52_bits = digests.view(">u8")[:, 0] >> 12
        coins[positions[start : start + len(chunk)]] = first_52_bits / 2**52
    return pl.Series(coins, nan_to_null=True)


def _build_probability(rules: Sequence[Rule], higher_is_better: bool) -> pl.Expr:
    """Return an expression for each row's probability under rules[spelling].

    All the rules' probabilities stand in one flat table, with the same number of bands for each rule. A row's band is
    the number of thresholds that its score misses, so its index is its rule's offset plus that number.
    """
    most_steps = max(len(rule.steps) for rule in rules)
    bands_per_rule = most_steps + 1
    always_reached = float("-inf" if higher_is_better else "inf")  # pads the rules that have fewer steps
    score = pl.col("score")
    misses = []
    for index in range(most_steps):
        thresholds = [rule.steps[index].threshold if index < len(rule.steps) else always_reached for rule in rules]
        threshold = _look_up_by_spelling(thresholds, pl.Float64())
        misses.append(score < threshold if higher_is_better else score > threshold)
    table: list[float] = []
    for rule in rules:
        table += [step.probability for step in rule.steps]
        table += [rule.otherwise] * (bands_per_rule - len(rule.steps))
    offset = pl.col("spelling") * bands_per_rule
    return pl.lit(pl.Series(table, dtype=pl.Float64)).gather(pl.sum_horizontal(offset, *misses))


def _look_up_by_spelling(values: Sequence[str | float | None], dtype: pl.DataType) -> pl.Expr:
    """Return an expression for values[spelling] in each row."""
    if len(set(values)) == 1:
        return pl.lit(values[0], dtype)
    return pl.lit(pl.Series(values, dtype=dtype)).gather(pl.col("spelling"))
