"""Files as warehouses, spreadsheets and pandas write them."""

import bz2
import datetime as dt
import gzip
import io
import lzma
import sqlite3
import uuid
import zipfile
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from xopen import xopen

import fairops
from tests.sources.support import FRAME, NIGHT, copy_of_input, result
from tests.support import SALT, Site

CSV = FRAME.write_csv().encode()
NOTE = 'He said "no", \\ then\tleft|'


def export(separator, note, null, time, truth=("true", "false"), quote=""):
    """No header, and two more columns: one of awkward text, and one of NULLs."""
    lines = []
    for key, group, score, on, label in FRAME.rows():
        # The evening of that date in New York is the next date in UTC.
        evening = dt.datetime.combine(on, dt.time(22))
        written = time.format(local=evening, utc=evening + dt.timedelta(hours=5))
        cells = [f"{quote}{cell}{quote}" for cell in (key, group, score, written, truth[1 - label])]
        lines.append(separator.join([*cells, note, null]) + "\n")
    return "".join(lines).encode()


NAMES = [*FRAME.columns, "note", "nothing"]
STANDARD = '"' + NOTE.replace('"', '""') + '"'
HEADER = (",".join(NAMES) + "\n").encode()
EXPORTS = {
    "Snowflake": {
        "data_0_0_0.csv.gz": gzip.compress(
            export(",", 'He said "no"\\, \\\\ then\\\nleft', r"\\N", "{local:%F %T}.000 -0500")
        )
    },
    "Snowflake in UTC": {"data_0_0_0.csv.gz": gzip.compress(export(",", "x", r"\N", "{utc:%F %T}.000 Z"))},
    "BigQuery extract": {
        "scores000000000000": HEADER + export(",", STANDARD, "", "{utc:%F %T}.123456 UTC"),
        "scores000000000001": HEADER,
    },
    "BigQuery EXPORT DATA": {"000000000000.csv": export(",", STANDARD, "", "{utc:%F %T} UTC")},
    "Redshift": {
        "0000_part_00": export("|", '"Big" Tom, Jr.', "", "{utc:%F %T}+00", ("t", "f")),
        "0001_part_00": b"",
        "manifest": b'{"entries": []}',
    },
    "Athena's results": {
        "7e9c.csv": HEADER + export(",", STANDARD, "", "{utc:%F %T}.000 UTC", quote='"'),
        "7e9c.csv.metadata": b"\n\x1b\0binary",
    },
    "Athena's text": {"20250316_0101_00037_ab.gz": gzip.compress(export("\x01", NOTE, r"\N", "{local:%F %T}.000"))},
    "Spark": {
        "part-00000-5c1e-c000.csv": b"",
        "part-00001-5c1e-c000.csv": export(",", '"He said \\"no\\", then left"', "", "{utc:%FT%T}.000Z"),
        ".part-00001-5c1e-c000.csv.crc": b"crc\0",
        "_SUCCESS": b"",
    },
    "MySQL INTO OUTFILE": {"t.txt": export("\t", '"no" \\\\ then\\\tleft\\\n', r"\N", "{local:%F %T}", ("1", "0"))},
    "mysqldump --tab": {
        "t.sql": b"CREATE TABLE `t` (`id` int);\n",
        "t.txt": export("\t", "typed into\r\\\na form", r"\N", "{local:%F %T}", ("1", "0")),
    },
    "mysql --batch": {
        "t.tsv": HEADER.replace(b",", b"\t") + export("\t", r'"no" then\tleft', "NULL", "{local:%F %T}", ("1", "0"))
    },
}


@pytest.mark.parametrize("warehouse", EXPORTS)
def test_a_default_export(site, clean, warehouse):
    site.configure(timezone="America/New_York")
    for name, content in EXPORTS[warehouse].items():
        site.write(f"scores/{name}", content)
    if warehouse not in ("BigQuery extract", "Athena's results", "mysql --batch"):
        error = site.refused("fit")
        assert (error["code"], "scores.columns" in error["remedy"]) == ("no_header", True)
        assert "Alder" not in str(error) and "Birch" not in str(error)
        site.configure(scores={"columns": NAMES})
    assert result(site) == clean


