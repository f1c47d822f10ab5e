"""Each error of a source or of `init` is provoked, and each way out that it offers leads to the clean result.

Remedies that a test elsewhere follows are not repeated here, and those that need a server are in tests/engines.
"""

import datetime as dt
import gzip
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing

import adbc_driver_sqlite
import duckdb
import polars as pl
import pytest
from deltalake import write_deltalake

from tests.sources.lakehouse import iceberg_table, require_feature
from tests.sources.support import FRAME, NIGHT, result
from tests.sources.test_formats import SHEET, changed, parquet, with_stray_quotes, workbook, zipped
from tests.support import decisions

pytestmark = pytest.mark.integration

A, B, PARQUET, INBOX = "scores/a.csv", "scores/b.csv", "scores/a.parquet", "inbox/a.csv"
CSV, BARE, TONIGHT = FRAME.write_csv(), FRAME.write_csv(include_header=False), FRAME.tail(50)
HEADER = CSV.removesuffix(BARE)
ID, SCORE, DAY, LABEL = pl.col("id"), pl.col("score"), pl.col("day"), pl.col("label")
PERCENT = pl.format("{}%", (SCORE * 100).round(2))
EVENING = "2025-03-05T03:00:00Z"  # of NIGHT, in New York
APART = {"source": "outcomes.csv", "matures_after_days": 0}
SQLITE = {"source": "w.db", "driver": "sqlite", "table": "t"}


def do(files=None, run=None, **settings):
    """A user's step: write files (None removes one), change settings, or give the command other arguments."""

    def step(site):
        for name, content in (files or {}).items():
            if content is None:
                (site.folder / name).unlink()
            else:
                content(site.folder / name) if callable(content) else site.write(name, content)
        if settings:
            site.configure(**settings)
        return run

    return step


def scores(**settings):
    return do(scores=settings)


def where(condition):
    return scores(where=condition)


def one_cell(column, value, frame=FRAME):
    return frame.with_columns(frame[column].cast(pl.String).scatter(0, value))


def sqlite(path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute('CREATE TABLE t (id, "group", score, day, label)')
        database.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?)", FRAME.cast({"day": str}).rows())


def database(path):
    FRAME.write_parquet(rows := path.with_name("rows"))
    with duckdb.connect(path) as connection:
        connection.execute(f"CREATE TABLE t AS FROM read_parquet('{rows}')")


def delta(path):
    write_deltalake(path, FRAME.to_arrow())


def with_unknown_feature(path):
    delta(path)
    require_feature(path, "rowShredding")


def drop_feature(path):
    plain = '{"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}'
    (path / f"_delta_log/{2:020}.json").write_text(plain)


def iceberg(path):
    iceberg_table(path.parent, FRAME).append(FRAME.to_arrow())


def zipped_delta(path):
    delta(made := path.with_name("made"))
    shutil.make_archive(path.with_suffix(""), "zip", made)


def unzip(path):
    zipfile.ZipFile(path.with_suffix(".zip")).extractall(path)


def without_data_files(make):
    def lose(path):
        make(path)
        for file in path.parent.rglob("*.parquet"):
            file.rename(file.with_suffix(".lost"))

    return lose


def restore(path):
    for file in path.parent.rglob("*.lost"):
        file.rename(file.with_suffix(".parquet"))


def with_rival_commit(path):
    iceberg(path)
    current = max(path.parent.rglob("*.metadata.json"))
    shutil.copy(current, current.with_name("00001-rival.metadata.json"))


