"""ProPublica's COMPAS table as 24 monthly batches. The last goes through the DAG file that ships in dags/."""

import polars as pl
import pytest

from fairops.demo.airflow.client import Client
from fairops.demo.airflow.home import Home
from fairops.demo.airflow.processes import API_SERVER, run_servers
from tests.airflow.support import ROOT
from tests.support import shared

pytestmark = pytest.mark.integration


def test_24_months_through_fit_promote_apply_and_monitor(site, tmp_path):
    source = shared("compas.csv")
    people = pl.read_csv(source)
    sizes = dict(people.group_by("month").len().sort("month").rows())
    *earlier, last = sizes
    assert len(sizes) == 24
    scores = {"source": source, "date": "month", "score": "decile_score", "groups": ["race"], "higher_is_better": False}
    site.configure(
        name="compas",
        scores=scores,
        batches={"schedule": "0 2 1 * *"},
        outcomes={"label": "two_year_recid", "favorable": 0},
    )
    home = Home(tmp_path / "airflow", ROOT / "dags", variables={"FAIROPS_PROJECTS": str(site.config)})
    home.prepare()
    with run_servers(home, API_SERVER) as servers:
        airflow = Client(servers)
        assert set(airflow.run_unscheduled("fairops_compas_fit", {}, "Two years").values()) == {"success"}
        version = site.ok("fit")
        assert (version["version"], version["new"]) == (1, False), "the DAG and the command fit the same version"
        assert version["expected_loss"] == pytest.approx(0.368586, abs=1e-6)
        for month in earlier:
            site.ok("apply", "--date", month)
            assert site.run("monitor", "--date", month).status in (0, 3)
        assert airflow.run_unscheduled("fairops_compas_nightly", {"date": last})["apply"] == "success"
        assert airflow.run_unscheduled("fairops_compas_monitor", {"date": last})["monitor"] == "success"

    batches = site.ok("apply", "--from", earlier[0], "--to", last)["batches"]
    assert {batch["status"] for batch in batches} == {"unchanged"}
    assert {batch["date"]: batch["rows"] for batch in batches} == sizes
    nights = site.run("monitor", "--from", earlier[0], "--to", last, "--replay", "--json").json["nights"]
    assert [night["date"] for night in nights] == list(sizes)
    assert site.ok("verify")["problems"] == []

    records = pl.read_parquet([batch["record"] for batch in batches]).with_columns(pl.col("id").cast(pl.Int64))
    decided = people.join(records.select("id", "probability"), on="id", validate="1:1")
    rates = decided.group_by("two_year_recid", "race").agg(pl.col("probability").mean())
    gaps = rates.group_by("two_year_recid").agg(gap=pl.col("probability").max() - pl.col("probability").min())
    assert len(decided) == len(people) and gaps["gap"].max() < 1e-6