@pytest.mark.parametrize("warehouse", ["Snowflake", "Redshift", "Athena's text", "Spark", "MySQL INTO OUTFILE"])
def test_init_leads_through_an_export_with_no_header(site, clean, warehouse, monkeypatch):
    site.config.unlink()
    monkeypatch.chdir(site.folder)
    for name, content in EXPORTS[warehouse].items():
        site.write(f"scores/{name}", content)
    error = site.refused("init", "scores")
    assert (error["code"], "--columns and commas" in error["remedy"]) == ("no_header", True)
    assert (
        "have 7 cells"
        in site.refused("init", "scores", "--columns", ",".join(FRAME.columns), code="bad_config")["message"]
    )
    assert site.ok("init", "scores", "--columns", ",".join(NAMES), "--favorable", 1)["problems"] == []
    assert site.ok("fit")["counts_digest"] == clean[0]


def escaped(separator, line_feed, tab):
    return str.maketrans({"\\": "\\\\", "\n": line_feed, "\t": tab} | ({",": "\\,"} if separator == "," else {}))


# The separator, what stands for awkward characters, NULL, and whether there is a header.
ESCAPING = {
    "MySQL INTO OUTFILE": ("\t", escaped("\t", "\\\n", "\\\t"), r"\N", False),
    "mysql --batch": ("\t", escaped("\t", r"\n", r"\t"), "NULL", True),
    "Snowflake with a header": (",", escaped(",", "\\\n", "\t"), r"\\N", True),
    "Redshift": ("|", {10: " ", 13: " "}, "", False),
}


@pytest.mark.parametrize("note", ["plain", '"Big" Tom,\tC:\\ typed\r\ninto a form'])
@pytest.mark.parametrize("warehouse", ESCAPING)
def test_ids_and_groups_keep_their_text_whatever_other_cells_hold(site, clean, warehouse, note):
    separator, escapes, null, has_header = ESCAPING[warehouse]
    frame = changed(id=pl.format("CORP\\n{}", "id"), group=pl.col("group") + "\t", note=pl.lit(note))

    def write(frame):
        rows = [frame.columns, *frame.rows()] if has_header else frame.rows()
        cells = ([null if cell is None else str(cell).translate(escapes) for cell in row] for row in rows)
        site.write("scores/a.txt", "".join(separator.join(row) + "\n" for row in cells))

    write(frame)
    site.configure(scores={"columns": None if has_header else frame.columns})
    if warehouse == "MySQL INTO OUTFILE":
        assert 'scores.backslashes to "escapes"' in site.refused("fit", code="ambiguous_value")["remedy"]
    digest, decided = result(site.configure(scores={"backslashes": None if warehouse == "Redshift" else "escapes"}))
    assert (digest, set(decided)) == (clean[0], set(frame["id"][150:]))
    write(frame.with_columns(frame["id"].scatter(199, None)))
    assert site.refused("apply", "--date", NIGHT)["code"] == "missing_id"


@pytest.mark.parametrize("letter", ["b", "t", "\\"])
def test_backslashes_under_a_header_are_text_whatever_other_rows_hold(site, letter):
    frame = changed(
        id=pl.format("CORP\\{}{}", pl.when(pl.col("id") > 0).then(pl.lit("t")).otherwise(pl.lit(letter)), "id")
    )
    site.write("scores/a.tsv", frame.write_csv(separator="\t"))
    assert set(result(site)[1]) == set(frame["id"][150:])


def test_snowflakes_parquet_has_no_names_either(site, clean):
    site.write("scores/data_0_0_0.snappy.parquet", FRAME.rename(lambda name: f"_COL_{FRAME.columns.index(name)}"))
    assert (
        "scores.columns has 2 names"
        in site.configure(scores={"columns": ["id", "score"]}).refused("fit", code="bad_config")["message"]
    )
    assert result(site.configure(scores={"columns": FRAME.columns})) == clean


def zipped(**members):
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return archive.getvalue()


def parquet():
    FRAME.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(**sheets):
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"default_date_format": "d/m/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return buffer.getvalue()


SHEET = [["Scores, March"], [], FRAME.columns, *FRAME.rows()]
PACKED = {
    "a.csv.bz2": bz2.compress(CSV),
    "a.csv.xz": lzma.compress(CSV),
    "gzipped.csv": gzip.compress(CSV),
    "plain.csv.gz": CSV,
    "a.zip": zipped(**{"a.csv": FRAME[:99].write_csv(), "b/b.csv": FRAME[99:].write_csv(), "__MACOSX/._a.csv": "\0"}),
    "no_suffix": parquet(),
    "a.parquet.gz": gzip.compress(parquet()),
    "a.xlsx": workbook(scores=SHEET, empty=[]),
    "a.xlsx.zip": zipped(**{"a.xlsx": workbook(scores=SHEET)}),
    "really_text.xls": FRAME.write_csv(separator="\t").encode(),
}


