"""The quick version of the simulations: no bound, interval or test is wrong much above 5% of the time."""

import pytest
from scipy import stats

from benchmarks import like_with_like
from benchmarks.claims import CASES, errors

pytestmark = pytest.mark.integration


@pytest.mark.parametrize("name", CASES)
def test_each_claim_holds_at_its_level(name):
    case = CASES[name]
    found = errors(case, samples=12, seed=1)
    assert len(found) == (11 if case.weighted or case.recurring else 12)
    for claim, wrong in found.items():
        assert stats.binomtest(int(sum(wrong)), len(wrong), 0.05, alternative="greater").pvalue > 0.002, claim


@pytest.mark.parametrize("name", like_with_like.CASES)
def test_each_comparison_of_like_with_like_holds_at_its_level(name):
    found = like_with_like.find_errors(like_with_like.CASES[name], samples=8, seed=1)
    assert len(found["stratified"]) == len(found["an adjusted amount"]) == 40
    for test, wrong in found.items():
        assert not wrong or stats.binomtest(sum(wrong), len(wrong), 0.05, alternative="greater").pvalue > 0.002, test
