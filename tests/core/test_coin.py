"""The fast coins of a batch equal their three-line definition."""

import random

import polars as pl
import pytest

from fairops.rule.expression import _COINS_AT_ONCE, compute_coin, compute_coins
from tests import oracle

SALTS = ["pepper", "", "a:b", "sél\0🧂"]
AWKWARD_IDS = [
    "",
    " ",
    ":",
    "a:b",
    "pepper:",
    "\0",
    "a\0b",
    "\0\0",
    "\n",
    "Zoë",
    "Zoe\u0308",
    "山田",
    "🙂",
    "x" * 100_000,
]


def draw_ids(seed, count):
    """Return ids whose lengths cross SHA-256's blocks of 64 bytes."""
    draws = random.Random(seed)
    return ["".join(draws.choices("abc019 :\0é山🙂", k=draws.randrange(140))) for _ in range(count)]


def assert_equal_to_definition(persons, salt):
    expected = [None if person is None else compute_coin(str(person), salt) for person in persons]
    assert compute_coins(persons, salt).to_list() == expected


@pytest.mark.parametrize("salt", SALTS)
def test_the_definition_agrees_with_the_oracle(salt):
    for person in AWKWARD_IDS:
        assert compute_coin(person, salt) == oracle.coin(salt, person)


@pytest.mark.parametrize("salt", SALTS)
def test_awkward_ids_together_and_alone(salt):
    assert_equal_to_definition(pl.Series(AWKWARD_IDS), salt)
    for person in AWKWARD_IDS:
        assert_equal_to_definition(pl.Series([person]), salt)


@pytest.mark.parametrize("count", [_COINS_AT_ONCE - 1, _COINS_AT_ONCE, _COINS_AT_ONCE + 1, 2 * _COINS_AT_ONCE + 17])
def test_ids_in_more_than_one_batch(count):
    assert_equal_to_definition(pl.Series(draw_ids(seed=count, count=count)), "pepper")


def test_nulls_get_no_coin_and_move_nobody_elses():
    draws = random.Random(0)
    ids = [None if draws.random() < 0.3 else person for person in draw_ids(seed=1, count=3 * _COINS_AT_ONCE)]
    assert_equal_to_definition(pl.Series([None, *ids, None]), "pepper")


@pytest.mark.parametrize("persons", [[], [None], [None, None, None]])
def test_nobody_needs_a_coin(persons):
    assert_equal_to_definition(pl.Series(persons, dtype=pl.String), "pepper")


def test_numbers_are_hashed_as_their_digits():
    draws = random.Random(2)
    numbers = [0, -1, None, -(2**63), 2**63 - 1, *(draws.randrange(-(2**63), 2**63) for _ in range(_COINS_AT_ONCE))]
    assert_equal_to_definition(pl.Series(numbers, dtype=pl.Int64), "pepper")
    assert_equal_to_definition(pl.Series([7, None, 2**64 - 1], dtype=pl.UInt64), "pepper")
