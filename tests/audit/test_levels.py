"""The quick version of benchmarks/claims.py: no stated bound, interval or test is wrong much above 5% of the time."""

import pytest
from scipy import stats

from benchmarks.claims import CASES, errors

pytestmark = pytest.mark.integration


@pytest.mark.parametrize("name", CASES)
def test_each_claim_holds_at_its_level(name):
    case = CASES[name]
    found = errors(case, samples=12, seed=1)
    assert len(found) == (11 if case.weighted or case.recurring else 12)
    for claim, wrong in found.items():
        assert stats.binomtest(int(sum(wrong)), len(wrong), 0.05, alternative="greater").pvalue > 0.002, claim