# The fault, the error's code, words of its remedy, and then each way of following it.
FITS = {
    # Finding the files
    "no file": (do({A: CSV}, scores={"source": "scroes"}), "no_rows", "Check scores.source", scores(source="scores")),
    "only blank lines": (do({A: "\n\n", "b.csv": CSV}), "no_rows", "Check scores.source", scores(source="b.csv")),
    "an unknown URL": (
        do({A: CSV, "w.db": sqlite}, scores={"source": "sqlite:///w.db"}), "bad_config", "set scores.driver",
        scores(source="scores"), scores(driver="sqlite", table="t"),
    ),
    "a table of files": (do({A: CSV}, scores={"table": "t"}), "bad_config", "Remove the setting", scores(table=None)),
    "a table of SQLite": (
        do({"w.sqlite": sqlite}, scores={"source": "w.sqlite", "table": "t"}), "bad_config", "set scores.driver",
        scores(driver="sqlite"),
    ),
    "a copy": (do({A: CSV, f"{A}.bak": CSV}), "mixed_files", "Move the others", do({f"{A}.bak": None})),
    "a copy in a partition": (
        do({"scores/x=1/a.csv": CSV, "scores/x=1/a.old": CSV}), "mixed_files", "such as **/*.csv",
        scores(source="scores/**/*.csv"),
    ),
    "a copy that ends alike": (
        do({"scores/a.gz": gzip.compress(CSV.encode()), "scores/b.gz": gzip.compress(parquet())}), "mixed_files",
        "Move the others away.", do({"scores/b.gz": None}),
    ),
    "a copy in an archive": (
        do({"scores/a.zip": zipped(**{"a.csv": CSV, "a.bak": CSV})}), "mixed_files", "Pack it again",
        do({"scores/a.zip": zipped(**{"a.csv": CSV})}), do({"scores/a": unzip}, scores={"source": "scores/a/a.csv"}),
    ),
    "a table in an archive": (
        do({"lake.zip": zipped_delta}, scores={"source": "lake.zip"}), "inside_a_table", "Unpack it",
        do({"lake": unzip}, scores={"source": "lake"}),
    ),
    "another format": (
        do({"scores/a.json": FRAME.write_ndjson()}), "unsupported_format", "Save it as Parquet or CSV",
        do({"scores/a.json": None, A: CSV}),
    ),
    "another format beside": (
        do({"scores/x=1/a.csv": CSV, "scores/notes.pdf": "%PDF"}), "unsupported_format", "**/*.csv",
        scores(source="scores/**/*.csv"),
    ),
    "Hudi": (
        do({PARQUET: FRAME, "scores/.hoodie/hoodie.properties": "x"}), "unsupported_format", "Export the rows",
        do({"plain.parquet": FRAME}, scores={"source": "plain.parquet"}),
    ),
    # Reading them
    "cut Parquet": (do({PARQUET: parquet()[:-9]}), "bad_source", "delivered again", do({PARQUET: FRAME})),
    "cut zip": (
        do({"scores/a.zip": zipped(a=CSV)[:-9]}), "bad_file", "Deliver it again", do({"scores/a.zip": zipped(a=CSV)})
    ),
    "cut workbook": (
        do({"scores/a.xlsx": workbook(a=SHEET)[:-99]}), "bad_file", "Save it again",
        do({"scores/a.xlsx": workbook(a=SHEET)}), do({"scores/a.xlsx": None, A: CSV}),
    ),
    "no such sheet": (
        do({"scores/a.xlsx": workbook(March=SHEET)}, scores={"sheet": "May"}), "bad_sheet", "one of: March",
        scores(sheet="March"),
    ),
    "the wrong format": (
        do({A: CSV}, scores={"format": "parquet"}), "bad_source", "source's format", scores(format=None)
    ),
    "the wrong suffix": (do({PARQUET: CSV}), "bad_source", "correct its suffix", do({PARQUET: None, A: CSV})),
    "not UTF-8": (do({A: CSV.encode("cp1252")}), "bad_encoding", "Save it as UTF-8", do({A: CSV})),
    "UTF-16 with no BOM": (
        do({A: CSV.encode("utf-16-le")}), "bad_encoding", '"utf-16-le"', scores(encoding="utf-16-le")
    ),
    "no such encoding": (
        do({A: CSV.encode("cp1252")}, scores={"encoding": "western"}), "bad_config", '"cp1252"',
        scores(encoding="cp1252"),
    ),
    "no header": (do({A: BARE}), "no_header", "add a header row", do({A: HEADER + BARE})),
    "no header in a workbook": (
        do({"scores/a.xlsx": workbook(a=FRAME.rows())}), "no_header", "scores.columns", scores(columns=FRAME.columns)
    ),
    "too few names": (
        do({A: BARE}, scores={"columns": ["id", "score"]}), "bad_config", "Name every column",
        scores(columns=FRAME.columns),
    ),
    "too few names of Parquet": (
        do({PARQUET: FRAME}, scores={"columns": ["id"]}), "bad_config", "or remove the setting", scores(columns=None)
    ),
    "a quote in the header": (
        do({A: with_stray_quotes(",").replace(",note", ',"note', 1)}), "bad_file", "Close that quote",
        do({A: changed(note=pl.lit("x")).write_csv().replace(",note", ',"note"', 1)}),
    ),
    "one line": (do({A: CSV, B: "ERROR: denied\n"}), "bad_file", "or remove it", do({B: None})),
    "a row above the header": (
        do({A: BARE.replace("\n", f"\n{HEADER}", 1)}), "bad_file", "Move the header", do({A: CSV})
    ),
    "a title like a row": (do({A: f"Run,7,of,2025,x\n{CSV}"}), "bad_file", "is a title, remove it", do({A: CSV})),
    "a bare separator": (
        do({A: changed(note=pl.lit("a, b")).write_csv(quote_style="never")}), "bad_file", "Quote values",
        do({A: changed(note=pl.lit("a, b"))}),
    ),
    "a total": (do({A: f"{CSV}Total: 200\n"}), "bad_file", "remove notes and totals", do({A: CSV})),
    # Columns
    "no such column": (
        do({A: FRAME.rename({"score": "scores"})}), "missing_column", "Did you mean 'scores'?",
        scores(score="scores"), do({A: CSV}),
    ),
    "a file without a column": (
        do({A: FRAME[:99], B: FRAME[99:].drop("score")}), "missing_column", "Add the column", do({B: FRAME[99:]})
    ),
    "a stray file": (do({A: CSV, B: FRAME.drop("score")}), "missing_column", "move them out", do({B: None})),
    "two columns of a name": (
        do({A: changed(SCORE=1 - SCORE)}, scores={"score": "Score"}), "ambiguous_column", "exactly: 'score', 'SCORE'",
        scores(score="score"), do({A: CSV}),
    ),
    "a type that cannot serve": (
        do({PARQUET: changed(score=pl.concat_list(SCORE), first=SCORE)}), "bad_column_type", "one of: text, whole",
        scores(score="first"), do({PARQUET: FRAME.cast({"score": str})}),
    ),
    "a flag and a number": (
        do({PARQUET: changed(group=True)[:99], "scores/b.parquet": changed(group=1)[99:]}), "bad_column_type",
        "Store it in one way", do({PARQUET: FRAME[:99], "scores/b.parquet": FRAME[99:]}),
    ),
    # Values
    "a negative weight": (
        do({A: changed(w=ID.sign() * 2 - 1)}, scores={"weight": "w"}), "bad_weight", "Correct them",
        do({A: changed(w=1)})
    ),
    "fractions as ids": (
        do({PARQUET: changed(id=ID / 3)}), "bad_id", "as text", do({PARQUET: FRAME.cast({"id": str})})
    ),
    "rounded ids": (do({A: one_cell("id", "4.1034E+15")}), "bad_id", "Export the ids again", do({A: CSV})),
    "a word for a score": (do({A: one_cell("score", "high")}), "bad_value", "Otherwise correct them", do({A: CSV})),
    "percentages and fractions": (
        do({A: one_cell("score", "0.5", changed(score=PERCENT))}), "bad_value", "all of a file's numbers in one way",
        do({A: changed(score=PERCENT)}), do({A: CSV}),
    ),
    "a code among percentages": (
        do({A: changed(score=PERCENT).write_csv() + "999,Alder,-999,2025-02-20,1\n"}),
        "bad_value", "list it in scores.missing_values", scores(missing_values=[-999]),
    ),
    "days first and months first": (
        do({A: one_cell("day", "02/20/2025", changed(day=DAY.dt.strftime("%d/%m/%Y")))}), "bad_value",
        "all of a file's dates in one way", do({A: changed(day=DAY.dt.strftime("%d/%m/%Y"))}),
    ),
    "dates with short years": (
        do({A: changed(day=pl.lit("04.03.25"))}), "ambiguous_value", "own separator, and %y",
        scores(date_format="%d.%m.%y"),
    ),
    "dates of another shape": (
        do({A: changed(day=DAY.dt.strftime("%d%b%Y"))}), "bad_value", "the way they are written",
        scores(date_format="%d%b%Y"),
    ),
    "a date format of another language": (
        do({A: changed(day=DAY.dt.strftime("%d/%m/%Y"))}, scores={"date_format": "dd/MM/yyyy"}), "bad_value",
        'such as "%d/%m/%Y"', scores(date_format="%d/%m/%Y"),
    ),
    "a date format that does not exist": (
        do({A: changed(day=DAY.dt.strftime("%d/%m/%Y"))}, scores={"date_format": "%D/%Q"}), "bad_config",
        'such as "%d/%m/%Y"', scores(date_format="%d/%m/%Y"),
    ),
    "a word for a date": (
        do({A: one_cell("day", "never")}), "bad_value", "list them in scores.missing_values",
        scores(missing_values=["never"]),
    ),
    "a label in two lists": (
        do({A: CSV}, outcomes={"unfavorable": [0, 1]}), "bad_config", "in one list", do(outcomes={"unfavorable": 0})
    ),
    "a misspelt label": (
        do({A: changed(label=LABEL.replace_strict({1: "paid", 0: "late"}))}, outcomes={"favorable": "payd"}),
        "bad_label", "Did you mean 'paid'?", do(outcomes={"favorable": "paid"}),
    ),
    "amounts as labels": (
        do({A: CSV, "outcomes.csv": pl.concat([FRAME] * 5).with_row_index("due")}, outcomes=APART | {"label": "due"}),
        "bad_label", "Name a column of decisions or outcomes", do(outcomes={"label": "label"}),
    ),
    # where
    "no condition": (
        do({A: changed(order=1)}, scores={"where": "WHERE order = 1"}), "bad_config", "in double quotes",
        where('"order" = 1'),
    ),
    "a function that differs": (
        do({A: CSV}, scores={"where": "round(score) >= 0"}), "bad_config", "Keep to comparisons",
        where("floor(score + 0.5) >= 0"), do({A: changed(rounded=SCORE.round())}, scores={"where": "rounded >= 0"}),
    ),
    "empty text": (do({A: CSV}, scores={"where": "day <> ''"}), "bad_config", "IS NOT NULL", where("day IS NOT NULL")),
    "text beside text": (
        do({A: CSV}, scores={"where": "label <= label"}), "ambiguous_value", "CAST(column AS DOUBLE)",
        where("CAST(label AS DOUBLE) <= CAST(label AS DOUBLE)"), where("CAST(label AS TEXT) = CAST(label AS TEXT)"),
        do({A: None, PARQUET: FRAME}),
    ),
    "text beside a time": (
        do({A: CSV}, scores={"where": "day < '2025-03-05 12:00'"}), "ambiguous_value", "Give the column its type",
        do({A: None, PARQUET: FRAME}), where("CAST(day AS DATE) < '2025-03-05 12:00'"),
    ),
    "words as a condition": (
        do({A: changed(product=pl.lit("auto"))}, scores={"where": "product"}), "bad_value", "as in product = 'auto'",
        where("product = 'auto'"),
    ),
    "words beside a number": (
        do({A: changed(grade=pl.lit("B"))}, scores={"where": "grade <> 7"}), "bad_value", "AS TEXT",
        where("CAST(grade AS TEXT) <> '7'"),
    ),
    "a time as text": (
        do({PARQUET: FRAME.cast({"day": pl.Datetime})}, scores={"where": "day LIKE '2025%'"}), "bad_column_type",
        "year(day) = 2025", where("year(day) = 2025"), where("day >= '2025-01-01'"),
    ),
    "a date beside a number": (
        do({PARQUET: FRAME}, scores={"where": "day > 20250101"}), "bad_config", "dates with dates",
        where("day > '2025-01-01'"),
    ),
    "an overflow": (
        do({PARQUET: FRAME}, scores={"where": f"id * {10**17} >= id"}), "bad_config", "CAST(column AS DOUBLE)",
        where(f"CAST(id AS DOUBLE) * {10**17} >= id"),
    ),
    "a condition that the warehouse rejects": (
        do({"w.db": sqlite}, scores=SQLITE | {"where": "year(day) = 2025"}), "bad_config", "the warehouse's own SQL",
        where("strftime('%Y', day) = '2025'"),
    ),
    # Dates and joins
    "dates in the wrong order": (
        do({A: CSV}, run=["fit", "--from", NIGHT, "--to", "2025-01-01"]), "bad_dates", "Swap them",
        do(run=["fit", "--to", NIGHT, "--from", "2025-01-01"]),
    ),
    "a window with no dates": (
        do({A: CSV}, run=["fit", "--to", NIGHT], scores={"date": None}), "bad_config", "Set scores.date",
        scores(date="day")
    ),
    "dated outcomes of undated scores": (
        do({A: CSV, "outcomes.csv": CSV}, scores={"date": None}, outcomes=APART | {"date": "day"}), "bad_config",
        "Set scores.date", scores(date="day"),
    ),
    "a join with no id": (
        do({A: CSV, "outcomes.csv": CSV}, scores={"id": None}, outcomes=APART), "bad_config", "Set scores.id",
        scores(id="id"),
    ),
    "two outcomes": (
        do({A: CSV, "outcomes.csv": pl.concat([FRAME, changed(label=1 - LABEL, day=DAY - dt.timedelta(9))])},
           outcomes=APART),
        "conflicting_rows", "Keep one outcome",
        do({"outcomes.csv": CSV}), do(outcomes={"date": "day"}), do(outcomes={"known_on": "day"}),
    ),
    "two groups": (
        do({A: CSV, "people.csv": pl.concat([FRAME, changed(group=pl.lit("Oak"))])}, groups={"source": "people.csv"}),
        "conflicting_rows", "Keep one row", do({"people.csv": CSV}),
    ),
    "no groups yet": (
        do({A: CSV}, groups={"source": "people.csv"}), "groups_not_ready", "once it has been loaded",
        do({"people.csv": CSV})
    ),
    "no rows of groups yet": (
        do({A: CSV, "people.csv": HEADER}, groups={"source": "people.csv"}), "groups_not_ready", "has been loaded",
        do({"people.csv": CSV}),
    ),
    # Databases and tables
    "a database with no table": (
        do({"w.duckdb": database}, scores={"source": "w.duckdb"}), "bad_config", "scores.table or scores.query",
        scores(table="t"), scores(query="FROM t"),
    ),
    "no such table": (
        do({"w.duckdb": database}, scores={"source": "w.duckdb", "table": "u"}), "bad_source", "and its settings",
        scores(table="t"),
    ),
    "two databases": (
        do({"a.duckdb": database, "b.duckdb": database}, scores={"source": "*.duckdb", "table": "t"}), "bad_config",
        "Name one in scores.source", scores(source="a.duckdb"),
    ),
    "a night's query": (
        do({"w.duckdb": database}, scores={"source": "w.duckdb", "query": "FROM t WHERE day = '{date}'"}), "bad_config",
        "so that it gives all dates",
        do(scores={"query": "FROM t"}, batches={"query": "FROM t WHERE day = '{date}'"}),
    ),
    "SQLite with no driver": (
        do({"w.db": sqlite}, scores={"source": "w.db"}), "unsupported_format", 'scores.driver to "sqlite"',
        scores(**SQLITE)
    ),
    "no SQLite file": (
        do({"w.db": sqlite}, scores=SQLITE | {"source": "x.db"}), "no_rows", "scores.source", scores(**SQLITE)
    ),
    "no such driver": (
        do({"w.db": sqlite}, scores=SQLITE | {"driver": "lite"}), "missing_driver", "the path of the driver's library",
        scores(driver=adbc_driver_sqlite._driver_path()),
    ),
    "no such option": (
        do({"w.db": sqlite}, scores=SQLITE | {"options": {"speed": "high"}}), "bad_source", "scores.options",
        scores(options=None),
    ),
    "no Delta table": (
        do({A: CSV, "lake": delta}, scores={"format": "delta"}), "no_rows", "Check scores.source", scores(source="lake")
    ),
    "a feature of Delta": (
        do({"lake": with_unknown_feature}, scores={"source": "lake"}), "unsupported_feature", "drop the feature",
        do({"lake": drop_feature}),
    ),
    "no Iceberg table": (
        do({A: CSV, "lake": iceberg}, scores={"format": "iceberg"}), "no_rows", "Check scores.source",
        scores(source="warehouse/risk/scores"),
    ),
    "no catalog": (
        do({"lake": iceberg}, scores={"source": "sqlite:///x.db", "table": "risk.scores"}), "no_rows", "scores.source",
        scores(source="sqlite:///catalog.db"),
    ),
    "no namespace": (
        do({"lake": iceberg}, scores={"source": "sqlite:///catalog.db", "table": "scores"}), "bad_source",
        "namespace.name", scores(table="risk.scores"),
    ),
    "another catalog's name": (
        do({"lake": iceberg}, scores={"source": "sqlite:///catalog.db", "table": "risk.scores", "catalog": "x"}),
        "bad_source", "the name it was made with", scores(catalog="default"),
    ),
    "rival commits": (
        do({"lake": with_rival_commit}, scores={"source": "warehouse/risk/scores"}), "ambiguous_table",
        "the current .metadata.json", scores(source="warehouse/risk/scores/metadata/00001-rival.metadata.json"),
    ),
    "a lost file of Delta": (
        do({"lake": without_data_files(delta)}, scores={"source": "lake"}), "source_changed", "restore the table",
        do({"lake": restore}),
    ),
    "a lost file of Iceberg": (
        do({"lake": without_data_files(iceberg)}, scores={"source": "warehouse/risk/scores"}), "source_changed",
        "restore the table", do({"lake": restore}),
    ),
}  # fmt: skip

