import re
import stat
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest

from tests import oracle
from tests.support import SALT, day, decisions, people

TONIGHT = f"scores/{day(0)}.parquet"


def test_each_decision_follows_the_steps_and_the_coin(live):
    frame = live.night(0, 2000)
    batch = live.apply(0)
    rules = {group["group"]["group"]: group for group in live.version["groups"]}
    expected = {
        str(key): oracle.coin(SALT, key) < oracle.probability(rules[group], score)
        for key, group, score in frame.select("id", "group", "score").rows()
    }
    assert decisions(batch) == expected
    assert (batch["rows"], batch["accepted"], batch["held"]) == (2000, sum(expected.values()), 0)
    assert pl.read_parquet(batch["decisions"]).columns == ["id", "decision", "version", "revision"]
    record = pl.read_parquet(batch["record"])
    assert 0 < batch["randomized"] == record["coin"].count()
    assert record["coin"].is_not_null().equals(record["probability"].is_between(0, 1, closed="none"))


@pytest.mark.parametrize(
    ("ids", "name", "text", "digits"),
    [
        (pl.Series([1001]), "a.parquet", "1001", "f8652b86adaa4"),
        (pl.Series([1001.0]), "a.parquet", "1001", "f8652b86adaa4"),
        (pl.Series([1001]).cast(pl.Decimal(10, 2)), "a.parquet", "1001", "f8652b86adaa4"),
        (pl.Series([1001.0]), "a.csv", "1001", "f8652b86adaa4"),
        (pl.Series(["007"]), "a.csv", "007", "22253c35387c4"),
        (pl.Series(["Zoë-42"]), "a.parquet", "Zoë-42", "1c5be2a283027"),
    ],
)
def test_known_coins(site, ids, name, text, digits):
    site.configure(fit={"explore_share": 0.3}, batches={"source": "inbox"}).go_live()
    site.write(f"inbox/{name}", pl.DataFrame({"id": ids, "group": "Alder", "score": 0.0}))
    record = pl.read_parquet(site.apply(0)["record"])
    assert record.select("id", "coin").row(0) == (text, int(digits, 16) / 2**52)


def test_the_coin_is_the_persons_whatever_the_id_or_date(site):
    site.write("scores/history.parquet", people(900).with_columns(who="id"))
    site.configure(scores={"person": "who"}).ok("promote", site.ok("fit", "--explore-share", 0.3)["version"])
    for offset in (0, 1):
        rows = {"id": [offset, offset + 5], "who": [1001, None], "group": "Alder", "score": 0.0, "day": day(offset)}
        site.write(f"scores/{offset}.parquet", pl.DataFrame(rows))
        record = pl.read_parquet(site.apply(offset)["record"]).sort("id")
        assert record.select("coin", "held").rows() == [(oracle.coin(SALT, 1001), None), (None, "missing_person")]


def test_shuffled_split_or_cut_to_one_row_the_decisions_are_the_same(live):
    frame = live.night(0).drop("day")
    expected = decisions(live.apply(0))
    live.configure(batches={"source": "inbox/{date}"})
    shuffled = frame.sample(fraction=1, shuffle=True, seed=0)
    live.write(f"inbox/{day(1)}/a.csv", shuffled.head(100))
    live.write(f"inbox/{day(1)}/b.csv", shuffled.tail(200))
    live.write(f"inbox/{day(1)}/_SUCCESS", "done")
    live.write(f"inbox/{day(2)}/a.parquet", frame.head(1))
    assert decisions(live.apply(1)) == expected
    first = str(frame["id"][0])
    assert decisions(live.apply(2)) == {first: expected[first]}


@pytest.mark.parametrize("score", [None, float("nan"), float("inf"), -float("inf")])
def test_an_unusable_score_is_held(live, score):
    frame = live.night(0)
    live.write(TONIGHT, frame.with_columns(frame["score"].scatter(0, score)))
    batch = live.apply(0)
    assert batch["held_by_reason"] == {"unusable_score": 1}
    assert decisions(batch)[str(frame["id"][0])] is None


