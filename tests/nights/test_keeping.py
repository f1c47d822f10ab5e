"""Explain, verify and purge."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from fairops.store.log import _INDEX_EVERY
from tests import oracle
from tests.support import SALT, day


@pytest.fixture
def nights(live):
    for offset in (0, 1):
        live.night(offset)
    live.batches = live.ok("apply", "--from", day(0), "--to", day(1))["batches"]
    return live


def test_explain_answers_after_the_source_is_gone(nights):
    row = pl.read_parquet(nights.batches[0]["record"]).drop_nulls("coin").row(0, named=True)
    shutil.rmtree(nights.folder / "scores")
    answer = nights.ok("explain", row["id"])
    assert (answer["date"], answer["version"], answer["score"]) == (str(day(0)), 1, row["score"])
    assert answer["coin"] == oracle.coin(SALT, row["id"])
    assert answer["decided_by_chance"]
    assert answer["decision"] == (answer["coin"] < answer["probability"])
    assert (answer["band"]["threshold"] or 0) <= row["score"] < (answer["band"]["until"] or 1)
    assert (answer["promotion"]["by"], answer["promotion"]["reason"]) == ("tester", "first version")
    assert answer["single_threshold"]["decision"] == oracle.probability(
        nights.version["single_threshold"], row["score"]
    )
    assert "The coin decided" in nights.run("explain", row["id"]).out
    assert nights.refused("explain", row["id"], "--date", day(1))["code"] == "unknown_id"


def flip_decisions(path):
    pl.read_parquet(path).with_columns(~pl.col("decision")).write_parquet(path)


@pytest.mark.parametrize("damage", ["record", "feed", "missing feed", "version", "counts"])
def test_verify_names_the_damaged_file(nights, damage):
    assert nights.ok("verify")["decisions"] == 600
    path, spoil = {
        "record": (nights.batches[0]["record"], flip_decisions),
        "feed": (nights.batches[0]["decisions"], flip_decisions),
        "missing feed": (nights.batches[1]["decisions"], Path.unlink),
        "version": (nights.version["path"], lambda path: path.write_text(path.read_text().replace("1.0", "0.9"))),
        "counts": (next((nights.store / "restricted/counts").iterdir()), Path.unlink),
    }[damage]
    spoil(Path(path))
    assert [problem["file"] for problem in nights.ok("verify", status=2)["problems"]] == [
        Path(path).relative_to(nights.store).as_posix()
    ]


def test_verify_recomputes_decisions_even_when_the_digest_agrees(nights):
    from fairops.store.files import hash_file

    flip_decisions(nights.batches[1]["record"])
    last = max((nights.store / "log").glob("0*.json"))
    entry = json.loads(last.read_text())
    entry["record"]["sha256"] = hash_file(Path(nights.batches[1]["record"]))
    last.write_text(json.dumps(entry) + "\n")
    assert "300 rows that version 1 decides otherwise" in nights.ok("verify", status=2)["problems"][0]["message"]


def test_an_edited_version_decides_nothing(nights):
    nights.night(2)
    path = Path(nights.version["path"])
    path.write_text(path.read_text().replace('"probability": 1.0', '"probability": 0.0'))
    assert nights.refused("apply", "--date", day(2))["code"] == "store_damaged"


@pytest.mark.parametrize(
    "spoil", [Path.unlink, lambda path: path.write_text(path.read_text().replace("tester", "other"))]
)
def test_a_log_with_a_gap_or_an_edit_is_refused(nights, spoil):
    spoil(nights.store / "log/00000002.json")
    assert nights.refused("status")["code"] == "store_damaged"


def test_the_logs_index_is_only_a_shortcut(live):
    live.ok("fit", "--tolerance", 0.1)
    for turn in range(_INDEX_EVERY):
        live.ok("promote", 2 - turn % 2)
    with_index = live.ok("versions")
    assert len(with_index["promotions"]) == 1 + _INDEX_EVERY
    (live.store / "log/index.jsonl").unlink()
    assert live.ok("versions") == with_index


def test_a_retry_repairs_the_feed_without_the_source(nights):
    feed = Path(nights.batches[0]["decisions"])
    before = pl.read_parquet(feed)
    feed.unlink()
    shutil.rmtree(nights.folder / "scores")
    assert nights.run("apply", "--date", day(0), "--json").json["error"]["code"] == "batch_not_ready"
    assert pl.read_parquet(feed).sort("id").equals(before.sort("id"))

    feed.unlink()
    nights.night(0)
    assert nights.apply(0)["status"] == "unchanged"
    assert pl.read_parquet(feed).sort("id").equals(before.sort("id"))


def test_purge_erases_rows_and_keeps_totals(nights):
    nights.apply(0, "--shadow", 1)
    [monitored] = nights.ok("monitor", "--date", day(0))["nights"]
    assert nights.ok("purge", "--before", day(1))["rows"] == 300
    with_ids = [path for path in nights.store.rglob("*.parquet") if "id" in pl.read_parquet_schema(path)]
    left = {key for path in with_ids for key in pl.read_parquet(path)["id"]}
    assert left == {str(20_000_000 + row) for row in range(300)}, "the second night's people, and nobody else"
    assert nights.refused("explain", 10_000_000, "--date", day(0))["code"] == "purged"
    assert nights.refused("apply", "--date", day(0))["code"] == "purged"
    assert nights.ok("verify")["decisions"] == 300
    assert nights.ok("status", "--as-of", day(2))["missing_nights"] == []
    assert nights.ok("monitor", "--date", day(0), "--replay")["nights"] == [monitored]


def test_a_purge_does_not_close_the_nights_that_were_never_published(nights):
    nights.ok("purge", "--before", day(99))
    nights.night(2)
    assert nights.apply(2)["rows"] == 300
