import inspect
import subprocess
import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fairops
from fairops.config.settings import FitSettings, Source
from tests.support import SALT, day, decisions, people

COLUMNS = {"score": "score", "label": "label", "groups": ["group"]}
KINDS = {
    pl.DataFrame: lambda frame: frame,
    pl.LazyFrame: pl.DataFrame.lazy,
    pd.DataFrame: lambda frame: (
        frame.to_pandas().astype({"group": "category"}).assign(junk=[{}, *range(len(frame) - 1)])
    ),
    pa.Table: pl.DataFrame.to_arrow,
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table_gives_the_commands_decisions(live, kind):
    predictor = fairops.fit(KINDS[kind](people(3000)), **COLUMNS)
    assert predictor.groups == live.version["groups"]
    tonight = live.night(0).sample(fraction=1, shuffle=True, seed=1)
    decided = predictor.decide(KINDS[kind](tonight), id="id", salt=SALT)
    assert isinstance(decided, kind)
    decided = decided.collect() if kind is pl.LazyFrame else pl.DataFrame(decided)
    expected = decisions(live.apply(0))
    assert decided.select("id", "decision").rows() == [(key, expected[str(key)]) for key in tonight["id"]]


def test_pandas_keeps_its_index_and_held_rows_are_not_false():
    predictor = fairops.fit(people(900), **COLUMNS)
    frame = pd.DataFrame(
        {"id": [7, 8, 9], "group": ["Alder", "Zed", None], "score": [0.99, 0.99, 0.99]}, index=[*"cab"]
    )
    decided = predictor.decide(frame, id="id", salt=SALT)
    assert decided.index.tolist() == [*"cab"]
    assert decided["decision"].isna().tolist() == [False, True, True]
    assert decided["held"].tolist()[1:] == ["unknown_group", "missing_group"]


def test_a_predictor_survives_json_and_an_empty_table():
    frame = people(900)
    predictor = fairops.fit(frame, **COLUMNS, criterion="equal_opportunity", tolerance=0.01)
    again = fairops.Predictor.from_json(predictor.to_json())
    assert again.decide(frame, id="id", salt="a").equals(predictor.decide(frame, id="id", salt="a"))
    assert again.decide(frame.head(0), id="id", salt="a").height == 0


def test_mistakes_are_named():
    with pytest.raises(fairops.Refused, match="Did you mean 'score'"):
        fairops.fit(people(100), **COLUMNS | {"score": "scor"})
    with pytest.raises(fairops.Refused, match=r"fit\.tolerance: should be less than or equal to 1"):
        fairops.fit(people(100), **COLUMNS, tolerance=5)
    with pytest.raises(TypeError, match="unexpected keyword argument 'tolerence'"):
        fairops.fit(people(100), **COLUMNS, tolerence=1)


def test_the_public_api_is_listed_documented_and_has_explicit_keywords():
    functions = ["alternatives", "audit", "compare", "fit"]
    assert dir(fairops) == ["FairopsError", "Predictor", "Project", "Refused", "TryLater", "__version__", *functions]
    members = [getattr(fairops, name) for name in fairops.__all__]
    members += [
        each for kind in (fairops.Project, fairops.Predictor) for name, each in vars(kind).items() if name[0] != "_"
    ]
    assert [each for each in members if not each.__doc__] == []
    for function in filter(inspect.isfunction, members):
        for parameter in inspect.signature(function).parameters.values():
            # A row's columns are the user's own, so nothing can list them.
            assert parameter.kind != parameter.VAR_KEYWORD or parameter.name == "row", function
            assert parameter.name == "self" or parameter.annotation is not parameter.empty, function


def test_every_fit_setting_is_a_keyword_and_a_flag_that_takes_effect(site):
    settings = {
        "criterion": "equal_opportunity", "tolerance": 0.3, "false_positive_cost": 2.0, "false_negative_cost": 3.0,
        "group_blind": True, "max_selection_rate": 0.9, "min_selection_rate": 0.2, "min_impact_ratio": 0.1,
        "min_tpr": 0.15, "explore_share": 0.05, "epsilon": 50.0, "score_bins": [0.25, 0.5, 0.75],
        "randomize": True, "reference": {"group": "Birch"},
    }  # fmt: skip
    assert settings.keys() == FitSettings.model_fields.keys()
    frame, declared = people(3000), {"group": ["Alder", "Birch", "Cedar"]}
    site.configure(groups={"declared": declared}).write("scores/history.parquet", frame)
    written = settings | {"reference": "Birch"}
    flags = [f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}") for key, value in written.items()]
    assert site.ok("fit", *flags)["settings"] == settings
    assert site.ok("compare", *flags)["settings"] == settings
    assert fairops.fit(frame, **COLUMNS, declared=declared, **settings).describe()["settings"] == settings


def test_every_source_setting_is_a_keyword_of_init():
    assert Source.model_fields.keys() <= inspect.signature(fairops.Project.init).parameters.keys()


def test_odd_arguments():
    frame = people(900).with_columns(pl.col("score").cast(pl.Float16), unused=pl.col("id").cast(pl.Int128))
    with pytest.raises(fairops.Refused, match="not text"):
        fairops.fit(frame, **COLUMNS).decide(frame, id="id", salt=b"bytes")
    with pytest.raises(fairops.Refused, match="not a table"):
        fairops.fit(pd.Series([1]), **COLUMNS)


def test_project_offers_the_commands(site):
    site.write("scores/history.parquet", people(900))
    site.night(0)
    project = fairops.Project(site.config)
    project.promote(project.fit(last=day(-1), tolerance=0.02)["version"], by="tester")
    assert project.apply(str(day(0)))["batches"][0]["rows"] == 300
    assert project.explain(10_000_000) == site.ok("explain", 10_000_000)
    with pytest.raises(fairops.TryLater):
        project.apply(day(1))


def test_help_loads_no_engine():
    code = "import sys, fairops.cli.app; print(*sorted({'polars', 'duckdb', 'numpy', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_a_column_of_nulls_is_held_and_128_bit_ids_keep_their_coin():
    frame = people(2000)
    predictor = fairops.fit(frame, score="score", label="label", groups="group")
    held = predictor.decide(frame.with_columns(group=None), id="id", salt="x", max_held_share=1)["held"]
    assert set(held) == {"missing_group"}
    coins = [predictor.decide(frame.cast({"id": kind}), id="id", salt="x")["coin"] for kind in (pl.Int64, pl.UInt128)]
    assert coins[0].equals(coins[1]) and coins[0].count()


def test_a_group_blind_rule_decides_a_table_without_protected_columns():
    predictor = fairops.fit(people(1000), **COLUMNS, group_blind=True, tolerance=0.3)
    with_groups, without = (
        predictor.decide(rows, id="id", salt="x") for rows in (people(50), people(50).drop("group"))
    )
    assert len(without) == 50 and without["decision"].equals(with_groups["decision"])