NIGHTS = {
    "not there yet": (do(), "batch_not_ready", "once the batch is complete", do({INBOX: TONIGHT})),
    "no id": (do({INBOX: TONIGHT}, scores={"id": None}), "bad_config", "Set scores.id", scores(id="id")),
    "an empty id": (
        do({INBOX: one_cell("id", None, TONIGHT)}), "missing_id", "Give every row an id", do({INBOX: TONIGHT})
    ),
    "repeated ids": (
        do({INBOX: TONIGHT.with_columns(id=7, key=ID)}), "duplicate_id", "name a unique column",
        scores(id="key"), do({INBOX: TONIGHT}),
    ),
    "an empty date": (do({INBOX: one_cell("day", None, TONIGHT)}), "stray_rows", "Correct day", do({INBOX: TONIGHT})),
    "another zone's night": (
        do({f"inbox/{NIGHT}.csv": TONIGHT.with_columns(day=pl.lit(EVENING))}, batches={"source": "inbox/{date}.csv"}),
        "batch_not_ready", "check timezone", do(timezone="America/New_York"),
    ),
    "another zone's evening": (
        do({f"inbox/{NIGHT}.csv": one_cell("day", EVENING, TONIGHT)}, batches={"source": "inbox/{date}.csv"}),
        "stray_rows", "check timezone", do(timezone="America/New_York"),
    ),
    "dates that are not the batch's": (
        do({INBOX: TONIGHT.drop("day").with_columns(born_on=dt.date(1990, 1, 1))}), "missing_column",
        "batches.date = false", do(batches={"date": False}),
    ),
    "a status for ready": (
        do({"w.db": sqlite}, batches=SQLITE | {"ready": "SELECT 'done'"}), "bad_config", "Make it a comparison",
        do(batches={"ready": "SELECT 'done' = 'done'"}),
    ),
}  # fmt: skip