def test_unknown_groups_by_policy(live):
    frame = live.night(0)
    live.write(TONIGHT, frame.with_columns(frame["group"].scatter([0, 1, 2], ["Secret", "Secret", None])))
    error = live.configure(apply={"unknown_group": "fail"}).refused("apply", "--date", day(0), code="unknown_group")
    assert "3 rows have no group, or one that version 1 never saw" in error["message"]
    assert "Secret" not in str(error)
    held = live.configure(apply=None).apply(0)
    assert held["held_by_reason"] == {"missing_group": 1, "unknown_group": 2}
    decided = live.configure(apply={"unknown_group": "group_blind"}).apply(0)
    assert (decided["status"], decided["held"]) == ("extended", 0)
    for key, score in frame.head(3).select("id", "score").rows():
        assert decisions(decided)[str(key)] == oracle.probability(live.version["single_threshold"], score)
    assert live.ok("verify")["ok"]


def test_too_many_held_rows_are_refused_but_twenty_never_are(live):
    frame = live.night(0, 100)
    live.write(TONIGHT, frame.with_columns(frame["score"].clone().scatter(list(range(21)), None)))
    assert live.refused("apply", "--date", day(0))["code"] == "too_many_held"
    live.write(TONIGHT, frame.with_columns(frame["score"].clone().scatter(list(range(20)), None)))
    assert live.apply(0)["held"] == 20


def test_a_group_blind_version_needs_no_group_column(site):
    site.configure(fit={"group_blind": True, "criterion": "max_profit"}, batches={"source": "inbox.csv"}).go_live()
    site.write("inbox.csv", "id,score\n1,0.99\n2,0.01\n")
    assert decisions(site.apply(0)) == {"1": True, "2": False}
    assert site.ok("explain", 1)["rule"] == "group_blind"
    assert site.ok("monitor", "--date", day(0))["alert"] is False


@pytest.mark.parametrize("threshold", [0.3, 0.7])
def test_a_32_bit_score_at_the_threshold_has_one_answer_also_as_csv(site, threshold):
    frame = pl.DataFrame({"id": range(40), "group": "A", "score": [threshold, 0.1] * 20, "label": [1, 0] * 20})
    frame = frame.with_columns(pl.col("score").cast(pl.Float32))
    site.configure(scores={"date": None}, batches={"source": "inbox/{date}.*"}).write("scores/a.parquet", frame)
    site.ok("promote", site.ok("fit")["version"])
    for offset, kind in enumerate(("parquet", "csv")):
        site.write(f"inbox/{day(offset)}.{kind}", frame)
        assert site.apply(offset)["accepted"] == 20


def test_duplicate_and_missing_ids_are_refused_with_their_line(live):
    live.configure(batches={"source": "inbox.csv"})
    live.write("inbox.csv", "id,group,score\n1,Alder,0.5\n2,Alder,0.5\n3,Birch,0.1\n2,Cedar,0.2\n")
    assert (
        "2 rows share their id with another row (first: inbox.csv, line 3)"
        in live.refused("apply", "--date", day(0), code="duplicate_id")["message"]
    )
    live.write("inbox.csv", "id,group,score\n1,Alder,0.5\n,Alder,0.5\n")
    assert "no id (first: inbox.csv, line 3)" in live.refused("apply", "--date", day(0), code="missing_id")["message"]


@pytest.mark.parametrize("content", [None, "", "id,group,score\n", "id,group,score\n,,\n"])
def test_a_missing_or_empty_batch_waits(live, content):
    live.refused("apply", "--date", day(0), status=75, code="batch_not_ready")
    live.configure(batches={"source": "inbox/{date}.csv"})
    if content is not None:
        live.write(f"inbox/{day(0)}.csv", content)
    live.refused("apply", "--date", day(0), status=75, code="batch_not_ready")


def test_an_undated_source_that_still_holds_last_night_waits(live):
    live.configure(batches={"source": "inbox.csv"}).write("inbox.csv", people(50).drop("day"))
    live.apply(0)
    assert live.refused("apply", "--date", day(1), status=75)["code"] == "stale_batch"
    live.write("inbox.csv", people(50).drop("day").with_columns(pl.col("score") + 1e-9))
    assert live.apply(0)["changes"] == {"restated": 50}
    assert live.refused("apply", "--date", day(1), status=75)["code"] == "stale_batch"
    live.write("inbox.csv", people(50, seed=9).drop("day"))
    assert live.apply(1)["status"] == "published"
    live.refused(
        "apply", "--date", day(0), "--revise", "--reason", "wrong night in the source", status=75, code="stale_batch"
    )


