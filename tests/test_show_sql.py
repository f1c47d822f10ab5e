"""--show-sql prints what a command runs, and no secret."""

import re
from concurrent.futures import ThreadPoolExecutor

import duckdb
import typer

import fairops
from fairops.cli.app import app
from fairops.config.load import load
from fairops.sql_log import show_statements
from fairops.store.erasure import derive_erasure_key
from fairops.store.store import Store
from tests.support import SALT, Site, day, people


def test_every_command_takes_it():
    for name, command in typer.main.get_command(app).commands.items():
        assert "show_sql" in {parameter.name for parameter in command.params}, name


def test_the_statements_of_a_fit_run_again_and_count_the_same_people(site):
    frame = people(900)
    site.write("scores/history.parquet", frame)
    statements = []
    fairops.Project(site.config, show_sql=statements.append).fit()
    counting = [statement for statement in statements if "AS propensity_sum" in statement][-1]
    assert counting.startswith("-- DuckDB: count scores, count score cells\n")
    counts = duckdb.connect().sql(counting).pl()
    assert (counts["favorable"].sum(), counts["unfavorable"].sum()) == (
        frame["label"].sum(),
        900 - frame["label"].sum(),
    )


def test_statements_go_to_standard_error_and_only_when_asked_for(live, caplog):
    live.night(0)
    caplog.set_level(1)
    shown, plain = live.run("apply", "--date", day(0), "--json", "--show-sql"), live.run("audit", "--json")
    assert shown.json["batches"][0]["rows"] == 300
    assert shown.err.startswith("-- DuckDB: ") and f"{day(0)}.parquet" in shown.err
    assert plain.err == "" and "SELECT" not in caplog.text


def test_no_secret_is_shown(live):
    live.night(0)
    live.apply(0)
    live.ok("erase", 10_000_007, "--reason", "asked")
    shown = live.run("apply", "--date", day(0), "--show-sql").err
    assert "coin_bits('***:'" in shown
    assert derive_erasure_key(Store.of(load(live.config))) not in shown and SALT not in shown


def test_a_password_in_the_users_own_query_is_masked(site):
    database = site.folder / "scores.duckdb"
    with duckdb.connect(database) as connection:
        connection.register("people", people(900))
        connection.execute("CREATE TABLE scores AS SELECT * FROM people")
    site.configure(scores={"source": database.name, "query": "SELECT *, 'password=hunter2' AS dsn FROM scores"})
    outcome = site.run("fit", "--show-sql")
    assert outcome.status == 0 and "password=***" in outcome.err and "hunter2" not in outcome.err


def test_a_statement_on_text_means_the_same_as_it_is_shown(site):
    site.configure(scores={"source": "people.csv"}).write("people.csv", people(900))
    shown = site.run("fit", "--show-sql").err
    [spaces] = set(re.findall(r"trim\(\S+, (\(' ' \|\| chr\(9\) .*?'\))\)", shown))
    assert duckdb.sql(f"SELECT trim(chr(9) || 'k1? ', {spaces})").fetchall() == [("k1?",)]


def test_another_threads_statements_are_not_shown(tmp_path):
    mine, theirs = (Site(tmp_path / name) for name in ("mine", "theirs"))
    for each in (mine, theirs):
        each.write("scores/history.parquet", people(900))
    statements = []
    with show_statements(statements.append), ThreadPoolExecutor(1) as pool:
        pool.submit(fairops.Project(theirs.config).fit).result()
        fairops.Project(mine.config, show_sql=statements.append).fit()
    assert str(mine.folder) in "".join(statements) and str(theirs.folder) not in "".join(statements)
