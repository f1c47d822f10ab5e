"""The metrics table and Prometheus' text, against the night's own rows."""

import shutil
import subprocess
import time

import duckdb
import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families
from scipy.stats import mannwhitneyu

from tests.monitoring.nights import DRIFT, run_night
from tests.support import day, people, unavailable

ODD = 'Ce"dar\\ {é}'
SHARES = {"Alder": 0.5, "Birch": 0.3, ODD: 0.2}


def read_table(site):
    with duckdb.connect(site.folder / "bi.duckdb", read_only=True) as connection:
        return pl.DataFrame(connection.sql("FROM metrics"))


def values(table, offset, metric):
    return dict(table.filter(date=day(offset), metric=metric).select("group", "value").rows())


@pytest.fixture
def charted(live):
    return live.configure(deliver={"target": "bi.duckdb", "metrics": "metrics"})


def test_each_night_has_its_own_plain_values(charted):
    site = charted.configure(outcomes={"matures_after_days": 1}, fit={"reference": "Birch"})
    run_night(site, 0)
    assert values(read_table(site), 0, "tpr") == {}
    assert run_night(site, 1, **DRIFT)["alert"]
    table = read_table(site)
    assert values(table, 1, "tpr") == {}
    assert values(table, 1, "open_incidents") == {"Alder": 0, "Birch": 0, "Cedar": 1, None: 1}
    assert set(values(table, 0, "open_incidents").values()) == {0}

    labels = pl.read_parquet(site.folder / f"scores/{day(0)}.parquet").select(pl.col("id").cast(str), "label")
    rows = pl.read_parquet(site.apply(0)["record"]).join(labels, on="id").partition_by("group", as_dict=True)
    expected = {}
    for (group,), own in rows.items():
        good, bad = own.filter(label=1), own.filter(label=0)
        auc = mannwhitneyu(good["score"], bad["score"]).statistic / len(good) / len(bad)
        rates = {"selection_rate": own, "tpr": good, "fpr": bad}
        expected[group] = {name: each["decision"].mean() for name, each in rates.items()} | {"auc": auc}
    assert values(table, 0, "people") == {group: len(own) for (group,), own in rows.items()}
    for metric, tolerance in {"selection_rate": 1e-9, "tpr": 1e-9, "fpr": 1e-9, "auc": 1e-3}.items():
        own = {group: each[metric] for group, each in expected.items()}
        assert values(table, 0, metric) == pytest.approx(own, abs=tolerance)
        signed = {group: value - own["Birch"] for group, value in own.items()}
        assert values(table, 0, f"{metric}_difference") == pytest.approx(signed, abs=tolerance)
        assert values(table, 0, f"{metric}_gap") == pytest.approx(
            {None: max(own.values()) - min(own.values())}, abs=tolerance
        )
    ratios = {group: each["selection_rate"] / expected["Birch"]["selection_rate"] for group, each in expected.items()}
    assert values(table, 0, "impact_ratio") == pytest.approx(ratios)
    bounded = table.drop_nulls(["low", "high"])
    assert (
        len(bounded) > 20 and (bounded["low"] < bounded["value"]).all() and (bounded["value"] < bounded["high"]).all()
    )

    site.ok("purge", "--before", day(1))
    site.ok("deliver", "--rebuild")
    assert read_table(site).sort(pl.all()).equals(table.sort(pl.all()))
    assert site.ok("verify")["ok"]


def test_small_groups_and_selective_labels_have_no_figures(charted):
    def thin(frame):
        keep = {"Alder": 2000, "Birch": 25, "Cedar": 9}
        return pl.concat([frame.filter(group=group).head(rows) for group, rows in keep.items()])

    run_night(charted, 0, change=thin)
    table = read_table(charted)
    assert set(values(table, 0, "selection_rate")) == {"Alder", "Birch"}
    assert set(values(table, 0, "tpr")) == {"Alder"}
    assert "Cedar" not in table["group"] and table["people"].min() >= 10
    assert "Cedar" not in charted.run("metrics").out
    run_night(charted, 1, change=lambda frame: frame.with_columns(label=pl.when(pl.col("score") > 0.5).then("label")))
    assert values(read_table(charted), 1, "tpr") == {}


