"""What an auditor receives."""

import json
import re
from hashlib import sha256
from pathlib import Path

import duckdb
import polars as pl
import pytest
import sqlglot

from tests.audit.support import HOSTILE, Html, many_groups, rows_of, sheet
from tests.support import day, people


def contents(result):
    folder = Path(result["folder"])
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def statements(result):
    return sqlglot.parse(contents(result)["queries.sql"].decode(), read="duckdb")


def test_the_manifest_has_every_digest_and_a_past_audit_stays(site):
    source = site.write("scores/a.parquet", people(500))
    first = site.ok("audit", "--threshold", 0.5)
    files = contents(first)
    manifest = json.loads(files["manifest.json"])
    assert manifest["files"] == {n: sha256(data).hexdigest() for n, data in files.items() if n != "manifest.json"}
    assert manifest["sources"][0]["files"][0]["sha256"] == sha256(source.read_bytes()).hexdigest()
    assert json.loads(files["tables.json"])["tables"] == first["tables"]
    assert not any(b"compliant" in data.lower() for data in files.values())

    site.write("scores/a.parquet", people(500, seed=1))
    assert site.ok("audit", "--threshold", 0.5)["tables"] != first["tables"]
    assert contents(first) == files


def test_an_outsider_recomputes_the_rates_from_the_counts(site):
    site.write("scores/a.parquet", people(3000))
    result = site.ok("audit", "--threshold", 0.5)
    decisions, bands = (pl.read_csv(contents(result)[f"counts/{name}.csv"]) for name in ("decisions", "scores"))
    rates = sheet(result, "tables/rates.csv")
    assert [row["group.group"] for row in rates] == ["Alder", "Birch", "Cedar"]
    for row in rates:
        theirs = pl.col("group.group") == row["group.group"]
        favorable = decisions.filter(theirs, label="favorable")
        assert float(row["tpr"]) == favorable.filter(decision="accepted")["people"].sum() / favorable["people"].sum()
        good, bad = (bands.filter(theirs)[label].to_numpy() for label in ("favorable", "unfavorable"))
        coarse_auc = (good * (bad.cumsum() - bad / 2)).sum() / good.sum() / bad.sum()
        assert float(row["auc"]) == pytest.approx(coarse_auc, abs=0.01)


def test_hostile_names_stay_text_and_the_sql_runs_again(site):
    source = site.write(
        "scores/a.parquet", people(900, shares=dict.fromkeys(HOSTILE, 1 / 6)).rename({"group": '=a"<i>'})
    )
    result = site.configure(scores={"groups": ['=a"<i>']}).ok("audit", "--threshold", 0.5, "--reference", HOSTILE[2])
    assert set(rows_of(result)) == set(HOSTILE)

    page = Html(result)
    assert all(name in page.text for name in HOSTILE) and not page.tags & {"script", "img", "i"}
    for name in (name for name in contents(result) if name.endswith(".csv")):
        cells = [cell for row in sheet(result, name) for cell in (*row, *row.values())]
        assert not [cell for cell in cells if re.match(r"[=+@]|-\D", cell)]
    assert {row['group.=a"<i>'].removeprefix("'") for row in sheet(result, "tables/rates.csv")} == set(HOSTILE)

    database = duckdb.connect()
    database.read_parquet(str(source)).create_view("scores_source")
    counting = next(each for each in statements(result) if "decision_code" in each.sql())
    again = pl.DataFrame(database.sql(counting.sql("duckdb"))).filter(decision_code=1)
    selected = dict(again.group_by("g0").agg(pl.col("people").sum()).rows())
    assert selected == {name: row["selected"] for name, row in rows_of(result).items()}
    for dialect in ("postgres", "spark"):
        sqlglot.parse_one(counting.sql(dialect, unsupported_level=sqlglot.ErrorLevel.RAISE), read=dialect)


@pytest.mark.parametrize("rows", [41, 130_001])
def test_no_exact_score_or_hidden_path_leaves(site, monkeypatch, rows):
    frame = people(rows).with_columns(group=pl.when(pl.col("id") == 0).then(pl.lit("Alone")).otherwise("group"))
    monkeypatch.setenv("PLACE", str(site.write("hush-hush/a.parquet", frame).parent))
    result = site.configure(scores={"source": "${PLACE}"}).ok("audit", "--threshold", 0.5)
    text = b" ".join(contents(result).values()).decode()
    numbers = {round(float(number), 12) for number in re.findall(r"\d\.\d{9,}", text)}
    assert not numbers & {round(score, 12) for score in frame["score"]}
    assert "hush-hush" not in text and "${PLACE}" in text
    full = {"folder": result["restricted_folder"]}
    alone = [row for row in sheet(full, "counts/scores.csv") if row["group.group"] == "Alone"]
    assert [(row["threshold"], row["until"]) for row in alone] == [("", "")]


def test_no_band_pins_a_few_people_to_one_score(site):
    frame = people(700).with_columns((pl.col("score") * 10).ceil())
    site.write("scores/a.parquet", frame)
    bands = site.ok("audit", "--threshold", 5)["tables"][0]["bands"]
    assert sum(band["favorable"] for band in bands) == frame["label"].sum()
    for band in bands:
        inside = frame.filter(pl.col("score") >= (band["threshold"] or 0), pl.col("score") < (band["until"] or 99))
        inside = inside.filter(**band["group"])
        assert band["favorable"] == inside["label"].sum() and len(inside) >= 10
        assert inside["score"].n_unique() > 1 or inside["label"].value_counts()["count"].min() >= 5


def test_a_page_drops_rows_to_stay_small(site, monkeypatch):
    monkeypatch.setattr("fairops.report.parts.LARGEST_PAGE", 150_000)
    frame = many_groups(300, 9000)
    site.configure(outcomes=None).write("scores/a.parquet", frame)
    result = site.ok("audit", "--threshold", 0.5)
    assert Path(result["report"]).stat().st_size <= 150_000 and "This page has no room for" in Html(result).text
    assert len(sheet(result, "tables/rates.csv")) == len(rows_of(result)) == frame["group"].n_unique()


@pytest.mark.parametrize("flags", [(), ("--threshold", 0.5)])
def test_the_queries_run_again_as_their_header_says(site, flags, monkeypatch):
    source = site.write("scores.csv", people(600, on=day(0)))
    site.configure(scores={"source": "scores.csv"}).ok("promote", site.ok("fit")["version"])
    site.apply(0)
    result = site.ok("audit", *flags)
    monkeypatch.chdir(site.store)
    with duckdb.connect() as connection:
        connection.sql(f"CREATE VIEW scores_source AS FROM read_csv('{source}', all_varchar = true)")
        text = contents(result)["queries.sql"].decode().split("\n\n", 1)[1]
        answers = {each: connection.execute(each).fetchall() for each in text.split(";\n") if each.strip()}
    [cells] = [rows for statement, rows in answers.items() if "AS above_median" in statement]
    assert sum(row[9] for row in cells) == result["subject"]["rows"] == 600