@pytest.mark.parametrize("name", PACKED)
def test_contents_say_what_a_file_is(site, clean, name):
    site.write(f"scores/{name}", PACKED[name])
    assert result(site) == clean


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_folders_in_an_archive_give_columns(site, clean, kind):
    for (label,), outer in FRAME.partition_by("label", as_dict=True, include_key=False).items():
        parts = outer.partition_by("day", as_dict=True, include_key=False)
        members = {
            f"out/day={on}/a.{kind}": site.write(f"a.{kind}", part).read_bytes() for (on,), part in parts.items()
        }
        site.write(f"scores/label={label}/a.zip", zipped(**members))
    assert result(site) == clean


def test_zstandard(site, clean):
    with xopen(path := site.write("scores/a.csv.zst", b""), "wb", threads=0) as file:
        file.write(CSV)
    assert result(site) == clean
    path.write_bytes(path.read_bytes()[:-20])
    assert "not a whole zst file" in site.refused("fit", code="bad_file")["message"]


def test_a_header_that_starts_like_a_picture(site, clean):
    site.write("scores/a", FRAME.select(pl.lit(1).alias("BMI"), pl.all()).write_csv())
    assert result(site) == clean


def test_a_workbook_keeps_every_digit_and_every_zero(site):
    rows = [(f"{key:05}", group, score / 3, on, label) for key, group, score, on, label in FRAME.rows()]
    site.write("scores/a.xlsx", workbook(scores=[FRAME.columns, *rows]))
    site.ok("promote", site.ok("fit")["version"])
    record = pl.read_parquet(site.apply(1)["record"]).sort("id")
    assert record.select("id", "score").rows() == [(row[0], float(f"{row[2]:.16g}")) for row in rows[150:]]


def test_a_workbook_of_several_sheets_asks_which(site, clean):
    site.write("scores/a.xlsx", workbook(notes=[["Read me"]], March=SHEET))
    assert site.refused("fit", code="bad_sheet")["remedy"] == "Set scores.sheet to one of: notes, March."
    assert result(site.configure(scores={"sheet": "March"})) == clean


@pytest.mark.parametrize("kind", ["csv", "parquet", "xlsx"])
def test_ids_that_a_spreadsheet_rounded_are_refused(live, kind):
    frame = FRAME.with_columns(id=pl.format("4.1{}E+15", "id"))
    numbers = [FRAME.columns, *((4103400000000000 + 10 * key, *rest) for key, *rest in FRAME.rows())]
    live.write(f"inbox/a.{kind}", workbook(scores=numbers) if kind == "xlsx" else frame)
    assert live.configure(batches={"source": "inbox"}).refused("apply", "--date", NIGHT)["code"] == "bad_id"
    assert live.configure(outcomes={"source": "inbox", "matures_after_days": 0}).refused("fit")["code"] == "bad_id"


@pytest.mark.parametrize(
    ("name", "write", "named"),
    [
        ("a.dta", lambda path: FRAME.select("id").to_pandas().to_stata(path), "a Stata file"),
        ("a.sas7bdat", lambda path: path.write_bytes(bytes(12) + b"\xc2\xea\x81\x60"), "a SAS file"),
        ("a", FRAME.select("id").write_avro, "an Avro file"),
        ("a", lambda path: FRAME.select("id").to_pandas().to_orc(path), "an ORC file"),
        ("a", FRAME.write_ipc, "an Arrow file"),
        ("a.gz", lambda path: path.write_bytes(gzip.compress(FRAME.write_ndjson().encode())), "a JSON file"),
        ("a.db", lambda path: sqlite3.connect(path).execute("CREATE TABLE t (a)"), "an SQLite database"),
    ],
)
def test_other_formats_are_named(site, name, write, named):
    write(site.folder / name)
    assert (
        site.configure(scores={"source": name})
        .refused("fit", code="unsupported_format")["message"]
        .startswith(f"{name} is {named}")
    )


def changed(**columns):
    return FRAME.with_columns(**columns)


def test_percentages(site, clean):
    site.write("scores/a.csv", changed(score=pl.format("{}%", (pl.col("score") * 100).round(2))))
    assert result(site) == clean


def test_percentages_beside_fractions_are_named_as_such(site):
    site.write("scores/a.csv", changed(score=pl.when(pl.col("id") > 0).then(pl.lit("0.5%")).otherwise(pl.lit("0.5"))))
    assert (
        site.refused("fit", code="bad_value")["message"]
        == "scores/a.csv: score is written in two ways, as in '0.5%' and '0.5'."
    )


