"""A search for alternatives gives DuckDB's result on every engine."""

import polars as pl
import pytest

from fairops.warehouse.counts import for_alternatives
from tests.alternatives.support import applicants, as_flags, figures, rounded
from tests.engines.test_conformance import SPELLINGS, Files, engine_for
from tests.support import Site

pytestmark = pytest.mark.integration

PEOPLE = applicants(6000, shares=(0.5, 0.3, 0.2))
FRAME = PEOPLE.with_columns(
    group=pl.Series([SPELLINGS[name][row % 4] for row, name in enumerate(PEOPLE["group"])]).scatter([4], [None]),
    person=pl.when(pl.col("id") % 97 > 0).then(pl.format("{}{}", pl.Series(["", "Zoë-"] * 3000), pl.col("id") // 4)),
    weight=(pl.col("id") % 7) / 3,
    count=pl.col("id") % 5,
    twin=(-PEOPLE["twin"]).round(1).cast(pl.Float32).scatter([0, 1, 2], [None, float("nan"), float("inf")]),
)
SETTINGS = [
    {"id": "id", "person": "person", "weight": "weight"},
    {"id": "id", "person": None, "weight": "count", "weight_is": "count"},
    {"id": None, "weight": None},
]


def search_under_each_setting(engine, monkeypatch):
    def search():
        return rounded(figures(engine.site.ok("alternatives", *as_flags(["fair", "twin"]), "--threshold", 0)))

    engine.place("scores", FRAME)
    results = []
    for scores in SETTINGS:
        engine.site.configure(scores=scores)
        results.append(search())
    # As on a large table: the cut-offs come from a sample, and the scores stand in for an id.
    with monkeypatch.context() as patch:
        patch.setattr(for_alternatives, "EXACT_ROWS", 1000)
        patch.setattr(for_alternatives, "_SAMPLE", 3000)
        patch.setattr(for_alternatives, "_MOST_SHARED", 0.01)
        return [*results, search()]


@pytest.mark.parametrize("name", ["postgres", "spark"])
def test_a_search_is_the_same_as_on_duckdb(name, request, tmp_path, monkeypatch):
    expected = search_under_each_setting(Files(Site(tmp_path / "reference")), monkeypatch)
    assert all(result["held_out"] for result in expected)
    assert search_under_each_setting(engine_for(name, request, Site(tmp_path / "other")), monkeypatch) == expected