INIT = ["init", "a.csv", "--favorable", 1]
STARTS = {
    "no file": (do(run=["init", "b.csv"]), "no_rows", "Check SOURCE", do(run=INIT)),
    "no score": (
        do({"a.csv": FRAME.rename({"score": "x"})}), "missing_column", "with --score", do(run=[*INIT, "--score", "x"])
    ),
    "Parquet with no names": (
        do({"a.parquet": FRAME.rename({"score": "_COL_2", "label": "_COL_4"})}, run=["init", "a.parquet"]),
        "missing_column", "--columns",
        do(run=["init", "a.parquet", "--favorable", 1, "--columns", "id,group,score,day,label"]),
        do(run=["init", "a.parquet", "--favorable", 1, "--score", "_COL_2", "--label", "_COL_4"]),
    ),
    "a misspelt column": (
        do(run=[*INIT, "--score", "scor"]), "missing_column", "Did you mean 'score'?",
        do(run=[*INIT, "--score", "score"])
    ),
    "a misspelt decision": (
        do({"a.csv": changed(status=pl.when(LABEL == 1).then(pl.lit("Hired")))},
           run=[*INIT, "--decision", "status", "--accepted", "Hird"]),
        "bad_label", "Did you mean 'Hired'? Correct --accepted",
        do(run=[*INIT, "--decision", "status", "--accepted", "Hired"]),
    ),
    "a third label": (
        do({"a.csv": changed(label=LABEL + 2 * (1 - LABEL) * (ID % 2))}), "bad_label", "--unfavorable, or --pending",
        do(run=[*INIT, "--unfavorable", 0, "--unfavorable", 2]),
    ),
    "decisions with no column": (
        do({"a.csv": changed(x=LABEL)}, run=[*INIT, "--accepted", 1]), "bad_arguments", "with --decision",
        do(run=[*INIT, "--accepted", 1, "--decision", "x"]),
    ),
    "outcomes with no column": (
        do({"a.csv": FRAME.rename({"label": "x"})}), "bad_arguments", "Pass --label", do(run=[*INIT, "--label", "x"])
    ),
    "a direction with no score": (
        do({"a.csv": changed(approved=LABEL).rename({"score": "x"})}, run=[*INIT, "--higher-is-better"]),
        "bad_arguments", "Pass --score", do(run=[*INIT, "--higher-is-better", "--score", "x"]),
    ),
    "both directions": (
        do(run=[*INIT, "--higher-is-better", "--lower-is-better"]), "bad_arguments", "Give one",
        do(run=[*INIT, "--higher-is-better"]),
    ),
    "a misjudged outcome": (
        do(run=["init", "a.csv", "--favorable", 0]), "direction_unclear", "say so with --favorable", do(run=INIT)
    ),
    "several sheets": (
        do({"a.xlsx": workbook(notes=[["x"]], March=SHEET)}, run=["init", "a.xlsx"]), "bad_sheet", "Set --sheet",
        do(run=["init", "a.xlsx", "--favorable", 1, "--sheet", "March"]),
    ),
    "SQLite": (
        do({"w.db": sqlite}, run=["init", "w.db"]), "unsupported_format", "its table with --table",
        do(run=["init", "w.db", "--favorable", 1, "--driver", "sqlite", "--table", "t"]),
    ),
    "a password": (
        do({"lake": delta}, run=["init", "lake", "--option", "token=hush"]), "bad_config", "Write it as ${NAME}",
        do(run=["init", "lake", "--favorable", 1, "--option", "token=${FAIROPS_SALT}"]),
    ),
    "a configuration": (
        do({"fairops.toml": ""}), "config_exists", "another file with --config",
        lambda site: setattr(site, "config", site.folder / "other.toml"),
    ),
}  # fmt: skip