def test_a_word_for_no_score_and_its_remedy(site):
    scores = FRAME["score"].cast(pl.String).scatter([0, 1, 2], ["Exempt", "Exempt", "1111.0"])
    site.write("scores/a.csv", changed(score=scores))
    error = site.refused("fit", code="bad_value")
    assert "'Exempt'" in error["message"] and "scores.missing_values" in error["remedy"]
    version = site.configure(scores={"missing_values": ["exempt", 1111]}).ok("fit")
    assert version["data"]["left_out"] == {"unusable_score": 3}


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_serial_dates_and_their_remedy(site, clean, kind):
    site.write(f"scores/a.{kind}", changed(day=(pl.col("day") - dt.date(1899, 12, 30)).dt.total_days() + 0.75))
    assert '"spreadsheet"' in site.refused("fit", code="bad_value")["remedy"]
    assert result(site.configure(scores={"date_format": "spreadsheet"})) == clean


@pytest.mark.parametrize("pattern", ["%d/%m/%Y %H:%MZ", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M%z"])
def test_a_date_format_keeps_its_zone(site, clean, pattern):
    next_morning = (pl.col("day").cast(pl.Datetime) + dt.timedelta(hours=27)).dt.replace_time_zone("UTC")
    site.write("scores/a.csv", changed(day=next_morning.dt.strftime(pattern)))
    assert result(site.configure(timezone="America/New_York", scores={"date_format": pattern})) == clean


def test_a_column_written_twice_is_one_column(site, clean):
    site.write("scores/a.csv", changed(again=pl.col("score")).write_csv().replace("again", "score"))
    assert result(site) == clean


PANDAS_TYPES = {
    "intervals": lambda frame: frame.assign(group=pd.cut(frame["group"].factorize()[0], 3)),
    "periods": lambda frame: frame.assign(group=pd.PeriodIndex.from_ordinals(frame["group"].factorize()[0], freq="M")),
    "categories of numbers": lambda frame: frame.assign(group=pd.Categorical(frame["group"].factorize()[0])),
    "mixed objects": lambda frame: frame.assign(group=frame["group"].astype(object).replace({"Alder": 1})),
    "sparse": lambda frame: frame.astype({"label": pd.SparseDtype(int), "score": pd.SparseDtype(float)}),
    "nullable": lambda frame: frame.convert_dtypes().astype({"label": "boolean"}),
    "arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "decimals": lambda frame: frame.assign(score=frame["score"].map(lambda score: Decimal(str(score)))),
    "an index": lambda frame: frame.set_index(["id", "group"]),
    "an unused column of anything": lambda frame: frame.assign(other=[{1}, *range(199)]).rename(columns={"day": 0}),
}


@pytest.mark.parametrize("types", PANDAS_TYPES)
def test_pandas_own_types(clean, types):
    frame = PANDAS_TYPES[types](FRAME.to_pandas())
    predictor = fairops.fit(frame, score="score", label="label", groups="group")
    decided = predictor.decide(frame, id="id", salt=SALT)[150:]
    assert dict(zip(decided["id"].astype(str), decided["decision"], strict=True)) == clean[1]


def test_uuid_objects_are_ids():
    frame = FRAME.to_pandas().assign(id=[uuid.UUID(int=number) for number in range(200)])
    predictor = fairops.fit(frame, score="score", label="label", groups="group")
    coins = [predictor.decide(each, id="id", salt=SALT)["coin"] for each in (frame, frame.astype({"id": str}))]
    assert coins[0].count() and coins[0].equals(coins[1])


@pytest.fixture
def plain_loans(tmp_path):
    """The rows that most of the shared inputs hold, by an independent reader."""
    site = copy_of_input(Site(tmp_path / "plain"), "other-formats")
    site.write("plain.parquet", pl.read_csv(site.folder / "gzipped.csv"))
    return site.configure(scores={"source": "plain.parquet"}).ok("fit")["counts_digest"]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *(("other-formats", {"source": f"loans.{suffix}"}) for suffix in ("xlsx", "csv.bz2", "csv.zip", "csv.zst")),
        ("other-formats", {"source": "gzipped.csv"}),
        ("no-extension", {}),
        ("percent-scores", {}),
        ("repeated-header", {}),
        ("no-header", {"columns": ["application_id", "scored_on", "score", "race", "repaid"]}),
    ],
)
def test_the_shared_inputs_that_read(site, plain_loans, name, settings):
    assert copy_of_input(site, name).configure(scores=settings).ok("fit")["counts_digest"] == plain_loans


