"""Reason codes and overrides come out on every engine as they do on DuckDB."""

import polars as pl
import pytest

from tests.engines.test_conformance import engines, record  # noqa: F401 (a fixture)
from tests.support import day, decisions, people

pytestmark = pytest.mark.integration


def with_appeals(engine):
    site = engine.site
    rows = pl.concat([people(2000), people(600, seed=1, on=day(0), first_id=5000)])
    rows = rows.with_columns(why=pl.format("it's\n{}", pl.col("id") % 3), code=pl.when(pl.col("id") % 2 == 0).then(14))
    engine.place("scores", rows.head(-20))
    site.ok("promote", site.ok("fit", "--to", day(-1))["version"])
    site.apply(0)
    appeals = site.write(
        "appeals.csv", pl.DataFrame({"id": range(5000, 5200), "decision": ["accept", "decline"] * 100})
    )
    site.ok("override", "--file", appeals, "--date", day(0), "--reason", "review")
    site.configure(scores={"reasons": ["why", "code"]}, outcomes={"observed_for": "accepted"})
    engine.place("scores", rows)
    batch = site.apply(0)
    return {
        "record": record(batch).rows(named=True),
        "feed": decisions(batch),
        "reasons": site.ok("explain", 5598)["reasons"],
        "overrides": site.ok("audit")["overrides"],
        "refit": [group["label_coverage"] for group in site.ok("fit", "--from", day(0))["groups"]],
    }


def test_the_same_on_every_engine(engines):  # noqa: F811
    reference, other = map(with_appeals, engines)
    assert reference["reasons"] == ["it's 0", "14"]
    assert other == reference
