"""`decide_one` against `apply`, on the same values in a Parquet file."""

import math
import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import fairops
from fairops import Refused
from tests.support import SALT, day, people

FIELDS = ["decision", "probability", "coin", "held", "version"]
GROUPS = ["Alder", " alder", "BIRCH", "Cedar\u00a0", "Oak", "Elm", "Prefer not to say", "", None]
SETUPS = {
    "plain": {},
    "risk score with people": {
        "scores": {"higher_is_better": False, "person": "person", "missing_values": [-999]},
        "groups": {"missing": "Cedar", "merge": {"group": {"Birch": ["Oak"]}}},
        "apply": {"unknown_group": "group_blind"},
    },
    "group-blind": {"fit": {"group_blind": True, "tolerance": 0.3}},
}
# Each example is a night, so shrinking one would take minutes.
FEW_EXAMPLES = settings(
    max_examples=4,
    phases=[Phase.generate],
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)


def apply_to(site, frame):
    """The record of these rows, in their order. Each call revises the same night."""
    site.write("scores/night.parquet", frame.with_columns(day=day(0), label=None))
    record = pl.read_parquet(site.apply(0, "--revise", "--reason", "again")["record"])
    by_id = {row[0]: row[1:] for row in record.select("id", *FIELDS).rows()}
    return [by_id[str(int(key)) if isinstance(key, float | Decimal) else str(key)] for key in frame["id"]]


@pytest.mark.parametrize("setup", SETUPS)
def test_it_equals_apply(site, setup):
    site.configure(apply={"max_held_share": 1}).configure(**SETUPS[setup])
    sign = 1 if site.settings["scores"].get("higher_is_better", True) else -1
    history = people(3000).with_columns(pl.col("score") * sign, person=pl.col("id").cast(str))
    site.write("scores/history.parquet", history)
    site.ok("promote", site.ok("fit")["version"])
    predictor = fairops.Project(site.config).predictor()
    edges = [step["threshold"] for group in predictor.groups for step in group["steps"]]
    near = [each for edge in edges for each in (edge, math.nextafter(edge, 9), math.nextafter(edge, -9))]
    scores = (
        st.sampled_from([*near, None, -999.0, math.nan, math.inf])
        | st.floats(0, 1).map(lambda x: sign * x)
        | st.floats()
    )
    texts = st.text(st.characters(codec="utf-8", exclude_characters="+"), min_size=1, max_size=6)
    ids = st.sampled_from([(pl.Int64, st.integers(-(2**63), 2**63 - 1)), (pl.String, texts)])
    ids |= st.just((pl.Float64, st.integers(0, 2**53 - 1).map(float)))
    coins = []

    @FEW_EXAMPLES
    @given(st.data(), ids, st.sampled_from([pl.Float64, pl.Float32]))
    def check(data, id_kind, score_type):
        keys = data.draw(st.lists(id_kind[1], min_size=40, max_size=40, unique=True))
        rows = [(key, *data.draw(st.tuples(scores, st.sampled_from(GROUPS), st.none() | texts))) for key in keys]
        schema = {"id": id_kind[0], "score": score_type, "group": pl.String, "person": pl.String}
        frame = pl.DataFrame(rows, schema, orient="row")
        frame = frame if "person" in site.settings["scores"] else frame.drop("person")
        answers = [predictor.decide_one(**row) for row in frame.iter_rows(named=True)]
        assert [tuple(answer) for answer in answers] == apply_to(site, frame)
        coins.extend(answer.coin for answer in answers if answer.coin)

    check()
    assert coins or setup == "group-blind"


def test_predictions_in_words_and_numbered_groups(site):
    def as_words(frame):
        flag = pl.when(pl.col("score") > 0.5).then(pl.lit("Pass")).otherwise(pl.lit("Fail"))
        codes = pl.col("group").replace_strict({"Alder": 1.0, "Birch": 2.5, "Cedar": 10.0})
        return frame.with_columns(codes, flag=flag).drop("score")

    site.configure(scores={"score": None, "prediction": "flag", "accepted": "pass", "declined": "fail"})
    site.write("scores/history.parquet", as_words(people(3000)))
    site.ok("promote", site.ok("fit")["version"])
    predictor = fairops.Project(site.config).predictor()
    night = as_words(people(200, seed=1))
    night = night.with_columns(night["flag"].scatter([0, 1], ["N/A", None]), night["group"].scatter(2, math.nan))
    assert [tuple(predictor.decide_one(**row)) for row in night.iter_rows(named=True)] == apply_to(site, night)
    with pytest.raises(Refused, match="bad_label"):
        predictor.decide_one(id=1, flag="Maybe", group=1)