def test_a_mistyped_year_is_refused(live):
    live.configure(batches={"source": "inbox.csv"}).write("inbox.csv", people(50).drop("day"))
    assert live.refused("apply", "--date", "2925-03-03")["code"] == "bad_dates"


def test_ids_too_large_for_a_32_bit_float_are_refused(live):
    live.configure(batches={"source": "inbox/**/*.parquet"}).write("inbox/a.parquet", people(5, on=day(0)))
    floats = people(5, on=day(0), first_id=123_456_789).cast({"id": pl.Float32})
    live.write("inbox/b.parquet", floats)
    assert live.refused("apply", "--date", day(0))["code"] == "bad_id"


def test_a_dated_file_with_rows_of_another_date(live):
    live.configure(batches={"source": "inbox/{date}.csv"}).write(f"inbox/{day(1)}.csv", people(50, on=day(0)))
    live.refused("apply", "--date", day(1), status=75, code="batch_not_ready")
    live.write(f"inbox/{day(1)}.csv", pl.concat([people(50, on=day(0)), people(5, on=day(1), first_id=99)]))
    assert live.refused("apply", "--date", day(1))["code"] == "stray_rows"


def test_ready_as_a_file_and_as_a_query(live):
    live.night(0)
    live.configure(batches={"ready": "done/{date}"}).refused(
        "apply", "--date", day(0), status=75, code="batch_not_ready"
    )
    live.write(f"done/{day(0)}", "")
    live.apply(0)

    live.night(1)
    ready = "SELECT count(*) > 0 FROM loads WHERE day = '{date}'"
    live.configure(batches={"source": "w.duckdb", "table": "scored", "ready": ready})
    with duckdb.connect(live.folder / "w.duckdb") as database:
        database.sql(f"CREATE TABLE scored AS FROM '{live.folder}/scores/*.parquet'; CREATE TABLE loads (day DATE)")
        locked = live.start("apply", "--date", day(1))
        assert "[source_locked]" in locked.communicate()[1]
        assert locked.returncode == 75
    live.refused("apply", "--date", day(1), status=75, code="batch_not_ready")
    with duckdb.connect(live.folder / "w.duckdb") as database:
        database.sql(f"INSERT INTO loads VALUES ('{day(1)}')")
    assert live.apply(1)["rows"] == 300


def test_a_range_follows_the_schedule_and_stops_at_a_gap(live):
    for offset in (3, 4, 7, 9):
        live.night(offset)
    live.configure(batches={"schedule": "0 2 * * 1-5"})
    outcome = live.run("apply", "--from", day(3), "--to", day(9))
    assert outcome.status == 75
    assert f"3 earlier dates of the range are done; go on from {day(8)}" in outcome.err
    live.apply(9)
    status = live.ok("status", "--as-of", day(14))
    assert status["missing_nights"] == [str(day(offset)) for offset in (8, 10, 11)]
    assert (status["version"], status["last_night"]["date"]) == (1, str(day(9)))


def test_another_salt_is_refused_and_the_salt_is_stored_nowhere_else(site, monkeypatch):
    monkeypatch.delenv("FAIROPS_SALT")
    site.go_live()
    for offset in (0, 1):
        site.night(offset)
    site.apply(0)
    site.ok("monitor", "--date", day(0))
    salt = (site.store / "restricted/salt").read_bytes()
    assert [path.name for path in site.store.rglob("*") if path.is_file() and salt in path.read_bytes()] == ["salt"]
    monkeypatch.setenv("FAIROPS_SALT", "another")
    assert site.refused("apply", "--date", day(1))["code"] == "salt_changed"


def test_the_restricted_part_is_private_and_the_rest_names_no_row(live):
    live.night(0)
    live.apply(0)
    assert stat.S_IMODE((live.store / "restricted").stat().st_mode) == 0o700
    assert {stat.S_IMODE(p.stat().st_mode) for p in (live.store / "restricted").rglob("*") if p.is_file()} == {0o600}
    entries = [path.read_text() for path in (live.store / "log").iterdir()]
    assert len(entries) == 3, "the fit, the promotion and the night"
    assert not re.search("Alder|10000000", "".join(entries))


