"""Files as people save them give the clean file's version and decisions, or a message naming the setting."""

import datetime as dt
import gzip
import re

import polars as pl
import pytest

from tests.sources.support import FRAME, NIGHT, result
from tests.support import day, people

CLEAN = FRAME.write_csv()


def changed(**columns):
    return FRAME.with_columns(**columns).write_csv()


def dated(pattern):
    return changed(day=pl.col("day").cast(pl.Datetime).dt.strftime(pattern))


def labelled(yes, no):
    return changed(label=pl.col("label").replace_strict({1: yes, 0: no}))


SAVED = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 9),
    "no last line end": CLEAN.rstrip(),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "all quoted": FRAME.write_csv(quote_style="always"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "header case and spaces": CLEAN.replace("id,group,score,day,label", " ID,Group , SCORE,Day,Label"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n", 3) + ",,,,\n\n",
    "a line of spaces": CLEAN.replace("\n", "\n  \n", 2),
    "title": "Score report, by group\n\n" + CLEAN,
    "padded title": "Scores,,,,\n,,,,\n" + CLEAN,
    "repeated header": CLEAN.replace("\n100,", "\n\ufeffid,group,score,day,label\n100,"),
    "index column": FRAME.with_row_index("").write_csv(),
    "float ids": changed(id=pl.col("id").cast(pl.Float64)),
    "exponents": FRAME.write_csv(float_scientific=True),
    "slashed iso dates": dated("%Y/%m/%d"),
    "compact dates": dated("%Y%m%d"),
    "month names": dated("%d %b %Y"),
    "long month names": dated("%B %-d, %Y"),
    "day first, told by the 20th": dated("%d/%m/%Y"),
    "month first with a time": dated("%-m/%-d/%y 1:05 PM"),
    "dotted dates": dated("%d.%m.%Y"),
    "timestamps": dated("%Y-%m-%d 23:59:59.5"),
    "zoned timestamps": dated("%Y-%m-%dT12:00:00+02:00"),
    "TRUE": labelled("TRUE", "FALSE"),
    "yes": labelled("Yes", "no"),
    "1.0": labelled("1.0", "0.0"),
    "decomposed accents": CLEAN.replace("ë", "e\u0308"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_saved_csv_gives_the_clean_result(site, clean, way):
    site.write("scores/a.csv", SAVED[way])
    assert result(site) == clean


def test_gzip_and_a_name_with_glob_characters(site, clean):
    site.configure(scores={"source": "scores [final]?.csv.gz"}).write(
        "scores [final]?.csv.gz", gzip.compress(CLEAN.encode())
    )
    assert result(site) == clean


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_hive_partitions(site, clean, kind):
    for (on, group), part in FRAME.partition_by("day", "group", as_dict=True, include_key=False).items():
        site.write(f"scores/day={on}/group={group}/part-0.{kind}", part)
    site.write("scores/_SUCCESS", "")
    assert result(site) == clean


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_the_date_in_the_path(site, clean, kind):
    for (on,), part in FRAME.partition_by("day", as_dict=True, include_key=False).items():
        site.write(f"scores/{on}.{kind}", part)
    assert result(site.configure(scores={"source": f"scores/{{date}}.{kind}", "date": None})) == clean
    assert site.ok("fit", "--to", NIGHT - dt.timedelta(1))["data"]["last_date"] == "2025-02-20"


def test_typed_parquet_columns(site, clean):
    types = {
        "score": pl.Decimal(6, 4),
        "group": pl.Categorical,
        "label": pl.Boolean,
        "id": pl.UInt16,
        "day": pl.Datetime("ns"),
    }
    site.write("scores/a.parquet", FRAME.cast(types))
    assert result(site) == clean


def test_instants_fall_on_the_projects_business_date(site, clean):
    next_morning = (pl.col("day").cast(pl.Datetime) + dt.timedelta(hours=27)).dt.replace_time_zone("UTC")
    site.configure(timezone="America/New_York").write("scores/a.parquet", FRAME.with_columns(day=next_morning))
    assert result(site) == clean


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_configured(site, clean, encoding):
    site.write("scores/a.csv", CLEAN.encode(encoding))
    assert "scores.encoding" in site.refused("fit", code="bad_encoding")["remedy"]
    assert result(site.configure(scores={"encoding": encoding})) == clean


def test_day_or_month_first_must_be_configured(site):
    site.write("scores/a.csv", changed(day=pl.lit("04/03/2025")))
    error = site.refused("fit", code="ambiguous_value")
    assert "04/03/2025" in error["message"]
    assert "scores.date_format" in error["remedy"]
    assert site.configure(scores={"date_format": "%d/%m/%Y"}).ok("fit")["data"]["first_date"] == "2025-03-04"


def test_thousands_or_decimals_must_be_configured(site):
    site.write("scores/a.csv", changed(score=pl.format("1,{}", (pl.col("score") * 800 + 100).cast(pl.Int32))))
    assert "scores.decimal" in site.refused("fit", code="ambiguous_value")["remedy"]
    best = site.configure(scores={"decimal": "."}).ok("fit")["groups"][0]["steps"][0]["threshold"]
    assert best in set(1000 + (FRAME["score"] * 800 + 100).cast(pl.Int32))


@pytest.mark.parametrize(
    ("content", "code", "named"),
    [
        (
            CLEAN.replace(",Birch,", ",Birch,Secret,", 1),
            "bad_file",
            "line 2 is not well-formed CSV: the header has 5 cells and this row has 6",
        ),
        (CLEAN[:-14], "bad_file", "line 201 is not well-formed CSV: the header has 5 cells and this row has 3"),
        (re.sub(r"0\.\d+", "12%", CLEAN, count=1), "bad_value", "12%"),
        (CLEAN.replace("2025-02-20", "45708", 1), "bad_value", "45708"),
        (CLEAN.replace("label", "score", 1), "ambiguous_column", "2 columns that could be 'score'"),
        (b"PK\x03\x04\xff\xfe", "bad_file", "not a whole zip file"),
    ],
    ids=["extra cell", "cut short", "percent", "serial date", "twin columns", "cut zip"],
)
def test_a_broken_csv_is_refused_without_quoting_a_row(site, content, code, named):
    site.write("scores/a.csv", content)
    message = site.refused("fit", code=code)["message"]
    assert named in message
    assert not re.search("Secret|Birch|Alder", message)


def test_a_broken_parquet_file_is_refused(live):
    live.night(0)
    path = live.folder / f"scores/{day(0)}.parquet"
    path.write_bytes(path.read_bytes()[:-40])
    assert path.name in live.refused("apply", "--date", day(0), code="bad_source")["message"]


@pytest.mark.parametrize(
    ("last", "code"), [("7,Alder", "bad_file"), ("7,Alder,0.5,1", "bad_file"), (",Alder,0.5", "missing_id")]
)
def test_a_fault_at_the_end_of_a_long_csv_names_its_line_and_no_group(live, last, code):
    rows = people(700_000).select("id", "group", "score").write_csv()
    live.configure(batches={"source": "inbox"}).write("inbox/a.csv", f"{rows}{last}\n")
    error = live.refused("apply", "--date", day(0))
    assert (error["code"], "line 700002" in error["message"], "Alder" in error["message"]) == (code, True, False)


@pytest.mark.parametrize("boms", [0, 1, 2])
def test_a_header_repeated_by_joining_files_is_no_row(live, boms):
    first, second = (people(10, first_id=start).select("id", "group", "score").write_csv() for start in (0, 10))
    live.configure(batches={"source": "inbox"}).write("inbox/a.csv", first + "\ufeff" * boms + second)
    assert live.apply(0)["rows"] == 20