def test_values_of_other_types(live):
    predictor = fairops.Project(live.config).predictor()
    score = next(band["threshold"] for band in predictor.groups[0]["bands"] if 0 < band["probability"] < 1)
    plain = predictor.decide_one(id=7, score=score, group="Alder")
    assert plain.coin is not None
    for key in ("7", 7.0, np.int32(7), np.float32(7), Decimal("7.00")):
        assert predictor.decide_one(id=key, score=str(score), group=np.str_("Alder")) == plain
    assert predictor.decide_one(id=7, score=pd.NA, group="Alder").held == "unusable_score"
    assert predictor.decide_one(id=7, score="error", group=pd.NA).held == "missing_group"
    copy = fairops.Predictor.from_json(predictor.to_json())
    assert copy.decide_one(id=7, score=score, group="Alder", salt=SALT) == plain
    assert pickle.loads(pickle.dumps(predictor)).decide_one(id=7, score=score, group="Alder") == plain
    assert predictor.decide(pl.DataFrame({"id": [7], "score": [score], "group": ["Alder"]}))["coin"][0] == plain.coin
    assert SALT not in predictor.to_json() + repr(predictor)
    with pytest.raises(TypeError, match="neither true nor false"):
        bool(plain)


def test_the_guards_of_apply(site, monkeypatch):
    project = fairops.Project(site.config)
    with pytest.raises(Refused, match="no_version"):
        project.predictor()
    site.configure(scores={"model": "model"}, apply={"unknown_group": "fail"})
    site.write("scores/history.parquet", people(3000).with_columns(model=pl.lit("m1")))
    site.ok("promote", site.ok("fit")["version"])
    apply_to(site, people(50).with_columns(model=pl.lit("m1")))
    before, predictor = site.published(), project.predictor()
    row = {"id": 1, "score": 0.5, "group": "Alder", "model": "m1"}
    assert predictor.decide_one(**row).held is None
    faults = [
        ({"model": "m2"}, "other_model"),
        ({"model": None}, "other_model"),
        ({"group": "Oak"}, "unknown_group"),
        ({"id": None}, "missing_id"),
        ({"id": ""}, "missing_id"),
        ({"id": 1.5}, "bad_id"),
        ({"id": 2.0**60}, "bad_id"),
        ({"id": "4.1E+15"}, "bad_id"),
        ({"id": True}, "bad_column_type"),
        ({"score": [0.5]}, "bad_column_type"),
        ({"score": "0,5"}, "ambiguous_value"),
        ({"person": "p"}, "bad_arguments"),
        ({"salt": "another"}, "salt_changed"),
    ]
    for change, code in faults:
        with pytest.raises(Refused, match=code):
            predictor.decide_one(**row | change)
    with pytest.raises(Refused, match="missing_column"):
        predictor.decide_one(id=1, score=0.5, grup="Alder", model="m1")
    assert site.published() == before

    site.ok("promote", site.ok("fit", "--to", day(-1), "--tolerance", 0.1)["version"])
    assert (project.predictor().version, project.predictor(day(0)).version) == (2, 1)
    monkeypatch.setenv("FAIROPS_SALT", "another")
    with pytest.raises(Refused, match="salt_changed"):
        project.predictor()
    site.configure(scores={"higher_is_better": False})
    with pytest.raises(Refused, match="meaning_changed"):
        project.predictor()


@pytest.mark.integration
def test_no_engine_is_started(live):
    code = (
        "import sys, duckdb, fairops; duckdb.connect = None; "
        "print(fairops.Project(sys.argv[1]).predictor().decide_one(id=1, score=0.999, group='Alder').decision)"
    )
    assert subprocess.run([sys.executable, "-c", code, live.config], capture_output=True, text=True).stdout == "True\n"