def test_a_version_refuses_a_configuration_that_disagrees(live):
    live.night(0)
    error = live.configure(scores={"higher_is_better": False}).refused(
        "apply", "--date", day(0), code="meaning_changed"
    )
    assert "scores.higher_is_better" in error["message"]


def test_a_version_is_bound_to_its_upstream_model_also_after_a_rollback(site):
    site.configure(scores={"model": "model"})
    site.write("scores/old.parquet", people(900).with_columns(model=pl.lit("m1")))
    site.write("scores/new.parquet", people(900, seed=1, on=day(-1), first_id=900).with_columns(model=pl.lit("m2")))
    assert site.refused("fit")["code"] == "mixed_models"
    for window in (("--to", day(-2)), ("--from", day(-1))):
        site.ok("promote", site.ok("fit", *window)["version"])
    for offset in (0, 1):
        site.write(f"scores/{day(offset)}.parquet", site.night(offset).with_columns(model=pl.lit("m2")))
    site.apply(0)
    site.ok("rollback")
    assert site.refused("apply", "--date", day(1))["code"] == "other_model"
    assert site.configure(scores={"model": None}).refused("apply", "--date", day(1))["code"] == "other_model"


def test_coins_of_any_length_and_characters(site):
    random = np.random.default_rng(0)
    letters = np.array([*"a7:é💳 \n\0"], dtype=object)
    ids = [f"{n}-{''.join(random.choice(letters, n % 140))}" for n in range(9000)]
    site.configure(fit={"explore_share": 0.3}, batches={"source": "inbox"}).go_live()
    site.write("inbox/a.parquet", pl.DataFrame({"id": ids, "group": "Alder", "score": 0.0}))
    record = pl.read_parquet(site.apply(0)["record"])
    assert dict(record.select("id", "coin").rows()) == {each: oracle.coin(SALT, each) for each in ids}


def test_one_glob_reads_nights_of_different_groups_as_text(live):
    live.night(0)
    live.write(f"scores/{day(1)}.parquet", live.night(1, 10).with_columns(group=pl.lit("Dogwood")))
    for offset in (0, 1):
        live.apply(offset)
    records = pl.read_parquet(live.store / "restricted/records/*/*.parquet")
    assert {records.schema[name] for name in ("id", "group", "held", "person")} == {pl.String}
    assert records.filter(held="unknown_group")["group"].to_list() == ["Dogwood"] * 10


@pytest.mark.parametrize(
    "ids",
    [
        pl.Series([-3, 5, -3, 0]),
        pl.Series([2**63 - 1, -(2**63), 2**63 - 1, 0]),
        pl.Series([2**64 - 1, 2**64 - 2, 2**64 - 1, 2**64 - 4], dtype=pl.UInt64),
        pl.Series([-128, 127, -128, 1], dtype=pl.Int8),
        pl.Series(["a", "b", "a", "c"]),
    ],
    ids=["dense", "far apart", "past 63 bits", "a small type's whole range", "text"],
)
def test_repeated_and_missing_ids_of_every_kind(live, ids):
    def tonight(ids):
        live.write("inbox/a.parquet", pl.DataFrame({"id": ids, "group": "Alder", "score": 0.5}))
        return live.configure(batches={"source": "inbox"})

    assert tonight(ids).refused("apply", "--date", day(0))["code"] == "duplicate_id"
    assert tonight(ids.clone().scatter(0, None)).refused("apply", "--date", day(0))["code"] == "missing_id"
    assert tonight(ids[1:]).apply(0)["rows"] == 3


def test_an_empty_salt_decides_nothing(live, monkeypatch):
    monkeypatch.delenv("FAIROPS_SALT")
    live.write("store/restricted/salt", "")
    live.night(0)
    assert "salt is empty" in live.refused("apply", "--date", day(0), code="store_damaged")["message"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_disk_that_fills_in_the_middle_of_a_stream_is_named(live, kind, monkeypatch):
    live.configure(batches={"source": "inbox"}).write(f"inbox/a.{kind}", people(2_000_000).drop("day", "label"))
    write = pl.LazyFrame.sink_parquet
    with monkeypatch.context() as patch:
        patch.setattr(pl.LazyFrame, "sink_parquet", lambda rows, path, **how: write(rows, "/dev/full", **how))
        assert live.refused("apply", "--date", day(0), status=1)["code"] == "disk_error"
    assert live.apply(0)["rows"] == 2_000_000