@pytest.mark.parametrize(
    ("name", "settings", "code", "named"),
    [
        ("other-formats", {"source": "loans.dta"}, "unsupported_format", "Stata"),
        ("no-header", {}, "no_header", "no header"),
        ("mangled-ids", {}, "bad_id", "E+15"),
    ],
)
def test_the_shared_inputs_that_are_refused(site, name, settings, code, named):
    assert named in copy_of_input(site, name).configure(scores=settings).refused("fit", code=code)["message"]


def test_the_shared_null_marker(site):
    version = copy_of_input(site, "null-marker").ok("fit")
    marked = (site.folder / "loans.csv").read_text().count(r"\N")
    assert version["data"]["left_out"] == {"missing_group": marked}
    named = set(pl.read_csv(site.folder / "loans.csv")["race"]) - {r"\N"}
    assert {group["group"]["race"] for group in version["groups"]} == named


def with_stray_quotes(separator):
    notes = pl.col("id").replace_strict({20: '"Big Tom', 40: 'a screen of 15"'}, default="none")
    return FRAME.with_columns(note=notes).write_csv(separator=separator, quote_style="never")


def test_stray_quotes_swallow_no_rows(site, clean):
    site.write("scores/a.csv", with_stray_quotes(","))
    assert "a quote opens in one row" in site.refused("fit", code="bad_file")["message"]
    site.write("scores/a.csv", with_stray_quotes("\t"))
    assert result(site) == clean


def test_a_part_that_is_one_line_of_something_else(site):
    site.write("scores/a.csv", CSV)
    site.write("scores/b.csv", "ERROR: permission denied\n")
    assert "b.csv holds one line" in site.refused("fit", code="bad_file")["message"]


def test_rows_above_the_header_are_no_titles(site):
    header, *rows = CSV.splitlines(keepends=True)
    site.write("scores/a.csv", b"".join([*rows[:5], header, *rows[5:]]))
    assert "line 1 looks like a row of data" in site.refused("fit", code="bad_file")["message"]


@pytest.mark.parametrize(
    ("other", "code"), [("./a.csv.bak", "mixed_files"), ("_delta_log/0.json", "inside_a_table"), ("._a.csv", None)]
)
def test_an_archive_is_held_to_the_rules_of_a_folder(site, clean, other, code):
    with zipfile.ZipFile(site.write("scores/a.zip", b""), "w") as archive:
        archive.writestr("./a.csv", CSV)
        archive.writestr(other, CSV)
    if code:
        site.refused("fit", code=code)
    else:
        assert result(site) == clean


@pytest.mark.parametrize(("title", "heading"), [('"Report\nQ1"\n', "note"), ("", "Notes\n(may be\nempty)")])
def test_a_line_break_in_a_title_or_a_heading_costs_no_row(site, clean, title, heading):
    site.write("scores/a.csv", title + FRAME.with_columns(pl.lit("x").alias(heading)).write_csv())
    assert result(site) == clean


def test_a_quote_that_the_header_leaves_open(site):
    site.write("scores/a.csv", with_stray_quotes(",").replace(",note", ',"note', 1))
    assert "opens in its header" in site.refused("fit", code="bad_file")["message"]


def test_a_short_row_after_a_path_is_not_joined_to_it(site):
    rows = changed(note=pl.lit("C:\\data\\")).write_csv(separator="\t").splitlines(keepends=True)
    site.write("scores/a.tsv", "".join([*rows[:9], "short\n", *rows[9:]]).replace("data\\\n", "x\n", 7))
    assert "line 10" in site.refused("fit", code="bad_file")["message"]


def test_a_header_in_another_case_is_no_person(site, clean):
    site.write("scores/a.csv", FRAME.rename(str.upper))
    assert result(site.configure(scores={"columns": FRAME.columns})) == clean


@pytest.mark.parametrize(
    ("other", "content", "status"),
    [("out/_temporary/0/b.csv", CSV, 75), ("out/b.csv", b"", 75), ("out\\_delta_log\\0.json", b"{}", 2)],
)
def test_an_archive_of_an_unfinished_folder_or_of_a_table(site, other, content, status):
    site.write("scores/a.zip", zipped(**{"out/a.csv": CSV, other: content}))
    assert site.refused("fit", status=status)["code"] == ("source_incomplete" if status == 75 else "inside_a_table")