def each_way(cases):
    ways = [
        pytest.param(fault, code, words, follow, id=f"{name}, {number}")
        for name, (fault, code, words, *follows) in cases.items()
        for number, follow in enumerate(follows, 1)
    ]
    return pytest.mark.parametrize(("fault", "code", "words", "follow"), ways)


def followed(site, command, fault, code, words, follow):
    """Return what the command gives once its remedy has been followed."""
    command = fault(site) or command
    error = site.refused(*command, status=75 if code.endswith(("_not_ready", "_changed")) else 2)
    assert error["code"] == code and words in error["remedy"], error
    return site.ok(*(follow(site) or command))


@each_way(FITS)
def test_a_fit(site, clean, fault, code, words, follow):
    assert followed(site, ["fit"], fault, code, words, follow)["counts_digest"] == clean[0]


@each_way(NIGHTS)
def test_a_night(site, clean, fault, code, words, follow):
    site.configure(batches={"source": "inbox"}).write(PARQUET, FRAME)
    site.ok("promote", site.ok("fit")["version"])
    assert decisions(followed(site, ["apply", "--date", NIGHT], fault, code, words, follow)["batches"][0]) == clean[1]


@each_way(STARTS)
def test_init(site, clean, monkeypatch, fault, code, words, follow):
    monkeypatch.chdir(site.write("a.csv", CSV).parent)
    site.config.unlink()
    assert followed(site, INIT, fault, code, words, follow)["problems"] == []
    assert site.ok("fit")["counts_digest"] == clean[0]


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [(None, "no_config", "`fairops init SOURCE`"), ("name = ", "bad_config", "Correct the file")],
)
def test_a_missing_or_broken_configuration(site, clean, content, code, words):
    path, good = site.write(A, CSV), site.config.read_text()
    site.config.write_text(content) if content else site.config.unlink()
    assert words in site.refused("fit", code=code)["remedy"]
    site.config.write_text(good) if content else site.ok("init", path, "--favorable", 1)
    assert site.ok("fit")["counts_digest"] == clean[0]


def test_a_variable_that_is_not_set(site, clean, monkeypatch):
    site.configure(scores={"source": "${SCORES_FOLDER}"}).write(A, CSV)
    assert site.refused("fit", code="missing_variable")["remedy"] == "Set SCORES_FOLDER where fairops runs."
    monkeypatch.setenv("SCORES_FOLDER", "scores")
    assert result(site) == clean


def test_a_database_that_another_process_writes(site, clean):
    database(path := site.configure(scores={"source": "w.duckdb", "table": "t"}).folder / "w.duckdb")
    holding = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [sys.executable, "-c", holding, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as writer:
        writer.stdout.readline()
        assert site.refused("fit", status=75)["code"] == "source_locked"
    assert result(site) == clean