def test_an_exact_fpr_does_not_give_away_a_few_people_without_an_outcome(charted):
    def blank(frame):
        return frame.with_columns(label=pl.when(pl.int_range(pl.len()).over("group") >= 3).then("label"))

    run_night(charted, 0, rows=7000, change=blank)
    table = read_table(charted)
    labels = pl.read_parquet(charted.folder / f"scores/{day(0)}.parquet").select(pl.col("id").cast(str), "label")
    bad = pl.read_parquet(charted.apply(0)["record"]).join(labels, on="id").filter(label=0)
    large = bad.filter(pl.len().over("group") >= 1000).group_by("group").agg(pl.col("decision").mean().round(2))
    assert values(table, 0, "fpr") == pytest.approx(dict(large.rows())) and 0 < len(large) < 3
    assert len(values(table, 0, "tpr")) == 3


def test_decisions_made_elsewhere(site):
    nights = [people(500, seed=offset, on=day(offset), first_id=offset * 1000) for offset in range(3)]
    site.write("scores/all.parquet", pl.concat(nights).with_columns(hired=pl.col("score") > 0.5))
    site.configure(
        scores={"decision": "hired", "score": None},
        monitor={"reference_from": day(0), "reference_to": day(1)},
        deliver={"target": "bi.duckdb", "metrics": "metrics"},
    )
    assert site.ok("deliver")["tables"][0]["dates"] == []
    site.run("monitor", "--date", day(2))
    rates = dict(nights[2].group_by("group").agg((pl.col("score") > 0.5).mean()).rows())
    assert values(read_table(site), 2, "selection_rate") == pytest.approx(rates)
    assert "fairops_last_night_age_seconds" in site.ok("metrics")["text"]


@pytest.fixture
def exposition(site):
    site.configure(name='a "quoted" name', deliver={"target": "bi.duckdb", "metrics": "metrics"})
    site.go_live(shares=SHARES)
    run_night(site, 0, shares=SHARES)
    return site.run("metrics").out


def test_prometheus_gets_the_tables_values_and_the_nights_age(site, exposition):
    samples = [sample for family in text_string_to_metric_families(exposition) for sample in family.samples]
    found = {(sample.name, sample.labels.get("group")): sample.value for sample in samples}
    for group, metric, value in read_table(site).drop_nulls("group").select("group", "metric", "value").rows():
        assert found[f"fairops_group_{metric}", group] == value
    assert ("fairops_group_tpr", ODD) in found
    assert found["fairops_last_night_timestamp_seconds", None] == 1_740_960_000
    assert found["fairops_last_night_age_seconds", None] == pytest.approx(time.time() - 1_740_960_000, abs=600)


@pytest.mark.integration
def test_promtool_accepts_it(exposition):
    if not shutil.which("promtool"):
        unavailable("promtool is not installed")
    done = subprocess.run(["promtool", "check", "metrics"], input=exposition, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@pytest.mark.parametrize(
    "deliver",
    [
        {"target": "lake"},
        {"target": "lake", "decisions": "a.b.c"},
        {"target": "lake", "decisions": "../elsewhere"},
        {"target": "lake", "decisions": "x" * 64},
        {"target": "lake", "decisions": "same", "metrics": "Same"},
        {"target": "mysql://user:hunter2@127.0.0.1/db", "decisions": "decisions"},
        {"target": "host=127.0.0.1 password=hunter2", "decisions": "decisions"},
    ],
)
def test_settings_that_cannot_work(live, deliver):
    outcome = live.configure(deliver=deliver).run("deliver")
    assert (outcome.status, "[bad_config]" in outcome.err, "hunter2" in outcome.err) == (2, True, False)
    assert {path.name for path in live.folder.iterdir()} == {"fairops.toml", "scores", "store"}
