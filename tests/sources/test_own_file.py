"""A row means what its own file and the configuration say, whatever lies beside it or above it."""

import datetime as dt
import json
import os

import polars as pl
import pyarrow.parquet as pq
import pytest

import fairops
from tests.sources.support import FRAME, NIGHT, copy_of_input, result
from tests.support import Site, day, decisions, people

HISTORY, TONIGHT = FRAME.head(150), FRAME.tail(50)
TWINS = FRAME.select(
    pl.lit("x").alias("GROUP"), (1 - pl.col("score")).alias("SCORE"), pl.all(), pl.lit("y").alias("Group")
)


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_the_exact_name_wins(site, clean, kind):
    site.write(f"scores/a.{kind}", TWINS)
    assert result(site) == clean
    error = site.configure(scores={"groups": ["gRoup"]}).refused("fit")
    assert (error["code"], "'GROUP', 'group', 'Group'" in error["remedy"]) == ("ambiguous_column", True)


@pytest.mark.parametrize("convert", [pl.DataFrame, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
def test_the_exact_name_wins_in_memory(clean, convert):
    predictor = fairops.fit(convert(TWINS), score="score", label="Label", groups="group")
    assert predictor.describe()["counts_digest"] == clean[0]


@pytest.mark.parametrize("source", ["d.parquet", "d.csv"])
def test_the_shared_case_twins(site, source):
    rows = copy_of_input(site, "case-twins").configure(scores={"source": source}).ok("audit", "--threshold", 0.5)
    assert {row["group"]["sex"]: row["selection_rate"] for row in rows["tables"][0]["rows"]} == {"F": 1.0, "M": 0.0}


@pytest.mark.parametrize("machine_zone", ["Pacific/Auckland", "America/Los_Angeles"])
def test_a_zoned_file_moves_no_other_files_dates(site, clean, machine_zone):
    noon = (pl.col("day").cast(pl.Datetime) + dt.timedelta(hours=12)).dt.replace_time_zone("UTC")
    site.write("scores/a.parquet", HISTORY.with_columns(day=noon))
    site.write("scores/b.parquet", TONIGHT)
    site.ok("promote", site.ok("fit")["version"])
    out, _ = site.start("apply", "--date", NIGHT, env=os.environ | {"TZ": machine_zone}).communicate()
    assert decisions(json.loads(out)["batches"][0]) == clean[1]


def test_a_float32_file_changes_no_other_files_scores(site):
    site.write("scores/a.parquet", HISTORY.cast({"score": pl.Float32}))
    site.write("scores/b.parquet", TONIGHT.cast({"score": pl.Decimal(6, 4)}))
    site.ok("promote", site.ok("fit")["version"])
    assert sorted(pl.read_parquet(site.apply(1)["record"])["score"]) == sorted(TONIGHT["score"])


def test_int96_timestamps_are_instants(site, clean):
    next_morning = pl.col("day").cast(pl.Datetime) + dt.timedelta(hours=27)
    path = site.configure(timezone="America/New_York").write("scores/a.parquet", b"")
    pq.write_table(FRAME.with_columns(day=next_morning).to_arrow(), path, use_deprecated_int96_timestamps=True)
    assert result(site) == clean


def test_each_file_has_its_own_names_and_conventions(site, clean):
    site.write("scores/a.csv", FRAME[:100].with_columns(pl.col("day").dt.strftime("%m/%d/%Y")))
    european = FRAME[100:].rename(str.upper).with_columns(pl.col("DAY").dt.strftime("%d/%m/%Y"))
    site.write("scores/b.csv", european.write_csv(separator=";", decimal_comma=True))
    assert result(site) == clean


def test_a_neighbours_dates_do_not_settle_day_and_month(site, clean):
    for name, part in (("a", HISTORY), ("b", TONIGHT)):
        site.write(f"scores/{name}.csv", part.with_columns(pl.col("day").dt.strftime("%d/%m/%Y")))
    assert site.refused("fit", code="ambiguous_value")["message"].startswith(
        "scores/b.csv: day can be read in two ways"
    )
    assert result(site.configure(scores={"date_format": "%d/%m/%Y"})) == clean


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_partitions_of_any_depth_come_from_below_the_root_only(tmp_path, clean, kind):
    site = Site(tmp_path / "group=all" / "score=0").configure(scores={"source": "label=1/scores"})
    site.write(f"label=1/scores/day=2025-02-20/a.{kind}", HISTORY.drop("day"))
    site.write(f"label=1/scores/day={NIGHT}/region=eu/a.{kind}", TONIGHT[:20].drop("day"))
    site.write(f"label=1/scores/day={NIGHT}/a.{kind}", TONIGHT[20:].drop("day"))
    assert result(site) == clean
    site.configure(scores={"source": f"label=1/scores/day={NIGHT}"})
    assert "no column 'day'" in site.refused("fit", code="missing_column")["message"]


def test_columns_named_like_an_engines_own(site, clean):
    for (on,), part in FRAME.partition_by("day", as_dict=True, include_key=False).items():
        site.write(
            f"scores/{on}.parquet", part.with_columns(filename=pl.lit("cv.pdf"), file_index=7, file_row_number=7)
        )
    assert result(site.configure(scores={"source": "scores/{date}.parquet", "date": None})) == clean


@pytest.mark.parametrize("layout", ["renamed", "in folders", "in names"])
def test_batches_that_have_dates_but_not_the_configured_one_are_refused(live, layout):
    for offset in (0, 1):
        frame = people(9, on=day(offset), first_id=offset * 9)
        name = {"renamed": offset, "in folders": f"dt={day(offset)}/a", "in names": day(offset)}[layout]
        live.write(f"inbox/{name}.parquet", frame.rename({"day": "when"}) if layout == "renamed" else frame.drop("day"))
    assert live.configure(batches={"source": "inbox"}).refused("apply", "--date", day(0))["code"] == "missing_column"
    remedy = {"renamed": {"date": "when"}, "in folders": {"date": "dt"}, "in names": {"source": "inbox/{date}.parquet"}}
    assert live.configure(batches=remedy[layout]).apply(0)["rows"] == 9


def test_batches_that_lose_their_dates_are_refused(live):
    live.configure(batches={"source": "inbox.csv"}).write("inbox.csv", people(9, on=day(0)))
    live.apply(0)
    live.write("inbox.csv", people(20).drop("day"))
    assert "which it had on earlier nights" in live.refused("apply", "--date", day(1), code="missing_column")["message"]
    assert live.configure(batches={"date": False}).apply(1)["rows"] == 20


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_a_file_that_lacks_a_column_is_refused_if_its_rows_matter(site, kind):
    site.configure(groups={"missing": "not stated"}).write(f"scores/history.{kind}", people(3000))
    site.ok("promote", site.ok("fit")["version"])
    site.write(f"scores/0.{kind}", people(9, on=day(0)).drop("label"))
    site.write(f"scores/1.{kind}", people(9, on=day(1)).drop("label", "group"))
    assert site.apply(0)["rows"] == 9
    assert (
        f"no column 'group' (first: scores/1.{kind}"
        in site.refused("apply", "--date", day(1), code="missing_column")["message"]
    )


def test_a_link_to_the_latest_folder_doubles_nothing(site, clean):
    for (on,), part in FRAME.partition_by("day", as_dict=True, include_key=False).items():
        site.write(f"scores/day={on}/a.parquet", part)
    (site.folder / "scores/latest").symlink_to(f"day={NIGHT}")
    (site.folder / "scores/loop").symlink_to(".")
    assert result(site) == clean


@pytest.mark.parametrize("copy", ["a.csv.bak", "a.parquet"])
def test_a_copy_in_another_form_doubles_nothing(site, clean, copy):
    site.write("scores/a.csv", FRAME)
    site.write(f"scores/{copy}", FRAME if copy == "a.parquet" else FRAME.write_csv())
    assert site.refused("fit", code="mixed_files")["remedy"].endswith("such as *.csv.")
    assert result(site.configure(scores={"source": "scores/*.csv"})) == clean


@pytest.mark.parametrize("folder", ["quotations", "Disk quota exceeded", "timed out"])
def test_a_folders_name_is_not_taken_for_the_cause_of_a_fault(site, folder):
    site.configure(scores={"source": folder}).write(f"{folder}/a.parquet", b"PAR1 and then nothing of use")
    assert site.refused("fit")["code"] == "bad_source"
