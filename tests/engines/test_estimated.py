"""Groups that are known only as probabilities are estimated alike on every engine."""

import polars as pl
import pytest

from tests.engines.test_conformance import Files, engine_for
from tests.estimated.support import COLUMNS, WORLD
from tests.support import Site

pytestmark = pytest.mark.integration

PEOPLE = WORLD.draw(6000, 1).with_columns(
    pl.when(pl.col("id") % 50 > 0).then(pl.col(COLUMNS) * 100).when(pl.col("id") % 100 > 0).then(float("nan")),
    tract=pl.when(pl.col("tract") > 0).then(pl.format("o'{}", "tract")),
    told=pl.when(pl.col("id") % 7 == 0).then("truth"),
    other=pl.col("score") + pl.col("apr") / 50,
)


def list_values(value):
    if isinstance(value, dict):
        return [each for key in sorted(value) for each in list_values(value[key])]
    return [each for item in value for each in list_values(item)] if isinstance(value, list) else [value]


def estimate(engine):
    engine.place("scores", PEOPLE)
    site, groups = engine.site, {"probabilities": WORLD.probabilities, "place": "tract"}
    site.configure(scores={"groups": ["race"], "date": None}, groups=groups)
    search = site.ok("alternatives", "--score", "other", "--threshold", 0.5)
    fit = site.ok("fit", "--group-blind", "--criterion", "max_profit")
    site.configure(groups={"reported": {"race": "told"}})
    audit = site.ok("audit", "--threshold", 0.5, "--by", "office")
    assert audit["estimation"]["reported"][0]["corrected"] and audit["tables"][0]["unknown"]
    return list_values([search["candidates"], fit["groups"], audit["tables"], audit["segments"], audit["estimation"]])


@pytest.mark.parametrize("name", ["postgres", "spark"])
def test_estimates_are_the_same_as_on_duckdb(name, request, tmp_path):
    expected = estimate(Files(Site(tmp_path / "reference")))
    expected = [pytest.approx(each, rel=1e-5, abs=1e-7) if isinstance(each, float) else each for each in expected]
    assert estimate(engine_for(name, request, Site(tmp_path / "other"))) == expected
